"""Filtering a page that may have an alpha band, and pixels with no data."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hotloop._cli.kernels import Kernel
from hotloop._cli.missing import holes_of, mark_missing
from hotloop._io.images.appearance import rounded, working_float
from hotloop._io.images.pages import Header, Page
from hotloop._runtime import memory

_FAINTEST_FLOAT = 1e-6  # alpha below this may be an FFT's rounding
_WIDEST_IN_ONE_PASS = 64  # a wider filter may pass through an image of floats
_FLOAT_PLANES = 6  # the most that filtering band by band holds at once
_LARGEST_EXACT = 2**53


def work_bytes(header: Header, kernel: Kernel) -> int:
    """The peak memory for filtering a page that has no holes, including the result."""
    if header.bands.alpha is not None and (kernel.blur_gain is not None or kernel.selects):
        return header.nbytes + _band_by_band_bytes(header)
    planes = header.bands.total * (kernel.side > _WIDEST_IN_ONE_PASS or kernel.rank > 2)
    return header.nbytes + header.pixels * planes * working_float(header.dtype).itemsize


def _band_by_band_bytes(header: Header) -> int:
    floats = _FLOAT_PLANES * working_float(header.dtype).itemsize
    return header.pixels * (floats + header.bands.total)


def filter_page(page: Page, kernel: Kernel, **settings: Any) -> Page:
    """A blur also blurs alpha, which other kernels keep. Blurs and rank filters omit holes."""
    pixels, alpha, holes = page.pixels, page.bands.alpha, holes_of(page)
    result = np.empty_like(pixels)
    hides = kernel.selects and alpha is not None and not pixels[:, :, alpha].all()
    if holes is None and not hides and (alpha is None or kernel.blur_gain is None):
        kernel.apply(pixels, out=result, **settings)
        if alpha is not None:
            result[:, :, alpha] = pixels[:, :, alpha]
        return mark_missing(page._replace(pixels=result), None)

    memory.require(page.header.nbytes + _band_by_band_bytes(page.header), "filtering it")
    missing = np.zeros(pixels.shape, bool) if holes is None else holes.copy()
    for band, floats in _filtered_bands(page, holes, kernel, settings):
        missing[:, :, band] |= np.isnan(floats)
        if pixels.dtype.kind != "f":
            floats[missing[:, :, band]] = 0
        result[:, :, band] = rounded(floats, pixels.dtype)
    filtered = mark_missing(page._replace(pixels=result), missing)
    if holes is not None:
        np.copyto(result, pixels, where=holes)
    return filtered


def _filtered_bands(
    page: Page, holes: NDArray[Any] | None, kernel: Kernel, settings: dict[str, Any]
) -> Iterator[tuple[int, NDArray[Any]]]:
    """Yields each band's index and result, in floats that are NaN where it is missing."""
    alpha, gain = page.bands.alpha, kernel.blur_gain

    def filtered(floats: NDArray[Any], band: int) -> Any:
        if holes is None:
            return kernel.apply(floats, **settings)
        floats = np.where(holes[:, :, band], floats.dtype.type(np.nan), floats)
        omits = gain is not None or kernel.selects
        return kernel.apply(floats, nan_policy="omit" if omits else "propagate", **settings)

    others = [band for band in range(page.bands.total) if band != alpha]
    if alpha is not None and kernel.selects:
        # A transparent colour is left out, so that it cannot come into view.
        is_hidden = page.pixels[:, :, alpha] == 0
        for band in others:
            colour = _floats(page, holes, band)
            is_absent = is_hidden if holes is None else is_hidden | holes[:, :, band]
            seen = np.where(is_absent, colour.dtype.type(np.nan), colour)
            yield (
                band,
                np.where(is_hidden, colour, kernel.apply(seen, nan_policy="omit", **settings)),
            )
        yield alpha, _floats(page, holes, alpha)
        return
    if alpha is None or gain is None:
        yield from ((band, filtered(_floats(page, holes, band), band)) for band in others)
        if alpha is not None:
            yield alpha, _floats(page, holes, alpha)
        return
    # Colours are premultiplied by alpha, so that a transparent one cannot leak into view.
    opacity = _floats(page, holes, alpha)
    cover = filtered(opacity, alpha) / gain
    is_seen = cover > (_FAINTEST_FLOAT if page.pixels.dtype.kind == "f" else 0.5)
    for band in others:
        colour = _floats(page, holes, band)
        premultiplied = filtered(colour * opacity, band)
        weight = cover if holes is None else filtered(opacity, band) / gain
        yield band, np.divide(premultiplied, weight, out=colour, where=is_seen & (weight > 0))
    # Rounding must not take alpha past opaque.
    yield alpha, np.minimum(cover, np.fmax.reduce(opacity, axis=None), out=cover)


def _floats(page: Page, holes: NDArray[Any] | None, band: int) -> NDArray[Any]:
    samples = page.pixels[:, :, band]
    floats = samples.astype(working_float(samples.dtype))
    if samples.dtype.kind != "f" and samples.itemsize == 8:
        is_valid = True if holes is None else ~holes[:, :, band]
        if np.abs(floats).max(where=is_valid, initial=0) >= _LARGEST_EXACT:
            raise ValueError("integers past 2**53 would lose precision beside no-data or alpha")
    return floats
