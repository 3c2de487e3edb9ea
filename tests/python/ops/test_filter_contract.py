"""The method never shows in a filter's answer: zeros, whole sums, flat regions and far values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage as scipy_ndimage

import hotloop as hl
from hotloop import cv2
from hotloop.scipy import ndimage, signal
from support.structured import IMAGES, WEIGHTS, assert_contract, disk, patches

FLOATS = [np.float32, np.float64]


def side_for(device, usual):
    """A GPU takes a transform only for a larger image."""
    return 2048 if hl.explain(hl.add, 1, 1, device=device).device.is_gpu else usual


def places_of(weights, device):
    return [weights] if device == "cpu" else [weights, hl.asarray(weights, device)]


def test_an_output_that_reads_only_zeros_is_zero(device):
    image = np.zeros((side_for(device, 512),) * 2, np.float32)
    image[200, 300] = 1
    for weights in places_of(disk(7), device):
        assert hl.explain(hl.correlate, image, weights, device=device).method == "fft"
        result = np.asarray(hl.correlate(image, weights, device=device))
        assert (result > 0).sum() == (result != 0).sum() == (result == 1).sum() == 149


@pytest.mark.parametrize("method", ["auto", "fft"])
def test_a_gaussian_of_three_dots_has_three_peaks(device, method):
    image = np.zeros((side_for(device, 512),) * 2, np.float32)
    image[[100, 300, 350], [100, 400, 120]] = 1
    blurred = hl.gaussian_filter(image, 10, method=method, device=device)
    peaks = (blurred == scipy_ndimage.maximum_filter(blurred, 3)) & (blurred > 0)
    assert_array_equal(peaks, image > 0)
    assert (blurred != 0).sum() == 3 * 81**2


def test_a_mask_under_a_disk_gives_whole_counts(device):
    image = np.zeros((side_for(device, 512),) * 2, bool)
    image[100:300, 150:350] = True
    for weights in places_of(disk(7), device):
        counts = np.asarray(hl.correlate(image, weights, device=device))
        assert (counts == 149).sum() == 34_596
        assert_array_equal(counts, np.rint(counts))


def test_an_infinity_outweighs_finite_terms_whose_sum_overflows(device, rng):
    image = rng.uniform(0, 0.01, (300, 300)).astype(np.float32)
    image[:, :150] = -3.4028235e38
    image[100, 155] = np.inf
    weights = disk(20)
    result = hl.correlate(image, weights, method="fft", device=device)
    assert np.isposinf(result).sum() == weights.sum()
    assert not np.isnan(result).any()


def test_outputs_beside_those_that_nan_spoils_keep_their_sums(device, rng):
    image = rng.uniform(0, 0.01, (300, 300)).astype(np.float32)
    image[:, :100] = -2147483648
    image[10::60, 125] = np.nan
    weights = rng.integers(-3, 4, (45, 49)).astype(np.float32)
    assert_contract(hl.correlate(image, weights, method="fft", device=device), image, weights)


@pytest.mark.parametrize("method", ["auto", "fft"])
@pytest.mark.parametrize("far", [-9999, -2147483648, -3.4028235e38])
def test_a_far_value_does_nothing_beyond_its_reach(device, rng, far, method):
    clean = rng.uniform(0, 0.01, (side_for(device, 1024),) * 2).astype(np.float32)
    image = clean.copy()
    image[:, :50] = far
    blurred, expected = (
        hl.gaussian_filter(it, 10, method=method, device=device) for it in (image, clean)
    )
    assert_allclose(blurred[:, 90:], expected[:, 90:], rtol=1e-4)
    assert_allclose(blurred[:, 90:], 0.005, rtol=0.2)
    assert_array_equal(blurred[:, :10], np.float32(far))


@pytest.mark.parametrize("method", ["auto", "fft"])
def test_a_ratio_of_two_blurs_is_sound(device, rng, method):
    data = rng.uniform(1, 2, (side_for(device, 512),) * 2).astype(np.float32)
    valid = np.ones_like(data)
    valid[100:400, 100:400] = 0
    sums, weights = (
        hl.gaussian_filter(it, 10, method=method, device=device) for it in (data * valid, valid)
    )
    assert (weights == 0).sum() == (sums == 0).sum() == 220**2
    ratio = sums[weights != 0] / weights[weights != 0]
    assert 1 - 2e-4 <= ratio.min() <= ratio.max() <= 2 + 4e-4


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("sigma", [1, 2, 7.3, 40])
def test_a_flat_image_stays_flat_under_a_gaussian(device, rng, sigma, dtype):
    levels = [1, 1000, np.finfo(dtype).max, np.finfo(dtype).min, *rng.normal(size=12)]
    image = np.repeat(np.array(levels, dtype), 100 * 330).reshape(-1, 100, 330)
    assert_array_equal(hl.gaussian_filter(image, sigma, axes=(1, 2), device=device), image)


@pytest.mark.parametrize("dtype", FLOATS)
def test_the_drop_ins_keep_flat_images_flat(rng, dtype):
    for level in [1, 1000, *rng.normal(size=4)]:
        image = np.full((70, 300), level, dtype)
        volume = np.full((9, 10, 11), level, dtype)
        moffat = WEIGHTS["moffat"](rng, (21, 21))
        assert_array_equal(ndimage.gaussian_filter(image, 2), image)
        assert_array_equal(ndimage.uniform_filter(image, 7), image)
        assert_array_equal(ndimage.convolve(volume, np.full((3, 3, 3), 1 / 27)), volume)
        assert_array_equal(cv2.GaussianBlur(image, (0, 0), 3), image)
        assert_array_equal(signal.fftconvolve(image, moffat, "valid"), image[20:, 20:])
        for order in [(0, 1), (1, 0), (1, 1)]:
            assert not ndimage.gaussian_filter(image, 2, order).any()
        assert not ndimage.gaussian_filter1d(image, 40, order=1).any()
        assert not ndimage.laplace(image).any()
        assert not ndimage.sobel(volume).any()
        steps = rng.normal(size=(3, 3, 3))
        assert not ndimage.correlate(volume, steps - steps[::-1, ::-1, ::-1]).any()


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    "taps", [(3, 3), (5, 5), (7, 7), (4, 11), (1, 70), (45, 1), (36, 52)], ids=str
)
@pytest.mark.parametrize("method", ["direct", "auto"])
def test_sums_keep_flat_regions_and_the_range(device, rng, method, taps, dtype):
    for kind in ["box", "gaussian", "mean of disk", "laplacian", "derivative"]:
        image = np.hstack([IMAGES[name](rng, (100, 140)) for name in ("nearly flat", "flat")])
        for each in (image[:, :140].astype(dtype), image.astype(dtype)):
            weights = WEIGHTS[kind](rng, taps).astype(dtype)
            taken = places_of(weights, device)[-1 if rng.random() < 0.5 else 0]
            result = hl.correlate(each, taken, method=method, device=device)
            assert_contract(result, each, weights)


@pytest.mark.parametrize("name", IMAGES)
@pytest.mark.parametrize(("dtype", "taps"), [("float32", 15), ("float32", 49), ("float64", 25)])
def test_a_transform_keeps_the_contract_on_structured_images(device, rng, name, dtype, taps):
    for kind in ["gaussian", "disk", "laplacian", "signed"]:
        image = IMAGES[name](rng, (150, 260)).astype(dtype)
        weights = WEIGHTS[kind](rng, (taps, taps)).astype(dtype)
        assert_contract(hl.correlate(image, weights, method="fft", device=device), image, weights)


@pytest.mark.parametrize("kind", ["derivative", "box", "whole"])
@pytest.mark.parametrize("taps", [(301, 270), (270, 301)], ids=str)
def test_a_filter_in_two_trips_keeps_the_contract(device, rng, taps, kind):
    image = np.rint(patches(rng, (4, 600), [0, 3, -8])).astype(np.float32)
    image *= 1 if kind == "whole" else 1.1
    weights = np.ones(taps) if kind == "whole" else WEIGHTS[kind](rng, taps)
    result = hl.correlate(image, weights, mode="nearest", device=device)
    assert_contract(result, image, weights, mode="nearest")


@pytest.mark.parametrize("taps", [(31, 31), (5, 70), (90, 1)])
@pytest.mark.parametrize("shift", [0, 0.5])
def test_outputs_that_barely_touch_the_image_keep_the_contract(device, rng, taps, shift):
    """Their few terms are small beside a transform's error, most of all under small weights."""
    image = (rng.random((150, 170)) - shift).astype(np.float32)
    image[0, 1], image[-2, -1], image[:3, -3:] = 1e6, np.nan, 0
    for power in 1, 9:
        weights = (rng.random(taps) ** power).astype(np.float32)
        result = hl.correlate(
            image, weights, mode="constant", extent="full", method="fft", device=device
        )
        assert_contract(result, image, weights, mode="constant", extent="full")


def test_planes_that_need_different_repairs_do_not_disturb_each_other(device, rng):
    planes = np.float32([IMAGES[name](rng, (200, 200)) for name in IMAGES])
    weights = WEIGHTS["moffat"](rng, (47, 47))
    options = {"axes": (0, 1), "method": "fft", "device": device}
    channels = hl.correlate(np.ascontiguousarray(np.moveaxis(planes, 0, 2)), weights, **options)
    for index, plane in enumerate(planes):
        assert_contract(channels[..., index], plane, weights)


def test_repairs_give_the_same_bits_at_any_thread_count(rng):
    image = np.float32([IMAGES[name](rng, (600, 600)) for name in IMAGES])
    weights, results = WEIGHTS["moffat"](rng, (33, 33)), []
    try:
        for threads in (1, 5):
            hl.set_num_threads(threads)
            results.append(hl.correlate(image, weights, axes=(1, 2), device="cpu"))
    finally:
        hl.set_num_threads(0)
    assert_array_equal(*results)


def test_a_small_step_on_a_large_level_is_not_taken_for_flat(device):
    image = np.full((40, 300), 1000, np.float32)
    image[:, 150:] = np.nextafter(np.float32(1000), np.float32(2000))
    expected = np.zeros(image.shape)
    expected[:, 150] = image[0, 150] - 1000
    assert_array_equal(hl.correlate(image, [[-1, 1]], device=device), expected)


def test_weights_too_small_for_float32_still_count(device):
    image = np.zeros((90, 90), np.float32)
    image[45, 45] = 1e30
    steps = np.arange(-20, 21) ** 2
    weights = np.exp(-np.add.outer(steps, steps) / 5)
    assert_contract(hl.correlate(image, weights, device=device), image, weights)


def test_a_small_weight_that_the_factors_miss_still_counts(device):
    gaussian = np.exp(-(np.linspace(-4, 4, 9) ** 2))
    weights, image = np.outer(gaussian, gaussian), np.zeros((300, 300), np.float32)
    weights[0, 0], image[100, 100] = 1e-9, 1
    assert_contract(hl.correlate(image, weights, device=device), image, weights)


# ---- Wide integers ----

TIMES = 1_700_000_000_000_000_000 + 1000 * np.arange(50)


@pytest.mark.parametrize("dtype", ["int64", "int32", "float64"])
def test_differences_of_64_bit_times_are_exact(device, dtype):
    for weights in places_of(np.array([-1, 1]), device)[: 1 if dtype == "float64" else 2]:
        result = hl.correlate(TIMES, weights, extent="valid", dtype=dtype, device=device)
        assert_array_equal(np.asarray(result), np.full(49, 1000))


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
@pytest.mark.parametrize("stored", ["int64", "uint64", "int32"])
def test_wide_sums_are_exact_and_saturate(device, rng, stored, dtype):
    limits = np.iinfo(stored)
    image = rng.integers(limits.min, limits.max, (9, 20), stored, endpoint=True)
    weights = rng.integers(-2, 3, (2, 3)) * (2**31 + 1 if stored == "int32" else 1)
    padded = np.full((10, 22), 2**40, object)
    padded[1:, 1:-1] = image.tolist()
    exact = sum(int(weights[i, j]) * padded[i : i + 9, j : j + 20] for i, j in np.ndindex(2, 3))
    result = hl.correlate(image, weights, mode="constant", cval=2**40, dtype=dtype, device=device)
    assert result.tolist() == np.clip(exact, np.iinfo(dtype).min, np.iinfo(dtype).max).tolist()


def test_wide_sums_stay_exact_beside_no_data(device):
    times = TIMES.copy()
    times[20] = never = np.iinfo(np.int64).min
    result = hl.correlate(
        times, [-1, 1], extent="valid", nodata=never, dtype="int64", device=device
    )
    assert result.tolist() == [1000] * 19 + [never] * 2 + [1000] * 28


def test_wide_sums_that_cannot_be_exact_are_refused():
    with pytest.raises(ValueError, match="cannot be exact"):
        hl.correlate(TIMES, [2**53 + 1, -1], dtype="int64")


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_the_drop_in_sums_64_bit_integers_exactly(dtype):
    times = (TIMES + 1).astype(dtype)
    assert ndimage.correlate1d(times, [-1, 1])[1:].tolist() == [1000] * 49
    assert_array_equal(ndimage.correlate1d(times, [1, -1])[1:], times[:-1] - times[1:])
    assert_array_equal(ndimage.correlate1d(times, [0, 5]), times * 5)
