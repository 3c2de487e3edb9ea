#include "ops/distance/merge_neighbours.hpp"

#include "core/thread_pool.hpp"
#include "runtime/streaming/transfer.hpp"

namespace hl {

Neighbours::Neighbours(i64 queries, i64 k, hl_dtype real, Context& context)
    : distances(temporary(std::array{queries, k}, real, kHost, context)),
      indices(temporary(distances.shape(), HL_I64, kHost, context)) {}

// In place, from the far end. The block's rows are the later ones, so they lose ties.
void Neighbours::merge(const Neighbours& block, i64 offset, Context& context) const {
  const i64 k = distances.last_extent();
  const i64 found = block.distances.last_extent();
  visit_real(distances.dtype, [&]<class T>(T) {
    const auto work = static_cast<double>(50 * distances.count());
    parallel_for(context, distances.extents[0], work, [&](i64 query) {
      T* best = distances.address.as<T>() + query * k;
      i64* places = indices.address.as<i64>() + query * k;
      const T* next = block.distances.address.as<T>() + query * found;
      const i64* next_places = block.indices.address.as<i64>() + query * found;
      for (i64 i = std::min(offset, k) - 1, j = found - 1; j >= 0;) {
        const i64 to = i + j + 1;
        const bool is_nearer = i >= 0 && !std::isnan(next[j]) && !(best[i] <= next[j]);
        if (to < k) {
          best[to] = is_nearer ? best[i] : next[j];
          places[to] = is_nearer ? places[i] : next_places[j] + offset;
        }
        --(is_nearer ? i : j);
      }
    });
  });
}

}  // namespace hl
