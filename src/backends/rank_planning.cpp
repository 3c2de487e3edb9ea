#include "backends/rank_planning.hpp"

#include <bit>

namespace hl {
namespace {

using u64 = std::uint64_t;

bool has_tap(const RankPlan& plan, const Triple& at) {
  const Triple taps = taps_of(plan.shape);
  for (int axis = 0; axis < 3; ++axis) {
    if (at[axis] < 0 || at[axis] >= taps[axis]) return false;
  }
  return plan.footprint[(at[0] * taps[1] + at[1]) * taps[2] + at[2]] != 0;
}

template <class Visit>
void for_each_tap(const RankPlan& plan, const Triple& strides, const Visit& visit) {
  const Triple taps = taps_of(plan.shape);
  const std::uint8_t* cell = plan.footprint.data();
  for (i64 z = 0; z < taps[0]; ++z) {
    for (i64 y = 0; y < taps[1]; ++y) {
      for (i64 x = 0; x < taps[2]; ++x) {
        if (*cell++ != 0)
          visit(Triple{z, y, x},
                static_cast<int>(z * strides[0] + y * strides[1] + x * strides[2]));
      }
    }
  }
}

}  // namespace

Keying keying_for(const RankPlan& plan, i64 key_bytes, bool is_signed) {
  const hl_dtype dtype = plan.dtype();
  const i64 padding = 8 * (key_bytes - size_of(dtype));
  const u64 sign = u64{1} << (8 * key_bytes - 1);
  const u64 all = 2 * sign - 1;
  const u64 magnitude = is_float(dtype) ? sign - 1 : 0;
  const u64 bias = is_float(dtype) || kind_of(dtype) == 'i' ? sign : 0;
  const u64 infinity = bits_of(HUGE_VAL, dtype);
  // NaN lies at both ends of a float's order. This many keys take those at the top round to 0.
  const u64 nans = is_float(dtype) ? sign - 1 - (infinity << padding) : 0;
  const bool descends = plan.percentile == 100;
  const u64 shift = nans + (descends ? ~bias : bias);
  const auto key_of = [&](u64 bits) {
    const u64 ordered = bits ^ ((bits & sign) != 0 ? magnitude : 0);
    return ((descends ? 0 - ordered : ordered) + shift) & all;
  };

  const u64 nodata = plan.nodata.value_or(0) << padding;
  const bool is_zero = is_float(dtype) && (nodata & magnitude) == 0;
  const u64 hole_width = !plan.nodata ? 0 : is_zero ? 2 : 1;
  const u64 hole = std::min(key_of(nodata), key_of(is_zero ? nodata ^ sign : nodata));
  const u64 valid = 2 * nans + hole_width;
  const u64 quiet_nan = (infinity | infinity >> 1) << padding;
  const u64 lift = (plan.omits && plan.is_extreme() ? valid : 0) + (is_signed ? sign : 0);
  return same_bits<Keying>(std::to_array<u64>(
      {magnitude, descends ? ~u64{0} : 0, shift - lift, lift, hole, hole_width, valid,
       plan.nodata ? 0 : key_of(quiet_nan), nodata, plan.cval << padding}));
}

int built_in_for(const RankPlan& plan, int patch_columns) {
  const FilterShape& shape = plan.shape;
  if (!plan.is_box() || (!plan.is_extreme() && plan.rank() != plan.count / 2)) return -1;
  const auto* found = std::ranges::find_if(kBuiltIns, [&](const BuiltIn& it) {
    return it.kind == (plan.is_extreme() ? BuiltIn::kMinimum : BuiltIn::kMedian) &&
           it.patch_columns == patch_columns &&
           taps_of(shape) == Triple{it.layers, it.side, it.side};
  });
  return found == kBuiltIns.end() ? -1 : static_cast<int>(found - kBuiltIns.begin());
}

Triple window_of(const FilterShape& shape, const Triple& outputs) {
  const Triple taps = taps_of(shape);
  return {outputs[0] + taps[0] - 1, outputs[1] + taps[1] - 1, outputs[2] + taps[2] - 1};
}

i64 roomy_window(const FilterShape& shape) {
  i64 pixels = 1;
  for (const i64 taps : taps_of(shape)) pixels *= taps > 1 ? 3 * taps : 1;
  return pixels;
}

// The halo is the least share of a window whose sides are in proportion to the halo's.
Triple tile_within(const FilterShape& shape, i64 pixels) {
  const Triple taps = taps_of(shape), outputs = outputs_of(shape);
  // An axis with no halo grows late, except that rows are to be long enough for wide loads.
  constexpr std::array kLeastShares = {1e-6, 1e-3, 2.0};
  const auto tile_at = [&](double scale) {
    Triple tile;
    for (int axis = 0; axis < 3; ++axis) {
      const double share = std::max(static_cast<double>(taps[axis] - 1), kLeastShares[axis]);
      tile[axis] = static_cast<i64>(
          std::clamp(scale * share, 1.0, static_cast<double>(std::min(outputs[axis], pixels))));
    }
    return tile;
  };
  const auto fits = [&](const Triple& window) {
    return window[0] * window[1] <= pixels / window[2];
  };
  double low = -30, high = 60;
  while (high - low > 1e-3) {
    const double middle = (low + high) / 2;
    (fits(window_of(shape, tile_at(std::exp2(middle)))) ? low : high) = middle;
  }
  Triple tile = tile_at(std::exp2(low));
  for (int axis = 0; axis < 3; ++axis)
    tile[axis] = ceil_div(outputs[axis], ceil_div(outputs[axis], tile[axis]));
  return tile;
}

std::vector<int> offsets_of(const RankPlan& plan, const Triple& strides) {
  std::vector<int> offsets;
  offsets.reserve(plan.count);
  for_each_tap(plan, strides, [&](const Triple&, int offset) { offsets.push_back(offset); });
  return offsets;
}

Edges edges_of(const RankPlan& plan, int axis, const Triple& strides) {
  Edges edges;
  for_each_tap(plan, strides, [&](Triple at, int offset) {
    at[axis] -= 1;
    if (!has_tap(plan, at)) edges.first.push_back(offset);
    at[axis] += 2;
    if (!has_tap(plan, at)) edges.last.push_back(offset);
  });
  return edges;
}

std::vector<Run> runs_of(const RankPlan& plan, const Triple& first, const Triple& size) {
  std::vector<Run> runs;
  for (i64 line = 0; line < size[0] * size[2]; ++line) {
    const i64 z = line / size[2], x = line % size[2];
    for (i64 y = 0, length = 0; y <= size[1]; ++y) {
      if (y < size[1] && has_tap(plan, {first[0] + z, first[1] + y, first[2] + x})) {
        ++length;
      } else if (length > 0) {
        const int level = static_cast<int>(std::bit_width(static_cast<u64>(length))) - 1;
        runs.push_back({level, {z, y - length, x}});
        if (length > i64{1} << level) runs.push_back({level, {z, y - (i64{1} << level), x}});
        length = 0;
      }
    }
  }
  std::ranges::stable_sort(runs, {}, &Run::level);
  return runs;
}

}  // namespace hl
