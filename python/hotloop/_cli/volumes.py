"""Filtering the pages of a stack as volumes."""

import json
import math
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hotloop._cli.filtering import filter_page
from hotloop._cli.kernels import Kernel
from hotloop._io.images.pages import Page, Stack


def filter_volumes(pages: list[Page], kernel: Kernel, **settings: Any) -> list[Page]:
    """Filters each channel and time of the stack along its depth too. It changes `pages`."""
    if len(pages) == 1:
        raise ValueError("--volume needs a stack, but this is one page")
    for numbers in _page_numbers(pages[0].metadata.stack, len(pages)).tolist():
        layers = _filter_layers([pages[number] for number in numbers], kernel, settings)
        for number, layer in zip(numbers, layers, strict=True):
            pages[number] = layer
    return pages


def _filter_layers(layers: list[Page], kernel: Kernel, settings: dict[str, Any]) -> list[Page]:
    """Alpha and holes are dealt with on one tall page, which only the kernel sees as a volume."""
    first, count = layers[0], len(layers)
    if any(
        (it.header, it.metadata.nodata) != (first.header, first.metadata.nodata) for it in layers
    ):
        raise ValueError("--volume needs pages of one size, dtype, set of bands and no-data value")

    def deep(tall: NDArray[Any]) -> NDArray[Any]:
        return tall.reshape(count, -1, *tall.shape[1:])

    def apply(tall: NDArray[Any], out: NDArray[Any] | None = None, **rest: Any) -> Any:
        result = kernel.apply(deep(tall), out=None if out is None else deep(out), **rest)
        return result.reshape(tall.shape)

    masks, mask = [it.metadata.mask for it in layers], None
    if any(it is not None for it in masks):
        valid = np.ones(first.pixels.shape[:2], bool)
        mask = np.concatenate([valid if it is None else it for it in masks])
    pixels = np.concatenate([it.pixels for it in layers])
    page = Page(pixels, first.bands, first.metadata._replace(mask=mask))
    page = filter_page(page, kernel._replace(apply=apply), **settings)
    masks = [None] * count if page.metadata.mask is None else list(deep(page.metadata.mask))
    return [
        Page(pixels, first.bands, layer.metadata._replace(mask=mask))
        for layer, pixels, mask in zip(layers, deep(page.pixels), masks, strict=True)
    ]


def _page_numbers(stack: Stack | None, pages: int) -> NDArray[np.int64]:
    """A row for each volume."""
    axes, lengths = _page_axes(stack, pages) if stack is not None else ("Z", [pages])
    if math.prod(lengths) != pages:
        raise ValueError(f"--volume: the file's description does not fit its {pages} pages")
    long = "".join(axis for axis, length in zip(axes, lengths, strict=True) if length > 1)
    if long.count("Z") != 1:
        raise ValueError(f"--volume needs an axis of depth, Z, but the pages' axes are {long}")
    numbers = np.arange(pages).reshape([length for length in lengths if length > 1])
    numbers = np.moveaxis(numbers, long.index("Z"), -1)
    return numbers.reshape(-1, numbers.shape[-1])


def _page_axes(stack: Stack, pages: int) -> tuple[str, list[int]]:
    """The letters and the lengths of the axes along which the pages lie, the slowest first."""
    text = stack.text.decode(errors="replace")

    def number(pattern: str) -> int:
        return int(found[1]) if (found := re.search(pattern, text)) else 1

    if stack.kind == "imagej":
        lengths = [number(rf"\n{name}=(\d+)") for name in ("frames", "slices", "channels")]
        return ("TZC", lengths) if max(lengths) > 1 else ("Z", [pages])
    if stack.kind == "ome":
        orders = re.findall(r"DimensionOrder=.XY([ZCT]{3})", text)
        if len(orders) != 1:
            raise ValueError(f"--volume needs one OME image, but the file has {len(orders)}")
        sizes = {axis: max(number(rf"\bSize{axis}=.(\d+)"), 1) for axis in "ZT"}
        sizes["C"] = pages // (sizes["Z"] * sizes["T"])  # some channels may share a page
        return orders[0][::-1], [sizes[axis] for axis in orders[0][::-1]]
    described = json.loads(text) if text.startswith("{") else {}
    shape = [int(length) for length in described.get("shape", [pages])]
    count = next((k for k in range(len(shape)) if math.prod(shape[:k]) >= pages), len(shape))
    axes = str(described.get("axes", "")).ljust(count, "Q")[:count]
    # One axis with no name is taken for the depth.
    is_one_axis = max(shape[:count], default=0) == pages
    return re.sub("[QI]", "Z", axes) if is_one_axis else axes, shape[:count]
