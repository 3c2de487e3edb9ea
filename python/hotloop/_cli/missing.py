"""Holes are the samples with no data: NaN, a declared no-data value, or outside GDAL's mask."""

import contextlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hotloop._io.images.pages import Page

_FLOAT32_LIMIT = 3.4028e38  # programs round the largest float32 in many ways when they declare it


def nodata_of(page: Page) -> Any:
    """The declared value in the page's dtype. None if there is none that a pixel could have."""
    text, dtype = (page.metadata.nodata or "").replace(",", "."), page.pixels.dtype
    with contextlib.suppress(ValueError, OverflowError):
        if dtype.kind == "f":
            with np.errstate(over="ignore"):
                return dtype.type(text)
        value = int(text) if text.strip().lstrip("+-").isdigit() else float(text)
        if value == int(value) and np.iinfo(dtype).min <= value <= np.iinfo(dtype).max:
            return dtype.type(value)
    return None


def holes_of(page: Page) -> NDArray[np.bool_] | None:
    """An H x W x bands mask that is true at the holes, or None if the page has none."""
    pixels, nodata, mask = page.pixels, nodata_of(page), page.metadata.mask
    if pixels.dtype.kind != "f" and nodata is None and mask is None:
        return None
    holes: NDArray[np.bool_] = np.isnan(pixels)
    if nodata is not None:
        is_limit = pixels.dtype == np.float32 and abs(nodata) >= _FLOAT32_LIMIT
        declared = pixels * np.sign(nodata) >= _FLOAT32_LIMIT if is_limit else pixels == nodata
        if page.bands.alpha is not None:
            declared[:, :, page.bands.alpha] = False
        holes |= declared
    if mask is not None:
        holes |= ~mask[:, :, None]
    return holes if holes.any() else None


def mark_missing(page: Page, missing: NDArray[np.bool_] | None) -> Page:
    """Marks the `missing` samples as the page declares, and makes sure that no other looks so."""
    pixels, nodata, mask = page.pixels, nodata_of(page), page.metadata.mask
    if nodata is not None:
        for band in set(range(page.bands.total)) - {page.bands.alpha}:
            plane = pixels[:, :, band]
            plane[plane == nodata] = _next_to(nodata)
            if missing is not None:
                plane[missing[:, :, band]] = nodata
    elif missing is not None and pixels.dtype.kind == "f":
        pixels[missing] = np.nan
    has_no_marker = nodata is None and pixels.dtype.kind != "f"
    if missing is not None and (mask is not None or (has_no_marker and missing.any())):
        return page._replace(metadata=page.metadata._replace(mask=~missing.any(axis=2)))
    return page


def _next_to(nodata: Any) -> Any:
    """What a valid result becomes if it happens to equal the no-data value."""
    if nodata.dtype.kind != "f":
        return int(nodata) + (-1 if nodata > 0 else 1)
    # Readers flush the smallest floats to zero, or compare with a little slack.
    info = np.finfo(nodata.dtype)
    return nodata * (1 - 8 * info.eps) if nodata else info.smallest_normal
