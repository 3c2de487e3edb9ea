// Runs every row of x against every row of y, by either engine.
#pragma once

#include "ops/distance/comparer.hpp"
#include "ops/distance/default_scales.hpp"
#include "ops/distance/method.hpp"
#include "runtime/streaming/chunks.hpp"

namespace hl {

// Rows and columns of a chunk of the matrix. Fewer would not fill a GPU, or repay its rows'
// transfer.
constexpr std::array<i64, 2> kLeastChunk = {256, 2048};

struct Engine {
  Engine(const Comparer& tiled, Method its_method, Call& its_call)
      : comparer(its_method.is_tiled ? tiled : tiled.untiled()),
        method(its_method),
        call(its_call) {}

  void run(const CdistPlan& all) const {
    method.is_tiled ? call.backend().cdist(all, call.context())
                    : call.backend().paired(all.as_pairs(), call.context());
  }

  // Whether a call that is not chunked should still go in pieces, so as to prepare only some of the
  // rows at a time. `bytes` is for all of them.
  [[nodiscard]] bool goes_in_pieces(i64 bytes) const {
    return !call.is_chunked() && bytes > piece_bytes();
  }

  // A shortcut has a fixed cost for each piece.
  [[nodiscard]] i64 piece_bytes() const {
    const i64 budget = copy_budget(call.device(), call.context());
    const bool is_costly = method.shortcut != Shortcut::none || method.is_centred;
    return is_costly ? std::min(2 * budget, call.context().scratch_left() / 4) : budget;
  }

  Comparer comparer;
  Method method;
  Call& call;
};

}  // namespace hl
