"""Drop-ins for OpenCV's filters, morphology and arithmetic. See docs/drop-ins.md."""

# ruff: noqa: F403, F405
from hotloop._compat import peers
from hotloop._runtime import docstrings
from hotloop.cv2._arithmetic import absdiff, add, addWeighted, subtract
from hotloop.cv2._common import error
from hotloop.cv2._constants import *
from hotloop.cv2._filters import GaussianBlur, filter2D, sepFilter2D
from hotloop.cv2._morphology import dilate, erode, medianBlur, morphologyEx
from hotloop.cv2._stencils import Laplacian, Scharr, Sobel, blur, boxFilter

__all__ = ["GaussianBlur", "filter2D", "sepFilter2D"]
__all__ += ["FILTER_SCHARR", "Laplacian", "Scharr", "Sobel", "blur", "boxFilter"]
__all__ += ["dilate", "erode", "medianBlur", "morphologyEx"]
__all__ += ["MORPH_BLACKHAT", "MORPH_CLOSE", "MORPH_DILATE", "MORPH_ERODE", "MORPH_GRADIENT"]
__all__ += ["MORPH_HITMISS", "MORPH_OPEN", "MORPH_TOPHAT"]
__all__ += ["absdiff", "add", "addWeighted", "error", "subtract"]
__all__ += ["BORDER_CONSTANT", "BORDER_ISOLATED", "BORDER_REFLECT", "BORDER_REPLICATE"]
__all__ += ["BORDER_DEFAULT", "BORDER_REFLECT101", "BORDER_REFLECT_101", "BORDER_WRAP"]
__all__ += ["CV_8S", "CV_8U", "CV_16F", "CV_16S", "CV_16U", "CV_32F", "CV_32S", "CV_64F"]
__all__ += ["ALGO_HINT_ACCURATE", "ALGO_HINT_APPROX", "ALGO_HINT_DEFAULT"]

_SHARED_DOCS = """
    src: An H x W or H x W x C image of uint8, uint16, int16, float32 or float64.
    src1, src2: Two arrays of one shape. Either may be a number, or a tuple with one per channel.
    dst: An array for the result. It is used only if it has the result's shape and dtype.
    ddepth, dtype: The result's depth, such as `CV_32F`. With -1 it is that of the first image.
    kernel, kernelX, kernelY: The filter's weights, which are not flipped.
    anchor: The (x, y) of the weight that lies over each output. (-1, -1) is the centre.
    dx, dy: The order of the derivative along the rows, and along the columns.
    scale: A factor for the weights.
    delta, gamma: A number that is added to each sum.
    borderType: How the image continues past its edges, as one of the `BORDER_` constants.
    borderValue: The value past the edges under `BORDER_CONSTANT`. By default they have no effect.
    iterations: How many times each erosion or dilation is repeated.
    mask: An H x W array of bytes. Where it is 0, `dst` keeps its values, or a new result is 0.
    alpha: The weight of `src1`.
    beta: The weight of `src2`.
    returns: An array of the image's shape. Integer results are rounded and saturate.
"""
docstrings.complete(__name__, _SHARED_DOCS, "from hotloop import cv2")
peers.complete(__name__, (error,))
