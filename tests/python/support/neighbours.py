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
