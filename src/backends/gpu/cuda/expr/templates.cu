// The PTX that a caller's formula is spliced into. It is never assembled as it is: ptx.cpp takes
// one entry at a time, and fills its holes.
//
// - tiles_<formula>_<real> is the tiled distance engine. A hole is a comment that names a part and
//   its operands. A call to a function would not be inlined, and would be six times as slow.
// - library_<name>_<real> computes hl_r from hl_a and hl_b, with CUDA's own maths library.
#include "backends/gpu/cuda/distance/dialect.cuh"
#include "formulas/expr/operations.hpp"

#define HL_USER_FORMULA

namespace hl::cuda::shared_kernels {

HL_FUNCTION int user_traits() {
  int traits;
  asm("/*hole traits t0=%0*/" : "=r"(traits));
  return traits;
}

// A hole always has four sums and four channels. Those that its engine lacks repeat the first.
#define HL_FOUR(kind, values, count) \
  kind(values[0]), kind(values[1 % (count)]), kind(values[2 % (count)]), kind(values[3 % (count)])
#define HL_HOLES(real, in, out)                                                                  \
  template <int kSums, int kWidth>                                                               \
  HL_FUNCTION void step_hole(real* sums, const real* x, const real* y, const real* parameters) { \
    real next[4];                                                                                \
    asm("/*hole step t0=%0 t1=%1 t2=%2 t3=%3 s0=%4 s1=%5 s2=%6 s3=%7 x0=%8 x1=%9 x2=%10 x3=%11 " \
        "y0=%12 y1=%13 y2=%14 y3=%15 a0=%16*/"                                                   \
        : HL_FOUR(out, next, 4)                                                                  \
        : HL_FOUR(in, sums, kSums), HL_FOUR(in, x, kWidth), HL_FOUR(in, y, kWidth),              \
          "l"(parameters));                                                                      \
    HL_UNROLL                                                                                    \
    for (int s = 0; s < kSums; ++s) sums[s] = next[s];                                           \
  }                                                                                              \
  template <int kSums>                                                                           \
  HL_FUNCTION real finish_hole(const real* sums, const real* x, const real* y,                   \
                               const real* parameters) {                                         \
    real distance;                                                                               \
    asm("/*hole finish t0=%0 s0=%1 s1=%2 s2=%3 s3=%4 a0=%5 a1=%6 a2=%7*/"                        \
        : out(distance)                                                                          \
        : HL_FOUR(in, sums, kSums), "l"(parameters), "l"(x), "l"(y));                            \
    return distance;                                                                             \
  }
HL_HOLES(float, "f", "=f")
HL_HOLES(double, "d", "=d")
#define user_step step_hole<SUMS, WIDTH>
#define user_finish finish_hole<SUMS>

template <Formula kFormula, class real>
struct UserTiles {
  static constexpr FormulaInfo kInfo = info_of(kFormula);
  static constexpr TileShape kShape = {kInfo, sizeof(real)};
  static constexpr int ROWS = kShape.thread_rows;
  static constexpr int BUFFERS = kShape.buffers;
  static constexpr int SUMS = kInfo.sums;
  static constexpr int WIDTH = kInfo.width;
  static constexpr bool IS_LONG = kInfo.is_long();
  HL_DISTANCE_TYPES(kShape.groups)
#include "backends/gpu/distance/kernels/cdist.h"
};

#define HL_TILES(formula, real, suffix)                                                        \
  extern "C" __global__ void __launch_bounds__(kDistanceThreads,                               \
                                               UserTiles<Formula::formula, real>::kGroups)     \
      tiles_##formula##_##suffix(i64 first_group, char* x, char* y, real* weights, char* out,  \
                                 i64* indices, real* spare, char* spare_indices, int* extreme, \
                                 const __grid_constant__ DistanceJob job) {                    \
    using K = UserTiles<Formula::formula, real>;                                               \
    extern __shared__ __align__(16) char shared[];                                             \
    const K::Operands at = {first_group + blockIdx.x,                                          \
                            x,                                                                 \
                            y,                                                                 \
                            weights,                                                           \
                            out,                                                               \
                            indices,                                                           \
                            spare,                                                             \
                            spare_indices,                                                     \
                            extreme,                                                           \
                            nullptr,                                                           \
                            nullptr,                                                           \
                            nullptr,                                                           \
                            reinterpret_cast<real*>(shared),                                   \
                            &job,                                                              \
                            0};                                                                \
    K::run(&at);                                                                               \
  }
#define HL_BOTH(formula) HL_TILES(formula, float, f32) HL_TILES(formula, double, f64)
HL_BOTH(user_short)
HL_BOTH(user_of_one)
HL_BOTH(user_of_two)
HL_BOTH(user_of_four)

#define HL_ARGUMENTS_1 a
#define HL_ARGUMENTS_2 a, b
#define HL_LIBRARY(name, arity, real, suffix, in, out)                                 \
  extern "C" __global__ void library_##name##_##suffix() {                             \
    [[maybe_unused]] real a, b;                                                        \
    asm("mov." #suffix " %0, hl_a;" : out(a));                                         \
    asm("mov." #suffix " %0, hl_b;" : out(b));                                         \
    asm volatile("mov." #suffix " hl_r, %0;" : : in(std::name(HL_ARGUMENTS_##arity))); \
  }
#define HL_ENTRIES(op, name, arity) \
  HL_LIBRARY(name, arity, float, f32, "f", "=f") HL_LIBRARY(name, arity, double, f64, "d", "=d")
HL_LIBRARY_FUNCTIONS(HL_ENTRIES)

}  // namespace hl::cuda::shared_kernels
