#include "ops/distance/formula_metric.hpp"

#include "backends/evaluation.hpp"
#include "backends/gpu/grid.hpp"
#include "core/recent.hpp"

namespace hl {
namespace {

std::vector<View> arrays_beside(const View& x, const View& y, const UserMetric& user) {
  std::vector<View> arrays = {x, y};
  for (const View& array : user.arrays) arrays.push_back(with_leading_axes(array, x.ndim));
  return arrays;
}

}  // namespace

FormulaMetric::FormulaMetric(const hl_formula* given, Metric metric, const Argument& x,
                             const Argument& y, hl_dtype real)
    : metric_(metric), lengths_(2, x.last_extent()) {
  if (given == nullptr) {
    if (metric == metric_haversine && lengths_[0] != 2) {
      fail(HL_ERROR_VALUE, "haversine needs rows of a latitude and a longitude, in radians, but ",
           x.name, " has shape ", text_of(x.shape()));
    }
    parameters_ = {same_bits<i64>(static_cast<double>(lengths_[0]))};
    add_to_key(key_, metric);
  } else {
    const GivenFormula& formula = given_.emplace(given, std::vector{&x, &y});
    for (const int row : {0, 1}) {
      if (formula.source.readings[row].op == HL_OP_INPUT)
        fail(HL_ERROR_VALUE, "a metric's formula must read its rows as vectors");
    }
    while (lengths_.size() < formula.arrays.size())
      lengths_.push_back(formula.whole_length(lengths_.size()));
    parameters_ = formula.source.parameters;
    key_ = formula.source.key();
    add_all_to_key(key_, lengths_);
  }
  forms_ = forms_for(real);
}

std::span<const Argument> FormulaMetric::arrays() const {
  return given_ ? std::span<const Argument>(given_->further) : std::span<const Argument>();
}

bool FormulaMetric::needs_float64() const {
  return std::ranges::any_of(parameters_, [](i64 bits) {
    const auto number = same_bits<double>(bits);
    return std::isnormal(number) && !std::isnormal(static_cast<float>(number));
  });
}

std::shared_ptr<const expr::Metric> FormulaMetric::forms_for(hl_dtype real) const {
  return recent<expr::Metric>().find(key_ + static_cast<char>(real), [&] {
    expr::Graph graph =
        given_ ? expr::unroll(given_->source, lengths_, expr::Rows{lengths_[0], real}).graph
               : expr::graph_of(metric_, real);
    return std::make_shared<const expr::Metric>(std::move(graph), static_cast<int>(lengths_.size()),
                                                real);
  });
}

UserMetric FormulaMetric::on_device(hl_dtype real, Call& call) const {
  UserMetric user = {real == forms_->real ? forms_ : forms_for(real), parameters_, {}};
  for (const Argument& array : arrays()) {
    const View copy = copy_of(array, real, call.device(), call.context());
    user.arrays.push_back(View::dense(std::array{copy.count()}, real, copy.device, copy.address));
  }
  return user;
}

i64 FormulaMetric::cells_of(int array) const {
  const bool is_row = lengths_[array] == lengths_[0] && (array < 2 || given_->is_vector(array));
  return is_row ? -1 : lengths_[array];
}

i64 prepared_length(const expr::TiledMetric& tiled, i64 features) {
  if (tiled.width == 1 && tiled.channel_stages.empty()) return 0;
  return round_up(std::max<i64>(features * tiled.width + tiled.scalars, 1),
                  kPackBytes / size_of(HL_F32));
}

void prepare_rows(const UserMetric& user, const View& rows, const View& prepared, Call& call) {
  const expr::TiledMetric& tiled = *user.forms->tiled;
  const int last = rows.ndim - 1;
  const i64 features = rows.last_extent();
  const i64 size = size_of(prepared.dtype);
  const std::vector<View> arrays = arrays_beside(rows, rows, user);
  const auto run = [&](std::span<const expr::Stage> stages, const View& out) {
    if (stages.empty() || out.count() == 0) return;
    Evaluator{call.backend(), call.context(), user.parameters}.run(
        stages, rows.shape().first(last), features, arrays, out, prepared.dtype);
  };
  run(tiled.channel_stages,
      prepared.sliced(last, 0, tiled.width).with_axis(last, features, tiled.width * size));
  run(tiled.scalar_stages, prepared.sliced(last, features * tiled.width, tiled.scalars));
}

}  // namespace hl
