"""map and stencil, which run the caller's own formula."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from hotloop import _core
from hotloop._formulas.graph import Describe, Formula, Shape, describe_array
from hotloop._formulas.tracing import Traced, trace_map, trace_stencil
from hotloop._formulas.values import NUMBERS
from hotloop._ops import COMMON_FIELDS
from hotloop._ops.filters import BORDER_FIELDS, describe_shared, for_axes
from hotloop._runtime import docstrings
from hotloop._runtime.explaining import explainable
from hotloop._runtime.tracing import uncompiled

__all__ = ["map", "stencil"]

_MOST_WINDOW_PIXELS = 4096


@explainable
def map(function: Callable[..., Any], *arrays: Any, out: Any = None, device: object = None) -> Any:
    """Computes `function(*arrays)` in one pass, with no temporary arrays.

    function: NumPy code that computes each element, or each pixel from its channels on the last
        axis. It is called once, with symbols in place of the arrays, and may return a tuple.
    arrays: Arrays that broadcast, and numbers.
    returns: An array of the inputs' kind, in the dtype that NumPy would give, or a tuple of them.

    >>> hl.map(lambda a, b: np.clip(a + 0.5 * b, 0, 1), [0.25, 0.75], [1.0, 1.0]).tolist()
    [0.75, 1.0]
    """
    operands = [
        it
        if type(it) in NUMBERS or isinstance(it, np.generic)
        else _core.adopt(it, "map", f"array {place}")
        for place, it in enumerate(arrays)
    ]
    traced = uncompiled(trace_map)(function, operands)
    return traced.packed(_core.map(traced.formula, _one_out(out, traced, "map"), device))


@explainable
def stencil(
    function: Callable[[Any], Any],
    image: Any,
    size: int | Sequence[int],
    *,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int | Sequence[int] = 0,
    axes: int | Sequence[int] | None = None,
    out: Any = None,
    device: object = None,
) -> Any:
    """Computes a function of the window round each pixel, as `scipy.ndimage.generic_filter` does.

    function: NumPy code that takes the window, and returns a number, a row of channels or a tuple
        of those. It is called once, with a symbol in the window's shape.
    image: An array. Its windows are float32 if that holds its dtype, and otherwise float64.
    size: The length of the window, for all of `axes` or for each.
    axes: Those that the window lies along, unless that is all of them: (0, 1) for H x W x C, or
        (-2, -1) for a batch. An image of more than two must name them.
    returns: An array of the image's kind and shape, in the dtype that the function gives, or a
        tuple of them.

    >>> hl.stencil(lambda w: w.max() - w.min(), [1, 1, 4, 1, 1], 3).tolist()
    [0.0, 3.0, 3.0, 3.0, 0.0]
    """
    pixels = _core.adopt(image, "stencil", "image")
    job, traced = uncompiled(Stencil.traced)(function, pixels, size, mode, cval, origin, axes)
    return traced.packed(job.run(pixels, _one_out(out, traced, "stencil"), device))


class Stencil(NamedTuple):
    """All of a call but its arrays, as the binding takes it."""

    formula: Formula
    window: Shape
    origin: Any
    shared: Any

    @staticmethod
    def traced(
        function: Any,
        image: Any,
        size: Any,
        mode: str,
        cval: float,
        origin: Any,
        axes: Any,
        describe: Describe = describe_array,
    ) -> tuple["Stencil", Traced]:
        name = "stencil"
        shape, code = describe(image, name, "image")
        shared = describe_shared(name, mode, cval, "auto", axes, "propagate", None)
        window = _window_of(size, len(shared[3]) or len(shape))
        traced = trace_stencil(function, window, code, describe)
        return Stencil(traced.formula, window, for_axes(origin, name, "origin"), shared), traced

    def run(self, image: Any, out: Any = None, device: object = None) -> Any:
        window = list(self.window)
        return _core.stencil(image, self.formula, window, self.origin, self.shared, out, device)


docstrings.complete(__name__, COMMON_FIELDS + BORDER_FIELDS)


def _window_of(size: Any, count: int) -> Shape:
    """Its shape, on `count` axes."""
    lengths = for_axes(size, "stencil", "size")
    window = (lengths,) * count if isinstance(lengths, int) else tuple(lengths)
    if len(window) != count:
        raise ValueError(f"stencil: size has {len(window)} values, for {count} axes")
    if count == 0:
        raise ValueError("stencil: image has no axes")
    if min(window) < 1 or math.prod(window) > _MOST_WINDOW_PIXELS:
        raise ValueError(
            f"stencil: the window is {window}, but must have from 1 to {_MOST_WINDOW_PIXELS} pixels"
        )
    return window


def _one_out(out: Any, traced: Traced, name: str) -> Any:
    if out is not None and traced.is_tuple:
        raise TypeError(f"{name}: out takes one result, but the formula returns a tuple")
    return out
