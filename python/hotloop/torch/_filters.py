"""The differentiable correlate and convolve."""

from collections.abc import Sequence
from typing import Any

import torch

import hotloop as hl
from hotloop.torch._arguments import (
    REFUSALS,
    check_constants,
    constant,
    dtype_of,
    explain_refusal,
    list_of,
    tensor_of,
)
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
    dtype: Any = None,
) -> torch.Tensor:
    """`hotloop.correlate`, with gradients for `image` and `weights`.

    The borders have SciPy's names: what PyTorch calls "reflect" is "mirror" here.
    """
    return _filter("correlate", image, weights, mode, cval, origin, extent, axes, method, dtype)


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
    dtype: Any = None,
) -> torch.Tensor:
    """`correlate` with the filter flipped."""
    return _filter("convolve", image, weights, mode, cval, origin, extent, axes, method, dtype)


def _filter(name: str, image: Any, weights: Any, *settings: Any) -> Any:
    mode, cval, origin, extent, axes, method, dtype = settings
    check_constants(name, {"image": image, "weights": weights})
    try:
        taps = tensor_of(weights, name, "weights")
        return OPERATORS[name](
            tensor_of(image, name, "image"),
            taps,
            mode,
            constant(cval, name, "cval"),
            list_of(origin, max(taps.ndim, 1)),
            extent,
            None if axes is None else list_of(axes, 1),
            method,
            dtype_of(dtype),
        )
    except REFUSALS:
        explain_refusal(getattr(hl, name), image, weights, **keywords_of(settings))
        raise
