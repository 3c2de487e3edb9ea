"""Formulas on Dask arrays give what they give on whole ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hotloop as hl

da = pytest.importorskip("dask.array")
hd = pytest.importorskip("hotloop.dask")


def test_a_metric_is_traced_when_the_graph_is_made(rng):
    x, y, weights = rng.random((23, 7)), rng.random((31, 7)), rng.random(7)

    def metric(u, v):
        return np.sum(weights * np.maximum(u - v, 0))

    expected, lazy = hl.cdist(x, y, metric), (da.from_array(x, (5, 3)), da.from_array(y, (9, 4)))
    matrix, nearest = hd.cdist(*lazy, metric), hd.knn(*lazy, 3, metric)[0]
    paired = hd.paired_distances(lazy[0], lazy[1][:23], metric)
    offsets = hd.radius_neighbors(*lazy, 0.3, metric)[2]
    weights[:] = 0
    assert_allclose(matrix, expected)
    assert_allclose(nearest, np.sort(expected)[:, :3])
    assert_allclose(paired, np.diag(expected))
    assert_array_equal(np.diff(offsets.compute()), (expected <= 0.3).sum(1))
    assert hd.cdist(*lazy, metric).name != matrix.name


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b, k: (a * b + k,),
        lambda a, b, k: (a.sum(-1) > k, a[..., ::-1] * np.array([1, 2, 3])),
        lambda a, b, k: ((a - b).max(-1),),
    ],
)
def test_map(rng, function):
    a, b = rng.random((11, 13, 3)), rng.random((13, 1))
    found = hd.map(function, da.from_array(a, (4, 5, 2)), da.from_array(b, 6), 1.5)
    for result, expected in zip(found, function(a, b, 1.5), strict=True):
        assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
        assert_allclose(result.compute(), expected)


@pytest.mark.parametrize("mode", ["reflect", "wrap", "constant"])
def test_stencil(rng, mode):
    def function(w):
        return w[0, 0] - w[-1, -1], w.max(0)

    image, options = rng.random((2, 20, 23)), {"mode": mode, "origin": (1, 0), "axes": (-1, 1)}
    found = hd.stencil(function, da.from_array(image, (1, 6, 7)), (5, 2), **options)
    for result, expected in zip(found, hl.stencil(function, image, (5, 2), **options), strict=True):
        assert_array_equal(result.compute(), expected, strict=True)


def test_errors_come_at_once():
    with pytest.raises(TypeError, match=r"np\.where"):
        hd.map(lambda a: a if a else 0, da.ones(4))
    with pytest.raises(ValueError, match="broadcast"):
        hd.map(np.add, da.ones(4), da.ones(5))
    with pytest.raises(ValueError, match="origin"):
        hd.stencil(np.sum, da.ones(4), 3, origin=2)


def test_cupy_chunks_stay_on_the_gpu(cupy, rng):
    image = rng.random((20, 24))
    lazy = da.from_array(cupy.asarray(image), (7, 9), asarray=False)
    result = hd.map(np.hypot, hd.stencil(np.max, lazy, 3), lazy).compute()
    assert_allclose(result.get(), np.hypot(hl.maximum_filter(image, 3), image))
