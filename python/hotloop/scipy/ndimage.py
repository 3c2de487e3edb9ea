"""Drop-ins for scipy.ndimage's filters and morphology. docs/drop-ins.md lists the differences."""

import numbers
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from hotloop._compat import arrays, gaussian, passes, peers, sums
from hotloop._compat.replay import replayed
from hotloop._compat.sums import Filter
from hotloop._runtime import docstrings
from hotloop.scipy import _arguments as read
from hotloop.scipy._arguments import Axes, Integers, Modes
from hotloop.scipy._binary_morphology import (
    binary_closing,
    binary_dilation,
    binary_erosion,
    binary_opening,
)
from hotloop.scipy._grey_morphology import (
    black_tophat,
    grey_closing,
    grey_dilation,
    grey_erosion,
    grey_opening,
    morphological_gradient,
    white_tophat,
)
from hotloop.scipy._ranks import (
    maximum_filter,
    maximum_filter1d,
    median_filter,
    minimum_filter,
    minimum_filter1d,
    percentile_filter,
    rank_filter,
)

__all__ = ["convolve", "convolve1d", "correlate", "correlate1d", "laplace", "prewitt", "sobel"]
__all__ += ["gaussian_filter", "gaussian_filter1d", "uniform_filter", "uniform_filter1d"]
__all__ += ["gaussian_gradient_magnitude", "gaussian_laplace"]
__all__ += ["median_filter", "percentile_filter", "rank_filter"]
__all__ += ["maximum_filter", "maximum_filter1d", "minimum_filter", "minimum_filter1d"]
__all__ += ["grey_closing", "grey_dilation", "grey_erosion", "grey_opening"]
__all__ += ["black_tophat", "morphological_gradient", "white_tophat"]
__all__ += ["binary_closing", "binary_dilation", "binary_erosion", "binary_opening"]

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
    footprint: In place of `size`, an array that is true at the elements that count.
    structure: In place of `size`, an array of zeros. One with other heights goes to SciPy.
    iterations: How many times each erosion or dilation is repeated.
    mask: An array that is true at the elements that may change.
    border_value: The value past the edges, 0 or 1.
    brute_force: This has no effect.
    returns: An array of the input's shape. Integer results are truncated and wrap, as in SciPy.
"""


@replayed
def correlate(
    input: Any,
    weights: Any,
    output: Any = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: Integers = 0,
    *,
    axes: Axes = None,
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
    origin: Integers = 0,
    *,
    axes: Axes = None,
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
    order: Integers = 0,
    output: Any = None,
    mode: Modes = "reflect",
    cval: complex = 0.0,
    truncate: float = 4.0,
    *,
    radius: int | Sequence[int | None] | None = None,
    axes: Axes = None,
) -> Any:
    """Convolves with a Gaussian, or a derivative of one, on the axes where `sigma` is above 0.

    >>> ndimage.gaussian_filter([[0, 0, 100, 0, 0]], sigma=(0, 1))
    array([[ 5, 24, 39, 24,  5]])
    """
    image = arrays.take(input, "input")
    settings = _by_axis(image, axes, sigma=sigma, order=order, mode=mode, radius=radius)
    lines = []
    for axis, width, derivative, border, reach in settings:
        if width > 1e-15:
            weights = _gaussian(width, derivative, truncate, reach, image.shape[axis], border)
            lines.append(_line(weights, axis, border, cval))
    return _separable(image, lines, output)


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
    size: Integers = 3,
    output: Any = None,
    mode: Modes = "reflect",
    cval: complex = 0.0,
    origin: Integers = 0,
    *,
    axes: Axes = None,
) -> Any:
    """Replaces each value by the mean of the box around it.

    >>> ndimage.uniform_filter([[0, 0, 9, 0, 0]], size=3)
    array([[0, 3, 3, 3, 0]])
    """
    image = arrays.take(input, "input")
    settings = _by_axis(image, axes, size=size, mode=mode, origin=origin)
    lines = [
        _line(np.full(int(taps), 1 / int(taps)), axis, border, cval, shift)
        for axis, taps, border, shift in settings
        if taps > 1
    ]
    return _separable(image, lines, output)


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
    input: Any, axis: int = -1, output: Any = None, mode: Modes = "reflect", cval: complex = 0.0
) -> Any:
    """Takes the central difference along `axis`, and smooths by (1, 2, 1) along the other axes.

    >>> ndimage.sobel([[0, 0, 1, 1]])
    array([[0, 4, 4, 0]])
    """
    image = arrays.take(input, "input")
    return _separable(image, _edge_lines(image, axis, [1, 2, 1], mode, cval), output)


@replayed
def prewitt(
    input: Any, axis: int = -1, output: Any = None, mode: Modes = "reflect", cval: complex = 0.0
) -> Any:
    """Takes the central difference along `axis`, and smooths by (1, 1, 1) along the other axes.

    >>> ndimage.prewitt([[0, 0, 1, 1]])
    array([[0, 3, 3, 0]])
    """
    image = arrays.take(input, "input")
    return _separable(image, _edge_lines(image, axis, [1, 1, 1], mode, cval), output)


@replayed
def laplace(
    input: Any,
    output: Any = None,
    mode: Modes = "reflect",
    cval: complex = 0.0,
    *,
    axes: Axes = None,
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
    if (
        terms[0].mode == terms[1].mode
        and dtype != "bool"
        and passes.casts_commute(image, terms, dtype)
    ):
        terms[:2] = [
            passes.joined(terms[0], terms[1], np.array([[0.0, 1, 0], [1, -4, 1], [0, 1, 0]]))
        ]
    if len(terms) == 1:
        return arrays.deliver(sums.apply(image, terms[0], dtype, out), image, out)
    parts = (passes.run(image, [term], dtype) for term in terms)
    return arrays.deliver(passes.total(parts, dtype), image, out)


@replayed
def gaussian_laplace(
    input: Any,
    sigma: float | Sequence[float],
    output: Any = None,
    mode: Modes = "reflect",
    cval: complex = 0.0,
    *,
    axes: Axes = None,
    **kwargs: Any,
) -> Any:
    """Sums the second derivatives of a Gaussian blur along the axes.

    >>> ndimage.gaussian_laplace([0.0, 0, 100, 0, 0], sigma=1).round()
    array([ 20.,   0., -40.,   0.,  20.])
    """
    image = arrays.take(input, "input")
    dtype, out = read.output(output, image)
    if dtype in ("float32", "float64") and (
        pairs := _shared(image, sigma, mode, cval, axes, **kwargs)
    ):
        return arrays.deliver(
            passes.sum_of_derivatives(arrays.wide(image), pairs, dtype), image, out
        )
    parts = _derivatives(image, 2, sigma, dtype, mode, cval, axes, kwargs)
    return (
        arrays.deliver(passes.total(parts, dtype), image, out)
        if parts
        else _separable(image, [], output)
    )


def gaussian_gradient_magnitude(
    input: Any,
    sigma: float | Sequence[float],
    output: Any = None,
    mode: Modes = "reflect",
    cval: complex = 0.0,
    *,
    axes: Axes = None,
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
    total = arrays.editable(passes.total(squares, dtype))
    if arrays.is_integer(dtype):
        total = arrays.cast(total, np.result_type(dtype, np.float16).name)
    with np.errstate(invalid="ignore"):
        return arrays.deliver(arrays.cast(arrays.library(total).sqrt(total), dtype), image, out)


docstrings.complete(__name__, _SHARED_DOCS, "from hotloop.scipy import ndimage")
peers.complete(__name__)


def _weighted(
    input: Any,
    weights: Any,
    output: Any,
    mode: str,
    cval: complex,
    origin: Integers,
    axes: Axes,
    flipped: bool,
) -> Any:
    image, weights = arrays.take(input, "input"), arrays.take(weights, "weights")
    model, is_complex = arrays.leader(image, weights), arrays.is_complex(weights.dtype)
    if is_complex and np.iscomplexobj(cval) and not arrays.is_complex(image.dtype):
        raise ValueError("cval is complex, but input is real")
    indices = read.axes(axes, image.ndim)
    rising, shifts = read.in_rising_order(
        indices, read.per_axis(origin, len(indices), "origin"), image.ndim
    )
    if weights.ndim != len(indices) or 0 in weights.shape:
        raise RuntimeError(f"weights has shape {weights.shape}, for {len(indices)} filtered axes")
    origins = tuple(map(read.origin, shifts, weights.shape))

    dtype, out = read.output(output, image, is_complex)
    if isinstance(weights, np.ndarray):
        weights = np.asarray(weights, complex if is_complex else float)
    if is_complex and not flipped:
        weights = arrays.editable(weights).conj()
    taps = Filter(weights, rising, origins, read.mode(mode), cval, flipped=flipped)
    return arrays.deliver(passes.run(image, [taps], dtype, out), model, out)


def _derivatives(
    image: Any,
    order: int,
    sigma: Any,
    dtype: str,
    mode: Modes,
    cval: complex,
    axes: Axes,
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


def _shared(
    image: Any,
    sigma: Any,
    mode: Modes,
    cval: complex,
    axes: Axes,
    truncate: float = 4.0,
    radius: Any = None,
) -> list[tuple[Filter, Filter]] | None:
    """Each axis's blur and second derivative, if a Laplacian's terms can share their passes."""
    settings = _by_axis(image, axes, sigma=sigma, mode=mode, radius=radius)
    if len(settings) < 3 or not isinstance(mode, str) or min(it[1] for it in settings) <= 1e-15:
        return None

    def line(order: int, axis: int, width: float, border: str, reach: Any) -> Filter:
        weights = _gaussian(width, order, truncate, reach, image.shape[axis], border)
        return _line(weights, axis, border, cval)

    pairs = [(line(0, *it), line(2, *it)) for it in settings]
    return pairs if all(passes.keeps_border(along) for _, along in pairs) else None


def _by_axis(image: Any, axes: Axes, **settings: Any) -> list[tuple[Any, ...]]:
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


def _edge_lines(
    image: Any, axis: int, smoothing: list[int], mode: Modes, cval: complex
) -> list[Filter]:
    axis = read.axis(axis, image.ndim)
    modes = dict(_by_axis(image, None, mode=mode))
    difference = _line([-1, 0, 1], axis, modes.pop(axis), cval)
    return [difference, *(_line(smoothing, other, modes[other], cval) for other in modes)]


def _separable(image: Any, lines: list[Filter], output: Any) -> Any:
    dtype, out = read.output(output, image)
    if not lines:  # SciPy then only assigns the input to the output
        return arrays.deliver(arrays.copy(image, dtype), image, out)
    return arrays.deliver(passes.run_lines(image, lines, dtype, out), image, out)
