// paired_distances, cdist, pdist and knn.
#include "api/devices.hpp"
#include "api/metric.hpp"
#include "api/walks.hpp"

namespace hl {
namespace {

// With fewer rows than this on one side, tiles would be mostly padding.
constexpr i64 kFewRows = 5;
// On the CPU, padding costs less than going pair by pair through rows as short as this.
constexpr i64 kShortRow = 16;
// Pairs that make too few tiles to fill a device. Going pair by pair can split their rows.
constexpr i64 kFewGpuPairs = 65536;
constexpr i64 kFewCpuPairs = 256;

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

Job job_for(const Argument& x, const Argument& y, const MetricRequest& metric, const View& result,
            double pairs) {
  return {x, y, result, pairs * metric.operations_for_pair(), "rows", false, {metric.array()}};
}

CdistPlan plan_for(const Comparison& rows, const View& out) {
  const auto& [x, y, measure] = rows;
  return {x.address,
          y.address,
          out.address,
          {x.extents[0], y.extents[0], x.last_extent(), x.strides[0], y.strides[0], out.strides[0]},
          measure};
}

void pair_up(const View& x, const View& y, const Measure& measure, const View& out, Call& call) {
  const View wide = out.with_axis(out.ndim, x.last_extent());
  const std::array views = {x.broadcast_to(wide.shape()), y.broadcast_to(wide.shape()), wide};
  for_each_runs(views, [&](const Runs& runs, const auto& part) {
    call.backend().paired({part[0].address, part[1].address, part[2].address, runs, measure},
                          call.context());
  });
}

void paired_distances(const Argument& x, const Argument& y, const hl_metric* given,
                      const hl_array* out, const hl_options* options) {
  for (const Argument* argument : {&x, &y}) {
    if (argument->ndim == 0) fail(HL_ERROR_VALUE, argument->name, " is a scalar, not a vector");
  }
  const MetricRequest metric(given, x, y);
  const View result = broadcast_result(x, y, 1, metric.real());
  Call call(job_for(x, y, metric, result, static_cast<double>(result.count())), out, options);
  if (!call.has_work()) return;
  const Comparison rows = metric.prepare(call, false);
  pair_up(rows.x, rows.y, rows.measure, call.output(Rows::any, rows.x, rows.y), call);
  call.finish();
}

void cdist(const Argument& x, const Argument& y, const hl_metric* given, const hl_array* out,
           const hl_options* options) {
  require_table(x);
  require_table(y);
  const MetricRequest metric(given, x, y);
  const View result = View::dense(std::array{x.extents[0], y.extents[0]}, metric.real());
  Call call(job_for(x, y, metric, result, static_cast<double>(result.count())), out, options);
  const bool is_tiled = choose_tiles(x, y, metric, call);
  if (!call.has_work()) return;
  const Comparison rows = metric.prepare(call, is_tiled);
  const CdistPlan plan = plan_for(rows, call.output(Rows::last_dense, rows.x, rows.y));
  is_tiled ? call.backend().cdist(plan, call.context())
           : call.backend().paired(plan.as_pairs(), call.context());
  call.finish();
}

void pdist(const Argument& x, const hl_metric* given, const hl_array* out,
           const hl_options* options) {
  require_table(x);
  const MetricRequest metric(given, x, x);
  const i64 count = x.extents[0];
  // Twice the result, which checks that it is not too large.
  const i64 pairs = View::dense(std::array{count, std::max<i64>(count - 1, 0)}, HL_U8).count() / 2;
  Call call(job_for(x, x, metric, View::dense(std::array{pairs}, metric.real()),
                    static_cast<double>(pairs)),
            out, options);
  const bool is_tiled = choose_tiles(x, x, metric, call);
  if (!call.has_work()) return;
  const Comparison rows = metric.prepare(call, is_tiled);
  CdistPlan plan = plan_for(rows, call.output(Rows::dense, rows.x, rows.y));
  plan.is_condensed = true;
  if (is_tiled) call.backend().cdist(plan, call.context());
  for (i64 row = 0; !is_tiled && row + 1 < count; ++row) {
    const Address to = plan.out + (condensed_start(row, count) + row + 1) * size_of(metric.real());
    call.backend().paired(plan.part(row, 1, row + 1, count - row - 1, to, 0).as_pairs(),
                          call.context());
    call.context().poll();
  }
  call.finish();
}

void knn(const Argument& queries, const Argument& data, i64 k, const hl_metric* given,
         const hl_array* distances, const hl_array* given_indices, const hl_options* options) {
  require_table(queries);
  require_table(data);
  if (k < 0 || k > data.extents[0]) {
    fail(HL_ERROR_VALUE, "k is ", k, ", but must be from 0 to the ", data.extents[0],
         " rows of data");
  }
  const MetricRequest metric(given, queries, data);
  const View result = View::dense(std::array{queries.extents[0], k}, metric.real());
  std::optional<Argument> indices;
  if (given_indices != nullptr || read_options(options).plan == nullptr) {
    check_output(indices.emplace(given_indices, "indices"), View::dense(result.shape(), HL_I64));
  }
  Job job = job_for(queries, data, metric, result,
                    static_cast<double>(queries.extents[0]) * static_cast<double>(data.extents[0]));
  job.others[1] = indices ? &*indices : nullptr;
  job.out_name = "distances";
  Call call(job, distances, options);
  if (indices && distances != nullptr) {
    const Argument first(distances, job.out_name);
    if (first.device != indices->device)
      fail(HL_ERROR_VALUE, "distances and indices are on different devices");
    if (may_overlap(first, *indices)) fail(HL_ERROR_VALUE, "distances and indices overlap");
  }
  const bool is_tiled = choose_tiles(queries, data, metric, call);
  if (!call.has_work()) return;
  const Comparison rows = metric.prepare(call, is_tiled);
  const CdistPlan all = plan_for(rows, call.output(Rows::last_dense, rows.x, rows.y));
  const View places = call.output(*indices, Rows::last_dense, rows.x, rows.y);
  call.backend().nearest({all, places.address, places.strides[0], k, is_tiled}, call.context());
  call.finish();
}

}  // namespace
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
