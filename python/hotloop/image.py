"""Image arithmetic and files.

An image is H x W, or H x W x C in grey, grey and alpha, RGB or RGBA order. Its dtype is uint8,
uint16, or float32 in [0, 1]. Images that differ are widened: grey to colour, opaque to alpha,
8 bits to 16 to float.
"""

import numbers
import operator
from typing import Any

from hotloop import _call, _core
from hotloop._image_files import read, write
from hotloop._operands import adopt

__all__ = ["add", "blend", "composite", "read", "write"]

_ALPHA_RULES = {"add": 0, "opaque": 1, "first": 2}
_FARTHEST = 2**62  # any offset beyond it misses the bottom image just the same


def add(a: Any, b: Any, *, alpha: str = "add", out: Any = None, device: object = None) -> Any:
    """The saturating sum of two images of one size.

    `alpha` is "add" (like any channel), "opaque", or "first" (`a`'s).
    """
    name = "image.add"
    rule = _call.choice(alpha, _ALPHA_RULES, name, "alpha")
    if (result := _core.image_add_directly(a, b, out, device, rule)) is not None:
        return result
    first, second = adopt(a, name, "a"), adopt(b, name, "b")
    return _call.run(name, _core.image_add, first, second, (rule,), out=out, device=device)


def blend(a: Any, b: Any, t: float, *, out: Any = None, device: object = None) -> Any:
    """`(1 - t) * a + t * b` in every channel of two images of one size, rounded and saturated."""
    name = "image.blend"
    if not isinstance(t, numbers.Real):
        raise TypeError(f"{name}: t must be a number, not a {type(t).__name__}")
    if (result := _core.image_blend_directly(a, b, out, device, float(t))) is not None:
        return result
    first, second = adopt(a, name, "a"), adopt(b, name, "b")
    return _call.run(name, _core.image_blend, first, second, (float(t),), out=out, device=device)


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
    name = "image.composite"
    try:
        row, column = (max(-_FARTHEST, min(operator.index(it), _FARTHEST)) for it in offset)
    except (TypeError, ValueError):
        raise TypeError(
            f"{name}: offset must be two integers, (row, column), but is {offset!r}"
        ) from None
    if (
        result := _core.image_composite_directly(top, bottom, out, device, row, column)
    ) is not None:
        return result
    first, second = adopt(top, name, "top"), adopt(bottom, name, "bottom")
    settings = (row, column)
    return _call.run(name, _core.image_composite, first, second, settings, out=out, device=device)


_call.explainable(add, blend, composite)
