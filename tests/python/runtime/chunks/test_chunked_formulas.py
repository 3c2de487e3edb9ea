"""Formulas on host arrays that go through a device in chunks."""

import numpy as np
from numpy.testing import assert_array_equal

import hotloop as hl
from support.neighbours import whole_numbers


def test_map_broadcasts_across_chunks(small, rng):
    a, b = whole_numbers(rng, 301, 307), whole_numbers(rng, 1, 307)
    product, is_less = hl.map(lambda a, b: (a * b, a < b), a, b, device=small)
    assert_array_equal(product, a * b)
    assert_array_equal(is_less, a < b)


def test_stencil_wraps_round_chunks(small, rng):
    image = whole_numbers(rng, 301, 307)
    result = hl.stencil(lambda w: w[0, 2] - w[2, 0], image, 3, mode="wrap", device=small)
    assert_array_equal(result, np.roll(image, (1, -1), (0, 1)) - np.roll(image, (-1, 1), (0, 1)))


def test_a_metric_takes_both_tables_past_the_limit(small, rng):
    x, y = whole_numbers(rng, 301, 100), whole_numbers(rng, 307, 100)
    weights = np.arange(100) % 3

    def metric(u, v):
        return np.sum(weights * np.abs(u - u.max(-1, keepdims=True) - v), -1)

    expected = metric(x[:, None], y)
    assert_array_equal(hl.cdist(x, y, metric, device=small), expected)
    assert_array_equal(hl.knn(x, y, 4, metric, device=small)[0], np.sort(expected)[:, :4])
    assert_array_equal(hl.paired_distances(x, y[:301], metric, device=small), np.diag(expected))
