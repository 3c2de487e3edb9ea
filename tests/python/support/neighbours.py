"""Inputs and references for the tests of knn."""

import numpy as np
from numpy.testing import assert_array_equal
from scipy.spatial import distance

import hotloop as hl
from support.distance_reference import assert_in_bounds

FEATURES = 36  # enough for the CPU to leave its tiles when there are few queries


def whole_numbers(rng, rows, features=FEATURES, values=4, dtype=np.float32):
    """Their cityblock distances are exact, and full of ties."""
    return rng.integers(0, values, (rows, features)).astype(dtype)


def exact_neighbours(queries, data, k):
    matrix = distance.cdist(queries, data, "cityblock").astype(data.dtype)
    indices = np.argsort(matrix, axis=1, kind="stable")[:, :k].astype(np.int64)
    return np.take_along_axis(matrix, indices, 1), indices


def assert_same(result, expected):
    assert_array_equal(result[1], expected[1], strict=True)
    assert_array_equal(result[0], expected[0], strict=True)


def assert_exact(queries, data, k, device):
    result = hl.knn(queries, data, k, "cityblock", device=device)
    assert_same(result, exact_neighbours(queries, data, k))


def assert_neighbours(result, matrix, metric, **parameters):
    """Rounding may swap near ties, so the rows are judged by their true distances."""
    distances, indices = map(np.asarray, result)
    assert indices.dtype == np.int64
    assert indices.min() >= 0
    assert (np.diff(np.sort(indices)) > 0).all()
    assert_array_equal(distances, np.sort(distances))
    assert_in_bounds(distances, np.take_along_axis(matrix, indices, 1), metric, **parameters)
    assert_in_bounds(distances, np.sort(matrix)[:, : indices.shape[1]], metric, **parameters)


def every_pair(queries, data, metric, device, **parameters):
    """The matrix of distances, and each query's rows in order. No shortcut has a part in it."""
    plan = hl.explain(hl.cdist, queries, data, metric, device=device, **parameters)
    assert plan.method in ("tiles", "rows")
    matrix = hl.cdist(queries, data, metric, device=device, **parameters)
    return matrix, np.argsort(matrix, axis=1, kind="stable")


def nearest_in(matrix, order, k):
    return np.take_along_axis(matrix, order[:, :k], 1), order[:, :k]


def within_in(matrix, order, radius):
    distances = np.take_along_axis(matrix, order, 1)
    kept = distances <= radius
    return distances[kept], order[kept], np.concatenate([[0], kept.sum(1).cumsum()])


def some_rows_of(found, queries):
    """Those queries' part of radius_neighbors's result."""
    distances, indices, offsets = map(np.asarray, found)
    assert offsets[0] == 0
    assert offsets[-1] == len(distances) == len(indices)
    places = np.concatenate([np.arange(offsets[it], offsets[it + 1]) for it in queries])
    return distances[places], indices[places], np.r_[0, np.diff(offsets)[queries].cumsum()]


def assert_same_rows(found, expected):
    for ours, theirs in zip(found[::-1], expected[::-1], strict=True):
        assert_array_equal(np.asarray(ours), theirs, strict=True)
