// cdist and pdist from inner products on tensor cores: |x - y|^2 = |x|^2 + |y|^2 - 2 x . y.
//
// Rows are centred and scaled, and for a float32 result split into a high and a low float16. Three
// products then give x . y to about 22 bits. Tensor cores truncate as they add, so each sums only
// 16 or 32 features, and ordinary additions do the rest. A pair whose distance is too small for the
// error bound is listed, and computed again by the ordinary formula. If many are, the tiles
// compute the whole matrix instead. All of that is decided on the device.
//
// Cosine rows are not centred, so that orthogonal ones are exactly 1 apart, unless most of them
// point one way. They would then cancel, and the distance is taken as half the squared chord.
#include "backends/gpu/cuda/distance/tensor_cores.cuh"
#include "backends/gpu/distance/search.hpp"

namespace hl::cuda {
namespace shared_kernels {

// What a stage of a row holds.
enum Form : int {
  kSplit,   // 32 high parts, and then their low parts
  kHalves,  // 64 values that float16 holds
  kDoubles  // 16 values
};
constexpr int stage_features(Form form) { return form == kSplit ? 32 : form == kHalves ? 64 : 16; }

// Centred unit rows fill float16's range at this scale. A distance's absolute error is within its
// bound if their squared lengths are at most the second number.
constexpr float kChordScale = 0x1p14F;
constexpr float kMostChordNorm = 3;
// Unit rows are centred if the centre's squared length is above this.
constexpr float kLeastCentreNorm = 0.98F;

// A distance is settled if its square is at least the two rows' doubts. Rows that are not centred
// have a doubt of 0, and the inverse of their length as `norm`. That is NaN for a row that is out
// of range.
template <class Sum>
struct RowTerms {
  Sum norm, doubt;
};

// Prepares the rows at x into `out`, and their terms into `spare`, with a subgroup for each.
template <Form kForm, class real>
struct SplitRows {
  HL_DISTANCE_TYPES(4)
#include "backends/gpu/distance/kernels/centring.h"

  using Sum = std::conditional_t<kForm == kDoubles, double, float>;

  HL_FUNCTION void store_four(Four values, char* row, int first) {
    if constexpr (kForm == kDoubles) {
      *reinterpret_cast<Four*>(row + first * sizeof(double)) = values;
    } else {
      unsigned long high = 0;
      unsigned long low = 0;
#pragma unroll
      for (int k = 0; k < kFour; ++k) {
        const unsigned bits = narrow_half(static_cast<float>(LANE(values, k)));
        high |= static_cast<unsigned long>(bits) << 16 * k;
        low |= static_cast<unsigned long>(
                   narrow_half(static_cast<float>(LANE(values, k) - widen_half(HL_F16, bits))))
               << 16 * k;
      }
      constexpr int kFeatures = stage_features(kForm);
      auto* to = reinterpret_cast<unsigned long*>(row + first / kFeatures * kStageBytes) +
                 first % kFeatures / kFour;
      to[0] = high;
      if (kForm == kSplit) to[kFeatures / kFour] = low;
    }
  }

  // The error of the square is at most this share of the two norms. In float32 that is 1.3e-6 for a
  // tensor core's sum, 1.7e-6 for the splitting, the centring and the norms, and the additions. The
  // square may be off by twice the distance's bound, less the rounding of the root.
  HL_FUNCTION real doubted_share(real features) {
    return kForm == kDoubles ? (features + 16) * real(0x1p-53 / 1.9e-12)
                             : (real(3e-6) + features * real(0x1p-28)) / real(1.9e-5);
  }

  // The whole group must call this. Every subgroup gets the same answer.
  HL_FUNCTION bool point_one_way(const Operands* at, int features) {
    real norm = 0;
    real rest = 0;
    for (int k = own_member(at); k < features; k += static_cast<int>(at->job->subgroup)) {
      const real value = reinterpret_cast<const real*>(at->table + kCentreOffset)[k];
      norm += value * value;
    }
    sum_over_subgroup(at, &norm, &rest, 1);
    return norm > kLeastCentreNorm;
  }

  HL_FUNCTION void run(const Operands* at) {
    const DistanceJob* job = at->job;
    const i64 number = own_subgroup(at);
    const bool is_busy = number < job->shape.x_rows;
    const int features = static_cast<int>(job->shape.features);
    const char* row = at->x + number * job->shape.x_step;
    const bool is_chord = kForm == kSplit && is_angular(job->metric) && point_one_way(at, features);
    const bool is_cosine = is_angular(job->metric) && !is_chord;
    const real scale = is_chord    ? kChordScale
                       : is_cosine ? scale_of_row(at, row, is_busy ? features : 0)
                                   : scale_of_data(at);
    real norm = 0;
    real rest = 0;
    for (int first = own_member(at) * kFour; is_busy && first < job->pitch;
         first += static_cast<int>(job->subgroup) * kFour) {
      Four values = read_four(job, job->x_dtype, row, first, features - first);
      if (!is_cosine) values = centred_four(at, values, first, features - first, scale);
#pragma unroll
      for (int k = 0; k < kFour; ++k) {
        if (is_cosine) LANE(values, k) *= scale;
        rest += LANE(values, k) * LANE(values, k);
      }
      add_compensated(&norm, &rest);
      store_four(values, at->out + number * (job->pitch / stage_features(kForm) * kStageBytes),
                 first);
    }
    sum_over_subgroup(at, &norm, &rest, 1);
    if (!is_busy || own_member(at) > 0) return;
    // Below the floor, the low parts or the products may have underflowed.
    const real floor = (kForm == kDoubles ? real(0x1p-100) : real(0x1p-7)) * features +
                       (is_chord ? 0 : floor_of(job, row, scale));
    const real most = is_chord            ? kMostChordNorm * scale * scale
                      : kForm == kDoubles ? real(0x1p100)
                                          : real(0x1p31);
    const bool is_in_range = norm < most && (!is_cosine || norm >= 1);
    reinterpret_cast<RowTerms<Sum>*>(at->spare)[number] = {
        static_cast<Sum>(!is_in_range ? NAN
                         : is_cosine  ? 1 / square_root(norm)
                                      : norm),
        static_cast<Sum>(is_cosine ? 0 : norm * doubted_share(features) + floor)};
  }
};

constexpr int kProductSide = 128;
constexpr int kProductSharedBytes = 4 * kProductSide * kStageBytes;

// A group makes one tile, and a warp 64 x 32 of it, or 16 x 128 in a warpgroup. x and y are the
// prepared rows, and `spare` and `spare_indices` their terms. `indices` is the list that pairs.h
// describes, and its second word becomes INT_MAX if it overflows.
template <Form kForm, class real = std::conditional_t<kForm == kDoubles, double, float>>
struct Products {
  HL_DISTANCE_TYPES(kForm == kDoubles ? 1 : 2)
#include "backends/gpu/distance/kernels/centring.h"

  static constexpr int kSide = 4;  // of a warp, in fragments
  // Tiles go down bands of this many before they go across, so that the cache holds their rows.
  static constexpr int kBand = 16;
  using Sums = real[kSide][kSide][4];

  static constexpr bool kByWarpgroups = kHasWarpgroups && kForm == kHalves;
  static constexpr int kRunColumns = kSide * kFragmentColumns;

  HL_FUNCTION int warp_row() {
    return (kByWarpgroups ? ITEM / kWarpThreads : ITEM / kWarpThreads / kSide * kSide) *
           kFragmentRows;
  }
  HL_FUNCTION int warp_column() {
    return kByWarpgroups ? 0 : ITEM / kWarpThreads % kSide * kRunColumns;
  }
  // A thread has 8 runs, each of 8 cells in one row.
  HL_FUNCTION int row_of_run(int run) { return (kByWarpgroups ? run % 2 : run) * 8; }
  HL_FUNCTION int column_of_run(int run) { return kByWarpgroups ? run / 2 * kRunColumns : 0; }

  // The two mixed products are summed apart, so that swapping x and y changes no bit.
  HL_FUNCTION void add_products(float (&sums)[4], const Halves (&x)[2], const Halves (&y)[2],
                                int which) {
    float part[4] = {};
    if constexpr (kForm == kSplit) {
      float other[4] = {};
      multiply(part, x[0], y[1], which);
      multiply(other, x[1], y[0], which);
#pragma unroll
      for (int k = 0; k < 4; ++k) part[k] += other[k];
    } else {
      multiply(part, x[1], y[1], which);
    }
    multiply(part, x[0], y[0], which);
#pragma unroll
    for (int k = 0; k < 4; ++k) sums[k] += part[k];
  }

  HL_FUNCTION void multiply_stage(Sums& sums, const char* x, const char* y) {
    [[maybe_unused]] real part[2 * kSide][4] = {};
#pragma unroll
    for (int step = 0; step < (kForm == kDoubles ? 4 : 2); ++step) {
      if constexpr (kByWarpgroups) {
        const char* left = x - warp_row() % kWarpgroupRows * kStageBytes;
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          take_products(part, left, y + half * 2 * kRunColumns * kStageBytes, 2 * step);
#pragma unroll
          for (int k = 0; k < 8 * kSide; ++k)
            sums[2 * half + k / 4 / kSide][k / 4 % kSide][k % 4] += part[k / 4][k % 4];
        }
      } else if constexpr (kForm == kDoubles) {
        double right[kSide];
#pragma unroll
        for (int c = 0; c < kSide; ++c)
          right[c] = load_double(y + c * kFragmentColumns * kStageBytes, step);
#pragma unroll
        for (int r = 0; r < kSide; ++r) {
          const double left[] = {load_double(x + r * kFragmentRows * kStageBytes, step),
                                 load_double(x + (r * kFragmentRows + 8) * kStageBytes, step)};
#pragma unroll
          for (int c = 0; c < kSide; ++c) multiply(sums[r][c], left, right[c]);
        }
      } else {
        Halves right[kSide / 2][2];
#pragma unroll
        for (int k = 0; k < kSide; ++k)
          right[k / 2][k % 2] =
              load_right(y + k / 2 * 2 * kFragmentColumns * kStageBytes, step + k % 2 * 2);
#pragma unroll
        for (int r = 0; r < kSide; ++r) {
          const char* rows = x + r * kFragmentRows * kStageBytes;
          const Halves left[] = {load_left(rows, step), load_left(rows, step + 2)};
#pragma unroll
          for (int c = 0; c < kSide; ++c) add_products(sums[r][c], left, right[c / 2], c % 2);
        }
      }
    }
  }

  // These three give NaN if the product does not settle the distance.
  HL_FUNCTION real cosine_of(real product, RowTerms<real> x, RowTerms<real> y) {
    const real distance = one_minus(product * (x.norm * y.norm));
    return cancellation(distance) > 0 ? real(NAN) : distance;
  }
  HL_FUNCTION real square_of(real product, RowTerms<real> x, RowTerms<real> y) {
    const real square = multiply_add(real(-2), product, x.norm + y.norm);
    return square >= x.doubt + y.doubt ? square : real(NAN);
  }

  HL_FUNCTION real chord_of(real product, RowTerms<real> x, RowTerms<real> y) {
    const real square = multiply_add(real(-2), product, x.norm + y.norm);
    const real distance = square * (real(0.5) / kChordScale / kChordScale);
    if (!(square >= x.doubt + y.doubt) && cancellation(distance) > 0) return NAN;
    return distance > 2 ? 2 : distance;
  }

  // Stores a thread's part of a row, but only from `first` to `last`. Gives a bit for each NaN.
  HL_FUNCTION unsigned store_run(const real (&distances)[2 * kSide], real* out, int first,
                                 int last) {
    using Two = std::conditional_t<kForm == kDoubles, double2, float2>;
    real total = 0;
#pragma unroll
    for (int c = 0; c < 2 * kSide; ++c) total += distances[c];
    if (!isnan(total) && first <= 0 && last > (kSide - 1) * kFragmentColumns &&
        reinterpret_cast<std::uintptr_t>(out) % sizeof(Two) == 0) {
#pragma unroll
      for (int c = 0; c < kSide; ++c)
        *reinterpret_cast<Two*>(out + c * kFragmentColumns) = {distances[2 * c],
                                                               distances[2 * c + 1]};
      return 0;
    }
    unsigned unsettled = 0;
#pragma unroll
    for (int c = 0; c < 2 * kSide; ++c) {
      const int place = c / 2 * kFragmentColumns + c % 2;
      if (place < first || place > last) continue;
      out[place] = distances[c];
      unsettled |= isnan(distances[c]) ? 1U << c : 0;
    }
    return unsettled;
  }

  // `cells` has 8 bits for each of the thread's runs, from (row, column) on.
  HL_FUNCTION void list_unsettled(const Operands* at, unsigned long cells, int row, int column) {
    int* list = reinterpret_cast<int*>(at->indices);
    if (cells == 0) return;
    int slot = atomicAdd(list, __popcll(cells));
    if (slot + __popcll(cells) > at->job->capacity) return raise_to(list + 1, INT_MAX);
    for (; cells != 0; cells &= cells - 1, ++slot) {
      const int cell = __ffsll(static_cast<long long>(cells)) - 1;
      reinterpret_cast<int2*>(list)[1 + slot] = {
          row + row_of_run(cell / 8),
          column + column_of_run(cell / 8) + cell % 8 / 2 * kFragmentColumns + cell % 2};
    }
  }

  HL_FUNCTION void store_tile(const Operands* at, const Sums& sums, int row, int column) {
    const CdistShape& shape = at->job->shape;
    const int metric = static_cast<int>(at->job->metric);
    const bool is_triangle = at->job->kind == kToTriangle;
    const int last_row = static_cast<int>(shape.x_rows) - 1;
    const int last_column = static_cast<int>(shape.y_rows) - 1;
    const real unit = is_angular(metric) ? 1 : 1 / scale_of_data(at);
    RowTerms<real> columns[2 * kSide];
    unsigned long unsettled = 0;
#pragma unroll
    for (int r = 0; r < 2 * kSide; ++r) {
      const int own = row + row_of_run(r);
      const int left = column + column_of_run(r);
      if (r == 0 || column_of_run(r) != column_of_run(r - 1)) {
#pragma unroll
        for (int c = 0; c < 2 * kSide; ++c)
          columns[c] = reinterpret_cast<const RowTerms<real>*>(
              at->spare_indices)[min(left + c / 2 * kFragmentColumns + c % 2, last_column)];
      }
      if (own > last_row) continue;
      const RowTerms<real> terms = reinterpret_cast<const RowTerms<real>*>(at->spare)[own];
      real* out = reinterpret_cast<real*>(
          at->out + (is_triangle ? condensed_start(own, shape.y_rows) * i64{sizeof(real)}
                                 : own * shape.out_step));
      const int first = is_triangle ? own + 1 : 0;
      real distances[2 * kSide];
      const auto measure = [&](auto distance_of) {
#pragma unroll
        for (int c = 0; c < 2 * kSide; ++c)
          distances[c] = distance_of(sums[r / 2][c / 2][r % 2 * 2 + c % 2], columns[c]);
      };
      if (kForm == kSplit && is_angular(metric) && terms.doubt != 0) {
        measure([&](real product, RowTerms<real> y) { return chord_of(product, terms, y); });
      } else if (is_angular(metric)) {
        measure([&](real product, RowTerms<real> y) { return cosine_of(product, terms, y); });
      } else if (metric == metric_sqeuclidean) {
        measure([&](real product, RowTerms<real> y) {
          return square_of(product, terms, y) * unit * unit;
        });
      } else {
        measure([&](real product, RowTerms<real> y) {
          return square_root(square_of(product, terms, y)) * unit;
        });
      }
      unsettled |= static_cast<unsigned long>(
                       store_run(distances, out + left, first - left, last_column - left))
                   << r * 8;
    }
    list_unsettled(at, unsettled, row, column);
  }

  HL_FUNCTION void run(const Operands* at) {
    const DistanceJob* job = at->job;
    const i64 band = quotient(at->group, kBand * job->across);
    const auto place = static_cast<int>(at->group - band * kBand * job->across);
    const auto height =
        static_cast<int>(smaller(kBand, ceil_div(job->shape.x_rows, kProductSide) - band * kBand));
    const int row = (static_cast<int>(band) * kBand + place % height) * kProductSide;
    const int column = place / height * kProductSide;
    const bool has_overflowed = ITEM == 0 && reinterpret_cast<volatile int*>(at->indices)[1] != 0;
    if (job->kind == kToTriangle && column < row) return;

    const int stages = static_cast<int>(job->pitch) / stage_features(kForm);
    char* shared = aligned_for<kByWarpgroups>(at->shared);
    const auto rows_in = [&](int stage, int side) {
      return shared + (stage % 2 * 2 + side) * kProductSide * kStageBytes;
    };
    const auto start_stage = [&](int stage) {
      const auto copy = [&](int side, const char* table, int first, i64 count) {
        copy_stage<kProductSide>(rows_in(stage, side), table, stages * kStageBytes, stage,
                                 [&](int j) {
                                   return min(first + j * kCopiedRows + ITEM / kStageChunks,
                                              static_cast<int>(count) - 1);
                                 });
      };
      copy(0, at->x, row, job->shape.x_rows);
      copy(1, at->y, column, job->shape.y_rows);
      end_copies();
    };
    start_stage(0);
    if (__syncthreads_or(has_overflowed) != 0) return await_copies<0>();
    Sums sums = {};
    for (int stage = 0; stage < stages; ++stage) {
      await_copies<0>();
      if (stage + 1 < stages) start_stage(stage + 1);
      multiply_stage(sums, rows_in(stage, 0) + warp_row() * kStageBytes,
                     rows_in(stage, 1) + warp_column() * kStageBytes);
    }
    store_tile(at, sums, row + warp_row() + own_lane() / 4,
               column + warp_column() + own_lane() % 4 * 2);
  }
};

// The list has room for one pair in this many, whose repair takes about as long as the tiles would.
constexpr i64 kPairsForListed = 128;
constexpr i64 kMostListed = i64{1} << 22;

template <Form kForm, class real>
void run_products(const CdistPlan& plan, const CdistPlan& source, CudaBackend& backend,
                  Context& context) {
  const Context::Scope scope(context);
  const CdistShape& shape = plan.shape;
  const i64 pitch = round_up(shape.features, stage_features(kForm));
  const i64 row_bytes = pitch / stage_features(kForm) * kStageBytes;
  const i64 capacity = std::min(shape.x_rows * shape.y_rows / kPairsForListed, kMostListed);
  const i64 list_bytes = (1 + capacity) * i64{sizeof(int2)};
  if ((shape.x_rows + shape.y_rows) * (row_bytes + kPackBytes) + list_bytes >
      context.scratch_left() / 2)
    return backend.cdist(plan, context);

  const Address table = context.scratch(backend, centre_bytes(plan));
  if (kForm == kSplit || plan.measure.formula != Formula::dot)
    find_centre(backend, plan, table, context);
  const auto prepare = [&](Address rows, i64 count, i64 step, hl_dtype dtype) {
    DistanceLaunch launch = launch_for_rows(
        source.measure, table, rows, {count, 0, shape.features, step, 0, 0, 1, 0}, dtype, pitch);
    launch.arrays.out = context.scratch(backend, count * row_bytes);
    launch.arrays.spare = context.scratch(backend, count * kPackBytes);
    start<SplitRows<kForm, real>>(launch, backend, context);
    return launch.arrays;
  };
  const DistanceArrays x =
      prepare(source.x, shape.x_rows, source.shape.x_step, source.measure.x_dtype);
  const DistanceArrays y = plan.is_condensed ? x
                                             : prepare(source.y, shape.y_rows, source.shape.y_step,
                                                       source.measure.y_dtype);

  DistanceLaunch repair = launch_for_pairs(backend, plan);
  repair.job.kind = plan.is_condensed ? kToTriangle : kToMatrix;
  repair.job.capacity = capacity;
  repair.arrays.indices = context.scratch(backend, list_bytes);
  clear_counters(backend, repair.arrays.indices, 2, context);
  DistanceLaunch launch = repair;
  launch.job.pitch = pitch;
  launch.job.across = ceil_div(shape.y_rows, kProductSide);
  launch.arrays = {x.out, y.out, {}, plan.out, repair.arrays.indices, x.spare, y.spare, {}, table};
  launch.groups = ceil_div(shape.x_rows, kProductSide) * launch.job.across;
  launch.shared_bytes =
      std::min<i64>(kProductSharedBytes + kSwizzleBytes, backend.info().shared_bytes);
  launch.thread_operations = static_cast<double>(16 * pitch);
  start<Products<kForm>>(launch, backend, context);

  repair.groups = std::min(ceil_div(capacity, kDistanceThreads), 8 * backend.info().units);
  repair.job.iterations = repair.groups * kDistanceThreads;
  backend.launch_distance(repair, context);
  Tiles(backend, plan, context, {repair.arrays.indices + size_of(HL_I32)}).store(plan);
}

}  // namespace shared_kernels

void CudaBackend::cdist_centred(const CdistPlan& plan, const CdistPlan& source, Context& context) {
  using namespace shared_kernels;
  const Measure& measure = plan.measure;
  if (tensor_cores_ < (measure.out_dtype == HL_F64 ? TensorCores::doubles : TensorCores::halves))
    return cdist(plan, context);
  (measure.out_dtype == HL_F64 ? run_products<kDoubles, double>
   : measure.real == HL_F64    ? run_products<kSplit, double>
   : source.measure.x_dtype != measure.x_dtype
       ? run_products<kHalves, float>
       : run_products<kSplit, float>)(plan, source, *this, context);
}

}  // namespace hl::cuda
