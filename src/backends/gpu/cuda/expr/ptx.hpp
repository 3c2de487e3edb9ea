// The PTX of a caller's formula.
#pragma once

#include "backends/gpu/expr/launch.hpp"

namespace hl::cuda {

// A whole module, for any driver from 520 on.
struct Module {
  std::string text;
  std::string entry;
};

// `generation` is the card's major compute capability.
Module ptx_of(const gpu::GeneratedLaunch& launch, int generation);
Module ptx_of(const expr::TiledMetric& metric, hl_dtype real, bool selects, int generation);

// In templates.cpp. What nvcc has made of templates.cu: the whole of an entry, and all that lies
// outside the entries.
std::string_view template_entry(const std::string& name);
const std::string& template_declarations();

}  // namespace hl::cuda
