"""The gradients of formulas."""

import numpy as np
import pytest

from support import random_formulas
from support.random_formulas import expression, plain

torch = pytest.importorskip("torch")
ht = pytest.importorskip("hotloop.torch")


@pytest.fixture(params=["cpu", "cuda"])
def leaves(request, rng):
    if request.param == "cuda":
        request.getfixturevalue("cuda_torch")
    return lambda *shapes: [
        torch.tensor(rng.uniform(0.3, 1.5, it), device=request.param, requires_grad=True)
        for it in shapes
    ]


def assert_gradients(function, inputs):
    assert torch.autograd.gradcheck(function, inputs, fast_mode=True, nondet_tol=1e-12)


def every_call(metric):
    return lambda x, y: (
        ht.paired_distances(x[..., :1, :], y, metric),
        ht.cdist(x, y, metric),
        ht.pdist(x, metric),
        ht.knn(x, y, 2, metric)[0],
    )


@pytest.mark.parametrize("seed", range(12))
def test_random_maps(leaves, seed):
    function = plain(expression(np.random.default_rng(seed), 3, 4, is_smooth=True))
    assert_gradients(lambda *it: ht.map(function, *it), leaves((3, 5), (5,), (3, 1)))


@pytest.mark.parametrize("seed", range(12))
def test_random_metrics(leaves, seed):
    metric = plain(random_formulas.metric(np.random.default_rng(seed), 5, is_smooth=True))
    assert_gradients(every_call(metric), leaves((3, 5), (4, 5)))


@pytest.mark.parametrize(
    "name", ["chisquare", "hellinger", "kullback_leibler", "haversine", "nan_euclidean"]
)
def test_named_metrics_in_a_batch(leaves, name):
    assert_gradients(every_call(name), leaves((2, 3, 2), (2, 4, 2)))


def test_every_function_of_floats(leaves):
    names = """sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh
        cosh tanh arcsinh arctanh absolute floor power hypot arctan2 fmod minimum copysign"""
    ufuncs = [getattr(np, it) for it in names.split()]

    def function(a, b):
        return sum(it(*(a / 2, b)[: it.nin]) for it in ufuncs) + np.arccosh(a + 1)

    assert_gradients(lambda a, b: ht.map(function, a, b), leaves(7, 7))


def test_captured_tensors_get_gradients(leaves):
    def call(x, y, weights, power):
        def metric(u, v):
            return np.sum(weights * np.abs(u - v) ** (power + 1))

        return *every_call(metric)(x, y), ht.map(lambda a: power * a + weights.exp(), x)

    assert_gradients(call, leaves((3, 5), (4, 5), 5, ()))


def test_channels_and_several_results(leaves):
    def function(p):
        return p / np.linalg.norm(p, axis=-1, keepdims=True), p[..., 0] * p[..., 2], p[..., 1] > 1

    assert_gradients(lambda p: ht.map(function, p)[:2], leaves((4, 3)))


def test_a_branch_that_is_not_taken_adds_no_nan():
    x = torch.tensor([-1.0, 0, 4], requires_grad=True)
    ht.map(lambda a: np.where(a > 0, np.sqrt(a), 0), x).sum().backward()
    assert x.grad.tolist() == [0, 0, 0.25]


def test_results_have_the_tensors_dtype():
    for dtype in (torch.float16, torch.bfloat16, torch.float32):
        x = torch.ones(3, dtype=dtype, requires_grad=True)
        result = ht.map(lambda a: 3 * a * a, x)
        result.sum().backward()
        assert (result.dtype, x.grad.dtype, x.grad.tolist()) == (dtype, dtype, [6] * 3)


@pytest.mark.slow
def test_formulas_compile_and_export(leaves):
    class Model(torch.nn.Module):
        def forward(self, x, y):
            grey = ht.map(lambda a: np.tanh(a).sum(-1), x)
            nearest = ht.knn(x, y, 2, lambda u, v: np.sum((u - v) ** 4))[0]
            return grey.sum() + nearest.sum() + ht.pdist(y, "hellinger").sum()

    inputs = leaves((3, 5), (4, 5))
    expected = torch.autograd.grad(Model()(*inputs), inputs)
    exported = torch.export.export(Model(), tuple(inputs), strict=False).module()
    for model in (torch.compile(Model(), backend="aot_eager"), exported):
        torch.testing.assert_close(torch.autograd.grad(model(*inputs), inputs), expected)


def test_no_second_or_forward_derivative_is_lost():
    x = torch.ones(3, requires_grad=True)
    (first,) = torch.autograd.grad(ht.map(np.sin, x).sum(), x, create_graph=True)
    with pytest.raises(NotImplementedError, match="second derivative"):
        first.sum().backward()
    with pytest.raises(NotImplementedError, match="forward-mode"):
        torch.func.jvp(lambda it: ht.map(np.sin, it), (x,), (x,))
