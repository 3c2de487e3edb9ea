"""A filter for each channel or sample, banks of filters, and batches of small images."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import hotloop as hl
from support import assert_within, correlate_reference
from support.devices import skip_on_pocl
from support.structured import assert_contract

# The image's shape, the weights', and how many of their last axes are filtered.
SHAPES = {
    "each channel": ((3, 5, 20, 27), (5, 7, 7), 2),
    "each sample": ((3, 5, 20, 27), (3, 1, 3, 3), 2),
    "each plane": ((2, 3, 12, 150), (2, 3, 5, 5), 2),
    "a bank": ((50, 140), (6, 9, 11), 2),
    "a bank for a batch": ((2, 1, 30, 40), (3, 1, 4, 2, 6), 2),
    "signals": ((40, 100), (40, 9), 1),
    "a bank for a signal": ((5000,), (3, 70), 1),
    "volumes": ((2, 8, 9, 30), (2, 3, 3, 3), 3),
}


@pytest.mark.parametrize("method", ["auto", "direct", "fft"])
@pytest.mark.parametrize("name", SHAPES)
def test_the_weights_broadcast_against_the_other_axes(device, rng, name, method):
    skip_on_pocl(device, (name, method) == ("volumes", "fft"))
    shape, taps, count = SHAPES[name]
    image = rng.normal(size=shape).astype(np.float32)
    scales = 10.0 ** rng.integers(-8, 8, taps[:-count] + (1,) * count)
    weights = (rng.normal(size=taps) * scales).astype(np.float32)
    expected, scale = correlate_reference(image, weights, origin=[0] * count)
    axes = tuple(range(-count, 0))
    for given in (weights, hl.asarray(weights, device)):
        result = np.asarray(hl.correlate(image, given, axes=axes, method=method, device=device))
        assert_within(result, expected, 1e-5 * scale.max(axes, keepdims=True))


@pytest.mark.parametrize("method", ["auto", "direct", "separable", "fft"])
def test_each_filter_keeps_its_own_contract(device, rng, method):
    """A blur, a difference, whole weights, and zeros that ignore a NaN."""
    image = np.full((90, 140), 7, np.float32)
    image[:, 100:] = rng.integers(0, 100, (90, 40))
    image[45, 120] = np.nan
    row = np.arange(-5, 6)
    blur = np.exp(-(row**2) / 8) / np.exp(-(row**2) / 8).sum()
    bank = np.stack(
        [np.outer(it, blur if it is not row else row) for it in (blur, blur * row, row)]
    )
    result = hl.correlate(image, bank, axes=(0, 1), method=method, device=device)
    assert (result[0, :, :90] == 7).all()
    assert not result[1:, :, :90].any()
    assert_array_equal(result[2], ndimage.correlate(image, bank[2]))
    assert np.isnan(result).sum(axis=(1, 2)).tolist() == [121, 110, 100]


def test_interleaved_channels_have_their_own_filters(device, rng):
    photo, weights = rng.integers(0, 256, (40, 64, 3), np.uint8), rng.integers(-3, 4, (3, 3, 3))
    result = hl.convolve(photo, weights, axes=(0, 1), dtype="int16", device=device)
    for channel in range(3):
        expected = ndimage.convolve(photo[..., channel], weights[channel], output=np.int16)
        assert_array_equal(result[..., channel], expected)


def test_missing_pixels_are_left_out_of_each_filter_s_own_sum(device, rng):
    image, bank = rng.random((30, 40)), rng.random((3, 5, 5))
    image[rng.random(image.shape) < 0.2] = np.nan
    for given in (bank, hl.asarray(bank, device)):
        result = np.asarray(
            hl.correlate(image, given, axes=(0, 1), nan_policy="omit", device=device)
        )
        for found, weights in zip(result, bank, strict=True):
            sums, cover = (
                ndimage.correlate(it, weights)
                for it in (np.nan_to_num(image), 1.0 - np.isnan(image))
            )
            assert_allclose(found, sums / cover * weights.sum(), rtol=1e-10)
    bank[2] -= bank[2].mean()
    with pytest.raises(ValueError, match="sum is finite and not about 0"):
        hl.correlate(image, bank, axes=(0, 1), nan_policy="omit", device=device)


@pytest.mark.parametrize(
    ("shape", "taps"), [((300, 400), (12, 3, 5)), ((4, 6, 90, 200), (6, 3, 5))]
)
def test_results_may_be_larger_than_the_card(accelerator, rng, monkeypatch, shape, taps):
    image, weights = rng.random(shape, np.float32), rng.random(taps)
    monkeypatch.setenv("HOTLOOP_DEVICE_MEMORY", "1M")
    result = hl.correlate(image, weights, axes=(-2, -1), device=accelerator)
    assert_allclose(
        result, correlate_reference(image, weights, origin=(0, 0))[0].astype(float), 1e-5
    )


@pytest.mark.parametrize("side", [1, 8, 30, 58, 110])
@pytest.mark.parametrize("method", ["direct", "separable"])
def test_small_images_in_a_batch_give_what_each_gives_alone(device, rng, side, method):
    images = rng.random((19, side, side), np.float32)
    images[3], images[4, 0, 0] = 0.3, np.nan
    weights = np.outer(rng.random(5), rng.random(7))
    options = {"axes": (-2, -1), "method": method, "device": device}
    result = hl.correlate(images, weights / weights.sum(), **options)
    for index in (0, 3, 4, 5, 18):
        assert_array_equal(
            result[index], hl.correlate(images[index], weights / weights.sum(), **options)
        )


@pytest.mark.parametrize("mode", ["constant", "reflect"])
@pytest.mark.parametrize("side", [7, 14, 28, 40, 56, 112])
def test_a_network_s_planes_stay_flat_and_keep_their_nan_to_themselves(rng, side, mode):
    """The CPU has a way of its own for each of these widths."""
    images = rng.random((5, 3, side, side), np.float32)
    images[1], images[2, 1, -1, -1] = 0.3, np.nan
    weights = rng.random((3, 5, 5))
    weights /= weights.sum((1, 2), keepdims=True)
    options = {"mode": mode, "cval": float(images[1, 0, 0, 0])}
    result = hl.correlate(images, weights, axes=(2, 3), **options, device="cpu")
    for k in range(3):
        assert_allclose(
            result[:, k], ndimage.correlate(images[:, k], weights[[k]], **options), 1e-6
        )
    assert_array_equal(result[1], images[1])


def test_filters_that_do_not_match_the_channels_are_refused():
    with pytest.raises(ValueError, match="has 4 filters along an axis on which image has length 3"):
        hl.correlate(np.ones((3, 8, 8)), np.ones((4, 3, 3)), axes=(1, 2))
    with pytest.raises(ValueError, match="for a bank of filters, pass the axes"):
        hl.correlate(np.ones((8, 8)), np.ones((4, 3, 3)))


@pytest.mark.parametrize("shape", [(200, 300), (2, 200, 300)])
def test_a_bank_s_filters_share_a_transform_but_not_their_faults(device, rng, shape):
    image = rng.random(shape, np.float32)
    image[..., :60, :], image[..., 150, 40], image[..., 100, 250] = 0, 1e9, np.nan
    bank = rng.random((4, 15, 15), np.float32)
    bank[0], bank[2, 3, 3] = 0, np.inf
    given = bank.reshape(4, *[1] * (image.ndim - 2), 15, 15)
    for order in (np.s_[:], np.s_[[2, 1, 0, 3]]):
        result = hl.correlate(image, given[order], axes=(-2, -1), method="fft", device=device)
        for found, weights in zip(result, bank[order], strict=True):
            alone = hl.correlate(image, weights, axes=(-2, -1), method="direct", device=device)
            assert_allclose(found, alone, rtol=1e-4)


@pytest.mark.parametrize("scale", [1, 1e-40])
def test_many_short_signals_each_have_their_own_filter(device, rng, scale):
    signals, weights = rng.random((500, 40), np.float32) * 1e30, rng.normal(size=(500, 5)) * scale
    result = hl.correlate(signals, weights, axes=-1, device=device)
    expected, sizes = correlate_reference(signals, weights, origin=[0])
    assert_within(result, expected, 1e-5 * sizes)


@pytest.mark.parametrize("filters", [(), (3,)], ids=["one filter", "each channel"])
def test_small_planes_that_share_a_transform_keep_their_own_contract(device, rng, filters):
    """On a GPU, planes k and k + 3 of the batch are one complex signal."""
    planes = rng.random((6, 3, 20, 24), np.float32)
    planes[0] = 0
    planes[1] *= 1e-12
    planes[2, :, 4, 5] = np.nan
    planes[5, :, :12] = 0
    weights = rng.random((*filters, 15, 15), np.float32)
    options = {"axes": (-2, -1), "method": "fft", "device": device}
    result = hl.correlate(planes, weights, **options)
    for sample, channel in np.ndindex(6, 3):
        own = np.broadcast_to(weights, (3, 15, 15))[channel]
        assert_contract(result[sample, channel], planes[sample, channel], own)
    apart = np.pad(planes, [(0, 0), (0, 1), (0, 0), (0, 0)])[:, :3]
    assert_array_equal(hl.correlate(apart, weights, **options), result)
