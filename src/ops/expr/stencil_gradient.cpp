// The gradient of stencil. A box of outputs at a time gives a plane of terms for each cell of the
// array. Those of the window are shifted to their pixels, and the others are added up.
#include "backends/evaluation.hpp"
#include "ops/expr/stencil.hpp"
#include "ops/filter/adjoint.hpp"
#include "ops/filter/halo.hpp"
#include "ops/gradient.hpp"

namespace hl {
namespace {

constexpr i64 kMostHostTermsBytes = i64{16} << 20;
constexpr i64 kMostGpuTermsBytes = i64{256} << 20;

class Terms {
 public:
  Terms(const GivenStencil& stencil, std::span<const Argument* const> arrays, int of, hl_dtype real,
        Call& call)
      : stencil_(stencil),
        arrays_(arrays),
        stage_(stencil.unfolded->gradient(of, real)),
        cells_(stencil.unfolded->lengths[of]),
        real_(real),
        call_(call) {}

  // The terms have the cells on their first axis.
  void for_each(const std::function<void(const Box&, const View& terms)>& visit) const {
    const Shape shape = arrays_[0]->shape();
    const i64 most = std::min(call_.device() == kHost ? kMostHostTermsBytes : kMostGpuTermsBytes,
                              call_.context().scratch_left() / 4);
    const auto bytes = [&](const Box& box) { return box.count() * cells_ * size_of(real_); };
    for_each_box(shape, shrunk(Box(shape), bytes, most), [&](const Box& box) {
      const Context::Scope scope(call_.context());
      visit(box, of_box(box));
    });
  }

 private:
  [[nodiscard]] View make(Shape shape) const {
    return temporary(shape, real_, call_.device(), call_.context());
  }

  [[nodiscard]] View input(int array, const Box& box) const {
    const View& given = *arrays_[array];
    if (array == 0) {
      const Box read = with_halo(box, stencil_.window);
      const View padded = make(read.shape());
      copy_with_border(given, read.first, stencil_.window.border, stencil_.window.cval, padded,
                       call_.context());
      return padded.with_axis(box.ndim);
    }
    const auto upstream = array - std::ssize(stencil_.formula.arrays);
    if (upstream < 0) return as_cells(given, box.ndim, call_);
    return call_.input(box.of(stencil_.unfolded->with_cells(upstream, given), 1), given.dtype,
                       Rows::any);
  }

  [[nodiscard]] View of_box(const Box& box) const {
    const View terms = make(View::dense(box.shape(), real_).with_axis(0, cells_).shape());
    std::vector<View> views;
    for (const expr::Origin& origin : stage_->inputs) views.push_back(input(origin.array, box));
    const int inputs = static_cast<int>(views.size());
    views.push_back(terms.moved_to_end(0));
    const Neighbours window = within_halo(stencil_.window);
    Evaluator{call_.backend(), call_.context(), stencil_.formula.source.parameters}.run(
        stage_->program, box.shape(), std::move(views), inputs,
        inputs > 0 && stage_->inputs[0].array == 0 ? &window : nullptr);
    return terms;
  }

  const GivenStencil& stencil_;
  std::span<const Argument* const> arrays_;
  std::shared_ptr<const expr::Stage> stage_;
  i64 cells_;
  hl_dtype real_;
  Call& call_;
};

// `axes` are those of the flipped window.
void add_to_pixels(const Box& box, const View& terms, const Neighbours& window,
                   std::span<const Axis> axes, const View& pixels, Call& call) {
  for (i64 cell = 0; cell < terms.extents[0]; ++cell) {
    View from = terms.sliced(0, cell, 1).without_axis(0), to = pixels;
    for (const auto& [index, taps, before, length] : axes) {
      const i64 start = box.first[index] + window.tap_of(cell, index) - (taps - 1 - before);
      const i64 begin = std::clamp<i64>(start, 0, length);
      const i64 count = std::clamp<i64>(start + box.extents[index], 0, length) - begin;
      from = from.sliced(index, count > 0 ? begin - start : 0, count);
      to = to.sliced(index, begin, count);
    }
    if (to.count() > 0) add_into(to, from, call);
  }
}

void of_image(const Terms& terms, const Neighbours& window, const View& sum, Call& call) {
  std::vector<Axis> axes;
  axes.reserve(sum.ndim);
  for (int index = 0; index < sum.ndim; ++index)
    axes.push_back({index, window.taps[index], window.before[index], sum.extents[index]});
  const auto spread = [&](const std::vector<Axis>& flipped, const hl_array* out,
                          const hl_options* /*options*/) {
    const Argument pixels(out, "out");
    fill(pixels, 0, call.context());
    terms.for_each([&](const Box& box, const View& planes) {
      add_to_pixels(box, planes, window, flipped, pixels, call);
    });
  };
  spread_upstream(std::move(axes), window.border, spread, sum, call);
}

void of_further(const Terms& terms, int ndim, const View& sum, Call& call) {
  const View totals = as_cells(sum, 0, call);
  const View part = temporary(totals.shape(), sum.dtype, sum.device, call.context());
  View column = part;
  while (column.ndim <= ndim) column = column.with_axis(column.ndim);
  fill(totals, 0, call.context());
  terms.for_each([&](const Box& /*box*/, const View& planes) {
    sum_repeats(planes, column, call);
    add_into(totals, part, call);
  });
}

void stencil_gradient(const Argument& image, const GivenStencil& stencil,
                      const hl_array* given_upstreams, int of, const hl_array* out,
                      const hl_options* options) {
  std::vector<const Argument*> arrays = stencil.formula.arrays;
  check_differentiable(of, arrays);
  const std::vector<Argument> upstreams =
      stencil.unfolded->read_upstreams(given_upstreams, image.shape());
  for (const Argument& upstream : upstreams) arrays.push_back(&upstream);
  const auto& readings = stencil.formula.source.readings;
  const hl_dtype real =
      readings[0].dtype == HL_F64 || readings[of].dtype == HL_F64 ? HL_F64 : HL_F32;
  Call call({arrays, {out, View::dense(arrays[of]->shape(), real)}, "gradient"}, options);
  if (!call.has_work()) return;
  const View sum = call.dense_output(real);
  if (image.count() == 0 || readings[of].op == 0) {
    fill(sum, 0, call.context());
  } else if (const Terms terms(stencil, arrays, of, real, call); of == 0) {
    of_image(terms, stencil.window, sum, call);
  } else {
    of_further(terms, image.ndim, sum, call);
  }
  call.finish();
}

}  // namespace
}  // namespace hl

using namespace hl;

int hl_stencil_gradient(const hl_array* image, const hl_formula* formula,
                        const hl_stencil_options* stencil, const hl_array* upstreams, int of,
                        const hl_array* out, const hl_options* options) {
  return entry("stencil", [&] {
    const Argument pixels(image, "image");
    stencil_gradient(pixels, {pixels, formula, stencil}, upstreams, of, out, options);
  });
}
