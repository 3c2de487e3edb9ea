#include "xla_call.hpp"

#include <algorithm>
#include <cfenv>
#include <cstdlib>
#include <stdexcept>

namespace binding {
namespace {

// In the order of hl_dtype.
constexpr XLA_FFI_DataType kDtypes[] = {
    XLA_FFI_DataType_INVALID, XLA_FFI_DataType_PRED, XLA_FFI_DataType_U8,  XLA_FFI_DataType_S8,
    XLA_FFI_DataType_U16,     XLA_FFI_DataType_S16,  XLA_FFI_DataType_U32, XLA_FFI_DataType_S32,
    XLA_FFI_DataType_U64,     XLA_FFI_DataType_S64,  XLA_FFI_DataType_F16, XLA_FFI_DataType_BF16,
    XLA_FFI_DataType_F32,     XLA_FFI_DataType_F64};

// The attribute "sources" has one of these for each array.
enum Source { kAbsent, kOperand, kConstant };

// hotloop needs the first, and XLA promises no more than the second.
constexpr std::size_t kAlignment = 256;
constexpr std::size_t kXlaAlignment = 16;

struct Failure : std::runtime_error {
  Failure(int given, const char* message) : runtime_error(message), status(given) {}
  int status;
};

void check(int status) {
  if (status != HL_OK) throw Failure(status, hl_last_error());
}

[[noreturn]] void refuse_attribute(std::string_view name) {
  throw std::logic_error("hotloop's attribute " + std::string(name) + " has the wrong type");
}

// XLA's threads flush subnormal numbers to zero, which the kernels' accuracy does not allow for.
class DefaultFloats {
 public:
  DefaultFloats() {
    std::fegetenv(&before_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloats() { std::fesetenv(&before_); }

 private:
  std::fenv_t before_{};
};

template <class Arguments>
Arguments sized(std::size_t size) {
  Arguments arguments{};
  arguments.struct_size = size;
  return arguments;
}
#define HL_XLA_ARGUMENTS(name) sized<XLA_FFI_##name##_Args>(XLA_FFI_##name##_Args_STRUCT_SIZE)

XLA_FFI_Error* error_of(const XLA_FFI_Api& api, int status, const char* message) {
  auto error = HL_XLA_ARGUMENTS(Error_Create);
  error.message = message;
  error.errc = status == HL_ERROR_VALUE || status == HL_ERROR_TYPE
                   ? XLA_FFI_Error_Code_INVALID_ARGUMENT
               : status == HL_ERROR_MEMORY ? XLA_FFI_Error_Code_RESOURCE_EXHAUSTED
                                           : XLA_FFI_Error_Code_INTERNAL;
  return api.XLA_FFI_Error_Create(&error);
}

}  // namespace

XLA_FFI_Error* XlaCall::serve(XLA_FFI_CallFrame& frame, hl_device_kind kind,
                              void (*body)(XlaCall&)) noexcept {
  if (frame.extension_start != nullptr &&
      frame.extension_start->type == XLA_FFI_Extension_Metadata) {
    XLA_FFI_Metadata& metadata =
        *reinterpret_cast<XLA_FFI_Metadata_Extension*>(frame.extension_start)->metadata;
    metadata.api_version = {XLA_FFI_Api_Version_STRUCT_SIZE, nullptr, XLA_FFI_API_MAJOR,
                            XLA_FFI_API_MINOR};
    metadata.traits = 0;
    return nullptr;
  }
  try {
    const DefaultFloats floats;
    XlaCall call(frame, kind);
    body(call);
    return nullptr;
  } catch (const Failure& failure) {
    return error_of(*frame.api, failure.status, failure.what());
  } catch (const std::exception& error) {
    return error_of(*frame.api, HL_ERROR_INTERNAL, error.what());
  }
}

XlaCall::XlaCall(XLA_FFI_CallFrame& frame, hl_device_kind kind) : frame_(frame), device_{kind, 0} {
  options_.size = sizeof options_;
  if (kind == HL_DEVICE_CPU) {
    options_.device = "cpu";
  } else {
    find_stream();
  }
  std::int64_t operand = 0;
  for (const std::int64_t source : integers("sources")) {
    hl_array& array = arrays_.emplace_back();
    if (source == kOperand && operand < frame.args.size)
      array = array_of(frame.args.args[operand++]);
    if (source != kConstant) continue;
    const std::span shape = integers("constant_shape");
    check(hl_array_init(&array, reals("constant").data(), HL_F64, static_cast<int>(shape.size()),
                        shape.data()));
  }
  for (const void* buffer : std::span(frame.rets.rets, frame.rets.size))
    results_.push_back(array_of(buffer));
  made_.reserve(results_.size());
}

XlaCall::~XlaCall() {
  while (!blocks_.empty()) release(blocks_.back().aligned);
}

const void* XlaCall::attribute(std::string_view name, XLA_FFI_AttrType type) const {
  const XLA_FFI_Attrs& all = frame_.attrs;
  for (std::int64_t k = 0; k < all.size; ++k) {
    if (std::string_view(all.names[k]->ptr, all.names[k]->len) != name) continue;
    if (all.types[k] != type) refuse_attribute(name);
    return all.attrs[k];
  }
  return nullptr;
}

template <class T>
std::span<const T> XlaCall::numbers(std::string_view name, XLA_FFI_DataType dtype) const {
  const auto* found = static_cast<const XLA_FFI_Array*>(attribute(name, XLA_FFI_AttrType_ARRAY));
  if (found == nullptr) return {};
  if (found->dtype != dtype) refuse_attribute(name);
  return {static_cast<const T*>(found->data), found->size};
}

std::string XlaCall::text(std::string_view name) const {
  const auto* found =
      static_cast<const XLA_FFI_ByteSpan*>(attribute(name, XLA_FFI_AttrType_STRING));
  return found != nullptr ? std::string(found->ptr, found->len) : "";
}

std::span<const std::int64_t> XlaCall::integers(std::string_view name) const {
  return numbers<std::int64_t>(name, XLA_FFI_DataType_S64);
}

std::span<const double> XlaCall::reals(std::string_view name) const {
  return numbers<double>(name, XLA_FFI_DataType_F64);
}

std::int64_t XlaCall::integer(std::string_view name) const {
  return integers(name).empty() ? 0 : integers(name).front();
}

double XlaCall::real(std::string_view name) const {
  return reals(name).empty() ? 0 : reals(name).front();
}

const hl_array* XlaCall::array(std::size_t number) const {
  return number < arrays_.size() && arrays_[number].dtype != 0 ? &arrays_[number] : nullptr;
}

std::span<const hl_array> XlaCall::arrays_from(std::size_t first) const {
  return std::span(arrays_).subspan(std::min(first, arrays_.size()));
}

hl_array XlaCall::array_of(const void* buffer) const {
  const auto& given = *static_cast<const XLA_FFI_Buffer*>(buffer);
  const auto dtype = std::ranges::find(kDtypes, given.dtype) - kDtypes;
  hl_array array;
  check(hl_array_init(&array, given.data, static_cast<int>(dtype), static_cast<int>(given.rank),
                      given.dims));
  array.device = device_;
  return array;
}

bool XlaCall::has_failed(XLA_FFI_Error* error) const {
  if (error == nullptr) return false;
  auto destroyed = HL_XLA_ARGUMENTS(Error_Destroy);
  destroyed.error = error;
  frame_.api->XLA_FFI_Error_Destroy(&destroyed);
  return true;
}

void XlaCall::find_stream() {
  auto stream = HL_XLA_ARGUMENTS(Stream_Get);
  auto ordinal = HL_XLA_ARGUMENTS(DeviceOrdinal_Get);
  stream.ctx = ordinal.ctx = frame_.ctx;
  if (has_failed(frame_.api->XLA_FFI_Stream_Get(&stream)) ||
      has_failed(frame_.api->XLA_FFI_DeviceOrdinal_Get(&ordinal))) {
    throw Failure(HL_ERROR_DEVICE, "XLA gave hotloop no CUDA stream");
  }
  device_.index = ordinal.device_ordinal;
  options_.stream = stream.stream;
  options_.allocator_context = this;
  options_.allocate = [](void* call, hl_device /*device*/, std::int64_t bytes, void* /*stream*/) {
    return static_cast<XlaCall*>(call)->allocate(bytes);
  };
  options_.release = [](void* call, hl_device /*device*/, void* memory, void* /*stream*/) {
    static_cast<XlaCall*>(call)->release(memory);
  };
}

// XLA's allocator is ordered on the stream that it computes on.
void* XlaCall::allocate(std::size_t bytes) noexcept {
  try {
    blocks_.reserve(blocks_.size() + 1);
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
  auto asked = HL_XLA_ARGUMENTS(DeviceMemory_Allocate);
  asked.ctx = frame_.ctx;
  asked.size = bytes + kAlignment;
  asked.alignment = kXlaAlignment;
  if (device_.kind == HL_DEVICE_CPU) {
    asked.data = std::malloc(asked.size);
  } else if (has_failed(frame_.api->XLA_FFI_DeviceMemory_Allocate(&asked))) {
    return nullptr;
  }
  if (asked.data == nullptr) return nullptr;
  void* aligned = asked.data;
  std::size_t space = asked.size;
  blocks_.push_back({asked.data, std::align(kAlignment, bytes, aligned, space), asked.size});
  return blocks_.back().aligned;
}

void XlaCall::release(void* memory) noexcept {
  const auto block = std::ranges::find(blocks_, memory, &Block::aligned);
  auto freed = HL_XLA_ARGUMENTS(DeviceMemory_Free);
  freed.ctx = frame_.ctx;
  freed.size = block->bytes;
  freed.data = block->given;
  blocks_.erase(block);
  if (device_.kind == HL_DEVICE_CPU) return std::free(freed.data);
  static_cast<void>(has_failed(frame_.api->XLA_FFI_DeviceMemory_Free(&freed)));
}

bool XlaCall::make_result(hl_array& layout) noexcept {
  if (made_.size() == results_.size()) return false;
  const hl_array& result = results_[made_.size()];
  if (!std::equal(layout.shape, layout.shape + layout.ndim, result.shape,
                  result.shape + result.ndim))
    return false;
  constexpr std::size_t kWidestElement = 8;
  const std::size_t bytes = layout.ndim > 0 ? layout.shape[0] * layout.strides[0] : kWidestElement;
  layout.device = device_;
  layout.data = layout.dtype == result.dtype ? result.data : allocate(bytes);
  made_.push_back(layout);
  return layout.data != nullptr || bytes == 0;
}

void XlaCall::run_in_any_dtype(const Function& function) {
  check(function(&results_.at(0), &options_));
}

void XlaCall::run(const Function& function) {
  hl_options making = options_;
  making.make_out_context = this;
  making.make_out = [](void* call, hl_array* layout) {
    return static_cast<XlaCall*>(call)->make_result(*layout) ? 0 : 1;
  };
  const int status = function(nullptr, &making);
  if (status == HL_ERROR_CANCELLED && !made_.empty() && made_.back().data == nullptr)
    throw Failure(HL_ERROR_MEMORY, "XLA has no memory for hotloop's result");
  check(status);
  for (std::size_t k = 0; k < made_.size(); ++k) {
    if (made_[k].dtype != results_[k].dtype) check(hl_copy(&made_[k], &results_[k], &options_));
  }
}

}  // namespace binding
