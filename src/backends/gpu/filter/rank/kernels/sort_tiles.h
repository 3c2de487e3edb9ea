// Sorts the keys of each tile's window, with their places, for select.h. It is a bitonic sort, in
// which a thread takes eight keys through three stages at a time. With IN_BLOCKS a group does all
// the stages that stay within its block, in shared memory. Otherwise a launch does one pass over
// memory.
#include "backends/gpu/filter/rank/kernels/work.h"

enum { kTogether = 1 << kLogSortedTogether };

typedef struct Entries {
  real keys[kTogether];
  int places[kTogether];
} Entries;

// The index of a thread's first entry, if its entries are 2^bit apart.
HL_FUNCTION int first_entry(int thread, int bit) {
  return (thread >> bit << (bit + kLogSortedTogether)) | (thread & ((1 << bit) - 1));
}

// The stages from `high` down to `low`, in the merge that makes runs of 2^merge.
HL_FUNCTION void compare(Entries* entries, int first, int bit, int high, int low, int merge) {
  HL_UNROLL
  for (int stage = kLogSortedTogether - 1; stage >= 0; --stage) {
    if (bit + stage > high || bit + stage < low) continue;
    HL_UNROLL
    for (int k = 0; k < kTogether; ++k) {
      if ((k >> stage & 1) != 0) continue;
      const int other = k + (1 << stage);
      const real a = entries->keys[k], b = entries->keys[other];
      const int a_place = entries->places[k], b_place = entries->places[other];
      const bool swaps = (a > b) != (((first + (k << bit)) >> merge & 1) != 0);
      entries->keys[k] = swaps ? b : a;
      entries->keys[other] = swaps ? a : b;
      entries->places[k] = swaps ? b_place : a_place;
      entries->places[other] = swaps ? a_place : b_place;
    }
  }
}

HL_FUNCTION void pass_over_memory(const Work* work) {
  const Ordering* order = &work->job->order;
  const int bit = (int)order->high_bit - kLogSortedTogether + 1;
  const int first = first_entry((int)work->group * THREADS + ITEM, bit);
  Entries entries;
  HL_UNROLL
  for (int k = 0; k < kTogether; ++k) {
    entries.keys[k] = work->keys[first + (k << bit)];
    entries.places[k] = work->places[first + (k << bit)];
  }
  compare(&entries, first & ((1 << (int)order->log_pixels) - 1), bit, (int)order->high_bit,
          (int)order->low_bit, (int)order->last_merge);
  HL_UNROLL
  for (int k = 0; k < kTogether; ++k) {
    work->keys[first + (k << bit)] = entries.keys[k];
    work->places[first + (k << bit)] = entries.places[k];
  }
}

// A slot of padding after every eight spreads each thread's entries over the banks.
HL_FUNCTION int slot_of(int index) { return index + (index >> kLogSortedTogether); }

typedef struct Block {
  int size;
  int first;    // among the batch's entries
  int in_tile;  // and among its tile's
  HL_LOCAL real* keys;
  HL_LOCAL int* places;
} Block;

// A window is padded with the highest keys, whose places no footprint has.
HL_FUNCTION void load_window(const Work* work, const Block* block) {
  const RankJob* job = work->job;
  const FilterShape* shape = &job->shape;
  const Ordering* order = &job->order;
  const Tile tile = tile_at(work, order->first_tile + (block->first >> (int)order->log_pixels));
  const unsigned rows = (unsigned)order->window_rows, columns = (unsigned)order->window_columns;
#pragma unroll 2
  for (int index = ITEM; index < block->size; index += THREADS) {
    const unsigned place = block->in_tile + index;
    const unsigned line = place / columns, layer = line < rows ? 0 : line / rows;
    real key = highest_key();
    if (layer < order->window_layers) {
      key = bits_at(job, tile.image, tile.z + layer - shape->depth.before,
                    tile.y + (line - layer * rows) - shape->top,
                    tile.x + (place - line * columns) - shape->left);
      to_keys(&job->keying, &key, 1);
    }
    block->keys[slot_of(index)] = key;
    block->places[slot_of(index)] = (int)place;
  }
}

HL_FUNCTION void pass_over_block(const Block* block, int bit, int high, int low, int merge) {
  HL_NO_UNROLL
  for (int thread = ITEM; thread < block->size / kTogether; thread += THREADS) {
    const int first = first_entry(thread, bit);
    Entries entries;
    HL_UNROLL
    for (int k = 0; k < kTogether; ++k) {
      entries.keys[k] = block->keys[slot_of(first + (k << bit))];
      entries.places[k] = block->places[slot_of(first + (k << bit))];
    }
    compare(&entries, block->in_tile + first, bit, high, low, merge);
    HL_UNROLL
    for (int k = 0; k < kTogether; ++k) {
      block->keys[slot_of(first + (k << bit))] = entries.keys[k];
      block->places[slot_of(first + (k << bit))] = entries.places[k];
    }
  }
}

HL_FUNCTION void sort_block(const Work* work) {
  const Ordering* order = &work->job->order;
  const int log_block = (int)order->log_block;
  const int first = (int)work->group << log_block;
  const Block block = {1 << log_block, first, first & ((1 << (int)order->log_pixels) - 1),
                       work->shared, (HL_LOCAL int*)(work->shared + slot_of(1 << log_block))};
  if (order->first_merge == 1) {
    load_window(work, &block);
  } else {
    for (int index = ITEM; index < block.size; index += THREADS) {
      block.keys[slot_of(index)] = work->keys[first + index];
      block.places[slot_of(index)] = work->places[first + index];
    }
  }
  sync_group();
  int merge = (int)order->first_merge, high = min(merge, log_block) - 1;
  HL_NO_UNROLL
  do {
    const int low = high - high % kLogSortedTogether;
    pass_over_block(&block, min(low, log_block - kLogSortedTogether), high, low, merge);
    sync_group();
    high = low > 0 ? low - 1 : merge++;
  } while (merge <= order->last_merge);
  for (int index = ITEM; index < block.size; index += THREADS) {
    const int place = block.places[slot_of(index)];
    work->keys[first + index] = block.keys[slot_of(index)];
    work->places[first + index] = place;
    if (order->last_merge == order->log_pixels)
      work->ranks[first - block.in_tile + place] = block.in_tile + index;
  }
  HL_END_OF_GROUP
}

HL_FUNCTION void run(const Work* work) {
  if (IN_BLOCKS) {
    sort_block(work);
  } else {
    pass_over_memory(work);
  }
}
