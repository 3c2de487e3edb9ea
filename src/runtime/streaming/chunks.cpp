#include "runtime/streaming/chunks.hpp"

namespace hl {
namespace {

// A call has about kBands, since nothing overlaps the first upload and the last download. Each
// transfer also has a fixed cost, of about as long as 4 MB takes.
constexpr i64 kBands = 4;
constexpr i64 kMostBandBytes = i64{33} << 20;
constexpr i64 kMostBlockBytes = i64{1} << 30;
// A band's arrays, and a block, take at most this share of the room. The rest is for the kernels.
constexpr i64 kShareOfRoom = 4;

// Gives bands their streams in turn. Memory that they use outlives their work, even after an error.
class Lanes {
 public:
  Lanes(Call& call, int count)
      : backend_(call.backend()), context_(call.context()), own_(context_.stream()), count_(count) {
    for (int number = 0; number < count_; ++number) {
      streams_[number] = count_ > 1 ? backend_.link()->lane(number, own_) : own_;
      if (streams_[number] != own_) backend_.order(streams_[number], own_);
    }
  }
  ~Lanes() {
    context_.set_stream(own_);
    try {
      for (int number = 0; number < count_ && std::uncaught_exceptions() > 0; ++number) {
        backend_.synchronize(streams_[number]);
      }
    } catch (const std::exception&) {
      // The error that is being thrown says more.
    }
  }
  Lanes(const Lanes&) = delete;
  Lanes& operator=(const Lanes&) = delete;

  void take_next() { context_.set_stream(streams_[taken_++ % count_]); }

 private:
  Backend& backend_;
  Context& context_;
  Stream own_;
  int count_;
  Stream streams_[Link::kLanes] = {};
  i64 taken_ = 0;
};

}  // namespace

void in_bands(Call& call, const Banding& banding, const std::function<void(const Box&)>& band) {
  const Box whole(banding.shape);
  if (!call.is_banded()) {
    band(whole);
    return call.send_outputs();
  }
  const i64 allowed = call.room() / kShareOfRoom;
  const i64 wanted = std::clamp(banding.bytes(whole) / kBands, kLeastBandBytes, kMostBandBytes);
  const Box size = squeezed(shrunk(whole, banding.bytes, std::min(wanted, allowed), banding.least),
                            banding.bytes, allowed);
  // Each lane holds a band's memory, which the limits count only once.
  const bool has_room = banding.bytes(size) < allowed / (4 * kShareOfRoom);
  Lanes lanes(call, has_room && size.count() < whole.count() ? Link::kLanes : 1);
  for_each_box(banding.shape, size, [&](const Box& box) {
    lanes.take_next();
    const Context::Scope scope(call.context());
    band(box);
    call.send_outputs();
  });
  call.arrivals().land_all();
}

void in_blocks(Call& call, i64 rows, i64 row_bytes, const std::function<void(i64, i64)>& visit) {
  if (!call.is_banded()) return visit(0, rows);
  const i64 bytes = std::min(call.room() / kShareOfRoom, kMostBlockBytes);
  const i64 blocks = ceil_div(rows, std::max<i64>(bytes / std::max<i64>(row_bytes, 1), 1));
  const i64 step = ceil_div(rows, blocks);
  for (i64 first = 0; first < rows; first += step) {
    const Context::Scope scope(call.context());
    visit(first, std::min(step, rows - first));
  }
}

}  // namespace hl
