#include "formulas/expr/metric.hpp"

#include "formulas/expr/operators.hpp"

namespace hl::expr {
namespace {

// A tile repeats anything this cheap, to save a channel. Its compiler shares most of the repeats.
constexpr int kMostRepeatedCost = 2;
constexpr int kMostScalars = 64;
// A tile has a copy of the last program for each cell of a thread.
constexpr int kMostShortFinish = 40;
constexpr int kMostTiledCost = 2000;

int place_of(int id, std::vector<int>& ids) {
  const auto place = std::ranges::find(ids, id) - ids.begin();
  if (place == std::ssize(ids)) ids.push_back(id);
  return static_cast<int>(place);
}

class Splitter {
 public:
  explicit Splitter(const Metric& metric) : metric_(metric), graph_(metric.graph) {
    for (const int id : ancestors(graph_.nodes(), graph_.results)) {
      if (is_pair_sum(id)) sums_.push_back(id);
    }
  }

  std::optional<TiledMetric> split() {
    std::vector<int> terms, kinds;
    for (const int id : sums_) {
      terms.push_back(graph_[id].args[0]);
      kinds.push_back(graph_[id].op);
    }
    const auto is_sum = [&](int id) { return is_pair_sum(id); };
    if (std::ranges::any_of(ancestors(graph_.nodes(), terms), is_sum)) return std::nullopt;

    TiledMetric tiled = {};
    std::vector<int> channels, scalars;
    const auto is_channel = [&](int id) { return is_of_one_row(id) && !is_repeated(id); };
    tiled.step = program_for(terms, is_channel, channels).reducing(kinds);
    const auto is_known = [&](int id) { return is_of_one_row(id) || is_pair_sum(id); };
    tiled.finish = program_for(graph_.results, is_known, scalars);
    const FormulaInfo& widest = info_of(Formula::user_of_four);
    if (std::ssize(sums_) > widest.sums || std::ssize(channels) > widest.width ||
        scalars.size() > kMostScalars || tiled.step.cost + tiled.finish.cost > kMostTiledCost)
      return std::nullopt;

    if (channels.size() == 3) channels.push_back(channels[0]);
    tiled.width = static_cast<int>(channels.size());
    tiled.scalars = static_cast<int>(scalars.size());
    tiled.formula = formula_for(tiled);
    tiled.key = tiled.step.key + tiled.finish.key + static_cast<char>(tiled.formula);
    if (tiled.width == 1 && scalars.empty() && rows_[channels[0]].op == HL_OP_VECTOR &&
        rows_[channels[0]].index == 0)
      return tiled;
    tiled.channel_stages = stages_for(channels, true);
    tiled.scalar_stages = stages_for(scalars, false);
    return tiled;
  }

 private:
  [[nodiscard]] bool is_of_pair(int id) const {
    return (graph_.traits(id) & kReadsBoth) == kReadsBoth;
  }
  [[nodiscard]] bool is_of_one_row(int id) const {
    return graph_.traits(id) != 0 && !is_of_pair(id);
  }
  [[nodiscard]] bool is_pair_sum(int id) const {
    return is_reduction(graph_[id].op) && is_of_pair(id);
  }

  // Whether a tile computes it from the row's own values.
  [[nodiscard]] bool is_repeated(int id) const {
    const std::array root = {id};
    const auto is_plain = [&](int it) { return graph_.is_vector(it) || graph_.traits(it) == 0; };
    return !is_leaf(graph_[id].op) && (graph_.traits(id) & kReadsOthers) == 0 &&
           cost_of(graph_, root) <= kMostRepeatedCost &&
           std::ranges::all_of(ancestors(graph_.nodes(), root), is_plain);
  }

  // The same function of array 0, whichever row it is of.
  int prepared(int id) {
    const Value value =
        rebuild(graph_, std::array{id}, {}, [&](int it, std::span<const Value> arguments) {
          Node node = graph_[it];
          if ((node.op == HL_OP_INPUT || node.op == HL_OP_VECTOR) && node.index == 1)
            node.index = 0;
          return rows_.add(node, arguments);
        })[0];
    return cast(value, metric_.real).id;
  }

  // Adds what it reads of the prepared rows to `cells`.
  Program program_for(std::span<const int> roots, const Predicate& is_read,
                      std::vector<int>& cells) {
    Graph part;
    part.set_results(rebuild(graph_, roots, is_read, [&](int id, std::span<const Value> arguments) {
      if (!is_read(id)) return part.add(graph_[id], arguments);
      if (is_pair_sum(id)) return part.input(kTotals, place_of(id, sums_), metric_.real);
      const int side = (graph_.traits(id) & kReadsY) != 0 ? 1 : 0;
      return cast(part.input(side, place_of(prepared(id), cells), metric_.real), graph_[id].dtype);
    }));
    return Program(std::move(part));
  }

  [[nodiscard]] Formula formula_for(const TiledMetric& tiled) const {
    if (tiled.width > 1) return tiled.width == 2 ? Formula::user_of_two : Formula::user_of_four;
    const bool is_short = sums_.size() == 1 && tiled.finish.cost <= kMostShortFinish &&
                          tiled.step.cost <= info_of(Formula::user_short).operations;
    return is_short ? Formula::user_short : Formula::user_of_one;
  }

  std::vector<Stage> stages_for(const std::vector<int>& results, bool are_vectors) {
    if (results.empty()) return {};
    rows_.results = results;
    return split_in_stages(rows_, metric_.arrays, metric_.real, are_vectors, false);
  }

  const Metric& metric_;
  const Graph& graph_;
  std::vector<int> sums_;
  Graph rows_;
};

}  // namespace

Metric::Metric(Graph given, int array_count, hl_dtype its_real)
    : graph(std::move(given)),
      arrays(array_count),
      real(its_real),
      together(split_in_stages(graph, arrays, real, false, false)),
      separated(split_in_stages(graph, arrays, real, false, true)),
      tiled(Splitter(*this).split()) {
  if (tiled) {
    operations += tiled->step.cost + tiled->finish.cost / 16;
  } else {
    for (const Stage& stage : together) operations += stage.program.cost + 8;
  }
}

}  // namespace hl::expr
