// map, and its gradient.
#include "backends/evaluation.hpp"
#include "ops/expr/mapping.hpp"

namespace hl {
namespace {

std::vector<Argument> read_inputs(const hl_array* inputs, int count) {
  if (count < 0 || count > HL_MAX_ARRAYS)
    fail(HL_ERROR_VALUE, "there are ", count, " arrays, but there may be up to ", HL_MAX_ARRAYS);
  std::vector<Argument> arguments;
  arguments.reserve(count);
  for (int k = 0; k < count; ++k)
    arguments.emplace_back(&required(inputs, "inputs") + k, name_of_array(k));
  return arguments;
}

std::vector<const Argument*> pointers_to(const std::vector<Argument>& arguments) {
  std::vector<const Argument*> pointers;
  pointers.reserve(arguments.size());
  for (const Argument& argument : arguments) pointers.push_back(&argument);
  return pointers;
}

// A checked call.
struct Map {
  Map(const hl_array* given_inputs, int count, const hl_formula* given)
      : inputs(read_inputs(given_inputs, count)), formula(given, pointers_to(inputs)) {
    const auto& readings = formula.source.readings;
    const bool has_vectors = std::ranges::count(readings, HL_OP_VECTOR, &expr::Reading::op) > 0;
    std::vector<i64> lengths;
    for (std::size_t k = 0; k < readings.size(); ++k) {
      lengths.push_back(formula.is_vector(k) ? formula.arrays[k]->last_extent() : 1);
      // Beside vectors, nothing says whether an array that is not read has channels.
      if (readings[k].op != 0 || !has_vectors) broadcast_with(k);
    }
    unfolded = unfold(formula, lengths);
  }

  [[nodiscard]] View with_cells(std::size_t array, const View& view) const {
    return formula.is_vector(array) && view.ndim > 0 ? view : view.with_axis(view.ndim);
  }

  void broadcast_with(std::size_t array) {
    const Argument& given = *formula.arrays[array];
    const View own = with_cells(array, given);
    space = with_leading_axes(space, own.ndim - 1);
    for (int axis = 0; axis < own.ndim - 1; ++axis) {
      i64& extent = space.extents[axis + space.ndim - (own.ndim - 1)];
      if (extent != 1 && own.extents[axis] != 1 && extent != own.extents[axis]) {
        fail(HL_ERROR_VALUE, given.name, " of shape ", text_of(given.shape()),
             " does not broadcast with those before it");
      }
      if (extent == 1) extent = own.extents[axis];
    }
  }

  std::vector<Argument> inputs;
  GivenFormula formula;
  View space;  // only its shape counts
  std::shared_ptr<const Unfolded> unfolded;
};

void run_map(const Map& map, const hl_array* outs, const hl_options* options) {
  Mapping mapping(map.formula, *map.unfolded, map.space.shape(), "map", outs, options);
  Call& call = mapping.call;
  std::vector<View> views;
  const auto bytes = [&](const Box& box) {
    i64 all = 0;
    for (const View& view : views) all += box.of(view, 1).dense_bytes();
    return all;
  };
  const auto inputs = [&](const Box& box) {
    std::vector<View> parts;
    parts.reserve(views.size() + HL_MAX_RESULTS);
    for (const View& view : views) {
      const View part = box.of(view, 1);
      const bool is_transposed = !part.is_dense() && part.last_extent() == 1 &&
                                 are_transposed(part, View::dense(part.shape(), part.dtype));
      parts.push_back(is_transposed ? copy_of(part, part.dtype, call.device(), call.context())
                                    : call.input(part, part.dtype, Rows::any));
    }
    return parts;
  };
  mapping.run(true, [&](const AxisOrder& order) -> Mapping::Chunker {
    views.clear();
    for (const expr::Origin& origin : map.unfolded->stage.inputs)
      views.push_back(in_order(map.with_cells(origin.array, *map.formula.arrays[origin.array]),
                               map.space.ndim + 1, order));
    return {std::ref(bytes), std::ref(inputs)};
  });
}

void run_gradient(const Map& map, const hl_array* given_upstreams, int of, const hl_array* out,
                  const hl_options* options) {
  check_differentiable(of, map.formula.arrays);
  const Unfolded& unfolded = *map.unfolded;
  const std::vector<Argument> upstreams =
      unfolded.read_upstreams(given_upstreams, map.space.shape());
  std::vector<const Argument*> arrays = map.formula.arrays;
  for (const Argument& upstream : upstreams) arrays.push_back(&upstream);
  const hl_dtype real = arrays[of]->dtype == HL_F64 ? HL_F64 : HL_F32;
  Call call({arrays, {out, View::dense(arrays[of]->shape(), real)}, "gradient"}, options);
  if (!call.has_work()) return;
  const View sum = call.dense_output(real);
  if (map.space.count() == 0 || map.formula.source.readings[of].op == 0) {
    fill(sum, 0, call.context());
    return call.finish();
  }
  const std::shared_ptr<const expr::Stage> stage = unfolded.gradient(of, real);
  std::vector<View> views;
  for (const expr::Origin& origin : stage->inputs) {
    const View view = call.input(*arrays[origin.array], arrays[origin.array]->dtype, Rows::any);
    const int upstream = origin.array - static_cast<int>(map.formula.arrays.size());
    views.push_back(upstream < 0 ? map.with_cells(origin.array, view)
                                 : unfolded.with_cells(upstream, view));
  }
  views.push_back(map.with_cells(of, sum));
  for (View& view : views) view = with_leading_axes(view, map.space.ndim + 1);
  Evaluator{call.backend(), call.context(), map.formula.source.parameters}.run(
      stage->program, map.space.shape(), std::move(views), static_cast<int>(stage->inputs.size()));
  call.finish();
}

}  // namespace
}  // namespace hl

using namespace hl;

int hl_map(const hl_array* inputs, int num_inputs, const hl_formula* formula, const hl_array* outs,
           const hl_options* options) {
  return entry("map", [&] { run_map({inputs, num_inputs, formula}, outs, options); });
}

int hl_map_gradient(const hl_array* inputs, int num_inputs, const hl_formula* formula,
                    const hl_array* upstreams, int of, const hl_array* out,
                    const hl_options* options) {
  return entry("map", [&] {
    run_gradient({inputs, num_inputs, formula}, upstreams, of, out, options);
  });
}
