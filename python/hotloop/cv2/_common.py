"""OpenCV's constants and error, and its rule for a result's shape."""

from typing import Any

from hotloop._compat import arrays

BORDER_CONSTANT = 0
BORDER_REPLICATE = 1
BORDER_REFLECT = 2
BORDER_WRAP = 3
BORDER_REFLECT_101 = BORDER_REFLECT101 = BORDER_DEFAULT = 4
BORDER_ISOLATED = 16  # changes nothing: an array's filter never sees what lies around it
CV_8U = 0
CV_8S = 1
CV_16U = 2
CV_16S = 3
CV_32S = 4
CV_32F = 5
CV_64F = 6
CV_16F = 7
ALGO_HINT_DEFAULT = 0
ALGO_HINT_ACCURATE = 1
ALGO_HINT_APPROX = 2

DEPTHS = {
    CV_8U: "uint8",
    CV_8S: "int8",
    CV_16U: "uint16",
    CV_16S: "int16",
    CV_32S: "int32",
    CV_32F: "float32",
    CV_64F: "float64",
    CV_16F: "float16",
}


class error(Exception):
    """An argument that OpenCV refuses too."""

    __module__ = "hotloop.cv2"


def shaped_for(image: Any, dst: Any, dtype: str) -> tuple[Any, Any]:
    """`image` in the shape of its result, and `dst` if that can take the result, else None.

    As in OpenCV, a result has no single channel, and a dst that does not fit is left alone.
    """
    dst = None if dst is None else arrays.take(dst, "dst")
    room = tuple(dst.shape) if dst is not None and arrays.name_of(dst.dtype) == dtype else None
    if image.shape[2:] == (1,) and room != tuple(image.shape):
        image = arrays.editable(image)[..., 0]
    return image, dst if room == tuple(image.shape) else None
