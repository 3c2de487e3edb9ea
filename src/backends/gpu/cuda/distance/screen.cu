// The screen's products, on tensor cores. A group takes a tile of rounded queries, at x, along one
// of `across` stripes of the `iterations` tiles of the rounded data, at y. One pipeline of stages
// runs through the whole stripe, and short queries stay in shared memory. No product is stored: the
// few that beat their thresholds go to a log for each warp, so that it seldom waits for an atomic.
#include "backends/gpu/cuda/distance/tensor_cores.cuh"

namespace hl::cuda {
namespace shared_kernels {

struct Hit {
  int query, row;
  float score;
};

// The warps form kDown rows, and each has kHigh x kWide fragments.
template <int kDown, int kHigh, int kWide, int kStages, int kLogged, int kResident>
struct Tiling {
  static constexpr int kWarpsAcross = kDistanceThreads / kWarpThreads / kDown;
  static constexpr int kFragmentsHigh = kHigh, kFragmentsWide = kWide;
  static constexpr int kQueries = kDown * kHigh * kFragmentRows;
  static constexpr int kColumns = kWarpsAcross * kWide * kFragmentColumns;
  static constexpr bool kByWarpgroups = kWide == kWarpgroupFragments;
  static constexpr int kSlots = kStages, kLogHits = kLogged, kGroups = kResident;

  struct Shared {
    char queries[kStages][kQueries * kStageBytes];
    char rows[kStages][kColumns * kStageBytes];
    float biases[kStages][kColumns];  // the margin that a score subtracts
    Hit logs[kDistanceThreads / kWarpThreads][kLogged];
  };

  static constexpr ScreenShape shape(bool rounds_rows = false) {
    return {kQueries,
            kColumns,
            4 * kWarpsAcross,
            kResident,
            sizeof(Shared) + (kByWarpgroups ? kSwizzleBytes : 0),
            rounds_rows};
  }
};

// Two groups of Square take turns on the tensor cores. Large is for cards without warpgroups, and
// Medium for those with little shared memory. Thin runs at the speed of memory.
using Square = Tiling<8, 1, kWarpgroupFragments, 3, 64, 2>;
using Large = Tiling<4, 4, 8, 3, 160, 1>;
using Medium = Tiling<4, 2, 4, 2, 64, 2>;
using Thin = Tiling<1, 2, 2, 2, 64, 4>;

// With kRounds, y has the data's own float32 rows, which are rounded on their way to shared memory.
template <class Tile, bool kRounds, class real = float>
struct Screen {
  HL_DISTANCE_TYPES(kRounds ? 2 : Tile::kGroups)
#include "backends/gpu/distance/kernels/rounding.h"
#include "backends/gpu/distance/kernels/scores.h"

  static constexpr int kHigh = Tile::kFragmentsHigh, kWide = Tile::kFragmentsWide;
  static constexpr int kOwnRows = Tile::kColumns / kCopiedRows;
  using Shared = typename Tile::Shared;
  using Sums = float[kHigh][kWide][4];

  // A warp's rows of fragments take turns with those of the other warps.
  static constexpr int kRowStep = Tile::kQueries / kHigh;
  // A thread's scores for one query are sifted in runs of this many.
  static constexpr int kRun = std::min(2 * kWide, 16), kRuns = 2 * kWide / kRun;

  HL_FUNCTION int warp_query() { return ITEM / kWarpThreads / Tile::kWarpsAcross * kFragmentRows; }
  HL_FUNCTION int warp_column() {
    return ITEM / kWarpThreads % Tile::kWarpsAcross * kWide * kFragmentColumns;
  }
  // The thread has 2 kHigh queries, and 2 kWide columns.
  HL_FUNCTION int own_query(int r) {
    return warp_query() + r / 2 * kRowStep + r % 2 * 8 + own_lane() / 4;
  }
  HL_FUNCTION float& cell(Sums& sums, int r, int c) {
    return sums[r / 2][c / 2][r % 2 * 2 + c % 2];
  }
  HL_FUNCTION int own_column(int c) {
    return warp_column() + c / 2 * kFragmentColumns + own_lane() % 4 * 2 + c % 2;
  }

  HL_FUNCTION const float& bias_of(const DistanceJob* job, const Margins& margins) {
    return job->kind == kKeepsMaxima ? margins.most : margins.least;
  }

  // A place in the pipeline.
  struct Cursor {
    int tile;
    int stage = 0;
    int slot = 0;

    __device__ void advance(int stages) {
      slot = slot + 1 == Tile::kSlots ? 0 : slot + 1;
      stage = stage + 1 == stages ? 0 : stage + 1;
      tile += stage == 0 ? 1 : 0;
    }
    [[nodiscard]] __device__ int query_slot(int stages) const {
      return stages <= Tile::kSlots ? stage : slot;
    }
  };

  struct Loader {
    const Operands* at;
    Shared& shared;
    int first_query, first_tile, end_tile, stages;
    Cursor next;
    int rows[kOwnRows] = {};
    Four values[kOwnRows][2] = {};
    float norms[kOwnRows] = {}, residuals[kOwnRows] = {};

    [[nodiscard]] __device__ int row_for(int tile, int j) const {
      return row_at(at->job, i64{tile} * Tile::kColumns + j * kCopiedRows + ITEM / kStageChunks);
    }
    // Of the two runs of four that the thread rounds.
    [[nodiscard]] __device__ static int feature_of(int stage, int run) {
      return (2 * stage + run) * kStageChunks * kFour + ITEM % kStageChunks * kFour;
    }

    __device__ __forceinline__ void start_stage() {
      if (next.tile < end_tile) {
        const int row_bytes = stages * kStageBytes;
        if (stages > Tile::kSlots || next.tile == first_tile) {
          copy_stage<Tile::kQueries>(
              shared.queries[next.query_slot(stages)], at->x, row_bytes, next.stage,
              [&](int j) { return first_query + j * kCopiedRows + ITEM / kStageChunks; },
              static_cast<int>(at->job->shape.x_rows) - first_query);
        }
        if (next.stage == 0) {
#pragma unroll
          for (int j = 0; j < kOwnRows; ++j) rows[j] = row_for(next.tile, j);
        }
        kRounds ? fetch_rows() : copy_rows(row_bytes);
        next.advance(stages);
      }
      end_copies();
    }

    __device__ __forceinline__ void copy_rows(int row_bytes) {
      copy_stage<Tile::kColumns>(shared.rows[next.slot], at->y, row_bytes, next.stage,
                                 [&](int j) { return rows[j]; });
      if (next.stage + 1 < stages || ITEM % kStageChunks != 0) return;
#pragma unroll
      for (int j = 0; j < kOwnRows; ++j)
        start_copy(&shared.biases[next.slot][j * kCopiedRows + ITEM / kStageChunks],
                   &bias_of(at->job, reinterpret_cast<const Margins*>(at->spare)[rows[j]]));
    }

    __device__ __forceinline__ void fetch_rows() {
#pragma unroll
      for (int k = 0; k < 2 * kOwnRows; ++k) {
        const int first = feature_of(next.stage, k % 2);
        const auto* row =
            reinterpret_cast<const float*>(at->y + rows[k / 2] * at->job->shape.y_step);
        values[k / 2][k % 2] = first < at->job->shape.features ? aligned_four(row + first) : Four{};
      }
    }

    // What screen_rows.h does, for the stage that was fetched last.
    __device__ __forceinline__ void round_rows(const Cursor& now, float scale) {
#pragma unroll
      for (int run = 0; run < 2; ++run) {
        const int first = feature_of(now.stage, run);
        const Four centre =
            first < at->job->shape.features
                ? aligned_four(reinterpret_cast<const float*>(at->table + kCentreOffset) + first)
                : Four{};
#pragma unroll
        for (int j = 0; j < kOwnRows; ++j) {
          unsigned halves[kFour];
#pragma unroll
          for (int k = 0; k < kFour; ++k) {
            const float value = (LANE(values[j][run], k) - LANE(centre, k)) * scale;
            halves[k] = narrow_half(within_half(value));
            const float rounded = widen_half(HL_F16, halves[k]);
            norms[j] += rounded * rounded;
            residuals[j] += (value - rounded) * (value - rounded);
          }
          char* chunk =
              shared.rows[now.slot] + chunk_offset(j * kCopiedRows + ITEM / kStageChunks,
                                                   (run * kStageChunks + ITEM % kStageChunks) / 2);
          reinterpret_cast<uint2*>(chunk)[ITEM % 2] = {halves[0] | halves[1] << 16,
                                                       halves[2] | halves[3] << 16};
        }
      }
      if (now.stage + 1 == stages) store_margins(now, scale);
    }

    __device__ __forceinline__ void store_margins(const Cursor& now, float scale) {
      const DistanceJob* job = at->job;
#pragma unroll
      for (int j = 0; j < kOwnRows; ++j) {
#pragma unroll
        for (int distance = 1; distance < kStageChunks; distance *= 2) {
          norms[j] += __shfl_xor_sync(~0U, norms[j], distance);
          residuals[j] += __shfl_xor_sync(~0U, residuals[j], distance);
        }
        const float floor = is_angular(job->metric) ? angular_floor(true) * scale * scale : 0;
        const Margins margins = margins_of(job->metric, norms[j], residuals[j], summing_error(job),
                                           floor, isnan(residuals[j]));
        norms[j] = residuals[j] = 0;
        if (ITEM % kStageChunks != 0) continue;
        const int column = j * kCopiedRows + ITEM / kStageChunks;
        shared.biases[now.slot][column] = bias_of(job, margins);
        if (job->kind == kAppends && i64{now.tile} * Tile::kColumns + column < job->shape.y_rows)
          reinterpret_cast<Margins*>(at->spare)[rows[j]] = margins;
      }
    }
  };

  HL_FUNCTION void multiply_step(Sums& sums, const char* queries, const char* rows, int step) {
    Halves right[kWide / 2];
#pragma unroll
    for (int c = 0; c < kWide / 2; ++c)
      right[c] = load_right(rows + (warp_column() + c * 2 * kFragmentColumns) * kStageBytes, step);
#pragma unroll
    for (int r = 0; r < kHigh; ++r) {
      const Halves left = load_left(queries + (warp_query() + r * kRowStep) * kStageBytes, step);
#pragma unroll
      for (int c = 0; c < kWide; ++c) multiply(sums[r][c], left, right[c / 2], c % 2);
    }
  }

  static __device__ __noinline__ void flush(const Operands at, const Hit* log, int count) {
    __syncwarp();
    for (int j = own_lane(); j < count; j += kWarpThreads)
      append_candidate(&at, log[j].query, log[j].row, log[j].score);
    __syncwarp();
  }

  // One warp's scores.
  struct Sieve {
    const Operands* at;
    Hit* log;
    int first_query;
    int logged = 0;
    float bars[2 * kHigh] = {};  // each query's threshold, or its maximum

    __device__ __forceinline__ void load_bars() {
#pragma unroll
      for (int r = 0; r < 2 * kHigh; ++r) {
        const int query = first_query + own_query(r);
        bars[r] = at->job->kind == kKeepsMaxima ? -INFINITY
                  : query < at->job->shape.x_rows
                      ? *static_cast<volatile float*>(&at->queries[query].threshold)
                      : INFINITY;
      }
    }

    // Returns whether it flushed the log.
    __device__ __forceinline__ bool log_hits(Sums& scores, int r, int first, int tile) {
      unsigned hits = 0;
#pragma unroll
      for (int c = 0; c < kRun; ++c) hits |= cell(scores, r, first + c) > bars[r] ? 1U << c : 0;
      bool has_flushed = false;
      do {
        const int c = __ffs(static_cast<int>(hits)) - 1;
        const int row = tile * Tile::kColumns + own_column(first + c);
        const bool is_hit = hits != 0 && row < at->job->shape.y_rows;
        const unsigned lanes = __ballot_sync(~0U, is_hit);
        float picked[kRun];
#pragma unroll
        for (int j = 0; j < kRun; ++j) picked[j] = cell(scores, r, first + j);
#pragma unroll
        for (int bit = 1; bit < kRun; bit *= 2) {
#pragma unroll
          for (int j = 0; j < kRun; j += 2 * bit)
            picked[j] = (c & bit) != 0 ? picked[j + bit] : picked[j];
        }
        if (is_hit)
          log[logged + __popc(lanes & ((1U << own_lane()) - 1))] = {first_query + own_query(r), row,
                                                                    picked[0]};
        logged += __popc(lanes);
        hits &= hits - 1;
        if (logged > Tile::kLogHits - kWarpThreads) {
          flush(*at, log, logged);
          logged = 0;
          has_flushed = true;
        }
      } while (__any_sync(~0U, hits != 0));
      return has_flushed;
    }

    // Turns a row of fragments into scores. The result has a bit for each run that has a hit.
    __device__ __forceinline__ unsigned score(Sums& sums, int high, const float* biases) {
      unsigned runs = 0;
#pragma unroll
      for (int run = 0; run < kRuns; ++run) {
        float best[2][2];
#pragma unroll
        for (int c = run * kRun; c < (run + 1) * kRun; c += 2) {
          const float2 two = *reinterpret_cast<const float2*>(biases + own_column(c));
#pragma unroll
          for (int k = 0; k < 4; ++k) {
            const float value = sums[high][c / 2][k] -= k % 2 == 0 ? two.x : two.y;
            best[k / 2][k % 2] = c % kRun == 0 ? value : fmaxf(best[k / 2][k % 2], value);
          }
        }
#pragma unroll
        for (int r = 2 * high; r < 2 * high + 2; ++r) {
          const float top = fmaxf(best[r % 2][0], best[r % 2][1]);
          if (at->job->kind == kKeepsMaxima) bars[r] = fmaxf(bars[r], top);
          runs |= __any_sync(~0U, top > bars[r]) ? 1U << (r * kRuns + run) : 0;
        }
      }
      return runs;
    }

    __device__ __forceinline__ void log_runs(Sums& scores, unsigned runs, int tile) {
      if (runs == 0) return;
      bool has_flushed = false;
#pragma unroll
      for (int bit = 0; bit < 2 * kHigh * kRuns; ++bit) {
        if ((runs >> bit & 1) != 0)
          has_flushed |= log_hits(scores, bit / kRuns, bit % kRuns * kRun, tile);
      }
      // A query may have overflowed its list, and then takes no more.
      if (has_flushed) load_bars();
    }

    __device__ __forceinline__ void finish(int stripe) {
      if (at->job->kind == kAppends) return flush(*at, log, logged);
      const int part =
          (stripe * Tile::kWarpsAcross + ITEM / kWarpThreads % Tile::kWarpsAcross) * 4 +
          own_lane() % 4;
#pragma unroll
      for (int r = 0; r < 2 * kHigh; ++r) {
        if (first_query + own_query(r) < at->job->shape.x_rows)
          keep_maximum(at, first_query + own_query(r), part, bars[r]);
      }
    }
  };

  HL_FUNCTION void take_stage(Sums& sums, Loader& loader, Sieve& sieve, const Cursor& now) {
    const char* queries = loader.shared.queries[now.query_slot(loader.stages)];
    const char* rows = loader.shared.rows[now.slot];
    const float* biases = loader.shared.biases[now.slot];
    const bool is_last = now.stage + 1 == loader.stages;
    if constexpr (Tile::kByWarpgroups) {
      start_products(sums[0],
                     queries + warp_query() / kWarpgroupRows * kWarpgroupRows * kStageBytes, rows,
                     now.stage > 0);
      loader.start_stage();
      await_products(sums[0]);
      if (is_last) sieve.log_runs(sums, sieve.score(sums, 0, biases), now.tile);
    } else {
      if (Tile::kSlots == 2) loader.start_stage();
      multiply_step(sums, queries, rows, 0);
      if (Tile::kSlots > 2) loader.start_stage();
#pragma unroll
      for (int step = 1; step < kStageChunks / 2; ++step) multiply_step(sums, queries, rows, step);
      if (!is_last) return;
      unsigned runs = 0;
#pragma unroll
      for (int r = 0; r < kHigh; ++r) runs |= sieve.score(sums, r, biases);
      sieve.log_runs(sums, runs, now.tile);
#pragma unroll
      for (int k = 0; k < 4 * kHigh * kWide; ++k) sums[k / 4 / kWide][k / 4 % kWide][k % 4] = 0;
    }
  }

  HL_FUNCTION void run(const Operands* at) {
    const DistanceJob* job = at->job;
    Shared& shared = *reinterpret_cast<Shared*>(aligned_for<Tile::kByWarpgroups>(at->shared));
    // Groups that run together share their rows of the data in the cache.
    const auto down = static_cast<int>(ceil_div(job->shape.x_rows, Tile::kQueries));
    const int stripe = static_cast<int>(at->group) / down;
    const int first_query = static_cast<int>(at->group) % down * Tile::kQueries;
    const auto first_tile = static_cast<int>(stripe * job->iterations / job->across);
    const auto end_tile = static_cast<int>((stripe + 1) * job->iterations / job->across);
    const int stages = static_cast<int>(job->pitch) * 2 / kStageBytes;
    const float scale = kRounds ? scale_of_data(at) : 0;
    Loader loader = {at, shared, first_query, first_tile, end_tile, stages, {first_tile}};
    for (int slot = 1; slot < Tile::kSlots; ++slot) loader.start_stage();
    Sieve sieve = {at, shared.logs[ITEM / kWarpThreads], first_query};
    sieve.load_bars();
    Sums sums = {};
    for (Cursor now = {first_tile}; now.tile < end_tile; now.advance(stages)) {
      if constexpr (kRounds) loader.round_rows(now, scale);
      await_copies<Tile::kSlots - 2>();
      if constexpr (kHasWarpgroups || !Tile::kByWarpgroups) take_stage(sums, loader, sieve, now);
    }
    sieve.finish(stripe);
  }
};

// For a card without such tensor cores.
template <class real = float>
struct PlainScreen {
  HL_DISTANCE_TYPES(kPlainScreenShape.groups)
#include "backends/gpu/distance/kernels/screen_products.h"
};

// The driver chooses which architecture's code to run, and this kernel's bound tells the host.
static __global__ void __launch_bounds__(kWarpThreads*(1 + static_cast<int>(kTensorCores)))
    probe() {}

void start_screen(const DistanceLaunch& launch, CudaBackend& backend, Context& context) {
  const i64 bytes = launch.shared_bytes;
  (bytes == kPlainScreenShape.shared_bytes ? start<PlainScreen<>>
   : bytes == Square::shape().shared_bytes ? start<Screen<Square, false>>
   : bytes == Large::shape().shared_bytes  ? start<Screen<Large, false>>
   : bytes == Medium::shape().shared_bytes ? start<Screen<Medium, false>>
   : launch.job.is_regular != 0            ? start<Screen<Thin, true>>
                                           : start<Screen<Thin, false>>)(launch, backend, context);
}

}  // namespace shared_kernels

TensorCores find_tensor_cores() {
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, shared_kernels::probe), "start the device");
  return static_cast<TensorCores>(attributes.maxThreadsPerBlock / shared_kernels::kWarpThreads - 1);
}

gpu::ScreenShape CudaBackend::screen_shape(i64 queries) const {
  using namespace shared_kernels;
  if (tensor_cores_ == TensorCores::none) return kPlainScreenShape;
  if (queries <= Thin::kQueries) return Thin::shape(true);
  if (tensor_cores_ == TensorCores::warpgroups) return Square::shape();
  const bool is_large =
      queries > Medium::kQueries && Large::shape().shared_bytes <= info_.shared_bytes;
  return is_large ? Large::shape() : Medium::shape();
}

}  // namespace hl::cuda
