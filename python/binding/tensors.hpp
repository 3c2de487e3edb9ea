// Reads PyTorch's tensors through DLPack's table of C functions, with no link to PyTorch.
#pragma once

#include "operand.hpp"

namespace binding {

// Sets the operand's array and stream if `given` is a plain tensor that nothing is tracing or
// differentiating. Otherwise hotloop/_runtime/tracing.py has to look at it.
bool read_plain_tensor(nb::handle given, Operand& operand, bool& is_eager);

// For any tensor. False if it has no such form, or if this PyTorch lacks the table.
bool describe_tensor(nb::handle given, hl_array& array);

// Called when a tensor first turns up.
void admit_torch(nb::handle module);

}  // namespace binding
