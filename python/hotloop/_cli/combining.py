"""Adding, blending and compositing pages, which may be pictures or data."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import hotloop as hl
from hotloop._cli.missing import holes_of, mark_missing
from hotloop._io.images.appearance import full_scale, rounded
from hotloop._io.images.pages import Bands, Page
from hotloop._io.images.tiff.colours import PLACE_TAGS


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
    _check_alike(a, b)
    _check_sizes(a, b)
    total = hl.add(a.pixels, b.pixels, saturate=True, device=device)
    if (band := a.bands.alpha) is not None and alpha != "add":
        total[:, :, band] = a.pixels[:, :, band] if alpha == "first" else full_scale(total.dtype)
    return _mixture(a, b, total)


def blend(a: Page, b: Page, amount: float, device: object) -> Page:
    if _are_pictures(a, b):
        return _mixture(a, b, hl.image.blend(a.pixels, b.pixels, amount, device=device))
    _check_alike(a, b)
    _check_sizes(a, b)
    first, second = (
        hl.multiply(page.pixels, np.array([weight]), device=device)
        for page, weight in ((a, 1.0 - amount), (b, float(amount)))
    )
    mixed = hl.add(first, second, out=first, device=device)
    return _mixture(a, b, rounded(mixed, np.promote_types(a.pixels.dtype, b.pixels.dtype)))


def composite(top: Page, bottom: Page, offset: tuple[int, int], device: object) -> Page:
    """The holes of `top` are transparent, and those of `bottom` stay unless `top` covers them."""
    on_top, on_bottom = _overlap(top, bottom, offset)
    holes, under = holes_of(top), holes_of(bottom)
    if _are_pictures(top, bottom):
        layer, base = _with_clear_holes(top, holes), bottom.pixels
        if under is not None:  # NaN would show through even an opaque pixel
            base = np.where(under, base.dtype.type(0), base)
        pixels = hl.image.composite(layer, base, offset=offset, device=device)
        # Over an opaque bottom the result is opaque, and a JPEG could not hold its alpha band.
        if bottom.bands.alpha is None and pixels.shape[2] % 2 == 0:
            pixels = pixels[:, :, :-1]
        has_alpha = layer.shape[2] % 2 == 0
        hides = layer[on_top][:, :, -1:] >= full_scale(layer.dtype) if has_alpha else np.True_
    else:
        _check_alike(top, bottom)
        if top.bands.alpha is not None:
            raise ValueError("only pictures of uint8, uint16 or float32 can be laid over by alpha")
        pixels = bottom.pixels.astype(np.promote_types(top.pixels.dtype, bottom.pixels.dtype))
        hides = np.True_ if holes is None else ~holes[on_top]
        np.copyto(pixels[on_bottom], top.pixels[on_top], where=hides)
    if (missing := _widened(under, pixels)) is not None:
        missing[on_bottom] &= ~hides
    return mark_missing(Page(pixels, _bands(pixels, top, bottom), bottom.metadata), missing)


def _with_clear_holes(picture: Page, holes: NDArray[np.bool_] | None) -> NDArray[Any]:
    pixels = picture.pixels
    if holes is None:
        return pixels
    opaque = np.full(pixels.shape[:2], full_scale(pixels.dtype), pixels.dtype)
    layer = np.dstack([pixels, opaque]) if picture.bands.alpha is None else pixels.copy()
    # Pure red is no hole, though its green and blue are the no-data value of 0.
    colours = holes[:, :, : picture.bands.colours]
    layer[holes.any(axis=2) if pixels.dtype.kind == "f" else colours.all(axis=2)] = 0
    return layer


def _overlap(top: Page, bottom: Page, offset: tuple[int, int]) -> tuple[Any, Any]:
    """The slices of `top` and of `bottom` that lie on each other."""
    on_top, on_bottom = [], []
    for shift, length, limit in zip(offset, top.pixels.shape, bottom.pixels.shape, strict=False):
        start = max(shift, 0)
        stop = max(start, min(shift + length, limit))
        on_top.append(slice(start - shift, stop - shift))
        on_bottom.append(slice(start, stop))
    return tuple(on_top), tuple(on_bottom)


def _is_data(page: Page) -> bool:
    return page.metadata.layout is not None and page.metadata.layout.is_data


def _are_pictures(a: Page, b: Page) -> bool:
    """Whether both hold colours, and not measurements, so that they can be widened to match."""
    if _is_data(a) and _is_data(b) and a.bands.total == b.bands.total and a.bands.alpha is None:
        return False
    return all(it.pixels.dtype.char in "BHf" and it.bands.fit_a_picture for it in (a, b))


def _check_alike(a: Page, b: Page) -> None:
    has_same_bands = (a.bands.total, a.bands.alpha) == (b.bands.total, b.bands.alpha)
    # A picture's 255 means what 1 does in floats.
    has_same_scale = (a.pixels.dtype.kind == "f") == (b.pixels.dtype.kind == "f")
    if not (has_same_bands and (has_same_scale or (_is_data(a) and _is_data(b)))):
        raise ValueError(
            f"one image has {a.bands} of {a.pixels.dtype} and the other {b.bands} of "
            f"{b.pixels.dtype}, and data cannot be widened to match"
        )


def _check_sizes(a: Page, b: Page) -> None:
    if a.pixels.shape[:2] != b.pixels.shape[:2]:
        sizes = [" x ".join(map(str, page.pixels.shape[:2])) for page in (a, b)]
        raise ValueError(f"the images must be of one size, but a is {sizes[0]} and b is {sizes[1]}")


def _bands(pixels: NDArray[Any], a: Page, b: Page) -> Bands:
    if a.bands != b.bands and _are_pictures(a, b):
        return Bands.of_picture(pixels.shape[2])
    return b.bands


def _widened(holes: NDArray[np.bool_] | None, pixels: NDArray[Any]) -> NDArray[np.bool_] | None:
    """The holes of an input, for a result that may have more bands than it."""
    if holes is None or holes.shape == pixels.shape:
        return holes
    return np.repeat(holes.any(axis=2, keepdims=True), pixels.shape[2], axis=2)


def _mixture(a: Page, b: Page, pixels: NDArray[Any]) -> Page:
    """Makes a page of `pixels`, with the metadata and the holes of both inputs."""
    for code in set(PLACE_TAGS).intersection(a.metadata.tiff_tags, b.metadata.tiff_tags):
        ours, theirs = (page.metadata.tiff_tags[code][2] for page in (a, b))
        if len(ours) != len(theirs) or not np.allclose(ours, theirs, rtol=1e-9, atol=1e-12):
            raise ValueError("the images are georeferenced to different places")
    holes = [it for page in (a, b) if (it := _widened(holes_of(page), pixels)) is not None]
    page = Page(pixels, _bands(pixels, a, b), b.metadata.filled_from(a.metadata))
    return mark_missing(page, holes[0] | holes[-1] if holes else None)
