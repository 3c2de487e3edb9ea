"""Image arithmetic and files.

An image is H x W, or H x W x C in grey, grey and alpha, RGB or RGBA order. Its dtype is uint8,
uint16, or float32 in [0, 1]. Images that differ are widened: grey to colour, opaque to alpha,
8 bits to 16 to float.
"""

import numbers
import operator
from typing import Any

from hotloop import _core
from hotloop._io.images import read, write
from hotloop._runtime import calls
from hotloop._runtime.operands import adopt

__all__ = ["add", "blend", "composite", "read", "write"]

_ALPHA_RULES = {"add": 0, "opaque": 1, "first": 2}
_FARTHEST = 2**62  # any offset beyond it misses the bottom image just the same
# The short cut, the full call, and the names of the two images.
_FUNCTIONS = {
    "image.add": (_core.image_add_directly, _core.image_add, ("a", "b")),
    "image.blend": (_core.image_blend_directly, _core.image_blend, ("a", "b")),
    "image.composite": (_core.image_composite_directly, _core.image_composite, ("top", "bottom")),
}


def add(a: Any, b: Any, *, alpha: str = "add", out: Any = None, device: object = None) -> Any:
    """The saturating sum of two images of one size.

    `alpha` is "add" (like any channel), "opaque", or "first" (`a`'s).
    """
    rule = calls.choice(alpha, _ALPHA_RULES, "image.add", "alpha")
    return _run("image.add", a, b, out, device, rule)


def blend(a: Any, b: Any, t: float, *, out: Any = None, device: object = None) -> Any:
    """`(1 - t) * a + t * b` in every channel of two images of one size, rounded and saturated."""
    if not isinstance(t, numbers.Real):
        raise TypeError(f"image.blend: t must be a number, not a {type(t).__name__}")
    return _run("image.blend", a, b, out, device, float(t))


def composite(
    top: Any,
    bottom: Any,
    *,
    offset: tuple[int, int] = (0, 0),
    out: Any = None,
    device: object = None,
) -> Any:
    """`top` over `bottom`, with straight alpha. The result has `bottom`'s size.

    `offset` is the (row, column) of `top`'s first pixel, and may be negative.
    """
    try:
        row, column = (max(-_FARTHEST, min(operator.index(it), _FARTHEST)) for it in offset)
    except (TypeError, ValueError):
        raise TypeError(
            f"image.composite: offset must be two integers, (row, column), but is {offset!r}"
        ) from None
    return _run("image.composite", top, bottom, out, device, row, column)


calls.explainable(add, blend, composite)


def _run(name: str, a: Any, b: Any, out: Any, device: object, *settings: float) -> Any:
    directly, function, labels = _FUNCTIONS[name]
    if (result := directly(a, b, out, device, *settings)) is not None:
        return result
    first, second = adopt(a, name, labels[0]), adopt(b, name, labels[1])
    return calls.run(name, function, first, second, settings, out=out, device=device)
