"""The reference that judges hotloop is itself judged by SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial import distance

from support.distance_reference import BOOLEAN, assert_in_bounds, default_parameters, reference
from support.distances import each_float, each_formula, random_parameters, random_rows


@each_formula
@pytest.mark.filterwarnings("ignore:invalid value")
def test_the_reference_agrees_with_scipy(rng, metric, weighted):
    x, y = random_rows(rng, (20, 9), metric), random_rows(rng, (30, 9), metric)
    x[0] = y[0] = 0
    x[1, 0] = -1
    if metric in BOOLEAN:
        x, y = x != 0, y != 0
    parameters = random_parameters(rng, 9, metric, weighted)
    expected = distance.cdist(x, y, metric, **parameters)
    result = reference(x[:, None], y, metric, **parameters)
    if metric == "jensenshannon":
        result, expected = result**2, expected**2
    assert_allclose(result.astype(float), expected, rtol=1e-13, atol=1e-14)


@pytest.mark.parametrize("p", [0.5, 1, 2, 40, np.inf])
def test_its_powers_agree_with_scipy(rng, p):
    x, w = rng.normal(size=(8, 5)), [1, 0, 2, 0.5, 3]
    result = reference(x[:, None], x, "minkowski", p=p, w=w)
    assert_allclose(result.astype(float), distance.cdist(x, x, "minkowski", p=p, w=w), rtol=1e-13)


@pytest.mark.parametrize("metric", ["mahalanobis", "seuclidean"])
def test_its_default_parameters_agree_with_scipy(rng, metric):
    x, y = rng.normal(size=(20, 4)), rng.normal(2, 3, (30, 4))
    result = reference(x[:, None], y, metric, **default_parameters(metric, x, y))
    assert_allclose(result.astype(float), distance.cdist(x, y, metric), rtol=1e-13)


@each_float
@pytest.mark.parametrize("metric", ["cosine", "euclidean", "jensenshannon"])
def test_a_result_just_outside_its_bound_fails(metric, dtype):
    bound = 1e-5 if dtype == np.float32 else 1e-12
    expected = np.ones(2, np.longdouble)
    assert_in_bounds(np.array([1, 1 + 0.4 * bound], dtype), expected, metric)
    for wrong in (1 + 1.1 * bound, np.nan):
        with pytest.raises(AssertionError):
            assert_in_bounds(np.array([1, wrong], dtype), expected, metric)
