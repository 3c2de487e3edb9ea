// add.
#include "api/elementwise.hpp"

#include "api/bands.hpp"
#include "api/walks.hpp"

namespace hl {
namespace {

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

Operation addition(const View& a, const View& b, hl_dtype dtype, bool saturate) {
  if (dtype == HL_F32 || dtype == HL_F64) return {Arithmetic::add_plain, dtype};
  if (dtype != HL_I32 && dtype != HL_I64) {
    fail(HL_ERROR_TYPE, "a of dtype ", name_of(a.dtype), " and b of dtype ", name_of(b.dtype),
         " give ", name_of(dtype),
         ", but add gives int32, int64, float32 or float64; convert one, or use image.add");
  }
  if (saturate) return {Arithmetic::add_saturated, dtype};
  return {Arithmetic::add_plain, dtype == HL_I32 ? HL_U32 : HL_U64};
}

void add(const Argument& a, const Argument& b, bool saturate, const hl_array* out,
         const hl_options* options) {
  const View result = broadcast_result(a, b, 0, promote(a.dtype, b.dtype));
  const Operation operation = addition(a, b, result.dtype, saturate);
  Call call({a, b, result, {}, "elementwise"}, out, options);
  if (!call.has_work()) return;
  const View& target = call.target(true);
  if (call.is_banded()) {
    const auto bytes = [&](const Box& box) {
      return (box.of(a).count() + box.of(b).count() + box.count()) * size_of(result.dtype);
    };
    in_bands(call, {result.shape(), bytes}, [&](const Box& box) {
      run_elementwise(call, operation, box.of(a), box.of(b), box.of(target));
    });
  } else {
    run_elementwise(call, operation, a, b, target);
  }
  call.finish();
}

}  // namespace

void run_elementwise(Call& call, const Operation& operation, const View& a, const View& b,
                     const View& out) {
  const auto run = [&](const Runs& runs, Address first, Address second, Address to) {
    call.backend().elementwise({first, second, to, runs, operation.formula, operation.dtype,
                                operation.alpha_period, operation.alpha_rule},
                               call.context());
  };
  // The usual case is one run, and finding that out the long way would take most of a small call.
  const i64 count = out.count();
  const auto is_one_run = [&](const View& view) {
    return view.device == call.device() && view.dtype == out.dtype && view.count() == count &&
           view.is_dense() && view.is_aligned();
  };
  if (is_one_run(a) && is_one_run(b) && is_one_run(out) && !may_overlap(out, a) &&
      !may_overlap(out, b)) {
    return run(one_run(count, out.dtype), a.address, b.address, out.address);
  }
  const auto prepare = [&](const View& view) {
    return call.input(view, out.dtype, Rows::dense_or_repeated).broadcast_to(out.shape());
  };
  std::array views = {prepare(a), prepare(b), View()};
  views[2] = call.output(out, Rows::dense, views[0], views[1], true);
  coalesce(views);
  for_each_runs(views, [&](const Runs& runs, const auto& part) {
    run(runs, part[0].address, part[1].address, part[2].address);
  });
}

}  // namespace hl

using namespace hl;

int hl_add(const hl_array* a, const hl_array* b, int saturate, const hl_array* out,
           const hl_options* options) {
  return entry("add", [&] { add({a, "a"}, {b, "b"}, saturate != 0, out, options); });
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
    add({&arrays[0], "a"}, {&arrays[1], "b"}, false, &arrays[2], &options);
  });
}
