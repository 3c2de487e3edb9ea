"""The benchmark's searches beyond plain `knn` on noise."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

import hotloop as hl
from hotloop import _devices
from hotloop._bench.distances import Knn
from hotloop._bench.timing import Contender
from hotloop._bench.work import Job, Peers, fetch_tensor, noise

_CLUSTERS = 1000


class Clustered(Knn):
    """Clusters far from the origin, in which a matrix product alone would cancel."""

    def __init__(self, shape: tuple[int, int, int]) -> None:
        super().__init__("euclidean", shape, 10)
        centres = 100 + noise((_CLUSTERS, shape[2]), "float32", 3)
        labels = np.random.default_rng(4).integers(_CLUSTERS, size=max(shape[:2]))
        self.a, self.b = (
            np.float32(0.3) * it + centres[labels[: len(it)]] for it in (self.a, self.b)
        )
        self.description += ", clustered"


class Descending(Knn):
    """The rows come ever nearer to the queries. The peer is the same search of shuffled rows."""

    def __init__(self, metric: str, shape: tuple[int, int, int]) -> None:
        super().__init__(metric, shape, 10)
        self.b = np.linspace(100, 1, len(self.b), dtype=np.float32)[:, None] + self.b / len(self.b)
        self.description += ", rows in descending order"

    def own_peers(self, device: hl.Device) -> Peers:
        def shuffled() -> Contender:
            rows = np.random.default_rng(0).permutation(self.b)
            job = Job(self.job(self.place(self.a, device), self.place(rows, device)), device=device)
            return Contender(name, job, lambda: _devices.synchronize(device), is_checked=False)

        name = "hotloop, shuffled"
        return {name: shuffled}


class Indexed(Knn):
    """Making the index is no part of the job, for hotloop or for a peer."""

    def __init__(self, shape: tuple[int, int, int]) -> None:
        super().__init__("euclidean", shape, 10)
        self.description += ", from an index"
        self.bytes_moved = 0

    def ours(self, device: hl.Device) -> Contender:
        index = hl.Index(self.b, self.metric, packed=self.b.dtype == np.uint8, device=device)
        call = functools.partial(index.knn, self.place(self.a, device), self.k)
        return Contender("hotloop", call, lambda: _devices.synchronize(device))


class PackedHamming(Indexed):
    def __init__(self, queries: int, rows: int, bits: int) -> None:
        super().__init__((queries, rows, 1))
        self.a, self.b = (
            noise((queries, bits // 8), "uint8", 1),
            noise((rows, bits // 8), "uint8", 2),
        )
        self.metric, self.error_bound = "hamming", 1e-12
        self.description = f"Hamming 10-NN, {queries} x {rows} x {bits} packed bits, from an index"

    def _reference(self, x: NDArray[Any], y: NDArray[Any]) -> Any:
        return np.bitwise_count(x ^ y).mean(-1) / 8

    def recall(self, result: Any, exact: Any) -> float:
        """Ties are common, so any row at the right distance counts."""
        return float(np.mean(result[0] <= exact[0][:, -1:] + self.error_bound))


class Radius(Knn):
    """The radius reaches the first few queries' 100th neighbour, on average."""

    def __init__(self, shape: tuple[int, int, int]) -> None:
        super().__init__("euclidean", shape, min(100, shape[1]))
        nearest = hl.knn(
            self.a[:64], self.b, 20 * self.k if shape[1] > 20 * self.k else self.k, device="cpu"
        )[0]
        self.radius = float(np.sort(nearest, axis=None)[len(nearest) * self.k - 1])
        self.description = self.description.replace(f"{self.k}-NN", "radius of about 100 rows")

    def job(self, a: Any, b: Any) -> Job:
        return Job(hl.radius_neighbors, a, b, self.radius)

    def error(self, result: Any) -> float:
        """Checks the first query that has neighbours against a full scan."""
        distances, _, offsets = result
        query = np.diff(offsets).nonzero()[0][0]
        found, scanned = distances[: offsets[query + 1]], np.sort(self._scanned(self.a[query]))
        is_whole = len(found) == len(scanned) or scanned[len(found)] > self.radius * (
            1 - self.error_bound
        )
        return self._error(found, scanned[: len(found)]) if is_whole else np.inf

    def recall(self, result: Any, exact: Any) -> None:
        return None


class Batched(Knn):
    """The nearest point in each of a batch of point clouds, as for a Chamfer distance."""

    def __init__(self, entries: int, rows: int) -> None:
        super().__init__("euclidean", (entries * rows, entries * rows, 3), 1)
        self.a, self.b = (it.reshape(entries, rows, 3) for it in (self.a, self.b))
        self.description = f"Euclidean 1-NN, {entries} batches of {rows} x {rows} x 3 float32"

    def error(self, result: Any) -> float:
        expected = self._reference(self.a[-1, :64, np.newaxis], self.b[-1]).min(1)
        return self._error(result[0][-1, :64, 0], expected)

    def own_peers(self, device: hl.Device) -> Peers:
        def with_torch() -> Contender:
            import torch

            a, b, wait = self.tensors(device)
            return Contender(
                name,
                lambda: tuple(torch.cdist(a, b).min(-1, keepdim=True)),
                wait,
                fetch_tensor,
                spins=True,
            )

        name = "torch + min"
        return {name: with_torch}
