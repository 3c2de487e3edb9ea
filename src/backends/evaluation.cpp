#include "backends/evaluation.hpp"

#include "core/box.hpp"

namespace hl {
namespace {

using Extents = std::array<i64, kMaxAxes>;

// The terms of one plain sum. Those that lie along memory are shared by at least 32 lanes.
constexpr i64 kSegmentAcross = 128;
constexpr i64 kSegmentAlong = 32 * kSegmentAcross;
// What the stages may store at a time.
constexpr i64 kMostStoredBytes = i64{64} << 20;

void spread(View& view, Shape shape) {
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (view.extents[axis] == 1) view.strides[axis] = 0;
    view.extents[axis] = shape[axis];
  }
}

// Each cell has a dense plane of its own.
View planes(const Evaluator& on, Shape shape, i64 cells, hl_dtype dtype) {
  Extents extents = {cells};
  std::ranges::copy(shape, extents.begin() + 1);
  View view = View::dense(Shape(extents.data(), shape.size() + 1), dtype);
  view.address = on.context.scratch(on.backend, view.dense_bytes());
  return view.moved_to_end(0);
}

hl_dtype dtype_of(const expr::Program& program) {
  return program.graph[program.graph.results[0]].dtype;
}

// Its results are the cells of its input.
expr::Program identity(std::size_t cells, hl_dtype dtype) {
  expr::Graph graph;
  while (graph.results.size() < cells)
    graph.results.push_back(graph.input(0, graph.size(), dtype).id);
  return expr::Program(std::move(graph));
}

// All arrays are spread, and the last is the output, which lacks the axis of `length` terms.
void reduce(const Evaluator& on, const expr::Program& program, std::vector<View> arrays, i64 length,
            bool is_along_memory) {
  const Context::Scope scope(on.context);
  const View out = arrays.back();
  const int axis = out.ndim - 1;
  const i64 segment = is_along_memory ? kSegmentAlong : kSegmentAcross;
  const i64 segments = ceil_div(length, segment);
  const int place = is_along_memory ? axis : 0;
  View totals = out.with_axis(axis);
  if (segments > 1) {
    const View shaped = out.with_axis(place, segments);
    totals = planes(on, shaped.shape().first(out.ndim), out.last_extent(), dtype_of(program));
    totals = totals.without_axis(place).with_axis(axis, segments, totals.strides[place]);
  }
  arrays.back() = totals;
  coalesce(arrays, 2);
  const int inputs = static_cast<int>(arrays.size()) - 1;
  on.backend.reduce(
      {{program, on.parameters, std::move(arrays), inputs}, length, segment, is_along_memory},
      on.context);
  if (segments <= 1) return;
  reduce(on, identity(program.reductions.size(), totals.dtype).reducing(program.reductions),
         {totals, out}, segments, is_along_memory);
}

// The longest axis along which `out` repeats, and how many there are.
std::pair<int, int> summed_axes(const View& out) {
  int longest = -1, count = 0;
  for (int axis = 0; axis < out.ndim - 1; ++axis) {
    if (out.strides[axis] != 0 || out.extents[axis] == 1) continue;
    if (++count == 1 || out.extents[axis] > out.extents[longest]) longest = axis;
  }
  return {longest, count};
}

// The inputs of a stage, with the features as an axis of their own if it runs for each.
std::vector<View> inputs_of(const expr::Stage& stage, std::span<const View> arrays) {
  std::vector<View> inputs;
  for (const auto [array, is_vector] : stage.inputs) {
    const View& view = arrays[array];
    inputs.push_back(stage.has_features ? view.with_axis(view.ndim - (is_vector ? 0 : 1)) : view);
  }
  return inputs;
}

// Runs a stage only along the axes on which its inputs differ, and gives what it has stored.
View store(const Evaluator& on, const expr::Stage& stage, int ndim, i64 features,
           std::span<const View> arrays, hl_dtype real) {
  std::vector<View> views = inputs_of(stage, arrays);
  Extents shape;
  shape.fill(1);
  for (const View& view : views) {
    for (int axis = 0; axis < ndim; ++axis) shape[axis] = std::max(shape[axis], view.extents[axis]);
  }
  const View out = planes(on, Shape(shape.data(), ndim), std::ssize(stage.program.targets), real);
  shape[ndim] = features;
  for (View& view : views) spread(view, Shape(shape.data(), ndim + (stage.has_features ? 1 : 0)));
  views.push_back(out);
  if (stage.has_features) {
    reduce(on, stage.program, std::move(views), features, true);
  } else {
    on.run(stage.program, Shape(shape.data(), ndim), std::move(views),
           static_cast<int>(stage.inputs.size()));
  }
  return out;
}

}  // namespace

void Evaluator::run(const expr::Program& program, Shape shape, std::vector<View> arrays, int inputs,
                    const Neighbours* window) const {
  for (View& view : std::span(arrays).subspan(window != nullptr ? 1 : 0)) spread(view, shape);
  if (window != nullptr)
    return backend.map({program, parameters, std::move(arrays), inputs, window}, context);
  coalesce(arrays, 1);
  for (View& view : arrays) view = with_leading_axes(view, 2);
  const View out = arrays.back();
  const auto [axis, summed] = summed_axes(out);
  if (summed == 0) return backend.map({program, parameters, std::move(arrays), inputs}, context);

  const Context::Scope scope(context);
  const View rest = out.without_axis(axis);
  const Shape others = rest.shape().first(rest.ndim - 1);
  for (View& view : arrays)
    view = view.without_axis(axis).with_axis(view.ndim - 2, view.extents[axis], view.strides[axis]);
  const View sums = summed > 1 ? planes(*this, others, out.last_extent(), dtype_of(program)) : rest;
  arrays.back() = sums;
  reduce(*this, program.reducing(std::vector<int>(program.targets.size(), HL_OP_SUM)),
         std::move(arrays), out.extents[axis], axis == out.ndim - 2);
  if (summed > 1) run(identity(program.targets.size(), sums.dtype), others, {sums, rest}, 1);
}

void Evaluator::run(std::span<const expr::Stage> stages, Shape shape, i64 features,
                    std::span<const View> arrays, const View& out, hl_dtype real) const {
  const int ndim = static_cast<int>(shape.size());
  const expr::Stage& last = stages.back();
  Extents least{};
  i64 values = 0;  // that are stored for each index
  for (int axis = 0; axis < ndim; ++axis) {
    if (out.extents[axis] == shape[axis]) continue;
    least[axis] = shape[axis];
    values = ceil_div(last.has_features ? features : 1, kSegmentAcross) * out.last_extent();
  }
  for (const expr::Stage& stage : stages.first(stages.size() - 1))
    values += std::ssize(stage.program.targets) * (1 + features / kSegmentAlong);
  const Box size = shrunk(
      Box(shape), [&](const Box& box) { return box.count() * values * size_of(real); },
      std::min(kMostStoredBytes, context.scratch_left() / 4), least);

  for_each_box(shape, size, [&](Box box) {
    const Context::Scope scope(context);
    std::vector<View> parts;
    for (const View& array : arrays) parts.push_back(box.of(array, 1));
    for (const expr::Stage& stage : stages.first(stages.size() - 1))
      parts.push_back(store(*this, stage, ndim, features, parts, real));
    std::vector<View> views = inputs_of(last, parts);
    views.push_back(box.of(out, out.ndim - ndim));
    if (last.has_features) box.extents[box.ndim++] = features;
    run(last.program, box.shape(), std::move(views), static_cast<int>(last.inputs.size()));
    if (size.count() == count_of(shape) || !context.is_cancellable()) return;
    backend.synchronize(context.stream());
    context.poll();
  });
}

void measure_by_formula(const PairedPlan& plan, Backend& backend, Context& context) {
  const Measure& measure = plan.measure;
  const StridedLoop& loop = plan.runs.loop;
  const auto view_of = [&](int operand, Address address, hl_dtype dtype, i64 length) {
    View view = View::dense(std::array{length}, dtype, kHost, address);
    for (int axis = 0; axis < loop.ndim; ++axis) {
      const i64 stride = loop.strides[axis][operand];
      view = view.with_axis(0, stride != 0 ? loop.shape[axis] : 1, stride);
    }
    return view;
  };
  std::vector<View> arrays = {view_of(0, plan.x, measure.x_dtype, plan.runs.length),
                              view_of(1, plan.y, measure.y_dtype, plan.runs.length)};
  const View out = view_of(2, plan.out, measure.out_dtype, 1);
  for (const View& array : measure.user->arrays)
    arrays.push_back(with_leading_axes(array, out.ndim));
  const expr::Metric& forms = *measure.user->forms;
  const bool are_matched = std::ranges::equal(arrays[0].shape(), arrays[1].shape());
  Evaluator{backend, context, measure.user->parameters}.run(
      are_matched ? forms.together : forms.separated, out.shape().first(loop.ndim),
      plan.runs.length, arrays, out, measure.real);
}

}  // namespace hl
