"""Merges blocks that hold summaries, not arrays, in a tree."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array
from dask.core import flatten

SUMMARY_META = np.empty(0, object)

Merge = Callable[[Sequence[Any]], Any]


def merge_along(axis: int | None, summaries: da.Array, merge: Merge, name: str) -> da.Array:
    """Reduces `axis`, or all axes. `merge` gets neighbours, in their order."""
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
