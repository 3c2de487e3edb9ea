// map, and its gradient.
#include "backends/evaluation.hpp"
#include "core/recent.hpp"
#include "formulas/expr/gradient.hpp"
#include "ops/expr/mapping.hpp"
#include "ops/gradient.hpp"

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

// Its arrays are the formula's, and then the upstreams.
std::shared_ptr<const expr::Stage> stage_of_gradient(const Map& map, int of, hl_dtype real) {
  const Unfolded& unfolded = *map.unfolded;
  std::string key = unfolded.key;
  add_to_key(key, of, real);
  return recent<expr::Stage>().find(key, [&] {
    const int first = static_cast<int>(map.formula.arrays.size());
    expr::Differentiation wanted = {
        of, real, {}, map.with_cells(of, *map.formula.arrays[of]).last_extent()};
    for (const auto [output, cell] : unfolded.stage.program.targets) {
      const hl_dtype read = unfolded.dtypes[output] == HL_F64 ? HL_F64 : HL_F32;
      wanted.upstreams.push_back(
          {.op = HL_OP_INPUT, .dtype = read, .index = first + output, .bits = cell});
    }
    return std::make_shared<const expr::Stage>(
        expr::single_stage(expr::gradient_of(unfolded.unrolled.graph, wanted)));
  });
}

void run_gradient(const Map& map, const hl_array* given_upstreams, int of, const hl_array* out,
                  const hl_options* options) {
  check_differentiable(of, map.formula.arrays);
  const Unfolded& unfolded = *map.unfolded;
  std::vector<Argument> upstreams;
  std::vector<const Argument*> arrays = map.formula.arrays;
  upstreams.reserve(unfolded.dtypes.size());
  for (std::size_t k = 0; k < unfolded.dtypes.size(); ++k) {
    arrays.push_back(
        &upstreams.emplace_back(&required(given_upstreams, "upstreams") + k, "upstream"));
    check_like_result(upstreams[k], unfolded.result(k, map.space.shape()).shape());
  }
  const hl_dtype real = arrays[of]->dtype == HL_F64 ? HL_F64 : HL_F32;
  Call call({arrays, {out, View::dense(arrays[of]->shape(), real)}, "gradient"}, options);
  if (!call.has_work()) return;
  const View sum = call.dense_output(real);
  if (map.space.count() == 0 || map.formula.source.readings[of].op == 0) {
    fill(sum, 0, call.context());
    return call.finish();
  }
  const std::shared_ptr<const expr::Stage> stage = stage_of_gradient(map, of, real);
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
