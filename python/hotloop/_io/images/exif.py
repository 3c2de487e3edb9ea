"""EXIF and resolution, by Pillow. As in a viewer, an entry that cannot be read is passed over."""

import contextlib
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from hotloop._io.images.appearance import TRANSPOSED
from hotloop._io.images.pages import Metadata

if TYPE_CHECKING:
    from PIL import Image

ORIENTATION, X_RESOLUTION, Y_RESOLUTION, RESOLUTION_UNIT = 274, 282, 283, 296
CAMERA, GPS = 34665, 34853  # the sub-directories

_INTEROPERABILITY = 40965  # a directory inside the camera's
_UNITS_PER_INCH = {2: 1.0, 3: 2.54}
# The tags for across and down: the sizes, the resolutions and the focal plane's resolutions.
_PAIRS = ((256, 257), (X_RESOLUTION, Y_RESOLUTION), (40962, 40963), (41486, 41487))


def orientation_of(image: "Image.Image") -> object:
    """The orientation code from EXIF or XMP, or None."""
    try:
        return image.getexif().get(ORIENTATION)
    except Exception:
        return None


def entries_of(image: "Image.Image") -> dict[int, Any]:
    """The EXIF entries, without the thumbnail, which would go on showing the old picture."""
    try:
        exif = image.getexif()
        outer = {tag: value for tag, value in exif.items() if tag not in (CAMERA, GPS)}
    except Exception:
        return {}
    return _writable(outer) | directories_of(exif)


def directories_of(exif: "Image.Exif") -> dict[int, Any]:
    found = {}
    for tag in (CAMERA, GPS):
        with contextlib.suppress(Exception):
            entries = dict(exif.get_ifd(tag))
            if entries.pop(_INTEROPERABILITY, None):
                with contextlib.suppress(Exception):
                    entries[_INTEROPERABILITY] = exif.get_ifd(_INTEROPERABILITY)
            found[tag] = _writable(entries, tag)
    return {tag: entries for tag, entries in found.items() if entries}


def _writable(entries: Mapping[int, Any], group: int | None = None) -> dict[int, Any]:
    kept = {}
    for tag, value in entries.items():
        with contextlib.suppress(Exception):
            # Pillow reads text as Latin-1, and would write a question mark for each accent.
            raw = value.encode("latin-1") if type(value) is str and not value.isascii() else value
            directory({tag: raw}, group)
            kept[tag] = raw
    return kept


def directory(
    entries: Mapping[int, Any], group: int | None, header: bytes = b"II*\0\0\0\0\0", offset: int = 8
) -> bytes:
    """The bytes of a directory that lies at `offset` in a TIFF with that header."""
    from PIL.TiffImagePlugin import ImageFileDirectory_v2

    found = ImageFileDirectory_v2(header, group=group)
    found.update(entries)
    return found.tobytes(offset)


def block(entries: Mapping[int, Any]) -> bytes:
    """The EXIF block that a JPEG or a PNG holds."""
    return b"Exif\0\0II*\0\x08\0\0\0" + directory(entries, None) if entries else b""


def dpi_of(across: Any, down: Any, unit: Any) -> tuple[float, float] | None:
    """Dots per inch, from dots per `unit`, which is a TIFF ResolutionUnit. None if invalid."""
    with contextlib.suppress(KeyError, TypeError, ValueError, ZeroDivisionError):
        dpi = float(across) * _UNITS_PER_INCH[unit], float(down) * _UNITS_PER_INCH[unit]
        if all(0 < each < math.inf for each in dpi):
            return dpi
    return None


def turned_upright(metadata: Metadata, orientation: object) -> Metadata:
    """Updates the metadata for pixels that have been turned upright from `orientation`."""
    exif, dpi, tags = dict(metadata.exif), metadata.dpi, metadata.tiff_tags
    if ORIENTATION in exif:
        exif[ORIENTATION] = 1
    if dpi is None:
        dpi = dpi_of(exif.get(X_RESOLUTION), exif.get(Y_RESOLUTION), exif.get(RESOLUTION_UNIT, 2))
    if orientation in TRANSPOSED:
        exif, dpi, tags = _swapped(exif), dpi and (dpi[1], dpi[0]), _swapped(tags)
    return metadata._replace(exif=exif, dpi=dpi, tiff_tags=tags)


def _swapped(entries: Mapping[int, Any]) -> dict[int, Any]:
    other = dict(_PAIRS) | {down: across for across, down in _PAIRS}
    return {
        other.get(tag, tag): _swapped(value) if tag == CAMERA else value
        for tag, value in entries.items()
    }
