// The one exception that the library throws inside itself. runtime/abi.hpp turns it into a status.
#pragma once

#include <hotloop/hotloop.h>

#include <sstream>
#include <stdexcept>
#include <string>

namespace hl {

struct Error : std::runtime_error {
  Error(hl_status code, const std::string& message) : std::runtime_error(message), status(code) {}
  hl_status status;
};

template <class... Parts>
std::string join(const Parts&... parts) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  (text << ... << parts);
  return text.str();
}

template <class... Parts>
[[noreturn]] void fail(hl_status status, const Parts&... parts) {
  throw Error(status, join(parts...));
}

}  // namespace hl
