// The PTX of a caller's formula is assembled here, so that a machine with no GPU checks its text.
// The assembler refuses anything that the version in its header lacks.
#include <gtest/gtest.h>

#include <fstream>

#include "backends/gpu/cuda/expr/ptx.hpp"
#include "core/error.hpp"
#include "formulas/expr/operators.hpp"

namespace {

using namespace hl;
using namespace hl::expr;

void expect_assembles(const cuda::Module& module) {
  static int count = 0;
  const std::string path = join(testing::TempDir(), "hotloop-", getpid(), '-', ++count, ".ptx");
  std::ofstream(path) << module.text;
  const std::string command =
      join(HL_PTXAS " -O0 -arch=sm_90 -o /dev/null -e ", module.entry, ' ', path);
  EXPECT_EQ(std::system(command.c_str()), 0) << path;  // NOLINT(bugprone-command-processor)
  EXPECT_TRUE(module.text.starts_with(".version 7.8\n"));
  if (!testing::Test::HasFailure()) std::remove(path.c_str());
}

template <class Plan>
void expect_assembles(const Plan& plan, int generation) {
  gpu::GeneratedLaunch launch = gpu::launch_for(plan, [](Address) { return true; });
  if (launch.has_words_in_memory) launch.arrays.push_back(nullptr);
  expect_assembles(cuda::ptx_of(launch, generation));
}

View array_of(hl_dtype dtype, i64 cells, i64 length = 64) {
  return View::dense(std::array<i64, 3>{8, length, cells}, dtype);
}

// A result for each operation that takes the dtype, and for its cast to each other one.
Program every_operation(hl_dtype dtype) {
  Graph graph;
  const Value a = graph.input(0, 0, dtype);
  const Value b = graph.add({HL_OP_PARAMETER, dtype});
  const int first = dtype == HL_BOOL ? HL_OP_BITWISE_AND : HL_OP_LESS;
  const int last = dtype == HL_BOOL  ? HL_OP_INVERT
                   : is_float(dtype) ? kLastPublicOp
                                     : HL_OP_RIGHT_SHIFT;
  for (int op = first; op <= last; ++op) {
    if (is_float(dtype) && op >= HL_OP_BITWISE_AND && op <= HL_OP_RIGHT_SHIFT) continue;
    const bool is_unary = op == HL_OP_NEGATIVE || op == HL_OP_ABSOLUTE || op == HL_OP_INVERT ||
                          (op > HL_OP_COPYSIGN && op < HL_OP_POWER) || op > HL_OP_HYPOT;
    graph.results.push_back(cast(is_unary ? apply(op, a) : apply(op, a, b), dtype).id);
  }
  for (int other = HL_BOOL; other <= HL_F64; ++other)
    graph.results.push_back(cast(cast(a, static_cast<hl_dtype>(other)), dtype).id);
  return Program(graph);
}

TEST(Ptx, EveryOperationAssemblesInEveryDtype) {
  for (int code = HL_BOOL; code <= HL_F64; ++code) {
    const auto dtype = static_cast<hl_dtype>(code);
    const Program program = every_operation(dtype);
    const std::array<i64, 1> parameters{};
    const MapPlan plan = {
        program, parameters, {array_of(dtype, 1), array_of(dtype, std::ssize(program.targets))}, 1};
    expect_assembles(plan, 7);
    if (dtype == HL_F32) expect_assembles(plan, 9);
  }
}

TEST(Ptx, PacksAndWindowsAssemble) {
  for (const hl_dtype dtype : {HL_I8, HL_F16, HL_F32, HL_F64}) {
    Graph graph;
    graph.results = {cast(graph.input(0, 0, HL_F32) - graph.input(0, 8, HL_F32), dtype).id};
    const Program program(graph);
    const Neighbours window = {{3, 3}, {1, 1}, {3, 1}, HL_BORDER_CONSTANT, 0};
    // So many parameters are read from memory.
    const std::vector<i64> parameters(dtype == HL_F64 ? 200 : 0);
    expect_assembles(
        MapPlan{program, parameters, {array_of(dtype, 1), array_of(dtype, 1)}, 1, &window}, 9);
  }
}

TEST(Ptx, ReductionsAssemble) {
  for (const hl_dtype real : {HL_F32, HL_F64}) {
    Graph graph;
    const Value term = graph.input(0, 0, real);
    graph.results = {square(term).id, term.id, apply(HL_OP_SIN, term).id};
    const Program program = Program(graph).reducing({HL_OP_SUM, HL_OP_MAX, HL_OP_MIN});
    for (const i64 length : {64, 63})
      expect_assembles(
          ReducePlan{{program, {}, {array_of(real, 1, length), array_of(real, 3, 1)}, 1},
                     length,
                     4096,
                     true},
          9);
  }
}

TEST(Ptx, TheTilesAssembleInEveryShape) {
  for (const hl_dtype real : {HL_F32, HL_F64}) {
    Graph wide;
    const auto channels = [&](int row) {
      const Value values = wide.add({.op = HL_OP_VECTOR, .dtype = real, .index = row});
      return std::array{values, root(values), apply(HL_OP_LOG, values)};
    };
    const std::array u = channels(0), v = channels(1);
    wide.results = {apply(HL_OP_MAX, u[0] * v[1] + u[1] * v[2] + u[2] * v[0]).id};
    std::vector<Graph> graphs = {wide};
    for (const hl::Metric named :
         {metric_chisquare, metric_kullback_leibler, metric_haversine, metric_nan_euclidean})
      graphs.push_back(graph_of(named, real));
    for (const Graph& graph : graphs) {
      const std::optional<TiledMetric> tiled = expr::Metric(graph, 2, real).tiled;
      ASSERT_TRUE(tiled);
      if (tiled) expect_assembles(cuda::ptx_of(*tiled, real, real == HL_F32, 9));
    }
  }
}

}  // namespace
