"""Filters of host arrays that go through a device in chunks."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

import hotloop as hl
from support import MODES, assert_filtered, assert_within
from support.chunks import WEIGHTS, pixels


def assert_like_scipy(result, function, image, weights, **options):
    """For `pixels`, and filters that the extended-precision reference is too slow for."""
    expected = function(image.astype(np.float64), weights, **options)
    gain = 1 if function is ndimage.gaussian_filter else np.abs(weights).sum()
    assert result.dtype == np.float32
    assert_within(result, expected, 1e-5 * gain * 0.9)


@pytest.mark.parametrize("extent", ["same", "valid", "full"])
@pytest.mark.parametrize("mode", MODES)
def test_borders_and_extents_are_right_at_seams(small, rng, mode, extent):
    image, options = pixels(rng, 211, 307), {"mode": mode, "cval": 1.5, "extent": extent}
    assert_filtered(
        hl.correlate(image, WEIGHTS, device=small, **options), image, WEIGHTS, **options
    )


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", ["correlate", "convolve"])
def test_origins_of_an_even_filter_are_right_at_seams(small, rng, name, mode):
    image = pixels(rng, 211, 307)
    for origin in [(-2, 2), (1, -2), 0]:
        options = {"mode": mode, "cval": 0.5, "origin": origin}
        result = getattr(hl, name)(image, WEIGHTS, device=small, **options)
        assert_like_scipy(result, getattr(ndimage, name), image, WEIGHTS, **options)


@pytest.mark.parametrize("mode", ["reflect", "constant", "wrap"])
@pytest.mark.parametrize("method", ["auto", "direct", "separable", "fft"])
def test_every_method_is_right_at_seams(accelerator, limit, rng, method, mode):
    limit("1M")
    image, weights = pixels(rng, 801, 907), np.outer(rng.normal(size=12), rng.normal(size=15))
    options = {"mode": mode, "cval": 0.5}
    result = hl.convolve(image, weights, method=method, device=accelerator, **options)
    assert_like_scipy(result, ndimage.convolve, image, weights, **options)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("rows", [30, 150], ids=["and the image", "only"])
def test_a_filter_may_be_taller_than_a_chunk(accelerator, limit, rng, rows, mode):
    limit("128K")  # 32 whole rows
    image, weights = pixels(rng, rows, 1000), rng.normal(size=(75, 1))
    result = hl.correlate(image, weights, mode=mode, cval=1.5, method="direct", device=accelerator)
    assert_filtered(result, image, weights, mode=mode, cval=1.5)


@pytest.mark.parametrize("mode", ["mirror", "wrap"])
@pytest.mark.parametrize(
    "shape",
    [(1, 70_001), (3, 40_001), (70_001, 1), (40_001, 3), (300, 13, 17), (2, 2, 150, 170)],
    ids=str,
)
def test_wide_tall_and_batched_images_are_right(small, rng, shape, mode):
    image = pixels(rng, *shape)
    result = hl.correlate(image, WEIGHTS, mode=mode, axes=(-2, -1), device=small)
    assert_filtered(result, image, WEIGHTS, mode=mode)


@pytest.mark.parametrize("mode", MODES)
def test_a_long_signal_is_right(small, rng, mode):
    signal, options = pixels(rng, 100_003), {"mode": mode, "cval": 0.5, "origin": -1}
    result = hl.convolve(signal, WEIGHTS[0, :4], device=small, **options)
    assert_like_scipy(result, ndimage.convolve1d, signal, WEIGHTS[0, :4], **options)


@pytest.mark.parametrize(
    ("shape", "axes"), [((150, 170, 3), (0, 1)), ((9, 8, 2000), (0, 1)), ((170, 3, 150), (2, 0))]
)
def test_channels_are_filtered_apart(small, rng, shape, axes):
    image = pixels(rng, *shape)
    result = hl.correlate(image, WEIGHTS, axes=axes, device=small)
    assert_filtered(*(np.moveaxis(it, axes, (-2, -1)) for it in (result, image)), WEIGHTS)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("shape", "axes", "sigma"),
    [
        ((500, 600), (0, 1), 1),
        ((300, 310, 3), (0, 1), (0, 1)),
        ((60, 70, 80), (0, 1, 2), 1),
        ((10, 180, 190), (2, 0, 1), (1, 1, 0.5)),
    ],
    ids=str,
)
def test_gaussians_are_right_at_seams(accelerator, limit, rng, shape, axes, sigma, mode):
    limit("256K")
    image, options = pixels(rng, *shape), {"axes": axes, "mode": mode, "cval": 0.5}
    result = hl.gaussian_filter(image, sigma, device=accelerator, **options)
    assert_like_scipy(result, ndimage.gaussian_filter, image, sigma, **options)


def test_integer_outputs_round_and_saturate_in_every_chunk(small, rng):
    image, weights = rng.integers(0, 256, (300, 310, 3), np.uint8), np.round(WEIGHTS * 2) / 2
    sums = ndimage.correlate(image.astype(np.float64), weights[..., None])
    result = hl.correlate(image, weights, axes=(0, 1), method="direct", dtype="u1", device=small)
    assert_array_equal(result, np.clip(np.rint(sums), 0, 255).astype(np.uint8), strict=True)


def test_a_volume_of_bytes_is_rounded_only_once(small, rng):
    volume = rng.integers(0, 256, (60, 70, 80), np.uint8)
    result = hl.gaussian_filter(volume, 0.5, axes=(0, 1, 2), dtype=np.uint8, device=small)
    assert_within(result, ndimage.gaussian_filter(volume.astype(np.float64), 0.5), 0.5 + 255e-5)


@pytest.mark.parametrize("method", ["auto", "fft"])
def test_nan_at_a_seam_reaches_only_its_footprint(accelerator, limit, rng, method):
    limit("1M")
    image, weights = pixels(rng, 801, 907), rng.normal(size=(12, 15))
    np.fill_diagonal(image, np.nan)  # which crosses every seam
    result = hl.correlate(image, weights, mode="wrap", method=method, device=accelerator)
    assert_like_scipy(result, ndimage.correlate, image, weights, mode="wrap")


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("percentile", "size"), [(50, (3, 3, 1)), (30, (7, 6, 2)), (0, (9, 4, 3)), (100, (1, 200, 1))]
)
def test_rank_filters_are_right_at_seams(accelerator, limit, rng, mode, percentile, size):
    limit("256K")
    image = pixels(rng, 211, 307, 3)
    options = {"mode": mode, "cval": 0.95, "origin": (0, 1, 0), "axes": (0, 1, 2)}
    assert_array_equal(
        hl.percentile_filter(image, percentile, size, device=accelerator, **options),
        hl.percentile_filter(image, percentile, size, device="cpu", **options),
    )
