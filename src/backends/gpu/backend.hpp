// What the CUDA and OpenCL back ends have in common: the launchers in filter/ and distance/, whose
// kernels are in the kernels/ folder of each.
#pragma once

#include <bit>
#include <span>

#include "backends/gpu/tuning.hpp"
#include "backends/gpu/grid.hpp"
#include "backends/transfer.hpp"

namespace hl::gpu {

#include "backends/gpu/filter/job.h"

enum class Kernel {
  weights,
  square,
  cube,
  bytes,
  tiles,
  box,
  fft,
  fft_passes,
  verdict,
  examine,
  repair,
  missing,
  exact,
  gradient,
  fft_gradient,
  border_adjoint
};

// A kernel and its compile-time parameters. Each kernel's file says which it has.
struct Variant {
  Kernel kernel;
  hl_dtype real;
  int threads;
  int rows = 0;
  int radius = 0;
  int radix = 0;
  int stage = 0;
  int channels = 0;
  bool is_dense = false;
  bool is_separable = false;
  bool is_long = false;
  bool is_packed = false;

  // The most registers that a thread should use.
  [[nodiscard]] int registers() const {
    const int bytes = static_cast<int>(size_of(real));
    const bool is_fourier =
        kernel == Kernel::fft || kernel == Kernel::fft_passes || kernel == Kernel::fft_gradient;
    const int groups = kernel == Kernel::square     ? tuning::square_groups(bytes, radius, is_dense)
                       : kernel == Kernel::cube     ? tuning::cube_groups(radius)
                       : kernel == Kernel::bytes    ? tuning::byte_groups(radius)
                       : kernel == Kernel::tiles    ? tuning::tile_groups(threads)
                       : kernel == Kernel::box      ? tuning::box_groups(bytes)
                       : kernel == Kernel::gradient ? tuning::weights_gradient_groups(bytes)
                       : stage == kExamine || stage == kRepair
                           ? tuning::repair_groups(stage == kExamine)
                       : is_fourier ? tuning::fft_groups(bytes, threads, radix)
                                    : 1;
    return std::min(tuning::kRegisters / (groups * threads) / 8 * 8, 255);
  }
};

// See Work, in filter/kernels/work.h. Those that a kernel does not use are null.
struct Arrays {
  Address image, out, weights, flags, masks, records, sums, spectrum, buffer;
};

// The same as Constants, in filter/kernels/work.h.
template <class T>
struct Constants {
  T cval;
  T restore;
  T level, snap, zone;
  T tolerance;
  T nodata, total;
  T offset, margin, low, span;
  T taps[kLargestSide * kLargestSide];
};

struct Launch {
  Variant variant;
  FilterJob job;
  Arrays arrays;
  Constants<double> constants;
  i64 shared_bytes;
  double thread_operations;

  template <class T>
  [[nodiscard]] Constants<T> constants_as() const {
    using Wide = std::array<double, sizeof constants / sizeof(double)>;
    std::array<T, std::tuple_size_v<Wide>> narrow;
    std::ranges::transform(same_bits<Wide>(constants), narrow.begin(),
                           [](double it) { return T(it); });
    return same_bits<Constants<T>>(narrow);
  }
};

// The planes that lie between each other's columns, as an image's channels do.
i64 interleaved_planes(const FilterShape& shape);

// With the plan's shapes, arrays and constants, but no weights and no kernel.
Launch launch_for(const FilterPlan& plan);

struct DistanceLaunch;  // in distance/launch.hpp
struct GradientLaunch;
struct RankLaunch;       // in filter/rank/launch.hpp
struct GeneratedLaunch;  // in expr/launch.hpp

// How a back end's kernel for the screen's products cuts up its work.
struct ScreenShape {
  i64 queries, columns;  // of a tile
  i64 maxima;            // that a group keeps for each query, each over some columns of its tiles
  i64 groups;            // that fit a multiprocessor
  i64 shared_bytes;
  bool rounds_rows;  // it can read aligned float32 rows in place of a table
};

class GpuBackend : public Backend, public HostTransfers {
 public:
  HostTransfers* transfers() final { return this; }
  void map(const MapPlan& plan, Context& context) final;
  void reduce(const ReducePlan& plan, Context& context) final;
  void filter(const FilterPlan& plan, Context& context) final;
  void average_cells(const BoxPlan& plan, Context& context) final;
  void average_boxes(const BoxPlan& plan, Context& context) final;
  void filter_exactly(const ExactPlan& plan, Context& context) final;
  void mask_missing(const MissingPlan& plan, Context& context) final;
  void restore_missing(const MissingPlan& plan, Context& context) final;
  void rank(const RankPlan& plan, Context& context) final;
  void prepare(const PreparePlan& plan, Context& context) final;
  void paired(const PairedPlan& plan, Context& context) final;
  void cdist(const CdistPlan& plan, Context& context) final;
  void nearest(const NearestPlan& plan, Context& context) final;
  void within(const WithinPlan& plan, Context& context) final;
  void arrange(const ArrangePlan& plan, Context& context) final;
  void drop_self(const DropSelfPlan& plan, Context& context) final;
  [[nodiscard]] i64 table_bytes(const CdistPlan& data, Shortcut shortcut) const final;
  void build_table(const CdistPlan& data, Shortcut shortcut, Address table, Context& context) final;
  [[nodiscard]] i64 slices_for(const DistanceGradientPlan& plan) const final;
  [[nodiscard]] i64 slices_for(const WeightsGradientPlan& plan) const final;
  void distance_gradient(const DistanceGradientPlan& plan, Context& context) final;
  void weights_gradient(const WeightsGradientPlan& plan, Context& context) final;
  void transform_weights_gradient(const WeightsGradientPlan& plan, Context& context) final;
  void border_adjoint(const BorderAdjointPlan& plan, Context& context) final;
  void neighbour_cityblocks(const DistanceGradientPlan& plan, Context& context) final;
  void sort(Address keys, i64 count, Address sorted, Address order, Context& context) final;

  virtual void launch_distance(const DistanceLaunch& distance, Context& context) = 0;
  virtual void launch_generated(const GeneratedLaunch& generated, Context& context) = 0;
  virtual void launch_rank(const RankLaunch& rank, Context& context) = 0;
  [[nodiscard]] virtual ScreenShape screen_shape(i64 queries) const = 0;
  [[nodiscard]] const DeviceInfo& info() const { return info_; }

  // Whether a 16-byte load may start here.
  [[nodiscard]] virtual bool is_aligned(Address address) const = 0;

 protected:
  explicit GpuBackend(DeviceInfo info) : info_(std::move(info)) {}

  // Queues launch.job.groups groups.
  virtual void launch_filter(const Launch& launch, Context& context) = 0;
  virtual void launch_gradient(const GradientLaunch& gradient, Context& context) = 0;

  DeviceInfo info_;

 private:
  Address resident_weights(const FilterPlan& plan, Context& context);
  bool sum_square(const FilterPlan& plan, Launch launch, Context& context);
  bool sum_cube(const FilterPlan& plan, Launch launch, Context& context);
  void sum_tiles(const FilterPlan& plan, Launch launch, Context& context);
  void run_fallback(const FilterPlan& plan, Launch launch, Context& context);
  void transform(Launch launch, Context& context);
  void transform_in_passes(Launch launch, Context& context);
};

// The most that a group of filter/kernels/tiled.h holds in shared memory.
struct Window {
  int threads;
  i64 rows;
  i64 row_bytes;
  i64 spare_bytes;  // the last unit may read past the window, for outputs that are not kept
};
Window window_for(hl_dtype real, i64 shared_bytes, bool is_separable = false);

// That a group of filter/kernels/fft_group.h needs.
i64 shared_bytes_for(const tuning::Block& block, hl_dtype real, bool has_stats = true);

// The most columns that a group of filter/kernels/box.h can hold.
i64 widest_box_window(i64 rows, hl_dtype real, i64 shared_bytes);

// What a device `offers`, unless HOTLOOP_SHARED_KB asks for less, but no less than `least`. That
// lets a large GPU run the paths of a small one.
i64 usable_shared_bytes(i64 offers, i64 least);

// The costs on a device. For a GPU, `rates` are those of the reference card (see speed.hpp).
FilterCosts filter_costs(tuning::Rates rates, hl_dtype real, const DeviceInfo& device);

}  // namespace hl::gpu
