"""What an estimator searches: hotloop's index, or scikit-learn's for a function that needs it."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.neighbors import NearestNeighbors

import hotloop as hl
from hotloop._compat import callables


class PeerIndex:
    """Has the searches of `hotloop.Index`."""

    def __init__(self, rows: NDArray[Any], metric: Callable[..., Any]) -> None:
        self._peer = NearestNeighbors(algorithm="brute", metric=metric).fit(rows)

    def knn(self, queries: NDArray[Any], k: int, *, exclude_self: bool) -> Any:
        return self._peer.kneighbors(None if exclude_self else queries, k)

    def radius_neighbors(
        self, queries: NDArray[Any], radius: float, *, exclude_self: bool
    ) -> tuple[Any, Any, Any]:
        distances, indices = self._peer.radius_neighbors(
            None if exclude_self else queries, radius, sort_results=True
        )
        offsets = np.cumsum([0, *map(len, indices)])
        return np.concatenate(distances), np.concatenate(indices), offsets


Index = hl.Index | PeerIndex


def index_of(rows: NDArray[Any], metric: Any, parameters: dict[str, Any], device: object) -> Index:
    if not callable(metric):
        return hl.Index(rows, metric, device=device, **parameters)
    try:
        formula = callables.formula_of("Index", metric, parameters, [rows])
    except NotImplementedError:
        if device is not None and str(device) != "cpu":
            raise
        return PeerIndex(rows, functools.partial(metric, **parameters))
    return hl.Index(rows, formula, device=device)
