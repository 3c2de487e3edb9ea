"""The gradients of hotloop.torch's distances."""

import math

import numpy as np
import pytest

from support import python_output
from support.torch_reference import (
    PLAIN,
    assert_repeatable,
    assert_rounded,
    distance_gradients,
    each_call,
    each_device,
    each_metric,
    leaf,
    normal,
    torch,
)

ht = pytest.importorskip("hotloop.torch")

# The shapes of x and y. They cross the kernels' tiles, and the slices of their long sums.
TABLES = [
    ((n, d), (m, d))
    for n, m, d in [
        (1, 1, 1),
        (3, 7, 1),
        (7, 300, 3),
        (65, 130, 7),
        (130, 65, 65),
        (300, 7, 130),
        (7, 65, 300),
        (5000, 3, 7),
        (3, 5000, 7),
        (3, 7, 5000),
    ]
]
BROADCASTS = [
    ((3,), (3,)),
    ((3,), (4, 3)),
    ((4, 3), (1, 3)),
    ((3, 1, 2), (1, 4, 2)),
    ((2, 1, 3, 2), (2, 1, 2)),
]
SHAPES = {
    "paired_distances": [
        *[(it, it) for it in [(1, 1), (300, 3), (130, 65), (7, 300), (3, 5000), (5000, 7)]],
        ((65, 1, 7), (1, 130, 7)),
        ((65,), (5000, 65)),
        ((3, 1, 7, 130), (65, 1, 130)),
    ],
    "cdist": TABLES,
    "pdist": [(it, it) for it in [(2, 1), (3, 5000), (7, 300), (65, 130), (130, 7), (300, 3)]],
    "knn": TABLES,
}


def measure(call, x, y, metric, p=None, k=None):
    """The distances, and knn's indices. pdist takes x alone."""
    if call == "knn":
        return ht.knn(x, y, min(len(y), 70) if k is None else k, metric, p=p)
    return getattr(ht, call)(*((x,) if call == "pdist" else (x, y)), metric, p=p), None


def gradients(call, x, y, metric, p=None, k=None, spread=lambda upstream: upstream):
    """With the upstream gradient, which is random but fixed, and knn's indices."""
    distances, indices = measure(call, x, y, metric, p, k)
    upstream = torch.tensor(np.random.default_rng(1).normal(size=distances.shape)).to(distances)
    inputs = (x,) if call == "pdist" else (x, y)
    return torch.autograd.grad(distances, inputs, spread(upstream)), upstream, indices


def assert_gradients(call, x, y, metric, p=None, k=None, scale=1.0):
    """Of x and y times `scale`, a power of two, whose effect is known exactly."""
    results, upstream, indices = gradients(call, x * scale, y * scale, metric, p, k)
    degree = {"braycurtis": 0, "canberra": 0, "cosine": 0, "sqeuclidean": 2}.get(metric, 1)
    references = distance_gradients(call, x, y, metric, p, upstream, indices)
    tolerance = 1e-12 if upstream.dtype == torch.float64 else 1e-5
    for result, reference in zip(results, references, strict=True):
        expected, size = reference * scale ** (degree - 1)
        assert_rounded(result, expected, tolerance * size)


def random_pair(rng, shapes, device, dtype=torch.float64, p=None):
    """For p = inf they lie on a grid, so that rounding neither makes nor breaks a tie."""
    values = [rng.normal(size=shape) for shape in shapes]
    return [leaf(np.round(it * 64) / 64 if p == math.inf else it, device, dtype) for it in values]


@each_device
@each_call
@each_metric
def test_gradcheck(rng, device, call, metric, p):
    x, y = random_pair(rng, [(5, 3), (5 if call == "paired_distances" else 6, 3)], device)
    assert torch.autograd.gradcheck(lambda x, y: measure(call, x, y, metric, p, 3)[0], (x, y))


@each_device
@each_metric
def test_gradcheck_with_broadcasting(rng, device, metric, p):
    for shapes in BROADCASTS:
        x, y = random_pair(rng, shapes, device)
        assert torch.autograd.gradcheck(ht.PairedDistances(metric, p=p), (x, y))


@each_device
@each_call
@each_metric
def test_float32_gradients_are_the_formula_s(rng, device, call, metric, p):
    for shapes in SHAPES[call]:
        assert_gradients(call, *random_pair(rng, shapes, device, torch.float32, p), metric, p)


@each_device
@each_call
@each_metric
def test_other_and_mixed_dtypes_get_gradients_of_their_own(rng, device, call, metric, p):
    shapes = [(65, 19), (65 if call == "paired_distances" else 37, 19)]
    halves, bfloats, singles, doubles = torch.float16, torch.bfloat16, torch.float32, torch.float64
    for first, second in [
        (halves, halves),
        (bfloats, bfloats),
        (doubles, doubles),
        (singles, bfloats),
        (halves, doubles),
    ]:
        x, y = random_pair(rng, shapes, device, p=p)
        assert_gradients(call, leaf(x, device, first), leaf(y, device, second), metric, p)


@each_device
@each_call
@each_metric
def test_very_large_and_very_small_values(rng, device, call, metric, p):
    for dtype, exponent in [(torch.float32, 100), (torch.float64, 900)]:
        x, y = random_pair(rng, [(9, 7), (9, 7)], device, dtype, p)
        scale = 2.0 ** (exponent // 2 if metric == "sqeuclidean" else exponent)
        assert_gradients(call, x, y, metric, p, scale=scale)
        assert_gradients(call, x, y, metric, p, scale=1 / scale)


@each_device
@each_call
@pytest.mark.parametrize("metric", ["braycurtis", "canberra", "cityblock", "cosine", "euclidean"])
def test_rows_of_very_different_magnitudes(rng, device, call, metric):
    rows = rng.normal(size=(2, 21, 7)) * 2.0 ** rng.choice([-80, 0, 80], (2, 21, 1))
    assert_gradients(call, *(leaf(it, device, torch.float32) for it in rows), metric)


@each_device
@each_call
@each_metric
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_kinks_have_a_gradient_of_zero(rng, device, call, metric, p, dtype):
    """Small whole numbers make zeros, ties, and equal, opposite and zero rows."""
    x, y = rng.integers(-2, 3, (2, 40, 3))
    y[:4], y[4:8], x[8:10], y[9:11], x[11], x[12] = x[:4], -x[4:8], 0, 0, x[0], -x[0]
    assert_gradients(call, leaf(x, device, dtype), leaf(y, device, dtype), metric, p)


@each_device
@each_call
@pytest.mark.parametrize(
    ("metric", "rows", "expected"),
    [
        ("canberra", [[0, 1, 2], [0, 3, 2]], [0, -0.375, 0]),
        ("euclidean", [[0, 1, 2], [0, 1, 2]], [0, 0, 0]),
    ],
)
def test_gradients_that_other_libraries_make_nan(device, call, metric, rows, expected):
    rows = leaf(rows, device)
    measure(call, rows if call == "pdist" else rows[:1], rows[1:], metric)[0].sum().backward()
    assert rows.grad[0].tolist() == pytest.approx(expected, rel=1e-12, abs=0)


@each_device
def test_infinite_p_shares_ties_as_torch_cdist_does(rng, device):
    x, y = (leaf(it, device) for it in rng.integers(-2, 3, (2, 9, 5)))
    expected = torch.autograd.grad(torch.cdist(x, y, math.inf).sum(), (x, y))
    results = torch.autograd.grad(ht.cdist(x, y, "minkowski", p=math.inf).sum(), (x, y))
    assert all(map(torch.equal, results, expected))


@each_device
@each_metric
def test_a_nan_distance_gives_nan_to_its_two_rows_alone(rng, device, metric, p):
    values = rng.normal(size=(2, 6, 4))
    values[0, 2, 1] = np.nan
    x, y = (leaf(it, device) for it in values)
    for result in gradients("paired_distances", x, y, metric, p)[0]:
        assert result.isnan().tolist() == [[row == 2] * 4 for row in range(6)]
    of_x, of_y = gradients("cdist", x, y, metric, p)[0]
    assert of_x.isnan().tolist() == [[row == 2] * 4 for row in range(6)]
    assert of_y.isnan().all()


@each_device
@each_metric
def test_knn_sums_over_repeated_neighbours_and_leaves_unused_ones(rng, device, metric, p):
    data = 1 + rng.random((130, 7))
    data[3:] *= -50  # far from every query, in angle too
    queries = 1 + rng.random((700, 7))
    queries, data = leaf(queries, device), leaf(data, device)
    assert_gradients("knn", queries, data, metric, p, k=2)
    (_, of_data), _, indices = gradients("knn", queries, data, metric, p, k=2)
    assert indices.max() < 3
    assert not indices.requires_grad
    assert not of_data[3:].any()


@each_device
@each_call
@pytest.mark.parametrize("metric", ["canberra", "cosine", "euclidean"])
def test_empty_inputs_give_empty_or_zero_gradients(rng, device, call, metric):
    if call == "paired_distances":
        cases = [((0, 3), (0, 3)), ((0, 3), (3,)), ((4, 1, 3), (0, 3)), ((4, 0), (4, 0))]
    elif call == "pdist":
        cases = [(it, it) for it in [(0, 3), (1, 3), (4, 0)]]
    else:
        cases = [((0, 3), (4, 3)), ((4, 3), (0, 3)), ((4, 0), (5, 0))]
    for shapes in cases:
        x, y = random_pair(rng, shapes, device)
        for result, given in zip(gradients(call, x, y, metric)[0], (x, y), strict=False):
            assert torch.equal(result, torch.zeros_like(given))


@each_device
def test_no_neighbours_give_zero_gradients(rng, device):
    x, y = random_pair(rng, [(4, 3), (5, 3)], device)
    assert not any(it.any() for it in gradients("knn", x, y, "canberra", k=0)[0])


@each_device
@each_call
@pytest.mark.parametrize("metric", PLAIN)
def test_strides_do_not_change_the_bits(rng, device, call, metric):
    x = normal(rng, (19, 37), device, torch.float32).T
    y = normal(rng, (75, 40), device, torch.float32)[1::2, 1:39:2]
    expected = gradients(call, x.contiguous(), y.contiguous(), metric)[0]
    for spread in (
        lambda it: torch.stack([it, it], -1)[..., 1],
        lambda it: it.t().contiguous().t(),
    ):
        assert all(map(torch.equal, gradients(call, x, y, metric, spread=spread)[0], expected))
    repeated = gradients(call, x, y, metric, spread=lambda it: it.new_ones(()).expand_as(it))[0]
    assert all(map(torch.equal, repeated, gradients(call, x, y, metric, spread=torch.ones_like)[0]))


@each_device
@each_call
@pytest.mark.parametrize("metric", ["braycurtis", "canberra", "cosine", "euclidean"])
def test_the_bits_are_the_same_on_every_run_and_thread_count(rng, device, call, metric):
    cases = {"paired_distances": [((65,), (5000, 65))], "pdist": [((700, 33), (700, 33))]}
    for shapes in cases.get(call, [((300, 65), (700, 65)), ((5000, 33), (7, 33))]):
        x, y = random_pair(rng, shapes, device, torch.float32)
        assert_repeatable(lambda x=x, y=y: gradients(call, x, y, metric)[0])


@each_device
def test_a_table_against_itself_gets_both_gradients(rng, device):
    x = normal(rng, (6, 3), device)
    assert torch.autograd.gradcheck(lambda x: ht.cdist(x, x, "canberra"), x)


def test_the_cpu_never_holds_every_pair_s_features():
    script = """
        import torch, hotloop.torch as ht

        def peak_after(rows):
            x, y = torch.rand(2, rows, 256, requires_grad=True)
            for metric in ("canberra", "cosine"):
                ht.paired_distances(x[:, None], y, metric).sum().backward()
                ht.cdist(x, y, metric).sum().backward()
                ht.pdist(x, metric).sum().backward()
                ht.knn(x, y, rows // 2, metric)[0].sum().backward()
            status = open("/proc/self/status").read()
            return 1024 * int(status.split("VmHWM:")[1].split()[0])

        print(-peak_after(8) + peak_after(768))
    """
    assert int(python_output(script)) < 768 * 768 * 256 * 4 / 8


@each_call
@pytest.mark.parametrize("metric", ["canberra", "cosine"])
def test_cuda_takes_more_pairs_and_features_than_a_card_could_hold(cuda_torch, call, metric):
    rows, features = 8192, 2048  # 550 GB of terms
    x, y = (torch.rand(rows, features, device="cuda", requires_grad=True) for _ in range(2))
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    distances, indices = measure(call, x[:, None] if call == "paired_distances" else x, y, metric)
    distances.sum().backward()
    assert torch.cuda.max_memory_allocated() - before < 4 * rows * rows * 4
    partners = x[:-1] if call == "pdist" else y[indices[-1]] if call == "knn" else y
    ones = torch.ones(len(partners), device="cuda")
    (expected, size), _ = distance_gradients("cdist", x[-1:], partners, metric, None, ones)
    assert_rounded(x.grad[-1:], expected, 1e-5 * size)
