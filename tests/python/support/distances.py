"""Inputs for the distance tests, and a way into each engine."""

import numpy as np
import pytest

import hotloop as hl
from support.distance_reference import METRICS, WEIGHTED, assert_in_bounds, reference

FORMULAS = [(it, False) for it in METRICS] + [(it, True) for it in WEIGHTED]

each_float = pytest.mark.parametrize("dtype", [np.float32, np.float64])
each_metric = pytest.mark.parametrize("metric", METRICS)
each_formula = pytest.mark.parametrize(
    ("metric", "weighted"),
    FORMULAS,
    ids=[metric + "-weighted" * weighted for metric, weighted in FORMULAS],
)


def random_rows(rng, shape, metric, dtype=np.float64, densities=(1, 0.6, 0.3)):
    """Each row draws its share of non-zero values from `densities`."""
    values = rng.normal(size=shape)
    if metric == "hamming":
        values = np.ceil(values)
    if metric == "jensenshannon":
        values = np.abs(values)
    kept = rng.random(shape) < rng.choice(densities, (*shape[:-1], 1))
    return (values * kept).astype(dtype)


def random_parameters(rng, features, metric, weighted=False):
    positive = rng.uniform(0.1, 3, features)
    if metric == "seuclidean":
        return {"V": positive}
    if metric == "mahalanobis":
        noise = rng.normal(size=(features, features))
        return {"VI": np.eye(features) + noise @ noise.T / features}
    parameters = {"p": 3} if metric == "minkowski" else {}
    if weighted:
        parameters["w"] = positive * (np.arange(features) % 5 != 3)
    return parameters


def both_engines(x, y, metric, device, **parameters):
    """Every row of x against every row of y, row by row and then in tiles."""
    assert hl.explain(hl.cdist, x, y, metric, device=device, **parameters).method == "tiles"
    yield hl.paired_distances(x[:, None], y, metric, device=device, **parameters)
    yield hl.cdist(x, y, metric, device=device, **parameters)


def assert_both_engines(x, y, metric, device, **parameters):
    expected = reference(x[:, None], y, metric, **parameters)
    for result in both_engines(x, y, metric, device, **parameters):
        assert_in_bounds(result, expected, metric, **parameters)


def is_slow(device):
    """Whether it is an OpenCL driver for a CPU, which gets smaller jobs."""
    found = hl.asarray([0], device).device
    return found.kind == "opencl" and not found.is_gpu
