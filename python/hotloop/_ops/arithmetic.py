"""Elementwise arithmetic, with NumPy's broadcasting and promotion. `out` may overlap an input."""

from typing import Any

import numpy as np

from hotloop import _core
from hotloop._runtime import calls, dtypes
from hotloop._runtime.operands import Operand, adopt

_PYTHON_NUMBERS = (int, float)


def add(a: Any, b: Any, *, saturate: bool = False, out: Any = None, device: object = None) -> Any:
    """`a + b`. Integers wrap unless `saturate` is true."""
    saturates = 1 if saturate else 0
    if (result := _core.add_directly(a, b, out, device, saturates)) is not None:
        return result
    return _run("add", a, b, out, device, saturates)


def subtract(
    a: Any, b: Any, *, saturate: bool = False, out: Any = None, device: object = None
) -> Any:
    """`a - b`. Integers wrap unless `saturate` is true."""
    saturates = 1 if saturate else 0
    if (result := _core.subtract_directly(a, b, out, device, saturates)) is not None:
        return result
    return _run("subtract", a, b, out, device, saturates)


def multiply(
    a: Any, b: Any, *, saturate: bool = False, out: Any = None, device: object = None
) -> Any:
    """`a * b`. Integers wrap unless `saturate` is true."""
    saturates = 1 if saturate else 0
    if (result := _core.multiply_directly(a, b, out, device, saturates)) is not None:
        return result
    return _run("multiply", a, b, out, device, saturates)


def divide(a: Any, b: Any, *, out: Any = None, device: object = None) -> Any:
    """`a / b`. Two integers give float64."""
    if (result := _core.divide_directly(a, b, out, device)) is not None:
        return result
    return _run("divide", a, b, out, device)


def absdiff(
    a: Any, b: Any, *, saturate: bool = False, out: Any = None, device: object = None
) -> Any:
    """`|a - b|`, exactly. A signed result that does not fit wraps unless `saturate` is true."""
    saturates = 1 if saturate else 0
    if (result := _core.absdiff_directly(a, b, out, device, saturates)) is not None:
        return result
    return _run("absdiff", a, b, out, device, saturates)


def minimum(
    a: Any, b: Any, *, saturate: bool = False, out: Any = None, device: object = None
) -> Any:
    """The smaller of `a` and `b`, or NaN if either is. `saturate` changes nothing."""
    if (result := _core.minimum_directly(a, b, out, device)) is not None:
        return result
    return _run("minimum", a, b, out, device)


def maximum(
    a: Any, b: Any, *, saturate: bool = False, out: Any = None, device: object = None
) -> Any:
    """The larger of `a` and `b`, or NaN if either is. `saturate` changes nothing."""
    if (result := _core.maximum_directly(a, b, out, device)) is not None:
        return result
    return _run("maximum", a, b, out, device)


calls.explainable(add, subtract, multiply, divide, absdiff, minimum, maximum)


def weighted_sum(
    a: Any, b: Any, weights: tuple[float, float, float], dtype: str, out: Any = None
) -> Any:
    """`a * weights[0] + b * weights[1] + weights[2]`, rounded and saturated to `dtype`."""
    name = "weighted_sum"
    first, second = adopt(a, name, "a"), adopt(b, name, "b")
    code = dtypes.CODES[dtype]
    return calls.run(
        name, _core.weighted_sum, first, second, weights, out=out, device=None, dtype=code
    )


def _run(name: str, a: Any, b: Any, out: Any, device: object, *settings: int) -> Any:
    first, second = _adopt_pair(a, b, name)
    return calls.run(name, getattr(_core, name), first, second, settings, out=out, device=device)


def _adopt_pair(a: Any, b: Any, operation: str) -> tuple[Operand, Operand]:
    if type(a) in _PYTHON_NUMBERS and type(b) not in _PYTHON_NUMBERS:
        second = adopt(b, operation, "b")
        return _adopt_number(a, second, operation, "a"), second
    first = adopt(a, operation, "a")
    if type(b) in _PYTHON_NUMBERS:
        return first, _adopt_number(b, first, operation, "b")
    return first, adopt(b, operation, "b")


def _adopt_number(number: float, other: Operand, operation: str, name: str) -> Operand:
    """As in NumPy 2, a Python number takes the array's dtype if that is of its kind or above."""
    dtype = dtypes.NAMES[other.view.dtype].replace("bfloat16", "float32")
    if operation == "divide" and "float" not in dtype:
        return adopt(float(number), operation, name)
    if dtype == "bool" and other.is_32_bit and isinstance(number, int):
        dtype = "int32"  # as in JAX
    if dtype == "bool" or (isinstance(number, float) and "int" in dtype):
        return adopt(number, operation, name)
    if "int" in dtype and not np.iinfo(dtype).min <= number <= np.iinfo(dtype).max:
        raise ValueError(f"{operation}: {name} is {number}, which does not fit the other's {dtype}")
    return adopt(np.dtype(dtype).type(number), operation, name)
