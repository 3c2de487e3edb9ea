// What the screen's kernels do with scores. A query's candidates are at `spare_indices`, and the
// data's margins at `spare`. While the sample is searched, the first candidates hold its maxima.

// Bits that sort as the scores do, and back.
HL_FUNCTION int flipped_if_negative(int bits) { return bits < 0 ? bits ^ INT_MAX : bits; }
HL_FUNCTION int ordered_score(float score) {
  return flipped_if_negative((int)bits_of_float(score));
}
HL_FUNCTION float score_of(int ordered) { return float_of((unsigned)flipped_if_negative(ordered)); }

HL_FUNCTION HL_GLOBAL Candidate* candidates_of(const Operands* at, i64 query) {
  return (HL_GLOBAL Candidate*)at->spare_indices + query * at->job->capacity;
}

HL_FUNCTION float margin_width(const Operands* at, int row) {
  const Margins margins = ((const HL_GLOBAL Margins*)at->spare)[row];
  return margins.most - margins.least;
}

// The data row for a column of the products. The last repeats to fill a tile.
HL_FUNCTION int row_at(const DistanceJob* job, i64 column) {
  return (int)(job->kind == kKeepsMaxima ? column * job->stride % job->shape.y_rows
                                         : smaller(column, job->shape.y_rows - 1));
}

// `score` is p - most(y). No two values of `part` may share a row.
HL_FUNCTION void keep_maximum(const Operands* at, i64 query, i64 part, float score) {
  raise_to(&candidates_of(at, query)[(int)part % (int)at->job->maxima].sure, ordered_score(score));
}

// `score` is p - least(y).
HL_FUNCTION void append_candidate(const Operands* at, i64 query, int row, float score) {
  const Candidate candidate = {ordered_score(fmax(score - margin_width(at, row), -INFINITY)), row};
  const int slot = take_global_slot(&at->queries[query].candidates);
  if (slot < at->job->capacity) {
    candidates_of(at, query)[slot] = candidate;
  } else {
    at->queries[query].threshold = INFINITY;
  }
}
