"""Direct, separable and FFT filtering give one answer, and "auto" chooses among them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import signal

import hotloop as hl
from support import MODES, assert_filtered, assert_within, correlate_reference

FLOATS = [np.float32, np.float64]
METHODS = ["auto", "direct", "separable", "fft"]


def bound_for(dtype):
    return 1e-5 if dtype == np.float32 else 1e-13


def assert_transformed(result, image, weights, **options):
    """An FFT's error is bounded by the largest ordinary pixel of a tile, and so of the plane."""
    expected, scale = correlate_reference(image, weights, **options)
    sizes = np.abs(np.asarray(image, np.float64))
    largest = np.where(sizes < 1e20, sizes, 0).max(axis=(-2, -1), keepdims=True)
    largest = np.fmax(largest, abs(options.get("cval", 0)))
    scale = np.fmax(scale, largest * np.abs(weights).sum())
    assert_within(result, expected, scale * bound_for(result.dtype))


def assert_whole_numbers_filtered(result, image, weights, mode):
    """For filters too large to sum: whole numbers round SciPy's transform to the exact result."""
    pads = [(taps // 2, (taps - 1) // 2) for taps in weights.shape]
    padded = np.pad(image.astype(np.float64), pads, MODES[mode])
    expected = np.rint(signal.fftconvolve(padded, weights[::-1, ::-1], "valid"))
    scale = np.abs(weights).sum() * np.abs(image).max()
    assert_within(result, expected, scale * bound_for(result.dtype))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("rows", [1, 2, 5, 8, 9, 16, 17, 33, 65])
def test_direct_sums_are_right_whatever_the_last_piece_of_the_filter(device, rows, dtype):
    rng = np.random.default_rng(rows)
    image = rng.integers(-9, 10, (24, 70)).astype(dtype)
    for columns in [*range(1, 68), 127, 128, 129, 130]:
        weights = rng.integers(1, 10, (rows, columns))
        result = hl.correlate(image, weights, method="direct", device=device)
        assert_whole_numbers_filtered(result, image, weights, "reflect")


@pytest.mark.parametrize("method", METHODS)
@settings(max_examples=120)
@given(data=st.data())
def test_random_calls_match_the_reference(device, method, data):
    shape = data.draw(st.tuples(st.integers(1, 90), st.integers(1, 300)))
    taps = data.draw(st.tuples(st.integers(1, 21), st.integers(1, 21)))
    options = {
        "mode": data.draw(st.sampled_from(list(MODES))),
        "extent": data.draw(st.sampled_from(["same", "valid", "full"])),
        "cval": data.draw(st.sampled_from([0.0, -2.5, np.nan])),
    }
    if options["extent"] == "same":
        options["origin"] = [data.draw(st.integers(-(k // 2), (k - 1) // 2)) for k in taps]
    rng = np.random.default_rng(data.draw(st.integers(0, 1000)))
    density = data.draw(st.sampled_from([0.5, 1]))

    def sparse(*size):
        return rng.normal(size=size) * (rng.random(size) < density)

    has_rank_one = method == "separable" or data.draw(st.booleans())
    weights = np.outer(sparse(taps[0]), sparse(taps[1])) if has_rank_one else sparse(*taps)
    dtype = data.draw(st.sampled_from([*FLOATS, np.int16]))
    planes = (rng.normal(size=(data.draw(st.integers(1, 4)), *shape)) * 50).astype(dtype)
    if dtype != np.int16:
        special = data.draw(st.sampled_from([1, 1, np.nan, np.inf, -1e30]))
        planes.flat[rng.integers(planes.size, size=2)] = special

    channels = data.draw(st.sampled_from([0, 2]))
    image = np.ascontiguousarray(np.moveaxis(planes, 0, channels))
    taken = hl.asarray(weights, device) if data.draw(st.booleans()) else weights
    axes = (0, 1) if channels else (1, 2)
    result = hl.correlate(image, taken, axes=axes, method=method, device=device, **options)
    check = assert_filtered if method in ("direct", "separable") else assert_transformed
    check(np.moveaxis(np.asarray(result), channels, 0), planes, weights, **options)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("taps", [(40, 70), (131, 3), (2, 140), (150, 1), (135, 270)], ids=str)
def test_filters_longer_than_a_piece_or_a_window_are_right(device, rng, taps, method, dtype):
    image = rng.integers(-9, 10, (70, 290)).astype(dtype)
    weights = np.outer(rng.integers(-3, 4, taps[0]), rng.integers(-3, 4, taps[1]))
    result = hl.correlate(image, weights, mode="mirror", method=method, device=device)
    assert_whole_numbers_filtered(result, image, weights, "mirror")


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("taps", [9, 24, 45, 64, 129, 300])
def test_tiles_of_each_size_have_no_seams(device, rng, taps, dtype):
    image = rng.integers(-9, 10, (900, 1100)).astype(dtype)
    weights = rng.integers(-3, 4, (taps, taps + 1))
    result = hl.correlate(image, weights, method="fft", device=device)
    assert_whole_numbers_filtered(result, image, weights, "reflect")


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("taps", [(33, 33), (500, 700)], ids=str)
def test_a_transform_keeps_its_bound_for_a_single_weight(device, rng, taps, dtype):
    """Nothing averages the error out here."""
    image, weights = rng.choice([-1.0, 1.0], (600, 700)).astype(dtype), np.zeros(taps)
    weights[3, -2] = 1
    result = hl.correlate(image, weights, mode="wrap", method="fft", device=device)
    expected = np.roll(image, (taps[0] // 2 - 3, taps[1] // 2 - taps[1] + 2), (0, 1))
    assert_within(result, expected, bound_for(dtype))


@pytest.mark.parametrize("rows", [1, 2, 3, 7])
def test_a_long_filter_of_few_rows_is_transformed(device, rng, rows):
    """Its tile has fewer rows than the radix that a GPU's first pass would like."""
    image = rng.integers(-9, 10, (rows + 1, 70_000)).astype(np.float32)
    weights = rng.integers(-3, 4, (rows, 20_000))
    result = hl.correlate(image, weights, extent="valid", method="fft", device=device)
    expected = signal.correlate(image.astype(float), weights, "valid", method="fft")
    assert_within(result, expected, 1e-7 * 9 * np.abs(weights).sum())


@pytest.mark.parametrize("resident", [False, True])
def test_a_filter_as_large_as_the_image_is_transformed(device, rng, resident):
    image, weights = (rng.integers(-9, 10, (1000, 900)).astype(np.float32) for _ in range(2))
    taken = hl.asarray(weights, device) if resident else weights
    assert hl.explain(hl.correlate, image, taken, device=device).method == "fft"
    result = np.asarray(hl.correlate(image, taken, mode="constant", device=device))
    assert_whole_numbers_filtered(result, image, weights, "constant")


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("mode", ["reflect", "constant"])
@pytest.mark.parametrize(("shape", "axis"), [((20_001,), 0), ((9000, 2), 0), ((3, 8000), 1)])
@pytest.mark.parametrize("taps", [5, 200])
def test_long_signals_are_right(device, rng, taps, shape, axis, mode, method):
    image, weights = rng.normal(size=shape).astype(np.float32), rng.normal(size=taps)
    image.flat[7777] = np.nan
    result = hl.correlate(image, weights, axes=axis, mode=mode, method=method, device=device)
    rows = [np.atleast_2d(np.moveaxis(it, axis, -1)) for it in (result, image)]
    assert_transformed(*rows, weights[np.newaxis], mode=mode)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("channels", [2, 3, 4, 5, 12, 70])
def test_interleaved_channels_give_the_bits_of_separate_planes(device, rng, channels, method):
    image = rng.normal(size=(2, 40, 150, channels)).astype(np.float32)
    image[1, 20, 30, 1] = np.nan
    planes = np.ascontiguousarray(np.moveaxis(image, 3, 0))
    for taps in (5, 12):
        weights = np.outer(rng.normal(size=taps), rng.normal(size=taps))
        options = {"axes": (1, 2), "method": method, "device": device}
        result = hl.correlate(image, weights, **options)
        apart = np.moveaxis(np.empty_like(planes), 0, 3)
        hl.correlate(np.moveaxis(planes, 0, 3), weights, out=apart, **options)
        assert_array_equal(result, apart)
    assert_transformed(np.moveaxis(result, 3, 0)[:2], planes[:2], weights)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int16", "int32", "float16"])
def test_every_method_rounds_and_saturates_in_the_image_s_dtype(device, rng, dtype, method):
    image = rng.integers(0, 100, (50, 130, 3)).astype(dtype)
    weights = np.outer([1, -2, 3], [1, 0, -1, 1])
    result = hl.correlate(image, weights, axes=(0, 1), dtype=dtype, method=method, device=device)
    expected, _ = correlate_reference(np.moveaxis(image, 2, 0), weights)
    limits = np.finfo(dtype) if dtype == "float16" else np.iinfo(dtype)
    assert_within(np.moveaxis(result, 2, 0), np.clip(expected, limits.min, limits.max), 0.01)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("channels", "taps"), [(1, (7, 7)), (3, (3, 3)), (3, (6, 5)), (4, (5, 5))])
def test_bytes_to_bytes_round_the_float_result(device, rng, channels, taps, mode):
    weights = rng.normal(size=taps) / 3
    for shape in [(1, 1, 16), (2, 70, 560)]:
        image = rng.integers(0, 256, (*shape, channels), np.uint8)
        options = {"axes": (1, 2), "mode": mode, "cval": 77, "dtype": np.uint8, "device": device}
        result = hl.correlate(image, weights, **options)
        wider = hl.correlate(image, weights, **options | {"dtype": np.float32})
        assert_array_equal(result, np.clip(np.rint(wider), 0, 255))
        assert_filtered(
            np.moveaxis(wider, 3, 0), np.moveaxis(image, 3, 0), weights, mode=mode, cval=77
        )


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e20, -3.4e38])
@pytest.mark.parametrize("taps", [31, 150])
def test_a_special_value_changes_only_its_footprint(device, rng, taps, value):
    image = np.ones((700, 700), np.float32)
    weights = (rng.random((taps, taps)) + 0.1) * (rng.random((taps, taps)) < 0.9) / taps**2
    image[170, 180] = value
    assert hl.explain(hl.convolve, image, weights, device=device).method == "fft"
    expected = np.full(image.shape, weights.sum())
    top, left = 170 - taps // 2, 180 - taps // 2
    with np.errstate(invalid="ignore"):
        changes = np.where(weights == 0, 0, weights * (np.float64(image[170, 180]) - 1))
    expected[top : top + taps, left : left + taps] += changes
    assert_within(hl.convolve(image, weights, device=device), expected, np.abs(expected) * 1e-5)


@pytest.mark.parametrize("resident", [False, True])
@pytest.mark.parametrize("taps", [25, 200])
def test_non_negative_data_gives_no_negative_output(device, rng, taps, resident):
    image, weights = np.zeros((600, 600), np.float32), rng.random((taps, taps))
    image[::250, ::250] = 1e4
    taken = hl.asarray(weights, device) if resident else weights
    assert hl.explain(hl.correlate, image, taken, device=device).method == "fft"
    assert np.asarray(hl.correlate(image, taken, device=device)).min() == 0
    assert np.asarray(hl.correlate(-image, taken, device=device)).min() < -9000
    assert hl.correlate(image, -weights, device=device).min() < -9000


@pytest.mark.parametrize("method", ["auto", "fft"])
@pytest.mark.parametrize("resident", [False, True])
def test_an_infinite_weight_gives_each_pixel_s_sign(device, rng, resident, method):
    image, weights = rng.normal(size=(90, 200)), rng.normal(size=(25, 25))
    weights[12, 12] = np.inf
    taken = hl.asarray(weights, device) if resident else weights
    assert_array_equal(hl.correlate(image, taken, method=method, device=device), image * np.inf)


def test_one_plane_s_size_does_not_blur_another_s(device, rng):
    image = (rng.normal(size=(3, 20, 20)) * [[[1e-9]], [[1e9]], [[1]]]).astype(np.float32)
    weights = rng.normal(size=(9, 9))
    result = hl.correlate(image, weights, axes=(1, 2), method="fft", device=device)
    assert_transformed(result, image, weights)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("pixel", "weight"), [(1e19, 1e16), (1e-30, 1e-5), (1e-35, 1e30)])
def test_extreme_scales_neither_overflow_nor_vanish(device, rng, pixel, weight, method):
    image = (rng.random((70, 70)) * pixel).astype(np.float32)
    weights = (np.outer(rng.random(9), rng.random(9)) * weight).astype(np.float32)
    for taken in (weights, hl.asarray(weights, device)):
        result = np.asarray(hl.correlate(image, taken, method=method, device=device))
        assert_transformed(result, image, weights)


def test_whole_numbers_stay_exact_when_separated(device, rng):
    image = rng.integers(0, 256, (40, 90)).astype(np.uint8)
    weights = np.outer([3, 4, 7, 0, -6], [5, 3, 9]) / 64
    expected, _ = correlate_reference(image, weights)
    assert_array_equal(hl.correlate(image, weights, method="separable", device=device), expected)


@pytest.mark.parametrize("cval", [7.0, np.inf])
def test_a_filter_cut_in_two_keeps_its_constant_border(device, rng, cval):
    image, weights = rng.normal(size=(20, 330)), np.outer([1, -2, 4], rng.random(300))
    options = {"mode": "constant", "cval": cval, "extent": "full"}
    result = hl.correlate(image, weights, method="separable", device=device, **options)
    assert_filtered(result, image, weights, **options)


def method_for(weights, device, dtype=np.float32, **options):
    image = np.broadcast_to(dtype(0), (4096, 4096))
    return hl.explain(hl.correlate, image, weights, device=device, **options).method


def test_auto_chooses_by_size_and_rank(device, rng):
    gaussian = np.exp(-(np.linspace(-3, 3, 8) ** 2))
    assert method_for(rng.random((3, 3)), device) == "direct"
    assert method_for(rng.random((63, 63)), device) == "fft"
    assert method_for(np.outer(gaussian, gaussian), device) == "separable"
    assert method_for(np.outer(gaussian, gaussian), device, method="direct") == "direct"


def test_rank_one_is_judged_by_the_precision_of_the_sums(device, rng):
    rounded = np.outer(rng.random(8), rng.random(8)).astype(np.float32)
    assert method_for(rounded, device) == "separable"
    assert method_for(rounded, device, np.float64) != "separable"
    image = np.zeros((999, 999), np.float32)
    assert hl.explain(hl.correlate, image, rounded, dtype="f8", device=device).method != "separable"


def test_a_zero_that_the_factors_lack_still_ignores_its_pixel(device):
    gaussian = np.exp(-(np.linspace(-5, 5, 15) ** 2))
    weights, image = np.outer(gaussian, gaussian), np.ones((300, 300), np.float32)
    weights[0, 0], image[100, 100] = 0, np.nan
    assert np.isnan(hl.correlate(image, weights, device=device)).sum() == 15 * 15 - 1


def test_weights_on_a_gpu_are_planned_from_their_shape(accelerator):
    box = hl.asarray(np.ones((21, 21), np.float32), accelerator)
    explanation = hl.explain(hl.correlate, np.zeros((999, 999), np.float32), box)
    assert explanation.method != "separable"
    assert "shape of the weights" in str(explanation)


def test_forcing_separable_on_a_higher_rank_is_refused(device):
    for weights in (np.eye(3), hl.asarray(np.eye(3), device)):
        with pytest.raises(ValueError, match="weights is not an outer product"):
            hl.correlate(np.ones((5, 5)), weights, method="separable", device=device)


@pytest.mark.parametrize("taps", [21, 400])
def test_a_transform_s_bits_ignore_the_thread_count(rng, taps):
    image, weights = rng.normal(size=(700, 700)), rng.normal(size=(taps, taps))
    results = []
    try:
        for threads in (1, 3):
            hl.set_num_threads(threads)
            results.append(hl.correlate(image, weights, method="fft", device="cpu"))
    finally:
        hl.set_num_threads(0)
    assert_array_equal(*results)
