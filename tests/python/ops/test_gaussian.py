import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import hotloop as hl
from hotloop import cv2
from hotloop.scipy import ndimage as drop_in
from support import MODES


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("sigma", [0.1, 1, 2.5, (0, 3), (4, 0), (1, 7)], ids=str)
def test_images_blur_as_in_scipy(device, rng, sigma, mode):
    image = rng.random((70, 301))
    result = hl.gaussian_filter(image, sigma, mode=mode, cval=0.7, device=device)
    expected = ndimage.gaussian_filter(image, sigma, mode=mode, cval=0.7)
    assert_allclose(result, expected, rtol=0, atol=1e-13)


@pytest.mark.parametrize(
    ("shape", "axes", "sigma"),
    [
        ((5000,), None, 3),
        ((40, 90, 3), (0, 1), 2),
        ((5, 33, 40), (-2, -1), (1, 2)),
        ((30, 35, 40), (0, 1, 2), 1.5),
        ((30, 35, 40), (2, 0, 1), (1, 2, 0.5)),
        ((30, 35, 40), 0, 2),
        ((20, 21, 22, 2), (0, 1, 2), 1),
        ((6, 7, 8, 9, 10), (0, 1, 2, 3, 4), 0.8),
        ((400, 500), None, 45),
        ((9, 300, 310), (0, 1, 2), (1, 40, 41)),
    ],
    ids=str,
)
def test_signals_channels_batches_and_volumes(device, rng, shape, axes, sigma):
    image = rng.random(shape, np.float32)
    options = {"axes": axes, "mode": "constant", "cval": 0.25}
    result = hl.gaussian_filter(image, sigma, device=device, **options)
    expected = ndimage.gaussian_filter(image.astype(np.float64), sigma, **options)
    assert result.dtype == np.float32
    assert_allclose(result, expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("truncate", [0, 0.4, 2, 6.3])
def test_truncate_sets_the_radius(device, rng, truncate):
    image = rng.random((30, 40))
    expected = ndimage.gaussian_filter(image, 1.7, truncate=truncate)
    assert_allclose(hl.gaussian_filter(image, 1.7, truncate=truncate, device=device), expected)


def test_a_volume_of_bytes_is_rounded_only_once(device, rng):
    volume = rng.integers(0, 256, (20, 30, 40), np.uint8)
    expected = ndimage.gaussian_filter(volume.astype(np.float64), 1)
    assert hl.gaussian_filter(volume, 1, axes=(0, 1, 2), device=device).dtype == np.float32
    hl.gaussian_filter(volume, 1, axes=(0, 1, 2), out=volume, device=device)
    assert np.abs(volume - expected).max() <= 0.5 + 255e-5


def test_nan_stays_within_the_radius(device):
    volume = np.ones((30, 30, 30), np.float32)
    volume[15, 15, 15] = np.nan
    assert np.isnan(hl.gaussian_filter(volume, 1, axes=(0, 1, 2), device=device)).sum() == 9**3


def test_a_sigma_of_zero_copies(device, rng):
    image = rng.random((5, 6))
    assert_array_equal(hl.gaussian_filter(image, 0, device=device), image)


def test_empty_images_give_empty_results(device):
    assert hl.gaussian_filter(np.ones((0, 4)), 2, device=device).shape == (0, 4)


@pytest.mark.parametrize("method", ["direct", "separable", "fft"])
def test_each_method_can_be_named(device, rng, method):
    image = rng.random((50, 70))
    assert hl.explain(hl.gaussian_filter, image, 2, method=method, device=device).method == method
    result = hl.gaussian_filter(image, 2, method=method, device=device)
    assert_allclose(result, ndimage.gaussian_filter(image, 2), rtol=0, atol=1e-13)


def blurred_by_definition(line, sigma, truncate, mode, cval):
    radius = int(sigma * truncate + 0.5)
    taps = np.exp(-((np.arange(-radius, radius + 1, dtype=np.longdouble) / sigma) ** 2) / 2)
    padded = np.pad(
        line, radius, MODES[mode], **{"constant_values": cval} if mode == "constant" else {}
    )
    return np.correlate(padded.astype(np.longdouble), taps / taps.sum())


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("length", [1, 2, 3, 8, 13])
def test_a_gaussian_longer_than_the_image_follows_the_border_rule(rng, length, mode):
    line = rng.random(length)
    for sigma in (0.9, 2.1, 6, 17.5, 52.3, 300, 4321.7):
        for truncate in (0.3, 1, 4, 9):
            result = hl.gaussian_filter(line, sigma, truncate=truncate, mode=mode, cval=0.0)
            assert_allclose(
                result, blurred_by_definition(line, sigma, truncate, mode, 0), rtol=1e-14
            )


@pytest.mark.parametrize("sigma", [1e7, 1e30, 1e308])
def test_an_absurd_sigma_gives_the_limit(device, rng, sigma):
    """Summed tap by tap, these would never finish."""
    image = rng.random((64, 64), np.float32)
    limits = {"reflect": image.mean(), "nearest": image[::63, ::63].mean(), "constant": 0.25}
    for mode, limit in limits.items():
        result = hl.gaussian_filter(image, sigma, mode=mode, cval=0.25, device=device)
        assert_allclose(result, limit, rtol=2e-5)


@pytest.mark.parametrize("mode", MODES)
def test_the_drop_ins_take_a_gaussian_longer_than_the_image(rng, mode):
    line, image = rng.random(9), rng.random((64, 64), np.float32)
    expected = blurred_by_definition(line, 1500, 4, mode, 0.3)
    assert_allclose(
        drop_in.gaussian_filter1d(line, 1500, mode=mode, cval=0.3), expected, rtol=1e-13
    )
    native = hl.gaussian_filter(image, 1e10, mode=mode, cval=0.3)
    assert_allclose(drop_in.gaussian_filter(image, 1e10, mode=mode, cval=0.3), native, rtol=1e-5)
    if mode == "mirror":
        assert_allclose(cv2.GaussianBlur(image, (0, 0), 1e8), native, rtol=1e-5)


def test_explain_names_the_method():
    image = np.zeros((999, 999), np.float32)
    assert hl.explain(hl.gaussian_filter, image, 2, device="cpu").method == "separable"


@pytest.mark.parametrize(
    ("shape", "options", "error", "message"),
    [
        ((4, 4, 3), {"sigma": 1}, ValueError, r"axes is required: \(0, 1\) for H x W x C"),
        ((4, 4, 3), {"sigma": (1, 1)}, ValueError, "axes is required"),
        ((4, 4), {"sigma": (1, 2, 3)}, ValueError, "sigma has 3 values, for 2 axes"),
        ((4, 4), {"sigma": -1}, ValueError, "sigma must be finite and not negative"),
        ((4, 4), {"sigma": np.nan}, ValueError, "sigma must be finite"),
        ((4, 4), {"sigma": 1, "method": "box"}, ValueError, "method is 'box'"),
        ((4, 4), {"sigma": "2"}, TypeError, "sigma must be a real number"),
        ((4, 4), {"sigma": 1, "truncate": -1}, ValueError, "truncate must be finite"),
        ((4, 4), {"sigma": 1, "axes": (1, -1)}, ValueError, "axis 1 twice"),
        ((4, 4), {"sigma": 1, "axes": 2}, ValueError, "axes holds 2"),
        ((4, 4), {"sigma": 1, "axes": range(20)}, ValueError, "axes has 20 values"),
        ((), {"sigma": 1}, ValueError, "image has no axes"),
    ],
)
def test_bad_arguments_are_named(shape, options, error, message):
    with pytest.raises(error, match=f"^gaussian_filter: .*{message}"):
        hl.gaussian_filter(np.ones(shape), **options)
