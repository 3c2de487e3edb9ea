#include "ops/filter/rank_passes.hpp"

#include "core/strided_loop.hpp"
#include "runtime/devices.hpp"

namespace hl {
namespace {

// A side that is too long for a back end is taken in cells of this many pixels.
constexpr i64 kCell = 64;

void run_pass(const Ranking& ranking, const Pass& pass, const View& image, const View& out,
              Call& call) {
  const hl_dtype dtype = image.dtype;
  RankPlan plan = {};
  plan.shape = shape_of(pass, ranking.border);
  plan.footprint = ranking.footprint;
  plan.count = plan.footprint.empty() ? pass.down.taps * pass.across.taps : ranking.count;
  plan.percentile = ranking.percentile;
  plan.omits = ranking.missing.omits;
  plan.cval = bits_of(is_float(dtype) ? ranking.cval : std::trunc(ranking.cval), dtype);
  if (!std::isnan(ranking.missing.nodata)) plan.nodata = bits_of(ranking.missing.nodata, dtype);
  for_each_loop(std::array{as_planes(image, pass), as_planes(out, pass)},
                pass.outer.empty() ? 2 : 3, [&](const StridedLoop& loop, const auto& part) {
                  plan.image = part[0].address;
                  plan.out = part[1].address;
                  set_arrays(plan.shape, loop, part[0], part[1], !pass.outer.empty());
                  call.backend().rank(plan, call.context());
                });
}

bool fits(const Pass& pass, hl_dtype dtype, const Call& call) {
  return pass.outer.empty() &&
         is_one_pass(pass.down.taps, pass.across.taps, dtype, call.device() == kHost,
                     info_of(call.device()).shared_bytes);
}

// The minimum of a box is that along each of its axes in turn.
class BoxPasses {
 public:
  BoxPasses(const Ranking& ranking, Call& call) : ranking_(ranking), call_(call) {}

  // The axes are in rising order. The innermost two go first, and together if they can.
  void run(std::span<const Axis> axes, const View& image, const View& out) const {
    const Context::Scope scope(call_.context());
    const bool takes_two =
        axes.size() > 1 && fits(pass_along(axes.last(2), image.shape()), image.dtype, call_);
    const Pass pass = pass_along(axes.last(takes_two ? 2 : 1), image.shape());
    const std::span rest = axes.first(axes.size() - (takes_two ? 2 : 1));
    const View to = rest.empty() ? out : temporary_for(pass, image);
    fits(pass, image.dtype, call_) ? run_pass(ranking_, pass, image, to, call_)
                                   : run_long(axes.back(), image, to);
    if (!rest.empty()) run(rest, to, out);
  }

 private:
  [[nodiscard]] View temporary_for(const Pass& pass, const View& image) const {
    return temporary(result_of(pass, image, image.dtype).shape(), image.dtype, call_.device(),
                     call_.context());
  }

  // First come the minima of a cell from each pixel on. Those that are a cell apart are then a
  // column of a narrow matrix, and a last pass takes what is left over.
  void run_long(const Axis& axis, const View& image, const View& out) const {
    const Context::Scope scope(call_.context());
    const i64 cells = axis.taps / kCell, rest = axis.taps % kCell + 1;
    const i64 rows = ceil_div(axis.outputs + rest - 1, kCell);
    const auto along = [&](i64 taps, i64 before, i64 outputs) {
      return std::array{Axis{axis.index, taps, before, outputs}};
    };
    const auto matrix = [&](const View& view) {
      const i64 outer = count_of(view.shape().first(axis.index));
      const i64 height = view.extents[axis.index] / kCell;
      return View::dense(std::array{outer, height, view.count() / outer / height}, view.dtype,
                         view.device, view.address);
    };
    const auto first = along(kCell, axis.before, (rows + cells - 1) * kCell);
    const View short_runs = temporary_for(pass_along(first, image.shape()), image);
    const View long_runs =
        temporary_for(pass_along(along(1, 0, rows * kCell), image.shape()), image);
    run(first, image, short_runs);
    run(std::array{Axis{1, cells, 0, rows}}, matrix(short_runs), matrix(long_runs));
    run(along(rest, 0, axis.outputs), long_runs, out);
  }

  const Ranking& ranking_;
  Call& call_;
};

}  // namespace

Pass pass_along(std::span<const Axis> axes, Shape image) {
  const bool is_line = axes.size() == 1;
  const auto [down, across] = is_line ? plane_axes(axes.back(), {}, image)
                                      : plane_axes(axes[axes.size() - 2], axes.back(), image);
  return {down, across, nullptr, 0, {axes.begin(), axes.end() - (is_line ? 1 : 2)}};
}

i64 temporaries_of(const Ranking& ranking, const Pass& pass, hl_dtype dtype, const Call& call) {
  return !ranking.footprint.empty() || fits(pass, dtype, call) ? 0 : std::ssize(pass.outer) + 3;
}

void run_ranking(const Ranking& ranking, const Pass& pass, const View& image, const View& out,
                 Call& call) {
  if (!ranking.footprint.empty() || fits(pass, image.dtype, call))
    return run_pass(ranking, pass, image, out, call);
  std::vector<Axis> axes;
  for_each_axis(pass, [&](const Axis& axis) {
    if (axis.taps > 1) axes.push_back(axis);
  });
  std::ranges::sort(axes, {}, &Axis::index);
  BoxPasses(ranking, call).run(axes, image, out);
}

}  // namespace hl
