"""Arrays in Fortran's order, and copies between orders."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hotloop as hl
from hotloop import _core


@pytest.mark.parametrize("dtype", ["uint8", "float16", "int32", "float64"])
def test_a_copy_between_any_two_orders_keeps_every_bit(rng, dtype):
    shape = (3, 128, 70, 17)
    values = rng.integers(0, 256, (*shape, np.dtype(dtype).itemsize), np.uint8).view(dtype)[..., 0]
    for order in itertools.permutations(range(4)):
        source = values.transpose(order)[::-1]
        for layout in "CF":
            target = _core.copy(source, 0, np.empty(source.shape, dtype, layout))
            assert target.tobytes() == source.tobytes()


@pytest.mark.parametrize("dtype", ["uint8", "float32", "float64"])
def test_a_gpu_s_transposed_arrays_give_the_same_results(cupy, rng, dtype):
    a, b = (rng.integers(0, 100, (2, 333, 130)).astype(dtype) for _ in "ab")
    turned = cupy.asarray(a.transpose(2, 0, 1).copy()).transpose(1, 2, 0)
    assert_array_equal(hl.add(turned, cupy.asarray(b)).get(), a + b)
    out = cupy.empty(a.shape, "float32", "F")
    hl.correlate(turned, np.eye(5), axes=(1, 2), out=out)
    assert_array_equal(out.get(), hl.correlate(a, np.eye(5), axes=(1, 2), device="cpu"))


def test_a_large_image_and_its_result_may_be_in_fortran_s_order(device, rng):
    image, weights = rng.random((300, 200), np.float32), rng.random((5, 3))
    out = np.empty(image.shape, np.float32, "F")
    hl.correlate(np.asfortranarray(image), weights, out=out, device=device)
    assert_array_equal(out, hl.correlate(image, weights, device=device))
