// Steps 1 and 2 of formulas/filter/fft_error.h. In the first, a group samples one plane. In the
// second, a group bounds the error of one pair of tiles, or a thread does if a pair has one record.
#include "backends/gpu/filter/kernels/fft_tiles.h"
#include "backends/gpu/filter/kernels/reduce.h"

HL_FUNCTION void sample_plane(const Work* call, i64 plane) {
  const FilterJob* job = call->job;
  const Offsets at = offsets_at(&job->shape.loop, plane);
  const Work own = with_filter(call, at.of[2]);
  const Work* work = &own;
  const Plane* image = &job->shape.image;
  const real tolerance = work->constants->tolerance;
  const int count = samples_of(image);
  Sample sample = {0, false, false};
  if (ITEM < count) {
    const HL_GLOBAL char* row = work->image + at.of[0] + ITEM / 2 % 2 * job->fft.twin_image +
                                sample_row(image, ITEM) * image->row_step;
    const i64 first = sample_column(image, ITEM);
    HL_NO_UNROLL
    for (i64 x = first; x < min(first + kSampleLength, image->columns); ++x) {
      add_to_sample(&sample, load_pixel((int)image->dtype, row + x * image->column_step),
                    work->weights[kPixelScale]);
    }
  }
  real tops[2] = {ITEM % 2 == 0 ? sample.size : 0, ITEM % 2 == 0 ? 0 : sample.size};
  reduce_for_all(tops, 2, 2, work->shared);
  const real top = fmin(tops[0], tops[1]);
  real means[kSampleMeans] = {0, 0, 0, 0, 0};
  if (ITEM < count) means_of(&sample, count, top, tolerance, means);
  reduce_for_all(means, kSampleMeans, 0, work->shared);
  if (ITEM == 0) {
    // A bank's first filter sets the thresholds of all, which suit only finite weights.
    const HL_GLOBAL real* first =
        with_filter(call, offsets_at(&job->shape.loop, plane - plane % job->bank).of[2]).weights;
    const Thresholds thresholds =
        thresholds_of(means, top, first, tolerance, job->fft.log_points, job->is_fallback != 0);
    work->records[2 * plane] = thresholds.outlier;
    work->records[2 * plane + 1] = thresholds.baseline;
    if (!job->is_fallback &&
        ((job->bank > 1 && work->weights[kIsNotFinite] != 0) ||
         is_abandoned_early(means, top, work->weights, tolerance, job->fallback_cost))) {
      abandon(work, plane);
    }
  }
}

HL_FUNCTION void bound_pairs(const Work* work) {
  const FilterJob* job = work->job;
  const bool is_shared = job->tallies > 1;
  const i64 number = is_shared ? work->group : work->group * THREADS + ITEM;
  const i64 plane =
      place_of(job, job->first_pair + min(number, job->pairs - 1), job->fft.pairs).plane;
  const bool is_wanted = number < job->pairs && !is_skipped(work, plane);
  HL_GLOBAL real* record = record_at(work, number * job->tallies);
  real stats[kTallied];
  HL_UNROLL
  for (int field = 0; field < kTallied; ++field) stats[field] = empty_stat(field);
  for (i64 part = is_shared ? ITEM : 0; is_wanted && part < job->tallies; part += THREADS) {
    HL_UNROLL
    for (int field = 0; field < kTallied; ++field)
      stats[field] = merged_stat(field, stats[field], record[part * kTallied + field]);
  }
#if !HL_IS_GPU  // PoCL miscompiles these barriers under a condition
  real own[kTallied];
  for (int field = 0; field < kTallied; ++field) own[field] = stats[field];
  reduce_for_all(stats, kTallied, kDeficit, work->shared);
  for (int field = 0; field < kTallied && !is_shared; ++field) stats[field] = own[field];
#else
  if (is_shared) reduce_for_all(stats, kTallied, kDeficit, work->shared);
#endif
  if (number < job->pairs && (!is_shared || ITEM == 0)) {
    const HL_GLOBAL real* header =
        with_filter(work, offsets_at(&job->shape.loop, plane).of[2]).weights;
    // Outliers' terms cannot be added to a sum that overflowed when it was stored as float32.
    if (sums_are_narrow(work) && stats[kHasOutliers] > 0 &&
        stats[kPeakOutput] * header[kRestore] >= (real)0x1.fffffep127F) {
      stats[kPeakOutput] = INFINITY;
    }
    if (header[kHasZeros] != 0) stats[kMayBeFlat] = 1;
    ErrorBounds bounds = error_bounds(stats, thresholds_at(work, plane).baseline, header,
                                      work->constants->tolerance, job->fft.log_points);
    if (work->sums) bounds.flags |= kNeedsCheck;
    if (!is_wanted) bounds.flags = 0;
    if ((bounds.flags & kNeedsCheck) != 0) work->flags[kAnyLook] = 1;
    write_bounds(&bounds, record);
  }
}

HL_FUNCTION void run(const Work* work) {
  if (has_nothing_to_redo(work)) return;
  if (STAGE == kSample) {
    sample_plane(work, work->group);
  } else {
    bound_pairs(work);
  }
  HL_END_OF_GROUP
}
