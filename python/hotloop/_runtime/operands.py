"""Takes in each library's arrays without a copy, and makes results of the same kind.

No library but NumPy is imported here: whoever holds a tensor has imported PyTorch already.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from hotloop import _core
from hotloop._core import View
from hotloop._runtime import dtypes, tracing
from hotloop._runtime.array import Array
from hotloop._runtime.mappings import lender_of
from hotloop._runtime.meaning import Meaning
from hotloop._runtime.wrappers import is_plain, refusal, unwrap, unwrap_number

_DLPACK_CUDA = (2, 13)  # device and managed memory
_LEGACY_STREAM = 1  # how DLPack and the CUDA array interface write the default stream


class Operand:
    """An argument or a result. Subclasses set `view` from `source`, the caller's object."""

    view: View
    stream = 0  # the CUDA stream on which its owner orders work
    # Whether its owner may reuse the memory out of stream order, so that a call has to wait.
    must_wait = False
    name = ""  # the argument's
    meaning: Meaning | None = None  # its unit and labels
    is_32_bit = False  # whether its library narrows a result of 64 bits

    def __init__(self, source: Any) -> None:
        self.source = source

    def empty(self, shape: tuple[int, ...], dtype: int) -> "Operand":
        """A new array on the same device."""
        return OwnOperand(Array(View.allocate(*self.view.device, dtype, shape)))

    def deliver(self, result: Any) -> Any:
        """The finished array from `empty`, as the caller should get it."""
        return result

    def mark_written(self) -> None:
        """Tells the owner that the array is about to change."""

    def lender(self) -> object | None:
        """What lends it host memory that may be mapped elsewhere too, or None."""
        return lender_of(self.source) if self.view.on_host else None


class OwnOperand(Operand):
    def __init__(self, source: Array) -> None:
        super().__init__(source)
        self.view = source._view

    def lender(self) -> None:
        return None


class NumpyOperand(Operand):
    """NumPy's arrays, and all else that NumPy can read."""

    def __init__(self, source: Any) -> None:
        super().__init__(source)
        array = np.asarray(source)
        is_native = array.dtype.isnative
        if not is_native:
            array = array.astype(array.dtype.newbyteorder("="))
        self.view = View.of_buffer(array, dtypes.code_of_numpy(array.dtype))
        self._array = array
        if not (is_native and isinstance(source, np.ndarray)):
            self.view.writable = False

    def lender(self) -> object | None:
        return None if self._array.base is None else lender_of(self._array)

    def empty(self, shape: tuple[int, ...], dtype: int) -> Operand:
        return NumpyOperand(np.empty(shape, dtypes.numpy_name(dtype)))

    def deliver(self, result: Any) -> Any:
        return result if result.ndim > 0 else result[()]


class TorchOperand(Operand):
    def __init__(self, source: Any, is_result: bool = False) -> None:
        super().__init__(source)
        torch = sys.modules["torch"]
        if not is_result:
            tracing.check_tensor(source)
        if source.layout != torch.strided or not (source.is_cuda or source.is_cpu):
            raise TypeError(
                f"it is a {source.layout} tensor on {source.device}, not a dense one on the CPU "
                "or CUDA"
            )
        # DLPack would drop a pending negation.
        plain = source.resolve_neg()
        try:
            self.view = View.of_capsule(torch.utils.dlpack.to_dlpack(plain))
        except RuntimeError as error:
            raise TypeError(f"it has no plain memory of its own ({error})") from error
        self.view.writable = plain is source
        if source.is_cuda:
            self.stream = torch.cuda.current_stream(self.view.device[1]).cuda_stream

    def empty(self, shape: tuple[int, ...], dtype: int) -> Operand:
        torch = sys.modules["torch"]
        try:
            tensor = self.source.new_empty(shape, dtype=getattr(torch, dtypes.NAMES[dtype]))
        except RuntimeError as error:
            # The CPU's allocator has no exception of its own.
            if self.view.on_host or isinstance(error, torch.cuda.OutOfMemoryError):
                raise MemoryError(str(error)) from error
            raise
        return TorchOperand(tensor, is_result=True)

    def mark_written(self) -> None:
        # Lets autograd notice if it had saved the old values.
        if not self.source.is_inference():
            sys.modules["torch"].autograd.graph.increment_version(self.source)


class CupyOperand(Operand):
    def __init__(self, source: Any) -> None:
        super().__init__(source)
        index = source.device.id
        dtype = dtypes.code_of_numpy(source.dtype)
        self.view = View.of_cuda_pointer(
            source, source.data.ptr, index, dtype, source.shape, source.strides, True
        )
        self.stream = sys.modules["cupy"].cuda.get_current_stream(index).ptr

    def empty(self, shape: tuple[int, ...], dtype: int) -> Operand:
        with self.source.device:
            return CupyOperand(sys.modules["cupy"].empty(shape, dtypes.numpy_name(dtype)))


class DlpackOperand(Operand):
    """Any other DLPack producer. It does not tell its stream, but makes ours wait for it."""

    def __init__(self, source: Any) -> None:
        super().__init__(source)
        self.must_wait = source.__dlpack_device__()[0] in _DLPACK_CUDA
        stream = _LEGACY_STREAM if self.must_wait else None
        try:
            capsule = source.__dlpack__(stream=stream, max_version=(1, 0))
        except TypeError:
            capsule = source.__dlpack__(stream=stream)
        # Only a versioned capsule can say that its array is immutable.
        can_say = "dltensor_versioned" in repr(capsule)
        self.view = View.of_capsule(capsule)
        if not can_say or _is_jax(source):
            self.view.writable = False
        self.is_32_bit = is_32_bit(source)

    def deliver(self, result: Any) -> Any:
        if hasattr(self.source, "__array_namespace__"):
            return self.source.__array_namespace__().from_dlpack(result)
        return result


class CudaInterfaceOperand(Operand):
    def __init__(self, source: Any) -> None:
        super().__init__(source)
        interface = source.__cuda_array_interface__
        if interface.get("mask") is not None:
            raise ValueError("it has a mask; fill the masked cells first")
        pointer, read_only = interface["data"]
        dtype = dtypes.code_of_numpy(np.dtype(interface["typestr"]))
        shape, strides = tuple(interface["shape"]), interface.get("strides")
        self.view = View.of_cuda_pointer(
            source, pointer or 0, -1, dtype, shape, strides, not read_only
        )
        self.must_wait = interface.get("stream") is None
        self.stream = interface.get("stream") or 0


@functools.lru_cache(maxsize=64)
def _class_for(kind: type) -> type[Operand] | None:
    if issubclass(kind, Array):
        return OwnOperand
    if issubclass(kind, np.ndarray | np.generic | list | tuple | int | float):
        return NumpyOperand
    if "torch" in sys.modules and issubclass(kind, sys.modules["torch"].Tensor):
        torch = sys.modules["torch"]
        _core.admit_torch(torch, tuple(getattr(torch, name, None) for name in dtypes.CODES))
        return TorchOperand
    if "cupy" in sys.modules and issubclass(kind, sys.modules["cupy"].ndarray):
        return CupyOperand
    return DlpackOperand if hasattr(kind, "__dlpack__") else None


def _is_jax(array: Any) -> bool:
    return type(array).__module__.startswith("jax")


def is_32_bit(array: Any) -> bool:
    """Whether it is JAX's, with 64 bits off."""
    return _is_jax(array) and sys.modules["jax"].dtypes.canonicalize_dtype(float) == np.float32


def narrowed(dtype: str, operation: str) -> str:
    """The dtype in which JAX, with 64 bits off, takes such a result."""
    if dtype in ("int64", "uint64"):
        raise TypeError(
            f"{operation}: the result is {dtype}, and might not fit the 32 bits that JAX would cut "
            "it to; use narrower dtypes, or turn on jax_enable_x64"
        )
    return "float32" if dtype == "float64" else dtype


def adopt(source: Any, operation: str, name: str) -> Operand:
    kind: type = type(source)
    try:
        operand = _plain_kinds.get(kind, _adopt_wrapped)(source)
    except (TypeError, ValueError, BufferError) as error:
        raise refusal(error, operation, name) from error
    operand.name = name
    return operand


# Those that have no mask, unit or labels. Others are added as they turn up.
_plain_kinds: dict[type, Callable[[Any], Operand]] = {np.ndarray: NumpyOperand, Array: OwnOperand}


def _adopt_wrapped(source: Any) -> Operand:
    found = unwrap(source)
    data = found.unmasked()
    kind: type = type(data)
    taker = _class_for(kind)
    if taker is None:
        is_cuda = hasattr(data, "__cuda_array_interface__")
        taker = CudaInterfaceOperand if is_cuda else NumpyOperand
    elif is_plain(kind) or (kind.__module__, kind.__name__) == ("torch", "Tensor"):
        _plain_kinds[kind] = taker
    operand = taker(data)
    operand.meaning = found.meaning
    return operand


def real_number(value: Any, operation: str, name: str) -> float:
    """A setting such as `cval`. `float` alone would drop a mask, a unit or a derivative."""
    if type(value) not in (int, float):
        if not hasattr(value, "__float__"):
            raise TypeError(f"{operation}: {name} must be a real number, but is {value!r}")
        try:
            value = unwrap_number(value)
        except (TypeError, ValueError) as error:
            raise refusal(error, operation, name) from error
    return float(value)


def adopt_output(out: Any, operation: str) -> Operand:
    operand = adopt(out, operation, "out")
    if isinstance(operand, NumpyOperand) and not isinstance(out, np.ndarray):
        raise TypeError(f"{operation}: out must be an array, not a {type(out).__name__}")
    if not operand.view.writable:
        raise ValueError(f"{operation}: out is read-only, or not in the machine's byte order")
    return operand
