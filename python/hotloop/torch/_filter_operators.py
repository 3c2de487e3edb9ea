"""The operators correlate, convolve and filter_gradient."""

from collections.abc import Sequence
from typing import Any

import torch

import hotloop as hl
from hotloop import _gradients
from hotloop.torch._registry import define, define_gradient, home_of

_SETTINGS = "str mode, float cval, int[] origin, str extent, int[]? axes, str method"
_KEYWORDS = ("mode", "cval", "origin", "extent", "axes", "method", "dtype")


def keywords_of(settings: Sequence[Any]) -> dict[str, Any]:
    """An operator's settings as the native calls take them. A gradient's end before the dtype."""
    return dict(zip(_KEYWORDS, settings, strict=False))


def _native_gradient(
    operation: str,
    of: int,
    image: Any,
    weights: Any,
    upstream: Any,
    *settings: Any,
    device: str | None,
) -> Any:
    return _gradients.filter_gradient(
        operation, of, image, weights, upstream, **keywords_of(settings), device=device
    )


_needed = define_gradient("filter_gradient", f"Tensor upstream, {_SETTINGS}", _native_gradient)


def _length(extent: str, length: Any, taps: Any) -> Any:
    """Of one axis of the result. It has no branch on the sizes, which may be symbols."""
    if extent == "valid":
        return torch.sym_max(length - taps + 1, 0)
    return length + (taps - 1) * torch.sym_min(length, 1) if extent == "full" else length


def _default_dtype(dtype: Any) -> Any:
    if dtype.is_floating_point:
        return dtype
    return torch.float32 if dtype.itemsize <= 2 else torch.float64


def _define(name: str) -> Any:
    native = getattr(hl, name)

    def kernel(image: Any, weights: Any, *settings: Any, device: str | None) -> Any:
        return native(image, weights, **keywords_of(settings), device=device)

    def fake(image: Any, weights: Any, *settings: Any) -> Any:
        given = keywords_of(settings)
        axes = given["axes"] or range(image.ndim)
        if len(axes) != weights.ndim or not all(-image.ndim <= it < image.ndim for it in axes):
            raise ValueError(f"{name}: axes must name an axis of image for each axis of weights")
        shape = list(image.shape)
        for axis, taps in zip(axes, weights.shape, strict=True):
            shape[axis] = _length(given["extent"], shape[axis], taps)
        dtype = given["dtype"] or _default_dtype(image.dtype)
        return image.new_empty(shape, dtype=dtype, device=home_of(image, weights))

    def save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        image, weights, *ctx.settings, _ = inputs
        ctx.save_for_backward(image, weights)

    def backward(ctx: Any, upstream: Any) -> tuple[Any, ...]:
        return _needed(ctx, name, *ctx.saved_tensors, upstream, *ctx.settings)

    schema = f"(Tensor image, Tensor weights, {_SETTINGS}, ScalarType? dtype) -> Tensor"
    return define(name, schema, kernel, fake, backward, save)


OPERATORS = {name: _define(name) for name in ("correlate", "convolve")}
