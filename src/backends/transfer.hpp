// How data crosses between the host and a device that has memory of its own.
#pragma once

#include <memory>

#include "backends/context.hpp"

namespace hl {

// Page-locked host memory, which a device reads and writes at the speed of its bus while the host
// does other work. A buffer takes part in one transfer at a time.
class PinnedBuffer {
 public:
  virtual ~PinnedBuffer() = default;

  virtual std::byte* data() = 0;
  // These queue a transfer of the first `bytes`.
  virtual void upload(Address to, i64 bytes, Stream stream) = 0;
  virtual void download(Address from, i64 bytes, Stream stream) = 0;
  virtual bool is_busy() = 0;
  virtual void wait() = 0;
};

class HostTransfers {
 public:
  static constexpr int kSideStreams = 2;

  virtual ~HostTransfers() = default;

  // These are for small blocks. On return the host memory may be reused, or holds the data.
  virtual void upload(Address to, const std::byte* from, i64 bytes, Context& context) = 0;
  virtual void download(std::byte* to, Address from, i64 bytes, Context& context) = 0;

  virtual std::unique_ptr<PinnedBuffer> pin(i64 bytes) = 0;

  // Whether `stream` is being recorded for later replay, by when a buffer would hold other data.
  virtual bool is_recording(Stream /*stream*/) { return false; }

  // One of kSideStreams streams whose work can overlap, or `stream` itself if there are none.
  virtual Stream side_stream(int /*number*/, Stream stream) { return stream; }
};

}  // namespace hl
