"""Writing a TIFF."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np

from hotloop._io.images import exif
from hotloop._io.images.pages import Page, squeezed
from hotloop._io.images.tiff import colours, microscopy, tags

_LARGEST_CLASSIC = 2**31  # safely within 32-bit offsets, however badly the pixels compress
_LARGEST_RATIONAL = 2**32 - 1
_LONG, _UNDEFINED, _LONG8 = 4, 7, 16  # types of tag
_MASK_PAGE = 4
_OPTIONS = {"compression": "zlib", "metadata": None, "software": False, "maxworkers": 1}


def encode(pages: Sequence[Page]) -> bytes:
    import tifffile

    encoded, layout = io.BytesIO(), pages[0].metadata.layout
    is_big = sum(page.pixels.nbytes for page in pages) > _LARGEST_CLASSIC
    is_unchanged = all(map(_has_its_form, pages))
    # Some tags are blocks of bytes in the file's order.
    with tifffile.TiffWriter(
        encoded, bigtiff=is_big, byteorder=layout and layout.byte_order
    ) as file:
        for page in pages:
            entries = _tags(page, pages, is_unchanged)
            options = _layout(page, is_unchanged) | _resolution(page, entries)
            extra: list[tuple[Any, ...]] = [(code, *entry, True) for code, entry in entries.items()]
            extra += _write_exif_directories(page, encoded, is_big)
            is_planar = options["planarconfig"] == "separate"
            file.write(
                np.moveaxis(page.pixels, 2, 0) if is_planar else squeezed(page.pixels),
                # Few readers know the predictors for floats and for 64 bits.
                predictor=page.pixels.dtype.kind in "iu" and page.pixels.itemsize < 8,
                extratags=extra,
                **options | _OPTIONS,
            )
            if (mask := page.metadata.mask) is not None:
                file.write(mask, photometric="mask", subfiletype=_MASK_PAGE, **_OPTIONS)
    return encoded.getvalue()


def _has_its_form(page: Page) -> bool:
    layout = page.metadata.layout
    return layout is not None and layout.form == (*page.pixels.shape, page.pixels.dtype.name)


def _layout(page: Page, is_unchanged: bool) -> dict[str, Any]:
    total, count, alpha = page.bands
    extras = [colours.STRAIGHT if i == alpha else colours.UNSPECIFIED for i in range(count, total)]
    options = {
        "photometric": "rgb" if count == 3 else "minisblack",
        "planarconfig": "contig" if total > 1 else None,
    }
    if is_unchanged and page.metadata.layout:
        options |= {**page.metadata.layout.options, **page.metadata.look_up}
    has_own_extras = alpha is None and options.get("extrasamples")  # they may be premultiplied
    return options if has_own_extras else options | {"extrasamples": extras or None}


def _tags(page: Page, pages: Sequence[Page], is_unchanged: bool) -> dict[int, tuple[int, int, Any]]:
    metadata = page.metadata
    texts = {code: metadata.exif.get(code) for code in tags.EXIF_TEXT_TAGS}
    texts[colours.NODATA_TAG] = metadata.nodata
    if metadata.stack:
        texts[tags.DESCRIPTION] = microscopy.description(metadata.stack, pages, is_unchanged)
    entries = dict(metadata.tiff_tags) | {
        code: (tags.ASCII, 0, text.encode() if isinstance(text, str) else text)
        for code, text in texts.items()
        if isinstance(text, str | bytes)
    }
    if page.profile:
        entries[colours.PROFILE_TAG] = (_UNDEFINED, len(page.profile), page.profile)
    if not (metadata.stack and metadata.stack.pages == len(pages)):
        entries = {code: entry for code, entry in entries.items() if code not in tags.IMAGEJ_TAGS}
    return entries


def _resolution(page: Page, entries: dict[int, tuple[int, int, Any]]) -> dict[str, Any]:
    """tifffile writes these tags itself, so they are taken out of `entries`."""
    x, y, unit = (entries.pop(code, (0, 0, (2,)))[2] for code in tags.RESOLUTION_TAGS)
    dpi, stack = page.metadata.dpi, page.metadata.stack
    is_stored = len(x) == len(y) == 2 and min(*x, *y) > 0 and unit[0] in (1, 2, 3)
    # The tags of a microscope's own format are not carried, so its pixel size goes here.
    if is_stored and (stack or dpi is None or _agree(dpi, x, y, unit[0])):
        return {"resolution": (x, y), "resolutionunit": unit[0]}
    if dpi and max(dpi) < _LARGEST_RATIONAL:
        return {"resolution": dpi, "resolutionunit": "inch"}
    return {}


def _agree(dpi: tuple[float, float], x: Sequence[int], y: Sequence[int], unit: int) -> bool:
    return bool(np.allclose(dpi, exif.dpi_of(x[0] / x[1], y[0] / y[1], unit) or 0))


def _write_exif_directories(page: Page, encoded: io.BytesIO, is_big: bool) -> list[tuple[Any, ...]]:
    """Writes the EXIF sub-directories, which tifffile cannot, and returns tags that locate them."""
    header, pointers = bytes(encoded.getbuffer()[: 16 if is_big else 8]), list[tuple[Any, ...]]()
    if header.startswith(b"MM\0+"):  # Pillow has no directories for big-endian BigTIFF
        return pointers
    for code, name in ((exif.CAMERA, "ExifTag"), (exif.GPS, "GPSTag")):
        if entries := page.metadata.exif.get(code):
            encoded.write(bytes(encoded.seek(0, io.SEEK_END) % 2))
            pointers.append((name, _LONG8 if is_big else _LONG, 1, encoded.tell(), True))
            encoded.write(exif.directory(entries, code, header, encoded.tell()))
    return pointers
