"""gaussian_filter's `order`, and uniform_filter."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import hotloop as hl
from support import MODES


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("order", [(0, 0, 1), (1, 0, 0), (2, 1, 0), 2, (0, 3, 4)])
def test_a_derivative_is_scipy_s(device, rng, order, mode):
    volume, sigma = rng.normal(size=(9, 30, 41)), (1.5, 0.7, 3)
    result = hl.gaussian_filter(
        volume, sigma, order=order, mode=mode, axes=(0, 1, 2), device=device
    )
    assert_allclose(result, ndimage.gaussian_filter(volume, sigma, order, mode=mode), atol=1e-13)


def test_a_derivative_sees_the_constant_border_on_all_sides_at_once(device, rng):
    volume = rng.random((8, 9, 10))
    options = {"order": (1, 0, 2), "mode": "constant", "cval": 5.0}
    expected = ndimage.gaussian_filter(np.pad(volume, 4, constant_values=5), 1, (1, 0, 2))
    result = hl.gaussian_filter(volume, 1, axes=(0, 1, 2), device=device, **options)
    assert_allclose(result, expected[4:-4, 4:-4, 4:-4], atol=1e-13)


@pytest.mark.parametrize("sigma", [1, 2.5, 30])
@pytest.mark.parametrize("order", [(0, 0, 1), (0, 1, 2), (1, 0, 0), (3, 2, 2)])
def test_an_odd_derivative_of_a_flat_region_is_zero(device, sigma, order):
    flat = np.full((20, 150, 300), 1000.1, np.float32)
    assert not hl.gaussian_filter(flat, sigma, order=order, axes=(0, 1, 2), device=device).any()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("sigma", [0.1, 3, 40, 2000])
@pytest.mark.parametrize("order", [1, 2, 3])  # SciPy's powers of x overflow at 5
def test_a_derivative_longer_than_the_signal_is_folded_into_it(rng, mode, sigma, order):
    signal = rng.normal(size=7)
    result = hl.gaussian_filter(signal, sigma, order=order, mode=mode)
    expected = ndimage.gaussian_filter1d(signal, sigma, order=order, mode=mode)
    assert_allclose(result, expected, rtol=0, atol=1e-11 / sigma**order)
    assert np.isfinite(hl.gaussian_filter(signal, 1e12 * sigma, order=order, mode=mode)).all()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("size", "origin"), [(3, 0), ((4, 9), (1, -4)), ((1, 101), 0), (333, -90)])
def test_a_box_is_scipy_s(device, rng, mode, size, origin):
    image = rng.random((37, 120)).astype(np.float32)
    options = {"mode": mode, "cval": 0.4, "origin": origin}
    result = hl.uniform_filter(image, size, device=device, **options)
    assert_allclose(result, ndimage.uniform_filter(image.astype(float), size, **options), rtol=1e-5)


@pytest.mark.parametrize("size", [5, 101])
def test_a_box_keeps_zeros_nan_and_flat_regions_local(device, size):
    image = np.zeros((400, 600), np.float32)
    image[:, 400:], image[60, 60], image[300, 200] = 0.7, np.nan, 1e30
    result = hl.uniform_filter(image, size, device=device)
    assert (np.isnan(result).sum(), (result[:, :300] > 0).sum()) == (size**2, size**2)
    assert (result[:, 460:] == np.float32(0.7)).all()
    filled = hl.uniform_filter(image, size, nan_policy="omit", device=device)
    assert_array_equal(filled[:150, :150], 0)


def test_a_box_of_any_size_costs_no_more_than_the_image(rng):
    image = rng.random((20, 30))
    assert_allclose(hl.uniform_filter(image, 2**31 - 1), np.full_like(image, image.mean()), 1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: hl.uniform_filter(x, 0), "size must be from 1"),
        (lambda x: hl.uniform_filter(x, (3, 3, 3)), "size has 3 values, for 2 axes"),
        (lambda x: hl.uniform_filter(x, 3, origin=2), "origin is 2 but must be from -1 to 1"),
        (lambda x: hl.gaussian_filter(x, 1, order=-1), "order must be from 0 to 32"),
        (lambda x: hl.gaussian_filter(x, 1, order=(0, 1), nan_policy="omit"), "sum to about 0"),
    ],
)
def test_bad_settings_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(np.ones((4, 4)))
