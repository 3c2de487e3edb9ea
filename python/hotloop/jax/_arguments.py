"""Sorts a call's arguments into JAX's arrays, constants and static settings."""

import operator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import hotloop as hl
from hotloop import _core
from hotloop._formulas.graph import Shape, describe_array
from hotloop._ops.filters import masked_as_nan
from hotloop._runtime import dtypes
from hotloop._runtime.settings import is_sequence, real_number
from hotloop._runtime.wrappers import check_together, refusal

# A larger array would make compiling slow.
_MOST_CONSTANT_VALUES = 1 << 16


def holds_jax(value: Any) -> bool:
    return any(isinstance(it, jax.Array) for it in jax.tree.leaves(value))


def check_constants(operation: str, arguments: dict[str, Any]) -> None:
    """Compares the arrays' units and labels, which their conversion drops."""
    check_together(operation, {name: it for name, it in arguments.items() if not holds_jax(it)})


def _on_host(array: Any, operation: str, name: str) -> Any:
    return hl.asarray(_core.adopt(array, operation, name), "cpu").to_numpy()


def operand(array: Any, operation: str, name: str) -> Any:
    if holds_jax(array):
        return jnp.asarray(array)
    given = _on_host(array, operation, name)
    held = given.astype(jax.dtypes.canonicalize_dtype(given.dtype))  # a copy, which JAX may keep
    if given.dtype.kind in "iu" and held.dtype != given.dtype and (held != given).any():
        raise ValueError(
            f"{operation}: {name} has integers that do not fit 32 bits; turn on jax_enable_x64"
        )
    return jnp.asarray(held)


def pixels(image: Any, operation: str, nan_policy: str) -> Any:
    is_plain = nan_policy != "omit" or holds_jax(image)
    return operand(image if is_plain else masked_as_nan(image, operation), operation, "image")


def constant(array: Any, operation: str, name: str) -> Any:
    """NumPy's array of float64, unless it is JAX's or is large."""
    if array is None or holds_jax(array):
        return None if array is None else jnp.asarray(array)
    given = _on_host(array, operation, name)
    is_small = given.size <= _MOST_CONSTANT_VALUES
    return given.astype(np.float64) if is_small else operand(given, operation, name)


def settings(operation: str, given: dict[str, Any], *arrays: str) -> dict[str, Any]:
    """A function's arguments, but for those named, as Python's own numbers and tuples."""
    return {name: _static(it, operation, name) for name, it in given.items() if name not in arrays}


def _static(value: Any, operation: str, name: str) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if name == "dtype":
        try:
            return jnp.dtype(value).name
        except TypeError:
            return value
    if isinstance(value, jax.core.Tracer):
        raise TypeError(
            f"{operation}: {name} is traced, but must be static; pass a Python number, or name it "
            "in jax.jit's static_argnames"
        )
    if isinstance(value, jax.Array):  # whose items would be traced, though it is not
        return _static(value.tolist(), operation, name)
    if is_sequence(value):
        return tuple(_static(it, operation, name) for it in value)
    number = real_number(value, operation, name)
    kind = np.asarray(value).dtype.kind
    return operator.index(value) if kind in "iu" else bool(number) if kind == "b" else number


def describe(array: Any, operation: str, name: str) -> tuple[Shape, int]:
    """For tracing a formula. An array is described as the operand that it becomes."""
    if not isinstance(array, jax.Array):
        shape, code = describe_array(array, operation, name)
        return shape, dtypes.code_of(jax.dtypes.canonicalize_dtype(jnp.dtype(dtypes.NAMES[code])))
    try:
        return array.shape, dtypes.code_of(array.dtype)
    except TypeError as error:
        raise refusal(error, operation, name) from error
