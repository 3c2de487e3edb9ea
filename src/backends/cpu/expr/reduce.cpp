// Runs a reducing program. The interpreter's lanes take a long row's terms side by side, and are
// then combined. Otherwise they take neighbouring outputs, and each iteration adds a term to all.
#include "backends/cpu/backend.hpp"
#include "backends/cpu/expr/machine.hpp"
#include "backends/plans/expr.hpp"

namespace hl::cpu {
namespace {

constexpr i64 kLeastLongRow = 32;
constexpr i64 kBufferedBlocks = 16;  // of each input
constexpr i64 kTaskOperations = 1 << 18;

// In pairs, which leaves the result in the first lane.
template <class T>
void combine_lanes(int reduction, T* lanes, i64 count) {
  for (; count > 1; count -= count / 2) {
    const i64 pairs = count / 2, half = count - pairs;
    for (i64 k = 0; k < pairs && reduction == HL_OP_SUM; ++k) lanes[k] += lanes[k + half];
    for (i64 k = 0; k < pairs && reduction != HL_OP_SUM; ++k) {
      const T other = lanes[k + half];
      if (std::isnan(other) || (reduction == HL_OP_MAX ? other > lanes[k] : other < lanes[k]))
        lanes[k] = other;
    }
  }
}

class Reducer {
 public:
  explicit Reducer(const ReducePlan& plan)
      : plan_(plan), shape_(plan.shape()), terms_(plan.ndim() - 1), axis_(terms_) {
    if (!plan.is_along_memory || plan.length < kLeastLongRow) axis_ = longest_near_end();
    for (int array = 0; array < plan.inputs; ++array)
      scalars_.push_back(static_cast<char>(axis_ < 0 || plan.arrays[array].strides[axis_] == 0));
    schedule_ = schedule_of(plan.program, scalars_);
    outputs_ = axis_ == terms_ || axis_ < 0 ? 1 : schedule_->lanes;
  }

  void run(Context& context) const {
    i64 units = 1;
    for (int axis = 0; axis <= terms_; ++axis)
      units *= ceil_div(shape_[axis], axis == axis_ ? outputs_ : 1);
    const i64 inputs = std::ssize(schedule_->inputs);
    const i64 operations = (std::min(plan_.length, plan_.segment) + schedule_->lanes) * outputs_ *
                           (plan_.program.cost + 4 * inputs);
    const i64 group = ceil_div(kTaskOperations, operations);
    const double work = static_cast<double>(units) * static_cast<double>(operations);
    parallel_for(context, ceil_div(units, group), work, [&](i64 task) {
      const i64 totals_bytes = schedule_->results * schedule_->block_bytes;
      const i64 buffers_bytes = inputs * kBufferedBlocks * schedule_->block_bytes;
      Machine machine(*schedule_, plan_.parameters, 2 * totals_bytes + buffers_bytes);
      const Memory memory = {machine.take(totals_bytes), machine.take(totals_bytes),
                             machine.take(buffers_bytes)};
      machine.keep_totals_at(memory.totals);
      for (i64 unit = task * group; unit < std::min(units, (task + 1) * group); ++unit)
        run_unit(unit, machine, memory);
    });
  }

 private:
  using Position = std::array<i64, kMaxAxes>;

  struct Memory {
    std::byte *totals, *saved, *buffers;
  };

  // Among the outputs' axes, or -1 if there are none.
  [[nodiscard]] int longest_near_end() const {
    int axis = terms_ - 1;
    for (int other = axis - 1; other >= 0 && shape_[axis] < kLeastLongRow; --other) {
      if (shape_[other] > shape_[axis]) axis = other;
    }
    return axis;
  }

  [[nodiscard]] std::byte* start_of(const View& view, const Position& at, i64 cell) const {
    i64 offset = cell * view.last_stride();
    for (int axis = 0; axis <= terms_; ++axis) offset += at[axis] * view.strides[axis];
    return (view.address + offset).as();
  }

  // Points the machine at the terms of some iterations, in each of which `lanes` are busy.
  void read(const Position& at, i64 iterations, i64 lanes, Machine& machine,
            std::byte* buffers) const {
    const Schedule& schedule = *schedule_;
    for (int place = 0; place < std::ssize(schedule.inputs); ++place) {
      const expr::Node& input = schedule.inputs[place];
      if (input.index == expr::kTotals) continue;
      const View& view = plan_.arrays[input.index];
      const bool is_scalar = scalars_[input.index] != 0;
      std::byte* const first = start_of(view, at, input.bits);
      const i64 step = view.strides[terms_] * (axis_ == terms_ ? schedule.lanes : 1);
      if (view.dtype == input.dtype && view.dtype != HL_BOOL &&
          (is_scalar || (view.strides[axis_] == schedule.lane_bytes && lanes == schedule.lanes))) {
        machine.places[place] = {first, step};
        continue;
      }
      std::byte* const buffer = buffers + place * kBufferedBlocks * schedule.block_bytes;
      machine.places[place] = {buffer, is_scalar ? schedule.lane_bytes : schedule.block_bytes};
      if (is_scalar) {
        load_lanes(view.dtype, first, step, iterations, input.dtype, schedule.is_wide, buffer);
        continue;
      }
      if (lanes < schedule.lanes) std::memset(buffer, 0, iterations * schedule.block_bytes);
      for (i64 k = 0; k < iterations; ++k) {
        load_lanes(view.dtype, first + k * step, view.strides[axis_], lanes, input.dtype,
                   schedule.is_wide, buffer + k * schedule.block_bytes);
      }
    }
  }

  // Adds the terms from at[terms_] up to `end`, with `each` in an iteration.
  void add_terms(Position at, i64 end, i64 each, i64 lanes, Machine& machine,
                 std::byte* buffers) const {
    for (; at[terms_] < end; at[terms_] += kBufferedBlocks * each) {
      const i64 iterations = std::min((end - at[terms_]) / each, kBufferedBlocks);
      read(at, iterations, lanes, machine, buffers);
      machine.run(iterations);
    }
  }

  void add_row(Position at, i64 end, Machine& machine, const Memory& memory) const {
    const Schedule& schedule = *schedule_;
    const i64 rest = (end - at[terms_]) % schedule.lanes;
    add_terms(at, end - rest, schedule.lanes, schedule.lanes, machine, memory.buffers);
    if (rest > 0) {
      std::memcpy(memory.saved, memory.totals, schedule.results * schedule.block_bytes);
      at[terms_] = end - rest;
      add_terms(at, end, rest, rest, machine, memory.buffers);
    }
    for (int result = 0; result < schedule.results; ++result) {
      const i64 block = result * schedule.block_bytes;
      const i64 busy = rest * schedule.lane_bytes;
      // The idle lanes get their totals back.
      if (rest > 0)
        std::memcpy(memory.totals + block + busy, memory.saved + block + busy,
                    schedule.block_bytes - busy);
      visit_real(schedule.is_wide ? HL_F64 : HL_F32, [&]<class T>(T) {
        combine_lanes(plan_.program.reductions[result], reinterpret_cast<T*>(memory.totals + block),
                      schedule.lanes);
      });
    }
  }

  void run_unit(i64 unit, Machine& machine, const Memory& memory) const {
    Position at{};
    for (int axis = terms_; axis >= 0; --axis) {
      const i64 size = axis == axis_ ? outputs_ : 1;
      at[axis] = unit % ceil_div(shape_[axis], size) * size;
      unit /= ceil_div(shape_[axis], size);
    }
    const i64 count = outputs_ > 1 ? std::min(outputs_, shape_[axis_] - at[axis_]) : 1;
    Position from = at;
    from[terms_] *= plan_.segment;
    const i64 end = std::min(from[terms_] + plan_.segment, plan_.length);
    start_totals(*schedule_, plan_.program.reductions, memory.totals);
    axis_ == terms_ ? add_row(from, end, machine, memory)
                    : add_terms(from, end, 1, count, machine, memory.buffers);
    const View& out = plan_.arrays.back();
    for (int result = 0; result < schedule_->results; ++result) {
      store_lanes(memory.totals + result * schedule_->block_bytes, schedule_->is_wide, count,
                  out.dtype, start_of(out, at, result), out.strides[std::max(axis_, 0)]);
    }
  }

  const ReducePlan& plan_;
  Shape shape_;
  int terms_;  // the axis that is reduced
  int axis_;   // along which the lanes lie
  std::string scalars_;
  std::shared_ptr<const Schedule> schedule_;
  i64 outputs_;  // that the lanes take
};

}  // namespace

void CpuBackend::reduce(const ReducePlan& plan, Context& context) { Reducer(plan).run(context); }

}  // namespace hl::cpu
