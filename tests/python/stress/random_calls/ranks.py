"""Random calls of the rank filters."""

import functools
import math

import numpy as np
from numpy.testing import assert_array_equal

import hotloop as hl
from random_calls import draws
from random_calls.case import Case, Theme
from random_calls.draws import pick
from random_calls.filters import PIXELS, random_frame
from random_calls.layouts import Stored
from support import MODES
from support.rank_reference import rank_reference

SORTED = 300_000  # pixels, in the reference for a case of the least effort
NAMED = {0: hl.minimum_filter, 50: hl.median_filter, 100: hl.maximum_filter}


def random_pixels(rng, shape, dtype):
    """Any bits at all, or a few levels with many ties."""
    if dtype == "bool" or rng.random() < 0.3:
        return draws.any_bits(rng, shape, dtype)
    values = rng.integers(-3, pick(rng, 0, 5, 100), shape) * pick(rng, 1.0, 1.37)
    if "float" in dtype and rng.random() < 0.4:
        draws.sprinkle(rng, values, [np.nan, np.inf, -np.inf])
    return draws.sometimes_repeated(rng, draws.to_nearest(values, dtype))


def rank_case(dtype, rng):
    count, effort = pick(rng, 1, 2, 2, 2, 3), draws.effort(rng)
    taps = pick(
        rng, [pick(rng, 3, 3, 5, 7, 9)] * count, *[draws.lengths(rng, count, 200, 1500)] * 2
    )
    shape, axes = random_frame(rng, count, min(PIXELS, SORTED // math.prod(taps)) * effort + 81)
    footprint = rng.random(taps) < pick(rng, 1, 1, 0.7, 0.2)
    footprint.flat[rng.integers(footprint.size)] = True
    percentile = pick(rng, 0, 50, 50, 100, round(rng.uniform(0, 100), 1))
    nodata = pick(rng, None, None, 0, 1)
    can_miss = nodata is not None or "float" in dtype
    options = {
        "mode": pick(rng, *MODES),
        "cval": pick(rng, 0, 1, np.nan if can_miss else 1),
        "origin": [pick(rng, 0, 0, int(rng.integers(n)) - n // 2) for n in taps],
        "axes": axes,
        "nan_policy": pick(rng, "propagate", "omit"),
        "nodata": nodata,
    }
    image = random_pixels(rng, shape, dtype)

    def check(result, _):
        if image.size:
            expected = rank_reference(image, percentile, footprint=footprint, **options)
            assert_array_equal(result, expected)

    is_size = footprint.all() and rng.random() < 0.7
    extent = {"size": taps} if is_size else {"footprint": Stored(rng, footprint)}
    arguments = [Stored(rng, image, dtype)] + [percentile] * (percentile not in NAMED)
    operation = NAMED.get(percentile, hl.percentile_filter)
    return Case(rng, operation, arguments, options | extent, shape, dtype, check)


DTYPES = ["bool", "float16", "bfloat16", "float32", "float64", *draws.INTEGERS]
THEMES = {
    f"rank-{dtype}": Theme(functools.partial(rank_case, dtype), 3 if dtype == "float32" else 1)
    for dtype in DTYPES
}
