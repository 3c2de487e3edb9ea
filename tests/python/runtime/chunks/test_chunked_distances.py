"""Distances between host arrays that go through a device in chunks."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial import distance

import hotloop as hl
from support.chunks import pixels
from support.distance_reference import (
    assert_distances,
    assert_in_bounds,
    default_parameters,
    reference,
)
from support.distances import is_slow, random_parameters, random_rows
from support.neighbours import assert_exact, assert_neighbours, whole_numbers


@pytest.mark.parametrize(
    "shapes",
    [
        ((5003, 20), (5003, 20)),
        ((20,), (5003, 20)),
        ((151, 1, 8), (149, 8)),
        ((2, 3001, 8), (3001, 8)),
    ],
    ids=str,
)
def test_paired_rows_broadcast_across_chunks(small, rng, shapes):
    x, y = (pixels(rng, *shape) for shape in shapes)
    assert_distances(hl.paired_distances(x, y, "canberra", device=small), x, y, "canberra")


@pytest.mark.parametrize("shape", [(301, 307, 100), (3, 20_001, 5), (20_001, 1, 5)], ids=str)
def test_cdist_takes_x_and_y_past_the_limit(small, rng, shape):
    x, y = (whole_numbers(rng, rows, shape[2]) for rows in shape[:2])
    result = hl.cdist(x, y, "cityblock", device=small)
    assert_array_equal(result, distance.cdist(x, y, "cityblock"))


@pytest.mark.parametrize("shape", [(401, 100), (1501, 3), (40, 1000)], ids=str)
def test_pdist_is_in_scipy_s_order_across_blocks(small, rng, shape):
    x = whole_numbers(rng, *shape)
    assert_array_equal(hl.pdist(x, "cityblock", device=small), distance.pdist(x, "cityblock"))


def assert_every_call(x, y, metric, device, **given):
    """Without `given`, V and VI come from all of a call's rows, or for knn from the data."""
    is_default = metric in ("seuclidean", "mahalanobis") and not given
    of_both, of_y = (
        default_parameters(metric, *it) if is_default else given for it in [(x, y), (y,)]
    )
    matrix = reference(x[:, None], y, metric, **of_both)
    assert_in_bounds(hl.cdist(x, y, metric, device=device, **given), matrix, metric, **of_both)
    searched = reference(x[:, None], y, metric, **of_y) if is_default else matrix
    assert_neighbours(hl.knn(x, y, 5, metric, device=device, **given), searched, metric, **of_y)
    paired = hl.paired_distances(x[:, None], y, metric, device=device, **given)
    assert_in_bounds(paired, matrix, metric, **of_both)
    first, second = (it[::101] for it in np.triu_indices(len(y), 1))
    condensed = hl.pdist(y, metric, device=device, **given)
    assert_distances(condensed[::101], y[first], y[second], metric, **of_y)


@pytest.mark.parametrize("metric", ["correlation", "jaccard", "jensenshannon", "mahalanobis"])
def test_transformed_rows_fit_the_limit_too(small, rng, metric):
    if is_slow(small) and metric != "correlation":
        pytest.skip("too many programs for OpenCL on a CPU")
    x, y = (random_rows(rng, (rows, 16), metric, np.float32) for rows in (37, 2001))
    given = random_parameters(rng, 16, metric, weighted=metric == "correlation")
    assert_every_call(x, y, metric, small, **given)


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_default_parameters_come_from_all_rows(small, rng, metric):
    x, y = pixels(rng, 37, 16) * 3, pixels(rng, 2001, 16)
    y += np.linspace(0, 2, len(y), dtype=np.float32)[:, None]  # no block is like the whole
    assert_every_call(x, y, metric, small)


def test_extreme_values_in_the_last_block_are_right(small, rng):
    x, y = pixels(rng, 37, 16), pixels(rng, 2001, 16)
    x[-2:] *= np.float32([[1e-30], [3e38]])
    y[-2:] *= np.float32([[1e-30], [3e38]])
    assert_every_call(x, y, "canberra", small)


@pytest.mark.parametrize(
    ("queries", "rows", "k"),
    [(1, 9001, 7), (9, 3001, 100), (3, 3001, 1100), (3001, 40, 7), (500, 500, 7)],
)
def test_ties_across_blocks_go_to_the_lowest_index(small, rng, queries, rows, k):
    """No block has as many as 500 of these rows."""
    assert_exact(whole_numbers(rng, queries), whole_numbers(rng, rows), k, small)


def test_k_may_be_every_row_and_nan_comes_last(small, rng):
    data = whole_numbers(rng, 1001)
    data[::97, 0], data[5::89, 1] = np.nan, np.inf
    assert_exact(whole_numbers(rng, 3), data, len(data), small)
