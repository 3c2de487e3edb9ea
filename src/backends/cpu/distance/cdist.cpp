// The epilogues that store the tiled engine's distances as a matrix or as a condensed triangle.
#include "backends/cpu/distance/tiled_engine.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/distance/cdist.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/distance/metrics-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace hl::cpu::HWY_NAMESPACE {

template <class T>
void store_as(const CdistPlan& plan, const Strip& strip) {
  using V = Vec<T>;
  const bool is_squared = strip.is_squared;
  const Metric metric = plan.measure.metric;
  const Tile place = strip.place;
  for (i64 r = 0; r < place.rows; ++r) {
    const i64 row = place.row + r;
    const T* from = static_cast<const T*>(strip.values) + r * strip.pitch;
    const i64 start = plan.is_condensed ? condensed_start(row, plan.shape.y_rows) * i64{sizeof(T)}
                                        : row * plan.shape.out_step;
    const Address to = plan.out + (start + place.column * i64{sizeof(T)});
    for (i64 k = plan.is_condensed ? std::max<i64>(row + 1 - place.column, 0) : 0;
         k < place.columns; k += V::kLanes) {
      distance_from(V::load(from + k, place.columns - k), is_squared, metric)
          .store((to + k * i64{sizeof(T)}).template as<T>(), place.columns - k);
    }
  }
}

void store_strip(const CdistPlan& plan, const Strip& strip) {
  (plan.measure.out_dtype == HL_F32 ? store_as<float> : store_as<double>)(plan, strip);
}

}  // namespace hl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hl::cpu {

HWY_EXPORT(store_strip);

void store_tiles(const TilePlan& all, Context& context,
                 const std::function<void(const Strip&)>& amend) {
  const CdistShape& shape = all.shape;
  const i64 columns = tile_columns(all);
  const i64 across = ceil_div(shape.y_rows, columns);
  // Tiles shrink if there are too few for the threads. The order of summation does not change.
  const i64 down = ceil_div(tuning::kTasksForThread * threads_for(context), across * shape.entries);
  const i64 rows =
      std::min(round_up(ceil_div(shape.x_rows, down), tuning::kLeastTileRows), tuning::kTileRows);
  const i64 tiles = ceil_div(shape.x_rows, rows) * across;
  parallel_for(context, shape.entries * tiles, work_of(all), [&](i64 task) {
    const TilePlan plan = all.entry(task / tiles);
    const i64 row = task % tiles / across * rows;
    const i64 column = task % across * columns;
    const i64 end_column = std::min(column + columns, shape.y_rows);
    const i64 end_row = std::min(row + rows, plan.is_condensed ? end_column - 1 : shape.x_rows);
    if (end_row <= row) return;
    run_tile(plan, {row, end_row - row, column, end_column - column}, context,
             {[&](const Strip& strip) {
               if (amend) amend(strip);
               HWY_DYNAMIC_DISPATCH(store_strip)
               (plan, strip);
             }});
  });
}

void CpuBackend::cdist(const CdistPlan& plan, Context& context) {
  store_tiles(plan_tiles(plan, context), context);
}

}  // namespace hl::cpu
#endif
