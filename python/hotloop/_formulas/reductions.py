"""NumPy's sums, extremes and products over a row, a window or a pixel's channels."""

import functools
import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from hotloop._formulas.graph import BOOL, FLOAT32, FLOAT64, DType, UntraceableError
from hotloop._formulas.values import Form, joined, on_last_axis

_IDENTITIES = {"sum": 0.0, "max": -math.inf, "min": math.inf}
# A longer slice of a row is reduced as the whole row under a mask, and not element by element.
_LONGEST_UNROLLED_SLICE = 8
_MOST_MATRIX_COLUMNS = 16


def _reduce(op: str, x: Any, axis: Any, keepdims: bool) -> Any:
    x, axis = on_last_axis(x, axis, op)
    inner = x.form.inner
    axes = range(len(inner)) if axis is None else normalize_axis_tuple(axis, len(inner))
    if len(axes) == len(inner):
        total = _reduce_all(op, x)
        if not (keepdims and inner):
            return total
        totals = [total]
    else:
        cells = np.moveaxis(x.form.numbers(), axes, range(-len(axes), 0))
        totals = [
            _reduce_all(op, x.picked(it))
            for it in cells.reshape(-1, math.prod(inner[k] for k in axes))
        ]
    shape = [1 if k in axes else n for k, n in enumerate(inner) if keepdims or k not in axes]
    return joined(lambda parts: np.reshape(parts, shape), totals)


def _reduce_all(op: str, x: Any) -> Any:
    outer, inner, cells, length = x.form
    if not inner:
        return x.made(x.node)
    if op == "prod":
        return functools.reduce(
            operator.mul, map(x.picked, x.form.numbers().ravel()), x.operand(1, x.dtype)
        )
    if x.graph.is_metric and cells and _LONGEST_UNROLLED_SLICE < len(cells) == len(set(cells)):
        whole = x.made(x.node, form=Form.whole((length,)))
        x = np.where(np.isin(np.arange(length), cells), whole, _IDENTITIES[op])
    return x.made(x.graph.add(op, x.dense_node()), form=Form(outer))


@functools.lru_cache(maxsize=32)
def _summed_dtype(dtype: DType) -> DType:
    summed: DType = np.zeros(0, dtype).sum().dtype
    return summed


def _in_wider_dtype(op: str, x: Any, axis: Any, dtype: Any, keepdims: bool) -> Any:
    result = x.usable(_summed_dtype(x.dtype) if dtype is None else np.dtype(dtype), True)
    return _reduce(op, x.cast(FLOAT32 if result == np.float16 else result), axis, keepdims).cast(
        result
    )


def total(
    a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> Any:
    a = a if where is True else np.where(where, a, a.dtype.type(0))
    return _in_wider_dtype("sum", a, axis, dtype, keepdims)


def product(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return _in_wider_dtype("prod", a, axis, dtype, keepdims)


def _extreme(op: str, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    numbers = a.cast(a.usable(np.dtype(np.uint8))) if a.dtype == BOOL else a
    return _reduce(op, numbers, axis, keepdims).cast(a.dtype)


greatest, least = functools.partial(_extreme, "max"), functools.partial(_extreme, "min")


def _as_floats(a: Any, dtype: Any = None) -> Any:
    if dtype is not None:
        return a.astype(dtype)
    return a if a.dtype.kind == "f" else a.cast(a.usable(FLOAT64))


def _count(a: Any, axis: Any) -> int:
    axes = range(a.ndim) if axis is None else normalize_axis_tuple(axis, a.ndim)
    return math.prod(a.shape[k] for k in axes)


def mean(
    a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> Any:
    a = _as_floats(a, dtype)
    wide = a.cast(FLOAT32) if a.dtype == np.float16 else a
    count = (
        _count(a, axis)
        if where is True
        else total(np.ones_like(wide), axis, keepdims=keepdims, where=where)
    )
    return (total(wide, axis, keepdims=keepdims, where=where) / count).cast(a.dtype)


def variance(a: Any, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    squares = (a - mean(a, axis, keepdims=axis is not None)) ** 2
    return total(squares, axis, keepdims=keepdims) / max(_count(a, axis) - ddof, 0)


def average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    if weights is None:
        return mean(a, axis, keepdims=keepdims)
    weights = _as_floats(a.operand(weights))
    if weights.shape != a.shape and (axis not in (-1, a.ndim - 1) or weights.shape != a.shape[-1:]):
        raise UntraceableError("averages with weights of another shape; give them the same one")
    return total(a * weights, axis, keepdims=keepdims) / total(
        weights * np.ones_like(a, weights.dtype), axis, keepdims=keepdims
    )


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    is_matrix = x.ndim > 1 and (axis is None or np.size(axis) > 1)
    if is_matrix and ord not in (None, "fro"):
        raise UntraceableError(f"takes a matrix's norm with ord={ord!r}; flatten it with .ravel()")
    x = _as_floats(x)
    if ord in (math.inf, -math.inf):
        return (greatest if ord > 0 else least)(abs(x), axis, keepdims=keepdims)
    if ord == 0:
        return total(x != 0, axis, x.dtype, keepdims=keepdims)
    power = 2 if ord in (None, "fro") else ord
    return total(x * x if power == 2 else abs(x) ** power, axis, keepdims=keepdims) ** (1 / power)


def sum_of_products(a: Any, b: Any, axis: Any = -1) -> Any:
    products = a * b
    return (greatest if products.dtype == BOOL else functools.partial(total, dtype=products.dtype))(
        products, axis
    )


def dot(a: Any, b: Any) -> Any:
    a, b = (np.asarray(it) if isinstance(it, list | tuple) else it for it in (a, b))
    if np.ndim(a) == 0 or np.ndim(b) == 0:
        return a * b
    if a.shape[-1] != b.shape[0] or b.ndim > 2:
        raise ValueError(f"shapes {a.shape} and {b.shape} do not make a matrix product")
    if b.ndim == 1:
        return sum_of_products(a, b)
    if b.shape[1] > _MOST_MATRIX_COLUMNS:
        raise UntraceableError(
            f"multiplies by a matrix of {b.shape[1]} columns, but takes up to "
            f"{_MOST_MATRIX_COLUMNS}; multiply the arrays by it before the call"
        )
    return np.stack([sum_of_products(a, b[:, column]) for column in range(b.shape[1])], -1)


def skipping_nan(op: str, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    """np.nansum and its like."""
    if a.dtype.kind == "f" and op in ("max", "min"):
        found = _extreme(op, np.where(a == a, a, _IDENTITIES[op]), axis, keepdims=keepdims)
        return np.where(greatest(a == a, axis, keepdims=keepdims), found, math.nan)
    if op in ("max", "min"):
        return _extreme(op, a, axis, keepdims=keepdims)
    return (total if op == "sum" else mean)(a, axis, keepdims=keepdims, where=a == a)
