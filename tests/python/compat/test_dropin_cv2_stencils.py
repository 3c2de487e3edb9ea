"""OpenCV's boxes and derivatives, beside OpenCV."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hotloop import cv2 as ours

pytestmark = pytest.mark.usefixtures("without_peers")

cv2 = pytest.importorskip("cv2")

BORDERS = [cv2.BORDER_DEFAULT, cv2.BORDER_CONSTANT, cv2.BORDER_REPLICATE]
DERIVATIVES = [
    ("Sobel", {"dx": 1, "dy": 0}),
    ("Sobel", {"dx": 1, "dy": 2, "ksize": 5}),
    ("Sobel", {"dx": 0, "dy": 2, "ksize": 1}),
    ("Sobel", {"dx": 0, "dy": 1, "ksize": -1}),
    ("Scharr", {"dx": 1, "dy": 0}),
    ("Laplacian", {}),
    ("Laplacian", {"ksize": 3}),
    ("Laplacian", {"ksize": 5}),
]


@pytest.fixture
def photo(rng):
    return rng.integers(0, 256, (23, 31, 3), np.uint8)


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize(("name", "settings"), DERIVATIVES)
def test_derivatives_are_opencv_s(photo, name, settings, border):
    def both(image, depth, **more):
        more |= settings | {"borderType": border}
        return [getattr(it, name)(image, depth, **more) for it in (ours, cv2)]

    for depth in (-1, cv2.CV_16S, cv2.CV_32F):
        assert_array_equal(*both(photo, depth), strict=True)
    assert_allclose(*both(photo / 7, -1, scale=0.25, delta=3), atol=1e-4, strict=True)


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize(
    ("ksize", "anchor"), [((3, 3), (-1, -1)), ((4, 7), (0, 5)), ((51, 1), (9, 0))]
)
def test_boxes_are_opencv_s(photo, ksize, anchor, border):
    settings = {"ksize": ksize, "anchor": anchor, "borderType": border}
    sums = [it.boxFilter(photo, cv2.CV_32F, normalize=False, **settings) for it in (ours, cv2)]
    assert_array_equal(*sums, strict=True)
    assert_allclose(
        ours.blur(photo / 7, **settings), cv2.blur(photo / 7, **settings), 1e-12, strict=True
    )
    means, exact = ours.blur(photo, **settings), sums[1] / np.prod(ksize)
    assert means.dtype == np.uint8
    assert np.abs(means - exact).max() <= 0.5001
    assert np.abs(means - cv2.blur(photo, **settings).astype(int)).max() <= 1


@pytest.mark.parametrize(
    "call",
    [
        lambda it, x: it.Sobel(x, -1, 0, 0),
        lambda it, x: it.Sobel(x, -1, 3, 0),
        lambda it, x: it.Sobel(x, -1, 1, 0, ksize=4),
        lambda it, x: it.Scharr(x, -1, 1, 1),
        lambda it, x: it.Laplacian(x, -1, ksize=33),
        lambda it, x: it.blur(x, (0, 3)),
    ],
)
def test_what_opencv_refuses_is_refused(photo, call):
    for module in (ours, cv2):
        with pytest.raises(module.error):
            call(module, photo)


def test_a_sum_of_transposed_images_can_be_drawn_on(photo):
    turned = photo[..., 0].T
    assert ours.add(turned, turned).flags.c_contiguous
