#include "backends/gpu/filter/rank/launch.hpp"
#include "backends/gpu/opencl/backend.hpp"

namespace hl::opencl {

void OpenClBackend::launch_rank(const gpu::RankLaunch& rank, Context& context) {
  using enum gpu::RankKernel;
  // In the order of gpu::RankKernel.
  constexpr const char* kFiles[] = {"patches",    "sorted",     "boxes",  "runs",
                                    "sort_tiles", "sort_tiles", "select", "select"};
  static_assert(2 * sizeof(i64) + 6 * sizeof(Address) + sizeof rank.job <= 1024,
                "OpenCL promises no more for arguments");
  const bool has_network = rank.kernel == patches || rank.kernel == sorted;
  const BuiltIn& network = kBuiltIns[rank.network];
  const int threads = gpu::rank_threads(rank.kernel);
  const int groups =
      gpu::rank_groups(rank.kernel, static_cast<int>(size_of(rank.key)), rank.network, rank.rows);
  const KernelSpec spec = {
      join("backends/gpu/opencl/filter/rank_dialect.cl ",
           has_network ? join(kNetworkFile, rank.network) : "",
           " backends/gpu/filter/rank/kernels/", kFiles[static_cast<int>(rank.kernel)],
           ".h backends/gpu/opencl/filter/rank_entry.cl"),
      "enter", rank.key,
      join("-DTHREADS=", threads, " -DROWS=", has_network ? network.patch_rows : rank.rows,
           " -DLAYERS=", network.layers, " -DSIDE=", network.side, " -DIS_MEDIAN=",
           int{network.kind == BuiltIn::kMedian}, " -DIN_BLOCKS=", int{rank.kernel == sort_blocks},
           " -DHAS_BITS=", int{rank.kernel == select_by_bits}),
      std::min(gpu::tuning::kRegisters / (groups * threads) / 8 * 8, 255)};
  launch(spec, {rank.groups, threads, rank.thread_operations}, context, rank.image, rank.out,
         rank.table, rank.keys, rank.places, rank.ranks, rank.job,
         LocalMemory{std::max<i64>(rank.shared_bytes, kPackBytes)});
}

}  // namespace hl::opencl
