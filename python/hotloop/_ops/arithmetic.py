"""Elementwise arithmetic, with NumPy's broadcasting and promotion."""

from typing import Any

from hotloop import _core
from hotloop._ops import COMMON_FIELDS
from hotloop._runtime import docstrings, dtypes
from hotloop._runtime.explaining import explainable

__all__ = ["absdiff", "add", "divide", "maximum", "minimum", "multiply", "subtract"]

_FIELDS = """
    a, b: Arrays or numbers, which broadcast and promote as they do in NumPy.
    saturate: Whether an integer result that does not fit stops at its limit, and does not wrap.
    returns: An array of the inputs' kind, in their promoted dtype.
"""


@explainable
def add(a: Any, b: Any, *, saturate: bool = False, out: Any = None, device: object = None) -> Any:
    """Computes `a + b`.

    >>> hl.add(np.uint8([100, 200]), 100, saturate=True).tolist()
    [200, 255]
    """
    return _core.add(a, b, 1 if saturate else 0, out, device)


@explainable
def subtract(
    a: Any, b: Any, *, saturate: bool = False, out: Any = None, device: object = None
) -> Any:
    """Computes `a - b`.

    >>> hl.subtract(np.uint8([3, 9]), 5, saturate=True).tolist()
    [0, 4]
    """
    return _core.subtract(a, b, 1 if saturate else 0, out, device)


@explainable
def multiply(
    a: Any, b: Any, *, saturate: bool = False, out: Any = None, device: object = None
) -> Any:
    """Computes `a * b`.

    >>> hl.multiply([[1], [2]], [10, 20]).tolist()
    [[10, 20], [20, 40]]
    """
    return _core.multiply(a, b, 1 if saturate else 0, out, device)


@explainable
def divide(a: Any, b: Any, *, out: Any = None, device: object = None) -> Any:
    """Computes `a / b`. Two integers give float64.

    >>> hl.divide([1, 3], 2).tolist()
    [0.5, 1.5]
    """
    return _core.divide(a, b, out, device)


@explainable
def absdiff(
    a: Any, b: Any, *, saturate: bool = False, out: Any = None, device: object = None
) -> Any:
    """Computes `|a - b|` from the exact difference, which is right for unsigned integers too.

    >>> hl.absdiff(np.uint8([3, 9]), 5).tolist()
    [2, 4]
    """
    return _core.absdiff(a, b, 1 if saturate else 0, out, device)


@explainable
def minimum(
    a: Any, b: Any, *, saturate: bool = False, out: Any = None, device: object = None
) -> Any:
    """Takes the smaller of `a` and `b`, or NaN if either is NaN.

    >>> hl.minimum([1, 7, np.nan], 5).tolist()
    [1.0, 5.0, nan]
    """
    return _core.minimum(a, b, out, device)


@explainable
def maximum(
    a: Any, b: Any, *, saturate: bool = False, out: Any = None, device: object = None
) -> Any:
    """Takes the larger of `a` and `b`, or NaN if either is NaN.

    >>> hl.maximum([1, 7, np.nan], 5).tolist()
    [5.0, 7.0, nan]
    """
    return _core.maximum(a, b, out, device)


docstrings.complete(__name__, COMMON_FIELDS + _FIELDS)


def weighted_sum(
    a: Any, b: Any, weights: tuple[float, float, float], dtype: str, out: Any = None
) -> Any:
    """`a * weights[0] + b * weights[1] + weights[2]`, rounded and saturated to `dtype`."""
    return _core.weighted_sum(a, b, *weights, dtypes.CODES[dtype], out)


def convert(x: Any, dtype: str, out: Any = None) -> Any:
    """`x` in `dtype`, where it lies. Integers round half to even, and saturate."""
    return _core.copy(x, dtypes.CODES[dtype], out)
