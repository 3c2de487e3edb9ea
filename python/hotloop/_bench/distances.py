"""The benchmark's distance workloads. Their parameters stay on the host."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

import hotloop as hl
from hotloop._bench import formulas
from hotloop._bench.work import Job, Work, noise

_CHECKED_ROWS = 16  # the reference is slow, so it covers this many rows at each end of a result
_TITLES = {"neg_inner_product": "Inner product"}
_RECALLED_QUERIES = 10_000
_SCANNED_VALUES = 2**17  # at a time, so that the reference stays in the cache


def _ends(length: int) -> NDArray[np.intp]:
    return np.unique(np.arange(-_CHECKED_ROWS, _CHECKED_ROWS) % length)


def _rows(metric: str, shape: tuple[int, int], dtype: str, seed: int) -> NDArray[Any]:
    values = noise(shape, "float64" if dtype == "float64" else "float32", seed)
    if dtype == "bool":
        return values < 0.5
    return (np.floor(4 * values) if metric == "hamming" else values).astype(dtype, copy=False)


def _parameters(metric: str, features: int) -> dict[str, Any]:
    if metric == "seuclidean":
        return {"V": noise((features,), "float64", 3) + 0.5}
    if metric == "mahalanobis":
        mixing = noise((features, features), "float64", 3) - 0.5
        return {"VI": np.eye(features) + mixing @ mixing.T / features}
    return {"p": 3.0} if metric == "minkowski" else {}


class Distances(Work):
    def __init__(
        self, call: str, metric: str, shape: tuple[int, int, int], dtype: str, compiles: bool
    ) -> None:
        """`shape` is the rows of a, the rows of b, and the features."""
        self.metric, self.parameters = metric, _parameters(metric, shape[2])
        self.compiles = compiles  # whether torch.compile is a peer, which takes seconds to set up
        self.a, self.b = _rows(metric, shape[::2], dtype, 1), _rows(metric, shape[1:], dtype, 2)
        self.result_bytes = 4 if dtype in ("float16", "float32") else 8
        self.error_bound = 1e-5 if self.result_bytes == 4 else 1e-12
        size = " x ".join(map(str, shape[1:] if call in ("paired", "pdist") else shape))
        power = " (p = 3)" if metric == "minkowski" else ""
        self.description = (
            f"{_TITLES.get(metric, metric.capitalize())}{power} {call}, {size} {dtype}"
        )

    def share(self, rows: int) -> float:
        """The part of the job that the first `rows` rows of a make."""
        return rows / len(self.a)

    def _reference(self, x: NDArray[Any], y: NDArray[Any]) -> Any:
        x, y = x.astype(np.float64), y.astype(np.float64)
        return formulas.distances(np, self.metric, x, y, self.parameters)

    def _error(self, result: Any, expected: Any) -> float:
        """The error as the accuracy contract defines it for this metric."""
        if self.metric == "jensenshannon":
            return float(np.abs(result.astype(np.float64) ** 2 - expected**2).max())
        is_absolute = self.metric in ("correlation", "cosine") or expected == 0
        return float((np.abs(result - expected) / np.where(is_absolute, 1, np.abs(expected))).max())

    def _error_in_corners(self, matrix: NDArray[Any]) -> float:
        rows, columns = map(_ends, matrix.shape)
        expected = self._reference(self.a[rows, np.newaxis], self.b[columns])
        return self._error(matrix[np.ix_(rows, columns)], expected)


class Paired(Distances):
    def __init__(self, rows: int, features: int, dtype: str = "float32") -> None:
        super().__init__("paired", "canberra", (rows, rows, features), dtype, dtype == "float32")
        self.bytes_moved = 2 * self.a.nbytes + rows * self.result_bytes

    def job(self, a: Any, b: Any) -> Job:
        return Job(hl.paired_distances, a, b, self.metric)

    def error(self, result: NDArray[Any]) -> float:
        rows = _ends(len(result)) if len(result) > _CHECKED_ROWS else [-1]
        return self._error(result[rows], self._reference(self.a[rows], self.b[rows]))


class Cdist(Distances):
    def __init__(
        self, metric: str, rows: int, features: int, dtype: str = "float32", compiles: bool = False
    ) -> None:
        super().__init__("cdist", metric, (rows, rows, features), dtype, compiles)
        self.bytes_moved = 2 * self.a.nbytes + rows * rows * self.result_bytes

    def job(self, a: Any, b: Any) -> Job:
        return Job(hl.cdist, a, b, self.metric, **self.parameters)

    def error(self, result: NDArray[Any]) -> float:
        return self._error_in_corners(result)


class Pdist(Distances):
    def __init__(self, metric: str, rows: int, features: int) -> None:
        super().__init__("pdist", metric, (rows, rows, features), "float32", False)
        self.b = self.a
        self.bytes_moved = self.a.nbytes + math.comb(rows, 2) * self.result_bytes

    def share(self, rows: int) -> float:
        return math.comb(rows, 2) / math.comb(len(self.a), 2)

    def job(self, a: Any, b: Any) -> Job:
        return Job(hl.pdist, a, self.metric)

    def error(self, result: NDArray[Any]) -> float:
        if result.ndim == 2:  # from the peer cdist
            return self._error_in_corners(result)
        count = math.isqrt(2 * len(result)) + 1
        rows = _ends(count)
        first, second = rows[np.array(np.triu_indices(len(rows), 1))]
        places = first * (2 * count - first - 1) // 2 + second - first - 1
        return self._error(result[places], self._reference(self.a[first], self.a[second]))


class Knn(Distances):
    def __init__(
        self, metric: str, shape: tuple[int, int, int], k: int, compiles: bool = False
    ) -> None:
        super().__init__(f"{k}-NN", metric, shape, "float32", compiles)
        self.k = k
        self.bytes_moved = self.a.nbytes + self.b.nbytes + len(self.a) * k * (4 + 8)

    def job(self, a: Any, b: Any) -> Job:
        return Job(hl.knn, a, b, self.k, self.metric)

    def _scanned(self, query: NDArray[Any]) -> Any:
        parts = np.array_split(self.b, math.ceil(self.b.size / _SCANNED_VALUES))
        return np.concatenate([self._reference(query, part) for part in parts])

    @functools.cached_property
    def _nearest_to_first(self) -> Any:
        return np.sort(np.partition(self._scanned(self.a[0]), self.k - 1)[: self.k])

    def recall(self, result: Any, exact: Any) -> float | None:
        found = result[1].reshape(-1, self.k)[:_RECALLED_QUERIES]
        wanted = exact[1].reshape(-1, self.k)[: len(found)]
        return float((found[:, :, np.newaxis] == wanted[:, np.newaxis]).any(1).mean())

    def error(self, result: Any) -> float:
        """Checks the distances to the rows found, and the first query against a full scan."""
        distances, indices = result
        rows = _ends(len(indices))
        named = self._reference(self.a[rows, np.newaxis], self.b[indices[rows]])
        expected = np.vstack([named, self._nearest_to_first])
        return self._error(distances[[*rows, 0]], expected)
