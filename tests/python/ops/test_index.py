import gc
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import hotloop as hl
from support.chunks import VARIABLE
from support.distances import each_formula, random_parameters, random_rows
from support.neighbours import (
    FEATURES,
    assert_same,
    assert_same_rows,
    exact_neighbours,
    whole_numbers,
)


@each_formula
def test_every_metric_gives_what_the_functions_give(device, rng, metric, weighted):
    queries, data = (random_rows(rng, (rows, FEATURES), metric, np.float32) for rows in (9, 300))
    options = {"device": device, **random_parameters(rng, FEATURES, metric, weighted)}
    index = hl.Index(data, metric, **options)
    for some in (queries, queries[:2]):
        nearest = hl.knn(some, data, 5, metric, **options)
        assert_same(index.knn(some, 5), nearest)
        radius = np.nanmax(nearest[0])
        assert_same_rows(
            index.radius_neighbors(some, radius),
            hl.radius_neighbors(some, data, radius, metric, **options),
        )


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_the_default_scales_come_from_the_data(device, rng, metric):
    queries, data = (
        rng.normal(size=(rows, 4)).astype(np.float32) * scale for rows, scale in [(9, 50), (200, 1)]
    )
    assert_same(
        hl.Index(data, metric, device=device).knn(queries, 3),
        hl.knn(queries, data, 3, metric, device=device),
    )


def test_it_keeps_its_own_copy_of_the_rows_and_weights(device, rng):
    queries, data, w = whole_numbers(rng, 9), whole_numbers(rng, 300), np.ones(FEATURES)
    expected = exact_neighbours(queries, data, 5)
    index = hl.Index(data, "cityblock", w=w, device=device)
    data[:] = w[:] = 0
    assert_same(index.knn(queries, 5), expected)
    assert_same(pickle.loads(pickle.dumps(index)).knn(queries, 5), expected)


def test_it_pickles_as_its_rows_and_parameters(device, rng):
    data = rng.integers(0, 256, (2000, 8), np.uint8)
    index = hl.Index(hl.asarray(data, device), "jaccard", packed=True, device=device)
    stored = pickle.dumps(index)
    assert len(stored) < data.nbytes + 1000
    restored = pickle.loads(pickle.dumps(pickle.loads(stored)))
    assert (restored.shape, len(restored), restored.metric) == ((2000, 8), 2000, "jaccard")
    assert restored.device == index.device
    assert_same(restored.knn(data[:9], 4), hl.knn(data[:9], data, 4, "jaccard", packed=True))


def test_a_pickle_loads_without_its_device_and_then_names_it():
    state = hl.Index([[1.0]]).__getstate__() | {"device": "cuda:99"}
    index = hl.Index.__new__(hl.Index)
    index.__setstate__(state)
    assert pickle.loads(pickle.dumps(index)).__getstate__()["rows"].tolist() == [[1]]
    with pytest.raises(hl.DeviceError, match="cuda"):
        index.knn([[0]], 1)


def test_results_are_of_the_queries_kind(accelerator, rng):
    queries, data = whole_numbers(rng, 9), whole_numbers(rng, 300)
    index = hl.Index(hl.asarray(data, accelerator), "cityblock")
    assert index.device.kind == accelerator
    assert_same(index.knn(queries, 5), exact_neighbours(queries, data, 5))
    resident = hl.asarray(queries, accelerator)
    assert [it.device.kind for it in index.knn(resident, 5)] == [accelerator] * 2
    with pytest.raises(ValueError, match="but the index is on cpu"):
        hl.Index(data, device="cpu").knn(resident, 1)


def test_data_that_does_not_fit_the_device_is_streamed(accelerator, rng, monkeypatch):
    queries, data = whole_numbers(rng, 9), whole_numbers(rng, 3000)
    monkeypatch.setenv(VARIABLE, "128K")
    index = hl.Index(data, "cityblock", device=accelerator)
    assert hl.explain(index.knn, queries, 5).device.kind == accelerator
    assert_same(index.knn(queries, 5), exact_neighbours(queries, data, 5))


def test_its_memory_is_freed_with_it(accelerator, rng, monkeypatch):
    gc.collect()
    data = hl.asarray(whole_numbers(rng, 2000), accelerator)
    monkeypatch.setenv(VARIABLE, "2M")
    for _ in range(10):
        assert len(hl.Index(data, "cosine")) == 2000


def test_threads_may_share_it(device, rng):
    queries, data = whole_numbers(rng, 40), whole_numbers(rng, 2000)
    index = hl.Index(data, device=device)
    given = [queries.astype(it) for it in ("f4", "f8") * 4]
    with ThreadPoolExecutor(4) as pool:
        for some, found in zip(given, pool.map(index.knn, given, [3] * 8), strict=True):
            assert_same(found, hl.knn(some, data, 3, device=device))


@pytest.mark.parametrize("shape", [(0, 3), (4, 0)])
def test_the_data_may_be_empty(device, shape):
    index = hl.Index(np.ones(shape), device=device)
    assert (
        index.knn(np.ones((2, shape[1])), len(index))[1].tolist() == [list(range(len(index)))] * 2
    )
    assert index.radius_neighbors(np.ones((2, shape[1])), 1)[2].tolist() == [
        0,
        len(index),
        2 * len(index),
    ]


def test_columns_in_another_order_are_refused():
    frame = pytest.importorskip("pandas").DataFrame({"a": [0.0, 3], "b": [1.0, 4]})
    index = pickle.loads(pickle.dumps(hl.Index(frame)))
    assert index.knn(frame, 1)[1].tolist() == [[0], [1]]
    with pytest.raises(ValueError, match="another order"):
        index.radius_neighbors(frame[["b", "a"]], 1)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: hl.Index([1, 2]), ValueError, "Index: data must be 2-D"),
        (lambda: hl.Index([[1]], "nearest"), ValueError, "unknown metric"),
        (lambda: hl.Index([[1]], w=[-1]), ValueError, "w must be non-negative"),
        (lambda: hl.Index([[2**60 + 1]]), ValueError, "float64 cannot hold"),
        (lambda: hl.Index([[1]]).knn([[1, 2]], 1), ValueError, "number of features"),
        (lambda: hl.Index([[1]]).knn([[1]], 2), ValueError, "k is 2"),
    ],
)
def test_bad_arguments_are_named(call, error, words):
    with pytest.raises(error, match=words):
        call()
