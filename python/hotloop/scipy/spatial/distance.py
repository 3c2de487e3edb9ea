"""Drop-ins for scipy.spatial.distance. docs/drop-ins.md lists the differences."""

import functools
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import hotloop as hl
from hotloop._compat import arrays
from hotloop._ops.distances import ARRAY_PARAMETERS, takes
from hotloop._runtime import dtypes
from hotloop.scipy import _arguments as read
from hotloop.scipy.spatial import _condensed
from hotloop.scipy.spatial._condensed import (
    is_valid_dm,
    is_valid_y,
    num_obs_dm,
    num_obs_y,
    squareform,
)

__all__ = [
    "braycurtis",
    "canberra",
    "cdist",
    "chebyshev",
    "cityblock",
    "correlation",
    "cosine",
    "dice",
    "directed_hausdorff",
    "euclidean",
    "hamming",
    "is_valid_dm",
    "is_valid_y",
    "jaccard",
    "jensenshannon",
    "mahalanobis",
    "minkowski",
    "num_obs_dm",
    "num_obs_y",
    "pdist",
    "rogerstanimoto",
    "russellrao",
    "seuclidean",
    "sokalsneath",
    "sqeuclidean",
    "squareform",
    "yule",
]

# Each metric has a function of its own name.
METRICS = frozenset(__all__) - {"cdist", "pdist", "directed_hausdorff", *_condensed.__all__}

_Metric = str | Callable[..., Any]
_NARROW_FLOATS = ("float16", "bfloat16", "float32")


def cdist(
    XA: Any, XB: Any, metric: _Metric = "euclidean", *, out: Any = None, **kwargs: Any
) -> Any:
    """The float64 distances from each row of `XA` to each row of `XB`.

    `metric` is a name, or this module's or SciPy's function of that name. `kwargs` are its
    parameters: `p`, `w`, `V` or `VI`.
    """
    name = _name(metric)
    x, y = _in_float64(_take(XA, "XA", 2), _take(XB, "XB", 2))
    return hl.cdist(x, y, name, out=_out(out), **_parameters(name, kwargs, x, y))


def pdist(X: Any, metric: _Metric = "euclidean", *, out: Any = None, **kwargs: Any) -> Any:
    """The float64 distances between the rows of `X`, condensed. See `cdist` for the rest."""
    name = _name(metric)
    x = _widened(_take(X, "X", 2))
    return hl.pdist(x, name, out=_out(out), **_parameters(name, kwargs, x))


def directed_hausdorff(u: Any, v: Any, rng: Any = 0, *, seed: Any = None) -> tuple[float, int, int]:
    """How far a row of `u` can be from its nearest row of `v`, and the indices of those two.

    Ties go to the lowest index, so `rng` and `seed` have no effect.
    """
    x, y = _in_float64(_take(u, "u", 2), _take(v, "v", 2))
    if x.shape[0] == 0 or y.shape[0] == 0:
        raise ValueError(f"u and v must hold points, but have {x.shape[0]} and {y.shape[0]} rows")
    distances, nearest = (arrays.to_numpy(part)[:, 0] for part in hl.knn(x, y, 1))
    farthest = int(distances.argmax())
    return float(distances[farthest]), farthest, int(nearest[farthest])


def braycurtis(u: Any, v: Any, w: Any = None) -> Any:
    """sum w |u - v| / sum w |u + v|."""
    return _of_vectors("braycurtis", u, v, w=w)


def canberra(u: Any, v: Any, w: Any = None) -> Any:
    """sum w |u - v| / (|u| + |v|), where 0 / 0 is 0."""
    return _of_vectors("canberra", u, v, w=w)


def chebyshev(u: Any, v: Any, w: Any = None) -> Any:
    """max |u - v|, over the features whose weight is not zero."""
    return _of_vectors("chebyshev", u, v, w=w)


def cityblock(u: Any, v: Any, w: Any = None) -> Any:
    """sum w |u - v|."""
    return _of_vectors("cityblock", u, v, w=w)


def correlation(u: Any, v: Any, w: Any = None, centered: bool = True) -> Any:
    """`cosine`, after each vector has lost its mean if `centered`."""
    x, y = arrays.take(u, "u"), arrays.take(v, "v")
    if arrays.is_complex(x.dtype) or arrays.is_complex(y.dtype):
        raise TypeError(f"u and v must be real, but are {x.dtype} and {y.dtype}")
    return _of_vectors("correlation" if centered else "cosine", x, y, w=w)


def cosine(u: Any, v: Any, w: Any = None) -> Any:
    """1 less the cosine of the angle between the vectors."""
    return correlation(u, v, w, centered=False)


def dice(u: Any, v: Any, w: Any = None) -> Any:
    """differ / (2 both + differ), in weighted counts of true features."""
    return _of_vectors("dice", u, v, w=w)


def euclidean(u: Any, v: Any, w: Any = None) -> Any:
    """sqrt(sum w (u - v)^2) along the last axis. The other axes broadcast."""
    return _of_rows("euclidean", u, v, w=w)


def hamming(u: Any, v: Any, w: Any = None) -> Any:
    """The weighted share of the features that differ. They may be strings or objects."""
    x, y = arrays.take(u, "u"), arrays.take(v, "v")
    are_labels = all(isinstance(z, np.ndarray) and z.dtype.kind in "OSTU" for z in (x, y))
    if are_labels and x.shape == y.shape:
        x, y = x != y, np.zeros(x.shape, bool)
    elif are_labels:
        raise ValueError(f"u has shape {x.shape}, but v has {y.shape}")
    return _of_vectors("hamming", x, y, w=w)


def jaccard(u: Any, v: Any, w: Any = None) -> Any:
    """differ / (both + differ), in weighted counts of true features; 0 if none is true."""
    return _of_vectors("jaccard", u, v, w=w)


def jensenshannon(
    p: Any, q: Any, base: float | None = None, *, axis: int = 0, keepdims: bool = False
) -> Any:
    """The root of the Jensen-Shannon divergence along `axis`, on which each is scaled to sum to 1.

    The logarithm is natural unless `base` is given.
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
    """sqrt((u - v) VI (u - v)), where `VI` is the inverse of the features' covariance."""
    inverse = _take(VI, "VI")
    if inverse.ndim < 2:
        inverse = arrays.editable(inverse).reshape(1, -1)
    return _of_vectors("mahalanobis", u, v, VI=inverse)


def minkowski(u: Any, v: Any, p: float = 2, w: Any = None) -> Any:
    """(sum w |u - v|^p)^(1 / p) along the last axis. The other axes broadcast."""
    return _of_rows("minkowski", u, v, p=p, w=w)


def rogerstanimoto(u: Any, v: Any, w: Any = None) -> Any:
    """2 differ / (all + differ), in weighted counts of features."""
    return _of_vectors("rogerstanimoto", u, v, w=w)


def russellrao(u: Any, v: Any, w: Any = None) -> Any:
    """The weighted share of the features that are not true in both."""
    return _of_vectors("russellrao", u, v, w=w)


def seuclidean(u: Any, v: Any, V: Any) -> Any:
    """sqrt(sum (u - v)^2 / V), where `V` holds the features' variances."""
    x, y, variances = _take(u, "u", 1), _take(v, "v", 1), _take(V, "V", 1)
    lengths = [z.shape[0] for z in (x, y, variances)]
    if len(set(lengths)) > 1:
        raise TypeError(f"u, v and V must be of one length, but have {lengths}")
    return _of_rows("seuclidean", x, y, V=variances)


def sokalsneath(u: Any, v: Any, w: Any = None) -> Any:
    """2 differ / (both + 2 differ), in weighted counts of true features. One must be true."""
    result = _of_vectors("sokalsneath", u, v, w=w)
    scalar = arrays.take(result, "u")
    if not arrays.on_gpu(scalar) and np.isnan(arrays.to_numpy(scalar)):
        raise ValueError("sokalsneath needs a true feature in u or v, but there is none")
    return result


def sqeuclidean(u: Any, v: Any, w: Any = None) -> Any:
    """sum w (u - v)^2 along the last axis. The other axes broadcast."""
    return _of_rows("sqeuclidean", u, v, w=w)


def yule(u: Any, v: Any, w: Any = None) -> Any:
    """2 R / (both * neither + R), where R is the count true in u alone times that in v alone."""
    return _of_vectors("yule", u, v, w=w)


def _take(value: Any, name: str, ndim: int | None = None) -> Any:
    x = arrays.take(value, name)
    if ndim not in (None, x.ndim):
        raise ValueError(f"{name} must be {ndim}-D, but has shape {tuple(x.shape)}")
    if arrays.name_of(x.dtype) not in dtypes.CODES:
        raise NotImplementedError(f"{name} has the dtype {x.dtype}, which hotloop lacks")
    return x


def _name(metric: _Metric) -> str:
    if isinstance(metric, str):
        return metric.lower().removeprefix("test_")  # SciPy's names for its slow forms
    if not callable(metric):
        raise TypeError(f"metric must be a name or a function, but is {metric!r}")
    name = getattr(metric, "__name__", "")
    homes = (sys.modules.get(module) for module in (__name__, "scipy.spatial.distance"))
    if name not in METRICS or all(getattr(home, name, None) is not metric for home in homes):
        raise NotImplementedError(
            f"metric is {metric!r}, but hotloop cannot run a Python function; "
            f"use one of {', '.join(sorted(METRICS))}"
        )
    return name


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
        return takes(metric, V=[1])
    except ValueError:  # an unknown name, which the call itself reports
        return False


def _have_pairs(tables: Sequence[Any]) -> bool:
    rows = [table.shape[0] for table in tables]
    return min(rows) > 0 and sum(rows) > 1 and tables[0].shape[1] == tables[-1].shape[1] > 0


def _variances(tables: Sequence[Any]) -> Any:
    """SciPy's default V, in which a constant feature is 0 / 0. The native one leaves it out."""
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
    """`x` where it lies, in a dtype for which the core computes in float64."""
    if not _is_narrow(x):
        return x
    return arrays.cast(x, "float64") if arrays.library(x) else arrays.convert(x, "float64", None)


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
    """A native call's result, which may be a NumPy scalar."""
    return arrays.editable(arrays.take(result, "result"))
