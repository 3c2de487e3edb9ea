// Launches the direct and separable filters, and is the entry for all filters.
#include "backends/gpu/backend.hpp"
#include "formulas/scalar.hpp"

namespace hl::gpu {
namespace {

// Whether there are several planes, each as far from the last in the image.
bool has_even_planes(const StridedLoop& loop) {
  for (int axis = 1; axis < loop.ndim; ++axis) {
    if (loop.strides[axis][0] != loop.strides[axis - 1][0] * loop.shape[axis - 1]) return false;
  }
  return loop.ndim > 0;
}

// Whether the image is a few long rows under a 1-D filter, too few to fill a group's tile.
bool is_signal(const FilterShape& shape) {
  return shape.filter_rows == 1 && shape.out.rows < kUnit && shape.out.columns >= 4096;
}

// The width of window that holds a whole plane, if there are several to put side by side. Else 0.
i64 planar_window(const FilterShape& shape) {
  const i64 width = std::max<i64>(shape.out.columns + shape.filter_columns - 1, kUnit);
  const bool has_several = shape.loop.count > 1 && interleaved_planes(shape) == 1;
  return has_several ? static_cast<i64>(std::bit_ceil(static_cast<std::uint64_t>(width))) : 0;
}

// The same, or else half a group's window, if a few of those cover a plane with fewer threads.
i64 planar_window(const FilterShape& shape, i64 threads, i64 piece_columns) {
  const i64 whole = planar_window(shape);
  if (whole < threads || 4 * piece_columns > threads) return whole;
  const auto used = [&](i64 width) {
    return width * ceil_div(shape.out.columns, width - piece_columns + 1);
  };
  return 8 * used(threads / 2) < 7 * used(threads) && shape.loop.count >= 8 ? threads / 2 : whole;
}

bool is_native(const Plane& plane, hl_dtype real) {
  return plane.dtype == real && plane.column_step == size_of(real);
}

// Centres a filter in the square or cube of a kernel, as far as it can be: wide loads are then
// aligned.
i64 padding_for(i64 radius, i64 taps, i64 before) {
  return std::clamp<i64>(radius - before, 0, 2 * radius + 1 - taps);
}

// Whether the plan maps bytes to bytes of the same width, in rows of whole packs of dense pixels.
bool has_packs_of_bytes(const FilterPlan& plan) {
  const FilterShape& shape = plan.shape;
  const StridedLoop& loop = shape.loop;
  const i64 channels = shape.image.column_step;
  if (channels != 1 && channels != 3 && channels != 4) return false;
  if (channels > 1 && (loop.ndim == 0 || loop.shape[0] != channels)) return false;
  for (int operand = 0; operand < 2; ++operand) {
    const Plane& plane = operand == 0 ? shape.image : shape.out;
    if (plane.dtype != HL_U8 || plane.column_step != channels || plane.row_step % kPackBytes != 0)
      return false;
    for (int axis = 0; axis < loop.ndim; ++axis) {
      const i64 stride = loop.strides[axis][operand];
      if (channels > 1 && axis == 0 ? stride != 1 : stride % kPackBytes != 0) return false;
    }
  }
  const bool cval_is_byte =
      plan.cval >= 0 && plan.cval <= 255 && plan.cval == std::floor(plan.cval);
  return plan.real == HL_F32 && plan.weights_on_host && plan.filters == 1 && cval_is_byte &&
         plan.weights.as<float>()[int{kFlatRule} + kZone] == 0 &&
         shape.image.columns == shape.out.columns && shape.out.columns * channels % kPackBytes == 0;
}

// The most channels that leave a group's window at least twice as wide as a piece of the filter.
int channels_for(i64 interleaved, int threads, i64 piece_columns) {
  for (const int channels : {4, 3, 2}) {
    if (interleaved % channels == 0 && threads / channels >= 2 * piece_columns) return channels;
  }
  return 1;
}

}  // namespace

i64 interleaved_planes(const FilterShape& shape) {
  const StridedLoop& loop = shape.loop;
  const bool is_inner =
      loop.ndim > 0 && std::abs(loop.strides[0][0]) < std::abs(shape.image.column_step);
  return is_inner ? loop.shape[0] : 1;
}

Launch launch_for(const FilterPlan& plan) {
  Launch launch = {};
  launch.variant.real = plan.real;
  launch.job.shape = plan.shape;
  launch.job.sum.channels = 1;
  launch.job.together = interleaved_planes(plan.shape);
  launch.job.filters = plan.filters;
  launch.job.weights_step = plan.prepared_weights();
  launch.arrays.image = plan.image;
  launch.arrays.out = plan.out;
  launch.constants.cval = plan.cval;
  launch.constants.offset = plan.epilogue.offset;
  launch.constants.margin = plan.epilogue.margin;
  launch.constants.low = plan.epilogue.low;
  launch.constants.span = plan.epilogue.span;
  return launch;
}

Window window_for(hl_dtype real, i64 shared_bytes, bool is_separable) {
  const i64 size = size_of(real);
  const int threads = tuning::tile_threads(shared_bytes, size);
  const i64 row_bytes = (threads + 32) * size + kPackBytes;
  const i64 spare_bytes = kVoteBytes + kUnit * size;
  const i64 most = is_separable ? std::clamp(shared_bytes / 2, tuning::kMostTileBytes,
                                             tuning::kMostSeparableBytes)
                                : tuning::kMostTileBytes;
  return {threads, (std::min(shared_bytes, most) - spare_bytes) / row_bytes, row_bytes,
          spare_bytes};
}

Address GpuBackend::resident_weights(const FilterPlan& plan, Context& context) {
  const i64 size = size_of(plan.real);
  const i64 bytes = plan.filters * plan.prepared_weights() * size;
  const Address prepared = context.scratch(*this, bytes);
  if (plan.weights_on_host) {
    upload(prepared, plan.weights.as(), bytes, context);
    return prepared;
  }
  constexpr int kThreads = tuning::kStreamThreads;
  constexpr i64 kTapsAGroup = i64{16} * kThreads;
  Launch launch = {};
  launch.variant = {Kernel::weights, plan.real, kThreads};
  launch.job.shape.filter_rows = plan.weights_rows();
  launch.job.shape.filter_columns = plan.shape.filter_columns;
  launch.job.weights_step = plan.prepared_weights();
  launch.job.slices = std::min<i64>(ceil_div(plan.taps(), kTapsAGroup), kThreads);
  launch.job.groups = plan.filters * launch.job.slices;
  launch.arrays.image = plan.weights;
  launch.arrays.weights = prepared;
  launch.shared_bytes = kVoteBytes + size * kSurveyed * kThreads;
  launch.thread_operations = 1000;
  if (launch.job.slices > 1) {
    launch.arrays.buffer = context.scratch(*this, launch.job.groups * kSurveyed * size);
    launch.job.stage = kSurvey;
    launch_filter(launch, context);
  }
  launch.job.stage = kWhole;
  launch_filter(launch, context);
  return prepared;
}

// Launches kernels/small.h or kernels/small_bytes.h. Returns false if the plan suits neither.
bool GpuBackend::sum_square(const FilterPlan& plan, Launch launch, Context& context) {
  const FilterShape& shape = plan.shape;
  const i64 size = size_of(plan.real);
  const i64 radius = std::max<i64>(std::max(shape.filter_rows, shape.filter_columns) / 2, 1);
  const i64 side = 2 * radius + 1;
  const i64 planar = planar_window(shape);
  if (plan.method != HL_METHOD_DIRECT || side > kLargestSide || is_signal(shape) ||
      shape.depth.taps > 1 || (planar > tuning::kTinyPlane && planar <= tuning::kNarrowPlane) ||
      std::max(shape.image.columns, shape.out.columns) >= 1 << 28) {
    return false;
  }
  SumTiling& tiling = launch.job.sum;
  tiling.pad_top = padding_for(radius, shape.filter_rows, shape.top);
  tiling.pad_left = padding_for(radius, shape.filter_columns, shape.left);
  const bool is_centred = shape.left + tiling.pad_left == radius;
  const bool is_wide =
      is_centred && is_aligned(plan.image) && shape.image.row_step % kPackBytes == 0;

  Variant& variant = launch.variant;
  variant = {Kernel::square, plan.real, tuning::kSquareThreads, tuning::kSquareRows[radius - 1],
             static_cast<int>(radius)};
  variant.is_packed = planar > 0 && planar <= tuning::kTinyPlane;
  i64 row_bytes = shape.out.columns * size;
  if (!variant.is_packed && is_wide && shape.top + tiling.pad_top == radius &&
      is_aligned(plan.out) && has_packs_of_bytes(plan)) {
    variant.kernel = Kernel::bytes;
    variant.channels = static_cast<int>(tiling.channels = shape.image.column_step);
    row_bytes = shape.out.columns * tiling.channels;
  } else if (!is_native(shape.image, plan.real) || !is_native(shape.out, plan.real) ||
             (!is_wide && !variant.is_packed && radius > tuning::kLargestUnalignedRadius) ||
             (side == kLargestSide && plan.taps() < tuning::kLeastTapsOfLargest)) {
    return false;
  }

  const bool are_arguments = plan.weights_on_host && plan.filters == 1;
  if (are_arguments) {
    visit_real(plan.real, [&]<class T>(T) {
      const T* weights = plan.weights.as<T>();
      launch.constants.restore = weights[kRestore];
      const T* rule = weights + kFlatRule;
      launch.constants.level = rule[kLevel];
      launch.constants.snap = rule[kSnap];
      launch.constants.zone = rule[kZone];
      tiling.anchor = static_cast<i64>(rule[kAnchorLow]);
      variant.is_dense =
          !variant.is_packed && weights[kHasZeros] == 0 && plan.taps() == side * side;
      for (i64 i = 0; i < shape.filter_rows; ++i) {
        for (i64 j = 0; j < shape.filter_columns; ++j) {
          const T weight = weights[kFirstTap + i * weights_pitch(shape.filter_columns) + j];
          launch.constants.taps[(tiling.pad_top + i) * side + tiling.pad_left + j] = weight;
          tiling.nonzeros |= i64{weight != 0} << (i * shape.filter_columns + j);
        }
      }
    });
  }
  if (size == 8 && !variant.is_dense && radius > tuning::kLargestTestedDoubleRadius) return false;
  if (!are_arguments) launch.arrays.weights = resident_weights(plan, context);
  const i64 threads_across = variant.is_packed ? 1 : 32;
  tiling.across = ceil_div(row_bytes, threads_across * kPackBytes);
  const i64 threads_down = variant.is_packed ? 1 : variant.threads / threads_across;
  tiling.iterations = variant.rows;
  if (variant.kernel == Kernel::bytes) {
    const i64 all_rows = shape.loop.count / tiling.channels * tiling.across * shape.out.rows;
    tiling.iterations = std::clamp(all_rows / threads_down / tuning::kEnoughGroups,
                                   tuning::kLeastByteRows, tuning::kMostByteRows);
  }
  tiling.down = ceil_div(shape.out.rows, threads_down * tiling.iterations);
  launch.job.together = 1;
  launch.job.groups = shape.loop.count / tiling.channels * tiling.across * tiling.down;
  if (variant.is_packed) launch.job.groups = ceil_div(launch.job.groups, variant.threads);
  launch.shared_bytes = kVoteBytes;
  launch.thread_operations = 500 * static_cast<double>(tiling.iterations);
  launch_filter(launch, context);
  return true;
}

// Launches kernels/cube.h. Returns false if the plan does not suit it.
bool GpuBackend::sum_cube(const FilterPlan& plan, Launch launch, Context& context) {
  constexpr i64 kThreadsAcross = 32;
  const FilterShape& shape = plan.shape;
  const Depth& depth = shape.depth;
  const i64 size = size_of(plan.real);
  const i64 radius = std::max({depth.taps, shape.filter_rows, shape.filter_columns}) / 2;
  const i64 side = 2 * radius + 1;
  if (depth.taps == 1 || radius > tuning::largest_cube_radius(size, info_.is_gpu) ||
      !is_native(shape.image, plan.real) || !is_native(shape.out, plan.real) ||
      shape.image.rows * (std::abs(shape.image.row_step) + 1) + shape.image.columns * size >=
          1 << 30) {
    return false;
  }
  // Beyond the smallest cube, each row of the patch has a sum for each layer in shared memory.
  const i64 tap_bytes = kVoteBytes + side * side * padded_taps(side) * size;
  const i64 row_bytes = radius > 1 ? side * tuning::kSquareThreads * kPackBytes : 0;
  // Only OpenCL can have fewer rows. CUDA compiles in the most, which fit its least shared memory.
  int rows = tuning::cube_rows(static_cast<int>(radius));
  while (tap_bytes + rows * row_bytes > info_.shared_bytes) --rows;
  launch.variant = {Kernel::cube, plan.real, tuning::kSquareThreads, rows,
                    static_cast<int>(radius)};
  visit_real(plan.real, [&]<class T>(T) {
    launch.variant.is_dense = info_.is_gpu && plan.weights_on_host && plan.filters == 1 &&
                              plan.taps() == side * side * side &&
                              plan.weights.as<T>()[kHasZeros] == 0;
  });
  FilterJob& job = launch.job;
  job.sum.pad_front = padding_for(radius, depth.taps, depth.before);
  job.sum.pad_top = padding_for(radius, shape.filter_rows, shape.top);
  job.sum.pad_left = padding_for(radius, shape.filter_columns, shape.left);
  job.sum.across = ceil_div(shape.out.columns * size, kThreadsAcross * kPackBytes);
  job.sum.down = ceil_div(shape.out.rows, tuning::kSquareThreads / kThreadsAcross * rows);
  const i64 columns = shape.loop.count * job.sum.across * job.sum.down;
  job.sum.iterations = std::clamp<i64>(columns * depth.outputs / (2 * tuning::kEnoughGroups),
                                       tuning::kLeastCubeLayers, 4 * tuning::kLeastCubeLayers);
  static_assert(4 * tuning::kLeastCubeLayers <= 64, "a thread has a bit for each layer");
  job.slices = ceil_div(depth.outputs, job.sum.iterations);
  job.together = 1;
  job.groups = columns * job.slices;
  launch.shared_bytes = tap_bytes + rows * row_bytes;
  launch.thread_operations =
      static_cast<double>(5 * job.sum.iterations * rows * side * side * side);
  launch_filter(launch, context);
  return true;
}

// Launches kernels/tiled.h. The summation order depends on the filter's shape and the device only.
void GpuBackend::sum_tiles(const FilterPlan& plan, Launch launch, Context& context) {
  const FilterShape& shape = plan.shape;
  const i64 size = size_of(plan.real);
  const bool is_separable =
      plan.method == HL_METHOD_SEPARABLE || (shape.filter_columns == 1 && shape.filter_rows > 1);
  const Window window = window_for(plan.real, info_.shared_bytes, is_separable);
  Variant& variant = launch.variant;
  variant = {Kernel::tiles, plan.real, window.threads};
  variant.is_separable = is_separable;

  const bool is_one_piece = shape.depth.taps == 1 && shape.filter_columns <= tuning::kWholeRow &&
                            tuning::tile_rows(size, false) + shape.filter_rows - 1 <= window.rows;
  variant.is_long = variant.is_separable ? shape.filter_rows > scalar::kPlainTerms
                                         : plan.taps() > scalar::kPlainTerms || !is_one_piece;
  variant.rows = tuning::tile_rows(size, variant.is_long);
  SumTiling& tiling = launch.job.sum;
  tiling.is_signal = is_signal(shape) ? 1 : 0;
  // A column's weights are read in packs, so each piece starts on one. The last may be longer.
  const i64 most_rows = window.rows - variant.rows + 1;
  tiling.piece_rows = variant.is_separable ? (most_rows - 1) / 4 * 4 : most_rows;
  const i64 tallest =
      std::min(shape.filter_rows, tiling.piece_rows + (variant.is_separable ? 1 : 0));
  tiling.piece_columns = variant.is_separable || shape.filter_columns <= tuning::kWholeRow
                             ? shape.filter_columns
                             : tuning::kPieceColumns;

  const i64 interleaved = interleaved_planes(shape);
  const i64 planar =
      tiling.is_signal ? 0 : planar_window(shape, variant.threads, tiling.piece_columns);
  if (planar > 0 && planar < variant.threads) {
    tiling.log_planar = std::countr_zero(static_cast<std::uint64_t>(planar));
    tiling.channels = variant.threads / planar;
  } else if (!tiling.is_signal && shape.loop.strides[0][2] == 0) {
    tiling.channels = channels_for(interleaved, variant.threads, tiling.piece_columns);
  }
  tiling.window = variant.threads / tiling.channels / 4 * 4;
  tiling.segment =
      tiling.window + (tiling.channels == 3 || tiling.log_planar > 0 ? 0 : 32 / tiling.channels);
  const i64 units = variant.threads / kUnit / tiling.channels;
  tiling.columns = std::min(tiling.window - tiling.piece_columns + 1, units * kUnit);
  // Write whole 32-byte sectors of the output, if few columns are given up for it.
  if (tiling.columns > 64 && tiling.log_planar == 0) tiling.columns -= tiling.columns % 8;
  tiling.across =
      ceil_div(shape.out.columns, tiling.columns * (tiling.is_signal ? variant.rows : 1));
  tiling.down = ceil_div(shape.out.rows, tiling.is_signal ? 1 : variant.rows);

  const i64 sets = ceil_div(shape.loop.count, tiling.channels) * shape.depth.outputs;
  i64& line = tiling.is_signal ? tiling.across : tiling.down;
  tiling.iterations =
      !variant.is_long || !launch.job.is_fallback
          ? 1
          : std::clamp<i64>(sets * tiling.across * tiling.down / tuning::kEnoughGroups, 1,
                            std::min(tuning::kMostIterations, line));
  line = ceil_div(line, tiling.iterations);

  launch.job.together = ceil_div(interleaved, tiling.channels);
  if (!tiling.is_signal) {
    const i64 tiles = ceil_div(tuning::kGroupsAhead, tiling.across * launch.job.together);
    const bool goes_on = interleaved == 1 && has_even_planes(shape.loop);
    tiling.ahead = variant.rows * (goes_on ? tiles % tiling.down : tiles);
    tiling.planes_ahead = goes_on ? tiles / tiling.down * tiling.channels : -1;
  }
  launch.job.groups = sets * tiling.across * tiling.down;
  launch.shared_bytes = window.spare_bytes + (variant.rows + tallest - 1) * window.row_bytes;
  const i64 terms = variant.is_separable ? shape.filter_rows + shape.filter_columns : plan.taps();
  launch.thread_operations = static_cast<double>(tiling.iterations * variant.rows * (terms + 30));
  launch_filter(launch, context);
}

// Filters the abandoned planes again. `launch` is the one that the FFT used.
void GpuBackend::run_fallback(const FilterPlan& plan, Launch launch, Context& context) {
  const FilterPlan fallback = plan.fallback_plan();
  launch.job.is_fallback = 1;
  if (fallback.method == HL_METHOD_SEPARABLE)
    launch.arrays.weights = resident_weights(fallback, context);
  if (fallback.method == HL_METHOD_FFT) {
    const i64 count = plan.filters * plan.prepared_weights();
    const Address wide = context.scratch(*this, count * size_of(HL_F64));
    const Runs runs = {{1, 0, {}, {}}, count, {size_of(HL_F32), size_of(HL_F64), 0}};
    copy({launch.arrays.weights, wide, runs, HL_F32, HL_F64, 1}, context);
    launch.arrays.weights = wide;
    launch.variant.real = HL_F64;
    launch.job.fft = fallback.fft;
  }
  for (i64 twin = 0; twin <= plan.fft.has_twins; ++twin) {
    launch.arrays.image = plan.image + twin * plan.fft.twin_image;
    launch.arrays.out = plan.out + twin * plan.fft.twin_out;
    fallback.method == HL_METHOD_FFT ? transform(launch, context)
                                     : sum_tiles(fallback, launch, context);
  }
}

void GpuBackend::filter(const FilterPlan& plan, Context& context) {
  Launch launch = launch_for(plan);
  const bool may_use_registers = plan.epilogue.is_plain();
  if (may_use_registers && sum_square(plan, launch, context)) return;

  launch.arrays.weights = resident_weights(plan, context);
  if (may_use_registers && sum_cube(plan, launch, context)) return;
  if (plan.method != HL_METHOD_FFT) return sum_tiles(plan, launch, context);

  FilterJob& job = launch.job;
  const i64 outputs = (1 + plan.fft.has_twins) * job.shape.out.rows * job.shape.out.columns;
  const double terms = plan.fallback.terms * static_cast<double>(outputs);
  job.fft = plan.fft;
  job.planes = job.shape.loop.count;
  job.bank = plan.bank;
  job.fallback_cost = plan.fallback.cost;
  job.budget = static_cast<i64>(std::min(terms / double{kBudgetTerms}, 0x1p31));
  launch.constants.tolerance = plan.tolerance;
  launch.arrays.flags =
      context.scratch(*this, (kFirstPlaneFlag + job.planes * kPlaneFlags) * i64{sizeof(unsigned)});
  transform(launch, context);
  run_fallback(plan, launch, context);
}

}  // namespace hl::gpu
