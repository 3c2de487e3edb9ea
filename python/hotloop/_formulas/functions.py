"""NumPy's functions other than ufuncs, which reach a Symbol through `__array_function__`."""

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hotloop._formulas import reductions
from hotloop._formulas.graph import BOOL, UntraceableError
from hotloop._formulas.ufuncs import apply, filled
from hotloop._formulas.values import NUMBERS, Value, elementwise, joined, on_last_axis

_RANKS = "hotloop.median_filter and percentile_filter rank a window's pixels"
_ADVICE = {
    **dict.fromkeys(("median", "percentile", "quantile", "sort", "partition"), _RANKS),
    **dict.fromkeys(("argmax", "argmin"), "compare with np.max or np.min, in np.where"),
    **dict.fromkeys(("cumsum", "cumprod"), "apply it to the arrays before the call"),
    **dict.fromkeys(
        ("array_equal", "allclose"), "write np.all(a == b) or np.all(np.isclose(a, b))"
    ),
    **dict.fromkeys(("einsum", "tensordot"), "write the products out, in np.sum"),
}


def call(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    name = function.__name__
    if function not in _FUNCTIONS:
        advice = _ADVICE.get(name, "write it with ufuncs, np.where, np.sum, np.max and np.min")
        raise UntraceableError(f"uses np.{name}, which hotloop lacks; {advice}")
    own = _FUNCTIONS[function]
    try:
        return own(*args, **kwargs)
    except TypeError:
        try:
            inspect.signature(own).bind(*args, **kwargs)
        except TypeError as error:
            raise UntraceableError(
                f"calls np.{name} in a way that hotloop lacks: it {error}"
            ) from None
        raise


def _first_value(items: Sequence[Any]) -> Any:
    return next(it for it in items if isinstance(it, Value))


def _where(condition: Any, x: Any, y: Any) -> Any:
    like = _first_value((condition, x, y))
    branches = [
        it if type(it) in NUMBERS or isinstance(it, np.generic) else like.operand(it)
        for it in (x, y)
    ]
    is_asked_for = any(isinstance(it, Value) and it.dtype == np.float64 for it in branches)
    dtype = like.usable(
        np.result_type(*(getattr(it, "dtype", it) for it in branches)), is_asked_for
    )
    operands = [like.operand(condition).cast(BOOL), *(like.operand(it, dtype) for it in branches)]
    return elementwise("where", operands, dtype)


def _select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = np.where(condition, choice, default)
    return default


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    """A limit that lies beyond an integer dtype has no effect."""
    a = _first_value((a, a_min, a_max, min, max)).operand(a)
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if a.dtype.kind in "iu":
        limits = np.iinfo(a.dtype)
        low = None if type(low) is int and low <= limits.min else low
        high = None if type(high) is int and high >= limits.max else high
    a = a.made(a.node) if low is None else apply(np.maximum, a, (a, low))
    return a if high is None else apply(np.minimum, a, (a, high))


def _round(a: Any, decimals: int = 0) -> Any:
    if a.dtype.kind != "f" and decimals >= 0:
        return a.made(a.node)
    scale = 10.0 ** abs(decimals)
    return (np.rint(a * scale) / scale if decimals >= 0 else np.rint(a / scale) * scale).astype(
        a.dtype
    )


def _nan_to_num(x: Any, *, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if x.dtype.kind != "f":
        return x.made(x.node)
    largest = float(np.finfo(x.dtype).max)
    x = np.where(x == math.inf, largest if posinf is None else posinf, x)
    x = np.where(x == -math.inf, -largest if neginf is None else neginf, x)
    return np.where(x != x, nan, x)


def _is_close(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    return ((abs(a * 1.0 - b) <= atol + rtol * abs(b)) & np.isfinite(b)) | (a == b)


def _full_like(a: Any, fill_value: Any, dtype: Any = None) -> Any:
    return filled(a, fill_value, a.dtype if dtype is None else a.usable(np.dtype(dtype), True))


def _diff(a: Any, n: int = 1, axis: int = -1) -> Any:
    a, axis = on_last_axis(a, axis, "diff")
    for _ in range(n):
        cells = a.form.numbers()
        later, earlier = (a.picked(np.delete(cells, end, axis)) for end in (0, -1))
        a = later ^ earlier if a.dtype == BOOL else later - earlier
    return a


def _combining(function: Any, is_new: bool, arrays: Sequence[Any], axis: Any = 0) -> Any:
    like = _first_value(arrays)
    values = [like.operand(it) for it in arrays]
    placed = [on_last_axis(it, axis, function.__name__, is_new) for it in values]
    return joined(lambda parts: function(parts, placed[0][1]), [it for it, _ in placed])


def _dstack(tup: Sequence[Any]) -> Any:
    return np.concatenate([it[..., None] if np.ndim(it) == 2 else it for it in tup], 2)


def _moving(function: Any, a: Any, *args: Any, **kwargs: Any) -> Any:
    """For a function that only moves the elements of one array."""
    if a.graph.real is None:
        raise UntraceableError(
            f"uses np.{function.__name__}, but map computes each pixel by itself; rearrange the "
            "arrays before the call, or index their last axis"
        )
    whole = a if a.form.inner else a[None]
    return a.view_of(whole.picked(function(a.form.numbers(), *args, **kwargs)))


_MOVING = (np.ravel, np.reshape, np.transpose, np.squeeze, np.flip, np.fliplr, np.flipud, np.rot90)
_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.sum: reductions.total,
    np.prod: reductions.product,
    np.mean: reductions.mean,
    np.average: reductions.average,
    np.var: reductions.variance,
    np.std: lambda a, axis=None, *, ddof=0, keepdims=False: np.sqrt(
        reductions.variance(a, axis, ddof=ddof, keepdims=keepdims)
    ),
    **dict.fromkeys((np.max, np.amax), reductions.greatest),
    **dict.fromkeys((np.min, np.amin), reductions.least),
    np.ptp: lambda a, axis=None, *, keepdims=False: (
        a.max(axis, keepdims=keepdims) - a.min(axis, keepdims=keepdims)
    ),
    np.any: lambda a, axis=None, *, keepdims=False: a.cast(BOOL).max(axis, keepdims=keepdims),
    np.all: lambda a, axis=None, *, keepdims=False: a.cast(BOOL).min(axis, keepdims=keepdims),
    np.count_nonzero: lambda a, axis=None, *, keepdims=False: a.cast(BOOL).sum(
        axis, keepdims=keepdims
    ),
    **{
        getattr(np, f"nan{op}"): functools.partial(reductions.skipping_nan, op)
        for op in ("sum", "mean", "max", "min")
    },
    np.dot: reductions.dot,
    np.inner: lambda a, b: reductions.dot(a, np.transpose(b) if np.ndim(b) == 2 else b),
    np.vdot: lambda a, b: reductions.sum_of_products(np.ravel(a), np.ravel(b)),
    np.linalg.norm: reductions.norm,
    np.where: _where,
    np.select: _select,
    np.clip: _clip,
    **dict.fromkeys((np.round, np.around), _round),
    np.nan_to_num: _nan_to_num,
    np.isclose: _is_close,
    np.full_like: _full_like,
    **dict.fromkeys((np.zeros_like, np.empty_like), lambda a, dtype=None: _full_like(a, 0, dtype)),
    np.ones_like: lambda a, dtype=None: _full_like(a, 1, dtype),
    np.copy: lambda a: a.copy(),
    np.astype: lambda x, dtype, *, copy=True: x.astype(dtype),
    np.real: lambda val: val,
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.size: lambda a: a.size,
    np.diff: _diff,
    np.stack: functools.partial(_combining, np.stack, True),
    np.concatenate: functools.partial(_combining, np.concatenate, False),
    np.dstack: _dstack,
    **{
        it: functools.partial(_moving, it)
        for it in (*_MOVING, np.roll, np.diagonal, np.delete, np.take)
    },
}
