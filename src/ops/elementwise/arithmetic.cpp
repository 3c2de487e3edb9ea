// add, subtract, multiply, divide, absdiff, minimum, maximum and weighted sums.
#include "ops/elementwise/engine.hpp"
#include "runtime/streaming/chunks.hpp"

namespace hl {
namespace {

using enum Arithmetic;

// An operation's formulas. Without those for integers, they are read as float64.
struct Formulas {
  Arithmetic floats;
  std::optional<Arithmetic> wrapped{};
  std::optional<Arithmetic> saturated{};
  std::optional<Arithmetic> bools{};  // on 0 and 1
};

constexpr Formulas kAdd = {add_floats, add_wrapped, add_saturated, greatest};
constexpr Formulas kSubtract = {subtract_floats, subtract_wrapped, subtract_saturated};
constexpr Formulas kMultiply = {multiply_floats, multiply_wrapped, multiply_saturated, least};
constexpr Formulas kDivide = {divide_floats};
constexpr Formulas kAbsdiff = {absdiff_floats, absdiff_wrapped, absdiff_saturated, absdiff_wrapped};
constexpr Formulas kMinimum = {least_float, least, least, least};
constexpr Formulas kMaximum = {greatest_float, greatest, greatest, greatest};

hl_dtype signed_of_size(i64 size) {
  return size == 2 ? HL_I16 : size == 4 ? HL_I32 : size == 8 ? HL_I64 : HL_F64;
}

// NumPy's rule: the smallest dtype that holds both.
hl_dtype promote(hl_dtype a, hl_dtype b) {
  if (a == b || b == HL_BOOL) return a;
  if (a == HL_BOOL) return b;
  if (size_of(a) < size_of(b)) std::swap(a, b);
  if (size_of(a) > size_of(b) && (kind_of(a) == kind_of(b) || is_float(a))) return a;
  if (is_float(a) || is_float(b)) return fits_float32(a) && fits_float32(b) ? HL_F32 : HL_F64;
  if (size_of(a) > size_of(b) && kind_of(a) == 'i') return a;
  return signed_of_size(2 * size_of(a));
}

ElementwiseOperation operation_for(const Formulas& formulas, hl_dtype dtype, bool saturate) {
  if (is_float(dtype)) return {formulas.floats, dtype == HL_F64 ? HL_F64 : HL_F32};
  if (dtype != HL_BOOL) return {*(saturate ? formulas.saturated : formulas.wrapped), dtype};
  if (!formulas.bools) {
    fail(HL_ERROR_TYPE, "a and b both have dtype bool; convert one, or use absdiff");
  }
  return {*formulas.bools, HL_U8};
}

void run_into(Call& call, const ElementwiseOperation& operation, const View& a, const View& b,
              const View& target) {
  if (call.is_chunked()) {
    const auto bytes = [&](const Box& box) {
      return box.of(a).dense_bytes() + box.of(b).dense_bytes() + box.of(target).dense_bytes();
    };
    in_chunks(call, {target.shape(), bytes}, [&](const Box& box) {
      run_elementwise(call, operation, box.of(a), box.of(b), box.of(target));
    });
  } else {
    run_elementwise(call, operation, a, b, target);
  }
}

// The axes are taken in the order in which the output lies in memory, so that arrays in Fortran's
// order, or all transposed alike, are dense too.
void run(Call& call, const ElementwiseOperation& operation, const View& a, const View& b) {
  if (!call.has_work()) return;
  const View& target = call.target(true);
  if (target.is_dense()) {
    run_into(call, operation, a, b, target);
    return call.finish();
  }
  const AxisOrder order = order_in_memory(target);
  const auto turned = [&](const View& view) { return in_order(view, target.ndim, order); };
  run_into(call, operation, turned(a), turned(b), turned(target));
  call.finish();
}

void combine(const Formulas& formulas, const Argument& a, const Argument& b, bool saturate,
             const hl_array* out, const hl_options* options) {
  const hl_dtype common = promote(a.dtype, b.dtype);
  const View result =
      broadcast_result(a, b, 0, formulas.wrapped || is_float(common) ? common : HL_F64);
  const ElementwiseOperation operation = operation_for(formulas, result.dtype, saturate);
  Call call({{&a, &b}, {out, result}, "elementwise"}, options);
  run(call, operation, a, b);
}

void weigh(const Argument& a, const Argument& b, double of_a, double of_b, double offset,
           const hl_array* out, const hl_options* options) {
  const View result = broadcast_result(a, b, 0, promote(a.dtype, b.dtype));
  Call call({{&a, &b}, {out, result, "out", true}, "elementwise"}, options);
  const bool is_single =
      fits_float32(a.dtype) && fits_float32(b.dtype) && fits_float32(call.out_dtype());
  run(call,
      {.formula = weighted_sum,
       .real = is_single ? HL_F32 : HL_F64,
       .weights = {of_a, of_b, offset}},
      a, b);
}

}  // namespace
}  // namespace hl

using namespace hl;

int hl_add(const hl_array* a, const hl_array* b, int saturate, const hl_array* out,
           const hl_options* options) {
  return entry("add", [&] { combine(kAdd, {a, "a"}, {b, "b"}, saturate != 0, out, options); });
}

int hl_subtract(const hl_array* a, const hl_array* b, int saturate, const hl_array* out,
                const hl_options* options) {
  return entry("subtract", [&] {
    combine(kSubtract, {a, "a"}, {b, "b"}, saturate != 0, out, options);
  });
}

int hl_multiply(const hl_array* a, const hl_array* b, int saturate, const hl_array* out,
                const hl_options* options) {
  return entry("multiply", [&] {
    combine(kMultiply, {a, "a"}, {b, "b"}, saturate != 0, out, options);
  });
}

int hl_absdiff(const hl_array* a, const hl_array* b, int saturate, const hl_array* out,
               const hl_options* options) {
  return entry("absdiff", [&] {
    combine(kAbsdiff, {a, "a"}, {b, "b"}, saturate != 0, out, options);
  });
}

int hl_divide(const hl_array* a, const hl_array* b, const hl_array* out,
              const hl_options* options) {
  return entry("divide", [&] { combine(kDivide, {a, "a"}, {b, "b"}, false, out, options); });
}

int hl_minimum(const hl_array* a, const hl_array* b, const hl_array* out,
               const hl_options* options) {
  return entry("minimum", [&] { combine(kMinimum, {a, "a"}, {b, "b"}, false, out, options); });
}

int hl_maximum(const hl_array* a, const hl_array* b, const hl_array* out,
               const hl_options* options) {
  return entry("maximum", [&] { combine(kMaximum, {a, "a"}, {b, "b"}, false, out, options); });
}

int hl_weighted_sum(const hl_array* a, const hl_array* b, double weight_a, double weight_b,
                    double offset, const hl_array* out, const hl_options* options) {
  return entry("weighted_sum", [&] {
    weigh({a, "a"}, {b, "b"}, weight_a, weight_b, offset, out, options);
  });
}

int hl_add_i32(const int32_t* a, const int32_t* b, int32_t* out, int64_t n, const char* device) {
  return entry("add", [&] {
    if (n < 0) fail(HL_ERROR_VALUE, "n is negative: ", n);
    const auto vector = [&](const int32_t* data) {
      return to_array(View::dense(Shape(&n, 1), HL_I32, kHost, {const_cast<int32_t*>(data)}));
    };
    const hl_array arrays[] = {vector(a), vector(b), vector(out)};
    hl_options options;
    hl_options_init(&options, sizeof options);
    options.device = device;
    combine(kAdd, {&arrays[0], "a"}, {&arrays[1], "b"}, false, &arrays[2], &options);
  });
}
