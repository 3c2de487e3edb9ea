// The gradients of paired_distances, cdist, pdist and knn. Every metric with kernels of its own is
// symmetric, so the gradient of the second input is that of the first with the two swapped.
#include "ops/gradient.hpp"
#include "core/strided_loop.hpp"
#include "ops/distance/batch.hpp"
#include "ops/distance/graph_gradient.hpp"
#include "ops/distance/pairwise.hpp"
#include "ops/expr/given.hpp"
#include "runtime/devices.hpp"

namespace hl {
namespace {

enum class Operation { paired, cdist, pdist, knn };

// The call whose gradient is wanted. For pdist, y is x.
struct Forward {
  Operation operation;
  const Argument& x;
  const Argument& y;
  const Argument& distances;
  const Argument* indices = nullptr;
};

View result_of(const Forward& forward, hl_dtype real) {
  if (forward.operation == Operation::paired) return paired_result(forward.x, forward.y, real);
  if (forward.operation == Operation::pdist) return pdist_result(forward.x, real);
  const View all = cdist_result(forward.x, forward.y, real);
  if (forward.operation == Operation::cdist) return all;
  if (forward.indices->dtype != HL_I64 && forward.indices->dtype != HL_I32) {
    fail(HL_ERROR_TYPE, "indices has dtype ", name_of(forward.indices->dtype),
         ", not int64 or int32");
  }
  return batch_result(forward.x, forward.y,
                      std::array{all.extents[all.ndim - 2], forward.indices->last_extent()}, real);
}

// A view with no memory, whose strides count the rows of a dense array.
View row_numbers(const View& rows) { return View::dense(rows.shape().first(rows.ndim - 1), HL_U8); }

// Splits the axes of the pairs into those that `own` has, and those that it is repeated along.
void split_loops(const View& own, const View& other, Shape pairs, GradientShape& shape) {
  const View repeated = own.broadcast_to(pairs);
  const std::array all = {other.broadcast_to(pairs), View::dense(pairs, HL_U8)};
  for (StridedLoop* loop : {&shape.by_row, &shape.by_partner}) {
    std::array views = all;
    for (int axis = 0; axis < repeated.ndim; ++axis) {
      if ((repeated.strides[axis] == 0) == (loop == &shape.by_partner)) continue;
      for (View& view : views) view.extents[axis] = 1;
    }
    for_each_loop(views, 0, [&](const StridedLoop& found, const auto& /*part*/) {
      if (found.count < views[0].count()) {
        fail(HL_ERROR_VALUE, "the inputs broadcast along too many separate axes for a gradient");
      }
      *loop = found;
    });
  }
  shape.partners = shape.by_partner.count;
}

// Builds the plan for one input, and queues all that it reads.
class Planner {
 public:
  Planner(const Forward& forward, bool is_of_y, hl_dtype real, Call& call)
      : forward_(forward),
        is_of_y_(is_of_y),
        real_(real),
        call_(call),
        x_(call.dense_input(forward.x, real)),
        y_(&forward.x == &forward.y ? x_ : call.dense_input(forward.y, real)),
        indices_(forward.indices != nullptr ? call.dense_input(*forward.indices, HL_I64) : View()) {
  }

  DistanceGradientPlan plan(const MetricRequest& metric, const View& upstream) {
    DistanceGradientPlan plan = rows_for(is_of_y_);
    plan.upstream = call_.dense_input(upstream, real_).address;
    plan.distances = call_.dense_input(forward_.distances, real_).address;
    plan.shape.metric = metric.metric();
    plan.shape.gradient = metric.gradient();
    plan.power = metric.power();
    if (plan.shape.gradient == gradient_braycurtis) plan.sizes = cityblocks();
    if (plan.shape.gradient == gradient_cosine) {
      plan.own_sizes = plan.sizes = sizes_of(x_, metric);
      if (&forward_.x != &forward_.y)
        (is_of_y_ ? plan.own_sizes : plan.sizes) = sizes_of(y_, metric);
    }
    return plan;
  }

 private:
  View make(Shape shape, hl_dtype dtype) {
    return temporary(shape, dtype, call_.device(), call_.context());
  }

  DistanceGradientPlan rows_for(bool is_of_y) {
    DistanceGradientPlan plan = {};
    plan.own = (is_of_y ? y_ : x_).address;
    plan.others = (is_of_y ? x_ : y_).address;
    plan.real = real_;
    GradientShape& shape = plan.shape;
    shape.features = x_.last_extent();
    shape.slices = 1;
    View own = row_numbers(x_);
    View other = row_numbers(y_);
    if (forward_.operation == Operation::cdist) {
      own = own.with_axis(own.ndim);
      other = other.with_axis(other.ndim - 1);
    }
    if (is_of_y) std::swap(own, other);
    shape.rows = own.count();
    shape.other_rows = shape.partners = other.count();
    if (forward_.operation == Operation::pdist) {
      shape.pairing = kCondensed;
      shape.partners = own.last_extent();
    } else if (forward_.operation != Operation::knn) {
      shape.pairing = kBroadcast;
      split_loops(own, other, forward_.distances.shape(), shape);
    } else if (!is_of_y) {
      shape.pairing = kNeighbours;
      shape.partners = shape.k = indices_.last_extent();
      plan.indices = indices_.address;
    } else {
      plan.indices = make(indices_.shape(), HL_I64).address;
      plan.order = make(indices_.shape(), HL_I64).address;
      call_.backend().sort(indices_.address, indices_.count(), plan.indices, plan.order,
                           call_.context());
      shape.pairing = kNeighbourOf;
      shape.k = indices_.last_extent();
      shape.partners = ceil_div(indices_.count(), shape.rows);
    }
    return plan;
  }

  // Each pair's cityblock distance.
  Address cityblocks() {
    const View out = make(forward_.distances.shape(), real_);
    if (forward_.operation == Operation::knn) {
      DistanceGradientPlan plan = rows_for(false);
      plan.sizes = out.address;
      call_.backend().neighbour_cityblocks(plan, call_.context());
    } else {
      measure(forward_.operation, x_, y_, "cityblock", out);
    }
    return out.address;
  }

  // What each row is divided by: under cosine, its distance from zero.
  Address sizes_of(const View& rows, const MetricRequest& metric) {
    const View out = make(row_numbers(rows).shape(), real_);
    if (metric.metric() == metric_neg_inner_product) {
      fill(out, 1, call_.context());
      return out.address;
    }
    const View zero = make(std::array{rows.last_extent()}, real_);
    fill(zero, 0, call_.context());
    measure(Operation::paired, rows, zero, "euclidean", out);
    return out.address;
  }

  void measure(Operation operation, const View& x, const View& y, const char* name,
               const View& out) {
    const hl_metric metric = {sizeof metric, name, 0, nullptr, nullptr, nullptr, 0, nullptr};
    const hl_array arrays[] = {to_array(x), to_array(y), to_array(out)};
    const hl_options options = call_.inner_options();
    if (operation == Operation::pdist)
      return pdist({&arrays[0], "x"}, &metric, &arrays[2], &options);
    (operation == Operation::cdist ? cdist : paired_distances)({&arrays[0], "x"}, {&arrays[1], "y"},
                                                               &metric, &arrays[2], &options);
  }

  const Forward& forward_;
  bool is_of_y_;
  hl_dtype real_;
  Call& call_;
  View x_, y_, indices_;
};

void sum_gradient(const Forward& forward, const MetricRequest& metric, const View& upstream,
                  bool is_of_y, const View& sum, Call& call) {
  DistanceGradientPlan plan = Planner(forward, is_of_y, sum.dtype, call).plan(metric, upstream);
  sum_slices(sum, call.backend().slices_for(plan), call, [&](Address slices, i64 count) {
    plan.out = slices;
    plan.shape.slices = count;
    call.backend().distance_gradient(plan, call.context());
  });
}

// A batch of searches is one search of all their rows, once the indices count through the batch.
void sum_knn_in_batch(const Forward& forward, const MetricRequest& metric, const View& upstream,
                      bool is_of_y, const View& sum, Call& call) {
  const Shape batch = upstream.shape().first(upstream.ndim - 2);
  const auto copied = [&](const View& view) {
    return copy_of(view, view.dtype, call.device(), call.context());
  };
  const auto table_of = [&](const View& view) {
    const std::optional<View> table = as_table(view);
    return to_array(table ? *table : as_table(copied(view)).value_or(View()));
  };
  const View indices = copy_of(*forward.indices, HL_I64, call.device(), call.context());
  const View data_entries = View::dense(forward.y.shape().first(forward.y.ndim - 2), HL_I64);
  std::vector<i64> firsts(data_entries.count());
  for (i64 entry = 0; entry < std::ssize(firsts); ++entry)
    firsts[entry] = entry * Extents::of(forward.x, forward.y).y_rows;
  const View starts = View::dense(data_entries.shape(), HL_I64, kHost, {firsts.data()});
  add_into(indices, starts.with_axis(starts.ndim).with_axis(starts.ndim + 1), call);

  // Only the queries are repeated for the entries that share them.
  View each = forward.x;
  while (each.ndim < upstream.ndim) each = each.with_axis(0);
  const View own = each;
  std::ranges::copy(batch, each.extents.begin());
  const hl_array arrays[] = {table_of(own.broadcast_to(each.shape())), table_of(forward.y),
                             table_of(forward.distances), table_of(indices), table_of(upstream)};
  const Argument places(&arrays[3], "indices");
  const bool is_repeated = !is_of_y && each.count() > own.count();
  const View terms =
      is_repeated ? temporary(each.shape(), sum.dtype, sum.device, call.context()) : sum;
  sum_gradient({Operation::knn,
                {&arrays[0], "queries"},
                {&arrays[1], "data"},
                {&arrays[2], "distances"},
                &places},
               metric, Argument(&arrays[4], "upstream"), is_of_y, terms, call);
  if (is_repeated) sum_repeats(terms, sum, call);
}

// Without the metric's w, V or VI.
void sum_by_kernels(const Forward& forward, const MetricRequest& metric, const View& upstream,
                    bool is_of_y, const View& sum, Call& call) {
  const Context::Scope scope(call.context());
  const bool is_batch_of_searches = forward.operation == Operation::knn && upstream.ndim > 2;
  const auto add_up = is_batch_of_searches ? sum_knn_in_batch : sum_gradient;
  if (metric.gradient() != gradient_cosine ||
      (metric.array() == nullptr && metric.metric() != metric_correlation))
    return add_up(forward, metric, upstream, is_of_y, sum, call);
  const auto for_cosine = [&](Argument rows) {
    static_cast<View&>(rows) = rows_for_cosine(metric, rows, call);
    return rows;
  };
  const Argument x = for_cosine(forward.x);
  const Argument y = forward.operation == Operation::pdist ? x : for_cosine(forward.y);
  add_up({forward.operation, x, y, forward.distances, forward.indices}, metric, upstream, is_of_y,
         sum, call);
}

// Correlated features cancel in the product with VI, so this works in float64.
void sum_for_mahalanobis(const Forward& forward, const MetricRequest& metric, const View& upstream,
                         int of, const View& sum, Call& call) {
  const hl_dtype real = info_of(call.device()).has_float64 ? HL_F64 : HL_F32;
  const auto make = [&](const View& like) {
    return temporary(like.shape(), real, call.device(), call.context());
  };
  const auto unweighted = [&](bool is_of_y) {
    const View sums = make(is_of_y ? forward.y : forward.x);
    sum_by_kernels(forward, metric, upstream, is_of_y, sums, call);
    return sums;
  };
  const View total = make(sum);
  if (of < 2) {
    apply_weights(metric, unweighted(of == 1), total, call);
  } else {
    outer_products(unweighted(false), call.dense_input(forward.x, forward.x.dtype), total, call);
  }
  if (of == 2 && forward.operation != Operation::pdist) {
    const View more = make(sum);
    outer_products(unweighted(true), call.dense_input(forward.y, forward.y.dtype), more, call);
    add_into(total, more, call);
  }
  transfer(total, sum, call.context());
}

// Whether the kernels give the gradient, once each of their features is multiplied by its weight.
bool has_kernels(const MetricRequest& metric, int of) {
  const Gradient gradient = metric.gradient();
  if (metric.metric() == metric_mahalanobis) return true;
  const bool mixes_features = gradient == gradient_braycurtis || gradient == gradient_minkowski;
  return gradient != gradient_none && of < 2 && !(mixes_features && metric.array() != nullptr);
}

void check_has_gradient(Operation operation, const MetricRequest& metric, int of) {
  if (metric.needs_statistics())
    fail(HL_ERROR_UNSUPPORTED, "the gradient of the metric ", metric.name(), " needs its V or VI");
  if (has_kernels(metric, of)) return;
  if (!has_graph_gradient(metric))
    fail(HL_ERROR_UNSUPPORTED, "the metric ", metric.name(), " has no gradient");
  if (operation == Operation::pdist || operation == Operation::knn) {
    fail(HL_ERROR_UNSUPPORTED, "the metric ", metric.name(),
         " has this gradient for cdist and paired_distances; ",
         "take that of cdist on a square matrix, or that of paired_distances on the neighbours");
  }
}

void distance_gradient(const Forward& forward, const hl_metric* given, const Argument& upstream,
                       int of, const hl_array* out, const hl_options* options) {
  const View result = result_of(forward, HL_U8);
  const MetricRequest metric(given, forward.x, forward.y);
  std::vector<const Argument*> arrays = metric.arrays();
  if (forward.operation == Operation::pdist) arrays.insert(arrays.begin(), &forward.x);
  check_differentiable(of, arrays);
  check_has_gradient(forward.operation, metric, of);
  const View gradient = View::dense(arrays[of]->shape(), metric.real());
  for (const Argument* argument : {&forward.distances, forward.indices, &upstream}) {
    if (argument != nullptr) check_like_result(*argument, result.shape());
    arrays.push_back(argument);
  }
  Call call({arrays, {out, gradient}, "gradient"}, options);
  if (!call.has_work()) return;
  const View sum = call.dense_output(metric.real());
  if (result.count() == 0 || forward.y.count() == 0) {
    fill(sum, 0, call.context());
  } else if (!has_kernels(metric, of)) {
    sum_graph_gradient(
        {forward.x, forward.y, forward.distances, upstream, forward.operation == Operation::cdist},
        metric, of, sum, call);
  } else if (metric.metric() == metric_mahalanobis) {
    sum_for_mahalanobis(forward, metric, upstream, of, sum, call);
  } else {
    sum_by_kernels(forward, metric, upstream, of == 1, sum, call);
    if (metric.array() != nullptr) apply_weights(metric, sum, sum, call);
  }
  call.finish();
}

}  // namespace
}  // namespace hl

using namespace hl;

int hl_paired_distances_gradient(const hl_array* x, const hl_array* y, const hl_metric* metric,
                                 const hl_array* distances, const hl_array* upstream, int of,
                                 const hl_array* out, const hl_options* options) {
  return entry("paired_distances", [&] {
    distance_gradient({Operation::paired, {x, "x"}, {y, "y"}, {distances, "distances"}}, metric,
                      {upstream, "upstream"}, of, out, options);
  });
}

int hl_cdist_gradient(const hl_array* x, const hl_array* y, const hl_metric* metric,
                      const hl_array* distances, const hl_array* upstream, int of,
                      const hl_array* out, const hl_options* options) {
  return entry("cdist", [&] {
    distance_gradient({Operation::cdist, {x, "x"}, {y, "y"}, {distances, "distances"}}, metric,
                      {upstream, "upstream"}, of, out, options);
  });
}

int hl_pdist_gradient(const hl_array* x, const hl_metric* metric, const hl_array* distances,
                      const hl_array* upstream, const hl_array* out, const hl_options* options) {
  return entry("pdist", [&] {
    const Argument rows(x, "x");
    distance_gradient({Operation::pdist, rows, rows, {distances, "distances"}}, metric,
                      {upstream, "upstream"}, 0, out, options);
  });
}

int hl_knn_gradient(const hl_array* queries, const hl_array* data, const hl_metric* metric,
                    const hl_array* distances, const hl_array* indices, const hl_array* upstream,
                    int of, const hl_array* out, const hl_options* options) {
  return entry("knn", [&] {
    const Argument places(indices, "indices");
    distance_gradient(
        {Operation::knn, {queries, "queries"}, {data, "data"}, {distances, "distances"}, &places},
        metric, {upstream, "upstream"}, of, out, options);
  });
}
