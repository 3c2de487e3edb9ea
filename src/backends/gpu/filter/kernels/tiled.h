// Direct and separable filters of any size, dtype and stride: the reducer of tile_window.h that
// sums. In its step 2 each thread slides the filter's rows along one unit in every 16 rows
// (slide.h). With SEPARABLE, step 1 applies the filter's column on the way.
//
// With LONG, the filter is applied in pieces so that shared memory does not grow with it, and sums
// are compensated. Without SEPARABLE, the pieces may also be the layers of a volume's filter.
// formulas/filter/flat.h is applied while the pixels are still in the window.
#include "backends/gpu/filter/kernels/work.h"
#include "formulas/filter/flat.h"

enum { kHasDepth = LONG && !SEPARABLE };

#include "backends/gpu/filter/kernels/tile_window.h"
#include "backends/gpu/filter/kernels/flat_search.h"
#include "backends/gpu/filter/kernels/slide.h"

// Forces a reload of a value that the compiler would otherwise keep in a scarce register.
HL_FUNCTION real reloaded(const volatile HL_LOCAL real* pixel) { return *pixel; }

// Step 1 with SEPARABLE. A column of the window is the thread's own, so this needs no barrier.
HL_FUNCTION void filter_column(const Work* work, const Role* role, bool has_zeros) {
  Sums sums;
  clear(&sums);
  const FlatRule rule = read_rule(work->weights + kFlatRule);
  // Gaussians often have one tap more than a whole number of pieces, and the last piece takes it.
  // The order of the pieces is rotated to end with the anchor's, which stays in the window.
  const i64 taps = work->job->shape.filter_rows;
  const int piece = (int)work->job->sum.piece_rows;
  const i64 last = taps <= piece + 1 ? 0 : quotient(min(rule.anchor, taps - 2), piece) * piece;
  i64 i = last;
  HL_NO_UNROLL
  do {
    i = i + piece + 1 < taps ? i + piece : 0;
    const int rows = taps - i <= piece + 1 ? (int)(taps - i) : piece;
    stage_column(work, role, 0, i, 0, rows, !LONG && i == 0);
    slide(&sums, role->column, work->weights + kFirstTap + i, rows, true, has_zeros);
  } while (i != last);
  HL_UNROLL
  for (int k = 0; k < ROWS; ++k) sums.partial[k] = sum_at(&sums, k);

  const HL_LOCAL real* anchors = role->column + (int)(rule.anchor - last) * kPitch;
  bool is_near = false;
  if (rule.zone > 0) {
    HL_UNROLL
    for (int k = 0; k < ROWS; ++k)
      is_near |= is_near_flat(sums.partial[k], anchors[k * kPitch], &rule);
  }
  unsigned unfinished = 0;
  if (is_near) {
    HL_UNROLL
    for (int k = 0; k < ROWS; ++k) {
      bool needs_search = false;
      sums.partial[k] =
          snapped(sums.partial[k], reloaded(anchors + k * kPitch), &rule, &needs_search);
      unfinished |= needs_search ? 1U << k : 0;
    }
  }
  HL_UNROLL
  for (int k = 0; k < ROWS; ++k) role->column[k * kPitch] = sums.partial[k];
  FlatRun flat = no_run(false);
  HL_NO_UNROLL
  for (; unfinished != 0; unfinished &= unfinished - 1) {
    const int k = lowest_bit(unfinished);
    flat.position = k;
    const Footprint footprint = footprint_of(work, role->image, role->y + k, role->x, 1);
    role->column[k * kPitch] =
        searched(work, &footprint, &flat, role->column[k * kPitch], rule.level);
  }
}

// The offset in the window from the start of a thread's unit to its sum number `cell`.
HL_FUNCTION int cell_offset(int cell) { return cell / kUnit * kUnit * kPitch + cell % kUnit; }

// Ends step 2 by applying the flat rule, if the whole filter (or separable row) is in the window.
HL_FUNCTION void keep_units_flat(const Work* work, const Role* role, Sums* sums) {
  const FilterShape* shape = &work->job->shape;
  const FlatRule rule = read_rule(work->weights + (SEPARABLE ? kRowRule : kFlatRule));
  if (rule.zone == 0) return;
  const int i = SEPARABLE ? 0 : (int)rule.anchor / (int)shape->filter_columns;
  const int j = (int)rule.anchor - i * (int)shape->filter_columns;
  const HL_LOCAL real* anchors = role->unit + i * kPitch + j;
  bool is_near = false;
  if (j % LANES == 0) {
    HL_UNROLL
    for (int cell = 0; cell < ROWS; cell += LANES) {
      const Pack pixels = load_local(anchors + cell_offset(cell));
      HL_UNROLL
      for (int k = 0; k < LANES; ++k)
        is_near |= is_near_flat(sum_at(sums, cell + k), pixels.lane[k], &rule);
    }
  } else {
    HL_UNROLL
    for (int cell = 0; cell < ROWS; ++cell)
      is_near |= is_near_flat(sum_at(sums, cell), anchors[cell_offset(cell)], &rule);
  }
  if (!is_near) return;
  unsigned unfinished = 0;
  HL_UNROLL
  for (int cell = 0; cell < ROWS; ++cell) {
    bool needs_search = false;
    sums->partial[cell] =
        snapped(sum_at(sums, cell), reloaded(anchors + cell_offset(cell)), &rule, &needs_search);
    sums->total[cell] = 0;
    unfinished |= needs_search ? 1U << cell : 0;
  }
  FlatRun flat = no_run(true);
  HL_NO_UNROLL
  for (; unfinished != 0; unfinished &= unfinished - 1) {
    const int cell = lowest_bit(unfinished);
    flat.position = cell / kUnit * kNewLine + cell % kUnit;
    const Footprint footprint = {
        0,
        0,
        0,
        role->unit + cell_offset(cell),
        kPitch,
        SEPARABLE ? 1 : shape->filter_rows,
        shape->filter_columns,
        work->weights + kFirstTap + (SEPARABLE ? padded_taps(shape->filter_rows) : 0),
        0,
        0};
    // Registers cannot be indexed. NVIDIA's OpenCL compiler would turn a test for k == cell back
    // into an index, and move all the sums to local memory.
    const unsigned chosen = unfinished & (0 - unfinished);
    real sum = 0;
    HL_UNROLL
    for (int k = 0; k < ROWS; ++k) sum = (chosen >> k & 1) != 0 ? sums->partial[k] : sum;
    sum = searched(work, &footprint, &flat, sum, rule.level);
    HL_UNROLL
    for (int k = 0; k < ROWS; ++k)
      sums->partial[k] = (chosen >> k & 1) != 0 ? sum : sums->partial[k];
  }
}

HL_FUNCTION bool is_one_piece(const FilterJob* job) {
  return SEPARABLE || !LONG ||
         (job->shape.depth.taps == 1 && job->sum.piece_rows >= job->shape.filter_rows &&
          job->sum.piece_columns >= job->shape.filter_columns);
}

// Applies the flat rule before step 3, for a filter that was summed in several pieces.
HL_FUNCTION void keep_column_flat(const Work* work, const Role* role) {
  const FilterJob* job = work->job;
  const FlatRule rule = read_rule(work->weights + kFlatRule);
  FlatRun flat = no_run(job->sum.is_signal != 0);
  HL_NO_UNROLL
  for (int k = 0; rule.zone > 0 && k < role->outputs; ++k) {
    const bool is_volume = job->shape.depth.taps > 1;
    flat.position = k * (job->sum.is_signal ? job->sum.columns : is_volume ? (i64)kNewLine : 1);
    Footprint footprint = footprint_of(work, role->image, role->y + (job->sum.is_signal ? 0 : k),
                                       role->x + (job->sum.is_signal ? k * job->sum.columns : 0),
                                       job->shape.filter_columns);
    if (is_volume) footprint = in_volume(work, footprint, role->z);
    role->column[k * kPitch] = kept_flat(work, &footprint, &flat, role->column[k * kPitch], &rule);
  }
}

HL_FUNCTION void put_units(const Role* role, const Sums* sums) {
  HL_UNROLL
  for (int cell = 0; cell < ROWS; cell += LANES) {
    Pack pack;
    HL_UNROLL
    for (int k = 0; k < LANES; ++k) pack.lane[k] = sum_at(sums, cell + k);
    store_local(pack, role->unit + cell_offset(cell));
  }
}

// Steps 1 and 2, which leave the outputs in the window.
HL_FUNCTION void sum_tile(const Work* work, const Role* role, bool has_zeros) {
  const FilterJob* job = work->job;
  const FilterShape* shape = &job->shape;
  const i64 pitch = weights_pitch(shape->filter_columns);
  const bool slides =
      role->unit_position < role->columns && !(SEPARABLE && shape->filter_columns == 1);
  Sums sums;
  if (LONG && !SEPARABLE) clear(&sums);
  i64 layer = 0, i = 0, j = 0;
  do {
    const int rows = SEPARABLE ? 1 : (int)min(job->sum.piece_rows, shape->filter_rows - i);
    const int columns = (int)min(job->sum.piece_columns, shape->filter_columns - j);
    if (role->columns > 0 && role->position < role->columns + columns - 1) {
      if (SEPARABLE) {
        filter_column(work, role, has_zeros);
      } else {
        stage_column(work, role, layer, i, j, rows, !LONG);
      }
    }
    sync_group();
    if (!LONG || SEPARABLE) clear(&sums);
    const HL_GLOBAL real* weights = work->weights + kFirstTap +
                                    (SEPARABLE ? padded_taps(shape->filter_rows)
                                               : (layer * shape->filter_rows + i) * pitch + j);
    HL_NO_UNROLL
    for (int row = 0; row < rows && slides; ++row, weights += pitch) {
      slide(&sums, role->unit + row * kPitch, weights, columns, false, has_zeros);
    }
    if (slides && is_one_piece(job)) keep_units_flat(work, role, &sums);
    sync_group();
    j += columns;
    if (j == shape->filter_columns) {
      j = 0;
      i += rows;
    }
    if (kHasDepth && i == shape->filter_rows) {
      i = 0;
      ++layer;
      if (shape->depth.taps <= kLargestSide) end_layer(&sums);
    }
  } while (kHasDepth && role->columns > 0 && layer < shape->depth.taps);
  if (slides) put_units(role, &sums);
  sync_group();
}

HL_FUNCTION void run(const Work* call) {
  const FilterJob* job = call->job;
  if (has_nothing_to_redo(call)) return;
  Role role = role_of(call);
  const Work own = with_filter(call, role.filter);
  const Work* work = &own;
  const bool has_zeros = work->weights[kHasZeros] != 0;
  HL_NO_UNROLL
  for (int tile = 0; tile < (LONG ? (int)job->sum.iterations : 1); ++tile) {
    count_outputs(job, &role);
    if (job->is_fallback) {
      if (role.outputs > 0 && is_skipped(work, role.plane)) role.outputs = 0;
      if (!any_of_group(role.outputs > 0, work->vote)) role.columns = 0;
    }
    sum_tile(work, &role, has_zeros);
    if (!is_one_piece(job)) keep_column_flat(work, &role);
    write_column(work, &role, work->weights[kRestore]);
    role.x += job->sum.is_signal ? ROWS * job->sum.columns : 0;
    role.y += job->sum.is_signal ? 0 : ROWS;
  }
  HL_END_OF_GROUP
}
