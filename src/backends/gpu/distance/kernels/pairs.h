// Measures listed pairs, a thread for each, with the bits that the tiles would give. They are a
// screen's finalists, with a subgroup for each query, or the pairs of a matrix that products could
// not settle. Then `indices` has their count, a word that is not used here, and each row and
// column.
#include "backends/gpu/distance/kernels/terms.h"
enum { REPAIRED_ROWS = 1 };
#include "backends/gpu/distance/kernels/repair.h"

HL_FUNCTION void add_block(const Operands* at, real* sums, const HL_GLOBAL char* x,
                           const HL_GLOBAL char* y, i64 start, int count) {
  const DistanceJob* job = at->job;
  int done = 0;
  if (!HL_COMPACT && !IS_WEIGHTED && job->is_regular) {
    // The sums are one chain, so many loads must be in flight to keep it fed.
    enum { kTogether = 4 };
    HL_NO_UNROLL
    for (; done + kTogether * kFour <= count; done += kTogether * kFour) {
      Four xs[kTogether];
      Four ys[kTogether];
      HL_UNROLL
      for (int j = 0; j < kTogether; ++j) {
        xs[j] = aligned_four((const HL_GLOBAL real*)x + start + done + j * kFour);
        ys[j] = aligned_four((const HL_GLOBAL real*)y + start + done + j * kFour);
      }
      HL_UNROLL
      for (int j = 0; j < kTogether; ++j) add_fours(sums, xs[j], ys[j], xs[j], at->parameter);
    }
  }
  HL_NO_UNROLL
  for (; done < count; done += kFour) {
    const Four xs = fetch_four(job->x_dtype, x, start + done, count - done);
    const Four ys = fetch_four(job->y_dtype, y, start + done, count - done);
    add_fours(sums, widened(job, job->x_dtype, xs), widened(job, job->y_dtype, ys),
              IS_WEIGHTED ? fetch_weights(at, start + done, count - done) : xs, at->parameter);
  }
}

HL_FUNCTION real measure_pair(const Operands* at, i64 row, i64 column) {
  const DistanceJob* job = at->job;
  const i64 features = job->shape.features;
  const HL_GLOBAL char* x = at->x + row * job->shape.x_step;
  const HL_GLOBAL char* y = at->y + column * job->shape.y_step;
  real totals[SUMS] = {0};
  real sums[SUMS] = {0};
  HL_NO_UNROLL
  for (i64 start = 0; start < features; start += kPlainTerms) {
    add_block(at, sums, x, y, start, (int)smaller(features - start, kPlainTerms));
    FORMULA_MERGE(totals, sums, SUMS, at->parameter);
  }
  real value = FORMULA_FINISH(totals, (int)job->metric, at->parameter);
  const HL_GLOBAL real* xs = (const HL_GLOBAL real*)x;
  if ((HAS_LIMITS ? value < limit_of(x, features)
                  : (CANCELS ? cancellation(value) : out_of_range(value)) > 0) ||
      (WIDTH == (int)kProjectedWidth && !(value >= xs[features]) &&
       is_below_limit(xs, (const HL_GLOBAL real*)y, features)))
    measure_exactly(at, row, y, &value);
  return distance_from(value, IS_SQUARED, (int)job->metric);
}

HL_FUNCTION void run(const Operands* at) {
  const DistanceJob* job = at->job;
  const HL_GLOBAL int* listed = (const HL_GLOBAL int*)at->indices;
  const bool is_screened = job->kind == kFinalists;
  const i64 query = is_screened ? own_subgroup(at) : 0;
  if (query >= job->shape.x_rows) return;
  const int count = is_screened                  ? at->queries[query].finalists
                    : listed[0] <= job->capacity ? listed[0]
                                                 : 0;
  const int step = (int)(is_screened ? job->subgroup : job->iterations);
  HL_NO_UNROLL
  for (int j = is_screened ? own_member(at) : (int)at->group * THREADS + ITEM; j < count;
       j += step) {
    const i64 row = is_screened ? query : listed[2 + 2 * j];
    const i64 column = listed[is_screened ? query * job->capacity + j : 3 + 2 * j];
    const i64 start = job->kind == kToTriangle
                          ? condensed_start(row, job->shape.y_rows) * (stores_float32(job) ? 4 : 8)
                          : row * job->shape.out_step;
    store_distance(stores_float32(job), at->out + start, is_screened ? j : (int)column,
                   measure_pair(at, row, column));
  }
}
