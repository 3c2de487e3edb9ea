#include "ops/filter/box.hpp"

#include "formulas/scalar.hpp"

namespace hl {

using scalar::kCell;
using scalar::kLeastBox;

bool is_box(const Weights& weights, hl_dtype precision) {
  const Weights::Totals& totals = weights.totals();
  // Equal weights fall short of this many if any of them is zero.
  const double taps = static_cast<double>(weights.rows() * weights.columns()) - 0.5;
  return totals.least == totals.largest && totals.largest * taps < totals.sum &&
         weights.are_average(precision);
}

bool is_long_box(const Pass& pass, hl_dtype precision) {
  const auto suits = [](const Axis& axis) { return axis.taps == 1 || axis.taps >= kLeastBox; };
  return pass.outer.empty() && pass.down.taps * pass.across.taps > 1 && suits(pass.down) &&
         suits(pass.across) && is_box(*pass.weights, precision);
}

// The cells, the cores, and less than as much again for the cells of those.
i64 box_scratch_bytes(const FilterSize& size, hl_dtype real) {
  const i64 rows = size.filter_rows > 1 ? 3 * ceil_div(size.rows + size.filter_rows, kCell) : 0;
  return rows * size.planes * (size.columns + size.filter_columns) * size_of(real);
}

// A core of many cells is itself a long box, over the matrix of the cells' means.
void filter_boxes(const FilterPlan& plan, Call& call) {
  Context& context = call.context();
  const Context::Scope scope(context);
  const FilterShape& shape = plan.shape;
  BoxPlan boxes = {plan, {}, 0, shape.filter_rows / kCell - 1};
  if (shape.filter_rows > 1) {
    const auto matrix = [&](i64 rows) {
      return temporary(std::array{rows, shape.loop.count * boxes.padded_columns()}, plan.real,
                       call.device(), context);
    };
    const i64 core_rows = ceil_div(shape.out.rows, kCell);
    boxes.cell_rows = core_rows + boxes.core_cells - 1;
    const View cells = matrix(boxes.cell_rows);
    boxes.cells = cells.address;
    call.backend().average_cells(boxes, context);
    if (boxes.core_cells >= kLeastBox) {
      const View cores = matrix(core_rows);
      FilterPlan inner = {};
      inner.image = cells.address;
      inner.out = boxes.cells = cores.address;
      inner.shape = {{1, 0, {}, {}},    plane_of(cells), plane_of(cores), boxes.core_cells, 1, 0, 0,
                     HL_BORDER_NEAREST, kNoDepth};
      inner.real = plan.real;
      filter_boxes(inner, call);
      boxes.core_cells = 1;
    }
  }
  call.backend().average_boxes(boxes, context);
}

}  // namespace hl
