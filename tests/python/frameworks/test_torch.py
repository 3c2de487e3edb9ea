"""hotloop.torch as PyTorch sees it: arguments, errors, compilation, autocast and CUDA graphs."""

import functools
import math
import re
import sys
from pathlib import Path

import numpy as np
import pytest

import hotloop as hl
from support import output_of
from support.torch_reference import each_call, each_device, formula, normal, torch

ht = pytest.importorskip("hotloop.torch")
ops = torch.ops.hotloop
ROOT = Path(__file__).parents[3]

# Each takes a module, hotloop or hotloop.torch, and two 2-D arrays of the same shape.
USES = {
    "correlate": lambda on, x, y: on.correlate(x, y[:3, :4], mode="constant", cval=2, origin=-1),
    "convolve": lambda on, x, y: on.convolve(x, y[0, :3], extent="full", axes=0),
    "valid": lambda on, x, y: on.correlate(x, y[2:], extent="valid"),
    "gaussian_filter": lambda on, x, y: on.gaussian_filter(x * y, 1.5, order=(0, 1), mode="mirror"),
    "uniform_filter": lambda on, x, y: on.uniform_filter(x * y, (2, 3)),
    "paired_distances": lambda on, x, y: on.paired_distances(x[:, None], y, "canberra"),
    "cdist": lambda on, x, y: on.cdist(x, y[1:], "minkowski", p=math.inf),
    "pdist": lambda on, x, y: on.pdist(x * y, "cosine"),
    "knn": lambda on, x, y: on.knn(x, y, y.shape[0] // 2, "minkowski", p=1.5)[0],
}
each_use = pytest.mark.parametrize("use", USES.values(), ids=USES)


@pytest.fixture
def compiled():
    torch.compiler.reset()
    return functools.partial(torch.compile, fullgraph=True, backend="aot_eager")


def pair(rng, device="cpu", shape=(6, 5), dtype=torch.float32):
    return normal(rng, shape, device, dtype), normal(rng, shape, device, dtype)


def leading(call, x, y):
    """A distance call's arguments before the metric."""
    return {"pdist": (x,), "knn": (x, y, 2)}.get(call, (x, y))


def step(function, *inputs):
    """The results and the inputs' gradients, apart from the graph."""
    results = function(*inputs)
    results = results if isinstance(results, list) else [results]
    upstream = [it.detach() + 1 for it in results]
    return [*(it.detach() for it in results), *torch.autograd.grad(results, inputs, upstream)]


def every_use(x, y):
    return [use(ht, x, y) for use in USES.values()]


def assert_same(results, expected):
    torch.testing.assert_close(results, expected, rtol=0, atol=0)


@each_device
@each_use
def test_results_are_the_native_calls(rng, device, use, monkeypatch):
    x, y = pair(rng, device)
    expected = use(hl, x.detach(), y.detach())
    monkeypatch.setenv("HOTLOOP_DEVICE", "cuda:99")  # tensors stay where they are
    assert_same(use(ht, x, y), expected)
    for context in (torch.no_grad, torch.inference_mode):
        with context():
            result = use(ht, x, y)
        assert_same(result, expected)
        assert not result.requires_grad


@each_device
def test_lists_and_numpy_arrays_serve_as_constants(rng, device):
    x, _ = pair(rng, device)
    taps = rng.normal(size=(3, 2))
    expected = step(lambda x: ht.correlate(x, torch.tensor(taps)), x)
    for given in (taps.tolist(), taps, taps.astype(">f8"), taps[::-1].copy()[::-1]):
        assert_same(step(lambda x, given=given: ht.correlate(x, given), x), expected)
    x, w = x.detach(), [1, 0, 2, 0.1, 3]
    assert_same(ht.pdist(x, w=w), hl.pdist(x, w=w))
    assert_same(ht.cdist(x, [w]), hl.cdist(x, [w]))


def test_settings_may_be_numpy_s(rng):
    x, y = (it.detach() for it in pair(rng))
    options = {"cval": np.float32(2), "origin": np.int64(1), "axes": np.array([1, 0])}
    for dtype in (np.float64, "int16", torch.float16):
        given = {"mode": "grid-constant", "dtype": dtype, **options}
        assert_same(ht.convolve(x, y, **given), hl.convolve(x, y, **given))
    arguments = (x, y, np.int32(2), "minkowski")
    assert_same(ht.knn(*arguments, p=np.float32(3)), hl.knn(*arguments, p=3))


ROWS = torch.ones(4, 3, requires_grad=True)


@pytest.mark.parametrize(
    ("call", "arguments", "options"),
    [
        ("correlate", (ROWS, [[1]]), {"mode": "symmetric"}),
        ("correlate", (ROWS, [[1]]), {"mode": 3}),
        ("correlate", (ROWS, [[1]]), {"cval": "0"}),
        ("correlate", (ROWS, [[1]]), {"origin": 0.5}),
        ("correlate", (ROWS, [[1]]), {"origin": [0]}),
        ("correlate", (ROWS, [[1]]), {"origin": 2**70}),
        ("correlate", (ROWS, [[1]]), {"axes": ()}),
        ("correlate", (ROWS, [[1]]), {"dtype": "complex64"}),
        ("correlate", (ROWS, [[1]]), {"dtype": torch.bool}),
        ("convolve", (ROWS, [1]), {}),
        ("convolve", (ROWS, 1), {}),
        ("convolve", (ROWS, [["a"]]), {}),
        ("convolve", (ROWS, np.ma.masked_all((1, 1))), {}),
        ("gaussian_filter", (ROWS, -1), {}),
        ("gaussian_filter", (ROWS, "1"), {}),
        ("gaussian_filter", (ROWS, 1), {"order": 0.5}),
        ("uniform_filter", (ROWS, (1, 2, 3)), {}),
        ("uniform_filter", (ROWS, 2.5), {}),
        ("paired_distances", (ROWS, ROWS[:2]), {}),
        ("paired_distances", (ROWS, None), {}),
        ("cdist", (ROWS, ROWS.T), {}),
        ("cdist", (ROWS, ROWS[0]), {}),
        ("cdist", (ROWS, ROWS.detach().to_sparse()), {}),
        ("cdist", (ROWS, ROWS.cfloat()), {}),
        ("cdist", (ROWS, ROWS, "canbera"), {}),
        ("cdist", (ROWS, ROWS, 3), {}),
        ("pdist", (ROWS, "canberra"), {"p": 3}),
        ("pdist", (ROWS, "minkowski"), {"p": "3"}),
        ("pdist", (ROWS, "minkowski"), {"p": 0}),
        ("pdist", (ROWS,), {"w": [1, 2]}),
        ("knn", (ROWS, ROWS, 5), {}),
        ("knn", (ROWS, ROWS, 1.0), {}),
        ("knn", (ROWS, ROWS, 2**70), {}),
    ],
)
def test_bad_arguments_give_the_native_errors(call, arguments, options):
    with torch.no_grad(), pytest.raises((TypeError, ValueError), match=f"^{call}: ") as native:
        getattr(hl, call)(*arguments, **options)
    with pytest.raises(native.type) as raised:
        getattr(ht, call)(*arguments, **options)
    assert str(raised.value) == str(native.value)


@each_device
@each_call
@pytest.mark.parametrize("metric", ["hamming", "jaccard"])
def test_what_has_no_gradient_runs_forward_and_otherwise_says_so(rng, device, call, metric):
    x, y = pair(rng, device)
    plain = (*leading(call, x.detach(), y.detach()), metric)
    expected = getattr(hl, call)(*plain)
    assert_same(getattr(ht, call)(*plain), expected)
    with torch.no_grad():
        assert_same(getattr(ht, call)(*leading(call, x, y), metric), expected)
    for module in (ht, ops):
        with pytest.raises(NotImplementedError, match=f"^{call}: .* has no gradient"):
            getattr(module, call)(*leading(call, x, y), metric, p=None, w=None, V=None, VI=None)


def test_a_trainable_p_or_cval_is_refused():
    number = torch.tensor(3.0, requires_grad=True)
    with pytest.raises(NotImplementedError, match=r"^pdist: p has no gradient"):
        ht.pdist(ROWS, "minkowski", p=number)
    with pytest.raises(NotImplementedError, match=r"^convolve: cval has no gradient"):
        ht.convolve(ROWS, ROWS, mode="constant", cval=number)


@pytest.mark.parametrize(("alias", "metric"), [("manhattan", "cityblock"), ("L2", "euclidean")])
def test_aliases_have_gradients(rng, alias, metric):
    x, y = pair(rng)
    results, expected = (step(ht.PairedDistances(it), x, y) for it in (alias, metric))
    assert_same(results, expected)


@each_call
def test_a_distance_s_second_derivative_says_that_there_is_none(rng, call):
    x, y = pair(rng)
    (first,) = torch.autograd.grad(USES[call](ht, x, y).sum(), x, create_graph=True)
    with pytest.raises(NotImplementedError, match=r"^\w+: hotloop has no second derivative"):
        first.sum().backward()


@each_use
def test_a_forward_mode_derivative_is_never_lost_silently(rng, use):
    x, y = (it.detach() for it in pair(rng))
    with torch.autograd.forward_ad.dual_level():
        dual = torch.autograd.forward_ad.make_dual(x, y)
        with pytest.raises(NotImplementedError, match="has no forward-mode derivative"):
            use(ht, dual, y)


@each_use
def test_only_the_gradients_that_are_needed_are_computed(rng, use):
    x, y = pair(rng)
    loss = use(ht, x.detach(), y).sum()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        loss.backward()
    assert sum(event.name.startswith("hotloop::") for event in profile.events()) == 1


def test_changing_an_input_before_the_backward_pass_is_noticed(rng):
    x, y = pair(rng)
    y = y.detach()
    loss = ht.cdist(x, y).sum()
    y += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@each_device
def test_the_layer_serves_as_a_triplet_loss_s_distance(rng, device):
    inputs = [normal(rng, (9, 5), device) for _ in range(3)]
    results, expected = (
        step(torch.nn.TripletMarginWithDistanceLoss(distance_function=it), *inputs)
        for it in (ht.PairedDistances("canberra"), lambda a, b: formula(a, b, "canberra"))
    )
    torch.testing.assert_close(results, expected, rtol=1e-12, atol=1e-12)


@each_device
def test_the_layer_s_arrays_move_and_are_saved_with_it(device):
    layer = ht.PairedDistances("minkowski", p=1, w=[1.0, 10.0]).to(device)
    assert repr(layer) == "PairedDistances('minkowski', p=1)"
    assert {name: it.device.type for name, it in layer.state_dict().items()} == {"w": device}
    x = torch.tensor([[1.0, 2.0]], device=device)
    assert layer(x, 2 * x).tolist() == [21]


def test_the_layer_trains_weights_that_are_a_parameter():
    layer = ht.PairedDistances("cityblock", w=torch.nn.Parameter(torch.ones(2)))
    layer([1.0, 2.0], [0.0, 0.0]).backward()
    assert [it.grad.tolist() for it in layer.parameters()] == [[1, 2]]


def test_the_layer_names_an_array_that_it_cannot_use():
    with pytest.raises(TypeError, match=r"^PairedDistances: cannot use V: "):
        ht.PairedDistances("seuclidean", V=["a"])


def test_the_manual_s_example_trains_its_filter():
    manual = (ROOT / "docs" / "torch.md").read_text()
    exec(manual.split("```python\n")[1].split("```")[0], names := {})
    assert names["taps"].grad.isfinite().all()
    assert names["taps"].grad.any()


@each_device
def test_the_digits_example_improves_its_held_out_accuracy(device):
    output = output_of(sys.executable, ROOT / "examples" / "digits_embedding.py", device)
    before, after = map(float, re.findall(r"\d\.\d+", output))
    assert after > max(before + 0.1, 0.93)


@each_device
def test_the_ssim_example_trains_as_with_pytorch_s_own_blur(device):
    output = output_of(sys.executable, ROOT / "examples" / "ssim_loss.py", device, "5")
    ours, theirs = ([float(it) for it in line.split()[2:5:2]] for line in output.splitlines())
    assert ours == pytest.approx(theirs, abs=0.01)
    assert ours[1] > ours[0] + 0.1


@each_device
@each_call
def test_the_distance_operators_pass_opcheck(rng, device, call):
    x, y = pair(rng, device, dtype=torch.float64 if call == "cdist" else torch.float32)
    x = x[:, None].detach().requires_grad_() if call == "paired_distances" else x
    operator = getattr(ops, call).default
    arguments = (*leading(call, x, y), "minkowski", 3.0, None, None, None)
    assert set(torch.library.opcheck(operator, arguments).values()) == {"SUCCESS"}
    with torch.no_grad():
        distances, indices = operator(*arguments) if call == "knn" else (operator(*arguments), None)
    x, y = x.detach(), (x if call == "pdist" else y).detach()
    arguments = (call, int(call != "pdist"), x, y, "minkowski", 3.0, distances, -distances, indices)
    assert set(torch.library.opcheck(ops.distance_gradient, arguments).values()) == {"SUCCESS"}


@each_device
@pytest.mark.parametrize(
    ("call", "extent", "dtype"),
    [
        ("correlate", "same", torch.bfloat16),
        ("correlate", "valid", torch.float32),
        ("convolve", "full", torch.float64),
    ],
    ids=str,
)
def test_the_filter_operators_pass_opcheck(rng, device, call, extent, dtype):
    image, weights = normal(rng, (7, 2, 9), device, dtype), normal(rng, (3, 4), device)
    settings = ("mirror", 0.0, [0, 0], extent, [-1, 0], "auto")
    operator = getattr(ops, call).default
    outcome = torch.library.opcheck(operator, (image, weights, *settings, None))
    assert set(outcome.values()) == {"SUCCESS"}
    image, weights = image.detach(), weights.detach()
    upstream = operator(image, weights, *settings, None)
    for of in (0, 1):
        arguments = (call, of, image, weights, upstream, *settings)
        assert set(torch.library.opcheck(ops.filter_gradient, arguments).values()) == {"SUCCESS"}


@pytest.mark.parametrize(
    "dtype", [torch.bool, torch.int16, torch.int32, torch.bfloat16, torch.float64], ids=str
)
@pytest.mark.parametrize("shape", [(0, 5), (1, 5), (6, 5)], ids=str)
def test_meta_tensors_get_the_real_shapes_and_dtypes(dtype, shape):
    def forms(device):
        x, y = torch.ones(shape, dtype=dtype, device=device), torch.ones(3, 5, device=device)
        results = [ht.correlate(x, y, extent=it) for it in ("same", "valid", "full")]
        results += [ht.convolve(x, y, dtype=torch.uint8), ht.paired_distances(y[0], x, w=y[0])]
        results += [ht.cdist(x, y), ht.pdist(x), *ht.knn(x, y, 2)]
        return [(it.shape, it.dtype) for it in results]

    assert forms("meta") == forms("cpu")


@each_device
@pytest.mark.parametrize("dynamic", [False, True])
def test_compiled_calls_give_the_eager_bits(rng, device, compiled, dynamic):
    function = compiled(every_use, dynamic=dynamic)
    for count, shape in enumerate([(8, 7), (12, 9), (21, 30)] if dynamic else [(8, 7)]):
        x, y = pair(rng, device, shape, torch.float64)
        with torch.compiler.set_stance("fail_on_recompile" if count > 0 else "default"):
            results = step(function, x, y)
        expected = step(every_use, x, y)
        assert_same(results[:-2], expected[:-2])
        torch.testing.assert_close(results, expected)  # autograd orders the sum over the uses


@each_device
def test_lists_numpy_arrays_and_the_layer_compile(rng, device, compiled):
    taps, layer = rng.normal(size=(2, 3)), ht.PairedDistances("canberra")

    def model(x, y):
        edges = ht.correlate(x, [[0.1, 0, -1]], dtype=np.float64)
        weighted = ht.pdist(y.detach(), "cityblock", w=[1, 2, 0.3, 4, 5])
        return layer(edges, ht.convolve(y, taps)) * weighted[0]

    x, y = pair(rng, device)
    assert_same(step(compiled(model), x, y), step(model, x, y))


@each_device
def test_inductor_compiles_a_model_round_the_operators(rng, device, compiled):
    def model(x, y):
        features = ht.correlate(2 * x, y[:3, :3]).T
        return [
            ht.cdist(features, y, "canberra"),
            ht.knn(y, features, 2, "minkowski", p=math.inf)[0],
        ]

    x, y = pair(rng, device, (8, 8), torch.float64)
    results = step(compiled(model, backend="inductor"), x, y)
    torch.testing.assert_close(results, step(model, x, y))


@pytest.mark.filterwarnings("error:Dynamo")
def test_the_compiler_stays_out_of_kernels_whose_caller_it_skips(compiled):
    @torch.compiler.disable(recursive=False)
    def skipped(x):
        return ops.pdist(x, "cityblock", None, None, None, None)

    assert compiled(lambda x: skipped(2 * x), fullgraph=False)(torch.eye(2)).tolist() == [4]


def test_a_compiled_call_also_says_what_has_no_gradient(compiled):
    with pytest.raises(RuntimeError, match="pdist: the metric hamming has no gradient"):
        compiled(lambda x: ht.pdist(x, "hamming"))(ROWS)


@each_device
@pytest.mark.parametrize("half", [torch.bfloat16, torch.float16], ids=str)
def test_autocast_leaves_every_argument_as_it_is(rng, device, half):
    x, y = pair(rng, device)
    expected = step(every_use, x, y)
    with torch.autocast(device, half):
        assert_same(step(every_use, x, y), expected)


@each_device
def test_a_layer_under_autocast_gets_float32_distances_and_gradients(rng, device, compiled):
    x, matrix = normal(rng, (6, 5), device, torch.float32), pair(rng, device, (5, 5))[0]

    def tail(hidden, matrix):
        smooth = ht.correlate(hidden, matrix[0], axes=1)
        return [smooth, ht.pdist(smooth, "canberra")]

    def mixed(x, matrix):
        with torch.autocast(device, torch.bfloat16):
            return tail(x @ matrix, matrix)

    expected = step(lambda x, matrix: tail(x.bfloat16() @ matrix.bfloat16(), matrix), x, matrix)
    assert [it.dtype for it in expected] == [torch.bfloat16] + [torch.float32] * 3
    for function in (mixed, compiled(mixed)):
        torch.testing.assert_close(step(function, x, matrix), expected)


# With sizes and weights that take the tiled, separable and FFT kernels, and their scratch memory.
CAPTURED = {
    **{name: functools.partial(use, ht) for name, use in USES.items()},
    **{
        metric: lambda x, y, metric=metric: ht.cdist(x, y, metric)
        for metric in ("braycurtis", "canberra", "cosine", "euclidean")
    },
    "fft": lambda x, y: ht.correlate(x, y[:33, :33], method="fft"),
    "sigma": lambda x, y: ht.gaussian_filter(x, 1 + y[0, 0].abs(), radius=4),
    "channels": lambda x, y: ht.correlate(
        x.view(3, 100, 130), y[:3, :25].view(3, 5, 5), axes=(1, 2)
    ),
    "w": lambda x, y: ht.cdist(x, y, "cosine", w=y[0].abs()),
    "listed": lambda x, y: ht.correlate(x * y, [[1, 2, 1], [2, 4, 2]], method="separable"),
}


@pytest.mark.parametrize("function", CAPTURED.values(), ids=CAPTURED)
def test_a_cuda_graph_replays_both_passes_on_new_data(cuda_torch, rng, function):
    inputs = pair(rng, "cuda", (300, 130))
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        step(function, *inputs)  # loads the kernels
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        results = step(function, *inputs)
    for _ in range(2):
        fresh = pair(rng, "cuda", (300, 130))
        for captured, values in zip(inputs, fresh, strict=True):
            captured.detach().copy_(values.detach())
        graph.replay()
        assert_same(results, step(function, *fresh))


def test_both_passes_follow_a_slow_producer_on_a_cuda_side_stream(cuda_torch, rng):
    x, y = pair(rng, "cuda", (70, 33))
    expected = step(every_use, x, y)
    late = [torch.zeros_like(it) for it in (x, y)]
    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        late = [
            it.copy_(values.detach()).requires_grad_()
            for it, values in zip(late, (x, y), strict=True)
        ]
        results = step(every_use, *late)
    stream.synchronize()
    assert_same(results, expected)
