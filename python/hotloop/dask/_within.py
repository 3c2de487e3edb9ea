"""radius_neighbors: each block of queries against each block of data, then a tree of merges."""

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import dask.array as da
import numpy as np

from hotloop.dask._blocks import SUMMARY_META, merge_along
from hotloop.dask._neighbours import map_with_starts


class Within(NamedTuple):
    """The pairs of a block of queries and a run of consecutive rows, counted from their starts."""

    queries: Any
    distances: Any
    indices: Any
    shape: tuple[int, int]  # the queries in the block, and the rows in the run


def search_block(
    search: Callable[..., Any], radius: float, queries: Any, data: Any, **parameters: Any
) -> Within:
    distances, indices, offsets = search(queries, data, radius, **parameters)
    owners = np.searchsorted(offsets, np.arange(len(indices), like=indices), side="right") - 1
    return Within(owners, distances, indices, (len(queries), len(data)))


def rows_of(parts: da.Array, meta: Any, excludes_self: bool) -> tuple[da.Array, da.Array, da.Array]:
    """The distances, indices and offsets, from a Within for each block of queries and of data."""
    chunks, longs = parts.chunks[0], meta.astype(np.int64)
    found = merge_along(1, parts, _join, "hotloop-merge-within")
    if excludes_self:
        found = map_with_starts(_without_self, found, chunks)
    found = da.map_blocks(_sorted, found, token="hotloop-sort-within", meta=SUMMARY_META)

    def field(name: str, like: Any) -> da.Array:
        unknown = ((np.nan,) * len(chunks),)
        return da.map_blocks(
            operator.attrgetter(name),
            found,
            token=f"hotloop-within-{name}",
            chunks=unknown,
            meta=like,
        )

    counts = da.map_blocks(
        _counts, found, token="hotloop-within-counts", chunks=(chunks,), meta=longs
    )
    offsets = da.concatenate([da.zeros_like(longs, shape=1), counts.cumsum(axis=0)])
    return field("distances", meta), field("indices", longs), offsets


def _join(parts: Sequence[Within]) -> Within:
    *starts, rows = itertools.accumulate((part.shape[1] for part in parts), initial=0)
    return Within(
        np.concatenate([part.queries for part in parts]),
        np.concatenate([part.distances for part in parts]),
        np.concatenate([part.indices + start for part, start in zip(parts, starts, strict=True)]),
        (parts[0].shape[0], rows),
    )


def _picked(found: Within, places: Any) -> Within:
    return Within(
        found.queries[places], found.distances[places], found.indices[places], found.shape
    )


def _without_self(found: Within, start: int) -> Within:
    return _picked(found, found.indices != found.queries + start)


def _sorted(found: Within) -> Within:
    """The runs were joined in order, so stable sorts give ties to the lowest index."""
    order = np.argsort(found.distances, kind="stable")
    return _picked(found, order[np.argsort(found.queries[order], kind="stable")])


def _counts(found: Within) -> Any:
    numbers = np.arange(found.shape[0] + 1, like=found.queries)
    return np.diff(np.searchsorted(found.queries, numbers))
