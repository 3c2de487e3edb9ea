// Stands in for the OpenCL back end in a build without its headers.
#include "backends/backend.hpp"
#include "core/error.hpp"

namespace hl::opencl {
namespace {

constexpr const char* kProblem =
    "this build has no OpenCL kernels; install the OpenCL headers (opencl-c-headers) and rebuild "
    "hotloop";

}  // namespace

Inventory discover() { return {{}, kProblem}; }
std::unique_ptr<Backend> open(int /*index*/) { fail(HL_ERROR_DEVICE, kProblem); }

}  // namespace hl::opencl
