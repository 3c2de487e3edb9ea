"""What a traced function gets in place of an array: a value with NumPy's operators and methods."""

import math
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, Self

import numpy as np

from hotloop._formulas import functions, reductions, ufuncs
from hotloop._formulas.graph import BOOL, UntraceableError
from hotloop._formulas.values import Value, joined

_OPERATORS: dict[str, np.ufunc] = {"add": np.add, "sub": np.subtract, "mul": np.multiply}
_OPERATORS |= {"truediv": np.divide, "floordiv": np.floor_divide, "mod": np.remainder}
_OPERATORS |= {"pow": np.power, "lshift": np.left_shift, "rshift": np.right_shift}
_OPERATORS |= {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
_OF_ONE_SIDE: dict[str, np.ufunc] = {"eq": np.equal, "ne": np.not_equal}
_OF_ONE_SIDE |= {"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal}
_OF_ONE_SIDE |= {"neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert}
_METHODS = "sum prod mean var std max min any all dot clip round ravel squeeze diagonal take"
_REDUCTIONS: dict[Any, Any] = {np.add: np.sum, np.multiply: np.prod, np.maximum: np.max}
_REDUCTIONS |= {np.minimum: np.min, np.logical_or: np.any, np.logical_and: np.all}


class _MissingAttributeError(UntraceableError, AttributeError):
    """So that `hasattr` works."""


def _refusing(cause: str) -> Callable[..., NoReturn]:
    def refuse(*_args: Any, **_kwargs: Any) -> NoReturn:
        raise UntraceableError(cause)

    return refuse


class Symbol(Value):
    __slots__ = ()
    __array_priority__ = 10_000  # so that the arrays of other libraries leave operators to it

    __bool__ = _refusing(
        "branches on its data, with `if`, `and`, `or`, or Python's own max or min; use "
        "np.where(condition, a, b), & and |, and np.maximum or np.minimum"
    )
    __float__ = __int__ = __complex__ = __trunc__ = __floor__ = __ceil__ = item = _refusing(
        "makes a Python number of its data, as float() and the math module do; leave float() out, "
        "and use NumPy's functions, such as np.sqrt"
    )
    __index__ = _refusing("uses its data as an index or a count; choose with np.where")
    __array__ = _refusing(
        "makes an array of its data, as np.asarray and other libraries' functions do; use NumPy's "
        "own functions, np.stack to gather values, and .astype to convert them"
    )

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def T(self) -> Any:
        return np.transpose(self)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        return f"Symbol(shape={self.shape}, dtype={self.dtype})"

    def __getattr__(self, name: str) -> NoReturn:
        raise _MissingAttributeError(
            f"uses .{name}, which hotloop lacks; use NumPy's ufuncs and sums"
        )

    def __round__(self, decimals: int = 0) -> Any:
        return np.round(self, decimals)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return np.floor_divide(self, other), np.remainder(self, other)

    def __matmul__(self, other: Any) -> Any:
        return reductions.dot(self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return reductions.dot(other, self)

    def copy(self) -> Self:
        return self.made(self.node)

    def flatten(self) -> Any:
        return np.ravel(self).copy()

    def reshape(self, *shape: Any) -> Any:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape)

    def astype(self, dtype: Any, *, copy: bool = True) -> Any:
        wanted = np.dtype(dtype)
        if self.graph.is_metric and wanted.kind in "iu" and self.dtype != BOOL:
            return np.trunc(self)
        return self.cast(self.usable(wanted, True)).copy()

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "__call__" and not options and ufunc.signature is None:
            return ufuncs.apply(ufunc, self, inputs)
        if method == "reduce" and ufunc in _REDUCTIONS:
            return functions.call(_REDUCTIONS[ufunc], inputs, {"axis": 0} | options)
        if method != "__call__" or set(options) - {"out", "where", "dtype", "axis"}:
            raise UntraceableError(
                f"uses np.{ufunc.__name__} with a method or an option that hotloop lacks; "
                "call it plainly"
            )
        if ufunc.signature is not None:
            is_vectors = ufunc.__name__ == "vecdot"
            return (reductions.sum_of_products if is_vectors else reductions.dot)(
                *inputs, **options
            )
        if (dtype := options.get("dtype")) is not None:
            inputs = tuple(self.operand(it).astype(dtype) for it in inputs)
        result = ufuncs.apply(ufunc, self, inputs)
        if "out" not in options and "where" not in options:
            return result
        (out,) = options.get("out", [None])
        if not isinstance(out, Symbol):
            raise UntraceableError(
                "has no `out` of its own for a ufunc; use np.where, or np.zeros_like"
            )
        return out.become(np.where(options.get("where", True), result, out))

    def __array_function__(self, function: Any, _types: Any, args: Any, kwargs: Any) -> Any:
        return functions.call(function, args, kwargs)

    def __getitem__(self, key: Any) -> Any:
        if self.graph.real is not None and (cell := self.form.cell_at(key)) is not None:
            node = self.graph.add("element", self.node, 0, 0, 0, cell)
            return self.view_of(type(self)(self.graph, node, self.dtype))
        whole, own_key = self._indexed(key)
        form = whole.form
        cells = form.numbers()[own_key]
        return self.view_of((whole if form.inner else joined(np.stack, [whole])).picked(cells))

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(key, Symbol) and key.dtype == BOOL and np.ndim(value) == 0:
            self.become(np.where(key, self.operand(value, self.dtype), self))
            return
        whole, own_key = self._indexed(key)
        given = self.operand(value, self.dtype).copy()
        del value  # which may be a view
        if np.ndim(whole.form.numbers()[own_key]) > 0:
            given = given.with_channels()

        def assigned(parts: list[Any]) -> Any:
            parts[0][own_key] = parts[1]
            return parts[0]

        self.become(joined(assigned, [whole, given]))

    def _indexed(self, key: Any) -> tuple[Self, tuple[Any, ...]]:
        """The value whose inner axes the key indexes, and that part of the key."""
        parts = key if type(key) is tuple else (key,)
        if any(isinstance(it, Symbol) for it in parts):
            raise UntraceableError(
                "indexes with its data; use np.where(mask, values, 0), or "
                "np.sum(values, where=mask)"
            )
        if self.graph.real is not None:
            return self, parts
        *leading, last = parts or (...,)
        is_whole = [it is ... or (isinstance(it, slice) and it == slice(None)) for it in leading]
        is_new = last is None
        reaches = any(it is ... for it in leading) or len(leading) == self.ndim - (not is_new)
        if not (all(is_whole) and reaches) or (is_new and self.form.inner) or np.ndim(last) > 1:
            raise UntraceableError(
                "indexes another axis than the last, but map computes each pixel by itself; take a "
                "channel as a[..., 0], or use hotloop.stencil for a pixel's neighbours"
            )
        return (self if is_new else self.with_channels()), (last,)

    def view_of(self, part: Self) -> Self:
        """Notes that in NumPy the part would share this one's memory."""
        if part.form.inner or self.graph.real is None:
            if self.aliases is None:
                self.aliases = weakref.WeakSet([self])
            part.aliases = self.aliases
            self.aliases.add(part)
        part.is_truth = self.is_truth
        return part

    def become(self, result: Any) -> Any:
        """Changes in place as an array does. A scalar of a row or a window is replaced instead."""
        if self.graph.real is not None and not self.shape:
            return result
        if self.aliases is not None and len(self.aliases) > 1:
            raise UntraceableError(
                "changes an array in place while a view of it is in use; write a = a + b, or use "
                ".copy()"
            )
        if result.shape != self.shape or not np.can_cast(result.dtype, self.dtype, "same_kind"):
            raise UntraceableError(
                f"puts {result.dtype} of shape {result.shape} into {self.dtype} of shape "
                f"{self.shape}, which NumPy refuses too; write a = a + b"
            )
        self.node, self.form, self.is_truth = result.cast(self.dtype).node, result.form, False
        return self


def _define_operators() -> None:
    def forward(ufunc: np.ufunc) -> Any:
        return lambda *operands: ufuncs.apply(ufunc, operands[0], operands)

    def reflected(ufunc: np.ufunc) -> Any:
        return lambda self, other: ufuncs.apply(ufunc, self, (other, self))

    def in_place(ufunc: np.ufunc) -> Any:
        return lambda self, other: self.become(ufuncs.apply(ufunc, self, (self, other)))

    def method(function: Any) -> Any:
        return lambda *args, **kwargs: functions.call(function, args, kwargs)

    for name, ufunc in (_OPERATORS | _OF_ONE_SIDE).items():
        setattr(Symbol, f"__{name}__", forward(ufunc))
    for name, ufunc in _OPERATORS.items():
        setattr(Symbol, f"__r{name}__", reflected(ufunc))
        setattr(Symbol, f"__i{name}__", in_place(ufunc))
    for name in _METHODS.split():
        setattr(Symbol, name, method(getattr(np, name)))


_define_operators()
