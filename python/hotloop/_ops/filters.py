"""correlate, convolve, gaussian_filter and uniform_filter."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from hotloop import _core
from hotloop._ops import COMMON_FIELDS
from hotloop._runtime import docstrings, dtypes, wrappers
from hotloop._runtime.explaining import explainable
from hotloop._runtime.settings import choice, integers, is_sequence, real_number

__all__ = ["convolve", "correlate", "gaussian_filter", "uniform_filter"]

BORDERS = {"reflect": 0, "constant": 1, "nearest": 2, "mirror": 3, "wrap": 4}
# Every name that `mode` takes, with the border that it means.
MODES = {name: name for name in BORDERS} | {
    "grid-mirror": "reflect",
    "grid-constant": "constant",
    "grid-wrap": "wrap",
}
_MODE_CODES = {name: BORDERS[border] for name, border in MODES.items()}
_EXTENTS = {"same": 0, "valid": 1, "full": 2}
_METHODS = {"auto": 0, "direct": 1, "separable": 2, "fft": 3}
_NAN_POLICIES = {"propagate": 0, "omit": 1}
# The parameters that the rank filters have too.
BORDER_FIELDS = """
    image: An array of bools, integers or floats.
    mode, cval: How the image goes on past its edges: "reflect", "nearest", "mirror", "wrap", or
        "constant" with the value `cval`.
    origin: Shifts the filter, on all of its axes or on each.
    nodata: A value that is missing, as NaN is. Missing outputs get it in place of NaN.
"""
_FIELDS = """
    weights: An array with an axis for each of `axes`. Any axes before those hold several filters,
        and broadcast against the image's other axes.
    extent: "same" keeps the image's size, "valid" keeps the outputs that need no border, and "full"
        keeps all that the image reaches.
    axes: The image's axes to filter along, unless that is all of them: (0, 1) for H x W x C, or
        (-2, -1) for a batch, or for a bank of filters.
    method: "direct", "separable" (for an outer product), "fft", or "auto" for the quickest.
    nan_policy: With "propagate", an output that gives a missing pixel any weight is missing. With
        "omit", the valid pixels' weights are scaled up to the sum of all weights.
    dtype: That of the result. By default a float image keeps its own, integers of up to 16 bits
        give float32, and wider ones float64. Integer results round half to even, and saturate.
    returns: The filtered image, as an array of the inputs' kind.
"""


@explainable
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
    out: Any = None,
    device: object = None,
) -> Any:
    """Slides `weights` over `image` and sums the products, as `scipy.ndimage.correlate` does.

    >>> hl.correlate([0, 1, 0, 0], [1, 2, 3]).tolist()
    [3.0, 2.0, 1.0, 0.0]
    """
    name = "correlate"
    coded = describe_filter(name, mode, cval, origin, extent, axes, method, nan_policy, nodata)
    pixels = masked_as_nan(image, name) if nan_policy == "omit" else image
    return _core.correlate(pixels, weights, coded, _result_dtype(dtype, name), out, device)


@explainable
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
    out: Any = None,
    device: object = None,
) -> Any:
    """Correlates `image` with the flipped `weights`, as `scipy.ndimage.convolve` does.

    >>> hl.convolve([0, 1, 0, 0], [1, 2, 3]).tolist()
    [1.0, 2.0, 3.0, 0.0]
    """
    name = "convolve"
    coded = describe_filter(name, mode, cval, origin, extent, axes, method, nan_policy, nodata)
    pixels = masked_as_nan(image, name) if nan_policy == "omit" else image
    return _core.convolve(pixels, weights, coded, _result_dtype(dtype, name), out, device)


@explainable
def gaussian_filter(
    image: Any,
    sigma: float | Sequence[float],
    *,
    order: int | Sequence[int] = 0,
    mode: str = "reflect",
    cval: float = 0.0,
    truncate: float = 4.0,
    axes: int | Sequence[int] | None = None,
    method: str = "auto",
    nan_policy: str = "propagate",
    nodata: float | None = None,
    dtype: Any = None,
    out: Any = None,
    device: object = None,
) -> Any:
    """Blurs `image`, or takes a derivative of its blur, as `scipy.ndimage.gaussian_filter` does.

    sigma: The standard deviation in pixels, for all of `axes` or for each. It may be 0.
    order: Which derivative to take, on all of `axes` or on each. 0 only blurs.
    truncate: The filter's radius, in standard deviations.
    axes: Those to blur along, which an image of more than two must name: (0, 1) for H x W x C,
        (-2, -1) for a batch, or (0, 1, 2) for a volume.

    >>> hl.gaussian_filter([0, 0, 100, 0, 0], 1, dtype="uint8").tolist()
    [6, 24, 40, 24, 6]
    """
    name = "gaussian_filter"
    given: Any = sigma if is_sequence(sigma) else [sigma]
    sigmas = [real_number(each, name, "sigma") for each in given]
    return _core.gaussian_filter(
        masked_as_nan(image, name) if nan_policy == "omit" else image,
        sigmas if is_sequence(sigma) else sigmas[0],
        for_axes(order, name, "order"),
        describe_truncate(truncate),
        describe_shared(name, mode, cval, method, axes, nan_policy, nodata),
        _result_dtype(dtype, name),
        out,
        device,
    )


@explainable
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
    out: Any = None,
    device: object = None,
) -> Any:
    """Takes the mean of a box round each pixel, as `scipy.ndimage.uniform_filter` does.

    size: The box's length in pixels, for all of `axes` or for each.
    axes: Those to average along, which an image of more than two must name.

    >>> hl.uniform_filter([0, 0, 8, 0, 0], 2).tolist()
    [0.0, 0.0, 4.0, 4.0, 0.0]
    """
    name = "uniform_filter"
    return _core.uniform_filter(
        masked_as_nan(image, name) if nan_policy == "omit" else image,
        for_axes(size, name, "size"),
        for_axes(origin, name, "origin"),
        describe_shared(name, mode, cval, "auto", axes, nan_policy, nodata),
        _result_dtype(dtype, name),
        out,
        device,
    )


docstrings.complete(__name__, COMMON_FIELDS + BORDER_FIELDS + _FIELDS)


def describe_filter(
    name: str,
    mode: str,
    cval: float,
    origin: Any,
    extent: str,
    axes: Any,
    method: str,
    nan_policy: str = "propagate",
    nodata: float | None = None,
) -> tuple[Any, int, Any]:
    """The settings of correlate or convolve, as the binding takes them."""
    if type(origin) is not int or origin != 0:
        origin = for_axes(origin, name, "origin")
    shared = describe_shared(name, mode, cval, method, axes, nan_policy, nodata)
    return shared, choice(extent, _EXTENTS, name, "extent"), origin


def describe_truncate(truncate: Any) -> float:
    """The core reads 0 as its default."""
    return real_number(truncate, "gaussian_filter", "truncate") or sys.float_info.min


def for_axes(value: Any, operation: str, name: str) -> int | list[int]:
    """One integer for all axes, or one for each."""
    if type(value) is int and value == 0:
        return 0
    numbers = integers(value, operation, name)
    return numbers if is_sequence(value) else numbers[0]


def describe_shared(
    name: str, mode: str, cval: float, method: str, axes: Any, nan_policy: str, nodata: Any
) -> tuple[int, float, int, Sequence[int], int, float | None]:
    return (
        choice(mode, _MODE_CODES, name, "mode"),
        cval if type(cval) is float else real_number(cval, name, "cval"),
        choice(method, _METHODS, name, "method"),
        () if axes is None else integers(axes, name, "axes"),
        choice(nan_policy, _NAN_POLICIES, name, "nan_policy"),
        None if nodata is None else real_number(nodata, name, "nodata"),
    )


def _result_dtype(dtype: Any, operation: str) -> int:
    if dtype is None:
        return 0
    try:
        code = dtypes.code_of(dtype)
    except TypeError:
        code = None
    if code is None or dtypes.NAMES[code] == "bool":
        raise TypeError(f"{operation}: dtype must be an integer or float type, but is {dtype!r}")
    return code


def masked_as_nan(image: Any, operation: str) -> Any:
    """The image itself, or if it has masked cells, a copy in floats with NaN in them."""
    try:
        data, mask = wrappers.split_mask(image)
    except (TypeError, ValueError) as error:
        raise wrappers.refusal(error, operation, "image") from error
    if mask is None:
        return data
    dtype = dtypes.NAMES[_core.adopt(data, operation, "image").dtype]
    if "float" not in dtype:
        dtype = np.result_type(dtype, np.float32).name
    if isinstance(data, np.ndarray):
        return np.where(mask, np.array(np.nan, dtype), data)
    torch = sys.modules["torch"]  # whose masked tensors are the only others
    holes = torch.tensor(mask, device=data.device)
    return data.to(getattr(torch, dtype)).masked_fill(holes, np.nan)
