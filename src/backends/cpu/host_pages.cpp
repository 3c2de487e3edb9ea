#include "backends/cpu/host_pages.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include "backends/cpu/tuning.hpp"
#include "core/thread_pool.hpp"

namespace hl::cpu {
namespace {

// The offset of an address within its page of `page` bytes.
i64 place_in(i64 page, const std::byte* address) {
  return static_cast<i64>(reinterpret_cast<std::uintptr_t>(address) % page);
}

std::byte* page_of(const std::byte* address) {
  return const_cast<std::byte*>(address) - place_in(sysconf(_SC_PAGESIZE), address);
}

// False for memory that has never been written.
bool is_resident(const std::byte* address) {
  unsigned char state = 0;
  return mincore(page_of(address), 1, &state) == 0 && (state & 1) != 0;
}

// On Zen 3 a streaming store is never faster, and is twice as slow if an input has the same offset
// in its page, as large NumPy arrays do. All AMD cores without AVX-512 are assumed to be alike.
bool streams_well() {
#ifdef __x86_64__
  return !__builtin_cpu_is("amd") || __builtin_cpu_supports("avx512f");
#else
  return true;
#endif
}

}  // namespace

bool is_worth_streaming(const std::byte* middle_run, i64 run_bytes, i64 runs) {
  return run_bytes >= tuning::kStreamedRunBytes && runs * run_bytes >= tuning::kStreamedBytes &&
         streams_well() && is_resident(middle_run + run_bytes / 2);
}

void populate(std::byte* memory, i64 bytes, Context& context) {
  constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE, which old headers lack
  constexpr i64 kHugePage = i64{2} << 20;
  constexpr i64 kMostBytes = i64{1} << 30;  // a mapped file may be larger than the memory
  bytes = std::min(bytes, kMostBytes);
  if (bytes < 2 * kHugePage || is_resident(memory + bytes / 2)) return;
  // Each huge page gets one task, since threads that fault on the same page would each clear it.
  const i64 skew = place_in(kHugePage, memory);
  parallel_for(context, ceil_div(skew + bytes, kHugePage), static_cast<double>(bytes),
               [&](i64 index) {
                 std::byte* from = page_of(memory + std::max<i64>(index * kHugePage - skew, 0));
                 const std::byte* to = memory + std::min((index + 1) * kHugePage - skew, bytes);
                 madvise(from, to - from, kPopulateWrite);  // failure is harmless
               });
}

}  // namespace hl::cpu
