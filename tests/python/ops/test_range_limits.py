"""Values at the ends of the float range."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hotloop as hl


@pytest.mark.parametrize("other", [1, -1e20], ids=["alone", "beside-its-opposite"])
@pytest.mark.parametrize(
    ("shape", "sigma"), [((1500, 1500), 45), ((300, 150, 150), (30, 1, 1))], ids=["image", "volume"]
)
def test_a_no_data_value_stays_in_the_footprint_of_a_wide_gaussian(device, shape, sigma, other):
    image = np.ones(shape, np.float32)
    image.flat[:2] = 1e20, other
    result = hl.gaussian_filter(image, sigma, axes=range(len(shape)), device=device)
    result[tuple(slice(4 * each + 2) for each in np.broadcast_to(sigma, len(shape)))] = 1
    assert_allclose(result, 1, rtol=1e-5)


def test_a_no_data_value_stays_in_the_footprint_of_a_wide_derivative(device):
    gaussian = np.exp(-(np.linspace(-4, 4, 361) ** 2) / 2)
    weights = np.outer(gaussian / gaussian.sum(), np.gradient(gaussian) / 2)
    image = np.ones((900, 900), np.float32)
    image[0, 0] = 1e20
    result = hl.correlate(image, weights, device=device)
    result[:181, :181] = 0
    assert_allclose(result, 0, atol=1e-5)


def test_explain_owns_up_to_a_transform_in_a_wide_gaussian():
    image = np.broadcast_to(np.float32(1), (1500, 1500))
    assert hl.explain(hl.gaussian_filter, image, 45, device="cpu").method == "fft"


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("w", [None, [0.3, 1, 2]])
def test_braycurtis_is_right_near_overflow(device, dtype, w):
    x, y = np.array([[0.75, -0.5, 0.25], [0.5, 0.75, 0.5]])
    expected = np.average(abs(x - y), weights=w) / np.average(abs(x + y), weights=w)
    x, y = (np.tile(row * np.finfo(dtype).max, (70, 1)).astype(dtype) for row in (x, y))
    for function in (hl.paired_distances, hl.cdist):
        assert_allclose(function(x, y, "braycurtis", w=w, device=device), expected, rtol=1e-6)


@pytest.mark.parametrize(("weight", "expected"), [(0.01, 6e37), (0, 1)])
def test_weighted_euclidean_is_right_where_a_difference_overflows(device, weight, expected):
    x, y = np.float32([[3e38, 1]] * 70), np.float32([[-3e38, 0]] * 70)
    for function in (hl.paired_distances, hl.cdist):
        assert_allclose(function(x, y, w=[weight, 1], device=device), expected, rtol=1e-5)
