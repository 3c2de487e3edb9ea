// The rank filters' part of the vocabulary of gpu/filter/rank/kernels/work.h.
#include "formulas/filter/border.h"
#include "formulas/filter/shapes.h"
#include "formulas/filter/rank_shapes.h"
#include "backends/gpu/filter/rank/job.h"

#define add_local(word, value) atomic_add(word, value)
#define HL_NETWORK(number) HL_FUNCTION void run_network(const real* in, real* out)
