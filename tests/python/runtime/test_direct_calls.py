"""Calls on plain NumPy arrays or plain tensors take a short cut, which nothing but time shows.

Subclasses take the general path, so each call here is made a second time on subclasses.
"""

import concurrent.futures
import contextlib
import ctypes
import functools
import gc
import inspect
import itertools
import pickle
import sys
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hotloop as hl
from test_layouts import LAYOUTS

# Each takes two arrays of one shape.
CALLS = {
    "add": hl.add,
    "image.add": hl.image.add,
    "correlate": hl.correlate,
    "convolve": hl.convolve,
    "gaussian_filter": lambda a, _, sigma=1, **options: hl.gaussian_filter(a, sigma, **options),
    "paired_distances": hl.paired_distances,
    "cdist": hl.cdist,
    "pdist": lambda a, _, **options: hl.pdist(a, **options),
    "knn": lambda a, b, k=2, **options: hl.knn(a, b, k, **options),
}
each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
A, B = np.random.default_rng(0).uniform(0, 9, (2, 4, 5)).astype(np.float32)


class ArraySubclass(np.ndarray):
    pass


@functools.cache
def tensor_subclass():
    torch = sys.modules["torch"]
    keeps_results_plain = {"__torch_function__": torch.nn.Parameter.__torch_function__}
    return type("TensorSubclass", (torch.Tensor,), keeps_results_plain)


def is_tensor(x):
    return "torch" in sys.modules and isinstance(x, sys.modules["torch"].Tensor)


def as_subclass(x):
    if is_tensor(x):
        return x.as_subclass(tensor_subclass())
    return x.view(ArraySubclass) if type(x) is np.ndarray else x


def traits(x):
    """All that a caller can learn about a result."""
    if isinstance(x, tuple):
        return tuple(map(traits, x))
    if is_tensor(x):
        state = x.device, x.requires_grad, x.is_inference(), x.untyped_storage().resizable()
        return type(x), x.dtype, x.shape, x.stride(), state, repr(x.tolist())
    if isinstance(x, np.ndarray | np.generic):
        return type(x), x.dtype, x.shape, x.strides, str(x.flags), x.tobytes()
    return x


def outcome(call, *arguments, **options):
    try:
        result = call(*arguments, **options)
    except Exception as error:
        return type(error), str(error)
    return traits(result)


def assert_alike(call, *arguments, **options):
    general = outcome(call, *map(as_subclass, arguments), **options)
    assert outcome(call, *arguments, **options) == general, options


@pytest.fixture(params=["numpy", "torch", "cuda_torch"])
def plain(request):
    """Turns a NumPy array into one kind of plain array."""
    if request.param == "numpy":
        return np.asarray
    torch = request.getfixturevalue(request.param)
    return lambda x: torch.tensor(x, device="cpu" if request.param == "torch" else "cuda")


@pytest.fixture(params=["torch", "cuda_torch"])
def tensor(request):
    torch = request.getfixturevalue(request.param)
    return torch.tensor(A, device="cpu" if request.param == "torch" else "cuda")


@each_call
def test_results_are_of_the_inputs_kind_and_match_those_of_own_arrays(plain, call):
    a, b = plain(A), plain(B)
    results, expected = call(a, b), call(hl.asarray(a), hl.asarray(b))
    if not isinstance(results, tuple):
        results, expected = [results], [expected]
    for result, wanted in zip(results, expected, strict=True):
        assert traits(result)[:4] == traits(plain(wanted.to_numpy()))[:4]
        assert result.tolist() == wanted.to_numpy().tolist()


@each_call
def test_every_pair_of_dtypes_is_alike(plain, call):
    for first, second in itertools.product("?BbHhIiLlefdF", repeat=2):
        assert_alike(call, plain(A.astype(first)), plain(B.astype(second)))


@each_call
@pytest.mark.parametrize("dtype", ["q", "Q", "g", ">i4", "m8[s]", "S4", "V4", "O", "f4,f4"])
def test_numpy_s_rarer_dtypes_are_alike(call, dtype):
    odd = np.zeros(A.shape, dtype) if dtype in ("V4", "f4,f4") else A.astype(int).astype(dtype)
    assert_alike(call, odd, B)
    assert_alike(call, A, odd)


@each_call
def test_torch_s_own_dtypes_are_alike(torch, tensor, call):
    for dtype in (torch.bfloat16, torch.float8_e5m2):
        assert_alike(call, tensor.to(dtype), tensor.to(dtype))
        assert_alike(call, tensor, tensor.to(dtype))


@each_call
def test_every_pair_of_shapes_is_alike(plain, call):
    shapes = [(), (1,), (5,), (0,), (4, 1), (0, 5), (4, 0), (4, 5), (4, 5, 3), (1,) * 16, (1,) * 17]
    for first, second in itertools.product(shapes, repeat=2):
        assert_alike(call, plain(np.resize(A, first)), plain(np.resize(B, second)))


def test_no_axes_give_numpy_a_scalar():
    assert traits(hl.add(np.array(1, "i4"), np.array(2, "i4"))) == traits(np.int32(3))
    assert traits(hl.paired_distances(np.zeros(2), np.array([3.0, 4]))) == traits(np.float64(5))


@each_call
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_numpy_s_layouts_are_alike(call, layout):
    assert_alike(call, layout(A), B)
    assert_alike(call, A, layout(B))


@each_call
def test_views_of_tensors_are_alike(tensor, call):
    for view in (tensor.T, tensor[1:, 1:], tensor[:, ::2], tensor[1].expand(4, 5)):
        assert_alike(call, view, view)


@each_call
def test_mixed_kinds_are_alike(tensor, call):
    for other in (B, tensor.cpu(), B.tolist(), 2, np.float32(2)):
        assert_alike(call, tensor, other)
        assert_alike(call, other, tensor)


@each_call
def test_masked_cells_are_refused(call):
    with pytest.raises(ValueError, match="masked cells"):
        call(np.ma.masked_greater(A, 4), B)


@each_call
def test_gradients_are_refused_only_while_they_are_recorded(torch, tensor, call):
    weight = tensor.clone().requires_grad_()
    with pytest.raises(ValueError, match="needs gradients"):
        call(weight, tensor)
    for mode in (torch.enable_grad, torch.no_grad, torch.inference_mode):
        with mode():
            assert_alike(call, weight, tensor)
            assert_alike(call, tensor, weight)


@each_call
def test_a_pending_negation_is_applied(torch, tensor, call):
    negated = torch.complex(tensor, -tensor).conj().imag
    assert negated.is_neg()
    assert traits(call(negated, tensor)) == traits(call(tensor, tensor))
    assert traits(call(tensor, negated)) == traits(call(tensor, tensor))


@each_call
@pytest.mark.filterwarnings("ignore:Sparse")
def test_sparse_and_meta_tensors_are_refused(tensor, call):
    for odd in (tensor.to_sparse(), tensor.to_sparse_csr(), tensor.to("meta")):
        with pytest.raises(TypeError, match=r"cannot use \w+: .* not a dense one"):
            call(odd, odd)


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested")
def test_tensors_with_no_memory_of_their_own_are_refused(torch, tensor):
    def double(x):
        return hl.add(x, x)

    for call, x in [
        (torch.func.functionalize(double), tensor),
        (torch.vmap(double), tensor),
        (double, torch.nested.nested_tensor([tensor[0], tensor[0, :2]])),
    ]:
        with pytest.raises((TypeError, ValueError), match=r"^add: "):
            call(x)


def test_a_default_device_does_not_move_the_result(torch, tensor):
    with torch.device("meta"):
        result = hl.add(tensor, tensor)
    assert torch.equal(result, 2 * tensor)


FILTER_OPTIONS = {
    "mode": [
        "wrap",
        "grid-wrap",
        "constant",
        np.str_("mirror"),
        "edge",
        "wrap\0",
        b"wrap",
        1,
        None,
    ],
    "cval": [2, True, np.float32(2), 10**400, "0", None, 1j],
    "axes": [(1, 0), [-2, -1], np.arange(2), 0, (), (0, 0), (0, 2), (0, 1, 2), (0.0, 1.0), "01"],
    "dtype": ["uint8", np.float64, np.dtype("f2"), int, bool, "bfloat16", ">f4", "x"],
}
WEIGHT_OPTIONS = {
    "origin": [1, True, np.int8(-1), (1, -2), [0, 1], (1,), (0, 0, 0), (), 9, 2**32, 2**70, 0.0],
    "extent": ["valid", "full", "all", None],
    "method": ["direct", "fft", "separable", "magic", 0],
}
METRIC_OPTIONS = {
    "metric": ["canberra", "l1", "seuclidean", "mahalanobis", "Cosine", "", "e\0", "é", b"e", None],
    "p": [3, 0, -1, np.nan, "3"],
    "w": [B[0], B[0].tolist(), -B[0], B, 2],
    "V": [B[0]],
    "VI": [np.eye(5)],
}
OPTIONS = {
    "add": {"saturate": [True, 1, "yes", None, [], A]},
    "image.add": {"alpha": ["opaque", "first", "over", 0, None]},
    "correlate": FILTER_OPTIONS | WEIGHT_OPTIONS,
    "convolve": FILTER_OPTIONS | WEIGHT_OPTIONS,
    "gaussian_filter": FILTER_OPTIONS
    | {"sigma": [0, (1, 2), np.ones(2), (1,), -1, np.nan, "1"], "truncate": [0, 2, -1, None]},
    "paired_distances": METRIC_OPTIONS,
    "cdist": METRIC_OPTIONS,
    "pdist": METRIC_OPTIONS,
    "knn": METRIC_OPTIONS | {"k": [0, 4, True, np.int8(3), 5, -1, 2**63, 2.0, None]},
}
COMMON_OPTIONS = {
    "device": [None, "cpu", "cpu:1", "gpu", "", "cpu\0", 0],
    "out": [None],
    "typo": [1],
}


@pytest.mark.parametrize("name", CALLS)
def test_options_and_their_errors_are_alike(plain, name):
    for option, values in (OPTIONS[name] | COMMON_OPTIONS).items():
        context = {"cval": {"mode": "constant"}, "p": {"metric": "minkowski"}}.get(option, {})
        for value in values:
            assert_alike(CALLS[name], plain(A), plain(B), **context, **{option: value})


def test_arguments_may_be_given_by_place_or_name_but_once(plain):
    a, b = plain(A), plain(B)
    assert traits(hl.cdist(y=b, metric="l1", x=a)) == traits(hl.cdist(a, b, "l1"))
    assert traits(hl.correlate(a, weights=b)) == traits(hl.correlate(a, b))
    for wrong in (lambda: hl.add(a), lambda: hl.add(a, b, True), lambda: hl.add(a, b, a=a)):
        with pytest.raises(TypeError, match="argument"):
            wrong()


@pytest.mark.parametrize("function", [hl.add, hl.image.add, hl.correlate, hl.cdist, hl.knn])
def test_operations_keep_their_signature_and_can_be_pickled(function):
    assert "device" in inspect.signature(function).parameters
    assert pickle.loads(pickle.dumps(function)) is function


def test_the_environment_s_device_is_read_at_every_call(monkeypatch):
    assert_array_equal(hl.add(A, B), A + B)
    monkeypatch.setenv("HOTLOOP_DEVICE", "abacus")
    with pytest.raises(ValueError, match="add: HOTLOOP_DEVICE is 'abacus'"):
        hl.add(A, B)


def test_a_huge_result_is_a_memory_error(plain):
    column = plain(np.ones((2**23, 1), np.float32))  # the results would take 256 TiB
    for call in (lambda: hl.add(column, column.T), lambda: hl.cdist(column, column)):
        with pytest.raises(MemoryError):
            call()
    assert hl.add(plain(A), plain(B)).tolist() == (A + B).tolist()


@pytest.mark.parametrize("name", ["add", "correlate", "paired_distances", "cdist"])
def test_explain_is_alike(plain, name):
    explain = functools.partial(hl.explain, CALLS[name])
    assert isinstance(explain(plain(A), plain(B)), hl.Explanation)
    assert_alike(explain, plain(A), plain(B))


def test_other_threads_compute_while_one_explains():
    sums = []

    class Interlude:
        def __float__(self):
            with concurrent.futures.ThreadPoolExecutor(1) as pool:
                sums.append(pool.submit(hl.add, A, B).result())
            return 0.0

    assert hl.explain(hl.correlate, A, B, cval=Interlude()).shape == A.shape
    assert_array_equal(sums[0], A + B)


@each_call
def test_inputs_and_results_die_with_their_last_reference(plain, call):
    a, b = plain(A.copy()), plain(B.copy())
    made = call(a, b)
    arrays = [a, b, *(made if isinstance(made, tuple) else [made])]
    watched = [weakref.ref(it.untyped_storage() if is_tensor(it) else it) for it in arrays]
    del a, b, made, arrays
    assert [it() for it in watched] == [None] * len(watched)


def heap_bytes():
    """What malloc has handed out, and Python's own blocks at their smallest size."""

    class Statistics(ctypes.Structure):
        _fields_ = (("counts", ctypes.c_size_t * 10),)

    mallinfo2 = getattr(ctypes.CDLL(None), "mallinfo2", None) or pytest.skip("needs glibc 2.33")
    mallinfo2.restype = Statistics
    gc.collect()
    counts = mallinfo2().counts
    mapped, in_arenas = counts[4], counts[7]
    return mapped + in_arenas + 16 * sys.getallocatedblocks()


def test_results_and_errors_leak_nothing(plain):
    a, b, wrong, rounds = plain(A), plain(B), plain(np.ones((3, 3, 7))), 400
    shared = [a, b, wrong, a.dtype, type(a)]

    def measure():
        for _, call in itertools.product(range(rounds), CALLS.values()):
            call(a, b)
            with contextlib.suppress(ValueError, TypeError):
                call(wrong, b)
        hl.add(a, b).tolist()  # waits for a GPU
        return heap_bytes(), [sys.getrefcount(it) for it in shared]

    heaps, references = zip(*(measure() for _ in range(4)), strict=True)
    assert references[-1] == references[0]
    assert np.diff(heaps).min() < 8 * rounds  # a cache grows now and then, but a leak always does
