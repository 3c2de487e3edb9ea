// What cdist.h needs of a built-in formula, beyond what operands.h lists.

enum { TAKES_PADDING = 1 };
typedef real Parameter;

HL_FUNCTION Parameter parameter_of(const Operands* at) { return at->parameter; }
HL_FUNCTION bool selects(const DistanceJob* job) { return job->kind == kToNearest; }
HL_FUNCTION real start_of_sum(HL_UNUSED int sum) { return 0; }

// Under cosine every pair of a data set can fail the check, while other failures are rare.
enum { REPAIRED_ROWS = CANCELS ? 4 : 1 };
#include "backends/gpu/distance/kernels/repair.h"
