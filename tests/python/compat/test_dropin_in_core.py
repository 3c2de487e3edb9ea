"""The drop-ins' casts, deltas and masks, which the core applies, and their repeated calls."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage as peer

import hotloop as hl
from hotloop import cv2
from hotloop.scipy import ndimage, signal

pytestmark = pytest.mark.usefixtures("without_peers")


@pytest.mark.parametrize("taps", [(3, 3), (31, 31), (3, 3, 3), (9, 9, 9)])
@pytest.mark.parametrize(("dtype", "step"), [("uint8", 1), ("int8", 1 / 8), ("uint16", 1 / 64)])
def test_every_method_truncates_and_wraps_on_its_device(device, rng, taps, dtype, step):
    image = rng.integers(0, 100, (20, 60, 130)[-len(taps) :]).astype(dtype)
    weights = rng.integers(-8, 9, taps) * step
    result = ndimage.correlate(hl.asarray(image, device), weights)
    sums = peer.correlate(image.astype(float), weights)
    assert_array_equal(result.to_numpy(), sums.astype(np.int64).astype(dtype))


@pytest.mark.parametrize("size", [5, 101])
def test_a_mean_that_is_whole_is_not_truncated_to_the_level_below(device, size):
    image = np.repeat(np.arange(0, 65536, 4369, dtype=np.uint16), 120)[:, None].repeat(150, 1)
    result = ndimage.uniform_filter(hl.asarray(image, device), size).to_numpy()
    sums = peer.correlate1d(image.astype(np.int64), np.ones(size), axis=0)
    assert_array_equal(result, sums // size)


@pytest.mark.parametrize("side", [3, 41])
@pytest.mark.parametrize(("depth", "dtype"), [(cv2.CV_32F, "float32"), (cv2.CV_8U, "uint8")])
def test_delta_is_added_before_rounding(device, rng, side, depth, dtype):
    image = rng.integers(0, 4, (150, 260)).astype(dtype)
    image[:60] = 0
    kernel = rng.integers(-1, 2, (side, side))
    result = cv2.filter2D(hl.asarray(image, device), depth, kernel, delta=100.75).to_numpy()
    sums = peer.correlate(image.astype(float), kernel, mode="mirror") + 100.75
    assert_array_equal(result, sums if dtype == "float32" else np.clip(np.rint(sums), 0, 255))


@pytest.mark.parametrize("shape", [(70, 200), (70, 200, 3)])
@pytest.mark.parametrize("dtype", ["uint8", "float64"])
def test_a_mask_keeps_dst_outside_it(device, rng, shape, dtype):
    a, b, old = (rng.integers(0, 100, shape).astype(dtype) for _ in range(3))
    mask = rng.integers(0, 3, shape[:2], np.uint8)
    mask[:20], mask[50:] = 0, 255
    dst = hl.asarray(old.copy(), device)
    assert cv2.add(hl.asarray(a, device), hl.asarray(b, device), dst, mask) is dst
    assert_array_equal(dst.to_numpy(), np.where(mask.T != 0, (a + b).T, old.T).T)


@pytest.mark.parametrize("mode", ["reflect", "constant"])
@pytest.mark.parametrize("shape", [(30, 40), (9, 20, 30), (5, 6, 7, 8)])
def test_a_laplacian_of_gaussian_takes_any_rank(rng, shape, mode):
    image, sigma = rng.random(shape), np.linspace(1, 2, len(shape))
    result = ndimage.gaussian_laplace(image, sigma, mode=mode, truncate=3)
    assert_allclose(result, peer.gaussian_laplace(image, sigma, mode=mode, truncate=3), atol=1e-14)


CALLS = {
    "filter2D": lambda x, w: cv2.filter2D(x, -1, w, delta=3),
    "GaussianBlur": lambda x, w: cv2.GaussianBlur(x, (5, 5), w[0, 0]),
    "Sobel": lambda x, w: cv2.Sobel(x, cv2.CV_32F, 1, 0, scale=float(w[0, 0])),
    "blur": lambda x, w: cv2.blur(x, (3, int(5 * w[0, 0]) + 1)),
    "correlate": lambda x, w: ndimage.correlate(x, w.tolist(), mode="wrap"),
    "to integers": lambda x, w: ndimage.convolve(x, w, np.int16),
    "gaussian_filter": lambda x, w: ndimage.gaussian_filter(x, [w[0, 0], 2]),
    "gaussian_laplace": lambda x, w: ndimage.gaussian_laplace(x, float(w[0, 0])),
    "laplace": lambda x, w: ndimage.laplace(x, mode=["wrap", "nearest"]),
    "convolve2d": lambda x, w: signal.convolve2d(x, w, "same"),
    "smaller first": lambda x, w: signal.correlate(x[:2, :2], w, "valid"),
}


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize("name", CALLS)
def test_a_repeated_call_sees_new_pixels_and_changed_weights(rng, name, dtype):
    """A subclass of ndarray takes the long way each time."""
    weights = rng.random((3, 3))
    for turn in range(4):
        image = rng.integers(0, 100, (8, 9)).astype(dtype)
        weights *= 0.5 if turn == 2 else 1
        fresh = image.view(np.memmap)
        assert_array_equal(CALLS[name](image, weights), CALLS[name](fresh, weights))


def test_a_repeated_call_still_writes_dst_and_refuses_an_equal_value_of_a_wrong_type():
    image = np.ones((4, 4), np.uint8)
    for _ in range(2):
        dst = np.zeros_like(image)
        cv2.blur(image, (3, 3), dst)
        assert dst.all()
        cv2.blur(image, (3, 3))
        with pytest.raises(cv2.error, match="two integers"):
            cv2.blur(image, (3.0, 3.0))
