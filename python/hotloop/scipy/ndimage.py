"""Drop-ins for scipy.ndimage's linear filters. docs/drop-ins.md lists the differences."""

import functools
import math
import numbers
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

import hotloop as hl
from hotloop._compat import arrays, gaussian, sums
from hotloop._compat.replay import replayed
from hotloop._compat.sums import Filter
from hotloop._runtime import docstrings
from hotloop.scipy import _arguments as read

__all__ = ["convolve", "convolve1d", "correlate", "correlate1d", "laplace", "prewitt", "sobel"]
__all__ += ["gaussian_filter", "gaussian_filter1d", "uniform_filter", "uniform_filter1d"]
__all__ += ["gaussian_gradient_magnitude", "gaussian_laplace"]

_SHARED_DOCS = """
    input: The array to filter, of any kind that hotloop takes.
    weights: The filter, with one axis for each filtered axis.
    output: An array for the result, or its dtype. By default the result has the dtype of `input`.
    mode: How the input continues past its edges: "reflect", "constant", "nearest", "mirror" or
        "wrap".
    cval: The value past the edges if `mode` is "constant".
    origin: How far the filter's centre is shifted from its middle, on each filtered axis.
    axis: The axis to filter along.
    axes: The axes to filter along. By default, all of them.
    sigma: The Gaussian's standard deviation in pixels, on each filtered axis.
    order: Which derivative of the Gaussian to take, on each filtered axis. 0 blurs.
    truncate: The filter's radius in standard deviations, unless `radius` is given.
    radius: The filter's radius in pixels, on each filtered axis.
    kwargs: `truncate` and `radius`, as in `gaussian_filter`.
    size: The length of the box, on each filtered axis.
    returns: An array of the input's shape. Integer results are truncated and wrap, as in SciPy.
"""
_Axes = int | Iterable[int] | None
_Integers = int | Sequence[int]
_Modes = str | Sequence[str]


@replayed
def correlate(
    input: Any,
    weights: Any,
    output: Any = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: _Integers = 0,
    *,
    axes: _Axes = None,
) -> Any:
    """Slides `weights`, conjugated if they are complex, over `input`.

    >>> ndimage.correlate([[1, 2, 3]], [[1, 0, -1]])
    array([[-1, -2, -1]])
    """
    return _weighted(input, weights, output, mode, cval, origin, axes, flipped=False)


@replayed
def convolve(
    input: Any,
    weights: Any,
    output: Any = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: _Integers = 0,
    *,
    axes: _Axes = None,
) -> Any:
    """Slides `weights`, flipped, over `input`.

    >>> ndimage.convolve([[1, 2, 3]], [[1, 0, -1]])
    array([[1, 2, 1]])
    """
    return _weighted(input, weights, output, mode, cval, origin, axes, flipped=True)


@replayed
def correlate1d(
    input: Any,
    weights: Any,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: int = 0,
) -> Any:
    """Slides 1-D `weights`, conjugated if they are complex, along one axis of `input`.

    >>> ndimage.correlate1d([0, 1, 0], [1, 2, 3])
    array([3, 2, 1])
    """
    return _weighted(input, weights, output, mode, cval, [origin], [axis], flipped=False)


@replayed
def convolve1d(
    input: Any,
    weights: Any,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: int = 0,
) -> Any:
    """Slides 1-D `weights`, flipped, along one axis of `input`.

    >>> ndimage.convolve1d([0, 1, 0], [1, 2, 3])
    array([1, 2, 3])
    """
    return _weighted(input, weights, output, mode, cval, [origin], [axis], flipped=True)


@replayed
def gaussian_filter(
    input: Any,
    sigma: float | Sequence[float],
    order: _Integers = 0,
    output: Any = None,
    mode: _Modes = "reflect",
    cval: complex = 0.0,
    truncate: float = 4.0,
    *,
    radius: int | Sequence[int | None] | None = None,
    axes: _Axes = None,
) -> Any:
    """Convolves with a Gaussian, or a derivative of one, on the axes where `sigma` is above 0.

    >>> ndimage.gaussian_filter([[0, 0, 100, 0, 0]], sigma=(0, 1))
    array([[ 5, 24, 39, 24,  5]])
    """
    image = arrays.take(input, "input")
    settings = _by_axis(image, axes, sigma=sigma, order=order, mode=mode, radius=radius)
    passes = []
    for axis, width, derivative, border, reach in settings:
        if width > 1e-15:
            weights = _gaussian(width, derivative, truncate, reach, image.shape[axis], border)
            passes.append(_line(weights, axis, border, cval))
    return _separable(image, passes, output)


@replayed
def gaussian_filter1d(
    input: Any,
    sigma: float,
    axis: int = -1,
    order: int = 0,
    output: Any = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    truncate: float = 4.0,
    *,
    radius: int | None = None,
) -> Any:
    """Convolves one axis with a Gaussian, or with a derivative of one.

    >>> ndimage.gaussian_filter1d([0, 0, 100, 0, 0], sigma=1)
    array([ 5, 24, 39, 24,  5])
    """
    image = arrays.take(input, "input")
    length = image.shape[read.axes([axis], image.ndim)[0]]
    weights = _gaussian(sigma, order, truncate, radius, length, mode)
    return _weighted(image, weights, output, mode, cval, 0, [axis], flipped=False)


@replayed
def uniform_filter(
    input: Any,
    size: _Integers = 3,
    output: Any = None,
    mode: _Modes = "reflect",
    cval: complex = 0.0,
    origin: _Integers = 0,
    *,
    axes: _Axes = None,
) -> Any:
    """Replaces each value by the mean of the box around it.

    >>> ndimage.uniform_filter([[0, 0, 9, 0, 0]], size=3)
    array([[0, 3, 3, 3, 0]])
    """
    image = arrays.take(input, "input")
    settings = _by_axis(image, axes, size=size, mode=mode, origin=origin)
    passes = [
        _line(np.full(int(taps), 1 / int(taps)), axis, border, cval, shift)
        for axis, taps, border, shift in settings
        if taps > 1
    ]
    return _separable(image, passes, output)


@replayed
def uniform_filter1d(
    input: Any,
    size: int,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: int = 0,
) -> Any:
    """Takes a moving average along one axis.

    >>> ndimage.uniform_filter1d([0, 0, 9, 0, 0], size=3)
    array([0, 3, 3, 3, 0])
    """
    if size < 1:
        raise RuntimeError(f"size must be at least 1, but is {size}")
    weights = np.full(size, 1 / size)
    return _weighted(input, weights, output, mode, cval, [origin], [axis], flipped=False)


@replayed
def sobel(
    input: Any, axis: int = -1, output: Any = None, mode: _Modes = "reflect", cval: complex = 0.0
) -> Any:
    """Takes the central difference along `axis`, and smooths by (1, 2, 1) along the other axes.

    >>> ndimage.sobel([[0, 0, 1, 1]])
    array([[0, 4, 4, 0]])
    """
    image = arrays.take(input, "input")
    return _separable(image, _edge_passes(image, axis, [1, 2, 1], mode, cval), output)


@replayed
def prewitt(
    input: Any, axis: int = -1, output: Any = None, mode: _Modes = "reflect", cval: complex = 0.0
) -> Any:
    """Takes the central difference along `axis`, and smooths by (1, 1, 1) along the other axes.

    >>> ndimage.prewitt([[0, 0, 1, 1]])
    array([[0, 3, 3, 0]])
    """
    image = arrays.take(input, "input")
    return _separable(image, _edge_passes(image, axis, [1, 1, 1], mode, cval), output)


@replayed
def laplace(
    input: Any,
    output: Any = None,
    mode: _Modes = "reflect",
    cval: complex = 0.0,
    *,
    axes: _Axes = None,
) -> Any:
    """Sums the second differences along the axes.

    >>> ndimage.laplace([0, 0, 1, 0, 0])
    array([ 0,  1, -2,  1,  0])
    """
    image = arrays.take(input, "input")
    terms = [
        _line([1, -2, 1], axis, border, cval) for axis, border in _by_axis(image, axes, mode=mode)
    ]
    if len(terms) < 2:
        return _separable(image, terms, output)
    dtype, out = read.output(output, image)
    if terms[0].mode == terms[1].mode and dtype != "bool" and _casts_commute(image, terms, dtype):
        terms[:2] = [_joined(terms[0], terms[1], np.array([[0.0, 1, 0], [1, -4, 1], [0, 1, 0]]))]
    if len(terms) == 1:
        return arrays.deliver(sums.apply(image, terms[0], dtype, out), image, out)
    parts = (_run_passes(image, [term], dtype) for term in terms)
    return arrays.deliver(_total(parts, dtype), image, out)


@replayed
def gaussian_laplace(
    input: Any,
    sigma: float | Sequence[float],
    output: Any = None,
    mode: _Modes = "reflect",
    cval: complex = 0.0,
    *,
    axes: _Axes = None,
    **kwargs: Any,
) -> Any:
    """Sums the second derivatives of a Gaussian blur along the axes.

    >>> ndimage.gaussian_laplace([0.0, 0, 100, 0, 0], sigma=1).round()
    array([ 20.,   0., -40.,   0.,  20.])
    """
    image = arrays.take(input, "input")
    dtype, out = read.output(output, image)
    parts = _derivatives(image, 2, sigma, dtype, mode, cval, axes, kwargs)
    return (
        arrays.deliver(_total(parts, dtype), image, out) if parts else _separable(image, [], output)
    )


def gaussian_gradient_magnitude(
    input: Any,
    sigma: float | Sequence[float],
    output: Any = None,
    mode: _Modes = "reflect",
    cval: complex = 0.0,
    *,
    axes: _Axes = None,
    **kwargs: Any,
) -> Any:
    """Takes the length of the gradient of a Gaussian blur.

    >>> ndimage.gaussian_gradient_magnitude([0.0, 0, 100, 0, 0], sigma=1).round()
    array([ 9., 24.,  0., 24.,  9.])
    """
    image = arrays.take(input, "input")
    dtype, out = read.output(output, image)
    parts = _derivatives(image, 1, sigma, dtype, mode, cval, axes, kwargs)
    if parts is None:
        return _separable(image, [], output)
    wide = "int64" if arrays.is_integer(dtype) else dtype  # PyTorch multiplies few unsigned types
    squares = (arrays.cast(arrays.editable(part), wide) ** 2 for part in parts)
    total = arrays.editable(_total(squares, dtype))
    if arrays.is_integer(dtype):
        total = arrays.cast(total, np.result_type(dtype, np.float16).name)
    with np.errstate(invalid="ignore"):
        return arrays.deliver(arrays.cast(arrays.library(total).sqrt(total), dtype), image, out)


docstrings.complete(__name__, _SHARED_DOCS, "from hotloop.scipy import ndimage")


def _weighted(
    input: Any,
    weights: Any,
    output: Any,
    mode: str,
    cval: complex,
    origin: _Integers,
    axes: _Axes,
    flipped: bool,
) -> Any:
    image, weights = arrays.take(input, "input"), arrays.take(weights, "weights")
    model, is_complex = arrays.leader(image, weights), arrays.is_complex(weights.dtype)
    if is_complex and np.iscomplexobj(cval) and not arrays.is_complex(image.dtype):
        raise ValueError("cval is complex, but input is real")
    settings = _by_axis(image, axes, origin=origin)
    if weights.ndim != len(settings) or 0 in weights.shape:
        raise RuntimeError(f"weights has shape {weights.shape}, for {len(settings)} filtered axes")
    # SciPy lays the weights along the axes in rising order, whatever order `axes` has. The origins
    # go with `axes`, unless it names them all.
    rising = tuple(sorted(axis for axis, _ in settings))
    shifts = [shift for _, shift in (settings if len(rising) == image.ndim else sorted(settings))]
    origins = tuple(map(read.origin, shifts, weights.shape))

    dtype, out = read.output(output, image, is_complex)
    if isinstance(weights, np.ndarray):
        weights = np.asarray(weights, complex if is_complex else float)
    if is_complex and not flipped:
        weights = arrays.editable(weights).conj()
    taps = Filter(weights, rising, origins, read.mode(mode), cval, flipped=flipped)
    return arrays.deliver(_run_passes(image, [taps], dtype, out), model, out)


def _derivatives(
    image: Any,
    order: int,
    sigma: Any,
    dtype: str,
    mode: _Modes,
    cval: complex,
    axes: _Axes,
    settings: dict[str, Any],
) -> Iterator[Any] | None:
    """A Gaussian's derivative along each axis in turn, with that axis's mode on all of them."""
    lines = _by_axis(image, axes, sigma=sigma, mode=mode)
    if not lines:
        return None
    indices, widths, borders = zip(*lines, strict=True)
    orders = (order * np.eye(len(lines), dtype=int)).tolist()
    wide = arrays.wide(image)
    return (
        gaussian_filter(wide, widths, each, dtype, border, cval, axes=indices, **settings)
        for each, border in zip(orders, borders, strict=True)
    )


def _total(parts: Iterable[Any], dtype: str) -> Any:
    """Their sum, in which integers wrap."""
    if dtype in ("float32", "float64"):
        return functools.reduce(hl.add, parts)
    wide = dtype if arrays.is_complex(dtype) else "int64"  # PyTorch adds few unsigned types
    return arrays.cast(sum(arrays.cast(arrays.editable(part), wide) for part in parts), dtype)


def _by_axis(image: Any, axes: _Axes, **settings: Any) -> list[tuple[Any, ...]]:
    """A tuple for each filtered axis, of its index and then its value of each setting."""
    indices = read.axes(axes, image.ndim)
    values = [read.per_axis(value, len(indices), name) for name, value in settings.items()]
    return list(zip(indices, *values, strict=True))


def _line(weights: Any, axis: int, mode: str, cval: complex, origin: int = 0) -> Filter:
    shift = read.origin(origin, len(weights))
    return Filter(np.asarray(weights, float), (axis,), (shift,), read.mode(mode), cval)


def _gaussian(
    sigma: float, order: int, truncate: float, radius: Any, length: int, mode: str
) -> Any:
    """The weights to correlate an axis of `length` with."""
    sigma = arrays.number(sigma, "sigma")
    radius = int(truncate * sigma + 0.5) if radius is None else radius
    if not isinstance(radius, numbers.Integral) or radius < 0:
        raise ValueError(f"radius must be an integer of at least 0, but is {radius!r}")
    if order < 0:
        raise ValueError(f"order must be at least 0, but is {order}")
    if order == 0:
        return gaussian.blur_weights(sigma, int(radius), length, read.mode(mode))
    return gaussian.taps(sigma, int(radius), order)


def _edge_passes(
    image: Any, axis: int, smoothing: list[int], mode: _Modes, cval: complex
) -> list[Filter]:
    axis = read.axis(axis, image.ndim)
    modes = dict(_by_axis(image, None, mode=mode))
    difference = _line([-1, 0, 1], axis, modes.pop(axis), cval)
    return [difference, *(_line(smoothing, other, modes[other], cval) for other in modes)]


def _casts_commute(image: Any, passes: Sequence[Filter], dtype: str) -> bool:
    """Whether one cast at the end gives what a cast after each pass does.

    A cast that only wraps does, except to uint64, whose wrapped values the next pass would round.
    """
    return not arrays.is_integer(dtype) or (
        arrays.is_integer(image.dtype)
        and dtype != "uint64"
        and all(sums.is_whole(taps.weights, taps.cval) for taps in passes)
    )


def _joined(first: Filter, second: Filter, weights: Any) -> Filter:
    axes, origins = first.axes + second.axes, first.origins + second.origins
    return first._replace(weights=weights, axes=axes, origins=origins)


def _can_join(first: Filter, second: Filter) -> bool:
    if first.weights.ndim > 1 or first.mode != second.mode:
        return False
    # The second pass pads with cval, where a 2-D filter sees the first pass's sum over cval.
    keeps_cval = first.cval == 0 or math.isclose(first.weights.sum(), 1, rel_tol=1e-14)
    is_short = max(first.weights.size, second.weights.size) <= sums.MAX_JOINED_TAPS
    return is_short and (first.mode != "constant" or keeps_cval)


def _separable(image: Any, lines: list[Filter], output: Any) -> Any:
    """Runs 1-D filters one after another, two to a native call where the answer is the same."""
    dtype, out = read.output(output, image)
    if not lines:  # SciPy then only assigns the input to the output
        copy = arrays.empty(arrays.editable(image), tuple(image.shape), dtype)
        return arrays.deliver(arrays.deliver(arrays.cast(image, dtype), image, copy), image, out)
    passes, joins = lines[:1], _casts_commute(image, lines, dtype)
    for line in lines[1:]:
        if joins and _can_join(passes[-1], line):
            passes[-1] = _joined(passes[-1], line, np.outer(passes[-1].weights, line.weights))
        else:
            passes.append(line)
    return arrays.deliver(_run_passes(image, passes, dtype, out), image, out)


def _run_passes(image: Any, passes: list[Filter], dtype: str, out: Any = None) -> Any:
    """Runs the passes, casting after each as SciPy does. SciPy keeps a bool's sum in a byte."""
    if dtype == "bool":
        return arrays.cast(_run_passes(image, passes, "uint8"), "bool")
    for taps in passes[:-1]:
        image = sums.apply(image, taps, dtype)
    return sums.apply(image, passes[-1], dtype, out)
