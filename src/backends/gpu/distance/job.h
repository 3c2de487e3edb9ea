// What a distance kernel is told, in the common subset of C++ and OpenCL C. See core/strides.h.

// The tiled engine's epilogues.
enum { kToMatrix, kToTriangle, kToNearest };

// The two launches of paired.h.
enum { kSumsSegments, kMergesSegments };

// The launches of screen_rows.h, screen_products.h, screen_lists.h and pairs.h.
enum { kRoundsData, kRoundsQueries };
enum { kKeepsMaxima, kAppends };
enum { kSetsThresholds, kPrunes };
enum { kFinalists = kToNearest };

// The launches of tree_build.h.
enum { kKeysOfRows, kKeysOfQueries, kGathersRows, kBoundsRows, kBoundsBoxes };
enum { kLeafRows = 16 };

// What the screen knows of a query. See formulas/distance/screen.h.
typedef struct ScreenQuery {
  int candidates;
  int finalists;
  float threshold;  // infinity once the query has defeated the screen
  float least, most;
} ScreenQuery;

typedef struct Candidate {
  int sure;  // p - most(y), as from ordered_score
  int row;
} Candidate;

// A table for products begins with the exponent of the data's spread, and then has the centre. Its
// rows are padded to whole stages.
enum { kCentreOffset = 16, kStageBytes = 128 };

// What each sum of a caller's formula holds. See kernels/user_formula.h.
enum { kKeepsNothing, kKeepsSum, kKeepsLargest, kKeepsLeast };

// Which data a launch of the tiled engine is for, as the scan's flag tells them apart.
enum { kAnyData, kOrdinaryData, kExtremeData };

// Sorted lists of each query's nearest rows, one for each `span` rows of the data. A list holds k
// of them, or its whole span, and is `pitch` from the next.
typedef struct Lists {
  i64 span;
  i64 count;  // for each query
  i64 pitch;
} Lists;

typedef struct DistanceJob {
  Runs runs;         // for the kernels that go row by row
  CdistShape shape;  // and for the others
  i64 x_dtype;
  i64 y_dtype;
  i64 out_dtype;
  i64 rounds_integers;  // else one that float64 cannot hold is read as NaN
  i64 metric;
  i64 has_weights;
  i64 kind;  // of preparation, epilogue or launch
  i64 data;
  i64 is_regular;  // the rows are of type `real`, and aligned for packs
  i64 subgroup;    // threads that share a segment of a row: a power of two
  i64 across;      // segments of a row, stripes of tiles, or whatever else a row is cut into
  i64 iterations;  // tiles in a stripe
  i64 first;  // stripe of the launch, list of a chunk, pass of normalise.h, or row of merge_block.h
  i64 k;
  Lists lists;
  Lists merged;
  // Searches take tiles in a scrambled order, by these steps. The last stripe has its own.
  i64 stride, last_stride;
  i64 indices_step;
  i64 live_from;  // see is_idle
  i64 pitch;      // values in a row of a shortcut's table
  i64 capacity;   // of a query's candidates, or of a list of pairs
  i64 maxima;     // that the screen's sample keeps for each query
  // For a radius search. See WithinPlan.
  i64 radius;  // the bits of a `real`
  i64 found_capacity, shift;
  i64 earlier_queries, earlier_rows, excludes_self;
} DistanceJob;

enum {
  kDistanceThreads = 256,
  kFour = 4,  // values that a thread loads together
  kSegmentSubgroup = 32,
  kSegment = kSegmentSubgroup * 128,  // a thread adds at most kPlainTerms

  kTileSide = 16,  // in threads
  kTileColumns = kTileSide * kFour,
  kSlab = 16,         // features
  kFusedBytes = 128,  // the tiles select as many distances as fill these, in registers
  kQueueSlack = 16,   // candidates that may wait for a row
  kQueueSlots = kQueueSlack + kTileColumns,
  kMostSelected = kDistanceThreads * kFour  // the longest list that a group selects
};

// gradient_tiles.h. The pitch lets a warp write down a column with few bank conflicts, and keeps
// the rows aligned.
enum { kGradientSide = kTileSide * kFour, kFactorPitch = kGradientSide + kFour };

// A slab holds a line of features for each row of x and of y, and one of weights. The padding
// spreads the lines over the banks, and keeps them aligned.
#define HL_SLAB_PITCH(real_bytes) (kSlab + 16 / (real_bytes))
#define HL_SLAB_LINES(tile_rows) ((tile_rows) + kTileColumns + 1)
