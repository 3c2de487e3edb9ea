"""OpenCV's depths and error, and its rule for a result's shape."""

from typing import Any

from hotloop._compat import arrays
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


class error(Exception):
    """An argument that OpenCV refuses too."""

    __module__ = "hotloop.cv2"


def shaped_for(image: Any, dst: Any, dtype: str) -> tuple[Any, Any]:
    """`image` in the shape of its result, and `dst` if that can take the result, else None.

    As in OpenCV, a result has no single channel, and a dst that does not fit is left alone.
    """
    dst = None if dst is None else arrays.take(dst, "dst")
    dst_shape = tuple(dst.shape) if dst is not None and arrays.name_of(dst.dtype) == dtype else None
    if image.shape[2:] == (1,) and dst_shape != tuple(image.shape):
        image = arrays.editable(image)[..., 0]
    return image, dst if dst_shape == tuple(image.shape) else None
