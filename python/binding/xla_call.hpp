// One call from XLA, through its foreign function interface, as the C interface takes it. It runs
// on one of XLA's threads, and touches nothing of Python's.
#pragma once

#include <hotloop/hotloop.h>
#include <xla/ffi/api/c_api.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace binding {

// hotloop/jax/_calls.py writes the attributes. One that is absent reads as empty, or as 0.
class XlaCall {
 public:
  using Function = std::function<int(const hl_array* out, const hl_options* options)>;

  // What a handler returns, once it has answered XLA's query or has run `body`.
  static XLA_FFI_Error* serve(XLA_FFI_CallFrame& frame, hl_device_kind kind,
                              void (*body)(XlaCall&)) noexcept;

  [[nodiscard]] std::string text(std::string_view name) const;
  [[nodiscard]] std::span<const std::int64_t> integers(std::string_view name) const;
  [[nodiscard]] std::span<const double> reals(std::string_view name) const;
  [[nodiscard]] std::int64_t integer(std::string_view name) const;
  [[nodiscard]] double real(std::string_view name) const;

  // Null for one that is absent.
  [[nodiscard]] const hl_array* array(std::size_t number) const;
  [[nodiscard]] std::span<const hl_array> arrays_from(std::size_t first) const;

  // The function writes its one result in the dtype that XLA expects.
  void run_in_any_dtype(const Function& function);
  // It makes its results, which are converted if their dtypes are not those.
  void run(const Function& function);

  ~XlaCall();

 private:
  struct Block {
    void *given, *aligned;
    std::size_t bytes;
  };

  XlaCall(XLA_FFI_CallFrame& frame, hl_device_kind kind);
  [[nodiscard]] const void* attribute(std::string_view name, XLA_FFI_AttrType type) const;
  template <class T>
  [[nodiscard]] std::span<const T> numbers(std::string_view name, XLA_FFI_DataType dtype) const;
  [[nodiscard]] hl_array array_of(const void* buffer) const;
  [[nodiscard]] bool has_failed(XLA_FFI_Error* error) const;
  void find_stream();
  void* allocate(std::size_t bytes) noexcept;
  void release(void* memory) noexcept;
  bool make_result(hl_array& layout) noexcept;

  XLA_FFI_CallFrame& frame_;
  hl_device device_;
  hl_options options_{};
  std::vector<hl_array> arrays_, results_, made_;
  std::vector<Block> blocks_;
};

}  // namespace binding
