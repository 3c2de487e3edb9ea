"""Random calls of image.add, image.blend and image.composite."""

import functools
from fractions import Fraction

import numpy as np

import hotloop as hl
from random_calls import draws
from random_calls.case import Case, Theme
from random_calls.draws import pick
from random_calls.layouts import Stored
from support.image_reference import FULL, assert_pixels, over, pasted, picture, rounded

PIXELS = 4000  # in a case of the least effort


def widened(image, dtype, colours):
    """With `colours` channels, and then alpha."""
    image = np.atleast_3d(image)
    levels = (image.astype(np.float64) * FULL[dtype] / FULL[image.dtype.name]).astype(dtype)
    has_alpha = image.shape[2] % 2 == 0
    result = np.full((*image.shape[:2], colours + 1), FULL[dtype], dtype)
    result[..., :-1] = levels[..., : image.shape[2] - has_alpha]
    if has_alpha:
        result[..., -1] = levels[..., -1]
    return result


def added(a, b, alpha):
    full = FULL[a.dtype.name]
    total = np.minimum(a.astype(np.float64) + b, full)
    total[..., -1] = {"add": total[..., -1], "opaque": full, "first": a[..., -1]}[alpha]
    return total.astype(a.dtype)


def blended(a, b, t):
    wide = np.float64 if a.dtype == np.float32 else np.int64
    mixed = a.astype(wide) * (t.denominator - t.numerator) + b.astype(wide) * t.numerator
    mixed = mixed / t.denominator if wide is np.float64 else rounded(mixed, t.denominator)
    return np.clip(mixed, 0, FULL[a.dtype.name]).astype(a.dtype)


def make(rng, dtypes):
    operation = pick(rng, hl.image.add, hl.image.blend, hl.image.composite)
    sizes = [draws.lengths(rng, 2, 3000, PIXELS * draws.effort(rng))] * 2
    if operation is hl.image.composite and rng.random() < 0.7:
        sizes[0] = draws.lengths(rng, 2, 3000, PIXELS)
    channels = [pick(rng, (), (1,), (2,), (3,), (4,), (4,)) for _ in range(2)]
    channels = pick(rng, channels, channels[:1] * 2)
    images = [
        draws.sometimes_repeated(rng, picture(rng, (*size, *count), dtype))
        for size, count, dtype in zip(sizes, channels, dtypes[:: pick(rng, 1, -1)], strict=True)
    ]
    counts = [np.atleast_3d(it).shape[2] for it in images]
    colours = 3 if max(counts) > 2 else 1
    kept = colours + any(count % 2 == 0 for count in counts)
    a, b = (widened(it, dtypes[1], colours) for it in images)
    arguments, options = [Stored(rng, it) for it in images], {}
    if operation is hl.image.add:
        options["alpha"] = pick(rng, "add", "opaque", "first")
        expected = added(a, b, **options)
    elif operation is hl.image.blend:
        inside = Fraction(int(rng.integers(101)), 100)
        t = pick(rng, inside, inside, Fraction(int(rng.integers(-4, 13)), 8))
        arguments.append(float(t))
        expected = blended(a, b, t)
    else:
        anywhere = tuple(int(rng.integers(-t, s + 1)) for t, s in zip(*sizes, strict=True))
        options["offset"] = pick(rng, (0, 0), anywhere, anywhere)
        expected = over(pasted(a, b, **options), b)
    expected = expected[..., :kept] if any(channels) else expected[..., 0]

    def check(result, _):
        assert_pixels(result, expected)

    return Case(rng, operation, arguments, options, expected.shape, dtypes[1], check)


THEMES = {
    f"image-{a}-{b}": Theme(functools.partial(make, dtypes=(a, b)), 4 if a == b else 1)
    for i, a in enumerate(FULL)
    for b in list(FULL)[i:]
}
