/* Builds the metric sum (u - v)^2 / (u + v), and measures with it. Usage: formula_c [DEVICE] */
#include <hotloop/hotloop.h>
#include <stdio.h>

int main(int argc, char** argv) {
  enum { U, V, DIFFERENCE, SQUARE, TOTAL, TERM, DISTANCE, NODES };
  const hl_node nodes[NODES] = {
      [U] = {.op = HL_OP_VECTOR, .dtype = HL_F32, .index = 0},
      [V] = {.op = HL_OP_VECTOR, .dtype = HL_F32, .index = 1},
      [DIFFERENCE] = {.op = HL_OP_SUBTRACT, .args = {U, V}},
      [SQUARE] = {.op = HL_OP_MULTIPLY, .args = {DIFFERENCE, DIFFERENCE}},
      [TOTAL] = {.op = HL_OP_ADD, .args = {U, V}},
      [TERM] = {.op = HL_OP_DIVIDE, .args = {SQUARE, TOTAL}},
      [DISTANCE] = {.op = HL_OP_SUM, .args = {TERM}},
  };
  hl_formula formula;
  hl_formula_init(&formula, sizeof formula);
  formula.nodes = nodes;
  formula.num_nodes = NODES;

  hl_metric metric;
  hl_metric_init(&metric, sizeof metric);
  metric.formula = &formula;

  hl_options options;
  hl_options_init(&options, sizeof options);
  options.device = argc > 1 ? argv[1] : NULL;

  const float counts[3][2] = {{1, 3}, {3, 1}, {1, 1}};
  float distances[3] = {0};
  hl_array rows, out;
  if (hl_array_init(&rows, counts, HL_F32, 2, (int64_t[]){3, 2}) != HL_OK ||
      hl_array_init(&out, distances, HL_F32, 1, (int64_t[]){3}) != HL_OK ||
      hl_pdist(&rows, &metric, &out, &options) != HL_OK) {
    fprintf(stderr, "%s\n", hl_last_error());
    return 1;
  }
  printf("%g %g %g\n", distances[0], distances[1], distances[2]);
  return 0;
}
