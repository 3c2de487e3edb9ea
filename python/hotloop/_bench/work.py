"""The benchmark's workloads: random inputs, hotloop's call, and a float64 reference."""

import abc
from typing import Any

import numpy as np
from numpy.typing import NDArray

import hotloop as hl
from hotloop import _devices
from hotloop._bench.timing import Contender

_CHECKED_ROWS = 16  # the reference is slow, so it covers this many rows at each end of a result
_BOUNDS = {"float32": 1e-5, "float64": 1e-12}


def noise(shape: tuple[int, ...], dtype: str, seed: int) -> NDArray[Any]:
    generator = np.random.default_rng(seed)
    if dtype.startswith("float"):
        values: NDArray[Any] = generator.random(shape, np.dtype(dtype))
        return values
    return generator.integers(0, np.iinfo(dtype).max, shape, np.dtype(dtype), endpoint=True)


def _ends(length: int) -> NDArray[np.intp]:
    return np.unique(np.arange(-_CHECKED_ROWS, _CHECKED_ROWS) % length)


class Work(abc.ABC):
    a: NDArray[Any]
    b: NDArray[Any]
    description: str
    bytes_moved: int  # each input read once, and the output written once
    error_bound: float

    @abc.abstractmethod
    def call(self, a: Any, b: Any, device: hl.Device) -> Any: ...

    @abc.abstractmethod
    def error(self, result: NDArray[Any]) -> float:
        """The largest error, in the units of `error_bound`."""

    def place(self, array: NDArray[Any], device: hl.Device) -> Any:
        return array if device.kind == "cpu" else hl.asarray(array, device)

    def ours(self, device: hl.Device) -> Contender:
        a, b = self.place(self.a, device), self.place(self.b, device)
        return Contender(
            "hotloop", lambda: self.call(a, b, device), lambda: _devices.synchronize(device)
        )


class Distances(Work):
    def __init__(self, metric: str, rows: int, features: int, dtype: str) -> None:
        self.metric = metric
        self.a, self.b = noise((rows, features), dtype, 1), noise((rows, features), dtype, 2)
        self.error_bound = _BOUNDS[dtype]

    def _relative_error(self, result: Any, x: NDArray[Any], y: NDArray[Any]) -> float:
        x, y = x.astype(np.float64), y.astype(np.float64)
        gaps = np.abs(x - y)
        if self.metric == "canberra":
            expected = (gaps / np.maximum(np.abs(x) + np.abs(y), 1e-300)).sum(-1)
        elif self.metric == "braycurtis":
            expected = gaps.sum(-1) / np.abs(x + y).sum(-1)
        elif self.metric == "euclidean":
            expected = np.sqrt((gaps**2).sum(-1))
        else:
            expected = gaps.sum(-1)
        return float(np.abs(result / expected - 1).max())


class Paired(Distances):
    def __init__(self, rows: int, features: int) -> None:
        super().__init__("canberra", rows, features, "float32")
        self.description = f"paired Canberra, {rows} x {features} float32"
        self.bytes_moved = 2 * self.a.nbytes + 4 * rows

    def call(self, a: Any, b: Any, device: hl.Device) -> Any:
        return hl.paired_distances(a, b, self.metric, device=device)

    def error(self, result: NDArray[Any]) -> float:
        rows = _ends(len(result)) if len(result) > _CHECKED_ROWS else [-1]
        return self._relative_error(result[rows], self.a[rows], self.b[rows])


class Cdist(Distances):
    def __init__(self, metric: str, rows: int, features: int, dtype: str = "float32") -> None:
        super().__init__(metric, rows, features, dtype)
        self.description = f"{metric} cdist, {rows} x {rows} x {features} {dtype}"
        self.bytes_moved = 2 * self.a.nbytes + rows * rows * self.a.itemsize

    def call(self, a: Any, b: Any, device: hl.Device) -> Any:
        return hl.cdist(a, b, self.metric, device=device)

    def error(self, result: NDArray[Any]) -> float:
        rows = _ends(len(result))
        corners = result[np.ix_(rows, rows)]
        return self._relative_error(corners, self.a[rows, np.newaxis], self.b[rows])


class Add(Work):
    error_bound = 0

    def __init__(self, count: int) -> None:
        self.a, self.b = noise((count,), "int32", 1), noise((count,), "int32", 2)
        self.description = f"add {count} int32"
        self.bytes_moved = 3 * self.a.nbytes

    def call(self, a: Any, b: Any, device: hl.Device) -> Any:
        return hl.add(a, b, device=device)

    def error(self, result: NDArray[Any]) -> float:
        return float(np.mean(result != self.a + self.b))


class ImageAdd(Work):
    error_bound = 0

    def __init__(self, height: int, width: int) -> None:
        shape = (height, width, 4)
        self.a, self.b = noise(shape, "uint8", 1), noise(shape, "uint8", 2)
        self.description = f"add two {width} x {height} RGBA images"
        self.bytes_moved = 3 * self.a.nbytes

    def call(self, a: Any, b: Any, device: hl.Device) -> Any:
        return hl.image.add(a, b, device=device)

    def error(self, result: NDArray[Any]) -> float:
        return float(np.mean(result != np.minimum(self.a.astype(np.uint16) + self.b, 255)))
