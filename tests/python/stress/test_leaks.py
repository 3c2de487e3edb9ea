"""Many calls, some of which fail, leave the host's and the device's memory as they were."""

import contextlib
import ctypes
import gc
import itertools
import os
import sys
from pathlib import Path

import numpy as np
import pytest

import hotloop as hl
from support import OnlyDlpack, in_fresh_process
from support.distances import is_slow

pytestmark = pytest.mark.alone

# A leak grows in every quarter of the calls, and a driver's cache does not. So these bound the
# least growth in a quarter, which makes each call about a thousand times.
STEADY = {
    "heap bytes": 16 * 2**10,
    "resident bytes": 2**20,
    "Python blocks": 200,
    "references": 0,
    "threads and files": 0,
    "device bytes": 0,
}
IN_ALL = 16 * 2**20  # of any of them, over all four quarters


class HeapFigures(ctypes.Structure):
    """glibc's struct mallinfo2."""

    _fields_ = [("counts", ctypes.c_size_t * 10)]

    def in_use(self):
        return self.counts[4] + self.counts[7]  # mapped by themselves, and in the arenas


def nvidia_bytes_in_use():
    """On the first card, whoever holds them: OpenCL too."""
    driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    statuses = [
        driver.cuInit(0),
        driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0),
        driver.cuCtxSetCurrent(context),
        driver.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total)),
    ]
    assert not any(statuses), f"libcuda answered {statuses}"
    return total.value - free.value


class Workload:
    """Images and matrices take 64 KB, so a lost one would soon outgrow a pool's spare memory."""

    def __init__(self, device):
        rng = np.random.default_rng(0)
        image, rows = rng.random((128, 128), np.float32), rng.random((128, 8), np.float32)
        taps, w, out = rng.random((3, 3)), rng.random(8), np.empty_like(image)
        pixels, flipped = rng.integers(0, 256, (128, 128, 4), np.uint8), image[::-1].T
        kept, kept_rows, kept_out = (hl.asarray(it, device) for it in (image, rows, out))
        self.arrays = [image, rows, taps, w, out, pixels, flipped, kept, kept_rows, kept_out]
        self.device, self.kept, on = kept.device, kept, {"device": device}
        self.calls = [
            lambda: hl.add(kept, kept),
            lambda: hl.add(image, flipped, out=out, **on),
            lambda: hl.add(OnlyDlpack(image), 2.0, **on),
            lambda: hl.add(kept, image, out=kept_out),
            lambda: hl.image.composite(pixels, pixels, offset=(99, 9), **on),
            lambda: hl.correlate(image, taps, **on),
            lambda: hl.convolve(kept_out, taps, out=kept_out),
            lambda: hl.correlate(kept, taps, method="fft"),
            lambda: hl.gaussian_filter(kept, 0.5),
            lambda: hl.paired_distances(kept, flipped),
            lambda: hl.cdist(kept_rows, rows, w=w),
            lambda: hl.cdist(rows, rows, "cosine", **on),
            lambda: hl.pdist(kept_rows, "seuclidean"),
            lambda: hl.knn(rows[:9], kept_rows, 5),
            lambda: hl.asarray(flipped, device).to_numpy(),
            lambda: kept.__dlpack__(copy=True) if device != "opencl" else kept.to_numpy(),
            lambda: hl.explain(hl.cdist, rows, rows, **on),
            refused(ValueError, lambda: hl.add(kept, rows)),
            refused(ValueError, lambda: hl.cdist(kept_rows, rows, w=-w)),
            refused(ValueError, lambda: hl.correlate(kept, taps, method="separable")),
            refused(ValueError, lambda: hl.pdist(rows[:9] * 0, "mahalanobis", **on)),
            refused(TypeError, lambda: hl.cdist(rows, rows, p=3, **on)),
            refused(hl.DeviceError, lambda: hl.add(image, image, device="cpu:9")),
            refused(MemoryError, lambda: hl.asarray(np.broadcast_to(w[:1], (2**27,) * 2), "cpu")),
        ]

    def run(self, count):
        for call in itertools.islice(itertools.cycle(self.calls), count):
            call()

    def gauges(self):
        self.kept.to_numpy()  # waits for the device
        gc.collect()
        heap = ctypes.CDLL(None).mallinfo2
        heap.restype = HeapFigures
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        return {
            "heap bytes": heap().in_use(),
            "resident bytes": pages * os.sysconf("SC_PAGESIZE"),
            "Python blocks": sys.getallocatedblocks(),
            "references": sum(map(sys.getrefcount, self.arrays)),
            "threads and files": sum(len(os.listdir(f"/proc/self/{it}")) for it in ("task", "fd")),
        } | ({"device bytes": nvidia_bytes_in_use()} if "NVIDIA" in self.device.model else {})


def refused(error, call):
    def fail():
        with contextlib.suppress(error):
            call()
            raise AssertionError(f"the call in line {call.__code__.co_firstlineno} did not fail")

    return fail


def growth_by_quarter(device, calls, leaks):
    work, lost = Workload(device), []
    if leaks:
        work.calls[0] = lambda: lost.append((hl.add(work.kept, work.kept), work.kept))
    work.run(1000)
    work.gauges()
    readings = [work.gauges()]
    for _ in range(4):
        work.run(calls // 4)
        readings.append(work.gauges())
    return {name: np.diff([it[name] for it in readings]).tolist() for name in readings[0]}


def growing(growth):
    return {name for name, it in growth.items() if min(it) > STEADY[name] or sum(it) > IN_ALL}


@pytest.fixture(autouse=True)
def _needs_heap_figures():
    if not hasattr(ctypes.CDLL(None), "mallinfo2"):
        pytest.skip("the C library has no mallinfo2")


def test_100_000_calls_grow_no_memory(device):
    growth = in_fresh_process(
        growth_by_quarter, device, 10_000 if is_slow(device) else 100_000, False
    )
    print(growth)
    assert not growing(growth), growth


def test_the_gauges_show_one_call_that_keeps_its_result(device):
    if is_slow(device):
        pytest.skip("this device's memory is the host's")
    growth = in_fresh_process(growth_by_quarter, device, 4000 if device == "cpu" else 40_000, True)
    wanted = {"references", "heap bytes" if device == "cpu" else "device bytes"}
    assert growing(growth) >= wanted & set(growth), growth
