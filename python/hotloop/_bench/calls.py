"""Workloads that time what surrounds the kernels: transfers, the call, and the choice of device."""

import functools
import importlib
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np

import hotloop as hl
from hotloop import _devices
from hotloop._bench.arithmetic import Add
from hotloop._bench.distances import Knn
from hotloop._bench.filters import Filter
from hotloop._bench.timing import Contender
from hotloop._bench.work import Job, Peers, Work, fetch_tensor

_BATCH = 1000  # tiny calls in one timed loop


class HostFilter(Filter):
    """NumPy in and out, through the device."""

    on_host = True

    def __init__(self, shape: tuple[int, ...], taps: int) -> None:
        super().__init__(shape, taps)
        self.description += ", NumPy in and out"

    def copy(self, device: hl.Device) -> Contender | None:
        """An upload and a download at the same time, from and to pinned memory."""
        try:
            import cupy
            import cupyx
        except ModuleNotFoundError:
            return None
        sent, received = (cupyx.zeros_like_pinned(self.a) for _ in range(2))
        target, source = (cupy.asarray(self.a) for _ in range(2))
        up, down = (cupy.cuda.Stream(non_blocking=True) for _ in range(2))

        def call() -> None:
            target.set(sent, up)
            source.get(down, out=received, blocking=False)

        return Contender("copy", call, cupy.cuda.runtime.deviceSynchronize)

    def own_peers(self, device: hl.Device) -> Peers:
        return {
            name: functools.partial(self._cupy, name, function, pins)
            for function in ("fftconvolve", "oaconvolve")
            for name, pins in ((f"CuPy {function}", False), (f"CuPy {function} pinned", True))
        }

    def _cupy(self, name: str, function: str, pins: bool) -> Contender:
        """With `pins`, the result is a NumPy array in CuPy's pool of pinned memory."""
        import cupy
        import cupyx

        convolve = getattr(importlib.import_module("cupyx.scipy.signal"), function)
        weights = cupy.asarray(np.flip(self.b).copy())

        def call() -> Any:
            result = convolve(cupy.asarray(self.a), weights, "same")
            return result.get(out=cupyx.empty_pinned(result.shape, result.dtype) if pins else None)

        return Contender(name, call, pads_with_zeros=True)


def batched(
    name: str,
    expression: str,
    names: dict[str, Any],
    wait: Callable[[], object] = lambda: None,
    fetch: Callable[[Any], Any] = np.asarray,
) -> Contender:
    """timeit compiles the expression into its loop, so that no other call is timed with it."""
    timer, result = timeit.Timer(expression, globals=names), eval(expression, names)

    def call() -> Any:
        timer.timeit(_BATCH)
        return result

    return Contender(name, call, wait, fetch, share=_BATCH)


class TinyAdd(Add):
    """Adds the arrays of `library`, and names no device. Its peers add their own arrays."""

    def __init__(self, library: str, with_out: bool) -> None:
        super().__init__(8)
        self.library, self.with_out, self.bytes_moved = library, with_out, 0
        self.description += f" ({library}){', with out' * with_out}"

    def ours(self, device: hl.Device) -> Contender:
        return self._contender("hotloop", self.library, device)

    def own_peers(self, device: hl.Device) -> Peers:
        names = ["torch" if device.is_gpu else "NumPy"] + ["CuPy"] * (self.library == "CuPy")
        return {name: functools.partial(self._contender, name, name, device) for name in names}

    def _contender(self, name: str, library: str, device: hl.Device) -> Contender:
        zeros = np.zeros_like(self.a)
        wait: Callable[[], object] = functools.partial(_devices.synchronize, device)
        fetch: Callable[[Any], Any] = np.asarray
        if library == "torch":
            import torch

            a, b, wait = self.tensors(device)
            add, out, fetch = torch.add, torch.zeros_like(a), fetch_tensor
        elif library == "CuPy":
            import cupy

            a, b, out = map(cupy.asarray, (self.a, self.b, zeros))
            add, wait, fetch = cupy.add, cupy.cuda.runtime.deviceSynchronize, cupy.asnumpy
        else:
            place: Any = np.asarray if library == "NumPy" else lambda it: hl.asarray(it, device)
            a, b, out = map(place, (self.a, self.b, zeros))
            add = np.add
        plain = "add(a, b)" if name == "hotloop" else "a + b"
        names = {"add": hl.add if name == "hotloop" else add, "a": a, "b": b, "out": out}
        return batched(name, "add(a, b, out=out)" if self.with_out else plain, names, wait, fetch)


class TinyKnn(Knn):
    """Searches NumPy arrays on the CPU and PyTorch tensors on a GPU, and names no device."""

    def __init__(self) -> None:
        super().__init__("euclidean", (4, 16, 3), 2)
        self.bytes_moved = 0

    def ours(self, device: hl.Device) -> Contender:
        return self._contender("hotloop", "knn(a, b, k)", {"knn": hl.knn}, device)

    def own_peers(self, device: hl.Device) -> Peers:
        name, module, expression = "torch + topk", "torch", "cdist(a, b).topk(k, largest=False)"
        if not device.is_gpu:
            name, module = "SciPy + argsort", "scipy.spatial.distance"
            expression = "(d := cdist(a, b))[rows, (i := d.argsort()[:, :k])], i"

        def peer() -> Contender:
            rows = np.arange(len(self.a))[:, np.newaxis]
            names = {"cdist": importlib.import_module(module).cdist, "rows": rows}
            return self._contender(name, expression, names, device)

        return {name: peer}

    def _contender(
        self, name: str, expression: str, names: dict[str, Any], device: hl.Device
    ) -> Contender:
        if not device.is_gpu:
            return batched(name, expression, names | {"a": self.a, "b": self.b, "k": self.k})
        a, b, wait = self.tensors(device)
        return batched(name, expression, names | {"a": a, "b": b, "k": self.k}, wait, fetch_tensor)


class TinyFilter(Filter):
    """Uses OpenCV's default border, and names no device."""

    def __init__(self) -> None:
        super().__init__((5, 5), 3, mode="mirror")
        self.bytes_moved = 0

    def ours(self, device: hl.Device) -> Contender:
        names = {"correlate": hl.correlate, "a": self.a, "b": self.b}
        return batched("hotloop", "correlate(a, b, mode='mirror')", names)

    def own_peers(self, device: hl.Device) -> Peers:
        def opencv() -> Contender:
            import cv2

            names = {"filter2D": cv2.filter2D, "a": self.a, "b": self.b}
            return batched("OpenCV", "filter2D(a, -1, b)", names)

        return {"OpenCV": opencv}


class TinyDropIn(Filter):
    """OpenCV's `filter2D`, and the drop-in for it."""

    def __init__(self) -> None:
        super().__init__((32, 32), 3, mode="mirror")
        self.description = f"The drop-in's {self.description}"
        self.bytes_moved = 0

    def _contender(self, name: str, module: str) -> Contender:
        names = {"cv2": importlib.import_module(module), "a": self.a, "b": self.b}
        return batched(name, "cv2.filter2D(a, -1, b)", names)

    def ours(self, device: hl.Device) -> Contender:
        return self._contender("hotloop", "hotloop.cv2")

    def own_peers(self, device: hl.Device) -> Peers:
        return {"OpenCV": functools.partial(self._contender, "OpenCV", "cv2")}


class Automatic(Work):
    """Another workload on host arrays, with no device named. Its peers are the named devices."""

    on_host = True
    bytes_moved = 0

    def __init__(self, work: Work) -> None:
        self._work, self.a, self.b, self.error_bound = work, work.a, work.b, work.error_bound
        self.description = f"{work.description}, NumPy in and out"

    def job(self, a: Any, b: Any) -> Job:
        return self._work.job(a, b)

    def error(self, result: Any) -> float:
        return self._work.error(result)

    def ours(self, device: hl.Device) -> Contender:
        return self._on(None)

    def own_peers(self, device: hl.Device) -> Peers:
        named = [str(it) for it in hl.devices() if it.is_gpu or it.kind == "cpu"]
        return {name: functools.partial(self._on, name) for name in named}

    def chosen_device(self) -> str:
        job = self.job(self.a, self.b)
        return str(hl.explain(job.func, *job.args, **job.keywords).device)

    def _on(self, name: str | None) -> Contender:
        return Contender(name or "hotloop", Job(self.job(self.a, self.b), device=name))
