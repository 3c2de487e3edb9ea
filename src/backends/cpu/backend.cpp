#include "backends/cpu/backend.hpp"

#include <hwy/targets.h>
#include <sys/mman.h>

#include <cstdlib>

#include "backends/cpu/tuning.hpp"
#include "core/error.hpp"
#include "core/process_limits.hpp"

namespace hl::cpu {
namespace {

constexpr i64 kCacheLine = 64;
constexpr i64 kHugePage = i64{2} << 20;

FilterCosts filter_costs(const tuning::Rates& rates, hl_dtype real) {
  // These are AVX2's tiles, with which the rates of each instruction set were fitted.
  const SumTiles tiles = {.rows = 2,
                          .columns = 32 / size_of(real) * tuning::kFilterBlockVectors,
                          .window = 2 * tuning::kFilterStagedTileBytes / size_of(real),
                          .widest_separable = tuning::kWidestSeparable,
                          .tallest_piece = tuning::kMostPieceRows,
                          .widest_piece = 128,
                          .register_side = 0,
                          .widest_box = tuning::kWidestBox,
                          .widest_tall_box = tuning::kWidestTallBox};
  FilterCosts costs = {rates.sums, tiles, {}, rates.output, tuning::kCallPicoseconds};
  for (int log = tuning::kLogLeastPoints; log < std::ssize(costs.transforms); ++log) {
    const int levels =
        std::max(log - tuning::kLogCachedPoints, 0) + 3 * std::max(log - tuning::kLogOwnPoints, 0);
    const double point = rates.point + rates.point_level * levels;
    const i64 points = i64{1} << log;
    // The twiddles cost as much as a transform. The scratch is the spectrum and one padded buffer.
    const double start = tuning::kTransformStart + point * static_cast<double>(points);
    costs.transforms[log] = {
        point, rates.output, start, 0, (4 * points + points / 16) * size_of(real) + 2048, points};
  }
  costs.gradient = {
      tuning::kGradientTapFactor * rates.sums.direct_tap,
      1,
      tuning::kGradientTaps,
      tuning::kGradientPointFactor * costs.transforms[tuning::kLogGradientPoints].point,
      tuning::kLogGradientPoints,
      i64{1} << tuning::kLogGradientPoints,
      kEnoughTasks / 2};
  return costs;
}

}  // namespace

void* CpuBackend::allocate(i64 bytes, Stream /*stream*/) {
  // Touching small pages for the first time costs more than most kernels do.
  const i64 alignment = bytes >= 2 * kHugePage ? kHugePage : kCacheLine;
  void* memory = nullptr;
  if (posix_memalign(&memory, alignment, std::max<i64>(bytes, 1)) != 0) {
    fail(HL_ERROR_MEMORY, "could not allocate ", bytes, " bytes of host memory");
  }
  if (alignment == kHugePage) madvise(memory, bytes, MADV_HUGEPAGE);  // advice: failure is harmless
  return memory;
}

void CpuBackend::release(void* memory, Stream /*stream*/) { std::free(memory); }

Inventory discover() {
  const std::int64_t targets = hwy::SupportedTargets() & HWY_TARGETS;
  const std::int64_t best = targets & -targets;
  const tuning::Core& core = best == HWY_AVX3   ? tuning::kAvx512
                             : best == HWY_AVX2 ? tuning::kAvx2
                                                : tuning::kNarrow;
  DeviceInfo info = {join(hwy::TargetName(best), " vectors"), usable_memory()};
  info.speed = {core.operations, 2, tuning::kCoreBytes};
  info.float_costs = filter_costs(core.float_rates, HL_F32);
  info.double_costs = filter_costs(core.double_rates, HL_F64);
  return {{info}, ""};
}

std::unique_ptr<Backend> open(int /*index*/) { return std::make_unique<CpuBackend>(); }

}  // namespace hl::cpu
