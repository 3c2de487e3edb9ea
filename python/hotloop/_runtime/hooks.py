"""What the call driver, python/binding/call.cpp, asks of Python. `Hooks` there lists these."""

import atexit
import sys
from typing import Any

from hotloop import _core
from hotloop._runtime import dtypes, shutdown
from hotloop._runtime.array import Array
from hotloop._runtime.explaining import explanation
from hotloop._runtime.gpu_libraries import empty_caches, is_capturing
from hotloop._runtime.mappings import find_hidden_overlap
from hotloop._runtime.meaning import check_agreement
from hotloop._runtime.operands import adapt, adapt_numbers, narrowed
from hotloop._runtime.threads import worker_threads

__all__ = [
    "Array",
    "adapt",
    "adapt_numbers",
    "check_agreement",
    "empty_caches",
    "explanation",
    "find_hidden_overlap",
    "is_capturing",
    "narrowed",
    "worker_threads",
]

DTYPE_NAMES = dtypes.NAMES


def new_tensor(like: Any, shape: tuple[int, ...], dtype: int) -> Any:
    """A `dtype` of 0 is `like`'s own."""
    try:
        if dtype == 0:
            return like.new_empty(shape)
        return like.new_empty(shape, dtype=getattr(sys.modules["torch"], dtypes.NAMES[dtype]))
    except RuntimeError as error:
        # The CPU's allocator has no exception of its own.
        if like.is_cpu or isinstance(error, sys.modules["torch"].cuda.OutOfMemoryError):
            raise MemoryError(str(error)) from error
        raise


def mark_written(tensor: Any) -> None:
    """Lets autograd notice if it had saved the old values."""
    sys.modules["torch"].autograd.graph.increment_version(tensor)


def new_cupy_array(device: int, shape: tuple[int, ...], dtype: Any) -> Any:
    cupy = sys.modules["cupy"]
    if cupy.cuda.get_device_id() == device:  # `with` takes longer than the allocation
        return cupy.ndarray(shape, dtype)
    with cupy.cuda.Device(device):
        return cupy.ndarray(shape, dtype)


def deliver(like: Any, result: Array) -> Any:
    """The result as an array of `like`'s library, if that follows the array API standard."""
    if hasattr(like, "__array_namespace__"):
        return like.__array_namespace__().from_dlpack(result)
    return result


_core.connect(sys.modules[__name__])
atexit.register(shutdown.hold_daemon_threads)
