"""OpenCV's depths and error, how it reads arguments, and its rule for a result's shape."""

import operator
from collections.abc import Sequence
from typing import Any

from hotloop._compat import arrays, peers
from hotloop.cv2 import _constants as cv

DEPTHS = {
    cv.CV_8U: "uint8",
    cv.CV_8S: "int8",
    cv.CV_16U: "uint16",
    cv.CV_16S: "int16",
    cv.CV_32S: "int32",
    cv.CV_32F: "float32",
    cv.CV_64F: "float64",
    cv.CV_16F: "float16",
}
_MODES = {
    cv.BORDER_CONSTANT: "constant",
    cv.BORDER_REPLICATE: "nearest",
    cv.BORDER_REFLECT: "reflect",
    cv.BORDER_WRAP: "wrap",
    cv.BORDER_REFLECT_101: "mirror",
}
FILTERED_DEPTHS = {
    depth: DEPTHS[depth] for depth in (cv.CV_8U, cv.CV_16U, cv.CV_16S, cv.CV_32F, cv.CV_64F)
}
Pair = Sequence[int] | None

# A script catches this from OpenCV's own functions too.
error: type[Exception] = getattr(peers.installed("cv2"), "error", None) or type(
    "error", (Exception,), {"__module__": "hotloop.cv2", "__doc__": "An argument is refused."}
)


def read_image(src: Any) -> Any:
    image = arrays.take(src, "src")
    if arrays.name_of(image.dtype) not in FILTERED_DEPTHS.values():
        raise error(f"src is {image.dtype}; use one of {', '.join(FILTERED_DEPTHS.values())}")
    if not 1 <= image.ndim <= 3 or 0 in image.shape:
        raise error(f"src must be H x W or H x W x C and not empty, but has shape {image.shape}")
    return image


def read_pair(value: Pair, name: str, default: int) -> tuple[int, int]:
    try:
        x, y = (default, default) if value is None else map(operator.index, value)
    except (TypeError, ValueError):
        raise error(f"{name} must be two integers, but is {value!r}") from None
    return x, y


def read_mode(border: int | None) -> str:
    mode = _MODES.get(cv.BORDER_DEFAULT if border is None else border & ~cv.BORDER_ISOLATED)
    if mode is None:
        raise error(f"borderType is {border}; use one of this module's BORDER_ constants")
    return mode


def shaped_for(image: Any, dst: Any, dtype: str, as_matrix: bool = False) -> tuple[Any, Any]:
    """`image` in the shape of its result, and `dst` if that can take the result, else None.

    As in OpenCV, a result has no single channel, and a dst that does not fit is left alone.
    """
    image = arrays.editable(image)[None] if as_matrix and image.ndim == 1 else image
    dst = None if dst is None else arrays.take(dst, "dst")
    dst_shape = tuple(dst.shape) if dst is not None and arrays.name_of(dst.dtype) == dtype else None
    if image.shape[2:] == (1,) and dst_shape != tuple(image.shape):
        image = arrays.editable(image)[..., 0]
    return image, dst if dst_shape == tuple(image.shape) else None
