// Launches the screen. A sample of the data first gives each query a threshold. The products with
// all rows then leave a list of candidates, the surest of which rule out most of the others, and
// the ordinary formula ranks the finalists.
#include <cmath>

#include "backends/gpu/distance/search.hpp"

namespace hl::gpu {
namespace {

// A sample of one row in r leaves about r k candidates, and costs 1 / r of the products.
constexpr i64 kMostSampleRatio = 32;
constexpr i64 kLeastSampleRatio = 4;
constexpr double kCandidateTerms = 3e4;  // what a candidate costs, in terms of products

// Ranking a finalist takes about as long as this many rows of the tiles.
constexpr i64 kRowsForCandidate = 32;
constexpr i64 kMostCandidates = 2048;

i64 pitch_of(const CdistPlan& data) { return round_up(data.shape.features, kStageBytes / 2); }

i64 sample_ratio(const SearchJob& job) {
  const CdistPlan& data = job.tiled;
  const auto terms = static_cast<double>(data.shape.y_rows * pitch_of(data));
  const auto best =
      static_cast<i64>(std::sqrt(terms / (kCandidateTerms * static_cast<double>(job.k))));
  return std::clamp(std::min(best, kMostCandidates / (2 * job.k)), kLeastSampleRatio,
                    kMostSampleRatio);
}

// The sample's k-th maximum is nearly its k-th row, if there are this many maxima.
i64 maxima_of(const SearchJob& job) { return job.k > 1 ? 4 * job.k : job.k; }

// Room for the chance of a poor sample, and for near ties while ranking them is the quicker way.
i64 capacity_of(const SearchJob& job) {
  const CdistShape& shape = job.tiled.shape;
  const auto k = static_cast<double>(job.k);
  const i64 sampled =
      job.k > 0 ? static_cast<i64>(1.25 * k + 6 * std::sqrt(k) + 12) * sample_ratio(job) : 0;
  const auto counted =
      static_cast<i64>(std::sqrt(static_cast<double>(shape.y_rows * shape.features) / 2));
  const i64 ties = std::min(
      {shape.y_rows / kRowsForCandidate, job.k > 0 ? counted : kMostCandidates, kMostCandidates});
  return round_up(std::max(sampled, ties), kFour);
}

struct Table {
  Table(const CdistPlan& data, Address memory)
      : centre(memory),
        margins(centre + centre_bytes(data)),
        rows(margins + round_up(2 * data.shape.y_rows * size_of(HL_F32), kStageBytes)) {}
  Address centre, margins, rows;
};

class Screen {
 public:
  Screen(GpuBackend& backend, const SearchJob& job, Context& context)
      : backend_(backend),
        job_(job),
        data_(job.tiled),
        queries_(data_.shape.x_rows),
        context_(context),
        shape_(backend.screen_shape(queries_)),
        capacity_(capacity_of(job)),
        table_(data_, job.table.base != nullptr
                          ? job.table
                          : context.scratch(backend, Table(data_, {}).rows.offset)),
        rounded_(context.scratch(backend, queries_ * pitch_of(data_) * size_of(HL_F16))),
        states_(context.scratch(backend, queries_ * i64{sizeof(ScreenQuery)})),
        candidates_(context.scratch(backend, queries_ * capacity_ * i64{sizeof(Candidate)})),
        finalists_(context.scratch(backend, queries_ * capacity_ * size_of(HL_I32))) {}

  void run(const SearchJob& earlier, Address failed) {
    if (job_.table.base == nullptr) find_centre(backend_, data_, table_.centre, context_);
    round_queries(earlier);
    if (job_.k > 0) {
      multiply(kKeepsMaxima);
      sift(kSetsThresholds, maxima_of(job_), {});
    }
    multiply(kAppends);
    sift(kPrunes, job_.k > 0 ? job_.k * sample_ratio(job_) : capacity_, failed);
    measure();
    deliver();
  }

 private:
  void share(DistanceLaunch& launch) const {
    launch.job.metric = data_.measure.metric;
    launch.job.k = job_.k;
    launch.job.capacity = capacity_;
    launch.job.maxima = maxima_of(job_);
    launch.arrays.queries = states_;
  }

  // With few queries, more threads share each list.
  void launch_by_query(DistanceLaunch& launch, i64 expected, i64 most = kDistanceThreads) const {
    const i64 spare = backend_.info().units * kDistanceThreads / queries_;
    const auto wanted =
        static_cast<std::uint64_t>(std::max(std::min<i64>(expected, kSegmentSubgroup), spare));
    share(launch);
    launch.job.shape.x_rows = queries_;
    launch.job.subgroup = std::min<i64>(static_cast<i64>(std::bit_ceil(wanted)), most);
    launch.groups = ceil_div(queries_ * launch.job.subgroup, kDistanceThreads);
    backend_.launch_distance(launch, context_);
  }

  void round_queries(const SearchJob& earlier) const {
    DistanceLaunch launch = launch_for_rows(data_.measure, table_.centre, data_.x, data_.shape,
                                            data_.measure.x_dtype, pitch_of(data_));
    earlier.aim(launch);
    share(launch);
    launch.job.kind = kRoundsQueries;
    if (job_.k > 0 && job_.earlier_rows > 0)
      launch.arrays.y = earlier.all.out + (job_.k - 1) * size_of(data_.measure.out_dtype);
    launch.arrays.out = rounded_;
    launch.arrays.spare_indices = candidates_;
    backend_.launch_distance(launch, context_);
  }

  // The number of stripes with the least estimated time, counting whole waves of groups.
  [[nodiscard]] i64 count_stripes(i64 down, i64 tiles, i64 least) const {
    constexpr i64 kStartFeatures = 256;  // what starting a stripe costs
    constexpr i64 kMostStripeTerms = i64{1} << 25;
    const i64 pitch = pitch_of(data_);
    const i64 slots = backend_.info().units * shape_.groups;
    const i64 most_terms = backend_.info().is_gpu ? kMostStripeTerms : kMostStripeTerms / 256;
    const auto time = [&](i64 stripes) {
      return ceil_div(down * stripes, slots) * (ceil_div(tiles, stripes) * pitch + kStartFeatures);
    };
    const i64 fewest =
        std::min(std::max(least, ceil_div(tiles * shape_.columns * pitch, most_terms)), tiles);
    i64 best = fewest;
    for (i64 stripes = fewest + 1; stripes <= std::min(tiles, fewest + slots); ++stripes) {
      if (time(stripes) < time(best)) best = stripes;
    }
    return best;
  }

  void multiply(int kind) const {
    const i64 rows = data_.shape.y_rows;
    const bool is_sample = kind == kKeepsMaxima;
    const bool is_in_place = job_.table.base == nullptr;
    const i64 least = is_sample ? ceil_div(maxima_of(job_), shape_.maxima) : 1;
    const i64 tiles = is_sample ? std::max(rows / sample_ratio(job_) / shape_.columns, least)
                                : ceil_div(rows, shape_.columns);
    const i64 down = ceil_div(queries_, shape_.queries);
    DistanceLaunch launch = {DistanceKernel::screen_products, HL_F32};
    share(launch);
    DistanceJob& job = launch.job;
    job.kind = kind;
    job.shape = data_.shape;
    job.out_dtype = HL_F32;
    job.is_regular = i64{is_in_place};
    job.pitch = pitch_of(data_);
    job.stride = scrambling_stride(rows);
    job.iterations = tiles;
    job.across = count_stripes(down, tiles, least);
    launch.arrays = {.x = rounded_,
                     .y = is_in_place ? data_.y : table_.rows,
                     .spare = table_.margins,
                     .spare_indices = candidates_,
                     .table = table_.centre,
                     .queries = states_};
    launch.groups = down * job.across;
    launch.shared_bytes = shape_.shared_bytes;
    const i64 terms = ceil_div(tiles, job.across) * shape_.columns * shape_.queries * job.pitch;
    launch.thread_operations = static_cast<double>(terms) / int{kDistanceThreads} /
                               (backend_.info().has_half_products ? 4 : 1);
    backend_.launch_distance(launch, context_);
  }

  void sift(int kind, i64 expected, Address failed) const {
    DistanceLaunch launch = {DistanceKernel::screen_lists, HL_F32};
    launch.job.kind = kind;
    launch.arrays = {.indices = finalists_,
                     .spare = table_.margins,
                     .spare_indices = candidates_,
                     .failed = failed};
    launch.shared_bytes = 3 * size_of(HL_F32) * kDistanceThreads;
    // Each step ends in a sum over the subgroup, so a thread should have several candidates.
    launch_by_query(launch, ceil_div(expected, 8), kSegmentSubgroup);
  }

  [[nodiscard]] i64 expected_finalists() const {
    return job_.k > 0 ? job_.k + job_.k / 2 : capacity_;
  }

  // The finalists' distances take the place of the candidates.
  void measure() const {
    const i64 size = size_of(data_.measure.out_dtype);
    CdistPlan plan = job_.all;
    plan.out = candidates_;
    plan.shape.out_step = capacity_ * size;
    if (job_.is_tiled) {
      DistanceLaunch launch = launch_for_pairs(backend_, plan);
      launch.job.kind = kFinalists;
      launch.arrays.indices = finalists_;
      return launch_by_query(launch, expected_finalists());
    }
    const StridedLoop loop = {queries_ * capacity_,
                              2,
                              {capacity_, queries_},
                              {{0, 0, size}, {plan.shape.x_step, 0, plan.shape.out_step}}};
    launch_paired(backend_,
                  {plan.x, plan.y, plan.out, {loop, plan.shape.features, {}}, plan.measure},
                  context_, [&](DistanceLaunch& launch) {
                    share(launch);
                    launch.job.shape = plan.shape;
                    launch.arrays.indices = finalists_;
                  });
  }

  void deliver() const {
    DistanceLaunch launch = {job_.k > 0 ? DistanceKernel::rank : DistanceKernel::collect,
                             data_.measure.out_dtype};
    job_.aim(launch);
    launch.job.shape.x_step = capacity_ * size_of(launch.real);
    launch.job.across = 1;
    launch.arrays.x = candidates_;
    (job_.k > 0 ? launch.arrays.y : launch.arrays.indices) = finalists_;
    launch_by_query(launch, expected_finalists());
  }

  GpuBackend& backend_;
  const SearchJob& job_;
  const CdistPlan& data_;
  i64 queries_;
  Context& context_;
  ScreenShape shape_;
  i64 capacity_;
  Table table_;
  Address rounded_, states_, candidates_, finalists_;
};

}  // namespace

i64 centre_bytes(const CdistPlan& data) {
  return round_up(kCentreOffset + data.shape.features * size_of(data.measure.real), kStageBytes);
}

void find_centre(GpuBackend& backend, const CdistPlan& data, Address table, Context& context) {
  clear_counters(backend, table, 1, context);
  DistanceLaunch launch = launch_with(DistanceKernel::centre, data, {}, backend);
  launch.arrays.table = table;
  launch.groups = ceil_div(data.shape.features, kDistanceThreads);
  backend.launch_distance(launch, context);
}

DistanceLaunch launch_for_rows(const Measure& measure, Address table, Address rows,
                               CdistShape shape, hl_dtype dtype, i64 pitch) {
  DistanceLaunch launch = launch_with(DistanceKernel::screen_rows, measure);
  launch.job.shape = shape;
  launch.job.x_dtype = dtype;
  launch.job.pitch = pitch;
  launch.arrays.x = rows;
  launch.arrays.table = table;
  launch.shared_bytes = 3 * size_of(measure.real) * kDistanceThreads;
  form_subgroups(launch, shape.x_rows, pitch, kSegmentSubgroup);
  return launch;
}

DistanceLaunch launch_for_pairs(const GpuBackend& backend, const CdistPlan& plan) {
  DistanceLaunch launch =
      launch_with(DistanceKernel::pairs, plan, info_of(plan.measure.formula).if_extreme, backend);
  launch.thread_operations *= static_cast<double>(plan.shape.features);
  return launch;
}

i64 screen_table_bytes(const CdistPlan& data) {
  return Table(data, {}).rows.offset + data.shape.y_rows * pitch_of(data) * size_of(HL_F16);
}

i64 screen_query_bytes(const SearchJob& job) {
  return pitch_of(job.tiled) * size_of(HL_F16) + i64{sizeof(ScreenQuery)} +
         capacity_of(job) * (i64{sizeof(Candidate)} + size_of(HL_I32));
}

void build_screen(GpuBackend& backend, const CdistPlan& data, Address memory, Context& context) {
  const Table table(data, memory);
  find_centre(backend, data, table.centre, context);
  const CdistShape shape = {
      data.shape.y_rows, 0, data.shape.features, data.shape.y_step, 0, 0, 1, 0};
  DistanceLaunch launch = launch_for_rows(data.measure, table.centre, data.y, shape,
                                          data.measure.y_dtype, pitch_of(data));
  launch.job.kind = kRoundsData;
  launch.arrays.out = table.rows;
  launch.arrays.spare = table.margins;
  backend.launch_distance(launch, context);
}

bool screens_in_place(const GpuBackend& backend, const SearchJob& job) {
  const CdistPlan& data = job.tiled;
  return backend.screen_shape(data.shape.x_rows).rounds_rows && data.measure.real == HL_F32 &&
         data.measure.y_dtype == HL_F32 && data.measure.weights.base == nullptr &&
         backend.is_aligned(data.y) && data.shape.y_step % kPackBytes == 0 &&
         data.shape.features % kFour == 0;
}

void search_screen(GpuBackend& backend, const SearchJob& job, const SearchJob& earlier,
                   Address failed, Context& context) {
  Screen(backend, job, context).run(earlier, failed);
}

}  // namespace hl::gpu
