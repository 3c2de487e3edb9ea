"""Takes masks, units and labels off the arrays that carry them.

`numpy.asarray` would drop all three in silence. Classes are known by their package and name, so no
library is imported.
"""

import functools
import itertools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hotloop._runtime import frames, tracing
from hotloop._runtime.meaning import Axis, Meaning, check_agreement, common_meaning

_MOST_AXES = 64  # NumPy's limit
_PLAIN = (np.ndarray, bool, int, float, complex, str, bytes, type(None))
_SPARSE_MODULES = ("scipy.sparse.", "cupyx.scipy.sparse.", "jax.experimental.sparse.", "sparse.")


class Unwrapped(NamedTuple):
    data: Any  # an array of any library, or what NumPy can make one of
    mask: NDArray[np.bool_] | None = None  # of the data's shape; None unless a cell is masked
    meaning: Meaning | None = None  # None unless it has a unit or labels

    def unmasked(self) -> Any:
        """The data, unless a cell is masked."""
        if self.mask is not None:
            raise ValueError(
                "it has masked cells; fill them first, as with .filled(np.nan), or for a filter's "
                'image pass nan_policy="omit"'
            )
        return self.data

    def as_masked_array(self) -> Any:
        """The data, as NumPy's masked array if a cell is masked."""
        return self.data if self.mask is None else np.ma.MaskedArray(self.data, self.mask)


class _Described(np.ndarray[Any, Any]):
    """An array that has lost its mask, but whose unit and labels a call has yet to check."""

    meaning: Meaning | None = None


def unwrap(source: Any, compares_items: bool = True) -> Unwrapped:
    """Reads all of `source`, and copies only what is not one array yet.

    With `compares_items`, the items of a list must agree in their units and labels.
    """
    if isinstance(source, list | tuple):
        return _read_sequence(source, compares_items)
    found = unwrap_lazily(source)
    kind: type = type(found.data)
    if hasattr(kind, "__dask_graph__"):
        return _wrapped(unwrap(found.data.compute()), found.mask, found.meaning)
    if _is_array_like(kind):  # which may give a masked array, as netCDF's do
        return _wrapped(unwrap(np.asanyarray(found.data)), found.mask, found.meaning)
    return found


def unwrap_lazily(source: Any) -> Unwrapped:
    """Leaves stored values, such as Dask's and Zarr's, unread, and with them any mask of theirs."""
    kind: type = type(source)
    return _reader_for(kind)(source)


def unwrap_number(source: Any) -> Any:
    """A setting, which may have no mask, unit or derivative."""
    found = unwrap(source)
    if found.mask is not None:
        raise ValueError("it is masked; pass a plain number")
    if found.meaning is not None and found.meaning.unit is not None:
        raise TypeError(f"it has the unit '{found.meaning.unit}'; pass a plain number")
    tracing.check_if_tensor(found.data)
    return found.data


def check_together(operation: str, arguments: Mapping[str, Any]) -> None:
    """For a caller that converts its arguments one by one before a native call sees them."""
    meanings = {}
    for name, argument in arguments.items():
        try:
            meanings[name] = unwrap_lazily(argument).meaning
        except (TypeError, ValueError) as error:
            raise refusal(error, operation, name) from error
    if any(meanings.values()):
        check_agreement(operation, meanings)


def refusal(error: Exception, operation: str, name: str) -> Exception:
    """`error`, which says what is wrong with an argument, with the call's and argument's names."""
    raised = ValueError if isinstance(error, ValueError) else TypeError
    return raised(f"{operation}: cannot use {name}: {error}")


def split_mask(source: Any) -> tuple[Any, NDArray[np.bool_] | None]:
    """The values of any argument, and where they are masked, or None if nowhere.

    The mask has the values' shape, and may be a read-only view. Both share `source`'s memory if it
    is one array. The values keep their unit and labels for the call that they are passed to.
    """
    if type(source) is np.ndarray:
        return source, None
    found = unwrap(source)
    if found.meaning is None or not isinstance(found.data, np.ndarray):
        return found.data, found.mask
    described = found.data.view(_Described)
    described.meaning = found.meaning
    return described, found.mask


def _wrapped(inner: Unwrapped, mask: Any = None, meaning: Meaning | None = None) -> Unwrapped:
    """`inner`, with what a wrapper round it adds."""
    if mask is not None and np.any(mask):
        mask = np.broadcast_to(np.asarray(mask, bool), np.shape(inner.data))
        inner = inner._replace(mask=mask if inner.mask is None else mask | inner.mask)
    if meaning is None or (meaning.unit is None and not meaning.axes):
        return inner
    own = inner.meaning or Meaning()
    unit = meaning.unit if own.unit is None else own.unit
    return inner._replace(meaning=Meaning(unit, meaning.axes or own.axes))


def _unit_of(source: Any) -> Meaning:
    """astropy calls it `unit`; pint, unyt, quantities and netCDF call it `units`."""
    unit = getattr(source, "unit", None)
    return Meaning.of_unit(getattr(source, "units", None) if unit is None else unit)


def _read_other(source: Any) -> Unwrapped:
    data = source.view(np.ndarray) if isinstance(source, np.ndarray) else source
    return _wrapped(Unwrapped(data), meaning=_unit_of(source))


def _read_numpy_masked(source: Any) -> Unwrapped:
    # A record's mask has fields too. Its dtype is refused later.
    mask = None if source.dtype.names else np.ma.getmask(source)
    return _wrapped(unwrap_lazily(np.ma.getdata(source)), mask, _unit_of(source))


def _read_astropy_masked(source: Any) -> Unwrapped:
    return _wrapped(unwrap_lazily(source.unmasked), source.mask)


def _read_nddata(source: Any) -> Unwrapped:
    return _wrapped(unwrap_lazily(source.data), source.mask, _unit_of(source))


def _read_masked_tensor(source: Any) -> Unwrapped:
    # PyTorch's mask is true where a cell is valid.
    return _wrapped(Unwrapped(source.get_data()), ~source.get_mask().to_dense().numpy(force=True))


def _read_pint(source: Any) -> Unwrapped:
    return _wrapped(unwrap_lazily(source.magnitude), meaning=_unit_of(source))


def _read_frame(source: Any) -> Unwrapped:
    axes = Axis(labels=source.index), Axis(labels=source.columns)
    return Unwrapped(frames.values_of_frame(source), meaning=Meaning(axes=axes))


def _read_series(source: Any) -> Unwrapped:
    axes = (Axis(labels=source.index),)
    return Unwrapped(frames.values_of_series(source), meaning=Meaning(axes=axes))


def _read_table(source: Any) -> Unwrapped:
    """Of Arrow or Polars, which have no row labels."""
    names = source.column_names if hasattr(source, "column_names") else source.columns
    return Unwrapped(np.asarray(source), meaning=Meaning(axes=(Axis(), Axis(labels=names))))


def _read_xarray(source: Any) -> Unwrapped:
    indexes = getattr(source, "indexes", {})  # a Variable has none
    axes = tuple(Axis(name, indexes.get(name)) for name in source.dims)
    unit = Meaning.of_unit(source.attrs.get("units")).unit
    return _wrapped(unwrap_lazily(source.data), meaning=Meaning(unit, axes))


def _read_dask(source: Any) -> Unwrapped:
    # An empty block shows a sparse format or a unit.
    return Unwrapped(source, meaning=unwrap_lazily(source._meta).meaning)


def _refuse_sparse(source: Any) -> Unwrapped:
    dense = "toarray" if hasattr(source, "toarray") else "todense"
    raise TypeError(
        f"it is a sparse matrix ({type(source).__name__}), and hotloop takes dense arrays; pass "
        f"its .{dense}()"
    )


def _read_sequence(source: Any, compares_items: bool = True) -> Unwrapped:
    if _holds_only_plain(source):
        return Unwrapped(source)
    items = [unwrap(item, compares_items) for item in source]
    for item in items:
        tracing.check_if_tensor(item.data)
    meaning = common_meaning([item.meaning for item in items]) if compares_items else None
    data = np.asarray([item.data for item in items])
    if all(item.mask is None for item in items):
        return Unwrapped(data, meaning=meaning)
    valid = np.zeros(data.shape[1:], bool)
    return Unwrapped(
        data, np.array([valid if it.mask is None else it.mask for it in items]), meaning
    )


def _holds_only_plain(source: Any) -> bool:
    """Goes a level at a time, so that no Python code runs for each number."""
    first, depth = source, 0
    while isinstance(first, list | tuple) and first:
        first, depth = first[0], depth + 1
        if depth > _MOST_AXES:
            raise ValueError(f"it is nested more than {_MOST_AXES} deep")
    level = source
    for remaining in reversed(range(depth + 1)):
        readers = set(map(_reader_for, set(map(type, level))))
        if not readers <= {Unwrapped, _read_sequence}:
            return False
        if _read_sequence not in readers:
            return True
        if remaining == 0 and isinstance(first, np.ndarray):
            return False  # lists beside an array, which have more levels than it shows
        if len(readers) > 1:
            level = [item for item in level if isinstance(item, list | tuple)]
        level = list(itertools.chain.from_iterable(level))
    return True  # it is ragged, which NumPy refuses


_READERS: dict[tuple[str, str], Callable[[Any], Unwrapped]] = {
    ("astropy", "Masked"): _read_astropy_masked,
    ("astropy", "NDData"): _read_nddata,
    ("builtins", "list"): _read_sequence,
    ("builtins", "tuple"): _read_sequence,
    ("collections", "UserList"): lambda it: _read_sequence(list(it)),
    ("collections", "deque"): lambda it: _read_sequence(list(it)),
    ("dask", "Array"): _read_dask,
    ("hotloop", "_Described"): lambda it: Unwrapped(it.view(np.ndarray), meaning=it.meaning),
    ("jax", "Tracer"): tracing.refuse_jax_tracer,
    ("numpy", "MaskedArray"): _read_numpy_masked,
    ("numpy", "generic"): Unwrapped,
    ("pandas", "DataFrame"): _read_frame,
    ("pandas", "Series"): _read_series,
    ("pint", "PlainQuantity"): _read_pint,
    ("polars", "DataFrame"): _read_table,
    ("pyarrow", "_Tabular"): _read_table,
    ("torch", "MaskedTensor"): _read_masked_tensor,
    ("torch", "Proxy"): tracing.refuse_fx_proxy,
    ("xarray", "DataArray"): _read_xarray,
    ("xarray", "Variable"): _read_xarray,
}


@functools.lru_cache(maxsize=256)
def _reader_for(kind: type) -> Callable[[Any], Unwrapped]:
    if kind in _PLAIN or (kind.__module__, kind.__name__) == ("cupy", "ndarray"):
        return Unwrapped
    for base in kind.__mro__:
        module = f"{base.__module__}."
        if module.startswith(_SPARSE_MODULES):
            return _refuse_sparse
        if reader := _READERS.get((module.partition(".")[0], base.__name__)):
            return reader
    return _read_other


@functools.lru_cache(maxsize=256)
def _is_array_like(kind: type) -> bool:
    """Whether only NumPy's own protocols can read it."""
    is_known = issubclass(kind, np.ndarray | np.generic) or any(
        hasattr(kind, protocol) for protocol in ("__dlpack__", "__cuda_array_interface__")
    )
    return hasattr(kind, "__array__") and not is_known
