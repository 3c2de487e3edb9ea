"""Filtering a page that may have an alpha band, and pixels with no data."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hotloop._cli.kernels import Kernel
from hotloop._cli.missing import holes_of, marked
from hotloop._io.images import Header, Page
from hotloop._io.images.appearance import rounded, working_float
from hotloop._runtime import memory

_FAINTEST_FLOAT = 1e-6  # alpha below this may be an FFT's rounding
_WIDEST_IN_ONE_TRIP = 64  # a wider filter may pass through an image of floats
_FLOAT_PLANES = 6  # that filtering band by band holds at once
_LARGEST_EXACT = 2**53


def work_bytes(header: Header, kernel: Kernel) -> int:
    """The most memory that a page's result, and the making of it, take if it has no holes."""
    if header.bands.alpha is not None and kernel.blur_gain is not None:
        return header.nbytes + _band_by_band_bytes(header)
    planes = header.bands.total * (kernel.side > _WIDEST_IN_ONE_TRIP)
    return header.nbytes + header.pixels * planes * working_float(header.dtype).itemsize


def _band_by_band_bytes(header: Header) -> int:
    floats = _FLOAT_PLANES * working_float(header.dtype).itemsize
    return header.pixels * (floats + header.bands.total)


def filter_page(page: Page, kernel: Kernel, **settings: Any) -> Page:
    """A blur spreads alpha, and leaves holes out. Other kernels keep alpha, and spread holes."""
    pixels, alpha, holes = page.pixels, page.bands.alpha, holes_of(page)
    result = np.empty_like(pixels)
    if holes is None and (alpha is None or kernel.blur_gain is None):
        kernel.apply(pixels, out=result, **settings)
        if alpha is not None:
            result[:, :, alpha] = pixels[:, :, alpha]
        return marked(page._replace(pixels=result), None)

    memory.require(page.header.nbytes + _band_by_band_bytes(page.header), "filtering it")
    missing = np.zeros(pixels.shape, bool) if holes is None else holes.copy()
    for band, floats in _Bands(page, holes, kernel, settings):
        missing[:, :, band] |= np.isnan(floats)
        if pixels.dtype.kind != "f":
            floats[missing[:, :, band]] = 0
        result[:, :, band] = rounded(floats, pixels.dtype)
    filtered = marked(page._replace(pixels=result), missing)
    if holes is not None:
        np.copyto(result, pixels, where=holes)
    return filtered


class _Bands:
    """Gives each band's index and result, in floats that are NaN where it is missing."""

    def __init__(
        self, page: Page, holes: NDArray[Any] | None, kernel: Kernel, settings: dict[str, Any]
    ) -> None:
        self._page, self._holes, self._kernel, self._settings = page, holes, kernel, settings

    def __iter__(self) -> Iterator[tuple[int, NDArray[Any]]]:
        alpha, gain = self._page.bands.alpha, self._kernel.blur_gain
        others = [band for band in range(self._page.bands.total) if band != alpha]
        if alpha is None or gain is None:
            yield from ((band, self._filtered(self._floats(band), band)) for band in others)
            if alpha is not None:
                yield alpha, self._floats(alpha)
            return
        # Each colour counts in proportion to its alpha, so an unseen one cannot leak into view.
        opacity, is_float = self._floats(alpha), self._page.pixels.dtype.kind == "f"
        cover = self._filtered(opacity, alpha) / gain
        is_seen = cover > (_FAINTEST_FLOAT if is_float else 0.5)
        for band in others:
            colour = self._floats(band)
            light = self._filtered(colour * opacity, band)
            weight = cover if self._holes is None else self._filtered(opacity, band) / gain
            yield band, np.divide(light, weight, out=colour, where=is_seen & (weight > 0))
        # Rounding must not take it past opaque.
        yield alpha, np.minimum(cover, np.fmax.reduce(opacity, axis=None), out=cover)

    def _floats(self, band: int) -> NDArray[Any]:
        samples = self._page.pixels[:, :, band]
        floats = samples.astype(working_float(samples.dtype))
        if samples.dtype.kind != "f" and samples.itemsize == 8:
            is_valid = True if self._holes is None else ~self._holes[:, :, band]
            if np.abs(floats).max(where=is_valid, initial=0) >= _LARGEST_EXACT:
                raise ValueError("integers past 2**53 would lose precision beside no-data or alpha")
        return floats

    def _filtered(self, floats: NDArray[Any], band: int) -> Any:
        if self._holes is None:
            return self._kernel.apply(floats, **self._settings)
        policy = "propagate" if self._kernel.blur_gain is None else "omit"
        with_holes = np.where(self._holes[:, :, band], floats.dtype.type(np.nan), floats)
        return self._kernel.apply(with_holes, nan_policy=policy, **self._settings)
