"""Drop-ins for scipy.signal's convolutions and medians. docs/drop-ins.md lists the differences."""

import math
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from hotloop._compat import arrays, peers, ranks, sums
from hotloop._compat.replay import replayed
from hotloop._runtime import docstrings
from hotloop.scipy import _arguments as read

__all__ = ["convolve", "convolve2d", "correlate", "correlate2d", "fftconvolve", "oaconvolve"]
__all__ += ["medfilt", "medfilt2d"]

_SHARED_DOCS = """
    in1, in2: Two arrays with the same number of axes, of any kind that hotloop takes.
    mode: "full" gives every output at which the arrays overlap, "same" the central ones in the
        shape of `in1`, and "valid" only those that need no padding.
    boundary: How `in1` is padded: "fill" with `fillvalue`, "wrap" around, or "symm" by reflection.
    fillvalue: The value past the edges if `boundary` is "fill".
    method: "auto", "direct" or "fft". hotloop chooses for itself, since that changes no result.
    axes: The axes to convolve over. By default, all of them.
    kernel_size: The odd length of the box, for all axes or for each. By default it is 3.
    returns: The sums of products, in the shape that `mode` chooses.
"""
_BOUNDARIES = {"fill": "constant", "wrap": "wrap", "symm": "reflect"}
_BOUNDARIES |= {"pad": "constant", "circular": "wrap", "symmetric": "reflect"}  # SciPy's aliases


@replayed
def convolve(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Any:
    """Convolves two arrays of any rank in their common dtype, in which integers wrap.

    >>> signal.convolve([1, 2, 3], [1, 10])
    array([ 1, 12, 23, 30])
    """
    return _any_rank(*_take_pair(in1, in2, mode), mode, method, flipped=True)


@replayed
def correlate(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Any:
    """Slides the conjugate of `in2` over `in1`, in any rank. Integers wrap in their common dtype.

    >>> signal.correlate([1, 2, 3], [1, 10], "valid")
    array([21, 32])
    """
    return _any_rank(*_take_pair(in1, in2, mode), mode, method, flipped=False)


@replayed
def convolve2d(
    in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> Any:
    """Convolves two 2-D arrays in their common dtype, in which integers wrap.

    >>> signal.convolve2d([[1, 2, 3]], [[1, 10]])
    array([[ 1, 12, 23, 30]])
    """
    return _planar(in1, in2, mode, boundary, fillvalue, flipped=True)


@replayed
def correlate2d(
    in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> Any:
    """Slides the conjugate of a 2-D `in2` over `in1`. Integers wrap in their common dtype.

    >>> signal.correlate2d([[1, 2, 3]], [[1, 10]], "valid")
    array([[21, 32]])
    """
    return _planar(in1, in2, mode, boundary, fillvalue, flipped=False)


@replayed
def fftconvolve(
    in1: Any, in2: Any, mode: str = "full", axes: int | Iterable[int] | None = None
) -> Any:
    """Convolves over `axes` in floats, by the quickest method, and broadcasts the rest.

    >>> signal.fftconvolve([1, 2, 3], [1, 10])
    array([ 1., 12., 23., 30.])
    """
    image, weights = _take_pair(in1, in2, mode)
    model = arrays.leader(image, weights)
    if image.ndim != weights.ndim:
        raise ValueError(f"in1 has {image.ndim} axes, but in2 has {weights.ndim}")
    if 0 in (*image.shape, *weights.shape):
        return arrays.like(np.empty(0), model)
    long = _long_axes(image.shape, weights.shape, axes)
    if mode == "same":
        for axis in range(image.ndim):
            if image.shape[axis] == 1 < weights.shape[axis]:
                weights = _layer(weights, axis, (weights.shape[axis] - 1) // 2)
    if not long:
        return _product(image, weights, model)

    is_shorter = math.prod(image.shape) < math.prod(weights.shape)
    if _must_swap(mode, image.shape, weights.shape, long) or (mode == "full" and is_shorter):
        image, weights = weights, image
    floats = ("float64" if arrays.is_integer(x.dtype) else x.dtype for x in (image, weights))
    dtype = _common_dtype(*floats, "float32")
    return arrays.like(_batched(image, weights, mode, long, dtype), model)


@replayed
def oaconvolve(
    in1: Any, in2: Any, mode: str = "full", axes: int | Iterable[int] | None = None
) -> Any:
    """Convolves as `fftconvolve` does, since hotloop chooses the method for both.

    >>> signal.oaconvolve([1, 2, 3], [1, 10], "valid")
    array([12., 23.])
    """
    return fftconvolve(in1, in2, mode, axes)


def medfilt(volume: Any, kernel_size: int | Sequence[int] | None = None) -> Any:
    """Takes the median of a box round each element, with zeros past the edges.

    volume: An array of integers, float32 or float64.
    returns: An array of its shape and dtype.

    >>> signal.medfilt([1, 1, 90, 2, 2])
    array([1, 1, 2, 2, 2])
    """
    image = arrays.take(volume, "volume")
    image = image if image.ndim else arrays.editable(image)[None]
    sizes = _odd_sizes(image, kernel_size)
    if any(size > length for size, length in zip(sizes, image.shape, strict=True)):
        warnings.warn("kernel_size exceeds volume extent, so zeros are ranked too", stacklevel=3)
    return _median(image, sizes)


@replayed
def medfilt2d(input: Any, kernel_size: int | Sequence[int] | None = 3) -> Any:
    """Takes the median of a box round each element of a matrix, with zeros past the edges.

    input: A 2-D array of integers, float32 or float64.
    returns: An array of its shape and dtype.

    >>> signal.medfilt2d([[1, 1, 90, 2, 2]], (1, 3))
    array([[1, 1, 2, 2, 2]])
    """
    image = arrays.take(input, "input")
    if arrays.name_of(image.dtype) not in ("uint8", "float32", "float64"):
        return medfilt(image, kernel_size)
    if image.ndim != 2:
        raise ValueError(f"input must be 2-D, but has shape {tuple(image.shape)}")
    return _median(image, _odd_sizes(image, kernel_size))


docstrings.complete(__name__, _SHARED_DOCS, "from hotloop.scipy import signal")
peers.complete(__name__)


def _odd_sizes(image: Any, size: Any) -> tuple[int, ...]:
    dtype = arrays.name_of(image.dtype)
    if not dtype.startswith(("int", "uint", "float32", "float64")):
        raise ValueError(f"the median takes integers, float32 or float64, and not {dtype}")
    sizes = read.per_axis(3 if size is None else size, image.ndim, "kernel_size")
    if any(it % 2 != 1 or it < 1 for it in sizes):
        raise ValueError(f"kernel_size must be odd and positive, but is {size}")
    return tuple(map(int, sizes))


def _median(image: Any, sizes: tuple[int, ...]) -> Any:
    window = ranks.Window(tuple(range(image.ndim)), sizes, (0,) * image.ndim)
    return arrays.like(ranks.apply(image, ranks.MEDIAN, window, "constant", 0.0, None), image)


def _take_pair(in1: Any, in2: Any, mode: str) -> tuple[Any, Any]:
    if mode not in ("full", "same", "valid"):
        raise ValueError(f"mode is {mode!r}; use one of full, same, valid")
    return arrays.take(in1, "in1"), arrays.take(in2, "in2")


def _common_dtype(*dtypes: Any) -> str:
    names = [arrays.name_of(dtype).replace("bfloat16", "float16") for dtype in dtypes]
    common = np.result_type(*names)
    if common.char not in "?bBhHiIlLqQefdFD":
        raise NotImplementedError(f"the result would be {common}, which hotloop lacks")
    return common.name


def _must_swap(mode: str, first: Sequence[int], second: Sequence[int], axes: Sequence[int]) -> bool:
    """In "valid" the smaller array slides inside the larger, whichever comes first."""
    if mode != "valid" or all(first[axis] >= second[axis] for axis in axes):
        return False
    if any(first[axis] > second[axis] for axis in axes):
        raise ValueError(f"mode is 'valid', but neither of {first} and {second} fits in the other")
    return True


def _filter(weights: Any, extent: str, **settings: Any) -> sums.Filter:
    # "same" anchors an even filter one place before where ndimage does.
    origins = tuple(taps % 2 - 1 if extent == "same" else 0 for taps in weights.shape)
    plain = sums.Filter(weights, tuple(range(weights.ndim)), origins, "constant", 0.0, extent, True)
    return plain._replace(**settings)


def _fill(fillvalue: Any, dtype: str) -> Any:
    fill = arrays.to_numpy(arrays.take(fillvalue, "fillvalue"))
    if fill.size != 1:
        raise ValueError(f"fillvalue must be one number, but has shape {fill.shape}")
    try:
        return np.array(fill.item(), dtype).item()
    except (TypeError, OverflowError):
        raise ValueError(f"fillvalue is {fillvalue!r}, which {dtype} cannot hold") from None


def _planar(in1: Any, in2: Any, mode: str, boundary: str, fillvalue: Any, flipped: bool) -> Any:
    image, weights = _take_pair(in1, in2, mode)
    model = arrays.leader(image, weights)
    if image.ndim != 2 or weights.ndim != 2:
        raise ValueError(f"in1 and in2 must be 2-D, but have {image.ndim} and {weights.ndim} axes")
    if boundary not in _BOUNDARIES:
        raise ValueError(f"boundary is {boundary!r}; use one of {', '.join(_BOUNDARIES)}")
    dtype = _common_dtype(image.dtype, weights.dtype)
    if dtype in ("bool", "float16"):
        raise ValueError(f"the result would be {dtype}; give in1 or in2 a wider dtype")
    border = _BOUNDARIES[boundary]
    fill = _fill(fillvalue, dtype) if border == "constant" else 0
    swaps = _must_swap(mode, image.shape, weights.shape, (0, 1))
    if swaps:
        image, weights = weights, image
    if not flipped and arrays.is_complex(weights.dtype):
        weights = arrays.editable(weights).conj()

    if 0 in (*image.shape, *weights.shape):
        growth = {"full": 1, "same": 0, "valid": -1}[mode] * (np.array(weights.shape) - 1)
        shape = np.maximum(np.add(image.shape, growth), 0)
        return arrays.like(np.full(shape, fill * arrays.to_numpy(weights).sum(), dtype), model)
    is_integer = arrays.is_integer(dtype)
    if is_integer and sums.largest_sum(image, arrays.to_numpy(weights), fill) >= 2**53:
        raise NotImplementedError("these integer sums may pass 2**53, where float64 is not exact")
    taps = _filter(weights, mode, mode=border, cval=fill, flipped=flipped)
    result = sums.apply(image, taps, dtype)
    if swaps and not flipped:
        result = arrays.editable(result)
        result = arrays.library(result).flip(result, (0, 1))
    return arrays.like(result, model)


def _any_rank(image: Any, weights: Any, mode: str, method: str, flipped: bool) -> Any:
    if method not in ("auto", "direct", "fft"):
        raise ValueError(f"method is {method!r}; use one of auto, direct, fft")
    if image.ndim != weights.ndim:
        raise ValueError(f"in1 has {image.ndim} axes, but in2 has {weights.ndim}")
    if 0 in (*image.shape, *weights.shape):
        raise ValueError(
            f"in1 and in2 must not be empty, but have shapes {image.shape} and {weights.shape}"
        )
    model, dtype = arrays.leader(image, weights), _common_dtype(image.dtype, weights.dtype)
    if not flipped:
        weights = arrays.editable(weights)
        weights = arrays.library(weights).flip(weights, tuple(range(weights.ndim)))
        weights = weights.conj() if arrays.is_complex(weights.dtype) else weights
    if image.ndim == 0:
        return _product(image, weights, model)
    is_shorter = math.prod(image.shape) < math.prod(weights.shape)
    if _must_swap(mode, image.shape, weights.shape, range(image.ndim)) or (
        mode == "full" and is_shorter
    ):
        image, weights = weights, image
    if dtype == "bool":  # whose sum is "or"
        return arrays.like(
            arrays.editable(sums.apply(image, _filter(weights, mode), "int64")) != 0, model
        )
    if arrays.is_integer(dtype) and sums.largest_sum(image, arrays.to_numpy(weights), 0) >= 2**63:
        raise NotImplementedError("these integer sums may pass 2**63, where SciPy's wrap")
    return arrays.like(sums.apply(image, _filter(weights, mode), dtype), model)


def _long_axes(first: Sequence[int], second: Sequence[int], axes: Any) -> list[int]:
    """Those of `axes` on which both arrays are longer than 1. On the rest they must broadcast."""
    try:
        named = read.axes(axes, len(first))
    except TypeError:
        raise ValueError(f"axes must hold integers, but is {axes!r}") from None
    if axes is not None and not named:
        raise ValueError("axes is empty")
    long = [axis for axis in range(len(first)) if min(first[axis], second[axis]) > 1]
    if any(first[axis] != second[axis] for axis in long if axis not in named):
        raise ValueError(f"in1 of shape {first} and in2 of {second} differ outside axes")
    return [axis for axis in long if axis in named]


def _layer(x: Any, axis: int, index: int) -> Any:
    """The slice at `index`, which keeps its axis. An axis of length 1 broadcasts."""
    start = min(index, x.shape[axis] - 1)
    return arrays.editable(x)[(slice(None),) * axis + (slice(start, start + 1),)]


def _product(image: Any, weights: Any, model: Any) -> Any:
    dtype, beside = _common_dtype(image.dtype, weights.dtype), arrays.editable(model)
    first, second = (arrays.cast(arrays.like(x, beside), dtype) for x in (image, weights))
    return arrays.like_or_scalar(first * second, model)


def _batched(image: Any, weights: Any, mode: str, long: list[int], dtype: str) -> Any:
    """The axes that are not convolved go first in the weights, where they tell filters apart."""
    others = [axis for axis in range(weights.ndim) if axis not in long]
    weights = arrays.editable(weights)
    weights = arrays.library(weights).moveaxis(weights, others, list(range(len(others))))
    taps = _filter(weights, mode)
    return sums.apply(
        image, taps._replace(axes=tuple(long), origins=taps.origins[len(others) :]), dtype
    )
