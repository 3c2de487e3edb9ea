#include "runtime/streaming/staging.hpp"

#include <map>
#include <mutex>
#include <vector>

#include "backends/cpu/host_pages.hpp"
#include "runtime/devices.hpp"

namespace hl {
namespace {

// Filling a buffer takes several times as long as waking the threads that do it.
constexpr i64 kBufferBytes = i64{16} << 20;
// Transfers under way in each direction. More would only let the host run further ahead of the
// device.
constexpr std::size_t kMostUnderWay = 3;
constexpr std::size_t kMostKept = 8;

// Pinning memory takes longer than copying it, so buffers are kept, the longest unused first.
struct Pool {
  std::vector<std::unique_ptr<PinnedBuffer>> kept;  // its capacity covers the lent ones too
  std::size_t lent = 0;
};

struct Pools {
  std::mutex mutex;
  std::map<HostTransfers*, Pool> of;
};

Pools& pools() {
  static auto* const all = new Pools;  // never destroyed, like the devices
  return *all;
}

std::unique_ptr<PinnedBuffer> take_kept(HostTransfers* transfers) {
  const std::lock_guard lock(pools().mutex);
  auto& kept = pools().of[transfers].kept;
  while (kept.size() > kMostKept && !kept.front()->is_busy()) kept.erase(kept.begin());
  auto found = std::ranges::find_if(kept, [](const auto& buffer) { return !buffer->is_busy(); });
  if (found == kept.end()) {
    if (kept.size() < kMostUnderWay) return nullptr;
    found = kept.begin();
  }
  std::unique_ptr<PinnedBuffer> buffer = std::move(*found);
  kept.erase(found);
  return buffer;
}

BorrowedBuffer borrow_buffer(hl_device device) {
  HostTransfers* transfers = backend_of(device).transfers();
  std::unique_ptr<PinnedBuffer> buffer = take_kept(transfers);
  if (!buffer) buffer = transfers->pin(kBufferBytes);
  buffer->wait();
  const std::lock_guard lock(pools().mutex);
  Pool& pool = pools().of[transfers];
  // A destructor hands the buffer back, so that must not need memory.
  pool.kept.reserve(pool.kept.size() + pool.lent + 1);
  ++pool.lent;
  return {buffer.release(), {transfers}};
}

void for_each_piece(const View& dense, const std::function<void(const Box&)>& visit) {
  const auto bytes = [&](const Box& box) { return box.count() * size_of(dense.dtype); };
  for_each_box(dense.shape(), shrunk(Box(dense.shape()), bytes, kBufferBytes), visit);
}

}  // namespace

void populate(const View& host, Context& context) {
  if (host.is_dense()) cpu::populate(host.address.as(), host.dense_bytes(), context);
}

void BufferReturner::operator()(PinnedBuffer* buffer) const {
  const std::lock_guard lock(pools().mutex);
  Pool& pool = pools().of[transfers];
  pool.kept.emplace_back(buffer);
  --pool.lent;
}

void upload_in_pieces(const View& to, Context& context, const PieceVisitor& fill) {
  for_each_piece(to, [&](const Box& box) {
    const BorrowedBuffer buffer = borrow_buffer(to.device);
    const View piece = View::dense(box.shape(), to.dtype, kHost, {buffer->data()});
    fill(piece, box);
    buffer->upload(box.of(to).address, piece.dense_bytes(), context.stream());
    context.poll();
  });
}

void Arrivals::expect(const View& from, Context& context, const PieceVisitor& land) {
  for_each_piece(from, [&](const Box& box) {
    BorrowedBuffer buffer = borrow_buffer(from.device);
    const View piece = View::dense(box.shape(), from.dtype, kHost, {buffer->data()});
    buffer->download(box.of(from).address, piece.dense_bytes(), context.stream());
    pending_.push_back({std::move(buffer), piece, box, land});
    if (pending_.size() >= kMostUnderWay) land_oldest();
    context.poll();
  });
}

void Arrivals::land_all() {
  while (!pending_.empty()) land_oldest();
}

void Arrivals::land_oldest() {
  const Arrival& oldest = pending_.front();
  oldest.buffer->wait();
  oldest.land(oldest.piece, oldest.box);
  pending_.pop_front();
}

}  // namespace hl
