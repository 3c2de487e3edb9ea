"""Reading a TIFF's headers, pixels and metadata."""

import math
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from hotloop._io.images import exif
from hotloop._io.images.appearance import upright
from hotloop._io.images.pages import Header, Metadata
from hotloop._io.images.tiff import colours, tags
from hotloop._io.images.tiff.colours import Colours
from hotloop._io.images.tiff.planes import Plane, check_whole, find_planes, samples_of

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

_FLOAT_PLANES = 8  # the most that a conversion of colours holds at once


def _opened(file: BinaryIO) -> Any:
    import tifffile

    file.seek(0)
    return tifffile.TiffFile(file)


def headers(file: BinaryIO, chosen: slice) -> tuple[int, list[Header]]:
    with _opened(file) as tiff:
        planes = find_planes(tiff)
        return len(planes), [_header(plane.page) for plane in planes[chosen]]


def _header(page: Any) -> Header:
    found = Colours(page)
    check_whole(page)
    scratch = page.nbytes + sum(page.databytecounts) + math.prod(page.chunks) * page.dtype.itemsize
    scratch += found.is_converted * _FLOAT_PLANES * 4 * page.imagelength * page.imagewidth
    return Header(page.imagelength, page.imagewidth, found.bands, found.dtype, scratch)


def decode(file: BinaryIO, chosen: slice) -> list[NDArray[Any]]:
    with _opened(file) as tiff:
        planes = find_planes(tiff)[chosen]
        samples = samples_of([plane for plane in planes if not _needs_libtiff(plane.page)])
        return [
            _decode_by_libtiff(file, page)
            if _needs_libtiff(page)
            else upright(Colours(page).pixels_of(next(samples)), _orientation(page))
            for page, _, _ in planes
        ]


def _orientation(page: Any) -> object:
    """The orientation tag, or None in maps and microscopy, whose own programs ignore it."""
    return None if colours.is_scientific(page.parent) else page.tags.valueof(exif.ORIENTATION)


def _needs_libtiff(page: Any) -> bool:
    """tifffile decodes subsampled YCbCr only if it is compressed as JPEG."""
    is_ycbcr = page.photometric == colours.YCBCR and page.samplesperpixel == 3
    return is_ycbcr and page.is_subsampled and page.compression not in colours.JPEG_COMPRESSIONS


def _decode_by_libtiff(file: BinaryIO, page: Any) -> NDArray[Any]:
    from PIL.TiffImagePlugin import TiffImageFile

    file.seek(0)
    image = TiffImageFile(file)
    image.seek(page.index)
    return np.array(image.convert("RGB"))


def metadata(file: BinaryIO, chosen: slice) -> list[Metadata]:
    with _opened(file) as tiff:
        planes = find_planes(tiff)
        whole = tags.of_file(tiff, len(planes))
        found = []
        for i, plane in enumerate(planes[chosen]):
            own = tags.of_plane(plane, whole, len(planes), file, is_first=i == 0)
            own = own._replace(mask=_mask(plane))
            found.append(exif.turned_upright(own, _orientation(plane.page)))
        return found


def _mask(plane: Plane) -> NDArray[Any] | None:
    if plane.mask is None or plane.mask.shaped[2:4] != plane.page.shaped[2:4]:
        return None
    check_whole(plane.mask)
    return upright(next(samples_of([Plane(plane.mask)]))[:, :, 0] != 0, _orientation(plane.page))
