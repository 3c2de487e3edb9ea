"""gaussian_filter's `order`, and uniform_filter."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import hotloop as hl
from support import MODES
from support.devices import skip_on_pocl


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
    skip_on_pocl(device, sigma == 30)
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


def box_reference(image, size, mode="reflect", cval=0.0):
    """Running totals in extended precision, over the first axes."""
    means = np.asarray(image, np.longdouble)
    for axis, taps in enumerate(size):
        pads = [(0, 0)] * means.ndim
        pads[axis] = taps // 2 + 1, taps - 1 - taps // 2
        extra = {"constant_values": cval} if mode == "constant" else {}
        totals = np.moveaxis(np.pad(means, pads, MODES[mode], **extra), axis, 0).cumsum(0)
        means = np.moveaxis((totals[taps:] - totals[:-taps]) / taps, 0, axis)
    return means.astype(float)


@pytest.mark.parametrize(
    ("shape", "size", "dtype"),
    [
        ((300, 1500), (101, 101), "float32"),
        ((150, 700), (80, 95), "float64"),
        ((130, 200, 3), (64, 79), "uint8"),
        ((1200, 90), (1111, 1), "float32"),
        ((40, 3000), (1, 129), "float32"),
        ((700, 2500), (600, 2200), "float32"),
        ((400, 300), (3, 200), "float32"),
        ((30000,), (1500,), "float32"),
        ((90, 80, 100), (70, 71, 72), "float32"),
    ],
)
def test_long_boxes_of_each_shape(device, rng, shape, size, dtype):
    image = (rng.random(shape) * 255).astype(dtype)
    axes, bound = range(len(size)), 1e-13 if dtype == "float64" else 2e-6
    for mode in MODES:
        result = hl.uniform_filter(image, size, mode=mode, cval=7, axes=axes, device=device)
        assert_allclose(result, box_reference(image, size, mode, 7), rtol=bound)
    turned = np.asfortranarray(image)
    assert_array_equal(hl.uniform_filter(turned, size, mode=mode, axes=axes, device=device), result)


@pytest.mark.parametrize("size", [101, 1001])
def test_a_long_box_has_a_method_of_its_own(device, size):
    image = np.broadcast_to(np.float32(1), (2048, 2048))
    found = hl.explain(hl.uniform_filter, image, size, device=device)
    assert "does not grow with its size" in found.method_reason


def test_a_long_box_takes_infinities_and_the_largest_floats(device):
    image = np.full((300, 400), np.finfo(np.float32).max)
    image[:, 1:200:2] *= -1
    image[100, 100], image[160, 160] = np.inf, -np.inf
    result = hl.uniform_filter(image, 100, device=device)
    assert np.isnan(result).sum() == 40 * 40
    assert (result == np.inf).sum() == (result == -np.inf).sum() == 100 * 100 - 40 * 40
    assert (result[:, 260:] == image[0, -1]).all()
    assert np.abs(result[220:, 50:150]).max() < 1e-6 * image[0, -1]


def test_a_long_box_stays_within_the_range_of_nearly_flat_pixels(device, rng):
    image = np.where(rng.random((700, 300)) < 1e-3, np.nextafter(np.float32(0.7), 0), 0.7)
    for size in (101, (613, 1)):
        result = hl.uniform_filter(image.astype(np.float32), size, device=device)
        assert np.float32(image.min()) <= result.min() <= result.max() <= np.float32(0.7)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_wide_gaussian_finds_a_flat_stretch_just_as_long_as_itself(device, rng, axis):
    image = rng.random((3000, 200), np.float32)
    image[1037 : 1037 + 241, 77] = 0.7
    given = image if axis == 0 else image.T.copy()
    result = hl.gaussian_filter(given, 30, axes=axis, method="fft", device=device)
    assert (result if axis == 0 else result.T)[1037 + 120, 77] == np.float32(0.7)
