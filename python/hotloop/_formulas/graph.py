"""The nodes that a traced function makes, and the arrays that they read."""

import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from hotloop import _core
from hotloop._runtime import dtypes
from hotloop._runtime.array import asarray

# In the order of hl_op.
_NAMES = """input vector constant parameter element join sum max min cast where less less_equal
    equal not_equal add subtract multiply divide fmod minimum maximum negative absolute bitwise_and
    bitwise_or bitwise_xor invert left_shift right_shift copysign floor ceil trunc rint sqrt power
    arctan2 hypot cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh
    cosh tanh arcsinh arccosh arctanh erf erfc"""
OPS = {name: code for code, name in enumerate(_NAMES.split(), start=1)}
MOST_NODES = 8192

DType = np.dtype[Any]
Shape = tuple[int, ...]
BOOL, FLOAT32, FLOAT64 = np.dtype(bool), np.dtype(np.float32), np.dtype(np.float64)
# NumPy lacks bfloat16, so such an array is read as float32.
DTYPES = {
    code: FLOAT32 if name == "bfloat16" else np.dtype(name) for code, name in dtypes.NAMES.items()
}
BFLOAT16 = dtypes.CODES["bfloat16"]

# An hl_node: its op, dtype, three arguments, index and value.
_WHOLE, _REAL = struct.Struct("6iq"), struct.Struct("6id")
_INPUT, _PARAMETER = OPS["input"], OPS["parameter"]


class UntraceableError(TypeError):
    """Its message follows the words "the formula", and says what to write instead."""


class Formula(NamedTuple):
    """A traced function, as the binding takes it. It pickles if its arrays do."""

    nodes: bytes
    results: tuple[int, ...]
    arrays: tuple[Any, ...]  # after the rows of a metric, or the image of a stencil

    def frozen(self) -> "Formula":
        """With copies of its arrays on the host, so that it can be kept or sent."""
        copies = (asarray(it, "cpu").to_numpy().copy() for it in self.arrays)
        return self._replace(arrays=tuple(copies))

    def own_axes(self) -> dict[int, int]:
        """For a map: the arrays that broadcast, each with 1 if its last axis is a vector's."""
        needed, read = set(self.results), {}
        for node, fields in reversed(list(enumerate(_WHOLE.iter_unpack(self.nodes)))):
            op, _, a, b, c, index, _ = fields
            if node in needed:
                needed.update([a, b, c][: index if op == OPS["join"] else _arity(op)])
                if op <= OPS["vector"]:
                    read[index] = int(op != _INPUT)
        return read if any(read.values()) else dict.fromkeys(range(len(self.arrays)), 0)


# Gives an array's shape and the code of its dtype.
Describe = Callable[[Any, str, str], tuple[Shape, int]]


def describe_array(array: Any, operation: str, name: str) -> tuple[Shape, int]:
    operand = _core.adopt(array, operation, name)
    return operand.shape, operand.dtype


class Graph:
    """`real` is the one float dtype of a metric or a stencil, or None for NumPy's own rules."""

    def __init__(self, operation: str, own: int, real: DType | None, describe: Describe) -> None:
        self.operation, self.real, self.describe = operation, real, describe
        self.is_metric = own == 2
        self.nodes: list[bytes] = []
        self.arrays: list[Any] = [None] * own
        self.shapes: list[Shape] = [()] * own
        self.captured: dict[Any, int] = {}  # the numbers of arrays, by their contents or identity
        self.opened: dict[int, int] = {}  # see along_last_axis
        self._own = own

    def add(
        self, op: str, a: int = 0, b: int = 0, c: int = 0, code: int = 0, index: int = 0
    ) -> int:
        return self._append(_WHOLE.pack(OPS[op], code, a, b, c, index, 0))

    def number(self, value: Any, dtype: DType, op: str = "parameter") -> int:
        """Raises OverflowError, as NumPy does, for an integer that the dtype cannot hold."""
        head = OPS[op], dtypes.code_of_numpy(dtype), 0, 0, 0, 0
        if dtype.kind == "f":
            return self._append(_REAL.pack(*head, value))
        whole = int(dtype.type(value))
        return self._append(_WHOLE.pack(*head, whole - 2**64 if whole >= 2**63 else whole))

    def add_array(self, array: Any, shape: Shape) -> int:
        self.arrays.append(array)
        self.shapes.append(shape)
        return len(self.arrays) - 1

    def join(self, parts: Sequence[int]) -> int:
        """The vector of all these scalars and vectors."""
        groups = [parts[first : first + 3] for first in range(0, len(parts), 3)]
        if not groups:
            raise UntraceableError("uses an empty slice")
        joined = [self._join_three(len(group), *group) for group in groups]
        return joined[0] if len(joined) == 1 else self.join(joined)

    def along_last_axis(self, node: int) -> int:
        """For a map: the node's values along the arrays' last axis, as one vector."""
        waiting = [node]
        while waiting:
            op, code, a, b, c, index, _ = _WHOLE.unpack(self.nodes[waiting[-1]])
            if OPS["element"] <= op <= OPS["min"]:
                raise UntraceableError(
                    "mixes values of each pixel with those of each channel, or indexes a second "
                    "axis; use keepdims=True or [..., None] to give them a last axis"
                )
            arguments = [a, b, c][: _arity(op)]
            if unknown := [it for it in arguments if it not in self.opened]:
                waiting += unknown
            elif (done := waiting.pop()) not in self.opened:
                self.opened[done] = self._opened(done, op, code, arguments, index)
        return self.opened[node]

    def finish(self, results: Sequence[int]) -> Formula:
        return Formula(b"".join(self.nodes), tuple(results), tuple(self.arrays[self._own :]))

    def _join_three(self, count: int, a: int, b: int = 0, c: int = 0) -> int:
        return self.add("join", a, b, c, index=count)

    def _opened(self, node: int, op: int, code: int, arguments: list[int], index: int) -> int:
        if arguments:
            a, b, c = [*(self.opened[it] for it in arguments), 0, 0][:3]
            return self._append(_WHOLE.pack(op, code, a, b, c, index, 0))
        if op != _INPUT or not self.shapes[index]:
            return node
        again = self.add_array(self.arrays[index], self.shapes[index])
        vector = self.add("vector", code=code, index=again)
        return self.add("element", vector) if self.shapes[index][-1] == 1 else vector

    def _append(self, node: bytes) -> int:
        if len(self.nodes) == MOST_NODES:
            raise UntraceableError(
                f"has more than {MOST_NODES} operations; use np.sum and its like in place of a "
                "loop, and whole rows in place of slices that are shifted"
            )
        self.nodes.append(node)
        return len(self.nodes) - 1


def _arity(op: int) -> int:
    name = list(OPS)[op - 1]
    if op <= _PARAMETER:
        return 0
    if op <= OPS["cast"] or name in ("erf", "erfc"):
        return 1
    return 3 if name == "where" else int(getattr(np, name).nin)
