// Any rank of a small footprint, by a selecting network on vectors of neighbouring columns. Each
// pass through the network makes a patch of several rows. The commonest networks are compiled, and
// the rest are interpreted.
#include "backends/cpu/filter/rank/program.hpp"
#include "backends/cpu/filter/rank/tiles-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace hl::cpu::HWY_NAMESPACE {

template <int kNumber>
using Number = std::integral_constant<int, kNumber>;

// These load and store each vector where the network has it, which spares registers.
template <class K, int kSide>
struct Inputs {
  const K* first;
  i64 pitch, channels;
  HWY_INLINE Vec<K> operator[](int input) const {
    return Vec<K>::load(first + input / kSide * pitch + input % kSide * channels);
  }
};

#define HL_NETWORK(number)          \
  template <class real, class Rows> \
  HWY_INLINE void network(Number<number>, const Rows& in, real* out)
#include "built_in_networks.h"
#undef HL_NETWORK

// These two make one patch of rows, `count` columns long.
template <class K, int kNumber>
void run_built_in(const K* pixels, i64 pitch, i64 channels, i64 count, Grid<K> results) {
  constexpr BuiltIn kShape = kBuiltIns[kNumber];
  for (i64 x = 0; x < count; x += Vec<K>::kLanes) {
    Vec<K> outputs[kShape.patch_rows];
    network(Number<kNumber>{}, Inputs<K, kShape.side>{opaque(pixels + x), pitch, channels},
            outputs);
    repeat<kShape.patch_rows>(0, [&](int row) HWY_ATTR { outputs[row].store(results.at(row, x)); });
  }
}

template <class K>
class Interpreter {
  using V = Vec<K>;
  static constexpr i64 kBlock = RankTiles<K>::kBlock;

 public:
  Interpreter(const Program& program, const RankTiles<K>& tiles, const Keys<K>& window)
      : program_(program), slots_(program.slots) {
    const i64 columns = tiles.shape.filter_columns;
    const i64 rows = tiles.shape.filter_rows + program.rows - 1;
    const auto operand = [&](int place) -> Operand {
      if (place >= 0) return {0, static_cast<int>(place * kBlock)};
      const i64 input = Program::input_at(place), line = input / columns;
      return {1, static_cast<int>(
                     window.at(line / rows, line % rows, input % columns * tiles.channels) -
                     window.first)};
    };
    steps_.reserve(program.exchanges.size());
    for (const Program::Exchange& it : program.exchanges)
      steps_.push_back(
          {operand(it.a), operand(it.b), operand(it.low).offset, operand(it.high).offset});
  }

  void run(const K* pixels, i64 count, Grid<K> results) {
    K* const slots = slots_.front().keys;
    for (i64 x = 0; x < count; x += kBlock) {
      const K* const origins[] = {slots, pixels + x};
      for (const Step step : steps_) {
        const K *a = origins[step.a.is_input] + step.a.offset,
                *b = origins[step.b.is_input] + step.b.offset;
        repeat<kKeyVectors>(0, [&](int v) HWY_ATTR {
          const V first = V::load(a + v * V::kLanes), second = V::load(b + v * V::kLanes);
          min(first, second).store(slots + step.low + v * V::kLanes);
          max(first, second).store(slots + step.high + v * V::kLanes);
        });
      }
      for (int row = 0; row < program_.rows; ++row)
        std::memcpy(results.at(row, x), &slots_[program_.outputs[row]], sizeof(Slot));
    }
  }

 private:
  struct Operand {
    int is_input : 2;
    int offset : 30;
  };
  struct Step {
    Operand a, b;
    int low, high;
  };
  struct alignas(sizeof(V)) Slot {
    K keys[kBlock];
  };

  const Program& program_;
  std::vector<Slot> slots_;
  std::vector<Step> steps_;
};

// `program` is null if there is a built-in network. `results` has room for whole patches.
template <class K>
void select_by_network(const RankTiles<K>& tiles, const Program* program, int built_in,
                       const RankTile& tile, const Keys<K>& window, const Keys<K>& results) {
  const auto each_patch = [&](i64 rows, const auto& make) HWY_ATTR {
    for (i64 layer = 0; layer < tile.size[0]; ++layer) {
      for (i64 row = 0; row < tile.size[1]; row += rows)
        make(window.at(layer, row), Grid<K>{results.at(layer, row), results.pitch});
    }
  };
  if (program != nullptr) {
    Interpreter<K> interpreter(*program, tiles, window);
    return each_patch(program->rows, [&](const K* pixels, Grid<K> to)
                                         HWY_ATTR { interpreter.run(pixels, tile.size[2], to); });
  }
  const auto consider = [&]<int kNumber>(Number<kNumber>) HWY_ATTR {
    constexpr BuiltIn kShape = kBuiltIns[kNumber];
    if constexpr (kShape.kind == BuiltIn::kMedian && kShape.patch_columns == 1) {
      if (kNumber != built_in) return;
      each_patch(kShape.patch_rows, [&](const K* pixels, Grid<K> to) HWY_ATTR {
        run_built_in<K, kNumber>(pixels, window.pitch, tiles.channels, tile.size[2], to);
      });
    }
  };
  [&]<int... kNumbers>(std::integer_sequence<int, kNumbers...>) HWY_ATTR {
    (consider(Number<kNumbers>{}), ...);
  }
  (std::make_integer_sequence<int, kBuiltIns.size()>{});
}

}  // namespace hl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
