"""Rows are read in their own dtype: integers keep every bit, and no data set is copied whole."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hotloop as hl
from hotloop.scipy.spatial import distance as drop_in
from support import python_output
from support.distance_reference import assert_distances, reference
from support.distances import assert_both_engines, both_engines
from support.neighbours import assert_neighbours

DIFFERENCES = [
    *["braycurtis", "canberra", "chebyshev", "cityblock", "correlation", "euclidean"],
    *["mahalanobis", "minkowski", "seuclidean", "sqeuclidean"],
]


def test_hamming_tells_neighbouring_64_bit_integers_apart(device):
    x, y = [2**60, 5], [2**60 + 1, 5]
    assert hl.paired_distances(x, y, "hamming", device=device) == 0.5
    for result in both_engines(np.array([x] * 6), np.array([y] * 6), "hamming", device):
        assert_array_equal(result, 0.5)
    assert_array_equal(hl.pdist([x, y, x], "hamming", device=device), [0.5, 0, 0.5])
    assert hl.knn([y] * 6, [x] * 70 + [y], 1, "hamming", device=device)[1].tolist() == [[70]] * 6
    assert drop_in.hamming(x, y) == 0.5


@pytest.mark.parametrize(
    "dtypes", ["i8 i8", "u8 u8", "i8 u8", "u8 i8", "i8 f8", "f4 u8", "i4 i8"], ids=str
)
@pytest.mark.parametrize("weighted", [False, True])
def test_hamming_compares_the_values_of_any_two_dtypes(device, rng, dtypes, weighted):
    # Among them are the bits of NaN and of -0.0, and bits that int64 and uint64 read differently.
    values = {
        "i8": [0, 7, -1, -2, 2**60, 2**60 + 1, 2**63 - 1, -(2**63)],
        "u8": [0, 7, 2**64 - 1, 2**64 - 2, 2**60, 2**60 + 1, 2**63 - 1, 2**63],
        "i4": [0, 7, -1, -2],
    }
    x, y = (
        rng.choice(np.array(values.get(it, [0, 7, -1, 2.0**60, 2.0**63, 2.0**64]), it), (9, 70))
        for it in dtypes.split()
    )
    w = rng.random(70) if weighted else np.ones(70)
    expected = (x.astype(object)[:, None] != y.astype(object)) @ w / w.sum()
    for result in both_engines(x, y, "hamming", device, w=w if weighted else None):
        assert_allclose(result, expected, rtol=1e-12)


@pytest.mark.parametrize("metric", DIFFERENCES)
def test_an_integer_that_float64_would_round_is_refused(device, rng, metric):
    times = rng.integers(0, 9, (9, 3))
    times[4, 1] = 1_700_000_000_000_000_001
    with pytest.raises(ValueError, match=r"data holds 1700000000000000001.*subtract"):
        hl.knn(times[:2], times, 1, metric, device=device)
    with pytest.raises(ValueError, match="x holds 1700000000000000001"):
        hl.pdist(times.astype(np.uint64)[::-1], metric, device=device)


@pytest.mark.parametrize("metric", ["correlation", "euclidean", "mahalanobis"])
def test_on_a_device_such_an_integer_makes_its_distances_nan(accelerator, rng, metric):
    x = rng.integers(0, 99, (9, 3))
    x[4, 1] = -(2**53) - 1
    given = {"VI": np.eye(3)} if metric == "mahalanobis" else {}
    expected = reference(x[:, None], x[:4], metric, **given).astype(float)
    expected[4] = np.nan
    resident = hl.asarray(x, accelerator)
    for others in (x[:4], x[[0, 1, 2, 3] * 2]):  # row by row, and in tiles
        result = hl.cdist(resident, others, metric, **given).to_numpy()
        assert_allclose(result[:, :4], expected, atol=1e-12)


def test_large_integers_are_taken_where_float64_does_them_no_harm(device, rng):
    x, y = rng.integers(1, 2**62, (2, 6, 5))
    for metric in ("cosine", "jaccard", "jensenshannon"):
        assert_both_engines(x, y, metric, device)
    assert_both_engines(x >> 10 << 10, -(y >> 10 << 10), "cityblock", device)


@pytest.mark.parametrize("dtype", ["?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4"])
def test_a_float64_query_meets_data_of_every_dtype(device, rng, dtype):
    data = rng.integers(0, 256, (70, 21 * np.dtype(dtype).itemsize), np.uint8).view(dtype)
    if dtype in ("u8", "i8"):
        data = data >> 11 << 11
    elif dtype in ("?", "f2", "f4"):
        data = (rng.normal(size=data.shape) * (rng.random(data.shape) < 0.5)).astype(dtype)
    queries = data[:6] * rng.normal(1, 0.1, (6, 21))
    for metric in ("cosine", "euclidean"):
        assert_both_engines(queries, data, metric, device)
    assert_distances(hl.cdist(data, queries, device=device), data[:, None], queries, "euclidean")


def test_a_float64_query_does_not_copy_the_data_set():
    # As float64 the data would take 128 MB.
    script = """
        import numpy as np, hotloop as hl
        def peak():
            return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) // 1024
        rng = np.random.default_rng(0)
        small = rng.integers(1, 99, (2**19, 32), np.int8)
        tables, queries = (small, small.astype(np.float32)), rng.random((6, 32))
        open("/proc/self/clear_refs", "w").write("5")
        before = peak()
        for data in tables:
            for metric in ("cosine", "euclidean", "seuclidean"):
                hl.knn(queries, data, 3, metric, device="cpu")
            hl.cdist(data, queries[:1], "correlation", device="cpu")
            hl.paired_distances(queries[0], data, "correlation", device="cpu")
        print(peak() - before)
    """
    assert int(python_output(script)) < 64


@pytest.mark.parametrize("metric", ["correlation", "euclidean", "mahalanobis", "seuclidean"])
def test_resident_data_is_searched_in_less_memory_than_a_copy(
    accelerator, rng, monkeypatch, metric
):
    data = np.tile(rng.integers(-99, 99, (1000, 16), np.int8), (9, 1))  # so that ties span pieces
    queries = data[:9] + rng.normal(size=(9, 16))
    resident = hl.asarray(data, accelerator)

    def every_call():
        results = (
            *hl.knn(queries, resident, 12, metric),
            hl.cdist(queries[:5], resident, metric),
            hl.paired_distances(resident, queries[0], metric),
        )
        return [it.to_numpy() for it in results]

    expected = every_call()
    monkeypatch.setenv("HOTLOOP_DEVICE_MEMORY", "1M")  # as float64 the data would take 1.1 MB
    for result, wanted in zip(every_call(), expected, strict=True):
        assert_allclose(result, wanted, rtol=1e-12)


def test_neighbours_from_pieces_of_the_data_are_merged_in_order(rng):
    # The normalised rows take 18 MB, which is two pieces.
    distinct = rng.normal(size=(50, 64)).astype(np.float32)
    data = np.zeros((36_000, 64), np.float32)
    data[::720], data[-50:] = distinct, distinct
    queries = distinct[:6].astype(np.float64)
    distances, indices = hl.knn(queries, data, 102, "cosine", device="cpu")
    assert_array_equal(indices[:, :2], [[720 * i, 35_950 + i] for i in range(6)])
    assert_array_equal(indices[:, 100:], [[1, 2]] * 6)  # zero rows, at NaN
    kept = np.flatnonzero(data.any(axis=1))
    found = distances[:, :100], np.searchsorted(kept, indices[:, :100])
    assert_neighbours(found, reference(queries[:, None], data[kept], "cosine"), "cosine")
