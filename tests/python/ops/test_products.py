"""cdist and pdist on tensor cores keep the contract of the other methods."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hotloop as hl
from support import hard_rows
from support.distance_reference import assert_in_bounds, reference
from support.distances import each_float, random_parameters


def by_products(operation, *tables, metric="euclidean", **parameters):
    resident = [hl.asarray(it, "cuda") for it in tables]
    assert hl.explain(operation, *resident, metric, **parameters).method == "products"
    return operation(*resident, metric, **parameters).to_numpy()


def rows_of(rng, kind, features, dtype):
    count = max(int((2**30 / features) ** 0.5) + 3, 515)
    with np.errstate(over="ignore"):
        rows = rng.permutation(kind(rng, 2 * count, features).astype(dtype))
    rows[count : count + 4] = rows[:4]
    return rows[: count - 1], rows[count - 2 :]


def assert_right(x, y, metric, **parameters):
    checked = np.r_[:6, len(x) // 2, -2, -1]
    result = by_products(hl.cdist, x, y, metric=metric, **parameters)[checked]
    expected = reference(x[checked, None], y, metric, **parameters)
    assert_in_bounds(result, expected, metric, **parameters)


@each_float
@pytest.mark.parametrize("kind", hard_rows.KINDS, ids=lambda it: it.__name__)
def test_hard_data_is_within_the_bound(cuda, rng, kind, dtype):
    x, y = rows_of(rng, kind, 250, dtype)
    for metric in ("euclidean", "sqeuclidean", "cosine"):
        assert_right(x, y, metric)


@each_float
@pytest.mark.parametrize("features", [32, 77, 1536])
def test_rows_whose_products_all_have_one_sign_are_within_the_bound(cuda, rng, features, dtype):
    """Truncation then errs the same way in every term. The pairs run from near to far."""
    x, y = rows_of(rng, hard_rows.noise, features, dtype)
    y[4:20] = np.abs(y[4:20]) + np.linspace(0, 6, 16)[:, None]
    x[4:6] = np.abs(x[4:6]) + np.c_[[1, 3]]
    for metric in ("euclidean", "cosine"):
        assert_right(x, y, metric)


@pytest.mark.parametrize(
    "metric", ["euclidean", "cosine", "correlation", "seuclidean", "mahalanobis"]
)
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_weighted_whitened_and_half_rows_are_within_the_bound(cuda, rng, metric, dtype):
    x, y = rows_of(rng, hard_rows.noise, 70, dtype)
    for weighted in {False, metric in ("euclidean", "cosine")}:
        assert_right(x, y, metric, **random_parameters(rng, 70, metric, weighted))


@pytest.mark.parametrize("spread", [1e-6, 1e-3, 0.06, 0.3])
@pytest.mark.parametrize("features", [32, 250, 1536])
def test_rows_that_point_one_way_keep_their_chords(cuda, rng, features, spread):
    """A few point elsewhere, and some of those lie together."""
    x, y = rows_of(rng, hard_rows.noise, features, np.float32)
    way, other = rng.normal(size=(2, features)).astype(np.float32)
    for rows in x, y:
        rows *= spread
        rows[3:] += way
        rows[1:3] += other
        rows[-1] *= -1
    y[9] = 0
    for metric in "cosine", "correlation":
        assert_right(x, y, metric)
    matrix = by_products(hl.cdist, x, x, metric="cosine")
    assert_array_equal(matrix, matrix.T)
    assert not matrix.diagonal().any()


def test_rows_with_no_feature_in_common_are_exactly_one_apart(cuda, rng):
    x, y = rng.random((2, 2100, 250), np.float32)
    x[:, :100] = y[:, 100:] = 0
    assert (by_products(hl.cdist, x, y, metric="cosine") == 1).all()


def test_bfloat16_rows_of_any_scale_are_within_the_bound(cuda_torch, rng):
    rows = rows_of(rng, hard_rows.noise, 300, np.float32)
    for it in rows:
        it[1:5] *= [[1e-15], [1e-30], [1e15], [1e30]]
    x, y = (cuda_torch.from_numpy(it).cuda().bfloat16() for it in rows)
    expected = reference(x[:6, None].float().cpu(), y.float().cpu(), "cosine")
    assert_in_bounds(by_products(hl.cdist, x, y, metric="cosine")[:6], expected, "cosine")


@pytest.mark.parametrize("features", [768, 1536])
def test_long_half_rows_of_one_sign_are_within_the_bound(cuda, rng, features):
    x, y = (np.abs(it) for it in rows_of(rng, hard_rows.noise, features, np.float16))
    assert_right(x, y, "cosine")


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("kind", [hard_rows.noise, hard_rows.clusters])
def test_a_matrix_is_symmetric_and_pdist_is_its_triangle(cuda, rng, metric, kind, dtype):
    _, x = rows_of(rng, kind, 130, dtype)
    x[-1] = x[7]
    matrix = by_products(hl.cdist, x, x, metric=metric)
    assert_array_equal(matrix, matrix.T)
    assert not matrix.diagonal().any()
    assert matrix[7, -1] == 0
    assert_array_equal(by_products(hl.pdist, x, metric=metric), matrix[np.triu_indices(len(x), 1)])


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_whole_rows_give_whole_squares(cuda, rng, dtype):
    x, y = (
        np.floor(20 * it + 128).astype(dtype) for it in rows_of(rng, hard_rows.noise, 64, float)
    )
    expected = ((x[:9, None].astype(int) - y.astype(int)) ** 2).sum(-1)
    assert_array_equal(by_products(hl.cdist, x, y, metric="sqeuclidean")[:9], expected)
