"""Inputs and references for the image operations."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

FULL = {"uint8": 255, "uint16": 65535, "float32": 1}


def picture(rng, shape, dtype):
    """A third of its values are 0 or full, as alphas often are."""
    values = np.clip(rng.uniform(-0.25, 1.25, shape), 0, 1)
    return (values * FULL[dtype]).astype(dtype)


def rounded(numerator, denominator):
    """Half to even, in integers."""
    whole, rest = np.divmod(numerator, denominator)
    return whole + (2 * rest + whole % 2 > denominator)


def over(top, bottom):
    """For images of one shape, with alpha."""
    full = FULL[top.dtype.name]
    wide = float if full == 1 else np.int64
    upper, lower = top.astype(wide), bottom.astype(wide)
    of_top, of_bottom = upper[..., -1:] * full, lower[..., -1:] * (full - upper[..., -1:])
    alpha = of_top + of_bottom
    divide = np.divide if full == 1 else rounded
    result = divide(upper * of_top + lower * of_bottom, np.where(alpha == 0, 1, alpha))
    result = np.where(alpha == 0, lower, result)
    result[..., -1:] = divide(alpha, full)
    return result.astype(top.dtype)


def pasted(top, bottom, offset):
    """A layer of bottom's shape, transparent but for the top."""
    layer = np.zeros_like(bottom)
    for row, column in np.ndindex(top.shape[:2]):
        y, x = row + offset[0], column + offset[1]
        if 0 <= y < bottom.shape[0] and 0 <= x < bottom.shape[1]:
            layer[y, x] = top[row, column]
    return layer


def assert_pixels(result, expected):
    if expected.dtype == np.float32:
        assert_allclose(result, expected, rtol=0, atol=4e-7, strict=True)
    else:
        assert_array_equal(result, expected, strict=True)
