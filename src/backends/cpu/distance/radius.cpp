// A radius search that compares every pair. Most distances cost only a vector comparison.
#include <utility>

#include "backends/cpu/distance/search.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/distance/radius.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/distance/metrics-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace hl::cpu::HWY_NAMESPACE {

template <class T>
void deliver_within(const Goal& goal, i64 query, const T* values, i64 count, i64 first,
                    bool is_squared) {
  using V = Vec<T>;
  constexpr i64 kMostHeld = 64;
  const Metric metric = goal.within->all.measure.metric;
  const auto radius = static_cast<T>(goal.within->radius);
  const V bound = bound_for(V(loosened(radius)), is_squared, metric);
  Neighbour<T> held[kMostHeld + V::kLanes];
  std::size_t found = 0;
  for (i64 k = 0; k < count; k += V::kLanes) {
    const V some = V::load(values + k, count - k);
    if (hn::AllTrue(typename V::Tag(), some > bound)) continue;
    T distances[V::kLanes];
    distance_from(some, is_squared, metric).store(distances);
    for (i64 lane = 0; lane < std::min(V::kLanes, count - k); ++lane) {
      if (distances[lane] <= radius) held[found++] = {distances[lane], first + k + lane};
    }
    if (found >= kMostHeld) goal.deliver(query, std::span(held, std::exchange(found, 0)));
  }
  if (found > 0) goal.deliver(query, std::span(held, found));
}

template <class T>
void collect_in_tiles(const TilePlan& plan, const Goal& goal, Context& context) {
  const CdistShape& shape = plan.shape;
  const i64 columns = tile_columns(plan);
  const i64 across = ceil_div(shape.y_rows, columns);
  const Epilogue epilogue = {
      [&](const Strip& strip) {
        for (i64 r = 0; r < strip.place.rows; ++r) {
          deliver_within(goal, strip.place.row + r,
                         static_cast<const T*>(strip.values) + r * strip.pitch, strip.place.columns,
                         strip.place.column, strip.is_squared);
        }
      },
      [&](i64 /*query*/) { return loosened(static_cast<T>(goal.within->radius)); }};
  parallel_for(context, ceil_div(shape.x_rows, tuning::kTileRows) * across, work_of(plan),
               [&](i64 task) {
                 const i64 row = task / across * tuning::kTileRows;
                 const i64 column = task % across * columns;
                 run_tile(plan,
                          {row, std::min(tuning::kTileRows, shape.x_rows - row), column,
                           std::min(columns, shape.y_rows - column)},
                          context, epilogue);
               });
}

// Computes one submatrix of distances at a time.
template <class T>
void collect_untiled(const CdistPlan& plan, const Goal& goal, Backend& backend, Context& context) {
  const Context::Scope scope(context);
  const CdistShape& shape = plan.shape;
  const i64 values = std::min(tuning::kSubmatrixBytes, context.scratch_left() / 2) / i64{sizeof(T)};
  const i64 rows = std::clamp<i64>(values, 1, shape.x_rows);
  const i64 width = std::clamp<i64>(values / rows, 1, shape.y_rows);
  T* matrix = context.scratch(backend, rows * width * i64{sizeof(T)}).template as<T>();
  for (i64 row = 0; row < shape.x_rows; row += rows) {
    for (i64 column = 0; column < shape.y_rows; column += width) {
      const CdistPlan part =
          plan.part(row, std::min(rows, shape.x_rows - row), column,
                    std::min(width, shape.y_rows - column), {matrix}, width * i64{sizeof(T)});
      backend.paired(part.as_pairs(), context);
      for (i64 r = 0; r < part.shape.x_rows; ++r)
        deliver_within(goal, row + r, matrix + r * width, part.shape.y_rows, column, false);
      context.poll();
    }
  }
}

void find_within(const SearchPlan& plan, const Goal& goal, Backend& backend, Context& context) {
  visit_real(plan.all.measure.out_dtype, [&]<class T>(T) {
    plan.is_tiled ? collect_in_tiles<T>(plan_tiles(plan.all, context), goal, context)
                  : collect_untiled<T>(plan.all, goal, backend, context);
  });
}

}  // namespace hl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hl::cpu {

HWY_EXPORT(find_within);

void search_all_within(const SearchPlan& plan, const Goal& goal, Backend& backend,
                       Context& context) {
  HWY_DYNAMIC_DISPATCH(find_within)(plan, goal, backend, context);
}

}  // namespace hl::cpu
#endif
