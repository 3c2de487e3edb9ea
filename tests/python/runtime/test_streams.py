"""PyTorch's, CuPy's and JAX's arrays come back as their own kind, in stream order."""

import concurrent.futures
import contextlib

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from scipy.spatial import distance

import hotloop as hl
from support import OnlyDlpack, python_output
from support.commands import finding_modules_of
from support.neighbours import exact_neighbours

BUSY_CYCLES = 400_000_000  # about a fifth of a second on the GPU


# Each library's `late` returns an array that gets its values only after a long computation.
class Torch:
    first_use = "import torch; torch.ones(1, device='cuda')"
    device = "cuda"

    def __init__(self):
        import torch

        self.torch = torch

    def side_stream(self):
        return self.torch.cuda.stream(self.torch.cuda.Stream())

    def late(self, values):
        source = self.torch.from_numpy(values).cuda()
        x = self.torch.zeros_like(source)
        self.torch.cuda._sleep(BUSY_CYCLES)
        return x.copy_(source)

    def is_pending(self, x):
        return not self.torch.cuda.current_stream().query()

    def read(self, result):
        assert (type(result), str(result.device)) == (self.torch.Tensor, "cuda:0")
        return result.cpu().numpy()


class Cupy:
    first_use = "import cupy; cupy.ones(1)"
    device = "cuda"

    def __init__(self):
        import cupy

        self.cupy = cupy
        loop = "for (long long t = clock64(); clock64() - t < cycles;); done = 1"
        self.spin = cupy.ElementwiseKernel("int64 cycles", "float32 done", loop, "spin")

    def side_stream(self):
        return self.cupy.cuda.Stream(non_blocking=True)

    def late(self, values):
        source = self.cupy.asarray(values)
        x = self.cupy.zeros_like(source)
        self.spin(BUSY_CYCLES, self.cupy.empty(1, np.float32))
        self.cupy.copyto(x, source)
        return x

    def is_pending(self, x):
        return not self.cupy.cuda.get_current_stream().done

    def read(self, result):
        assert (type(result), result.device.id) == (self.cupy.ndarray, 0)
        return result.get()


class Jax:
    first_use = "import jax; jax.numpy.ones(1)"
    device, side = "cuda", 4096
    side_stream = contextlib.nullcontext  # it always has streams of its own

    def __init__(self):
        import jax

        def times_one(x, identity):
            for _ in range(30):
                identity = jax.numpy.matmul(identity, identity, precision="highest")
            return x * identity.max().astype(x.dtype)

        self.jax, self.place = jax, jax.devices(self.device)[0]
        self.times_one = jax.jit(times_one)
        self.identity = jax.device_put(np.eye(self.side, dtype=np.float32), self.place)

    def late(self, values):
        return self.times_one(self.jax.device_put(values, self.place), self.identity)

    def is_pending(self, x):
        return not x.is_ready()

    def read(self, result):
        assert isinstance(result, self.jax.Array)
        assert result.devices() == {self.place}
        return np.asarray(result * 1)  # by way of JAX's own stream


class HostJax(Jax):
    device, side = "cpu", 512


class OnlyCudaInterface:
    def __init__(self, array):
        self.array = array
        self.__cuda_array_interface__ = array.__cuda_array_interface__


LIBRARIES = {"cuda_torch": Torch, "cupy": Cupy, "cuda_jax": Jax, "jax": HostJax}  # by fixture


def only(*names):
    return pytest.mark.parametrize("library", names, indirect=True)


@pytest.fixture(scope="module", params=LIBRARIES)
def library(request):
    request.getfixturevalue(request.param)
    return LIBRARIES[request.param]()


def eighths(seed):
    """Their sums are exact."""
    return np.random.default_rng(seed).integers(0, 8, (96, 64)).astype(np.float32) / 8


def unit_weights(shape):
    weights = np.random.default_rng(1).random(shape)
    return weights / weights.sum()


SMALL, LARGE, ROW = unit_weights((3, 3)), unit_weights((15, 15)), eighths(2)[0]
# A call, and its reference.
JOBS = {
    "add": (lambda x: hl.add(x, x), lambda x: x + x),
    "chain": (
        lambda x: hl.pdist(hl.correlate(hl.add(x, 1), [[2]]), "canberra"),
        lambda x: distance.pdist(2 * (x + 1), "canberra"),
    ),
    "image.add": (lambda x: hl.image.add(x, x), lambda x: np.minimum(x + x, 1)),
    "correlate": (lambda x: hl.correlate(x, SMALL), lambda x: ndimage.correlate(x, SMALL)),
    "convolve": (lambda x: hl.convolve(x, LARGE), lambda x: ndimage.convolve(x, LARGE)),
    "gaussian": (lambda x: hl.gaussian_filter(x, 2), lambda x: ndimage.gaussian_filter(x, 2)),
    "paired": (lambda x: hl.paired_distances(x, ROW), lambda x: distance.cdist(x, [ROW])[:, 0]),
    "cdist": (lambda x: hl.cdist(x, x, "canberra"), lambda x: distance.cdist(x, x, "canberra")),
    "knn": (lambda x: hl.knn(x, x, 5, "cityblock"), lambda x: exact_neighbours(x, x, 5)),
}


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def assert_in_order(library, job, never_waits=False):
    call, reference = JOBS[job]
    with library.side_stream():
        # A first use loads kernels and fills pools, which may wait. What it leaves is wrong later.
        for result in as_tuple(call(library.late(eighths(3)))):
            library.read(result)
        x = library.late(eighths(4))
        assert library.is_pending(x)
        results = as_tuple(call(x))
        if never_waits:
            assert library.is_pending(x)
        expected = as_tuple(reference(eighths(4).astype(np.float64)))
        for result, wanted in zip(map(library.read, results), expected, strict=True):
            assert result.dtype.kind == wanted.dtype.kind
            assert_allclose(result, wanted, rtol=1e-5)


@only("cuda_torch", "cupy")
@pytest.mark.parametrize("job", JOBS)
def test_a_call_returns_before_a_slow_producer_and_sees_its_values(library, job):
    assert_in_order(library, job, never_waits=True)


@only("cuda_jax", "jax")
@pytest.mark.parametrize("job", JOBS)
def test_a_call_sees_the_values_of_a_slow_jax_computation(library, job):
    assert_in_order(library, job)


@pytest.mark.slow
@pytest.mark.parametrize("first", ["hotloop", "library"])
def test_either_may_be_imported_and_used_first(library, first):
    steps = [f"import hotloop; hotloop.add([1], [2], device='{library.device}')", library.first_use]
    script = f"""
        {"; ".join(steps if first == "hotloop" else steps[::-1])}
        {finding_modules_of(assert_in_order)}
        import test_streams
        library = test_streams.{type(library).__name__}()
        for job in ("convolve", "knn"):
            test_streams.assert_in_order(library, job)
            print(job)
    """
    assert python_output(script).split() == ["convolve", "knn"]


@pytest.mark.parametrize("job", ["convolve", "knn"])
def test_a_second_thread_has_its_own_stream(library, job):
    with library.side_stream(), concurrent.futures.ThreadPoolExecutor(1) as pool:
        pool.submit(assert_in_order, library, job).result()


def test_a_new_thread_takes_an_array_that_is_still_being_made(library):
    x = library.late(eighths(5))
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        result = pool.submit(hl.add, x, x).result()
    assert_array_equal(library.read(result), 2 * eighths(5))


@pytest.mark.parametrize("other", ["own kind", "hl.Array", "NumPy"])
def test_inputs_may_be_dropped_once_the_call_returns(library, other):
    make = {
        "own kind": library.late,
        "hl.Array": lambda values: hl.asarray(values, library.device),
        "NumPy": np.copy,
    }[other]
    with library.side_stream():
        for seed in (6, 7):  # the first round loads kernels, which may wait
            b = make(eighths(0))
            result = hl.add(library.late(eighths(seed)), b)
            del b
            successors = [make(-eighths(0)) for _ in range(2)]  # they take over the memory
            assert_array_equal(library.read(result), eighths(seed) + eighths(0))
            del successors


@only("cuda_jax", "jax")
def test_jax_s_bfloat16_stays_bfloat16_in_filters(library):
    values = eighths(8).astype(library.jax.numpy.bfloat16)
    x = library.late(values)
    tripled, distances = map(library.read, (hl.correlate(x, [[3]]), hl.cdist(x, x, "cityblock")))
    assert (tripled.dtype, distances.dtype) == (values.dtype, np.float32)
    assert_array_equal(tripled.astype(np.float32), 3 * eighths(8))
    assert_array_equal(distances, distance.cdist(eighths(8), eighths(8), "cityblock"))


@only("cuda_jax", "jax")
def test_jax_gets_scalars_and_empty_arrays(library):
    x = library.late(np.float32([[0, 0], [3, 4]]))
    assert_array_equal(library.read(hl.paired_distances(x[0], x[1])), np.float32(5), strict=True)
    assert library.read(hl.cdist(x[:0], x)).shape == (0, 2)


@only("cuda_jax", "jax")
def test_jax_arrays_are_never_written(library):
    x = library.late(eighths(9))
    with pytest.raises(ValueError, match="out is read-only"):
        hl.add(x, x, out=x)


@only("jax")
def test_jax_s_host_arrays_return_to_the_host_from_any_device(library, device):
    x = library.late(eighths(10))
    assert_array_equal(library.read(hl.add(x, x, device=device)), 2 * eighths(10))


@only("cupy")
@pytest.mark.parametrize("wrap", [OnlyDlpack, OnlyCudaInterface])
def test_a_slow_producer_is_seen_through_a_bare_protocol(library, wrap):
    with library.side_stream():
        for seed in (11, 12):  # the first round loads kernels, which may wait
            result = hl.add(wrap(library.late(eighths(seed))), 1)
            assert isinstance(result, hl.Array)
            assert_array_equal(library.cupy.from_dlpack(result).get(), eighths(seed) + 1)


@pytest.mark.parametrize(
    ("metric", "name"),
    [
        ("correlation", "w"),
        ("euclidean", "w"),
        ("jaccard", None),
        ("jensenshannon", None),
        ("mahalanobis", "VI"),
        ("seuclidean", "V"),
        ("seuclidean", None),
    ],
)
def test_distances_see_a_slow_producer_without_a_wait(cuda_torch, metric, name):
    torch = cuda_torch
    values = torch.rand(1200, 20, device="cuda") * (torch.rand(1200, 20, device="cuda") < 0.8)
    parameter = torch.eye(20, device="cuda") if name == "VI" else 1 + values[0]

    def every_call(x, parameter):
        given = {name: parameter} if name else {}
        return [
            hl.paired_distances(x[:600], x[600:], metric, **given),
            hl.pdist(x, metric, **given),
            *(it for k in (5, 50, 1100) for it in hl.knn(x[:9], x, k, metric, **given)),
        ]

    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        expected = every_call(values, parameter)  # a kernel's first use loads it, which may wait
        late = torch.zeros_like(values), torch.zeros_like(parameter)
        every_call(*late)  # and so may PyTorch's allocator
        torch.cuda._sleep(BUSY_CYCLES)
        late[0].copy_(values)
        late[1].copy_(parameter)
        results = every_call(*late)
        assert not stream.query()
        assert all(map(torch.equal, results, expected))


def test_operands_on_different_streams_are_ordered(cuda_torch):
    torch = cuda_torch
    ones = hl.asarray(np.ones(100, np.float32), "cuda")  # lives on the default stream
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.zeros(100, device="cuda")
        torch.cuda._sleep(BUSY_CYCLES)
        x.fill_(3)
        hl.add(ones, x, out=x)
        assert x.tolist() == [4] * 100
        assert torch.from_dlpack(hl.add(ones, x)).tolist() == [5] * 100


def test_a_pinned_input_may_change_once_the_call_returns(cuda_torch):
    torch = cuda_torch
    pinned, resident = torch.ones(10**5).pin_memory(), torch.ones(10**5, device="cuda")
    torch.cuda._sleep(BUSY_CYCLES)
    result = hl.add(resident, pinned)
    pinned.zero_()
    assert (result == 2).all()


def assert_replays(torch, call, reference, weights):
    """`call` and `reference` take an input and host weights."""
    x, host = torch.zeros(96, 64, device="cuda"), weights.copy()
    call(x, host)  # loads the kernels
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = call(x, host)
    for seed in (13, 14):
        host *= 3
        call(x, host)  # reuses whatever buffers the captured call gave back
        x.copy_(torch.from_numpy(eighths(seed)))
        graph.replay()
        expected = reference(eighths(seed).astype(np.float64), weights)
        assert_allclose(result.cpu().numpy(), expected, rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("taps", [3, 15, 63])
def test_a_cuda_graph_keeps_its_own_copy_of_host_weights(cuda_torch, taps, dtype):
    weights = unit_weights((taps, taps)).astype(dtype)
    assert_replays(cuda_torch, hl.correlate, ndimage.correlate, weights)


def test_a_cuda_graph_keeps_its_own_gaussian(cuda_torch):
    assert_replays(cuda_torch, hl.gaussian_filter, ndimage.gaussian_filter, np.array([2.0, 3.0]))


def test_a_cuda_graph_keeps_its_own_copy_of_a_host_w(cuda_torch):
    assert_replays(
        cuda_torch,
        lambda x, w: hl.cdist(x, x, "canberra", w=w),
        lambda x, w: distance.cdist(x, x, "canberra", w=w),
        unit_weights(64),
    )
