"""The screen and the tree give the very bits and indices of comparing every pair."""

import numpy as np
import pytest

import hotloop as hl
from support import hard_rows
from support.chunks import VARIABLE
from support.distances import is_slow, random_parameters
from support.neighbours import (
    assert_same,
    assert_same_rows,
    every_pair,
    nearest_in,
    some_rows_of,
    within_in,
)

# The queries, rows and features at which each is chosen, on a CPU and on a GPU.
SHAPES = {
    "screen": [(41, 3001, 37), (4099, 20_011, 37)],
    "tree": [(515, 3001, 3), (40_009, 30_011, 3)],
}
each_shortcut = pytest.mark.parametrize("method", SHAPES)


def is_gpu(device):
    return hl.asarray([0], device).device.is_gpu


def problem(rng, device, method, kind=hard_rows.clusters, dtype=np.float32, shape=None):
    """Some of the queries are rows of the data, and the others are like them."""
    count, rows, features = shape or SHAPES[method][is_gpu(device)]
    with np.errstate(over="ignore"):
        pool = kind(rng, rows + count, features).astype(dtype)
    is_data = np.ones(len(pool), bool)
    is_data[rng.choice(len(pool), count, replace=False)] = False
    queries, data = pool[~is_data], pool[is_data]
    queries[:8] = data[:8]
    return queries, data


def assert_exact(queries, data, metric, method, device, ks=(1, 10), index=None, **parameters):
    checked = np.unique(np.r_[:16, np.linspace(0, len(queries) - 1, 48).astype(int)] % len(queries))
    matrix, order = every_pair(queries[checked], data, metric, device, **parameters)
    # An array on the device is searched whole, and not in chunks.
    given = {"data": hl.asarray(data, device), "metric": metric, "device": device, **parameters}
    knn, within = (index.knn, index.radius_neighbors) if index else (hl.knn, hl.radius_neighbors)
    given = {} if index else given
    for k in ks:
        assert hl.explain(knn, queries, k=k, **given).method == method
        found = [np.asarray(it)[checked] for it in knn(queries, k=k, **given)]
        assert_same(found, nearest_in(matrix, order, k))
    # The radius is one of the distances, so some pairs lie exactly on it.
    reaches = np.sort(nearest_in(matrix, order, ks[-1])[0][:, -1])
    radius = reaches[len(reaches) // 4]
    if not np.isnan(radius) and (matrix <= radius).mean() * len(queries) * len(data) < 1e7:
        assert hl.explain(within, queries, radius=radius, **given).method == method
        found = within(queries, radius=radius, **given)
        assert_same_rows(some_rows_of(found, checked), within_in(matrix, order, radius))


@each_shortcut
@pytest.mark.parametrize("kind", hard_rows.KINDS, ids=lambda it: it.__name__)
def test_hard_data_changes_no_result(device, rng, method, kind):
    queries, data = problem(rng, device, method, kind)
    others = ["cosine", "neg_inner_product"] if method == "screen" else ["chebyshev"]
    for metric in ["euclidean", "sqeuclidean", *others]:
        assert_exact(queries, data, metric, method, device)


@each_shortcut
@pytest.mark.parametrize("kind", hard_rows.KINDS, ids=lambda it: it.__name__)
def test_hard_data_changes_no_result_in_float64(device, rng, method, kind):
    assert_exact(*problem(rng, device, method, kind, np.float64), "euclidean", method, device)


@pytest.mark.parametrize(
    ("metric", "weighted"),
    [(it, True) for it in ("euclidean", "cosine")]
    + [(it, False) for it in ("correlation", "seuclidean", "mahalanobis")],
)
@pytest.mark.parametrize("kind", [hard_rows.clusters, hard_rows.last_bits])
def test_the_screen_takes_weighted_and_whitened_rows(device, rng, metric, weighted, kind):
    queries, data = problem(rng, device, "screen", kind)
    parameters = random_parameters(rng, data.shape[1], metric, weighted)
    assert_exact(queries, data, metric, "screen", device, **parameters)


@pytest.mark.parametrize("condition", [1e2, 1e6, 1e14])
@pytest.mark.parametrize("kind", [hard_rows.clusters, hard_rows.last_bits, hard_rows.huge_rows])
def test_the_screen_takes_mahalanobis_in_float64(device, rng, kind, condition):
    queries, data = problem(rng, device, "screen", kind, np.float64)
    data[20:700] = data[0]  # too many ties for the first query's list
    axes = np.linalg.qr(rng.normal(size=(data.shape[1],) * 2))[0]
    VI = axes * np.geomspace(1, condition, len(axes)) @ axes.T
    assert_exact(queries, data, "mahalanobis", "screen", device, VI=VI)
    index = hl.Index(data, "mahalanobis", VI=VI, device=device)
    assert_exact(queries, data, "mahalanobis", "screen", device, index=index, VI=VI)


def test_the_screen_whitens_integers(device, rng):
    queries, data = problem(rng, device, "screen", hard_rows.lattice, np.int8)
    parameters = random_parameters(rng, data.shape[1], "mahalanobis", False)
    assert_exact(queries, data, "mahalanobis", "screen", device, **parameters)


@pytest.mark.parametrize(
    ("metric", "parameters"),
    [
        ("cityblock", {}),
        ("cityblock", {"w": [2, 0, 0.5]}),
        ("seuclidean", {"V": [1e-3, 1, 50]}),
        ("euclidean", {"w": [1e-30, 1e-31, 1e-29]}),
        ("minkowski", {"p": 3}),
        ("minkowski", {"p": 4, "w": [1, 0, 3]}),
        ("minkowski", {"p": 0.5}),
    ],
    ids=str,
)
def test_the_tree_takes_the_minkowski_family(device, rng, metric, parameters):
    for kind in (hard_rows.clusters, hard_rows.lattice, hard_rows.huge_rows):
        assert_exact(*problem(rng, device, "tree", kind), metric, "tree", device, **parameters)


@pytest.mark.parametrize("features", [1, 2, 4, 5, 8])
def test_the_tree_takes_up_to_eight_features(device, rng, features):
    count, rows, _ = SHAPES["tree"][is_gpu(device)]
    shape = count, max(rows, int(210 * 2.3**features)), features
    if is_slow(device) and features == 8:
        pytest.skip("it needs too many rows for a CPU's OpenCL")
    assert_exact(*problem(rng, device, "tree", shape=shape), "euclidean", "tree", device, [5])


@each_shortcut
@pytest.mark.parametrize("dtypes", ["f2 f2", "i1 i1", "f8 f4", "f4 u1"])
def test_rows_may_have_any_dtype(device, rng, method, dtypes):
    rows = (np.clip(20 * it + 60, 0, 127) for it in problem(rng, device, method))
    queries, data = map(np.astype, rows, dtypes.split())
    assert_exact(queries, data, "euclidean", method, device)


@pytest.mark.parametrize("features", [16, 64, 130, 200, 772])
@pytest.mark.parametrize("count", [9, 100, 300])
def test_the_screen_takes_any_number_of_queries_and_features(device, rng, count, features):
    if is_slow(device) and (count, features) not in [(9, 772), (300, 130)]:
        pytest.skip("one kernel serves all of these")
    rows = int(4.1e9 / max(count, 128) / (features + 16)) if is_gpu(device) else 4200
    queries, data = problem(rng, device, "screen", hard_rows.noise, shape=(count, rows, features))
    data[10:13, 0] = np.nan, 1e9, np.inf
    for metric in ("euclidean", "neg_inner_product"):
        assert_exact(queries, data, metric, "screen", device, [7])


@each_shortcut
def test_k_may_be_large(device, rng, method):
    count, _, features = SHAPES[method][is_gpu(device)]
    ks = [33, 100] + [1024] * (not is_slow(device))
    queries, data = problem(rng, device, method, shape=(count, 128 * ks[-1], features))
    queries[9] = np.nan
    assert_exact(queries, data, "euclidean", method, device, ks)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "neg_inner_product"])
@pytest.mark.parametrize("count", [1, 3, 16])
def test_an_index_screens_even_for_one_query(device, rng, metric, count):
    shape = 16, 640_000 if is_gpu(device) else 3001, 400 if is_gpu(device) else 37
    queries, data = problem(rng, device, "screen", hard_rows.noise, shape=shape)
    data[2000 : 2000 + len(data) // 3] = queries[2]
    index = hl.Index(data, metric, device=device)
    lacks_tensor_cores = is_gpu(device) and device != "cuda"
    method = "rows" if count < 5 and lacks_tensor_cores else "screen"
    assert_exact(queries[:count], data, metric, method, device, index=index)


@each_shortcut
def test_an_index_takes_queries_of_another_dtype(device, rng, method):
    queries, data = problem(rng, device, method)
    metric = "cosine" if method == "screen" else "euclidean"
    index = hl.Index(data, metric, device=device)
    for dtype in (np.float32, np.float64, np.float16):
        assert_exact(queries.astype(dtype), data, metric, method, device, index=index)


@each_shortcut
@pytest.mark.parametrize(
    "kind", [hard_rows.sorted_rows, hard_rows.duplicates, hard_rows.nan_and_infinity]
)
def test_a_table_that_does_not_fit_is_built_in_pieces(accelerator, rng, monkeypatch, method, kind):
    count, rows, features = SHAPES[method][is_gpu(accelerator)]
    queries, data = problem(rng, accelerator, method, kind, shape=(count, 8 * rows, features))
    checked = np.arange(0, count, count // 20)
    metric = "cosine" if kind is hard_rows.nan_and_infinity and method == "screen" else "euclidean"
    expected = nearest_in(*every_pair(queries[checked], data, metric, accelerator), 4)
    resident = [hl.asarray(it, accelerator) for it in (queries, data)]
    monkeypatch.setenv(VARIABLE, str(data.nbytes + 240 * len(data) + 100 * count))
    assert_same([it.to_numpy()[checked] for it in hl.knn(*resident, 4, metric)], expected)


@pytest.mark.parametrize("features", [256, 4096])
@pytest.mark.parametrize("metric", ["euclidean", "neg_inner_product"])
def test_the_margin_covers_the_terms_that_a_long_sum_drops(device, metric, features):
    """Tensor cores truncate, so beside one large product many small ones can add up to nothing.

    float16 holds every value here, so only the allowance for summing keeps each query's own row
    from losing to a row that lacks the small values.
    """
    queries = np.zeros((40, features), np.float32)
    queries[:, 1:] = (np.resize([1, 1.25, 1.375, 1.875], 40) * 2.0 ** (np.arange(40) // 4 - 17))[
        :, None
    ]
    queries[:, 0] = 1
    data = np.zeros((int(4.1e9 / 128 / features) if is_gpu(device) else 1024, features), np.float32)
    data[:, 0] = np.resize([-1, 0, 0], len(data))  # so that the centre is 0
    data[100:140], data[50:90, 0] = queries, 1
    assert_exact(queries, data, metric, "screen", device, [1])


@each_shortcut
def test_the_results_do_not_depend_on_the_threads(rng, method):
    queries, data = problem(rng, "cpu", method, hard_rows.last_bits)
    before = hl.get_num_threads()
    try:
        for threads in (1, 7):
            hl.set_num_threads(threads)
            assert_exact(queries, data, "euclidean", method, "cpu")
    finally:
        hl.set_num_threads(before)


@each_shortcut
def test_a_shortcut_can_be_captured_in_a_graph(cuda_torch, rng, method):
    torch = cuda_torch
    first, data = problem(rng, "cuda", method, hard_rows.noise)
    second = first[::-1].copy()
    second[::3] = np.nan  # these fall back, which the capture did not see
    queries, rows = torch.from_numpy(first).cuda(), torch.from_numpy(data).cuda()
    hl.knn(queries, rows, 5)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        found = hl.knn(queries, rows, 5)
    queries.copy_(torch.from_numpy(second))
    graph.replay()
    expected = nearest_in(*every_pair(second[-50:], data, "euclidean", "cuda"), 5)
    assert_same([it[-50:].cpu().numpy() for it in found], expected)
