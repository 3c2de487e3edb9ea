// The rank filters: their arguments, footprints and missing values.
#include "ops/filter/lines.hpp"
#include "ops/filter/missing.hpp"
#include "ops/filter/parts.hpp"
#include "ops/filter/rank_passes.hpp"

namespace hl {
namespace {

// Of a footprint's box. Kernels count the pixels of a tile, which is several times as large, in
// ints.
constexpr i64 kMostTaps = i64{1} << 24;

double read_percentile(double percentile) {
  if (!(percentile >= -100 && percentile <= 100))
    fail(HL_ERROR_VALUE, "percentile must be from -100 to 100, but is ", percentile);
  return percentile < 0 ? percentile + 100 : percentile;
}

// In the order of the options, and of the footprint's axes.
std::vector<Axis> read_axes(const View& image, const View* footprint, const hl_rank_options& rank) {
  constexpr std::int32_t kAll[HL_MAX_DIMS] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  const std::vector<int> indices =
      footprint != nullptr && rank.num_axes == 0 && footprint->ndim == image.ndim
          ? read_line_axes(image, image.ndim, kAll)
          : read_line_axes(image, rank.num_axes, rank.axes);
  if (footprint != nullptr && footprint->ndim != std::ssize(indices)) {
    fail(HL_ERROR_VALUE, "footprint has shape ", text_of(footprint->shape()), ", for ",
         indices.size(), " filtered axes");
  }
  if (footprint != nullptr && footprint->count() == 0)
    fail(HL_ERROR_VALUE, "footprint is empty: its shape is ", text_of(footprint->shape()));
  std::vector<Axis> axes;
  for (int k = 0; k < std::ssize(indices); ++k) {
    const i64 size = footprint != nullptr ? footprint->extents[k] : rank.length[k];
    axes.push_back(
        {indices[k], size, taps_before(size, rank.origin[k]), image.extents[indices[k]]});
  }
  return axes;
}

// The box's taps, or more than kMostTaps.
i64 taps_in(std::span<const Axis> axes) {
  i64 taps = 1;
  for (const Axis& axis : axes)
    taps = std::min(taps * std::min(axis.taps, kMostTaps + 1), kMostTaps + 1);
  return taps;
}

void check_size(std::span<const Axis> axes) {
  const auto long_axes = std::ranges::count_if(axes, [](const Axis& it) { return it.taps > 1; });
  if (long_axes > 3) {
    fail(HL_ERROR_VALUE, "the footprint extends along ", long_axes,
         " axes, but only the box of a minimum or maximum may extend along more than 3");
  }
  if (taps_in(axes) > kMostTaps) {
    fail(HL_ERROR_VALUE, "the footprint spans more than 2^24 pixels, which only the box of a ",
         "minimum or maximum may");
  }
}

// The axes that the filter extends along, as kernels take them. A box's minimum meets no other
// pixel beyond twice the image's length.
Pass pass_over(std::vector<Axis> axes, const View& image, bool is_extreme_box) {
  if (is_extreme_box) {
    for (Axis& axis : axes) {
      const i64 after = std::min(axis.taps - 1 - axis.before, 2 * axis.outputs);
      axis.before = std::min(axis.before, 2 * axis.outputs);
      axis.taps = axis.before + 1 + after;
    }
  }
  std::erase_if(axes, [](const Axis& it) { return it.taps == 1; });
  if (axes.empty()) axes.push_back({image.ndim - 1, 1, 0, image.last_extent()});
  std::ranges::sort(axes, {}, &Axis::index);
  return pass_along(axes, image.shape());
}

// The footprint's bytes, in the order of the pass's axes.
std::vector<std::uint8_t> arranged(const View& footprint, std::span<const Axis> axes,
                                   const Pass& pass, Context& context) {
  View from = footprint;
  from.ndim = 0;
  for_each_axis(pass, [&](const Axis& axis) {
    const auto place = std::ranges::find(axes, axis.index, &Axis::index) - axes.begin();
    from.extents[from.ndim] = axis.taps;
    from.strides[from.ndim++] = axis.taps > 1 ? footprint.strides[place] : 0;
  });
  std::vector<std::uint8_t> bytes(from.count());
  transfer(from, View::dense(from.shape(), HL_BOOL, kHost, {bytes.data()}), context);
  return bytes;
}

bool has_own_pixel(const Ranking& ranking, const Pass& pass) {
  i64 tap = 0;
  for_each_axis(pass, [&](const Axis& axis) { tap = tap * axis.taps + axis.before; });
  return ranking.footprint.empty() || ranking.footprint[tap] != 0;
}

// Integers have no NaN, so a border of NaN needs another way. Returns the dtype to filter in.
hl_dtype settle_border(Ranking& ranking, const Pass& pass, hl_dtype dtype) {
  if (!std::isnan(ranking.cval) || is_float(dtype)) return dtype;
  if (!std::isnan(ranking.missing.nodata)) {
    ranking.cval = ranking.missing.nodata;
    return dtype;
  }
  if (!ranking.missing.omits || !has_own_pixel(ranking, pass)) {
    fail(HL_ERROR_VALUE, "cval is NaN, which would leave outputs of dtype ", name_of(dtype),
         " missing; give nodata", ranking.missing.omits ? "" : ", or nan_policy 'omit'");
  }
  if (ranking.is_extreme()) {
    ranking.cval = ranking.percentile == 0 ? HUGE_VAL : -HUGE_VAL;
    return dtype;
  }
  if (size_of(dtype) == 8)
    fail(HL_ERROR_VALUE, "cval is NaN, which needs nodata for an image of dtype ", name_of(dtype));
  return fits_float32(dtype) ? HL_F32 : HL_F64;
}

Cost cost_of(const Ranking& ranking, const Pass& pass, const View& image) {
  const auto count = static_cast<double>(ranking.count);
  const double edge = count / static_cast<double>(std::max(pass.down.taps, pass.across.taps));
  const double each = ranking.footprint.empty() ? 30
                      : ranking.is_extreme()    ? 30 + 3 * edge
                                                : std::min(10 + 6 * count, 2000 + 50 * edge);
  Cost cost = {each * static_cast<double>(image.count() * size_of(image.dtype)) / 4};
  cost.add_to_kernels(HL_METHOD_FFT + 1, ranking.is_extreme(), std::min<i64>(ranking.count, 100),
                      size_of(image.dtype) / 8);
  return cost;
}

// A rank at either end is a minimum or a maximum, unless missing pixels may move it.
void settle_rank(Ranking& ranking) {
  const i64 rank = rank_among(ranking.count, ranking.percentile);
  if (ranking.count == 1 || (!ranking.missing.omits && (rank == 0 || rank == ranking.count - 1)))
    ranking.percentile = rank == 0 ? 0 : 100;
}

void filter(const Argument& image, double percentile, const Argument* footprint,
            const hl_rank_options& rank, const hl_array* out, const hl_options* options) {
  check_code(rank.border, HL_BORDER_WRAP, "border");
  Ranking ranking = {read_percentile(percentile), rank.border,
                     rank.border == HL_BORDER_CONSTANT ? rank.cval : 0,
                     read_missing(rank.nan_policy, rank.has_nodata, rank.nodata)};
  check_result_holds(ranking.missing, image.dtype);
  const std::vector<Axis> axes = read_axes(image, footprint, rank);
  ranking.count = taps_in(axes);
  if (footprint != nullptr || !ranking.is_extreme()) check_size(axes);
  if (footprint != nullptr) {
    Context context(read_options(options), true);
    ranking.footprint = arranged(*footprint, axes, pass_over(axes, image, false), context);
    ranking.count = std::ssize(ranking.footprint) - std::ranges::count(ranking.footprint, 0);
    if (ranking.count == 0) fail(HL_ERROR_VALUE, "footprint holds only zeros");
  }
  settle_rank(ranking);
  const bool is_box = ranking.count == taps_in(axes);
  if (is_box) ranking.footprint.assign(ranking.is_extreme() ? 0 : ranking.count, 1);
  const Filtering filtering = {image,
                               nullptr,
                               {pass_over(axes, image, ranking.footprint.empty())},
                               rank.border,
                               HL_METHOD_AUTO};
  const hl_dtype dtype = settle_border(ranking, filtering.passes.front(), image.dtype);

  const View result = View::dense(image.shape(), image.dtype);
  Call call({{&image, footprint},
             {out, result},
             ranking.is_extreme() ? "running extreme" : "selection",
             cost_of(ranking, filtering.passes.front(), image)},
            options);
  if (!call.has_work()) return;
  call.run([&] {
    const i64 temporaries = (dtype != image.dtype ? 2 : 0) +
                            temporaries_of(ranking, filtering.passes.front(), dtype, call);
    in_parts(filtering, temporaries * size_of(dtype), call, [&](const FilterPart& part) {
      if (dtype == image.dtype)
        return run_ranking(ranking, part.passes.front(), part.image, part.out, call);
      const View wide = temporary(part.out.shape(), dtype, call.device(), call.context());
      run_ranking(ranking, part.passes.front(), call.dense_input(part.image, dtype), wide, call);
      transfer(wide, part.out, call.context());
    });
  });
}

int filter_as(const char* name, const hl_array* image, double percentile, const hl_array* footprint,
              const hl_rank_options* rank, const hl_array* out, const hl_options* options) {
  return entry(name, [&] {
    const Argument pixels(image, "image");
    std::optional<Argument> taps;
    if (footprint != nullptr) taps.emplace(footprint, "footprint");
    filter(pixels, percentile, taps ? &*taps : nullptr, read_sized(rank, "rank"), out, options);
  });
}

}  // namespace
}  // namespace hl

using namespace hl;

void hl_rank_options_init(hl_rank_options* rank, size_t size) { init_sized(rank, size); }

int hl_percentile_filter(const hl_array* image, double percentile, const hl_array* footprint,
                         const hl_rank_options* rank, const hl_array* out,
                         const hl_options* options) {
  return filter_as("percentile_filter", image, percentile, footprint, rank, out, options);
}

int hl_median_filter(const hl_array* image, const hl_array* footprint, const hl_rank_options* rank,
                     const hl_array* out, const hl_options* options) {
  return filter_as("median_filter", image, 50, footprint, rank, out, options);
}

int hl_minimum_filter(const hl_array* image, const hl_array* footprint, const hl_rank_options* rank,
                      const hl_array* out, const hl_options* options) {
  return filter_as("minimum_filter", image, 0, footprint, rank, out, options);
}

int hl_maximum_filter(const hl_array* image, const hl_array* footprint, const hl_rank_options* rank,
                      const hl_array* out, const hl_options* options) {
  return filter_as("maximum_filter", image, 100, footprint, rank, out, options);
}
