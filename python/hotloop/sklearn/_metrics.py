"""From scikit-learn's metric, p and metric_params to hotloop's."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hotloop._compat import arrays
from hotloop._ops.distances import FORMULA_METRICS
from hotloop.scipy.spatial.distance import METRICS

_ALIASES = {"p": "minkowski", "infinity": "chebyshev"}
_METRICS = sorted({*METRICS, *FORMULA_METRICS, *_ALIASES, "manhattan", "l1", "l2"})
_UNSUPPORTED_METRICS = ("precomputed", "pyfunc")
_LARGEST_SIZE = 1e100  # below this, a feature's variance and its inverse are surely in range
_NAMED_NORMS = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}


def check_choice(value: object, choices: Collection[str], name: str) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} is {value!r}; use one of {', '.join(choices)}")


def on_host(x: Any) -> Any:
    """Converts any library's array to NumPy. Other input, such as a frame, is for scikit-learn."""
    if arrays.is_array(x):
        return arrays.to_numpy(arrays.take(x, "X"))
    return x if hasattr(x, "columns") else arrays.bare(x, "X")  # scikit-learn would drop a mask


def effective(
    metric: Any, p: float | None, given: dict[str, Any] | None, rows: NDArray[Any]
) -> tuple[Any, dict[str, Any]]:
    """The metric, with the statistics of the rows, so that no search has to find them again."""
    if callable(metric):
        return metric, dict(given or {})
    if not isinstance(metric, str) or metric in _UNSUPPORTED_METRICS:
        raise NotImplementedError(f"metric is {metric!r}; use one of {', '.join(_METRICS)}")
    check_choice(metric, _METRICS, "metric")
    metric = _ALIASES.get(metric, metric)
    parameters: dict[str, Any] = {
        name: value if name == "p" else np.array(on_host(value), np.float64)
        for name, value in (given or {}).items()
        if value is not None
    }
    if metric == "minkowski":
        parameters.setdefault("p", p)
        if len(parameters) == 1 and parameters["p"] in _NAMED_NORMS:
            return _NAMED_NORMS[parameters["p"]], {}
    elif metric == "mahalanobis" and "V" in parameters and "VI" not in parameters:
        # scikit-learn also takes the covariance itself, as V.
        parameters["VI"] = _inverse(parameters.pop("V"))
    elif metric == "seuclidean" and "V" not in parameters and _squares_are_in_range(rows):
        variances = rows.var(axis=0, ddof=min(len(rows) - 1, 1), dtype=np.float64)
        parameters["V"] = np.where(_is_constant(rows), np.inf, variances)
    elif metric == "mahalanobis" and "VI" not in parameters and _squares_are_in_range(rows):
        parameters["VI"] = _inverse(_covariance(rows))
    return metric, parameters


def _squares_are_in_range(rows: NDArray[Any]) -> bool:
    """Whether float64 can hold the statistics. If not, each search finds them at its own scale."""
    sizes = np.abs([rows.min(axis=0), rows.max(axis=0)], dtype=np.float64).max(axis=0)
    return bool(((sizes == 0) | (sizes > 1 / _LARGEST_SIZE) & (sizes < _LARGEST_SIZE)).all())


def _is_constant(rows: NDArray[Any]) -> NDArray[np.bool_]:
    return np.asarray(rows.min(axis=0) == rows.max(axis=0))


def _covariance(rows: NDArray[Any]) -> NDArray[Any]:
    constant = np.flatnonzero(_is_constant(rows))
    if constant.size > 0:
        raise ValueError(
            f"feature {constant[0]} of X is constant (n_samples={len(rows)}), so it has no scale; "
            "drop it, or give VI in metric_params"
        )
    covariance = np.atleast_2d(np.cov(rows, rowvar=False, dtype=np.float64))
    if np.linalg.matrix_rank(covariance / _units(covariance)) < len(covariance):
        raise ValueError("the covariance of X is singular; give VI in metric_params")
    return covariance


def _units(covariance: NDArray[Any]) -> NDArray[Any]:
    """Divisors that turn a covariance into correlations, whose rank is independent of scale."""
    deviations = np.sqrt(np.abs(covariance.diagonal()))
    deviations[deviations == 0] = 1
    return np.outer(deviations, deviations)


def _inverse(covariance: NDArray[Any]) -> NDArray[Any]:
    units = _units(covariance)
    return np.asarray(np.linalg.inv(covariance / units) / units)
