"""Reads arguments as scipy.ndimage does, with its types of error."""

import operator
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.exceptions import AxisError

from hotloop._compat import arrays
from hotloop._ops.filters import MODES

Axes = int | Iterable[int] | None
Integers = int | Sequence[int]
Modes = str | Sequence[str]
_FLOATS = ("float32", "float64", "complex64", "complex128")


def per_axis(value: Any, count: int, name: str) -> list[Any]:
    if isinstance(value, str) or not np.iterable(value):
        return [value] * count
    values = list(value)
    if len(values) != count:
        raise RuntimeError(f"{name} has {len(values)} values, but {count} axes are filtered")
    return values


def mode(value: Any) -> str:
    if not isinstance(value, str) or value not in MODES:
        raise RuntimeError(f"mode is {value!r}; use one of {', '.join(MODES)}")
    return MODES[value]


def axis(value: Any, ndim: int) -> int:
    index = operator.index(value)
    if not -ndim <= index < ndim:
        raise AxisError(index, ndim)
    return index % ndim


def axes(value: Any, ndim: int) -> list[int]:
    if value is None:
        return list(range(ndim))
    if not (np.isscalar(value) or np.iterable(value)):
        raise ValueError(f"axes must be None, an integer or integers, but is {value!r}")
    items: Any = [value] if np.isscalar(value) else value
    indices = [axis(item, ndim) for item in items]
    if len(set(indices)) < len(indices):
        raise ValueError(f"axes names an axis twice: {indices}")
    return indices


def in_rising_order(
    indices: Sequence[int], origins: Sequence[Any], ndim: int
) -> tuple[tuple[int, ...], tuple[Any, ...]]:
    """SciPy lays weights or a footprint along the axes in rising order, whatever order they have.

    The origins go with the axes, unless those are all of them.
    """
    if len(indices) < ndim:
        origins = [it for _, it in sorted(zip(indices, origins, strict=True))]
    return tuple(sorted(indices)), tuple(origins)


def origin(value: Any, taps: int) -> int:
    shift = operator.index(value)
    if not 0 <= taps // 2 + shift < taps:
        raise ValueError(f"origin is {shift}, which lies outside the {taps} weights")
    return shift


def output(value: Any, image: Any, complex_weights: bool = False) -> tuple[str, Any]:
    """The result's dtype, and the array for it if the caller gave one."""
    source = _supported(image.dtype, "input")
    is_complex = complex_weights or arrays.is_complex(source)
    if value is None:
        return np.promote_types(source, "complex64").name if is_complex else source, None
    out = None
    if isinstance(value, str):
        value = np.dtype(value)
    elif isinstance(value, type | np.dtype) or str(type(value)) == "<class 'torch.dtype'>":
        value = np.dtype(value) if isinstance(value, type) else value
        if is_complex and not arrays.is_complex(value):
            warnings.warn("promoting specified output dtype to complex", stacklevel=6)
            value = np.promote_types(arrays.name_of(value), "complex64")
    else:
        out = arrays.take(value, "output")
        value = out.dtype
        if tuple(out.shape) != tuple(image.shape):
            raise RuntimeError(f"output has shape {out.shape}, but input has {image.shape}")
    if arrays.is_complex(value) != is_complex:
        raise RuntimeError(f"output must be {'complex' if is_complex else 'real'}, but is {value}")
    return _supported(value, "output"), out


def _supported(dtype: Any, name: str) -> str:
    if not (arrays.is_integer(dtype) or arrays.name_of(dtype) in _FLOATS):
        raise RuntimeError(f"{name} has the dtype {dtype}, which scipy.ndimage does not filter")
    return arrays.name_of(dtype)
