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
from hotloop._ops import COMMON_FIELDS
from hotloop._runtime import docstrings, settings
from hotloop._runtime.explaining import explainable

__all__ = ["add", "blend", "composite", "read", "write"]

_ALPHA_RULES = {"add": 0, "opaque": 1, "first": 2}
_FARTHEST = 2**62  # any offset beyond it misses the bottom image just the same
_FIELDS = """
    a, b, top, bottom: Images, H x W or H x W x C, of uint8, uint16, or float32 in [0, 1].
    returns: An image with the more channels and the wider dtype of the two, rounded and saturated.
"""


@explainable
def add(a: Any, b: Any, *, alpha: str = "add", out: Any = None, device: object = None) -> Any:
    """Adds two images of one size.

    alpha: "add" adds alpha like any channel, "opaque" makes it full, and "first" keeps `a`'s.

    >>> hl.image.add(np.uint8([[10, 200]]), np.uint8([[5, 100]])).tolist()
    [[15, 255]]
    """
    rule = settings.choice(alpha, _ALPHA_RULES, "image.add", "alpha")
    return _core.image_add(a, b, rule, out, device)


@explainable
def blend(a: Any, b: Any, t: float, *, out: Any = None, device: object = None) -> Any:
    """Computes `(1 - t) * a + t * b` in every channel of two images of one size.

    t: The share of `b`. A value outside [0, 1] extrapolates.

    >>> hl.image.blend(np.uint8([[0, 100]]), np.uint8([[200, 200]]), 0.25).tolist()
    [[50, 125]]
    """
    if not isinstance(t, numbers.Real):
        raise TypeError(f"image.blend: t must be a number, not a {type(t).__name__}")
    return _core.image_blend(a, b, float(t), out, device)


@explainable
def composite(
    top: Any,
    bottom: Any,
    *,
    offset: tuple[int, int] = (0, 0),
    out: Any = None,
    device: object = None,
) -> Any:
    """Lays `top` over `bottom`, with straight alpha. The result has `bottom`'s size.

    offset: The (row, column) of `top`'s first pixel, which may be negative.

    >>> hl.image.composite(np.uint8([[9]]), np.uint8([[1, 2]]), offset=(0, 1)).tolist()
    [[1, 9]]
    """
    try:
        row, column = (max(-_FARTHEST, min(operator.index(it), _FARTHEST)) for it in offset)
    except (TypeError, ValueError):
        raise TypeError(
            f"image.composite: offset must be two integers, (row, column), but is {offset!r}"
        ) from None
    return _core.image_composite(top, bottom, row, column, out, device)


docstrings.complete(__name__, COMMON_FIELDS + _FIELDS)
