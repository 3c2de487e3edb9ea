// The tiled distance engine for a caller's formula. As in tiled_engine.cpp, a slab of y is packed
// transposed, so the interpreter's lanes are rows of y. Its iterations are the slab's features, and
// one row of x gives them scalars.
#include "backends/cpu/distance/tiled_engine.hpp"
#include "backends/cpu/expr/machine.hpp"
#include "backends/plans/expr.hpp"
#include "formulas/scalar.hpp"

namespace hl::cpu {
namespace {

// A slab of y is to fit the first-level cache.
constexpr i64 kSlabValues = 64;

template <class T>
class Tiler {
 public:
  Tiler(const CdistPlan& plan, const Tile& tile)
      : plan_(plan),
        tile_(tile),
        metric_(*plan.measure.user->forms->tiled),
        step_(schedule_of(metric_.step, {1, 0})),
        finish_(schedule_of(metric_.finish, {1, 0})),
        lanes_(finish_->lanes),
        block_(finish_->block_bytes),
        sums_bytes_(step_->results * block_),
        stepper_(*step_, plan.measure.user->parameters,
                 (kSlabValues + 2 * tile.rows * step_->results) * block_ + x_bytes()),
        finisher_(*finish_, plan.measure.user->parameters, (metric_.scalars + 1) * block_, 1),
        panel_(stepper_.take(kSlabValues * block_)),
        states_(stepper_.take(2 * tile.rows * sums_bytes_)),
        x_(reinterpret_cast<T*>(stepper_.take(x_bytes()))),
        scalars_(finisher_.take(metric_.scalars * block_)),
        values_(finisher_.take(block_)) {}

  void run(Context& context, const Epilogue& epilogue) {
    const i64 length = plan_.shape.features;
    for (i64 column = tile_.column; column < tile_.column + tile_.columns; column += lanes_) {
      const i64 columns = std::min(lanes_, tile_.column + tile_.columns - column);
      for (i64 first = 0; first < length; first += kSlabValues) {
        context.poll();
        const i64 count = std::min(kSlabValues, length - first);
        pack(column, columns, first, count, panel_);
        for (i64 row = 0; row < tile_.rows; ++row) add_slab(row, first, count);
      }
      pack(column, columns, length, metric_.scalars, scalars_);
      for (i64 row = 0; row < tile_.rows; ++row) {
        finish(row);
        epilogue.take({{tile_.row + row, 1, column, columns}, values_, lanes_, false});
      }
    }
  }

 private:
  [[nodiscard]] i64 x_bytes() const { return round_up(kSlabValues * i64{sizeof(T)}, block_); }

  // Values of a row as T, in `x_` if they must be converted.
  T* values_of(Address row, hl_dtype dtype, i64 first, i64 count) {
    const Address from = row + first * size_of(dtype);
    if (dtype == plan_.measure.real) return from.as<T>();
    load_run(dtype, from.as(), size_of(dtype), count, x_);
    return x_;
  }

  T* values_of_x(i64 row, i64 first, i64 count) {
    return values_of(plan_.x + (tile_.row + row) * plan_.shape.x_step, plan_.measure.x_dtype, first,
                     count);
  }

  // The last row repeats to fill the lanes.
  void pack(i64 column, i64 columns, i64 first, i64 count, std::byte* blocks) {
    T* const to = reinterpret_cast<T*>(blocks);
    for (i64 lane = 0; lane < lanes_ && count > 0; ++lane) {
      const Address row = plan_.y + (column + std::min(lane, columns - 1)) * plan_.shape.y_step;
      const T* from = values_of(row, plan_.measure.y_dtype, first, count);
      for (i64 k = 0; k < count; ++k) to[k * lanes_ + lane] = from[k];
    }
  }

  // Each row has the sums of its slab, and then their totals.
  [[nodiscard]] std::byte* sums_of(i64 row) const { return states_ + 2 * row * sums_bytes_; }

  void point_at(const Schedule& schedule, Machine& machine, T* x, std::byte* y, i64 width) const {
    for (std::size_t place = 0; place < schedule.inputs.size(); ++place) {
      const expr::Node& input = schedule.inputs[place];
      if (input.index == 0)
        machine.places[place] = {reinterpret_cast<std::byte*>(x + input.bits),
                                 width * i64{sizeof(T)}};
      if (input.index == 1) machine.places[place] = {y + input.bits * block_, width * block_};
    }
  }

  void add_slab(i64 row, i64 first, i64 count) {
    const std::vector<int>& reductions = metric_.step.reductions;
    std::byte* const sums = sums_of(row);
    if (first == 0) {
      start_totals(*step_, reductions, sums);
      std::memset(sums + sums_bytes_, 0, sums_bytes_);
    }
    stepper_.keep_totals_at(sums);
    point_at(*step_, stepper_, values_of_x(row, first, count), panel_, metric_.width);
    stepper_.run(count / metric_.width);

    const bool is_last = first + count == plan_.shape.features;
    if (is_last ? first < scalar::kPlainTerms : (first + count) % scalar::kPlainTerms != 0) return;
    for (std::size_t k = 0; k < reductions.size(); ++k) {
      if (reductions[k] != HL_OP_SUM) continue;
      T* __restrict partial = reinterpret_cast<T*>(sums + k * block_);
      T* __restrict total = reinterpret_cast<T*>(sums + sums_bytes_ + k * block_);
      for (i64 lane = 0; lane < lanes_; ++lane)
        scalar::add_compensated(total + lane, partial + lane);
      if (is_last) std::copy_n(total, lanes_, partial);
    }
  }

  void finish(i64 row) {
    finisher_.keep_totals_at(sums_of(row));
    finisher_.places[finish_->place_of_result(0)] = {values_};
    point_at(*finish_, finisher_, values_of_x(row, plan_.shape.features, metric_.scalars), scalars_,
             0);
    finisher_.run(1);
    if (plan_.measure.out_dtype == plan_.measure.real) return;
    float rounded[kMostBlockLanes];
    store_lanes(values_, true, lanes_, HL_F32, reinterpret_cast<std::byte*>(rounded),
                sizeof(float));
    std::memcpy(values_, rounded, lanes_ * sizeof(float));
  }

  const CdistPlan& plan_;
  const Tile& tile_;
  const expr::TiledMetric& metric_;
  std::shared_ptr<const Schedule> step_, finish_;
  i64 lanes_, block_, sums_bytes_;
  Machine stepper_, finisher_;
  std::byte *panel_, *states_;
  T* x_;
  std::byte *scalars_, *values_;
};

}  // namespace

void run_tile_by_formula(const CdistPlan& plan, const Tile& tile, Context& context,
                         const Epilogue& epilogue) {
  visit_real(plan.measure.real, [&]<class T>(T) { Tiler<T>(plan, tile).run(context, epilogue); });
}

}  // namespace hl::cpu
