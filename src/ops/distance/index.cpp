// An index: a copy of the data, with all that a search would first make of it.
#include <list>
#include <mutex>

#include "core/thread_pool.hpp"
#include "ops/distance/formula_metric.hpp"
#include "ops/distance/search.hpp"
#include "runtime/devices.hpp"
#include "runtime/memory_budget.hpp"

namespace hl {
namespace {

// An automatic index goes to the device that would be quickest for this many queries.
constexpr double kExpectedQueries = 4096;

// Memory that outlives a call.
class Kept {
 public:
  Kept(hl_device device, i64 bytes, Stream stream)
      : device_(device), memory_(allocate_array(device, bytes, stream)) {}
  ~Kept() {
    try {
      release_array(device_, memory_, HL_ALL_STREAMS);
    } catch (const std::exception&) {
      // Only a failed device refuses, and its next call reports that.
    }
  }
  Kept(const Kept&) = delete;
  Kept& operator=(const Kept&) = delete;

  [[nodiscard]] Address address() const { return {memory_}; }

 private:
  hl_device device_;
  void* memory_;
};

View keep(std::list<Kept>& kept, Shape shape, hl_dtype dtype, hl_device device, Stream stream) {
  return View::dense(
      shape, dtype, device,
      kept.emplace_back(device, View::dense(shape, dtype).dense_bytes(), stream).address());
}

View keep_copy(std::list<Kept>& kept, const View& from, hl_device device, Context& context) {
  const View copy =
      keep(kept, from.shape(), from.dtype, device, device == kHost ? nullptr : context.stream());
  transfer(from, copy, context);
  return copy;
}

// A copy of a caller's formula, with its arrays on the host.
class KeptFormula {
 public:
  KeptFormula(const hl_formula* given, const FormulaMetric& metric, Context& context)
      : formula_(read_sized(given, "formula")),
        nodes_(formula_.nodes, formula_.nodes + formula_.num_nodes),
        result_(formula_.num_results > 0 ? formula_.results[0] : formula_.num_nodes - 1) {
    for (const Argument& array : metric.arrays())
      arrays_.push_back(to_array(keep_copy(kept_, array, kHost, context)));
    formula_ = {sizeof formula_,    nodes_.data(), &result_, arrays_.data(), formula_.num_nodes, 1,
                formula_.num_arrays};
  }

  [[nodiscard]] const hl_formula* get() const { return &formula_; }

 private:
  hl_formula formula_;
  std::vector<hl_node> nodes_;
  std::int32_t result_;
  std::list<Kept> kept_;
  std::vector<hl_array> arrays_;
};

// About the most that an index takes: its rows, their prepared form, and a shortcut's table.
bool fits(const View& data, const MetricRequest& metric, hl_device device) {
  const i64 features = data.last_extent();
  const i64 prepared = metric.prepared_values() * size_of(HL_F64);
  const i64 whitened = metric.can_whiten() ? prepared / 2 : 0;
  const i64 bytes = data.dense_bytes() +
                    data.extents[0] * (prepared + whitened + 2 * round_up(features, 64) + 64);
  const DeviceInfo& info = info_of(device);
  return device == kHost ||
         bytes <= std::min({memory_budget_on(device) / 2, info.memory / 2, info.largest_array});
}

}  // namespace
}  // namespace hl

using namespace hl;

struct hl_index {
  // The queries' dtype can change the precision and the formula, so there may be a few of these.
  struct Variant {
    std::tuple<hl_dtype, Formula, int> key;
    std::list<Kept> kept;
    PreparedData data;
  };

  const PreparedData& prepared_for(const MetricRequest& request, Call& call) const {
    const std::tuple key = {request.real(), request.formula(), request.preparation()};
    const std::lock_guard lock(mutex);
    const auto found = std::ranges::find(variants, key, &Variant::key);
    if (found != variants.end()) return found->data;
    Context& context = call.context();
    const Context::Scope scope(context);
    const Argument given(&rows, "data");
    const Shortcut shortcut = shortcut_for(Extents::of(given, given), request);
    const Comparer comparer(request, call, shortcut);
    Variant made = {key, {}, {comparer.recipe(), {}, {}}};
    const auto memory_of = [&](i64 bytes) {
      return bytes > 0 ? made.kept.emplace_back(device, bytes, context.stream()).address()
                       : Address();
    };
    for (View* it : {&made.data.recipe.weights, &made.data.recipe.whitening}) {
      if (it->address.base != nullptr) *it = keep_copy(made.kept, *it, device, context);
    }
    made.data.rows = comparer.rows(given, memory_of(given.extents[0] * comparer.prepared_bytes()));
    const auto plan =
        comparer.for_shortcut(comparer.plan(made.data.rows.sliced(0, 0, 0), made.data.rows));
    if (shortcut != Shortcut::none && plan) {
      made.data.table = memory_of(call.backend().table_bytes(*plan, shortcut));
      call.backend().build_table(*plan, shortcut, made.data.table, context);
    }
    call.backend().synchronize(context.stream());
    return variants.emplace_back(std::move(made)).data;
  }

  // Calls visit(search, options).
  template <class Visit>
  void search(const hl_array* given, int exclude_self, const hl_options* given_options,
              const Visit& visit) const {
    const Argument queries(given, "queries");
    const Argument data(&rows, "the index's data");
    require_table(queries, true);
    if (!queries.on_host() && queries.device != device) {
      fail(HL_ERROR_VALUE, "queries is on ", name_of(queries.device), " but the index is on ",
           device_name, "; move the queries, or make an index there");
    }
    hl_options options = read_options(given_options);
    options.device = device_name.c_str();
    Search search = {queries, data, &metric, exclude_self != 0};
    search.is_device_automatic = is_device_automatic && queries.on_host();
    if (is_prepared())
      search.prepared = [&](const MetricRequest& request, Call& call) -> const PreparedData& {
        return prepared_for(request, call);
      };
    visit(search, &options);
  }

  [[nodiscard]] bool is_prepared() const {
    return rows.device == device && rows.shape[0] > 0 && rows.shape[1] > 0;
  }

  hl_device device{};
  bool is_device_automatic = false;
  std::string device_name;
  std::list<Kept> kept;
  hl_array rows{};  // on the device, or on the host if they do not fit
  std::string metric_name;
  hl_array metric_array{};  // on the host
  std::optional<KeptFormula> formula;
  hl_metric metric{};
  mutable std::mutex mutex;
  mutable std::list<Variant> variants;
};

namespace {

std::unique_ptr<hl_index> create_on(hl_device device, const Argument& data, const hl_metric* given,
                                    const MetricRequest& metric, hl_options options) {
  auto index = std::make_unique<hl_index>();
  index->device = device;
  index->device_name = name_of(index->device);
  const hl_device home =
      !data.on_host() || fits(data, metric, index->device) ? index->device : kHost;
  const View rows =
      keep(index->kept, data.shape(), data.dtype, home, home == kHost ? nullptr : options.stream);
  index->rows = to_array(rows);
  options.device = index->device_name.c_str();
  Call call({metric.arrays(), {&index->rows, rows, "rows"}, "rows"}, &options);
  transfer(data, rows, call.context());

  hl_metric& own = index->metric = read_sized(given, "metric");
  own.size = sizeof own;
  if (own.name != nullptr) own.name = index->metric_name.assign(own.name).c_str();
  for (const hl_array** array : {&own.w, &own.V, &own.VI}) {
    if (*array == nullptr) continue;
    index->metric_array = to_array(keep_copy(index->kept, *metric.array(), kHost, call.context()));
    *array = &index->metric_array;
  }
  if (own.formula != nullptr)
    own.formula = index->formula.emplace(own.formula, *metric.graph(), call.context()).get();
  // The given data is checked in place of its copy, which a GPU would not read back.
  if (index->is_prepared()) index->prepared_for(MetricRequest(&own, data, data), call);
  call.backend().synchronize(options.stream);
  return index;
}

std::unique_ptr<hl_index> create(const Argument& data, const hl_metric* given,
                                 const hl_options& options) {
  require_table(data, true);
  const MetricRequest metric(given, data, data);
  if (options.plan != nullptr) fail(HL_ERROR_VALUE, "options.plan is for an index's searches");
  if (const auto place = given_place(metric.arrays(), options.device))
    return create_on(place->device, data, given, metric, options);
  const Cost cost = cost_of_search(data.sliced(0, 0, 0), data, metric, kExpectedQueries, 1);
  const hl_device device =
      quickest_place({cost, static_cast<double>(data.dense_bytes()), 0, default_threads()}, true)
          .device;
  if (device != kHost && fits(data, metric, device)) {
    try {
      std::unique_ptr<hl_index> index = create_on(device, data, given, metric, options);
      index->is_device_automatic = true;
      return index;
    } catch (const Error& error) {
      if (!gives_way(device, error)) throw;
    }
  }
  return create_on(kHost, data, given, metric, options);
}

}  // namespace

int hl_index_create(const hl_array* data, const hl_metric* metric, hl_index** index,
                    const hl_options* options) {
  return entry("Index", [&] {
    required(index, "index") = nullptr;
    *index = create({data, "data"}, metric, read_options(options)).release();
  });
}

int hl_index_free(hl_index* index) {
  return entry("Index", [&] { delete index; });
}

int hl_index_describe(const hl_index* index, hl_array* rows, hl_device* device) {
  return entry("Index", [&] {
    required(rows, "rows") = required(index, "index").rows;
    required(device, "device") = index->device;
  });
}

int hl_index_knn(const hl_index* index, const hl_array* queries, int64_t k, int exclude_self,
                 const hl_array* distances, const hl_array* indices, const hl_options* options) {
  return entry("knn", [&] {
    required(index, "index")
        .search(queries, exclude_self, options, [&](const Search& search, const hl_options* own) {
          knn(search, k, distances, indices, own);
        });
  });
}

int hl_index_radius_neighbors(const hl_index* index, const hl_array* queries, double radius,
                              int exclude_self, const hl_array* offsets, const hl_array* distances,
                              const hl_array* indices, const hl_options* options) {
  return entry("radius_neighbors", [&] {
    required(index, "index")
        .search(queries, exclude_self, options, [&](const Search& search, const hl_options* own) {
          radius_neighbors(search, radius, offsets, distances, indices, own);
        });
  });
}
