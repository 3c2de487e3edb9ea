#include "ops/expr/mapping.hpp"

#include "backends/evaluation.hpp"
#include "core/recent.hpp"
#include "formulas/expr/gradient.hpp"
#include "ops/distance/wide_integers.hpp"
#include "ops/gradient.hpp"
#include "runtime/streaming/chunks.hpp"

namespace hl {
namespace {

Cost cost_of(const expr::Program& program, Shape shape) {
  // The interpreter takes about two instructions for each of the program's.
  const double each = 2.0 * (program.cost + program.graph.size()) * (program.has_float64 ? 2 : 1);
  return {
      each * static_cast<double>(count_of(shape)), 0,   1, program.has_float64 ? HL_F64 : HL_F32,
      std::hash<std::string>()(program.key),       true};
}

}  // namespace

View Unfolded::result(std::size_t number, Shape shape) const {
  View view = View::dense(shape, dtypes[number]);
  if (unrolled.channels[number] < 0) return view;
  if (view.ndim == HL_MAX_DIMS)
    fail(HL_ERROR_VALUE, "a result would have more than ", HL_MAX_DIMS, " axes");
  view = view.with_axis(view.ndim, unrolled.channels[number]);
  return View::dense(view.shape(), view.dtype);
}

View Unfolded::with_cells(std::size_t number, const View& array) const {
  return unrolled.channels[number] < 0 ? array.with_axis(array.ndim) : array;
}

std::vector<Argument> Unfolded::read_upstreams(const hl_array* given, Shape shape) const {
  std::vector<Argument> upstreams;
  upstreams.reserve(dtypes.size());
  for (std::size_t k = 0; k < dtypes.size(); ++k) {
    check_like_result(upstreams.emplace_back(&required(given, "upstreams") + k, "upstream"),
                      result(k, shape).shape());
  }
  return upstreams;
}

std::shared_ptr<const expr::Stage> Unfolded::gradient(int of, hl_dtype real) const {
  std::string own_key = key;
  add_to_key(own_key, of, real);
  return recent<expr::Stage>().find(own_key, [&] {
    expr::Differentiation wanted = {of, real, {}, lengths[of]};
    for (const auto [output, cell] : stage.program.targets) {
      wanted.upstreams.push_back({.op = HL_OP_INPUT,
                                  .dtype = dtypes[output] == HL_F64 ? HL_F64 : HL_F32,
                                  .index = static_cast<int>(lengths.size()) + output,
                                  .bits = cell});
    }
    return std::make_shared<const expr::Stage>(
        expr::single_stage(expr::gradient_of(unrolled.graph, wanted)));
  });
}

std::shared_ptr<const Unfolded> unfold(const GivenFormula& formula, std::span<const i64> lengths) {
  std::string key = formula.source.key();
  add_all_to_key(key, lengths);
  return recent<Unfolded>().find(key, [&] {
    Unfolded made = {
        expr::unroll(formula.source, lengths), {}, {}, {lengths.begin(), lengths.end()}, key};
    std::vector<expr::Target> targets;
    for (int output = 0; output < std::ssize(made.unrolled.channels); ++output) {
      made.dtypes.push_back(formula.source.nodes[formula.source.results[output]].dtype);
      for (int cell = 0; cell < std::abs(made.unrolled.channels[output]); ++cell)
        targets.push_back({output, cell});
    }
    made.stage = expr::single_stage(made.unrolled.graph, std::move(targets));
    return std::make_shared<const Unfolded>(std::move(made));
  });
}

Mapping::Mapping(const GivenFormula& formula, const Unfolded& unfolded, Shape shape,
                 const char* method, const hl_array* outs, const hl_options* options)
    : call({formula.arrays,
            {outs, unfolded.result(0, shape)},
            method,
            {},
            [&] { return cost_of(unfolded.stage.program, shape); }},
           options),
      formula_(formula),
      unfolded_(unfolded) {
  for (std::size_t k = 1; k < unfolded.dtypes.size(); ++k) {
    const Argument* out = call.add_output(
        {outs != nullptr ? outs + k : nullptr, unfolded.result(k, shape), "a later out"});
    for (const Argument* input : formula.arrays) {
      if (out != nullptr && may_overlap(*out, *input))
        fail(HL_ERROR_VALUE, "out ", k, " overlaps ", input->name, ", which only the first may");
    }
    further_outputs_.push_back(out);
  }
}

void Mapping::run(bool is_elementwise, const std::function<Chunker(const AxisOrder&)>& prepare) {
  if (!call.has_work()) return;
  for (std::size_t k = 0; k < formula_.arrays.size(); ++k) {
    if (formula_.source.readings[k].dtype == HL_F64)
      refuse_rounded_integers(*formula_.arrays[k], "a formula", call.context());
  }
  is_elementwise = is_elementwise && unfolded_.stage.program.targets.size() == 1;
  call.run([&] {
    std::vector<View> targets = {unfolded_.with_cells(0, call.target(is_elementwise))};
    for (const Argument* out : further_outputs_)
      targets.push_back(unfolded_.with_cells(targets.size(), *out));
    const AxisOrder order = order_in_memory(targets[0], 1);
    for (View& target : targets) target = in_order(target, target.ndim, order);
    const Chunker chunker = prepare(order);
    const auto bytes = [&](const Box& box) {
      i64 all = chunker.input_bytes(box);
      for (const View& target : targets) all += box.of(target, 1).dense_bytes();
      return all;
    };
    in_chunks(call, {targets[0].shape().first(targets[0].ndim - 1), std::ref(bytes), chunker.least},
              [&](const Box& box) { run_chunk(box, chunker, targets, is_elementwise); });
    call.finish();
  });
}

void Mapping::run_chunk(const Box& box, const Chunker& chunker, std::span<const View> targets,
                        bool is_elementwise) {
  std::vector<View> arrays = chunker.inputs(box);
  const int inputs = static_cast<int>(arrays.size());
  for (const View& target : targets) {
    const View out = box.of(target, 1);
    const auto clashes = [&](const View& input) {
      return may_overlap(out, input) && !(is_elementwise && same_elements(out, input));
    };
    const bool is_usable = out.device == call.device() &&
                           std::ranges::none_of(std::span(arrays).first(inputs), clashes);
    arrays.push_back(is_usable ? out : call.staged_output(out));
  }
  const Evaluator evaluator = {call.backend(), call.context(), formula_.source.parameters};
  evaluator.run(unfolded_.stage.program, box.shape(), std::move(arrays), inputs, chunker.window);
}

}  // namespace hl
