// The kernels that check and repair a transform.
#include "backends/gpu/cuda/filter/dialect.cuh"

namespace hl::cuda::shared_kernels {

template <class real, int STAGE, int THREADS = gpu::tuning::kStreamThreads>
struct Verdicts {
  HL_KERNEL_TYPES(1)
#include "backends/gpu/filter/kernels/fft_check.h"
  static_assert(int{kTallied} == kTallyFields && kMostSamples <= THREADS);
};

template <class real, int STAGE = kExamine, int THREADS = gpu::tuning::repair_threads(sizeof(real))>
struct Examine {
  HL_KERNEL_TYPES(gpu::tuning::repair_groups(STAGE == kExamine))
#include "backends/gpu/filter/kernels/fft_examine.h"
};

template <class real, int STAGE = kRepair, int THREADS = gpu::tuning::repair_threads(sizeof(real))>
struct Repair {
  HL_KERNEL_TYPES(gpu::tuning::repair_groups(STAGE == kExamine))
#include "backends/gpu/filter/kernels/fft_repair.h"
};

void start_check(const Launch& launch, CudaBackend& backend, Context& context) {
  const int stage = launch.variant.stage;
  visit_real(launch.variant.real, [&]<class real>(real) {
    (stage == kSample    ? start<Verdicts<real, kSample>>
     : stage == kVerdict ? start<Verdicts<real, kVerdict>>
     : stage == kExamine ? start<Examine<real>>
                         : start<Repair<real>>)(launch, backend, context);
  });
}

}  // namespace hl::cuda::shared_kernels
