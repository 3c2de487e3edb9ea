// What the gradient of a distance works out once for each pair of rows, on any back end: which
// rows they are, and the two factors that gradients.h takes. Here `real` is a scalar.

// See DistanceGradientPlan.
typedef struct GradientOperands {
  HL_GLOBAL real *own, *others, *out, *upstream, *distances, *sizes, *own_sizes;
  const HL_GLOBAL i64 *indices, *order;
  const GradientShape* shape;
  real power;
  int gradient;  // a constant where speed matters, so that the branches on it compile away
} GradientOperands;

typedef struct Pair {
  i64 other;   // the partner's row
  i64 number;  // its place among the dense distances, or negative if there is no such pair
} Pair;

// One slice of one row's partners.
typedef struct Partners {
  i64 row, first, count;
  Offsets origin;
} Partners;

// How many of the sorted indices are below `row`.
HL_FUNCTION i64 count_below(const GradientOperands* at, i64 row) {
  i64 low = 0;
  for (i64 high = at->shape->other_rows * at->shape->k; low < high;) {
    const i64 middle = (low + high) / 2;
    if (at->indices[middle] < row) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

HL_FUNCTION Partners partners_of(const GradientOperands* at, i64 row, i64 slice) {
  const GradientShape* shape = at->shape;
  Partners partners = {row, 0, shape->partners, {{0, 0, 0}}};
  if (shape->pairing == kBroadcast) {
    partners.origin = offsets_at(&shape->by_row, row);
  } else if (shape->pairing == kCondensed) {
    partners.origin.of[0] = quotient(row, shape->partners) * shape->partners;
    partners.origin.of[1] = partners.origin.of[0] * (shape->partners - 1) / 2;
  } else if (shape->pairing == kNeighbourOf) {
    partners.first = count_below(at, row);
    partners.count = count_below(at, row + 1) - partners.first;
  }
  if (shape->slices > 1) {
    const i64 start = slice_start(slice, shape->slices, partners.count);
    partners.first += start;
    partners.count = slice_start(slice + 1, shape->slices, partners.count) - start;
  }
  return partners;
}

HL_FUNCTION Pair pair_of(i64 other, i64 number) {
  const Pair pair = {other, number};
  return pair;
}

HL_FUNCTION i64 condensed_number(i64 i, i64 j, i64 rows) {
  return i == j ? -1 : i < j ? condensed_start(i, rows) + j : condensed_start(j, rows) + i;
}

HL_FUNCTION Pair neighbour_at(const GradientOperands* at, i64 number) {
  const i64 other = at->indices[number];
  return other >= 0 && other < at->shape->other_rows ? pair_of(other, number) : pair_of(0, -1);
}

HL_FUNCTION Pair pair_at(const GradientOperands* at, const Partners* partners, i64 index) {
  const GradientShape* shape = at->shape;
  index += partners->first;
  if (shape->pairing == kBroadcast) {
    const Offsets step = offsets_at(&shape->by_partner, index);
    return pair_of(partners->origin.of[0] + step.of[0], partners->origin.of[1] + step.of[1]);
  }
  if (shape->pairing == kCondensed) {
    const i64 number =
        condensed_number(partners->row - partners->origin.of[0], index, shape->partners);
    return pair_of(partners->origin.of[0] + index,
                   number < 0 ? -1 : partners->origin.of[1] + number);
  }
  if (shape->pairing == kNeighbourOf)
    return pair_of(quotient(at->order[index], shape->k), at->order[index]);
  return neighbour_at(at, partners->row * shape->k + index);
}

// What is read for a pair. No load depends on another, so a GPU can have them all in flight.
typedef struct Reading {
  bool exists;
  real distance, upstream;
  real size;  // see `sizes`; for cosine, 0 if the row's own length is
} Reading;

HL_FUNCTION Reading read_pair(const GradientOperands* at, i64 row, Pair pair) {
  const i64 number = pair.number < 0 ? 0 : pair.number;
  Reading reading = {pair.number >= 0, at->distances[number], at->upstream[number], 0};
  if (at->gradient == gradient_braycurtis) reading.size = at->sizes[number];
  if (at->gradient == gradient_cosine) {
    const real size = at->sizes[pair.other];
    reading.size = at->own_sizes[row] == 0 ? 0 : size;
  }
  return reading;
}

typedef struct Factors {
  real a, b;
} Factors;

// A pair whose factor a is 0 is left out, whatever its rows hold. That is so at a kink, and if the
// loss does not use the distance.
HL_FUNCTION Factors factors_of(const GradientOperands* at, Reading reading) {
  const Factors flat = {0, 0};
  if (!reading.exists || reading.upstream == 0) return flat;
  const real distance = reading.distance;
  Factors factors = {isnan(distance) ? distance : reading.upstream, distance};
  if (at->gradient == gradient_braycurtis) {  // the distance is cityblock / sum |x + y|
    if (reading.size == 0 || isinf(distance)) return flat;
    factors.a *= distance / reading.size;
    factors.b *= factors.a;
  } else if (at->gradient == gradient_cosine) {
    if (reading.size == 0) return flat;
    factors.b = at->shape->metric == metric_neg_inner_product ? 0 : factors.a * (1 - distance);
    factors.a /= reading.size;
  } else if (at->gradient == gradient_canberra) {
    factors.a /= 2;
  } else if (at->gradient == gradient_euclidean && at->shape->metric == metric_sqeuclidean) {
    factors.b = 2;
  } else if (distance == 0) {
    return flat;
  } else if (at->gradient == gradient_euclidean) {
    // b brings the differences near 1, so that a neither overflows nor vanishes.
    const real far = HL_BY_PRECISION(0x1p40, 0x1p400);
    factors.b = distance > far ? 1 / far / far : distance < 1 / far ? far * far : 1;
    factors.a = isinf(distance) ? (real)NAN : factors.a / (distance * factors.b);
  }
  return factors;
}

// What a row is divided by on loading, and its gradient on storing.
HL_FUNCTION real divisor_of(const GradientOperands* at, i64 row) {
  return at->gradient != gradient_cosine || !(at->own_sizes[row] > 0) ? 1 : at->own_sizes[row];
}
