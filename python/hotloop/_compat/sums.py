"""SciPy's sums from native calls: complex values, and C's integer casts."""

import math
from typing import Any, NamedTuple

import numpy as np

from hotloop import _core
from hotloop._compat import arrays, replay
from hotloop._ops.arithmetic import convert
from hotloop._ops.filters import describe_filter
from hotloop._runtime import dtypes

# The longest 1-D filters that are joined in an outer product, which the core takes apart again
# and runs in one pass over memory. Longer ones would cost more to examine than that saves.
MAX_JOINED_TAPS = 128
# The core's error in float64, as a fraction of sum|w| * max|x|.
_AUTO_ERROR = 1e-13
# Below this sum|w| * max|x|, one margin of at most 1e-7 serves all sums.
_SMALL_SUM = 1e6
# The narrowest dtype that holds each sum|w| * max|x|.
_SUM_DTYPES = ((2.0**15, "int16"), (2.0**31, "int32"), (math.inf, "int64"))
_PEAKS = {"bool": 1, "uint8": 2**8, "int8": 2**7, "uint16": 2**16, "int16": 2**15}


class Filter(NamedTuple):
    """A native call's arguments, but the weights may be complex."""

    weights: Any
    axes: tuple[int, ...]
    origins: tuple[int, ...]
    mode: str
    cval: Any
    extent: str = "same"
    flipped: bool = False


def is_whole(*values: Any) -> bool:
    """Whether these numbers or NumPy arrays hold only finite whole numbers."""
    return all((np.isfinite(value) & (np.rint(value) == value)).all() for value in values)


def largest_sum(image: Any, weights: Any, cval: float) -> float:
    """A bound on sum|w| * max|x|, for an integer image and NumPy weights."""
    peak: float | None = _PEAKS.get(arrays.name_of(image.dtype))
    if peak is None:
        values = arrays.editable(image)
        if arrays.name_of(values.dtype).startswith("uint"):  # PyTorch cannot reduce these
            values = arrays.cast(values, "float64")
        peak = max(-float(values.min()), float(values.max())) if math.prod(image.shape) else 0
    return float(np.abs(weights, dtype=np.float64).sum()) * max(peak, abs(cval))


def apply(image: Any, taps: Filter, dtype: str, out: Any = None) -> Any:
    """The filtered image as `dtype`. It is `out` only if a native call could write there."""
    if taps.weights.ndim == 0 and image.ndim > 0:
        taps = taps._replace(weights=arrays.editable(taps.weights)[None], axes=(-1,), origins=(0,))
    if image.ndim == 0:
        row = taps._replace(weights=arrays.editable(taps.weights)[None], axes=(0,), origins=(0,))
        return apply(arrays.editable(image)[None], row, dtype).reshape(())
    if arrays.is_complex(dtype):
        return _complex(arrays.editable(image), taps, dtype)
    taps = taps._replace(cval=arrays.number(taps.cval, "cval") if taps.mode == "constant" else 0.0)
    out = arrays.native_out(out)
    from_integers, to_integers = arrays.is_integer(image.dtype), arrays.is_integer(dtype)
    if not to_integers and (not from_integers or dtype == "float64"):
        return slide(image, taps, dtype, "auto", out)

    taps = taps._replace(weights=np.asarray(arrays.to_numpy(taps.weights), np.float64))
    bound = largest_sum(image, taps.weights, taps.cval) if from_integers else math.inf
    whole = from_integers and is_whole(taps.weights, taps.cval)
    if not to_integers:
        if not whole or bound < 2**24:
            return slide(image, taps, dtype, "auto", out)
        return convert(slide(arrays.wide(image), taps, "float64", "auto"), dtype, out)
    whole = whole and np.abs(taps.weights).sum() < 2**53
    if whole and dtype in ("int16", "int32", "int64") and bound < np.iinfo(dtype).max:
        return slide(image, taps, dtype, "auto", out)
    # The core casts from float64, so not the sums that it would otherwise keep exact.
    is_float64_enough = arrays.name_of(image.dtype) in _PEAKS or not is_whole(taps.weights)
    if is_float64_enough and dtype != "uint64" and bound < (2**53 if whole else _SMALL_SUM):
        return slide(image, taps, dtype, "auto", out, margin=0 if whole else _AUTO_ERROR * bound)
    if not whole:
        return arrays.cast(_truncated(arrays.editable(image), taps), dtype)
    return arrays.cast(_whole(arrays.editable(image), taps, bound), dtype)


def _whole(image: Any, taps: Filter, bound: float) -> Any:
    """Exact sums. The upper half of uint64 goes through int64 as negative numbers."""
    total = slide(image, taps, next(name for limit, name in _SUM_DTYPES if bound < limit), "auto")
    if bound < 2**63:
        return total
    unsigned = arrays.cast(slide(image, taps, "uint64", "auto"), "int64")
    return arrays.library(image).where(total < 0, total, unsigned)


def _truncated(image: Any, taps: Filter) -> Any:
    """The truncated sums. A sum within its rounding error of a whole number gives that number."""
    xp = arrays.library(image)
    total = slide(image, taps, "float64", "direct")
    sizes = taps._replace(weights=abs(taps.weights), cval=abs(taps.cval))
    allowance = slide(abs(arrays.cast(image, "float64")), sizes, "float64", "direct")
    allowance *= math.prod(taps.weights.shape[-len(taps.axes) :]) * math.ulp(1)
    with np.errstate(invalid="ignore"):
        nearest = xp.round(total)
        total = xp.where(abs(total - nearest) <= allowance, nearest, total)
    # The upper half of uint64 goes through int64 as negative numbers.
    return arrays.cast(xp.where(total >= 2.0**63, total - 2.0**64, total), "int64")


def _complex(image: Any, taps: Filter, dtype: str) -> Any:
    real = "float32" if dtype == "complex64" else "float64"
    weights, cval = arrays.editable(taps.weights), complex(taps.cval)
    if cval.imag and not arrays.is_complex(image.dtype):
        image = arrays.cast(image, dtype)

    def term(pixels: Any, fill: float, factors: Any) -> Any:
        return apply(pixels, taps._replace(weights=factors, cval=fill), real)

    if not arrays.is_complex(image.dtype):
        re, im = term(image, cval.real, weights.real), term(image, cval.real, weights.imag)
    else:
        re = term(image.real, cval.real, weights.real)
        im = term(image.imag, cval.imag, weights.real)
        if arrays.is_complex(weights.dtype):
            re -= term(image.imag, cval.imag, weights.imag)
            im += term(image.real, cval.real, weights.imag)
    result = arrays.empty(re, tuple(re.shape), dtype)
    result.real[...], result.imag[...] = re, im
    return result


def slide(
    image: Any,
    taps: Filter,
    dtype: str,
    method: str,
    out: Any = None,
    *,
    offset: float = 0.0,
    margin: float | None = None,
) -> Any:
    """One native call. `offset` is added to each sum, and a `margin` asks for C's cast."""
    weights, axes, origins, mode, cval, extent, flipped = taps
    name = "convolve" if flipped else "correlate"
    coded = describe_filter(name, mode, cval, origins, extent, axes, method)
    settings = weights, coded, flipped, offset, margin, dtypes.CODES[dtype], out
    return replay.call(_core.correlate_as_peer, image, *settings)
