// The kernel of a reduction. A subgroup of threads takes one segment of one output's terms, four at
// a time each, and then combines its totals. Unless the terms lie along memory, a subgroup is one
// thread.
#include <bit>

#include "backends/gpu/expr/layout.hpp"
#include "core/recent.hpp"

namespace hl::gpu {
namespace {

using namespace expr;

constexpr int kLanes = 4;
constexpr int kMostCopiedCost = 400;
constexpr i64 kLargestSubgroup = 32;

// They are followed by the length of each axis but the last.
enum { kAllThreads, kLogSubgroup, kSegment, kLength, kCommonWords };

class Writer {
 public:
  Writer(const ReducePlan& plan, const Layout& layout, hl_dtype index, Printer& printer)
      : plan_(plan),
        layout_(layout),
        index_(index),
        printer_(printer),
        graph_(printer.graph),
        at_(plan.ndim()) {}

  void write() {
    const Value thread = cast(graph_.add({kThread, HL_I64}), index_);
    const Value subgroup = graph_.whole(index_, 1) << word(kLogSubgroup);
    const Value member = thread & (subgroup - 1);
    Value segment = minimum(thread, word(kAllThreads) - 1) >> word(kLogSubgroup);
    for (int axis = plan_.ndim() - 2; axis >= 0; --axis)
      at_[axis] = take_remainder(segment, word(kCommonWords + axis));
    const Value first = segment * word(kSegment);
    const Value end = minimum(first + word(kSegment), word(kLength));
    at_.back() = segment;
    printer_.compute(at_);
    printer_.compute(std::array{end});

    const hl_dtype real = machine_type(plan_.program.graph[plan_.program.graph.results[0]].dtype);
    for (const int reduction : plan_.program.reductions)
      totals_.push_back(printer_.variable(graph_.constant(real, identity_of(reduction))));
    const Value term = printer_.variable(first + member * layout_.lanes);
    printer_.loop(term < end, [&] {
      repeat_with(with_terms(term, end), term, term + subgroup * layout_.lanes);
    });
    if (plan_.is_along_memory) combine_members(cast(subgroup, HL_I32));
    layout_.store(printer_, plan_.inputs, at_, totals_, std::ssize(totals_),
                  (thread < word(kAllThreads)) & equal(member, 0));
  }

 private:
  [[nodiscard]] Value word(int number) const { return layout_.own_word(graph_, number, index_); }

  void repeat_with(std::vector<Value> values, Value counter, Value next) {
    std::vector<Value> variables = totals_;
    variables.push_back(counter);
    values.push_back(next);
    printer_.assign(variables, values);
  }

  [[nodiscard]] Value read(const Node& input, Value term, int lane, Value end) const {
    std::vector<Value> at = at_;
    at.back() =
        layout_.arrays[input.index].pitch > 0 || lane == 0 ? term : minimum(term + lane, end - 1);
    return layout_.load(input.index, at, lane, input.bits, input.dtype);
  }

  // The totals, once the thread's next terms are in them.
  std::vector<Value> with_terms(Value term, Value end) {
    const Instances instances(plan_.program);
    for (int lane = 0; lane < layout_.lanes; ++lane) {
      for (const Node& input : instances.inputs()) {
        if (input.index != kTotals) printer_.compute(std::array{read(input, term, lane, end)});
      }
    }
    std::vector<Value> totals = totals_;
    for (int lane = 0; lane < layout_.lanes; ++lane) {
      const std::vector<Value> next = instances.make(graph_, [&](const Node& leaf) {
        if (leaf.op == HL_OP_PARAMETER) return layout_.parameter(graph_, leaf);
        return leaf.index == kTotals ? totals[leaf.bits] : read(leaf, term, lane, end);
      });
      const bool may_be_past = lane > 0 && plan_.length % layout_.lanes != 0;
      for (std::size_t k = 0; k < totals.size(); ++k)
        totals[k] = may_be_past ? where(term + lane < end, next[k], totals[k]) : next[k];
    }
    return totals;
  }

  void combine_members(Value subgroup) {
    const Value distance = printer_.variable(subgroup >> 1);
    printer_.loop(distance > 0, [&] {
      std::vector<Value> combined;
      for (std::size_t k = 0; k < totals_.size(); ++k) {
        const Value theirs = apply(kExchange, totals_[k], distance);
        combined.push_back(apply(combiner_of(plan_.program.reductions[k]), totals_[k], theirs));
      }
      repeat_with(combined, distance, distance >> 1);
    });
  }

  const ReducePlan& plan_;
  const Layout& layout_;
  hl_dtype index_;
  Printer& printer_;
  Graph& graph_;
  std::vector<Value> at_;  // the output's index
  std::vector<Value> totals_;
};

}  // namespace

GeneratedLaunch launch_for(const ReducePlan& plan, const IsAligned& is_aligned) {
  const int lanes = kLanes * plan.program.cost <= kMostCopiedCost ? kLanes : 1;
  const bool is_whole = plan.length % lanes == 0;
  const i64 terms = std::min(plan.length, plan.segment);
  // A thread takes at least 16 terms where it can, which spreads the cost of finding its output.
  const auto wanted = static_cast<std::uint64_t>(
      plan.is_along_memory ? std::min(ceil_div(terms, 16), kLargestSubgroup) : 1);
  const int log_subgroup = std::countr_zero(std::bit_ceil(wanted));
  std::vector<i64> words = {count_of(plan.shape()) << log_subgroup, log_subgroup, plan.segment,
                            plan.length};
  words.insert(words.end(), plan.shape().begin(), plan.shape().end() - 1);

  Layout layout(plan, lanes, is_whole, static_cast<int>(words.size()), is_aligned);
  layout.arrays.back().pitch = 0;
  const hl_dtype index = index_type(std::max(words[kAllThreads], plan.length));
  GeneratedLaunch launch = layout.launch(plan, words);
  add_all_to_key(launch.key, plan.program.reductions);
  add_to_key(launch.key, index, is_whole, plan.is_along_memory);
  launch.groups = ceil_div(words[kAllThreads], kGeneratedThreads);
  launch.thread_operations =
      100 + static_cast<double>((terms >> log_subgroup) * (plan.program.cost + 40));
  launch.write = [&plan, layout = std::move(layout), index](Printer& printer) {
    Writer(plan, layout, index, printer).write();
  };
  return launch;
}

}  // namespace hl::gpu
