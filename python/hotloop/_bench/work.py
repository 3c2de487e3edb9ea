"""The benchmark's workloads: random inputs, hotloop's call, and a float64 reference."""

import abc
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import hotloop as hl
from hotloop import _devices
from hotloop._bench.timing import Contender, copy_of

Job = functools.partial[Any]
Peers = dict[str, Callable[[], Contender]]  # how to set up each


def noise(shape: tuple[int, ...], dtype: str, seed: int) -> NDArray[Any]:
    generator = np.random.default_rng(seed)
    if dtype.startswith("float"):
        values: NDArray[Any] = generator.random(shape, np.dtype(dtype))
        return values
    return generator.integers(0, np.iinfo(dtype).max, shape, np.dtype(dtype), endpoint=True)


def fetch_tensor(tensor: Any) -> Any:
    return tensor.detach().cpu().numpy()


class Work(abc.ABC):
    a: NDArray[Any]
    b: NDArray[Any]
    description: str
    bytes_moved: int  # each input read once, and the output written once; 0 to time no copy
    operations = 0.0  # the fewest on floats, where a multiply-add is one and float64 counts twice
    error_bound: float
    on_host = False  # whether the arrays stay there, whatever the device

    @abc.abstractmethod
    def job(self, a: Any, b: Any) -> Job:
        """hotloop's call, all but its device."""

    @abc.abstractmethod
    def error(self, result: Any) -> float:
        """The largest error, in the units of `error_bound`."""

    def place(self, array: NDArray[Any], device: hl.Device) -> Any:
        return array if self.on_host or device.kind == "cpu" else hl.asarray(array, device)

    def tensors(self, device: hl.Device) -> tuple[Any, Any, Callable[[], object]]:
        """The inputs for PyTorch, and how to wait for work on them."""
        import torch

        a, b = torch.from_numpy(self.a), torch.from_numpy(self.b)
        if not device.is_gpu:
            return a, b, lambda: None
        if not torch.cuda.is_available():
            raise ModuleNotFoundError(name="PyTorch for CUDA")
        place = str(device) if device.kind == "cuda" else "cuda"
        return a.to(place), b.to(place), functools.partial(torch.cuda.synchronize, place)

    def ours(self, device: hl.Device) -> Contender:
        job = self.job(self.place(self.a, device), self.place(self.b, device))
        if self.on_host:
            return Contender("hotloop", Job(job, device=device))
        return Contender("hotloop", Job(job, device=device), lambda: _devices.synchronize(device))

    def copy(self, device: hl.Device) -> Contender | None:
        """What moves as many bytes, and does nothing else."""
        return copy_of(self.bytes_moved, device) if self.bytes_moved else None

    def own_peers(self, device: hl.Device) -> Peers:
        """If there are any, they take the place of the usual ones for this kind of job."""
        return {}


class Add(Work):
    error_bound = 0

    def __init__(self, count: int) -> None:
        self.a, self.b = noise((count,), "int32", 1), noise((count,), "int32", 2)
        self.description = f"add {count} int32"
        self.bytes_moved = 3 * self.a.nbytes

    def job(self, a: Any, b: Any) -> Job:
        return Job(hl.add, a, b)

    def error(self, result: NDArray[Any]) -> float:
        return float(np.mean(result != self.a + self.b))


class ImageAdd(Work):
    error_bound = 0.0

    def __init__(self, height: int, width: int) -> None:
        shape = (height, width, 4)
        self.a, self.b = noise(shape, "uint8", 1), noise(shape, "uint8", 2)
        self.description = f"add two {width} x {height} RGBA images"
        self.bytes_moved = 3 * self.a.nbytes

    def job(self, a: Any, b: Any) -> Job:
        return Job(hl.image.add, a, b)

    def error(self, result: NDArray[Any]) -> float:
        return float(np.mean(result != np.minimum(self.a.astype(np.uint16) + self.b, 255)))


class Blend(ImageAdd):
    def __init__(self, height: int, width: int) -> None:
        super().__init__(height, width)
        self.description = f"blend two {width} x {height} RGBA images"

    def job(self, a: Any, b: Any) -> Job:
        return Job(hl.image.blend, a, b, 0.25)

    def error(self, result: NDArray[Any]) -> float:
        rows = np.s_[:: max(len(result) // 64, 1)]
        return float(np.mean(result[rows] != np.rint(0.75 * self.a[rows] + 0.25 * self.b[rows])))

    def own_peers(self, device: hl.Device) -> Peers:
        def opencv() -> Contender:
            import cv2

            return Contender("OpenCV", lambda: cv2.addWeighted(self.a, 0.75, self.b, 0.25, 0))

        def compiled() -> Contender:
            import torch

            a, b, wait = self.tensors(device)
            mix = torch.compile(lambda x, y: (0.75 * x + 0.25 * y).round().byte(), dynamic=False)
            return Contender("torch.compile", lambda: mix(a, b), wait, fetch_tensor, spins=True)

        return {"torch.compile": compiled} if device.is_gpu else {"OpenCV": opencv}


class Composite(ImageAdd):
    error_bound = 0.5 + 1e-9  # levels

    def __init__(self, height: int, width: int) -> None:
        super().__init__(height, width)
        self.description = f"composite two {width} x {height} RGBA images"

    def job(self, a: Any, b: Any) -> Job:
        return Job(hl.image.composite, a, b)

    def error(self, result: NDArray[Any]) -> float:
        rows = np.s_[:: max(len(result) // 64, 1)]
        top, bottom = self.a[rows].astype(float), self.b[rows].astype(float)
        alpha = top[..., 3:] + bottom[..., 3:] * (1 - top[..., 3:] / 255)
        exact = bottom + (top - bottom) * top[..., 3:] / np.maximum(alpha, 1e-9)
        exact[..., 3:] = alpha
        return float(np.abs(result[rows] - exact).max())

    def own_peers(self, device: hl.Device) -> Peers:
        def pillow() -> Contender:
            from PIL import Image

            top, bottom = Image.fromarray(self.a), Image.fromarray(self.b)
            return Contender("Pillow", lambda: Image.alpha_composite(bottom, top))

        return {"Pillow": pillow}
