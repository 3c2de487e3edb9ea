"""Comparison of a result with a reference, within a bound."""

import numpy as np


def assert_within(result, expected, bound):
    """Element by element, with NaN and infinities in the same places."""
    result = np.asarray(result)
    assert result.shape == expected.shape
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(result[~finite], expected[~finite].astype(result.dtype))
    with np.errstate(invalid="ignore"):
        wrong = finite & ~(np.abs(result - expected) <= bound)
    assert not wrong.any(), (
        f"{wrong.sum()} wrong, first at {np.argwhere(wrong)[0]}: "
        f"{result[wrong][0]} for {expected[wrong][0]}"
    )
