#include <charconv>
#include <cstdlib>
#include <string_view>

#include "backends/gpu/backend.hpp"
#include "core/error.hpp"

namespace hl::gpu {

i64 usable_shared_bytes(i64 offers, i64 least) {
  const char* setting = std::getenv("HOTLOOP_SHARED_KB");
  const std::string_view text = setting == nullptr ? "" : setting;
  if (text.empty()) return offers;
  int kilobytes = 0;
  const char* end = text.data() + text.size();
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): `end` bounds the read.
  if (std::from_chars(text.data(), end, kilobytes).ptr != end || kilobytes <= 0) {
    fail(HL_ERROR_VALUE, "HOTLOOP_SHARED_KB is '", text, "'; use a whole number, such as 64");
  }
  return std::min(offers, std::max(i64{kilobytes} << 10, least));
}

}  // namespace hl::gpu
