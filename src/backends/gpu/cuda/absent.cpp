// Stands in for the CUDA back end in a build without nvcc.
#include "backends/backend.hpp"
#include "core/error.hpp"

namespace hl::cuda {
namespace {

constexpr const char* kProblem =
    "this build has no CUDA kernels; rebuild hotloop with the CUDA toolkit's nvcc on PATH, or use "
    "'opencl'";

}  // namespace

Inventory discover() { return {{}, kProblem}; }
std::unique_ptr<Backend> open(int /*index*/) { fail(HL_ERROR_DEVICE, kProblem); }
int owner_of(const void* /*pointer*/) { fail(HL_ERROR_DEVICE, kProblem); }

}  // namespace hl::cuda
