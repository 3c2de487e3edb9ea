// Launches the Fourier kernels, and says what they cost.
#include "backends/gpu/backend.hpp"

namespace hl::gpu {
namespace {

i64 shared_bytes_for(const tuning::Block& block, hl_dtype real) {
  return kVoteBytes + 2 * size_of(real) * block.threads * (block.radix + 1);
}

i64 passes_for(i64 levels, hl_dtype real) { return ceil_div(levels, tuning::pass_levels(real)); }

// Of the blocks that fit both shared memory and the transform, the one that is all of it, or else
// the smallest that needs no more passes than the largest: more of those share a multiprocessor.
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

Launch block_launch(Launch launch, i64 pairs, i64 shared_bytes) {
  const hl_dtype real = launch.variant.real;
  const i64 log_points = launch.job.fft.log_points;
  const tuning::Block block = tuning::blocks_of(real)[block_for(real, log_points, shared_bytes)];
  launch.variant = {
      .kernel = Kernel::fft, .real = real, .threads = block.threads, .radix = block.radix};
  launch.job.log_block = block.log_points();
  launch.job.groups = pairs << (log_points - block.log_points());
  launch.job.stage = log_points == block.log_points() ? kWhole : kMiddle;
  launch.shared_bytes = shared_bytes_for(block, real);
  launch.thread_operations = 300.0 * block.radix;
  return launch;
}

// The weights, as an image of one tile.
Launch spectrum_launch(Launch launch) {
  FilterJob& job = launch.job;
  const hl_dtype real = launch.variant.real;
  const i64 size = size_of(real);
  const i64 rows = job.shape.filter_rows;
  const i64 columns = job.shape.filter_columns;
  job.shape = {.walk = {.count = 1, .ndim = 0, .shape = {}, .strides = {}},
               .image = {real, rows, columns, weights_pitch(columns) * size, size},
               .out = {real, 1, 1, size, size},
               .filter_rows = rows,
               .filter_columns = columns,
               .top = 0,
               .left = 0,
               .border = HL_BORDER_CONSTANT};
  job.fft.across = job.fft.pairs = 1;
  job.makes_spectrum = 1;
  launch.arrays.image = launch.arrays.weights + kFirstTap * size;
  launch.arrays.buffer = launch.arrays.spectrum;
  return launch;
}

}  // namespace

void GpuBackend::transform_in_passes(Launch launch, i64 pairs, Context& context) {
  Launch middle = block_launch(launch, pairs, info_.shared_bytes);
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
    launch.job.groups = (pairs << (log_points - levels)) / tuning::kPassThreads;
    launch.shared_bytes = kVoteBytes + (size_of(real) * tuning::kPassThreads << levels);
    launch.thread_operations = 50 << levels;
    launch_filter(launch, context);
  };
  // A thread's first points must lie in one column, or in the only row.
  const i64 levels = log_points - middle.job.log_block;
  const i64 log_rows = log_points - launch.job.fft.log_pitch;
  const i64 outer =
      std::min(ceil_div(levels, passes_for(levels, real)), log_rows > 0 ? log_rows : levels);
  // The other passes share their levels evenly. Pass p works on blocks of 2^level(p) points.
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
  const FilterShape& shape = launch.job.shape;
  const i64 points = i64{1} << launch.job.fft.log_points;
  const i64 bytes = 2 * size_of(launch.variant.real) * points;
  launch.arrays.spectrum = context.scratch(*this, bytes);
  transform_in_passes(spectrum_launch(launch), 1, context);

  const i64 pairs = shape.walk.count * launch.job.fft.pairs;
  i64 batch = pairs;
  if (block_launch(launch, 1, info_.shared_bytes).job.stage != kWhole) {
    const i64 roomy = std::min(info_.memory / tuning::kBufferShare, context.scratch_left() / 2);
    const i64 most = std::max({roomy / bytes, tuning::kBufferedPoints / points, i64{1}});
    batch = ceil_div(pairs, ceil_div(pairs, most));
    launch.arrays.buffer = context.scratch(*this, batch * bytes);
  } else if (shape.filter_rows * shape.filter_columns <= tuning::kMostProbedTaps) {
    launch.job.probes = 1;
  }
  for (i64& first = launch.job.first_pair; first < pairs; first += batch) {
    if (first > 0 && context.is_cancellable()) {
      synchronize(context.stream());
      context.poll();
    }
    transform_in_passes(launch, std::min(batch, pairs - first), context);
  }
}

FilterCosts filter_costs(const tuning::Rates& rates, hl_dtype real, i64 shared_bytes) {
  FilterCosts costs = {rates.sums, {}, {}};
  const i64 threads = tuning::tile_threads(shared_bytes, size_of(real));
  costs.tiles = {.rows = tuning::tile_rows(size_of(real), false),
                 .columns = threads - 32,
                 .window = threads,
                 .widest_separable = threads / 2,
                 .tallest_piece = window_for(real, shared_bytes).rows -
                                  tuning::tile_rows(size_of(real), false) + 1,
                 .widest_piece = tuning::kWholeRow,
                 .register_side = kLargestSide};
  const auto& blocks = tuning::blocks_of(real);
  for (int log_points = blocks[0].log_points(); log_points < std::ssize(costs.transforms);
       ++log_points) {
    const std::size_t block = block_for(real, log_points, shared_bytes);
    if (rates.block_point[block] == 0) continue;
    const i64 passes = passes_for(log_points - blocks[block].log_points(), real);
    const double trips = passes > 0 ? 1 + tuning::kInnerPass * static_cast<double>(passes - 1) : 0;
    const i64 points = i64{1} << log_points;
    const i64 held = points + (passes > 0 ? std::max(points, tuning::kBufferedPoints) : 0);
    costs.transforms[log_points] = {rates.block_point[block] + trips * rates.pass_point,
                                    rates.block_output[block],
                                    rates.transform_start + trips * rates.pass_start,
                                    rates.least_points,
                                    2 * size_of(real) * held,
                                    passes > 0 ? points : blocks[block].threads};
  }
  return costs;
}

}  // namespace hl::gpu
