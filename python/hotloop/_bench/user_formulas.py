"""The benchmark's workloads that run a user's formula, and their peers."""

import functools
import importlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

import hotloop as hl
from hotloop._bench import distance_peers
from hotloop._bench.arithmetic import torch_peers
from hotloop._bench.calls import batched
from hotloop._bench.distances import Cdist
from hotloop._bench.timing import Contender
from hotloop._bench.work import Job, Peers, Work, noise

_METRICS = {
    "cityblock": lambda u, v: np.sum(np.abs(u - v)),
    "chisquare": lambda u, v: np.sum((u - v) ** 2 / (u + v)),
}
_CHECKED_ROWS = 64


class UserCdist(Cdist):
    def __init__(self, metric: str, rows: int, features: int) -> None:
        super().__init__(metric, rows, features, compiles=metric == "chisquare")
        self.description += ", as a function"

    def job(self, a: Any, b: Any) -> Job:
        return Job(hl.cdist, a, b, _METRICS[self.metric])

    def own_peers(self, device: hl.Device) -> Peers:
        def by_name() -> Contender:
            a, b = self.place(self.a, device), self.place(self.b, device)
            call = Job(hl.cdist, a, b, self.metric, device=device)
            return Contender("hotloop, by name", call, self.ours(device).wait)

        found = distance_peers.candidates(self, device)
        peers = {it: found[it] for it in ("torch.compile", "hotloop, CUDA") if it in found}
        if self.metric == "cityblock":
            return peers | {"hotloop, by name": by_name}
        return peers | ({} if device.is_gpu else {"Numba": self._numba})

    def _numba(self) -> Contender:
        numba = importlib.import_module("numba")

        def chisquare(x: NDArray[Any], y: NDArray[Any]) -> NDArray[Any]:
            out = np.empty((len(x), len(y)), np.float32)
            for i in numba.prange(len(x)):
                for j in range(len(y)):
                    total = np.float32(0)
                    for k in range(x.shape[1]):
                        total += (x[i, k] - y[j, k]) * (x[i, k] - y[j, k]) / (x[i, k] + y[j, k])
                    out[i, j] = total
            return out

        compiled = numba.njit(parallel=True, fastmath=True, error_model="numpy")(chisquare)
        return Contender("Numba", functools.partial(compiled, self.a, self.b), spins=True)


def _five_operations(a: Any, b: Any) -> Any:
    return (a * b + 0.5 * a).clip(0.25, 1)


class UserMap(Work):
    error_bound = 1e-6

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.a, self.b = noise(shape, "float32", 1), noise(shape, "float32", 2)
        self.description = f"Map of five operations, {' x '.join(map(str, shape))} float32"
        self.bytes_moved = 3 * self.a.nbytes

    def job(self, a: Any, b: Any) -> Job:
        return Job(hl.map, _five_operations, a, b)

    def error(self, result: NDArray[Any]) -> float:
        rows = np.s_[:: max(len(result) // _CHECKED_ROWS, 1)]
        expected = _five_operations(self.a[rows].astype(float), self.b[rows])
        return float(np.abs(result[rows] - expected).max())

    def own_peers(self, device: hl.Device) -> Peers:
        call = functools.partial(_five_operations, self.a, self.b)
        numpy: Peers = {} if device.is_gpu else {"NumPy": lambda: Contender("NumPy", call)}
        return numpy | torch_peers(self, device, _five_operations)


class TinyMap(UserMap):
    """What a repeated call costs: its trace, the look-up of its kernel, and the launch."""

    def __init__(self) -> None:
        super().__init__((8,))
        self.bytes_moved = 0

    def ours(self, device: hl.Device) -> Contender:
        ours = super().ours(device)
        return batched(ours.name, "call()", {"call": ours.call}, ours.wait)

    def own_peers(self, device: hl.Device) -> Peers:
        return {}


def _gradient_magnitude(xp: Any, padded: Any) -> Any:
    return xp.hypot(padded[1:-1, 2:] - padded[1:-1, :-2], padded[2:, 1:-1] - padded[:-2, 1:-1])


class UserStencil(Work):
    error_bound = 1e-6

    def __init__(self, side: int) -> None:
        self.a, self.b = noise((side, side), "float32", 1), np.zeros(1, np.float32)
        self.description = f"Gradient magnitude as a 3 x 3 stencil, {side} x {side} float32"
        self.bytes_moved = 2 * self.a.nbytes

    def job(self, a: Any, b: Any) -> Job:
        return Job(hl.stencil, lambda w: np.hypot(w[1, 2] - w[1, 0], w[2, 1] - w[0, 1]), a, 3)

    def error(self, result: NDArray[Any]) -> float:
        """On the first rows and the last, with their borders."""
        errors = []
        for rows in (np.s_[:_CHECKED_ROWS], np.s_[: -_CHECKED_ROWS - 1 : -1]):
            expected = _gradient_magnitude(np, np.pad(self.a[rows].astype(float), 1, "edge"))
            errors.append(np.abs(result[rows] - expected)[:-1].max())
        return float(max(errors))

    def own_peers(self, device: hl.Device) -> Peers:
        def formula(a: Any, _: Any) -> Any:
            import torch

            padded = torch.nn.functional.pad(a[None], (1, 1, 1, 1), "replicate")
            return _gradient_magnitude(torch, padded[0])

        return torch_peers(self, device, formula)
