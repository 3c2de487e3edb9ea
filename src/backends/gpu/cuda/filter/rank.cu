// The kernels of the rank filters.
#include "backends/gpu/cuda/filter/dialect.cuh"
#include "backends/gpu/filter/rank/launch.hpp"

namespace hl::cuda {
namespace shared_kernels {

HL_FUNCTION int popcount(unsigned bits) { return __popc(bits); }

template <int kNumber>
using Number = std::integral_constant<int, kNumber>;

#define HL_NETWORK(number) \
  template <class real>    \
  __device__ __forceinline__ void network(Number<number>, const real* in, real* out)
#include "built_in_networks.h"
#define run_network(in, out) network(Number<NETWORK>{}, in, out)

template <class real, int NETWORK, int LAYERS = kBuiltIns[NETWORK].layers,
          int SIDE = kBuiltIns[NETWORK].side, int ROWS = kBuiltIns[NETWORK].patch_rows,
          bool IS_MEDIAN = kBuiltIns[NETWORK].kind == BuiltIn::kMedian,
          int THREADS = rank_threads(RankKernel::patches)>
struct Patches {
  HL_KERNEL_TYPES(rank_groups(RankKernel::patches, sizeof(real), NETWORK, 0))
#include "backends/gpu/filter/rank/kernels/patches.h"
};

template <class real, int NETWORK, int SIDE = kBuiltIns[NETWORK].side,
          int THREADS = rank_threads(RankKernel::sorted)>
struct Sorted {
  HL_KERNEL_TYPES(rank_groups(RankKernel::sorted, sizeof(real), NETWORK, 0))
#include "backends/gpu/filter/rank/kernels/sorted.h"
};

template <class real, int ROWS, int THREADS = rank_threads(RankKernel::boxes)>
struct LeastOfBoxes {
  HL_KERNEL_TYPES(rank_groups(RankKernel::boxes, sizeof(real), 0, ROWS))
#include "backends/gpu/filter/rank/kernels/boxes.h"
};

template <class real, int ROWS = kChunk * 4 / sizeof(real),
          int THREADS = rank_threads(RankKernel::runs)>
struct LeastOfRuns {
  HL_KERNEL_TYPES(rank_groups(RankKernel::runs, sizeof(real), 0, ROWS))
#include "backends/gpu/filter/rank/kernels/runs.h"
};

template <class real, bool IN_BLOCKS, int THREADS = rank_threads(RankKernel::sort_blocks)>
struct SortTiles {
  HL_KERNEL_TYPES(rank_groups(RankKernel::sort_blocks, sizeof(real), 0, 0))
#include "backends/gpu/filter/rank/kernels/sort_tiles.h"
};

template <class real, bool HAS_BITS,
          int THREADS = rank_threads(HAS_BITS ? RankKernel::select_by_bits : RankKernel::select)>
struct SelectRanks {
  HL_KERNEL_TYPES(rank_groups(RankKernel::select, sizeof(real), 0, 0))
#include "backends/gpu/filter/rank/kernels/select.h"
};

template <class K>
__global__ void __launch_bounds__(K::kThreads, K::kGroups)
    enter_rank(i64 first_group, const char* image, char* out, const int* table,
               typename K::Real* keys, int* places, int* ranks,
               const __grid_constant__ RankJob job) {
  extern __shared__ __align__(16) char shared[];
  const typename K::Work work = {first_group + blockIdx.x,
                                 image,
                                 out,
                                 table,
                                 keys,
                                 places,
                                 ranks,
                                 reinterpret_cast<typename K::Real*>(shared),
                                 &job};
  K::run(&work);
}

template <class real>
auto* kernel_for(const RankLaunch& rank) {
  using enum RankKernel;
  if constexpr (sizeof(real) == 4) {
    if (rank.kernel == boxes && rank.rows > kChunk)
      return enter_rank<LeastOfBoxes<real, 2 * kChunk>>;
  }
  auto* found = rank.kernel == boxes         ? enter_rank<LeastOfBoxes<real, kChunk>>
                : rank.kernel == runs        ? enter_rank<LeastOfRuns<real>>
                : rank.kernel == sort_blocks ? enter_rank<SortTiles<real, true>>
                : rank.kernel == sort_pass   ? enter_rank<SortTiles<real, false>>
                : rank.kernel == select      ? enter_rank<SelectRanks<real, false>>
                                             : enter_rank<SelectRanks<real, true>>;
  const auto consider = [&]<int kNumber>(Number<kNumber>) {
    if (rank.network != kNumber) return;
    if constexpr (kBuiltIns[kNumber].kind == BuiltIn::kSort) {
      found = enter_rank<Sorted<real, kNumber>>;
    } else if constexpr (kBuiltIns[kNumber].patch_columns == Pack<real>::kLanes) {
      found = enter_rank<Patches<real, kNumber>>;
    }
  };
  if (rank.kernel == patches || rank.kernel == sorted) {
    [&]<int... kNumbers>(std::integer_sequence<int, kNumbers...>) {
      (consider(Number<kNumbers>{}), ...);
    }
    (std::make_integer_sequence<int, kBuiltIns.size()>{});
  }
  return found;
}

}  // namespace shared_kernels

void CudaBackend::launch_rank(const gpu::RankLaunch& rank, Context& context) {
  const auto start = [&]<class Key>(Key) {
    launch(shared_kernels::kernel_for<Key>(rank),
           {rank.groups, dim3(gpu::rank_threads(rank.kernel)), rank.thread_operations,
            rank.shared_bytes},
           context, rank.image.as<const char>(), rank.out.as<char>(), rank.table.as<const int>(),
           rank.keys.as<Key>(), rank.places.as<int>(), rank.ranks.as<int>(), rank.job);
  };
  rank.key == HL_U32 ? start(std::uint32_t{}) : start(std::uint64_t{});
}

}  // namespace hl::cuda
