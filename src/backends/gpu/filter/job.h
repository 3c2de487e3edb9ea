// What a filter kernel is told, in the common subset of C++ and OpenCL C. See core/strides.h.

// How the kernels that sum cover the planes.
typedef struct SumTiling {
  i64 across;      // groups along a row of a plane
  i64 down;        // and along a column
  i64 iterations;  // tiles that a group makes, or rows that a thread does, each below the last
  i64 channels;    // interleaved planes that share a group
  i64 log_planar;  // or, if this is not 0, planes side by side, each with 2^log_planar threads
  i64 columns;     // of outputs that a group makes in each of its channels
  i64 window;      // columns of pixels that it can hold for each channel
  i64 segment;     // from one channel's window to the next, in shared memory
  i64 piece_rows;  // in box.h, the cells of a column's core
  i64 piece_columns;
  i64 is_signal;  // a group's rows are consecutive stretches of one row of the image
  // From a tile to the one that it prefetches, in rows and in planes; -1 to stay in its plane. In
  // box.h, `ahead` is the strips that groups go down side by side.
  i64 ahead;
  i64 planes_ahead;
  i64 pad_top;  // where the filter starts in the square that holds it
  i64 pad_left;
  i64 pad_front;
  // For a square that is in the launch's arguments: see FlatRule, and a bit for each tap.
  i64 anchor;
  i64 nonzeros;
} SumTiling;

// The stages of a transform too large for shared memory, and those of the other kernels.
enum { kWhole, kGather, kForward, kMiddle, kInverse, kScatter };
enum { kSurvey = kScatter + 1, kSample, kVerdict, kExamine, kRepair, kMask, kUnmask };

typedef struct FilterJob {
  FilterShape shape;
  SumTiling sum;
  FftTiling fft;
  // Groups for this many interleaved planes, or sets of channels, are neighbours in the grid, so
  // that they share cache lines.
  i64 together;
  i64 stage;
  i64 groups;
  i64 makes_spectrum;  // the image is the weights, and their transform is all that is wanted
  i64 is_fallback;     // filter only the planes that a transform has abandoned
  i64 fallback_cost;
  i64 budget;  // for each plane's repairs, in units of kBudgetTerms
  // Of the call, which `shape` does not say while it makes the spectrum. In a gradient, of a
  // filter.
  i64 planes;
  i64 filters;
  i64 bank;  // this many pairs at a time have the same pixels, and share their forward transform
  i64 weights_step;    // from one filter's prepared weights to the next, in elements
  i64 first_pair;      // of the batch; in fft_gradient.h, its first group
  i64 pairs;           // in the batch
  i64 tallies;         // of each pair
  i64 log_masks;       // of the words that say which of a tile's pixels are outliers
  i64 ahead;           // in stage kMiddle, a group prefetches for the one this much later
  i64 held;            // see fft_gradient.h
  i64 log_block;       // a pass or a group works on blocks of 2^log_block points
  i64 slices;          // of the weights' gradient, of weights being prepared, or of cube.h's depth
  BorderShape border;  // for border_adjoint.h
} FilterJob;

// A transform's flags are these words, and then some for each plane.
enum { kAnyLook, kAnyRepair, kAnyAbandoned, kFirstPlaneFlag };
enum { kSpent, kIsAbandoned, kPlaneFlags };

enum {
  kVoteBytes = 16,  // at the start of shared memory
  kBatch = 8,       // pixels that a thread loads before it uses any, so that the latencies overlap
  kUnit = 16,       // a thread's consecutive outputs along a row or a column, in slide.h
  kLargestSide = 7,
  kSurveyed = 9,      // totals of the weights
  kTallyFields = 11,  // kTallied, of formulas/filter/fft_error.h
  kRepairLine = 16,
  kMostListed = 128,  // outliers for a block, which are one plain sum
  kBudgetTerms = 65536
};

// gradient.h: a group's patch of taps, those that it reduces at once, and a thread's strip of
// pixels.
enum { kTapRows = 8, kTapColumns = 4, kGradientTaps = kTapRows * kTapColumns };
enum { kReducedTaps = 8, kGradientStripRows = 64 };
