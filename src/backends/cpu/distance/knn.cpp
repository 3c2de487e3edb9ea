// Nearest neighbours, by comparing every pair. A task runs the tiled engine for some queries along
// one stripe of the data's rows. Few distances beat a shortlist's bound, so most cost only a vector
// comparison. A handful of queries uses the paired kernel instead. Queries run in batches to bound
// the scratch memory.
//
// If the rows come in descending order, each would beat the bound. So the bounds are first seeded
// by searches of evenly spaced rows, which leaves few to beat them in any order.
#include "backends/cpu/distance/search.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/distance/knn.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/distance/metrics-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace hl::cpu::HWY_NAMESPACE {

// Whether four vectors of values are all at or beyond the bound, which is the usual case.
template <class T>
HWY_INLINE bool is_beyond(const T* values, Vec<T> bound) {
  Mask<T> all = bound <= Vec<T>::load(values);
  for (int v = 1; v < 4; ++v)
    all = hn::And(all, bound <= Vec<T>::load(values + v * Vec<T>::kLanes));
  return hn::AllTrue(typename Vec<T>::Tag(), all);
}

template <class T>
void offer(Shortlist<T>& list, const T* values, i64 count, i64 first, bool is_squared,
           Metric metric) {
  using V = Vec<T>;
  V bound = bound_for(V(list.bound), is_squared, metric);
  for (i64 k = 0; k < count; k += V::kLanes) {
    while (k + 4 * V::kLanes < count && is_beyond(values + k, bound)) k += 4 * V::kLanes;
    const V some = V::load(values + k, count - k);
    if (hn::AllTrue(typename V::Tag(), bound <= some)) continue;
    T distances[V::kLanes];
    distance_from(some, is_squared, metric).store(distances);
    for (i64 lane = 0; lane < std::min(V::kLanes, count - k); ++lane)
      list.offer(distances[lane], first + k + lane);
    bound = bound_for(V(list.bound), is_squared, metric);
  }
}

template <class T>
class Search {
 public:
  Search(const SearchPlan& plan, const Goal& goal, Backend& backend, Context& context)
      : plan_(plan),
        goal_(goal),
        k_(goal.k()),
        all_(plan.is_tiled ? plan_tiles(plan.all, context) : TilePlan{plan.all, false, false}),
        backend_(backend),
        context_(context),
        budget_(std::min(tuning::kNearestBytes, context.scratch_left() / 2)),
        capacity_(std::min(Shortlist<T>::capacity_for(k_), all_.shape.y_rows)) {
    // Neighbours are totally ordered, so the result does not depend on the number of stripes.
    const i64 queries = std::clamp<i64>(budget_ / list_bytes(), 1, all_.queries());
    const i64 tasks = tuning::kTasksForThread * i64{threads_for(context)};
    const i64 wanted = ceil_div(tasks, ceil_div(queries, tuning::kTileRows / 2));
    const i64 worthwhile = all_.shape.y_rows / (tuning::kLeastStripeLists * capacity_);
    stripes_ = std::max<i64>(std::min({wanted, worthwhile, budget_ / list_bytes()}), 1);
    batch_ = std::clamp<i64>(budget_ / (stripes_ * list_bytes()), 1, queries);
    task_rows_ = std::clamp<i64>(ceil_div(batch_ * stripes_, tasks), 1, tuning::kTileRows);
  }

  void run() {
    lists_ =
        context_.scratch(backend_, batch_ * stripes_ * list_bytes()).template as<Shortlist<T>>();
    auto* entries = reinterpret_cast<Neighbour<T>*>(lists_ + batch_ * stripes_);
    const i64 ratio = seed_ratio();
    i64 widest = 1;
    while (all_.shape.y_rows / widest / ratio >= std::max(4 * k_, tuning::kTileColumns))
      widest *= ratio;
    for (i64 first = 0, queries = 0; first < all_.queries(); first += queries) {
      queries = all_.batch_from(first, batch_);
      for (i64 list = 0; list < queries * stripes_; ++list) {
        new (lists_ + list) Shortlist<T>{entries + list * capacity_, k_};
      }
      for (i64 stride = widest; stride > 0; stride /= ratio) {
        CdistPlan part = all_.part(first, queries, 0, ceil_div(all_.shape.y_rows, stride), {}, 0);
        part.shape.y_step *= stride;
        plan_.is_tiled ? search_tiles(all_.with(part)) : search_untiled(part);
        parallel_for(context_, queries, 100.0 * static_cast<double>(queries * stripes_ * k_),
                     [&](i64 query) {
                       Shortlist<T>* lists = lists_ + query * stripes_;
                       stride > 1 ? seed(lists) : goal_.deliver(first + query, joined(lists));
                     });
        context_.poll();
      }
    }
  }

 private:
  // Each search for seeds has this many times fewer rows than the next. That is the ratio of a
  // distance's cost to a shortlist entry's, more or less.
  [[nodiscard]] i64 seed_ratio() const {
    const i64 operations = all_.shape.features * all_.measure.operations;
    return std::clamp<i64>(operations, all_.shape.x_rows < tuning::kLeastTileRows ? 256 : 32, 1024);
  }

  [[nodiscard]] i64 list_bytes() const {
    return i64{sizeof(Shortlist<T>)} + capacity_ * i64{sizeof(Neighbour<T>)};
  }

  void search_tiles(const TilePlan& part) {
    const CdistShape& shape = part.shape;
    const i64 columns = tile_columns(part);
    const i64 width = round_up(ceil_div(shape.y_rows, stripes_), tuning::kTileColumns);
    const i64 tasks = ceil_div(shape.x_rows, task_rows_) * stripes_;
    parallel_for(context_, shape.entries * tasks, work_of(part), [&](i64 task) {
      const TilePlan entry = part.entry(task / tasks);
      const i64 row = task % tasks / stripes_ * task_rows_;
      const i64 stripe = task % stripes_;
      Shortlist<T>* lists = lists_ + task / tasks * shape.x_rows * stripes_ + stripe;
      const auto take = [&](const Strip& strip) {
        for (i64 r = 0; r < strip.place.rows; ++r) {
          offer(lists[(strip.place.row + r) * stripes_],
                static_cast<const T*>(strip.values) + r * strip.pitch, strip.place.columns,
                strip.place.column, strip.is_squared, part.measure.metric);
        }
      };
      const auto bound_of = [&](i64 query) { return lists[query * stripes_].bound; };
      const Epilogue epilogue = {std::ref(take), std::ref(bound_of)};
      const i64 end = std::min((stripe + 1) * width, shape.y_rows);
      for (i64 column = stripe * width; column < end; column += columns) {
        context_.poll();
        run_tile(entry,
                 {row, std::min(task_rows_, shape.x_rows - row), column,
                  std::min(columns, end - column)},
                 context_, epilogue);
      }
    });
  }

  // Computes one submatrix of distances at a time, and offers a slice of it to each stripe's list.
  void search_untiled(const CdistPlan& part) {
    const Context::Scope scope(context_);
    const CdistShape& shape = part.shape;
    const i64 bytes = std::min(tuning::kSubmatrixBytes, budget_);
    const i64 width = std::clamp<i64>(bytes / (part.queries() * i64{sizeof(T)}), 1, shape.y_rows);
    const Address matrix = context_.scratch(backend_, part.queries() * width * i64{sizeof(T)});
    for (i64 column = 0; column < shape.y_rows; column += width) {
      const i64 columns = std::min(width, shape.y_rows - column);
      backend_.paired(
          part.part(0, part.queries(), column, columns, matrix, width * i64{sizeof(T)}).as_pairs(),
          context_);
      const i64 slice = ceil_div(columns, stripes_);
      parallel_for(context_, part.queries() * stripes_,
                   static_cast<double>(part.queries() * columns), [&](i64 list) {
                     const i64 first = std::min(list % stripes_ * slice, columns);
                     offer(lists_[list], matrix.as<T>() + list / stripes_ * width + first,
                           std::min(slice, columns - first), column + first, false,
                           part.measure.metric);
                   });
      context_.poll();
    }
  }

  // A query's lists are adjacent in memory, so they are joined in place.
  std::span<Neighbour<T>> joined(const Shortlist<T>* lists) const {
    Neighbour<T>* end = lists[0].entries + lists[0].count;
    for (i64 stripe = 1; stripe < stripes_; ++stripe) {
      std::memmove(end, lists[stripe].entries, lists[stripe].count * sizeof(Neighbour<T>));
      end += lists[stripe].count;
    }
    return {lists[0].entries, end};
  }

  // Empties a query's lists, with a bound that its k nearest so far will beat again.
  void seed(Shortlist<T>* lists) const {
    const std::span found = joined(lists);
    std::nth_element(found.begin(), found.begin() + k_ - 1, found.end());
    const T bound = loosened(found[k_ - 1].distance);
    const bool is_bounded = std::isfinite(bound);
    for (Shortlist<T>& list : std::span(lists, stripes_))
      list = {list.entries, k_, 0, is_bounded, is_bounded ? bound : NAN};
  }

  const SearchPlan& plan_;
  const Goal& goal_;
  i64 k_;
  TilePlan all_;
  Backend& backend_;
  Context& context_;
  i64 budget_;
  i64 capacity_;
  i64 stripes_;
  i64 batch_;
  i64 task_rows_;
  Shortlist<T>* lists_ = nullptr;
};

void find_nearest(const SearchPlan& plan, const Goal& goal, Backend& backend, Context& context) {
  visit_real(plan.all.measure.out_dtype,
             [&]<class T>(T) { Search<T>(plan, goal, backend, context).run(); });
}

}  // namespace hl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hl::cpu {

HWY_EXPORT(find_nearest);

void search_all_nearest(const SearchPlan& plan, const Goal& goal, Backend& backend,
                        Context& context) {
  HWY_DYNAMIC_DISPATCH(find_nearest)(plan, goal, backend, context);
}

}  // namespace hl::cpu
#endif
