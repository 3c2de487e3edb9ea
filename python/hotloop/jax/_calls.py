"""Makes an operation a call through XLA's foreign function interface, with all its rules."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from hotloop import _core
from hotloop._autodiff.operation import Arrays, Flags, Framework, Operation
from hotloop._runtime.explaining import dry_run
from hotloop._runtime.operands import narrowed

# The values of the attribute "sources", in binding/xla_call.cpp.
_ABSENT, _OPERAND, _CONSTANT = range(3)

for _name, _handlers in _core.xla_handlers().items():
    for _platform, _handler in zip(("cpu", "CUDA"), _handlers, strict=True):
        jax.ffi.register_ffi_target(f"hotloop_{_name}", _handler, platform=_platform)


class _Call:
    """What is static in a call: the operation, and the one of its arrays that may be NumPy's.

    That is on the host when the call runs, so the core can plan by its values without waiting.
    """

    def __init__(self, operation: Operation, arrays: Arrays) -> None:
        self.operation = operation
        self.constant: Any = next((it for it in arrays if isinstance(it, np.ndarray)), None)
        self.sources = [
            _ABSENT if it is None else _CONSTANT if it is self.constant else _OPERAND
            for it in arrays
        ]
        values = () if self.constant is None else (self.constant.shape, self.constant.tobytes())
        self._key = (repr(operation), *self.sources, *values)  # as text, NaN equals itself

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Call) and self._key == other._key

    def operands_of(self, arrays: Arrays) -> list[Any]:
        return [it for it, source in zip(arrays, self.sources, strict=True) if source == _OPERAND]

    def arrays_of(self, operands: Arrays) -> list[Any]:
        rest = iter(operands)
        return [
            next(rest) if it == _OPERAND else self.constant if it == _CONSTANT else None
            for it in self.sources
        ]

    def flags_of(self, flags: Flags) -> list[bool]:
        rest = iter(flags)
        return [it == _OPERAND and next(rest) for it in self.sources]

    def through_xla(self, *operands: Any) -> list[Any]:
        layouts = self.operation.layouts(JAX, self.arrays_of(operands))
        results = [jax.ShapeDtypeStruct(shape, _held(dtype)) for shape, dtype in layouts]
        given = self.operation.attributes() | {"sources": self.sources}
        if self.constant is not None:
            given |= {"constant": self.constant.ravel(), "constant_shape": self.constant.shape}
        target = f"hotloop_{given.pop('handler')}"
        attributes = {name: _attribute(it) for name, it in given.items() if it is not None}
        attributes = {name: it for name, it in attributes.items() if len(it) > 0}
        return _varying(jax.ffi.ffi_call(target, results)(*operands, **attributes), operands)


def _varying(arrays: Arrays, operands: Arrays) -> list[Any]:
    """Under shard_map, marks the arrays as differing between devices wherever an operand does.

    JAX adds up a gradient over the devices by those marks, but a foreign call has none.
    """
    if not jax.sharding.get_abstract_mesh().manual_axes:
        return list(arrays)
    never = jnp.stack([it.ravel()[:0].any() for it in operands]).any()
    return [jnp.where(never, it, it) for it in arrays]


def _whole(array: Any) -> Any:
    """XLA gathers a sharded operand, and a type with explicit sharding has to say so."""
    sharding = jax.typeof(array).sharding
    if not any(sharding.spec):
        return array
    return jax.sharding.reshard(array, jax.NamedSharding(sharding.mesh, jax.P()))


def _held(dtype: str) -> Any:
    return jax.dtypes.canonicalize_dtype(jnp.dtype(dtype))


def _attribute(value: Any) -> Any:
    """Text, or an array of int64 or of float64."""
    if isinstance(value, str):
        return value
    array = np.atleast_1d(value)
    return array.astype(np.float64 if array.dtype.kind == "f" else np.int64)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _differentiable(call: _Call, operands: list[Any]) -> list[Any]:
    function = jax.custom_batching.custom_vmap(call.through_xla)

    @function.def_vmap  # type: ignore[untyped-decorator]
    def batch(_size: int, is_batched: Flags, *given: Any) -> tuple[list[Any], list[bool]]:
        results = call.operation.batch(JAX, call.arrays_of(given), call.flags_of(is_batched))
        return results, [True] * len(results)

    return list(function(*operands))


def _forward(call: _Call, operands: list[Any]) -> tuple[list[Any], Any]:
    call.operation.check_differentiable()
    results = _differentiable(call, operands)
    return results, (operands, results if call.operation.reads_results else [])


def _backward(call: _Call, saved: Any, given: list[Any]) -> tuple[list[Any]]:
    """Asks for every gradient, since XLA drops those that are not used.

    custom_vjp can say which are needed, but JAX 0.8 mixes up two calls that differ only in that.
    """
    operands, results = saved
    upstreams = [it if _is_float(it) else jnp.zeros(it.shape) for it in given]
    needs = call.flags_of([_is_float(it) for it in operands])
    with jax.default_matmul_precision("highest"):
        found = call.operation.backward(JAX, call.arrays_of(operands), results, upstreams, needs)
    pairs = zip(call.operands_of(found), operands, strict=True)
    return ([it if _is_float(operand) else None for it, operand in pairs],)


def _is_float(array: Any) -> bool:
    return bool(jnp.issubdtype(array.dtype, jnp.floating))


_differentiable.defvjp(_forward, _backward)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _compiled(call: _Call, is_checked: bool, operands: list[Any]) -> Any:
    if is_checked:
        _check(call.operation, call.arrays_of(operands))
    return _differentiable(call, _varying([_whole(it) for it in operands], operands))


def _check(operation: Operation, arrays: Arrays) -> None:
    """Raises the native call's error while the function is traced, and not once it runs."""

    def stand_in(array: Any) -> Any:
        if not isinstance(array, jax.Array):
            return array
        dtype = np.float16 if array.dtype == jnp.bfloat16 else array.dtype  # which NumPy lacks
        return np.broadcast_to(np.ones((), dtype), array.shape)

    dry_run(operation.run, [stand_in(it) for it in arrays], "cpu")
    if JAX.widest_float() == np.float32:
        for _, dtype in operation.layouts(JAX, arrays)[
            : 1 if operation.operation == "knn" else None
        ]:
            narrowed(dtype, operation.operation)


class _Jax(Framework):
    xp = jnp

    def call(self, operation: Operation, arrays: Arrays, is_checked: bool = True) -> list[Any]:
        call = _Call(operation, arrays)
        return list(_compiled(call, is_checked, call.operands_of(arrays)))

    def apply(self, operation: Operation, arrays: Arrays) -> list[Any]:
        return self.call(operation, arrays, is_checked=False)

    def cast(self, array: Any, dtype: Any) -> Any:
        return array.astype(dtype)

    def widest_float(self) -> Any:
        return _held("float64")

    def arange(self, count: Any, like: Any) -> Any:
        return jnp.arange(count)

    def beside(self, array: Any, like: Any) -> Any:
        return array

    def add_rows(self, table: Any, numbers: Any, terms: Any) -> Any:
        return jnp.zeros(table.shape, terms.dtype).at[numbers].add(terms)

    def per_sample(
        self, function: Callable[[Arrays], Arrays], arrays: Arrays, is_batched: Flags
    ) -> list[Any]:
        def sample(batched: dict[int, Any]) -> list[Any]:
            return list(function([batched.get(*it) for it in enumerate(arrays)]))

        return list(jax.lax.map(sample, {k: it for k, it in enumerate(arrays) if is_batched[k]}))


JAX = _Jax()
