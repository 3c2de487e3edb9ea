// The means of long boxes, at a cost that does not depend on their length.
//
// An axis is cut into cells of kCell pixels. The boxes of one cell of outputs all cover the same
// whole cells, their core, whose mean comes from the cells' means. Each box then adds the end of
// the cell before the core, and some pixels after it. Those are added as differences from the
// core's mean, so a flat box gives its value exactly, and no box leaves the range of its pixels. No
// pixel is ever taken out again, so zeros, NaN and bright pixels reach only the boxes that hold
// them.

// Differences are divided by kBoxScale, so that no sum of them overflows.
enum { kCell = 16, kLeastBox = 2 * kCell, kBoxScale = 64 };

HL_FORMULA real halfway(real a, real b) { return multiply_add(a, (real)0.5F, b * (real)0.5F); }

// A core's mean is kept as three numbers: the weighted sum of its cells, and their range.
HL_FORMULA void start_core(real* core, real cell, real weight) {
  core[0] = cell * weight;
  core[1] = core[2] = cell;
}

HL_FORMULA void add_to_core(real* core, real cell, real weight) {
  core[0] = multiply_add(cell, weight, core[0]);
  core[1] = choose(cell < core[1], cell, core[1]);
  core[2] = choose(cell > core[2], cell, core[2]);
}

HL_FORMULA real mean_of_core(const real* core) {
  return choose(core[0] < core[1], core[1], choose(core[0] > core[2], core[2], core[0]));
}

// Negated and scaled for from_pivot. A difference from an infinite mean would be NaN.
HL_FORMULA real pivot_of(real mean) {
  return choose(magnitude(mean) <= HL_LARGEST, mean * (real)(-1.0F / (float)kBoxScale), (real)0);
}

HL_FORMULA real from_pivot(real pixel, real pivot) {
  return multiply_add(pixel, (real)(1.0F / (float)kBoxScale), pivot);
}
