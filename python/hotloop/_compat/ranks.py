"""The native rank filter, as the drop-ins call it."""

import math
from typing import Any, NamedTuple

import numpy as np

from hotloop import _core
from hotloop._compat import arrays, replay
from hotloop._ops.filters import describe_shared
from hotloop._runtime import dtypes

MINIMUM, MEDIAN, MAXIMUM = 0.0, 50.0, 100.0
# The core's limits, except for the box of a minimum or maximum.
_MOST_AXES = 3
_MOST_TAPS = 2**24
_NAMES = {MINIMUM: "minimum_filter", MEDIAN: "median_filter", MAXIMUM: "maximum_filter"}


class Window(NamedTuple):
    """The pixels round an output: a box, or those of it where a NumPy footprint is true."""

    axes: tuple[int, ...]
    sizes: tuple[int, ...]
    origins: tuple[int, ...]
    footprint: Any = None

    @property
    def pixels(self) -> int:
        return math.prod(self.sizes) if self.footprint is None else int(self.footprint.sum())

    def flipped(self) -> "Window":
        origins = tuple(
            size % 2 - 1 - it for size, it in zip(self.sizes, self.origins, strict=True)
        )
        footprint = None if self.footprint is None else np.flip(self.footprint)
        return self._replace(origins=origins, footprint=footprint)


def footprint_of(value: Any, name: str) -> Any:
    return np.asarray(arrays.to_numpy(arrays.take(value, name)), bool)


def apply(image: Any, percentile: float, window: Window, mode: str, cval: float, out: Any) -> Any:
    """The filtered image, which is `out` only if a native call could write there."""
    if arrays.name_of(image.dtype) not in dtypes.CODES:
        raise NotImplementedError(f"the image has the dtype {image.dtype}, which hotloop lacks")
    if not window.axes:
        return arrays.copy(image, arrays.name_of(image.dtype))
    if window.footprint is not None or percentile not in (MINIMUM, MAXIMUM):
        long = sum(size > 1 for size in window.sizes)
        if long > _MOST_AXES or math.prod(window.sizes) > _MOST_TAPS:
            raise NotImplementedError(
                f"the footprint has shape {window.sizes}, but hotloop's may extend along "
                f"{_MOST_AXES} axes, and span {_MOST_TAPS:,} pixels"
            )
    if out is not None and arrays.name_of(out.dtype) != arrays.name_of(image.dtype):
        out = None
    name = _NAMES.get(percentile, "percentile_filter")
    shared = describe_shared(name, mode, cval, "auto", window.axes, "propagate", None)
    settings = name, percentile, window.sizes, window.footprint, window.origins, shared, None
    return replay.call(_core.rank_filter, image, *settings, arrays.native_out(out))
