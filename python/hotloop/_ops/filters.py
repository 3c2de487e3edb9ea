"""correlate, convolve and gaussian_filter."""

import operator
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from hotloop import _core
from hotloop._runtime import calls, dtypes, wrappers
from hotloop._runtime.operands import adopt, real_number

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
_FUNCTIONS = {
    "correlate": (_core.correlate_directly, _core.correlate),
    "convolve": (_core.convolve_directly, _core.convolve),
}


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
    """Slides 1-D or 2-D `weights` over `image`, as `scipy.ndimage.correlate` does.

    Args:
        mode: How the image goes on past its edges: "reflect", "constant" (with `cval`), "nearest",
            "mirror" or "wrap".
        origin: Shifts the filter, on all of its axes or on each.
        extent: "same" keeps the image's size, "valid" only the outputs that need no border, and
            "full" all that the image reaches.
        axes: The image axis for each axis of the weights, if the image has more: (0, 1) for
            H x W x C, or (-2, -1) for a batch.
        method: "direct", "separable" (for an outer product), "fft", or "auto" for the quickest.
        nan_policy: With "propagate", an output that gives a missing pixel any weight is missing.
            With "omit", the valid pixels' weights are scaled up to the sum of all weights.
        nodata: A value that is missing, as NaN is. Missing outputs get it in place of NaN.
        dtype: By default a float image's own; float32 for integers of up to 16 bits, else float64.
            Integer results round half to even, and saturate.
        out: An array for the result. It may overlap `image`.
        device: Such as "cpu", "cuda" or "opencl:1". By default, where the arrays are.
    """
    coded = describe_filter(
        "correlate", weights, mode, cval, origin, extent, axes, method, nan_policy, nodata
    )
    if nan_policy == "omit":
        image = masked_as_nan(image, "correlate")
    return _filter("correlate", image, weights, coded, dtype, out, device)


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
    """`correlate` with the filter flipped, as `scipy.ndimage.convolve` does."""
    coded = describe_filter(
        "convolve", weights, mode, cval, origin, extent, axes, method, nan_policy, nodata
    )
    if nan_policy == "omit":
        image = masked_as_nan(image, "convolve")
    return _filter("convolve", image, weights, coded, dtype, out, device)


def gaussian_filter(
    image: Any,
    sigma: float | Sequence[float],
    *,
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
    """Blurs `image`, as `scipy.ndimage.gaussian_filter` does. See `correlate` for the rest.

    Args:
        sigma: The standard deviation in pixels, for all of `axes` or for each. It may be 0.
        truncate: The filter's radius, in standard deviations.
        axes: Those to blur along, required if the image has more than two: (0, 1) for H x W x C,
            (-2, -1) for a batch, or (0, 1, 2) for a volume.
    """
    name = "gaussian_filter"
    missing = _describe_missing(name, nan_policy, nodata)
    if nan_policy == "omit":
        image = masked_as_nan(image, name)
    pixels = adopt(image, name, "image")
    chosen = [] if axes is None else _integers(axes, 1, name, "axes")
    count = len(chosen) or len(pixels.view.shape)
    given: Any = sigma if _is_sequence(sigma) else [sigma] * count
    sigmas = [real_number(each, name, "sigma") for each in given]
    # With no axes for a larger image, the core's message is the helpful one.
    if len(sigmas) != count and (chosen or count <= 2):
        raise ValueError(f"{name}: sigma has {len(sigmas)} values, for {count} axes")
    coded = (
        calls.choice(mode, _MODE_CODES, name, "mode"),
        real_number(cval, name, "cval"),
        real_number(truncate, name, "truncate") or sys.float_info.min,  # 0 is the core's default
        sigmas,
        chosen,
        calls.choice(method, _METHODS, name, "method"),
        missing,
    )
    directly = _core.gaussian_filter_directly
    if dtype is None and (result := directly(image, image, out, device, *coded)) is not None:
        return result
    code = _result_dtype(dtype, name)
    function = _core.gaussian_filter
    return calls.run(name, function, pixels, pixels, coded, out=out, device=device, dtype=code)


calls.explainable(correlate, convolve, gaussian_filter)


def _is_sequence(value: Any) -> bool:
    return isinstance(value, Sequence) or getattr(value, "ndim", 0) > 0


def _integers(value: Any, count: int, operation: str, name: str) -> list[int]:
    """A sequence of integers, or one integer `count` times."""
    try:
        if _is_sequence(value):
            numbers = [operator.index(item) for item in value]
        else:
            numbers = [operator.index(value)] * count
    except TypeError:
        raise TypeError(f"{operation}: {name} must hold integers, but is {value!r}") from None
    if not numbers or any(abs(number) >= 2**31 for number in numbers):
        raise ValueError(f"{operation}: {name} is empty or out of range: {value!r}")
    return numbers


def _result_dtype(dtype: Any, operation: str) -> int | None:
    if dtype is None:
        return None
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
    pixels = adopt(data, operation, "image")
    dtype = dtypes.NAMES[pixels.view.dtype]
    if "float" not in dtype:
        dtype = np.result_type(dtype, np.float32).name
    if isinstance(data, np.ndarray):
        return np.where(mask, np.array(np.nan, dtype), data)
    torch = sys.modules["torch"]  # whose masked tensors are the only others
    holes = torch.tensor(mask, device=data.device)
    return data.to(getattr(torch, dtype)).masked_fill(holes, np.nan)


def _describe_missing(name: str, nan_policy: str, nodata: Any) -> tuple[int, float | None]:
    policy = calls.choice(nan_policy, _NAN_POLICIES, name, "nan_policy")
    return policy, None if nodata is None else real_number(nodata, name, "nodata")


def describe_filter(
    name: str,
    weights: Any,
    mode: str,
    cval: float,
    origin: Any,
    extent: str,
    axes: Any,
    method: str,
    nan_policy: str = "propagate",
    nodata: float | None = None,
) -> tuple[Any, ...]:
    """The settings of correlate or convolve, as the core takes them."""
    origins: Sequence[int] = ()
    if type(origin) is not int or origin != 0:
        rank = len(adopt(weights, name, "weights").view.shape)
        origins = _integers(origin, max(rank, 1), name, "origin")
        if rank > 0 and len(origins) != rank:
            raise ValueError(
                f"{name}: origin has {len(origins)} values, but weights has {rank} axes"
            )
    return (
        calls.choice(mode, _MODE_CODES, name, "mode"),
        cval if type(cval) is float else real_number(cval, name, "cval"),
        calls.choice(extent, _EXTENTS, name, "extent"),
        calls.choice(method, _METHODS, name, "method"),
        origins,
        () if axes is None else _integers(axes, 1, name, "axes"),
        _describe_missing(name, nan_policy, nodata),
    )


def _filter(
    name: str,
    image: Any,
    weights: Any,
    coded: tuple[Any, ...],
    dtype: Any,
    out: Any,
    device: object,
) -> Any:
    directly, function = _FUNCTIONS[name]
    if dtype is None and (result := directly(image, weights, out, device, coded)) is not None:
        return result
    pixels, taps = adopt(image, name, "image"), adopt(weights, name, "weights")
    code = _result_dtype(dtype, name)
    return calls.run(name, function, pixels, taps, (coded,), out=out, device=device, dtype=code)
