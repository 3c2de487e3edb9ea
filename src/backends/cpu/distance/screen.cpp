// The screen: inner products of 16-bit rows rule out all but a few candidates for each query.
//
// A task takes some queries along one stripe of the data, a block of rows at a time. Each lane of a
// vector holds two features of one query, and meets two broadcast features of a row, so the data is
// never transposed. Blocks come in a scrambled order, so that sorted data tightens the thresholds
// as soon as shuffled data does.
#include "backends/cpu/distance/candidates.hpp"
#include "backends/cpu/distance/search.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/distance/screen.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/distance/screen_rows-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace hl::cpu::HWY_NAMESPACE {

using Words = hn::ScalableTag<std::int32_t>;
constexpr i64 kWordLanes = hn::MaxLanes(Words());

// A register block is kScreenRows rows of the data by a panel of queries.
constexpr int kPanelVectors = 2;
constexpr i64 kPanelQueries = kPanelVectors * kWordLanes;
constexpr int kScreenRows = 6;
constexpr i64 kBlockRows = i64{8} * kScreenRows;

// Sums of the products of the two 16-bit halves of each word.
struct PairSums {
  HWY_INLINE PairSums() : even(hn::Zero(Words())), odd(hn::Zero(Words())) {}

#if HWY_TARGET == HWY_SCALAR
  HWY_INLINE void add(hn::Vec<Words> a, hn::Vec<Words> b) {
    even.raw += std::int16_t(a.raw) * std::int16_t(b.raw) + (a.raw >> 16) * (b.raw >> 16);
  }
  [[nodiscard]] HWY_INLINE hn::Vec<Words> total() const { return even; }
#else
  HWY_INLINE void add(hn::Vec<Words> a, hn::Vec<Words> b) {
    const hn::Repartition<std::int16_t, Words> halves;
    even = hn::ReorderWidenMulAccumulate(Words(), hn::BitCast(halves, a), hn::BitCast(halves, b),
                                         even, odd);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
    asm volatile("" : "+v"(even.raw));  // see pin
#endif
  }
  [[nodiscard]] HWY_INLINE hn::Vec<Words> total() const {
    return hn::RearrangeToOddPlusEven(even, odd);
  }
#endif

  hn::Vec<Words> even, odd;
};

HWY_INLINE std::int32_t word_at(const std::int16_t* from) {
  std::int32_t word = 0;
  std::memcpy(&word, from, sizeof word);
  return word;
}

HWY_INLINE hn::Vec<Words> words_at(const std::int16_t* from) {
  return hn::LoadU(Words(), reinterpret_cast<const std::int32_t*>(from));
}

// Up to kBlockRows rounded rows of the data.
struct Block {
  const std::int16_t* rows;
  const RoundedRow* infos;
  i64 first, count;
  i64 pitch;
};

// Up to kPanelQueries rounded queries, with their candidates in one stripe.
struct Panel {
  const std::int16_t* values;  // two features of each query, then the next two, ...
  const float* steps;
  Candidates* lists;
  i64 count;
};

HWY_INLINE void offer_product(Candidates& list, float product, const RoundedRow& info, i64 row) {
  const float best = product - info.margins.least;
  if (best > list.threshold)
    list.offer({best, product - info.margins.most, static_cast<std::int32_t>(row)});
}

HWY_NOINLINE void offer_products(const Panel& panel, const Block& block, i64 first,
                                 const float (&products)[kScreenRows][kPanelQueries],
                                 float* thresholds) {
  using V = Vec<float>;
  for (i64 r = first; r < std::min(first + kScreenRows, block.count); ++r) {
    for (i64 j = 0; j < panel.count; j += V::kLanes) {
      std::uint8_t bytes[8] = {};
      hn::StoreMaskBits(V::Tag(),
                        V::load(products[r - first] + j) - V(block.infos[r].margins.least) >
                            V::load(thresholds + j),
                        bytes);
      for (unsigned lanes = bytes[0] | bytes[1] << 8U; lanes != 0; lanes &= lanes - 1) {
        const i64 query = j + __builtin_ctz(lanes);
        offer_product(panel.lists[query], products[r - first][query], block.infos[r],
                      block.first + r);
        thresholds[query] = panel.lists[query].threshold;
      }
    }
  }
}

HWY_NOINLINE void screen_panel(const Panel& panel, const Block& block, i64 features) {
  using V = Vec<float>;
  float thresholds[kPanelQueries];
  for (i64 j = 0; j < kPanelQueries; ++j)
    thresholds[j] = j < panel.count ? panel.lists[j].threshold : INFINITY;
  if (std::ranges::min(thresholds) == INFINITY) return;
  for (i64 first = 0; first < block.count; first += kScreenRows) {
    // The last row repeats to fill the registers.
    const std::int16_t* rows[kScreenRows];
    for (int r = 0; r < kScreenRows; ++r)
      rows[r] = block.rows + std::min(first + r, block.count - 1) * block.pitch;
    PairSums sums[kScreenRows][kPanelVectors];
    for (i64 k = 0; k < features; k += 2) {
      hn::Vec<Words> queries[kPanelVectors];
      HL_UNROLLED
      for (int v = 0; v < kPanelVectors; ++v)
        queries[v] = words_at(panel.values + k * kPanelQueries + 2 * kWordLanes * v);
      HL_UNROLLED
      for (int r = 0; r < kScreenRows; ++r) {
        const auto pair = hn::Set(Words(), word_at(rows[r] + k));
        HL_UNROLLED
        for (int v = 0; v < kPanelVectors; ++v) sums[r][v].add(queries[v], pair);
      }
    }
    float products[kScreenRows][kPanelQueries];
    Mask<float> passes = V(0) > V(0);
    HL_UNROLLED
    for (int r = 0; r < kScreenRows; ++r) {
      const RoundedRow& info = block.infos[std::min(first + r, block.count - 1)];
      HL_UNROLLED
      for (int v = 0; v < kPanelVectors; ++v) {
        const V product = V(hn::ConvertTo(V::Tag(), sums[r][v].total())) * V(info.step) *
                          V::load(panel.steps + v * V::kLanes);
        product.store(products[r] + v * V::kLanes);
        passes =
            hn::Or(passes, product - V(info.margins.least) > V::load(thresholds + v * V::kLanes));
      }
    }
    if (!hn::AllFalse(V::Tag(), passes)) offer_products(panel, block, first, products, thresholds);
  }
}

// For a query that would leave a panel mostly empty, the features go across the lanes.
HWY_NOINLINE void screen_query(const std::int16_t* query, float step, Candidates& list,
                               const Block& block) {
  for (i64 r = 0; r < block.count && !list.has_failed(); ++r) {
    const std::int16_t* row = block.rows + r * block.pitch;
    PairSums sums;
    for (i64 k = 0; k < block.pitch; k += 2 * kWordLanes) {
      prefetch_ahead(row + k);
      sums.add(words_at(query + k), words_at(row + k));
    }
    const auto sum = static_cast<float>(hn::GetLane(hn::SumOfLanes(Words(), sums.total())));
    offer_product(list, sum * block.infos[r].step * step, block.infos[r], block.first + r);
  }
}

template <class T>
class Screen {
 public:
  Screen(const SearchPlan& plan, const TilePlan& tiles, const Goal& goal, Address table,
         Backend& backend, Context& context)
      : plan_(plan),
        tiles_(tiles),
        shape_(plan.tiled.shape),
        goal_(goal),
        table_(plan.tiled, table),
        rounder_(plan.tiled, table_),
        backend_(backend),
        context_(context),
        is_few_(shape_.x_rows <= tuning::kFewScreenQueries),
        capacity_(2 * goal.k() +
                  std::clamp(shape_.y_rows / tuning::kRowsForCandidate, tuning::kLeastCandidates,
                             goal.k() > 0 ? tuning::kMostTies : tuning::kMostWithin)) {
    if (plan.table.base == nullptr) rounder_.find_centre();
    const i64 budget = std::min(tuning::kNearestBytes, context.scratch_left() / 2);
    const i64 tasks = threads_for(context) * (is_few_ ? tuning::kTasksForThread : 1);
    // Each task rounds the data again, and each stripe has thresholds of its own to tighten.
    const i64 queries = std::clamp<i64>(budget / query_bytes(1), 1, shape_.x_rows);
    stripes_ = std::clamp<i64>(
        tasks / std::max<i64>(queries / tuning::kLeastScreenQueries, 1), 1,
        std::max<i64>(std::min(shape_.y_rows / kLeastShortcutRows, budget / query_bytes(1)), 1));
    batch_ = ceil_div(
        shape_.x_rows,
        ceil_div(shape_.x_rows, std::clamp<i64>(budget / query_bytes(stripes_), 1, queries)));
    const i64 groups = round_up(ceil_div(batch_, tuning::kTileRows), ceil_div(tasks, stripes_));
    task_queries_ = round_up(ceil_div(batch_, groups), kPanelQueries);
  }

  std::vector<i64> run() {
    const i64 padded = round_up(batch_, kPanelQueries);
    queries_ = context_.scratch(backend_, padded * table_.pitch * size_of(HL_I16))
                   .template as<std::int16_t>();
    steps_ = context_.scratch(backend_, padded * size_of(HL_F32)).template as<float>();
    lists_ = context_.scratch(backend_, batch_ * stripes_ * i64{sizeof(Candidates)})
                 .template as<Candidates>();
    entries_ = context_.scratch(backend_, batch_ * stripes_ * capacity_ * i64{sizeof(Candidate)})
                   .template as<Candidate>();
    std::vector<i64> failed;
    for (i64 first = 0; first < shape_.x_rows; first += batch_) {
      const i64 count = std::min(batch_, shape_.x_rows - first);
      const auto values = static_cast<double>(count * shape_.features);
      parallel_for(context_, ceil_div(count, kPanelQueries), 16 * values,
                   [&](i64 panel) { start_panel(first, panel * kPanelQueries, count); });
      parallel_for(context_, ceil_div(count, task_queries_) * stripes_,
                   values * static_cast<double>(shape_.y_rows), [&](i64 task) {
                     const i64 query = task / stripes_ * task_queries_;
                     screen_stripe(query, std::min(query + task_queries_, count), task % stripes_);
                   });
      // The paired kernel starts threads of its own.
      parallel_for(context_, count, plan_.is_tiled ? 256 * values : 0,
                   [&](i64 query) { finish(first, query); });
      for (i64 query = 0; query < count; ++query) {
        if (lists_[query].has_failed()) failed.push_back(first + query);
      }
    }
    return failed;
  }

 private:
  [[nodiscard]] i64 query_bytes(i64 stripes) const {
    return table_.pitch * size_of(HL_I16) +
           stripes * (i64{sizeof(Candidates)} + capacity_ * i64{sizeof(Candidate)});
  }

  void start_panel(i64 first, i64 start, i64 count) const {
    const i64 pitch = table_.pitch;
    std::byte* buffer = thread_scratch(rounder_.buffer_bytes() + pitch * size_of(HL_I16), 1);
    auto* row = reinterpret_cast<std::int16_t*>(buffer + rounder_.buffer_bytes());
    std::int16_t* panel = queries_ + start * pitch;
    std::fill_n(panel, kPanelQueries * pitch, 0);
    std::fill_n(steps_ + start, kPanelQueries, 0.0F);
    const Metric metric = tiles_.measure.metric;
    for (i64 j = 0; j < std::min(kPanelQueries, count - start); ++j) {
      const i64 query = start + j;
      double bound = goal_.within != nullptr ? goal_.within->radius : 0;
      const auto [margins, step] = rounder_.round_query(first + query, row, buffer, bound);
      steps_[query] = step;
      for (i64 k = 0; k < pitch; k += 2)
        std::copy_n(row + k, 2,
                    is_few_ ? panel + j * pitch + k : panel + k * kPanelQueries + 2 * j);
      const float threshold = margins.most == INFINITY ? INFINITY
                              : goal_.within != nullptr
                                  ? threshold_for(metric, margins, static_cast<float>(bound))
                                  : -INFINITY;
      for (i64 stripe = 0; stripe < stripes_; ++stripe) {
        new (&lists_[stripe * batch_ + query])
            Candidates{entries_ + (query * stripes_ + stripe) * capacity_,
                       capacity_,
                       goal_.k(),
                       margins.least,
                       margins.most,
                       stretch_of(metric),
                       threshold};
      }
    }
  }

  [[nodiscard]] Block block_at(i64 first) const {
    const i64 pitch = table_.pitch;
    const i64 count = std::min(kBlockRows, shape_.y_rows - first);
    if (plan_.table.base != nullptr)
      return {table_.rows.as<std::int16_t>() + first * pitch, table_.infos.as<RoundedRow>() + first,
              first, count, pitch};
    std::byte* buffer = thread_scratch(
        rounder_.buffer_bytes() + kBlockRows * (pitch * size_of(HL_I16) + i64{sizeof(RoundedRow)}),
        1);
    auto* rows = reinterpret_cast<std::int16_t*>(buffer + rounder_.buffer_bytes());
    auto* infos = reinterpret_cast<RoundedRow*>(rows + kBlockRows * pitch);
    for (i64 r = 0; r < count; ++r)
      infos[r] = rounder_.round_data(first + r, rows + r * pitch, buffer);
    return {rows, infos, first, count, pitch};
  }

  // Stripes are interleaved runs of blocks. Short rows get longer runs, for the prefetcher's sake.
  void screen_stripe(i64 first, i64 end, i64 stripe) const {
    const i64 run_rows = kBlockRows * ceil_div(is_few_ ? 1024 : 128, table_.pitch);
    const i64 runs = ceil_div(ceil_div(shape_.y_rows, run_rows) - stripe, stripes_);
    const i64 stride = scrambling_stride(runs);
    Candidates* lists = lists_ + stripe * batch_;
    for (i64 turn = 0; turn < runs && !std::all_of(lists + first, lists + end,
                                                   std::mem_fn(&Candidates::has_failed));
         ++turn) {
      const i64 start = (turn * stride % runs * stripes_ + stripe) * run_rows;
      for (i64 row = start; row < std::min(start + run_rows, shape_.y_rows); row += kBlockRows) {
        const Block block = block_at(row);
        for (i64 query = first; query < end; query += is_few_ ? 1 : kPanelQueries) {
          const std::int16_t* values = queries_ + query * table_.pitch;
          is_few_ ? screen_query(values, steps_[query], lists[query], block)
                  : screen_panel({values, steps_ + query, lists + query,
                                  std::min(kPanelQueries, end - query)},
                                 block, shape_.features);
        }
      }
      context_.poll();
    }
  }

  // Joins a query's candidates in its first stripe's list, and ranks them.
  void finish(i64 first, i64 query) const {
    Candidates& all = lists_[query];
    for (i64 stripe = 1; stripe < stripes_; ++stripe) {
      const Candidates& own = lists_[stripe * batch_ + query];
      std::memmove(all.entries + all.count, own.entries, own.count * sizeof(Candidate));
      all.count += own.count;
      all.threshold = std::max(all.threshold, own.threshold);
    }
    all.prune();
    if (!std::isfinite(all.threshold)) all.threshold = INFINITY;
    if (all.has_failed() || all.count == 0) return;
    std::vector<i64> rows(all.count);
    std::transform(all.entries, all.entries + all.count, rows.begin(),
                   std::mem_fn(&Candidate::row));
    rank(plan_, tiles_, first + query, rows, goal_, backend_, context_);
  }

  const SearchPlan& plan_;
  const TilePlan& tiles_;
  const CdistShape& shape_;
  const Goal& goal_;
  ScreenTable table_;
  Rounder<T> rounder_;
  Backend& backend_;
  Context& context_;
  bool is_few_;
  i64 capacity_;
  i64 stripes_, batch_, task_queries_;
  std::int16_t* queries_ = nullptr;
  float* steps_ = nullptr;
  Candidates* lists_ = nullptr;   // stripe by stripe
  Candidate* entries_ = nullptr;  // query by query
};

i64 count_screen_bytes(const CdistPlan& data) { return ScreenTable(data, {}).bytes; }

void fill_screen(const CdistPlan& data, Address memory, Context& context) {
  const ScreenTable table(data, memory);
  const i64 rows = data.shape.y_rows;
  visit_real(data.measure.real, [&]<class T>(T) {
    const Rounder<T> rounder(data, table);
    rounder.find_centre();
    parallel_for(
        context, ceil_div(rows, kBlockRows), 8 * static_cast<double>(table.bytes), [&](i64 task) {
          std::byte* buffer = thread_scratch(rounder.buffer_bytes(), 1);
          for (i64 row = task * kBlockRows; row < std::min((task + 1) * kBlockRows, rows); ++row)
            table.infos.as<RoundedRow>()[row] =
                rounder.round_data(row, table.rows.as<std::int16_t>() + row * table.pitch, buffer);
        });
  });
}

std::vector<i64> run_screen(const SearchPlan& plan, const TilePlan& tiles, const Goal& goal,
                            Backend& backend, Context& context) {
  const Context::Scope scope(context);
  Address table = plan.table;
  if (table.base == nullptr)
    table = context.scratch(backend, count_screen_bytes(plan.tiled.part(0, 0, 0, 0, {}, 0)));
  return tiles.measure.real == HL_F32
             ? Screen<float>(plan, tiles, goal, table, backend, context).run()
             : Screen<double>(plan, tiles, goal, table, backend, context).run();
}

}  // namespace hl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hl::cpu {

HWY_EXPORT(count_screen_bytes);
HWY_EXPORT(fill_screen);
HWY_EXPORT(run_screen);

i64 screen_bytes(const CdistPlan& data) { return HWY_DYNAMIC_DISPATCH(count_screen_bytes)(data); }

void build_screen(const CdistPlan& data, Address table, Context& context) {
  HWY_DYNAMIC_DISPATCH(fill_screen)(data, table, context);
}

std::vector<i64> search_screen(const SearchPlan& plan, const TilePlan& tiles, const Goal& goal,
                               Backend& backend, Context& context) {
  return HWY_DYNAMIC_DISPATCH(run_screen)(plan, tiles, goal, backend, context);
}

}  // namespace hl::cpu
#endif
