"""Arrays of other libraries, and hotloop's own."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hotloop as hl
from support import OnlyDlpack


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
