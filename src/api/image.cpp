// image.add.
#include "api/bands.hpp"
#include "api/elementwise.hpp"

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

void image_add(const Argument& a, const Argument& b, int alpha, const hl_array* out,
               const hl_options* options) {
  if (alpha < HL_ALPHA_ADD || alpha > HL_ALPHA_FIRST) {
    fail(HL_ERROR_VALUE, "unknown alpha rule ", alpha);
  }
  const Format of_a = format_of(a);
  const Format of_b = format_of(b);
  const Format format = common_format(of_a, of_b);
  if (a.extents[0] != b.extents[0] || a.extents[1] != b.extents[1]) {
    fail(HL_ERROR_VALUE, "the images differ in size: a is ", a.extents[0], " x ", a.extents[1],
         " and b is ", b.extents[0], " x ", b.extents[1], " (height x width)");
  }
  const std::array shape = {a.extents[0], a.extents[1], format.channels()};
  const int ndim = std::max(a.ndim, b.ndim);
  const View result = View::dense(Shape(shape.data(), ndim), format.dtype);
  Call call({a, b, result, {}, "elementwise"}, out, options);
  if (!call.has_work()) return;

  const bool fixes_alpha = format.has_alpha && alpha != HL_ALPHA_ADD;
  const Operation operation = {
      format.dtype == HL_F32 ? Arithmetic::add_clamped : Arithmetic::add_saturated, format.dtype,
      fixes_alpha ? static_cast<int>(format.channels()) : 0, static_cast<hl_alpha>(alpha)};
  const View target = call.target(true);
  // The result, and each input before and after widening.
  const auto bytes = [&](const Box& box) {
    return (of_a == of_b ? 3 : 5) * box.of(result, ndim - 2).dense_bytes();
  };
  in_bands(call, {result.shape().first(2), bytes}, [&](const Box& box) {
    const View wide_a = widened(box.of(a, a.ndim - 2), of_a, format, ndim, call);
    const View wide_b = widened(box.of(b, b.ndim - 2), of_b, format, ndim, call);
    run_elementwise(call, operation, wide_a, wide_b, box.of(target, ndim - 2));
  });
  call.finish();
}

}  // namespace
}  // namespace hl

int hl_image_add(const hl_array* a, const hl_array* b, int alpha, const hl_array* out,
                 const hl_options* options) {
  return hl::entry("image.add", [&] { hl::image_add({a, "a"}, {b, "b"}, alpha, out, options); });
}
