// What a rank filter's kernel is told, in the common subset of C++ and OpenCL C. See
// core/strides.h.

// A tile's pixels in order, for sort_tiles.h and select.h. Places count through the tile's window,
// row by row.
typedef struct Ordering {
  i64 log_pixels;  // a window is padded to this many
  i64 log_block;   // a group sorts this many in shared memory
  i64 window_layers, window_rows, window_columns;
  i64 first_tile, tiles;        // of the batch
  i64 first_merge, last_merge;  // a launch makes sorted runs of 2^first_merge keys, and so on
  i64 high_bit, low_bit;        // a pass compares keys from 2^high_bit down to 2^low_bit apart
  // A thread of select.h slides over this many outputs, along one of the axes.
  i64 slide_layers, slide_rows, slide_columns;
  i64 slide_step, out_step;  // in places, and in bytes
  i64 edges;
  i64 span;  // of the footprint, in places
} Ordering;

typedef struct RankJob {
  FilterShape shape;
  Keying keying;
  i64 bytes;  // of a pixel
  i64 count;  // of the footprint's pixels
  // Groups for this many interleaved planes are neighbours in the grid, and so share cache lines.
  i64 together;
  i64 layers, rows, columns;  // of outputs in a tile
  i64 deep, down, across;     // tiles in a volume
  i64 is_signal;              // a tile's rows are consecutive stretches of one row of the image
  i64 pitch;                  // of the window in shared memory
  i64 phases;                 // of runs.h
  Ordering order;
} RankJob;

// A phase of runs.h first loads `rows` of the window from tap (layer, top, left) on or, if `half`
// is not 0, joins the runs that are that far apart. It then takes the runs at `takes` offsets.
enum { kPhaseHalf, kPhaseRows, kPhaseLayer, kPhaseTop, kPhaseLeft, kPhaseTakes, kPhaseFields };
// A tap of sorted.h: its place in the footprint, and its offset in bytes.
enum { kTapLayer, kTapRow, kTapColumn, kTapOffset, kTapFields };

enum {
  kChunk = 16,  // keys that a thread loads together
  kPatchesAcross = 32,
  kSortedOutputs = 8,      // of a thread of sorted.h, which share the cost of finding their tile
  kLogSortedTogether = 3,  // a thread compares 2^this keys at a time
  kLogBuckets = 5
};
