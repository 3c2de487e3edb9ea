"""Runs the benchmark's main jobs at their size and at ten times. Usage: check_scaling.py DEVICE

Exits with 1 if a result is wrong, if time grows faster than the work, or if scratch memory grows by
more than its fixed buffers can. Scratch is the peak beyond the inputs and the result. A GPU's can
be read only on NVIDIA's first card, which should be otherwise idle.
"""

import ctypes
import dataclasses
import functools
import math
import multiprocessing
import os
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import hotloop as hl
from hotloop import _devices
from hotloop._autodiff.filters import Correlation

MB = 2**20
SLOWEST = 1.4  # the time for a unit of work in the large job, over that in the small one
MOST_GROWTH_ON_CPU = 64 * MB  # of scratch: candidate lists and FFT buffers stop growing below this
MOST_GROWTH_ELSEWHERE = 256 * MB  # and so do streamed chunks and their pinned buffers
BOUND = 1e-5
SAMPLES = 40
CACHE_BYTES = 256 * MB

rng = np.random.default_rng(0)


@dataclasses.dataclass
class Job:
    size: str
    work: int
    arrays: list[Any]  # the large ones, which are not scratch
    call: Callable[..., Any]
    error: Callable[..., float]  # of a sample of the result, in the units of BOUND


class Outer:
    """An outer product, which is quick to make on any device and to check on the host."""

    def __init__(self, rows: int, columns: int, device: str, dtype: str = "float32") -> None:
        self.down, self.across = (rng.uniform(1, 999, n).astype(dtype) for n in (rows, columns))
        self.array = hl.multiply(hl.asarray(self.down[:, np.newaxis], device), self.across)

    def part(self, rows: Any, columns: Any = slice(None)) -> NDArray[Any]:
        return np.asarray(np.outer(self.down[rows], self.across[columns]), np.float64)


def sample(length: int) -> NDArray[Any]:
    return np.array([0, length - 1, *rng.integers(length, size=SAMPLES - 2)])


def side_for(side: int, scale: float) -> int:
    """The side of a square with `scale` times the area, whose rows are as well aligned."""
    return 64 * round(side * math.sqrt(scale) / 64)


def canberra_error(found: NDArray[Any], x: NDArray[Any], y: NDArray[Any]) -> float:
    x, y = x.astype(np.float64), y.astype(np.float64)
    exact = (np.abs(x - y) / (np.abs(x) + np.abs(y))).sum(-1)
    return float((np.abs(found - exact) / np.where(exact == 0, 1, exact)).max())


def filter_job(
    device: hl.Device, scale: float, taps: int, is_gaussian: bool = False, on_host: bool = False
) -> Job:
    side = side_for(8192 if device.is_gpu else 2048, scale)
    image = Outer(side, side, "cpu" if on_host else device)
    pixels = np.from_dlpack(image.array) if on_host else image.array
    # Both sizes get the same weights, since those decide how many outputs an FFT has to check.
    weights = np.random.default_rng(taps).random((taps, taps)) - 0.5
    call = functools.partial(hl.correlate, pixels, weights)
    if is_gaussian:
        gaussian = np.exp(-(np.linspace(-4, 4, taps) ** 2) / 2)
        weights = np.outer(gaussian, gaussian) / gaussian.sum() ** 2
        call = functools.partial(hl.gaussian_filter, pixels, taps // 2 / 4)

    def error(result: NDArray[Any]) -> float:
        source = np.pad(np.arange(side), taps // 2, "symmetric")
        errors = [
            result[y, x] - (image.part(source[y : y + taps], source[x : x + taps]) * weights).sum()
            for y, x in zip(sample(side), sample(side), strict=True)
        ]
        return float(np.abs(errors).max() / np.abs(weights).sum() / 999**2)

    return Job(f"{side} x {side}", side**2, [pixels], call, error)


def window_job(
    device: hl.Device,
    scale: float,
    run: Callable[..., Any],
    of_window: Callable[..., Any],
    size: int,
) -> Job:
    """`run` takes an image, and `of_window` gives one of its outputs."""
    side = side_for(8192 if device.is_gpu else 2048, scale)
    image = Outer(side, side, device)

    def error(result: NDArray[Any]) -> float:
        source = np.pad(np.arange(side), size // 2, "symmetric")
        errors = [
            result[y, x] - of_window(image.part(source[y : y + size], source[x : x + size]))
            for y, x in zip(sample(side), sample(side), strict=True)
        ]
        return float(np.abs(errors).max() / 999**2)

    return Job(
        f"{side} x {side}", side**2, [image.array], functools.partial(run, image.array), error
    )


def volume_job(device: hl.Device, scale: float) -> Job:
    layers, side = int((128 if device.is_gpu else 32) * scale) + 7, 512 if device.is_gpu else 256
    volume, weights = rng.random((layers, side, side), np.float32), rng.random((7, 7, 7)) - 0.5
    pixels = hl.asarray(volume, device)

    def error(result: NDArray[Any]) -> float:
        errors = [
            result[z, y, x] - (volume[z : z + 7, y : y + 7, x : x + 7] * weights).sum()
            for z, y, x in zip(*map(sample, result.shape), strict=True)
        ]
        return float(np.abs(errors).max() / np.abs(weights).sum())

    call = functools.partial(hl.correlate, pixels, weights, extent="valid")
    return Job(f"{layers} x {side} x {side}", layers - 6, [volume, pixels], call, error)


def weights_gradient_job(device: hl.Device, scale: float) -> Job:
    side, taps = side_for(8192 if device.is_gpu else 2048, scale), 31
    image, upstream = Outer(side + taps - 1, side + taps - 1, device), Outer(side, side, device)
    settings = {"mode": "constant", "cval": 0.0, "origin": 0, "axes": None, "method": "auto"}
    operation = Correlation(operation="correlate", extent="valid", **settings)
    arrays = [image.array, np.ones((taps, taps), np.float32), upstream.array]

    def error(result: NDArray[Any]) -> float:
        lines = (image.down, upstream.down), (image.across, upstream.across)
        exact = np.outer(*(np.correlate(a.astype(np.float64), b) for a, b in lines))
        return float(np.abs(result / exact - 1).max())

    def call(device: Any) -> Any:
        return (operation.run_gradient(1, arrays, device),)

    return Job(f"{side} x {side}", side**2, arrays[::2], call, error)


def paired_job(device: hl.Device, scale: float) -> Job:
    rows, features = (2**20, 128) if device.is_gpu else (16384, 1024)
    rows = int(rows * scale)
    x, y = (Outer(rows, features, device) for _ in range(2))
    call, at = functools.partial(hl.paired_distances, x.array, y.array, "canberra"), sample(rows)

    def error(result: NDArray[Any]) -> float:
        return canberra_error(result[at], x.part(at), y.part(at))

    return Job(f"{rows} x {features}", rows, [x.array, y.array], call, error)


def matrix_job(
    device: hl.Device, scale: float, is_condensed: bool, metric: Any = "canberra"
) -> Job:
    rows = side_for(8192 if device.is_gpu else 2048, scale)
    x = 1 - rng.random((rows, 256), np.float32)
    arrays = [hl.asarray(x, device) for _ in range(1 if is_condensed else 2)]
    operation: Callable[..., Any] = hl.pdist if is_condensed else hl.cdist
    call = functools.partial(operation, *arrays, metric)

    def error(result: NDArray[Any]) -> float:
        i, j = np.sort([sample(rows - 1), sample(rows - 1)], axis=0) + np.array([[0], [1]])
        found = result[i * (2 * rows - i - 1) // 2 + j - i - 1] if is_condensed else result[i, j]
        return canberra_error(found, x[i], x[j])

    return Job(f"{rows} x 256", rows**2, [x, *arrays], call, error)


def knn_job(device: hl.Device, scale: float, metric: str = "canberra") -> Job:
    """Each row of the data is the sum of two random ones, and each query is near a known row."""
    count, rows = (10**4, 10**6) if device.is_gpu else (1000, 50_000)
    rows = int(rows * scale)
    parts = (1 - rng.random(shape, np.float32) for shape in [(rows // 1000, 1, 64), (1000, 64)])
    data = hl.add(*parts, device="cpu").reshape(rows, 64)
    nearest = np.append(rng.integers(rows, size=count - 1), rows - 1)
    queries = data[nearest] * np.float32(1.01)
    arrays = [hl.asarray(it, device) for it in (queries, data)]
    call = functools.partial(hl.knn, arrays[0], arrays[1], 10, metric)

    def error(distances: NDArray[Any], indices: NDArray[Any]) -> float:
        if (indices[:, 0] != nearest).any() or (np.diff(distances) < 0).any():
            return math.inf
        at = sample(count)
        x, y = queries[at, np.newaxis], data[indices[at]]
        if metric == "canberra":
            return canberra_error(distances[at], x, y)
        return float(
            np.abs(distances[at] / np.linalg.norm(x.astype(np.float64) - y, axis=-1) - 1).max()
        )

    return Job(f"{count} x {rows} x 64", rows, [queries, data, *arrays], call, error)


def add_job(device: hl.Device, scale: float) -> Job:
    rows, columns = (2**14, 2**13) if device.is_gpu else (2500, 4000)
    rows = int(rows * scale)
    a, b = (Outer(rows, columns, device, "int32") for _ in range(2))
    call, at = functools.partial(hl.add, a.array, b.array), sample(rows)

    def error(result: NDArray[Any]) -> float:
        return float(np.abs(result[at] - a.part(at) - b.part(at)).max())

    return Job(f"{rows * columns} int32", rows, [a.array, b.array], call, error)


JOBS: dict[str, Callable[[hl.Device, float], Job]] = {
    "filter-3x3": functools.partial(filter_job, taps=3),
    "filter-63x63": functools.partial(filter_job, taps=63),
    "filter-gaussian": functools.partial(filter_job, taps=17, is_gaussian=True),
    "volume-7x7x7": volume_job,
    "box-101": functools.partial(
        window_job, run=functools.partial(hl.uniform_filter, size=101), of_window=np.mean, size=101
    ),
    "median-15x15": functools.partial(
        window_job, run=functools.partial(hl.median_filter, size=15), of_window=np.median, size=15
    ),
    "user-stencil": functools.partial(
        window_job, run=functools.partial(hl.stencil, np.std, size=3), of_window=np.std, size=3
    ),
    "gradient-weights": weights_gradient_job,
    "paired": paired_job,
    "cdist-canberra": functools.partial(matrix_job, is_condensed=False),
    "pdist-canberra": functools.partial(matrix_job, is_condensed=True),
    "user-cdist": functools.partial(
        matrix_job, is_condensed=False, metric=lambda u, v: np.sum(abs(u - v) / (u + v))
    ),
    "knn-canberra": knn_job,
    "knn-euclidean": functools.partial(knn_job, metric="euclidean"),
    "add-int32": add_job,
    "host-15x15": functools.partial(filter_job, taps=15, on_host=True),
}


class Gauge:
    """The bytes in use on the host and on the GPU. Those that cannot be read are NaN."""

    def __init__(self, device: hl.Device) -> None:
        self.device = device
        self.driver = ctypes.CDLL("libcuda.so.1") if "NVIDIA" in device.model else None
        if self.driver:
            context = ctypes.c_void_p()
            self._ask("cuInit", 0)
            self._ask("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
            self._ask("cuCtxSetCurrent", context)

    def _ask(self, function: str, *arguments: object) -> None:
        if status := getattr(self.driver, function)(*arguments):
            raise RuntimeError(f"{function} failed with status {status}")

    def host(self) -> int:
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")

    def gpu(self) -> float:
        if not self.driver:
            return math.nan
        free, total = ctypes.c_size_t(), ctypes.c_size_t()
        self._ask("cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(total))
        return total.value - free.value

    def peaks_during(self, call: Callable[[], Any]) -> tuple[Any, NDArray[Any]]:
        """The result, and the peak bytes on the host and on the GPU.

        A GPU's pool holds what a call has freed at least until the next wait, so it is read then.
        """
        host, is_done = [0], threading.Event()

        def watch() -> None:
            while not is_done.wait(0.001):
                host.append(self.host())

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        result, queued = call(), self.gpu()
        _devices.synchronize(self.device)
        is_done.set()
        watcher.join()
        return result, np.array([max(*host, self.host()), max(queued, self.gpu())], float)

    def held_by(self, arrays: list[Any]) -> NDArray[Any]:
        held = np.zeros(2)
        for array in arrays:
            is_on_gpu = isinstance(array, hl.Array) and array.device.is_gpu
            held[int(is_on_gpu)] += array.size * array.dtype.itemsize
        return held


def least_time(call: Callable[[], object], device: hl.Device, eviction: NDArray[Any]) -> float:
    """Writing `eviction` empties the CPU's caches, which would otherwise favour the small job."""
    times: list[float] = []
    while len(times) < 3 or (sum(times) < 0.3 and len(times) < 20):
        hl.add(eviction, eviction, out=eviction, device="cpu")
        start = time.perf_counter()
        call()
        _devices.synchronize(device)
        times.append(time.perf_counter() - start)
    return min(times)


def measure(name: str, device_name: str) -> tuple[list[str], list[str]]:
    """A line of the table, and what is wrong with it."""
    device = hl.asarray([0], device_name).device
    gauge, eviction = Gauge(device), np.ones(0 if device.is_gpu else CACHE_BYTES, np.uint8)
    JOBS[name](device, 0.02).call(device=device)  # starts the threads, and builds the kernels
    _, accounted = gauge.peaks_during(lambda: None)
    jobs, results, seconds, scratch = [], [], [], []
    for scale in (1, 10):
        # The small job's arrays stay alive, or a pool would keep their memory as if for scratch.
        job = JOBS[name](device, scale)
        call = functools.partial(job.call, device=device)
        result, peaks = gauge.peaks_during(call)
        if not isinstance(result, tuple):
            call, result = functools.partial(call, out=result), (result,)
        accounted += gauge.held_by([*job.arrays, *result])
        jobs.append(job)
        results.append(result)
        scratch.append(np.maximum(peaks - accounted, 0))
        seconds.append(least_time(call, device, eviction))

    errors = [job.error(*map(np.asarray, it)) for job, it in zip(jobs, results, strict=True)]
    work, slowing = jobs[1].work / jobs[0].work, seconds[1] / seconds[0]
    most_growth = MOST_GROWTH_ON_CPU if device.kind == "cpu" else MOST_GROWTH_ELSEWHERE
    faults = {
        "wrong result": not np.max(errors) <= BOUND,
        "time grows too fast": slowing > SLOWEST * work,
        "scratch grows": (scratch[1] - scratch[0] > most_growth).any(),
    }
    cells = [name, jobs[1].size, f"{work:.1f}", f"{slowing:.1f}"]
    cells.append(" -> ".join(f"{1000 * it:.2f}" for it in seconds))
    for small, large in np.transpose(scratch) / MB:
        cells.append("-" if math.isnan(small) else f"{small:.0f} -> {large:.0f}")
    return [*cells, f"{np.max(errors):.0e}"], [fault for fault, is_so in faults.items() if is_so]


def main(device: str) -> int:
    print(
        "| Job | Large size | x work | x time | ms | Host scratch, MB | GPU scratch, MB | Error | |"
    )
    print("|---" * 9 + "|", flush=True)
    status = 0
    for name in JOBS:
        # A process for each, since pools keep memory. This one loads no driver, so it may fork.
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            cells, faults = pool.submit(measure, name, device).result()
        print("|", " | ".join([*cells, ", ".join(faults) or "ok"]), "|", flush=True)
        status |= bool(faults)
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
