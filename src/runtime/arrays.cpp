// Describing, allocating and copying arrays.
#include <utility>

#include "core/strided_loop.hpp"
#include "runtime/call.hpp"
#include "runtime/devices.hpp"
#include "runtime/memory_budget.hpp"

using namespace hl;

namespace {

void explain_copy(const hl_options& options, const View& target, hl_device device) {
  const hl_array result = to_array(View::dense(target.shape(), target.dtype));
  write_sized(options.plan,
              {0, result, device, "copy", "the arrays are there", "it is the only one"}, "plan");
}

}  // namespace

int hl_array_init(hl_array* array, const void* data, int dtype, int ndim, const int64_t* shape) {
  return entry("array_init", [&] {
    View view = read_layout(dtype, ndim, shape, "array");
    view.address.base = const_cast<void*>(data);
    required(array, "array") = to_array(view);
  });
}

int hl_allocate(hl_array* array, void* stream) {
  return entry("allocate", [&] {
    const hl_array& wanted = required(array, "array");
    View view = read_layout(wanted.dtype, wanted.ndim, wanted.shape, "array");
    view.device = wanted.device;
    view.address.base = allocate_array(view.device, view.dense_bytes(), stream);
    *array = to_array(view);
  });
}

int hl_free(hl_array* array, void* stream) {
  return entry("free", [&] {
    if (required(array, "array").data == nullptr) return;
    check_device(array->device, "array");
    // The memory is gone even if the back end then fails.
    release_array(array->device, std::exchange(array->data, nullptr), stream);
  });
}

int hl_copy(const hl_array* from, const hl_array* to, const hl_options* options) {
  return entry("copy", [&] {
    const Argument source(from, "from");
    hl_options settings = read_options(options);
    const View layout = View::dense(source.shape(), source.dtype);
    const Argument target = find_output({to, layout, "to"}, settings).value_or(source);
    if (!std::ranges::equal(source.shape(), target.shape())) {
      fail(HL_ERROR_VALUE, "from has shape ", text_of(source.shape()), " but to has shape ",
           text_of(target.shape()));
    }
    if (to != nullptr || settings.plan == nullptr) check_writable(target);
    const hl_device device = device_of(std::array{&source, &target});
    if (settings.plan != nullptr) return explain_copy(settings, target, device);
    Context context(cancelled_by_exit(settings), target.on_host());
    context.use_device(device, memory_budget_on(device), info_of(device).largest_array);
    const bool overlaps = may_overlap(source, target);
    transfer(overlaps ? copy_of(source, source.dtype, device, context) : View(source), target,
             context);
  });
}

int hl_copy_where(const hl_array* from, const hl_array* mask, const hl_array* to,
                  const hl_options* options) {
  return entry("copy_where", [&] {
    const Argument source(from, "from"), chosen(mask, "mask"), target(to, "to");
    const Shape shape = target.shape();
    if (!std::ranges::equal(source.shape(), shape) || chosen.ndim > target.ndim ||
        chosen.ndim < target.ndim - 1 ||
        !std::ranges::equal(chosen.shape(), shape.first(chosen.ndim))) {
      fail(HL_ERROR_VALUE, "from has shape ", text_of(source.shape()), " and mask has ",
           text_of(chosen.shape()), ", but to has ", text_of(shape));
    }
    if (source.dtype != target.dtype || size_of(chosen.dtype) != 1) {
      fail(HL_ERROR_TYPE, "from has dtype ", name_of(source.dtype), " and mask has ",
           name_of(chosen.dtype), ", but they need ", name_of(target.dtype), " and one byte");
    }
    check_writable(target);
    hl_options settings = read_options(options);
    const hl_device device = device_of(std::array{&source, &chosen, &target});
    if (settings.plan != nullptr) return explain_copy(settings, target, device);
    if (target.count() == 0) return;
    Context context(cancelled_by_exit(settings), target.on_host());
    context.use_device(device, memory_budget_on(device), info_of(device).largest_array);
    const auto usable = [&](const View& view) {
      return view.device == target.device && view.is_aligned() && !may_overlap(view, target)
                 ? view
                 : copy_of(view, view.dtype, target.device, context);
    };
    std::array<View, 3> views = {usable(source), target, usable(chosen)};
    i64 channels = 1;
    if (chosen.ndim < target.ndim) {
      views[2] = views[2].with_axis(chosen.ndim, target.last_extent());
      const i64 size = size_of(target.dtype);
      if (views[0].last_stride() == size && target.last_stride() == size) {
        channels = target.last_extent();
        for (View& view : views) view = view.without_axis(chosen.ndim);
      }
    }
    coalesce(views);
    for_each_runs(views, [&](const Runs& runs, const auto& part) {
      backend_of(target.device)
          .copy_where(
              {part[0].address, part[1].address, part[2].address, runs, channels, target.dtype},
              context);
    });
  });
}
