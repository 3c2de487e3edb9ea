// Moves large arrays between the host and a device through pinned buffers, which are reused. The
// host's threads fill or empty one buffer while the device works on others.
#pragma once

#include <deque>

#include "backends/transfer.hpp"
#include "core/box.hpp"

namespace hl {

// Is given one piece of the array, as a dense view of a buffer.
using PieceVisitor = std::function<void(const View& piece, const Box& box)>;

// Queues the upload of all that `fill` writes, to a dense array.
void upload_in_pieces(const View& to, Context& context, const PieceVisitor& fill);

// Has the system give a new host array its pages, on all threads. Pieces that land one at a time
// span too few huge pages to keep the threads busy with that.
void populate(const View& host, Context& context);

// Hands a buffer back for reuse, even while it is busy.
struct BufferReturner {
  HostTransfers* transfers;
  void operator()(PinnedBuffer* buffer) const;
};
using BorrowedBuffer = std::unique_ptr<PinnedBuffer, BufferReturner>;

// Downloads that are under way. Those that are left when it ends are dropped.
class Arrivals {
 public:
  // Queues the download of a dense array. `land` is called here or in later calls.
  void expect(const View& from, Context& context, const PieceVisitor& land);
  void land_all();

 private:
  struct Arrival {
    BorrowedBuffer buffer;
    View piece;
    Box box;
    PieceVisitor land;
  };
  void land_oldest();

  std::deque<Arrival> pending_;
};

}  // namespace hl
