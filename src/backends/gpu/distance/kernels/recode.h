// The row transforms in which each thread computes one result on its own: a weight, a word of
// packed bits, an integer, a whitened or projected feature, or a column of a balanced matrix. A row
// has `across` such results.
#include "backends/gpu/distance/kernels/operands.h"

// Word j holds values j, j + across, ..., so that the loads of neighbouring threads coalesce.
HL_FUNCTION real packed_word(const DistanceJob* job, const HL_GLOBAL char* row, i64 word) {
  real bits = 0;
  for (i64 index = word; index < job->runs.length; index += job->across) {
    const bool is_true = stored_value(job->x_dtype, row + index * job->runs.step[0]) != 0;
    bits = add_whole(add_whole(bits, bits), whole_of(is_true));
  }
  return bits;
}

HL_OUT_OF_LINE real converted_value(int dtype, const HL_GLOBAL char* from) {
  if (!is_wide_integer(dtype)) return stored_value(dtype, from);
  return wide_integer(false, dtype, *(const HL_GLOBAL unsigned long*)from);
}

HL_FUNCTION real value_at(const DistanceJob* job, int dtype, const HL_GLOBAL char* row, i64 index) {
  if (dtype == HL_F32) return ((const HL_GLOBAL float*)row)[index];
  if (dtype == REAL_DTYPE) return ((const HL_GLOBAL real*)row)[index];
  return converted_value(dtype, row + index * job->runs.step[0]);
}

// Takes four rows, since reading the factor is what limits it. The last row repeats to make four.
HL_INLINE_FOR_GPU void whiten_feature(const Operands* at, int dtype, i64 first, int feature) {
  const DistanceJob* job = at->job;
  if (first >= job->runs.loop.count) return;
  const int size = (int)job->across;
  Offsets rows[kFour];
  real sums[kFour] = {0};
  HL_UNROLL
  for (int r = 0; r < kFour; ++r)
    rows[r] = offsets_at(&job->runs.loop, smaller(first + r, job->runs.loop.count - 1));
    // Starting at the last row makes neighbouring threads read the same row of the factor together.
#pragma unroll 8
  for (int j = size - 1; j >= feature; --j) {
    const real entry = at->weights[(i64)j * size + feature];
    HL_UNROLL
    for (int r = 0; r < kFour; ++r)
      sums[r] = multiply_add(value_at(job, dtype, at->x + rows[r].of[0], j), entry, sums[r]);
  }
  HL_UNROLL
  for (int r = 0; r < kFour; ++r) {
    HL_GLOBAL real* to = (HL_GLOBAL real*)(at->out + rows[r].of[1]);
    to[feature] = sums[r];
    to[size + feature] = value_at(job, dtype, at->x + rows[r].of[0], feature);
    sums[r] = 0;
  }
  // The last feature's thread has had the least work, so it computes the rows' limits.
  if (feature < size - 1) return;
#pragma unroll 8
  for (int j = 0; j < size; ++j) {
    HL_UNROLL
    for (int r = 0; r < kFour; ++r)
      sums[r] = multiply_add(magnitude(value_at(job, dtype, at->x + rows[r].of[0], j)),
                             at->weights[(i64)size * size + j], sums[r]);
  }
  HL_UNROLL
  for (int r = 0; r < kFour; ++r)
    ((HL_GLOBAL real*)(at->out + rows[r].of[1]))[limit_place(size)] = whitening_limit(sums[r]);
}

HL_FUNCTION void project_feature(const Operands* at, const HL_GLOBAL char* row, i64 feature,
                                 HL_GLOBAL real* to) {
  const i64 size = at->job->across;
  const int dtype = (int)at->job->x_dtype;
  const HL_GLOBAL real* column = at->weights + feature;
  real sums[2] = {0, 0};
  for (i64 j = 0; j < size; ++j) project(sums, value_at(at->job, dtype, row, j), column[j * size]);
  store_projected(to, value_at(at->job, dtype, row, feature), column[(size + kScalesRow) * size],
                  sums[0], sums[1], column[(size + kBoundsRow) * size]);
  if (feature < size - 1) return;
  const HL_GLOBAL real* scales = at->weights + (size + kScalesRow) * size;
  const HL_GLOBAL real* bounds = at->weights + (size + kBoundsRow) * size;
  real limit = 0;
  for (i64 j = 0; j < size; ++j)
    limit += part_of_limit(value_at(at->job, dtype, row, j), scales[j], bounds[j]);
  to[kProjectedWidth] = limit;
}

HL_FUNCTION real scale_of(const HL_GLOBAL real* matrix, i64 size, i64 feature) {
  const real entry = magnitude(matrix[feature * size + feature]);
  return entry > 0 && !isinf(entry) ? unit_for(square_root(entry)) : (real)1;
}

// ops/distance/mahalanobis.cpp does the same for a matrix on the host.
HL_FUNCTION void balance_column(const HL_GLOBAL real* matrix, i64 size, i64 feature,
                                HL_GLOBAL real* column) {
  const real scale = scale_of(matrix, size, feature);
  real bound = 0;
  for (i64 j = 0; j < size; ++j) {
    const real entry = matrix[j * size + feature] * inverse_of_unit(scale);
    column[j * size] = entry;
    bound += magnitude(entry) * inverse_of_unit(scale_of(matrix, size, j));
  }
  column[(size + kScalesRow) * size] = bound == 0 ? (real)0 : scale;
  if (bound == 0) {
    // See part_of_limit.
    for (i64 k = 0; k < size; ++k)
      bound += magnitude(matrix[feature * size + k]) * inverse_of_unit(scale_of(matrix, size, k));
  }
  column[(size + kBoundsRow) * size] = bound;
}

HL_FUNCTION void run(const Operands* at) {
  const DistanceJob* job = at->job;
  const i64 index = at->group * THREADS + ITEM;
  const i64 number = quotient(index, job->across);
  const i64 place = index - number * job->across;
  // With the dtype known, a loop has no branches and its loads are in flight together.
  if (job->kind == kWhitened && job->x_dtype == HL_F32) {
    whiten_feature(at, HL_F32, kFour * number, (int)place);
  } else if (job->kind == kWhitened) {
    whiten_feature(at, (int)job->x_dtype, kFour * number, (int)place);
  }
  if (job->kind == kWhitened || number >= job->runs.loop.count) return;
  const Offsets row = offsets_at(&job->runs.loop, number);
  const HL_GLOBAL char* from = at->x + row.of[0];
  HL_GLOBAL real* to = (HL_GLOBAL real*)(at->out + row.of[1]);
  if (job->kind == kPacked) {
    to[place] = packed_word(job, from, place);
  } else if (job->kind == kCommonIntegers) {
    ((HL_GLOBAL i64*)to)[place] =
        common_integer(((const HL_GLOBAL i64*)from)[place], job->x_dtype == HL_I64);
  } else if (job->kind == kBalanced) {
    balance_column((const HL_GLOBAL real*)from, job->across, place, to + place);
  } else if (job->kind == kProjected) {
    project_feature(at, from, place, to + place * kProjectedWidth);
  } else {
    to[place] = recoded_weight((int)job->kind, ((const HL_GLOBAL real*)from)[place]);
  }
}
