"""NVIDIA's NPP filters as peers, through ctypes, on CuPy's memory."""

import ctypes
import ctypes.util
import os
from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import NDArray

_BORDER_REPLICATE = 2
_LEAST_SCRATCH_BYTES = 2**28
_MOST_SCRATCH_BYTES = 2**34


class _Pair(ctypes.Structure):  # NppiSize and NppiPoint
    _fields_ = (("x", ctypes.c_int), ("y", ctypes.c_int))


class _StreamContext(ctypes.Structure):
    _fields_ = (
        ("stream", ctypes.c_void_p),
        ("device", ctypes.c_int),
        ("multiprocessors", ctypes.c_int),
        ("threads_per_multiprocessor", ctypes.c_int),
        ("threads_per_block", ctypes.c_int),
        ("shared_memory_per_block", ctypes.c_size_t),
        ("major", ctypes.c_int),
        ("minor", ctypes.c_int),
        ("stream_flags", ctypes.c_uint),
        ("reserved", ctypes.c_int),
    )


def _load(name: str) -> ctypes.CDLL:
    toolkit = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    return ctypes.CDLL(ctypes.util.find_library(name) or f"{toolkit}/lib64/lib{name}.so")


def correlate(image: NDArray[Any], weights: NDArray[Any]) -> Callable[[], Any]:
    """For one channel of float32, or four of bytes."""
    name = "nppiFilterBorder_32f_C1R_Ctx" if image.ndim == 2 else "nppiFilterBorder32f_8u_C4R_Ctx"
    return _filter(name, image, weights.shape, weights[::-1, ::-1].copy())  # NPP convolves


def box(image: NDArray[Any], side: int) -> Callable[[], Any]:
    """For one channel of float32."""
    return _filter("nppiFilterBoxBorder_32f_C1R_Ctx", image, (side, side))


def maximum(image: NDArray[Any], side: int) -> Callable[[], Any]:
    return _filter("nppiFilterMaxBorder_32f_C1R_Ctx", image, (side, side))


def erode(image: NDArray[Any], footprint: NDArray[Any]) -> Callable[[], Any]:
    return _filter(
        "nppiErodeBorder_32f_C1R_Ctx", image, footprint.shape, footprint, library="nppim"
    )


def median(image: NDArray[Any], side: int) -> Callable[[], Any]:
    """Its scratch memory is allocated once, and is not timed.

    Above 5 x 5, NPP 13 writes beyond the scratch that it asks for. It gets a float for each tap of
    each pixel, and strips of the image keep that within bounds.
    """
    import cupy

    row_bytes = image[0].nbytes * side * side * (side > 5)
    strip = min(len(image), max(_MOST_SCRATCH_BYTES // max(row_bytes, 1), 1))
    scratch = cupy.empty(max(strip * row_bytes, _LEAST_SCRATCH_BYTES), "uint8")
    name = "nppiFilterMedianBorder_32f_C1R_Ctx"
    return _filter(name, image, (side, side), scratch=[scratch], strip=strip)


def _check(status: int) -> None:
    if status != 0:
        raise RuntimeError(f"NPP returned status {status}")


def _context() -> _StreamContext:
    import cupy

    device = cupy.cuda.runtime.getDevice()
    facts = cupy.cuda.runtime.getDeviceProperties(device)
    keys = "multiProcessorCount maxThreadsPerMultiProcessor maxThreadsPerBlock sharedMemPerBlock"
    return _StreamContext(None, device, *(facts[key] for key in [*keys.split(), "major", "minor"]))


def _filter(
    name: str,
    image: NDArray[Any],
    shape: tuple[int, ...],
    *weights: NDArray[Any],
    scratch: Sequence[Any] = (),
    library: str = "nppif",
    strip: int = 0,
) -> Callable[[], Any]:
    import cupy

    _load("nppc")
    function, context = getattr(_load(library), name), _context()
    source = cupy.asarray(image)
    on_device = list(map(cupy.asarray, weights))
    size = _Pair(image.shape[1], image.shape[0])
    rows, columns = shape

    def call() -> Any:
        out = cupy.empty_like(source)
        for top in range(0, len(image), strip or len(image)):
            part = _Pair(image.shape[1], min(strip or len(image), len(image) - top))
            skipped = top * out.strides[0]
            status = function(
                *(ctypes.c_void_p(source.data.ptr + skipped), source.strides[0]),
                *(size, _Pair(0, top)),
                *(ctypes.c_void_p(out.data.ptr + skipped), out.strides[0], part),
                *(ctypes.c_void_p(it.data.ptr) for it in on_device),
                _Pair(columns, rows),
                _Pair(columns // 2, rows // 2),
                *(ctypes.c_void_p(it.data.ptr) for it in scratch),
                *(_BORDER_REPLICATE, context),
            )
            _check(status)
        return out

    return call
