// The gradients of distances, by two kernels.
//
// Tiles, where all rows have the same partners: a block makes 64 rows x 64 features of the
// gradient, a thread 4 x 4. Slabs of partners pass through shared memory with their factors, so the
// inner loop is the formula alone.
//
// Rows, for the rest: a thread makes 4 features of one row, and finds each partner by itself.
#include "backends/gpu/cuda/distance/dialect.cuh"
#include "backends/gpu/cuda/gradients.cuh"
#include "backends/plans/gradient_pairs.hpp"

namespace hl::scalar {

template <class T>
__device__ __forceinline__ T flip_by(T a, T b) {
  return whole_of<T>(bits_of(a) ^ (bits_of(b) & ~(~Whole<T>{0} >> 1)));
}

#define HL_INLINE __device__ __forceinline__
#include "formulas/distance/gradients.h"
#undef HL_INLINE

}  // namespace hl::scalar

namespace hl::cuda {
namespace {

using scalar::add_slope;

constexpr int kThreads = tuning::kStreamThreads;
constexpr int kEach = 4;   // rows, and features, of a thread
constexpr int kSide = 64;  // of a tile
constexpr int kSlab = 16;
// Sums go to the output after this many partners, which bounds their rounding error.
constexpr int kPlainPartners = 512;
// Fewer rows, partners or features leave a tile mostly empty.
constexpr i64 kLeastForTiles = 8;
constexpr double kSlopeOperations = 20;

template <class T>
struct alignas(kPackBytes) Four {
  T at[kEach];
};

template <class T>
struct Slab {
  // The pitch lets a warp write down a column with few conflicts, and keeps the rows aligned.
  static constexpr int kPitch = kSide + kEach;
  alignas(kPackBytes) T others[kSlab][kSide];
  alignas(kPackBytes) T a[kSlab][kPitch];
  alignas(kPackBytes) T b[kSlab][kPitch];
};

struct Tile {
  i64 row, feature, slice;
};

template <class T>
__device__ __forceinline__ Four<T> four_at(const T* from) {
  return *reinterpret_cast<const Four<T>*>(from);
}

// Moves a thread's sums, which are `gap` features apart, to one row of the output.
template <Slope kSlope, class T>
__device__ __forceinline__ void flush(const SlopePlan& plan, const Tile& at, i64 gap, bool is_first,
                                      T* sums) {
  T* out = plan.out.as<T>() + (at.slice * plan.pairing.rows + at.row) * plan.features + at.feature;
#pragma unroll
  for (int k = 0; k < kEach; ++k) {
    if (at.row < plan.pairing.rows && at.feature + k * gap < plan.features) {
      out[k * gap] = sums[k] / divisor_of<kSlope, T>(plan, at.row) + (is_first ? 0 : out[k * gap]);
    }
    sums[k] = 0;
  }
}

template <Slope kSlope, class T>
__device__ __forceinline__ void load_own(const SlopePlan& plan, const Tile& at, i64 gap, T* own) {
#pragma unroll
  for (int k = 0; k < kEach; ++k) {
    const i64 feature = at.feature + k * gap;
    own[k] = at.row < plan.pairing.rows && feature < plan.features
                 ? plan.own.as<T>()[at.row * plan.features + feature] /
                       divisor_of<kSlope, T>(plan, at.row)
                 : 0;
  }
}

// Whether every row has every row of the other input for a partner, in order.
bool is_all_against_all(const Pairing& pairing) {
  const StridedLoop &rows = pairing.by_row, &partners = pairing.by_partner;
  return pairing.kind == Pairing::kCondensed ||
         (pairing.kind == Pairing::kBroadcast && rows.ndim == 1 && rows.strides[0][0] == 0 &&
          partners.ndim == 1 && partners.strides[0][0] == 1);
}

// Neighbouring threads take pairs that are neighbours in memory. Places past the end read the last
// one, so that no load waits behind a branch.
template <Slope kSlope, class T>
__device__ __forceinline__ void load_slab(const SlopePlan& plan, i64 first_row, i64 first_feature,
                                          i64 first, int count, Slab<T>& slab) {
  constexpr int kTurns = kSlab * kSide / kThreads;
  const Pairing& pairing = plan.pairing;
  const int item = static_cast<int>(threadIdx.x);
  const T* column = plan.others.as<T>() + first * plan.features +
                    min(first_feature + item % kSide, plan.features - 1);
  const bool is_condensed = pairing.kind == Pairing::kCondensed;
  const bool is_by_rows = is_condensed ? first < first_row : pairing.by_row.strides[0][1] == 1;
  const auto partner = [&](int turn) { return turn * (kThreads / kSide) + item / kSide; };
  const auto pair_row = [&](int turn) {
    return is_by_rows ? item % kSide : turn * (kThreads / kSlab) + item / kSlab;
  };
  const auto pair_partner = [&](int turn) { return is_by_rows ? partner(turn) : item % kSlab; };
  T values[kTurns];
  Reading<T> readings[kTurns];
#pragma unroll
  for (int turn = 0; turn < kTurns; ++turn) {
    values[turn] = column[min(partner(turn), count - 1) * plan.features];
    const i64 row = min(first_row + pair_row(turn), pairing.rows - 1);
    const i64 other = first + min(pair_partner(turn), count - 1);
    const i64 number = is_condensed ? Partners::condensed_number(row, other, pairing.rows)
                                    : row * pairing.by_row.strides[0][1] +
                                          other * pairing.by_partner.strides[0][1];
    readings[turn] = read_pair<kSlope, T>(plan, row, {other, number});
  }
#pragma unroll
  for (int turn = 0; turn < kTurns; ++turn) {
    const Factors<T> factors = factors_of<kSlope>(plan, readings[turn]);
    slab.others[partner(turn)][item % kSide] = values[turn];
    slab.a[pair_partner(turn)][pair_row(turn)] = factors.a;
    slab.b[pair_partner(turn)][pair_row(turn)] = factors.b;
  }
}

template <Slope kSlope, class T>
__global__ void __launch_bounds__(kThreads, sizeof(T) == 4 ? 2 : 1)
    by_tiles(i64 first_block, const __grid_constant__ SlopePlan plan) {
  __shared__ Slab<T> slab;
  const i64 block = first_block + blockIdx.x;
  const i64 across = ceil_div(plan.features, kSide);
  const Tile tile = {block / across / plan.slices * kSide, block % across * kSide,
                     block / across % plan.slices};
  const int row = static_cast<int>(threadIdx.x) / (kSide / kEach) * kEach;
  const int feature = static_cast<int>(threadIdx.x) % (kSide / kEach) * kEach;
  const auto place = [&](int i) {
    return Tile{tile.row + row + i, tile.feature + feature, tile.slice};
  };
  const auto power = static_cast<T>(plan.power);
  T own[kEach][kEach];
  T sums[kEach][kEach] = {};
#pragma unroll
  for (int i = 0; i < kEach; ++i) load_own<kSlope>(plan, place(i), 1, own[i]);

  const i64 begin = slice_start(tile.slice, plan.slices, plan.pairing.partners);
  const i64 end = slice_start(tile.slice + 1, plan.slices, plan.pairing.partners);
  for (i64 start = begin; start < end; start += kPlainPartners) {
    for (i64 first = start; first < min(start + kPlainPartners, end); first += kSlab) {
      const int count = static_cast<int>(min(i64{kSlab}, end - first));
      __syncthreads();
      load_slab<kSlope>(plan, tile.row, tile.feature, first, count, slab);
      __syncthreads();
#pragma unroll 2
      for (int j = 0; j < count; ++j) {
        const Four<T> y = four_at(&slab.others[j][feature]);
        const Four<T> a = four_at(&slab.a[j][row]);
        const Four<T> b = four_at(&slab.b[j][row]);
#pragma unroll
        for (int i = 0; i < kEach; ++i) {
#pragma unroll
          for (int k = 0; k < kEach; ++k) {
            sums[i][k] = add_slope<kSlope>(sums[i][k], own[i][k], y.at[k], a.at[i], b.at[i], power);
          }
        }
      }
    }
#pragma unroll
    for (int i = 0; i < kEach; ++i) flush<kSlope>(plan, place(i), 1, start == begin, sums[i]);
  }
}

// A thread's features are a quarter of a row apart, so that a warp reads neighbours.
template <Slope kSlope, class T>
__global__ void __launch_bounds__(kThreads, sizeof(T) == 4 ? 4 : 2)
    by_rows(i64 first_block, const __grid_constant__ SlopePlan plan) {
  const i64 gap = ceil_div(plan.features, kEach);
  const i64 line = quotient(thread_number(first_block), gap);
  const i64 slice = quotient(line, plan.pairing.rows);
  if (slice >= plan.slices) return;
  const Tile at = {line - slice * plan.pairing.rows, thread_number(first_block) - line * gap,
                   slice};
  const Partners partners(plan, at.row, slice);
  T own[kEach];
  T sums[kEach] = {};
  load_own<kSlope>(plan, at, gap, own);
  for (i64 start = 0; start == 0 || start < partners.count(); start += kPlainPartners) {
#pragma unroll 1
    for (i64 j = start; j < min(start + kPlainPartners, partners.count()); ++j) {
      const Pair pair = partners.at(plan.pairing, j);
      const T* other = plan.others.as<T>() + pair.other * plan.features + at.feature;
      T y[kEach];
#pragma unroll
      for (int k = 0; k < kEach; ++k)
        y[k] = at.feature + k * gap < plan.features ? other[k * gap] : 0;
      const auto [a, b] = factors_of<kSlope>(plan, read_pair<kSlope, T>(plan, at.row, pair));
#pragma unroll
      for (int k = 0; k < kEach; ++k) {
        sums[k] = add_slope<kSlope>(sums[k], own[k], y[k], a, b, static_cast<T>(plan.power));
      }
    }
    flush<kSlope>(plan, at, gap, start == 0, sums);
  }
}

bool suits_tiles(const SlopePlan& plan) {
  return is_all_against_all(plan.pairing) &&
         std::min({plan.pairing.rows, plan.pairing.partners, plan.features}) >= kLeastForTiles;
}

i64 blocks_for(const SlopePlan& plan, i64 slices) {
  const i64 rows = plan.pairing.rows;
  return suits_tiles(plan) ? slices * ceil_div(rows, kSide) * ceil_div(plan.features, kSide)
                           : ceil_div(slices * rows * ceil_div(plan.features, kEach), kThreads);
}

}  // namespace

i64 CudaGradients::slices_for(const SlopePlan& plan) const {
  return std::min(enough_blocks() * kThreads / blocks_for(plan, kThreads),
                  plan.pairing.partners / (4 * kSlab));
}

void CudaGradients::slopes(const SlopePlan& plan, Context& context) {
  const bool is_tiled = suits_tiles(plan);
  const i64 slopes =
      ceil_div(plan.pairing.partners + 1, plan.slices) * kEach * (is_tiled ? kEach : 1);
  const Grid grid = {blocks_for(plan, plan.slices), dim3(kThreads),
                     kSlopeOperations * static_cast<double>(slopes)};
  visit_slope(plan, [&]<class S, class T>(S, T) {
    backend_.launch(is_tiled ? by_tiles<S::value, T> : by_rows<S::value, T>, grid, context, plan);
  });
}

}  // namespace hl::cuda
