#include "runtime/memory_budget.hpp"

#include <charconv>
#include <cstdlib>
#include <map>
#include <mutex>

#include "runtime/abi.hpp"
#include "runtime/devices.hpp"

namespace hl {
namespace {

constexpr const char* kVariable = "HOTLOOP_DEVICE_MEMORY";

struct Ledger {
  std::mutex mutex;
  std::map<void*, i64> arrays;
  std::map<std::pair<int, int>, i64> totals;

  i64& total_on(hl_device device) { return totals[{device.kind, device.index}]; }
};

Ledger& ledger() {
  static auto* const only = new Ledger;  // arrays may be freed while the process exits
  return *only;
}

// Such as "1000000", "512M" or "1.5 GiB".
std::optional<i64> parse_bytes(const char* given) {
  const std::string text = lower_case(given);
  double number = 0;
  const char* end = text.data() + text.size();
  std::string_view unit(std::from_chars(text.data(), end, number).ptr, end);
  if (unit.starts_with(' ')) unit.remove_prefix(1);
  const std::size_t power = unit.empty() ? 0 : std::string_view("bkmg").find(unit.front());
  const std::string_view rest = unit.substr(unit.empty() ? 0 : 1);
  if (power == std::string_view::npos ||
      !(rest.empty() || (power > 0 && (rest == "b" || rest == "ib")))) {
    return std::nullopt;
  }
  number = std::ldexp(number, 10 * static_cast<int>(power));
  return number >= 1 && number < 0x1p62 ? std::optional(static_cast<i64>(number)) : std::nullopt;
}

std::optional<i64> read_limit() {
  const char* text = std::getenv(kVariable);
  if (text == nullptr || *text == '\0') return std::nullopt;
  if (const std::optional<i64> limit = parse_bytes(text)) return limit;
  fail(HL_ERROR_VALUE, kVariable, " is '", text,
       "'; use a positive number of bytes, or one with K, M or G, such as '512M'");
}

}  // namespace

i64 memory_budget_on(hl_device device) {
  const std::optional<i64> limit = device == kHost ? std::nullopt : read_limit();
  if (!limit) return INT64_MAX;
  const std::lock_guard lock(ledger().mutex);
  return std::max<i64>(*limit - ledger().total_on(device), 0);
}

void* allocate_array(hl_device device, i64 bytes, Stream stream) {
  Backend& backend = backend_of(device);
  if (const i64 memory_budget = memory_budget_on(device); bytes > memory_budget) {
    fail(HL_ERROR_MEMORY, "the array needs ", bytes, " bytes on ", name_of(device), ", but ",
         kVariable, " leaves ", memory_budget);
  }
  void* memory = backend.allocate(bytes, stream);
  if (device == kHost) return memory;
  try {
    const std::lock_guard lock(ledger().mutex);
    i64& total = ledger().total_on(device);
    ledger().arrays[memory] = bytes;
    total += bytes;
  } catch (const std::bad_alloc&) {
    backend.release(memory, stream);
    throw;
  }
  return memory;
}

void release_array(hl_device device, void* memory, Stream stream) {
  Backend& backend = backend_of(device);
  if (device != kHost) {
    const std::lock_guard lock(ledger().mutex);
    if (const auto entry = ledger().arrays.extract(memory))
      ledger().total_on(device) -= entry.mapped();
  }
  backend.release(memory, stream);
}

}  // namespace hl
