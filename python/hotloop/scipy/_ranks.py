"""scipy.ndimage's rank filters."""

import functools
import operator
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from hotloop._compat import arrays, ranks
from hotloop._compat.ranks import MAXIMUM, MEDIAN, MINIMUM, Window
from hotloop._compat.replay import replayed
from hotloop.scipy import _arguments as read
from hotloop.scipy._arguments import Axes, Integers, Modes


@replayed
def median_filter(
    input: Any,
    size: Integers | None = None,
    footprint: Any = None,
    output: Any = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    origin: Integers = 0,
    *,
    axes: Axes = None,
) -> Any:
    """Takes the median round each element, or the higher of the middle two.

    >>> ndimage.median_filter([1, 1, 90, 2, 2], size=3)
    array([1, 1, 2, 2, 2])
    """
    image = take_real(input)
    window = window_of(image, size, footprint, origin, axes)
    return _of_rank(image, window.pixels // 2, window, mode, cval, output)


@replayed
def rank_filter(
    input: Any,
    rank: int,
    size: Integers | None = None,
    footprint: Any = None,
    output: Any = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    origin: Integers = 0,
    *,
    axes: Axes = None,
) -> Any:
    """Sorts the values round each element, and takes one.

    rank: Which to take. 0 is the least, and -1 the greatest.

    >>> ndimage.rank_filter([5, 1, 4, 2, 3], -2, size=5, mode="wrap")
    array([4, 4, 4, 4, 4])
    """
    rank, image = operator.index(rank), take_real(input)
    window = window_of(image, size, footprint, origin, axes)
    return _of_rank(image, rank + window.pixels * (rank < 0), window, mode, cval, output)


@replayed
def percentile_filter(
    input: Any,
    percentile: float,
    size: Integers | None = None,
    footprint: Any = None,
    output: Any = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    origin: Integers = 0,
    *,
    axes: Axes = None,
) -> Any:
    """Takes a percentile of the values round each element.

    percentile: From 0 to 100. A negative one has 100 added.

    >>> ndimage.percentile_filter([5, 1, 4, 2, 3], 20, size=5, mode="wrap")
    array([2, 2, 2, 2, 2])
    """
    image = take_real(input)
    window = window_of(image, size, footprint, origin, axes)
    if not -100 <= percentile <= 100:
        raise RuntimeError(f"percentile must be from -100 to 100, but is {percentile}")
    share = percentile + 100.0 if percentile < 0 else percentile
    rank = window.pixels - 1 if share == 100 else int(window.pixels * share / 100)
    return _of_rank(image, rank, window, mode, cval, output)


@replayed
def minimum_filter(
    input: Any,
    size: Integers | None = None,
    footprint: Any = None,
    output: Any = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    origin: Integers = 0,
    *,
    axes: Axes = None,
) -> Any:
    """Takes the least value round each element.

    >>> ndimage.minimum_filter([5, 5, 1, 5, 5], size=3)
    array([5, 1, 1, 1, 5])
    """
    image = take_real(input)
    window = window_of(image, size, footprint, origin, axes, is_extreme=True)
    return filtered(image, MINIMUM, window, mode, cval, output)


@replayed
def maximum_filter(
    input: Any,
    size: Integers | None = None,
    footprint: Any = None,
    output: Any = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    origin: Integers = 0,
    *,
    axes: Axes = None,
) -> Any:
    """Takes the greatest value round each element.

    >>> ndimage.maximum_filter([0, 0, 7, 0, 0], size=3)
    array([0, 7, 7, 7, 0])
    """
    image = take_real(input)
    window = window_of(image, size, footprint, origin, axes, is_extreme=True)
    return filtered(image, MAXIMUM, window, mode, cval, output)


@replayed
def minimum_filter1d(
    input: Any,
    size: int,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int = 0,
) -> Any:
    """Takes a moving minimum along one axis.

    >>> ndimage.minimum_filter1d([5, 5, 1, 5, 5], size=3)
    array([5, 1, 1, 1, 5])
    """
    image = take_real(input)
    return filtered(image, MINIMUM, _line(image, size, axis, origin), mode, cval, output)


@replayed
def maximum_filter1d(
    input: Any,
    size: int,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int = 0,
) -> Any:
    """Takes a moving maximum along one axis.

    >>> ndimage.maximum_filter1d([0, 0, 7, 0, 0], size=3)
    array([0, 7, 7, 7, 0])
    """
    image = take_real(input)
    return filtered(image, MAXIMUM, _line(image, size, axis, origin), mode, cval, output)


def take_real(input: Any) -> Any:
    image = arrays.take(input, "input")
    if arrays.is_complex(image.dtype):
        raise TypeError("input is complex, and complex numbers have no order")
    return image


def _line(image: Any, size: int, axis: int, origin: int) -> Window:
    index = read.axis(axis, image.ndim)
    if size < 1:
        raise RuntimeError(f"size must be at least 1, but is {size}")
    return Window((index,), (operator.index(size),), (read.origin(origin, size),))


def window_of(
    image: Any, size: Any, footprint: Any, origin: Any, axes: Axes, is_extreme: bool = False
) -> Window:
    """A footprint that is all true becomes a box."""
    if size is not None and footprint is not None:
        warnings.warn("ignoring size because footprint is set", stacklevel=5)
    if size is None and footprint is None:
        raise RuntimeError("give size or footprint")
    indices = read.axes(axes, image.ndim)
    origins = read.per_axis(origin, len(indices), "origin")
    if footprint is not None:
        footprint = ranks.footprint_of(footprint, "footprint")
        if is_extreme and not footprint.any():
            raise ValueError("footprint holds only zeros")
        if is_extreme and footprint.all():
            size, footprint = footprint.shape, None
    if footprint is not None:
        window = with_footprint(image, footprint, origins, indices)
    elif is_extreme:  # SciPy passes over the axes whose size is not above 1
        sizes = [int(it) if it > 1 else 1 for it in read.per_axis(size, len(indices), "size")]
        origins = [it if length > 1 else 0 for it, length in zip(origins, sizes, strict=True)]
        window = Window(tuple(indices), tuple(sizes), tuple(origins))
    else:
        box = np.broadcast_to(True, read.per_axis(size, len(indices), "size"))
        window = with_footprint(image, box, origins, indices)._replace(footprint=None)
    return window._replace(origins=tuple(map(read.origin, window.origins, window.sizes)))


def with_footprint(image: Any, footprint: Any, origins: Sequence[int], axes: list[int]) -> Window:
    if footprint.ndim != len(axes) or 0 in footprint.shape:
        raise RuntimeError(f"footprint has shape {footprint.shape}, for {len(axes)} filtered axes")
    rising, shifts = read.in_rising_order(axes, origins, image.ndim)
    return Window(rising, footprint.shape, shifts, footprint)


def _of_rank(image: Any, rank: int, window: Window, mode: Modes, cval: float, output: Any) -> Any:
    count = window.pixels
    if not 0 <= rank < count:
        raise RuntimeError(f"the rank lies outside the footprint's {count} elements")
    named = {count // 2: MEDIAN, count - 1: MAXIMUM, 0: MINIMUM}
    return filtered(image, named.get(rank, (rank + 0.5) * 100 / count), window, mode, cval, output)


def filtered(
    image: Any, percentile: float, window: Window, mode: Modes, cval: float, output: Any
) -> Any:
    dtype, out = (
        (arrays.name_of(image.dtype), None) if output is None else read.output(output, image)
    )
    is_separable = window.footprint is None and percentile in (MINIMUM, MAXIMUM)
    if not (is_separable or isinstance(mode, str)):
        raise RuntimeError("only the box of a minimum or maximum takes a mode for each axis")
    modes = list(map(read.mode, read.per_axis(mode, len(window.axes), "mode")))
    cval = arrays.number(cval, "cval") if "constant" in modes else 0.0
    _check_border(arrays.name_of(image.dtype), dtype, cval, percentile if is_separable else None)

    # SciPy takes a box one axis at a time, and casts after each.
    parts = [(window, modes[0] if modes else "reflect")]
    if is_separable and modes and (len(set(modes)) > 1 or dtype != arrays.name_of(image.dtype)):
        lines = [it for it in zip(*window[:3], modes, strict=True) if it[1] > 1]
        parts = [(Window((a,), (n,), (shift,)), each) for a, n, shift, each in lines] or parts
    result = image
    for part in parts:
        result = ranks.apply(result, percentile, *part, cval, out if part is parts[-1] else None)
        result = arrays.cast(result, dtype)
    return arrays.deliver(result, image, out)


@functools.lru_cache(maxsize=64)
def _check_border(source: str, dtype: str, cval: float, extreme: float | None) -> None:
    """The core puts cval into the input's dtype. SciPy may wrap it, or keep it in float64."""
    if cval == 0 or not (source == "float32" or arrays.is_integer(source)):
        return
    if source == "float32":
        with np.errstate(over="ignore"):
            is_kept = dtype != "float64" or float(np.float32(cval)) == cval
    else:
        low, high = (0, 1) if source == "bool" else (np.iinfo(source).min, np.iinfo(source).max)
        is_idle = (extreme == MINIMUM and cval >= high) or (extreme == MAXIMUM and cval <= low)
        is_held = low <= cval <= high and (cval.is_integer() or dtype == source)
        is_kept = is_idle or is_held
    if not is_kept:
        raise NotImplementedError(f"cval is {cval}, which input of dtype {source} cannot hold")
