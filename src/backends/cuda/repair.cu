// The kernels that check and repair a transform.
#include "backends/cuda/filter.cuh"

namespace hl::cuda::shared_kernels {

template <class real, int STAGE, int THREADS = gpu::tuning::kStreamThreads>
struct Verdicts {
  static constexpr int kGroups = 1;
  HL_KERNEL_TYPES
// clang-format off
#include "backends/gpu/kernels/work.h"
#include "formulas/flat.h"
#include "formulas/fft_error.h"
#include "backends/gpu/kernels/lines.h"
#include "backends/gpu/kernels/reduce.h"
#include "backends/gpu/kernels/spans.h"
#include "backends/gpu/kernels/verdict.h"
  // clang-format on
  static_assert(int{kTallied} == kTallyFields && kMostSamples <= THREADS);
};

template <class real, int THREADS = gpu::tuning::repair_threads(sizeof(real))>
struct Repair {
  static constexpr int kGroups = gpu::tuning::kRepairGroups;
  HL_KERNEL_TYPES
// clang-format off
#include "backends/gpu/kernels/work.h"
#include "formulas/flat.h"
#include "formulas/fft_error.h"
#include "backends/gpu/kernels/lines.h"
#include "backends/gpu/kernels/search.h"
#include "backends/gpu/kernels/spans.h"
#include "backends/gpu/kernels/repair.h"
  // clang-format on
};

void start_check(const Launch& launch, CudaBackend& backend, Context& context) {
  visit_real(launch.variant.real, [&]<class real>(real) {
    (launch.variant.kernel == Kernel::repair ? start<Repair<real>>
     : launch.variant.stage == kSample       ? start<Verdicts<real, kSample>>
                                       : start<Verdicts<real, kVerdict>>)(launch, backend, context);
  });
}

}  // namespace hl::cuda::shared_kernels
