"""Which calls hotloop.accel gives to a drop-in, and which the peer does sooner.

The sizes are where the two take about as long on two cores, allowing for a drop-in's first call.
"""

import functools
import types
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

_PLAIN = (bool, int, float, complex, str, type, type(None), np.generic, np.dtype, range)
_PLAIN_METRICS = (types.FunctionType, functools.partial)
_SMALL, _MEDIUM, _LARGE = 2**12, 2**14, 2**20  # elements


class Rule(NamedTuple):
    first: str  # the name of the first parameter, which is an array
    is_sooner: Callable[..., bool]  # takes the call's arguments, the first by position


def reason_to_pass(rule: Rule, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str | None:
    if not args:
        kwargs = dict(kwargs)
        args = (kwargs.pop(rule.first, None),)
    if not _is_array(args[0]):
        return "the input is not a plain NumPy array"
    try:
        if not rule.is_sooner(*args, **kwargs):
            return "the peer is as quick"
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        return "hotloop does not know these arguments"
    if not all(map(_is_plain, [*args, *kwargs.values()])):
        return "an argument is not a plain value or NumPy array"
    return None


def _is_array(value: Any) -> bool:
    """A subclass may mean something else by its values, and a peer's result may be of its kind."""
    return type(value) in (np.ndarray, np.memmap) and value.dtype.isnative


def _is_plain(value: Any) -> bool:
    if type(value) in (list, tuple):
        return all(map(_is_plain, value))
    return isinstance(value, _PLAIN + _PLAIN_METRICS) or _is_array(value)


def _at_least(elements: int) -> Callable[..., bool]:
    return lambda x, *_, **__: bool(x.size >= elements)


def _passes(x: Any, *_: Any, **__: Any) -> bool:
    """Wide integers are rounded after each pass, as SciPy does, which leaves little to gain."""
    return bool(x.size >= _MEDIUM and (x.dtype.kind in "fc" or x.itemsize <= 2))


def _derivatives(x: Any, *_: Any, **__: Any) -> bool:
    return bool(x.size >= _MEDIUM and x.dtype.kind == "f")


def _ranks(x: Any, *_: Any, **__: Any) -> bool:
    """SciPy has a quicker method for one axis than for several."""
    return bool(x.size >= (_MEDIUM if x.ndim == 1 else _SMALL // 4))


def _binary(x: Any, structure: Any = None, iterations: int = 1, *_: Any, **__: Any) -> bool:
    """SciPy's later iterations visit only the pixels that changed."""
    return bool(x.size >= _MEDIUM and 1 <= iterations <= 32)


def _signals(in1: Any, in2: Any, *_: Any, **__: Any) -> bool:
    smaller, larger = sorted([in1.size, np.size(in2)])
    return bool(larger >= max(_MEDIUM, 32 * smaller))


def _cdist(first: Any, /, *args: Any, **kwargs: Any) -> bool:
    return bool(first.size * len(args[0] if args else kwargs["XB"]) >= 4 * _MEDIUM)


def _pdist(rows: Any, *_: Any, **__: Any) -> bool:
    return _cdist(rows, rows)


def _filter2d(src: Any, ddepth: int, kernel: Any, *_: Any, **__: Any) -> bool:
    return bool(src.size >= (4 * _MEDIUM if np.size(kernel) >= 25 else _LARGE))


def _separable(src: Any, ddepth: int, *args: Any, **kwargs: Any) -> bool:
    return bool(src.size >= _LARGE and np.size(args[0] if args else kwargs["kernelX"]) >= 9)


def _gaussian(src: Any, ksize: Any, *args: Any, **kwargs: Any) -> bool:
    side = max(ksize or (0,)) or 6 * (args[0] if args else kwargs["sigmaX"]) + 1
    return bool(src.size >= _LARGE and side >= 9)


def _blur(src: Any, ksize: Any, *_: Any, **__: Any) -> bool:
    return bool(src.size >= _LARGE and max(ksize) <= 11)


def _box(src: Any, ddepth: int, ksize: Any, *_: Any, **__: Any) -> bool:
    return _blur(src, ksize)


def _edges(src: Any, *_: Any, **__: Any) -> bool:
    return bool(src.size >= _LARGE and src.dtype.kind != "f")


def _median(src: Any, ksize: int, *_: Any, **__: Any) -> bool:
    return bool(src.size >= (_LARGE if ksize <= 3 else 4 * _MEDIUM) and ksize <= 255)


def _erosion(src: Any, kernel: Any, *_: Any, **__: Any) -> bool:
    """OpenCV separates a box, but visits every element of any other footprint."""
    is_intricate = np.size(kernel) >= 100 and not np.all(kernel)
    return bool(src.size >= (_MEDIUM if is_intricate else _LARGE))


def _morphology(src: Any, op: int, kernel: Any, *_: Any, **__: Any) -> bool:
    return _erosion(src, kernel)


def _each(names: str, first: str, is_sooner: Callable[..., bool]) -> dict[str, Rule]:
    return dict.fromkeys(names.split(), Rule(first, is_sooner))


_PASSES = """correlate1d convolve1d gaussian_filter gaussian_filter1d uniform_filter
    laplace prewitt sobel"""
_EXTREMES = """minimum_filter minimum_filter1d maximum_filter maximum_filter1d grey_erosion
    grey_dilation grey_opening grey_closing white_tophat black_tophat morphological_gradient"""
# cv2's arithmetic and SciPy's distance of one pair have no rule, as the peers are never slower.
RULES: dict[str, dict[str, Rule]] = {
    "scipy.ndimage": {
        **_each("correlate convolve", "input", _at_least(_MEDIUM)),
        **_each(_PASSES, "input", _passes),
        **_each("uniform_filter1d", "input", _at_least(_LARGE // 8)),
        **_each("gaussian_laplace gaussian_gradient_magnitude", "input", _derivatives),
        **_each("median_filter rank_filter percentile_filter", "input", _ranks),
        **_each(_EXTREMES, "input", _at_least(_SMALL)),
        **_each("binary_erosion binary_dilation binary_opening binary_closing", "input", _binary),
    },
    "scipy.signal": {
        **_each("convolve correlate fftconvolve oaconvolve", "in1", _signals),
        **_each("convolve2d correlate2d", "in1", _at_least(_SMALL)),
        **_each("medfilt", "volume", _ranks),
        **_each("medfilt2d", "input", _ranks),
    },
    "scipy.spatial.distance": {**_each("cdist", "XA", _cdist), **_each("pdist", "X", _pdist)},
    "cv2": {
        **_each("filter2D", "src", _filter2d),
        **_each("sepFilter2D", "src", _separable),
        **_each("GaussianBlur", "src", _gaussian),
        **_each("blur", "src", _blur),
        **_each("boxFilter", "src", _box),
        **_each("Sobel Scharr Laplacian", "src", _edges),
        **_each("medianBlur", "src", _median),
        **_each("erode dilate", "src", _erosion),
        **_each("morphologyEx", "src", _morphology),
    },
}
