"""Runs SciPy's 1-D filters, one after another, in as few native calls as give the same answer."""

import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

import hotloop as hl
from hotloop._compat import arrays, sums
from hotloop._compat.sums import Filter


def casts_commute(image: Any, lines: Sequence[Filter], dtype: str) -> bool:
    """Whether one cast at the end gives what a cast after each pass does.

    A cast that only wraps does, except to uint64, whose wrapped values the next pass would round.
    """
    return not arrays.is_integer(dtype) or (
        arrays.is_integer(image.dtype)
        and dtype != "uint64"
        and all(sums.is_whole(taps.weights, taps.cval) for taps in lines)
    )


def keeps_border(line: Filter) -> bool:
    """A later pass pads with cval, where one filter of both axes sees this one's sum over cval."""
    is_average = math.isclose(line.weights.sum(), 1, rel_tol=1e-14)
    return line.mode != "constant" or line.cval == 0 or is_average


def joined(first: Filter, second: Filter, weights: Any) -> Filter:
    axes, origins = first.axes + second.axes, first.origins + second.origins
    return first._replace(weights=weights, axes=axes, origins=origins)


def _can_join(first: Filter, second: Filter) -> bool:
    is_short = max(first.weights.size, second.weights.size) <= sums.MAX_JOINED_TAPS
    is_line = first.weights.ndim == 1
    return is_line and is_short and first.mode == second.mode and keeps_border(first)


def run_lines(image: Any, lines: list[Filter], dtype: str, out: Any = None) -> Any:
    """Takes two axes in a call where it can. The innermost two are much the quickest to pair."""
    joins = casts_commute(image, lines, dtype)
    if joins and len(lines) > 2 and all(map(keeps_border, lines)):
        lines = sorted(lines, key=lambda line: line.axes, reverse=True)
    passes = lines[:1]
    for line in lines[1:]:
        if joins and _can_join(passes[-1], line):
            passes[-1] = joined(passes[-1], line, np.outer(passes[-1].weights, line.weights))
        else:
            passes.append(line)
    return run(image, passes, dtype, out)


def run(image: Any, passes: list[Filter], dtype: str, out: Any = None) -> Any:
    """Casts after each pass, as SciPy does. It keeps a bool's sum in a byte."""
    if dtype == "bool":
        return arrays.cast(run(image, passes, "uint8"), "bool")
    for taps in passes[:-1]:
        image = sums.apply(image, taps, dtype)
    return sums.apply(image, passes[-1], dtype, out)


def total(parts: Iterable[Any], dtype: str) -> Any:
    """Their sum, in which integers wrap."""
    if dtype in ("float32", "float64"):
        return functools.reduce(hl.add, parts)
    wide = dtype if arrays.is_complex(dtype) else "int64"  # PyTorch adds few unsigned types
    return arrays.cast(sum(arrays.cast(arrays.editable(part), wide) for part in parts), dtype)


def sum_of_derivatives(image: Any, pairs: list[tuple[Filter, Filter]], dtype: str) -> Any:
    """Adds up, for each of three or more axes, its derivative under the other axes' blurs.

    `pairs` has each axis's blur and derivative, which must all keep the border. The terms share
    their passes, so these grow only as fast as the axes do.
    """
    (blur_x, along_x), (blur_y, along_y), *rest = sorted(pairs, key=lambda it: -it[0].axes[0])
    terms = [blur_x, along_y], [along_x, blur_y]
    result = total((run_lines(image, lines, dtype) for lines in terms), dtype)
    blurred, waiting = image, [blur_x, blur_y]
    for blur, along in rest:
        blurred, waiting = run_lines(blurred, waiting, dtype), [blur]
        result = hl.add(run(result, [blur], dtype), run(blurred, [along], dtype))
    return result
