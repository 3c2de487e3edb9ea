// radius_neighbors. The kernels append what they find to one list, which is then sorted. Its length
// is not known beforehand, so a search that overflows it is made again with the room that it needs.
#include <bit>
#include <utility>

#include "ops/distance/search.hpp"
#include "runtime/devices.hpp"

namespace hl {
namespace {

// The list's first capacity, unless memory is short.
constexpr i64 kLeastCapacity = i64{1} << 20;
constexpr i64 kCapacityForQuery = 192;
constexpr i64 kMostOnGpu = (i64{1} << 31) - 1;

int bits_for(i64 count) {
  return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(count)));
}

View longs_at(Address address, i64 count, hl_device device) {
  return View::dense(std::array{count}, HL_I64, device, address);
}

struct Collected {
  FoundList list;
  i64 count;
  hl_device device;
};

class Collector {
 public:
  Collector(const Search& search, double radius, const Engine& engine)
      : search_(search),
        radius_(radius),
        engine_(engine),
        call_(engine.call),
        shift_(bits_for(search.data.extents[0])) {}

  // `index` is null for data that is to be prepared.
  Collected run(const Block* index) {
    const View& data = search_.data;
    if (call_.is_chunked()) {
      if (index != nullptr) {
        collect_in_chunks(*index, 0);
      } else {
        in_blocks(call_, data.extents[0], engine_.comparer.row_bytes(), [&](i64 first, i64 count) {
          collect_in_chunks({engine_.comparer.rows(data.sliced(0, first, count))}, first);
        });
      }
      return gathered();
    }
    const View rows = engine_.comparer.rows(search_.queries);
    const Collected found = collect(rows.extents[0], kMostOnGpu, [&](const FoundList& list) {
      const auto search = [&](const Block& block, i64 first) {
        append(search_.queries, rows, 0, block, first, list);
      };
      index != nullptr ? search(*index, 0) : for_each_piece(data, 1, engine_, search);
    });
    if (found.count > found.list.capacity) {
      fail(HL_ERROR_MEMORY, "there are more than ", kMostOnGpu,
           " neighbours; use a smaller radius, or fewer queries at a time");
    }
    return found;
  }

 private:
  void append(const View& queries, const View& rows, i64 first_query, const Block& block,
              i64 first_row, const FoundList& list) const {
    call_.backend().within({plan_search(queries, rows, block, engine_), radius_, list, first_query,
                            first_row, search_.excludes_self},
                           call_.context());
  }

  // The list is incomplete if a GPU finds more than `most`.
  Collected collect(i64 queries, i64 most,
                    const std::function<void(const FoundList&)>& search) const {
    Context& context = call_.context();
    const double pairs = Extents{queries, search_.data.extents[0], 0}.pairs();
    const i64 wanted = std::min({std::max(kLeastCapacity, kCapacityForQuery * queries),
                                 call_.memory_budget() / 16 / i64{sizeof(Found)}, most});
    for (auto capacity = static_cast<i64>(std::min(pairs, static_cast<double>(wanted)));;) {
      const FoundList list = {context.scratch(call_.backend(), FoundList::bytes_for(capacity)),
                              capacity, shift_};
      const View counter = longs_at(list.memory, 1, call_.device());
      i64 count = 0;
      transfer(longs_at({&count}, 1, kHost), counter, context);
      search(list);
      transfer(counter, longs_at({&count}, 1, kHost), context);
      if (count <= capacity || (count > most && call_.device() != kHost))
        return {list, count, call_.device()};
      capacity = count;
    }
  }

  // A chunk that finds more than the device can hold is halved.
  void collect_in_chunks(const Block& block, i64 first_row) {
    const View& queries = search_.queries;
    const i64 budget = call_.memory_budget() / 4;
    const i64 most =
        std::clamp<i64>(budget / i64{sizeof(Found)}, block.rows.extents[0], kMostOnGpu);
    i64 step = std::max<i64>(
        std::min(budget, 16 * kLeastChunkBytes) / (engine_.comparer.row_bytes() + 1), 1);
    for (i64 first = 0; first < queries.extents[0];) {
      const Context::Scope scope(call_.context());
      const i64 count = std::min(step, queries.extents[0] - first);
      const View chunk = queries.sliced(0, first, count);
      const View rows = engine_.comparer.rows(chunk);
      const Collected found = collect(count, most, [&](const FoundList& list) {
        append(chunk, rows, first, block, first_row, list);
      });
      if (found.count > found.list.capacity) {
        step = ceil_div(count, 2);
        continue;
      }
      for (const auto& [from, to] :
           {std::pair(found.list.keys(), &keys_), {found.list.ties(), &ties_}}) {
        to->resize(to->size() + found.count);
        transfer(longs_at(from, found.count, found.device),
                 longs_at({to->data() + (std::ssize(*to) - found.count)}, found.count, kHost),
                 call_.context());
      }
      first += count;
    }
  }

  Collected gathered() {
    const i64 count = std::ssize(keys_);
    const FoundList list = {call_.context().scratch(backend_of(kHost), FoundList::bytes_for(count)),
                            count, shift_};
    std::ranges::copy(std::exchange(keys_, {}), list.keys().as<i64>());
    std::ranges::copy(std::exchange(ties_, {}), list.ties().as<i64>());
    return {list, count, kHost};
  }

  const Search& search_;
  double radius_;
  const Engine& engine_;
  Call& call_;
  i64 shift_;
  std::vector<i64> keys_, ties_;  // that chunks have brought to the host
};

// `outputs` are the offsets, the distances and the indices. The last two may be null.
void deliver(const Collected& found, const std::array<const View*, 3>& outputs, hl_dtype real,
             Context& context) {
  if (found.count == 0) return fill(*outputs[0], 0, context);
  std::array<View, 3> dense;
  for (std::size_t k = 0; k < dense.size() && outputs[k] != nullptr; ++k) {
    const View& out = *outputs[k];
    dense[k] = out.device == found.device && out.is_dense()
                   ? out
                   : temporary(out.shape(), out.dtype, found.device, context);
  }
  backend_of(found.device)
      .arrange({found.list, found.count, outputs[0]->count() - 1, dense[0].address,
                dense[1].address, dense[2].address, real},
               context);
  for (std::size_t k = 0; k < dense.size() && outputs[k] != nullptr; ++k) {
    if (!same_elements(dense[k], *outputs[k])) transfer(dense[k], *outputs[k], context);
  }
}

}  // namespace

void radius_neighbors(const Search& search, double radius, const hl_array* offsets,
                      const hl_array* distances, const hl_array* indices,
                      const hl_options* options) {
  const Argument& queries = search.queries;
  const Argument& data = search.data;
  require_table(queries, true);
  require_table(data, true);
  const MetricRequest metric(search.metric, queries, data, Sample::y_alone);
  if (std::isnan(radius) || (radius < 0 && metric.metric() != metric_neg_inner_product &&
                             metric.metric() != metric_formula))
    fail(HL_ERROR_VALUE, "radius is ", radius, ", but must be a distance of the metric ",
         metric.name());
  const Extents extents = Extents::of(queries, data);
  if (bits_for(extents.x_rows) + bits_for(extents.y_rows) > 63)
    fail(HL_ERROR_VALUE, extents.x_rows, " queries and ", extents.y_rows,
         " rows are too many pairs");
  const View starts = View::dense(std::array{extents.x_rows + 1}, HL_I64);
  Call call({metric.arrays(),
             {offsets, starts, "offsets"},
             "rows",
             cost_of_search(queries, data, metric, static_cast<double>(extents.x_rows), 1),
             {},
             search.is_device_automatic},
            options);
  call.run([&] {
    const bool is_prepared = search.is_prepared_for(call);
    const Method method = choose_for_search(extents, 0, is_prepared, metric, call);
    if (!call.has_work()) return;

    const double limit = metric.real() == HL_F32 ? static_cast<float>(radius) : radius;
    Collected found = {};
    if (extents.pairs() > 0 && is_prepared) {
      with_prepared(search, metric, method, call, [&](const Block& block, const Engine& engine) {
        found = Collector(search, limit, engine).run(&block);
      });
    } else if (extents.pairs() > 0) {
      found =
          Collector(search, limit, Engine(Comparer(metric, call, method.shortcut), method, call))
              .run(nullptr);
    }
    std::array<const View*, 3> outputs = {&call.target()};
    if (distances != nullptr || indices != nullptr || call.makes_outputs()) {
      outputs[1] = call.add_output(
          {distances, View::dense(std::array{found.count}, metric.real()), "distances"});
      outputs[2] =
          call.add_output({indices, View::dense(std::array{found.count}, HL_I64), "indices"});
    }
    deliver(found, outputs, metric.real(), call.context());
    call.finish();
  });
}

}  // namespace hl

using namespace hl;

int hl_radius_neighbors(const hl_array* queries, const hl_array* data, double radius,
                        const hl_metric* metric, int exclude_self, const hl_array* offsets,
                        const hl_array* distances, const hl_array* indices,
                        const hl_options* options) {
  return entry("radius_neighbors", [&] {
    radius_neighbors({{queries, "queries"}, {data, "data"}, metric, exclude_self != 0}, radius,
                     offsets, distances, indices, options);
  });
}
