// Direct and separable filters: the reducer of tile_window.hpp that sums. A task computes one tile
// of outputs, in register blocks, which write in place if the output is native and else to a
// buffer. A separable filter's column is applied first, into a buffer that stays in the cache.
// Dense interleaved channels are summed together, as one plane whose taps are several elements
// apart. The layers of a volume's filter are further pieces of it.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/filter/direct.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>

#include "backends/cpu/filter/flat-inl.hpp"
#include "backends/cpu/filter/tile_window.hpp"
#include "backends/cpu/host_pages.hpp"

HWY_BEFORE_NAMESPACE();
namespace hl::cpu::HWY_NAMESPACE {

// Weights, and the size of the pieces that they are summed in: at most kPlainTerms taps.
template <class T>
struct Filter {
  Filter(const T* first, i64 height, i64 width, const T* rule_fields, i64 depth = 1)
      : weights{first, weights_pitch(width)},
        rule(FilterFormulas<T>::read_rule(rule_fields)),
        layers(depth),
        rows(height),
        columns(width),
        piece_rows(std::min(
            height, width == 1 ? i64{kPlainTerms}
                               : std::clamp<i64>(kPlainTerms / width, tuning::kLeastPieceRows,
                                                 tuning::kMostPieceRows))),
        piece_columns(std::min(width, kPlainTerms / piece_rows)) {}

  [[nodiscard]] bool is_one_piece() const {
    return layers == 1 && rows == piece_rows && columns == piece_columns;
  }

  Grid<const T> weights;
  typename FilterFormulas<T>::FlatRule rule;
  i64 layers, rows, columns, piece_rows, piece_columns;
};

// Column numbers in this class count the elements of all channels.
template <class T>
class Correlation {
 public:
  // If `only` holds the flags from transform(), just the planes that it abandoned are summed.
  Correlation(const FilterPlan& plan, std::span<const std::uint8_t> only, Context& context)
      : plan_(plan),
        shape_(plan.shape),
        only_(only),
        context_(context),
        header_(plan.weights.as<T>()),
        is_separable_(plan.method == HL_METHOD_SEPARABLE),
        channels_(std::ranges::count(only, 0) == 0 ? channels_of(shape_) : 1),
        columns_(shape_.out.columns * channels_),
        reader_(shape_, static_cast<T>(plan.cval), channels_),
        first_(first_filter()),
        left_(shape_.left * channels_),
        halo_((shape_.filter_columns - 1) * channels_) {
    if (only.empty()) pack_planes();
    if (is_separable_) {
      // The column's loads are aligned if the image's rows are.
      skipped_ = packing_.planes > 1 ? 0 : round_up(left_, Vec<T>::kLanes) - left_;
      left_ += skipped_;
      halo_ = round_up(halo_ + skipped_, kBlockColumns<T>);
    }
    // The rows under a tall column would compete for a set of the cache, at some pitches.
    const bool is_tall =
        first_.columns == 1 && first_.is_one_piece() && first_.rows > tuning::kLeastPieceRows;
    reads_in_place_ = is_native(shape_.image) && packing_.planes == 1 &&
                      !(is_tall && shape_.image.row_step % tuning::kAliasedPitchBytes == 0 &&
                        (is_separable_ || first_.rows > tuning::kMostPieceRows));
    if (is_tall && !reads_in_place_) tile_rows_ = tuning::kFilterTallTileRows;
    const bool is_one_pass = reads_in_place_ && writes_in_place() && first_.is_one_piece() &&
                             (first_.columns == 1 || first_.rows <= tuning::kLeastPieceRows);
    if (is_one_pass && first_.columns > 1) align_to_output();
    // Tiles are split where the borders end, so that only narrow tiles need staging.
    const i64 inside = shape_.image.columns * channels_ + left_ - halo_;
    inner_begin_ = round_up(left_ + lead_, kBlockColumns<T>) - lead_;
    inner_end_ = (std::min(inside, columns_) + lead_) / kBlockColumns<T> * kBlockColumns<T> - lead_;
    if (!reads_in_place_ ||
        inner_end_ - inner_begin_ < 2 * (kBlockColumns<T> + (is_separable_ ? 2 * halo_ : 0))) {
      inner_begin_ = inner_end_ = 0;
    }
    const i64 bytes = is_one_pass ? tuning::kFilterTileBytes : tuning::kFilterStagedTileBytes;
    const i64 staged_halo = is_separable_ ? halo_ : (first_.piece_columns - 1) * channels_;
    tile_columns_ = round_up(std::max(bytes / i64{sizeof(T)}, 2 * staged_halo), kBlockColumns<T>);
    // An odd number of cache lines spreads the rows over the cache's sets.
    const i64 widest =
        std::min(tile_columns_, round_up(packed_columns(packing_.planes), kBlockColumns<T>)) +
        staged_halo;
    pitch_ = (ceil_div(widest, kLine) | 1) * kLine;
    if (has_short_rows() && first_.is_one_piece()) tile_rows_ = tuning::kFilterTallTileRows;
  }

  void run() const {
    const i64 down = ceil_div(shape_.out.rows, tile_rows_);
    const i64 layers = shape_.depth.outputs;
    const i64 cuts[] = {0, inner_begin_, inner_end_, columns_};
    const i64 strips = ceil_div(lead_ + columns_, tile_columns_);
    // Planes are packed along the innermost axis of the loop that is not the channels'.
    const i64 line = packing_.planes > 1 ? shape_.loop.shape[packed_axis()] : 1;
    const i64 packs = ceil_div(line, packing_.planes);
    const i64 planes = shape_.loop.count / channels_ / line * packs;
    const double outputs =
        static_cast<double>(planes * layers * shape_.out.rows) *
        static_cast<double>(round_up(packed_columns(packing_.planes), kBlockColumns<T>));
    const i64 terms = is_separable_ ? shape_.filter_rows + shape_.filter_columns : plan_.taps();
    const double work = outputs * (0.5 * static_cast<double>(terms) + 2 * sizeof(T));
    parallel_for(context_, planes * layers * down * strips, work, [&](i64 task) {
      const i64 pack = task / strips / down / layers;
      const i64 along = pack % packs * packing_.planes;
      const i64 plane = (pack / packs * line + along) * channels_;
      if (!only_.empty() && only_[plane] == 0) return;
      const i64 row = task / strips % down * tile_rows_;
      const i64 first = task % strips * tile_columns_ - lead_;
      const i64 layer = task / strips / down % layers;
      const Offsets at = offsets_at(&shape_.loop, plane);
      Correlation own = with_filter(at.of[2]);
      own.packing_.planes = std::min(packing_.planes, line - along);
      // The inner part goes first, which leaves the pixels of the edges in the cache.
      for (const int part : {1, 2, 0}) {
        const i64 end = std::min(cuts[part + 1], first + tile_columns_);
        const i64 x = std::max(cuts[part], first);
        if (x < end)
          own.make_tile(at, {row, x, std::min(tile_rows_, shape_.out.rows - row), end - x, layer});
      }
      if (streams_) hwy::FlushStream();
    });
  }

 private:
  static constexpr i64 kTileRows = tuning::kFilterTileRows;
  static constexpr i64 kLine = tuning::kLineBytes / sizeof(T);

  // The staging buffers, each as wide as a tile and its halo. The window is last, and is taller.
  enum Buffer { kResult, kPiece, kLost, kUnscaled, kColumnSums, kWindow };

  [[nodiscard]] Filter<T> first_filter() const {
    return {header_ + kFirstTap, shape_.filter_rows, is_separable_ ? 1 : shape_.filter_columns,
            header_ + kFlatRule, shape_.depth.taps};
  }

  [[nodiscard]] Correlation with_filter(i64 number) const {
    Correlation own = *this;
    if (number == 0) return own;
    own.header_ += number * plan_.prepared_weights();
    own.first_ = own.first_filter();
    return own;
  }

  [[nodiscard]] bool has_short_rows() const {
    return pitch_ * i64{sizeof(T)} <= tuning::kShortRowBytes;
  }

  [[nodiscard]] i64 window_rows() const { return tile_rows_ + first_.piece_rows; }

  [[nodiscard]] Grid<T> buffer(Buffer which) const {
    const i64 rows = kWindow * kTileRows + window_rows();
    return {reinterpret_cast<T*>(thread_scratch(rows * pitch_ * sizeof(T))) +
                which * kTileRows * pitch_,
            pitch_};
  }

  [[nodiscard]] bool is_native(const Plane& plane) const {
    return cpu::is_native<T>(plane, channels_);
  }

  [[nodiscard]] bool writes_in_place() const {
    return is_native(shape_.out) && plan_.epilogue.is_plain();
  }

  [[nodiscard]] int packed_axis() const { return channels_ > 1 ? 1 : 0; }

  // The outputs of that many planes, and what lies between them.
  [[nodiscard]] i64 packed_columns(i64 planes) const {
    return (planes - 1) * packing_.columns + columns_;
  }

  void pack_planes() {
    const StridedLoop& loop = shape_.loop;
    const int axis = packed_axis();
    const i64 bytes = (columns_ + halo_) * i64{sizeof(T)};
    if (axis >= loop.ndim || loop.strides[axis][2] != 0 || bytes > tuning::kPackedRowBytes ||
        !first_.is_one_piece()) {
      return;
    }
    packing_ = {std::min(tuning::kFilterStagedTileBytes / 2 / bytes, loop.shape[axis]),
                columns_ + halo_, loop.strides[axis][0], loop.strides[axis][1]};
  }

  // Aligns the blocks of long rows with the output's cache lines, at the cost of one more block.
  void align_to_output() {
    const Plane& out = shape_.out;
    const i64 row_bytes = columns_ * i64{sizeof(T)};
    if (row_bytes < tuning::kStreamedRunBytes || out.row_step % (kLine * i64{sizeof(T)}) != 0)
      return;
    const i64 past_line = reinterpret_cast<std::uintptr_t>(plan_.out.as()) / sizeof(T) % kLine;
    const i64 to_line = (kLine - past_line) % kLine;
    lead_ = round_up(to_line, kBlockColumns<T>) - to_line;
    const i64 planes = shape_.loop.count / channels_;
    const Address middle = plan_.out + (offsets_at(&shape_.loop, planes / 2 * channels_).of[1] +
                                        out.rows / 2 * out.row_step);
    streams_ = is_worth_streaming(middle.as(), row_bytes, planes * out.rows);
  }

  [[nodiscard]] i64 summed_columns(i64 wanted) const {
    constexpr i64 kLanes = Vec<T>::kLanes;
    if (!first_.is_one_piece() || first_.rows == 1 || first_.columns == 1)
      return round_up(wanted, kBlockColumns<T>);
    return round_up(std::max(wanted, kLeastBlockVectors * kLanes), kLanes);
  }

  void make_tile(const Offsets& at, const Box& tile) const {
    const i64 rows = shape_.filter_rows == 1 ? tile.rows : round_up(tile.rows, kBlockRows);
    const i64 columns = summed_columns((packing_.planes - 1) * packing_.columns + tile.columns);
    const Plane& out = shape_.out;
    const i64 step = out.column_step / channels_;
    const bool in_place =
        writes_in_place() && packing_.planes == 1 && rows == tile.rows && columns == tile.columns;

    // A filter of one piece is staged, summed and stored a few rows at a time, to stay in L1.
    const i64 height = !first_.is_one_piece() ? rows
                       : has_short_rows()     ? kTileRows
                       : first_.columns == 1  ? kTallestRows
                                              : kBlockRows;
    TileWindow<T> window(shape_, reader_, channels_, reads_in_place_, plan_.image.as() + at.of[0],
                         {tile.row - shape_.top, tile.column - left_, rows + shape_.filter_rows - 1,
                          columns + halo_, tile.layer - shape_.depth.before},
                         packing_, buffer(kWindow));
    for (i64 y = 0; y < rows; y += height) {
      const auto pixels = [&](const Box& box) {
        return window.read({y + box.row, box.column, box.rows, box.columns, box.layer},
                           window_rows());
      };
      const Address corner = plan_.out + (at.of[1] + tile.layer * shape_.depth.out_step +
                                          (tile.row + y) * out.row_step + tile.column * step);
      const bool streams =
          streams_ && reinterpret_cast<std::uintptr_t>(corner.as()) % sizeof(Vec<T>) == 0;
      const Grid<T> result =
          in_place ? Grid<T>{corner.as<T>(), out.row_step / i64{sizeof(T)}, true, streams}
                   : buffer(kResult);
      const i64 some = std::min(height, rows - y);
      sum_rows(pixels, result, some, columns);
      for (i64 row = 0; !in_place && row < std::min(some, tile.rows - y); ++row) {
        std::byte* to = corner.as() + row * out.row_step;
        prefetch_run<1>(to + height * out.row_step, step, tile.columns);
        for (i64 k = 0; k < packing_.planes; ++k) {
          write_sums(plan_, result.at(row, k * packing_.columns), tile.columns,
                     to + k * packing_.out_step, step);
        }
      }
    }
  }

  template <class Pixels>
  void sum_rows(const Pixels& pixels, Grid<T> result, i64 rows, i64 columns) const {
    if (!is_separable_) return sum(first_, pixels, result, rows, columns, header_[kRestore]);
    const Grid<T> sums = buffer(kColumnSums);
    sum(first_, pixels, sums, rows, columns + halo_, 1);
    const Filter<T> second(header_ + kFirstTap + padded_taps(first_.rows), 1, shape_.filter_columns,
                           header_ + kRowRule);
    const auto summed = [&](const Box& box) {
      return Grid<const T>{sums.at(0, skipped_ + box.column), pitch_};
    };
    sum(second, summed, result, rows, columns, header_[kRestore]);
  }

  // Calls visit(piece, box) for each piece of a filter. `box` is the pixels that the piece reads
  // for `rows` x `columns` outputs, relative to the first pixel of the first output.
  template <class Visit>
  void each_piece(const Filter<T>& filter, i64 rows, i64 columns, const Visit& visit) const {
    for (i64 layer = 0; layer < filter.layers; ++layer) {
      for (i64 i = 0; i < filter.rows; i += filter.piece_rows) {
        for (i64 j = 0; j < filter.columns; j += filter.piece_columns) {
          const Piece<T> piece = {
              {filter.weights.at(layer * filter.rows + i, j), filter.weights.pitch},
              std::min(filter.piece_rows, filter.rows - i),
              std::min(filter.piece_columns, filter.columns - j),
              channels_,
              1};
          visit(piece, Box{i, j * channels_, rows + piece.rows - 1,
                           columns + (piece.columns - 1) * channels_, layer});
        }
      }
    }
  }

  // pixels(box) returns a grid of the pixels in a box.
  template <class Pixels>
  void sum(const Filter<T>& filter, const Pixels& pixels, Grid<T> result, i64 rows, i64 columns,
           T scale) const {
    if (filter.rule.zone == 0) return sum_pieces(filter, pixels, result, rows, columns, scale);
    const Grid<T> sums = scale == 1 && !result.streams ? result : buffer(kUnscaled);
    sum_pieces(filter, pixels, sums, rows, columns, 1);

    FlatKeeper<T> keeper(filter.rule, sums, result, scale, buffer(kPiece), buffer(kLost));
    const i64 weights_row = filter.rule.anchor / filter.columns;
    const i64 layer = filter.layers > 1 ? weights_row / filter.rows : 0;
    const i64 i = weights_row - layer * filter.rows;
    const i64 j = filter.rule.anchor % filter.columns * channels_;
    if (filter.is_one_piece()) {
      // The filter's pixels are already staged, and the anchors are among them.
      each_piece(filter, rows, columns, [&](const Piece<T>&, const Box& box) {
        const Grid<const T> window = pixels(box);
        keeper.write({window.at(i, j), window.pitch}, rows, columns);
      });
    } else {
      keeper.write(pixels({i, j, rows, columns, layer}), rows, columns);
    }
    each_piece(filter, rows, columns, [&](const Piece<T>& piece, const Box& box) {
      if (keeper.has_searches()) keeper.search(pixels(box), piece);
    });
    keeper.finish();
  }

  template <class Pixels>
  void sum_pieces(const Filter<T>& filter, const Pixels& pixels, Grid<T> result, i64 rows,
                  i64 columns, T scale) const {
    const i64 pieces = filter.is_one_piece()
                           ? 1
                           : filter.layers * ceil_div(filter.rows, filter.piece_rows) *
                                 ceil_div(filter.columns, filter.piece_columns);
    // The layers of a small volume are few enough terms for one plain sum.
    const bool is_plain = filter.layers * filter.rows * filter.columns <= kPlainTerms &&
                          pieces == filter.layers && filter.rows > 1 && filter.columns > 1;
    i64 done = 0;
    each_piece(filter, rows, columns, [&](Piece<T> piece, const Box& box) {
      piece.scale = done + 1 == pieces && (is_plain || done == 0) ? scale : 1;
      piece.continues = is_plain && done > 0;
      // A zero weight must not multiply a NaN or an infinity.
      const auto kernel =
          header_[kHasZeros] != 0 ? kernel_for<true>(piece, rows) : kernel_for<false>(piece, rows);
      kernel(pixels(box), piece, done == 0 || is_plain ? result : buffer(kPiece), rows, columns);
      if (++done == 1 || is_plain) return;
      merge_piece(result, rows, columns, done == 2, done == pieces ? scale : 1);
      context_.poll();
    });
  }

  void merge_piece(Grid<T> result, i64 rows, i64 columns, bool is_second, T scale) const {
    using V = Vec<T>;
    const Grid<T> piece = buffer(kPiece);
    const Grid<T> lost = buffer(kLost);
    for (i64 y = 0; y < rows; ++y) {
      for (i64 x = 0; x < columns; x += V::kLanes) {
        V total = V::load(result.at(y, x));
        V partial = V::load(piece.at(y, x)) + (is_second ? V(0) : V::load(lost.at(y, x)));
        add_compensated(&total, &partial);
        (total * V(scale)).store(result.at(y, x));
        partial.store(lost.at(y, x));
      }
    }
  }

  const FilterPlan& plan_;
  const FilterShape& shape_;
  std::span<const std::uint8_t> only_;
  Context& context_;
  const T* header_;
  bool is_separable_;
  i64 channels_;
  i64 columns_;
  PixelReader<T> reader_;
  Filter<T> first_;  // the filter, or a separable filter's column
  i64 left_;         // how many columns a tile's pixels start before its outputs
  i64 halo_;         // how many more columns of pixels than of outputs a tile has
  i64 skipped_ = 0;  // the leading columns that are read only for alignment
  i64 lead_ = 0;     // how many columns the grid of blocks starts before the outputs
  bool reads_in_place_ = false;
  bool streams_ = false;
  Packing packing_;
  i64 tile_rows_ = kTileRows;  // more only if the other buffers take a few rows at a time
  i64 inner_begin_ = 0;
  i64 inner_end_ = 0;
  i64 tile_columns_ = 0;
  i64 pitch_ = 0;
};

// Only planes that share a filter can be packed. If tiny planes have a filter for each channel,
// this makes their batch the loop's innermost axis.
void turn_loop_for_packing(FilterPlan& plan) {
  StridedLoop& loop = plan.shape.loop;
  const i64 row_bytes = plan.shape.out.columns * size_of(plan.real);
  if (loop.ndim < 2 || loop.strides[0][2] == 0 || loop.strides[1][2] != 0 ||
      row_bytes > kLeastBlockVectors * i64{sizeof(Vec<float>)} / 2) {
    return;
  }
  std::swap(loop.shape[0], loop.shape[1]);
  std::swap(loop.strides[0], loop.strides[1]);
}

void run_filter(FilterPlan plan, std::span<const std::uint8_t> only, Context& context) {
  if (only.empty()) turn_loop_for_packing(plan);
  visit_real(plan.real, [&]<class T>(T) { Correlation<T>(plan, only, context).run(); });
}

}  // namespace hl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hl::cpu {

HWY_EXPORT(run_filter);

void CpuBackend::filter(const FilterPlan& plan, Context& context) {
  if (plan.method != HL_METHOD_FFT) return HWY_DYNAMIC_DISPATCH(run_filter)(plan, {}, context);
  const std::vector<std::uint8_t> abandoned = transform(plan, {}, *this, context);
  if (std::ranges::count(abandoned, 1) == 0) return;
  FilterPlan fallback = plan.fallback_plan();
  if (fallback.method != HL_METHOD_FFT)
    return HWY_DYNAMIC_DISPATCH(run_filter)(fallback, abandoned, context);
  const float* narrow = plan.weights.as<float>();
  std::vector<double> weights(narrow, narrow + plan.filters * plan.prepared_weights());
  fallback.weights = {weights.data()};
  transform(fallback, abandoned, *this, context);
}

}  // namespace hl::cpu
#endif
