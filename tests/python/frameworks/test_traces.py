"""PyTorch's traces and transforms either see a call or are refused."""

import numpy as np
import pytest

import hotloop as hl
from hotloop import accel, cv2
from hotloop._compat import ranks
from hotloop.scipy import ndimage
from hotloop.scipy.spatial import distance

torch = pytest.importorskip("torch")
ht = pytest.importorskip("hotloop.torch")
make_fx = pytest.importorskip("torch.fx.experimental.proxy_tensor").make_fx
forward_ad = torch.autograd.forward_ad
pytestmark = pytest.mark.filterwarnings("ignore:.*(torch.jit|TracerWarning|performance drop)")

X, Y = torch.rand(2, 4, 4, generator=torch.Generator().manual_seed(0))
NATIVE = [
    lambda x: hl.add(x, x),
    lambda x: hl.add(np.float32([1]), x),
    lambda x: hl.add(Y, x),
    lambda x: hl.image.blend(x, x, 0.5),
    lambda x: hl.correlate(x, np.float32([[1, 2]])),
    lambda x: hl.gaussian_filter(x, 1),
    lambda x: hl.cdist(x, x),
    lambda x: hl.pdist([x[0], x[1]]),
    lambda x: hl.pdist(np.eye(4), w=x[0]),
    lambda x: hl.knn(x, x, 2)[0],
    lambda x: hl.add(np.eye(4, dtype="f4"), 1, out=x.clone()),
    ndimage.sobel,
    distance.pdist,
    lambda x: cv2.add(x, x),
]
OPERATORS = [lambda x: ht.cdist(x, x + 1), lambda x: ht.correlate(x, x[:2, :2])]


def with_tangent(call):
    with forward_ad.dual_level():
        return call(forward_ad.make_dual(X, Y))


def under_fake_tensors(call):
    with torch._subclasses.FakeTensorMode(allow_non_fake_inputs=True):
        return call(X)


TRACES = {
    "jit.trace": lambda call: torch.jit.trace(lambda x: call(x), X, check_trace=False),
    "make_fx": lambda call: make_fx(lambda x: call(x))(X),
    "make_fx before dispatch": lambda call: make_fx(lambda x: call(x), pre_dispatch=True)(X),
    "make_fx on fakes": lambda call: make_fx(lambda x: call(x), tracing_mode="fake")(X),
}
TRANSFORMS = {
    "fake tensors": under_fake_tensors,
    "symbolic_trace": lambda call: torch.fx.symbolic_trace(lambda x: call(x)),
    "vmap": lambda call: torch.vmap(call)(X[None]),
    "functionalize": lambda call: torch.func.functionalize(call)(X),
    "grad": lambda call: torch.func.grad(lambda x: call(x).sum())(X),
    "jvp": lambda call: torch.func.jvp(call, (X,), (Y,)),
    "tangent": with_tangent,
}


@pytest.mark.parametrize("name", TRACES | TRANSFORMS)
def test_a_native_call_that_a_trace_would_miss_is_refused(name):
    hl.add(X, X)  # the short cut takes tensors once it has seen one
    for call in NATIVE:
        with pytest.raises((TypeError, ValueError), match=r"hotloop\.torch"):
            (TRACES | TRANSFORMS)[name](call)
    assert torch.equal(hl.add(X, Y), X + Y)


def test_a_trace_of_cuda_tensors_is_refused(cuda_torch):
    x = hl.add(X.cuda(), X.cuda())
    with pytest.raises(TypeError, match=r"torch\.jit\.trace"):
        torch.jit.trace(lambda x: hl.add(x, x), x)


def test_a_mode_that_only_watches_is_no_trace():
    with pytest.importorskip("torch.utils.flop_counter").FlopCounterMode(display=False):
        assert torch.equal(hl.add(X, Y), X + Y)
    with forward_ad.dual_level():
        assert torch.equal(hl.add(X, Y), X + Y)


@pytest.mark.parametrize("name", TRACES)
def test_a_trace_of_the_operators_is_right_on_new_data(name):
    for call in OPERATORS:
        assert torch.equal(TRACES[name](call)(Y), call(Y))


def test_the_operators_are_right_under_vmap_and_functionalize():
    for call in OPERATORS:
        assert torch.equal(torch.vmap(call)(torch.stack([X, Y]))[1], call(Y))
        assert torch.equal(torch.func.functionalize(call)(Y), call(Y))


def test_the_operators_never_drop_a_tangent():
    for call in (
        *OPERATORS,
        lambda x: ht.cdist(X, [x[0], x[1]]),
        lambda x: ht.cdist(X, Y, "minkowski", p=x[0, 0]),
        lambda x: ht.correlate(X, Y, mode="constant", cval=x[0, 0]),
        lambda x: torch.ops.hotloop.pdist(x, "euclidean", None, None, None, None),
        torch.func.functionalize(OPERATORS[0]),
    ):
        for transform in (TRANSFORMS["tangent"], TRANSFORMS["jvp"]):
            with pytest.raises(
                (NotImplementedError, TypeError, ValueError), match=r"^(cdist|pdist|correlate): "
            ):
                transform(call)


def test_a_tangent_of_an_outer_transform_or_of_the_backward_pass_is_not_dropped():
    x = X.clone().requires_grad_()
    with pytest.raises(NotImplementedError, match="upstream has no forward-mode derivative"):
        with_tangent(lambda upstream: torch.autograd.grad(ht.cdist(x, Y), x, upstream))
    with pytest.raises(NotImplementedError, match="x has no forward-mode derivative"):
        TRANSFORMS["jvp"](lambda x: TRANSFORMS["jvp"](lambda y: ht.cdist(x, X) * y))


def test_the_operators_may_make_constants_under_forward_mode():
    assert torch.equal(TRANSFORMS["jvp"](lambda x: x * ht.cdist(X, Y))[1], Y * ht.cdist(X, Y))


@pytest.mark.filterwarnings("ignore:.*Dynamo")
def test_torch_compile_runs_native_calls_between_its_graphs():
    def model(x):
        blurred = ndimage.sobel(hl.add(x * 2, x))
        return hl.knn(blurred + 1, x, 2)[0] * hl.cdist(x, x, out=torch.empty(4, 4))[:, :2]

    compiled = torch.compile(model, backend="aot_eager")
    try:
        for x in (X, Y):
            assert torch.equal(compiled(x), model(x))
    finally:
        torch.compiler.reset()


def test_torch_compile_does_not_trace_inside_a_drop_in():
    graphs = []

    def count(graph, _):
        graphs.append(graph)
        return graph.forward

    try:
        compiled = torch.compile(lambda x: ndimage.white_tophat(x * 2, 3), backend=count)
        assert torch.equal(compiled(X), ndimage.white_tophat(X * 2, 3))
    finally:
        torch.compiler.reset()
    assert len(graphs) == 1


def test_torch_compile_does_not_trace_the_calls_that_accel_takes(monkeypatch):
    peer, image, is_traced = pytest.importorskip("scipy.ndimage"), np.ones((200, 200)), []
    native = ranks.apply

    def spy(*arguments):
        is_traced.append(torch.compiler.is_dynamo_compiling())
        return native(*arguments)

    monkeypatch.setattr(ranks, "apply", spy)
    accel.install()
    try:
        compiled = torch.compile(lambda x: x + peer.white_tophat(image, 3).sum(), backend="eager")
        assert torch.equal(compiled(X), X)
    finally:
        accel.uninstall()
        torch.compiler.reset()
    assert is_traced == [False, False]
