import functools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hotloop as hl
from support import python_output
from support.distance_reference import reference
from support.distances import each_formula, is_slow, random_parameters, random_rows
from support.neighbours import (
    FEATURES,
    assert_exact,
    assert_neighbours,
    assert_same,
    exact_neighbours,
    whole_numbers,
)

# One for each way to select: inside the tiles, streaming, and merging sorted runs.
each_selection = pytest.mark.parametrize("k", [7, 100, 1100])
each_engine = pytest.mark.parametrize("queries", [2, 9], ids=["rows", "tiles"])


@pytest.mark.parametrize("queries", [1, 6])
def test_ties_go_to_the_lowest_index(device, queries):
    data = [[1, 0], [0, 1], [-1, 0], [0, -1], [0, 0.5]]
    distances, indices = hl.knn([[0, 0]] * queries, data, 3, device=device)
    assert indices.tolist() == [[4, 0, 1]] * queries
    assert distances.tolist() == [[0.5, 1, 1]] * queries


@each_formula
def test_every_metric_finds_the_nearest(device, rng, metric, weighted):
    queries, data = (random_rows(rng, (rows, FEATURES), metric, np.float32) for rows in (9, 300))
    queries[1] = data[5] = 0
    parameters = random_parameters(rng, FEATURES, metric, weighted)
    matrix = reference(queries[:, None], data, metric, **parameters)
    for count, k in [(9, 5), (9, 40), (2, 5)]:
        result = hl.knn(queries[:count], data, k, metric, device=device, **parameters)
        assert_neighbours(result, matrix[:count], metric, **parameters)


@each_engine
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_any_k_is_right(device, rng, queries, dtype):
    x, data = whole_numbers(rng, queries, dtype=dtype), whole_numbers(rng, 5003, dtype=dtype)
    distances, indices = exact_neighbours(x, data, len(data))
    for k in (1, 2, 31, 32, 33, 64, 65, 1023, 1024, 1025, 2049, 5002, 5003):
        result = hl.knn(x, data, k, "cityblock", device=device)
        assert_same(result, (distances[:, :k], indices[:, :k]))


@each_engine
def test_k_may_be_the_number_of_rows(device, rng, queries):
    for rows in (1, 4, 5, 32, 33, 65, 1024, 1025):
        assert_exact(whole_numbers(rng, queries), whole_numbers(rng, rows), rows, device)


@each_engine
@each_selection
def test_duplicates_come_in_order(device, rng, queries, k):
    data = np.tile(whole_numbers(rng, 1), (6000, 1))
    _, indices = hl.knn(whole_numbers(rng, queries), data, k, "cityblock", device=device)
    assert_array_equal(indices, np.tile(np.arange(k), (queries, 1)))


@each_engine
@each_selection
@pytest.mark.parametrize("step", [1, -1], ids=["near to far", "far to near"])
def test_sorted_data_is_right(device, rng, queries, k, step):
    data = np.zeros((20_011, FEATURES), np.float32)
    data[:, 0] = np.arange(len(data))[::step] // 2
    assert_exact(whole_numbers(rng, queries), data, k, device)


@each_engine
@each_selection
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_infinity_comes_after_numbers_and_nan_comes_last(device, rng, queries, k, dtype):
    x, data = whole_numbers(rng, queries, dtype=dtype), whole_numbers(rng, 3000, dtype=dtype)
    x[1, 2] = np.nan
    shuffled = rng.permutation(len(data))
    data[shuffled[k // 3 : 2 * k // 3], 0] = np.inf
    spoilt = shuffled[2 * k // 3 :]
    data[spoilt, 0] = rng.choice([np.nan, -np.nan], len(spoilt))
    assert_exact(x, data, k, device)


@each_selection
def test_a_few_nan_rows_are_passed_over(device, rng, k):
    data = whole_numbers(rng, 3000)
    data[:70, 0] = data[::50, -1] = np.nan
    assert_exact(whole_numbers(rng, 9), data, k, device)


@pytest.mark.parametrize("k", [7, 100])
def test_float64_distances_are_ordered_by_all_their_bits(device, rng, k):
    data = 1 + rng.permutation(2000)[:, None] * 2.0**-52
    assert_exact(np.zeros((6, 1)), data, k, device)


@pytest.mark.parametrize("metric", ["canberra", "euclidean"])
@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_extreme_values_find_their_neighbours(device, rng, metric, scale):
    queries, data = (scale * random_rows(rng, (rows, 9), metric, np.float32) for rows in (6, 300))
    matrix = reference(queries[:, None], data, metric)
    for k in (5, 40):
        assert_neighbours(hl.knn(queries, data, k, metric, device=device), matrix, metric)


def test_near_points_far_from_the_origin_find_themselves(device, rng):
    data = (30_000 + rng.normal(size=(300, 150))).astype(np.float32)
    distances, indices = hl.knn(data, data, 1, device=device)
    assert_same((distances, indices), (np.zeros((300, 1), np.float32), np.arange(300)[:, None]))


@pytest.mark.parametrize("metric", ["hamming", "jaccard"])
def test_packed_bits_find_their_neighbours(device, rng, metric):
    queries, data = rng.random((9, 200)) < 0.3, rng.random((500, 200)) < 0.3
    matrix = reference(queries[:, None], data, metric)
    for k in (5, 40):
        assert_neighbours(hl.knn(queries, data, k, metric, device=device), matrix, metric)


@pytest.mark.parametrize(("first", "second"), [("f2", "f2"), ("f4", "f2"), ("u1", "f4")])
def test_inputs_may_be_half_or_differ_in_dtype(device, rng, first, second):
    queries, data = whole_numbers(rng, 9, dtype=first), whole_numbers(rng, 300, dtype=second)
    expected = exact_neighbours(queries, data.astype("f8" if first == "u1" else "f4"), 5)
    assert_same(hl.knn(queries, data, 5, "cityblock", device=device), expected)


@functools.cache
def large_problem(queries, rows, features):
    rng = np.random.default_rng(rows)
    x, data = (whole_numbers(rng, count, features, 200) for count in (queries, rows))
    data[-1] = x[-1]
    checked = np.unique(np.linspace(0, queries - 1, 23).astype(int))
    return x, data, checked, exact_neighbours(x[checked], data, 1100)


@each_selection
@pytest.mark.parametrize(
    ("shape", "slow_shape"),
    [
        pytest.param((1, 3_000_017, 3), (1, 300_007, 3), id="one query"),
        pytest.param((1, 300_007, FEATURES), (1, 70_001, FEATURES), id="one long query"),
        pytest.param((261, 150_001, 3), (131, 140_003, 3), id="stripes"),
        pytest.param((5003, 9001, 3), (1500, 1201, 3), id="batches"),
    ],
)
def test_large_jobs_are_cut_up_and_merged(device, shape, slow_shape, k):
    x, data, checked, expected = large_problem(*(slow_shape if is_slow(device) else shape))
    distances, indices = hl.knn(x, data, k, "cityblock", device=device)
    assert_same((distances[checked], indices[checked]), [it[:, :k] for it in expected])
    assert_array_equal(distances[:, -1], np.abs(x - data[indices[:, -1]]).sum(1))


def test_more_queries_than_a_grid_has_rows(device, rng):
    queries, data = whole_numbers(rng, 70_001, 3), whole_numbers(rng, 40, 3)
    for k in (3,) if is_slow(device) else (3, 33):
        assert_exact(queries, data, k, device)


def test_empty_results(device):
    x = np.ones((6, 3), np.float32)
    for queries, data, k in [(x, x, 0), (x[:0], x, 4), (x, x[:0], 0)]:
        shape = (len(queries), k)
        expected = np.empty(shape, np.float32), np.empty(shape, np.int64)
        assert_same(hl.knn(queries, data, k, device=device), expected)


def test_rows_with_no_features_all_tie(device):
    assert_exact(np.ones((6, 0)), np.ones((50, 0)), np.int32(4), device)


@pytest.mark.parametrize("resident", ["queries", "data", "w"])
def test_one_resident_argument_gives_resident_results(accelerator, rng, resident):
    given = {"queries": whole_numbers(rng, 9), "data": whole_numbers(rng, 300)}
    expected = exact_neighbours(*given.values(), 5)
    given["w"] = np.ones(FEATURES)
    given[resident] = hl.asarray(given[resident], accelerator)
    result = hl.knn(k=5, metric="cityblock", **given)
    assert [it.device.kind for it in result] == [accelerator] * 2
    assert_same([it.to_numpy() for it in result], expected)


def test_host_tensors_give_host_tensors(torch, device, rng):
    queries, data = whole_numbers(rng, 9), whole_numbers(rng, 300)
    result = hl.knn(torch.from_numpy(queries), data, 5, "cityblock", device=device)
    assert_same([it.numpy() for it in result], exact_neighbours(queries, data, 5))


@each_selection
def test_cuda_tensors_give_cuda_tensors(cuda_torch, rng, k):
    queries, data = whole_numbers(rng, 9), whole_numbers(rng, 3000)
    result = hl.knn(queries, cuda_torch.from_numpy(data).cuda().half(), k, "cityblock")
    assert all(it.is_cuda for it in result)
    assert_same([it.cpu().numpy() for it in result], exact_neighbours(queries, data, k))


def test_cupy_arrays_give_cupy_arrays(cupy, rng):
    queries, data = whole_numbers(rng, 9), whole_numbers(rng, 300)
    result = hl.knn(cupy.asarray(queries), cupy.asarray(data), 5, "cityblock")
    assert all(isinstance(it, cupy.ndarray) for it in result)
    assert_same([it.get() for it in result], exact_neighbours(queries, data, 5))


def test_peak_memory_does_not_grow_with_the_matrix(device):
    if hl.asarray([0], device).device.is_gpu:
        pytest.skip("a GPU's memory is not the process's")
    # The matrix would take 512 MB.
    script = f"""
        import numpy as np, hotloop as hl
        def peak():
            return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) // 1024
        data = np.random.default_rng(0).random((2**17, 1), np.float32)
        for k in (7, 100):  # builds the kernels
            hl.knn(data[:200], data[:5000], k, "cityblock", device="{device}")
        open("/proc/self/clear_refs", "w").write("5")
        before = peak()
        for k in (7, 100):
            assert not hl.knn(data[:1024], data, k, "cityblock", device="{device}")[0][:, 0].any()
        print(peak() - before)
    """
    assert int(python_output(script)) < 256


@pytest.mark.alone
@pytest.mark.parametrize("k", [10, 100, 1100])
def test_a_gpu_s_scratch_stays_under_256_mb(cuda_torch, accelerator, k):
    if is_slow(accelerator):
        pytest.skip("needs a GPU")
    # The matrix would take 8 GB. Freed memory stays in hotloop's pool, where it still shows.
    script = f"""
        import numpy as np, torch, hotloop as hl
        rows = np.random.default_rng(0).random((10**6, 64), np.float32)
        queries, data = (hl.asarray(it, "{accelerator}") for it in (rows[:2000], rows))
        hl.knn(queries, queries, 1, "canberra")[0].to_numpy()
        hl.paired_distances(data, data).to_numpy()  # OpenCL may place a buffer on its first use
        before = torch.cuda.mem_get_info()[0]
        distances, indices = hl.knn(queries, data, {k}, "canberra")
        assert (indices.to_numpy()[:, 0] == np.arange(2000)).all()
        print((before - torch.cuda.mem_get_info()[0] - 12 * indices.size) // 2**20)
    """
    assert int(python_output(script)) < 256


@each_engine
@each_selection
def test_exclude_self_leaves_out_only_the_query_s_own_row(device, rng, queries, k):
    data = whole_numbers(rng, 1500)
    data[1::2] = data[1]  # duplicates crowd the own row out of most lists
    data[0, 0] = np.nan
    distances, indices = exact_neighbours(data[:queries], data, len(data))
    is_other = indices != np.arange(queries)[:, None]
    expected = [it[is_other].reshape(queries, -1)[:, :k] for it in (distances, indices)]
    assert_same(
        hl.knn(data[:queries], data, k, "cityblock", exclude_self=True, device=device), expected
    )


def test_exclude_self_needs_another_row():
    assert hl.knn([[0], [1]], [[0], [1]], 1, exclude_self=True)[1].tolist() == [[1], [0]]
    with pytest.raises(ValueError, match="one less than the 2 rows"):
        hl.knn([[0]], [[0], [1]], 2, exclude_self=True)
