"""OpenCV's arithmetic, which saturates."""

from typing import Any

import numpy as np

import hotloop as hl
from hotloop import _core
from hotloop._compat import arrays
from hotloop._ops.arithmetic import convert, weighted_sum
from hotloop.cv2._common import DEPTHS, error, shaped_for

_SCALAR_LENGTH = 4
_FIT_FLOAT32 = ("uint8", "int8", "uint16", "int16", "float16", "float32")


def add(src1: Any, src2: Any, dst: Any = None, mask: Any = None, dtype: int | None = -1) -> Any:
    """Computes `src1 + src2`.

    >>> cv2.add(np.uint8([[1, 200]]), 100)
    array([[101, 255]], dtype=uint8)
    """
    return _sum(src1, src2, 1, dst, mask, dtype)


def subtract(
    src1: Any, src2: Any, dst: Any = None, mask: Any = None, dtype: int | None = -1
) -> Any:
    """Computes `src1 - src2`.

    >>> cv2.subtract(np.uint8([[1, 200]]), 100)
    array([[  0, 100]], dtype=uint8)
    """
    return _sum(src1, src2, -1, dst, mask, dtype)


def absdiff(src1: Any, src2: Any, dst: Any = None) -> Any:
    """Computes `|src1 - src2|`. Two arrays give the dtype to which NumPy would promote them.

    >>> cv2.absdiff(np.uint8([[1, 200]]), 100)
    array([[ 99, 100]], dtype=uint8)
    """
    if dst is None and _are_alike(src1, src2):
        return _in_rows(hl.absdiff(src1, src2, saturate=True), None)
    a, b, dtype, model, dst = _operands(src1, src2, dst, None, promotes=True)
    out = arrays.native_out(dst)
    if _promoted(a, b) == dtype:
        return arrays.deliver(_in_rows(hl.absdiff(a, b, saturate=True, out=out), out), model, dst)
    exact = hl.absdiff(arrays.wide(a), arrays.wide(b))
    return arrays.deliver(convert(exact, dtype, out), model, dst)


def addWeighted(
    src1: Any,
    alpha: float,
    src2: Any,
    beta: float,
    gamma: float,
    dst: Any = None,
    dtype: int | None = -1,
) -> Any:
    """Computes `src1 * alpha + src2 * beta + gamma`.

    >>> cv2.addWeighted(np.uint8([[0, 200]]), 0.75, np.uint8([[100, 100]]), 0.25, 0)
    array([[ 25, 175]], dtype=uint8)
    """
    a, b, result_dtype, model, dst = _operands(src1, src2, dst, dtype)
    alpha, beta, gamma = map(arrays.number, (alpha, beta, gamma), ("alpha", "beta", "gamma"))
    result = weighted_sum(a, b, (alpha, beta, gamma), result_dtype, arrays.native_out(dst))
    return arrays.deliver(result, model, dst)


def _sum(src1: Any, src2: Any, sign: int, dst: Any, mask: Any, depth: int | None) -> Any:
    operation = hl.add if sign > 0 else hl.subtract
    if dst is None and mask is None and depth == -1 and _are_alike(src1, src2):
        return _in_rows(operation(src1, src2, saturate=True), None)
    a, b, dtype, model, dst = _operands(src1, src2, dst, depth)
    out = arrays.native_out(dst) if mask is None else None
    if arrays.name_of(a.dtype) == arrays.name_of(b.dtype) == dtype:
        result = _in_rows(operation(a, b, saturate=True, out=out), out)
    else:
        result = weighted_sum(a, b, (1, sign, 0), dtype, out)
    return arrays.deliver(result if mask is None else _masked(result, mask, dst), model, dst)


def _are_alike(a: Any, b: Any) -> bool:
    """Whether they are NumPy images that a native call takes as they stand."""
    return (
        type(a) is type(b) is np.ndarray
        and a.shape == b.shape
        and a.shape[2:] != (1,)
        and a.dtype == b.dtype
        and a.dtype.kind in "uif"
    )


def _in_rows(result: Any, out: Any) -> Any:
    """OpenCV draws only on arrays in C's order, while native arithmetic keeps its inputs' order."""
    return (
        np.ascontiguousarray(result) if out is None and isinstance(result, np.ndarray) else result
    )


def _masked(result: Any, mask: Any, dst: Any) -> Any:
    """The result inside the mask. Outside it, `dst` keeps its values, and a new array has 0."""
    chosen = arrays.take(mask, "mask")
    size = tuple(result.shape[:2] if result.ndim == 3 else result.shape)
    is_bytes = arrays.name_of(chosen.dtype) in ("uint8", "int8", "bool")
    if not is_bytes or tuple(chosen.shape) not in (size, (*size, 1)):
        raise error(f"mask must be uint8 of shape {size}, but is {chosen.dtype} {chosen.shape}")
    if chosen.ndim > len(size):
        chosen = arrays.editable(chosen)[..., 0]
    if (out := arrays.native_out(dst)) is None:
        result = arrays.editable(result)
        out = (
            arrays.library(result).zeros_like(result)
            if dst is None
            else convert(dst, arrays.name_of(dst.dtype))
        )
    return _core.copy_where(result, chosen, out)


def _operands(
    src1: Any, src2: Any, dst: Any, depth: int | None, promotes: bool = False
) -> tuple[Any, Any, str, Any, Any]:
    """Both inputs as arrays, the result's dtype, an array of its kind, and `dst` if that fits."""
    is_reversed = _is_scalar(src1, src2)
    given, other, name = (src2, src1, "src2") if is_reversed else (src1, src2, "src1")
    if _is_scalar(given, other):
        raise NotImplementedError("src1 and src2 are both scalars; pass an array")
    model = _image(given, name)
    dtype = arrays.name_of(model.dtype) if depth is None or depth < 0 else DEPTHS.get(depth)
    if dtype is None:
        raise error(f"dtype is {depth}; use -1, or one of this module's CV_ constants")
    second = None if _is_scalar(other, given) else _image(other, "src2")
    if promotes and second is not None:
        dtype = _promoted(model, second)
    image, dst = shaped_for(model, dst, dtype)
    if second is None:
        second = _per_channel(other, image, dtype)
    else:
        model = arrays.leader(model, second)
        if _size(second) != _size(image):
            raise error(f"src1 has shape {tuple(image.shape)} but src2 has {tuple(second.shape)}")
        if second.ndim != image.ndim:
            second = arrays.editable(second).reshape(tuple(image.shape))
    a, b = (second, image) if is_reversed else (image, second)
    return a, b, dtype, model, dst


def _promoted(a: Any, b: Any) -> str:
    """The dtype of native arithmetic on the two, which is OpenCV's too."""
    dtype = arrays.name_of(a.dtype)
    if dtype == arrays.name_of(b.dtype):
        return dtype
    return hl.explain(hl.absdiff, arrays.wide(a), arrays.wide(b)).dtype


def _size(image: Any) -> tuple[int, ...]:
    return tuple(image.shape[:2] if image.shape[2:] == (1,) else image.shape)


def _image(src: Any, name: str) -> Any:
    image = arrays.take(src, name)
    if arrays.name_of(image.dtype) == "bool" or arrays.is_complex(image.dtype):
        raise error(f"{name} is {image.dtype}, but must hold integers or real floats")
    return image


def _is_scalar(value: Any, other: Any) -> bool:
    """Whether OpenCV takes it for a scalar: a number, a tuple, or a short vector with an image."""
    if isinstance(value, int | float | tuple | np.number):
        return True
    is_short = isinstance(value, np.ndarray) and value.size <= _SCALAR_LENGTH
    return (
        is_short
        and value.ndim <= 2
        and value.size in (1, *value.shape)
        and getattr(other, "ndim", 0) >= 2
        and _size(value) != _size(other)
        and value.size < np.prod(other.shape)
    )


def _per_channel(scalar: Any, image: Any, dtype: str) -> Any:
    """The scalar as an array: in the result's dtype if that holds it, or else in floats."""
    values = np.asarray(arrays.bare(scalar, "the scalar"), float)
    channels = image.shape[2] if image.ndim == 3 else 1
    if values.size > _SCALAR_LENGTH or (values.ndim > 0 and channels > _SCALAR_LENGTH):
        raise error(f"a scalar serves up to {_SCALAR_LENGTH} channels; pass a number or an array")
    if values.ndim > 0:
        values = np.pad(values.ravel(), (0, _SCALAR_LENGTH))[:channels]
    own = arrays.name_of(image.dtype)
    with np.errstate(invalid="ignore", over="ignore"):
        if own == dtype != "bfloat16" and np.array_equal(values.astype(own), values):
            return values.astype(own)
        return values.astype("float32" if {own, dtype} <= set(_FIT_FLOAT32) else "float64")
