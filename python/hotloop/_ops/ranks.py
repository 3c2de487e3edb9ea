"""median_filter, percentile_filter, minimum_filter and maximum_filter."""

from collections.abc import Sequence
from typing import Any

from hotloop import _core
from hotloop._ops import COMMON_FIELDS
from hotloop._ops.filters import BORDER_FIELDS, describe_shared, for_axes, masked_as_nan
from hotloop._runtime import docstrings
from hotloop._runtime.explaining import explainable
from hotloop._runtime.settings import real_number

__all__ = ["maximum_filter", "median_filter", "minimum_filter", "percentile_filter"]

_FIELDS = """
    size: The length of a box round each pixel, for all of `axes` or for each.
    footprint: In place of `size`, an array with an axis for each of `axes`, which is not 0 at the
        pixels that count.
    axes: Those to filter along, unless that is all of them: (0, 1) for H x W x C, or (-2, -1) for a
        batch. With `size`, an image of more than two must name them.
    nan_policy: With "propagate", an output that reads a missing pixel is missing. With "omit", the
        valid pixels are ranked.
    returns: An array of the image's kind, shape and dtype.
"""
_Integers = int | Sequence[int]


@explainable
def median_filter(
    image: Any,
    size: _Integers | None = None,
    *,
    footprint: Any = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: _Integers = 0,
    axes: _Integers | None = None,
    nan_policy: str = "propagate",
    nodata: float | None = None,
    out: Any = None,
    device: object = None,
) -> Any:
    """Takes the median round each pixel, as `scipy.ndimage.median_filter` does.

    Of an even number of pixels, that is the higher of the middle two.

    >>> hl.median_filter([1, 1, 90, 2, 2], 3).tolist()
    [1, 1, 2, 2, 2]
    """
    return _rank("median_filter", percentile=50.0, **locals())


@explainable
def percentile_filter(
    image: Any,
    percentile: float,
    size: _Integers | None = None,
    *,
    footprint: Any = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: _Integers = 0,
    axes: _Integers | None = None,
    nan_policy: str = "propagate",
    nodata: float | None = None,
    out: Any = None,
    device: object = None,
) -> Any:
    """Takes a percentile round each pixel, as `scipy.ndimage.percentile_filter` does.

    percentile: From 0 to 100. Of n sorted pixels, the result is number n * percentile / 100,
        rounded down, or the last. A negative percentile has 100 added.

    >>> hl.percentile_filter([5, 1, 4, 2, 3], 20, 5, mode="wrap").tolist()
    [2, 2, 2, 2, 2]
    """
    percentile = real_number(percentile, "percentile_filter", "percentile")
    return _rank("percentile_filter", **locals())


@explainable
def minimum_filter(
    image: Any,
    size: _Integers | None = None,
    *,
    footprint: Any = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: _Integers = 0,
    axes: _Integers | None = None,
    nan_policy: str = "propagate",
    nodata: float | None = None,
    out: Any = None,
    device: object = None,
) -> Any:
    """Takes the least value round each pixel, as `scipy.ndimage.minimum_filter` does.

    >>> hl.minimum_filter([5, 5, 1, 5, 5], 3).tolist()
    [5, 1, 1, 1, 5]
    """
    return _rank("minimum_filter", percentile=0.0, **locals())


@explainable
def maximum_filter(
    image: Any,
    size: _Integers | None = None,
    *,
    footprint: Any = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: _Integers = 0,
    axes: _Integers | None = None,
    nan_policy: str = "propagate",
    nodata: float | None = None,
    out: Any = None,
    device: object = None,
) -> Any:
    """Takes the greatest value round each pixel, as `scipy.ndimage.maximum_filter` does.

    >>> hl.maximum_filter([0, 0, 7, 0, 0], footprint=[1, 0, 1]).tolist()
    [0, 7, 0, 7, 0]
    """
    return _rank("maximum_filter", percentile=100.0, **locals())


docstrings.complete(__name__, COMMON_FIELDS + BORDER_FIELDS + _FIELDS)


def _rank(
    name: str,
    image: Any,
    percentile: float,
    size: Any,
    footprint: Any,
    mode: str,
    cval: float,
    origin: Any,
    axes: Any,
    nan_policy: str,
    nodata: float | None,
    out: Any,
    device: object,
) -> Any:
    if (size is None) == (footprint is None):
        raise TypeError(f"{name}: give size or footprint{'' if size is None else ', but not both'}")
    return _core.rank_filter(
        masked_as_nan(image, name) if nan_policy == "omit" else image,
        name,
        percentile,
        1 if size is None else for_axes(size, name, "size"),
        footprint,
        for_axes(origin, name, "origin"),
        describe_shared(name, mode, cval, "auto", axes, nan_policy, nodata),
        device,
        out,
    )
