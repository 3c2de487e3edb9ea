#include "backends/gpu/opencl/backend.hpp"

namespace hl::opencl {
namespace {

constexpr int kSide = gpu::tuning::kTransposedSide;

KernelSpec spec_for_bits(const char* kernel, hl_dtype dtype) {
  constexpr const char* kTypes[] = {"uchar", "ushort", "uint", "ulong"};
  return {"backends/gpu/opencl/copy.cl", kernel, HL_F32,
          join("-DBITS=", kTypes[std::countr_zero(static_cast<unsigned>(size_of(dtype)))],
               " -DSIDE=", kSide, " -DTHREADS=", tuning::kStreamThreads)};
}

}  // namespace

void OpenClBackend::copy(const CopyPlan& plan, Context& context) {
  const i64 count = plan.runs.loop.count * plan.runs.length;
  const i64 size = size_of(plan.to_dtype);
  if (plan.is_one_block()) {
    return check(driver().clEnqueueCopyBuffer(
                     queue_of(context.stream()).handle, buffer_of(plan.from), buffer_of(plan.to),
                     plan.from.offset, plan.to.offset, count * size, 0, nullptr, nullptr),
                 "copy on the device");
  }
  const i64 items = gpu::tuning::copy_threads(plan.runs.length);
  const Grid grid = thread_each(plan.runs.loop.count * items);
  if (plan.keeps_bits()) {
    return launch({"backends/gpu/opencl/copy.cl", "move_elements", HL_F32, ""}, grid, context,
                  plan.from, plan.to, plan.runs, items, size);
  }
  const bool single_will_do = fits_float32(plan.from_dtype) && fits_float32(plan.to_dtype);
  const hl_dtype real = single_will_do && !info_.has_float64 ? HL_F32 : HL_F64;
  visit_real(real, [&]<class T>(T) {
    launch({"backends/gpu/opencl/copy.cl", "convert_elements", real, ""}, grid, context, plan.from,
           plan.to, plan.runs, items, i64{plan.from_dtype}, i64{plan.to_dtype},
           static_cast<T>(plan.scale));
  });
}

void OpenClBackend::transpose(const TransposePlan& plan, Context& context) {
  const i64 squares =
      plan.runs.loop.count * ceil_div(plan.rows, kSide) * ceil_div(plan.runs.length, kSide);
  launch(spec_for_bits("transpose", plan.dtype), thread_each(squares * tuning::kStreamThreads),
         context, plan.from, plan.to, plan.runs, plan.rows, plan.from_row_step, plan.to_row_step);
}

void OpenClBackend::copy_where(const MaskedCopyPlan& plan, Context& context) {
  launch(spec_for_bits("copy_where", plan.dtype),
         thread_each(plan.runs.loop.count * plan.runs.length), context, plan.from, plan.to,
         plan.mask, plan.runs, plan.channels);
}

}  // namespace hl::opencl
