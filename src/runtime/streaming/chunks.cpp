#include "runtime/streaming/chunks.hpp"

namespace hl {
namespace {

// A call has about kChunks, since nothing overlaps the first upload and the last download. Each
// transfer also has a fixed cost, of about as long as 4 MB takes.
constexpr i64 kChunks = 4;
constexpr i64 kMostChunkBytes = i64{33} << 20;
constexpr i64 kMostBlockBytes = i64{1} << 30;
// A chunk's arrays, and a block, take at most this fraction of the memory budget. The rest is for
// the kernels.
constexpr i64 kShareOfBudget = 4;

// Gives chunks their streams in turn. Memory that they use outlives their work, even after an
// error.
class SideStreams {
 public:
  SideStreams(Call& call, int count)
      : backend_(call.backend()), context_(call.context()), own_(context_.stream()), count_(count) {
    for (int number = 0; number < count_; ++number) {
      streams_[number] = count_ > 1 ? backend_.transfers()->side_stream(number, own_) : own_;
      if (streams_[number] != own_) backend_.order(streams_[number], own_);
    }
  }
  ~SideStreams() {
    context_.set_stream(own_);
    try {
      for (int number = 0; number < count_ && std::uncaught_exceptions() > 0; ++number) {
        backend_.synchronize(streams_[number]);
      }
    } catch (const std::exception&) {
      // The error that is being thrown says more.
    }
  }
  SideStreams(const SideStreams&) = delete;
  SideStreams& operator=(const SideStreams&) = delete;

  void take_next() { context_.set_stream(streams_[taken_++ % count_]); }

 private:
  Backend& backend_;
  Context& context_;
  Stream own_;
  int count_;
  Stream streams_[HostTransfers::kSideStreams] = {};
  i64 taken_ = 0;
};

}  // namespace

void in_chunks(Call& call, const Chunking& chunking, const std::function<void(const Box&)>& chunk) {
  const Box whole(chunking.shape);
  if (!call.is_chunked()) {
    chunk(whole);
    return call.send_outputs();
  }
  const i64 allowed = call.memory_budget() / kShareOfBudget;
  const i64 wanted = std::clamp(chunking.bytes(whole) / kChunks, kLeastChunkBytes, kMostChunkBytes);
  const Box size =
      squeezed(shrunk(whole, chunking.bytes, std::min(wanted, allowed), chunking.least),
               chunking.bytes, allowed);
  // Each stream holds a chunk's memory, which the limits count only once.
  const bool fits_twice = chunking.bytes(size) < allowed / (4 * kShareOfBudget);
  SideStreams streams(call,
                      fits_twice && size.count() < whole.count() ? HostTransfers::kSideStreams : 1);
  for_each_box(chunking.shape, size, [&](const Box& box) {
    streams.take_next();
    const Context::Scope scope(call.context());
    chunk(box);
    call.send_outputs();
  });
  call.arrivals().land_all();
}

void in_blocks(Call& call, i64 rows, i64 row_bytes, const std::function<void(i64, i64)>& visit) {
  if (!call.is_chunked()) return visit(0, rows);
  const i64 bytes = std::min(call.memory_budget() / kShareOfBudget, kMostBlockBytes);
  const i64 blocks = ceil_div(rows, std::max<i64>(bytes / std::max<i64>(row_bytes, 1), 1));
  const i64 step = ceil_div(rows, blocks);
  for (i64 first = 0; first < rows; first += step) {
    const Context::Scope scope(call.context());
    visit(first, std::min(step, rows - first));
  }
}

}  // namespace hl
