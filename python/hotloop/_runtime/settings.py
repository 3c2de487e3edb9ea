"""Reads the arguments of an operation that are not arrays."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any

from hotloop._runtime.wrappers import refusal, unwrap_number


def choice(value: object, codes: Mapping[str, int], operation: str, name: str) -> int:
    if not isinstance(value, str) or value not in codes:
        raise ValueError(f"{operation}: {name} is {value!r}; use one of {', '.join(codes)}")
    return codes[value]


def real_number(value: Any, operation: str, name: str) -> float:
    """`float` alone would drop a mask, a unit or a derivative."""
    if isinstance(value, str | bytes) or not hasattr(value, "__float__"):
        raise TypeError(f"{operation}: {name} must be a real number, but is {value!r}")
    try:
        return float(value if type(value) in (int, float) else unwrap_number(value))
    except (TypeError, ValueError, OverflowError) as error:
        raise refusal(error, operation, name) from error


def is_sequence(value: Any) -> bool:
    return type(value) not in (int, float) and (
        isinstance(value, Sequence) or getattr(value, "ndim", 0) > 0
    )


def integers(value: Any, operation: str, name: str) -> list[int]:
    """From one integer, or a sequence of them."""
    try:
        numbers = [operator.index(item) for item in (value if is_sequence(value) else [value])]
    except TypeError:
        raise TypeError(f"{operation}: {name} must hold integers, but is {value!r}") from None
    if not numbers or any(abs(number) >= 2**31 for number in numbers):
        raise ValueError(f"{operation}: {name} is empty or out of range: {value!r}")
    return numbers
