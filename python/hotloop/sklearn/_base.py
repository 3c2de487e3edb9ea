"""What the estimators share: fitting an index, and both kinds of search."""

import numbers
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from hotloop.sklearn._indexes import Index, index_of
from hotloop.sklearn._metrics import check_choice, effective, on_host

_MODES = ("distance", "connectivity")
_ALGORITHMS = ("auto", "ball_tree", "kd_tree", "brute")


class Searcher(BaseEstimator):  # type: ignore[misc]
    # The device that was named, and the index on it. A pickle leaves it out, and keeps the rows.
    _index: tuple[object, Index] | None = None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Keeps the rows of `X` as those to search, and returns the estimator. `y` is ignored."""
        check_choice(getattr(self, "mode", "distance"), _MODES, "mode")
        check_choice(self.algorithm, _ALGORITHMS, "algorithm")
        _check_count(getattr(self, "n_neighbors", 1))
        _check_radius(getattr(self, "radius", 0))
        rows = self._validated(X, reset=True)
        metric, parameters = effective(self.metric, self.p, self.metric_params, rows)
        searchable = _searchable(rows, metric, parameters)
        self._index = self.device, index_of(searchable, metric, parameters, self.device)
        self.effective_metric_, self.effective_metric_params_ = metric, parameters
        self.n_samples_fit_ = self._n_features_out = len(rows)
        self._rows = searchable
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {name: it for name, it in super().__getstate__().items() if name != "_index"}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags

    def _validated(self, X: Any, reset: bool) -> Any:
        finite = "allow-nan" if self.metric == "nan_euclidean" else True
        return validate_data(self, on_host(X), order="C", reset=reset, ensure_all_finite=finite)

    def _fitted_index(self) -> Index:
        if self._index is None or self._index[0] != self.device:
            metric, parameters = self.effective_metric_, self.effective_metric_params_
            self._index = self.device, index_of(self._rows, metric, parameters, self.device)
        return self._index[1]

    def _queries(self, X: Any) -> NDArray[Any]:
        check_is_fitted(self, "n_samples_fit_")
        if X is None:
            return self._rows
        queries = self._validated(X, reset=False)
        return _searchable(queries, self.effective_metric_, self.effective_metric_params_)

    def _graph(self, distances: NDArray[Any], indices: Any, offsets: Any, mode: str) -> Any:
        values = (
            distances.astype(np.float64, copy=False)
            if mode == "distance"
            else np.ones(len(indices))
        )
        wants_array = get_config().get("sparse_interface") == "sparray"
        csr = sparse.csr_array if wants_array else sparse.csr_matrix
        return csr((values, indices, offsets), shape=(len(offsets) - 1, self.n_samples_fit_))


class NearestSearcher(Searcher):
    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Finds the `n_neighbors` nearest fitted rows for each row of `X`.

        Returns their float64 distances and their indices, or without `return_distance` only the
        indices. With no `X`, the queries are the fitted rows, and none is its own neighbour.
        """
        queries = self._queries(X)
        count = self.n_neighbors if n_neighbors is None else n_neighbors
        _check_count(count)
        if (needed := count + (X is None)) > self.n_samples_fit_:
            raise ValueError(
                f"n_neighbors is too large: this call needs {needed} fitted rows, "
                f"but n_samples={self.n_samples_fit_}"
            )
        distances, indices = self._fitted_index().knn(queries, count, exclude_self=X is None)
        return (distances.astype(np.float64, copy=False), indices) if return_distance else indices

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """Returns the `n_neighbors` neighbours of `X` as a CSR graph, filled as `mode` says."""
        check_choice(mode, _MODES, "mode")
        distances, indices = self.kneighbors(X, n_neighbors)
        offsets = np.arange(len(indices) + 1) * indices.shape[1]
        return self._graph(distances.ravel(), indices.ravel(), offsets, mode)


class RadiusSearcher(Searcher):
    def radius_neighbors(
        self,
        X: Any = None,
        radius: float | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Finds the fitted rows within `radius` of each row of `X`, always with the nearest first.

        Returns object arrays of each row's float64 distances and of its indices, or without
        `return_distance` only the second. With no `X`, the queries are the fitted rows, and none is
        its own neighbour.
        """
        distances, indices, offsets = self._within(X, radius)
        if not return_distance:
            return _ragged(indices, offsets)
        return _ragged(distances.astype(np.float64, copy=False), offsets), _ragged(indices, offsets)

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: float | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """Returns the neighbours of `X` within `radius` as a CSR graph, filled as `mode` says."""
        check_choice(mode, _MODES, "mode")
        return self._graph(*self._within(X, radius), mode)

    def _within(self, X: Any, radius: float | None) -> tuple[Any, Any, Any]:
        queries = self._queries(X)
        limit = self.radius if radius is None else radius
        _check_radius(limit)
        return self._fitted_index().radius_neighbors(queries, limit, exclude_self=X is None)


def _searchable(rows: NDArray[Any], metric: Any, parameters: dict[str, Any]) -> NDArray[Any]:
    """Where a zero row would give 0 / 0, adds a feature that only the zero rows have.

    They are then at 0 from each other and at 1 from the rest, whose distances do not change.
    """
    if metric not in ("braycurtis", "cosine") or parameters:
        return rows
    return np.column_stack([rows, ~rows.any(axis=1)])


def _ragged(values: NDArray[Any], offsets: NDArray[Any]) -> NDArray[np.object_]:
    return np.fromiter(np.split(values, offsets[1:-1]), object, len(offsets) - 1)


def _check_count(count: object) -> None:
    if not isinstance(count, numbers.Integral):
        raise TypeError(f"n_neighbors must be an integer, but is {count!r}")
    if int(count) < 1:
        raise ValueError(f"n_neighbors must be at least 1, but is {count}")


def _check_radius(radius: object) -> None:
    if not isinstance(radius, numbers.Real):
        raise TypeError(f"radius must be a number, but is {radius!r}")
    if not float(radius) >= 0:
        raise ValueError(f"radius must be at least 0, but is {radius}")
