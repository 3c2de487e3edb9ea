"""JPEG, by Pillow. Its plug-in is used directly, as `Image.open` has a global pixel limit."""

import io
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from hotloop._io.images import exif
from hotloop._io.images.appearance import rgb_of_cmyk, stretched, upright
from hotloop._io.images.pages import Bands, Header, Metadata, Page, squeezed

if TYPE_CHECKING:
    from PIL import Image

SIGNATURES = (b"\xff\xd8\xff",)

_LONGEST_SIDE = 65_500  # libjpeg's limit
_LONGEST_EXIF, _HIGHEST_DPI = 65_533, 65_535
_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
# Bytes per pixel: Pillow's own image, the copies on the way to NumPy, and CMYK's float planes.
_SCRATCH = {"L": 3, "RGB": 10, "CMYK": 20}


def _opened(file: BinaryIO) -> tuple["Image.Image", int]:
    """The image and its bits per sample. Pillow opens only 8, so it gets a patched header."""
    from PIL.JpegImagePlugin import JpegImageFile

    file.seek(2)
    while len(start := file.read(5)) == 5 and start[0] == 0xFF:
        if start[1] in _FRAME_MARKERS:
            if start[4] == 8:
                break
            place = file.tell() - 1
            file.seek(0)
            data = file.read()
            return JpegImageFile(io.BytesIO(data[:place] + b"\x08" + data[place + 1 :])), start[4]
        file.seek(-4 if start[1] == 0xFF else int.from_bytes(start[2:4], "big") - 3, io.SEEK_CUR)
    file.seek(0)
    return JpegImageFile(file), 8


def headers(file: BinaryIO, chosen: slice) -> tuple[int, list[Header]]:
    image, bits = _opened(file)
    dtype = np.dtype(np.uint16 if bits > 8 else np.uint8)
    bands = Bands.of_picture(1 if image.mode == "L" else 3)
    scratch = _SCRATCH[image.mode] * image.height * image.width * dtype.itemsize
    return 1, [Header(image.height, image.width, bands, dtype, scratch)][chosen]


def decode(file: BinaryIO, chosen: slice) -> list[NDArray[Any]]:
    image, bits = _opened(file)
    if bits == 8:
        image.load()
        pixels = np.array(image)
    else:
        pixels = _decode_deep(file, bits, image.mode)
    if image.mode == "CMYK":
        pixels = rgb_of_cmyk(pixels, image.info.get("icc_profile"))
    return [upright(pixels, exif.orientation_of(image))]


def _decode_deep(file: BinaryIO, bits: int, mode: str) -> NDArray[Any]:
    import imagecodecs

    file.seek(0)
    data = file.read()
    if data.rfind(b"\xff\xd9") < data.rfind(b"\xff\xda"):  # libjpeg would make up the rest
        raise ValueError("the file is truncated")
    pixels = stretched(imagecodecs.jpeg8_decode(data), bits)
    return ~pixels if mode == "CMYK" else pixels  # Adobe's inks are stored inverted


def metadata(file: BinaryIO, chosen: slice) -> list[Metadata]:
    image = _opened(file)[0]
    across, down = image.info.get("jfif_density", (0, 0))
    dpi = exif.dpi_of(across, down, image.info.get("jfif_unit", 0) + 1)
    found = Metadata(image.info.get("icc_profile"), exif.entries_of(image), dpi)
    return [exif.turned_upright(found, exif.orientation_of(image))]


def encode(pages: Sequence[Page], quality: int) -> bytes:
    from PIL import Image

    [page] = pages
    if max(page.pixels.shape) > _LONGEST_SIDE:
        raise ValueError(f"a JPEG's sides are limited to {_LONGEST_SIDE:,} pixels; use PNG or TIFF")
    entries, dpi = dict(page.metadata.exif), page.metadata.dpi or (0, 0)
    if max(dpi) > _HIGHEST_DPI:  # as in microscopy; only EXIF can hold such a value
        entries |= {exif.X_RESOLUTION: dpi[0], exif.Y_RESOLUTION: dpi[1], exif.RESOLUTION_UNIT: 2}
        dpi = (0, 0)
    encoded = io.BytesIO()
    Image.fromarray(squeezed(page.pixels)).save(
        encoded, "JPEG", quality=quality, icc_profile=page.profile, dpi=dpi, exif=_fitted(entries)
    )
    return encoded.getvalue()


def _fitted(entries: dict[int, Any]) -> bytes:
    """The EXIF block. Its longest entries are dropped until it fits in a JPEG segment."""
    groups = [entries]
    if exif.CAMERA in entries:
        groups.append(dict(entries[exif.CAMERA]))
        entries[exif.CAMERA] = groups[1]
    while len(block := exif.block(entries)) > _LONGEST_EXIF:
        places = [(it, tag) for it in groups for tag in it if it[tag] is not groups[-1]]
        group, tag = max(places, key=lambda place: len(repr(place[0][place[1]])))
        del group[tag]
    return block
