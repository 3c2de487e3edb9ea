// formulas/filter/flat.h on vectors, for the direct and separable filters.
#if defined(HL_FLAT_INL_) == defined(HWY_TARGET_TOGGLE)
#ifdef HL_FLAT_INL_
#undef HL_FLAT_INL_
#else
#define HL_FLAT_INL_
#endif

#include <vector>

#include "backends/cpu/filter/register_blocks-inl.hpp"
#include "formulas/scalar.hpp"

HWY_BEFORE_NAMESPACE();
namespace hl::cpu::HWY_NAMESPACE {

#include "formulas/filter/formulas.inc"

// Scales a grid of sums and writes it to `out`, applying a FlatRule on the way.
template <class T>
class FlatKeeper {
  using V = Vec<T>;
  using Rule = typename FilterFormulas<T>::FlatRule;

 public:
  // `out` may be `sums` if the scale is 1. `low` and `high` are scratch.
  FlatKeeper(const Rule& rule, Grid<T> sums, Grid<T> out, T scale, Grid<T> low, Grid<T> high)
      : rule_(rule), sums_(sums), out_(out), low_(low), high_(high), scale_(scale) {}

  // Writes every output, and notes the vectors whose footprints have to be searched.
  void write(Grid<const T> anchors, i64 rows, i64 columns) {
    const auto write_rows = out_.streams                ? &FlatKeeper::write_rows<true, true>
                            : out_.first != sums_.first ? &FlatKeeper::write_rows<true, false>
                                                        : &FlatKeeper::write_rows<false, false>;
    (this->*write_rows)(anchors, rows, columns);
  }

  [[nodiscard]] bool has_searches() const { return !searches_.empty(); }

  // Continues the searches through one piece of the filter, and drops those that end there.
  void search(Grid<const T> pixels, const Piece<T>& piece) {
    std::erase_if(searches_, [&](Place at) HWY_ATTR { return ends_search(at, pixels, piece); });
  }

  // Writes the results of the remaining searches, which have now seen their whole footprints.
  void finish() {
    if (out_.streams && has_searches()) hwy::FlushStream();
    for (const auto [y, x] : searches_) {
      const V value =
          bounded(V::load(sums_.at(y, x)), V::load(low_.at(y, x)), V::load(high_.at(y, x)));
      (value * V(scale_)).store(out_.at(y, x));
    }
  }

 private:
  static constexpr i64 kTapsBetweenTests = 8;

  struct Place {
    i64 y, x;
  };

  template <bool kWrites, bool kStreams>
  void write_rows(Grid<const T> anchors, i64 rows, i64 columns) {
    const typename V::Tag tag;
    // A sum is nearly flat if it lies between two multiples of its anchor pixel. Its differences
    // from them then have opposite signs.
    const T zone = rule_.zone + 4 * FilterFormulas<T>::roundoff() * rule_.level;
    const V below(zone - rule_.level), above(-zone - rule_.level), scale(scale_);
    const hn::RebindToSigned<typename V::Tag> bits;
    for (i64 y = 0; y < rows; ++y) {
      const T* pixels = anchors.at(y);
      const T* sums = sums_.at(y);
      T* out = out_.at(y);
      const auto write_block = [&](i64 x, i64 width) HWY_ATTR __attribute__((always_inline)) {
        V signs(0);
        HL_UNROLLED
        for (i64 k = 0; k < width; k += V::kLanes) {
          V pixel = V::load(pixels + x + k);
          V sum = V::load(sums + x + k);
          pin(pixel);
          pin(sum);
          signs = hn::Or(signs.raw, hn::Xor(multiply_add(below, pixel, sum).raw,
                                            multiply_add(above, pixel, sum).raw));
        }
        if (HWY_UNLIKELY(!hn::AllFalse(bits, hn::Lt(hn::BitCast(bits, signs.raw), hn::Zero(bits)))))
          snap_block(pixels, y, x, width);
        HL_UNROLLED
        for (i64 k = 0; kWrites && k < width; k += V::kLanes) {
          const V value = V::load(sums + x + k) * scale;
          if (kStreams) {
            hn::Stream(value.raw, tag, out + x + k);
          } else {
            if (out_.is_far && k * sizeof(T) % 64 == 0)
              __builtin_prefetch(out + kBlockRows * out_.pitch + x + k, 1, 2);
            value.store(out + x + k);
          }
        }
      };
      i64 x = 0;
      for (; x + kBlockColumns<T> <= columns; x += kBlockColumns<T>)
        write_block(x, kBlockColumns<T>);
      for (; x < columns; x += V::kLanes) write_block(x, V::kLanes);
    }
  }

  HWY_NOINLINE void snap_block(const T* pixels, i64 y, i64 first, i64 width) {
    for (i64 x = first; x < first + width; x += V::kLanes) {
      const V pixel = V::load(pixels + x);
      const V sum = V::load(sums_.at(y, x));
      const V flat = multiply_add(V(rule_.level), pixel, V(0));
      const V diff = magnitude(sum - flat);
      const Mask<T> is_flat = diff <= V(rule_.snap) * magnitude(pixel);
      const Mask<T> needs_search = hn::AndNot(is_flat, diff <= V(rule_.zone) * magnitude(pixel));
      choose(is_flat, flat, sum).store(sums_.at(y, x));
      if (hn::AllFalse(typename V::Tag(), needs_search)) continue;
      choose(needs_search, pixel, V(-INFINITY)).store(low_.at(y, x));
      choose(needs_search, pixel, V(INFINITY)).store(high_.at(y, x));
      searches_.push_back({y, x});
    }
  }

  [[nodiscard]] HWY_INLINE V bounded(V sum, V low, V high) const {
    if (rule_.level == 0) return choose(low == high, V(0), sum);
    const V least = V(rule_.level) * low;
    const V most = V(rule_.level) * high;
    return choose(sum < least, least, choose(sum > most, most, sum));
  }

  bool ends_search(Place at, Grid<const T> pixels, const Piece<T>& piece) {
    const V sum = V::load(sums_.at(at.y, at.x));
    V low = V::load(low_.at(at.y, at.x));
    V high = V::load(high_.at(at.y, at.x));
    const auto has_ended = [&]() HWY_ATTR {
      const V value = bounded(sum, low, high);
      return hn::AllFalse(typename V::Tag(), hn::Or(value<sum, value> sum));
    };
    i64 seen = 0;
    for (i64 i = 0; i < piece.rows; ++i) {
      for (i64 j = 0; j < piece.columns; ++j) {
        if (*piece.weights.at(i, j) == 0) continue;
        const V pixel = V::load(pixels.at(at.y + i, at.x + j * piece.stride));
        low = choose(pixel < low, pixel, low);
        high = choose(pixel > high, pixel, high);
        if (++seen % kTapsBetweenTests == 0 && has_ended()) return true;
      }
    }
    low.store(low_.at(at.y, at.x));
    high.store(high_.at(at.y, at.x));
    return has_ended();
  }

  Rule rule_;
  Grid<T> sums_, out_, low_, high_;
  T scale_;
  std::vector<Place> searches_;
};

}  // namespace hl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
