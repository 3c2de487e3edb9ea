"""NumPy's ufuncs, and a few of SciPy's. The core has the basic ones, which make the others."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hotloop._formulas.graph import BOOL, FLOAT32, FLOAT64, OPS, DType, UntraceableError
from hotloop._formulas.values import NUMBERS, SCALAR, V, Value, elementwise

_COMPARISONS = ("less", "less_equal", "equal", "not_equal", "greater", "greater_equal")
_REVERSED = {"greater": "less", "greater_equal": "less_equal"}
_SYNONYMS = {"fabs": "absolute", "float_power": "power"}
_OF_BOOLS = {
    "add": "bitwise_or",
    "maximum": "bitwise_or",
    "multiply": "bitwise_and",
    "minimum": "bitwise_and",
}
_KEEPS_WHOLE = ("floor", "ceil", "trunc")
_KEEP_FLOATS = {
    getattr(np, name): name
    for name, op in OPS.items()
    if hasattr(np, name) and (OPS["add"] <= op <= OPS["absolute"] or op >= OPS["copysign"])
}
# The core turns these powers into roots, reciprocals and products.
_SIMPLE_POWERS = (0.5, *range(-1, 9))


def apply(ufunc: np.ufunc, like: V, given: Sequence[Any]) -> V:
    """`like` is any value among the operands."""
    if ufunc in _KEEP_FLOATS and _are_alike(like, given):
        graph = like.graph
        if ufunc is np.power:
            return _power(like.operand(given[0], like.dtype), given[1])
        nodes = [graph.number(it, like.dtype) if type(it) in NUMBERS else it.node for it in given]
        return type(like)(graph, graph.add(_KEEP_FLOATS[ufunc], *nodes), like.dtype, like.form)
    operands = [
        it if type(it) in NUMBERS or isinstance(it, np.generic) else like.operand(it)
        for it in given
    ]
    name = _SYNONYMS.get(ufunc.__name__, ufunc.__name__)
    if name not in OPS and name not in _REVERSED and name not in _RULES:
        raise UntraceableError(f"uses {name}, which hotloop lacks; write it with other ufuncs")
    if name.startswith(("bitwise", "invert")):
        operands = [it != 0 if getattr(it, "is_truth", False) else it for it in operands]
    *inputs, result = _resolved(ufunc, tuple(map(_kind_of, operands)))
    if like.graph.real is not None:
        is_asked_for = any(isinstance(it, Value) and it.dtype == FLOAT64 for it in operands)
        *inputs, result = (like.usable(it, is_asked_for) for it in (*inputs, result))
    if name in _COMPARISONS:
        return _compare(ufunc, like, operands, inputs)
    if name == "power":
        return _power(like.operand(operands[0], result), operands[1])
    return _compute(name, [like.operand(*it) for it in zip(operands, inputs, strict=True)], result)


def _are_alike(like: Value, operands: Sequence[Any]) -> bool:
    """Whether nothing needs converting or broadcasting. Such operations trace quickly."""
    for it in operands:
        if it is not like and type(it) not in NUMBERS:
            if type(it) is not type(like) or it.graph is not like.graph:
                return False
            if it.dtype is not like.dtype or it.form != like.form:
                return False
    return like.dtype is FLOAT32 or like.dtype is FLOAT64


def _kind_of(operand: Any) -> Any:
    kind = type(operand)
    return BOOL if kind is bool else kind if kind in NUMBERS else operand.dtype


@functools.lru_cache(maxsize=1024)
def _resolved(ufunc: np.ufunc, kinds: tuple[Any, ...]) -> tuple[DType, ...]:
    return ufunc.resolve_dtypes((*kinds, None))


def _compute(name: str, values: Sequence[V], result: DType) -> V:
    first = values[0]
    if name in _RULES:
        # NumPy computes float16 in float32, and rounds once.
        wider = [it.cast(FLOAT32) if it.dtype == np.float16 else it for it in values]
        found: V = _RULES[name](*wider)
        return found.made(found.node).cast(result)
    if first.dtype.kind != "f" and (
        name in _KEEPS_WHOLE or (name == "absolute" and result == BOOL)
    ):
        return first.made(first.node)
    return elementwise(_OF_BOOLS.get(name, name) if result == BOOL else name, values, result)


def _compare(ufunc: np.ufunc, like: V, operands: Sequence[Any], inputs: Sequence[DType]) -> V:
    """Integers are compared exactly, even with a number or a dtype that is out of their range."""
    inputs = [like.usable(np.dtype(np.uint8)) if it == BOOL else it for it in inputs]
    try:
        a, b = (like.operand(*it) for it in zip(operands, inputs, strict=True))
    except OverflowError:
        outcome = ufunc(*(np.int8(0) if isinstance(it, Value) else it for it in operands))
        value: Any = next(it for it in operands if isinstance(it, Value))
        return filled(like.operand(value), outcome, BOOL)
    if a.dtype != b.dtype:
        signed: Any = a if a.dtype.kind == "i" else b
        outcome = ufunc(*(-1 if it is signed else 0 for it in (a, b)))
        unsigned = _compare(
            ufunc, like, [it.cast(np.dtype(np.uint64)) for it in (a, b)], [np.dtype(np.uint64)] * 2
        )
        return elementwise("where", [signed < 0, like.operand(outcome), unsigned], BOOL)
    name = ufunc.__name__
    return elementwise(_REVERSED.get(name, name), [b, a] if name in _REVERSED else [a, b], BOOL)


def filled(like: V, number: Any, dtype: DType) -> V:
    """A number in the shape of `like`. The core learns that shape from the branch not taken."""
    always = like.made(like.graph.number(True, BOOL, "constant"), BOOL, SCALAR)
    return elementwise("where", [always, like.operand(number, dtype), like.cast(dtype)], dtype)


def _power(base: V, exponent: Any) -> V:
    is_number = not isinstance(exponent, Value)
    if base.dtype.kind == "f":
        if is_number and exponent in _SIMPLE_POWERS:
            exponent = base.made(base.graph.number(exponent, base.dtype, "constant"), form=SCALAR)
        return elementwise("power", [base, base.operand(exponent, base.dtype)], base.dtype)
    if not is_number or exponent < 0:
        raise UntraceableError(
            "raises integers to a power that is negative or is an array; convert them with "
            ".astype(float) first"
        )
    total = filled(base, 1, base.dtype)
    for digit in f"{int(exponent):b}":
        total = elementwise("multiply", [total, total], base.dtype)
        total = elementwise("multiply", [total, base], base.dtype) if digit == "1" else total
    return total


def _remainder(a: Any, b: Any) -> Any:
    rest = np.fmod(a, b)
    if a.dtype.kind == "f":
        rest = np.where(rest == 0, np.copysign(0, b), rest)
    return np.where(_has_wrong_sign(rest, b), rest + b, rest)


def _has_wrong_sign(rest: Any, divisor: Any) -> Any:
    return (rest != 0) & ((divisor < 0) ^ (rest < 0))


def _floor_divide(a: Any, b: Any) -> Any:
    rest = np.fmod(a, b)
    step = _has_wrong_sign(rest, b).cast(a.dtype)
    if a.dtype.kind != "f":
        return elementwise("divide", [a, b], a.dtype) - step
    quotient = (a - rest) / b - step  # which is whole, but for its rounding
    whole = np.floor(quotient) + (quotient - np.floor(quotient) > 0.5).cast(a.dtype)
    return np.where(b == 0, a / b, np.where(quotient == 0, np.copysign(0, a / b), whole))


def _sign(a: Any) -> Any:
    return np.where(a != a, a, (a > 0).cast(a.dtype) - (a < 0).cast(a.dtype))


def _log_of_sum(exp: np.ufunc, scale: float) -> Callable[[Any, Any], Any]:
    return lambda a, b: np.maximum(a, b) + np.log1p(exp(np.where(a == b, 0, -abs(a - b)))) * scale


def _times_log(log: np.ufunc) -> Callable[[Any, Any], Any]:
    return lambda x, y: np.where((x == 0) & (y == y), 0, x * log(y))


def _rel_entr(x: Any, y: Any) -> Any:
    outside = np.where((x == 0) & (y >= 0), 0, np.where((x != x) | (y != y), x + y, math.inf))
    return np.where((x > 0) & (y > 0), x * (np.log(x) - np.log(y)), outside)


def _kl_div(x: Any, y: Any) -> Any:
    return np.where((x == 0) & (y >= 0), y, _rel_entr(x, y) + np.where((x > 0) & (y > 0), y - x, 0))


def _truth(a: Any) -> Any:
    return a.cast(BOOL)


_RULES: dict[str, Callable[..., Any]] = {
    "positive": lambda a: a,
    "conjugate": lambda a: a,
    "square": lambda a: a * a,
    "reciprocal": lambda a: (
        1 / a if a.dtype.kind == "f" else elementwise("divide", [a.operand(1, a.dtype), a], a.dtype)
    ),
    "remainder": _remainder,
    "floor_divide": _floor_divide,
    "sign": _sign,
    "signbit": lambda a: np.copysign(1, a) < 0,
    "heaviside": lambda a, b: np.where(a == 0, b, np.where(a < 0, 0, _sign(a))),
    "fmin": lambda a, b: np.where((a <= b) | (b != b), a, b),
    "fmax": lambda a, b: np.where((a >= b) | (b != b), a, b),
    "isnan": lambda a: a != a,
    "isinf": lambda a: abs(a) == math.inf,
    "isfinite": lambda a: abs(a) < math.inf,
    "logical_and": lambda a, b: _truth(a) & _truth(b),
    "logical_or": lambda a, b: _truth(a) | _truth(b),
    "logical_xor": lambda a, b: _truth(a) ^ _truth(b),
    "logical_not": lambda a: ~_truth(a),
    "logaddexp": _log_of_sum(np.exp, 1),
    "logaddexp2": _log_of_sum(np.exp2, 1 / math.log(2)),
    **dict.fromkeys(("deg2rad", "radians"), lambda a: a * (math.pi / 180)),
    **dict.fromkeys(("rad2deg", "degrees"), lambda a: a * (180 / math.pi)),
    # scipy.special's
    "expit": lambda a: 1 / (1 + np.exp(-a)),
    "xlogy": _times_log(np.log),
    "xlog1py": _times_log(np.log1p),
    "entr": lambda a: np.where(a < 0, -math.inf, np.where(a == 0, 0, -a * np.log(a))),
    "rel_entr": _rel_entr,
    "kl_div": _kl_div,
}
