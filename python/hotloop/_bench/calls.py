"""Workloads that time what surrounds the kernels: transfers, the call, and the choice of device."""

import functools
import importlib
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np

import hotloop as hl
from hotloop._bench.filters import Filter
from hotloop._bench.timing import Contender
from hotloop._bench.work import Add, Job, Peers, Work, fetch_tensor

_BATCH = 1000  # tiny calls in one timed loop


class HostFilter(Filter):
    """NumPy in and out, through the device."""

    on_host = True

    def __init__(self, shape: tuple[int, ...], taps: int) -> None:
        super().__init__(shape, taps)
        self.description += ", NumPy in and out"

    def copy(self, device: hl.Device) -> Contender | None:
        """Up and down the bus at once, from and to pinned memory."""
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


def _batched(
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
    """Of NumPy arrays on the CPU, and of PyTorch tensors on a GPU. The call names no device."""

    def __init__(self) -> None:
        super().__init__(8)
        self.bytes_moved = 0

    def ours(self, device: hl.Device) -> Contender:
        return self._contender("hotloop", "add(a, b)", device)

    def own_peers(self, device: hl.Device) -> Peers:
        name = "torch" if device.is_gpu else "NumPy"
        return {name: lambda: self._contender(name, "a + b", device)}

    def _contender(self, name: str, expression: str, device: hl.Device) -> Contender:
        if not device.is_gpu:
            return _batched(name, expression, {"add": hl.add, "a": self.a, "b": self.b})
        a, b, wait = self.tensors(device)
        return _batched(name, expression, {"add": hl.add, "a": a, "b": b}, wait, fetch_tensor)


class TinyFilter(Filter):
    """With OpenCV's default border. The call names no device."""

    def __init__(self) -> None:
        super().__init__((5, 5), 3, mode="mirror")
        self.bytes_moved = 0

    def ours(self, device: hl.Device) -> Contender:
        names = {"correlate": hl.correlate, "a": self.a, "b": self.b}
        return _batched("hotloop", "correlate(a, b, mode='mirror')", names)

    def own_peers(self, device: hl.Device) -> Peers:
        def opencv() -> Contender:
            import cv2

            names = {"filter2D": cv2.filter2D, "a": self.a, "b": self.b}
            return _batched("OpenCV", "filter2D(a, -1, b)", names)

        return {"OpenCV": opencv}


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
