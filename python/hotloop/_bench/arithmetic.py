"""The benchmark's arithmetic workloads, and their peers."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import hotloop as hl
from hotloop._bench.timing import Contender
from hotloop._bench.work import Job, Peers, Work, cupy_contender, fetch_tensor, noise


def torch_peers(work: Work, device: hl.Device, formula: Callable[[Any, Any], Any]) -> Peers:
    """`formula` is the job as a PyTorch user would write it."""

    def peer(name: str) -> Contender:
        import torch

        a, b, wait = work.tensors(device)
        function = formula
        if name == "torch.compile":
            torch.compiler.reset()
            function = torch.compile(formula, dynamic=False)
        return Contender(name, lambda: function(a, b), wait, fetch_tensor, spins=True)

    return {name: functools.partial(peer, name) for name in ("torch", "torch.compile")}


def _opencv_peer(function: str, *arguments: object) -> Peers:
    def peer() -> Contender:
        import cv2

        return Contender("OpenCV", functools.partial(getattr(cv2, function), *arguments))

    return {"OpenCV": peer}


class Add(Work):
    error_bound = 0

    def __init__(self, count: int) -> None:
        self.a, self.b = noise((count,), "int32", 1), noise((count,), "int32", 2)
        self.description = f"Add {count} int32"
        self.bytes_moved = 3 * self.a.nbytes

    def job(self, a: Any, b: Any) -> Job:
        return Job(hl.add, a, b)

    def error(self, result: NDArray[Any]) -> float:
        return float(np.mean(result != self.a + self.b))

    def own_peers(self, device: hl.Device) -> Peers:
        def with_cupy() -> Contender:
            import cupy

            a, b = cupy.asarray(self.a), cupy.asarray(self.b)
            return cupy_contender("CuPy", lambda: a + b)

        numpy: Peers = {"NumPy": lambda: Contender("NumPy", lambda: self.a + self.b)}
        library: Peers = {"CuPy": with_cupy} if device.is_gpu else numpy
        return library | torch_peers(self, device, lambda a, b: a + b)


class FortranAdd(Add):
    """A GPU's operands are CuPy's, since an `hl.Array` is always in C's order."""

    def __init__(self, side: int) -> None:
        super().__init__(side**2)
        self.a, self.b = self.a.reshape(side, side).T, self.b.reshape(side, side).T
        self.description = f"Add {side} x {side} int32, Fortran order"

    def error(self, result: NDArray[Any]) -> float:
        """On some columns, since NumPy is slow to compare arrays in two orders."""
        some = np.s_[:, :: max(len(result) // 64, 1)]
        return float(np.mean(result[some] != self.a[some] + self.b[some]))

    def place(self, array: NDArray[Any], device: hl.Device) -> Any:
        return importlib.import_module("cupy").asarray(array) if device.is_gpu else array

    def ours(self, device: hl.Device) -> Contender:
        ours = super().ours(device)
        return cupy_contender(ours.name, ours.call) if device.is_gpu else ours


class ImageAdd(Work):
    error_bound = 0.0

    def __init__(self, height: int, width: int) -> None:
        shape = (height, width, 4)
        self.a, self.b = noise(shape, "uint8", 1), noise(shape, "uint8", 2)
        self.description = f"Add two {width} x {height} RGBA images"
        self.bytes_moved = 3 * self.a.nbytes

    def job(self, a: Any, b: Any) -> Job:
        return Job(hl.image.add, a, b)

    def error(self, result: NDArray[Any]) -> float:
        return float(np.mean(result != np.minimum(self.a.astype(np.uint16) + self.b, 255)))

    def own_peers(self, device: hl.Device) -> Peers:
        opencv = {} if device.is_gpu else _opencv_peer("add", self.a, self.b)
        return opencv | torch_peers(self, device, lambda a, b: a + b.minimum(255 - a))


class Blend(ImageAdd):
    def __init__(self, height: int, width: int) -> None:
        super().__init__(height, width)
        self.description = f"Blend two {width} x {height} RGBA images"

    def job(self, a: Any, b: Any) -> Job:
        return Job(hl.image.blend, a, b, 0.25)

    def error(self, result: NDArray[Any]) -> float:
        rows = np.s_[:: max(len(result) // 64, 1)]
        return float(np.mean(result[rows] != np.rint(0.75 * self.a[rows] + 0.25 * self.b[rows])))

    def own_peers(self, device: hl.Device) -> Peers:
        if not device.is_gpu:
            return _opencv_peer("addWeighted", self.a, 0.75, self.b, 0.25, 0)
        peers = torch_peers(self, device, lambda a, b: (0.75 * a + 0.25 * b).round().byte())
        return {"torch.compile": peers["torch.compile"]}


class Composite(ImageAdd):
    error_bound = 0.5 + 1e-9  # in steps of a byte

    def __init__(self, height: int, width: int) -> None:
        super().__init__(height, width)
        self.description = f"Composite two {width} x {height} RGBA images"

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
