"""Runs a filter on each block with a halo of its neighbours' pixels, and trims the result.

A halo stops at the image's edge, where the native call supplies the border, so that a long filter
reflects more than once and `cval` keeps its precision. Only "wrap" needs pixels from the far side.
Chunks are joined until they are as long as the halo, so a very short axis becomes a single chunk.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import dask.array as da
from dask.array.overlap import overlap

from hotloop.dask._blocks import Chunks, at_least, without_empty


def map_with_halos(
    name: str,
    function: Callable[..., Any],
    image: da.Array,
    *shared: da.Array,
    paired: Sequence[int],
    depths: Sequence[int],
    wraps: bool,
    shape: tuple[int, ...],
    meta: Any,
) -> da.Array:
    """`function(image, *shared)`, whose output i reads pixels within `depths[axis]` of pixel i.

    The result has `shape`, and the image's chunks, cut short or with the last one grown to fit. The
    first axes of `shared` broadcast against the image's axes `paired`.
    """
    joined = image.rechunk(tuple(map(at_least, depths, image.chunks)))
    halos = {axis: depth if joined.numblocks[axis] > 1 else 0 for axis, depth in enumerate(depths)}
    padded = overlap(joined, halos, "periodic" if wraps else "none")
    chunks = tuple(map(_fitted, joined.chunks, shape))
    kept = [_kept(chunks[axis], halo, wraps) for axis, halo in halos.items()]
    task = functools.partial(
        _filter_block, function, kept, [(it, _spans(chunks[it])) for it in paired]
    )
    arguments = [padded, *(array.rechunk(-1) for array in shared)]
    result = da.map_blocks(task, *arguments, token=f"hotloop-{name}", chunks=chunks, meta=meta)
    wanted = map(_fitted, image.chunks, shape)
    return result.rechunk(tuple(map(without_empty, wanted)))


def _fitted(chunks: Chunks, length: int) -> Chunks:
    """As many chunks, which add up to `length` and keep the boundaries that lie within it."""
    boundaries = [min(end, length) for end in itertools.accumulate(chunks[:-1])]
    return tuple(end - start for start, end in itertools.pairwise([0, *boundaries, length]))


def _spans(chunks: Chunks) -> list[slice]:
    return [slice(*it) for it in itertools.pairwise([0, *itertools.accumulate(chunks)])]


def _kept(chunks: Chunks, halo: int, wraps: bool) -> list[slice]:
    """Where each chunk lies in the result for its padded block."""
    starts = [halo if wraps or index > 0 else 0 for index in range(len(chunks))]
    return [slice(start, start + size) for start, size in zip(starts, chunks, strict=True)]


def _filter_block(
    function: Callable[..., Any],
    kept: Sequence[Sequence[slice]],
    paired: Sequence[tuple[int, Sequence[slice]]],
    block: Any,
    *shared: Any,
    block_id: Sequence[int] = (),
) -> Any:
    part = tuple(slices[index] for slices, index in zip(kept, block_id, strict=True))
    spans = [slices[block_id[axis]] for axis, slices in paired]

    def own_part(array: Any) -> Any:
        pairs = zip(spans, array.shape, strict=False)
        return array[tuple(span if length > 1 else slice(None) for span, length in pairs)]

    return function(block, *map(own_part, shared))[part]
