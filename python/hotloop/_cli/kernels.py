"""What --kernel can be: a name, an inline matrix or a file."""

import math
import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

import hotloop as hl
from hotloop._io.tables import read_table
from hotloop._io.tables.table import shown
from hotloop._runtime import memory

NAMED = {
    "sharpen": [[0, -1, 0], [-1, 5, -1], [0, -1, 0]],
    "laplace": [[0, 1, 0], [1, -4, 1], [0, 1, 0]],
    "sobel-x": [[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]],
    "sobel-y": [[-1, -2, -1], [0, 0, 0], [1, 2, 1]],
}
FORMS = (
    f"{', '.join(NAMED)}, box:SIDE, gaussian:SIGMA, a matrix such as '1,0,-1;2,0,-2', "
    "or a CSV or .npy file"
)
_BYTES_PER_TAP = 32  # the weights, and the copies that planning makes
_SIDE_PER_SIGMA = 8  # a Gaussian is cut off at four sigmas
_LARGEST_SIZE = 2**62  # beyond any memory, and yet its square is a float
_LONGEST_ECHO = 200  # the most characters of the argument that a message repeats


class Kernel(NamedTuple):
    apply: Callable[..., Any]  # takes an image, and `correlate`'s mode, out and device
    side: float  # the length of the longer side
    blur_gain: float | None  # the weights' sum, if they make a weighted mean


def parse(text: str, normalize: bool) -> Kernel:
    flag = f"--kernel {text if text.isprintable() and len(text) <= _LONGEST_ECHO else shown(text)}"
    name, _, size = text.strip().lower().replace("_", "-").partition(":")
    if name == "gaussian":
        sigma = _number(size)
        if not sigma >= 0:
            raise ValueError(f"{flag}: give a sigma of 0 or more, as in gaussian:2.5")
        memory.require(int(min(sigma, _LARGEST_SIZE)) * _SIDE_PER_SIGMA * _BYTES_PER_TAP, flag)
        blur = partial(hl.gaussian_filter, sigma=sigma, axes=(0, 1))
        return Kernel(blur, _SIDE_PER_SIGMA * sigma, 1.0)
    if name == "box":
        if not size.strip().isdecimal() or float(size.strip()) == 0:
            raise ValueError(f"{flag}: give a whole side of 1 or more, as in box:5")
        side = int(min(float(size.strip()), _LARGEST_SIZE))
        memory.require(side**2 * _BYTES_PER_TAP, flag)
        matrix: ArrayLike = np.full((side, side), 1 / side**2)
    else:
        matrix = NAMED[name] if name in NAMED and not size else _matrix(text, flag)

    with np.errstate(invalid="ignore", over="ignore"):
        weights = np.asarray(matrix, float)
        magnitude = np.abs(weights).sum()
    if not np.isfinite(magnitude):
        raise ValueError(f"{flag}: every weight must be a finite number, and so must their sum")
    if normalize:
        if abs(weights.sum()) <= 1e-12 * magnitude:
            raise ValueError(f"{flag}: the weights sum to 0, so they cannot be normalized")
        weights = weights / weights.sum()
    is_blur = weights.min() >= 0 and weights.max() > 0
    apply = partial(hl.correlate, weights=weights, axes=(0, 1))
    return Kernel(apply, max(weights.shape), float(weights.sum()) if is_blur else None)


def _matrix(text: str, flag: str) -> ArrayLike:
    typed = text.replace("\N{MINUS SIGN}", "-")
    if re.fullmatch(r"[-+\d.eE/,;\s\[\]]*", typed) and re.search(r"\d", typed):
        return _inline(typed)
    if not (Path(text).suffix or os.path.exists(text)):
        raise ValueError(f"{flag} is none of these: {FORMS}")
    return read_table(text).values


def _inline(text: str) -> list[list[float]]:
    """Rows end at a semicolon, a new line or a closing bracket."""
    lines = [line.strip(", \t\r") for line in re.split(r"[;\n\]]", text.replace("[", ""))]
    rows = [re.split(r"\s*,\s*|\s+", line) for line in lines if line]
    for index, row in enumerate(rows, 1):
        if len(row) != len(rows[0]):
            raise ValueError(
                f"--kernel: row {index} has {len(row)} weights, but row 1 has {len(rows[0])}"
            )
        for word in row:
            if math.isnan(_number(word)):
                raise ValueError(f"--kernel: {shown(word)} in row {index} is not a finite number")
    return [[_number(word) for word in row] for row in rows]


def _number(word: str) -> float:
    """A finite decimal or fraction, or else NaN."""
    numerator, slash, denominator = word.partition("/")
    try:
        value = float(numerator) / (float(denominator) if slash else 1)
    except (ValueError, ZeroDivisionError):
        return math.nan
    return value if math.isfinite(value) else math.nan
