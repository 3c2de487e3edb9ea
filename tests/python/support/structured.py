"""Images and weights with the structure of real ones, and the filters' contract as one check."""

import functools

import numpy as np
from scipy import ndimage, signal

from support import MODES

# ---- Images, as float64 ----


@functools.cache
def _astronaut():
    from skimage import data

    return data.astronaut()[..., 0].astype(float)


def photograph(rng, shape):
    """It has black regions, saturated ones and whole values."""
    rows, columns = (np.arange(length) + rng.integers(512) for length in shape)
    return _astronaut()[np.ix_(rows % 512, columns % 512)]


def patches(rng, shape, levels):
    """Flat rectangles, some larger than any filter here."""
    image = np.full(shape, float(levels[0]))
    for _ in range(5):
        top, left = (rng.integers(length) for length in shape)
        height, width = (rng.integers(1, length + 1) for length in shape)
        image[top : top + height, left : left + width] = rng.choice(levels)
    return image


def dots(rng, shape):
    return np.where(rng.random(shape) < 10 ** rng.uniform(-4.5, -2), rng.uniform(1, 9, shape), 0)


def stars(rng, shape):
    bright = np.where(rng.random(shape) < 3e-4, 10 ** rng.uniform(2, 7, shape), 0)
    return rng.normal(rng.choice([0, 100]), 10, shape) + bright


def with_no_data(rng, shape):
    value = rng.choice([-9999, -(2**31), float(np.finfo(np.float32).min)])
    return np.where(patches(rng, shape, [0, 0, 0, 1]) > 0, value, rng.random(shape) / 100)


def decades(rng, shape):
    """Brightness falls by many powers of ten from one corner to the other."""
    ramp = np.add.outer(*(np.linspace(0, 1, length) for length in shape))
    return 10 ** (4 - ramp * rng.uniform(2, 9)) * rng.uniform(0.5, 1, shape)


def dead_lines(rng, shape):
    """As from a detector with a few dead rows and columns."""
    return rng.random(shape) * np.outer(*(rng.random(length) > 0.01 for length in shape))


def nearly_flat(rng, shape):
    """At its extremes but for a few pixels, which are only just inside them."""
    image = patches(rng, shape, [0.7, 1.9])
    inwards = np.where(image > 1, -1, 1) * 10 ** rng.uniform(-7, -3, shape)
    return image + np.where(rng.random(shape) < 0.01, inwards, 0)


IMAGES = {
    "photograph": photograph,
    "dots": dots,
    "mask": lambda rng, shape: patches(rng, shape, [0, 1]),
    "flat": lambda rng, shape: patches(rng, shape, [0, *rng.normal(size=3) * [1, 1e3, 1e-3]]),
    "nearly flat": nearly_flat,
    "stars": stars,
    "no-data": with_no_data,
    "decades": decades,
    "dead lines": dead_lines,
    "counts": lambda rng, shape: rng.integers(0, 4096, shape).astype(float),
    "zero mean": lambda rng, shape: rng.normal(size=shape),
}

# ---- Weights ----


def _squared_radius(taps):
    """1 at the middle of each side."""
    rows, columns = (np.linspace(-1, 1, count) * (count > 1) for count in taps)
    return np.add.outer(rows**2, columns**2)


def disk(radius):
    steps = np.arange(-radius, radius + 1)
    return (np.add.outer(steps**2, steps**2) <= radius**2).astype(np.float32)


def _normalised(weights):
    return weights / weights.sum()


def _zero_sum(weights):
    return weights - np.abs(weights) * weights.sum() / np.abs(weights).sum()


WEIGHTS = {
    "gaussian": lambda rng, taps: _normalised(np.exp(-8 * _squared_radius(taps))),
    "moffat": lambda rng, taps: _normalised((1 + 60 * _squared_radius(taps)) ** -2.5),
    "box": lambda rng, taps: _normalised(np.ones(taps)),
    "disk": lambda rng, taps: (_squared_radius(taps) <= 1) * 1.0,
    "mean of disk": lambda rng, taps: _normalised((_squared_radius(taps) <= 1) * 1.0),
    "whole": lambda rng, taps: rng.integers(-3, 4, taps).astype(float),
    "signed": lambda rng, taps: rng.normal(size=taps),
    "laplacian": lambda rng, taps: _zero_sum(
        (8 * _squared_radius(taps) - 1) * np.exp(-8 * _squared_radius(taps))
    ),
    "derivative": lambda rng, taps: (
        np.exp(-8 * _squared_radius(taps))
        * np.linspace(-1, 1, max(taps)).reshape((-1, 1) if taps[0] > taps[1] else (1, -1))
    ),
}

# ---- The reference ----


def padded(image, taps, mode="reflect", cval=0.0, origin=(0, 0), extent="same"):
    pads = [
        {"same": (k // 2 + shift, (k - 1) // 2 - shift), "valid": (0, 0), "full": (k - 1, k - 1)}[
            extent
        ]
        for k, shift in zip(taps, origin, strict=True)
    ]
    extra = {"constant_values": cval} if mode == "constant" else {}
    return np.pad(np.asarray(image, float), pads, MODES[mode], **extra)


def direct_sums(pixels, weights):
    """Of finite pixels, with no border: each is within 1e-13 of its own sum|w x|."""
    if weights.shape[0] > 1 == weights.shape[1]:
        return direct_sums(pixels.T, weights.T).T
    rows, columns = np.subtract(pixels.shape, weights.shape) + 1
    first = weights.shape[1] // 2
    scale = 2.0**300  # SciPy takes a row for symmetric if its sides differ by under 2e-16
    total = np.zeros((rows, columns))
    for i, row in enumerate(weights * scale):
        total += ndimage.correlate1d(pixels[i : i + rows], row)[:, first : first + columns]
    return total / scale


def reaches(pixels, taps):
    """Whether any true pixel lies under a true tap."""
    if not (pixels.any() and taps.any()):
        return np.False_
    return signal.fftconvolve(pixels * 1.0, taps[::-1, ::-1] * 1.0, "valid") > 0.5


def _assert_none(wrong, result, expected, fault):
    assert not wrong.any(), (
        f"{fault}: {wrong.sum()} outputs, first at {np.argwhere(wrong)[0]}: "
        f"{result[wrong][0]!r} for {np.broadcast_to(expected, wrong.shape)[wrong][0]!r}"
    )


@np.errstate(all="ignore")
def assert_contract(result, image, weights, **options):
    """All that docs/python.md promises of a 2-D correlation with a float32 or float64 result."""
    result, weights = np.asarray(result), np.asarray(weights, float)
    info = np.finfo(result.dtype)
    tolerance, overall = (1e-4, 1e-5) if result.dtype == np.float32 else (1e-10, 1e-13)
    pixels = padded(image, weights.shape, **options).astype(result.dtype).astype(float)
    finite = np.where(np.isfinite(pixels), pixels, 0)
    expected, sizes = direct_sums(finite, weights), direct_sums(abs(finite), abs(weights))
    assert result.shape == expected.shape
    for sign in (1, -1):
        for side in (1, -1):
            expected[reaches(pixels == sign * np.inf, side * weights > 0)] += sign * side * np.inf
    expected[reaches(np.isnan(pixels), weights != 0)] = np.nan
    is_number = np.isfinite(expected)
    is_same = (result == expected) | (np.isnan(result) & np.isnan(expected))
    _assert_none(~is_number & ~is_same, result, expected, "a special value is lost")

    gain = abs(weights).sum()
    bound = np.minimum(tolerance * sizes, overall * gain * abs(finite).max())
    bound += np.where(sizes > 0, float(info.tiny) * max(gain, 1), 0)
    low, high = ((expected + side * bound).astype(result.dtype) for side in (-1, 1))
    _assert_none(
        is_number & ~((low <= result) & (result <= high)), result, expected, "out of bound"
    )

    if (weights == np.rint(weights)).all() and (finite == np.rint(finite)).all():
        is_exact = is_number & (sizes < 2 / info.eps)
        _assert_none(is_exact & ~is_same, result, expected, "a whole sum is not exact")

    level = 1 if weights.min() >= 0 else 0
    if abs(weights.sum() - level) <= 4 * info.eps * gain:
        rows, columns = (
            slice(k // 2, k // 2 + n) for k, n in zip(weights.shape, result.shape, strict=True)
        )
        least = ndimage.minimum_filter(finite, weights.shape)[rows, columns]
        is_flat = is_number & (
            least == ndimage.maximum_filter(finite, weights.shape)[rows, columns]
        )
        _assert_none(is_flat & (result != level * least), result, level * least, "not flat")
        if level == 1 and is_number.any():
            inside = result.clip(np.nanmin(pixels), np.nanmax(pixels))
            _assert_none(is_number & (result != inside), result, inside, "out of range")


@np.errstate(all="ignore")
def assert_omitted(result, image, weights, **options):
    """The same for nan_policy="omit", with NaN for missing values and no negative weight."""
    result, weights = np.asarray(result), np.asarray(weights, float)
    pixels = padded(image, weights.shape, **options).astype(result.dtype).astype(float)
    valid = np.nan_to_num(pixels)
    scale = weights.sum() / direct_sums(~np.isnan(pixels) * 1.0, weights)
    expected, sizes = direct_sums(valid, weights) * scale, direct_sums(abs(valid), weights) * scale
    bound = sizes * (1e-4 if result.dtype == np.float32 else 1e-10) + np.finfo(result.dtype).tiny
    low, high = ((expected + side * bound).astype(result.dtype) for side in (-1, 1))
    is_right = np.where(np.isnan(expected), np.isnan(result), (low <= result) & (result <= high))
    _assert_none(~is_right, result, expected, "out of bound")
    if abs(weights.sum() - 1) <= 4 * np.finfo(result.dtype).eps and not np.isnan(pixels).all():
        inside = result.clip(np.nanmin(pixels), np.nanmax(pixels))
        _assert_none(abs(result - inside) > 0, result, inside, "out of range")
