"""paired_distances, cdist, knn and radius_neighbors."""

import functools
import operator
import string
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.core import flatten

import hotloop as hl
from hotloop._formulas.tracing import trace_metric
from hotloop._ops.distances import ARRAY_PARAMETERS, Metric, parameters_of
from hotloop.dask import _neighbours, _statistics, _within
from hotloop.dask._blocks import SUMMARY_META, as_dask, empty, meta_for, native
from hotloop.dask._checks import check, stand_in

_ALL_PAIRS = ("if", "jf", "ij")
_SEARCHES = ("knn", "radius_neighbors")


def paired_distances(
    x: Any,
    y: Any,
    metric: Metric = "euclidean",
    *,
    p: float | None = None,
    w: Any = None,
    V: Any = None,
    VI: Any = None,
    packed: bool = False,
    device: object = None,
) -> da.Array:
    """Measures from each row of `x` to the same row of `y`, as a lazy `hotloop.paired_distances`.

    returns: A Dask array, with a chunk boundary wherever either input has one.

    >>> hd.paired_distances([[0, 0], [1, 1]], [[3, 4], [1, 2]]).compute()
    array([5., 1.])
    """
    job = _Job("paired_distances", {"x": x, "y": y}, metric, p, (w, V, VI), packed, device)
    axes = string.ascii_uppercase[: len(job.shape)] + "f"
    return job.blockwise(
        job.function, (axes[-job.x.ndim :], axes[-job.y.ndim :], axes[:-1]), job.meta
    )


def cdist(
    x: Any,
    y: Any,
    metric: Metric = "euclidean",
    *,
    p: float | None = None,
    w: Any = None,
    V: Any = None,
    VI: Any = None,
    packed: bool = False,
    device: object = None,
) -> da.Array:
    """Measures from each row of `x` to each row of `y`, as a lazy `hotloop.cdist`.

    returns: A Dask matrix, with a block for each chunk of `x`'s rows and each chunk of `y`'s.

    >>> hd.cdist([[0, 0]], [[3, 4], [0, 1]]).compute()
    array([[5., 1.]])
    """
    job = _Job("cdist", {"x": x, "y": y}, metric, p, (w, V, VI), packed, device)
    return job.blockwise(job.function, _ALL_PAIRS, job.meta)


def knn(
    queries: Any,
    data: Any,
    k: int,
    metric: Metric = "euclidean",
    *,
    p: float | None = None,
    w: Any = None,
    V: Any = None,
    VI: Any = None,
    packed: bool = False,
    exclude_self: bool = False,
    device: object = None,
) -> tuple[da.Array, da.Array]:
    """Finds the `k` nearest rows of `data` for each query, as a lazy `hotloop.knn`.

    returns: Dask arrays of the distances and of the indices, chunked as the queries' rows are.
        `dask.compute(distances, indices)` gets both from one search.

    >>> hd.knn([[4]], [[0], [5], [7]], 2)[1].compute()
    array([[1, 2]])
    """
    job = _Job(
        "knn",
        {"queries": queries, "data": data},
        metric,
        p,
        (w, V, VI),
        packed,
        device,
        k=k,
        exclude_self=exclude_self,
    )
    if 0 in job.shape:
        return empty(job.meta, job.shape), empty(job.meta.astype(np.int64), job.shape)
    k = operator.index(k) + bool(exclude_self)
    job.y = _neighbours.join_small_chunks(job.y)
    search = functools.partial(_neighbours.search_block, job.function, k)
    parts = job.blockwise(search, _ALL_PAIRS, SUMMARY_META)
    return _neighbours.nearest_of(parts, k, job.meta, bool(exclude_self))


def radius_neighbors(
    queries: Any,
    data: Any,
    radius: float,
    metric: Metric = "euclidean",
    *,
    p: float | None = None,
    w: Any = None,
    V: Any = None,
    VI: Any = None,
    packed: bool = False,
    exclude_self: bool = False,
    device: object = None,
) -> tuple[da.Array, da.Array, da.Array]:
    """Finds the rows of `data` within `radius` of each query, as a lazy `hotloop.radius_neighbors`.

    returns: Dask arrays of the distances, the indices and the offsets. The first two have a chunk
        of unknown length for each chunk of queries. `dask.compute` gets all three from one search.

    >>> hd.radius_neighbors([[4]], [[0], [5], [7]], 3)[1].compute()
    array([1, 2])
    """
    job = _Job(
        "radius_neighbors",
        {"queries": queries, "data": data},
        metric,
        p,
        (w, V, VI),
        packed,
        device,
        radius=radius,
    )
    longs = job.meta.astype(np.int64)
    if 0 in (len(job.x), len(job.y)):
        return empty(job.meta, (0,)), empty(longs, (0,)), da.zeros_like(longs, shape=job.shape)
    job.y = _neighbours.join_small_chunks(job.y)
    search = functools.partial(_within.search_block, job.function, float(radius))
    return _within.rows_of(
        job.blockwise(search, _ALL_PAIRS, SUMMARY_META), job.meta, bool(exclude_self)
    )


class _Job:
    """A checked call, whose two tables have their features in one chunk."""

    def __init__(
        self,
        name: str,
        tables: Mapping[str, Any],
        metric: Metric,
        p: float | None,
        arrays: tuple[Any, Any, Any],
        packed: bool,
        device: object,
        **options: Any,
    ) -> None:
        labelled = zip(ARRAY_PARAMETERS, arrays, strict=True)
        given = {label: array for label, array in labelled if array is not None}
        if callable(metric):
            metric = trace_metric(name, metric, list(map(stand_in, tables.values()))).frozen()
        self.name, self.metric = name, metric
        self.shape, dtype = check(
            name, {**tables, **given}, device, metric=metric, p=p, packed=packed, **options
        )
        self.x, self.y = (as_dask(table).rechunk({-1: -1}) for table in tables.values())
        if name != "paired_distances" and max(self.x.ndim, self.y.ndim) > 2:
            raise ValueError(
                f"{name}: Dask arrays must be 2-D, but have shapes {self.x.shape} and "
                f"{self.y.shape}; for a batch, map hotloop.{name} over its blocks"
            )
        if name == "radius_neighbors":  # whose plan describes the offsets
            dtype = check("knn", tables, device, k=0)[1]
        if given and "VI" not in given:
            _refuse_negatives(name, metric, self.x.shape[-1], given)
        self.given = {label: as_dask(array) for label, array in given.items()}
        self.meta = meta_for([self.x, self.y, *self.given.values()], dtype)
        self.function = native(
            name, device, metric=metric, p=None if p is None else float(p), packed=bool(packed)
        )

    def blockwise(
        self, function: Callable[..., Any], axes: tuple[str, str, str], meta: Any
    ) -> da.Array:
        """Maps `function` over pairs of blocks. `axes` has the indices of x, y and the result."""
        if 0 in self.shape:
            return empty(meta, self.shape)
        parameters = self.given or self._statistics()
        arguments = [self.x, axes[0], self.y, axes[1]]
        for array in parameters.values():
            arguments += [array.rechunk(-1), "fg"[: array.ndim]]
        task = functools.partial(_compare_blocks, function, tuple(parameters))
        return da.blockwise(
            task,
            axes[2],
            *arguments,
            align_arrays=axes != _ALL_PAIRS,  # there it would only warn of the many blocks
            token=f"hotloop-{self.name}",
            meta=meta,
        )

    def _statistics(self) -> dict[str, da.Array]:
        """The default V or VI, which a block would otherwise take from its own rows alone."""
        if self.x.shape[-1] == 0:
            return {}
        tables = [self.y] if self.name in _SEARCHES else [self.x, self.y]
        if "V" in parameters_of(self.metric):
            return _statistics.variances(tables)
        if "VI" in parameters_of(self.metric):
            return _statistics.inverse_covariance(self.name, tables)
        return {}


def _compare_blocks(function: Callable[..., Any], labels: Sequence[str], *nested: Any) -> Any:
    # Each block comes in a list of one for each axis that the result lacks.
    x, y, *arrays = flatten(list(nested))
    parameters = dict(zip(labels, arrays, strict=True))
    if (scales := parameters.pop(_statistics.SCALES, None)) is not None:
        x, y = _statistics.scaled(x, scales), _statistics.scaled(y, scales)
    return function(x, y, **parameters)


def _refuse_negatives(name: str, metric: Metric, features: int, arrays: Mapping[str, Any]) -> None:
    """Compares one pair of rows, since only a call that runs reads the values of w or V."""
    row = np.ones((1, features))
    arguments = (row, row, 1) if name in _SEARCHES else (row, row)
    values = {label: stand_in(array) for label, array in arrays.items()}
    getattr(hl, name)(*arguments, metric, **values, device="cpu")
