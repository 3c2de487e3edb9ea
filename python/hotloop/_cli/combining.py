"""Adding, blending and compositing pages, which may be pictures or data."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import hotloop as hl
from hotloop._cli.missing import holes_of, marked
from hotloop._image_files import Page
from hotloop._image_files.appearance import full_scale, rounded
from hotloop._image_files.pages import Bands
from hotloop._image_files.tiff.colours import PLACE_TAGS


def page_by_page(
    operation: Callable[[Page, Page], Page], firsts: Sequence[Page], seconds: Sequence[Page]
) -> list[Page]:
    """A single page goes with every page of the other file."""
    if len(firsts) != len(seconds) and 1 not in (len(firsts), len(seconds)):
        raise ValueError(f"one image has {len(firsts)} pages and the other has {len(seconds)}")
    results = []
    for i in range(max(len(firsts), len(seconds))):
        first, second = firsts[i % len(firsts)], seconds[i % len(seconds)]
        if len(firsts) > len(seconds):  # the result is the first file's kind of stack
            stack, plays, delay = first.metadata.stack, first.metadata.plays, first.metadata.delay
            metadata = second.metadata._replace(stack=stack, plays=plays, delay=delay)
            second = second._replace(metadata=metadata)
        results.append(operation(first, second))
    return results


def add(a: Page, b: Page, alpha: str, device: object) -> Page:
    if _are_pictures(a, b):
        return _mixture(a, b, hl.image.add(a.pixels, b.pixels, alpha=alpha, device=device))
    _check_alike(a, b, a.pixels.shape)
    total = hl.add(a.pixels, b.pixels, saturate=a.pixels.dtype.kind != "f", device=device)
    if (band := a.bands.alpha) is not None and alpha != "add":
        total[:, :, band] = a.pixels[:, :, band] if alpha == "first" else full_scale(total.dtype)
    return _mixture(a, b, total)


def blend(a: Page, b: Page, amount: float, device: object) -> Page:
    if _are_pictures(a, b):
        return _mixture(a, b, hl.image.blend(a.pixels, b.pixels, amount, device=device))
    _check_alike(a, b, a.pixels.shape)
    first, second = (
        hl.multiply(page.pixels, np.array([share]), device=device)
        for page, share in ((a, 1.0 - amount), (b, float(amount)))
    )
    mixed = hl.add(first, second, out=first, device=device)
    return _mixture(a, b, rounded(mixed, np.promote_types(a.pixels.dtype, b.pixels.dtype)))


def composite(top: Page, bottom: Page, offset: tuple[int, int], device: object) -> Page:
    """The holes of `top` are transparent, and those of `bottom` stay unless they are hidden."""
    height, width = top.pixels.shape[:2]
    opacity = None if top.bands.alpha is None else top.pixels[:, :, top.bands.alpha]
    solid = (
        np.ones((height, width), bool) if opacity is None else opacity >= full_scale(opacity.dtype)
    )
    clear = np.zeros_like(solid) if (holes := holes_of(top)) is None else holes.all(axis=2)
    if holes is not None and top.pixels.dtype.kind == "f":
        clear = holes.any(axis=2)
    on_top, on_bottom = _overlap(top, bottom, offset)
    solid = (solid & ~clear)[on_top]

    if _are_pictures(top, bottom):
        layer = top.pixels
        if clear.any():
            opaque = np.full((height, width), full_scale(layer.dtype), layer.dtype)
            layer = np.dstack([layer, opaque]) if opacity is None else layer.copy()
            layer[clear] = 0
        pixels = hl.image.composite(layer, bottom.pixels, offset=offset, device=device)
        # Over an opaque bottom, alpha says nothing, and would keep the result out of a JPEG.
        if bottom.bands.alpha is None and pixels.shape[2] % 2 == 0:
            pixels = pixels[:, :, :-1]
    else:
        _check_alike(top, bottom, bottom.pixels.shape)
        if opacity is not None:
            raise ValueError("only pictures of uint8, uint16 or float32 can be laid over by alpha")
        pixels = bottom.pixels.astype(np.promote_types(top.pixels.dtype, bottom.pixels.dtype))
        np.copyto(pixels[on_bottom], top.pixels[on_top], where=solid[:, :, None])

    if (missing := _holes_in(pixels, bottom)) is not None:
        missing[on_bottom][solid] = False
    return marked(Page(pixels, _bands(pixels, top, bottom), bottom.metadata), missing)


def _overlap(top: Page, bottom: Page, offset: tuple[int, int]) -> tuple[Any, Any]:
    """The same rectangle in each."""
    on_top, on_bottom = [], []
    for shift, length, limit in zip(offset, top.pixels.shape, bottom.pixels.shape, strict=False):
        start = max(shift, 0)
        stop = max(start, min(shift + length, limit))
        on_top.append(slice(start - shift, stop - shift))
        on_bottom.append(slice(start, stop))
    return tuple(on_top), tuple(on_bottom)


def _are_pictures(*pages: Page) -> bool:
    return all(it.pixels.dtype.char in "BHf" and it.bands.fit_a_picture for it in pages)


def _check_alike(a: Page, b: Page, shape: tuple[int, ...]) -> None:
    """Data has no white, and its bands no meaning, so neither can be widened as a picture's are."""
    is_float = {page.pixels.dtype.kind == "f" for page in (a, b)}
    if (a.bands.total, a.bands.alpha) != (b.bands.total, b.bands.alpha) or len(is_float) > 1:
        raise ValueError(
            f"one image has {a.bands} of {a.pixels.dtype} and the other {b.bands} of "
            f"{b.pixels.dtype}, but data needs the same bands, and integers or floats in both"
        )
    if b.pixels.shape != shape:
        sizes = [" x ".join(map(str, page.pixels.shape[:2])) for page in (a, b)]
        raise ValueError(f"the images must be of one size, but a is {sizes[0]} and b is {sizes[1]}")


def _bands(pixels: NDArray[Any], a: Page, b: Page) -> Bands:
    return (
        b.bands
        if a.bands == b.bands or not _are_pictures(a, b)
        else Bands.of_picture(pixels.shape[2])
    )


def _holes_in(pixels: NDArray[Any], page: Page) -> NDArray[np.bool_] | None:
    """Those of `page`, in a result that may have more bands."""
    holes = holes_of(page)
    if holes is None or holes.shape == pixels.shape:
        return holes
    return np.repeat(holes.any(axis=2, keepdims=True), pixels.shape[2], axis=2)


def _mixture(a: Page, b: Page, pixels: NDArray[Any]) -> Page:
    """The result has the metadata and the holes of both."""
    places = [
        [it.metadata.tiff_tags.get(code, (0, 0, ()))[2] for code in PLACE_TAGS] for it in (a, b)
    ]
    for ours, theirs in zip(*places, strict=True):
        if len(ours) == len(theirs) and not np.allclose(ours, theirs, rtol=1e-9, atol=1e-12):
            raise ValueError("the images are georeferenced to different places")
    holes = [it for page in (a, b) if (it := _holes_in(pixels, page)) is not None]
    page = Page(pixels, _bands(pixels, a, b), b.metadata.filled_from(a.metadata))
    return marked(page, holes[0] | holes[-1] if holes else None)
