// Launches the FFT kernels, and estimates their cost.
#include "backends/gpu/backend.hpp"
#include "backends/gpu/speed.hpp"
#include "formulas/scalar.hpp"

namespace hl::gpu {
namespace {

i64 passes_for(i64 levels, hl_dtype real) { return ceil_div(levels, tuning::pass_levels(real)); }

// Chooses among the block sizes that fit both shared memory and the FFT. It takes the whole FFT if
// it can, or else the smallest block that adds no pass, since more of those fit a multiprocessor.
std::size_t block_for(hl_dtype real, i64 log_points, i64 shared_bytes) {
  const auto& blocks = tuning::blocks_of(real);
  const auto passes = [&](std::size_t index) {
    return passes_for(log_points - blocks[index].log_points(), real);
  };
  std::size_t index = blocks.size() - 1;
  while (index > 0 && (blocks[index].log_points() > log_points ||
                       shared_bytes_for(blocks[index], real) > shared_bytes)) {
    --index;
  }
  while (index > tuning::kUsualBlock && passes(index - 1) == passes(index)) --index;
  return index;
}

Launch block_launch(Launch launch, i64 shared_bytes) {
  const hl_dtype real = launch.variant.real;
  const i64 log_points = launch.job.fft.log_points;
  const tuning::Block block = tuning::blocks_of(real)[block_for(real, log_points, shared_bytes)];
  launch.variant = {
      .kernel = Kernel::fft, .real = real, .threads = block.threads, .radix = block.radix};
  launch.job.log_block = block.log_points();
  launch.job.groups = launch.job.pairs << (log_points - block.log_points());
  launch.job.stage = log_points == block.log_points() ? kWhole : kMiddle;
  launch.shared_bytes = shared_bytes_for(block, real, launch.job.stage == kWhole);
  launch.thread_operations = 300.0 * block.radix;
  return launch;
}

// Transforms the weights, by treating each filter as a plane of one tile.
Launch spectrum_launch(Launch launch) {
  FilterJob& job = launch.job;
  const hl_dtype real = launch.variant.real;
  const i64 size = size_of(real);
  const i64 rows = job.shape.filter_rows;
  const i64 columns = job.shape.filter_columns;
  job.shape = {.loop = {job.filters, 1, {job.filters}, {{job.weights_step * size, 0, 1}}},
               .image = {real, rows, columns, weights_pitch(columns) * size, size},
               .out = {real, 1, 1, size, size},
               .filter_rows = rows,
               .filter_columns = columns,
               .top = 0,
               .left = 0,
               .border = HL_BORDER_CONSTANT,
               .depth = kNoDepth};
  job.fft.across = job.fft.pairs = job.together = job.bank = 1;
  job.fft.has_twins = job.fft.twin_image = job.fft.twin_out = 0;
  job.pairs = job.filters;
  job.makes_spectrum = 1;
  launch.arrays.image = launch.arrays.weights + kFirstTap * size;
  launch.arrays.buffer = launch.arrays.spectrum;
  return launch;
}

// How many radix-2 levels the first and last passes do, around blocks of 2^log_block points. A
// thread's points in those passes must lie in one column of the tile, or in its only row.
i64 outer_levels(const FftTiling& fft, i64 log_block, hl_dtype real) {
  const i64 levels = fft.log_points - log_block;
  const i64 log_rows = fft.log_points - fft.log_pitch;
  return std::min(ceil_div(levels, passes_for(levels, real)), log_rows > 0 ? log_rows : levels);
}

Launch check_launch(Launch launch, int stage) {
  const hl_dtype real = launch.variant.real;
  constexpr int kThreads = tuning::kStreamThreads;
  FilterJob& job = launch.job;
  launch.variant = {.kernel = Kernel::verdict, .real = real, .threads = kThreads, .stage = stage};
  job.stage = stage;
  job.groups = stage == kSample  ? job.planes
               : job.tallies > 1 ? job.pairs
                                 : ceil_div(job.pairs, kThreads);
  launch.shared_bytes = kVoteBytes + size_of(real) * kTallyFields * kThreads;
  launch.thread_operations = 1000;
  return launch;
}

// Chooses the repair blocks' shape that stages the fewest pieces. Their lines (see
// kernels/fft_repair.h) run down the columns, unless the filter is short and wide.
void choose_blocks(FilterJob& job, hl_dtype real) {
  const FilterShape& shape = job.shape;
  const int threads = tuning::repair_threads(size_of(real));
  const i64 outputs = i64{threads} * kRepairLine;
  const i64 rows = std::min(job.fft.rows, shape.out.rows);
  const i64 columns = std::min(job.fft.columns, shape.out.columns);
  const bool is_along_row =
      shape.filter_rows < std::min<i64>(kRepairLine / 2, shape.filter_columns);
  i64 least = INT64_MAX;
  for (const i64 width : {i64{32}, i64{64}, i64{128}, i64{threads}, is_along_row ? outputs : 32}) {
    const i64 height = outputs / width;
    const i64 pieces = (ceil_div(shape.filter_rows - 1, height) + 1) *
                       (ceil_div(shape.filter_columns - 1, width) + 1);
    // Most blocks are only examined, which costs about as much as a few pieces.
    const i64 cost = ceil_div(rows, height) * ceil_div(columns, width) * (pieces + 8);
    if (cost >= least) continue;
    least = cost;
    job.sum.down = ceil_div(rows, height);
    job.sum.across = ceil_div(columns, width);
    job.sum.window = std::countr_zero(static_cast<std::uint64_t>(width));
  }
  job.sum.is_signal = is_along_row ? 1 : 0;
}

Launch repair_launch(Launch launch, int stage, const DeviceInfo& device) {
  const hl_dtype real = launch.variant.real;
  const i64 size = size_of(real);
  const int threads = tuning::repair_threads(size);
  FilterJob& job = launch.job;
  const i64 blocks = 2 * job.pairs * job.sum.down * job.sum.across;
  launch.variant = {.kernel = stage == kExamine ? Kernel::examine : Kernel::repair,
                    .real = real,
                    .threads = threads,
                    .stage = stage};
  job.stage = stage;
  job.groups = device.is_gpu ? std::min(blocks, device.units * tuning::kRepairGroupsAUnit) : blocks;
  const i64 words = stage == kExamine ? 3 * kMostListed + 1 : threads + threads / 32 + 2;
  launch.shared_bytes =
      kVoteBytes + (threads * kRepairLine + kMostListed) * size + words * i64{sizeof(unsigned)};
  // The plane's budget bounds the direct sums, except in a fallback.
  const i64 terms = job.shape.filter_rows * job.shape.filter_columns;
  launch.thread_operations = static_cast<double>(ceil_div(blocks, job.groups) * kRepairLine) *
                             static_cast<double>(stage == kExamine ? 100
                                                 : job.is_fallback ? terms
                                                                   : std::min<i64>(terms, 4096));
  return launch;
}

// What is paid once for an output goes by the speed of memory, and what is paid for each tap or
// butterfly by that of arithmetic. A pass of a large transform waits for the slower of the two.
tuning::Rates scaled_to(const DeviceInfo& device, tuning::Rates rates, hl_dtype real) {
  const double memory = kReferenceSpeed.memory_bytes / device.speed.memory_bytes;
  const double arithmetic = kReferenceSpeed.operations_in(real) / device.speed.operations_in(real);
  SumCosts& sums = rates.sums;
  for (double* it : {&sums.copy, &sums.direct, &sums.separable}) *it *= memory;
  for (double* it : {&sums.direct_row, &sums.direct_tap, &sums.down_tap, &sums.across_tap})
    *it *= arithmetic;
  for (std::size_t block = 0; block < rates.block_point.size(); ++block) {
    rates.block_point[block] *= arithmetic;
    rates.tallied_point[block] *= arithmetic;
    rates.block_output[block] *= memory;
  }
  rates.pass_point *= std::max(memory, arithmetic / 4);
  for (double* it : {&sums.least_outputs, &rates.least_points})
    *it *= static_cast<double>(device.units) / kReferenceUnits;
  return rates;
}

}  // namespace

i64 shared_bytes_for(const tuning::Block& block, hl_dtype real, bool has_stats) {
  return kVoteBytes +
         size_of(real) * block.threads * (2 * (block.radix + 1) + (has_stats ? kTallyFields : 0));
}

void GpuBackend::transform_in_passes(Launch launch, Context& context) {
  Launch middle = block_launch(launch, info_.shared_bytes);
  if (launch.job.bank > 1) {
    Launch forward = middle;
    forward.job.stage = kGather;
    forward.job.groups /= launch.job.bank;
    launch_filter(forward, context);
    middle.job.stage = kScatter;
    return launch_filter(middle, context);
  }
  if (middle.job.stage == kWhole) return launch_filter(middle, context);

  const hl_dtype real = launch.variant.real;
  const i64 log_points = launch.job.fft.log_points;
  middle.job.ahead =
      ceil_div(info_.units * tuning::kPrefetchedBytes, 2 * size_of(real) << middle.job.log_block);
  const auto pass = [&](int stage, i64 log_block, i64 levels) {
    launch.variant = {.kernel = Kernel::fft_passes,
                      .real = real,
                      .threads = tuning::kPassThreads,
                      .radix = 1 << levels,
                      .stage = stage == kInverse ? kForward : stage};
    launch.job.stage = stage;
    launch.job.log_block = log_block;
    launch.job.groups = (launch.job.pairs << (log_points - levels)) / tuning::kPassThreads;
    launch.shared_bytes =
        kVoteBytes + size_of(real) * tuning::kPassThreads * ((1 << levels) + kTallyFields);
    launch.thread_operations = 50 << levels;
    launch_filter(launch, context);
  };
  const i64 levels = log_points - middle.job.log_block;
  const i64 outer = outer_levels(launch.job.fft, middle.job.log_block, real);
  // The inner passes divide the other levels evenly. Pass p works on blocks of 2^level(p) points.
  const i64 inner = passes_for(levels - outer, real);
  const auto level = [&](i64 p) { return log_points - outer - (levels - outer) * p / inner; };

  pass(kGather, log_points, outer);
  for (i64 p = 0; p < inner; ++p) pass(kForward, level(p), level(p) - level(p + 1));
  launch_filter(middle, context);
  if (launch.job.makes_spectrum) return;
  for (i64 p = inner - 1; p >= 0; --p) pass(kInverse, level(p), level(p) - level(p + 1));
  pass(kScatter, log_points, outer);
}

void GpuBackend::transform(Launch launch, Context& context) {
  const Context::Scope scope(context);
  FilterJob& job = launch.job;
  const hl_dtype real = launch.variant.real;
  const i64 size = size_of(real);
  const i64 points = i64{1} << job.fft.log_points;
  launch.arrays.spectrum = context.scratch(*this, job.filters * 2 * size * points);
  transform_in_passes(spectrum_launch(launch), context);

  // Find how many bytes one pair takes in each of the batch's arrays.
  const Launch middle = block_launch(launch, info_.shared_bytes);
  const i64 log_block = middle.job.log_block;
  const bool is_whole = log_block == job.fft.log_points;
  const i64 first_threads =
      is_whole ? middle.variant.threads : points >> outer_levels(job.fft, log_block, real);
  job.tallies = is_whole ? 1 : first_threads / tuning::kPassThreads;
  job.log_masks = std::countr_zero(static_cast<std::uint64_t>(first_threads));
  choose_blocks(job, real);
  const bool is_native =
      job.shape.out.dtype == (job.is_fallback ? HL_F32 : real) && launch.constants.offset == 0;
  if (!is_whole || job.is_fallback) job.bank = 1;
  const i64 buffer_bytes = is_whole && job.bank == 1 ? 0 : 2 * size * points;
  const i64 sum_bytes = is_native ? 0 : 2 * size * job.fft.rows * job.fft.columns;
  const i64 record_bytes = job.tallies * kTallyFields * size;
  const i64 mask_bytes =
      2 * (first_threads + job.sum.down * job.sum.across) * i64{sizeof(unsigned)};
  const i64 bytes = ceil_div(buffer_bytes, job.bank) + sum_bytes + record_bytes + mask_bytes;

  const i64 pairs = job.planes * job.fft.pairs;
  const i64 left = context.scratch_left() - 2 * size * job.planes - kPackBytes;
  const i64 preferred = std::min(info_.memory / tuning::kBufferShare, left / 2);
  const i64 most = std::max(
      std::min(std::max(preferred, 2 * size * tuning::kBufferedPoints), left) / bytes, i64{1});
  if (most < job.bank) job.bank = 1;
  const i64 batch =
      job.bank * ceil_div(pairs / job.bank, ceil_div(pairs / job.bank, most / job.bank));
  const i64 masks = round_up(2 * size * job.planes + batch * record_bytes, kPackBytes);
  launch.arrays.records = context.scratch(*this, masks + batch * mask_bytes);
  launch.arrays.masks = launch.arrays.records + masks;
  if (!is_whole || job.bank > 1)
    launch.arrays.buffer = context.scratch(*this, batch / job.bank * buffer_bytes);
  if (!is_native) launch.arrays.sums = context.scratch(*this, batch * sum_bytes);

  launch_filter(check_launch(launch, kSample), context);
  for (job.first_pair = 0; job.first_pair < pairs; job.first_pair += batch) {
    if (job.first_pair > 0 && context.is_cancellable()) {
      synchronize(context.stream());
      context.poll();
    }
    job.pairs = std::min(batch, pairs - job.first_pair);
    transform_in_passes(launch, context);
    launch_filter(check_launch(launch, kVerdict), context);
    launch_filter(repair_launch(launch, kExamine, info_), context);
    launch_filter(repair_launch(launch, kRepair, info_), context);
  }
}

FilterCosts filter_costs(tuning::Rates rates, hl_dtype real, const DeviceInfo& device) {
  if (device.is_gpu) rates = scaled_to(device, rates, real);
  const i64 shared_bytes = device.shared_bytes;
  FilterCosts costs = {rates.sums, {}, {}};
  const i64 threads = tuning::tile_threads(shared_bytes, size_of(real));
  costs.tiles = {.rows = tuning::tile_rows(size_of(real), false),
                 .columns = threads - 32,
                 .window = threads,
                 .widest_separable = threads / 2,
                 .tallest_piece = window_for(real, shared_bytes).rows -
                                  tuning::tile_rows(size_of(real), false) + 1,
                 .widest_piece = tuning::kWholeRow,
                 .register_side = kLargestSide,
                 .cube_side = 2 * tuning::largest_cube_radius(size_of(real), device.is_gpu) + 1,
                 .packs_planes = true,
                 .widest_box = widest_box_window(1, real, shared_bytes) / 2,
                 .widest_tall_box = widest_box_window(scalar::kCell, real, shared_bytes) / 2};
  costs.pairs_planes = true;
  costs.launch = tuning::kLaunchPicoseconds;
  costs.examined_output = tuning::kExaminedCopies * rates.sums.copy;
  const auto& blocks = tuning::blocks_of(real);
  for (int log_points = blocks[0].log_points(); log_points < std::ssize(costs.transforms);
       ++log_points) {
    const std::size_t block = block_for(real, log_points, shared_bytes);
    if (rates.block_point[block] == 0) continue;
    const i64 passes = passes_for(log_points - blocks[block].log_points(), real);
    const double trips = passes > 0 ? 1 + tuning::kInnerPass * static_cast<double>(passes - 1) : 0;
    const i64 points = i64{1} << log_points;
    // The spectrum, and one pair's sums, statistics, masks and buffer.
    const i64 held =
        2 * points + points / 8 + (passes > 0 ? std::max(2 * points, tuning::kBufferedPoints) : 0);
    const double outer = passes > 0 ? trips * rates.pass_point : rates.tallied_point[block];
    costs.transforms[log_points] = {rates.block_point[block] + outer,
                                    rates.block_output[block],
                                    rates.transform_start + trips * rates.pass_start,
                                    rates.least_points,
                                    2 * size_of(real) * held,
                                    passes > 0 ? points : blocks[block].threads,
                                    passes == 0};
    if (passes > 0) continue;
    costs.gradient = {
        tuning::kGradientTapFactor * rates.sums.direct_tap,
        kTapRows,
        kTapColumns,
        tuning::kGradientPointFactor * rates.block_point[block],
        log_points,
        blocks[block].threads,
        device.units * tuning::fft_groups(static_cast<int>(size_of(real)), blocks[block].threads,
                                          blocks[block].radix)};
  }
  return costs;
}

}  // namespace hl::gpu
