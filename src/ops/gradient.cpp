#include "ops/gradient.hpp"

#include "core/strided_loop.hpp"

namespace hl {
namespace {

constexpr i64 kMostSlicesBytes = i64{32} << 20;

}  // namespace

bool is_of_second(int of) {
  if (of != 0 && of != 1) fail(HL_ERROR_VALUE, "of is ", of, ", but must be 0 or 1");
  return of == 1;
}

void check_like_result(const Argument& argument, Shape result) {
  if (!std::ranges::equal(argument.shape(), result)) {
    fail(HL_ERROR_VALUE, argument.name, " has shape ", text_of(argument.shape()),
         " but the operation's result has shape ", text_of(result));
  }
}

void add_into(const View& sum, const View& terms, Call& call) {
  const hl_array arrays[] = {to_array(sum), to_array(terms)};
  const hl_options options = call.inner_options();
  if (const int status = hl_add(&arrays[0], &arrays[1], 0, &arrays[0], &options); status != HL_OK)
    fail(static_cast<hl_status>(status), hl_last_error());
}

void sum_repeats(View terms, const View& sum, Call& call) {
  const View totals = with_leading_axes(sum, terms.ndim);
  for (int axis = 0; axis < terms.ndim; ++axis) {
    while (terms.extents[axis] > totals.extents[axis]) {
      const i64 half = terms.extents[axis] / 2, rest = terms.extents[axis] - half;
      add_into(terms.sliced(axis, 0, half), terms.sliced(axis, rest, half), call);
      terms = terms.sliced(axis, 0, rest);
    }
  }
  transfer(terms, totals, call.context());
}

void sum_slices(const View& sum, i64 wanted, Call& call,
                const std::function<void(Address slices, i64 count)>& make) {
  Context& context = call.context();
  const i64 bytes = sum.dense_bytes();
  i64 count = std::min(wanted, std::min(kMostSlicesBytes, context.scratch_left()) / bytes);
  if (count <= 1) return make(sum.address, 1);
  const Context::Scope scope(context);
  const Address slices = context.scratch(call.backend(), count * bytes);
  make(slices, count);
  // The second half goes onto the first, until one is left.
  for (; count > 1; count -= count / 2) {
    const Runs runs = one_run(count / 2 * sum.count(), sum.dtype);
    call.backend().elementwise({slices,
                                slices + (count - count / 2) * bytes,
                                count == 2 ? sum.address : slices,
                                runs,
                                {sum.dtype, sum.dtype, sum.dtype},
                                {Arithmetic::add_floats, sum.dtype}},
                               context);
  }
}

}  // namespace hl
