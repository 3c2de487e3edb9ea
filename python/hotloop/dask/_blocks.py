"""Makes Dask arrays of arguments, runs native calls on their blocks, and merges the results."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.array.overlap import ensure_minimum_chunksize
from dask.array.utils import meta_from_array
from dask.core import flatten

import hotloop as hl
from hotloop._runtime.wrappers import unwrap_lazily
from hotloop.dask._checks import is_stored

Chunks = tuple[int, ...]  # along one axis
Merge = Callable[[Sequence[Any]], Any]

SUMMARY_META = np.empty(0, object)  # for blocks that hold a Python object, and not an array


def as_dask(value: Any) -> da.Array:
    """Converts to a Dask array in which only an empty axis has an empty chunk."""
    if isinstance(value, hl.Array):  # it cannot be sliced or sent
        value = value.to_numpy()
    value = unwrap_lazily(value).as_masked_array()
    array = da.asarray(value if is_stored(value) else np.asanyarray(value), asarray=False)
    return array.rechunk(tuple(map(without_empty, array.chunks)))


def without_empty(chunks: Chunks) -> Chunks:
    return tuple(filter(None, chunks)) or (0,)


def at_least(least: int, chunks: Chunks) -> Chunks:
    """Joins the chunks that are shorter than `least` to their neighbours."""
    return tuple(ensure_minimum_chunksize(min(least, sum(chunks)), chunks))


def meta_for(arrays: Iterable[da.Array], dtype: Any) -> Any:
    """An empty array of the result's kind: that of the first argument on a GPU, or NumPy's."""
    metas = map(meta_from_array, arrays)
    kind = next((it for it in metas if hasattr(it, "__cuda_array_interface__")), np.empty(0))
    return np.empty_like(kind, dtype, shape=(0,))


def empty(meta: Any, shape: tuple[int, ...]) -> da.Array:
    """A result with no elements."""
    return da.from_array(np.empty_like(meta, shape=shape), chunks=-1, asarray=False)


def native(name: str, device: object, **options: Any) -> Callable[..., Any]:
    """The operation with its options. Only the device's name travels, for a worker to look up."""
    return functools.partial(_call, name, device=None if device is None else str(device), **options)


def _call(name: str, *blocks: Any, **options: Any) -> Any:
    return getattr(hl, name)(*blocks, **options)


def merge_along(axis: int | None, summaries: da.Array, merge: Merge, name: str) -> da.Array:
    """Reduces `axis`, or all axes, in a tree. `merge` gets adjacent summaries, in order."""
    return da.reduction(
        summaries,
        _leaf,
        functools.partial(_branch, merge),
        axis=axis,
        concatenate=False,
        dtype=object,
        meta=meta_from_array(SUMMARY_META, 0 if axis is None else summaries.ndim - 1),
        name=name,
    )


def _leaf(summary: Any, **_: Any) -> Any:
    return summary


def _branch(merge: Merge, nested: list[Any], **_: Any) -> Any:
    return merge(list(flatten(nested)))
