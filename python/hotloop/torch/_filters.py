"""The differentiable linear filters."""

from collections.abc import Sequence
from typing import Any

import torch

import hotloop as hl
from hotloop._autodiff import learned_gaussian
from hotloop._ops.filters import masked_as_nan
from hotloop._runtime import tracing
from hotloop.torch import _arguments as read
from hotloop.torch._operators import OPERATORS
from hotloop.torch._registry import TORCH

_KEYWORDS = ("mode", "cval", "origin", "extent", "axes", "method", "dtype", "nan_policy", "nodata")


def correlate(
    image: Any,
    weights: Any,
    *,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int | Sequence[int] = 0,
    extent: str = "same",
    axes: int | Sequence[int] | None = None,
    method: str = "auto",
    nan_policy: str = "propagate",
    nodata: float | None = None,
    dtype: Any = None,
) -> torch.Tensor:
    """Slides `weights` over `image` as `hotloop.correlate` does, with gradients for both.

    >>> import torch
    >>> weights = torch.ones(2, requires_grad=True)
    >>> ht.correlate(torch.tensor([1.0, 2.0, 4.0]), weights, extent="valid").sum().backward()
    >>> weights.grad
    tensor([3., 6.])
    """
    settings = (mode, cval, origin, extent, axes, method, dtype, nan_policy, nodata)
    return _filter("correlate", image, weights, settings)


def convolve(
    image: Any,
    weights: Any,
    *,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int | Sequence[int] = 0,
    extent: str = "same",
    axes: int | Sequence[int] | None = None,
    method: str = "auto",
    nan_policy: str = "propagate",
    nodata: float | None = None,
    dtype: Any = None,
) -> torch.Tensor:
    """Slides the flipped `weights` over `image`, with gradients for both.

    >>> ht.convolve([0.0, 1.0, 0.0], [1, 2, 3])
    tensor([1., 2., 3.], dtype=torch.float64)
    """
    settings = (mode, cval, origin, extent, axes, method, dtype, nan_policy, nodata)
    return _filter("convolve", image, weights, settings)


def gaussian_filter(
    image: Any,
    sigma: Any,
    *,
    order: int | Sequence[int] = 0,
    mode: str = "reflect",
    cval: float = 0.0,
    truncate: float = 4.0,
    radius: int | Sequence[int] | None = None,
    axes: int | Sequence[int] | None = None,
    method: str = "auto",
    nan_policy: str = "propagate",
    nodata: float | None = None,
    dtype: Any = None,
) -> torch.Tensor:
    """Blurs `image` as `hotloop.gaussian_filter` does, with gradients for it and for `sigma`.

    sigma: A number or a tensor, for all of `axes` or for each.
    radius: The filter's radius in pixels, in place of `truncate`. With it a tensor `sigma` is never
        read, as `torch.vmap`, `torch.compile` and CUDA graphs need.

    >>> import torch
    >>> sigma = torch.tensor(1.0, requires_grad=True)
    >>> peak = ht.gaussian_filter(torch.eye(9)[4], sigma)[4]
    >>> round(torch.autograd.grad(peak, sigma)[0].item(), 3)
    -0.399
    """
    name = "gaussian_filter"
    image = _unmasked(image, name, nan_policy)
    missing = {"nan_policy": nan_policy, "nodata": read.constant(nodata, name, "nodata")}
    border = {"mode": mode, "cval": read.constant(cval, name, "cval"), "method": method}
    try:
        pixels = read.tensor_of(image, name, "image")
        named = None if axes is None else read.list_of(axes, 1)
        count = len(named) if named else pixels.ndim
        sigmas, orders = read.list_of(sigma, count), read.list_of(order, count)
        truncate = read.constant(truncate, name, "truncate")
        if radius is None and not any(map(_is_learned, sigmas)):
            numbers = [read.constant(it, name, "sigma") for it in sigmas]
            settings = (mode, border["cval"], truncate, named, method, read.dtype_of(dtype))
            return OPERATORS[name](pixels, numbers, orders, *settings, *missing.values())
        # The operator checks the other arguments, and gives the result's dtype.
        rest = (mode, 0.0, 4.0, named, method, read.dtype_of(dtype), *missing.values())
        none = pixels.new_empty([0] * pixels.ndim, device="cpu")
        result = OPERATORS[name](none, [1.0] * len(sigmas), orders, *rest).dtype
    except read.REFUSALS:
        keywords = {"order": order, "truncate": truncate, "axes": axes, "dtype": dtype}
        read.explain_refusal(hl.gaussian_filter, image, sigma, **keywords, **border, **missing)
        raise
    sigmas = [read.tensor_of(it, name, "sigma") for it in sigmas]
    radii = [_radius_for(it, truncate) for it in sigmas] if radius is None else radius
    lines = learned_gaussian.lines_of(
        named or range(count), sigmas, read.list_of(radii, count), orders
    )
    learned_gaussian.check_dtype(result.is_floating_point, result)
    return learned_gaussian.blur(TORCH, correlate, pixels, lines, **border, **missing, dtype=result)


def uniform_filter(
    image: Any,
    size: int | Sequence[int],
    *,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int | Sequence[int] = 0,
    axes: int | Sequence[int] | None = None,
    nan_policy: str = "propagate",
    nodata: float | None = None,
    dtype: Any = None,
) -> torch.Tensor:
    """Takes the mean of a box round each pixel, as `hotloop.uniform_filter` does, with a gradient.

    >>> ht.uniform_filter([0, 0, 8, 0, 0], 2)
    tensor([0., 0., 4., 4., 0.], dtype=torch.float64)
    """
    name = "uniform_filter"
    image = _unmasked(image, name, nan_policy)
    try:
        pixels = read.tensor_of(image, name, "image")
        return OPERATORS[name](
            pixels,
            *read.window_of(name, pixels, size, mode, cval, origin, axes),
            read.dtype_of(dtype),
            nan_policy,
            read.constant(nodata, name, "nodata"),
        )
    except read.REFUSALS:
        window = {"mode": mode, "cval": cval, "origin": origin, "axes": axes}
        missing = {"nan_policy": nan_policy, "nodata": nodata}
        read.explain_refusal(hl.uniform_filter, image, size, **window, **missing, dtype=dtype)
        raise


def _filter(name: str, image: Any, weights: Any, settings: tuple[Any, ...]) -> Any:
    mode, cval, origin, extent, axes, method, dtype, nan_policy, nodata = settings
    read.check_constants(name, {"image": image, "weights": weights})
    image = _unmasked(image, name, nan_policy)
    try:
        taps = read.tensor_of(weights, name, "weights")
        named = None if axes is None else read.list_of(axes, 1)
        return OPERATORS[name](
            read.tensor_of(image, name, "image"),
            taps,
            mode,
            read.constant(cval, name, "cval"),
            read.list_of(origin, len(named) if named else max(taps.ndim, 1)),
            extent,
            named,
            method,
            read.dtype_of(dtype),
            nan_policy,
            read.constant(nodata, name, "nodata"),
        )
    except read.REFUSALS:
        keywords = dict(zip(_KEYWORDS, settings, strict=True))
        read.explain_refusal(getattr(hl, name), image, weights, **keywords)
        raise


def _unmasked(image: Any, name: str, nan_policy: str) -> Any:
    is_plain = nan_policy != "omit" or type(image) is torch.Tensor
    return image if is_plain else masked_as_nan(image, name)


def _is_learned(sigma: Any) -> bool:
    """Whether reading it as a number would lose a gradient, or is not possible."""
    if not isinstance(sigma, torch.Tensor):
        return False
    if torch.compiler.is_compiling() or (sigma.requires_grad and torch.is_grad_enabled()):
        return True
    return tracing.is_traced(sigma)


def _radius_for(sigma: Any, truncate: float) -> int:
    try:
        value = float(sigma.detach())
    except RuntimeError as error:
        raise TypeError("gaussian_filter: sigma has no value here, so pass radius") from error
    return learned_gaussian.radius_for(value, truncate)
