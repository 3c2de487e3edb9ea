// The loader of a tiled filter, whatever it computes. A group owns ROWS rows of nearly THREADS
// outputs, and passes their pixels through a window in shared memory:
//
// 1. Each thread loads one column of the image, so loads coalesce and interleaved channels are
//    separated. Borders, dtypes and strides end here.
// 2. The reducer, which includes this file, turns units of 16 pixels along a row into outputs.
// 3. Each thread stores one column of the output.
//
// Narrow planes lie side by side in the window. The reducer defines kHasDepth if it takes volumes.
#include "backends/gpu/filter/kernels/lines.h"

// The pitch is one pack more than a multiple of the banks, with padding to offset each channel's.
enum { kUnits = ROWS / kUnit, kPitch = THREADS + 32 + LANES };

// A thread's column in steps 1 and 3, and its unit in step 2.
typedef struct Role {
  i64 plane;  // in the last group, it may be past the last one
  i64 filter;
  const HL_GLOBAL char* image;
  HL_GLOBAL char* out;
  i64 z, y, x;
  int position;       // of x among the group's columns
  int unit_position;  // of the unit's first output, likewise
  HL_LOCAL real* column;
  HL_LOCAL real* unit;
  // These change from tile to tile.
  int columns;  // how many of the group's columns have outputs
  int outputs;  // how many outputs this thread's column has
} Role;

HL_FUNCTION Role role_of(const Work* work) {
  const FilterJob* job = work->job;
  const SumTiling* tiling = &job->sum;
  const int channels = (int)tiling->channels;
  const int log_planar = (int)tiling->log_planar;
  const i64 in_layer = tiling->across * tiling->down;
  const Place place =
      place_of(job, work->group, in_layer * (kHasDepth ? job->shape.depth.outputs : 1));
  Role role;
  role.z = kHasDepth ? quotient(place.part, in_layer) : 0;
  const i64 i = quotient(place.part - role.z * in_layer, tiling->across);
  const i64 j = place.part - role.z * in_layer - i * tiling->across;

  role.position = log_planar > 0  ? ITEM & ((1 << log_planar) - 1)
                  : channels == 3 ? ITEM / 3
                                  : ITEM >> channels / 2;
  const int channel = log_planar > 0 ? ITEM >> log_planar : ITEM - role.position * channels;
  role.plane = place.plane * channels + channel;
  const Offsets at = offsets_at(&job->shape.loop, min(role.plane, job->shape.loop.count - 1));
  role.filter = at.of[2];
  role.image = work->image + at.of[0];
  role.out = work->out + at.of[1] + role.z * job->shape.depth.out_step;
  role.y = i * (tiling->is_signal ? 1 : ROWS * tiling->iterations);
  role.x =
      j * tiling->columns * (tiling->is_signal ? ROWS * tiling->iterations : 1) + role.position;
  role.column = work->shared + channel * (int)tiling->segment + role.position;

  const int unit = ITEM / kUnit;
  const int along = log_planar > 0  ? role.position / kUnit
                    : channels == 3 ? unit / 3
                                    : unit >> channels / 2;
  role.unit_position = along * kUnit;
  role.unit = work->shared + ITEM % kUnit * kPitch +
              (log_planar > 0 ? channel : unit - along * channels) * (int)tiling->segment +
              along * kUnit;
  return role;
}

HL_FUNCTION void count_outputs(const FilterJob* job, Role* role) {
  const Plane* out = &job->shape.out;
  const i64 across = out->columns - role->x;
  role->columns =
      role->y < out->rows ? (int)max(min(job->sum.columns, across + role->position), (i64)0) : 0;
  role->outputs = 0;
  if (role->position < role->columns && role->plane < job->shape.loop.count) {
    const i64 rest =
        job->sum.is_signal ? quotient(across - 1, job->sum.columns) + 1 : out->rows - role->y;
    role->outputs = (int)min(rest, (i64)ROWS);
  }
}

// Every 32 neighbouring threads together prefetch their columns of a tile that starts soon.
HL_FUNCTION void prefetch_column(const FilterJob* job, const Role* role, const Line* line,
                                 i64 row) {
  const SumTiling* tiling = &job->sum;
  i64 planes = max(tiling->planes_ahead, (i64)0);
  row += tiling->ahead;
  if (tiling->planes_ahead >= 0 && row >= tiling->down * ROWS) {
    row -= tiling->down * ROWS;
    planes += tiling->channels;
  }
  if (row >= 0 && row < line->length && role->plane + planes < job->shape.loop.count)
    prefetch_pixel(line->origin + row * line->step + planes * job->shape.loop.strides[0][0]);
}

// Step 1, for the piece of the footprint that starts at (layer, i, j).
HL_FUNCTION void stage_column(const Work* work, const Role* role, i64 layer, i64 i, i64 j, int rows,
                              bool prefetches) {
  const FilterJob* job = work->job;
  const FilterShape* shape = &job->shape;
  const HL_GLOBAL char* image =
      kHasDepth ? layer_at(shape, role->image, role->z + layer - shape->depth.before) : role->image;
  Line line = line_at(shape, image, role->y + i - shape->top, role->x + j - shape->left,
                      job->sum.is_signal, job->sum.is_signal ? job->sum.columns : 1);
  if (kHasDepth && !image) line.origin = 0;
  // The rows that no output reads would be slow, since they are all in the border.
  const int outputs = job->sum.is_signal ? ROWS : (int)min(shape->out.rows - role->y, (i64)ROWS);
  stage_line(work, line, outputs + rows - 1, role->column, kPitch, true);
  if (prefetches && !job->sum.is_signal && line.origin)
    prefetch_column(job, role, &line, line.start + rows - 1 + ITEM % ROWS);
  finish_copies();
}

// Step 3.
HL_FUNCTION void write_column(const Work* work, const Role* role, real scale) {
  const FilterJob* job = work->job;
  const Plane* out = &job->shape.out;
  const i64 step = job->sum.is_signal ? job->sum.columns * out->column_step : out->row_step;
  write_line(work, role->out + role->y * out->row_step + role->x * out->column_step, step,
             role->outputs, role->column, kPitch, scale);
}
