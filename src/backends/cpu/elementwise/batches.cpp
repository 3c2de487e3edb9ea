#include "backends/cpu/elementwise/batches.hpp"

#include <hwy/cache_control.h>

#include "backends/cpu/host_pages.hpp"
#include "backends/cpu/tuning.hpp"

namespace hl::cpu {
namespace {

struct alignas(tuning::kLineBytes) Buffer {
  std::byte bytes[tuning::kBatchBytes];
};

// One operand's runs, as items of `width` elements: single elements, or whole short rows.
struct Layout {
  hl_dtype dtype;
  i64 size;
  i64 width;
  i64 item_step;
  bool repeats_within_item;

  [[nodiscard]] bool is_dense() const { return item_step == width * size && !repeats_within_item; }
};

void gather(const Layout& layout, const std::byte* from, i64 items, std::byte* to) {
  visit_bits(layout.dtype, [&]<class Bits>(Bits) {
    auto* next = reinterpret_cast<Bits*>(to);
    const i64 width = layout.width;
    const i64 step = layout.item_step;
    if (width == 1) {
      std::fill_n(next, items, *reinterpret_cast<const Bits*>(from));
    } else if (width <= tuning::kNarrowestCopiedRow) {
      const i64 stride = layout.repeats_within_item ? 0 : 1;
      for (i64 k = 0; k < width; ++k) {
        for (i64 item = 0; item < items; ++item)
          next[item * width + k] = reinterpret_cast<const Bits*>(from + item * step)[k * stride];
      }
    } else {
      for (i64 item = 0; item < items; ++item, next += width) {
        const auto* row = reinterpret_cast<const Bits*>(from + item * step);
        layout.repeats_within_item ? std::fill_n(next, width, *row) : std::copy_n(row, width, next);
      }
    }
  });
}

class Input {
 public:
  Input(const Layout& layout, const std::byte* first, hl_dtype real, const BatchKernels& kernels)
      : layout_(layout), first_(first), real_(real), kernels_(kernels) {}

  // Returns these items as a dense array of dtype `real`.
  const void* fetch(i64 item, i64 items) {
    if (layout_.item_step == 0 && items <= held_items_) return held_;
    held_items_ = items;
    held_ = first_ + item * layout_.item_step;
    if (layout_.is_dense()) {
      // The hardware's prefetcher stops at the end of each page.
      for (i64 byte = 0; byte < items * layout_.item_step; byte += tuning::kLineBytes)
        __builtin_prefetch(held_ + byte + tuning::kBatchPrefetchBytes);
    } else {
      gather(layout_, held_, items, gathered_.bytes);
      held_ = gathered_.bytes;
    }
    if (layout_.dtype != real_) {
      kernels_.promote(layout_.dtype, held_, items * layout_.width, promoted_.bytes);
      held_ = promoted_.bytes;
    }
    return held_;
  }

 private:
  Buffer gathered_;
  Buffer promoted_;
  const Layout& layout_;
  const std::byte* first_;
  hl_dtype real_;
  const BatchKernels& kernels_;
  const std::byte* held_ = nullptr;
  i64 held_items_ = 0;
};

// Writes a batch of results, of dtype `real`, to the items at `to`.
void deliver(const Layout& layout, hl_dtype real, const std::byte* results, i64 items,
             std::byte* to, bool streams) {
  Buffer narrowed;
  const i64 count = items * layout.width;
  if (is_float(real) && layout.dtype != real) {
    visit_real(real, [&]<class T>(T) {
      store_run(reinterpret_cast<const T*>(results), count, layout.dtype, narrowed.bytes,
                layout.size);
    });
    results = narrowed.bytes;
  }
  if (streams) return stream_run(results, to, count * layout.size);
  const i64 parts = layout.is_dense() ? 1 : items;
  const i64 bytes = count * layout.size / parts;
  for (i64 part = 0; part < parts; ++part)
    std::memcpy(to + part * layout.item_step, results + part * bytes, bytes);
}

bool should_stream(const ElementwisePlan& plan) {
  const StridedLoop& loop = plan.runs.loop;
  const i64 run_bytes = plan.runs.length * size_of(plan.dtypes[2]);
  return is_worth_streaming(plan.out.as() + offsets_at(&loop, loop.count / 2).of[2], run_bytes,
                            loop.count);
}

// Makes the loop's innermost axis the run, so that each element of the run stands for a whole row.
Runs rows_as_elements(const Runs& runs) {
  const StridedLoop& loop = runs.loop;
  Runs rows = {{loop.count / loop.shape[0], loop.ndim - 1, {}, {}}, loop.shape[0], {}};
  std::copy_n(loop.strides[0], kOperands, rows.step);
  for (int axis = 1; axis < loop.ndim; ++axis) {
    rows.loop.shape[axis - 1] = loop.shape[axis];
    std::copy_n(loop.strides[axis], kOperands, rows.loop.strides[axis - 1]);
  }
  return rows;
}

void run_items(const ElementwisePlan& plan, const Runs& runs, i64 width,
               const BatchKernels& kernels, Context& context) {
  const ElementwiseOperation& operation = plan.operation;
  const auto layout_of = [&](int k) {
    return Layout{plan.dtypes[k], size_of(plan.dtypes[k]), width, runs.step[k],
                  width > 1 && plan.runs.step[k] == 0};
  };
  const Layout layouts[] = {layout_of(0), layout_of(1), layout_of(2)};
  const Layout& target = layouts[2];
  const i64 item_bytes = width * size_of(operation.real);
  const i64 batch = tuning::kBatchBytes / item_bytes;
  const bool streams = should_stream(plan);
  const bool is_written_directly = target.is_dense() && target.dtype == operation.real && !streams;

  for_each_piece(runs, item_bytes, context, [&](const Offsets& at, i64 count) {
    Input a(layouts[0], plan.a.as() + at.of[0], operation.real, kernels);
    Input b(layouts[1], plan.b.as() + at.of[1], operation.real, kernels);
    Buffer results;
    std::byte* out = plan.out.as() + at.of[2];
    // A short first batch aligns the others with cache lines, unless that would split a pixel.
    i64 head =
        streams ? static_cast<i64>(-reinterpret_cast<std::uintptr_t>(out) % tuning::kLineBytes) : 0;
    head /= target.size;
    if (head == 0 || head % std::max(operation.alpha_period, 1) != 0) head = batch;
    for (i64 item = 0, items = 0; item < count; item += items) {
      items = std::min(item == 0 ? head : batch, count - item);
      std::byte* to = out + item * target.item_step;
      kernels.apply(operation, a.fetch(item, items), b.fetch(item, items),
                    is_written_directly ? to : results.bytes, items * width);
      if (!is_written_directly) deliver(target, operation.real, results.bytes, items, to, streams);
    }
    if (streams) hwy::FlushStream();
  });
}

}  // namespace

void run_in_batches(const ElementwisePlan& plan, const BatchKernels& kernels, Context& context) {
  const Runs& runs = plan.runs;
  // Setting up batches would take a tenth of a tiny call's time.
  const auto is_real = [&](hl_dtype dtype) { return dtype == plan.operation.real; };
  if (runs.loop.count == 1 && runs.length <= tuning::kBatchBytes && runs.step[0] != 0 &&
      runs.step[1] != 0 && std::ranges::all_of(plan.dtypes, is_real)) {
    return kernels.apply(plan.operation, plan.a.as(), plan.b.as(), plan.out.as(), runs.length);
  }
  const bool has_short_rows = runs.loop.ndim > 0 && runs.length > 1 &&
                              2 * runs.length * size_of(plan.operation.real) <= tuning::kBatchBytes;
  has_short_rows ? run_items(plan, rows_as_elements(runs), runs.length, kernels, context)
                 : run_items(plan, runs, 1, kernels, context);
}

}  // namespace hl::cpu
