"""A Gaussian filter whose sigma is an array. The framework makes and differentiates its taps."""

import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any

from hotloop._autodiff.operation import Framework

_NAME = "gaussian_filter"


def radius_for(sigma: float, truncate: float) -> int:
    for name, value in (("sigma", sigma), ("truncate", truncate)):
        if not 0 <= value < math.inf:
            raise ValueError(f"{_NAME}: {name} must be finite and not negative, but is {value}")
    return int(truncate * sigma + 0.5)


def lines_of(
    axes: Sequence[int], sigmas: Sequence[Any], radii: Sequence[int], orders: Sequence[int]
) -> list[tuple[int, Any, int, int]]:
    if len(radii) != len(axes):
        raise ValueError(f"{_NAME}: radius has {len(radii)} values, for {len(axes)} axes")
    if not all(isinstance(it, numbers.Integral) and int(it) >= 0 for it in radii):
        raise ValueError(f"{_NAME}: radius must hold integers from 0 up, but is {radii}")
    if any(it.ndim > 0 for it in sigmas):
        raise ValueError(f"{_NAME}: sigma must be one number, or one for each axis")
    return list(zip(axes, sigmas, radii, orders, strict=True))


def check_dtype(is_float: bool, dtype: Any) -> None:
    if not is_float:
        raise TypeError(
            f"{_NAME}: with radius or a traced sigma, dtype must be a float, but is {dtype}"
        )


def blur(
    framework: Framework,
    correlate: Callable[..., Any],
    image: Any,
    lines: Sequence[tuple[int, Any, int, int]],
    *,
    mode: str,
    cval: float,
    method: str,
    nan_policy: str,
    nodata: float | None,
    dtype: Any,
) -> Any:
    """Each line is an axis, with its sigma, radius and order. `dtype` is a float, and is given."""
    xp = framework.xp
    real = xp.promote_types(framework.real_of(image), dtype)
    filters = [
        (axis, _taps(framework, framework.cast(it, real), *rest)) for axis, it, *rest in lines
    ]

    def filtered(pixels: Any, border: float) -> Any:
        # A derivative does not leave a constant border as it is, so that goes round the passes.
        is_shifted = any(it[3] for it in lines) and border != 0 and math.isfinite(border)
        level: Any = border if is_shifted and "constant" in mode else 0.0
        pixels, border = (pixels - level, 0.0) if level else (pixels, border)
        gain: Any = 1
        for axis, taps in filters:
            pixels = correlate(pixels, taps, mode=mode, cval=border, axes=axis, method=method)
            gain = gain * taps.sum() if level else gain
        return pixels + level * gain if level else pixels

    values = framework.cast(image, real)
    if nodata is not None:
        values = xp.where(image == nodata, math.nan, values)
        cval = math.nan if cval == nodata else cval
    if nan_policy == "omit":
        is_valid, has_border = ~xp.isnan(values), not math.isnan(cval)
        coverage = filtered(framework.cast(is_valid, real), float(has_border))
        sums = filtered(xp.where(is_valid, values, 0), cval if has_border else 0.0)
        result = xp.where(coverage == 0, math.nan, sums / xp.where(coverage == 0, 1, coverage))
    else:
        result = filtered(values, cval)
    if nodata is not None:
        result = xp.where(xp.isnan(result), nodata, result)
    return framework.cast(result, dtype)


def _taps(framework: Framework, sigma: Any, radius: int, order: int) -> Any:
    """A sigma of 0 leaves the axis as it is, and a negative one gives NaN."""
    xp = framework.xp
    places = framework.cast(framework.arange(2 * radius + 1, sigma) - radius, sigma.dtype)
    width = xp.where(sigma > 0, sigma, xp.where(sigma == 0, 1, math.nan))
    x = places / width
    density = xp.exp(-0.5 * x * x)
    before: Any = 0
    hermite: Any = 1
    for degree in range(order):
        before, hermite = hermite, x * hermite - degree * before
    taps = hermite * density / (density.sum() * width**order)
    return xp.where(sigma == 0, framework.cast(places == 0, sigma.dtype), taps)
