import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, signal

import hotloop as hl
from support import MODES, assert_filtered, correlate_reference

FLOATS = [np.float32, np.float64]
FIRST_IMAGE = [[1, 1, 1, 0, 0], [0, 1, 1, 1, 0], [0, 0, 1, 1, 1], [0, 0, 1, 1, 0], [0, 1, 1, 0, 0]]
FIRST_RESULT = [[2, 2, 3, 1, 1], [1, 4, 3, 4, 1], [1, 2, 4, 3, 3], [1, 2, 3, 4, 1], [0, 2, 2, 1, 1]]
KNOWN = {
    "first example": (FIRST_IMAGE, [[1, 0, 1], [0, 1, 0], [1, 0, 1]], "constant", FIRST_RESULT),
    "tall filter": ([[1, 2, 3], [4, 5, 6]], [[1], [0], [2]], "constant", [[8, 10, 12], [1, 2, 3]]),
    "axis of length one": ([[2, 5, 9]], [[1], [2], [4]], "mirror", [[14, 35, 63]]),
    "filter far larger": ([[3, 8]], [[1, 10] + [0] * 15], "reflect", [[83, 88]]),
    "even filter": ([[0, 0, 1, 0, 0]], [[1, 2]], "constant", [[0, 0, 2, 1, 0]]),
    "tiny weight": ([[1e20]], [[1e-17]], "reflect", [[1000]]),
    "negative strides": (
        np.array([[1.0, 2, 4], [8, 16, 32]])[::-1, ::-1],
        [[1, 0, 2]],
        "constant",
        [[32, 48, 16], [4, 6, 2]],
    ),
}


@pytest.mark.parametrize("method", ["auto", "direct", "fft"])
@pytest.mark.parametrize("case", KNOWN)
def test_known_answers(device, case, method):
    image, weights, mode, expected = KNOWN[case]
    result = hl.correlate(image, weights, mode=mode, method=method, device=device)
    assert_allclose(result, expected, rtol=1e-14, atol=1e-12 if method == "fft" else 0)


def test_even_convolution_has_ndimage_s_anchor(device):
    result = hl.convolve([[0, 0, 1, 0, 0]], [[1, 2]], mode="constant", device=device)
    assert_array_equal(result, [[0, 1, 2, 0, 0]])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "taps", [(1, 1), (3, 3), (2, 5), (7, 7), (6, 1), (9, 4), (11, 19)], ids=str
)
def test_edges_interior_and_tails_are_right(device, rng, dtype, mode, taps):
    weights = rng.normal(size=taps).astype(dtype)
    for shape in [(1, 1), (5, 3), (37, 131), (45, 404)]:
        image = rng.normal(size=shape).astype(dtype)
        result = hl.correlate(image, weights, mode=mode, cval=1.5, method="direct", device=device)
        assert result.dtype == dtype
        assert_filtered(result, image, weights, mode=mode, cval=1.5)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("origin", [0, (-2, 1), (1, -1)], ids=str)
@pytest.mark.parametrize("name", ["correlate", "convolve"])
def test_modes_and_origins_are_scipy_s(device, rng, name, origin, mode):
    image, weights = rng.normal(size=(12, 17)), rng.normal(size=(4, 3))
    options = {"mode": mode, "cval": 3.0, "origin": origin}
    result = getattr(hl, name)(image, weights, device=device, **options)
    assert_allclose(result, getattr(ndimage, name)(image, weights, **options), atol=1e-13)


@pytest.mark.parametrize("extent", ["valid", "full"])
def test_extents_are_scipy_signal_s(device, rng, extent):
    image, weights = rng.normal(size=(12, 17)), rng.normal(size=(4, 7))
    result = hl.convolve(image, weights, mode="constant", extent=extent, device=device)
    assert_allclose(result, signal.convolve2d(image, weights, extent), atol=1e-13)


def test_rows_wider_than_a_task_have_no_seams(device, rng):
    image, weights = rng.normal(size=(21, 13001)).astype(np.float32), rng.normal(size=(5, 5))
    assert_filtered(hl.correlate(image, weights, device=device), image, weights)


@pytest.mark.parametrize("axes", [(0, 1), (-2, -1), (3, 1), (0, 2)], ids=str)
def test_axes_choose_the_filtered_planes(device, rng, axes):
    image, weights = rng.normal(size=(6, 70, 5, 3)), rng.normal(size=(3, 4))
    result = hl.correlate(image, weights, axes=axes, device=device)
    assert_filtered(
        np.moveaxis(result, axes, (-2, -1)), np.moveaxis(image, axes, (-2, -1)), weights
    )


@pytest.mark.parametrize(("shape", "axis"), [((300,), None), ((40, 9), 0), ((4, 30, 1), -2)])
def test_one_dimensional_weights_go_along_one_axis(device, rng, shape, axis):
    image, weights = rng.normal(size=shape), rng.normal(size=6)
    result = hl.convolve(image, weights, axes=axis, origin=1, device=device)
    assert_allclose(result, ndimage.convolve1d(image, weights, axis or 0, origin=1), atol=1e-13)


@pytest.mark.parametrize("taps", [3, 31])
def test_nan_reaches_only_its_footprint(device, rng, taps):
    image = np.ones((200, 200))
    image[100, 100] = np.nan
    result = hl.correlate(image, rng.random((taps, taps)) + 0.1, device=device)
    assert np.isnan(result).sum() == taps * taps


def test_an_outlier_changes_only_its_footprint(device, rng):
    image, weights = np.ones((200, 200), np.float32), rng.random((31, 31)) + 0.1
    clean = hl.correlate(image, weights, device=device)
    image[100, 100] = 1e30
    change = np.abs(hl.correlate(image, weights, device=device) - clean)
    assert (change <= 1e-5 * weights.sum()).sum() == 39_039


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("width", [3, 21])
def test_partial_sums_do_not_overflow(device, dtype, width):
    image = np.full((9, 60), np.finfo(dtype).min / 1.1, dtype)
    weights = np.zeros((1, width))
    weights[0, [0, 1, -1]] = 2, 1, -2.5
    assert_filtered(hl.correlate(image, weights, device=device), image, weights)


@pytest.mark.parametrize("method", ["direct", "separable", "fft"])
def test_a_huge_filter_keeps_its_precision(device, method):
    weights = np.full((201, 201), 0.1, np.float32)
    result = hl.correlate(np.full((3, 5), 0.7, np.float32), weights, method=method, device=device)
    assert_allclose(result, 0.7 * 0.1 * weights.size, rtol=1e-5)


def test_float32_loses_no_precision(device):
    image = np.array([[4097, 1.0001]], np.float32)
    assert_array_equal(hl.correlate(image, [[1]], device=device), image)


@pytest.mark.parametrize(("pixel", "weight"), [(1e30, 1e-50), (1e-30, 1e50)])
def test_weights_beyond_float32_s_range_still_count(device, pixel, weight):
    result = hl.correlate(np.float32([[pixel]]), [[weight]], device=device)
    assert_allclose(result, [[pixel * weight]], rtol=1e-6)


@pytest.mark.parametrize(
    ("stored", "returned"),
    [
        *[(it, "float32") for it in ("bool", "uint8", "int8", "uint16", "int16")],
        *[(it, "float64") for it in ("uint32", "int32", "uint64", "int64")],
        ("float16", "float16"),
    ],
)
def test_each_dtype_gives_one_that_holds_the_result(device, rng, stored, returned):
    image = rng.integers(-100, 100, (9, 70)).astype(stored)
    result = hl.correlate(image, [[-1, 0.5, 2]], device=device)
    assert result.dtype == returned
    expected, scale = correlate_reference(image, [[-1, 0.5, 2]])
    assert (np.abs(result - expected) <= scale * 1e-13).all()


def test_integer_results_round_half_to_even_and_saturate(device):
    bright = np.full((4, 4), 250, np.uint8)
    assert (
        hl.correlate(bright, np.full((3, 3), 1 / 9), dtype=np.uint8, device=device) == 250
    ).all()
    falling, options = np.uint8([[9, 4, 1]]), {"mode": "nearest", "device": device}
    assert_array_equal(hl.correlate(falling, [[-1, 0, 1]], **options), [[-5, -8, -3]])
    assert_array_equal(hl.correlate(falling, [[-1, 0, 1]], dtype="uint8", **options), [[0, 0, 0]])


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16", "uint32", "int32", "uint64", "int64"])
def test_each_integer_output_saturates(device, dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    image = np.float32([0.5, 1.5, 2.5, 1e30, -1e30, np.inf, np.nan] * 11)
    result = hl.correlate(image, [1], dtype=dtype, device=device)
    assert result.tolist() == [0, 2, 2, high, low, high, 0] * 11


def test_every_float16_survives_and_rounds_as_numpy_s(device, rng):
    every = np.arange(2**16, dtype=np.uint16).view(np.float16)
    assert_array_equal(hl.correlate(every, [1], device=device), every)
    wide = np.ldexp(rng.integers(-4096, 4096, 9999), rng.integers(-37, 6, 9999)).astype(np.float32)
    with np.errstate(over="ignore"):
        expected = wide.astype(np.float16)
    assert_array_equal(hl.correlate(wide, [1], dtype=np.float16, device=device), expected)


def test_the_output_may_be_the_input(device):
    for image in (np.array([[1.0, 2, 4, 8]]), hl.asarray([[1.0, 2, 4, 8]], device)):
        assert hl.correlate(image, [[1, 1, 1]], mode="constant", out=image, device=device) is image
        assert_array_equal(image, [[3, 7, 14, 12]])


def test_empty_images_give_empty_results(device):
    assert hl.correlate(np.ones((0, 4)), np.ones((3, 3)), device=device).shape == (0, 4)
    assert hl.correlate(np.ones((2, 9)), np.ones((3, 3)), extent="valid", device=device).size == 0


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("shape", "axes"), [((1000, 4208), (0, 1)), ((350, 4016, 3), (0, 1)), ((3, 1361, 1040), (1, 2))]
)
def test_a_large_output_may_start_anywhere_in_a_cache_line(shape, axes, dtype, rng):
    """The CPU starts its blocks where the output's lines do, and writes them past the cache."""
    image, weights = rng.integers(0, 9, shape).astype(dtype), rng.integers(-3, 4, (3, 4))
    expected = ndimage.correlate(image, weights, axes=axes)
    for start in (1, 4, 7, 8, 15, 16):
        memory = np.full(image.size + 64, -1, dtype)
        start += -memory.ctypes.data % 64 // memory.itemsize
        out = memory[start : start + image.size].reshape(shape)
        hl.correlate(image, weights, axes=axes, out=out, method="direct", device="cpu")
        assert np.array_equal(out, expected)
        out[...] = -1
        assert (memory == -1).all()
