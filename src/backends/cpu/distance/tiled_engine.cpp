// The tiled distance engine, laid out like a matrix product. A task computes one tile, taking the
// features a slab at a time. Each slab of y is packed transposed, so that a vector holds one
// feature of several rows and no horizontal sums are needed. Register blocks then combine those
// with broadcast features of x. A row of blocks is a strip, which repair.cpp checks.
#include "backends/cpu/distance/tiled_engine.hpp"

#include <string_view>
#include <utility>

#include "backends/cpu/expr/interpreter.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/distance/tiled_engine.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/distance/metrics-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace hl::cpu::HWY_NAMESPACE {

constexpr i64 kSlab = kPlainTerms;

// While this object exists, subnormal numbers count as 0. Intel's cores take over a hundred cycles
// for a multiply-add that has one as an operand.
class SubnormalsFlushed {
 public:
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
  SubnormalsFlushed() { _mm_setcsr(saved_ | kFlushToZero | kDenormalsAreZero); }
  ~SubnormalsFlushed() { _mm_setcsr(saved_); }
  SubnormalsFlushed(const SubnormalsFlushed&) = delete;
  SubnormalsFlushed& operator=(const SubnormalsFlushed&) = delete;

 private:
  static constexpr unsigned kFlushToZero = 0x8000;
  static constexpr unsigned kDenormalsAreZero = 0x40;
  unsigned saved_ = _mm_getcsr();
#endif
};

// One slab of one strip.
template <class T>
struct Slab {
  const T* x;
  i64 x_pitch;
  T* y;  // a panel for each block, feature by feature
  T* weights;
  T* states;     // each block's totals and compensation terms, kept between slabs
  T* values;     // the results after the last slab, in rows of `columns`
  i64 features;  // a multiple of the formula's width
  i64 columns;   // a multiple of a block's columns
  bool is_first;
  bool is_last;
  Metric metric;
  T parameter;
};

// The only code that is compiled for each formula. The engine calls it through pointers.
template <class F, class T>
struct Block {
  using V = Vec<T>;
  static constexpr int kSums = F::kInfo.sums;
  static constexpr int kWidth = F::kInfo.width;
  static constexpr tuning::BlockShape kShape = tuning::block_shape(
      kSums * kWidth, F::kInfo.operations, F::kInfo.is_long(), HWY_TARGET == HWY_AVX3);
  static constexpr int kRows = kShape.rows;
  static constexpr int kVectors = kShape.vectors;
  static constexpr int kCells = kRows * kVectors;
  static constexpr i64 kColumns = kVectors * V::kLanes;

  static void load_x(const T* from, i64 count, const Slab<T>& slab, T* to) {
    for (i64 k = 0; k < slab.features; k += V::kLanes) {
      F::load(V::load(from + k, std::max<i64>(count - k, 0)), V::load(slab.weights + k))
          .store(to + k);
    }
  }

  static void load_panel(const Slab<T>& slab, T* panel) {
    for (i64 at = 0; at < slab.features * kColumns; at += V::kLanes) {
      F::load(V::load(panel + at), V(slab.weights[at / kColumns])).store(panel + at);
    }
  }

  static HWY_INLINE void accumulate(V (&sums)[kCells][kSums], const Slab<T>& slab, const T* panel) {
    const V parameter(slab.parameter);
    for (i64 k = 0; k < slab.features; k += kWidth) {
      const V w(slab.weights[k]);
      V ys[kVectors][kWidth];
      HL_UNROLLED
      for (int v = 0; v < kVectors * kWidth; ++v) {
        ys[v % kVectors][v / kVectors] = V::load(panel + k * kColumns + v * V::kLanes);
      }
      HL_UNROLLED
      for (int r = 0; r < kRows; ++r) {
        V xs[kWidth];
        HL_UNROLLED
        for (int part = 0; part < kWidth; ++part) xs[part] = V(slab.x[r * slab.x_pitch + k + part]);
        HL_UNROLLED
        for (int v = 0; v < kVectors; ++v) {
          F::step(sums[r * kVectors + v], xs, ys[v], w, parameter);
          // This block fills the registers, so GCC must not load ahead.
          if constexpr (F::kInfo.operations == 1) pin(sums[r * kVectors + v][0]);
        }
      }
    }
  }

  // Merges a block's sums into its totals, and after the last slab finishes them.
  static HWY_INLINE void merge_block(const Slab<T>& slab, V* totals, V* sums, T* values) {
    const V parameter(slab.parameter);
    const bool is_only = slab.is_first && slab.is_last;
    for (int k = 0; k < kCells * kSums && slab.is_first && !is_only; ++k) totals[k] = V(0);
    for (int k = 0; k < kCells * kSums && !is_only; k += kSums)
      F::merge(totals + k, sums + k, kSums, parameter);
    const V* from = is_only ? sums : totals;
    for (int r = 0; r < kRows && slab.is_last; ++r, values += slab.columns) {
      for (int v = 0; v < kVectors; ++v, from += kSums) {
        F::finish(from, slab.metric, parameter).store(values + v * V::kLanes);
      }
    }
  }

  static void sum_strip(const Slab<T>& given) {
    const Slab<T> slab = given;  // a copy, so that the compiler knows that stores cannot change it
    V* totals = reinterpret_cast<V*>(slab.states);
    for (i64 column = 0; column < slab.columns; column += kColumns) {
      V* kept = totals + kCells * kSums;
      V sums[kCells][kSums];
      HL_UNROLL
      for (int k = 0; k < kCells * kSums; ++k)
        sums[k / kSums][k % kSums] = slab.is_first ? V(0) : kept[k];
      accumulate(sums, slab, slab.y + column * slab.features);
      if (kSums == 1 && !F::kInfo.is_long() && slab.is_first && slab.is_last) {
        // Short rows are finished in registers, since a trip through memory would dominate.
        HL_UNROLL
        for (int k = 0; k < kCells; ++k) {
          F::finish(sums[k], slab.metric, V(slab.parameter))
              .store(slab.values + k / kVectors * slab.columns + column + k % kVectors * V::kLanes);
        }
        continue;
      }
      HL_UNROLL
      for (int k = 0; k < kCells * kSums; ++k) kept[k] = sums[k / kSums][k % kSums];
      merge_block(slab, totals, kept, slab.values + column);
      if (!slab.is_first || !slab.is_last) totals += 2 * kCells * kSums;
    }
  }
};

template <class T>
class Engine {
 public:
  template <class F>
  Engine(const TilePlan& plan, const Tile& tile, F /*formula*/)
      : plan_(plan),
        tile_(tile),
        formula_(F::kInfo),
        changes_values_(std::string_view(F::kInfo.load) != "as_it_is"),
        block_rows_(Block<F, T>::kRows),
        block_columns_(Block<F, T>::kColumns),
        load_x_(Block<F, T>::load_x),
        load_panel_(Block<F, T>::load_panel),
        sum_strip_(Block<F, T>::sum_strip) {}

  void run(Context& context, const Epilogue& epilogue) {
    const i64 features = plan_.shape.features;
    lay_out();
    T* const states = slab_.states;
    for (i64 first = 0; first < features; first += kSlab) {
      if (first > 0) context.poll();
      const i64 count = std::min(kSlab, features - first);
      slab_.features = round_up(count, formula_.width);
      slab_.is_first = first == 0;
      slab_.is_last = first + count == features;
      slab_.states = states;
      pack_weights(first, count);
      pack_y(first, count);
      for (i64 row = 0; row < tile_.rows; row += block_rows_) {
        const i64 rows = std::min(block_rows_, tile_.rows - row);
        pack_x(tile_.row + row, rows, first, count);
        sum_strip();
        if (features > kSlab) slab_.states += strip_state();
        if (slab_.is_last) deliver({tile_.row + row, rows, tile_.column, tile_.columns}, epilogue);
      }
    }
  }

 private:
  void sum_strip() const {
    // With no weight to magnify them, subnormals are negligible in any sum that passes the check.
    const Measure& measure = plan_.measure;
    const bool may_flush =
        measure.formula == Formula::euclidean_checked ||
        (measure.formula == Formula::braycurtis_weighted_fast && measure.weights.base == nullptr);
    if (!may_flush) return sum_strip_(slab_);
    [[maybe_unused]] const SubnormalsFlushed flushed;
    sum_strip_(slab_);
  }

  void deliver(const Tile& place, const Epilogue& epilogue) const {
    Strip strip = {place, slab_.values, slab_.columns, formula_.has(kSquared)};
    if (plan_.is_checked) repair_strip(plan_, strip, epilogue);
    if constexpr (sizeof(T) == 8) {
      if (plan_.measure.out_dtype == HL_F32) round_to_float32(strip);
    }
    epilogue.take(strip);
  }

  // In place, through a copy that lets the compiler convert whole vectors.
  void round_to_float32(Strip& strip) const {
    using V = Vec<T>;
    for (i64 k = 0; k < strip.place.rows * strip.pitch; k += V::kLanes) {
      T distances[V::kLanes];
      float rounded[V::kLanes];
      distance_from(V::load(slab_.values + k), strip.is_squared, slab_.metric).store(distances);
      for (i64 lane = 0; lane < V::kLanes; ++lane)
        rounded[lane] = static_cast<float>(distances[lane]);
      std::memcpy(static_cast<float*>(strip.values) + k, rounded, sizeof rounded);
    }
    strip.is_squared = false;
  }

  [[nodiscard]] i64 strip_state() const { return block_rows_ * slab_.columns * 2 * formula_.sums; }

  // Divides the thread's scratch memory into parts that are each a whole number of vectors.
  void lay_out() {
    const i64 features = plan_.shape.features;
    slab_.columns = round_up(tile_.columns, block_columns_);
    slab_.metric = plan_.measure.metric;
    slab_.parameter = static_cast<T>(plan_.measure.parameter);
    const i64 y_size = slab_.columns * std::min(round_up(features, formula_.width), kSlab);
    const i64 states_size =
        strip_state() * (features > kSlab ? ceil_div(tile_.rows, block_rows_) : 1);
    const i64 size = (block_rows_ + 2) * kSlab + y_size + block_rows_ * slab_.columns + states_size;
    buffer_ = reinterpret_cast<T*>(thread_scratch(size * i64{sizeof(T)}));
    slab_.weights = buffer_ + kSlab;
    packed_x_ = slab_.weights + kSlab;
    slab_.y = packed_x_ + block_rows_ * kSlab;
    slab_.values = slab_.y + y_size;
    slab_.states = slab_.values + block_rows_ * slab_.columns;
  }

  void pack_weights(i64 first, i64 count) {
    for (i64 k = 0; k < slab_.features; k += Vec<T>::kLanes) {
      weights_at(plan_.measure.weights.as<const T>(), first + k, std::max<i64>(count - k, 0))
          .store(slab_.weights + k);
    }
  }

  // The last row repeats to fill its panel, or its block.
  void pack_y(i64 first, i64 count) {
    const i64 pitch = block_columns_;
    for (i64 column = 0; column < tile_.columns; column += pitch) {
      T* HWY_RESTRICT panel = slab_.y + column * slab_.features;
      for (i64 lane = 0; lane < pitch; ++lane) {
        const i64 row = tile_.column + std::min(column + lane, tile_.columns - 1);
        const T* from = compared_values(slab_.metric, plan_.y + row * plan_.shape.y_step,
                                        plan_.measure.y_dtype, first, count, buffer_);
#pragma GCC unroll 4
        for (i64 k = 0; k < count; ++k) panel[k * pitch + lane] = from[k];
      }
      std::fill(panel + count * pitch, panel + slab_.features * pitch, T{0});
      if (changes_values_) load_panel_(slab_, panel);
    }
  }

  // Whole blocks that need no change are read in place.
  void pack_x(i64 first_row, i64 rows, i64 first, i64 count) {
    if (!changes_values_ && plan_.measure.x_dtype == plan_.measure.real && rows == block_rows_ &&
        count == slab_.features) {
      slab_.x = (plan_.x + first_row * plan_.shape.x_step).template as<T>() + first;
      slab_.x_pitch = plan_.shape.x_step / i64{sizeof(T)};
      return;
    }
    slab_.x = packed_x_;
    slab_.x_pitch = kSlab;
    for (i64 r = 0; r < block_rows_; ++r) {
      const Address row = plan_.x + (first_row + std::min(r, rows - 1)) * plan_.shape.x_step;
      load_x_(compared_values(slab_.metric, row, plan_.measure.x_dtype, first, count, buffer_),
              count, slab_, packed_x_ + r * kSlab);
    }
  }

  const TilePlan& plan_;
  const Tile& tile_;
  const FormulaInfo& formula_;
  bool changes_values_;  // whether the formula changes values as it loads them
  i64 block_rows_;
  i64 block_columns_;
  void (*load_x_)(const T*, i64, const Slab<T>&, T*);
  void (*load_panel_)(const Slab<T>&, T*);
  void (*sum_strip_)(const Slab<T>&);
  Slab<T> slab_{};
  T* packed_x_ = nullptr;
  T* buffer_ = nullptr;  // for converting a row
};

void sum_tile(const TilePlan& plan, const Tile& tile, Context& context, const Epilogue& epilogue) {
  visit_formula(plan.measure.formula, plan.measure.real, [&]<class F, class T>(F formula, T) {
    if constexpr (F::kForTiles) Engine<T>(plan, tile, formula).run(context, epilogue);
  });
}

}  // namespace hl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hl::cpu {

HWY_EXPORT(sum_tile);

void run_tile(const TilePlan& plan, const Tile& tile, Context& context, const Epilogue& epilogue) {
  if (plan.measure.user != nullptr) return run_tile_by_formula(plan, tile, context, epilogue);
  HWY_DYNAMIC_DISPATCH(sum_tile)(plan, tile, context, epilogue);
}

i64 tile_columns(const CdistPlan& plan) {
  if (plan.measure.user != nullptr) return kMostBlockLanes;
  constexpr i64 kLeast = tuning::kTileColumns;
  return kLeast * std::clamp<i64>(tuning::kTileValues / kLeast / plan.shape.features, 1, 16);
}

}  // namespace hl::cpu
#endif
