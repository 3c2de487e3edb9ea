"""Drop-ins for scikit-learn's neighbour searches. docs/drop-ins.md lists the differences."""

from collections.abc import Callable
from typing import Any

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from hotloop.sklearn._base import NearestSearcher, RadiusSearcher

__all__ = ["KNeighborsTransformer", "NearestNeighbors", "RadiusNeighborsTransformer"]


class KNeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, NearestSearcher):  # type: ignore[misc]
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
        The full name of a metric of `hotloop.knn` or a function of two rows, and the power for
        "minkowski". scikit-learn searches with a function that cannot be traced.
    metric_params
        A dict of `p`, `w`, `V` or `VI`, whose `p` takes precedence. By default `V` and `VI` come
        from the fitted rows, and `V` leaves a constant feature out. A function gets it as keywords.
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

    def transform(self, X: Any) -> Any:
        """Returns the CSR graph from the rows of `X` to the fitted rows, with the nearest first."""
        return self.kneighbors_graph(X, self.n_neighbors + (self.mode == "distance"), self.mode)


class RadiusNeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, RadiusSearcher):  # type: ignore[misc]
    """Turns rows into the sparse graph of the fitted rows within a radius, by an exact search.

    With `radius=eps`, the graph is what DBSCAN takes with `metric="precomputed"`.

    Parameters
    ----------
    mode, radius
        "distance" stores the distances up to `radius`, and "connectivity" stores ones for them.
    algorithm, leaf_size, metric, p, metric_params, n_jobs, device
        As in `KNeighborsTransformer`, whose attributes it has too.

    Examples
    --------
    >>> from hotloop.sklearn import RadiusNeighborsTransformer
    >>> RadiusNeighborsTransformer(radius=3).fit([[0], [5], [7]]).transform([[4]]).toarray()
    array([[0., 1., 3.]])
    """

    def __init__(
        self,
        *,
        mode: str = "distance",
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str | Callable[..., Any] = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: object = None,
    ) -> None:
        self.mode = mode
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.device = device

    def transform(self, X: Any) -> Any:
        """Returns the CSR graph from the rows of `X` to the fitted rows, with the nearest first."""
        return self.radius_neighbors_graph(X, mode=self.mode)


class NearestNeighbors(NearestSearcher, RadiusSearcher):
    """Finds the nearest fitted rows, or those within a radius, by an exact search.

    Parameters
    ----------
    n_neighbors, radius
        The defaults of `kneighbors` and of `radius_neighbors`.
    algorithm, leaf_size, metric, p, metric_params, n_jobs, device
        As in `KNeighborsTransformer`, whose attributes it has too.

    Examples
    --------
    >>> from hotloop.sklearn import NearestNeighbors
    >>> NearestNeighbors(n_neighbors=2).fit([[0], [5], [7]]).kneighbors([[4]])
    (array([[1., 3.]]), array([[1, 2]]))
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str | Callable[..., Any] = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: object = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.device = device
