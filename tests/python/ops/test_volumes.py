"""Weights of three or more axes."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import hotloop as hl
from support import MODES, assert_filtered, assert_within, correlate_reference
from support.devices import skip_on_pocl

METHODS = ["auto", "direct", "fft"]


def ball(radius):
    return ((np.indices([2 * radius + 1] * 3) - radius) ** 2).sum(0) <= radius**2


def psf(radius):
    """Positive weights that sum to 1, and do not separate."""
    weights = 1 / (1 + ((np.indices([2 * radius + 1] * 3) - radius) ** 2).sum(0))
    return weights / weights.sum()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("taps", [(3, 3, 3), (2, 5, 4), (7, 7, 7), (9, 2, 3)])
@pytest.mark.parametrize("method", ["direct", "fft"])
def test_each_border_and_extent(device, rng, method, taps, mode):
    skip_on_pocl(device, method == "fft" and taps != (9, 2, 3))
    volume, weights = rng.normal(size=(11, 21, 36)).astype(np.float32), rng.normal(size=taps)
    for extent in ("same", "valid", "full"):
        origin = [int(rng.integers(it)) - it // 2 if extent == "same" else 0 for it in taps]
        options = {"mode": mode, "cval": 0.7, "extent": extent, "origin": origin}
        result = hl.correlate(volume, weights, method=method, device=device, **options)
        expected, scale = correlate_reference(volume, weights, **options)
        assert_within(result, expected, 1e-5 * (scale.max() if method == "fft" else scale))


@pytest.mark.parametrize("taps", [(3, 3, 3), (5, 5, 5), (7, 7, 7), (4, 6, 2)])
@pytest.mark.parametrize("blurs", [False, True])
def test_any_layout_and_place_of_the_arrays_gives_the_same_bits(device, rng, taps, blurs):
    volume = rng.normal(size=(40, 19, 264)).astype(np.float32)
    volume[5:30, :, 100:200] = 0.3
    weights = rng.random(taps).astype(np.float32)
    weights /= weights.sum() if blurs else 1
    direct = functools.partial(hl.correlate, method="direct", device=device)
    expected = direct(volume, weights)
    assert_allclose(expected, ndimage.correlate(volume, weights), atol=1e-5 * weights.sum())
    assert_array_equal(direct(np.asfortranarray(volume), weights), expected)
    channels = np.stack([volume, -volume], axis=-1)
    assert_array_equal(direct(channels, weights, axes=(0, 1, 2))[..., 0], expected)
    assert_array_equal(np.asarray(direct(volume, hl.asarray(weights, device))), expected)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (3, 0, 4, 1), (4, 2, 1)])
def test_any_number_of_axes_in_any_order(device, rng, method, axes):
    skip_on_pocl(device, method == "fft")
    image = rng.normal(size=(7, 8, 5, 9, 6))
    weights = rng.normal(size=(3, 2, 4, 3)[: len(axes)])
    spread = np.expand_dims(weights.transpose(np.argsort(axes)), tuple({0, 1, 2, 3, 4} - {*axes}))
    for given in (weights, hl.asarray(weights, device)):
        result = hl.convolve(image, given, axes=axes, method=method, device=device)
        assert_allclose(result, ndimage.convolve(image, spread), atol=1e-12)


@pytest.mark.parametrize("extent", ["same", "full"])
@pytest.mark.parametrize("lengths", [(9, 11, 13), (3, 4, 5, 6)])
def test_an_outer_product_takes_one_pass_for_each_factor(device, rng, lengths, extent):
    image = rng.normal(size=(12, 9, 40, 70)[-len(lengths) :]).astype(np.float32)
    weights = functools.reduce(np.multiply.outer, map(rng.random, lengths))
    options = {"mode": "constant", "cval": 2.0, "extent": extent}
    result = hl.correlate(image, weights, method="separable", device=device, **options)
    assert_filtered(result, image, weights, **options)
    weights.flat[5] += 0.1
    with pytest.raises(ValueError, match="not an outer product"):
        hl.correlate(image, weights, method="separable", device=device)


def test_each_method_is_chosen_where_it_is_quickest():
    volume = np.broadcast_to(np.float32(1), (128, 256, 256))
    cases = {"direct": psf(1), "separable": np.ones((9, 9, 9)), "fft": psf(7)}
    for method, weights in cases.items():
        assert hl.explain(hl.correlate, volume, weights, device="cpu").method == method


@pytest.mark.parametrize("method", METHODS)
def test_zeros_and_whole_sums_are_exact(device, method):
    cells = np.zeros((40, 70, 64), np.float32)
    cells[20, 30, 30] = 1
    cells[2:25, 45:68, 5:40] = 3
    result = hl.correlate(cells, ball(5), method=method, device=device)
    assert_array_equal(result, ndimage.correlate(cells, ball(5)))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("radius", [1, 3, 5])
def test_flat_regions_stay_flat_and_far_values_do_not_leak(device, rng, method, radius):
    skip_on_pocl(device, method == "fft" and radius < 5)
    volume = np.full((30, 40, 140), 0.3, np.float32)
    volume[:, :, 100:] = rng.random((30, 40, 40)) / 100
    volume[0, :3, -1], volume[15, 20, 120] = -9999, np.nan
    blurred = hl.correlate(volume, psf(radius), method=method, device=device)
    assert (blurred[:, :, :90] == np.float32(0.3)).all()
    assert_allclose(blurred, ndimage.correlate(volume.astype(float), psf(radius)), 1e-4, 1e-7)
    edges = hl.correlate(volume, psf(radius) - psf(radius).mean(), method=method, device=device)
    assert not edges[:, :, :90].any()


@pytest.mark.parametrize("method", METHODS)
def test_a_zero_weight_ignores_a_nan(device, method):
    volume = np.ones((9, 9, 40), np.float32)
    volume[4, 4, 20] = np.nan
    assert np.isnan(hl.correlate(volume, ball(1), method=method, device=device)).sum() == 7


@pytest.mark.parametrize("method", METHODS)
def test_missing_voxels_can_be_left_out(device, rng, method):
    volume = rng.random((14, 20, 30)).astype(np.float32)
    is_valid = rng.random(volume.shape) < 0.8
    given = np.where(is_valid, volume, np.float32(-1))
    result = hl.correlate(given, psf(2), nan_policy="omit", nodata=-1, method=method, device=device)
    sums, cover = (ndimage.correlate(1.0 * it, psf(2)) for it in (volume * is_valid, is_valid))
    assert_allclose(result, sums / cover, rtol=1e-4)


def test_wide_integers_give_exact_sums(device, rng):
    times = 1_700_000_000_000_000_000 + rng.integers(0, 1000, (6, 7, 20))
    weights = rng.integers(-3, 4, (2, 3, 2))
    weights.flat[0] -= weights.sum()
    result = hl.correlate(times, weights, dtype="int64", device=device)
    assert_array_equal(result, ndimage.correlate(times - times.min(), weights))
    with pytest.raises(ValueError, match=r"cval is 0\.5, which int64 cannot hold"):
        hl.correlate(times, weights, mode="constant", cval=0.5, dtype="int64", device=device)


@pytest.mark.parametrize("extent", ["same", "full"])
@pytest.mark.parametrize("cval", [0.5, np.nan, np.inf, -1e30])
@pytest.mark.parametrize("dtype", ["int32", "int64", "uint64"])
def test_a_border_that_is_no_integer_leaves_the_sums_inside_exact(device, rng, dtype, cval, extent):
    skip_on_pocl(device, dtype != "int64")
    small = rng.integers(0, 1000, (2, 6, 7, 20))
    counts = (small + np.iinfo(dtype).max // 3).astype(dtype)
    weights = rng.integers(1, 4, (2, 3, 4)) * (2**28 + 1)
    weights.flat[0] -= weights.sum()
    options = {"mode": "constant", "cval": cval, "extent": extent}
    result = hl.correlate(counts, weights, axes=(1, 2, 3), **options, device=device)
    expected, scale = correlate_reference(counts, weights, **options, origin=[0] * 3)
    assert_within(result, expected, 1e-10 * scale)
    inside = result[:, 1:, 1:-1, 2:-1] if extent == "same" else result[:, 1:-1, 2:-2, 3:-3]
    windows = np.lib.stride_tricks.sliding_window_view(small, weights.shape, (1, 2, 3))
    assert_array_equal(inside, np.tensordot(windows, weights, 3))


@pytest.mark.parametrize("mode", ["wrap", "constant"])
@pytest.mark.parametrize("method", ["direct", "fft"])
def test_a_volume_may_be_larger_than_the_card(accelerator, rng, monkeypatch, method, mode):
    volume, weights = rng.random((60, 90, 100), np.float32), rng.random((5, 4, 3))
    monkeypatch.setenv("HOTLOOP_DEVICE_MEMORY", "2M")
    result = hl.correlate(volume, weights, mode=mode, cval=3, method=method, device=accelerator)
    assert_allclose(result, ndimage.correlate(volume, weights, mode=mode, cval=3), rtol=1e-5)
