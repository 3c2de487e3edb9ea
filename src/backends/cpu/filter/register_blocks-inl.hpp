// The inner loops of direct and separable filters, on dense floats. A register block is two rows by
// a few vectors of outputs, so that each unaligned load of pixels serves both rows.
#include "backends/cpu/filter/padded_rows.hpp"
#include "backends/cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace hl::cpu::HWY_NAMESPACE {

constexpr int kBlockRows = 2;
constexpr int kBlockVectors = tuning::kFilterBlockVectors;
constexpr int kLeastBlockVectors = tuning::kFilterLeastBlockVectors;
template <class T>
constexpr i64 kBlockColumns = (Vec<T>::kLanes * kBlockVectors);

// Part of a filter. Neighbouring columns of it read pixels that are `stride` elements apart.
template <class T>
struct Piece {
  Grid<const T> weights;
  i64 rows, columns, stride;
  T scale;                 // of the sums
  bool continues = false;  // the sums start from those in the output. Only for correlate_blocks
};

template <class T, int kVectors = kBlockVectors>
using Sums = Vec<T>[kBlockRows][kVectors];

// Adds one tap to the block's upper row of sums, its lower row, or both.
template <bool kToUpper, bool kToLower, class T, int kVectors>
HWY_INLINE void add_tap(Sums<T, kVectors>& sums, const T* pixels, const T* upper, const T* lower) {
  const Vec<T> upper_weight(*upper);
  const Vec<T> lower_weight(*lower);
  HL_UNROLLED
  for (int v = 0; v < kVectors; ++v) {
    Vec<T> values = Vec<T>::load(pixels + v * Vec<T>::kLanes);
    if (kToUpper && kToLower) pin(values);
    if (kToUpper) pin(sums[0][v] = multiply_add(upper_weight, values, sums[0][v]));
    if (kToLower) pin(sums[1][v] = multiply_add(lower_weight, values, sums[1][v]));
  }
}

// Adds one row of pixels, with the filter's rows `upper` and `lower`.
template <bool kSkipsZeros, bool kToUpper, bool kToLower, int kSide, class T, int kVectors>
HWY_INLINE void add_row(Sums<T, kVectors>& sums, const T* pixels, const T* upper, const T* lower,
                        i64 taps, i64 stride) {
  upper = opaque(upper);
  lower = opaque(lower);
  repeat<kSide>(
      taps, [&](i64 tap) HWY_ATTR __attribute__((always_inline)) {
        pixels = opaque(pixels);
        const bool to_upper = kToUpper && !(kSkipsZeros && upper[tap] == 0);
        const bool to_lower = kToLower && !(kSkipsZeros && lower[tap] == 0);
        if (to_upper && to_lower) {
          add_tap<true, true>(sums, pixels, upper + tap, lower + tap);
        } else if (to_upper) {
          add_tap<true, false>(sums, pixels, upper + tap, lower + tap);
        } else if (to_lower) {
          add_tap<false, true>(sums, pixels, upper + tap, lower + tap);
        }
        pixels += stride;
      });
}

// Prefetches a slice of the two rows at `next` while the current two are summed. It covers one row
// and then the other, because rows a power of two apart compete for the same cache sets.
template <class T>
HWY_INLINE void prefetch_slice(const T* next, i64 pitch, i64 x, i64 columns) {
  constexpr i64 kLine = tuning::kLineBytes / sizeof(T);
  const T* slice = opaque(next + (2 * x < columns ? 2 * x : pitch + 2 * x - columns));
  HL_UNROLLED
  for (i64 k = 0; k < 2 * kBlockColumns<T>; k += kLine) __builtin_prefetch(slice + k, 0, 2);
}

// Computes `rows` by `columns` outputs, both multiples of the block. kSide is the side of a square
// piece, for which the loops are unrolled, or 0 for any other piece.
template <bool kSkipsZeros, int kSide, class T, int kVectors = kBlockVectors>
HWY_NOINLINE void correlate_blocks(Grid<const T> pixels, const Piece<T>& piece, Grid<T> out,
                                   i64 rows, i64 columns) {
  using V = Vec<T>;
  const i64 last = piece.rows - 1;
  const i64 taps = piece.columns;
  const i64 stride = piece.stride;
  const bool continues = piece.continues;
  const Grid<const T> weights = piece.weights;
  for (i64 y = 0; y < rows; y += kBlockRows) {
    for (i64 x = 0; x < columns; x += kVectors * V::kLanes) {
      if (pixels.is_far) prefetch_slice(pixels.at(y + kBlockRows + last), pixels.pitch, x, columns);
      if (out.is_far && !out.streams) prefetch_slice(out.at(y + kBlockRows), out.pitch, x, columns);
      Sums<T, kVectors> sums;
      HL_UNROLLED
      for (int v = 0; v < kVectors; ++v) sums[0][v] = sums[1][v] = V(0);
      if (continues) {
        HL_UNROLLED
        for (int v = 0; v < kVectors; ++v) {
          sums[0][v] = V::load(out.at(y, x + v * V::kLanes));
          sums[1][v] = V::load(out.at(y + 1, x + v * V::kLanes));
        }
      }

      const T* pixel_row = pixels.at(y, x);
      const T* row = weights.first;
      add_row<kSkipsZeros, true, false, kSide>(sums, pixel_row, row, row, taps, stride);
      repeat<kSide - 1>(
          last, [&](i64) HWY_ATTR __attribute__((always_inline)) {
            pixel_row += pixels.pitch;
            add_row<kSkipsZeros, true, true, kSide>(sums, pixel_row, row + weights.pitch, row, taps,
                                                    stride);
            row += weights.pitch;
          });
      add_row<kSkipsZeros, false, true, kSide>(sums, pixel_row + pixels.pitch, row, row, taps,
                                               stride);

      const V scale(*opaque(&piece.scale));
      if (out.streams) {
        HL_UNROLLED
        for (int r = 0; r < kBlockRows; ++r) {
          HL_UNROLLED
          for (int v = 0; v < kVectors; ++v)
            hn::Stream((sums[r][v] * scale).raw, typename V::Tag(),
                       out.at(y + r, x + v * V::kLanes));
        }
        continue;
      }
      HL_UNROLLED
      for (int v = 0; v < kVectors; ++v) {
        (sums[0][v] * scale).store(out.at(y, x + v * V::kLanes));
        (sums[1][v] * scale).store(out.at(y + 1, x + v * V::kLanes));
      }
    }
  }
}

// The same for any whole number of vectors from kLeastBlockVectors up. Narrower blocks end the
// rows, and the last may overlap the one before, so the piece must not continue earlier sums.
template <bool kSkipsZeros, int kSide, class T>
void correlate_any_width(Grid<const T> pixels, const Piece<T>& piece, Grid<T> out, i64 rows,
                         i64 columns) {
  constexpr i64 kWide = kBlockColumns<T>, kNarrow = kLeastBlockVectors * Vec<T>::kLanes;
  const auto from = [](auto grid, i64 x) { return grid.first += x, grid; };
  const i64 rest = columns % kWide;
  // Two narrow blocks are quicker than a wide and a narrow one.
  const i64 wide = columns - rest - (rest > 0 && rest + kWide <= 2 * kNarrow ? kWide : 0);
  if (wide > 0) correlate_blocks<kSkipsZeros, kSide, T>(pixels, piece, out, rows, wide);
  for (i64 next = wide; next < columns; next += kNarrow) {
    const i64 x = std::min(next, columns - kNarrow);
    correlate_blocks<kSkipsZeros, 0, T, kLeastBlockVectors>(from(pixels, x), piece, from(out, x),
                                                            rows, kNarrow);
  }
}

// The same for a piece of one row. Output rows then share no loads, so `rows` may be odd.
template <bool kSkipsZeros, class T>
void correlate_rows(Grid<const T> pixels, const Piece<T>& piece, Grid<T> out, i64 rows,
                    i64 columns) {
  using V = Vec<T>;
  const T* weights = piece.weights.first;
  for (i64 y = 0; y < rows; y += kBlockRows) {
    const bool has_two = y + 1 < rows;
    for (i64 x = 0; x < columns; x += kBlockColumns<T>) {
      if (pixels.is_far) prefetch_slice(pixels.at(y + kBlockRows), pixels.pitch, x, columns);
      if (out.is_far) prefetch_slice(out.at(y + kBlockRows), out.pitch, x, columns);
      Sums<T> sums;
      HL_UNROLLED
      for (int v = 0; v < kBlockVectors; ++v) sums[0][v] = sums[1][v] = V(0);
      const T* upper = pixels.at(y, x);
      for (i64 tap = 0; tap < piece.columns; ++tap, upper += piece.stride) {
        if (kSkipsZeros && weights[tap] == 0) continue;
        add_tap<true, false>(sums, upper, weights + tap, weights + tap);
        if (has_two) add_tap<false, true>(sums, upper + pixels.pitch, weights + tap, weights + tap);
      }
      const V scale(*opaque(&piece.scale));
      HL_UNROLLED
      for (int v = 0; v < kBlockVectors; ++v) {
        (sums[0][v] * scale).store(out.at(y, x + v * V::kLanes));
        if (has_two) (sums[1][v] * scale).store(out.at(y + 1, x + v * V::kLanes));
      }
    }
  }
}

// The same for a filter of one column. Its pixels come from the second-level cache, so the blocks
// are taller and load less. `rows` is a multiple of kRows, and the piece is at least that tall.
constexpr int kTallRows = 4;
constexpr int kTallestRows = HWY_TARGET == HWY_AVX3 ? 8 : kTallRows;  // twice the registers
template <int kRows, class T>
void correlate_columns(Grid<const T> pixels, const Piece<T>& piece, Grid<T> out, i64 rows,
                       i64 columns) {
  using V = Vec<T>;
  constexpr int kVectors = kBlockVectors / 2;
  const T* weights = piece.weights.first;
  for (i64 y = 0; y < rows; y += kRows) {
    for (i64 x = 0; x < columns; x += kVectors * V::kLanes) {
      V sums[kRows][kVectors];
      const T* row = pixels.at(y, x);
      // Adds row i of the pixels to the block's rows from `first` to `last`.
      const auto add = [&](i64 i, int first, int last) HWY_ATTR __attribute__((always_inline)) {
        V values[kVectors];
        HL_UNROLLED
        for (int v = 0; v < kVectors; ++v) pin(values[v] = V::load(row + v * V::kLanes));
        HL_UNROLLED
        for (int r = 0; r < kRows; ++r) {
          if (r < first || r > last) continue;
          const V weight(opaque(weights)[i - r]);
          HL_UNROLLED
          for (int v = 0; v < kVectors; ++v)
            pin(sums[r][v] = multiply_add(weight, values[v], sums[r][v]));
        }
        row = opaque(row + pixels.pitch);
      };
      HL_UNROLLED
      for (int r = 0; r < kRows; ++r) {
        const T* next = pixels.at(y + kRows + piece.rows - 1 + r, x);
        HL_UNROLLED
        for (int v = 0; v < kVectors; ++v) {
          sums[r][v] = V(0);
          if (pixels.is_far && v * sizeof(V) % 64 == 0)
            __builtin_prefetch(next + v * V::kLanes, 0, 2);
        }
      }
      HL_UNROLLED
      for (int i = 0; i < kRows - 1; ++i) add(i, 0, i);
      for (i64 i = kRows - 1; i < piece.rows; ++i) add(i, 0, kRows - 1);
      HL_UNROLLED
      for (int i = 0; i < kRows - 1; ++i) add(piece.rows + i, i + 1, kRows - 1);

      const V scale(*opaque(&piece.scale));
      HL_UNROLLED
      for (int r = 0; r < kRows; ++r) {
        T* to = opaque(out.at(y + r, x));
        HL_UNROLLED
        for (int v = 0; v < kVectors; ++v) (sums[r][v] * scale).store(to + v * V::kLanes);
      }
    }
  }
}

template <bool kSkipsZeros, class T>
auto kernel_for(const Piece<T>& piece, i64 rows) {
  if (piece.rows == 1) return correlate_rows<kSkipsZeros, T>;
  // A wider filter's last piece may have one column too, but its weights are not dense.
  if (!kSkipsZeros && piece.weights.pitch == 1) {
    const auto suits = [&](i64 tall) { return piece.rows > tall && rows % tall == 0; };
    if (suits(kTallestRows)) return correlate_columns<kTallestRows, T>;
    if (suits(kTallRows)) return correlate_columns<kTallRows, T>;
  }
  switch (piece.rows == piece.columns ? piece.rows : 0) {
    case 3:
      return correlate_any_width<kSkipsZeros, 3, T>;
    case 5:
      return correlate_any_width<kSkipsZeros, 5, T>;
    case 7:
      return correlate_any_width<kSkipsZeros, 7, T>;
    default:
      return correlate_any_width<kSkipsZeros, 0, T>;
  }
}

}  // namespace hl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
