// The one interface that every back end implements. A plan that it is given is validated and not
// empty, and its arrays are aligned and on the back end's device. An output overlaps no input,
// except that an elementwise output may be an input itself.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backends/context.hpp"
#include "backends/filter_costs.hpp"
#include "backends/plans/distance.hpp"
#include "backends/plans/elementwise.hpp"
#include "backends/plans/filter.hpp"
#include "backends/plans/gradient.hpp"
#include "backends/plans/search.hpp"

namespace hl {

class HostTransfers;  // in transfer.hpp
struct RankPlan;      // in plans/rank.hpp
struct MapPlan;       // in plans/expr.hpp
struct ReducePlan;

// One device. Work is queued on context.stream; on the CPU it is done on return.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual void* allocate(i64 bytes, Stream stream) = 0;
  virtual void release(void* memory, Stream stream) = 0;  // takes HL_ALL_STREAMS too
  virtual void synchronize(Stream stream) = 0;
  virtual void order(Stream waiter, Stream producer) = 0;

  virtual void copy(const CopyPlan& plan, Context& context) = 0;
  virtual void transpose(const TransposePlan& plan, Context& context) = 0;
  virtual void copy_where(const MaskedCopyPlan& plan, Context& context) = 0;
  virtual void elementwise(const ElementwisePlan& plan, Context& context) = 0;
  virtual void map(const MapPlan& plan, Context& context) = 0;
  virtual void reduce(const ReducePlan& plan, Context& context) = 0;
  virtual void filter(const FilterPlan& plan, Context& context) = 0;
  // The first fills plan.cells, and the second the output.
  virtual void average_cells(const BoxPlan& plan, Context& context) = 0;
  virtual void average_boxes(const BoxPlan& plan, Context& context) = 0;
  virtual void filter_exactly(const ExactPlan& plan, Context& context) = 0;
  // Gives missing pixels as NaN or, with weights, as 0 with a weight of 0 where the rest have 1.
  virtual void mask_missing(const MissingPlan& plan, Context& context) = 0;
  // Takes the filtered pixels and weights, and gives the result, with `nodata` where it is missing.
  virtual void restore_missing(const MissingPlan& plan, Context& context) = 0;
  virtual void rank(const RankPlan& plan, Context& context) = 0;
  virtual void prepare(const PreparePlan& plan, Context& context) = 0;
  virtual void paired(const PairedPlan& plan, Context& context) = 0;
  virtual void cdist(const CdistPlan& plan, Context& context) = 0;
  // The same from centred and rounded rows: on the CPU, or by tensor cores if DeviceInfo has them.
  // `source` has the plan's rows or, under cosine, the 16-bit floats that they were normalised
  // from.
  virtual void cdist_centred(const CdistPlan& /*plan*/, const CdistPlan& /*source*/,
                             Context& /*context*/) {
    fail(HL_ERROR_INTERNAL, "the device has no tensor cores");
  }

  virtual void nearest(const NearestPlan& plan, Context& context) = 0;
  virtual void within(const WithinPlan& plan, Context& context) = 0;
  virtual void arrange(const ArrangePlan& plan, Context& context) = 0;
  virtual void drop_self(const DropSelfPlan& plan, Context& context) = 0;
  // What a shortcut makes of the rows of y, for many searches to share.
  [[nodiscard]] virtual i64 table_bytes(const CdistPlan& data, Shortcut shortcut) const = 0;
  virtual void build_table(const CdistPlan& data, Shortcut shortcut, Address table,
                           Context& context) = 0;

  // How many slices of a gradient would keep the device busy.
  [[nodiscard]] virtual i64 slices_for(const DistanceGradientPlan& plan) const = 0;
  [[nodiscard]] virtual i64 slices_for(const WeightsGradientPlan& plan) const = 0;
  virtual void distance_gradient(const DistanceGradientPlan& plan, Context& context) = 0;
  virtual void weights_gradient(const WeightsGradientPlan& plan, Context& context) = 0;
  virtual void transform_weights_gradient(const WeightsGradientPlan& plan, Context& context) = 0;
  // Adds each pixel of the border to the pixel that it is a copy of.
  virtual void border_adjoint(const BorderAdjointPlan& plan, Context& context) = 0;
  // Fills plan.sizes for Bray-Curtis, for a pairing of kNeighbours.
  virtual void neighbour_cityblocks(const DistanceGradientPlan& plan, Context& context) = 0;
  // A stable sort of int64 keys, which also gives the place that each had.
  virtual void sort(Address keys, i64 count, Address sorted, Address order, Context& context) = 0;

  // Null for the CPU, whose memory is the host's.
  virtual HostTransfers* transfers() { return nullptr; }
};

// Rates are per second.
struct Speed {
  double operations = 0;     // float32 instructions on single elements; for the CPU, on one core
  double double_factor = 2;  // how many times as long a float64 instruction takes
  double memory_bytes = 0;
  double link_bytes = 0;       // to or from the host
  double compile_seconds = 0;  // for each kernel, at its first use

  // Work in float64 is counted as two operations, which is what it takes on the best devices.
  [[nodiscard]] constexpr double operations_in(hl_dtype real) const {
    return real == HL_F64 ? operations * 2 / double_factor : operations;
  }
};

struct DeviceInfo {
  std::string model;
  i64 memory = 0;
  bool is_gpu = false;
  bool has_float64 = true;
  i64 shared_bytes = 0;  // that a group of threads may have
  i64 units = 1;         // multiprocessors
  i64 largest_array = INT64_MAX;
  Speed speed{};
  FilterCosts float_costs{};
  FilterCosts double_costs{};
  bool has_half_products = false;  // on tensor cores
  bool has_double_products = false;
};

// The devices of one kind. Listing them loads the driver, but starts none of them.
struct Inventory {
  std::vector<DeviceInfo> devices;
  std::string problem;  // if there are none: the cause and the remedy
};

namespace cpu {
Inventory discover();
std::unique_ptr<Backend> open(int index);
}  // namespace cpu

namespace cuda {
Inventory discover();
std::unique_ptr<Backend> open(int index);
int owner_of(const void* pointer);
}  // namespace cuda

namespace opencl {
Inventory discover();
std::unique_ptr<Backend> open(int index);
}  // namespace opencl

}  // namespace hl
