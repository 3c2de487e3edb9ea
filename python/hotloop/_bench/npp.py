"""NVIDIA's NPP filters as peers, through ctypes, on CuPy's memory."""

import ctypes
import ctypes.util
import os
from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import NDArray

_BORDER_REPLICATE = 2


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
    """Its scratch memory is allocated once, and is not timed."""
    import cupy

    if side > 5:  # NPP 13 then needs scratch memory, and the fault would end all use of the card
        raise RuntimeError("NPP makes an illegal memory access at this size")
    _load("nppc")
    needed = ctypes.c_uint()
    sizes = _Pair(image.shape[1], image.shape[0]), _Pair(side, side)
    find_size = _load("nppif").nppiFilterMedianBorderGetBufferSize_32f_C1R_Ctx
    _check(find_size(*sizes, ctypes.byref(needed), _BORDER_REPLICATE, _context()))
    scratch = cupy.empty(needed.value, "uint8")
    return _filter("nppiFilterMedianBorder_32f_C1R_Ctx", image, (side, side), scratch=[scratch])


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
        status = function(
            *(ctypes.c_void_p(source.data.ptr), source.strides[0], size, _Pair(0, 0)),
            *(ctypes.c_void_p(out.data.ptr), out.strides[0], size),
            *(ctypes.c_void_p(it.data.ptr) for it in on_device),
            _Pair(columns, rows),
            _Pair(columns // 2, rows // 2),
            *(ctypes.c_void_p(it.data.ptr) for it in scratch),
            *(_BORDER_REPLICATE, context),
        )
        _check(status)
        return out

    return call
