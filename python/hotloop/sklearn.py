"""A drop-in for scikit-learn's KNeighborsTransformer. docs/drop-ins.md lists the differences."""

import math
import numbers
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

import hotloop as hl
from hotloop._compat import arrays
from hotloop.scipy.spatial.distance import METRICS

__all__ = ["KNeighborsTransformer"]

_MODES = ("distance", "connectivity")
_ALGORITHMS = ("auto", "ball_tree", "kd_tree", "brute")
_ALIASES = {"p": "minkowski", "infinity": "chebyshev"}
_METRICS = sorted({*METRICS, *_ALIASES, "manhattan", "l1", "l2"})
_UNSUPPORTED_METRICS = ("haversine", "nan_euclidean", "precomputed", "pyfunc")
_LARGEST_SIZE = 1e100  # below this, a feature's variance and its inverse are surely in range
_NAMED_NORMS = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}


class KNeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Turns rows into the sparse graph of their nearest fitted rows, by an exact search.

    The graph is what scikit-learn's estimators take with `metric="precomputed"`.

    Parameters
    ----------
    mode, n_neighbors
        "connectivity" stores ones for `n_neighbors` rows. "distance" stores the distances to
        `n_neighbors + 1` rows, since a fitted row is its own nearest.
    algorithm, leaf_size, n_jobs
        These have no effect. `hotloop.set_num_threads` limits the threads.
    metric, p
        The full name of a metric of `hotloop.knn`, and the power if that is "minkowski".
    metric_params
        A dict of `p`, `w`, `V` or `VI`, whose `p` takes precedence. By default `V` and `VI` come
        from the fitted rows, and `V` leaves a constant feature out.
    device
        Such as "cpu", "cuda" or "opencl:1". By default, whichever is quicker.

    Attributes
    ----------
    effective_metric_, effective_metric_params_
        The metric and the parameters that the search uses.
    n_samples_fit_, n_features_in_, feature_names_in_
        The number of fitted rows, and the number and names of their features.

    Examples
    --------
    >>> from hotloop.sklearn import KNeighborsTransformer
    >>> KNeighborsTransformer(n_neighbors=1).fit([[0], [5], [7]]).transform([[4]]).toarray()
    array([[0., 1., 3.]])
    """

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str | Callable[..., Any] = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: object = None,
    ) -> None:
        self.mode = mode
        self.n_neighbors = n_neighbors
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.device = device

    def fit(self, X: Any, y: Any = None) -> "KNeighborsTransformer":
        """Keeps the rows of `X` as those to search, and returns the estimator. `y` is ignored."""
        _check_choice(self.mode, _MODES, "mode")
        _check_choice(self.algorithm, _ALGORITHMS, "algorithm")
        _check_count(self.n_neighbors)
        rows = validate_data(self, _on_host(X), order="C")
        metric, parameters = _effective(self.metric, self.p, self.metric_params, rows)
        # Refuses wrong parameters and a missing device now, and runs nothing.
        hl.explain(hl.cdist, rows[:1], rows[:1], metric, device=self.device, **parameters)

        self.effective_metric_, self.effective_metric_params_ = metric, parameters
        self.n_samples_fit_ = self._n_features_out = len(rows)
        self._rows = self._searchable(rows)
        return self

    def transform(self, X: Any) -> Any:
        """Returns the CSR graph from the rows of `X` to the fitted rows, with the nearest first."""
        return self.kneighbors_graph(X, self.n_neighbors + (self.mode == "distance"), self.mode)

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Finds the `n_neighbors` nearest fitted rows for each row of `X`.

        Returns their float64 distances and their indices, or without `return_distance` only the
        indices. With no `X`, the queries are the fitted rows, and none is its own neighbour.
        """
        check_is_fitted(self, "n_samples_fit_")
        count = self.n_neighbors if n_neighbors is None else n_neighbors
        _check_count(count)
        if X is None:
            distances, indices = _without_self(*self._search(self._rows, count + 1))
        else:
            queries = validate_data(self, _on_host(X), order="C", reset=False)
            distances, indices = self._search(self._searchable(queries), count)
        return (distances.astype(np.float64, copy=False), indices) if return_distance else indices

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """Returns the `n_neighbors` neighbours of `X` as a CSR graph, filled as `mode` says."""
        _check_choice(mode, _MODES, "mode")
        distances, indices = self.kneighbors(X, n_neighbors)
        values = distances.ravel() if mode == "distance" else np.ones(indices.size)
        starts = np.arange(len(indices) + 1) * indices.shape[1]
        wants_array = get_config().get("sparse_interface") == "sparray"
        csr = sparse.csr_array if wants_array else sparse.csr_matrix
        return csr((values, indices.ravel(), starts), shape=(len(indices), self.n_samples_fit_))

    def _searchable(self, rows: NDArray[Any]) -> NDArray[Any]:
        """Where a zero row would give 0 / 0, adds a feature that only the zero rows have.

        They are then at 0 from each other and at 1 from the rest, whose distances do not change.
        """
        if self.effective_metric_ not in ("braycurtis", "cosine") or self.effective_metric_params_:
            return rows
        return np.column_stack([rows, ~rows.any(axis=1)])

    def _search(self, queries: NDArray[Any], count: int) -> Any:
        if count > self.n_samples_fit_:
            raise ValueError(
                f"n_neighbors is too large: this call needs {count} fitted rows, "
                f"but n_samples={self.n_samples_fit_}"
            )
        metric, parameters = self.effective_metric_, self.effective_metric_params_
        return hl.knn(queries, self._rows, count, metric, device=self.device, **parameters)


def _check_choice(value: object, choices: Collection[str], name: str) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} is {value!r}; use one of {', '.join(choices)}")


def _check_count(count: object) -> None:
    if not isinstance(count, numbers.Integral):
        raise TypeError(f"n_neighbors must be an integer, but is {count!r}")
    if int(count) < 1:
        raise ValueError(f"n_neighbors must be at least 1, but is {count}")


def _on_host(x: Any) -> Any:
    """Converts any library's array to NumPy. Other input, such as a frame, is for scikit-learn."""
    if arrays.is_array(x):
        return arrays.to_numpy(arrays.take(x, "X"))
    return x if hasattr(x, "columns") else arrays.bare(x, "X")  # scikit-learn would drop a mask


def _effective(
    metric: Any, p: float | None, given: dict[str, Any] | None, rows: NDArray[Any]
) -> tuple[str, dict[str, Any]]:
    """The metric, with the statistics of the rows, so that no search has to find them again."""
    if not isinstance(metric, str) or metric in _UNSUPPORTED_METRICS:
        raise NotImplementedError(f"metric is {metric!r}; use one of {', '.join(_METRICS)}")
    _check_choice(metric, _METRICS, "metric")
    metric = _ALIASES.get(metric, metric)
    parameters: dict[str, Any] = {
        name: value if name == "p" else np.array(_on_host(value), np.float64)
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


def _without_self(
    distances: NDArray[Any], indices: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Drops i from row i, or the last neighbour where duplicates have crowded i out."""
    keep = indices != np.arange(len(indices))[:, None]
    keep[keep.all(axis=1), -1] = False
    return distances[keep].reshape(len(keep), -1), indices[keep].reshape(len(keep), -1)
