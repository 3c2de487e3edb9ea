#include "runtime/streaming/transfer.hpp"

#include "core/strided_loop.hpp"
#include "runtime/devices.hpp"

namespace hl {
namespace {

// Below this length, starting a run costs more than stepping along a longer, strided axis.
constexpr i64 kShortRun = 8;

// Up to this size the driver's own staging is as quick as ours.
constexpr i64 kSmallTransfer = i64{256} << 10;

// A shorter axis is no side of a transpose.
constexpr i64 kLeastSide = 16;

// Of the axes that are not short, the one with the least stride, or -1.
int closest_axis(const View& view) {
  int found = -1;
  for (int axis = view.ndim - 1; axis >= 0; --axis) {
    const i64 stride = std::abs(view.strides[axis]);
    if (view.extents[axis] >= kLeastSide && stride > 0 &&
        (found < 0 || stride < std::abs(view.strides[found]))) {
      found = axis;
    }
  }
  return found;
}

void transpose(std::array<View, 2> views, Context& context) {
  const int down = closest_axis(views[0]);
  const int across = closest_axis(views[1]);
  for (View& view : views)
    view = view.moved_to_end(down).moved_to_end(across - (across > down ? 1 : 0));
  for_each_loop(views, 2, [&](const StridedLoop& loop, const auto& part) {
    const auto& [from, to] = part;
    const int rows = to.ndim - 2;
    backend_of(to.device).transpose(
        {from.address,
         to.address,
         {loop, to.last_extent(), {from.last_stride(), to.last_stride()}},
         to.extents[rows],
         from.strides[rows],
         to.strides[rows],
         to.dtype},
        context);
  });
}

void copy_in_place(const View& from, const View& to, Context& context, double scale) {
  std::array views = {from, to};
  coalesce(views);
  if (from.dtype == to.dtype && scale == 1 && are_transposed(views[0], views[1]))
    return transpose(views, context);
  // Runs go along the axis on which the target is closest.
  if (const int axis = closest_axis(views[1]);
      axis >= 0 && std::abs(views[1].strides[axis]) < std::abs(views[1].last_stride())) {
    for (View& view : views) view = view.moved_to_end(axis);
  }
  const int next = views[0].ndim - 2;
  if (next >= 0 && views[0].last_extent() < std::min(kShortRun, views[0].extents[next])) {
    for (View& view : views) view = view.moved_to_end(next);
  }
  Backend& backend = backend_of(to.device);
  for_each_runs(views, [&](const Runs& runs, const auto& part) {
    backend.copy({part[0].address, part[1].address, runs, from.dtype, to.dtype, scale}, context);
  });
}

// Only dense blocks go between host and device. Conversions happen on the host, which has every
// dtype.
bool goes_in_pieces(const View& on_device, Context& context) {
  return on_device.dense_bytes() > kSmallTransfer &&
         !backend_of(on_device.device).transfers()->is_recording(context.stream());
}

void upload(const View& from, const View& dense, Context& context, double scale) {
  if (goes_in_pieces(dense, context)) {
    return upload_in_pieces(dense, context, [&](const View& piece, const Box& box) {
      transfer(box.of(from), piece, context, scale);
    });
  }
  const bool packs = !from.is_dense() || from.dtype != dense.dtype || scale != 1;
  const View sent = packs ? temporary(from.shape(), dense.dtype, kHost, context) : from;
  if (packs) transfer(from, sent, context, scale);
  backend_of(dense.device)
      .transfers()
      ->upload(dense.address, sent.address.as(), sent.dense_bytes(), context);
}

void download(const View& dense, const View& to, Context& context, double scale) {
  if (goes_in_pieces(dense, context)) {
    populate(to, context);
    Arrivals arrivals;
    start_download(dense, to, context, arrivals, scale);
    return arrivals.land_all();
  }
  const bool unpacks = !to.is_dense() || to.dtype != dense.dtype || scale != 1;
  const View received = unpacks ? temporary(to.shape(), dense.dtype, kHost, context) : to;
  backend_of(dense.device)
      .transfers()
      ->download(received.address.as(), dense.address, dense.dense_bytes(), context);
  if (unpacks) transfer(received, to, context, scale);
}

}  // namespace

bool are_transposed(const View& a, const View& b) {
  if (a.ndim < 2) return false;
  const int first = closest_axis(a);
  const int second = closest_axis(b);
  return first >= 0 && second >= 0 && first != second && a.strides[second] != 0;
}

View temporary(Shape shape, hl_dtype dtype, hl_device device, Context& context) {
  View view = View::dense(shape, dtype, device);
  view.address = context.scratch(backend_of(device), view.dense_bytes());
  return view;
}

void transfer(const View& from, const View& to, Context& context, double scale) {
  if (to.count() == 0) return;
  const Context::Scope scope(context);
  if (from.device == to.device) {
    if (from.is_aligned()) return copy_in_place(from, to, context, scale);
    const bool converts = from.dtype != to.dtype || scale != 1;
    const View aligned = converts ? temporary(from.shape(), from.dtype, from.device, context) : to;
    copy_in_place(from.as_bytes(), aligned.as_bytes(), context, 1);
    if (converts) copy_in_place(aligned, to, context, scale);
  } else if (to.on_host()) {
    download(from.is_dense() ? from : copy_of(from, from.dtype, from.device, context), to, context,
             scale);
  } else if (to.is_dense()) {
    upload(from, to, context, scale);
  } else {
    const View dense = temporary(to.shape(), to.dtype, to.device, context);
    upload(from, dense, context, scale);
    transfer(dense, to, context);
  }
}

void start_download(const View& from, const View& to, Context& context, Arrivals& arrivals,
                    double scale) {
  arrivals.expect(from, context, [to, scale, &context](const View& piece, const Box& box) {
    transfer(piece, box.of(to), context, scale);
  });
}

void fill(const View& to, double value, Context& context) {
  const Context::Scope scope(context);
  const View one = copy_of(View::dense({}, HL_F64, kHost, {&value}), to.dtype, to.device, context);
  transfer(one.broadcast_to(to.shape()), to, context);
}

View copy_of(const View& from, hl_dtype dtype, hl_device device, Context& context) {
  const View copy = temporary(from.shape(), dtype, device, context);
  transfer(from, copy, context);
  return copy;
}

}  // namespace hl
