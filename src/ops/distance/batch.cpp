#include "ops/distance/batch.hpp"

namespace hl {
namespace {

// The part of an array for a box of the batch, with the batch's axes in full.
View part_of(const View& view, const Box& box, int own_axes) {
  View part = box.of(view, own_axes);
  std::array<i64, kMaxAxes> shape = box.extents;
  std::copy_n(view.extents.begin() + (view.ndim - own_axes), own_axes, shape.begin() + box.ndim);
  return part.broadcast_to(Shape(shape.data(), box.ndim + own_axes));
}

View without_batch(View view, int own_axes) {
  while (view.ndim > own_axes) view = view.without_axis(0);
  return view;
}

bool is_shared(const View& table) { return count_of(table.shape().first(table.ndim - 2)) == 1; }

// One of the arrays that the kernels write: dense along its rows, and on their device.
View output_table(const View& out, Call& call) {
  const std::optional<View> table = as_table(out);
  const bool is_usable = table && out.device == call.device() &&
                         (out.last_extent() == 1 || out.last_stride() == size_of(out.dtype));
  return is_usable ? *table : as_table(call.staged_output(out)).value_or(View());
}

}  // namespace

void require_table(const Argument& argument, bool is_alone) {
  if (argument.ndim < 2 || (is_alone && argument.ndim > 2)) {
    fail(HL_ERROR_VALUE, argument.name, " must be 2-D, rows by features, but has shape ",
         text_of(argument.shape()));
  }
}

View batch_result(const Argument& x, const Argument& y, Shape last, hl_dtype dtype) {
  View result = x.ndim == 2 && y.ndim == 2 ? View() : broadcast_result(x, y, 2, dtype);
  std::ranges::copy(last, result.extents.begin() + result.ndim);
  return View::dense(Shape(result.extents.data(), result.ndim + last.size()), dtype);
}

std::optional<View> as_table(const View& view) {
  std::array table = {view};
  coalesce(table, 1);
  if (table[0].ndim > 2) return std::nullopt;
  return table[0].ndim == 2 ? table[0] : table[0].with_axis(0);
}

Batch::Batch(const Argument& x, const Argument& y, std::initializer_list<View> outputs,
             int output_axes)
    : x_(x),
      y_(y),
      output_count_(static_cast<int>(outputs.size())),
      axes_(outputs.begin()->ndim - output_axes) {
  std::ranges::copy(outputs, outputs_.begin());
}

Extents Batch::extents_of(const View& x, const View& y) {
  Extents extents = Extents::of(x, y);
  if (x.ndim > 2 && is_shared(y) && as_table(x))
    extents.x_rows = count_of(x.shape().first(x.ndim - 1));
  return extents;
}

void Batch::run(const hl_metric* given, const MetricRequest& metric, Method method, Call& call,
                const Visitors& visit) {
  if (axes_ == 0)
    return visit.entry(x_, y_, outputs_,
                       Engine(Comparer(metric, call, method.shortcut), method, call));
  Context& context = call.context();
  // An early entry's results must not overwrite a later one's rows.
  const Outputs targets = outputs_;
  for (View& out : std::span(outputs_).first(output_count_)) {
    if (may_overlap(out, x_) || may_overlap(out, y_) ||
        (metric.array() != nullptr && may_overlap(out, *metric.array())))
      out = temporary(out.shape(), out.dtype, out.device, context);
  }
  if (metric.needs_statistics() && !(metric.sample() == Sample::y_alone && is_shared(y_))) {
    one_by_one(
        [&](const View& x, const View& y, const Outputs& outputs) {
          const hl_array arrays[] = {to_array(x), to_array(y)};
          const Argument rows[] = {{&arrays[0], x_.name}, {&arrays[1], y_.name}};
          const MetricRequest own(given, rows[0], rows[&x_ == &y_ ? 0 : 1], metric.sample());
          visit.entry(x, y, outputs, Engine(Comparer(own, call, method.shortcut), method, call));
        },
        context);
  } else if (const Engine engine(Comparer(metric, call, method.shortcut), method, call);
             !as_one_table(engine, visit)) {
    // An entry that repays a shortcut, or is this large, fills the device by itself.
    if (method.shortcut != Shortcut::none || method.is_centred ||
        entry_bytes(engine) > std::min(engine.piece_bytes(), call.memory_budget() / 8)) {
      one_by_one([&](const auto&... entry) { visit.entry(entry..., engine); }, context);
    } else {
      together(engine, visit);
    }
  }
  if (call.is_chunked()) call.arrivals().land_all();
  for (int k = 0; k < output_count_; ++k) {
    if (!same_elements(outputs_[k], targets[k])) transfer(outputs_[k], targets[k], context);
  }
}

// Entries that share y are just more rows of x.
bool Batch::as_one_table(const Engine& engine, const Visitors& visit) const {
  const std::optional<View> x = as_table(x_);
  if (!x || !is_shared(y_) || outputs_[0].ndim != axes_ + 2) return false;
  Outputs tables;
  for (int k = 0; k < output_count_; ++k) {
    const std::optional<View> table = as_table(outputs_[k]);
    if (!table) return false;
    tables[k] = *table;
  }
  visit.entry(*x, without_batch(y_, 2), tables, engine);
  return true;
}

void Batch::one_by_one(const std::function<void(const View&, const View&, const Outputs&)>& visit,
                       Context& context) const {
  const int own_axes = outputs_[0].ndim - axes_;
  Box one(shape());
  one.extents.fill(1);
  for_each_box(shape(), one, [&](const Box& box) {
    const Context::Scope scope(context);
    Outputs outputs;
    for (int k = 0; k < output_count_; ++k)
      outputs[k] = without_batch(box.of(outputs_[k], own_axes), own_axes);
    visit(without_batch(box.of(x_, 2), 2), without_batch(box.of(y_, 2), 2), outputs);
    context.poll();
  });
}

i64 Batch::entry_bytes(const Engine& engine) const {
  const Extents extents = Extents::of(x_, y_);
  i64 bytes = (extents.x_rows + extents.y_rows) * engine.comparer.row_bytes();
  for (int k = 0; k < output_count_; ++k) bytes += outputs_[k].dense_bytes() / count_of(shape());
  return bytes;
}

void Batch::together(const Engine& engine, const Visitors& visit) const {
  Call& call = engine.call;
  const int own_axes = outputs_[0].ndim - axes_;
  const auto rows_of = [&](const View& tables, const Box& box) {
    const View part = part_of(tables, box, 2);
    const std::optional<View> table = as_table(part);
    return engine.comparer.rows(
        table
            ? *table
            : as_table(copy_of(part, part.dtype, call.device(), call.context())).value_or(View()));
  };
  const auto run_box = [&](const Box& box) {
    const Context::Scope scope(call.context());
    const View x = rows_of(x_, box);
    const View y = &x_ == &y_ ? x : rows_of(y_, box);
    Outputs outputs;
    for (int k = 0; k < output_count_; ++k) {
      const View out = box.of(outputs_[k], own_axes);
      // Triangles are written as one run.
      outputs[k] =
          own_axes == 1 && !out.is_dense() ? call.staged_output(out) : output_table(out, call);
    }
    visit.entries(engine.comparer.plan(x, y, outputs[0], box.count()), outputs, engine);
    call.send_outputs();
  };
  const Extents extents = Extents::of(x_, y_);
  if (call.is_chunked()) {
    return in_chunks(call,
                     {shape(), [&](const Box& box) { return box.count() * entry_bytes(engine); }},
                     run_box);
  }
  const Box all(shape());
  const bool copies = !as_table(part_of(x_, all, 2)) || !as_table(part_of(y_, all, 2));
  const i64 bytes = (extents.x_rows + extents.y_rows) *
                    (copies ? engine.comparer.row_bytes() : engine.comparer.prepared_bytes());
  for_each_box(shape(),
               squeezed(
                   all, [&](const Box& box) { return box.count() * bytes; }, engine.piece_bytes()),
               run_box);
}

}  // namespace hl
