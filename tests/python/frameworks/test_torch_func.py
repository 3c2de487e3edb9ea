"""Every operation of hotloop.torch under gradcheck, opcheck and torch.func."""

import itertools
import math

import numpy as np
import pytest
from scipy import ndimage

import hotloop as hl
from support import MODES
from support.torch_reference import each_device, leaf, torch
from support.training import CALLS, FILTERS, call_and_inputs, each_of

ht = pytest.importorskip("hotloop.torch")
assert_close = torch.testing.assert_close
# These take a call for each sample if their last array differs between samples.
BY_SAMPLE = ("w", "pdist w", "knn w", "knn V", "VI", "function", "stencil")


class Recorder(torch.utils._python_dispatch.TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        if operator.namespace == "hotloop":
            self.calls.append((operator, arguments))
        return operator(*arguments, **keywords or {})


def prepared(name, rng, device, batch=()):
    call, arrays = call_and_inputs(name, ht, rng, batch)
    return call, [leaf(it, device) for it in arrays]


@each_device
@each_of(CALLS)
def test_gradcheck(rng, device, name):
    call, inputs = prepared(name, rng, device)
    assert torch.autograd.gradcheck(call, inputs)
    assert name not in FILTERS or torch.autograd.gradgradcheck(call, inputs)


@each_device
@each_of(CALLS)
def test_vmap_of_grad_is_a_loop_s(rng, device, name):
    call, inputs = prepared(name, rng, device, batch=(3,))
    numbers = tuple(range(len(inputs)))
    both = torch.func.grad_and_value(lambda *it: call(*it).square().sum(), numbers)
    for axes in itertools.product((0, None), repeat=len(inputs)):
        if 0 not in axes:
            continue
        given = [
            it.detach() if at == 0 else it[0].detach() for it, at in zip(inputs, axes, strict=True)
        ]
        found, values = torch.vmap(both, axes)(*given)
        for k in range(3):
            sample = [
                leaf(it[k] if at == 0 else it, device) for it, at in zip(given, axes, strict=True)
            ]
            loss = call(*sample).square().sum()
            assert_close(
                [values[k], *(it[k] for it in found)], [loss, *torch.autograd.grad(loss, sample)]
            )


@each_device
@each_of(CALLS)
def test_jacrev_and_grad_of_vmap(rng, device, name):
    call, inputs = prepared(name, rng, device, batch=(2,))
    numbers, sample = tuple(range(len(inputs))), tuple(it[0].detach() for it in inputs)
    expected = torch.autograd.functional.jacobian(call, sample)
    assert_close(torch.func.jacrev(call, numbers)(*sample), expected)
    last = [it.detach().movedim(0, -1) for it in inputs]
    found = torch.func.grad(lambda *it: torch.vmap(call, -1)(*it)[0].sum(), numbers)(*last)
    for result, jacobian in zip(found, expected, strict=True):
        assert_close(result[..., 0], jacobian.reshape(-1, *result.shape[:-1]).sum(0))


@each_of([it for it in CALLS if "default" not in it])
def test_vmap_makes_no_more_calls_than_one_sample(rng, name):
    call, inputs = prepared(name, rng, "cpu", batch=(3,))
    axes = [0] * (len(inputs) - 1) + [None if name in BY_SAMPLE else 0]
    given = [
        it.detach() if at == 0 else it[0].detach() for it, at in zip(inputs, axes, strict=True)
    ]
    step = torch.func.grad(lambda *it: call(*it).sum())
    with Recorder() as one:
        step(*(it[0].detach() for it in inputs))
    with Recorder() as all_:
        torch.vmap(step, tuple(axes))(*given)
    assert [it for it, _ in all_.calls] == [it for it, _ in one.calls] != []


@each_device
@each_of(["gaussian", "uniform", "bank", "w", "function", "map channels", "stencil"])
def test_the_operators_of_both_passes_pass_opcheck(rng, device, name):
    call, inputs = prepared(name, rng, device)
    with Recorder() as recorder:
        torch.autograd.grad(call(*inputs).sum(), inputs[0])
    (forward, arguments), (backward, more), *_ = recorder.calls
    for operator, given, needs in (forward, arguments, True), (backward, more, name in FILTERS):
        given = torch.utils._pytree.tree_map_only(
            torch.Tensor,
            lambda it, needs=needs: (
                it.detach().clone().requires_grad_(needs and it.is_floating_point())
            ),
            given,
        )
        assert set(torch.library.opcheck(operator, given).values()) == {"SUCCESS"}


@each_of(["gaussian", "sigmas", "uniform omit", "channels", "knn w", "default VI"])
def test_a_compiled_step_has_the_eager_gradients(rng, name):
    torch.compiler.reset()
    call, inputs = prepared(name, rng, "cpu")
    compiled = torch.compile(call, fullgraph=True, backend="aot_eager")
    found, expected = (torch.autograd.grad(it(*inputs).sum(), inputs) for it in (compiled, call))
    assert_close(found, expected)


def test_a_compiled_vmap_of_grad(rng):
    torch.compiler.reset()
    call, inputs = prepared("correlate", rng, "cpu", batch=(3,))
    step = torch.vmap(torch.func.grad(lambda *it: call(*it).square().sum(), 1))
    given = [it.detach() for it in inputs]
    assert_close(torch.compile(step, fullgraph=True, backend="aot_eager")(*given), step(*given))


def test_a_hessian_by_two_reverse_passes(rng):
    call, (image, weights) = prepared("correlate", rng, "cpu")
    jacobian = torch.func.jacrev(call)(image, weights).flatten(0, 1)
    loss = lambda it: call(it, weights).square().sum() / 2  # noqa: E731
    expected = torch.einsum("kab,kcd->abcd", jacobian, jacobian)
    assert_close(torch.func.jacrev(torch.func.grad(loss))(image), expected)


def test_vmap_takes_no_samples():
    step = torch.func.grad(lambda weights, image: ht.correlate(image, weights).sum())
    assert torch.vmap(step)(torch.ones(0, 2, 2), torch.ones(0, 4, 3)).shape == (0, 2, 2)


def test_vmap_does_not_let_a_bad_axis_reach_the_batch():
    images = torch.ones(2, 3, 4, 5)
    with pytest.raises(ValueError, match="axes holds -3"):
        torch.vmap(lambda it: ht.uniform_filter(it, 2, axes=-3))(images[0])
    with pytest.raises(ValueError, match="axes is required"):
        torch.vmap(lambda it: ht.gaussian_filter(it, 1))(images)
    with pytest.raises(ValueError, match="must be 2-D"):
        torch.vmap(ht.pdist)(images[0, 0])


@each_device
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("order", [0, (1, 0), (2, 2)])
def test_a_learned_sigma_gives_the_native_result(rng, device, mode, order):
    image, sigma = rng.normal(size=(9, 2, 30)), (2.7, 1.1)
    settings = {"order": order, "mode": mode, "cval": 3, "axes": (0, 2), "truncate": 3}
    found = ht.gaussian_filter(leaf(image, device), leaf(sigma, device), **settings)
    assert_close(found.cpu(), torch.from_numpy(hl.gaussian_filter(image, sigma, **settings)))


def test_a_radius_is_scipy_s_and_a_sigma_of_zero_leaves_its_axis(rng):
    image, sigma = rng.normal(size=(9, 12)), leaf([0, 2])
    found = ht.gaussian_filter(image, sigma, radius=3)
    assert_close(found, torch.from_numpy(ndimage.gaussian_filter(image, (0, 2), radius=3)))
    assert torch.autograd.grad(found.square().sum(), sigma)[0].sign().tolist() == [0, -1]


@pytest.mark.parametrize("nan_policy", ["omit", "propagate"])
@pytest.mark.parametrize("nodata", [math.nan, -9999])
def test_missing_pixels_have_no_part_in_a_blur_s_gradients(rng, nan_policy, nodata):
    pixels, holes = leaf(rng.normal(size=(7, 9))), torch.zeros(7, 9, dtype=torch.bool)
    holes[0, 0] = holes[5, 7] = True
    settings = {"nan_policy": nan_policy, "nodata": None if math.isnan(nodata) else nodata}

    def blurred(image, sigma):
        found = ht.gaussian_filter(image.masked_fill(holes, nodata), sigma, truncate=2, **settings)
        return found.nan_to_num(0).where(found != nodata, 0)

    assert_close(blurred(pixels, leaf(0.9)), blurred(pixels, 0.9))
    assert torch.autograd.gradcheck(blurred, (pixels, leaf(0.9)))
    assert torch.autograd.gradcheck(blurred, (pixels, 0.9))


@pytest.mark.parametrize(
    ("sigma", "options", "message"),
    [
        (-1, {}, "sigma must be finite and not negative"),
        ([1, 2, 3], {}, "sigma has 3 values"),
        ([[1], [2]], {"radius": 1}, "sigma must be one number, or one for each axis"),
        (1, {"radius": -1}, "radius must hold integers from 0 up"),
        (1, {"radius": [1, 2, 3]}, "radius has 3 values, for 2 axes"),
        (1, {"axes": (0, 0)}, "axes names axis 0 twice"),
        (1, {"order": 1, "nan_policy": "omit"}, "weights sum to about 0"),
        (1, {"dtype": "uint8"}, "dtype must be a float"),
    ],
)
def test_bad_arguments_beside_a_learned_sigma_are_named(sigma, options, message):
    with pytest.raises((TypeError, ValueError), match=f"^gaussian_filter: .*{message}"):
        ht.gaussian_filter(torch.ones(4, 4), leaf(sigma), **options)


def test_a_sigma_with_no_value_asks_for_a_radius():
    with pytest.raises(TypeError, match="pass radius"):
        torch.vmap(lambda it: ht.gaussian_filter(torch.ones(4), it))(torch.ones(2))


def test_a_constant_feature_stays_out_of_the_default_v_s_gradient(rng):
    rows = rng.normal(size=(6, 3))
    wide, narrow = leaf(np.c_[rows, np.full(6, 0.1)]), leaf(rows)
    found, expected = (
        torch.autograd.grad(ht.pdist(it, "seuclidean").sum(), it)[0] for it in (wide, narrow)
    )
    assert_close(found, torch.nn.functional.pad(expected, (0, 1)))


@each_device
@pytest.mark.parametrize("metric", ["euclidean", "jensenshannon", "seuclidean", "mahalanobis"])
def test_too_few_rows_give_gradients_of_zero(device, metric):
    for count in (0, 1):
        rows = leaf(np.ones((count, 2)), device)
        for found in ht.pdist(rows, metric), ht.knn(rows, rows, 0, metric)[0]:
            assert torch.autograd.grad(found.sum(), rows)[0].tolist() == [[0, 0]] * count


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_an_unused_nan_query_does_not_reach_the_default_scale(rng, metric):
    data, queries = leaf(rng.normal(size=(9, 2))), np.array([[0, 1], [math.nan, 0]])
    found, expected = (
        torch.autograd.grad(ht.knn(it, data, 2, metric)[0][0].sum(), data)
        for it in (queries, queries[:1])
    )
    assert_close(found, expected)


def test_an_unused_nan_distance_adds_nothing():
    x = leaf([[0, 0]])
    ht.cdist(x, [[3, 4], [math.nan, 1]])[0, 0].backward()
    assert_close(x.grad, x.new_tensor([[-0.6, -0.8]]))
