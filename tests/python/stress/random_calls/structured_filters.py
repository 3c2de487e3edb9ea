"""Random filters of structured images, mostly at sizes where "auto" takes a transform."""

import functools

import numpy as np

import hotloop as hl
from random_calls import draws
from random_calls.case import Case, Theme
from random_calls.draws import pick
from random_calls.layouts import Stored
from support import MODES
from support.structured import IMAGES, WEIGHTS, assert_contract, assert_omitted, patches


def random_taps(rng):
    large, small = (tuple(rng.integers(*ends, 2).tolist()) for ends in ((33, 50), (3, 16)))
    long = int(rng.integers(100, 400))
    return pick(rng, large, large, large, large, small, (1, long), (long, 1))


def with_holes(rng, image):
    scattered = rng.random(image.shape) < 10 ** rng.uniform(-4.5, -1.5)
    region = patches(rng, image.shape, [0, 0, 1]) > 0
    return np.where(pick(rng, scattered, scattered, region), np.nan, image)


def make(rng, dtype):
    taps = random_taps(rng)
    side = 150 * draws.effort(rng) ** 0.3
    shape = tuple(int(count + side * rng.uniform(0.3, 1.3)) for count in taps)
    image = IMAGES[pick(rng, *IMAGES)](rng, shape)
    weights = WEIGHTS[pick(rng, *WEIGHTS)](rng, taps).astype(dtype)
    options = {
        "mode": pick(rng, *MODES),
        "cval": pick(rng, 0.0, 0.0, 3.0, np.nan),
        "extent": pick(rng, "same", "same", "valid", "full"),
    }
    can_omit = weights.min() >= 0 and weights.any()
    policy = pick(rng, "propagate", "propagate", "omit") if can_omit else "propagate"
    if policy == "omit" or rng.random() < 0.3:
        image = with_holes(rng, image)
    if policy == "propagate" and rng.random() < 0.1:
        draws.sprinkle(rng, image, [np.inf, -np.inf, 1e30])
    image = image.astype(dtype)
    growth = {"same": 0, "valid": -1, "full": 1}[options["extent"]]
    result_shape = [n + growth * (k - 1) for n, k in zip(shape, taps, strict=True)]

    def check(result, planned):
        (assert_omitted if policy == "omit" else assert_contract)(result, image, weights, **options)

    arguments = [Stored(rng, image, dtype), Stored(rng, weights)]
    given = options | {"nan_policy": policy}
    return Case(rng, hl.correlate, arguments, given, result_shape, dtype, check)


THEMES = {
    f"structured-{dtype}": Theme(functools.partial(make, dtype=dtype), share)
    for dtype, share in {"float32": 10, "float64": 4}.items()
}
