"""Adapts the arguments that the binding does not read by itself, with no copy where it can.

No library but NumPy is imported here: whoever holds a tensor has imported PyTorch already.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from hotloop import _core, _devices
from hotloop._core import Library, Operand
from hotloop._runtime import dtypes, tracing
from hotloop._runtime.array import Array
from hotloop._runtime.wrappers import refusal, unwrap

_DLPACK_CUDA = (2, 13)  # device and managed memory
_LEGACY_STREAM = 1  # how DLPack and the CUDA array interface write the default stream
_PYTHON_NUMBERS = (int, float)


def adapt(source: Any, operation: str, name: str) -> Operand:
    """`name` is the argument's, for the errors."""
    try:
        found = unwrap(source)
        data = found.unmasked()
        kind: type = type(data)
        operand = _adapter_for(kind)(data)
    except (TypeError, ValueError, BufferError) as error:
        raise refusal(error, operation, name) from error
    is_converted = isinstance(operand.source, np.ndarray) and not isinstance(source, np.ndarray)
    if name == "out" and is_converted:
        raise TypeError(f"{operation}: out must be an array, not a {type(source).__name__}")
    if found.meaning is not None:
        operand.meaning = found.meaning
    return operand


@functools.lru_cache(maxsize=64)
def _adapter_for(kind: type) -> Callable[[Any], Operand]:
    if issubclass(kind, Array):
        return lambda array: Operand.of_array(array, Library.OWN)
    if issubclass(kind, np.ndarray | np.generic | list | tuple | int | float):
        return _from_numpy
    if "torch" in sys.modules and issubclass(kind, sys.modules["torch"].Tensor):
        _core.admit_torch(sys.modules["torch"])
        return _from_tensor
    if "cupy" in sys.modules and issubclass(kind, sys.modules["cupy"].ndarray):
        _core.admit_cupy(sys.modules["cupy"])
        return _from_cupy
    return _from_dlpack if hasattr(kind, "__dlpack__") else _from_other


def _from_numpy(source: Any) -> Operand:
    """For all that NumPy can read."""
    array = np.asarray(source)
    native = array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
    dtypes.code_of_numpy(native.dtype)
    operand = Operand.of_array(native, Library.NUMPY)
    operand.is_writable &= native is array
    operand.is_number = isinstance(source, int | float | np.generic)
    return operand


def _from_cupy(source: Any) -> Operand:
    dtypes.code_of_numpy(source.dtype)
    return Operand.of_array(source, Library.CUPY)


def _from_tensor(source: Any) -> Operand:
    torch = sys.modules["torch"]
    tracing.check_tensor(source)
    if source.layout != torch.strided or not (source.is_cuda or source.is_cpu):
        raise TypeError(
            f"it is a {source.layout} tensor on {source.device}, not a dense one on the CPU or CUDA"
        )
    plain = source.resolve_neg()  # DLPack would drop a pending negation
    try:
        operand = Operand.of_capsule(source, Library.TORCH, torch.utils.dlpack.to_dlpack(plain))
    except RuntimeError as error:
        raise TypeError(f"it has no plain memory of its own ({error})") from error
    operand.is_writable = plain is source
    if source.is_cuda:
        operand.stream = torch.cuda.current_stream(source.device).cuda_stream
    return operand


def _from_dlpack(source: Any) -> Operand:
    """The producer does not tell its stream, but makes ours wait for it."""
    on_cuda = source.__dlpack_device__()[0] in _DLPACK_CUDA
    stream = _LEGACY_STREAM if on_cuda else None
    try:
        capsule = source.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:
        capsule = source.__dlpack__(stream=stream)
    # Only a versioned capsule can say that its array is immutable.
    can_say = "dltensor_versioned" in repr(capsule)
    operand = Operand.of_capsule(source, Library.FOREIGN, capsule)
    operand.is_writable &= can_say and not _is_jax(source)
    operand.must_wait, operand.is_32_bit = on_cuda, is_32_bit(source)
    return operand


def _from_other(source: Any) -> Operand:
    interface = getattr(source, "__cuda_array_interface__", None)
    if interface is None:
        return _from_numpy(source)
    if interface.get("mask") is not None:
        raise ValueError("it has a mask; fill the masked cells first")
    pointer, is_read_only = interface["data"]
    dtype = dtypes.code_of_numpy(np.dtype(interface["typestr"]))
    shape, strides = tuple(interface["shape"]), interface.get("strides")
    operand = Operand.of_cuda_pointer(source, pointer or 0, dtype, shape, tuple(strides or ()))
    operand.is_writable = not is_read_only
    operand.must_wait = interface.get("stream") is None
    operand.stream = interface.get("stream") or 0
    return operand


def adapt_numbers(operation: str, a: Any, b: Any) -> tuple[Operand, Operand]:
    """The operands of arithmetic, of which at least one is a Python number."""
    if type(b) in _PYTHON_NUMBERS:
        first = _core.adopt(a, operation, "a")
        return first, _number_beside(first, b, operation, "b")
    second = _core.adopt(b, operation, "b")
    return _number_beside(second, a, operation, "a"), second


def _number_beside(other: Operand, number: float, operation: str, name: str) -> Operand:
    """As in NumPy 2, a Python number takes the array's dtype if that is of its kind or above."""
    dtype = dtypes.NAMES[other.dtype]
    if "float" not in dtype and (operation == "divide" or isinstance(number, float)):
        dtype = "float64"
    elif dtype == "bool":
        if not other.is_32_bit:
            return adapt(number, operation, name)
        dtype = "int32"  # as in JAX
    try:
        if dtype == "bfloat16":  # which NumPy lacks
            rounded = _core.new_array(_devices.HOST, other.dtype, ())
            operand = Operand.of_array(_core.copy(np.array(float(number)), 0, rounded), Library.OWN)
        else:
            operand = Operand.of_array(np.array(number, dtype), Library.NUMPY)
    except OverflowError:
        raise ValueError(
            f"{operation}: {name} is {number}, which does not fit the other's {dtype}"
        ) from None
    operand.is_number = True
    return operand


def _is_jax(array: Any) -> bool:
    return type(array).__module__.startswith("jax")


def is_32_bit(array: Any) -> bool:
    """Whether it is JAX's, with 64 bits off."""
    return _is_jax(array) and sys.modules["jax"].dtypes.canonicalize_dtype(float) == np.float32


def narrowed(dtype: str, operation: str) -> str:
    """The dtype in which JAX, with 64 bits off, takes such a result."""
    if operation == "radius_neighbors":  # its offsets, whose range the binding checks
        return "int32"
    if dtype in ("int64", "uint64"):
        raise TypeError(
            f"{operation}: the result is {dtype}, and might not fit the 32 bits that JAX would cut "
            "it to; use narrower dtypes, or turn on jax_enable_x64"
        )
    return "float32" if dtype == "float64" else dtype
