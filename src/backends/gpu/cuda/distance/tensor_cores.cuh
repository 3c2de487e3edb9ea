// Products on tensor cores. Rows pass through shared memory in stages of kStageBytes, whose 16-byte
// chunks are swizzled so that eight rows' loads meet no bank twice.
//
// A fragment of products has 16 rows and 8 columns. Lane 4 g + t holds rows g and g + 8 of columns
// 2 t and 2 t + 1.
#pragma once

#include "backends/gpu/cuda/distance/dialect.cuh"

namespace hl::cuda::shared_kernels {

#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
constexpr TensorCores kTensorCores = TensorCores::warpgroups;
#elif __CUDA_ARCH__ >= 800
constexpr TensorCores kTensorCores = TensorCores::doubles;
#elif __CUDA_ARCH__ >= 750
constexpr TensorCores kTensorCores = TensorCores::halves;
#else
constexpr TensorCores kTensorCores = TensorCores::none;
#endif
constexpr bool kHasWarpgroups = kTensorCores == TensorCores::warpgroups;

constexpr int kWarpThreads = 32;
constexpr int kFragmentRows = 16;
constexpr int kFragmentColumns = 8;
constexpr int kStageChunks = kStageBytes / kPackBytes;
// A group copies one chunk of this many rows at a time.
constexpr int kCopiedRows = kDistanceThreads / kStageChunks;

HL_FUNCTION int own_lane() { return ITEM % kWarpThreads; }
HL_FUNCTION int chunk_offset(int row, int chunk) {
  return row * kStageBytes + (chunk ^ row % kStageChunks) * kPackBytes;
}
HL_FUNCTION unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

// Copies are asynchronous from sm_80 on.
template <class Unit>
HL_FUNCTION void start_copy(Unit* to, const Unit* from) {
#if __CUDA_ARCH__ >= 800
  if constexpr (sizeof(Unit) == kPackBytes) {
    asm volatile("cp.async.cg.shared.global.L2::256B [%0], [%1], 16;" ::"r"(shared_address(to)),
                 "l"(from));
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(shared_address(to)), "l"(from),
                 "n"(sizeof(Unit)));
  }
#else
  *to = *from;
#endif
}

HL_FUNCTION void end_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits for the whole group's copies, but for the last kPending sets.
template <int kPending>
HL_FUNCTION void await_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
  __syncthreads();
}

// Starts to copy one stage of kRows rows. row_of(j) is the table's row for the thread's j-th, which
// is row j kCopiedRows + ITEM / kStageChunks of the stage. Rows from `end` on are left as they are.
template <int kRows, class RowOf>
HL_FUNCTION void copy_stage(char* to, const char* table, int row_bytes, int stage,
                            const RowOf& row_of, int end = kRows) {
  const char* from = table + (stage * kStageBytes + ITEM % kStageChunks * kPackBytes);
  to += chunk_offset(ITEM / kStageChunks, ITEM % kStageChunks);
#pragma unroll
  for (int j = 0; j < kRows / kCopiedRows; ++j) {
    if (end < kRows && j * kCopiedRows + ITEM / kStageChunks >= end) break;
    start_copy(reinterpret_cast<uint4*>(to + j * kCopiedRows * kStageBytes),
               reinterpret_cast<const uint4*>(from + i64{row_of(j)} * row_bytes));
  }
}

// 16 float16 features of 16 rows, as the left operand or as two right ones.
struct Halves {
  unsigned words[4];
};

HL_FUNCTION Halves load_matrices([[maybe_unused]] const char* from) {
  Halves it = {};
#if __CUDA_ARCH__ >= 750
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(it.words[0]), "=r"(it.words[1]), "=r"(it.words[2]), "=r"(it.words[3])
               : "r"(shared_address(from))
               : "memory");
#else
  __trap();
#endif
  return it;
}

// `rows` is a multiple of 8 rows into a stage, which has four such steps of features.
HL_FUNCTION Halves load_left(const char* rows, int step) {
  return load_matrices(rows + chunk_offset(own_lane() % 16, 2 * step + own_lane() / 16));
}
HL_FUNCTION Halves load_right(const char* rows, int step) {
  return load_matrices(
      rows + chunk_offset(own_lane() % 8 + own_lane() / 16 * 8, 2 * step + own_lane() / 8 % 2));
}

// Adds the products with the first or the second eight rows of `right`.
HL_FUNCTION void multiply([[maybe_unused]] float (&sums)[4], [[maybe_unused]] const Halves& left,
                          [[maybe_unused]] const Halves& right, [[maybe_unused]] int which) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(left.words[0]), "r"(left.words[1]), "r"(left.words[2]), "r"(left.words[3]),
        "r"(right.words[2 * which]), "r"(right.words[2 * which + 1]));
#elif __CUDA_ARCH__ >= 750
#pragma unroll
  for (int k = 0; k < 2; ++k) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, "
        "{%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(left.words[2 * k]), "r"(left.words[2 * k + 1]), "r"(right.words[2 * which + k]));
  }
#endif
}

// On sm_90a four warps multiply together, straight from shared memory.
constexpr int kWarpgroupRows = 4 * kFragmentRows;
constexpr int kWarpgroupFragments = 16;
constexpr int kSwizzleBytes = 8 * kStageBytes;

template <bool kByWarpgroups>
HL_FUNCTION char* aligned_for(void* shared) {
  return static_cast<char*>(shared) + (kByWarpgroups ? -shared_address(shared) % kSwizzleBytes : 0);
}

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
// The matrix descriptor of one step of `rows`, which is aligned to kSwizzleBytes.
HL_FUNCTION std::uint64_t describe(const char* rows, int step) {
  constexpr auto kLayout = 1ULL << 62 | std::uint64_t{kSwizzleBytes / kPackBytes} << 32 | 1 << 16;
  return kLayout | ((shared_address(rows) & 0x3ffff) / kPackBytes + 2 * step);
}

#define HL_SUMS_1(c) "+f"(sums[c][0]), "+f"(sums[c][1]), "+f"(sums[c][2]), "+f"(sums[c][3])
#define HL_SUMS_4(c) HL_SUMS_1(c), HL_SUMS_1(c + 1), HL_SUMS_1(c + 2), HL_SUMS_1(c + 3)
#define HL_SUMS HL_SUMS_4(0), HL_SUMS_4(4), HL_SUMS_4(8), HL_SUMS_4(12)

// Starts the products of a whole stage. Each warp gets a row of fragments.
HL_FUNCTION void start_products(float (&sums)[kWarpgroupFragments][4], const char* left,
                                const char* right, bool adds) {
  asm volatile("wgmma.fence.sync.aligned;" : HL_SUMS::"memory");
#pragma unroll
  for (int step = 0; step < kStageChunks / 2; ++step) {
    asm volatile(
        "{.reg .pred adds; setp.ne.b32 adds, %66, 0; "
        "wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 "
        "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, "
        "%19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35, "
        "%36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, %51, %52, "
        "%53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63}, "
        "%64, %65, adds, 1, 1, 0, 0;}"
        : HL_SUMS
        : "l"(describe(left, step)), "l"(describe(right, step)), "r"(int{adds || step > 0}));
  }
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

HL_FUNCTION void await_products(float (&sums)[kWarpgroupFragments][4]) {
  asm volatile("wgmma.wait_group.sync.aligned 0;" : HL_SUMS::"memory");
}

// The products of two steps with half as many columns, without delay.
HL_FUNCTION void take_products(float (&sums)[kWarpgroupFragments / 2][4], const char* left,
                               const char* right, int first) {
  asm volatile("wgmma.fence.sync.aligned;" : HL_SUMS_4(0), HL_SUMS_4(4)::"memory");
#pragma unroll
  for (int step = first; step < first + 2; ++step) {
    asm volatile(
        "{.reg .pred adds; setp.ne.b32 adds, %34, 0; "
        "wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 "
        "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, "
        "%18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, "
        "%32, %33, adds, 1, 1, 0, 0;}"
        : HL_SUMS_4(0), HL_SUMS_4(4)
        : "l"(describe(left, step)), "l"(describe(right, step)), "r"(step - first));
  }
  asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
               : HL_SUMS_4(0), HL_SUMS_4(4)::"memory");
}
#endif

// A lane's share of 4 float64 features of 8 rows. Any four will do, so they avoid bank conflicts.
HL_FUNCTION double load_double(const char* rows, int step) {
  return reinterpret_cast<const double*>(
      rows + chunk_offset(own_lane() / 4, step + own_lane() / 2 % 2 * 4))[own_lane() % 2];
}

// Only for sm_80 and later.
HL_FUNCTION void multiply([[maybe_unused]] double (&sums)[4],
                          [[maybe_unused]] const double (&left)[2], [[maybe_unused]] double right) {
#if __CUDA_ARCH__ >= 900
  asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, {%6}, "
      "{%0, %1, %2, %3};"
      : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3])
      : "d"(left[0]), "d"(left[1]), "d"(right));
#elif __CUDA_ARCH__ >= 800
#pragma unroll
  for (int k = 0; k < 2; ++k) {
    asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
        : "+d"(sums[2 * k]), "+d"(sums[2 * k + 1])
        : "d"(left[k]), "d"(right));
  }
#else
  __trap();
#endif
}

}  // namespace hl::cuda::shared_kernels
