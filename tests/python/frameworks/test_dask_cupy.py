"""hotloop.dask keeps CuPy chunks on the GPU."""

import dask
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hotloop.dask as hd
from support import MODES, assert_filtered
from support.distance_reference import assert_distances, default_parameters
from support.neighbours import exact_neighbours


@pytest.fixture
def on_gpu(cupy):
    return lambda values, chunks: da.from_array(values, chunks).map_blocks(cupy.asarray)


@pytest.fixture
def fetched(cupy):
    def fetch(array):
        assert isinstance(array._meta, cupy.ndarray)
        return array.compute().get()

    return fetch


@pytest.mark.parametrize("mode", MODES)
def test_filters_are_right_at_seams(on_gpu, fetched, rng, mode):
    image, weights = rng.normal(size=(40, 33)), rng.normal(size=(4, 15))
    result = fetched(hd.correlate(on_gpu(image, (11, 5)), weights, mode=mode))
    assert_filtered(result, image, weights, mode=mode)


@pytest.mark.parametrize("metric", ["canberra", "seuclidean", "mahalanobis"])
def test_distances_use_all_the_rows(on_gpu, fetched, rng, metric):
    x, y = rng.normal(size=(30, 4)), rng.normal(size=(50, 4))
    statistics = {} if metric == "canberra" else default_parameters(metric, x, y)
    result = fetched(hd.cdist(on_gpu(x, 7), y, metric))
    assert_distances(result, x[:, None], y, metric, **statistics)


def test_neighbours_merge_with_ties_to_the_lowest_index(on_gpu, fetched, rng):
    queries, data = (rng.integers(0, 9, (rows, 3)).astype(np.float32) for rows in (20, 3000))
    with dask.config.set(split_every=2):
        found = hd.knn(on_gpu(queries, 8), on_gpu(data, 600), 12, "cityblock")
    for result, expected in zip(found, exact_neighbours(queries, data, 12), strict=True):
        assert_array_equal(fetched(result), expected, strict=True)
