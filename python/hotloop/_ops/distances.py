"""paired_distances, cdist, pdist and knn."""

import operator
from collections.abc import Sequence
from typing import Any, SupportsFloat

from hotloop import _core
from hotloop._runtime import calls
from hotloop._runtime.operands import Operand, adopt, real_number

ARRAY_PARAMETERS = ("w", "V", "VI")
_SHORT_CUTS = {
    "paired_distances": _core.paired_distances_directly,
    "cdist": _core.cdist_directly,
    "pdist": _core.pdist_directly,
}


def paired_distances(
    x: Any,
    y: Any,
    metric: str = "euclidean",
    *,
    p: float | None = None,
    w: Any = None,
    V: Any = None,
    VI: Any = None,
    out: Any = None,
    device: object = None,
) -> Any:
    """The distance from each row of `x` to the same row of `y`.

    Features lie on the last axis, and the other axes broadcast. The metrics and their parameters
    are those of `scipy.spatial.distance.cdist`: weights `w`, Minkowski's `p`, and `V` and `VI` for
    "seuclidean" and "mahalanobis", which by default come from the rows of both inputs. The default
    `V` leaves a constant feature out. The result is float32 if both inputs are floats of at most
    32 bits, and otherwise float64.
    """
    return _run("paired_distances", x, y, metric, p, (w, V, VI), out, device)


def cdist(
    x: Any,
    y: Any,
    metric: str = "euclidean",
    *,
    p: float | None = None,
    w: Any = None,
    V: Any = None,
    VI: Any = None,
    out: Any = None,
    device: object = None,
) -> Any:
    """The n x m distances from the n rows of `x` to the m rows of `y`.

    Metrics and dtypes are those of `paired_distances`.
    """
    return _run("cdist", x, y, metric, p, (w, V, VI), out, device)


def pdist(
    x: Any,
    metric: str = "euclidean",
    *,
    p: float | None = None,
    w: Any = None,
    V: Any = None,
    VI: Any = None,
    out: Any = None,
    device: object = None,
) -> Any:
    """The n (n - 1) / 2 distances between the rows of `x`: (0, 1), (0, 2), ..., (1, 2), ...

    Metrics and dtypes are those of `paired_distances`.
    """
    return _run("pdist", x, x, metric, p, (w, V, VI), out, device)


def knn(
    queries: Any,
    data: Any,
    k: int,
    metric: str = "euclidean",
    *,
    p: float | None = None,
    w: Any = None,
    V: Any = None,
    VI: Any = None,
    device: object = None,
) -> tuple[Any, Any]:
    """For each query, the distances to the `k` nearest rows of `data`, and their int64 indices.

    The nearest comes first, ties go to the lowest index, and NaN comes last. The matrix of all
    distances is never made. Metrics and dtypes are those of `paired_distances`, but the default
    `V` and `VI` come from `data` alone, so no query's neighbours depend on the other queries.
    """
    try:
        count = operator.index(k)
    except TypeError:
        raise TypeError(f"knn: k must be an integer, but is {k!r}") from None
    if count.bit_length() > 63:
        raise ValueError(f"knn: k is {count}, but must be from 0 to the number of rows of data")
    found: tuple[Any, Any] = _run("knn", queries, data, metric, p, (w, V, VI), None, device, count)
    return found


calls.explainable(paired_distances, cdist, pdist, knn)


def takes(metric: str, **parameter: Any) -> bool:
    """Whether `metric` has this parameter, given for one feature. The core knows every alias."""
    try:
        calls.explain(cdist, [[0]], [[0]], metric, **parameter, device="cpu")
    except TypeError:
        return False
    return True


def _power(p: object, name: str) -> float:
    """As the core takes it, where 0 means none."""
    if p is None:
        return 0.0
    if isinstance(p, str | bytes) or not isinstance(p, SupportsFloat):
        raise TypeError(f"{name}: p must be a number, but is {p!r}")
    if (power := real_number(p, name, "p")) == 0:
        raise ValueError(f"{name}: p must be greater than 0, but is {p}")
    return power


def describe_metric(
    name: str, metric: str, p: object, arrays: Sequence[Operand | None] = (None, None, None)
) -> tuple[Any, ...]:
    """The metric, with its w, V and VI, as the core takes it."""
    if not isinstance(metric, str) or "\0" in metric:
        raise TypeError(f"{name}: metric must be a name, such as 'canberra', but is {metric!r}")
    return (metric, _power(p, name), *[operand and operand.view for operand in arrays])


def _run(
    name: str,
    x: Any,
    y: Any,
    metric: str,
    p: object,
    arrays: tuple[Any, Any, Any],
    out: Any,
    device: object,
    k: int | None = None,
) -> Any:
    if k is None and arrays[0] is arrays[1] is arrays[2] is None:
        result = _SHORT_CUTS[name](x, y, out, device, describe_metric(name, metric, p))
        if result is not None:
            return result
    first = adopt(x, name, "x" if k is None else "queries")
    second = first if name == "pdist" else adopt(y, name, "y" if k is None else "data")
    given = [
        None if array is None else adopt(array, name, label)
        for array, label in zip(arrays, ARRAY_PARAMETERS, strict=True)
    ]
    described = describe_metric(name, metric, p, given)
    return calls.run(
        name,
        getattr(_core, name),
        first,
        second,
        (described,) if k is None else (described, k, None),
        out=out,
        device=device,
        others=[operand for operand in given if operand is not None],
        has_indices=k is not None,
    )
