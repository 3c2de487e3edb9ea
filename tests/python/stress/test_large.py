"""Sizes past 32-bit indices and grid limits."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hotloop as hl

pytestmark = [pytest.mark.large, pytest.mark.alone]


def need(device, gigabytes):
    """Skips where the job would not fit, or would take minutes."""
    found = hl.asarray([0], device).device
    if min(found.memory, hl.devices()[0].memory) < gigabytes * 2**30:
        pytest.skip(f"needs {gigabytes} GB of memory")
    if found.kind == "opencl" and not found.is_gpu:
        pytest.skip("too slow for OpenCL on a CPU")


def test_every_row_of_a_very_tall_image_is_right(device):
    image = (np.arange(20_000_000, dtype=np.int32) % 1000).astype(np.float32)[:, None]
    result = hl.correlate(image, [[1], [2], [4]], mode="wrap", device=device)
    assert_array_equal(result, np.roll(image, 1) + 2 * image + 4 * np.roll(image, -1))


@pytest.fixture(params=["host", "resident"])
def place(request, device):
    """Host arrays go through a GPU in chunks, so only resident ones test its kernels' indices."""
    if request.param == "host":
        return np.asarray
    if device == "cpu":
        pytest.skip("the CPU's resident arrays are host arrays")
    return lambda array: hl.asarray(array, device)


def assert_level_but_for_the_corner(result, level, corner):
    """No level is 0, which an element that was never written might hold."""
    result = np.asarray(result)
    last = result[-len(corner) :, -len(corner) :]
    assert_array_equal(last, corner)
    last[...] = level
    assert (result.min(), result.max()) == (level, level)


@pytest.mark.parametrize("method", ["direct", "separable", "fft"])
def test_a_filter_reaches_pixels_past_two_to_the_31(device, place, method):
    need(device, 8)
    if (device, method) == ("cpu", "fft") and hl.get_num_threads() < 8:
        pytest.skip("too slow for a few cores")
    image, weights = np.ones((32_770, 65_536), np.uint8), np.outer([1, 2, 3], [1, 3, 5])
    image[-2, -2] = 11
    result = hl.convolve(place(image), weights, method=method, dtype=np.uint8, device=device)
    assert_level_but_for_the_corner(result, 54, 54 + 10 * weights)


@pytest.mark.parametrize(
    ("add", "last"), [(hl.add, 144), (hl.image.add, 255)], ids=["add", "image"]
)
def test_an_add_reaches_elements_past_two_to_the_31(device, place, add, last):
    need(device, 10)
    image = np.ones((32_770, 65_536), np.uint8)
    image[-1, -1] = 200
    image = place(image)
    assert_level_but_for_the_corner(add(image, image, device=device), 2, [[last]])


def test_cdist_reaches_distances_past_two_to_the_31(device, place):
    need(device, 16)
    x = np.arange(46_400, dtype=np.float32)[:, None]
    result = np.asarray(hl.cdist(place(x), x, "cityblock", device=device))
    assert_array_equal(result[-2:], np.abs(x[-2:] - x.T))


def test_pdist_reaches_distances_past_two_to_the_31(device, place):
    need(device, 16)
    rows = 65_537
    x = (np.arange(rows) ** 2 % 10_007).astype(np.float32)
    result = np.asarray(hl.pdist(place(x[:, None]), "cityblock", device=device))
    assert result.shape == (rows * (rows - 1) // 2,)
    for row in (0, 1, 32_768, 46_341, *range(rows - 300, rows - 1)):
        start = row * (2 * rows - row - 1) // 2
        assert_array_equal(result[start : start + rows - row - 1], np.abs(x[row + 1 :] - x[row]))
    # In sorted order, value i is the larger in i pairs and the smaller in the rest.
    assert result.sum(dtype=np.float64) == np.sort(x) @ (2.0 * np.arange(rows) - (rows - 1))


def test_knn_takes_a_job_whose_matrix_would_not_fit_a_gpu(accelerator):
    need(accelerator, 4)
    data = np.arange(2**20, dtype=np.float32)[:, None]
    for k in (7, 33):
        distances, indices = hl.knn(data[::16] - 0.25, data, k, "cityblock", device=accelerator)
        steps = (np.arange(k) + 1) // 2 * (-1) ** np.arange(k)
        assert_array_equal(indices[2:-2], np.arange(0, 2**20, 16)[2:-2, None] + steps)
        assert (distances[2:-2] == np.abs(steps + 0.25)).all()
