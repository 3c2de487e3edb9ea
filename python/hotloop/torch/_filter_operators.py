"""The operators correlate, convolve and filter_gradient."""

import math
from collections.abc import Sequence
from typing import Any

import torch

import hotloop as hl
from hotloop._ops import gradients
from hotloop.torch._registry import define, define_gradient, result_device

_SETTINGS = "str mode, float cval, int[] origin, str extent, int[]? axes, str method"
_KEYWORDS = ("mode", "cval", "origin", "extent", "axes", "method", "dtype", "nan_policy", "nodata")


def keywords_of(settings: Sequence[Any]) -> dict[str, Any]:
    """An operator's settings as keywords. Those of the gradient operator end before the dtype."""
    return dict(zip(_KEYWORDS, settings, strict=False))


def _native_gradient(operation: str, of: int, *arguments: Any, device: str | None) -> Any:
    image, weights, upstream, *settings = arguments
    keywords = keywords_of(settings) | {"device": device}
    return gradients.filter_gradient(operation, of, image, weights, upstream, **keywords)


_backward = define_gradient("filter_gradient", f"Tensor upstream, {_SETTINGS}", _native_gradient)


def _length(extent: str, length: Any, taps: Any) -> Any:
    """The result's length on one axis. It does not branch on the sizes, which may be symbolic."""
    if extent == "valid":
        return torch.sym_max(length - taps + 1, 0)
    return length + (taps - 1) * torch.sym_min(length, 1) if extent == "full" else length


def _default_dtype(dtype: Any) -> Any:
    if dtype.is_floating_point:
        return dtype
    return torch.float32 if dtype.itemsize <= 2 else torch.float64


def _gradients_with_missing(ctx: Any, name: str, upstream: Any) -> tuple[Any, ...]:
    """A missing pixel has no gradient, and a missing output passes none back."""
    image, weights = ctx.saved_tensors
    mode, cval, *rest = ctx.settings
    real = torch.promote_types(torch.promote_types(image.dtype, upstream.dtype), torch.float32)
    is_missing = image.isnan() if ctx.nodata is None else image.isnan() | (image == ctx.nodata)
    has_border = not (math.isnan(cval) or cval == ctx.nodata)
    values = image.to(real).masked_fill(is_missing, 0)
    upstream = upstream.to(real)

    def filtered(pixels: Any, taps: Any, border: float) -> Any:
        return OPERATORS[name](pixels, taps, mode, border, *rest, None)

    def of_weights(pixels: Any, outputs: Any, border: float) -> Any:
        gradient = torch.ops.hotloop.filter_gradient
        return gradient(name, 1, pixels, weights, outputs, mode, border, *rest)

    cval = cval if has_border else 0.0
    by_rescaling = 0
    if ctx.nan_policy == "omit":
        # The result is total * mean, where mean is filtered(values) / filtered(valid).
        valid = (~is_missing).to(real)
        coverage = filtered(valid, weights, float(has_border))
        inverse = torch.where(coverage == 0, 0, 1 / coverage)
        given = upstream
        upstream = torch.where(coverage == 0, 0, given * weights.sum() * inverse)
        if ctx.needs_input_grad[1]:
            mean = filtered(values, weights, cval) * inverse
            by_total = torch.where(coverage == 0, 0, given * mean).sum().to(weights.device)
            by_rescaling = by_total - of_weights(valid, upstream * mean, float(has_border))
    else:
        reached = filtered(is_missing.to(real), weights != 0, float(not has_border))
        upstream = upstream.masked_fill(reached > 0, 0)
    arguments = (values, weights, upstream, mode, cval, *rest)
    for_image, for_weights, *none = _backward(ctx, name, *arguments)
    return (
        None if for_image is None else for_image.masked_fill(is_missing, 0).to(image.dtype),
        None if for_weights is None else (for_weights + by_rescaling).to(weights.dtype),
        *none,
    )


def _define(name: str) -> Any:
    native = getattr(hl, name)

    def kernel(image: Any, weights: Any, *settings: Any, device: str | None) -> Any:
        return native(image, weights, **keywords_of(settings), device=device)

    def fake(image: Any, weights: Any, *settings: Any) -> Any:
        given = keywords_of(settings)
        axes = given["axes"] or range(image.ndim)
        if len(axes) > weights.ndim or not all(-image.ndim <= it < image.ndim for it in axes):
            raise ValueError(f"{name}: axes must name an axis of image for each axis of a filter")
        axes = [it % image.ndim - image.ndim for it in axes]
        shape = [1] * (weights.ndim - image.ndim) + list(image.shape)
        others = [it for it in range(-len(shape), 0) if it not in axes]
        # The weights' leading axes line up with the last of the others.
        for axis, count in zip(others[::-1], weights.shape[: -len(axes)][::-1], strict=False):
            shape[axis] = torch.broadcast_shapes([shape[axis]], [count])[0]
        for axis, taps in zip(axes, weights.shape[-len(axes) :], strict=True):
            shape[axis] = _length(given["extent"], shape[axis], taps)
        dtype = given["dtype"] or _default_dtype(image.dtype)
        return image.new_empty(shape, dtype=dtype, device=result_device(image, weights))

    def save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        image, weights, *ctx.settings, _, ctx.nan_policy, ctx.nodata = inputs
        ctx.save_for_backward(image, weights)

    def backward(ctx: Any, upstream: Any) -> tuple[Any, ...]:
        if ctx.nan_policy == "omit" or ctx.nodata is not None:
            return _gradients_with_missing(ctx, name, upstream)
        return _backward(ctx, name, *ctx.saved_tensors, upstream, *ctx.settings)

    missing = 'str nan_policy="propagate", float? nodata=None'
    schema = f"(Tensor image, Tensor weights, {_SETTINGS}, ScalarType? dtype, {missing}) -> Tensor"
    return define(name, schema, kernel, fake, backward, save)


OPERATORS = {name: _define(name) for name in ("correlate", "convolve")}
