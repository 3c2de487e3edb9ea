"""JPEG, by Pillow. Its plug-in is used directly, as `Image.open` has a global pixel limit."""

import io
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from hotloop._image_files.appearance import orientation_of, rgb_of_inks, upright
from hotloop._image_files.header import Header

SIGNATURES = (b"\xff\xd8\xff",)

_QUALITY = 95
_LONGEST_SIDE = 65_500  # libjpeg's limit
# Bytes a pixel: Pillow's own image, the copies on the way to NumPy, and CMYK's float planes.
_SCRATCH = {"L": 3, "RGB": 10, "CMYK": 20}


def header(file: BinaryIO, page: int) -> Header:
    from PIL.JpegImagePlugin import JpegImageFile

    image = JpegImageFile(file)
    scratch = _SCRATCH[image.mode] * image.height * image.width
    return Header(image.height, image.width, 1 if image.mode == "L" else 3, 1, 1, scratch)


def decode(file: BinaryIO, page: int) -> NDArray[Any]:
    from PIL.JpegImagePlugin import JpegImageFile

    image = JpegImageFile(file)
    image.load()
    pixels = np.array(image)
    if image.mode == "CMYK":
        pixels = rgb_of_inks(pixels, image.info.get("icc_profile"))
    return upright(pixels, orientation_of(image))


def encode(samples: NDArray[Any]) -> bytes:
    from PIL import Image

    if max(samples.shape) > _LONGEST_SIDE:
        raise ValueError(f"a JPEG's sides are limited to {_LONGEST_SIDE:,} pixels; use PNG or TIFF")
    encoded = io.BytesIO()
    Image.fromarray(samples).save(encoded, "JPEG", quality=_QUALITY)
    return encoded.getvalue()
