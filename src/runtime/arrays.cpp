// Describing, allocating and copying arrays.
#include <utility>

#include "runtime/call.hpp"
#include "runtime/devices.hpp"
#include "runtime/memory_budget.hpp"

using namespace hl;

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
    if (settings.plan != nullptr) {
      const hl_array result = to_array(View::dense(target.shape(), target.dtype));
      return write_sized(settings.plan,
                         {0, result, device, "copy", "the arrays are there", "it is the only one"},
                         "plan");
    }
    Context context(cancelled_by_exit(settings), target.on_host());
    context.use_device(device, memory_budget_on(device), info_of(device).largest_array);
    const bool overlaps = may_overlap(source, target);
    transfer(overlaps ? copy_of(source, source.dtype, device, context) : View(source), target,
             context);
  });
}
