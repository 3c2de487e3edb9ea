// How the distance kernels in kernels/ are launched, on either GPU back end.
#pragma once

#include <functional>

#include "backends/gpu/backend.hpp"
#include "formulas/distance/metric_list.hpp"

namespace hl::gpu {

#include "backends/gpu/distance/job.h"

// Each is in the file of its name.
// clang-format off
#define HL_DISTANCE_KERNELS(X) \
  X(paired) X(cdist) X(scan) X(normalise) X(recode) X(select) X(merge_lists) X(merge_block) \
  X(sort) X(collect) X(unpack) X(drop_self) \
  X(gather_failed) X(centre) X(screen_rows) X(screen_products) X(screen_lists) X(rank) \
  X(tree_build) X(pairs) X(tree_search)
// clang-format on
#define HL_ENUMERATOR(name) name,
enum class DistanceKernel { HL_DISTANCE_KERNELS(HL_ENUMERATOR) };
#undef HL_ENUMERATOR

// Of kernels/screen_products.h.
constexpr ScreenShape kPlainScreenShape = {
    128, 128, kTileSide, 2, ((128 + kFour) * kSlab + 128) * i64{2} * sizeof(float), false};

// See Operands, in distance/kernels/operands.h.
struct DistanceArrays {
  Address x{}, y{}, weights{}, out{}, indices{}, spare{}, spare_indices{}, extreme{}, table{},
      queries{}, failed{};
};

struct DistanceLaunch {
  DistanceKernel kernel;
  hl_dtype real;
  Formula formula{};  // for the kernels that take one
  double parameter = 0;
  DistanceJob job{};
  DistanceArrays arrays{};
  i64 groups = 0;
  i64 shared_bytes = 0;
  double thread_operations = 100;
  const UserMetric* user = nullptr;
};

// With the measure's dtypes, weights and exact formula.
DistanceLaunch launch_with(DistanceKernel kernel, const Measure& measure);

// The same for a plan's rows and output, and one of its formulas.
DistanceLaunch launch_with(DistanceKernel kernel, const CdistPlan& plan, Formula formula,
                           const GpuBackend& backend);

// Gives each of `count` rows or segments a subgroup of at most `largest` threads.
void form_subgroups(DistanceLaunch& launch, i64 count, i64 length, i64 largest);

// Sets up to four ints to 0.
void clear_counters(GpuBackend& backend, Address counters, i64 count, Context& context);

// The queries that have defeated a shortcut, from number `first` of their list on. See is_idle.
struct Failed {
  Address list{};  // null for a search of all queries
  i64 first = 0;

  [[nodiscard]] Failed after(i64 count) const { return {list, first + count}; }
  void gate(DistanceLaunch& launch) const {
    launch.arrays.failed = list;
    launch.job.live_from = first;
  }
};

// `adjust` may change the first launch.
void launch_paired(GpuBackend& backend, const PairedPlan& plan, Context& context,
                   const std::function<void(DistanceLaunch&)>& adjust);

// Two arrays of int64, which are ordered by `keys` and then by `ties`.
struct Keys {
  Address keys, ties;
};

// Sorts each run of `segment` distinct pairs, where `segment` is a power of two from 16 up, or at
// least `count`. Null ties stand for the places. `spare` is overwritten, and may be `from`.
void sort_keys(GpuBackend& backend, Keys from, Keys to, Keys spare, i64 count, i64 segment,
               Context& context);

// Each is in the file gradient_<name>.h.
enum class GradientKernel { tiles, rows, cityblocks };

// How many groups are to fit a multiprocessor, which caps their registers.
constexpr int gradient_groups(GradientKernel kernel, i64 real_bytes) {
  return (kernel == GradientKernel::tiles ? 1 : 2) * (real_bytes == 4 ? 2 : 1);
}

struct GradientLaunch {
  GradientKernel kernel;
  const DistanceGradientPlan& plan;
  i64 groups;
  i64 shared_bytes;
  double thread_operations = 100;
};

constexpr int kMostThreadRows = 8;
constexpr i64 kTallestTile = i64{kTileSide} * kMostThreadRows;

// The shape of the tiled engine for a formula.
struct TileShape {
  int thread_rows;
  int buffers;
  int groups;  // that are to fit a multiprocessor

  constexpr TileShape(const FormulaInfo& formula, i64 real_bytes) {
    // Of the 128 registers that leave room for two groups, a thread's sums may take half. They do
    // best with a quarter.
    const i64 cell_registers = formula.sums * real_bytes / 4;
    thread_rows = cell_registers == 1 && !formula.is_long() ? kMostThreadRows : 4;
    groups = i64{thread_rows} * kFour * cell_registers <= 64 ? 2 : 1;
    // Two slabs of float64 would not fit the 32 KB that OpenCL can count on.
    buffers = real_bytes == 4 ? 2 : 1;
  }

  [[nodiscard]] constexpr int rows() const { return kTileSide * thread_rows; }
};

// Launches the tiled engine, with the formula that suits the data.
class Tiles {
 public:
  // Queues the scan, if the plan's formula needs one.
  Tiles(GpuBackend& backend, const CdistPlan& plan, Context& context, Failed failed = {});

  // `part` has some of the plan's rows. For failed queries, `first` is its first of them.
  void store(const CdistPlan& part, i64 first = 0) const;

  // Calls visit(launch, shape) for each formula that may be wanted, with what all epilogues share.
  template <class Visit>
  void for_each_formula(const CdistPlan& part, const Visit& visit) const {
    const Formula if_extreme = info_of(part.measure.formula).if_extreme;
    for (const Formula formula : {part.measure.formula, if_extreme}) {
      const TileShape shape(info_of(formula), size_of(part.measure.real));
      visit(launch_for(part, formula, shape), shape);
      if (formula == if_extreme) break;
    }
  }

 private:
  [[nodiscard]] DistanceLaunch launch_for(const CdistPlan& part, Formula formula,
                                          TileShape shape) const;

  GpuBackend& backend_;
  Context& context_;
  Failed failed_;
  Address extreme_;
};

}  // namespace hl::gpu
