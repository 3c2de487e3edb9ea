"""neg_inner_product, packed bits, and Minkowski's whole powers."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hotloop as hl
from support import assert_within
from support.distance_reference import BOOLEAN, BOUNDS, assert_in_bounds, reference
from support.distances import assert_both_engines, both_engines, each_float
from support.neighbours import assert_same, assert_same_rows, nearest_in, within_in


def assert_inner_products(x, y, device):
    with np.errstate(invalid="ignore", over="ignore"):
        terms = x[:, None].astype(np.longdouble) * y
        expected = -terms.sum(-1)
        expected = np.where(np.isinf(expected.astype(x.dtype)), expected * np.inf, expected)
    bound = BOUNDS[x.dtype.name][0] * np.abs(terms).sum(-1) + np.finfo(x.dtype).tiny
    for result in both_engines(x, y, "neg_inner_product", device):
        assert_within(result, expected, bound)


@each_float
@pytest.mark.parametrize("features", [1, 37, 5000])
def test_inner_products_are_within_the_bound(device, rng, dtype, features):
    x, y = (rng.normal(1, 1, (rows, features)).astype(dtype) for rows in (30, 70))
    x[0], y[0, 0], y[1, 0] = 0, np.nan, np.inf
    assert_inner_products(x, y, device)


@each_float
def test_an_inner_product_in_range_survives_terms_that_are_not(device, dtype):
    large = 2.0 ** (np.finfo(dtype).maxexp // 2 + 2)
    x = np.tile(np.array([large, large, 1], dtype), (20, 1))
    y = np.tile(
        np.array([[large, large / 256 - large, 0], [large, large, 0], [1, 1, 1]], dtype), (7, 1)
    )
    assert_inner_products(x, y, device)
    assert hl.cdist(x, y, "neg_inner_product", device=device)[0, 0] == -((large / 16) ** 2)


@each_float
@pytest.mark.parametrize("queries", [2, 9])
def test_negative_distances_come_first(device, rng, dtype, queries):
    x, data = (rng.integers(-2, 3, (rows, 20)).astype(dtype) for rows in (queries, 900))
    matrix = 0 - x @ data.T
    order = np.argsort(matrix, axis=1, kind="stable")
    for k in (7, 100, 900):
        assert_same(
            hl.knn(x, data, k, "neg_inner_product", device=device), nearest_in(matrix, order, k)
        )
    for radius in (-10, 3):
        found = hl.radius_neighbors(x, data, radius, "neg_inner_product", device=device)
        assert_same_rows(found, within_in(matrix, order, radius))


@pytest.mark.parametrize("metric", ["hamming", *BOOLEAN])
@pytest.mark.parametrize("width", [1, 13, 48, 1100])
def test_packed_rows_give_what_their_bits_give(device, rng, metric, width):
    x, y = (rng.integers(0, 256, (rows, width + 1), np.uint8)[:, 1:] for rows in (30, 70))
    x[0] = y[0] = 0
    bits = [np.unpackbits(it, axis=1).astype(bool) for it in (x, y)]
    expected = reference(bits[0][:, None], bits[1], metric)
    for result in both_engines(x, y, metric, device, packed=True):
        assert_in_bounds(result, expected, metric)
    assert_array_equal(
        hl.pdist(x, metric, packed=True, device=device), hl.pdist(bits[0], metric, device=device)
    )
    assert_same(
        hl.knn(x, y, 5, metric, packed=True, device=device), hl.knn(*bits, 5, metric, device=device)
    )


@pytest.mark.parametrize(
    ("dtype", "options", "words"),
    [
        ("u1", {"metric": "euclidean"}, "euclidean takes no packed bits"),
        ("i8", {"metric": "hamming"}, "must be uint8"),
        ("u1", {"metric": "hamming", "w": [1, 1]}, "take no w"),
    ],
)
def test_packed_is_refused_where_it_means_nothing(dtype, options, words):
    with pytest.raises(TypeError, match=words):
        hl.pdist(np.ones((3, 2), dtype), packed=True, **options)


@each_float
@pytest.mark.parametrize(
    ("p", "weighted"), [(3, False), (3, True), (4, False), (5, True), (6, False)]
)
def test_whole_powers_are_right_at_every_scale(device, rng, dtype, p, weighted):
    limit = np.finfo(dtype).maxexp - 8
    scales = 2.0 ** np.linspace(-limit, limit, 60)[:, None]
    x, y = ((rng.normal(size=(60, 7)) * scales).astype(dtype) for _ in range(2))
    y[30] = x[30]
    weights = {"w": np.r_[0, 1e-9, 1e9, rng.random(4)]} if weighted else {}
    assert_both_engines(x, y, "minkowski", device, p=p, **weights)
