#include "ops/distance/wide_integers.hpp"

#include "backends/cpu/backend.hpp"
#include "core/strided_loop.hpp"

namespace hl {

void refuse_rounded_integers(const Argument& rows, std::string_view metric, Context& context) {
  if (!is_wide_integer(rows.dtype) || !rows.on_host() || rows.count() == 0) return;
  const bool is_signed = rows.dtype == HL_I64;
  std::array<View, 1> all = {rows};
  coalesce(all);
  for_each_runs(all, [&](const Runs& runs, const auto& part) {
    cpu::for_each_piece(runs, size_of(rows.dtype), context, [&](const Offsets& at, i64 count) {
      const std::byte* next = part[0].address.as() + at.of[0];
      for (i64 k = 0; k < count; ++k, next += runs.step[0]) {
        std::uint64_t bits = 0;
        std::memcpy(&bits, next, sizeof bits);
        if (fits_float64(bits, is_signed)) continue;
        fail(HL_ERROR_VALUE, rows.name, " holds ",
             is_signed ? std::to_string(static_cast<i64>(bits)) : std::to_string(bits),
             ", which float64 cannot hold, so its differences under ", metric,
             " would be wrong; subtract a common offset first, or cast to float64 to accept the "
             "rounding");
      }
    });
  });
}

}  // namespace hl
