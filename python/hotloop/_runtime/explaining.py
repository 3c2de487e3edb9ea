"""hotloop.explain: a dry run of an operation."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

from hotloop import _core, _devices
from hotloop._runtime import dtypes
from hotloop._runtime.operands import narrowed

_Operation = TypeVar("_Operation", bound=Callable[..., Any])
_operations: set[Callable[..., Any]] = set()


@dataclasses.dataclass(frozen=True)
class Explanation:
    """What a call would do."""

    device: _devices.Device
    method: str
    reason: str  # why that device
    shape: tuple[int, ...]
    dtype: str
    method_reason: str = ""
    dtype_reason: str = ""  # empty unless the result's library narrows it

    def __str__(self) -> str:
        where = f"method '{self.method}' on {self.device}, because {self.reason}"
        narrowing = self.dtype_reason and f"; {self.dtype} because {self.dtype_reason}"
        return f"{where}; that method because {self.method_reason}{narrowing}"


def explain(operation: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Explanation:
    """Checks a call, and says where and how it would run, without running it.

    Parameters
    ----------
    operation, *args, **kwargs
        One of hotloop's operations or a search of an `Index`, and its arguments.

    Returns
    -------
    Explanation
        The `device` and `method`, with the reasons for them, and the result's `shape` and `dtype`.

    Examples
    --------
    >>> hl.explain(hl.correlate, np.ones((9, 9)), np.eye(3), extent="valid").shape
    (7, 7)
    """
    if getattr(operation, "__func__", operation) not in _operations:
        raise TypeError(f"explain: {operation!r} is not one of hotloop's operations")
    return dry_run(operation, *args, **kwargs)


def dry_run(operation: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Explanation:
    token = _core.explaining.set(True)
    try:
        found: Explanation = operation(*args, **kwargs)
    finally:
        _core.explaining.reset(token)
    return found


def explainable(operation: _Operation) -> _Operation:
    """For a function that returns what one call of `_core` returns."""
    _operations.add(operation)
    return operation


def explanation(
    operation: str,
    place: tuple[int, int],
    method: str,
    reason: str,
    method_reason: str,
    shape: tuple[int, ...],
    code: int,
    is_32_bit: bool,
) -> Explanation:
    dtype = narrowed(dtypes.NAMES[code], operation) if is_32_bit else dtypes.NAMES[code]
    dtype_reason = ""
    if is_32_bit and operation == "knn":
        dtype_reason = "JAX's 64 bits are off, which makes the indices int32"
    elif dtype != dtypes.NAMES[code]:
        dtype_reason = "JAX's 64 bits are off"
    device = _devices.describe(place)
    return Explanation(device, method, reason, shape, dtype, method_reason, dtype_reason)
