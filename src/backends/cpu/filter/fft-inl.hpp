// A circular correlation of 2^n complex points by the fast Fourier transform.
//
// The points are a polynomial modulo z^N - 1. A pass splits a block into its remainders by the
// factors of its modulus. That takes only one twiddle per part, so the tables are short and
// neighbouring points fill a vector. A leaf block of kLanes x kLanes points stays in registers for
// the last forward passes, the multiplication by the filter's spectrum and the first inverse
// passes. The spectrum is made by the same code, so the points are never reordered.
#include <bit>
#include <complex>
#include <numbers>
#include <vector>

#include "backends/cpu/transpose-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace hl::cpu::HWY_NAMESPACE {

// The powers of exp(-2 pi i / 2^log_points), each the product of entries of two short tables.
class Roots {
 public:
  explicit Roots(int log_points) : shift_(log_points / 2) {
    const double step = -std::ldexp(2 * std::numbers::pi, -log_points);
    for (i64 k = 0; k < i64{1} << (log_points - shift_); ++k) {
      fine_.push_back(std::polar(1.0, step * static_cast<double>(k)));
      coarse_.push_back(std::polar(1.0, step * static_cast<double>(k << shift_)));
    }
  }

  template <class T>
  void append(i64 power, std::vector<T>& table) const {
    const std::complex<double> a = coarse_[power >> shift_];
    const std::complex<double> b = fine_[power & ((i64{1} << shift_) - 1)];
    table.push_back(static_cast<T>(a.real() * b.real() - a.imag() * b.imag()));
    table.push_back(static_cast<T>(a.real() * b.imag() + a.imag() * b.real()));
  }

 private:
  int shift_;
  std::vector<std::complex<double>> fine_, coarse_;
};

// Points are stored in 2 KB stretches with a cache line of padding between them. Otherwise the
// points that a pass reads together would all compete for one cache set.
template <class T>
struct Points {
  static constexpr i64 kStretch = 2048 / sizeof(T);
  static constexpr i64 place_of(i64 point) { return point + point / kStretch * (64 / sizeof(T)); }
  static constexpr i64 bytes_for(i64 points) {
    return 2 * (place_of(points) + kStretch / 2) * sizeof(T);
  }

  Points(std::byte* memory, i64 points)
      : re(reinterpret_cast<T*>(memory)),
        im(reinterpret_cast<T*>(memory + bytes_for(points) / 2)) {}

  T* re;
  T* im;
};

template <class T>
class Transform {
  using V = Vec<T>;
  static constexpr int kLanes = V::kLanes;
  static constexpr i64 kLeafPoints = i64{kLanes} * kLanes;

 public:
  // One pass: the size of the blocks that it splits, its radix, and each block's twiddles.
  struct Level {
    i64 points;
    int radix;
    std::vector<T> twiddles;
  };

  // What a transform does between its two halves, and so which of them it has.
  enum class Step { make_filter, keep_pixels, correlate, correlate_kept };
  struct Spectrum {
    Step step;
    T* filter;
    T* pixels = nullptr;  // for a bank, whose filters share them

    [[nodiscard]] bool goes_forward() const { return step != Step::correlate_kept; }
    [[nodiscard]] bool goes_back() const { return step >= Step::correlate; }
  };

  explicit Transform(int log_points) : scale_(std::ldexp(T{1}, -log_points)) {
    const Roots roots(log_points);
    const i64 total = i64{1} << log_points;
    // Block b is a remainder modulo z^points - w^(points residues[b]), where w is the first root.
    std::vector<i64> residues = {0};
    i64 points = total;
    const auto tabulate = [&](int radix, i64 unit) {
      std::vector<T> table;
      table.reserve(residues.size() * (radix - 1) * 2);
      for (const i64 residue : residues) {
        for (int m = 1; m < radix; ++m) roots.append(residue * m * unit, table);
      }
      return table;
    };
    while (points > kLeafPoints) {
      const i64 rest = points / kLeafPoints;
      const int radix = rest == 2 ? 2 : rest == 4 || rest == 16 ? 4 : 8;
      levels_.push_back({points, radix, tabulate(radix, points / radix)});
      std::vector<i64> next;
      next.reserve(residues.size() * radix);
      for (const i64 residue : residues) {
        for (int q = 0; q < radix; ++q) next.push_back(residue + q * (total / points));
      }
      residues = std::move(next);
      points /= radix;
    }
    leaf_rows_ = tabulate(kLanes, kLanes);
    leaf_columns_ = tabulate(kLanes, 1);
    std::vector<T> root;
    for (int cell = 0; cell < kLeafPoints; ++cell) {
      root.clear();
      roots.append(total / kLeafPoints * (cell / kLanes) * (cell % kLanes), root);
      lane_twiddles_[0][cell] = root[0];
      lane_twiddles_[1][cell] = root[1];
    }
  }

  [[nodiscard]] const std::vector<Level>& levels() const { return levels_; }

  // Does `count` of a block's butterflies, starting with number `first`.
  template <bool kForward>
  void pass(const Level& level, i64 block, Points<T> points, i64 first, i64 count) const {
    const auto run = level.radix == 8   ? pass_of<kForward, 8>
                     : level.radix == 4 ? pass_of<kForward, 4>
                                        : pass_of<kForward, 2>;
    run(level, block, points, first, count);
  }

  // Does all the remaining forward and inverse passes for one block of a level. The recursion is
  // depth first, so that each block is finished while it is in a cache.
  void finish(std::size_t depth, i64 block, Points<T> points, Spectrum spectrum) const {
    const Level& level = levels_[depth];
    if (spectrum.goes_forward()) pass<true>(level, block, points, 0, level.points / level.radix);
    for (i64 part = block * level.radix; part < (block + 1) * level.radix; ++part) {
      if (depth + 1 < levels_.size()) {
        finish(depth + 1, part, points, spectrum);
      } else {
        spectrum.goes_forward() ? leaf<true>(part, points, spectrum)
                                : leaf<false>(part, points, spectrum);
      }
    }
    if (spectrum.goes_back()) pass<false>(level, block, points, 0, level.points / level.radix);
  }

 private:
  // With `re` and `im` swapped, this multiplies by the conjugates.
  template <int kRadix>
  static HWY_INLINE void twiddle(V* re, V* im, const T* twiddles) {
    twiddles = opaque(twiddles);
    HL_UNROLLED
    for (int m = 1; m < kRadix; ++m) {
      multiply_complex(&re[m], &im[m], V(twiddles[2 * m - 2]), V(twiddles[2 * m - 1]));
    }
  }

  template <bool kForward, int kRadix, bool kTwiddles>
  static HWY_INLINE void butterflies(T* at_re, T* at_im, const i64* parts, i64 count,
                                     const T* twiddles) {
    for (const T* end = at_re + count; at_re < end; at_re += kLanes, at_im += kLanes) {
      V re[kRadix], im[kRadix];
      HL_UNROLLED
      for (int m = 0; m < kRadix; ++m) {
        re[m] = V::load(at_re + parts[m]);
        im[m] = V::load(at_im + parts[m]);
      }
      if (kForward && kTwiddles) twiddle<kRadix>(re, im, twiddles);
      small_transform(kForward ? re : im, kForward ? im : re, kRadix);
      if (!kForward && kTwiddles) twiddle<kRadix>(im, re, twiddles);
      HL_UNROLLED
      for (int m = 0; m < kRadix; ++m) {
        re[m].store(at_re + parts[m]);
        im[m].store(at_im + parts[m]);
      }
    }
  }

  template <bool kForward, int kRadix>
  static void pass_of(const Level& level, i64 block, Points<T> points, i64 first, i64 count) {
    constexpr i64 kStretch = Points<T>::kStretch;
    const T* twiddles = &level.twiddles[block * 2 * (kRadix - 1)];
    i64 parts[kRadix];
    for (int m = 0; m < kRadix; ++m) parts[m] = Points<T>::place_of(level.points / kRadix * m);
    for (i64 done = 0; done < count; done += kStretch) {
      const i64 at = Points<T>::place_of(block * level.points + first + done);
      const i64 some = std::min(kStretch, count - done);
      if (block == 0) {  // its twiddles are all 1
        butterflies<kForward, kRadix, false>(points.re + at, points.im + at, parts, some, twiddles);
      } else {
        butterflies<kForward, kRadix, true>(points.re + at, points.im + at, parts, some, twiddles);
      }
    }
  }

  template <bool kGoesForward>
  void leaf(i64 block, Points<T> points, Spectrum spectrum) const {
    const i64 at = Points<T>::place_of(block * kLeafPoints);
    T* at_re = opaque(points.re + at);
    T* at_im = opaque(points.im + at);
    const T* rows = leaf_rows_.data() + block * 2 * (kLanes - 1);
    const T* columns = leaf_columns_.data() + block * 2 * (kLanes - 1);
    const i64 first = 2 * block * kLeafPoints;
    T* factors = opaque(spectrum.filter + first);
    V re[kLanes], im[kLanes], by_re[kLanes], by_im[kLanes];
    HL_UNROLLED
    for (int m = 0; m < kLanes; ++m) {
      re[m] = V::load(kGoesForward ? at_re + m * kLanes : spectrum.pixels + first + 2 * m * kLanes);
      im[m] = V::load(kGoesForward ? at_im + m * kLanes
                                   : spectrum.pixels + first + (2 * m + 1) * kLanes);
    }
    if (kGoesForward) {
      twiddle<kLanes>(re, im, rows);
      small_transform(re, im, kLanes);
      transpose(re);
      transpose(im);
    }
    HL_UNROLLED
    for (int m = 1; m < kLanes; ++m) {
      by_re[m] = V::load(lane_twiddles_[0] + m * kLanes);
      by_im[m] = V::load(lane_twiddles_[1] + m * kLanes);
      multiply_complex(&by_re[m], &by_im[m], V(columns[2 * m - 2]), V(columns[2 * m - 1]));
      if (kGoesForward) multiply_complex(&re[m], &im[m], by_re[m], by_im[m]);
    }
    if (kGoesForward) small_transform(re, im, kLanes);

    if (kGoesForward && !spectrum.goes_back()) {
      // Conjugating turns convolution into correlation. The inverse FFT's scale is applied here.
      const bool is_filter = spectrum.step == Step::make_filter;
      T* to = is_filter ? factors : spectrum.pixels + first;
      HL_UNROLLED
      for (int m = 0; m < kLanes; ++m) {
        (re[m] * V(is_filter ? scale_ : 1)).store(to + 2 * m * kLanes);
        (im[m] * V(is_filter ? -scale_ : 1)).store(to + (2 * m + 1) * kLanes);
      }
      return;
    }
    HL_UNROLLED
    for (int m = 0; m < kLanes; ++m) {
      multiply_complex(&re[m], &im[m], V::load(factors + 2 * m * kLanes),
                       V::load(factors + (2 * m + 1) * kLanes));
    }

    small_transform(im, re, kLanes);
    HL_UNROLLED
    for (int m = 1; m < kLanes; ++m) multiply_complex(&im[m], &re[m], by_re[m], by_im[m]);
    transpose(re);
    transpose(im);
    small_transform(im, re, kLanes);
    twiddle<kLanes>(im, re, rows);
    at_re = opaque(at_re);
    at_im = opaque(at_im);
    HL_UNROLLED
    for (int m = 0; m < kLanes; ++m) {
      re[m].store(at_re + m * kLanes);
      im[m].store(at_im + m * kLanes);
    }
  }

  T scale_;
  std::vector<Level> levels_;
  std::vector<T> leaf_rows_;
  // After the transposition each lane has its own twiddle, the product of entries of these two.
  std::vector<T> leaf_columns_;
  alignas(64) T lane_twiddles_[2][kLeafPoints];
};

}  // namespace hl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
