"""add."""

from typing import Any

import numpy as np

from hotloop import _call, _core, _dtypes
from hotloop._operands import Operand, adopt

_PYTHON_NUMBERS = (int, float)


def add(a: Any, b: Any, *, saturate: bool = False, out: Any = None, device: object = None) -> Any:
    """`a + b`, with NumPy's broadcasting and promotion.

    The result must be int32, int64, float32 or float64. Integers wrap unless `saturate` is true.
    `out` may overlap either input.
    """
    saturates = 1 if saturate else 0
    if (result := _core.add_directly(a, b, out, device, saturates)) is not None:
        return result
    first, second = _adopt_pair(a, b, "add")
    return _call.run("add", _core.add, first, second, (saturates,), out=out, device=device)


_call.explainable(add)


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
    dtype = _dtypes.NAMES[other.view.dtype].replace("bfloat16", "float32")
    if dtype == "bool" or (isinstance(number, float) and "int" in dtype):
        return adopt(number, operation, name)
    if "int" in dtype and not np.iinfo(dtype).min <= number <= np.iinfo(dtype).max:
        raise ValueError(f"{operation}: {name} is {number}, which does not fit the other's {dtype}")
    return adopt(np.dtype(dtype).type(number), operation, name)
