"""The call driver takes every kind of array and setting, and leaks nothing.

The binding reads plain arrays and tensors by itself, and Python adapts their subclasses. To compare
the two readers, many calls here are made a second time on subclasses.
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
from support.layouts import LAYOUTS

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
ONE_INPUT = ("gaussian_filter", "pdist")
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


def is_accepted(call, *arguments):
    """Checks that both readers give the same result, or the same refusal."""
    outcomes = []
    for given in (arguments, map(as_subclass, arguments)):
        try:
            outcomes.append((True, traits(call(*given))))
        except (TypeError, ValueError) as error:
            outcomes.append((False, type(error), str(error)))
    assert outcomes[0] == outcomes[1]
    return outcomes[0][0]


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


@pytest.mark.parametrize("name", CALLS)
def test_every_pair_of_real_dtypes_is_taken(plain, name):
    taken = "BHf" if name == "image.add" else "?BbHhIiLlefd"
    for first, second in itertools.product("?BbHhIiLlefdF", repeat=2):
        expected = first in taken and (second in taken or name in ONE_INPUT)
        a, b = plain(A.astype(first)), plain(B.astype(second))
        assert is_accepted(CALLS[name], a, b) == expected, (first, second)


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("dtype", ["q", "Q", "g", ">i4", "m8[s]", "S4", "V4", "O", "f4,f4"])
def test_numpy_s_rarer_dtypes_are_taken_if_they_are_integers(name, dtype):
    odd = np.zeros(A.shape, dtype) if dtype in ("V4", "f4,f4") else A.astype(int).astype(dtype)
    expected = odd.dtype.kind in "iu" and name != "image.add"
    assert is_accepted(CALLS[name], odd, B) == expected
    assert is_accepted(CALLS[name], A, odd) == (expected or name in ONE_INPUT)


@pytest.mark.parametrize("name", CALLS)
def test_bfloat16_is_taken_and_float8_is_refused(torch, tensor, name):
    narrow, narrower = tensor.to(torch.bfloat16), tensor.to(torch.float8_e5m2)
    assert is_accepted(CALLS[name], narrow, narrow) == (name != "image.add")
    assert is_accepted(CALLS[name], narrow, tensor) == (name != "image.add")
    assert not is_accepted(CALLS[name], narrower, narrower)


def test_a_python_number_leaves_bfloat16_as_it_is(torch, tensor):
    narrow = tensor.to(torch.bfloat16)
    for number in (2, 0.5):
        assert traits(hl.add(narrow, number)) == traits(narrow + number)
        assert traits(hl.multiply(number, narrow)) == traits(number * narrow)


@each_call
def test_both_readers_take_the_same_shapes(plain, call):
    shapes = [(), (1,), (5,), (0,), (4, 1), (0, 5), (4, 0), (4, 5), (4, 5, 3), (1,) * 16, (1,) * 17]
    taken = {
        (first, second)
        for first, second in itertools.product(shapes, repeat=2)
        if is_accepted(call, plain(np.resize(A, first)), plain(np.resize(B, second)))
    }
    assert ((4, 5), (4, 5)) in taken
    assert max(len(first) for first, _ in taken) <= 16


def test_no_axes_give_numpy_a_scalar():
    assert traits(hl.add(np.array(1, "i4"), np.array(2, "i4"))) == traits(np.int32(3))
    assert traits(hl.paired_distances(np.zeros(2), np.array([3.0, 4]))) == traits(np.float64(5))


@each_call
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_numpy_s_layouts_are_taken(call, layout):
    assert is_accepted(call, layout(A), B)
    assert is_accepted(call, A, layout(B))


@each_call
def test_views_of_tensors_are_taken(tensor, call):
    for view in (tensor.T, tensor[1:, 1:], tensor[:, ::2], tensor[1].expand(4, 5)):
        assert is_accepted(call, view, view)


@each_call
def test_kinds_may_be_mixed(tensor, call):
    for other in (B, tensor.cpu(), hl.asarray(B)):
        assert is_accepted(call, tensor, other)
    assert is_accepted(call, B, tensor)


@each_call
def test_masked_cells_are_refused(call):
    with pytest.raises(ValueError, match="masked cells"):
        call(np.ma.masked_greater(A, 4), B)


@each_call
def test_gradients_are_refused_only_while_they_are_recorded(torch, tensor, call):
    weight = tensor.clone().requires_grad_()
    with pytest.raises(ValueError, match="needs gradients"):
        call(weight, tensor)
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert is_accepted(call, weight, weight)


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


FILTERS = ("correlate", "convolve", "gaussian_filter")
DISTANCES = ("paired_distances", "cdist", "pdist", "knn")
# The operations, an option, pairs of values that mean the same, and values that are refused.
OPTIONS = [
    (["add"], "saturate", [(1, True), (None, False)], []),
    (["image.add"], "alpha", [(np.str_("first"), "first")], ["over", 0, None]),
    (FILTERS, "mode", [("grid-wrap", "wrap")], ["edge", "wrap\0", b"wrap", 1, None]),
    (FILTERS, "cval", [(2, 2.0), (True, 1.0), (np.float32(2), 2.0)], ["0", None, 1j, 10**400]),
    (FILTERS, "axes", [([-2, -1], (0, 1)), (np.arange(2), (0, 1))], [(), (0, 0), (0, 2), "01"]),
    (FILTERS, "dtype", [(np.dtype("f2"), "float16"), (int, "int64")], [bool, ">f4", "x"]),
    (FILTERS, "method", [(np.str_("fft"), "fft")], ["magic", 0]),
    (FILTERS[:2], "origin", [(True, 1), (np.int8(-1), [-1, -1])], [(1,), (), 9, 2**70, 0.0]),
    (FILTERS[:2], "extent", [(np.str_("full"), "full")], ["all", None]),
    (FILTERS[2:], "sigma", [(np.ones(2), 1), ((2, 2), 2.0)], [(1,), -1, np.nan, "1"]),
    (FILTERS[2:], "truncate", [(np.int8(2), 2.0)], [-1, None]),
    (DISTANCES, "metric", [("L1", "cityblock")], ["", "e\0", "é", b"e", None]),
    (DISTANCES, "p", [(np.int8(3), 3.0)], [0, -1, np.nan, "3", 10**400]),
    (DISTANCES, "w", [(B[0].tolist(), B[0])], [-B[0], B, 2]),
    (["knn"], "k", [(True, 1), (np.int8(3), 3)], [5, -1, 2**63, 2.0, None]),
    (CALLS, "device", [(hl.devices()[0], None)], ["gpu", "", "cpu\0", 0]),
]


@pytest.mark.parametrize(
    ("name", "option", "synonyms", "refused"),
    [pytest.param(name, *it[1:], id=f"{name}-{it[1]}") for it in OPTIONS for name in it[0]],
)
def test_an_option_takes_its_synonyms_and_names_a_bad_value(name, option, synonyms, refused):
    context = {"cval": {"mode": "constant"}, "p": {"metric": "minkowski"}}.get(option, {})

    def call(value):
        return traits(CALLS[name](A, B, **context, **{option: value}))

    for value, same in synonyms:
        assert call(value) == call(same), value
    for value in refused:
        with pytest.raises((TypeError, ValueError), match=rf"^{name}: .*\b{option[:-2] or option}"):
            call(value)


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
def test_explain_gives_the_result_s_shape(plain, name):
    a, b = plain(A), plain(B)
    assert hl.explain(CALLS[name], a, b).shape == CALLS[name](a, b).shape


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
