// The outputs of a patch share most of their pixels. Those that all share are sorted once, and the
// ones that are too low or too high to have the wanted rank are dropped. The patch is then halved,
// and each half merges in the pixels that its own outputs share, until single outputs are left.
// This is the hierarchical tiling of Adams (2021) and Sugy (2025), for any footprint.
#include "formulas/filter/networks/networks.hpp"

#include <algorithm>
#include <array>
#include <climits>
#include <iterator>
#include <numeric>
#include <unordered_map>

namespace hl {
namespace {

using Values = std::vector<int>;

Values without(const Values& all, const Values& some) {
  Values rest;
  std::ranges::set_difference(all, some, std::back_inserter(rest));
  return rest;
}

class Builder {
 public:
  explicit Builder(int inputs) : network_{inputs, {}, {}} {}

  // Batcher's odd-even merge, for any two lengths.
  Values merged(const Values& a, const Values& b) {
    if (a.empty() || b.empty()) return a.empty() ? b : a;
    if (a.size() + b.size() == 2) return {step(false, a[0], b[0]), step(true, a[0], b[0])};
    const Values evens = merged(every_other(a, 0), every_other(b, 0));
    const Values odds = merged(every_other(a, 1), every_other(b, 1));
    Values all = {evens[0]};
    for (std::size_t k = 0; all.size() < a.size() + b.size(); ++k) {
      if (k < odds.size() && k + 1 < evens.size()) {
        all.push_back(step(false, odds[k], evens[k + 1]));
        all.push_back(step(true, odds[k], evens[k + 1]));
      } else {
        all.push_back(k < odds.size() ? odds[k] : evens[k + 1]);
      }
    }
    return all;
  }

  // The network, less the steps that no output needs.
  [[nodiscard]] Network finished(Values outputs) const {
    const int inputs = network_.inputs;
    std::vector<bool> is_needed(inputs + network_.steps.size());
    for (const int value : outputs) is_needed[value] = true;
    for (auto value = std::ssize(is_needed) - 1; value >= inputs; --value) {
      const Network::Step& step = network_.steps[value - inputs];
      if (is_needed[value]) is_needed[step.a] = is_needed[step.b] = true;
    }
    Network network = {inputs, {}, std::move(outputs)};
    Values numbers(is_needed.size());
    std::iota(numbers.begin(), numbers.end(), 0);
    for (int value = inputs; value < std::ssize(is_needed); ++value) {
      if (!is_needed[value]) continue;
      const Network::Step& step = network_.steps[value - inputs];
      numbers[value] = inputs + static_cast<int>(network.steps.size());
      network.steps.push_back({step.is_max, numbers[step.a], numbers[step.b]});
    }
    for (int& value : network.outputs) value = numbers[value];
    return network;
  }

 private:
  static Values every_other(const Values& values, std::size_t first) {
    Values some;
    for (std::size_t k = first; k < values.size(); k += 2) some.push_back(values[k]);
    return some;
  }

  // The minimum and the maximum of two values are made together, and only once.
  int step(bool is_max, int a, int b) {
    const int next = network_.inputs + static_cast<int>(network_.steps.size());
    const auto [found, is_new] =
        minima_.try_emplace(std::int64_t{std::min(a, b)} << 32 | std::max(a, b), next);
    if (is_new) network_.steps.insert(network_.steps.end(), {{false, a, b}, {true, a, b}});
    return found->second + (is_max ? 1 : 0);
  }

  Network network_;
  std::unordered_map<std::int64_t, int> minima_;
};

class Selector {
 public:
  explicit Selector(const PatchShape& shape)
      : shape_(shape),
        rows_(shape.rows + shape.patch_rows - 1),
        columns_(shape.columns + shape.patch_columns - 1),
        builder_(shape.layers * rows_ * columns_),
        outputs_(static_cast<std::size_t>(shape.patch_rows) * shape.patch_columns) {
    for (int cell = 0; cell < std::ssize(shape.footprint); ++cell) {
      const int row = cell / shape.columns;
      if (shape.footprint[cell] != 0)
        taps_.push_back((row / shape.rows * rows_ + row % shape.rows) * columns_ +
                        cell % shape.columns);
    }
  }

  Network network_for(int rank) {
    select({0, 0, shape_.patch_rows, shape_.patch_columns}, {}, {}, rank);
    return builder_.finished(outputs_);
  }

 private:
  struct Part {
    int y, x, rows, columns;
  };
  struct Sorted {
    Values pixels, values;
  };

  [[nodiscard]] Values shared_by(const Part& part) const {
    Values shared;
    for (int cell = 0; cell < part.rows * part.columns; ++cell) {
      Values own = taps_;
      for (int& pixel : own)
        pixel += (part.y + cell / part.columns) * columns_ + part.x + cell % part.columns;
      shared = cell == 0 ? own : without(shared, without(shared, own));
    }
    return shared;
  }

  // Drops the values that cannot have `rank` among themselves and `others` more, and renumbers it.
  static void narrow(Values& sorted, int& rank, std::ptrdiff_t others) {
    if (std::ssize(sorted) > rank) sorted.resize(rank + 1);
    const auto low = std::max<std::ptrdiff_t>(rank - others, 0);
    sorted.erase(sorted.begin(), sorted.begin() + low);
    rank -= static_cast<int>(low);
  }

  // `candidates` are what is left of the pixels `seen`.
  void select(const Part& part, const Values& seen, Values candidates, int rank) {
    const Values shared = shared_by(part);
    const auto unseen = std::ssize(taps_) - std::ssize(shared);
    Values added = sorted(without(shared, seen));
    narrow(added, rank, std::ssize(candidates) + unseen);
    candidates = builder_.merged(candidates, added);
    narrow(candidates, rank, unseen);
    if (part.rows * part.columns == 1) {
      outputs_[part.y * shape_.patch_columns + part.x] = candidates[0];
      return;
    }
    Part first = part, second = part;
    if (part.columns >= part.rows) {
      second.x += first.columns /= 2;
      second.columns -= first.columns;
    } else {
      second.y += first.rows /= 2;
      second.rows -= first.rows;
    }
    select(first, shared, candidates, rank);
    select(second, shared, candidates, rank);
  }

  // Starts from the largest subset that is already sorted.
  Values sorted(const Values& pixels) {
    if (pixels.size() < 2) return pixels;
    Sorted known;
    for (const int pixel : pixels) {
      for (const Sorted& it : sorted_from_[pixel]) {
        if (it.pixels.size() > known.pixels.size() && std::ranges::includes(pixels, it.pixels))
          known = it;
      }
    }
    if (known.pixels.size() == pixels.size()) return known.values;
    if (3 * known.pixels.size() < pixels.size()) {
      known.pixels = half_of(pixels);
      known.values = sorted(known.pixels);
    }
    Values values = builder_.merged(known.values, sorted(without(pixels, known.pixels)));
    sorted_from_[pixels[0]].push_back({pixels, values});
    return values;
  }

  // Cuts between the lines of pixels that other parts of the patch will want whole.
  [[nodiscard]] Values half_of(const Values& pixels) const {
    const auto place = [&](int pixel, int axis) {
      return std::array{pixel / columns_ / rows_, pixel / columns_ % rows_, pixel % columns_}[axis];
    };
    const std::array patch = {1, shape_.patch_rows, shape_.patch_columns};
    int best = 0, middle = 0, least = INT_MAX;
    for (int axis = 0; axis < 3; ++axis) {
      const auto [first, last] =
          std::ranges::minmax(pixels, {}, [&](int pixel) { return place(pixel, axis); });
      const int length = place(last, axis) - place(first, axis) + 1;
      const int cost = length + (patch[axis] > 1 ? 0 : rows_ + columns_);
      if (length == 1 || cost >= least) continue;
      least = cost;
      best = axis;
      middle = place(first, axis) + length / 2;
    }
    Values half;
    std::ranges::copy_if(pixels, std::back_inserter(half),
                         [&](int pixel) { return place(pixel, best) < middle; });
    return half;
  }

  const PatchShape& shape_;
  int rows_, columns_;  // of the inputs
  Builder builder_;
  Values taps_;
  Values outputs_;
  std::unordered_map<int, std::vector<Sorted>> sorted_from_;  // by their first pixel
};

Values sorted_range(Builder& builder, int first, int count) {
  if (count == 1) return {first};
  const Values low = sorted_range(builder, first, count / 2);
  return builder.merged(low, sorted_range(builder, first + count / 2, count - count / 2));
}

}  // namespace

Network selecting_network(const PatchShape& shape, int rank) {
  return Selector(shape).network_for(rank);
}

Network sorting_network(int count) {
  Builder builder(count);
  return builder.finished(sorted_range(builder, 0, count));
}

}  // namespace hl
