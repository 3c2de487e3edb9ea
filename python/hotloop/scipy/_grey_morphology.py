"""scipy.ndimage's grey morphology, with flat structuring elements."""

from typing import Any

import numpy as np

import hotloop as hl
from hotloop._compat import arrays
from hotloop._compat.ranks import MAXIMUM, MINIMUM
from hotloop._compat.replay import replayed
from hotloop.scipy import _arguments as read
from hotloop.scipy._arguments import Axes, Integers, Modes
from hotloop.scipy._ranks import filtered, take_real, window_of


@replayed
def grey_erosion(
    input: Any,
    size: Integers | None = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    origin: Integers = 0,
    *,
    axes: Axes = None,
) -> Any:
    """Takes the least value under the structuring element.

    >>> ndimage.grey_erosion([5, 5, 1, 5, 5], size=3)
    array([5, 1, 1, 1, 5])
    """
    it = _Element(input, size, footprint, structure, mode, cval, origin, axes)
    return it.erode(it.image, output)


@replayed
def grey_dilation(
    input: Any,
    size: Integers | None = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    origin: Integers = 0,
    *,
    axes: Axes = None,
) -> Any:
    """Takes the greatest value under the flipped structuring element.

    >>> ndimage.grey_dilation([0, 0, 7, 0, 0], size=3)
    array([0, 7, 7, 7, 0])
    """
    it = _Element(input, size, footprint, structure, mode, cval, origin, axes)
    return it.dilate(it.image, output)


@replayed
def grey_opening(
    input: Any,
    size: Integers | None = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    origin: Integers = 0,
    *,
    axes: Axes = None,
) -> Any:
    """Erodes and then dilates, which removes peaks that are narrower than the element.

    >>> ndimage.grey_opening([1, 1, 9, 1, 1], size=3)
    array([1, 1, 1, 1, 1])
    """
    it = _Element(input, size, footprint, structure, mode, cval, origin, axes)
    return it.dilate(it.erode(it.image), output)


@replayed
def grey_closing(
    input: Any,
    size: Integers | None = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    origin: Integers = 0,
    *,
    axes: Axes = None,
) -> Any:
    """Dilates and then erodes, which fills pits that are narrower than the element.

    >>> ndimage.grey_closing([9, 9, 1, 9, 9], size=3)
    array([9, 9, 9, 9, 9])
    """
    it = _Element(input, size, footprint, structure, mode, cval, origin, axes)
    return it.erode(it.dilate(it.image), output)


def white_tophat(
    input: Any,
    size: Integers | None = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    origin: Integers = 0,
    *,
    axes: Axes = None,
) -> Any:
    """Subtracts the opening from the input, which leaves its narrow peaks.

    >>> ndimage.white_tophat([1, 1, 9, 1, 1], size=3)
    array([0, 0, 8, 0, 0])
    """
    it = _Element(input, size, footprint, structure, mode, cval, origin, axes)
    return it.difference(it.image, it.dilate(it.erode(it.image), it.dtype_of(output)), output)


def black_tophat(
    input: Any,
    size: Integers | None = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    origin: Integers = 0,
    *,
    axes: Axes = None,
) -> Any:
    """Subtracts the input from its closing, which leaves its narrow pits.

    >>> ndimage.black_tophat([9, 9, 1, 9, 9], size=3)
    array([0, 0, 8, 0, 0])
    """
    it = _Element(input, size, footprint, structure, mode, cval, origin, axes)
    return it.difference(it.erode(it.dilate(it.image), it.dtype_of(output)), it.image, output)


def morphological_gradient(
    input: Any,
    size: Integers | None = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    origin: Integers = 0,
    *,
    axes: Axes = None,
) -> Any:
    """Subtracts the erosion from the dilation.

    >>> ndimage.morphological_gradient([0, 0, 0, 5, 5], size=3)
    array([0, 0, 5, 5, 0])
    """
    it = _Element(input, size, footprint, structure, mode, cval, origin, axes)
    return it.gradient(output)


class _Element:
    """A call's image, structuring element and border."""

    def __init__(
        self,
        input: Any,
        size: Any,
        footprint: Any,
        structure: Any,
        mode: Modes,
        cval: float,
        origin: Any,
        axes: Axes,
    ) -> None:
        if size is None and footprint is None and structure is None:
            raise ValueError("give size, footprint or structure")
        if structure is not None:
            heights = arrays.to_numpy(arrays.take(structure, "structure"))
            footprint = np.ones(heights.shape, bool) if footprint is None else footprint
            if heights.any() or heights.shape != np.shape(footprint):
                raise NotImplementedError("structure is not flat, and hotloop's elements are")
            size = None
        self.image, self.mode, self.cval = take_real(input), mode, cval
        self.window = window_of(self.image, size, footprint, origin, axes, is_extreme=True)
        if list(named := read.axes(axes, self.image.ndim)) != sorted(named) and (
            self.window.footprint is not None or structure is not None
        ):
            raise NotImplementedError("axes is out of order, which hotloop takes only for a box")

    def erode(self, image: Any, output: Any = None) -> Any:
        return filtered(image, MINIMUM, self.window, self.mode, self.cval, output)

    def dilate(self, image: Any, output: Any = None) -> Any:
        return filtered(image, MAXIMUM, self.window.flipped(), self.mode, self.cval, output)

    def dtype_of(self, output: Any) -> Any:
        return None if output is None else np.dtype(read.output(output, self.image)[0])

    def gradient(self, output: Any) -> Any:
        if arrays.name_of(self.image.dtype) == "bool" and not arrays.is_array(output):
            raise TypeError("input is bool, which cannot be subtracted")
        output = output if arrays.is_array(output) else None  # SciPy takes no dtype here
        return self.difference(
            self.dilate(self.image), self.erode(self.image, self.dtype_of(output)), output
        )

    def difference(self, first: Any, second: Any, output: Any) -> Any:
        """Integers wrap."""
        dtype, out = (None, None) if output is None else read.output(output, self.image)
        if arrays.name_of(first.dtype) == arrays.name_of(second.dtype) == "bool":
            result = arrays.editable(first) ^ arrays.editable(second)
        else:
            result = hl.subtract(first, second)
        if dtype is not None and not np.can_cast(arrays.name_of(result.dtype), dtype, "same_kind"):
            raise TypeError(f"output is {dtype}, which cannot hold a difference of {result.dtype}")
        return arrays.deliver(arrays.cast(result, dtype) if dtype else result, self.image, out)
