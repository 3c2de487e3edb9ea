"""OpenCV's median and morphology."""

import operator
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

import hotloop as hl
from hotloop._compat import arrays, ranks
from hotloop._compat.ranks import MAXIMUM, MEDIAN, MINIMUM, Window
from hotloop._compat.replay import replayed
from hotloop.cv2 import _constants as cv
from hotloop.cv2._common import Pair, error, read_image, read_mode, read_pair, shaped_for
from hotloop.cv2._constants import BORDER_CONSTANT

_Scalar = float | Sequence[float] | None
# Each operation is the first chain of filters, less the second if there is one.
_CHAINS: dict[int, list[list[float]]] = {
    cv.MORPH_ERODE: [[MINIMUM]],
    cv.MORPH_DILATE: [[MAXIMUM]],
    cv.MORPH_OPEN: [[MINIMUM, MAXIMUM]],
    cv.MORPH_CLOSE: [[MAXIMUM, MINIMUM]],
    cv.MORPH_GRADIENT: [[MAXIMUM], [MINIMUM]],
    cv.MORPH_TOPHAT: [[], [MINIMUM, MAXIMUM]],
    cv.MORPH_BLACKHAT: [[MAXIMUM, MINIMUM], []],
}


@replayed
def medianBlur(src: Any, ksize: int, dst: Any = None) -> Any:
    """Takes the median of a square round each pixel of each channel. The edge pixels repeat.

    ksize: The square's odd side.

    >>> cv2.medianBlur(np.uint8([[1, 1, 90, 2, 2]]), 3)
    array([[1, 1, 2, 2, 2]], dtype=uint8)
    """
    source, side = read_image(src), _integer(ksize, "ksize")
    if side < 1 or side % 2 == 0:
        raise error(f"ksize must be odd and positive, but is {side}")
    image, dst = shaped_for(source, dst, arrays.name_of(source.dtype), as_matrix=True)
    window = Window((0, 1), (side, side), (0, 0))
    return arrays.deliver(ranks.apply(image, MEDIAN, window, "nearest", 0.0, dst), source, dst)


@replayed
def erode(
    src: Any,
    kernel: Any,
    dst: Any = None,
    anchor: Pair = (-1, -1),
    iterations: int | None = 1,
    borderType: int | None = BORDER_CONSTANT,
    borderValue: _Scalar = None,
) -> Any:
    """Takes the least value under the structuring element, in each channel.

    kernel: The structuring element, which counts where it is not 0. None is a 3 x 3 square.

    >>> cv2.erode(np.uint8([[5, 5, 1, 5, 5]]), None)
    array([[5, 1, 1, 1, 5]], dtype=uint8)
    """
    return _apply(cv.MORPH_ERODE, src, kernel, dst, anchor, iterations, borderType, borderValue)


@replayed
def dilate(
    src: Any,
    kernel: Any,
    dst: Any = None,
    anchor: Pair = (-1, -1),
    iterations: int | None = 1,
    borderType: int | None = BORDER_CONSTANT,
    borderValue: _Scalar = None,
) -> Any:
    """Takes the greatest value under the structuring element, which is not flipped.

    kernel: The structuring element, which counts where it is not 0. None is a 3 x 3 square.

    >>> cv2.dilate(np.uint8([[0, 0, 7, 0, 0]]), None)
    array([[0, 7, 7, 7, 0]], dtype=uint8)
    """
    return _apply(cv.MORPH_DILATE, src, kernel, dst, anchor, iterations, borderType, borderValue)


@replayed
def morphologyEx(
    src: Any,
    op: int,
    kernel: Any,
    dst: Any = None,
    anchor: Pair = (-1, -1),
    iterations: int | None = 1,
    borderType: int | None = BORDER_CONSTANT,
    borderValue: _Scalar = None,
) -> Any:
    """Opens or closes an image, or takes its gradient or a top-hat.

    op: One of the `MORPH_` constants, from `MORPH_ERODE` to `MORPH_BLACKHAT`.
    kernel: The structuring element, which counts where it is not 0. None is a 3 x 3 square.

    >>> cv2.morphologyEx(np.uint8([[1, 1, 9, 1, 1]]), cv2.MORPH_TOPHAT, None)
    array([[0, 0, 8, 0, 0]], dtype=uint8)
    """
    if op == cv.MORPH_HITMISS:
        raise NotImplementedError("op is MORPH_HITMISS, which hotloop lacks")
    if op not in _CHAINS:
        raise error(f"op is {op!r}; use one of this module's MORPH_ constants")
    return _apply(op, src, kernel, dst, anchor, iterations, borderType, borderValue)


def _integer(value: Any, name: str) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise error(f"{name} must be an integer, but is {value!r}") from None


def _windows(kernel: Any, anchor: Pair, count: int) -> list[Window]:
    """The filters that make `count` iterations. Those of a box are one larger box."""
    given = np.empty(0) if kernel is None else ranks.footprint_of(kernel, "kernel")
    is_default = given.size == 0
    footprint = np.ones((3, 3), bool) if is_default else given
    if footprint.ndim != 2 or not footprint.any():
        raise NotImplementedError("kernel must have two axes, and an element that is not 0")
    places = []
    for place, size in zip(reversed(read_pair(anchor, "anchor", -1)), footprint.shape, strict=True):
        if not -1 <= place < size:
            raise error(f"anchor is {anchor}, which lies outside the kernel")
        places.append(size // 2 if place == -1 else place)
    if is_default and places != [1, 1]:
        raise NotImplementedError("anchor needs a kernel")
    is_box = bool(footprint.all())
    growth = count if is_box else 1
    sizes = tuple((size - 1) * growth + 1 for size in footprint.shape)
    origins = tuple(it * growth - size // 2 for it, size in zip(places, sizes, strict=True))
    return [Window((0, 1), sizes, origins, None if is_box else footprint)] * (
        1 if is_box else count
    )


def _border_value(value: _Scalar, image: Any, percentile: float) -> float:
    """By default it is one that no pixel loses to."""
    dtype = arrays.name_of(image.dtype)
    values = [] if value is None else np.ravel(np.asarray(value, float)).tolist()
    if values in ([], [sys.float_info.max] * 4):
        limits = np.iinfo(dtype) if arrays.is_integer(dtype) else np.finfo(dtype)
        return float(limits.max if percentile == MINIMUM else limits.min)
    channels = image.shape[2] if image.ndim == 3 else 1
    if len(values) > 4 or len({*[*values, *[0.0] * channels][:channels]}) > 1:
        raise NotImplementedError("borderValue must be the same for every channel")
    return float(np.rint(values[0]) if arrays.is_integer(dtype) else values[0])


def _apply(
    op: int,
    src: Any,
    kernel: Any,
    dst: Any,
    anchor: Pair,
    iterations: int | None,
    border: int | None,
    value: _Scalar,
) -> Any:
    source, mode = read_image(src), read_mode(BORDER_CONSTANT if border is None else border)
    count = 1 if iterations is None else _integer(iterations, "iterations")
    if count < 1:
        raise NotImplementedError(f"iterations is {count}, but hotloop makes at least 1")
    windows, chains = _windows(kernel, anchor, count), _CHAINS[op]
    image, dst = shaped_for(source, dst, arrays.name_of(source.dtype), as_matrix=True)

    def filtered(chain: list[float], out: Any = None) -> Any:
        result, steps = image, [(percentile, it) for percentile in chain for it in windows]
        for number, (percentile, window) in enumerate(steps, 1):
            cval = _border_value(value, image, percentile) if mode == "constant" else 0.0
            to = out if number == len(steps) else None
            result = ranks.apply(result, percentile, window, mode, cval, to)
        return result

    if len(chains) == 1:
        return arrays.deliver(filtered(chains[0], dst), source, dst)
    result = hl.subtract(*map(filtered, chains), saturate=True, out=arrays.native_out(dst))
    return arrays.deliver(result, source, dst)
