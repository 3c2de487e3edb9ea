"""The CPU's matrices from centred rows keep the contract of the other methods."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hotloop as hl
from support import hard_rows
from support.distance_reference import assert_in_bounds, reference
from support.distances import random_parameters

FEATURES = 70
each_metric = pytest.mark.parametrize(
    "metric", ["euclidean", "sqeuclidean", "seuclidean", "mahalanobis", "cosine"]
)


def centred(operation, *arguments, **parameters):
    assert hl.explain(operation, *arguments, **parameters, device="cpu").method == "centred"
    return operation(*arguments, **parameters, device="cpu")


def parameters_for(rng, metric):
    return random_parameters(rng, FEATURES, metric, weighted=True)


def assert_right(rng, x, y, metric):
    parameters, checked = parameters_for(rng, metric), np.r_[:6, -2, -1]
    expected = reference(x[checked, None], y, metric, **parameters)
    result = centred(hl.cdist, x, y, metric, **parameters)
    assert_in_bounds(result[checked], expected, metric, **parameters)


@each_metric
@pytest.mark.parametrize("kind", hard_rows.KINDS, ids=lambda it: it.__name__)
def test_hard_data_is_within_the_bound(rng, kind, metric):
    rows = rng.permutation(kind(rng, 2000, FEATURES).astype(np.float32))
    assert_right(rng, rows[:1003], rows[999:], metric)


@each_metric
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_few_near_or_extreme_rows_among_ordinary_ones_are_within_the_bound(rng, metric, dtype):
    x, y = 1e4 + 1e3 * rng.normal(size=(2, 1001, FEATURES))
    y[100:164] = x[0] + rng.normal(size=(64, FEATURES)) * np.geomspace(1e-4, 1e3, 64)[:, None]
    if dtype == np.float32:
        x[1, 3], x[2, 0], x[3, 1], y[7, 1], y[8] = np.nan, np.inf, 3e38, 3e38, 1e-40
    assert_right(rng, x.astype(dtype), y.astype(dtype), metric)


@pytest.mark.parametrize("spread", [1e-6, 1e-3, 0.05])
@pytest.mark.parametrize("metric", ["cosine", "correlation"])
def test_rows_that_point_one_way_keep_their_chords(rng, metric, spread):
    x, y = rng.normal(rng.normal(size=FEATURES), spread, (2, 1001, FEATURES)).astype(np.float32)
    x[1], x[2], x[3], y[4], y[5, 0] = -x[1], rng.normal(size=FEATURES), y[3], 0, np.nan
    assert_right(rng, x, y, metric)


@each_metric
def test_a_matrix_is_symmetric_and_pdist_is_its_triangle(rng, metric):
    x, parameters = rng.normal(99, 1, (1001, FEATURES)).astype("f4"), parameters_for(rng, metric)
    x[-1] = x[7]
    matrix = centred(hl.cdist, x, x, metric, **parameters)
    assert_array_equal(matrix, matrix.T)
    assert (matrix == 0).sum() == len(x) + 2
    triangle = centred(hl.pdist, x, metric, **parameters)
    assert_array_equal(triangle, matrix[np.triu_indices(len(x), 1)])
