"""The values of a trace: their shapes, and how they broadcast, convert and rearrange.

A value is a node, which is a scalar or a vector. Rows, windows and a pixel's channels are vectors.
Indexing or reshaping one adds no nodes, and only notes which of the vector's cells it has.
"""

import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from hotloop._formulas.graph import BOOL, DTYPES, FLOAT64, DType, Graph, Shape, UntraceableError
from hotloop._runtime import dtypes

NUMBERS = (int, float, bool)
# A smaller array is copied when it is captured, so the function may go on to change it.
_MOST_COPIED = 4096
_MOST_CHANNELS = 1024


class Form(NamedTuple):
    outer: Shape = ()  # the axes that a map runs along
    inner: Shape = ()  # and those of the vector, if it is one
    cells: tuple[int, ...] | None = None  # of the node's vector, unless it has them all in order
    length: int = 0  # of that vector

    @staticmethod
    def whole(inner: Shape, outer: Shape = ()) -> "Form":
        return Form(outer, inner, None, math.prod(inner) if inner else 0)

    def cell_at(self, key: Any) -> int | None:
        """The cell of one element, if the key is an integer in range for each inner axis."""
        indices = key if type(key) is tuple else (key,)
        if len(indices) != len(self.inner) or not indices:
            return None
        place = 0
        for index, length in zip(indices, self.inner, strict=True):
            if type(index) is not int or not -length <= index < length:
                return None
            place = place * length + index % length
        return place if self.cells is None else self.cells[place]

    def numbers(self) -> NDArray[np.intp]:
        """Which cell each element is."""
        cells = (
            np.arange(math.prod(self.inner))
            if self.cells is None
            else np.array(self.cells, np.intp)
        )
        return cells.reshape(self.inner)


SCALAR = Form()


class Value:
    __slots__ = ("__weakref__", "aliases", "dtype", "form", "graph", "is_truth", "node")

    def __init__(self, graph: Graph, node: int, dtype: DType, form: Form = SCALAR) -> None:
        self.graph, self.node, self.dtype, self.form = graph, node, dtype, form
        self.is_truth = False  # it is an array of bools, which is read as floats
        self.aliases: weakref.WeakSet[Value] | None = None  # that would share its memory

    @property
    def shape(self) -> Shape:
        return self.form.outer + self.form.inner

    def made(self, node: int, dtype: DType | None = None, form: Form | None = None) -> Self:
        """Another value of the same trace, by default with this one's dtype and form."""
        return type(self)(
            self.graph,
            node,
            self.dtype if dtype is None else dtype,
            self.form if form is None else form,
        )

    def cast(self, dtype: DType) -> Self:
        if dtype == self.dtype:
            return self
        return self.made(self.graph.add("cast", self.node, code=dtypes.code_of_numpy(dtype)), dtype)

    def operand(self, other: Any, dtype: DType | None = None) -> Self:
        """Any operand as a value of this trace. A Python number needs `dtype`."""
        if isinstance(other, type(self)):
            if other.graph is not self.graph:
                raise UntraceableError("uses a value from an earlier call; capture arrays instead")
            return other if dtype is None else other.cast(dtype)
        if type(other) in NUMBERS or isinstance(other, np.generic):
            if isinstance(other, np.generic) and dtype is not None and other.dtype != dtype:
                other = other.astype(dtype)
            dtype = self.usable(np.result_type(other)) if dtype is None else dtype
            return self.made(self.graph.number(other, dtype), dtype, SCALAR)
        return self.operand(self._captured(other), dtype)

    def usable(self, dtype: DType, is_asked_for: bool = False) -> DType:
        """The dtype that stands for NumPy's. A metric has only bools and its one float."""
        real = self.graph.real
        if dtype.kind not in "biuf" or dtype.itemsize > 8:
            raise UntraceableError(f"uses the dtype {dtype}; use bools, integers and floats")
        if real is None or dtype == BOOL:
            return dtype
        return real if self.graph.is_metric or (dtype.kind == "f" and not is_asked_for) else dtype

    def _captured(self, array: Any) -> Any:
        graph = self.graph
        if isinstance(array, list | tuple):
            if _holds_value(array):
                return joined(np.stack, [self.operand(it) for it in array])
            array = np.asarray(array)
        key: Any = id(array)
        if type(array) is np.ndarray and array.size <= _MOST_COPIED:
            if array.ndim == 0:
                return array[()]
            array, key = array.copy(), (array.shape, array.dtype, array.tobytes())
        shape, code = graph.describe(array, graph.operation, "an array that the formula uses")
        dtype = self.usable(
            FLOAT64 if graph.real is not None and DTYPES[code] != BOOL else DTYPES[code]
        )
        is_vector = graph.real is not None and bool(shape)
        if key not in graph.captured:
            number = graph.add_array(array, shape)
            op = "vector" if is_vector else "input"
            graph.captured[key] = graph.add(op, code=dtypes.code_of_numpy(dtype), index=number)
        return self.made(
            graph.captured[key], dtype, Form.whole(shape) if is_vector else Form(shape)
        )

    def with_channels(self) -> Self:
        """For a map: the same value, with its last axis as a vector."""
        outer = self.form.outer
        if self.form.inner or not outer:
            return self
        if outer[-1] > _MOST_CHANNELS:
            raise UntraceableError(
                f"indexes or reduces an axis of {outer[-1]}, but takes up to {_MOST_CHANNELS} "
                "channels; slice the arrays before the call, or use hotloop.stencil"
            )
        node = self.graph.along_last_axis(self.node)
        node = self.graph.join([node]) if outer[-1] == 1 else node
        return self.made(node, form=Form.whole(outer[-1:], outer[:-1]))

    def picked(self, cells: Any) -> Self:
        """The elements of its node that have these numbers, in their shape."""
        outer, _, _, length = self.form
        if np.ndim(cells) == 0:
            return self.made(
                self.graph.add("element", self.node, index=int(cells)), form=Form(outer)
            )
        if cells.size == length and np.array_equal(cells.ravel(), np.arange(length)):
            return self.made(self.node, form=Form(outer, cells.shape, None, length))
        return self.made(
            self.node, form=Form(outer, cells.shape, tuple(cells.ravel().tolist()), length)
        )

    def dense_node(self, inner: Shape | None = None) -> int:
        """A vector of just its elements, once they are broadcast to `inner`."""
        form, graph = self.form, self.graph
        if not form.inner or (form.cells is None and inner in (None, form.inner)):
            return self.node
        cells = np.broadcast_to(form.numbers(), inner or form.inner).ravel().tolist()
        elements = {
            cell: graph.add("element", self.node, index=cell) for cell in dict.fromkeys(cells)
        }
        return graph.join([elements[cell] for cell in cells])


V = TypeVar("V", bound=Value)


def _holds_value(items: Sequence[Any]) -> bool:
    return any(
        isinstance(it, Value) or (isinstance(it, list | tuple) and _holds_value(it)) for it in items
    )


def elementwise(op: str, operands: Sequence[V], dtype: DType) -> V:
    first = operands[0]
    forms = {it.form for it in operands}
    forms.discard(SCALAR)
    if len(forms) <= 1:
        node = first.graph.add(op, *[it.node for it in operands])
        return first.made(node, dtype, forms.pop() if forms else SCALAR)
    if any(it.inner for it in forms):
        operands = [it.with_channels() for it in operands]
    np.broadcast_shapes(*(it.shape for it in operands))  # for its error
    outer = np.broadcast_shapes(*(it.form.outer for it in operands))
    inner = np.broadcast_shapes(*(it.form.inner for it in operands))
    nodes, form = _aligned(operands, inner)
    node = first.graph.add(op, *nodes)
    node = first.graph.join([node]) if inner and math.prod(inner) == 1 else node
    return first.made(node, dtype, form._replace(outer=outer))


def _aligned(operands: Sequence[Value], inner: Shape) -> tuple[list[int], Form]:
    """Nodes whose vectors agree, and the form of those. One element becomes a scalar."""
    operands = [
        it.picked(it.form.numbers().item())
        if it.form.inner and math.prod(it.form.inner) == 1
        else it
        for it in operands
    ]
    layouts = {it.form[1:] for it in operands if it.form.inner}
    if len(layouts) == 1 and (form := Form((), *layouts.pop())).inner == inner:
        return [it.node for it in operands], form
    return [it.dense_node(inner) for it in operands], Form.whole(inner)


def joined(arrange: Callable[[list[Any]], Any], parts: Sequence[V]) -> V:
    """Applies a function that only moves the elements of some arrays about, as np.stack does."""
    first = parts[0]
    dtype = first.usable(np.result_type(*(it.dtype for it in parts)), True)
    numbers, length = [], 0
    for part in parts:
        size = math.prod(part.form.inner)
        numbers.append(np.arange(length, length + size).reshape(part.form.inner))
        length += size
    node = first.graph.join([it.cast(dtype).dense_node() for it in parts])
    outer = np.broadcast_shapes(*(it.form.outer for it in parts))
    return first.made(node, dtype, Form.whole((length,), outer)).picked(arrange(numbers))


def on_last_axis(value: V, axis: Any, name: str, is_new: bool = False) -> tuple[V, Any]:
    """The value, and the axis among its inner ones. In a map, that must be the last."""
    if value.graph.real is not None:
        return value, axis
    ndim = len(value.shape) + is_new
    is_last = axis in (-1, ndim - 1, (-1,), (ndim - 1,)) or (axis is None and ndim <= 1)
    if not is_last or (is_new and value.form.inner):
        raise UntraceableError(
            f"uses {name} on another axis than the last, but map computes each pixel by itself; "
            "give axis=-1, or compute that before the call"
        )
    return (value, -1) if is_new else (value.with_channels(), -1 if value.shape else None)
