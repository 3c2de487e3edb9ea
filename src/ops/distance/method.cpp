#include "ops/distance/method.hpp"

#include "runtime/devices.hpp"

namespace hl {
namespace {

// With fewer rows than this on one side, tiles would be mostly padding.
constexpr i64 kFewRows = 5;
// On the CPU, padding costs less than going pair by pair through rows as short as this.
constexpr i64 kShortRow = 16;
// Pairs that make too few tiles to fill a device. Going pair by pair can split their rows.
constexpr i64 kFewGpuPairs = 65536;
constexpr i64 kFewCpuPairs = 256;

// The error bound of tensor cores' sums holds up to the last of these. With fewer rows or
// features, splitting the rows takes longer than it saves.
constexpr i64 kLeastProductRows = 512;
constexpr i64 kLeastProductFeatures = 32;
constexpr double kLeastProductTerms = 0x1p30;
constexpr i64 kMostProductFeatures = 1536;
// The CPU's centred rows need as many rows and features, but fewer terms.
constexpr double kLeastCentredTerms = 0x1p26;

// A tree visits about 2.3 times as many rows for each further feature.
constexpr double kTreeRows = 200;
constexpr double kTreeGrowth = 2.3;
// A screen's margins grow with the features, and its ranking with the square of k.
constexpr i64 kMostScreenFeatures = 4096;
constexpr i64 kMostShortcutNeighbours = 1024;

// What it takes to repay a shortcut.
struct BreakEven {
  i64 tree_queries;
  double tree_pairs;
  i64 screen_queries;
  i64 screen_features;
  double screen_terms;  // pairs times features
};
constexpr BreakEven kOnCpu = {512, 0, 8, 16, 0x1p21};
constexpr BreakEven kOnGpu = {4096, 1e9, kFewRows, 5, 4e9};
// A GPU's tile costs the same for up to this many queries.
constexpr i64 kGpuTileRows = 128;

// Chooses the engine for every row of x against every row of y.
bool choose_tiles(Extents extents, const MetricRequest& metric, Call& call) {
  const i64 features = extents.features;
  const bool is_cpu = !info_of(call.device()).is_gpu;
  const double pairs = extents.pairs();
  const bool bears_padding = call.device() == kHost && features <= kShortRow &&
                             pairs > kFewCpuPairs && !metric.has_one_pass_form();
  const char* against = nullptr;
  if (features == 0) {
    against = "the rows are empty";
  } else if (metric.formula() == Formula::user_rows) {
    against = "the formula needs several passes over a pair, or more sums than a tile keeps";
  } else if (std::min(extents.x_rows, extents.y_rows) < kFewRows && !bears_padding) {
    against = "one side has too few rows to fill a tile";
  } else if (pairs <=
             static_cast<double>(std::min(features / 4, is_cpu ? kFewCpuPairs : kFewGpuPairs))) {
    against = "a few long rows make too few tiles";
  }
  call.explain_method(against != nullptr ? "rows" : "tiles",
                      against != nullptr ? against : "each row meets many others");
  return against == nullptr;
}

bool is_repaid(Shortcut shortcut, Extents extents, bool has_index, bool is_gpu) {
  const BreakEven& least = is_gpu ? kOnGpu : kOnCpu;
  const i64 queries = extents.x_rows;
  if (shortcut == Shortcut::tree)
    return has_index ? extents.pairs() >= least.tree_pairs / 4
                     : queries >= least.tree_queries && extents.pairs() >= least.tree_pairs;
  const i64 padded =
      is_gpu && queries >= kFewRows ? round_up(queries, kGpuTileRows) : std::max<i64>(queries, 16);
  const double terms =
      Extents{padded, extents.y_rows, 0}.pairs() * static_cast<double>(extents.features + 16);
  return (has_index || queries >= least.screen_queries) &&
         extents.features >= least.screen_features && terms >= least.screen_terms;
}

bool can_screen(Extents extents, const MetricRequest& metric) {
  return (metric.suits(kForProducts) || metric.can_whiten()) &&
         extents.features <= kMostScreenFeatures;
}

}  // namespace

Method choose_for_matrix(Extents extents, const MetricRequest& metric, Call& call) {
  const bool is_tiled = choose_tiles(extents, metric, call);
  const DeviceInfo& device = info_of(call.device());
  const double terms = extents.pairs() * static_cast<double>(extents.features);
  if (!metric.suits(kForProducts) || metric.metric() == metric_neg_inner_product ||
      std::min(extents.x_rows, extents.y_rows) < kLeastProductRows ||
      extents.features < kLeastProductFeatures)
    return {is_tiled};
  if (call.device() == kHost) {
    if (metric.real() != HL_F32 || !metric.suits(kRootWeights | kHasLimits | kCancels) ||
        terms < kLeastCentredTerms)
      return {is_tiled};
    call.explain_method("centred", "the matrix repays a look at where its rows lie");
    return {is_tiled, Shortcut::none, true};
  }
  // For a result on the host, the transfer takes far longer than the tiles do.
  const bool by_products =
      (metric.real() == HL_F32 ? device.has_half_products : device.has_double_products) &&
      !call.gives_to_host() && std::max(extents.x_rows, extents.y_rows) <= kMostShortcutRows &&
      extents.features <= kMostProductFeatures && terms >= kLeastProductTerms;
  if (by_products) call.explain_method("products", "tensor cores repay splitting the rows");
  return {is_tiled, Shortcut::none, by_products};
}

Shortcut shortcut_for(Extents extents, const MetricRequest& metric) {
  if (extents.y_rows < kLeastShortcutRows || extents.y_rows > kMostShortcutRows ||
      extents.features == 0)
    return Shortcut::none;
  if (metric.suits(kForTrees) && extents.features <= kMostTreeFeatures &&
      static_cast<double>(extents.y_rows) >= kTreeRows * std::pow(kTreeGrowth, extents.features)) {
    return Shortcut::tree;
  }
  return can_screen(extents, metric) ? Shortcut::screen : Shortcut::none;
}

Method choose_for_search(Extents extents, i64 k, bool has_index, const MetricRequest& metric,
                         Call& call) {
  const bool is_tiled = choose_tiles(extents, metric, call);
  const bool is_gpu = info_of(call.device()).is_gpu;
  Shortcut shortcut = shortcut_for(extents, metric);
  if (shortcut == Shortcut::none || k > kMostShortcutNeighbours ||
      !SearchPlan::suits_shortcut(extents.y_rows, k))
    return {is_tiled};
  if (shortcut == Shortcut::tree) {
    // A tree gives the distances that the tiles would.
    if (is_repaid(shortcut, extents, has_index, is_gpu) &&
        (is_tiled || (!is_gpu && metric.metric() != metric_minkowski))) {
      call.explain_method("tree", "the rows are many and have few features");
      return {true, shortcut};
    }
    if (has_index || !can_screen(extents, metric)) return {is_tiled};
    shortcut = Shortcut::screen;
  }
  // Without tensor cores, a GPU's screen takes as long for one query as for a whole tile of them.
  const bool screens_few = has_index && (!is_gpu || info_of(call.device()).has_half_products);
  if (!is_repaid(shortcut, extents, has_index, is_gpu) ||
      !(is_tiled || (screens_few && extents.x_rows < kFewRows)))
    return {is_tiled};
  call.explain_method("screen", "products of rounded rows rule most rows out");
  return {is_tiled, shortcut};
}

Cost cost_of_pairs(const MetricRequest& metric, double pairs) {
  Cost cost = {pairs * metric.operations_for_pair(), 0, 1, metric.real()};
  metric.note_kernels(cost);
  return cost;
}

// Before the tiles, the rows are scanned or prepared, by one of the CPU's threads unless there are
// many. No thread has less to do than one tile.
Cost cost_of_matrix(const View& x, const View& y, const MetricRequest& metric, double pairs) {
  constexpr double kForPair = 20;
  constexpr double kMostSerialForRows = 6e6;
  constexpr double kTilePairs = 3072;
  const double for_rows =
      metric.operations_for_value() * static_cast<double>(x.count() + y.count());
  const double each = metric.operations_for_pair() + kForPair;
  Cost cost = {for_rows + pairs * each,
               std::min(for_rows, kMostSerialForRows) + std::min(pairs, kTilePairs) * each, 7,
               metric.real()};
  metric.note_kernels(cost);
  cost.add_to_kernels(cost.launches);
  return cost;
}

// A small search has few tasks. Shortcuts speed a GPU up at least as much as the CPU.
Cost cost_of_search(const View& x, const View& y, const MetricRequest& metric, double queries,
                    i64 k) {
  constexpr double kForNeighbour = 2e4;
  constexpr double kMostSerial = 2.5e7;
  constexpr double kForTreeRow = 6e3;
  constexpr double kForTreeQuery = 200;  // for each of the rows that kTreeRows counts
  const Extents extents = Extents::of(x, y);
  const auto rows = static_cast<double>(extents.y_rows);
  double operations = cost_of_matrix(x, y, metric, queries * rows).operations;
  const Shortcut shortcut = shortcut_for(extents, metric);
  if (shortcut == Shortcut::tree) {
    operations =
        std::min(operations, kForTreeRow * rows + kForTreeQuery * queries * kTreeRows *
                                                      std::pow(kTreeGrowth, extents.features) / 8);
  }
  operations += kForNeighbour * queries * static_cast<double>(k);
  Cost cost = {operations, std::min(operations, kMostSerial), 16,
               shortcut == Shortcut::screen ? HL_F32 : metric.real()};
  metric.note_kernels(cost);
  cost.add_to_kernels(cost.launches, shortcut);
  return cost;
}

}  // namespace hl
