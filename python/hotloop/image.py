"""Image arithmetic and files.

An image is H x W, or H x W x C in grey, grey and alpha, RGB or RGBA order. Its dtype is uint8,
uint16, or float32 in [0, 1].
"""

from typing import Any

from hotloop import _call, _core
from hotloop._image_files import read, write
from hotloop._operands import adopt

__all__ = ["add", "read", "write"]

_ALPHA_RULES = {"add": 0, "opaque": 1, "first": 2}


def add(a: Any, b: Any, *, alpha: str = "add", out: Any = None, device: object = None) -> Any:
    """The saturating sum of two images of one size.

    Images that differ are widened: grey to colour, opaque to alpha, 8 bits to 16 to float.
    `alpha` is "add" (like any channel), "opaque", or "first" (`a`'s).
    """
    name = "image.add"
    rule = _call.choice(alpha, _ALPHA_RULES, name, "alpha")
    if (result := _core.image_add_directly(a, b, out, device, rule)) is not None:
        return result
    first, second = adopt(a, name, "a"), adopt(b, name, "b")
    return _call.run(name, _core.image_add, first, second, (rule,), out=out, device=device)


_call.explainable(add)
