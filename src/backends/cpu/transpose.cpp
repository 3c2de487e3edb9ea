// Transposing copies. A square goes through a buffer, so that memory is read and written in runs of
// whole cache lines. Rows that are a power of two apart would otherwise evict each other.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/transpose.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/transpose-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace hl::cpu::HWY_NAMESPACE {

constexpr i64 kSide = tuning::kTransposedSide;

template <class Bits>
void read_square(const TransposePlan& plan, const std::byte* from, i64 rows, i64 columns,
                 Bits (&square)[kSide][kSide]) {
  const i64 step = plan.runs.step[0];
  if constexpr (sizeof(Bits) >= 4) {
    using T = std::conditional_t<sizeof(Bits) == 4, float, double>;
    using V = Vec<T>;
    if (plan.from_row_step == sizeof(Bits) && rows % V::kLanes == 0 && columns % V::kLanes == 0) {
      for (i64 x = 0; x < columns; x += V::kLanes) {
        for (i64 y = 0; y < rows; y += V::kLanes) {
          V block[V::kLanes];
          HL_UNROLLED
          for (int k = 0; k < V::kLanes; ++k) {
            const T* column = reinterpret_cast<const T*>(from + (x + k) * step) + y;
            __builtin_prefetch(column + kSide, 0, 2);
            block[k] = V::load(column);
          }
          transpose(block);
          HL_UNROLLED
          for (int k = 0; k < V::kLanes; ++k) std::memcpy(&square[y + k][x], &block[k], sizeof(V));
        }
      }
      return;
    }
  }
  const i64 row_step = plan.from_row_step;
  for (i64 x = 0; x < columns; ++x, from += step) {
    for (i64 y = 0; y < rows; ++y) std::memcpy(&square[y][x], from + y * row_step, sizeof(Bits));
  }
}

template <class Bits>
void copy_square(const TransposePlan& plan, const std::byte* from, std::byte* to, i64 rows,
                 i64 columns) {
  alignas(tuning::kLineBytes) Bits square[kSide][kSide];
  read_square(plan, from, rows, columns, square);
  const i64 step = plan.runs.step[1];
  for (i64 y = 0; y < rows; ++y, to += plan.to_row_step) {
    if (step == sizeof(Bits)) {
      std::memcpy(to, square[y], columns * sizeof(Bits));
    } else {
      for (i64 x = 0; x < columns; ++x) std::memcpy(to + x * step, &square[y][x], sizeof(Bits));
    }
  }
}

void run_transpose(const TransposePlan& plan, Context& context) {
  constexpr i64 kTaskRows = 4 * kSide;
  const Runs& runs = plan.runs;
  const i64 across = ceil_div(runs.length, kSide);
  const i64 down = ceil_div(plan.rows, kTaskRows);
  const double work = 8 * static_cast<double>(runs.loop.count * plan.rows * runs.length);
  visit_bits(plan.dtype, [&]<class Bits>(Bits) {
    parallel_for(context, runs.loop.count * down * across, work, [&](i64 task) {
      const Offsets at = offsets_at(&runs.loop, task / across / down);
      const i64 first = task / across % down * kTaskRows;
      const i64 x = task % across * kSide;
      for (i64 y = first; y < std::min(first + kTaskRows, plan.rows); y += kSide) {
        copy_square<Bits>(plan,
                          plan.from.as() + at.of[0] + y * plan.from_row_step + x * runs.step[0],
                          plan.to.as() + at.of[1] + y * plan.to_row_step + x * runs.step[1],
                          std::min(kSide, plan.rows - y), std::min(kSide, runs.length - x));
      }
    });
  });
}

}  // namespace hl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hl::cpu {

HWY_EXPORT(run_transpose);

void CpuBackend::transpose(const TransposePlan& plan, Context& context) {
  HWY_DYNAMIC_DISPATCH(run_transpose)(plan, context);
}

}  // namespace hl::cpu
#endif
