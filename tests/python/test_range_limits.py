"""The right values at the ends of the float range, where hotloop does not give them.

While these fail, the random calls draw no subnormal footprint and no extreme for Bray-Curtis.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hotloop as hl


def known_to_fail(reason):
    return pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True)


@known_to_fail("the weights are scaled down against overflow, so each product underflows")
def test_a_footprint_of_only_subnormal_pixels_keeps_the_bound():
    image = np.full((5, 5), 3 * 2.0**-149, np.float32)
    result = hl.correlate(image, np.full((3, 3), 100.0), method="direct", device="cpu")
    assert_allclose(result.astype(float), 2700 * 2.0**-149, rtol=1e-5)


@known_to_fail("the first trip dilutes it, and the second takes it into a transform")
@pytest.mark.parametrize(
    ("shape", "sigma"), [((1500, 1500), 45), ((300, 150, 150), (30, 1, 1))], ids=["image", "volume"]
)
def test_a_no_data_value_stays_in_the_footprint_of_a_wide_gaussian(shape, sigma):
    image = np.ones(shape, np.float32)
    image.flat[0] = 1e20
    result = hl.gaussian_filter(image, sigma, axes=range(len(shape)), device="cpu")
    result[tuple(slice(4 * each + 1) for each in np.broadcast_to(sigma, len(shape)))] = 1
    assert_allclose(result, 1, rtol=1e-5)


@known_to_fail("the sum of |x + y| overflows")
def test_braycurtis_is_right_near_overflow():
    x, y = np.float32([3e38]), np.float32([2e38])
    assert_allclose(hl.paired_distances(x, y, "braycurtis", device="cpu"), 0.2, rtol=1e-5)


@known_to_fail("the weighted terms underflow")
def test_weighted_braycurtis_is_right_for_subnormal_values():
    x, y = np.float32([[3, 0], [2, 0]]) * np.float32(2.0**-149)
    result = hl.paired_distances(x, y, "braycurtis", w=[0.3, 1], device="cpu")
    assert_allclose(result, 0.2, rtol=1e-5)


@known_to_fail("the difference is taken before it is weighted")
@pytest.mark.parametrize(("weight", "expected"), [(0.01, 6e37), (0, 1)])
def test_weighted_euclidean_is_right_where_a_difference_overflows(weight, expected):
    x, y = np.float32([3e38, 1]), np.float32([-3e38, 0])
    assert_allclose(hl.paired_distances(x, y, w=[weight, 1], device="cpu"), expected, rtol=1e-5)
