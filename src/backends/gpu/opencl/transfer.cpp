// Transfers between the host and the device.
#include "backends/gpu/opencl/backend.hpp"

namespace hl::opencl {
namespace {

// An upload up to this size is copied first, so that the call need not wait for the queue.
constexpr i64 kSmallUpload = i64{256} << 10;

bool is_pending(const Owned<cl_event>& event) {
  return event && query<cl_int>(driver().clGetEventInfo, event.get(),
                                CL_EVENT_COMMAND_EXECUTION_STATUS) > CL_COMPLETE;
}

}  // namespace

// OpenCL 1.2 has no call for page-locked memory, but drivers give it to a buffer that is allocated
// on the host and stays mapped.
class OpenClBackend::Pinned final : public PinnedBuffer {
 public:
  Pinned(const OpenClBackend& backend, i64 bytes)
      : backend_(backend),
        buffer_(create("allocate pinned memory", driver().clCreateBuffer, backend.context_.get(),
                       CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, bytes, nullptr)) {
    cl_int status = CL_SUCCESS;
    data_ = driver().clEnqueueMapBuffer(backend.queue_.get(), buffer_.get(), CL_TRUE,
                                        CL_MAP_READ | CL_MAP_WRITE, 0, bytes, 0, nullptr, nullptr,
                                        &status);
    check(status, "map pinned memory");
  }
  ~Pinned() override {
    driver().clEnqueueUnmapMemObject(backend_.queue_.get(), buffer_.get(), data_, 0, nullptr,
                                     nullptr);
  }

  std::byte* data() override { return static_cast<std::byte*>(data_); }
  void upload(Address to, i64 bytes, Stream stream) override {
    start(driver().clEnqueueWriteBuffer, to, bytes, stream, "copy to the device");
  }
  void download(Address from, i64 bytes, Stream stream) override {
    start(driver().clEnqueueReadBuffer, from, bytes, stream, "copy from the device");
  }
  bool is_busy() override { return is_pending(done_); }
  void wait() override {
    if (const Owned<cl_event> done = std::move(done_)) {
      cl_event event = done.get();
      check(driver().clWaitForEvents(1, &event), "finish its work");
    }
  }

 private:
  template <class Enqueue>
  void start(Enqueue enqueue, Address place, i64 bytes, Stream stream, const char* action) {
    cl_command_queue queue = backend_.queue_of(stream).handle;
    cl_event event = nullptr;
    check(
        enqueue(queue, buffer_of(place), CL_FALSE, place.offset, bytes, data_, 0, nullptr, &event),
        action);
    done_.reset(event);
    check(driver().clFlush(queue), "flush a queue");
  }

  const OpenClBackend& backend_;
  Owned<cl_mem> buffer_;
  void* data_;
  Owned<cl_event> done_;
};

std::unique_ptr<PinnedBuffer> OpenClBackend::pin(i64 bytes) {
  return std::make_unique<Pinned>(*this, bytes);
}

void OpenClBackend::upload(Address to, const std::byte* from, i64 bytes, Context& context) {
  const Driver& cl = driver();
  cl_command_queue queue = queue_of(context.stream()).handle;
  const auto write = [&](cl_bool blocks, const std::byte* source, cl_event* event) {
    check(cl.clEnqueueWriteBuffer(queue, buffer_of(to), blocks, to.offset, bytes, source, 0,
                                  nullptr, event),
          "copy to the device");
  };
  if (context.blocks() || bytes > kSmallUpload) return write(CL_TRUE, from, nullptr);

  const std::lock_guard lock(uploads_mutex_);
  uploads_.remove_if([](const Upload& upload) { return !is_pending(upload.written); });
  Upload& upload = uploads_.emplace_back(Upload{{from, from + bytes}, nullptr});
  cl_event event = nullptr;
  write(CL_FALSE, upload.bytes.data(), &event);
  upload.written.reset(event);
}

void OpenClBackend::download(std::byte* to, Address from, i64 bytes, Context& context) {
  check(driver().clEnqueueReadBuffer(queue_of(context.stream()).handle, buffer_of(from), CL_TRUE,
                                     from.offset, bytes, to, 0, nullptr, nullptr),
        "copy from the device");
}

}  // namespace hl::opencl
