"""Arrays of other libraries, and hotloop's own."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hotloop as hl
from support import OnlyDlpack
from support.dlpack import needs_numpy_s_dlpack_1


@needs_numpy_s_dlpack_1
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


@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
def test_an_array_pickles_with_its_device_and_its_own_memory(device, shape):
    values = np.full(shape, 2**63 + 1, np.uint64)
    array = hl.asarray(values, device)
    twins = pickle.loads(pickle.dumps(array)), copy.deepcopy(array)
    hl.subtract(array, array, out=array)
    for twin in twins:
        assert (type(twin), twin.device) == (hl.Array, array.device)
        assert_array_equal(twin.to_numpy(), values, strict=True)


def test_a_pickled_array_keeps_bfloat16(torch, device):
    twin = pickle.loads(pickle.dumps(hl.asarray(torch.tensor([1.5, 3e38]).bfloat16(), device)))
    assert (twin.dtype, twin.to_numpy().tolist()) == ("bfloat16", [1.5, 226 * 2.0**120])


def test_a_pickled_array_opens_where_its_device_is_missing():
    restore, (values, dtype, _) = hl.asarray([1, 2]).__reduce__()
    assert (restore.__module__, restore.__name__) == ("hotloop._runtime.array", "restore")
    with pytest.warns(UserWarning, match="An Array of cuda:99 is loaded on the CPU"):
        array = restore(values, dtype, "cuda:99")
    assert (array.device, array.to_numpy().tolist()) == ("cpu", [1, 2])


def test_dlpack_shares_an_array_s_memory_and_keeps_it_alive():
    array = hl.asarray([1, 2])
    shared = np.from_dlpack(array)
    hl.add(array, array, out=array)
    del array
    assert_array_equal(shared, [2, 4])


@needs_numpy_s_dlpack_1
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


def test_cupy_s_negative_strides_are_followed(cupy):
    x = cupy.arange(12.0).reshape(3, 4)
    assert_array_equal(hl.add(x[::-1, ::-1], x).get(), np.full((3, 4), 11))
