#include "backends/cpu/expr/machine.hpp"

#include "core/thread_pool.hpp"
#include "formulas/expr/operators.hpp"

namespace hl::cpu {

Machine::Machine(const Schedule& schedule, std::span<const i64> parameters, i64 spare_bytes,
                 int buffer)
    : places(schedule.places), schedule_(schedule), code_(schedule.code) {
  const int first = schedule.place_of_result(schedule.results);
  free_ = thread_scratch((schedule.places - first) * schedule.block_bytes + spare_bytes, buffer);
  for (int place = first; place < schedule.places; ++place, free_ += schedule.block_bytes) {
    places[place].first = free_;
    if (place - first >= std::ssize(schedule.numbers)) continue;
    const expr::Node& number = schedule.numbers[place - first];
    const i64 bits = number.op == HL_OP_PARAMETER ? parameters[number.index] : number.bits;
    fill_lanes(schedule, number.dtype, bits, schedule.lanes, free_);
  }
}

std::byte* Machine::take(i64 bytes) {
  std::byte* const taken = free_;
  free_ += round_up(bytes, schedule_.block_bytes);
  return taken;
}

void Machine::keep_totals_at(std::byte* first) {
  for (std::size_t place = 0; place < schedule_.inputs.size(); ++place) {
    const expr::Node& input = schedule_.inputs[place];
    if (input.index == expr::kTotals) places[place] = {first + input.bits * schedule_.block_bytes};
  }
  for (int result = 0; result < schedule_.results; ++result)
    places[schedule_.place_of_result(result)] = {first + result * schedule_.block_bytes};
}

void fill_lanes(const Schedule& schedule, hl_dtype type, i64 bits, i64 count, std::byte* to) {
  if (type == HL_BOOL) bits = -bits;
  if (type == HL_F32) bits = same_bits<std::int32_t>(static_cast<float>(same_bits<double>(bits)));
  const auto fill = [&](auto lane) {
    for (i64 k = 0; k < count; ++k) std::memcpy(to + k * sizeof lane, &lane, sizeof lane);
  };
  schedule.is_wide ? fill(bits) : fill(static_cast<std::int32_t>(bits));
}

void start_totals(const Schedule& schedule, std::span<const int> reductions, std::byte* first) {
  for (const int reduction : reductions) {
    fill_lanes(schedule, schedule.is_wide ? HL_F64 : HL_F32,
               same_bits<i64>(expr::identity_of(reduction)), schedule.lanes, first);
    first += schedule.block_bytes;
  }
}

}  // namespace hl::cpu
