"""paired_distances, cdist, pdist, knn and radius_neighbors."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from hotloop import _core
from hotloop._formulas.graph import Formula
from hotloop._formulas.tracing import trace_metric
from hotloop._ops import COMMON_FIELDS
from hotloop._runtime import docstrings
from hotloop._runtime.explaining import explainable
from hotloop._runtime.settings import real_number
from hotloop._runtime.tracing import uncompiled

__all__ = ["cdist", "knn", "paired_distances", "pdist", "radius_neighbors"]

Metric = str | Callable[[Any, Any], Any] | Formula
ARRAY_PARAMETERS = ("w", "V", "VI")
FORMULA_METRICS = ("chisquare", "hellinger", "kullback_leibler", "haversine", "nan_euclidean")
_FIELDS = """
    x, y, queries, data: Arrays with a row for each point and a column for each feature.
    metric: The name of one of `scipy.spatial.distance.cdist`'s metrics, such as "cosine";
        "neg_inner_product", "chisquare", "hellinger", "kullback_leibler", "haversine" or
        "nan_euclidean"; or a function of two rows that is written in NumPy.
    p: The power of "minkowski", which is 2 by default.
    w: A weight for each feature.
    V, VI: The variances for "seuclidean", and the inverse covariance for "mahalanobis". By default
        they come from all rows of the inputs, and `V` leaves a constant feature out.
    packed: Whether the rows are bytes from `np.packbits`, for "hamming" and the boolean metrics.
    exclude_self: Whether query i leaves out row i of the data.
    returns: An array of the inputs' kind. It is float32 if they are floats of at most 32 bits, and
        otherwise float64.
"""


@explainable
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
    out: Any = None,
    device: object = None,
) -> Any:
    """Computes the distance from each row of `x` to the same row of `y`.

    x, y: Arrays with the features on the last axis. The other axes broadcast.

    >>> hl.paired_distances([[0, 0], [1, 1]], [[3, 4], [1, 2]]).tolist()
    [5.0, 1.0]
    """
    described = describe_metric("paired_distances", metric, p, w, V, VI, packed, (x, y))
    return _core.paired_distances(x, y, described, out, device)


@explainable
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
    out: Any = None,
    device: object = None,
) -> Any:
    """Computes the n x m distances from the n rows of `x` to the m rows of `y`.

    x, y: Arrays of n x d and m x d. Any further leading axes are a batch, and broadcast.

    >>> hl.cdist([[0, 0], [1, 1]], [[3, 4]], "cityblock").tolist()
    [[7.0], [5.0]]
    """
    described = describe_metric("cdist", metric, p, w, V, VI, packed, (x, y))
    return _core.cdist(x, y, described, out, device)


@explainable
def pdist(
    x: Any,
    metric: Metric = "euclidean",
    *,
    p: float | None = None,
    w: Any = None,
    V: Any = None,
    VI: Any = None,
    packed: bool = False,
    out: Any = None,
    device: object = None,
) -> Any:
    """Gives the n (n - 1) / 2 distances between the rows of `x`: (0, 1), (0, 2), ..., (1, 2), ...

    x: An array of n x d. Any further leading axes are a batch.

    >>> hl.pdist([[0], [1], [5]]).tolist()
    [1.0, 5.0, 4.0]
    """
    described = describe_metric("pdist", metric, p, w, V, VI, packed, (x,))
    return _core.pdist(x, described, out, device)


@explainable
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
) -> tuple[Any, Any]:
    """Finds the exact nearest rows of `data` for each query, without a matrix of all distances.

    queries, data: Arrays of n x d and m x d. Any further leading axes are a batch, and broadcast.
    k: How many neighbours to find for each query.
    V, VI: As in `cdist`, but by default from `data` alone, so that queries are independent.
    returns: The distances, in `cdist`'s dtype, and the int64 indices. Each has a row of `k` for
        each query. The nearest comes first, ties go to the lowest index, and NaN comes last.

    >>> distances, indices = hl.knn([[4]], [[0], [5], [2]], 2)
    >>> distances.tolist(), indices.tolist()
    ([[1.0, 2.0]], [[1, 2]])
    """
    described = describe_metric("knn", metric, p, w, V, VI, packed, (queries, data))
    found: tuple[Any, Any] = _core.knn(
        queries, data, count_of(k), described, bool(exclude_self), device
    )
    return found


@explainable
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
) -> tuple[Any, Any, Any]:
    """Finds exactly the rows of `data` that are within `radius` of each query.

    radius: The greatest distance, which is included. It is rounded to the distances' dtype.
    V, VI: As in `cdist`, but by default from `data` alone, so that queries are independent.
    returns: The distances, the int64 indices and the n + 1 int64 offsets, which `scipy.sparse`
        takes as a CSR matrix. Query i has the entries from `offsets[i]` up to `offsets[i + 1]`, in
        `knn`'s order.

    >>> [it.tolist() for it in hl.radius_neighbors([[4], [9]], [[0], [5], [2]], 2)]
    [[1.0, 2.0], [1, 2], [0, 2, 2]]
    """
    name = "radius_neighbors"
    described = describe_metric(name, metric, p, w, V, VI, packed, (queries, data))
    limit = real_number(radius, name, "radius")
    return in_csr_order(
        _core.radius_neighbors(queries, data, limit, described, bool(exclude_self), device)
    )


docstrings.complete(__name__, COMMON_FIELDS + _FIELDS)


def count_of(k: Any) -> int:
    try:
        count = operator.index(k)
    except TypeError:
        raise TypeError(f"knn: k must be an integer, but is {k!r}") from None
    if count.bit_length() > 63:
        raise ValueError(f"knn: k is {count}, but must be from 0 to the number of rows of data")
    return count


def in_csr_order(found: Any) -> tuple[Any, Any, Any]:
    """The core gives the offsets first. Under `explain` it gives an Explanation."""
    ordered: tuple[Any, Any, Any] = (*found[1:], found[0]) if isinstance(found, tuple) else found
    return ordered


def parameters_of(metric: Metric) -> frozenset[str]:
    """Those of p, w, V, VI and packed that the metric takes."""
    if not isinstance(metric, str):
        return frozenset()
    return frozenset(_core.metric_parameters(describe_metric("hotloop", metric)[0]).split())


def describe_metric(
    name: str,
    metric: Metric,
    p: object = None,
    w: Any = None,
    V: Any = None,
    VI: Any = None,
    packed: object = False,
    tables: Sequence[Any] = (),
) -> tuple[Any, float, Any, Any, Any, bool]:
    """The metric as the binding takes it, where a power of 0 means none.

    A function is traced for the rows of `tables`.
    """
    if callable(metric):
        metric = uncompiled(trace_metric)(name, metric, tables)
    elif not isinstance(metric, Formula) and (not isinstance(metric, str) or "\0" in metric):
        raise TypeError(
            f"{name}: metric must be a name, such as 'canberra', or a function, but is {metric!r}"
        )
    if p is None:
        return metric, 0.0, w, V, VI, bool(packed)
    if (power := real_number(p, name, "p")) == 0:
        raise ValueError(f"{name}: p must be greater than 0, but is {p}")
    return metric, power, w, V, VI, bool(packed)
