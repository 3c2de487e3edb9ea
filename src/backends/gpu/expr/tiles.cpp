// The parts of the tiled distance engine that a caller's formula supplies.
#include "backends/gpu/distance/launch.hpp"
#include "backends/gpu/expr/elements.hpp"
#include "backends/gpu/expr/launch.hpp"

namespace hl::gpu {
namespace {

Value load(Printer& printer, int array, i64 cell, hl_dtype real) {
  return Elements{array, printer.graph.whole(HL_I64, cell * size_of(real)), real, 1}.load(0, real);
}

// `of_row` gives a cell of the row of x, which is side 0, or of y.
void write_part(const expr::Program& program, Printer& printer,
                const std::function<Value(int side, int cell, hl_dtype real)>& of_row) {
  const Instances instances(program, !program.reductions.empty());
  printer.give('t', instances.make(printer.graph, [&](const expr::Node& leaf) {
    const int cell = static_cast<int>(leaf.bits);
    if (leaf.op == HL_OP_PARAMETER) return load(printer, 0, leaf.index, leaf.dtype);
    return leaf.index == expr::kTotals ? printer.take('s', cell, leaf.dtype)
                                       : of_row(leaf.index, cell, leaf.dtype);
  }));
}

}  // namespace

void write_step(const expr::TiledMetric& metric, Printer& printer) {
  write_part(metric.step, printer, [&](int side, int cell, hl_dtype real) {
    return printer.take(side == 0 ? 'x' : 'y', cell, real);
  });
}

void write_finish(const expr::TiledMetric& metric, Printer& printer) {
  write_part(metric.finish, printer, [&](int side, int cell, hl_dtype real) {
    return load(printer, 1 + side, cell, real);
  });
}

int traits_of(const expr::TiledMetric& metric, bool selects) {
  int traits = selects ? 1 : 0;
  int shift = 1;
  for (const int reduction : metric.step.reductions) {
    traits |= (reduction == HL_OP_SUM   ? kKeepsSum
               : reduction == HL_OP_MAX ? kKeepsLargest
                                        : kKeepsLeast)
              << shift;
    shift += 2;
  }
  return traits;
}

}  // namespace hl::gpu
