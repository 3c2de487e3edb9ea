"""Arrays of other libraries, and hotloop's own."""

import importlib.util

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hotloop as hl
from support import python_output

BUSY_CYCLES = 400_000_000  # about a fifth of a second on the GPU


class OnlyDlpack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class OnlyCudaInterface:
    def __init__(self, array):
        self.array = array
        self.__cuda_array_interface__ = array.__cuda_array_interface__


def test_an_array_describes_itself_and_comes_back_whole(device):
    values = np.arange(24, dtype=np.int16).reshape(2, 3, 4)[:, ::-1]
    array = hl.asarray(values, device)
    assert (array.shape, array.dtype, array.device.kind) == ((2, 3, 4), np.int16, device)
    assert array.device in hl.devices()
    assert hl.asarray(array) is hl.asarray(array, device) is array
    assert_array_equal(array.to_numpy(), values, strict=True)
    assert_array_equal(np.from_dlpack(array, device="cpu"), values, strict=True)


def test_an_array_moves_between_any_two_devices(device, accelerator):
    moved = hl.asarray(hl.asarray([1, 2], device), accelerator)
    assert (moved.device.kind, moved.to_numpy().tolist()) == (accelerator, [1, 2])


def test_dlpack_shares_an_array_s_memory_and_keeps_it_alive():
    array = hl.asarray([1, 2])
    shared = np.from_dlpack(array)
    hl.add(array, array, out=array)
    del array
    assert_array_equal(shared, [2, 4])


def test_any_dlpack_producer_is_taken():
    values = np.arange(6.0)
    hl.add(OnlyDlpack(values[::-1].copy()), values, out=OnlyDlpack(values))
    assert_array_equal(values, [5] * 6)
    values.flags.writeable = False
    assert_array_equal(hl.add(OnlyDlpack(values), 1), [6] * 6)
    with pytest.raises(ValueError, match="read-only"):
        hl.add(values, values, out=OnlyDlpack(values))


def test_a_masked_array_with_no_masked_cell_is_taken():
    assert_array_equal(hl.add(np.ma.array([1, 2], mask=False), 1), [2, 3])


@pytest.mark.skipif(not importlib.util.find_spec("jax"), reason="needs JAX")
def test_jax_arrays_come_back_as_jax_arrays_and_are_never_written():
    script = """
        import jax, jax.numpy as jnp, hotloop as hl
        x = jnp.arange(3.0)
        total = hl.add(x, x)
        print(isinstance(total, jax.Array), total.device == x.device, total)
        try:
            hl.add(x, x, out=x)
        except ValueError as error:
            print(error)
    """
    lines = python_output(script, env={"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}).splitlines()
    assert lines[0] == "True True [0. 2. 4.]"
    assert "out is read-only" in lines[1]


def test_host_tensors_give_host_tensors(torch, device):
    result = hl.add(1, torch.arange(6).reshape(2, 3).T, device=device)
    assert torch.equal(result, torch.tensor([[1, 4], [2, 5], [3, 6]]))


def test_bfloat16_stays_bfloat16(torch, device):
    image = torch.rand(9, 40).bfloat16()
    result = hl.correlate(image, [[3]], device=device)
    assert torch.equal(result, (3 * image.float()).bfloat16())


def test_a_lazily_negated_tensor_keeps_its_sign(torch):
    assert hl.add(torch.tensor([1 + 2j]).conj().imag, 0).tolist() == [-2]


def test_gradients_are_never_lost_silently(torch):
    weight = torch.ones(3, requires_grad=True)
    with pytest.raises(ValueError, match=r"cannot use a: it needs gradients.*hotloop\.torch"):
        hl.add(weight, 1)
    with torch.no_grad():
        assert hl.add(weight, 1).tolist() == [2, 2, 2]
    saved = torch.ones(3)
    product = (weight * saved).sum()
    hl.add(saved, 1, out=saved)
    with pytest.raises(RuntimeError, match="inplace"):
        product.backward()


def test_cuda_tensors_are_used_in_place(cuda_torch):
    torch = cuda_torch
    frame = torch.zeros(50, 300, device="cuda")
    image, out = torch.rand(300, 48, device="cuda").T[:, 1:-2], frame[1:-1, 1:-2]
    weights = torch.rand(3, 5, device="cuda")
    hl.convolve(image, weights, out=out)
    expected = hl.convolve(image.cpu().numpy(), weights.cpu().numpy(), device="cuda")
    assert_array_equal(frame.cpu().numpy(), np.pad(expected, ((1, 1), (1, 2))))


def test_a_slow_torch_producer_is_seen_without_a_wait(cuda_torch):
    torch = cuda_torch
    x, taps = torch.zeros(64, 64, device="cuda"), np.ones((9, 9))

    def chain():
        return hl.cdist(hl.correlate(hl.add(x, 1), taps), x, "canberra")

    with torch.cuda.stream(stream := torch.cuda.Stream()):
        torch.cuda.synchronize()
        chain()  # a kernel's first use loads it, which may wait
        torch.cuda._sleep(BUSY_CYCLES)
        x.fill_(1)
        result = chain()
        assert not stream.query()
        assert result.is_cuda
        assert torch.allclose(result, torch.full_like(result, 64 * 161 / 163))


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


def test_a_slow_cupy_producer_is_seen(cupy):
    slow_fill = cupy.ElementwiseKernel(
        "int64 cycles", "float32 x", "for (long long t = clock64(); clock64() - t < cycles;); x = 3"
    )
    for wrap in (lambda x: x, OnlyDlpack, OnlyCudaInterface):
        with cupy.cuda.Stream(non_blocking=True):
            x = cupy.zeros(100, cupy.float32)
            slow_fill(BUSY_CYCLES, x)
            result = hl.add(wrap(x), 1)
            assert isinstance(result, cupy.ndarray if wrap(x) is x else hl.Array)
            assert_array_equal(cupy.from_dlpack(result).get(), [4] * 100)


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


def test_cupy_s_negative_strides_are_followed(cupy):
    x = cupy.arange(12.0).reshape(3, 4)
    assert_array_equal(hl.add(x[::-1, ::-1], x).get(), np.full((3, 4), 11))
