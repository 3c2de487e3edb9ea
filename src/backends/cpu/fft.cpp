// Overlap-save; see FftTiling. A task takes one pair of tiles from the image to the output, in its
// thread's buffer. When pairs are very large or few, they take turns, and the threads share each.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/fft.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/pixels.hpp"
#include "backends/cpu/transform-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace hl::cpu::HWY_NAMESPACE {

template <class T>
class OverlapSave {
  using V = Vec<T>;
  using Spectrum = typename Transform<T>::Spectrum;

 public:
  OverlapSave(const FilterPlan& plan, Backend& backend, Context& context)
      : plan_(plan),
        shape_(plan.shape),
        fft_(plan.fft),
        context_(context),
        header_(plan.weights.as<T>()),
        no_data_(std::ldexp(T{HL_NO_DATA}, -static_cast<int>(fft_.log_dilution))),
        points_(i64{1} << fft_.log_points),
        pitch_(i64{1} << fft_.log_pitch),
        pairs_(shape_.walk.count * fft_.pairs),
        shares_(pairs_ == 1 || fft_.log_points > tuning::kLogOwnPoints),
        spectrum_(context.scratch(backend, 2 * points_ * sizeof(T)).as<T>()),
        buffer_(shares_ ? context.scratch(backend, Points<T>::bytes_for(points_)).as() : nullptr),
        reader_(shape_, plan.cval, 1),
        transform_(static_cast<int>(fft_.log_points)) {}

  std::vector<std::uint8_t> run() const {
    std::vector<std::uint8_t> marks(pairs_, 1);
    if (header_[kIsNotFinite] != 0) return marks;
    make_spectrum();
    const double work = shares_ ? 0 : static_cast<double>(pairs_ * points_) * kWorkAPoint;
    parallel_for(context_, pairs_, work,
                 [&](i64 pair) { marks[pair] = filter_pair(pair) ? 0 : 1; });
    return marks;
  }

 private:
  static constexpr double kWorkAPoint = 50;
  static constexpr i64 kShare = tuning::kSharedPoints;

  // A tile's first output. A second tile that the plane lacks lies below its last row.
  struct Corner {
    i64 y, x;
  };

  [[nodiscard]] Points<T> buffer() const {
    return {shares_ ? buffer_ : thread_scratch(Points<T>::bytes_for(points_)), points_};
  }

  // Calls task(0) ... task(count - 1), which together touch each point once.
  template <class Task>
  void each(i64 count, const Task& task) const {
    parallel_for(context_, count, shares_ ? static_cast<double>(points_) * kWorkAPoint / 4 : 0,
                 task);
  }

  // Calls visit(row, column, count, place) for runs that cover a tile, until it returns false.
  template <class Visit>
  void each_run(const Visit& visit) const {
    const i64 run = std::min(pitch_, Points<T>::kStretch);
    each(ceil_div(points_, kShare), [&](i64 share) {
      for (i64 point = share * kShare; point < std::min(points_, (share + 1) * kShare);
           point += run) {
        if (!visit(point >> fft_.log_pitch, point & (pitch_ - 1), run, Points<T>::place_of(point)))
          return;
      }
    });
  }

  template <bool kForward>
  void share_pass(const typename Transform<T>::Level& level, Points<T> points) const {
    const i64 shares = level.points / kShare;
    const i64 count = kShare / level.radix;
    each(points_ / kShare, [&](i64 task) {
      transform_.template pass<kForward>(level, task / shares, points, task % shares * count,
                                         count);
    });
  }

  void correlate(Points<T> points, Spectrum spectrum) const {
    const auto& levels = transform_.levels();
    std::size_t depth = 0;
    for (; shares_ && levels[depth].points > 2 * kShare; ++depth)
      share_pass<true>(levels[depth], points);
    each(points_ / levels[depth].points,
         [&](i64 block) { transform_.finish(depth, block, points, spectrum); });
    while (spectrum.is_made && depth-- > 0) share_pass<false>(levels[depth], points);
  }

  void make_spectrum() const {
    const Points<T> points = buffer();
    each_run([&](i64 row, i64 column, i64 count, i64 place) {
      std::fill_n(points.re + place, count, T{0});
      std::fill_n(points.im + place, count, T{0});
      if (row < shape_.filter_rows && column < shape_.filter_columns) {
        std::copy_n(header_ + kFirstTap + row * weights_pitch(shape_.filter_columns) + column,
                    std::min(count, shape_.filter_columns - column), points.re + place);
      }
      return true;
    });
    correlate(points, {spectrum_, false});
  }

  struct Findings {
    std::atomic<bool> outlier = false;
    std::atomic<bool> negative = false;
  };

  void load(const std::byte* image, Corner corner, i64 row, i64 column, i64 count, T* to,
            Findings& findings) const {
    if (corner.y >= shape_.out.rows) {
      std::fill_n(to, count, T{0});
      return;
    }
    const i64 y = corner.y + row - shape_.top;
    const i64 x = corner.x + column - shape_.left;
    const T* from = reader_.in_place(image, y, x, count);
    if (from == nullptr) {
      reader_.read(image, y, x, count, to);
      from = to;
    }
    const typename V::Tag tag;
    Mask<T> ordinary = V(0) == V(0);
    V lowest(0);
    for (i64 k = 0; k < count; k += V::kLanes) {
      const V pixels = V::load(from + k);
      pixels.store(to + k);
      ordinary = hn::And(ordinary, magnitude(pixels) < V(no_data_));
      lowest = hn::Min(lowest.raw, pixels.raw);
    }
    if (!hn::AllTrue(tag, ordinary)) findings.outlier = true;
    if (!findings.negative && !hn::AllFalse(tag, lowest < V(0))) findings.negative = true;
  }

  void store(std::byte* out, Corner corner, i64 row, i64 column, i64 count, T* from,
             T lowest) const {
    const Plane& plane = shape_.out;
    const i64 y = corner.y + row;
    const i64 x = corner.x + column;
    count = std::min({count, fft_.columns - column, plane.columns - x});
    if (row >= fft_.rows || y >= plane.rows || count <= 0) return;
    std::byte* to = out + y * plane.row_step + x * plane.column_step;
    prefetch_run<1>(to + tuning::kPrefetchRows * plane.row_step, plane.column_step, count);
    const V restore(header_[kRestore]);
    const auto finished = [&](i64 k) HWY_ATTR {
      return V(hn::Max(V::load(from + k).raw, V(lowest).raw)) * restore;
    };
    if (plane.dtype == plan_.real && plane.column_step == sizeof(T) && count >= V::kLanes) {
      for (i64 k = 0; k < count - V::kLanes; k += V::kLanes)
        finished(k).store(reinterpret_cast<T*>(to) + k);
      finished(count - V::kLanes).store(reinterpret_cast<T*>(to) + count - V::kLanes);
    } else {
      for (i64 k = 0; k < count; k += V::kLanes) finished(k).store(from + k);
      store_run(from, count, static_cast<hl_dtype>(plane.dtype), to, plane.column_step);
    }
  }

  // Returns false, having written nothing, if the pair holds an outlier.
  bool filter_pair(i64 pair) const {
    const Offsets at = walk_to(&shape_.walk, pair / fft_.pairs);
    const auto corner_of = [&](i64 tile) {
      return Corner{tile / fft_.across * fft_.rows, tile % fft_.across * fft_.columns};
    };
    const Corner first = corner_of(pair % fft_.pairs * 2);
    const Corner second = corner_of(pair % fft_.pairs * 2 + 1);
    const Points<T> points = buffer();
    Findings findings;
    each_run([&](i64 row, i64 column, i64 count, i64 place) {
      const std::byte* image = plan_.image.as() + at.of[0];
      load(image, first, row, column, count, points.re + place, findings);
      load(image, second, row, column, count, points.im + place, findings);
      return !findings.outlier;
    });
    if (findings.outlier) return false;

    correlate(points, {spectrum_, true});

    // Rounding must not make an output negative when no pixel or weight is.
    const T lowest = findings.negative || header_[kHasNegatives] != 0 ? -INFINITY : 0;
    each_run([&](i64 row, i64 column, i64 count, i64 place) {
      std::byte* out = plan_.out.as() + at.of[1];
      store(out, first, row, column, count, points.re + place, lowest);
      store(out, second, row, column, count, points.im + place, lowest);
      return row < fft_.rows;
    });
    return true;
  }

  const FilterPlan& plan_;
  const FilterShape& shape_;
  const FftTiling& fft_;
  Context& context_;
  const T* header_;
  T no_data_;
  i64 points_;
  i64 pitch_;
  i64 pairs_;
  bool shares_;
  T* spectrum_;
  std::byte* buffer_;
  PixelReader<T> reader_;
  Transform<T> transform_;
};

void run_transform(const FilterPlan& plan, Backend& backend, Context& context,
                   std::vector<std::uint8_t>& marks) {
  visit_real(plan.real, [&]<class T>(T) { marks = OverlapSave<T>(plan, backend, context).run(); });
}

}  // namespace hl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hl::cpu {

HWY_EXPORT(run_transform);

std::vector<std::uint8_t> transform(const FilterPlan& plan, Backend& backend, Context& context) {
  std::vector<std::uint8_t> marks;
  HWY_DYNAMIC_DISPATCH(run_transform)(plan, backend, context, marks);
  return marks;
}

}  // namespace hl::cpu
#endif
