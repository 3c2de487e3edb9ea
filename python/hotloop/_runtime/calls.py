"""The steps that every operation takes on its way to the core."""

import atexit
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from hotloop import _core, _devices
from hotloop._runtime import dtypes, shutdown
from hotloop._runtime.array import Array
from hotloop._runtime.mappings import reveal_overlap
from hotloop._runtime.meaning import check_agreement
from hotloop._runtime.operands import Operand, OwnOperand, adopt, adopt_output, narrowed

atexit.register(shutdown.hold_daemon_threads)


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
    """Checks `operation(*args, **kwargs)`, and says where and how it would run. Runs nothing."""
    if operation not in _operations:
        raise TypeError(f"explain: {operation!r} is not one of hotloop's operations")
    token = _core.explaining.set(True)
    try:
        explanation: Explanation = operation(*args, **kwargs)
    finally:
        _core.explaining.reset(token)
    return explanation


_operations: set[Callable[..., Any]] = set()


def explainable(*operations: Callable[..., Any]) -> None:
    _operations.update(operations)


def choice(value: object, codes: Mapping[str, int], operation: str, name: str) -> int:
    if not isinstance(value, str) or value not in codes:
        raise ValueError(f"{operation}: {name} is {value!r}; use one of {', '.join(codes)}")
    return codes[value]


def _in_stream_order(operands: Sequence[Operand], stream: int, work: Callable[[], None]) -> None:
    """Queues `work` on `stream`, after the operands' earlier work and before their later work."""
    resident = [operand for operand in operands if not operand.view.on_host]
    if not resident:
        work()
        return
    place = resident[0].view.device
    others = {operand.stream for operand in resident} - {stream}
    for other in others:
        _core.stream_wait(place, stream, other)
    work()
    for other in others:
        _core.stream_wait(place, other, stream)
    if any(operand.must_wait for operand in resident):
        _core.synchronize(place, stream)


def _in_32_bits(name: str, dtype: str, indexed: Operand | None) -> tuple[str, str]:
    """The dtype that JAX gives a result, and why if it narrows anything.

    `indexed` has the rows to which a second result points.
    """
    delivered = narrowed(dtype, name)
    if indexed is None:
        return delivered, "" if delivered == dtype else "JAX's 64 bits are off"
    if indexed.view.shape[-2] > 2**31:
        raise ValueError(
            f"{name}: {indexed.name} has more rows than JAX's 32-bit indices can count; turn on "
            "jax_enable_x64"
        )
    return delivered, "JAX's 64 bits are off, which makes the indices int32"


def _without_hidden_overlap(
    out: Operand, a: Operand, b: Operand, others: Sequence[Operand]
) -> tuple[Operand, _core.View, _core.View]:
    """What to write, and the views of `a` and `b` to read, if `out` may be an input's mapping."""
    if (lender := out.lender()) is None:
        return out, a.view, b.view
    inputs = (a, b, *others)
    if all((other := it.lender()) is None or other is lender for it in inputs):
        return out, a.view, b.view
    views = reveal_overlap(out.view, [it.view for it in inputs])
    if views is not None and out.view not in views[2:]:
        return out, views[0], views[1]
    return Operand.empty(out, out.view.shape, out.view.dtype), a.view, b.view


def run(
    name: str,
    function: Callable[..., Any],
    a: Operand,
    b: Operand,
    settings: tuple[Any, ...],
    *,
    out: Any,
    device: object,
    dtype: int | None = None,
    others: Sequence[Operand] = (),
    has_indices: bool = False,
) -> Any:
    """Calls one of _core's operations. `dtype` overrides the result's default.

    `others` are the arrays among the settings. With `has_indices` there is a second result, whose
    view is the last setting.
    """
    target = None if out is None else adopt_output(out, name)
    if target is not None and dtype not in (None, target.view.dtype):
        raise TypeError(f"{name}: dtype differs from out's, {dtypes.NAMES[target.view.dtype]}")
    given = (a, b, *others) if target is None else (a, b, *others, target)
    for operand in given:
        if operand.meaning is not None:
            check_agreement(name, {it.name: it.meaning for it in given})
            break
    # The result is of the leader's kind, and the call runs on the leader's stream.
    first_array = b if isinstance(a.source, int | float | np.generic) else a
    leader = next((operand for operand in given if not operand.view.on_host), first_array)
    call = _core.Call(None if device is None else str(device), leader.stream)

    plan = function(call, a.view, b.view, target and target.view, True, *settings)
    shape, dtype = plan[0], dtype or plan[1]
    delivered, dtype_reason = dtypes.NAMES[dtype], ""
    if leader.is_32_bit and target is None:
        delivered, dtype_reason = _in_32_bits(name, delivered, b if has_indices else None)
    if _core.explaining.get():
        if dtype != plan[1]:  # the method may depend on it
            stand_in = _core.View.stand_in(dtype, shape)
            plan = function(call, a.view, b.view, stand_in, True, *settings)
        place, method, reason, why = plan[2:]
        found = _devices.describe(place)
        return Explanation(found, method, reason, shape, delivered, why, dtype_reason)

    first, second = a.view, b.view
    if target is None:
        result = leader.empty(shape, dtype)
    else:
        target.mark_written()
        result, first, second = _without_hidden_overlap(target, a, b, others)
    if has_indices:
        indices = leader.empty(shape, dtypes.CODES["int64"])
        settings, others = (*settings[:-1], indices.view), (*others, indices)
    _in_stream_order(
        (a, b, *others, result),
        leader.stream,
        lambda: function(call, first, second, result.view, False, *settings),
    )
    if target is not None and result is not target:
        _core.copy(call, result.view, target.view)
    if has_indices:
        return leader.deliver(result.source), leader.deliver(indices.source)
    return leader.deliver(result.source) if out is None else out


def asarray(x: Any, device: object = None) -> Array:
    """Copies `x` to an Array on `device`, by default the one that `x` is on.

    An Array that is already there is returned as it is.
    """
    source = adopt(x, "asarray", "x")
    place = source.view.device
    if device is not None and str(device) != _devices.KINDS[place[0]]:
        place = _core.find_device(str(device))
    if isinstance(x, Array) and place == source.view.device:
        return x
    target = OwnOperand(Array(_core.View.allocate(*place, source.view.dtype, source.view.shape)))
    if not (source.view.on_host or target.view.on_host or place == source.view.device):
        source = OwnOperand(asarray(x, "cpu"))
    call = _core.Call(None, source.stream)
    _in_stream_order(
        (source, target), source.stream, lambda: _core.copy(call, source.view, target.view)
    )
    result: Array = target.source
    return result
