"""With no limit, arrays of about 100 MB still take several chunks."""

import numpy as np
import pytest
from scipy.spatial import distance

import hotloop as hl
from support import assert_within
from support.neighbours import assert_exact, whole_numbers


@pytest.fixture
def large(rng):
    return rng.integers(0, 100, (5003, 5120), np.uint8).astype(np.float32)


@pytest.mark.parametrize("method", ["direct", "fft"])
def test_a_large_image_is_filtered(accelerator, large, method):
    weights = np.zeros((4, 5))
    weights[0, 0], weights[-1, -1] = 1, 2
    result = hl.correlate(large, weights, mode="wrap", method=method, device=accelerator)
    expected = np.roll(large, (2, 2), (0, 1)) + 2 * np.roll(large, (-1, -2), (0, 1))
    assert_within(result, expected, 0 if method == "direct" else 1e-5 * 3 * 99)


def test_large_arrays_are_added_in_place(accelerator, large):
    expected = large + large[::-1]
    hl.add(large, large[::-1], out=large, device=accelerator)
    assert np.array_equal(large, expected)


def test_large_inputs_give_their_distances(accelerator, large):
    rows = large.reshape(-1, 64)
    result = hl.paired_distances(rows[1:], rows[:-1], "cityblock", device=accelerator)
    assert np.array_equal(result, np.abs(np.diff(rows, axis=0)).sum(1))
    assert_exact(rows[[0, -1]], rows, 7, accelerator)


def test_large_matrices_are_filled(accelerator, rng):
    x = whole_numbers(rng, 7001, 2, values=1000)
    for name, inputs in ("cdist", (x[:5003], x[-5120:])), ("pdist", (x,)):
        result = getattr(hl, name)(*inputs, "cityblock", device=accelerator)
        assert np.array_equal(result, getattr(distance, name)(*inputs, "cityblock"))
