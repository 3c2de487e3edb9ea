// image.add, blend and composite.
#include "ops/elementwise/engine.hpp"
#include "runtime/streaming/chunks.hpp"

namespace hl {
namespace {

constexpr int kChannelAxis = 2;

struct Format {
  i64 colours;  // 1 or 3
  bool has_alpha;
  hl_dtype dtype;

  [[nodiscard]] i64 channels() const { return colours + (has_alpha ? 1 : 0); }
  [[nodiscard]] double full_scale() const {
    return dtype == HL_U8 ? kHigh<std::uint8_t> : dtype == HL_U16 ? kHigh<std::uint16_t> : 1;
  }
  bool operator==(const Format&) const = default;
};

Format format_of(const Argument& image) {
  const i64 channels = image.ndim == 3 ? image.extents[kChannelAxis] : 1;
  if (image.ndim < 2 || image.ndim > 3 || channels < 1 || channels > 4) {
    fail(HL_ERROR_VALUE, image.name, " must be H x W, or H x W x C with 1 to 4 channels, but has ",
         "shape ", text_of(image.shape()));
  }
  if (image.dtype != HL_U8 && image.dtype != HL_U16 && image.dtype != HL_F32) {
    fail(HL_ERROR_TYPE, image.name, " has dtype ", name_of(image.dtype),
         ", but an image is uint8, uint16, or float32 in [0, 1]");
  }
  return {channels > 2 ? 3 : 1, channels % 2 == 0, image.dtype};
}

Format common_format(const Format& a, const Format& b) {
  return {std::max(a.colours, b.colours), a.has_alpha || b.has_alpha,
          size_of(a.dtype) > size_of(b.dtype) ? a.dtype : b.dtype};
}

// The image in `format`, with `ndim` axes: grey repeats, missing alpha is opaque, depth is scaled.
View widened(const View& image, const Format& own, const Format& format, int ndim, Call& call) {
  const auto with_channels = [](const View& view) {
    return view.ndim == 3 ? view : view.with_axis(kChannelAxis);
  };
  if (own == format) return ndim == 3 ? with_channels(image) : image;

  Context& context = call.context();
  const View from = with_channels(call.input(image, image.dtype, Rows::any));
  const std::array shape = {image.extents[0], image.extents[1], format.channels()};
  const View to = temporary(shape, format.dtype, call.device(), context);
  const double scale = format.full_scale() / own.full_scale();
  const View colours = to.sliced(kChannelAxis, 0, format.colours);
  transfer(from.sliced(kChannelAxis, 0, own.colours).broadcast_to(colours.shape()), colours,
           context, scale);
  if (format.has_alpha) {
    const View alpha = to.sliced(kChannelAxis, format.colours, 1);
    if (own.has_alpha) {
      transfer(from.sliced(kChannelAxis, own.colours, 1), alpha, context, scale);
    } else {
      fill(alpha, format.full_scale(), context);
    }
  }
  return ndim == 3 ? to : to.without_axis(kChannelAxis);
}

// What two images give: one of the second's size, in a format that holds both.
struct Result : View {
  Result(const Argument& a, const Argument& b)
      : of_a(format_of(a)), of_b(format_of(b)), format(common_format(of_a, of_b)) {
    const std::array shape = {b.extents[0], b.extents[1], format.channels()};
    make_dense(Shape(shape.data(), std::max(a.ndim, b.ndim)), format.dtype);
  }

  [[nodiscard]] int alpha_period() const {
    return format.has_alpha ? static_cast<int>(format.channels()) : 0;
  }

  // A chunk holds the result, and each input before and after widening.
  [[nodiscard]] Chunking chunking() const {
    return {shape().first(2), [this](const Box& box) {
              return (of_a == of_b ? 3 : 5) * box.of(*this, ndim - 2).dense_bytes();
            }};
  }

  Format of_a, of_b, format;
};

void mix(const Argument& a, const Argument& b, const Result& result,
         const ElementwiseOperation& operation, const hl_array* out, const hl_options* options) {
  if (a.extents[0] != b.extents[0] || a.extents[1] != b.extents[1]) {
    fail(HL_ERROR_VALUE, "the images differ in size: a is ", a.extents[0], " x ", a.extents[1],
         " and b is ", b.extents[0], " x ", b.extents[1], " (height x width)");
  }
  Call call({{&a, &b}, {out, result}, "elementwise"}, options);
  if (!call.has_work()) return;
  const View target = call.target(true);
  const int ndim = result.ndim;
  in_chunks(call, result.chunking(), [&](const Box& box) {
    const View wide_a = widened(box.of(a, a.ndim - 2), result.of_a, result.format, ndim, call);
    const View wide_b = widened(box.of(b, b.ndim - 2), result.of_b, result.format, ndim, call);
    run_elementwise(call, operation, wide_a, wide_b, box.of(target, ndim - 2));
  });
  call.finish();
}

void add(const Argument& a, const Argument& b, int alpha, const hl_array* out,
         const hl_options* options) {
  check_code(alpha, HL_ALPHA_FIRST, "alpha rule");
  const Result result(a, b);
  mix(a, b, result,
      {result.dtype == HL_F32 ? Arithmetic::add_clamped : Arithmetic::add_saturated, result.dtype,
       alpha == HL_ALPHA_ADD ? 0 : result.alpha_period(), static_cast<hl_alpha>(alpha)},
      out, options);
}

ElementwiseOperation blending(hl_dtype dtype, double t) {
  if (dtype == HL_F32 || t < 0 || t > 1) {
    const Arithmetic formula =
        dtype == HL_F32 ? Arithmetic::blend_clamped : Arithmetic::weighted_sum;
    return {.formula = formula, .real = HL_F32, .weights = {1 - t, t}};
  }
  const double one = dtype == HL_U8 ? 0x1p24 : 0x1p48;  // see blend_levels
  const double of_b = std::round(t * one);
  return {.formula = Arithmetic::blend_levels, .real = dtype, .weights = {one - of_b, of_b}};
}

void blend(const Argument& a, const Argument& b, double t, const hl_array* out,
           const hl_options* options) {
  if (!std::isfinite(t)) fail(HL_ERROR_VALUE, "t is ", t, ", but must be finite");
  const Result result(a, b);
  mix(a, b, result, blending(result.dtype, t), out, options);
}

// Rows and columns from `first` up to `end`.
struct Window {
  i64 first[2];
  i64 end[2];

  [[nodiscard]] bool is_empty() const { return first[0] >= end[0] || first[1] >= end[1]; }
  [[nodiscard]] View of(const View& image) const {
    return image.sliced(0, first[0], end[0] - first[0]).sliced(1, first[1], end[1] - first[1]);
  }
};

void copy_window(const Window& window, const View& from, const View& to, Context& context) {
  if (!window.is_empty() && !same_elements(from, to))
    transfer(window.of(from), window.of(to), context);
}

void copy_around(const Window& hole, const View& from, const View& to, Context& context) {
  const auto [top, left] = hole.first;
  const auto [bottom, right] = hole.end;
  const i64 rows = to.extents[0];
  const i64 columns = to.extents[1];
  for (const Window& side :
       {Window{{0, 0}, {top, columns}}, Window{{top, 0}, {bottom, left}},
        Window{{top, right}, {bottom, columns}}, Window{{bottom, 0}, {rows, columns}}}) {
    copy_window(side, from, to, context);
  }
}

void composite(const Argument& top, const Argument& bottom, const std::array<i64, 2>& offset,
               const hl_array* out, const hl_options* options) {
  const Result result(top, bottom);
  Call call({{&top, &bottom}, {out, result}, "elementwise"}, options);
  if (!call.has_work()) return;
  const View target = call.target();
  const Format& format = result.format;
  const int ndim = result.ndim;
  in_chunks(call, result.chunking(), [&](const Box& box) {
    // What the top covers of this chunk, in the chunk's pixels and in the top's.
    Window covered = {};
    Window covering = {};
    for (int axis = 0; axis < 2; ++axis) {
      const i64 start =
          std::clamp(offset[axis], -top.extents[axis], bottom.extents[axis]) - box.first[axis];
      covered.first[axis] = std::clamp<i64>(start, 0, box.extents[axis]);
      covered.end[axis] = std::clamp<i64>(start + top.extents[axis], 0, box.extents[axis]);
      covering.first[axis] = covered.first[axis] - start;
      covering.end[axis] = covered.end[axis] - start;
    }
    const auto take = [&](const View& image, const Format& own) {
      return call.input(widened(image, own, format, ndim, call), format.dtype, Rows::any);
    };
    const View below = take(box.of(bottom, bottom.ndim - 2), result.of_b);
    const View above = covered.is_empty() ? below : take(covering.of(top), result.of_a);
    const View to = call.output(box.of(target, ndim - 2), Rows::dense, above, below, true);
    copy_around(covered, below, to, call.context());
    if (covered.is_empty()) return;
    if (format.has_alpha) {
      const Arithmetic over =
          format.dtype == HL_F32 ? Arithmetic::over_floats : Arithmetic::over_levels;
      run_elementwise(call, {over, format.dtype, result.alpha_period()}, above, covered.of(below),
                      covered.of(to));
    } else {
      copy_window({{0, 0}, {above.extents[0], above.extents[1]}}, above, covered.of(to),
                  call.context());
    }
  });
  call.finish();
}

}  // namespace
}  // namespace hl

using namespace hl;

int hl_image_add(const hl_array* a, const hl_array* b, int alpha, const hl_array* out,
                 const hl_options* options) {
  return entry("image.add", [&] { add({a, "a"}, {b, "b"}, alpha, out, options); });
}

int hl_image_blend(const hl_array* a, const hl_array* b, double t, const hl_array* out,
                   const hl_options* options) {
  return entry("image.blend", [&] { blend({a, "a"}, {b, "b"}, t, out, options); });
}

int hl_image_composite(const hl_array* top, const hl_array* bottom, int64_t row, int64_t column,
                       const hl_array* out, const hl_options* options) {
  return entry("image.composite", [&] {
    composite({top, "top"}, {bottom, "bottom"}, {row, column}, out, options);
  });
}
