"""The drop-ins trace a function that is their metric, and leave any other to the peer."""

import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import distance as theirs
from sklearn import neighbors

from hotloop import accel
from hotloop import sklearn as ours
from hotloop.scipy.spatial import distance


def power(u, v, p=2):
    return np.sum(np.abs(u - v) ** p)


def median(u, v, p=2):
    return np.median(np.abs(u - v) ** p)


def test_scipy_s_drop_in_runs_a_formula_itself(without_peers, rng):
    x = rng.random((9, 5), np.float32)
    assert_allclose(
        distance.cdist(x, x, power, p=3), theirs.cdist(x, x, power, p=3), 1e-5, strict=True
    )
    assert_allclose(distance.pdist(x, power), theirs.pdist(x, power), 1e-5)
    with pytest.raises(NotImplementedError, match=r"uses np\.median"):
        distance.pdist(x, median)


def test_scipy_gets_what_a_formula_would_not_compute_alike(rng):
    x = rng.integers(0, 256, (6, 5), np.uint8)
    assert_array_equal(distance.pdist(x, power), theirs.pdist(x, power))  # whose bytes wrap
    assert_array_equal(distance.pdist(x / 2, median), theirs.pdist(x / 2, median))
    calls = itertools.count()
    assert np.ptp(distance.pdist(x / 2, lambda u, v: 0 * u[0] + next(calls))) == 14


def test_accel_takes_a_function(rng):
    x, calls = rng.random((100, 16)), []
    expected = theirs.cdist(x, x, power)
    accel.install()
    try:
        assert_allclose(theirs.cdist(x, x, lambda u, v: calls.append(1) or power(u, v)), expected)
    finally:
        accel.uninstall()
    assert len(calls) < 5


@pytest.mark.parametrize("metric", [power, median, "haversine", "nan_euclidean"])
def test_estimators_agree_with_scikit_learn(rng, metric):
    rows = rng.random((40, 2))
    rows[::7, 0] = np.nan if metric == "nan_euclidean" else rows[::7, 0]
    options = {"metric": metric, "metric_params": {"p": 1.5} if callable(metric) else None}
    model = pickle.loads(pickle.dumps(ours.NearestNeighbors(radius=0.2, **options).fit(rows)))
    peer = neighbors.NearestNeighbors(
        radius=0.2, p=None if callable(metric) else 2, algorithm="brute", **options
    ).fit(rows)
    for queries in (None, rng.random((5, 2))):
        assert_allclose(model.kneighbors(queries)[0], peer.kneighbors(queries)[0], 1e-7)
        graphs = (it.radius_neighbors_graph(queries).toarray() for it in (model, peer))
        assert_array_equal(*graphs)


def test_a_named_gpu_is_never_left_for_scikit_learn(rng):
    with pytest.raises(NotImplementedError, match=r"uses np\.median"):
        ours.NearestNeighbors(metric=median, device="cuda").fit(rng.random((9, 2)))
