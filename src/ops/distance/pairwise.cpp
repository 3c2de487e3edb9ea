// paired_distances, cdist and pdist.
#include "ops/distance/pairwise.hpp"

#include "core/strided_loop.hpp"
#include "core/thread_pool.hpp"
#include "ops/distance/batch.hpp"
#include "runtime/devices.hpp"

namespace hl {
namespace {

// Calls visit(box, its part of the output) for pieces whose prepared rows last only for that call.
void in_pieces(const Engine& engine, const View& out, const BytesOfBox& bytes,
               const std::function<void(const Box&, const View&)>& visit) {
  for_each_box(out.shape(), squeezed(Box(out.shape()), bytes, engine.piece_bytes()),
               [&](const Box& box) {
                 const Context::Scope scope(engine.call.context());
                 visit(box, box.of(out));
               });
  engine.call.send_outputs();
}

// Calls visit(box, its rows of y from the comparer) for chunks that cover the matrix.
void in_chunks_of_matrix(const View& x, const View& y, const Engine& engine,
                         const std::function<void(const Box&, const View&)>& visit) {
  Call& call = engine.call;
  const Comparer& comparer = engine.comparer;
  const auto bytes = [&](const Box& box) {
    return box.extents[0] * comparer.row_bytes() + box.count() * size_of(comparer.real());
  };
  in_blocks(call, y.extents[0], comparer.row_bytes(), [&](i64 first, i64 count) {
    const View block = comparer.rows(y.sliced(0, first, count));
    in_chunks(call, {std::array{x.extents[0], count}, bytes, kLeastChunk}, [&](Box box) {
      const View y_rows = block.sliced(0, box.first[1], box.extents[1]);
      box.first[1] += first;
      visit(box, y_rows);
    });
  });
}

void pair_up(const View& x, const View& y, const Measure& measure, const View& out, Call& call) {
  const View wide = out.with_axis(out.ndim, x.last_extent());
  const std::array views = {x.broadcast_to(wide.shape()), y.broadcast_to(wide.shape()), wide};
  for_each_runs(views, [&](const Runs& runs, const auto& part) {
    call.backend().paired({part[0].address, part[1].address, part[2].address, runs, measure},
                          call.context());
  });
}

// `x` and `y` are the given rows that the plan's come from.
void run_tiles(const CdistPlan& plan, const View& x, const View& y, const Engine& engine) {
  Call& call = engine.call;
  if (!engine.method.is_centred || !info_of(plan.measure.formula).has(kForProducts))
    return engine.run(plan);
  // Rows of 16-bit floats need one product as they are, and would need three once normalised.
  const auto is_half = [&](const View& rows) {
    return size_of(rows.dtype) == 2 && is_float(rows.dtype) && rows.device == call.device() &&
           rows.is_aligned() && rows.last_stride() == 2 && !may_overlap(rows, call.target());
  };
  CdistPlan source = plan;
  if (plan.measure.metric == metric_cosine &&
      engine.comparer.recipe().weights.address.base == nullptr && is_half(x) && is_half(y))
    source = engine.comparer.plan(x, y);
  call.backend().cdist_centred(plan, source, call.context());
}

void fill_matrix(const View& x, const View& y, const Batch::Outputs& outputs,
                 const Engine& engine) {
  Call& call = engine.call;
  const Comparer& comparer = engine.comparer;
  const View& target = outputs[0];
  const auto prepared = [&](const Box& box) {
    return (box.extents[0] + box.extents[1]) *
           (engine.method.is_centred ? comparer.row_bytes() : comparer.prepared_bytes());
  };
  const auto rows_in = [](const View& table, const Box& box, int axis) {
    return table.sliced(0, box.first[axis], box.extents[axis]);
  };
  if (engine.goes_in_pieces(prepared(Box(target.shape())))) {
    return in_pieces(engine, call.output(target, Rows::last_dense, x, y), prepared,
                     [&](const Box& box, const View& part) {
                       const View x_rows = comparer.rows(rows_in(x, box, 0));
                       const View y_rows = comparer.rows(rows_in(y, box, 1));
                       run_tiles(comparer.plan(x_rows, y_rows, part), rows_in(x, box, 0),
                                 rows_in(y, box, 1), engine);
                     });
  }
  in_chunks_of_matrix(x, y, engine, [&](const Box& box, const View& y_rows) {
    const View x_rows = comparer.rows(rows_in(x, box, 0));
    const View out = call.output(box.of(target), Rows::last_dense, x_rows, y_rows);
    run_tiles(comparer.plan(x_rows, y_rows, out), rows_in(x, box, 0), rows_in(y, box, 1), engine);
  });
}

// One launch for the tiles, or else one for each row.
void run_condensed(CdistPlan plan, const Batch::Outputs& /*outputs*/, const Engine& engine) {
  plan.is_condensed = true;
  if (engine.method.is_tiled) return engine.run(plan);
  const CdistShape& shape = plan.shape;
  const i64 count = shape.x_rows;
  const i64 size = size_of(plan.measure.out_dtype);
  for (i64 row = 0; row + 1 < count; ++row) {
    const i64 width = count - row - 1;
    const StridedLoop loop = {
        width * shape.entries,
        shape.entries > 1 ? 2 : 1,
        {width, shape.entries},
        {{0, shape.y_step, size},
         {shape.y_entry_step, shape.y_entry_step, count * (count - 1) / 2 * size}}};
    engine.call.backend().paired({plan.x + row * shape.x_step,
                                  plan.y + (row + 1) * shape.y_step,
                                  plan.out + (condensed_start(row, count) + row + 1) * size,
                                  {loop, shape.features, {}},
                                  plan.measure},
                                 engine.call.context());
    engine.call.context().poll();
  }
}

// The chunks are rectangles. The host picks out what lies above the diagonal.
void condense_in_chunks(const View& x, const View& target, const Engine& engine) {
  Call& call = engine.call;
  in_chunks_of_matrix(x, x, engine, [&](const Box& chunk, const View& all_columns) {
    const i64 top = chunk.first[0];
    const i64 left = std::max(chunk.first[1], top + 1);
    const i64 width = chunk.first[1] + chunk.extents[1] - left;
    if (width <= 0) return;
    const View rows = engine.comparer.rows(x.sliced(0, top, chunk.extents[0]));
    const View out =
        temporary(std::array{chunk.extents[0], width}, target.dtype, call.device(), call.context());
    engine.run(
        engine.comparer.plan(rows, all_columns.sliced(0, left - chunk.first[1], width), out));
    call.arrivals().expect(
        out, call.context(),
        [&call, target, top, left, count = x.extents[0]](const View& piece, const Box& box) {
          const i64 begin = left + box.first[1];
          const i64 end = begin + box.extents[1];
          const i64 size = size_of(piece.dtype);
          parallel_for(call.context(), box.extents[0], 2 * static_cast<double>(piece.dense_bytes()),
                       [&](i64 index) {
                         const i64 row = top + box.first[0] + index;
                         const i64 first = std::max(begin, row + 1);
                         if (first >= end) return;
                         backend_of(kHost).copy(
                             {piece.address + (index * piece.strides[0] + (first - begin) * size),
                              target.sliced(0, condensed_start(row, count) + first, 1).address,
                              {{1, 0, {}, {}}, end - first, {size, target.strides[0]}},
                              piece.dtype,
                              piece.dtype,
                              1},
                             call.context());
                       });
        });
  });
}

void fill_triangle(const View& x, const View& /*same*/, const Batch::Outputs& outputs,
                   const Engine& engine) {
  if (engine.call.is_chunked()) return condense_in_chunks(x, outputs[0], engine);
  const View rows = engine.comparer.rows(x);
  CdistPlan plan =
      engine.comparer.plan(rows, rows, engine.call.output(outputs[0], Rows::dense, rows, rows));
  plan.is_condensed = true;
  engine.method.is_centred ? run_tiles(plan, x, x, engine) : run_condensed(plan, outputs, engine);
  engine.call.send_outputs();
}

}  // namespace

View paired_result(const Argument& x, const Argument& y, hl_dtype dtype) {
  for (const Argument* argument : {&x, &y}) {
    if (argument->ndim == 0) fail(HL_ERROR_VALUE, argument->name, " is a scalar, not a vector");
  }
  return broadcast_result(x, y, 1, dtype);
}

View cdist_result(const Argument& x, const Argument& y, hl_dtype dtype) {
  require_table(x);
  require_table(y);
  return batch_result(x, y, std::array{x.extents[x.ndim - 2], y.extents[y.ndim - 2]}, dtype);
}

View pdist_result(const Argument& x, hl_dtype dtype) {
  require_table(x);
  const i64 count = x.extents[x.ndim - 2];
  // A view of twice the result's size, so that one which is too large is refused.
  const i64 pairs = View::dense(std::array{count, std::max<i64>(count - 1, 0)}, HL_U8).count() / 2;
  return batch_result(x, x, std::array{pairs}, dtype);
}

void pair_all(const Argument& x, const Argument& y, const MetricRequest& metric, Call& call) {
  const Engine engine(Comparer(metric, call), {false}, call);
  const Comparer& comparer = engine.comparer;
  const View target = call.target();
  const auto rows_in = [&](const Box& box) {
    return (box.of(x, 1).count() + box.of(y, 1).count()) / std::max<i64>(x.last_extent(), 1);
  };
  const auto prepared = [&](const Box& box) { return rows_in(box) * comparer.prepared_bytes(); };
  if (engine.goes_in_pieces(prepared(Box(target.shape())))) {
    in_pieces(engine, call.output(target, Rows::any, x, y), prepared,
              [&](const Box& box, const View& part) {
                const View x_rows = comparer.rows(box.of(x, 1));
                const View y_rows = comparer.rows(box.of(y, 1));
                pair_up(x_rows, y_rows, comparer.measure(x_rows, y_rows), part, call);
              });
    return call.finish();
  }
  const auto bytes = [&](const Box& box) {
    return rows_in(box) * comparer.row_bytes() + box.count() * size_of(target.dtype);
  };
  in_chunks(call, {target.shape(), std::ref(bytes)}, [&](const Box& box) {
    const View x_rows = comparer.rows(box.of(x, 1));
    const View y_rows = comparer.rows(box.of(y, 1));
    pair_up(x_rows, y_rows, comparer.measure(x_rows, y_rows),
            call.output(box.of(target), Rows::any, x_rows, y_rows), call);
  });
  call.finish();
}

void paired_distances(const Argument& x, const Argument& y, const hl_metric* given,
                      const hl_array* out, const hl_options* options) {
  const View result = paired_result(x, y, real_of_rows(x, y));
  const MetricRequest metric(given, x, y);
  const Cost cost = cost_of_pairs(metric, static_cast<double>(result.count()));
  Call call({metric.arrays(), {out, result}, "rows", cost}, options);
  if (call.has_work()) call.run([&] { pair_all(x, y, metric, call); });
}

void cdist(const Argument& x, const Argument& y, const hl_metric* given, const hl_array* out,
           const hl_options* options) {
  const View result = cdist_result(x, y, real_of_rows(x, y));
  const MetricRequest metric(given, x, y);
  const Cost cost = cost_of_matrix(x, y, metric, static_cast<double>(result.count()));
  Call call({metric.arrays(), {out, result}, "rows", cost}, options);
  call.run([&] {
    const Method method = choose_for_matrix(Batch::extents_of(x, y), metric, call);
    if (!call.has_work()) return;
    const auto run = [](const CdistPlan& plan, const Batch::Outputs& /*outputs*/,
                        const Engine& engine) { engine.run(plan); };
    Batch(x, y, {call.target()}, 2).run(given, metric, method, call, {fill_matrix, run});
    call.finish();
  });
}

void pdist(const Argument& x, const hl_metric* given, const hl_array* out,
           const hl_options* options) {
  const View result = pdist_result(x, real_of_rows(x, x));
  const MetricRequest metric(given, x, x);
  const Cost cost = cost_of_matrix(x, x, metric, static_cast<double>(result.count()));
  Call call({metric.arrays(), {out, result}, "rows", cost}, options);
  call.run([&] {
    const Method method = choose_for_matrix(Extents::of(x, x), metric, call);
    if (!call.has_work()) return;
    Batch(x, x, {call.target()}, 1)
        .run(given, metric, method, call, {fill_triangle, run_condensed});
    call.finish();
  });
}

}  // namespace hl

using namespace hl;

int hl_paired_distances(const hl_array* x, const hl_array* y, const hl_metric* metric,
                        const hl_array* out, const hl_options* options) {
  return entry("paired_distances", [&] {
    paired_distances({x, "x"}, {y, "y"}, metric, out, options);
  });
}

int hl_cdist(const hl_array* x, const hl_array* y, const hl_metric* metric, const hl_array* out,
             const hl_options* options) {
  return entry("cdist", [&] { cdist({x, "x"}, {y, "y"}, metric, out, options); });
}

int hl_pdist(const hl_array* x, const hl_metric* metric, const hl_array* out,
             const hl_options* options) {
  return entry("pdist", [&] { pdist({x, "x"}, metric, out, options); });
}
