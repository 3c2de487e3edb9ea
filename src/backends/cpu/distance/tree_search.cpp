// Searches a tree, nearest box first. The tiles' own formula gives both a row's distance and, from
// the nearest point of a box, a bound on the distances of the rows in it.
#include "backends/cpu/distance/tree.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/distance/tree_search.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/distance/metrics-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace hl::cpu::HWY_NAMESPACE {

template <class T>
struct Query {
  T values[kMostTreeFeatures];
  T weights[kMostTreeFeatures];
  i64 features;
  Metric metric;
  T parameter;
};

// The only code that is compiled for each formula. It measures a block, and returns a bit for each
// lane that is not beyond `bound`.
template <class F, class T>
unsigned measure_block(const Query<T>& query, const T* lows, const T* highs, T bound, T* out) {
  using V = Vec<T>;
  const V parameter(query.parameter);
  unsigned passed = 0;
  for (i64 lane = 0; lane < kBranches; lane += V::kLanes) {
    V sums[F::kInfo.sums];
    for (V& sum : sums) sum = V(0);
    for (i64 k = 0; k < query.features; ++k) {
      const V w(query.weights[k]);
      const V own(query.values[k]);
      const V low = V::load(lows + k * kBranches + lane);
      const V high = V::load(highs + k * kBranches + lane);
      const V x = F::load(own, w);
      const V y = F::load(choose(low < own, choose(own < high, own, high), low), w);
      F::step(sums, &x, &y, w, parameter);
    }
    const V distances = distance_from(F::finish(sums, query.metric, parameter),
                                      F::kInfo.has(kSquared), query.metric);
    distances.store(out + lane);
    std::uint8_t bytes[8] = {};
    hn::StoreMaskBits(typename V::Tag(), hn::Not(distances > V(bound)), bytes);
    passed |= (bytes[0] | bytes[1] << 8U) << lane;
  }
  return passed;
}

// One thread's search. `Out` is the dtype of the distances.
template <class T, class Out>
class Walker {
 public:
  using Measurer = unsigned (*)(const Query<T>&, const T*, const T*, T, T*);

  Walker(const TilePlan& plan, const TreeTable& table, const Goal& goal, Measurer measure)
      : plan_(plan),
        table_(table),
        goal_(goal),
        measure_(measure),
        k_(goal.k()),
        query_{{},
               {},
               plan.shape.features,
               plan.measure.metric,
               static_cast<T>(plan.measure.parameter)} {
    const T* weights = plan.measure.weights.as<T>();
    for (i64 k = 0; k < query_.features; ++k)
      query_.weights[k] = weights != nullptr ? weights[k] : 1;
  }

  // False if the query has defeated the tree.
  bool search(i64 number) {
    const hl_dtype dtype = plan_.measure.x_dtype;
    load_run(dtype, (plan_.x + number * plan_.shape.x_step).as(), size_of(dtype), query_.features,
             query_.values);
    number_ = number;
    visits_left_ = tuning::kLeastVisits + 2 * k_ + plan_.shape.y_rows / tuning::kRowsForVisit;
    found_.assign(k_, {NAN, INT64_MAX});
    set_bound(goal_.within != nullptr ? static_cast<Out>(goal_.within->radius) : NAN);
    visit(table_.levels() - 1, 0);
    if (visits_left_ >= 0) goal_.deliver(number, std::span(found_));
    return visits_left_ >= 0;
  }

 private:
  // With room for the rounding of a box's distance.
  void set_bound(Out farthest) { bound_ = farthest * T(1.0001) + std::numeric_limits<Out>::min(); }

  // Returns the lanes that may hold neighbours, which include those that fail the range check.
  unsigned measure(int level, i64 block, T* distances) {
    unsigned lanes = measure_(query_, table_.lows<T>(level, block), table_.highs<T>(level, block),
                              bound_, distances);
    const i64 count = std::min(kBranches, table_.entries(level) - block * kBranches);
    for (i64 lane = 0; plan_.is_checked && lane < count; ++lane) {
      if (hn::GetLane(out_of_range(Vec<T>(distances[lane])).raw) == 0) continue;
      lanes |= 1U << lane;
      distances[lane] = 0;
      if (level > 0) continue;
      const i64 only[] = {0};
      measure_columns(plan_.part(number_, 1, table_.labels(0)[block * kBranches + lane], 1, {}, 0),
                      0, only, distances + lane);
    }
    --visits_left_;
    return lanes & ((1U << count) - 1);
  }

  // For knn, `found_` is a heap with the farthest on top.
  void take(Neighbour<Out> next) {
    if (k_ == 0) return found_.push_back(next);
    if (!(next < found_[0])) return;
    i64 place = 0;
    for (i64 child = 1; child < k_; place = child, child = 2 * child + 1) {
      if (child + 1 < k_ && found_[child] < found_[child + 1]) ++child;
      if (!(next < found_[child])) break;
      found_[place] = found_[child];
    }
    found_[place] = next;
  }

  void visit_rows(i64 block) {
    T distances[kBranches];
    for (unsigned lanes = measure(0, block, distances); lanes != 0; lanes &= lanes - 1) {
      const int lane = __builtin_ctz(lanes);
      take({static_cast<Out>(distances[lane]), table_.labels(0)[block * kBranches + lane]});
    }
    if (k_ > 0) set_bound(found_[0].distance);
  }

  void visit(int level, i64 block) {  // NOLINT(misc-no-recursion): a tree has at most 8 levels
    if (level == 0) return visit_rows(block);
    T distances[kBranches];
    for (unsigned lanes = measure(level, block, distances); lanes != 0 && visits_left_ >= 0;) {
      int nearest = __builtin_ctz(lanes);
      T least = distances[nearest];
      for (unsigned rest = lanes; rest != 0; rest &= rest - 1) {
        const int lane = __builtin_ctz(rest);
        nearest = distances[lane] < least ? lane : nearest;
        least = std::min(least, distances[lane]);
        lanes ^= (distances[lane] > bound_ ? 1U : 0) << lane;
      }
      if (least > bound_) continue;
      lanes ^= 1U << nearest;
      const i64 child = block * kBranches + nearest;
      if (k_ == 0 || table_.labels(level)[child] == 0) {
        visit(level - 1, child);
        continue;
      }
      // Of rows that are all the same, only the first k can be wanted.
      const int shift = kBranchBits * (level - 1);
      const i64 end = std::min(
          {(child << shift) + ceil_div(k_, kBranches), (child + 1) << shift, table_.entries(1)});
      for (i64 leaf = child << shift; leaf < end; ++leaf) visit_rows(leaf);
    }
  }

  const TilePlan& plan_;
  const TreeTable& table_;
  const Goal& goal_;
  Measurer measure_;
  i64 k_;
  Query<T> query_;
  i64 number_ = 0;
  i64 visits_left_ = 0;
  T bound_ = 0;
  std::vector<Neighbour<Out>> found_;
};

template <class T, class Out>
std::vector<i64> walk_all(const TilePlan& plan, const TreeTable& table, const Goal& goal,
                          typename Walker<T, Out>::Measurer measure, Context& context) {
  constexpr i64 kTaskQueries = 128;
  // Once this many more of a task's queries have failed than not, the rest are not tried.
  constexpr i64 kMostFailures = 4;
  const i64 queries = plan.shape.x_rows;
  std::vector<char> has_failed(queries);
  parallel_for(context, ceil_div(queries, kTaskQueries), 1e4 * static_cast<double>(queries),
               [&](i64 task) {
                 Walker<T, Out> walker(plan, table, goal, measure);
                 i64 failures = 0;
                 for (i64 query = task * kTaskQueries;
                      query < std::min((task + 1) * kTaskQueries, queries); ++query) {
                   const bool fails = failures >= kMostFailures || !walker.search(query);
                   has_failed[query] = static_cast<char>(fails);
                   failures += fails ? 1 : -1;
                 }
               });
  std::vector<i64> failed;
  for (i64 query = 0; query < queries; ++query) {
    if (has_failed[query] != 0) failed.push_back(query);
  }
  return failed;
}

std::vector<i64> walk_tree(const TilePlan& plan, Address memory, const Goal& goal,
                           Context& context) {
  const TreeTable table(plan, memory);
  std::vector<i64> failed;
  visit_formula(plan.measure.formula, plan.measure.real, [&]<class F, class T>(F, T) {
    if constexpr (F::kInfo.has(kForTrees)) {
      failed = (plan.measure.out_dtype == HL_F32
                    ? walk_all<T, float>
                    : walk_all<T, T>)(plan, table, goal, measure_block<F, T>, context);
    }
  });
  return failed;
}

}  // namespace hl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hl::cpu {

HWY_EXPORT(walk_tree);

std::vector<i64> search_tree(const TilePlan& tiles, Address table, const Goal& goal,
                             Context& context) {
  return HWY_DYNAMIC_DISPATCH(walk_tree)(tiles, table, goal, context);
}

}  // namespace hl::cpu
#endif
