"""Random calls of correlate, convolve, gaussian_filter and uniform_filter."""

import functools
import math

import numpy as np

import hotloop as hl
from random_calls import draws
from random_calls.case import Case, Theme
from random_calls.draws import pick
from random_calls.layouts import Stored
from support import MODES, correlate_reference

PRODUCTS = 150_000  # in the reference for a case of the least effort
PIXELS = 12_000
ONE_TRIP = 64  # the widest separable filter that every device applies at once


def default_dtype(stored):
    if "float" in stored:
        return stored
    return "float32" if np.dtype(stored).itemsize <= 2 else "float64"


def random_image(rng, shape, dtype):
    if "float" not in dtype and rng.random() < 0.5:
        return draws.sometimes_repeated(rng, draws.any_bits(rng, shape, dtype))
    values = rng.normal(size=shape) * pick(rng, 1, 50, 50, 1000)
    if dtype == "bool":
        return values > 0
    if rng.random() < 0.3:
        values = np.abs(values) * (rng.random(shape) < pick(rng, 1, 0.05))
    if dtype in ("float32", "float64", "bfloat16"):
        values *= pick(rng, 1, 1, 1, 1, 1e-25, 1e15, 1e30)
    if "float" in dtype and rng.random() < 0.4:
        specials = pick(
            rng, [np.nan], [np.inf, -np.inf], [-9999, 1e20, -1e30], draws.extremes(dtype)
        )
        draws.sprinkle(rng, values, specials)
    return draws.sometimes_repeated(rng, draws.to_nearest(values, dtype))


def random_weights(rng, taps, most_taps, has_rank_one):
    """The reference skips zeros, so a filter that is too large for it is made sparse."""
    density = min(pick(rng, 1, 1, 1, 0.6), most_taps / math.prod(taps))
    dtype = pick(rng, "float64", "float64", "float32", "int32")
    is_whole = dtype == "int32" or (dtype == "float32" and has_rank_one)
    is_positive = rng.random() < 0.3

    def factor(shape, density):
        values = rng.integers(-4, 5, shape) if is_whole else rng.normal(size=shape)
        kept = rng.random(shape) < density
        kept.flat[rng.integers(kept.size)] = True
        return (np.abs(values) if is_positive else values) * kept

    if has_rank_one and len(taps) > 1:
        shares = np.log(taps) / math.log(max(math.prod(taps), 2))
        factors = [factor(count, density**share) for count, share in zip(taps, shares, strict=True)]
        weights = functools.reduce(np.multiply.outer, factors)
    else:
        weights = factor(taps, density)
    if not is_whole:
        weights = weights * pick(rng, 1, 1 / weights.size, 1 / weights.size, 1e-4, 1e3)
    return weights.astype(dtype)


def random_frame(rng, filtered, pixels):
    """An image's shape, and the `filtered` axes among its batches and channels."""
    others = [pick(rng, 1, 2, 3, 3, 4, 5, 9) for _ in range(pick(rng, 0, 0, 1, 1, 2))]
    if others and rng.random() < 0.02:
        others[0] = 0
    sides = draws.lengths(
        rng, filtered, pick(rng, 300, 300, 20_000), pixels // max(math.prod(others), 1)
    )
    rank = filtered + len(others)
    first = pick(rng, 0, len(others), len(others) // 2)
    axes = pick(
        rng, *[range(first, first + filtered)] * 3, rng.permutation(rank)[:filtered].tolist()
    )
    shape = [sides[axes.index(it)] if it in axes else others.pop() for it in range(rank)]
    return tuple(shape), tuple(axis - rank * pick(rng, 0, 1) for axis in axes)


def random_border(rng):
    cval = pick(rng, 0.0, 0.0, 0.3, -2.5, 77.0, 77.0, np.nan, np.inf, -1e30)
    return {"mode": pick(rng, *MODES), "cval": cval}


def along(image, axes, weights, **options):
    """The reference, for weights whose last axes lie along `axes`."""
    axes, places = [it % image.ndim - image.ndim for it in axes], range(-len(axes), 0)
    options = {"origin": [0] * len(axes)} | options
    found = correlate_reference(np.moveaxis(image, axes, places), weights, **options)
    return [np.moveaxis(it, places, axes) for it in found]


def without_underflow(image, expected):
    """Takes out the tiniest pixels if any footprint has nothing larger.

    Its products underflow, so the bound does not reach that low.
    """
    if image.dtype.kind == "f" and image.dtype != np.float16:
        is_tiny = (image != 0) & (np.abs(image) <= np.finfo(image.dtype).tiny)
        if is_tiny.any():
            cleared = np.where(is_tiny, 0, image)
            if ((expected(cleared)[1] == 0) & (expected(image)[1] != 0)).any():
                return cleared
    return image


def largest_transformed(image, axes, taps, asked, planned, mode, cval):
    """The largest finite pixel that may share an FFT's tile with each output, or else 0.

    A tile of a 1-D pass holds several lines. Where "auto" plans several trips, any may be one.
    """
    has_trips = asked == "auto" and (len(taps) > 2 or (len(taps) == 2 and max(taps) > ONE_TRIP))
    if not (planned == "fft" or (planned == "separable" and has_trips)):
        return 0
    axes = axes if planned == "fft" and len(taps) == 2 and min(taps) > 1 else None
    sizes = np.abs(image.astype(np.float64))
    largest = np.where(np.isfinite(sizes), sizes, 0).max(axes, keepdims=True, initial=0)
    return np.maximum(largest, abs(cval) if mode == "constant" and np.isfinite(cval) else 0)


def assert_rounded(result, exact, scale, sizes, gain, stored, dtype):
    """The result is the rounding of some value that is within both bounds.

    `scale` is sum|w| * max|x|, `sizes` is each output's own sum|w x|, and `gain` is sum|w|.
    """
    is_double = "float64" in (default_dtype(stored), dtype)
    underflow = (sizes > 0) * max(gain, 1) * float(np.finfo("f8" if is_double else "f4").tiny)
    own = sizes * (1e-10 if is_double else 1e-4) + underflow
    bound = np.where(np.isfinite(exact), np.fmin(scale * (1e-13 if is_double else 1e-5), own), 0)
    low, high = (draws.to_nearest(it, dtype) for it in (exact - bound, exact + bound))
    wrong = ~((low <= result) & (result <= high) | np.isnan(low) & np.isnan(result))
    assert not wrong.any(), (
        f"{wrong.sum()} of {wrong.size} wrong, first at {np.argwhere(wrong)[0]}: "
        f"{result[wrong][0]} for {exact[wrong][0]!s} +- {bound[wrong][0]!s}"
    )


def assert_sign_is_kept(result, *inputs):
    if not any(np.any(it < 0) for it in inputs):
        assert not (result < 0).any(), "a negative output, from no negative input"


def random_taps(rng):
    if rng.random() < 0.2:
        return (draws.length(rng, 600),)
    if rng.random() < 0.25:
        longest = pick(rng, 3, 5, 7, 11)
        uneven = rng.integers(1, longest + 1, 3).tolist()
        return tuple(
            pick(rng, [min(longest, 7)] * 3, uneven, uneven, rng.integers(1, 4, 4).tolist())
        )
    side = pick(rng, 3, 3, 5, 7)
    small, middling = (tuple(rng.integers(1, most, 2).tolist()) for most in (9, 36))
    return pick(rng, (side, side), small, middling, tuple(draws.lengths(rng, 2, 300, 6000)))


def random_filters(rng, shape, axes):
    """The leading axes of the weights, and the shape to which they broadcast the image."""
    if rng.random() < 0.75:
        return (), list(shape)
    others = [it for it in range(-len(shape), 0) if it not in axes and it + len(shape) not in axes]
    count, grown = int(rng.integers(1, len(others) + 2)), [1, *shape]
    leading = []
    for axis in [-len(grown), *others][-count:]:
        leading.append(
            pick(rng, 1, 3, 3) if grown[axis] == 1 else pick(rng, 1, *[max(grown[axis], 1)] * 2)
        )
        grown[axis] = leading[-1] if grown[axis] == 1 else grown[axis]
    return tuple(leading), grown[count <= len(others) :]


def sum_case(rng, stored, dtype):
    effort, taps = draws.effort(rng), random_taps(rng)
    shape, axes = random_frame(rng, len(taps), PIXELS * effort)
    border = random_border(rng)
    if len(taps) > 2 and str(stored).endswith("int64"):  # exact sums need a cval that it holds
        border["cval"] = 77.0 * bool(border["cval"])
    options = border | {"extent": pick(rng, "same", "same", "valid", "full")}
    growth = {"same": 0, "valid": -1, "full": 1}[options["extent"]]
    (leading, result_shape), origin = random_filters(rng, shape, axes), [0] * len(taps)
    for axis, count in zip(axes, taps, strict=True):
        result_shape[axis % len(shape) - len(shape)] = max(shape[axis] + growth * (count - 1), 0)
    if growth == 0 and rng.random() < 0.5:
        origin = [int(rng.integers(count)) - count // 2 for count in taps]
    method = pick(rng, "auto", "direct", "separable", "fft")
    most_taps = max(PRODUCTS * effort // (math.prod(result_shape) + 400), 49)
    image = random_image(rng, shape, stored)
    has_rank_one, filters = method == "separable" or rng.random() < 0.3, math.prod(leading)
    weights = [
        random_weights(rng, taps, max(most_taps // filters, 9), has_rank_one)
        for _ in range(filters)
    ]
    weights = np.reshape(weights, leading + taps)
    filtered = tuple(range(-len(taps), 0))
    operation = pick(rng, hl.correlate, hl.convolve)

    def expected(image, weights=weights, options=options):
        slid, anchor = weights, origin
        if operation is hl.convolve:
            slid = np.flip(weights, filtered)
            anchor = [count % 2 - 1 - shift for count, shift in zip(taps, origin, strict=True)]
        return along(image, axes, slid, origin=anchor, **options)

    image = without_underflow(image, expected)

    def check(result, planned):
        exact, scale = expected(image)
        largest = largest_transformed(image, axes, taps, method, planned, **border)
        gain = np.abs(weights).sum(filtered, dtype=np.float64).max()
        magnitudes = np.abs(image.astype(np.longdouble)), np.abs(weights)
        sizes, _ = expected(*magnitudes, options | {"cval": abs(border["cval"])})
        if method == "separable":  # whose factors need not give back the smallest weights
            sizes = np.inf
        assert_rounded(result, exact, np.fmax(scale, largest * gain), sizes, gain, stored, dtype)
        assert_sign_is_kept(result, image, weights, options["cval"])

    given = options | {"method": method} | ({"origin": origin} if any(origin) else {})
    given |= naming(shape, axes, stored, dtype) | ({"axes": axes} if leading else {})
    arguments = [Stored(rng, image, stored), Stored(rng, weights)]
    return Case(rng, operation, arguments, given, result_shape, dtype, check)


def blur_case(rng, stored, dtype):
    shape, axes = random_frame(rng, pick(rng, 1, 2, 2, 2, 3, 4), PIXELS // 3 * draws.effort(rng))
    widest = pick(rng, 0.8, 2, 2, 5, 40 if math.prod(shape) < 1500 else 3)
    sigmas = [round(rng.uniform(0.2, widest), 3) * pick(rng, 0, 1, 1, 1, 1, 1) for _ in axes]
    sigma = pick(rng, sigmas, sigmas[0])
    truncate, border = pick(rng, 4.0, 4.0, 4.0, 0.0, 1.7, 6.0), random_border(rng)
    image = random_image(rng, shape, stored)
    method = pick(
        rng, "auto", "auto", "auto", "separable", "fft", "direct" if widest < 3 else "auto"
    )

    lines, operation, given = [], hl.gaussian_filter, {"truncate": truncate, "method": method}
    for each in np.broadcast_to(sigma, len(axes)):
        radius = int(truncate * each + 0.5)
        lines.append(
            np.exp(-((np.arange(-radius, radius + 1) / np.longdouble(each or 1)) ** 2) / 2)
        )
    origin = [0] * len(axes)
    if rng.random() < 0.3:
        sigma = [int(rng.integers(1, 8 * widest + 2)) for _ in axes]
        origin = [int(rng.integers(size)) - size // 2 for size in sigma]
        lines = [np.ones(size, np.longdouble) for size in sigma]
        operation, given, method = hl.uniform_filter, {"origin": origin}, "auto"

    def expected(image, border=border):
        exact, scale = image.astype(np.longdouble), np.abs(image.astype(np.longdouble))
        for axis, taps, shift in zip(axes, lines, origin, strict=True):
            if len(taps) > 1:
                exact = along(exact, [axis], taps / taps.sum(), origin=[shift], **border)[0]
                scale = along(scale, [axis], taps / taps.sum(), origin=[shift], **border)[1]
        return exact, scale

    image = without_underflow(image, expected)

    def check(result, planned):
        exact, scale = expected(image)
        taps = list(map(len, lines))
        scale = np.fmax(scale, largest_transformed(image, axes, taps, method, planned, **border))
        sizes, _ = expected(
            np.abs(image.astype(np.longdouble)), border | {"cval": abs(border["cval"])}
        )
        assert_rounded(result, exact, scale, sizes, 1, stored, dtype)
        assert_sign_is_kept(result, image, border["cval"])

    given |= border | naming(shape, axes, stored, dtype)
    return Case(rng, operation, [Stored(rng, image, stored), sigma], given, shape, dtype, check)


def naming(shape, axes, stored, dtype):
    """`axes` and `dtype`, where they are not the defaults."""
    is_plain = len(shape) <= 2 and [it % len(shape) for it in axes] == list(range(len(shape)))
    named = {} if is_plain else {"axes": axes}
    return named | ({} if dtype == default_dtype(stored) else {"dtype": dtype})


def make(rng, stored, dtype):
    return pick(rng, sum_case, sum_case, sum_case, blur_case)(rng, stored, dtype)


# The image's dtype and the result's, with their share of the cases.
DTYPES = {
    ("float32", "float32"): 14,
    ("float64", "float64"): 10,
    ("uint8", "uint8"): 8,
    ("uint8", "float32"): 4,
    ("float16", "float16"): 3,
    ("bfloat16", "bfloat16"): 2,
    ("bool", "float32"): 2,
    ("int8", "int16"): 2,
    ("uint16", "uint16"): 2,
    ("int16", "int8"): 2,
    ("int32", "float64"): 2,
    ("uint32", "uint64"): 2,
    ("int64", "int64"): 2,
    ("uint64", "float32"): 2,
    ("float32", "float64"): 2,
    ("float32", "int32"): 2,
    ("float64", "uint32"): 2,
}
THEMES = {
    f"filter-{stored}-{dtype}": Theme(functools.partial(make, stored=stored, dtype=dtype), share)
    for (stored, dtype), share in DTYPES.items()
}
