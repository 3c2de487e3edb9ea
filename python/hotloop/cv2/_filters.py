"""OpenCV's linear filters."""

import math
from typing import Any

import numpy as np

from hotloop._compat import arrays, gaussian, sums
from hotloop._compat.replay import replayed
from hotloop.cv2._common import (
    FILTERED_DEPTHS,
    Pair,
    error,
    read_image,
    read_mode,
    read_pair,
    shaped_for,
)
from hotloop.cv2._constants import ALGO_HINT_DEFAULT, BORDER_DEFAULT

# With no sigma, OpenCV's Gaussians of these sizes are fixed: here up to the centre, in 256ths.
_FIXED_GAUSSIANS = {
    1: [256],
    3: [64, 128],
    5: [16, 64, 96],
    7: [8, 28, 56, 72],
    9: [4, 13, 30, 51, 60],
}
# OpenCV blurs these dtypes in fixed point, with weights that are multiples of 1 / this.
_FIXED_POINT = {"uint8": 2**8, "uint16": 2**16}
# OpenCV's sums are exact only below this many taps, above which filter2D takes a DFT.
_DFT_TAPS = 130

_Pass = tuple[Any, tuple[int, ...]]  # weights, and the axes that they lie along


@replayed
def filter2D(
    src: Any,
    ddepth: int,
    kernel: Any,
    dst: Any = None,
    anchor: Pair = (-1, -1),
    delta: float | None = 0,
    borderType: int | None = BORDER_DEFAULT,
) -> Any:
    """Correlates each channel of an image with `kernel`.

    >>> cv2.filter2D(np.uint8([[10, 20, 200]]), -1, np.array([[1, 1, 1]]))
    array([[ 50, 230, 240]], dtype=uint8)
    """
    image, weights = read_image(src), _kernel(kernel, "kernel")
    if isinstance(kernel, tuple) and weights.ndim == 1:
        weights = weights[:, None]  # OpenCV reads a tuple as a column, and a 1-D array as a row
    passes = [(weights, (0, 1)[-weights.ndim :])]
    return _filter(image, passes, ddepth, dst, borderType, anchor, delta, _method(image, weights))


@replayed
def sepFilter2D(
    src: Any,
    ddepth: int,
    kernelX: Any,
    kernelY: Any,
    dst: Any = None,
    anchor: Pair = (-1, -1),
    delta: float | None = 0,
    borderType: int | None = BORDER_DEFAULT,
) -> Any:
    """Correlates the rows of an image with `kernelX`, and its columns with `kernelY`.

    >>> cv2.sepFilter2D(np.uint8([[9, 9, 0, 0]]), cv2.CV_16S, [-1, 0, 1], [1])
    array([[ 0, -9, -9,  0]], dtype=int16)
    """
    image = read_image(src)
    passes = _separable(_vector(kernelY, "kernelY"), _vector(kernelX, "kernelX"))
    method = _method(image, passes[0][0])
    return _filter(image, passes, ddepth, dst, borderType, anchor, delta, method)


@replayed
def GaussianBlur(
    src: Any,
    ksize: Pair,
    sigmaX: float,
    dst: Any = None,
    sigmaY: float | None = 0,
    borderType: int | None = BORDER_DEFAULT,
    hint: int | None = ALGO_HINT_DEFAULT,
) -> Any:
    """Blurs each channel of an image with a Gaussian.

    ksize: The filter's odd (width, height). A size of 0 is derived from the sigma.
    sigmaX: The standard deviation along the rows. If it is 0, it is derived from the size.
    sigmaY: The standard deviation along the columns. If it is 0, it is `sigmaX`.
    hint: This has no effect.

    >>> cv2.GaussianBlur(np.uint8([[0, 0, 80, 0, 0]]), (3, 3), 0)
    array([[ 0, 20, 40, 20,  0]], dtype=uint8)
    """
    image = read_image(src)
    dtype = arrays.name_of(image.dtype)
    width, height = read_pair(ksize, "ksize", default=0)
    rows, columns = (1, *image.shape) if image.ndim == 1 else image.shape[:2]
    mode = read_mode(borderType)
    across = _gaussian(width, sigmaX, dtype, columns, mode)
    down = _gaussian(height, sigmaY if sigmaY and sigmaY > 0 else sigmaX, dtype, rows, mode)
    if dtype in _FIXED_POINT:
        # Fixed point rounds halves up, and the core to even. Raising every sum by less than half
        # of the step between possible sums moves the halves, and nothing else.
        one = _FIXED_POINT[dtype]
        step = math.prod(np.gcd.reduce((taps * one).astype(int)) / one for taps in (down, across))
        down = down * (1 + step / (2 * one))
    return _filter(image, _separable(down, across), -1, dst, borderType)


def _kernel(kernel: Any, name: str) -> Any:
    weights = arrays.take(kernel, name)
    if weights.ndim == 0:
        raise NotImplementedError(f"{name} is a scalar; pass a 1-D or 2-D array")
    if weights.ndim > 2 or 0 in weights.shape or arrays.is_complex(weights.dtype):
        raise error(f"{name} must be real, 2-D and not empty, not {weights.dtype} {weights.shape}")
    return weights


def _vector(kernel: Any, name: str) -> Any:
    weights = arrays.to_numpy(_kernel(kernel, name))
    if weights.size not in weights.shape:
        raise error(f"{name} must be one row or one column, but has shape {weights.shape}")
    return weights.astype(float).ravel()


def _gaussian(size: int, sigma: float, dtype: str, length: int, mode: str) -> Any:
    if size <= 0 < sigma:
        size = round(sigma * (6 if dtype == "uint8" else 8) + 1) | 1
    if size <= 0 or size % 2 == 0:
        raise error(f"ksize holds {size}, but must be odd, or 0 with a sigma above 0")
    if sigma <= 0 and size in _FIXED_GAUSSIANS:
        half = _FIXED_GAUSSIANS[size]
        return np.array(half + half[-2::-1]) / 256
    sigma = sigma if sigma > 0 else 0.15 * size + 0.35
    weights = gaussian.blur_weights(sigma, size // 2, length, mode)
    if dtype not in _FIXED_POINT:
        return weights
    # It is the running total that is rounded, so the weights still sum to 1.
    one = _FIXED_POINT[dtype]
    return np.diff(np.rint(np.cumsum(weights) * one), prepend=0) / one


def _separable(down: Any, across: Any) -> list[_Pass]:
    if max(down.size, across.size) <= sums.MAX_JOINED_TAPS:
        return [(np.outer(down, across), (0, 1))]
    return [(across, (1,)), (down, (0,))]


def _method(image: Any, weights: Any) -> str:
    """Chooses the direct method where OpenCV's sums are exact, so that both round them alike."""
    if not arrays.is_integer(image.dtype) or math.prod(weights.shape) >= _DFT_TAPS:
        return "auto"
    exact = arrays.on_gpu(weights) or sums.is_whole(arrays.to_numpy(weights).astype(float) * 256)
    return "direct" if exact else "auto"


def _origins(anchor: Pair, passes: list[_Pass]) -> list[int]:
    """The native origin on each axis of the image, for OpenCV's (x, y) anchor."""
    lengths = {axis: w.shape[index] for w, axes in passes for index, axis in enumerate(axes)}
    origins = []
    for axis, place in enumerate(reversed(read_pair(anchor, "anchor", default=-1))):
        taps = lengths.get(axis, 1)
        if not -1 <= place < taps:
            raise error(f"anchor is {anchor}, which lies outside the kernel")
        origins.append(0 if place == -1 else place - taps // 2)
    return origins


def _filter(
    src: Any,
    passes: list[_Pass],
    ddepth: int,
    dst: Any,
    border: int | None,
    anchor: Pair = None,
    delta: float | None = 0,
    method: str = "auto",
) -> Any:
    mode = read_mode(border)
    source = arrays.name_of(src.dtype)
    dtype = source if ddepth < 0 else FILTERED_DEPTHS.get(ddepth)
    if dtype is None:
        raise error(f"ddepth is {ddepth}; use -1, CV_8U, CV_16U, CV_16S, CV_32F or CV_64F")
    origins, model = _origins(anchor, passes), arrays.leader(src, passes[0][0])

    image, dst = shaped_for(src, dst, dtype, as_matrix=True)

    *earlier, last = (
        sums.Filter(weights, axes, tuple(origins[axis] for axis in axes), mode, 0.0)
        for weights, axes in passes
    )
    for taps in earlier:
        image = sums.slide(
            image, taps, "float64" if "float64" in (source, dtype) else "float32", method
        )
    offset = arrays.number(delta, "delta") if delta else 0.0
    result = sums.slide(image, last, dtype, method, arrays.native_out(dst), offset=offset)
    return arrays.deliver(result, model, dst)
