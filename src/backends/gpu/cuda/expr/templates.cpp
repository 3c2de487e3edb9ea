// Embeds the PTX of templates.cu, and finds its parts.
#include <map>

#include "backends/gpu/cuda/expr/ptx.hpp"
#include "core/error.hpp"

asm(".pushsection .rodata\n"
    "hl_ptx_templates: .incbin \"templates.ptx\"\n"
    ".byte 0\n"
    ".popsection");
extern "C" __attribute__((visibility("hidden"))) const char hl_ptx_templates[];

namespace hl::cuda {
namespace {

struct Parts {
  std::map<std::string_view, std::string_view> entries;
  std::string declarations;
};

Parts split(std::string_view text) {
  constexpr std::string_view kHeaderEnd = ".address_size 64";
  constexpr std::string_view kEntry = ".visible .entry ";
  constexpr std::string_view kEntryEnd = "\n}\n";
  Parts parts;
  text.remove_prefix(text.find(kHeaderEnd) + kHeaderEnd.size());
  for (std::size_t start = text.find(kEntry); start != std::string_view::npos;
       start = text.find(kEntry)) {
    parts.declarations += text.substr(0, start);
    text.remove_prefix(start);
    const std::string_view entry = text.substr(0, text.find(kEntryEnd) + kEntryEnd.size());
    parts.entries[entry.substr(kEntry.size(), entry.find('(') - kEntry.size())] = entry;
    text.remove_prefix(entry.size());
  }
  parts.declarations += text;
  return parts;
}

const Parts& parts() {
  static const Parts* const kParts = new Parts(split(hl_ptx_templates));
  return *kParts;
}

}  // namespace

std::string_view template_entry(const std::string& name) {
  const auto found = parts().entries.find(name);
  if (found == parts().entries.end()) fail(HL_ERROR_INTERNAL, "no PTX for ", name);
  return found->second;
}

const std::string& template_declarations() { return parts().declarations; }

}  // namespace hl::cuda
