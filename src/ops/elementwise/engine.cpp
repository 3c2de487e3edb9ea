#include "ops/elementwise/engine.hpp"

#include <numeric>

#include "core/strided_loop.hpp"

namespace hl {
namespace {

using Operands = std::array<View, kOperands>;

// Rows that start at multiples of this many elements get a GPU's wide loads, and whole sectors.
constexpr i64 kAlignedElements = 32;
// Rows this long keep a GPU's threads from spending their time on index arithmetic.
constexpr i64 kLongRow = 2048;
constexpr i64 kJoinedRow = 16384;
// Joining rows takes two more launches, and a copy that should be small beside the job.
constexpr i64 kLeastJoinedElements = i64{1} << 20;
constexpr i64 kLeastJoinedRows = 16;

void launch(Call& call, const ElementwiseOperation& operation, const Runs& runs, const View& a,
            const View& b, const View& out) {
  call.backend().elementwise(
      {a.address, b.address, out.address, runs, {a.dtype, b.dtype, out.dtype}, operation},
      call.context());
}

void launch_all(Call& call, const ElementwiseOperation& operation, const Operands& views) {
  for_each_runs(views, [&](const Runs& runs, const Operands& part) {
    launch(call, operation, runs, part[0], part[1], part[2]);
  });
}

// How many rows to take as one, where a single row is broadcast over a dense matrix; else 1.
i64 rows_to_join(Call& call, const Operands& views) {
  const View& out = views[2];
  if (out.on_host() || out.ndim != 2 || out.count() < kLeastJoinedElements) return 1;
  const auto suits = [](const View& view) { return view.is_dense() || view.strides[0] == 0; };
  const i64 length = out.extents[1];
  if (length >= kLongRow && length % kAlignedElements == 0) return 1;
  const i64 joined =
      round_up(ceil_div(kJoinedRow, length), kAlignedElements / std::gcd(length, kAlignedElements));
  const bool repays = out.extents[0] >= kLeastJoinedRows * joined &&
                      kLeastJoinedRows * joined * length <= call.context().scratch_left();
  return repays && std::ranges::all_of(views, suits) ? joined : 1;
}

// Repeats the row that broadcasts, and so makes rows that are long and aligned.
void launch_joined(Call& call, const ElementwiseOperation& operation, const Operands& views,
                   i64 joined) {
  const Context::Scope scope(call.context());
  const i64 rows = views[2].extents[0];
  const std::array shape = {rows / joined, joined * views[2].extents[1]};
  Operands most;
  Operands rest;
  for (int k = 0; k < kOperands; ++k) {
    const View& view = views[k];
    most[k] = View::dense(shape, view.dtype, view.device, view.address);
    if (view.strides[0] == 0) {
      most[k].address =
          copy_of(view.sliced(0, 0, joined), view.dtype, view.device, call.context()).address;
      most[k].strides[0] = 0;
    }
    rest[k] = view.sliced(0, rows - rows % joined, rows % joined);
  }
  launch_all(call, operation, most);
  if (rows % joined != 0) launch_all(call, operation, rest);
}

}  // namespace

void run_elementwise(Call& call, const ElementwiseOperation& operation, const View& a,
                     const View& b, const View& out) {
  // The usual case is one dense run. Coalescing the axes would take most of a small call's time.
  const i64 count = out.count();
  const auto is_one_run = [&](const View& view) {
    return view.device == call.device() && view.dtype == out.dtype && view.count() == count &&
           view.is_dense() && view.is_aligned();
  };
  if (is_one_run(a) && is_one_run(b) && is_one_run(out) && !may_overlap(out, a) &&
      !may_overlap(out, b)) {
    return launch(call, operation, one_run(count, out.dtype), a, b, out);
  }
  const auto prepare = [&](const View& view) {
    return call.input(view, view.dtype, Rows::dense_or_repeated).broadcast_to(out.shape());
  };
  Operands views = {prepare(a), prepare(b), View()};
  views[2] = call.output(out, Rows::dense, views[0], views[1], true);
  coalesce(views);
  const i64 joined = rows_to_join(call, views);
  joined > 1 ? launch_joined(call, operation, views, joined) : launch_all(call, operation, views);
}

}  // namespace hl
