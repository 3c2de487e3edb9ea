// The CPU back end. Its kernels are compiled for several instruction sets.
#pragma once

#include <algorithm>

#include "backends/backend.hpp"
#include "core/thread_pool.hpp"

namespace hl::cpu {

// Enough tasks for a gradient on any machine. The thread count must not decide its slices.
constexpr i64 kEnoughTasks = 128;

class CpuBackend final : public Backend {
 public:
  void* allocate(i64 bytes, Stream stream) override;
  void release(void* memory, Stream stream) override;
  void synchronize(Stream /*stream*/) override {}
  void order(Stream /*waiter*/, Stream /*producer*/) override {}

  void copy(const CopyPlan& plan, Context& context) override;
  void transpose(const TransposePlan& plan, Context& context) override;
  void copy_where(const MaskedCopyPlan& plan, Context& context) override;
  void elementwise(const ElementwisePlan& plan, Context& context) override;
  void map(const MapPlan& plan, Context& context) override;
  void reduce(const ReducePlan& plan, Context& context) override;
  void filter(const FilterPlan& plan, Context& context) override;
  void average_cells(const BoxPlan& plan, Context& context) override;
  void average_boxes(const BoxPlan& plan, Context& context) override;
  void filter_exactly(const ExactPlan& plan, Context& context) override;
  void mask_missing(const MissingPlan& plan, Context& context) override;
  void restore_missing(const MissingPlan& plan, Context& context) override;
  void rank(const RankPlan& plan, Context& context) override;
  void prepare(const PreparePlan& plan, Context& context) override;
  void paired(const PairedPlan& plan, Context& context) override;
  void cdist(const CdistPlan& plan, Context& context) override;
  void cdist_centred(const CdistPlan& plan, const CdistPlan& source, Context& context) override;
  void nearest(const NearestPlan& plan, Context& context) override;
  void within(const WithinPlan& plan, Context& context) override;
  void arrange(const ArrangePlan& plan, Context& context) override;
  void drop_self(const DropSelfPlan& plan, Context& context) override;
  [[nodiscard]] i64 table_bytes(const CdistPlan& data, Shortcut shortcut) const override;
  void build_table(const CdistPlan& data, Shortcut shortcut, Address table,
                   Context& context) override;
  [[nodiscard]] i64 slices_for(const DistanceGradientPlan& plan) const override;
  [[nodiscard]] i64 slices_for(const WeightsGradientPlan& plan) const override;
  void distance_gradient(const DistanceGradientPlan& plan, Context& context) override;
  void weights_gradient(const WeightsGradientPlan& plan, Context& context) override;
  void transform_weights_gradient(const WeightsGradientPlan& plan, Context& context) override;
  void border_adjoint(const BorderAdjointPlan& plan, Context& context) override;
  void neighbour_cityblocks(const DistanceGradientPlan& plan, Context& context) override;
  void sort(Address keys, i64 count, Address sorted, Address order, Context& context) override;
};

// Between `count` stored elements that lie `step` bytes apart, and dense floats or doubles.
void load_run(hl_dtype dtype, const std::byte* from, i64 step, i64 count, float* to);
void load_run(hl_dtype dtype, const std::byte* from, i64 step, i64 count, double* to);
void store_run(const float* from, i64 count, hl_dtype dtype, std::byte* to, i64 step);
void store_run(const double* from, i64 count, hl_dtype dtype, std::byte* to, i64 step);

// Copies past the cache, which saves reading the target first. hwy::FlushStream must follow.
void stream_run(const std::byte* from, std::byte* to, i64 bytes);

// Calls body(offsets, count) on all threads, for pieces that cover the runs. Long runs are cut at
// multiples of 64 elements, and short ones are grouped.
template <class Body>
void for_each_piece(const Runs& runs, i64 element_bytes, Context& context, const Body& body) {
  constexpr i64 kTaskBytes = i64{64} << 10;
  const i64 piece = kTaskBytes / element_bytes;
  const i64 pieces = ceil_div(runs.length, piece);
  const i64 group = std::max<i64>(piece / runs.length, 1);
  const double bytes = static_cast<double>(runs.loop.count * runs.length * element_bytes);
  parallel_for(context, ceil_div(runs.loop.count, group) * pieces, 2 * bytes, [&](i64 task) {
    const i64 first = task % pieces * piece;
    const i64 first_run = task / pieces * group;
    for (i64 run = first_run; run < std::min(first_run + group, runs.loop.count); ++run) {
      Offsets offsets = offsets_at(&runs.loop, run);
      for (int k = 0; k < kOperands; ++k) offsets.of[k] += first * runs.step[k];
      body(offsets, std::min(piece, runs.length - first));
    }
  });
}

}  // namespace hl::cpu
