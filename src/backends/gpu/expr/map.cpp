// The kernel of a map or a stencil. It has no loop. A thread takes a pack of neighbours along the
// last axis, so that its loads are as wide as they can be, and repeats that a few times along one
// axis. In a stencil those outputs share most of their windows, and the graph loads each pixel
// once.
#include "backends/gpu/expr/layout.hpp"
#include "backends/gpu/grid.hpp"
#include "core/recent.hpp"

namespace hl::gpu {
namespace {

using namespace expr;

constexpr int kMostRepeats = 4;
// A thread's copies of the program take about this many instructions at most, to bound the time
// that compiling takes. Their loads all come first, if that leaves enough registers.
constexpr int kMostCopiedCost = 640;
constexpr std::size_t kMostEarlyLoads = 40;
constexpr i64 kLeastSpreadLength = 256;

// The words of each axis, which follow those for all. Beyond its ends, index i of a window's axis
// is that of kBelow or kAbove plus kSlope times i.
enum { kAllThreads, kCval, kSlope, kCommonWords };
enum { kLength, kThreads, kImageLength, kBelow, kAbove };

struct Shaping {
  int repeats = 1;
  int repeated_axis = 0;
  hl_dtype index;
};

int words_for_axis(const MapPlan& plan) {
  return plan.window != nullptr ? kAbove + 1 : kThreads + 1;
}

class Writer {
 public:
  Writer(const MapPlan& plan, const Layout& layout, Shaping shaping, Printer& printer)
      : plan_(plan),
        layout_(layout),
        shaping_(shaping),
        printer_(printer),
        graph_(printer.graph),
        last_(plan.ndim() - 1),
        instances_(plan.program),
        firsts_(plan.ndim()) {}

  void write() {
    const Value thread = cast(graph_.add({kThread, HL_I64}), shaping_.index);
    const Value threads = layout_.own_word(graph_, kAllThreads, shaping_.index);
    Value rest = minimum(thread, threads - 1);
    for (int axis = last_; axis >= 0; --axis) {
      firsts_[axis] = axis > 0 ? take_remainder(rest, word(axis, kThreads)) : rest;
      firsts_[axis] = firsts_[axis] * (axis == last_                    ? layout_.lanes
                                       : axis == shaping_.repeated_axis ? shaping_.repeats
                                                                        : 1);
    }
    std::vector<std::vector<Value>> results(shaping_.repeats);
    if (instances_.inputs().size() <= kMostEarlyLoads) {
      for_each_output([&](int repeat, int lane) {
        for (const Node& input : instances_.inputs())
          printer_.compute(std::array{read(input, repeat, lane)});
      });
    }
    for_each_output([&](int repeat, int lane) {
      const std::vector<Value> own = instances_.make(graph_, [&](const Node& leaf) {
        return leaf.op == HL_OP_PARAMETER ? layout_.parameter(graph_, leaf)
                                          : read(leaf, repeat, lane);
      });
      printer_.compute(own);
      results[repeat].insert(results[repeat].end(), own.begin(), own.end());
    });
    for (int repeat = 0; repeat < shaping_.repeats; ++repeat) {
      const Value is_inside = repeated(repeat) < word(shaping_.repeated_axis, kLength);
      store(repeat, results[repeat],
            repeat > 0 ? (thread < threads) & is_inside : thread < threads);
    }
  }

 private:
  void for_each_output(const std::function<void(int, int)>& visit) const {
    for (int copy = 0; copy < shaping_.repeats * layout_.lanes; ++copy)
      visit(copy / layout_.lanes, copy % layout_.lanes);
  }

  [[nodiscard]] Value word(int axis, int which) const {
    return layout_.own_word(graph_, kCommonWords + axis * words_for_axis(plan_) + which,
                            shaping_.index);
  }

  // Along the last axis the repeats are spread out, so that neighbouring threads stay side by side.
  [[nodiscard]] Value repeated(int repeat) const {
    const Value first = firsts_[shaping_.repeated_axis];
    return shaping_.repeated_axis == last_ ? first + word(last_, kThreads) * repeat
                                           : first + repeat;
  }

  // A repeat past the end is moved back to it.
  [[nodiscard]] std::vector<Value> position_of(int repeat) const {
    std::vector<Value> at = firsts_;
    const int axis = shaping_.repeated_axis;
    if (repeat > 0) at[axis] = minimum(repeated(repeat), word(axis, kLength) - 1);
    return at;
  }

  [[nodiscard]] Value read(const Node& input, int repeat, int lane) const {
    if (input.index == 0 && plan_.window != nullptr) return read_neighbour(input, repeat, lane);
    std::vector<Value> at = position_of(repeat);
    if (layout_.arrays[input.index].pitch == 0) at[last_] = at[last_] + lane;
    return layout_.load(input.index, at, lane, input.bits, input.dtype);
  }

  [[nodiscard]] Value read_neighbour(const Node& input, int repeat, int lane) const {
    const Neighbours& window = *plan_.window;
    const bool is_spread = shaping_.repeated_axis == last_;
    std::vector<Value> at = is_spread ? position_of(repeat) : firsts_;
    Value is_inside = graph_.constant(HL_BOOL, 1);
    for (int axis = 0; axis <= last_; ++axis) {
      const i64 own = axis == last_ ? lane : axis == shaping_.repeated_axis ? repeat : 0;
      const i64 shift = own + window.tap_of(input.bits, axis) - window.before[axis];
      const bool is_in_run = shift >= 0 && shift < (axis == last_ ? layout_.lanes : 1);
      if (axis == last_)
        lane = is_in_run && layout_.arrays[0].pitch > 0 ? static_cast<int>(shift) : -1;
      if (axis < last_ || lane < 0) at[axis] = at[axis] + static_cast<double>(shift);
      if (is_in_run) continue;
      const Value final = word(axis, kImageLength) - 1;
      const Value is_beyond = shift < 0 ? at[axis] < 0 : final < at[axis];
      const Value image = word(axis, shift < 0 ? kBelow : kAbove) +
                          layout_.own_word(graph_, kSlope, shaping_.index) * at[axis];
      at[axis] = where(is_beyond, minimum(maximum(image, 0), final), at[axis]);
      is_inside = is_inside & ~is_beyond;
    }
    const Value pixel = layout_.load(0, at, lane, 0, input.dtype);
    if (window.border != HL_BORDER_CONSTANT) return pixel;
    return where(is_inside, pixel, layout_.own_word(graph_, kCval, input.dtype));
  }

  // `results` has those of each lane in turn.
  void store(int repeat, std::span<const Value> results, Value guard) const {
    const std::vector<Target>& targets = plan_.program.targets;
    for (int array = plan_.inputs; array < std::ssize(plan_.arrays); ++array) {
      std::vector<Value> own;
      for (std::size_t k = 0; k < results.size(); ++k) {
        if (plan_.inputs + targets[k % targets.size()].output == array) own.push_back(results[k]);
      }
      layout_.store(printer_, array, position_of(repeat), own, std::ssize(own) / layout_.lanes,
                    guard);
    }
  }

  const MapPlan& plan_;
  const Layout& layout_;
  Shaping shaping_;
  Printer& printer_;
  Graph& graph_;
  int last_;
  Instances instances_;
  std::vector<Value> firsts_;  // the thread's first index on each axis
};

int cost_of_copy(const MapPlan& plan) { return plan.program.cost + plan.program.graph.size() / 2; }

// With the most lanes for which the outputs are in packs.
Layout choose_layout(const MapPlan& plan, const IsAligned& is_aligned) {
  const int words = kCommonWords + plan.ndim() * words_for_axis(plan);
  for (int lanes = most_lanes(plan);; lanes /= 2) {
    if (plan.shape().back() % lanes != 0) continue;
    Layout layout(plan, lanes, true, words, is_aligned);
    if (lanes == 1 || std::ranges::count(std::span(layout.arrays).subspan(plan.inputs), 0,
                                         &ArrayLayout::pitch) == 0)
      return layout;
  }
}

Shaping choose_shaping(const MapPlan& plan, int lanes) {
  const int last = plan.ndim() - 1;
  i64 longest = count_of(plan.shape());
  Shaping shaping = {
      lanes == 1 && plan.shape().back() >= kLeastSpreadLength ? kMostRepeats : 1, last, {}};
  for (int axis = 0; plan.window != nullptr && axis <= last; ++axis) {
    longest = std::max(longest, plan.arrays[0].extents[axis]);
    if (axis < last && plan.window->taps[axis] > 1) shaping = {kMostRepeats, axis, {}};
  }
  while (shaping.repeats > 1 && shaping.repeats * lanes * cost_of_copy(plan) > kMostCopiedCost)
    shaping.repeats /= 2;
  shaping.index = index_type(longest);
  return shaping;
}

void add_border_words(int border, i64 length, std::vector<i64>& words) {
  const i64 edge = border == HL_BORDER_REFLECT ? 1 : 0;
  const bool reflects = border == HL_BORDER_REFLECT || border == HL_BORDER_MIRROR;
  const i64 period = border == HL_BORDER_WRAP ? length : 0;
  words[kSlope] = reflects ? -1 : 1;
  words.insert(words.end(),
               {length, reflects ? -edge : period, reflects ? 2 * length - 2 + edge : -period});
}

}  // namespace

int most_lanes(const MapPlan& plan) {
  i64 lanes = kPackBytes;
  for (const View& view : plan.arrays) {
    if (view.strides[plan.ndim() - 1] != 0)
      lanes = std::min(lanes, kPackBytes / size_of(view.dtype));
  }
  while (lanes > 1 && lanes * cost_of_copy(plan) > kMostCopiedCost) lanes /= 2;
  return static_cast<int>(lanes);
}

GeneratedLaunch launch_for(const MapPlan& plan, const IsAligned& is_aligned) {
  Layout layout = choose_layout(plan, is_aligned);
  const Shaping shaping = choose_shaping(plan, layout.lanes);
  const Neighbours* window = plan.window;
  std::vector<i64> words = {1, 0, 0};
  for (int axis = 0; axis < plan.ndim(); ++axis) {
    const i64 length = plan.shape()[axis];
    const i64 threads = ceil_div(length, i64{axis == plan.ndim() - 1 ? layout.lanes : 1} *
                                             (axis == shaping.repeated_axis ? shaping.repeats : 1));
    words[kAllThreads] *= threads;
    words.insert(words.end(), {length, threads});
    if (window != nullptr) add_border_words(window->border, plan.arrays[0].extents[axis], words);
  }
  for (const Node& node : plan.program.graph.nodes()) {
    if (window != nullptr && node.op == HL_OP_INPUT && node.index == 0)
      words[kCval] = word_of(node.dtype, same_bits<i64>(window->cval));
  }
  GeneratedLaunch launch = layout.launch(plan, words);
  add_to_key(launch.key, shaping);
  if (window != nullptr)
    add_to_key(launch.key, window->taps, window->before, window->cell_steps,
               window->border == HL_BORDER_CONSTANT);
  launch.groups = ceil_div(words[kAllThreads], kGeneratedThreads);
  launch.thread_operations =
      100 + static_cast<double>(shaping.repeats * layout.lanes * cost_of_copy(plan));
  launch.write = [&plan, layout = std::move(layout), shaping](Printer& printer) {
    Writer(plan, layout, shaping, printer).write();
  };
  return launch;
}

}  // namespace hl::gpu
