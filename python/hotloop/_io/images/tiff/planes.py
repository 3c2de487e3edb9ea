"""Finding a TIFF's pages, however they are packed, and reading their samples."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Plane(NamedTuple):
    """What a user calls a page. One of the file's own pages may hold many."""

    page: Any
    place: int = 0  # its index in that page
    mask: Any = None  # the page of GDAL's mask


def find_planes(tiff: Any) -> list[Plane]:
    """Lists the file's planes, leaving out thumbnails, pyramid levels and masks."""
    every = _pages(tiff)
    pages = [page for page in every if not (page.is_reduced or page.is_mask)] or every[:1]
    masks = {it.index - 1: it for it in every if it.is_mask and not it.is_reduced}
    if len(pages) == len(masks) == 1:  # the mask may come after the pyramid
        masks = {pages[0].index: masks.popitem()[1]}
    return [
        Plane(page, place, masks.get(page.index))
        for page in pages
        for place in range(_depth(tiff, page, len(every) == 1))
    ]


def _pages(tiff: Any) -> list[Any]:
    found: dict[int, Any] = {}
    for page in tiff.pages:
        if page.offset in found:  # the list has a cycle, which tifffile would follow for ever
            return list(found.values())
        found[page.offset] = page.aspage()
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    if not found or tiff.filehandle.read(tiff.tiff.offsetsize) != bytes(tiff.tiff.offsetsize):
        raise ValueError("the file is truncated or damaged: its list of pages breaks off")
    return list(found.values())


def _depth(tiff: Any, page: Any, is_alone: bool) -> int:
    """Counts a page's planes. ImageJ, MetaMorph and tifffile may pack more after its own."""
    is_packed = tiff.is_shaped and '"truncated": true' in page.description
    if page.imagedepth > 1 or not (is_packed or (is_alone and (tiff.is_imagej or tiff.is_stk))):
        return max(1, int(page.imagedepth))
    series = next((it for it in tiff.series if it.keyframe.index == page.index), page)
    depth: int = max(1, series.size // max(1, page.size))
    present = (tiff.filehandle.size - page.dataoffsets[0]) // max(1, page.nbytes)
    # A description that was copied from a stack onto a lone page promises planes, too.
    promised = tiff.imagej_metadata.get("images", 1) if tiff.is_imagej and present > 1 else 1
    if page.is_final and present < max(depth, promised):
        raise ValueError("the file is truncated")
    if depth > 1 and not page.is_final:
        raise ValueError("it packs a compressed stack into one page")
    return depth


def check_whole(page: Any) -> None:
    """Refuses a page with a missing strip, which tifffile would only log and fill with zeros."""
    ends = [sum(part) for part in zip(page.dataoffsets, page.databytecounts, strict=False)]
    if len(ends) < math.prod(page.chunked) or max(ends, default=0) > page.parent.filehandle.size:
        raise ValueError("the file is truncated")


def samples_of(planes: Sequence[Plane]) -> Iterator[NDArray[Any]]:
    """Yields each plane's samples, as H x W x samples."""
    volume, source = np.empty(0), None
    for page, place, _ in planes:
        if place and page.imagedepth == 1:
            tiff, start = page.parent, page.dataoffsets[0] + place * page.nbytes
            tiff.filehandle.seek(start)
            flat = tiff.filehandle.read_array(tiff.byteorder + page.dtype.char, page.size)
            stored = flat.reshape(page.shaped)[:, 0]
        else:
            if page is not source:
                # tifffile's own threads would hold up a program that has been interrupted.
                volume = page.asarray(squeeze=False, maxworkers=1).reshape(page.shaped)
                source = page
            stored = volume[:, place]
        yield stored[0] if len(stored) == 1 else np.moveaxis(stored[..., 0], 0, 2)
