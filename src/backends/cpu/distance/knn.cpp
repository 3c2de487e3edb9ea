// Nearest neighbours. A task runs the tiled engine for some queries along one stripe of the data's
// rows. Few distances beat a shortlist's bound, so most cost only a vector comparison. A handful of
// queries uses the paired kernel instead. Queries run in batches to bound the scratch memory.
#include "backends/cpu/distance/shortlist.hpp"
#include "backends/cpu/distance/tiled_engine.hpp"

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
  Search(const NearestPlan& plan, Backend& backend, Context& context)
      : plan_(plan),
        all_(plan.is_tiled ? plan_tiles(plan.all, context) : TilePlan{plan.all, false, false}),
        backend_(backend),
        context_(context),
        budget_(std::min(tuning::kNearestBytes, context.scratch_left() / 2)),
        capacity_(std::min(Shortlist<T>::capacity_for(plan.k), all_.shape.y_rows)) {
    // Neighbours are totally ordered, so the result does not depend on the number of stripes.
    const i64 queries = std::clamp<i64>(budget_ / list_bytes(), 1, all_.shape.x_rows);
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
    for (i64 first = 0; first < all_.shape.x_rows; first += batch_) {
      const i64 queries = std::min(batch_, all_.shape.x_rows - first);
      for (i64 list = 0; list < queries * stripes_; ++list) {
        new (lists_ + list) Shortlist<T>{entries + list * capacity_, plan_.k};
      }
      const CdistPlan part = all_.part(first, queries, 0, all_.shape.y_rows, {}, 0);
      plan_.is_tiled ? search_tiles({part, all_.is_checked, all_.is_extreme})
                     : search_untiled(part);
      parallel_for(context_, queries, 100.0 * static_cast<double>(queries * stripes_ * plan_.k),
                   [&](i64 query) { deliver(lists_ + query * stripes_, first + query); });
      context_.poll();
    }
  }

 private:
  [[nodiscard]] i64 list_bytes() const {
    return i64{sizeof(Shortlist<T>)} + capacity_ * i64{sizeof(Neighbour<T>)};
  }

  void search_tiles(const TilePlan& part) {
    const CdistShape& shape = part.shape;
    const i64 columns = tile_columns(shape);
    const i64 width = round_up(ceil_div(shape.y_rows, stripes_), tuning::kTileColumns);
    parallel_for(
        context_, ceil_div(shape.x_rows, task_rows_) * stripes_, work_of(part), [&](i64 task) {
          const i64 row = task / stripes_ * task_rows_;
          const i64 stripe = task % stripes_;
          const auto take = [&](const Strip& strip) {
            for (i64 r = 0; r < strip.place.rows; ++r) {
              offer(lists_[(strip.place.row + r) * stripes_ + stripe],
                    static_cast<const T*>(strip.values) + r * strip.pitch, strip.place.columns,
                    strip.place.column, strip.is_squared, part.measure.metric);
            }
          };
          const auto bound_of = [&](i64 query) { return lists_[query * stripes_ + stripe].bound; };
          const Epilogue epilogue = {std::ref(take), std::ref(bound_of)};
          const i64 end = std::min((stripe + 1) * width, shape.y_rows);
          for (i64 column = stripe * width; column < end; column += columns) {
            context_.poll();
            run_tile(part,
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
    const i64 width = std::clamp<i64>(bytes / (shape.x_rows * i64{sizeof(T)}), 1, shape.y_rows);
    const Address matrix = context_.scratch(backend_, shape.x_rows * width * i64{sizeof(T)});
    for (i64 column = 0; column < shape.y_rows; column += width) {
      const i64 columns = std::min(width, shape.y_rows - column);
      backend_.paired(
          part.part(0, shape.x_rows, column, columns, matrix, width * i64{sizeof(T)}).as_pairs(),
          context_);
      const i64 slice = ceil_div(columns, stripes_);
      parallel_for(context_, shape.x_rows * stripes_, static_cast<double>(shape.x_rows * columns),
                   [&](i64 list) {
                     const i64 first = std::min(list % stripes_ * slice, columns);
                     offer(lists_[list], matrix.as<T>() + list / stripes_ * width + first,
                           std::min(slice, columns - first), column + first, false,
                           part.measure.metric);
                   });
      context_.poll();
    }
  }

  // Writes a query's result. Its lists are adjacent in memory, so they are compacted in place.
  void deliver(const Shortlist<T>* lists, i64 query) const {
    Neighbour<T>* first = lists[0].entries;
    Neighbour<T>* end = first + lists[0].count;
    for (i64 stripe = 1; stripe < stripes_; ++stripe) {
      std::memmove(end, lists[stripe].entries, lists[stripe].count * sizeof(Neighbour<T>));
      end += lists[stripe].count;
    }
    std::nth_element(first, first + plan_.k - 1, end);
    std::sort(first, first + plan_.k);
    T* distances = (all_.out + query * all_.shape.out_step).template as<T>();
    i64* indices = (plan_.indices + query * plan_.indices_step).template as<i64>();
    merge_neighbours(distances, indices, plan_.earlier_rows > 0 ? plan_.k : 0, plan_.k, plan_.k,
                     [&](i64 j) {
                       return Neighbour<T>{first[j].distance, first[j].index + plan_.earlier_rows};
                     });
  }

  const NearestPlan& plan_;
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

void search(const NearestPlan& plan, Backend& backend, Context& context) {
  visit_real(plan.all.measure.out_dtype,
             [&]<class T>(T) { Search<T>(plan, backend, context).run(); });
}

}  // namespace hl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hl::cpu {

HWY_EXPORT(search);

void CpuBackend::nearest(const NearestPlan& plan, Context& context) {
  HWY_DYNAMIC_DISPATCH(search)(plan, *this, context);
}

}  // namespace hl::cpu
#endif
