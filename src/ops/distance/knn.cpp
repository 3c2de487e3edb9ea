// knn.
#include "backends/cpu/distance/shortlist.hpp"
#include "core/thread_pool.hpp"
#include "ops/distance/search.hpp"
#include "runtime/devices.hpp"

namespace hl {
namespace {

void run_nearest(SearchPlan plan, const View& distances, const View& indices, i64 earlier_rows,
                 Call& call) {
  plan.all.out = distances.address;
  plan.all.shape.out_step = distances.strides[0];
  call.backend().nearest(
      {plan, indices.address, indices.strides[0], distances.last_extent(), earlier_rows},
      call.context());
}

void find_nearest(const View& queries, const Block& data, const View& distances,
                  const View& indices, const Engine& engine) {
  Call& call = engine.call;
  const auto bytes = [&](const Box& box) {
    return box.count() * (engine.comparer.row_bytes() +
                          distances.last_extent() * (size_of(distances.dtype) + size_of(HL_I64)));
  };
  in_chunks(
      call, {queries.shape().first(1), bytes, Shape(kLeastChunk).first(1)}, [&](const Box& box) {
        const View rows = engine.comparer.rows(box.of(queries, 1));
        const View out = call.output(box.of(distances, 1), Rows::last_dense, rows, data.rows);
        const View places = call.output(box.of(indices, 1), Rows::last_dense, rows, data.rows);
        run_nearest(plan_search(box.of(queries, 1), rows, data, engine), out, places, 0, call);
      });
}

// Each piece's neighbours join those before it on the device.
void find_nearest_in_pieces(const View& queries, const View& data, const View& distances,
                            const View& indices, const Engine& engine) {
  Call& call = engine.call;
  const View rows = engine.comparer.rows(queries);
  const View out = call.output(distances, Rows::last_dense, rows, data);
  const View places = call.output(indices, Rows::last_dense, rows, data);
  for_each_piece(data, distances.last_extent(), engine, [&](const Block& piece, i64 first) {
    run_nearest(plan_search(queries, rows, piece, engine), out, places, first, call);
  });
  call.send_outputs();
}

// Each block's neighbours join those before it on the host.
void find_nearest_in_blocks(const View& queries, const View& data, const View& distances,
                            const View& indices, const Engine& engine) {
  Context& context = engine.call.context();
  const i64 k = distances.last_extent();
  const View best = temporary(distances.shape(), distances.dtype, kHost, context);
  const View places = temporary(distances.shape(), HL_I64, kHost, context);
  in_blocks(engine.call, data.extents[0], engine.comparer.row_bytes(), [&](i64 first, i64 count) {
    const i64 found = std::min(k, count);
    const View next =
        temporary(std::array{queries.extents[0], found}, distances.dtype, kHost, context);
    const View next_places = temporary(next.shape(), HL_I64, kHost, context);
    find_nearest(queries, {engine.comparer.rows(data.sliced(0, first, count))}, next, next_places,
                 engine);
    visit_real(distances.dtype, [&]<class T>(T) {
      parallel_for(
          context, queries.extents[0], 50.0 * static_cast<double>(best.count()), [&](i64 query) {
            cpu::merge_neighbours(best.address.as<T>() + query * k,
                                  places.address.as<i64>() + query * k, std::min(first, k), k,
                                  found, [&](i64 j) {
                                    return cpu::Neighbour<T>{
                                        next.address.as<T>()[query * found + j],
                                        next_places.address.as<i64>()[query * found + j] + first};
                                  });
          });
    });
  });
  transfer(best, distances, context);
  transfer(places, indices, context);
}

void search_entry(const View& queries, const View& data, const Batch::Outputs& outputs,
                  const Engine& engine) {
  (engine.call.is_chunked() ? find_nearest_in_blocks : find_nearest_in_pieces)(
      queries, data, outputs[0], outputs[1], engine);
}

void search_entries(const CdistPlan& plan, const Batch::Outputs& outputs, const Engine& engine) {
  run_nearest({plan, engine.method.is_tiled}, outputs[0], outputs[1], 0, engine.call);
}

// `found` is dense, and has one more neighbour than `outputs`.
void drop_self(const Batch::Outputs& found, const Batch::Outputs& outputs, Context& context) {
  const View& out = outputs[0];
  Batch::Outputs dense = outputs;
  for (View& it : dense)
    it = it.is_dense() ? it : temporary(it.shape(), it.dtype, it.device, context);
  backend_of(out.device)
      .drop_self({found[0].address, found[1].address, dense[0].address, dense[1].address,
                  out.count() / out.last_extent(), out.extents[out.ndim - 2], out.last_extent(),
                  out.dtype},
                 context);
  for (int k = 0; k < 2; ++k) {
    if (!outputs[k].is_dense()) transfer(dense[k], outputs[k], context);
  }
}

void find_all(const Search& search, i64 k, const MetricRequest& metric, const Argument* indices,
              Call& call) {
  const Argument& queries = search.queries;
  const Argument& data = search.data;
  const bool is_prepared = search.is_prepared_for(call);
  const Method method = choose_for_search(Batch::extents_of(queries, data),
                                          k + i64{search.excludes_self}, is_prepared, metric, call);
  if (!call.has_work()) return;
  const Batch::Outputs outputs = {call.target(), *indices};
  Batch::Outputs found = outputs;
  // Later chunks of an index's queries would otherwise be read after the indices are written.
  const bool is_staged = search.excludes_self || (is_prepared && may_overlap(*indices, queries));
  for (View& it : std::span(found).first(is_staged ? 2 : 0)) {
    it.extents[it.ndim - 1] += i64{search.excludes_self};
    it = temporary(it.shape(), it.dtype, it.device, call.context());
  }
  if (is_prepared) {
    with_prepared(search, metric, method, call, [&](const Block& block, const Engine& engine) {
      find_nearest(queries, block, found[0], found[1], engine);
    });
  } else {
    Batch(queries, data, {found[0], found[1]}, 2)
        .run(search.metric, metric, method, call, {search_entry, search_entries});
  }
  if (search.excludes_self) {
    drop_self(found, outputs, call.context());
  } else if (is_staged) {
    for (int j = 0; j < 2; ++j) transfer(found[j], outputs[j], call.context());
  }
  call.finish();
}

}  // namespace

void knn(const Search& search, i64 k, const hl_array* distances, const hl_array* given_indices,
         const hl_options* options) {
  const Argument& queries = search.queries;
  const Argument& data = search.data;
  require_table(queries, search.prepared != nullptr);
  require_table(data);
  const Extents extents = Extents::of(queries, data);
  if (k < 0 || k > std::max<i64>(extents.y_rows - i64{search.excludes_self}, 0)) {
    fail(HL_ERROR_VALUE, "k is ", k, ", but must be from 0 to ",
         search.excludes_self ? "one less than " : "", "the ", extents.y_rows, " rows of data");
  }
  const MetricRequest metric(search.metric, queries, data, Sample::y_alone);
  const View result = batch_result(queries, data, std::array{extents.x_rows, k}, metric.real());
  const auto count = static_cast<double>(count_of(result.shape().first(result.ndim - 1)));
  Call call({metric.arrays(),
             {distances, result, "distances"},
             "rows",
             {},
             [&] { return cost_of_search(queries, data, metric, count, k); },
             search.is_device_automatic},
            options);
  const Argument* indices =
      call.add_output({given_indices, View::dense(result.shape(), HL_I64), "indices"});
  call.run([&] { find_all(search, k, metric, indices, call); });
}

}  // namespace hl

using namespace hl;

int hl_knn(const hl_array* queries, const hl_array* data, int64_t k, const hl_metric* metric,
           const hl_array* distances, const hl_array* indices, const hl_options* options) {
  return entry("knn", [&] {
    knn({{queries, "queries"}, {data, "data"}, metric, false}, k, distances, indices, options);
  });
}

int hl_knn_exclude_self(const hl_array* queries, const hl_array* data, int64_t k,
                        const hl_metric* metric, const hl_array* distances, const hl_array* indices,
                        const hl_options* options) {
  return entry("knn", [&] {
    knn({{queries, "queries"}, {data, "data"}, metric, true}, k, distances, indices, options);
  });
}
