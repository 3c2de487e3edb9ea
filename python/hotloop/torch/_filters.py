"""The differentiable correlate and convolve."""

from collections.abc import Sequence
from typing import Any

import torch

import hotloop as hl
from hotloop._ops.filters import masked_as_nan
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
    nan_policy: str = "propagate",
    nodata: float | None = None,
    dtype: Any = None,
) -> torch.Tensor:
    """`hotloop.correlate`, with gradients for `image` and `weights`.

    The borders have SciPy's names: what PyTorch calls "reflect" is "mirror" here.
    """
    return _filter(
        "correlate",
        image,
        weights,
        mode,
        cval,
        origin,
        extent,
        axes,
        method,
        dtype,
        nan_policy,
        nodata,
    )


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
    """`correlate` with the filter flipped."""
    return _filter(
        "convolve",
        image,
        weights,
        mode,
        cval,
        origin,
        extent,
        axes,
        method,
        dtype,
        nan_policy,
        nodata,
    )


def _filter(name: str, image: Any, weights: Any, *settings: Any) -> Any:
    mode, cval, origin, extent, axes, method, dtype, nan_policy, nodata = settings
    check_constants(name, {"image": image, "weights": weights})
    if nan_policy == "omit" and type(image) is not torch.Tensor:
        image = masked_as_nan(image, name)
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
            nan_policy,
            constant(nodata, name, "nodata"),
        )
    except REFUSALS:
        explain_refusal(getattr(hl, name), image, weights, **keywords_of(settings))
        raise
