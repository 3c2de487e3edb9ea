// The gradient of a filter's weights by transforms (formulas/filter/gradient_tiles.h). A task takes
// one slice of a filter's pairs of tiles, in its thread's own buffer.
HWY_BEFORE_NAMESPACE();
namespace hl::cpu::HWY_NAMESPACE {

template <class T>
class GradientSlice {
  using V = Vec<T>;
  using Step = typename Transform<T>::Step;
  using Formulas = FilterFormulas<T>;

 public:
  GradientSlice(const WeightsGradientPlan& plan, const Transform<T>& transform)
      : plan_(plan),
        transform_(transform),
        count_(i64{1} << plan.fft.log_points),
        pitch_(i64{1} << plan.fft.log_pitch),
        memory_(thread_scratch(Points<T>::bytes_for(count_) + 6 * count_ * sizeof(T))),
        points_(memory_, count_),
        upstream_(reinterpret_cast<T*>(memory_ + Points<T>::bytes_for(count_))),
        pixels_(upstream_ + 2 * count_),
        sum_(pixels_ + 2 * count_) {}

  // `number` counts the slices of all filters.
  void run(i64 number, Context& context) {
    const i64 slice = number / plan_.filters;
    const i64 first = slice_start(slice, plan_.slices, plan_.fft.pairs);
    const i64 end = slice_start(slice + 1, plan_.slices, plan_.fft.pairs);
    std::fill_n(sum_, 2 * count_, T{0});
    T upstream_squares = 0, pixel_squares = 0;
    for (i64 pair = first; pair < end; ++pair) {
      upstream_squares += load_pair(number % plan_.filters, pair, true);
      transform_.finish(0, 0, points_, {Step::make_filter, upstream_});
      pixel_squares += load_pair(number % plan_.filters, pair, false);
      transform_.finish(0, 0, points_, {Step::keep_pixels, upstream_, pixels_});
      add_product();
      context.poll();
    }
    T* out = plan_.out.as<T>() + number * (plan_.taps() + 1);
    write_taps(out);
    out[plan_.taps()] =
        Formulas::error_scale(upstream_squares, pixel_squares, 2 * count_ * (end - first));
  }

 private:
  // Gives the sum of the squares.
  T load_pair(i64 filter, i64 pair, bool is_upstream) {
    const FilterShape& shape = plan_.shape;
    const PixelReader<T> reader(shape, plan_.cval, 1);
    const i64 run = std::min(pitch_, Points<T>::kStretch);
    V squares(0);
    for (int k = 0; k < 2; ++k) {
      const auto tile = Formulas::gradient_tile(&shape, &plan_.fft, filter,
                                                shape.loop.count / plan_.filters, 2 * pair + k);
      const i64 rows = tile.rows + (is_upstream || tile.rows == 0 ? 0 : shape.filter_rows - 1);
      const i64 columns = tile.columns + (is_upstream ? 0 : shape.filter_columns - 1);
      for (i64 point = 0; point < count_; point += run) {
        const i64 row = point >> plan_.fft.log_pitch, column = point & (pitch_ - 1);
        const i64 y = tile.y + row, x = tile.x + column;
        const i64 used = row < rows ? std::clamp<i64>(columns - column, 0, run) : 0;
        T* to = (k == 0 ? points_.re : points_.im) + Points<T>::place_of(point);
        std::fill(to + used, to + run, T{0});
        if (used == 0) continue;
        if (is_upstream) {
          const Plane& plane = shape.out;
          load_run(plan_.real,
                   plan_.upstream.as() + tile.at.of[1] + y * plane.row_step + x * plane.column_step,
                   plane.column_step, used, to);
        } else {
          reader.read(plan_.image.as() + tile.at.of[0], y - shape.top, x - shape.left, used, to);
        }
        V own(0);
        for (i64 at = 0; at < used; at += V::kLanes)
          own = multiply_add(V::load(to + at), V::load(to + at), own);
        squares = squares + own;
      }
    }
    return static_cast<T>(sum_of_lanes(squares));
  }

  // A spectrum has a vector of real parts, and then one of imaginary parts, in turn.
  void add_product() {
    for (i64 at = 0; at < 2 * count_; at += 2 * V::kLanes) {
      const i64 next = at + V::kLanes;
      V re = V::load(pixels_ + at), im = V::load(pixels_ + next);
      multiply_complex(&re, &im, V::load(upstream_ + at), V::load(upstream_ + next));
      (V::load(sum_ + at) + re).store(sum_ + at);
      (V::load(sum_ + next) + im).store(sum_ + next);
    }
  }

  // The inverse transform always multiplies first, so it is given a spectrum of ones.
  void write_taps(T* out) {
    for (i64 at = 0; at < 2 * count_; ++at) upstream_[at] = at / V::kLanes % 2 == 0 ? 1 : 0;
    transform_.finish(0, 0, points_, {Step::correlate_kept, upstream_, sum_});
    for (i64 i = 0; i < plan_.shape.filter_rows; ++i) {
      for (i64 j = 0; j < plan_.shape.filter_columns; ++j)
        *out++ = points_.re[Points<T>::place_of(i * pitch_ + j)];
    }
  }

  const WeightsGradientPlan& plan_;
  const Transform<T>& transform_;
  i64 count_, pitch_;
  std::byte* memory_;
  Points<T> points_;
  T *upstream_, *pixels_, *sum_;  // spectra
};

void run_gradient_transform(const WeightsGradientPlan& plan, Context& context) {
  constexpr double kWorkAPoint = 50;
  const auto points = static_cast<double>(plan.filters * plan.fft.pairs << plan.fft.log_points);
  visit_real(plan.real, [&]<class T>(T) {
    const Transform<T> transform(static_cast<int>(plan.fft.log_points));
    parallel_for(context, plan.slices * plan.filters, points * kWorkAPoint,
                 [&](i64 number) { GradientSlice<T>(plan, transform).run(number, context); });
  });
}

}  // namespace hl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
