"""The differentiable correlate and convolve."""

from collections.abc import Sequence
from typing import Any

import torch

import hotloop as hl
from hotloop._ops.filters import masked_as_nan
from hotloop.torch import _arguments as read
from hotloop.torch._filter_operators import OPERATORS, keywords_of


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


def _filter(name: str, image: Any, weights: Any, settings: tuple[Any, ...]) -> Any:
    mode, cval, origin, extent, axes, method, dtype, nan_policy, nodata = settings
    read.check_constants(name, {"image": image, "weights": weights})
    if nan_policy == "omit" and type(image) is not torch.Tensor:
        image = masked_as_nan(image, name)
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
        read.explain_refusal(getattr(hl, name), image, weights, **keywords_of(settings))
        raise
