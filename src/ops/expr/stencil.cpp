// stencil.
#include "ops/expr/stencil.hpp"

#include "ops/filter/flatten.hpp"
#include "ops/filter/halo.hpp"
#include "ops/filter/lines.hpp"

namespace hl {
namespace {

constexpr i64 kMostWindowCells = 4096;
// A chunk is at least this many windows long, so that its halo is a small part of it.
constexpr i64 kLeastChunkInWindows = 4;

Neighbours read_window(const View& image, const hl_stencil_options& stencil) {
  check_code(stencil.border, HL_BORDER_WRAP, "border");
  const std::vector<int> axes = read_line_axes(image, stencil.num_axes, stencil.axes);
  Neighbours window = {{}, {}, {}, stencil.border, stencil.cval};
  window.taps.fill(1);
  window.cell_steps.fill(1);
  i64 cells = 1;
  for (auto k = std::ssize(axes) - 1; k >= 0; --k) {
    window.before[axes[k]] = taps_before(stencil.length[k], stencil.origin[k]);
    window.taps[axes[k]] = stencil.length[k];
    window.cell_steps[axes[k]] = cells;
    if (stencil.length[k] > kMostWindowCells / cells)
      fail(HL_ERROR_VALUE, "the window has more than ", kMostWindowCells, " pixels");
    cells *= stencil.length[k];
  }
  return window;
}

class Stencil {
 public:
  Stencil(const GivenFormula& formula, const Unfolded& unfolded, const Neighbours& window,
          const AxisOrder& order, Call& call)
      : call_(call), window_(window) {
    const View& given = *formula.arrays[0];
    image_ = in_order(given, given.ndim, order);
    for (int axis = 0; axis < given.ndim; ++axis) {
      window_.taps[axis] = window.taps[order[axis]];
      window_.before[axis] = window.before[order[axis]];
      window_.cell_steps[axis] = window.cell_steps[order[axis]];
      least_[axis] = kLeastChunkInWindows * window_.taps[axis];
      const i64 reach =
          std::max(window_.before[axis], window_.taps[axis] - 1 - window_.before[axis]);
      is_padded_ = is_padded_ || reach >= image_.extents[axis];
    }
    is_padded_ = is_padded_ || call.is_chunked();
    const hl_dtype real = formula.source.readings[0].dtype;
    const bool has_cval = is_padded_ && window.border == HL_BORDER_CONSTANT;
    holder_ = has_cval && real != hl_dtype{} && !holds_border(given.dtype, window.cval)
                  ? real
                  : given.dtype;
    for (const expr::Origin& origin : unfolded.stage.inputs) {
      if (origin.array > 0)
        further_.push_back(as_cells(*formula.arrays[origin.array], given.ndim, call));
    }
    reads_window_ = further_.size() < unfolded.stage.inputs.size();
    padded_window_ = within_halo(window_);
  }

  Mapping::Chunker chunker() {
    return {[this](const Box& box) { return with_halo(box, window_).count() * size_of(holder_); },
            [this](const Box& box) { return inputs_for(box); },
            !reads_window_ ? nullptr
            : is_padded_   ? &padded_window_
                           : &window_,
            Shape(least_.data(), image_.ndim)};
  }

 private:
  View pixels_for(const Box& box) {
    if (!is_padded_) {
      return are_transposed(image_, View::dense(image_.shape(), image_.dtype))
                 ? copy_of(image_, image_.dtype, call_.device(), call_.context())
                 : call_.input(image_, image_.dtype, Rows::any);
    }
    const Box read = with_halo(box, window_);
    const View padded = temporary(read.shape(), holder_, call_.device(), call_.context());
    copy_with_border(image_, read.first, window_.border, window_.cval, padded, call_.context());
    return padded;
  }

  std::vector<View> inputs_for(const Box& box) {
    std::vector<View> inputs = further_;
    if (reads_window_) inputs.insert(inputs.begin(), pixels_for(box).with_axis(box.ndim));
    return inputs;
  }

  Call& call_;
  View image_;
  // A chunk, or an image that is shorter than the window's reach, is copied with its border.
  bool is_padded_ = false;
  bool reads_window_;
  Neighbours window_, padded_window_;
  hl_dtype holder_;
  std::array<i64, kMaxAxes> least_{};
  std::vector<View> further_;
};

void run_stencil(const Argument& image, const GivenStencil& given, const hl_array* outs,
                 const hl_options* options) {
  Mapping mapping(given.formula, *given.unfolded, image.shape(), "stencil", outs, options);
  std::optional<Stencil> stencil;
  mapping.run(false, [&](const AxisOrder& order) {
    return stencil.emplace(given.formula, *given.unfolded, given.window, order, mapping.call)
        .chunker();
  });
}

}  // namespace

GivenStencil::GivenStencil(const Argument& image, const hl_formula* given,
                           const hl_stencil_options* options)
    : window(read_window(image, read_sized(options, "stencil"))), formula(given, {&image}) {
  const auto [op, dtype] = formula.source.readings[0];
  if (op != 0 && (op != HL_OP_VECTOR || (dtype != HL_F32 && dtype != HL_F64)))
    fail(HL_ERROR_TYPE, "the formula must read its window as a vector of float32 or float64");
  std::vector<i64> lengths = {count_of(window.taps)};
  while (lengths.size() < formula.arrays.size())
    lengths.push_back(formula.whole_length(lengths.size()));
  unfolded = unfold(formula, lengths);
}

Box with_halo(Box box, const Neighbours& window) {
  for (int axis = 0; axis < box.ndim; ++axis) {
    box.first[axis] -= window.before[axis];
    box.extents[axis] += window.taps[axis] - 1;
  }
  return box;
}

Neighbours within_halo(Neighbours window) {
  window.before.fill(0);
  window.border = HL_BORDER_NEAREST;
  return window;
}

View as_cells(const View& array, int ndim, Call& call) {
  const View dense = call.dense_input(array, array.dtype);
  return with_leading_axes(
      View::dense(std::array{array.count()}, array.dtype, dense.device, dense.address), ndim + 1);
}

}  // namespace hl

using namespace hl;

void hl_stencil_options_init(hl_stencil_options* stencil, size_t size) {
  init_sized(stencil, size);
}

int hl_stencil(const hl_array* image, const hl_formula* formula, const hl_stencil_options* stencil,
               const hl_array* outs, const hl_options* options) {
  return entry("stencil", [&] {
    const Argument pixels(image, "image");
    run_stencil(pixels, {pixels, formula, stencil}, outs, options);
  });
}
