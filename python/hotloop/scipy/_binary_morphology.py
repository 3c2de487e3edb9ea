"""scipy.ndimage's binary morphology."""

import operator
from typing import Any

import numpy as np

from hotloop._compat import arrays, ranks
from hotloop._compat.ranks import MAXIMUM, MINIMUM
from hotloop.scipy import _arguments as read
from hotloop.scipy._arguments import Axes, Integers
from hotloop.scipy._ranks import take_real, with_footprint

# Each iteration filters the whole array. SciPy follows only the elements that change.
_MOST_ITERATIONS = 256


def binary_erosion(
    input: Any,
    structure: Any = None,
    iterations: int = 1,
    mask: Any = None,
    output: Any = None,
    border_value: int = 0,
    origin: Integers = 0,
    brute_force: bool = False,
    *,
    axes: Axes = None,
) -> Any:
    """Keeps the elements where all under the structuring element are true.

    structure: The structuring element. By default it is the nearest neighbours along each axis.
    output: An array for the result.
    returns: A bool array of the input's shape.

    >>> ndimage.binary_erosion([0, 1, 1, 1, 0]).astype(int)
    array([0, 0, 1, 0, 0])
    """
    return _apply([MINIMUM], input, structure, iterations, mask, output, border_value, origin, axes)


def binary_dilation(
    input: Any,
    structure: Any = None,
    iterations: int = 1,
    mask: Any = None,
    output: Any = None,
    border_value: int = 0,
    origin: Integers = 0,
    brute_force: bool = False,
    *,
    axes: Axes = None,
) -> Any:
    """Sets the elements where any under the flipped structuring element is true.

    structure: The structuring element. By default it is the nearest neighbours along each axis.
    output: An array for the result.
    returns: A bool array of the input's shape.

    >>> ndimage.binary_dilation([0, 0, 1, 0, 0]).astype(int)
    array([0, 1, 1, 1, 0])
    """
    return _apply([MAXIMUM], input, structure, iterations, mask, output, border_value, origin, axes)


def binary_opening(
    input: Any,
    structure: Any = None,
    iterations: int = 1,
    output: Any = None,
    origin: Integers = 0,
    mask: Any = None,
    border_value: int = 0,
    brute_force: bool = False,
    *,
    axes: Axes = None,
) -> Any:
    """Erodes and then dilates, which removes specks.

    structure: The structuring element. By default it is the nearest neighbours along each axis.
    output: An array for the result.
    returns: A bool array of the input's shape.

    >>> ndimage.binary_opening([1, 0, 1, 1, 1]).astype(int)
    array([0, 0, 1, 1, 1])
    """
    return _apply(
        [MINIMUM, MAXIMUM], input, structure, iterations, mask, output, border_value, origin, axes
    )


def binary_closing(
    input: Any,
    structure: Any = None,
    iterations: int = 1,
    output: Any = None,
    origin: Integers = 0,
    mask: Any = None,
    border_value: int = 0,
    brute_force: bool = False,
    *,
    axes: Axes = None,
) -> Any:
    """Dilates and then erodes, which fills small holes.

    structure: The structuring element. By default it is the nearest neighbours along each axis.
    output: An array for the result.
    returns: A bool array of the input's shape.

    >>> ndimage.binary_closing([0, 1, 0, 1, 0]).astype(int)
    array([0, 1, 1, 1, 0])
    """
    return _apply(
        [MAXIMUM, MINIMUM], input, structure, iterations, mask, output, border_value, origin, axes
    )


def _truth(x: Any) -> Any:
    return x if arrays.name_of(x.dtype) == "bool" else arrays.editable(x) != 0


def _window(image: Any, structure: Any, origin: Any, axes: Axes) -> ranks.Window:
    indices = read.axes(axes, image.ndim)
    if structure is None:
        structure = np.abs(np.indices([3] * len(indices)) - 1).sum(axis=0) <= 1
    footprint = ranks.footprint_of(structure, "structure")
    origins = list(map(operator.index, read.per_axis(origin, len(indices), "origin")))
    window = with_footprint(image, footprint, origins, indices)
    places = zip(window.origins, window.sizes, strict=True)
    if not footprint.any() or not all(0 <= size // 2 + it < size for it, size in places):
        raise NotImplementedError("structure holds only zeros, or origin lies outside it")
    if indices != sorted(indices):
        raise NotImplementedError("axes is out of order")
    return window._replace(footprint=None) if footprint.all() else window


def _apply(
    steps: list[float],
    input: Any,
    structure: Any,
    iterations: int,
    mask: Any,
    output: Any,
    border_value: int,
    origin: Any,
    axes: Axes,
) -> Any:
    count, image = operator.index(iterations), take_real(input)
    window, border = (
        _window(image, structure, origin, axes),
        float(bool(operator.index(border_value))),
    )
    if not 1 <= count <= _MOST_ITERATIONS:
        raise NotImplementedError(
            f"iterations is {count}, but hotloop makes from 1 to {_MOST_ITERATIONS}"
        )
    result = _truth(image)
    if mask is not None:
        result, mask = arrays.editable(result), arrays.take(mask, "mask")
        if tuple(mask.shape) != tuple(image.shape):
            raise RuntimeError(f"mask has shape {mask.shape}, but input has {image.shape}")
        mask = arrays.like(_truth(mask), result)
    if arrays.is_array(output) and arrays.is_complex(output.dtype):
        raise TypeError("output is complex")
    out = read.output(output, result)[1] if arrays.is_array(output) else None
    for step in steps:
        own = window if step == MINIMUM else window.flipped()
        for _ in range(count):
            changed = ranks.apply(result, step, own, "constant", border, None)
            result = changed if mask is None else result ^ (mask & (result ^ changed))
    return arrays.deliver(result, image, out)
