#include "ops/filter/parts.hpp"

#include "ops/filter/halo.hpp"
#include "runtime/streaming/chunks.hpp"

namespace hl {
namespace {

// A chunk that is thinner than this spends much of its transfer on the halo.
constexpr i64 kLeastChunkInHalos = 4;

// A smaller image stays in a cache, in any order.
constexpr i64 kLeastCopiedPixels = 16384;

// Kernels run along the rows of C's order, whatever the strides, so that every layout gives the
// same bits. An array in another order is quicker to copy than to take as it is.
bool is_worth_copying(const View& view, Call& call) {
  return view.count() >= kLeastCopiedPixels && view.device == call.device() && !view.is_dense() &&
         view.dense_bytes() <= call.context().scratch_left() / 4 &&
         are_transposed(view, View::dense(view.shape(), view.dtype));
}

void run_in_chunks(const Filtering& filtering, i64 between, Call& call,
                   const std::function<void(const FilterPart&)>& filter) {
  const View target = call.target();
  const std::array halos = halos_of(filtering);
  std::array<i64, kMaxAxes> least{};
  std::ranges::transform(halos, least.begin(), [](i64 halo) { return kLeastChunkInHalos * halo; });
  const auto bytes = [&](const Box& box) {
    i64 pixels = 1;
    for (int axis = 0; axis < box.ndim; ++axis) {
      const i64 length = filtering.image.extents[axis];
      const bool is_cut =
          box.extents[axis] < target.extents[axis] && (length > 1 || halos[axis] > 0);
      pixels *= is_cut ? box.extents[axis] + halos[axis] : length;
    }
    return pixels * size_of(filtering.image.dtype) + std::max(pixels, box.count()) * between +
           box.count() * size_of(target.dtype);
  };
  in_chunks(call, {target.shape(), bytes, least}, [&](const Box& box) {
    const auto [image, passes] = chunk_with_halo(filtering, target.shape(), box, call);
    filter({box, image, call.output(box.of(target), Rows::any, image, image), passes});
  });
}

}  // namespace

void in_parts(const Filtering& filtering, i64 between, Call& call,
              const std::function<void(const FilterPart&)>& filter) {
  if (call.is_chunked()) {
    run_in_chunks(filtering, between, call, filter);
    return call.finish();
  }
  const View& image = filtering.image;
  const View pixels = is_worth_copying(image, call) ? call.dense_input(image, image.dtype)
                                                    : call.input(image, image.dtype, Rows::any);
  // Weights on the host have been copied by now, so the output may lie over them.
  const bool has_resident_weights = filtering.weights != nullptr && !filtering.weights->on_host();
  const View& weights = has_resident_weights ? *filtering.weights : pixels;
  const View& target = call.target();
  const View to = is_worth_copying(target, call) ? call.staged_output(target)
                                                 : call.output(target, Rows::any, pixels, weights);
  filter({Box(target.shape()), pixels, to, filtering.passes});
  call.finish();
}

}  // namespace hl
