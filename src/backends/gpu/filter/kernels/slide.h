// The inner loop of tiled.h, which slides a run of weights over the window in shared memory. Pixels
// stay in registers from tap to tap, so each is loaded once for a unit of 16 adjacent outputs.

enum { kRing = kUnit + 4, kUnrolledTaps = HL_COMPACT ? 4 : kRing };

// A thread's ROWS sums. With LONG, `partial` is added to `total` every kPlainTerms terms or less.
typedef struct Sums {
  real partial[ROWS];
  real total[ROWS];
  int terms;
} Sums;

HL_FUNCTION void clear(Sums* sums) {
  HL_UNROLL
  for (int k = 0; k < ROWS; ++k) sums->partial[k] = sums->total[k] = 0;
  sums->terms = 0;
}

HL_FUNCTION real sum_at(const Sums* sums, int k) {
  return LONG ? sums->total[k] + sums->partial[k] : sums->partial[k];
}

// A few layers' sums are added plainly, as cube.h adds them.
HL_FUNCTION void end_layer(Sums* sums) {
  HL_UNROLL
  for (int k = 0; k < ROWS; ++k) {
    sums->total[k] += sums->partial[k];
    sums->partial[k] = 0;
  }
  sums->terms = 0;
}

// The pixels that each of a thread's units reads, down a column of the window or along a row. They
// form a ring, which comes full circle in one trip of the loop over taps.
typedef struct Reach {
  real pixels[kUnits][kRing];
} Reach;

// Reads pixel `index`. Along a row, the first pixel of each pack loads the whole pack.
HL_FUNCTION void read_pixel(Reach* reach, const HL_LOCAL real* start, int index, bool is_down) {
  HL_UNROLL
  for (int u = 0; u < kUnits; ++u) {
    const HL_LOCAL real* unit = start + u * kUnit * kPitch;
    if (is_down) {
      reach->pixels[u][index % kRing] = unit[index * kPitch];
    } else if (index % LANES == 0) {
      const Pack pack = load_local(unit + index);
      HL_UNROLL
      for (int k = 0; k < LANES; ++k) reach->pixels[u][(index + k) % kRing] = pack.lane[k];
    }
  }
}

HL_FUNCTION void read_unit(Reach* reach, const HL_LOCAL real* start, bool is_down) {
  HL_UNROLL
  for (int index = 0; index < kUnit; ++index) read_pixel(reach, start, index, is_down);
}

HL_FUNCTION void add_tap(real* sums, const Reach* reach, int tap, real weight) {
  HL_UNROLL
  for (int k = 0; k < ROWS; ++k) {
    sums[k] = multiply_add(weight, reach->pixels[k / kUnit][(k % kUnit + tap) % kRing], sums[k]);
  }
}

// Weights are fetched a tap before their use. The taps are a macro, since NVIDIA's OpenCL will not
// unroll a loop that has an exit.
HL_FUNCTION void add_taps(real* sums, const HL_LOCAL real* start, const HL_GLOBAL real* weights,
                          int taps, bool is_down, bool skips_zeros) {
  Pack some = load_aligned(weights);
  Reach reach;
  if (!HL_COMPACT) read_unit(&reach, start, is_down);
  HL_NO_UNROLL
  do {
    if (HL_COMPACT) read_unit(&reach, start, is_down);
#define HL_TAP(tap)                                                      \
  {                                                                      \
    const real weight = some.lane[(tap) % LANES];                        \
    if ((tap + 1) % LANES == 0) some = load_aligned(weights + tap + 1);  \
    if (!skips_zeros || weight != 0) add_tap(sums, &reach, tap, weight); \
    if (taps == tap + 1) return;                                         \
    read_pixel(&reach, start, kUnit + tap, is_down);                     \
  }
#define HL_FOUR_TAPS(tap) HL_TAP(tap) HL_TAP(tap + 1) HL_TAP(tap + 2) HL_TAP(tap + 3)
    HL_FOUR_TAPS(0);
#if !HL_COMPACT
    HL_FOUR_TAPS(4);
    HL_FOUR_TAPS(8);
    HL_FOUR_TAPS(12);
    HL_FOUR_TAPS(16);
#endif
#undef HL_FOUR_TAPS
#undef HL_TAP
    taps -= kUnrolledTaps;
    weights += kUnrolledTaps;
    start += kUnrolledTaps * (is_down ? kPitch : 1);
  } while (true);
}

// Slides `taps` weights over the units. A zero weight must not multiply a NaN or an infinity.
HL_FUNCTION void slide(Sums* sums, const HL_LOCAL real* start, const HL_GLOBAL real* weights,
                       int taps, bool is_down, bool has_zeros) {
  if (LONG && (sums->terms += taps) > kPlainTerms) {
    HL_UNROLL
    for (int k = 0; k < ROWS; ++k) add_compensated(&sums->total[k], &sums->partial[k]);
    sums->terms = taps;
  }
  if (HL_COMPACT || has_zeros) {
    add_taps(sums->partial, start, weights, taps, is_down, true);
  } else {
    add_taps(sums->partial, start, weights, taps, is_down, false);
  }
}
