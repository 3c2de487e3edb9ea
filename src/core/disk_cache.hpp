// Compiled kernels, kept between processes. A cache that is damaged, full or unwritable costs only
// time, so nothing here reports a failure.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace hl {

// `key` is all that the bytes were made from.
std::optional<std::string> read_cached(std::string_view key);
void write_cached(std::string_view key, std::string_view bytes);

}  // namespace hl
