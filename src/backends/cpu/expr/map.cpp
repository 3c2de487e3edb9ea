// Runs a program at each index. The interpreter's lanes lie along one axis, in pieces that stay in
// the cache. It reads and writes dense arrays of its own types in place, and others in buffers.
#include "backends/cpu/backend.hpp"
#include "backends/cpu/expr/machine.hpp"
#include "backends/plans/expr.hpp"
#include "formulas/scalar.hpp"

namespace hl::cpu {
namespace {

#define HL_FUNCTION inline
#include "formulas/filter/border.h"
#undef HL_FUNCTION

constexpr i64 kBufferBytes = 24 << 10;  // in all, for the first-level cache
constexpr i64 kMostPieceBytes = 8 << 10;
constexpr i64 kTaskOperations = 1 << 18;

// The last axis, unless it would leave most lanes idle and an earlier one is longer.
int axis_for_lanes(Shape shape) {
  constexpr i64 kEnoughLanes = 24;
  int axis = static_cast<int>(shape.size()) - 1;
  for (int other = axis - 1; other >= 0 && shape[axis] < kEnoughLanes; --other) {
    if (shape[other] > shape[axis]) axis = other;
  }
  return axis;
}

// One cell of an array along the piece. For a window, it is also those that follow along the axis.
struct Line {
  int array;
  i64 cell;
  hl_dtype type;
  std::vector<std::pair<int, i64>> places;  // that read it, each from a tap on
};

class Mapper {
 public:
  explicit Mapper(const MapPlan& plan)
      : plan_(plan), shape_(plan.shape()), axis_(axis_for_lanes(shape_)) {
    for (int array = 0; array < plan.inputs; ++array)
      scalars_.push_back(
          static_cast<char>(plan.arrays[array].strides[axis_] == 0 && !is_window(array)));
    schedule_ = schedule_of(plan.program, scalars_);
    for (int place = 0; place < std::ssize(schedule_->inputs); ++place) add_to_line(place);
    const i64 buffers = std::ssize(lines_) + schedule_->results;
    piece_ = std::min(round_up(shape_[axis_], schedule_->lanes),
                      round_up(std::clamp<i64>(kBufferBytes / buffers, 1, kMostPieceBytes),
                               schedule_->block_bytes) /
                          schedule_->lane_bytes);
    halo_ = plan.window != nullptr ? plan.window->taps[axis_] - 1 : 0;
    buffer_bytes_ = round_up((piece_ + halo_) * schedule_->lane_bytes, schedule_->block_bytes);
  }

  void run(Context& context) const {
    const i64 pieces = count_of(shape_) / shape_[axis_] * ceil_div(shape_[axis_], piece_);
    const i64 buffers = std::ssize(lines_) + schedule_->results;
    const i64 operations = piece_ * (plan_.program.cost + 4 * buffers);
    const i64 group = ceil_div(kTaskOperations, operations);
    const double work = static_cast<double>(pieces) * static_cast<double>(operations);
    parallel_for(context, ceil_div(pieces, group), work, [&](i64 task) {
      Machine machine(*schedule_, plan_.parameters, buffers * buffer_bytes_);
      std::byte* const memory = machine.take(buffers * buffer_bytes_);
      for (i64 piece = task * group; piece < std::min(pieces, (task + 1) * group); ++piece)
        run_piece(position_of(piece), machine, memory);
    });
  }

 private:
  using Position = std::array<i64, kMaxAxes>;

  [[nodiscard]] bool is_window(int array) const { return array == 0 && plan_.window != nullptr; }

  void add_to_line(int place) {
    const expr::Node& input = schedule_->inputs[place];
    const i64 tap = is_window(input.index) ? plan_.window->tap_of(input.bits, axis_) : 0;
    const i64 cell = input.bits - (tap > 0 ? tap * plan_.window->cell_steps[axis_] : 0);
    auto line = is_window(input.index)
                    ? std::ranges::find_if(
                          lines_, [&](const Line& it) { return it.array == 0 && it.cell == cell; })
                    : lines_.end();
    if (line == lines_.end()) line = lines_.insert(line, {input.index, cell, input.dtype, {}});
    line->places.emplace_back(place, tap);
  }

  [[nodiscard]] Position position_of(i64 piece) const {
    Position at{};
    for (int axis = plan_.ndim() - 1; axis >= 0; --axis) {
      const i64 unit = axis == axis_ ? piece_ : 1;
      const i64 count = ceil_div(shape_[axis], unit);
      at[axis] = piece % count * unit;
      piece /= count;
    }
    return at;
  }

  [[nodiscard]] std::byte* start_of(const View& view, const Position& at, i64 cell) const {
    i64 offset = cell * view.last_stride();
    for (int axis = 0; axis < plan_.ndim(); ++axis) offset += at[axis] * view.strides[axis];
    return (view.address + offset).as();
  }

  // Whether the interpreter can use `count` of its elements where they are.
  [[nodiscard]] bool is_native(const View& view, hl_dtype type, i64 count) const {
    return view.dtype == type && type != HL_BOOL && view.strides[axis_] == schedule_->lane_bytes &&
           count % schedule_->lanes == 0;
  }

  void load(const Line& line, const std::byte* from, i64 count, std::byte* to) const {
    const View& view = plan_.arrays[line.array];
    load_lanes(view.dtype, from, view.strides[axis_], count, line.type, schedule_->is_wide, to);
  }

  // Idle lanes are cleared, since what they held before may be slow to compute with.
  void clear_rest(std::byte* buffer, i64 count) const {
    const i64 idle = round_up(count, schedule_->lanes) - count;
    if (idle > 0)
      std::memset(buffer + count * schedule_->lane_bytes, 0, idle * schedule_->lane_bytes);
  }

  std::byte* read(const Line& line, const Position& at, i64 count, std::byte* buffer) const {
    const View& view = plan_.arrays[line.array];
    std::byte* const first = start_of(view, at, line.cell);
    if (is_native(view, line.type, count)) return first;
    const bool is_scalar = scalars_[line.array] != 0;
    load(line, first, is_scalar ? 1 : count, buffer);
    if (!is_scalar) clear_rest(buffer, count);
    return buffer;
  }

  std::byte* read_window(const Line& line, Position at, i64 count, std::byte* buffer) const {
    const View& image = plan_.arrays[0];
    const Neighbours& window = *plan_.window;
    const i64 size = schedule_->lane_bytes;
    const i64 begin = at[axis_] - window.before[axis_];
    const i64 end = begin + count + halo_;
    const i64 length = image.extents[axis_];
    const auto fill = [&](i64 from, i64 lanes) {
      fill_lanes(*schedule_, line.type, same_bits<i64>(window.cval), lanes,
                 buffer + (from - begin) * size);
    };
    clear_rest(buffer + halo_ * size, count);
    for (int axis = 0; axis < plan_.ndim(); ++axis) {
      const i64 index = at[axis] + window.tap_of(line.cell, axis) - window.before[axis];
      at[axis] = axis == axis_ ? 0 : border_index(window.border, index, image.extents[axis]);
      if (at[axis] >= 0) continue;
      fill(begin, end - begin);
      return buffer;
    }
    std::byte* const row = start_of(image, at, 0);
    const i64 step = image.strides[axis_];
    if (begin >= 0 && end <= length && is_native(image, line.type, count))
      return row + begin * step;
    for (i64 index = begin, run = 0; index < end; index += run) {
      const i64 source = border_index(window.border, index, length);
      run = index >= 0 && source == index ? std::min(end, length) - index : 1;
      source < 0 ? fill(index, 1)
                 : load(line, row + source * step, run, buffer + (index - begin) * size);
    }
    return buffer;
  }

  void run_piece(const Position& at, Machine& machine, std::byte* buffer) const {
    const i64 count = std::min(piece_, shape_[axis_] - at[axis_]);
    for (const Line& line : lines_) {
      std::byte* const first = is_window(line.array) ? read_window(line, at, count, buffer)
                                                     : read(line, at, count, buffer);
      const i64 step = scalars_[line.array] != 0 ? 0 : schedule_->block_bytes;
      for (const auto& [place, tap] : line.places)
        machine.places[place] = {first + tap * schedule_->lane_bytes, step};
      buffer += buffer_bytes_;
    }
    const auto for_each_result = [&](const auto& visit) {
      for (int result = 0; result < schedule_->results; ++result) {
        const expr::Target target = plan_.program.targets[result];
        const View& out = plan_.arrays[plan_.inputs + target.output];
        const bool is_in_place =
            is_native(out, expr::machine_type(out.dtype, schedule_->is_wide), count);
        visit(machine.places[schedule_->place_of_result(result)], out,
              start_of(out, at, target.cell),
              is_in_place ? nullptr : buffer + result * buffer_bytes_);
      }
    };
    for_each_result([&](Place& place, const View& /*out*/, std::byte* to, std::byte* staged) {
      place = {staged != nullptr ? staged : to, schedule_->block_bytes};
    });
    machine.run(ceil_div(count, schedule_->lanes));
    for_each_result([&](Place& /*place*/, const View& out, std::byte* to, const std::byte* staged) {
      if (staged != nullptr)
        store_lanes(staged, schedule_->is_wide, count, out.dtype, to, out.strides[axis_]);
    });
  }

  const MapPlan& plan_;
  Shape shape_;
  int axis_;
  std::string scalars_;
  std::shared_ptr<const Schedule> schedule_;
  std::vector<Line> lines_;
  i64 piece_, halo_, buffer_bytes_;
};

}  // namespace

void CpuBackend::map(const MapPlan& plan, Context& context) { Mapper(plan).run(context); }

}  // namespace hl::cpu
