// paired_distances, cdist, pdist and knn.
#include "ops/distance/pairwise.hpp"

#include "backends/cpu/distance/shortlist.hpp"
#include "core/strided_loop.hpp"
#include "core/thread_pool.hpp"
#include "ops/distance/default_scales.hpp"
#include "ops/distance/metric.hpp"
#include "runtime/devices.hpp"
#include "runtime/streaming/chunks.hpp"

namespace hl {
namespace {

// With fewer rows than this on one side, tiles would be mostly padding.
constexpr i64 kFewRows = 5;
// On the CPU, padding costs less than going pair by pair through rows as short as this.
constexpr i64 kShortRow = 16;
// Pairs that make too few tiles to fill a device. Going pair by pair can split their rows.
constexpr i64 kFewGpuPairs = 65536;
constexpr i64 kFewCpuPairs = 256;
// Rows and columns of a chunk of the matrix. Fewer would not fill a GPU, or repay its rows'
// transfer.
constexpr std::array<i64, 2> kLeastChunk = {256, 2048};

// Chooses the engine for every row of x against every row of y.
bool choose_tiles(const View& x, const View& y, const MetricRequest& metric, Call& call) {
  const i64 features = x.last_extent();
  const bool is_cpu = !info_of(call.device()).is_gpu;
  const double pairs = static_cast<double>(x.extents[0]) * static_cast<double>(y.extents[0]);
  const bool bears_padding = call.device() == kHost && features <= kShortRow &&
                             pairs > kFewCpuPairs && !metric.has_one_pass_form();
  const char* against = nullptr;
  if (features == 0) {
    against = "the rows are empty";
  } else if (std::min(x.extents[0], y.extents[0]) < kFewRows && !bears_padding) {
    against = "one side has too few rows to fill a tile";
  } else if (pairs <=
             static_cast<double>(std::min(features / 4, is_cpu ? kFewCpuPairs : kFewGpuPairs))) {
    against = "a few long rows make too few tiles";
  }
  call.explain_method(against != nullptr ? "rows" : "tiles",
                      against != nullptr ? against : "each row meets many others");
  return against == nullptr;
}

void require_table(const Argument& argument) {
  if (argument.ndim != 2) {
    fail(HL_ERROR_VALUE, argument.name, " must be 2-D, rows by features, but has shape ",
         text_of(argument.shape()));
  }
}

// Before the tiles, the rows are scanned or prepared, by one of the CPU's threads unless there are
// many. No thread has less to do than one tile.
Cost cost_of_matrix(const View& x, const View& y, const MetricRequest& metric, double pairs) {
  constexpr double kForPair = 20;
  constexpr double kMostSerialForRows = 6e6;
  constexpr double kTilePairs = 3072;
  const double for_rows =
      metric.operations_for_value() * static_cast<double>(x.count() + y.count());
  const double each = metric.operations_for_pair() + kForPair;
  return {for_rows + pairs * each,
          std::min(for_rows, kMostSerialForRows) + std::min(pairs, kTilePairs) * each, 7};
}

// A small search has few tasks.
Cost cost_of_knn(const View& queries, const View& data, i64 k, const MetricRequest& metric) {
  constexpr double kForNeighbour = 2e4;
  constexpr double kMostSerial = 2.5e7;
  const auto count = static_cast<double>(queries.extents[0]);
  const double operations =
      cost_of_matrix(queries, data, metric, count * static_cast<double>(data.extents[0]))
          .operations +
      kForNeighbour * count * static_cast<double>(k);
  return {operations, std::min(operations, kMostSerial), 16};
}

// Whether a call that is not chunked should still go in pieces, so as to prepare only some of the
// rows at a time. `bytes` is for all of them.
bool goes_in_pieces(Call& call, i64 bytes) {
  return !call.is_chunked() && bytes > copy_budget(call.device(), call.context());
}

// Calls visit(box, its part of the output) for such pieces. What they prepare lasts for that call.
void in_pieces(Call& call, const View& out, const BytesOfBox& bytes,
               const std::function<void(const Box&, const View&)>& visit) {
  const Box size = squeezed(Box(out.shape()), bytes, copy_budget(call.device(), call.context()));
  for_each_box(out.shape(), size, [&](const Box& box) {
    const Context::Scope scope(call.context());
    visit(box, box.of(out));
  });
}

// Every row of x against every row of y, by either engine.
struct Engine {
  Engine(const MetricRequest& metric, bool tiled, Call& its_call)
      : comparer(metric, tiled, its_call), is_tiled(tiled), real(metric.real()), call(its_call) {}

  // For rows from the comparer, and an output on the device.
  [[nodiscard]] CdistPlan plan(const View& x, const View& y, const View& out) const {
    return {
        x.address,
        y.address,
        out.address,
        {x.extents[0], y.extents[0], x.last_extent(), x.strides[0], y.strides[0], out.strides[0]},
        comparer.measure(x, y)};
  }

  void run(const CdistPlan& all) const {
    is_tiled ? call.backend().cdist(all, call.context())
             : call.backend().paired(all.as_pairs(), call.context());
  }

  // Calls visit(box, its rows of y from the comparer) for chunks that cover the matrix.
  void in_chunks_of_matrix(const View& x, const View& y,
                           const std::function<void(const Box&, const View&)>& visit) const {
    const auto bytes = [&](const Box& box) {
      return box.extents[0] * comparer.row_bytes() + box.count() * size_of(real);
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

  Comparer comparer;
  bool is_tiled;
  hl_dtype real;
  Call& call;
};

void pair_up(const View& x, const View& y, const Measure& measure, const View& out, Call& call) {
  const View wide = out.with_axis(out.ndim, x.last_extent());
  const std::array views = {x.broadcast_to(wide.shape()), y.broadcast_to(wide.shape()), wide};
  for_each_runs(views, [&](const Runs& runs, const auto& part) {
    call.backend().paired({part[0].address, part[1].address, part[2].address, runs, measure},
                          call.context());
  });
}

void condense(const View& x, const View& target, const Engine& engine) {
  Call& call = engine.call;
  const View rows = engine.comparer.rows(x);
  CdistPlan plan = engine.plan(rows, rows, call.output(target, Rows::dense, rows, rows));
  plan.is_condensed = true;
  if (engine.is_tiled) return engine.run(plan);
  const i64 count = x.extents[0];
  for (i64 row = 0; row + 1 < count; ++row) {
    const Address to = plan.out + (condensed_start(row, count) + row + 1) * size_of(engine.real);
    engine.run(plan.part(row, 1, row + 1, count - row - 1, to, 0));
    call.context().poll();
  }
}

// The chunks are rectangles. The host picks out what lies above the diagonal.
void condense_in_chunks(const View& x, const View& target, const Engine& engine) {
  Call& call = engine.call;
  engine.in_chunks_of_matrix(x, x, [&](const Box& chunk, const View& all_columns) {
    const i64 top = chunk.first[0];
    const i64 left = std::max(chunk.first[1], top + 1);
    const i64 width = chunk.first[1] + chunk.extents[1] - left;
    if (width <= 0) return;
    const View rows = engine.comparer.rows(x.sliced(0, top, chunk.extents[0]));
    const View out =
        temporary(std::array{chunk.extents[0], width}, engine.real, call.device(), call.context());
    engine.run(engine.plan(rows, all_columns.sliced(0, left - chunk.first[1], width), out));
    call.arrivals().expect(out, call.context(), [&, top, left](const View& piece, const Box& box) {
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
                          target.sliced(0, condensed_start(row, x.extents[0]) + first, 1).address,
                          {{1, 0, {}, {}}, end - first, {size, target.strides[0]}},
                          piece.dtype,
                          piece.dtype,
                          1},
                         call.context());
                   });
    });
  });
}

// `data` comes from the comparer.
void find_nearest(const View& queries, const View& data, const View& distances, const View& indices,
                  const Engine& engine) {
  Call& call = engine.call;
  const i64 k = distances.last_extent();
  const auto bytes = [&](const Box& box) {
    return box.count() *
           (engine.comparer.row_bytes() + k * (size_of(engine.real) + size_of(HL_I64)));
  };
  in_chunks(call, {queries.shape().first(1), bytes, Shape(kLeastChunk).first(1)},
            [&](const Box& box) {
              const View rows = engine.comparer.rows(box.of(queries, 1));
              const CdistPlan all = engine.plan(
                  rows, data, call.output(box.of(distances, 1), Rows::last_dense, rows, data));
              const View places = call.output(box.of(indices, 1), Rows::last_dense, rows, data);
              call.backend().nearest(
                  {all, places.address, places.strides[0], k, engine.is_tiled, 0}, call.context());
            });
}

// Each piece of the data has at least k rows, and its neighbours join those before it on the
// device.
void find_nearest_in_pieces(const View& queries, const View& data, const View& distances,
                            const View& indices, const Engine& engine) {
  Call& call = engine.call;
  const i64 k = distances.last_extent();
  const View rows = engine.comparer.rows(queries);
  const View out = call.output(distances, Rows::last_dense, rows, data);
  const View places = call.output(indices, Rows::last_dense, rows, data);
  const i64 wanted = copy_budget(call.device(), call.context()) / engine.comparer.prepared_bytes();
  const i64 count = data.extents[0];
  const i64 pieces = std::min(ceil_div(count, std::max<i64>(wanted, 1)), count / k);
  for (i64 piece = 0, first = 0; piece < pieces; ++piece) {
    const Context::Scope scope(call.context());
    const i64 length = (count - first) / (pieces - piece);
    const CdistPlan all =
        engine.plan(rows, engine.comparer.rows(data.sliced(0, first, length)), out);
    call.backend().nearest({all, places.address, places.strides[0], k, engine.is_tiled, first},
                           call.context());
    first += length;
  }
}

void find_nearest_in_blocks(const View& queries, const View& data, const View& distances,
                            const View& indices, const Engine& engine) {
  Context& context = engine.call.context();
  const i64 k = distances.last_extent();
  const View best = temporary(distances.shape(), engine.real, kHost, context);
  const View places = temporary(distances.shape(), HL_I64, kHost, context);
  in_blocks(engine.call, data.extents[0], engine.comparer.row_bytes(), [&](i64 first, i64 count) {
    const i64 found = std::min(k, count);
    const View next = temporary(std::array{queries.extents[0], found}, engine.real, kHost, context);
    const View next_places = temporary(next.shape(), HL_I64, kHost, context);
    find_nearest(queries, engine.comparer.rows(data.sliced(0, first, count)), next, next_places,
                 engine);
    visit_real(engine.real, [&]<class T>(T) {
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

void knn(const Argument& queries, const Argument& data, i64 k, const hl_metric* given,
         const hl_array* distances, const hl_array* given_indices, const hl_options* options) {
  require_table(queries);
  require_table(data);
  if (k < 0 || k > data.extents[0]) {
    fail(HL_ERROR_VALUE, "k is ", k, ", but must be from 0 to the ", data.extents[0],
         " rows of data");
  }
  const MetricRequest metric(given, queries, data, Sample::y_alone);
  const View result = View::dense(std::array{queries.extents[0], k}, metric.real());
  const Cost cost = cost_of_knn(queries, data, k, metric);
  Call call({{&queries, &data, metric.array()}, {distances, result, "distances"}, "rows", cost},
            options);
  const Argument* indices =
      call.add_output({given_indices, View::dense(result.shape(), HL_I64), "indices"});
  const bool is_tiled = choose_tiles(queries, data, metric, call);
  if (!call.has_work()) return;
  const Engine engine(metric, is_tiled, call);
  if (call.is_chunked()) {
    find_nearest_in_blocks(queries, data, call.target(), *indices, engine);
  } else if (goes_in_pieces(call, data.extents[0] * engine.comparer.prepared_bytes())) {
    find_nearest_in_pieces(queries, data, call.target(), *indices, engine);
  } else {
    find_nearest(queries, engine.comparer.rows(data), call.target(), *indices, engine);
  }
  call.finish();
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
  return View::dense(std::array{x.extents[0], y.extents[0]}, dtype);
}

View pdist_result(const Argument& x, hl_dtype dtype) {
  require_table(x);
  const i64 count = x.extents[0];
  // A view of twice the result's size, so that one which is too large is refused.
  const i64 pairs = View::dense(std::array{count, std::max<i64>(count - 1, 0)}, HL_U8).count() / 2;
  return View::dense(std::array{pairs}, dtype);
}

void paired_distances(const Argument& x, const Argument& y, const hl_metric* given,
                      const hl_array* out, const hl_options* options) {
  const View result = paired_result(x, y, real_of_rows(x, y));
  const MetricRequest metric(given, x, y);
  const Cost cost = {static_cast<double>(result.count()) * metric.operations_for_pair()};
  Call call({{&x, &y, metric.array()}, {out, result}, "rows", cost}, options);
  if (!call.has_work()) return;
  const Comparer comparer(metric, false, call);
  const View target = call.target();
  const auto rows_in = [&](const Box& box) {
    return (box.of(x, 1).count() + box.of(y, 1).count()) / std::max<i64>(x.last_extent(), 1);
  };
  const auto prepared = [&](const Box& box) { return rows_in(box) * comparer.prepared_bytes(); };
  if (goes_in_pieces(call, prepared(Box(result.shape())))) {
    in_pieces(call, call.output(target, Rows::any, x, y), prepared,
              [&](const Box& box, const View& part) {
                const View x_rows = comparer.rows(box.of(x, 1));
                const View y_rows = comparer.rows(box.of(y, 1));
                pair_up(x_rows, y_rows, comparer.measure(x_rows, y_rows), part, call);
              });
    return call.finish();
  }
  const auto bytes = [&](const Box& box) {
    return rows_in(box) * comparer.row_bytes() + box.count() * size_of(result.dtype);
  };
  in_chunks(call, {result.shape(), std::ref(bytes)}, [&](const Box& box) {
    const View x_rows = comparer.rows(box.of(x, 1));
    const View y_rows = comparer.rows(box.of(y, 1));
    pair_up(x_rows, y_rows, comparer.measure(x_rows, y_rows),
            call.output(box.of(target), Rows::any, x_rows, y_rows), call);
  });
  call.finish();
}

void cdist(const Argument& x, const Argument& y, const hl_metric* given, const hl_array* out,
           const hl_options* options) {
  const View result = cdist_result(x, y, real_of_rows(x, y));
  const MetricRequest metric(given, x, y);
  const Cost cost = cost_of_matrix(x, y, metric, static_cast<double>(result.count()));
  Call call({{&x, &y, metric.array()}, {out, result}, "rows", cost}, options);
  const bool is_tiled = choose_tiles(x, y, metric, call);
  if (!call.has_work()) return;
  const Engine engine(metric, is_tiled, call);
  const View target = call.target();
  const auto prepared = [&](const Box& box) {
    return (box.extents[0] + box.extents[1]) * engine.comparer.prepared_bytes();
  };
  if (goes_in_pieces(call, prepared(Box(result.shape())))) {
    in_pieces(call, call.output(target, Rows::last_dense, x, y), prepared,
              [&](const Box& box, const View& part) {
                const View x_rows = engine.comparer.rows(x.sliced(0, box.first[0], box.extents[0]));
                const View y_rows = engine.comparer.rows(y.sliced(0, box.first[1], box.extents[1]));
                engine.run(engine.plan(x_rows, y_rows, part));
              });
    return call.finish();
  }
  engine.in_chunks_of_matrix(x, y, [&](const Box& box, const View& y_rows) {
    const View x_rows = engine.comparer.rows(x.sliced(0, box.first[0], box.extents[0]));
    engine.run(
        engine.plan(x_rows, y_rows, call.output(box.of(target), Rows::last_dense, x_rows, y_rows)));
  });
  call.finish();
}

void pdist(const Argument& x, const hl_metric* given, const hl_array* out,
           const hl_options* options) {
  const View result = pdist_result(x, real_of_rows(x, x));
  const MetricRequest metric(given, x, x);
  const Cost cost = cost_of_matrix(x, x, metric, static_cast<double>(result.count()));
  Call call({{&x, metric.array()}, {out, result}, "rows", cost}, options);
  const bool is_tiled = choose_tiles(x, x, metric, call);
  if (!call.has_work()) return;
  const Engine engine(metric, is_tiled, call);
  (call.is_chunked() ? condense_in_chunks : condense)(x, call.target(), engine);
  call.finish();
}

}  // namespace hl

using namespace hl;

void hl_metric_init(hl_metric* metric, size_t size) { init_sized(metric, size); }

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

int hl_knn(const hl_array* queries, const hl_array* data, int64_t k, const hl_metric* metric,
           const hl_array* distances, const hl_array* indices, const hl_options* options) {
  return entry("knn", [&] {
    knn({queries, "queries"}, {data, "data"}, k, metric, distances, indices, options);
  });
}
