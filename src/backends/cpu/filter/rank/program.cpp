#include "backends/cpu/filter/rank/program.hpp"

#include <list>

#include "formulas/filter/networks/networks.hpp"

namespace hl::cpu {
namespace {

constexpr std::size_t kKeptPrograms = 4;

// A value's slot is free once it has been read for the last time, and the one that was freed last,
// which is still in the cache, is taken first.
Program compiled(const Network& network, int rows) {
  const auto& steps = network.steps;
  std::vector<int> readers(network.inputs + steps.size());
  for (const Network::Step& step : steps) ++readers[step.a], ++readers[step.b];
  for (const int value : network.outputs) ++readers[value];
  std::vector<int> places(readers.size()), free;
  for (int input = 0; input < network.inputs; ++input) places[input] = Program::input_at(input);

  Program program = {{}, {}, 1, rows};
  for (std::size_t k = 0; k < steps.size();) {
    const int a = steps[k].a, b = steps[k].b;
    Program::Exchange exchange = {places[a], places[b], 0, 0};
    for (; k < steps.size() && steps[k].a == a && steps[k].b == b; ++k) {
      for (const int value : {a, b}) {
        if (--readers[value] == 0 && value >= network.inputs) free.push_back(places[value]);
      }
      if (free.empty()) free.push_back(program.slots++);
      places[network.inputs + k] = (steps[k].is_max ? exchange.high : exchange.low) = free.back();
      free.pop_back();
    }
    program.exchanges.push_back(exchange);
  }
  for (const int value : network.outputs) program.outputs.push_back(places[value]);
  return program;
}

}  // namespace

std::shared_ptr<const Program> program_for(const RankPlan& plan, int rows) {
  struct Kept {
    Triple taps;
    i64 rank;
    std::vector<std::uint8_t> footprint;
    std::shared_ptr<const Program> program;
  };
  thread_local std::list<Kept> kept;
  const Triple taps = taps_of(plan.shape);
  for (const Kept& it : kept) {
    if (it.taps == taps && it.rank == plan.rank() && it.program->rows == rows &&
        std::ranges::equal(it.footprint, plan.footprint)) {
      return it.program;
    }
  }
  const PatchShape shape = {plan.footprint,
                            static_cast<int>(taps[0]),
                            static_cast<int>(taps[1]),
                            static_cast<int>(taps[2]),
                            rows,
                            1};
  auto program = std::make_shared<const Program>(
      compiled(selecting_network(shape, static_cast<int>(plan.rank())), rows));
  if (kept.size() == kKeptPrograms) kept.pop_back();
  kept.push_front({taps, plan.rank(), {plan.footprint.begin(), plan.footprint.end()}, program});
  return program;
}

}  // namespace hl::cpu
