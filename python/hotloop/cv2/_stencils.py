"""OpenCV's boxes and derivatives, which are filters with fixed weights."""

import math
from typing import Any

import numpy as np

from hotloop._compat import arrays
from hotloop._compat.replay import replayed
from hotloop.cv2._common import Pair, error, read_pair
from hotloop.cv2._constants import BORDER_DEFAULT, FILTER_SCHARR
from hotloop.cv2._filters import filter2D, sepFilter2D

_LARGEST_APERTURE = 31
_LAPLACIANS = {1: [[0, 1, 0], [1, -4, 1], [0, 1, 0]], 3: [[2, 0, 2], [0, -8, 0], [2, 0, 2]]}


@replayed
def blur(
    src: Any,
    ksize: Pair,
    dst: Any = None,
    anchor: Pair = (-1, -1),
    borderType: int | None = BORDER_DEFAULT,
) -> Any:
    """Takes the mean of a box round each pixel.

    ksize: The box's (width, height).

    >>> cv2.blur(np.uint8([[0, 0, 90, 0, 0]]), (3, 1))
    array([[ 0, 30, 30, 30,  0]], dtype=uint8)
    """
    return boxFilter(src, -1, ksize, dst, anchor, True, borderType)


@replayed
def boxFilter(
    src: Any,
    ddepth: int,
    ksize: Pair,
    dst: Any = None,
    anchor: Pair = (-1, -1),
    normalize: bool = True,
    borderType: int | None = BORDER_DEFAULT,
) -> Any:
    """Takes the mean or the sum of a box round each pixel.

    ksize: The box's (width, height).
    normalize: Whether to divide by the box's area.

    >>> cv2.boxFilter(np.uint8([[0, 0, 90, 0, 0]]), cv2.CV_16U, (3, 3), normalize=False)
    array([[  0, 270, 270, 270,   0]], dtype=uint16)
    """
    sizes = read_pair(ksize, "ksize", default=0)
    if min(sizes) < 1:
        raise error(f"ksize is {ksize}, but both its sizes must be at least 1")
    across, down = (np.full(size, 1 / size if normalize else 1.0) for size in sizes)
    return sepFilter2D(src, ddepth, across, down, dst, anchor, 0, borderType)


@replayed
def Sobel(
    src: Any,
    ddepth: int,
    dx: int,
    dy: int,
    dst: Any = None,
    ksize: int = 3,
    scale: float = 1,
    delta: float | None = 0,
    borderType: int | None = BORDER_DEFAULT,
) -> Any:
    """Takes a derivative by differences, and smooths with binomial weights.

    ksize: The filter's odd side, up to 31. 1 does not smooth, and `FILTER_SCHARR` calls `Scharr`.

    >>> cv2.Sobel(np.uint8([[9, 9, 0, 0]]), cv2.CV_16S, 1, 0)
    array([[  0, -36, -36,   0]], dtype=int16)
    """
    if ksize == FILTER_SCHARR:
        return Scharr(src, ddepth, dx, dy, dst, scale, delta, borderType)
    if min(dx, dy) < 0 or dx + dy == 0:
        raise error(f"dx and dy are {dx} and {dy}, but must not be negative, or both 0")
    across, down = (_differences(order, 3 if ksize == 1 and order else ksize) for order in (dx, dy))
    return _scaled(src, ddepth, across, down, dst, scale, delta, borderType)


@replayed
def Scharr(
    src: Any,
    ddepth: int,
    dx: int,
    dy: int,
    dst: Any = None,
    scale: float = 1,
    delta: float | None = 0,
    borderType: int | None = BORDER_DEFAULT,
) -> Any:
    """Takes a first derivative, and smooths across it by (3, 10, 3).

    >>> cv2.Scharr(np.uint8([[9, 9, 0, 0]]), cv2.CV_16S, 1, 0)
    array([[   0, -144, -144,    0]], dtype=int16)
    """
    if (dx, dy) not in ((0, 1), (1, 0)):
        raise error(f"dx and dy are {dx} and {dy}, but one must be 1 and the other 0")
    across, down = (np.array([-1.0, 0, 1] if order else [3.0, 10, 3]) for order in (dx, dy))
    return _scaled(src, ddepth, across, down, dst, scale, delta, borderType)


@replayed
def Laplacian(
    src: Any,
    ddepth: int,
    dst: Any = None,
    ksize: int = 1,
    scale: float = 1,
    delta: float | None = 0,
    borderType: int | None = BORDER_DEFAULT,
) -> Any:
    """Sums the second derivatives along the rows and the columns.

    ksize: The odd side of `Sobel`'s filters for them, up to 31.

    >>> cv2.Laplacian(np.uint8([[0, 0, 9, 0, 0]]), cv2.CV_16S)
    array([[  0,   9, -18,   9,   0]], dtype=int16)
    """
    if ksize in _LAPLACIANS:
        weights = np.array(_LAPLACIANS[ksize], float)
    else:
        weights = np.outer(_differences(2, ksize), _differences(0, ksize))
        weights = weights + weights.T
    return filter2D(
        src, ddepth, weights * arrays.number(scale, "scale"), dst, None, delta, borderType
    )


def _differences(order: int, size: int) -> Any:
    if size % 2 == 0 or not order < size <= _LARGEST_APERTURE:
        raise error(f"ksize is {size}, but must be odd, above the order {order} and at most 31")
    smoothing = [math.comb(size - order - 1, k) for k in range(size - order)]
    differences = [(-1) ** (order - k) * math.comb(order, k) for k in range(order + 1)]
    return np.convolve(smoothing, differences).astype(float)


def _scaled(
    src: Any, ddepth: int, across: Any, down: Any, dst: Any, scale: float, *rest: Any
) -> Any:
    return sepFilter2D(src, ddepth, across, down * arrays.number(scale, "scale"), dst, None, *rest)
