"""The core's gradients of distances on each back end, against differences of SciPy's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import distance

import hotloop as hl
from hotloop._autodiff.distances import Distances
from support.devices import skip_on_pocl

WEIGHTED = ["braycurtis", "canberra", "chebyshev", "cityblock", "correlation", "cosine"]
WEIGHTED += ["euclidean", "minkowski", "sqeuclidean"]
CASES = [(it, name) for it in WEIGHTED for name in (None, "w")]
CASES += [("seuclidean", "V"), ("mahalanobis", "VI"), ("jensenshannon", None)]
CASES += [("neg_inner_product", None)]
ON_POCL = [("euclidean", "w"), ("neg_inner_product", None)]
each_case = pytest.mark.parametrize(("metric", "name"), CASES)


def inputs(rng, name, rows=(5, 7), features=6):
    x, y = (rng.uniform(0.5, 2, (it, features)) for it in rows)
    square = rng.normal(size=(features, features))
    matrix = square @ square.T + np.eye(features) + 0.1 * square  # which need not be symmetric
    return [x, y] + (
        [] if name is None else [matrix if name == "VI" else rng.uniform(0.1, 3, features)]
    )


def keywords_of(metric, name, arrays):
    return ({"p": 1.5} if metric == "minkowski" else {}) | ({name: arrays[2]} if name else {})


def gradients(metric, name, arrays, upstream, device):
    keywords = keywords_of(metric, name, arrays)
    found = hl.cdist(*arrays[:2], metric, **keywords, device="cpu")
    given = [*arrays[:2], found, upstream, None, *map(keywords.get, ("w", "V", "VI"))]
    operation = Distances(operation="cdist", metric=metric, p=keywords.get("p"))
    return [operation.run_gradient(of, given, device) for of in range(len(arrays))]


def differences(loss, arrays, step=1e-6):
    found = [np.empty_like(it) for it in arrays]
    for array, slopes in zip(arrays, found, strict=True):
        for place in np.ndindex(array.shape):
            middle, ends = array[place], []
            for array[place] in (middle - step, middle + step):
                ends.append(loss())
            array[place], slopes[place] = middle, (ends[1] - ends[0]) / (2 * step)
    return found


@each_case
def test_each_array_has_the_slope_of_scipy_s_distance(rng, device, metric, name):
    skip_on_pocl(device, when=(metric, name) not in [*ON_POCL, ("mahalanobis", "VI")])
    arrays, upstream = inputs(rng, name), rng.normal(size=(5, 7))

    def loss():
        if metric == "neg_inner_product":
            return -(arrays[0] @ arrays[1].T * upstream).sum()
        keywords = keywords_of(metric, name, arrays)
        return (distance.cdist(*arrays[:2], metric, **keywords) * upstream).sum()

    found = gradients(metric, name, arrays, upstream, device)
    for result, expected in zip(found, differences(loss, arrays), strict=True):
        assert_allclose(result, expected, atol=1e-7, strict=True)


@pytest.mark.parametrize(("metric", "name"), [*CASES, ("chisquare", None), ("hellinger", None)])
@pytest.mark.parametrize("rows", [(4, 5), (70, 130)], ids=["rows", "tiles"])
def test_only_a_nan_distance_that_the_loss_uses_reaches_a_gradient(rng, device, metric, name, rows):
    skip_on_pocl(device, when=(metric, name) not in ON_POCL)
    arrays, upstream = inputs(rng, name, rows, 40), rng.normal(size=rows)
    upstream[1], upstream[:, 2:4] = 0, 0
    expected = gradients(metric, name, arrays, upstream, device)
    arrays[0][1, 3] = arrays[1][2, 0] = np.nan
    arrays[1][3, 5] = np.inf
    for result, clean in zip(
        gradients(metric, name, arrays, upstream, device), expected, strict=True
    ):
        assert_array_equal(result, clean)
    upstream[0, 2] = 1
    of_x, of_y, *_ = gradients(metric, name, arrays, upstream, device)
    assert [np.flatnonzero(np.isnan(it).any(1)).tolist() for it in (of_x, of_y)] == [[0], [2]]


@each_case
def test_equal_rows_and_rows_of_zeros_have_finite_gradients(rng, metric, name):
    arrays = inputs(rng, name)
    arrays[1][0] = arrays[0][0]
    arrays[0][1, :3] = arrays[1][1, 2:] = 0
    if metric != "jensenshannon":
        arrays[0][2] = arrays[1][2] = 0
    upstream = 1.0 * np.isfinite(hl.cdist(*arrays[:2], metric, **keywords_of(metric, name, arrays)))
    assert all(np.isfinite(it).all() for it in gradients(metric, name, arrays, upstream, "cpu"))


@each_case
@pytest.mark.parametrize("scale", [2.0**-50, 1, 2.0**50], ids=["small", "plain", "large"])
def test_float32_has_the_gradients_of_float64(rng, metric, name, scale):
    arrays = [it.astype(np.float32) for it in inputs(rng, name, (30, 300), 20)]
    arrays[:2] = (it * np.float32(scale) for it in arrays[:2])
    upstream = rng.normal(size=(30, 300)).astype(np.float32)
    expected = gradients(metric, name, [it.astype(float) for it in arrays], upstream, "cpu")
    for result, wide in zip(
        gradients(metric, name, arrays, upstream, "cpu"), expected, strict=True
    ):
        assert result.dtype == np.float32
        assert_allclose(result, wide, atol=2e-5 * abs(wide).max())


def test_mahalanobis_is_right_on_correlated_float32_columns(rng):
    base = rng.normal(size=(60, 1))
    rows = (1000 + base * [1, 300, 0.01] + rng.normal(size=(60, 3)) * [1e-2, 1, 1e-3]).astype("f4")
    arrays, upstream = (
        [rows[:20], rows[20:], np.linalg.inv(np.cov(rows.T))],
        np.ones((20, 40), "f4"),
    )
    wide = [it.astype(float) for it in arrays]
    gaps = wide[0][:, None] - wide[1]
    each = gaps / distance.cdist(*wide[:2], "mahalanobis", VI=wide[2])[..., None]
    of_x, _, of_matrix = gradients("mahalanobis", "VI", arrays, upstream, "cpu")
    assert_allclose(of_x, each.sum(1) @ wide[2], atol=2e-4 * abs(each @ wide[2]).sum(1).max())
    assert_allclose(of_matrix, np.einsum("ijk,ijl->kl", each, gaps) / 2, rtol=1e-5)


@pytest.mark.parametrize("name", [None, "w"])
def test_correlation_takes_rows_with_a_large_mean_and_constant_ones(rng, name):
    arrays = [np.float32(np.round(it * 64) / 64) for it in inputs(rng, name, features=7)]
    arrays[0][0] = 0.1
    upstream = rng.normal(size=(5, 7)).astype(np.float32)
    expected = gradients("correlation", name, arrays, upstream, "cpu")
    arrays[1] += 2**16
    found = gradients("correlation", name, arrays, upstream, "cpu")
    assert_allclose(np.r_[*found[:2]], np.r_[*expected[:2]], atol=1e-5, equal_nan=False)
    assert not found[0][0].any()
