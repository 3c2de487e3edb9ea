"""Collects the TIFF tags that are still valid for a filtered copy of the image."""

import contextlib
import re
from typing import Any, BinaryIO

import numpy as np

from hotloop._io.images import exif
from hotloop._io.images.appearance import TRANSPOSED
from hotloop._io.images.pages import Metadata, Stack, TiffLayout
from hotloop._io.images.tiff import colours, microscopy
from hotloop._io.images.tiff.colours import NODATA_TAG, PROFILE_TAG, Colours
from hotloop._io.images.tiff.planes import Plane

ASCII, DESCRIPTION = 2, 270
IMAGEJ_TAGS = (50838, 50839)  # the labels, ranges and look-up tables of a whole stack
RESOLUTION_TAGS = (exif.X_RESOLUTION, exif.Y_RESOLUTION, exif.RESOLUTION_UNIT)
# The description, make, model, software, date, artist and copyright are also EXIF's.
EXIF_TEXT_TAGS = (DESCRIPTION, 271, 272, 305, 306, 315, 33432)

_GDAL_METADATA, _INK_NAMES = 42112, 333
# Any text is carried too. Other tags may hold offsets, or describe how the pixels were stored.
_CARRIED = {
    *RESOLUTION_TAGS,
    *(286, 287, 297, 318, 319),  # the position, page number, white point and primaries
    *(*colours.PLACE_TAGS, 33920, 34735, 34736, 50844),  # georeferencing
    *(34118, 34680, 34682),  # the settings of electron microscopes
    *IMAGEJ_TAGS,
}
_STATISTICS = re.compile(rb'\s*<Item name="STATISTICS_[^>]*>[^<]*</Item>')
_NUMBERS = {3: "H", 4: "I", 5: "I", 6: "b", 8: "h", 9: "i", 10: "i", 11: "f", 12: "d"}  # by type


def of_file(tiff: Any, planes: int) -> Metadata:
    """The metadata on the first page that applies to the whole file."""
    first, stack = tiff.pages.first, None
    if DESCRIPTION in first.tags and (tiff.is_ome or tiff.is_imagej):
        text = _bytes(first.tags[DESCRIPTION]).rstrip(b"\0")
        stack = microscopy.stack_of(tiff, text, planes)
    nodata = first.tags.valueof(NODATA_TAG)
    return Metadata(dpi=microscopy.dpi_of(tiff, stack), nodata=nodata, stack=stack)


def of_plane(
    plane: Plane, whole: Metadata, planes: int, file: BinaryIO, is_first: bool
) -> Metadata:
    page, found = plane.page, {}
    is_scientific = colours.is_scientific(page.parent)
    for tag in reversed(page.tags.values()):  # of two with one code, the first counts
        is_carried = tag.dtype == ASCII or tag.code in _CARRIED
        is_carried |= tag.code == exif.ORIENTATION and is_scientific
        if is_carried and tag.code not in (NODATA_TAG, _INK_NAMES) and (entry := _entry(tag)):
            found[tag.code] = entry
    if not is_first:
        found = {code: entry for code, entry in found.items() if code not in IMAGEJ_TAGS}

    stack = whole.stack if is_first else None
    if whole.stack or page.is_shaped:
        text = found.pop(DESCRIPTION, (b"",))[-1]
        if page.is_shaped and not whole.stack and plane.place == 0:
            stack = Stack(
                "shaped", text.replace(b'"truncated": true', b'"truncated": false'), planes
            )
    entries: dict[int, Any] = {it: found[it][2] for it in EXIF_TEXT_TAGS if it in found}
    profile = page.tags.valueof(PROFILE_TAG)
    nodata = page.tags.valueof(NODATA_TAG, whole.nodata)
    return Metadata(
        profile if isinstance(profile, bytes) else None,
        entries | _exif_directories(page, file),
        whole.dpi or _dpi(page),
        None if nodata is None else str(nodata),
        tiff_tags=found,
        stack=stack,
        look_up=_look_up(page),
        layout=_layout(page, is_scientific),
    )


def _bytes(tag: Any) -> bytes:
    tag.parent.filehandle.seek(tag.valueoffset)
    return bytes(tag.parent.filehandle.read(tag.valuebytecount))


def _entry(tag: Any) -> tuple[int, int, Any] | None:
    """A tag's type, count and raw value. tifffile's parsed value cannot always be written back."""
    kind, data = int(tag.dtype), _bytes(tag)
    if not data or len(data) < tag.valuebytecount or kind > max(_NUMBERS):
        return None
    if kind in _NUMBERS:
        values = np.frombuffer(data, tag.parent.byteorder + _NUMBERS[kind])
        return kind, tag.count, tuple(values.tolist())
    if tag.code == _GDAL_METADATA:
        data = _STATISTICS.sub(b"", data)
    return kind, tag.count, data.rstrip(b"\0") if kind == ASCII else data


def _dpi(page: Any) -> tuple[float, float] | None:
    with contextlib.suppress(TypeError, ValueError, ZeroDivisionError):
        (x, per_x), (y, per_y) = map(page.tags.valueof, RESOLUTION_TAGS[:2])
        return exif.dpi_of(x / per_x, y / per_y, page.tags.valueof(exif.RESOLUTION_UNIT, 2))
    return None


def _exif_directories(page: Any, file: BinaryIO) -> dict[int, Any]:
    from PIL import Image

    if exif.CAMERA in page.tags or exif.GPS in page.tags:
        with contextlib.suppress(Exception):
            found = Image.Exif()
            found.endian, found.bigtiff = page.parent.byteorder, page.parent.is_bigtiff
            found.load_from_fp(file, page.offset)
            return exif.directories_of(found)
    return {}


def _layout(page: Any, is_scientific: bool) -> TiffLayout:
    found, height, width = Colours(page), page.imagelength, page.imagewidth
    if not is_scientific and page.tags.valueof(exif.ORIENTATION) in TRANSPOSED:
        height, width = width, height
    options: dict[str, Any] = {"extrasamples": found.extras or None}
    if page.planarconfig == 2 and page.samplesperpixel > 1:
        options["planarconfig"] = "separate"
    form = (height, width, found.bands.total, found.dtype.name)
    return TiffLayout(form, options, page.parent.byteorder, found.is_data)


def _look_up(page: Any) -> dict[str, Any]:
    found, options = Colours(page), dict[str, Any]()
    if found.is_data and found.photometric == colours.WHITE_IS_ZERO:
        options["photometric"] = "miniswhite"
    is_indexed = found.is_data and found.bands.total == 1 and found.dtype.char in "BH"
    if is_indexed and (table := page.colormap) is not None and table.ndim == 2:
        entries = 256**found.dtype.itemsize
        options["colormap"] = np.pad(table, ((0, 0), (0, entries)))[:, :entries]
        if found.photometric == colours.PALETTE:
            options["photometric"] = "palette"
    return options
