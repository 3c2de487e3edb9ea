// What cdist.h needs of a caller's formula, if HL_USER_FORMULA is defined. The back end supplies
// what backends/gpu/expr/tiles.cpp generates:
//   user_traits()                         a constant: whether the epilogue selects, and then two
//                                         bits for what each sum holds
//   user_step(sums, x, y, parameters)     adds one feature
//   user_finish(sums, x, y, parameters)   the distance, where x and y point at the rows' scalars

enum { IS_WEIGHTED, IS_SQUARED = 0, NEVER_ROUNDS = 0, READS_BITS = 0, TAKES_PADDING = 0 };
typedef const HL_GLOBAL real* Parameter;

HL_FUNCTION Parameter parameter_of(const Operands* at) { return at->weights; }
HL_FUNCTION bool selects(HL_UNUSED const DistanceJob* job) { return (user_traits() & 1) != 0; }
HL_FUNCTION int kind_of_sum(int sum) { return user_traits() >> (1 + 2 * sum) & 3; }

HL_FUNCTION real start_of_sum(int sum) {
  const int kind = kind_of_sum(sum);
  return (real)(kind == kKeepsLargest ? -INFINITY : kind == kKeepsLeast ? INFINITY : 0);
}

HL_FUNCTION void user_merge(real* totals, real* sums) {
  HL_UNROLL
  for (int s = 0; s < SUMS; ++s) {
    if (kind_of_sum(s) == kKeepsSum) {
      add_compensated(&totals[s], &sums[s]);
    } else {
      totals[s] = kind_of_sum(s) == kKeepsNothing ? 0 : sums[s];
    }
  }
}

#undef FORMULA_LOAD
#undef FORMULA_STEP
#undef FORMULA_MERGE
#define FORMULA_LOAD(value, w) (value)
#define FORMULA_STEP(sums, x, y, w, parameters) user_step(sums, x, y, parameters)
#define FORMULA_MERGE(totals, sums, count, parameters) user_merge(totals, sums)
