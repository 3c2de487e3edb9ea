"""Drop-ins for scipy.spatial.distance. docs/drop-ins.md lists the differences."""

import functools
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

import hotloop as hl
from hotloop._compat import arrays, callables, peers
from hotloop._ops.arithmetic import convert
from hotloop._ops.distances import ARRAY_PARAMETERS, parameters_of
from hotloop._runtime import docstrings, dtypes
from hotloop.scipy import _arguments as read
from hotloop.scipy.spatial._condensed import (
    is_valid_dm,
    is_valid_y,
    num_obs_dm,
    num_obs_y,
    squareform,
)

__all__ = ["chebyshev", "cityblock", "euclidean", "minkowski", "seuclidean", "sqeuclidean"]
__all__ += ["braycurtis", "canberra", "correlation", "cosine", "jensenshannon", "mahalanobis"]
__all__ += ["dice", "hamming", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule"]
METRICS = frozenset(__all__)  # each has a function of its own name
__all__ += ["cdist", "directed_hausdorff", "pdist"]
__all__ += ["is_valid_dm", "is_valid_y", "num_obs_dm", "num_obs_y", "squareform"]

_SHARED_DOCS = """
    u, v: Two vectors of the same length, of any kind that hotloop takes.
    w: A weight of at least 0 for each feature. By default each is 1.
    X, XA, XB: Points, with one in each row and a feature in each column.
    metric: A metric's name, or a function of two rows.
    out: A C-contiguous float64 array for the result.
    kwargs: The metric's own parameters: `p`, `w`, `V` or `VI`, or those of a function.
    p: The power, which is greater than 0 and may be infinite.
    V: The variance of each feature.
    VI: The inverse of the features' covariance matrix.
    D, d: A square distance matrix.
    Y, y: Condensed distances, as `pdist` gives them.
    throw: Whether an invalid array raises ValueError.
    warning: Whether an invalid array gives a warning.
    name: What the error or the warning calls the array.
    returns: The distance, in float64.
"""
_Metric = str | Callable[..., Any]
_NARROW_FLOATS = ("float16", "bfloat16", "float32")


def cdist(
    XA: Any, XB: Any, metric: _Metric = "euclidean", *, out: Any = None, **kwargs: Any
) -> Any:
    """Measures the distance from each row of `XA` to each row of `XB`.

    returns: A float64 matrix, with a row for each row of `XA` and a column for each of `XB`.

    >>> distance.cdist([[0, 0]], [[3, 4], [0, 1]])
    array([[5., 1.]])
    """
    x, y = _in_float64(_take(XA, "XA", 2), _take(XB, "XB", 2))
    return hl.cdist(x, y, **_described("cdist", metric, kwargs, x, y), out=_out(out))


def pdist(X: Any, metric: _Metric = "euclidean", *, out: Any = None, **kwargs: Any) -> Any:
    """Measures the distance within each pair of rows of `X`.

    returns: The float64 distances, condensed in the order (0, 1), (0, 2), ..., (1, 2), ...

    >>> distance.pdist([[0], [1], [5]])
    array([1., 5., 4.])
    """
    x = _widened(_take(X, "X", 2))
    return hl.pdist(x, **_described("pdist", metric, kwargs, x), out=_out(out))


def directed_hausdorff(u: Any, v: Any, rng: Any = 0, *, seed: Any = None) -> tuple[float, int, int]:
    """Finds the row of `u` that is farthest from its nearest row of `v`.

    u, v: Points, with one in each row and a feature in each column.
    rng, seed: These have no effect, since ties go to the lowest index.
    returns: The Euclidean distance between those two rows, the index in `u` and the index in `v`.

    >>> distance.directed_hausdorff([[0], [9]], [[1], [5]])
    (4.0, 1, 1)
    """
    x, y = _in_float64(_take(u, "u", 2), _take(v, "v", 2))
    if x.shape[0] == 0 or y.shape[0] == 0:
        raise ValueError(f"u and v must hold points, but have {x.shape[0]} and {y.shape[0]} rows")
    distances, nearest = (arrays.to_numpy(part)[:, 0] for part in hl.knn(x, y, 1))
    farthest = int(distances.argmax())
    return float(distances[farthest]), farthest, int(nearest[farthest])


class _PairFunction(Protocol):
    def __call__(self, u: Any, v: Any, w: Any = None) -> Any: ...


def _define(metric: str, formula: str, example: float) -> _PairFunction:
    """Makes the function of a metric with no special rules. `example` is its doctest's output."""

    def function(u: Any, v: Any, w: Any = None) -> Any:
        return _of_vectors(metric, u, v, w=w)

    function.__name__ = function.__qualname__ = metric
    function.__doc__ = (
        f"The {metric} distance, which is {formula}.\n\n"
        f">>> print(distance.{metric}([1, 1, 1, 0, 0], [1, 1, 0, 1, 0]).round(3))\n{example}"
    )
    return function


braycurtis = _define("braycurtis", "sum w |u - v| / sum w |u + v|", 0.333)
canberra = _define("canberra", "sum w |u - v| / (|u| + |v|), where 0 / 0 is 0", 2.0)
chebyshev = _define("chebyshev", "max |u - v| over the features whose weight is not 0", 1.0)
cityblock = _define("cityblock", "sum w |u - v|", 2.0)
dice = _define("dice", "sum w (u xor v) / (sum w u + sum w v)", 0.333)
jaccard = _define("jaccard", "sum w (u xor v) / sum w (u or v), or 0 if both are all false", 0.5)
rogerstanimoto = _define("rogerstanimoto", "2 D / (sum w + D), with D = sum w (u xor v)", 0.571)
russellrao = _define("russellrao", "1 - sum w (u and v) / sum w", 0.6)
yule = _define("yule", "2 b c / (a d + b c), for the contingency table [[a, b], [c, d]]", 0.667)


def correlation(u: Any, v: Any, w: Any = None, centered: bool = True) -> Any:
    """The correlation distance, which is 1 minus Pearson's coefficient.

    centered: Whether each vector's mean is subtracted first. If not, this is `cosine`.

    >>> print(distance.correlation([1, 2, 3], [3, 2, 1]).round(3))
    2.0
    """
    x, y = arrays.take(u, "u"), arrays.take(v, "v")
    if arrays.is_complex(x.dtype) or arrays.is_complex(y.dtype):
        raise TypeError(f"u and v must be real, but are {x.dtype} and {y.dtype}")
    return _of_vectors("correlation" if centered else "cosine", x, y, w=w)


def cosine(u: Any, v: Any, w: Any = None) -> Any:
    """The cosine distance, which is 1 minus the cosine of the angle between the vectors.

    >>> print(distance.cosine([1, 0], [0, 1]))
    1.0
    """
    return correlation(u, v, w, centered=False)


def euclidean(u: Any, v: Any, w: Any = None) -> Any:
    """The Euclidean distance, sqrt(sum w (u - v)^2), along the last axis. Other axes broadcast.

    >>> print(distance.euclidean([0, 0], [3, 4]))
    5.0
    """
    return _of_rows("euclidean", u, v, w=w)


def hamming(u: Any, v: Any, w: Any = None) -> Any:
    """The weighted fraction of the features that differ. They may be strings or objects.

    >>> print(distance.hamming(list("cart"), list("card")))
    0.25
    """
    x, y = arrays.take(u, "u"), arrays.take(v, "v")
    are_labels = all(isinstance(z, np.ndarray) and z.dtype.kind in "OSTU" for z in (x, y))
    if are_labels and x.shape == y.shape:
        x, y = x != y, np.zeros(x.shape, bool)
    elif are_labels:
        raise ValueError(f"u has shape {x.shape}, but v has {y.shape}")
    return _of_vectors("hamming", x, y, w=w)


def jensenshannon(
    p: Any, q: Any, base: float | None = None, *, axis: int = 0, keepdims: bool = False
) -> Any:
    """The square root of the Jensen-Shannon divergence between two distributions.

    p, q: Probabilities or counts, which are scaled to sum to 1 along `axis`.
    base: The base of the logarithm. By default it is e.
    axis: The axis that holds each distribution.
    keepdims: Whether the result keeps that axis, with a length of 1.

    >>> print(distance.jensenshannon([1, 0], [0, 1], base=2).round(3))
    1.0
    """
    if axis is None or isinstance(axis, tuple):
        raise NotImplementedError(f"axis is {axis!r}, but hotloop sums along one axis")
    x, y = _take(p, "p"), _take(q, "q")
    model = arrays.leader(x, y)
    result = _of_rows("jensenshannon", _axis_last(x, axis), _axis_last(y, axis))
    if base is not None:
        result = _editable(result) / float(np.sqrt(np.log(base)))
    if keepdims:
        result = _editable(result)[(slice(None),) * read.axis(axis, result.ndim + 1) + (None,)]
    return arrays.like_or_scalar(result, model)


def mahalanobis(u: Any, v: Any, VI: Any) -> Any:
    """The Mahalanobis distance, which is sqrt((u - v) VI (u - v)).

    >>> print(distance.mahalanobis([0, 0], [3, 2], [[1, 0], [0, 4]]))
    5.0
    """
    inverse = _take(VI, "VI")
    if inverse.ndim < 2:
        inverse = arrays.editable(inverse).reshape(1, -1)
    return _of_vectors("mahalanobis", u, v, VI=inverse)


def minkowski(u: Any, v: Any, p: float = 2, w: Any = None) -> Any:
    """The Minkowski distance, (sum w |u - v|^p)^(1 / p), on the last axis. Other axes broadcast.

    >>> print(distance.minkowski([0, 0], [3, 4], p=1))
    7.0
    """
    return _of_rows("minkowski", u, v, p=p, w=w)


def seuclidean(u: Any, v: Any, V: Any) -> Any:
    """The standardized Euclidean distance, which is sqrt(sum (u - v)^2 / V).

    >>> print(distance.seuclidean([0, 0], [3, 8], [1, 4]))
    5.0
    """
    x, y, variances = _take(u, "u", 1), _take(v, "v", 1), _take(V, "V", 1)
    lengths = [z.shape[0] for z in (x, y, variances)]
    if len(set(lengths)) > 1:
        raise TypeError(f"u, v and V must be of one length, but have {lengths}")
    return _of_rows("seuclidean", x, y, V=variances)


def sokalsneath(u: Any, v: Any, w: Any = None) -> Any:
    """The Sokal-Sneath distance, 2 D / (sum w (u and v) + 2 D), with D = sum w (u xor v).

    u, v: Two boolean vectors of the same length, with at least one true feature between them.

    >>> print(distance.sokalsneath([1, 1, 1], [1, 1, 0]))
    0.5
    """
    result = _of_vectors("sokalsneath", u, v, w=w)
    scalar = arrays.take(result, "u")
    if not arrays.on_gpu(scalar) and np.isnan(arrays.to_numpy(scalar)):
        raise ValueError("sokalsneath needs a true feature in u or v, but there is none")
    return result


def sqeuclidean(u: Any, v: Any, w: Any = None) -> Any:
    """The squared Euclidean distance, sum w (u - v)^2, along the last axis. Other axes broadcast.

    >>> print(distance.sqeuclidean([0, 0], [3, 4]))
    25.0
    """
    return _of_rows("sqeuclidean", u, v, w=w)


docstrings.complete(__name__, _SHARED_DOCS, "from hotloop.scipy.spatial import distance")
peers.complete(__name__)


def _take(value: Any, name: str, ndim: int | None = None) -> Any:
    x = arrays.take(value, name)
    if ndim not in (None, x.ndim):
        raise ValueError(f"{name} must be {ndim}-D, but has shape {tuple(x.shape)}")
    if arrays.name_of(x.dtype) not in dtypes.CODES:
        raise NotImplementedError(f"{name} has the dtype {x.dtype}, which hotloop lacks")
    return x


def _described(
    operation: str, metric: _Metric, kwargs: dict[str, Any], *tables: Any
) -> dict[str, Any]:
    """The metric and its parameters, as the native call takes them."""
    if isinstance(metric, str):
        name = metric.lower().removeprefix("test_")  # SciPy's names for its slow forms
    elif not callable(metric):
        raise TypeError(f"metric must be a name or a function, but is {metric!r}")
    else:
        name = getattr(metric, "__name__", "")
        homes = (sys.modules.get(module) for module in (__name__, "scipy.spatial.distance"))
        if name not in METRICS or all(getattr(home, name, None) is not metric for home in homes):
            return {"metric": callables.formula_of(operation, metric, kwargs, tables)}
    return {"metric": name, **_parameters(name, kwargs, *tables)}


def _parameters(metric: str, kwargs: dict[str, Any], *tables: Any) -> dict[str, Any]:
    for name in kwargs:
        if name not in ("p", *ARRAY_PARAMETERS):
            raise TypeError(f"no metric takes the parameter {name!r}")
    if kwargs.get("V") is None and _takes_variances(metric) and _have_pairs(tables):
        return kwargs | {"V": _variances(tables)}
    return kwargs


@functools.lru_cache(maxsize=64)
def _takes_variances(metric: str) -> bool:
    try:
        return "V" in parameters_of(metric)
    except ValueError:  # an unknown name, which the call itself reports
        return False


def _have_pairs(tables: Sequence[Any]) -> bool:
    rows = [table.shape[0] for table in tables]
    return min(rows) > 0 and sum(rows) > 1 and tables[0].shape[1] == tables[-1].shape[1] > 0


def _variances(tables: Sequence[Any]) -> Any:
    """SciPy's default V, with which a constant feature gives NaN. The native V leaves it out."""
    parts = [arrays.editable(arrays.cast(table, "float64")) for table in tables]
    model = arrays.leader(parts[0], parts[-1])
    rows = arrays.library(model).vstack([arrays.like(part, model) for part in parts])
    with np.errstate(invalid="ignore"):
        return ((rows - rows.mean(0)) ** 2).sum(0) / (len(rows) - 1)


def _out(out: Any) -> Any:
    if hasattr(out, "dtype") and arrays.name_of(out.dtype) != "float64":
        raise ValueError(f"out must be float64, but is {out.dtype}")
    if isinstance(out, np.ndarray) and not out.flags.c_contiguous:
        raise ValueError("out must be C-contiguous")
    return out


def _is_narrow(x: Any) -> bool:
    return arrays.name_of(x.dtype) in _NARROW_FLOATS


def _widened(x: Any) -> Any:
    """`x` on its own device, in a dtype for which the core computes in float64."""
    if not _is_narrow(x):
        return x
    return arrays.cast(x, "float64") if arrays.library(x) else convert(x, "float64")


def _in_float64(x: Any, y: Any) -> tuple[Any, Any]:
    """One wide argument makes the core compute in float64, so at most the smaller is copied."""
    if not (_is_narrow(x) and _is_narrow(y)):
        return x, y
    return (_widened(x), y) if math.prod(x.shape) < math.prod(y.shape) else (x, _widened(y))


def _of_vectors(metric: str, u: Any, v: Any, **parameters: Any) -> Any:
    return _of_rows(metric, _take(u, "u", 1), _take(v, "v", 1), **parameters)


def _of_rows(metric: str, u: Any, v: Any, **parameters: Any) -> Any:
    return hl.paired_distances(*_in_float64(_take(u, "u"), _take(v, "v")), metric, **parameters)


def _axis_last(x: Any, axis: int) -> Any:
    if read.axis(axis, x.ndim) == x.ndim - 1:
        return x
    x = arrays.editable(x)
    return arrays.library(x).moveaxis(x, axis, -1)


def _editable(result: Any) -> Any:
    """A native call's result as an array, even if it is a NumPy scalar."""
    return arrays.editable(arrays.take(result, "result"))
