"""The benchmark's workloads: random inputs, hotloop's call, and a float64 reference."""

import abc
from typing import Any

import numpy as np
from numpy.typing import NDArray

import hotloop as hl
from hotloop import _devices
from hotloop._bench.timing import Contender


def noise(shape: tuple[int, ...], dtype: str, seed: int) -> NDArray[Any]:
    generator = np.random.default_rng(seed)
    if dtype.startswith("float"):
        values: NDArray[Any] = generator.random(shape, np.dtype(dtype))
        return values
    return generator.integers(0, np.iinfo(dtype).max, shape, np.dtype(dtype), endpoint=True)


class Work(abc.ABC):
    a: NDArray[Any]
    b: NDArray[Any]
    description: str
    bytes_moved: int  # each input read once, and the output written once
    error_bound: float

    @abc.abstractmethod
    def call(self, a: Any, b: Any, device: hl.Device) -> Any: ...

    @abc.abstractmethod
    def error(self, result: Any) -> float:
        """The largest error, in the units of `error_bound`."""

    def place(self, array: NDArray[Any], device: hl.Device) -> Any:
        return array if device.kind == "cpu" else hl.asarray(array, device)

    def ours(self, device: hl.Device) -> Contender:
        a, b = self.place(self.a, device), self.place(self.b, device)
        return Contender(
            "hotloop", lambda: self.call(a, b, device), lambda: _devices.synchronize(device)
        )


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
