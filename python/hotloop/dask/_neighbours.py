"""knn's search: each block of queries against each block of data, then a tree of merges."""

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import dask.array as da
import numpy as np

from hotloop.dask._blocks import SUMMARY_META, Chunks, at_least, merge_along

# The core uses another kernel for a few rows than for many, and its rounding would break the ties
# between equal rows. So chunks are joined until they have this many rows, or bytes.
_FEWEST_ROWS = 512
_FEWEST_BYTES = 2**23


class Nearest(NamedTuple):
    """The neighbours of a block of queries, among a run of consecutive rows of the data."""

    distances: Any
    indices: Any  # from the start of the run
    rows: int  # in the run


def join_small_chunks(data: da.Array) -> da.Array:
    row_bytes = max(data.shape[1] * data.dtype.itemsize, 1)
    fewest = min(_FEWEST_ROWS, _FEWEST_BYTES // row_bytes)
    return data.rechunk({0: at_least(fewest, data.chunks[0])})


def search_block(
    knn: Callable[..., Any], k: int, queries: Any, data: Any, **parameters: Any
) -> Nearest:
    distances, indices = knn(queries, data, min(k, len(data)), **parameters)
    return Nearest(distances, indices, len(data))


def nearest_of(
    parts: da.Array, k: int, meta: Any, excludes_self: bool
) -> tuple[da.Array, da.Array]:
    """The distances and indices, from a Nearest for each block of queries and each of data."""
    best = merge_along(1, parts, functools.partial(_merge, k), "hotloop-merge-knn")
    if excludes_self:
        best, k = map_with_starts(_without_self, best, parts.chunks[0]), k - 1

    def field(name: str, dtype: Any) -> da.Array:
        return da.map_blocks(
            operator.attrgetter(name),
            best,
            token=f"hotloop-knn-{name}",
            new_axis=1,
            chunks=(parts.chunks[0], (k,)),
            meta=meta.astype(dtype),
        )

    return field("distances", meta.dtype), field("indices", np.int64)


def map_with_starts(
    function: Callable[[Any, int], Any], summaries: da.Array, chunks: Chunks
) -> da.Array:
    """Calls `function` with the summary of each block of queries, and its first query's number."""
    starts = tuple(itertools.accumulate(chunks, initial=0))
    task = functools.partial(_with_start, function, starts)
    return da.map_blocks(task, summaries, token="hotloop-exclude-self", meta=SUMMARY_META)


def _with_start(
    function: Callable[[Any, int], Any], starts: Sequence[int], summary: Any, block_id: Any = None
) -> Any:
    return function(summary, starts[block_id[0]])


def _without_self(found: Nearest, start: int) -> Nearest:
    """Each query loses its own row, or else its last neighbour."""
    indices = found.indices
    is_self = indices == np.arange(start, start + len(indices), like=indices)[:, None]
    is_after = is_self.cumsum(axis=1)[:, :-1] > 0
    distances, indices = (np.where(is_after, it[:, 1:], it[:, :-1]) for it in found[:2])
    return Nearest(distances, indices, found.rows)


def _merge(k: int, parts: Sequence[Nearest]) -> Nearest:
    """The runs come in order, so a stable sort gives ties to the lowest index. NaN sorts last."""
    *starts, rows = itertools.accumulate((part.rows for part in parts), initial=0)
    distances = np.concatenate([part.distances for part in parts], axis=1)
    indices = np.concatenate(
        [part.indices + start for part, start in zip(parts, starts, strict=True)], axis=1
    )
    order = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return Nearest(
        np.take_along_axis(distances, order, 1), np.take_along_axis(indices, order, 1), rows
    )
