"""What --kernel can be: a name, an inline matrix or a file."""

import math
import os
import re
from collections.abc import Callable
from functools import partial, reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

import hotloop as hl
from hotloop._io.images.pages import squeezed
from hotloop._io.images.reading import MAX_PIXELS, ImageFile
from hotloop._io.tables import read_table
from hotloop._io.tables.table import shown
from hotloop._runtime import memory

NAMED = ("sharpen", "laplace", "sobel-x", "sobel-y", "sobel-z")
FORMS = (
    f"{', '.join(NAMED)}, box:SIDE, gaussian:SIGMA, median:SIDE, minimum:SIDE, maximum:SIDE, "
    "a matrix such as '1,0,-1;2,0,-2', or a CSV or .npy file"
)
_RANKS = {"median": hl.median_filter, "minimum": hl.minimum_filter, "maximum": hl.maximum_filter}
_BYTES_PER_TAP = 32  # the weights, and the copies that planning makes
_SIDE_PER_SIGMA = 8  # a Gaussian is cut off at four sigmas
_LARGEST_SIZE = 2**62  # beyond any memory
_LARGEST_BOX = 2**31 - 1
_LONGEST_ECHO = 200  # the most characters of the argument that a message repeats


class Kernel(NamedTuple):
    apply: Callable[..., Any]  # takes an image, and `correlate`'s mode, out and device
    side: float  # the length of the longer side
    blur_gain: float | None  # the weights' sum, if they make a weighted mean
    rank: int = 2
    selects: bool = False  # each result is one of the pixels


def parse(text: str, normalize: bool, rank: int = 2) -> Kernel:
    """For the first `rank` axes of an image."""
    flag = f"--kernel {text if text.isprintable() and len(text) <= _LONGEST_ECHO else shown(text)}"
    name, _, size = text.strip().lower().replace("_", "-").partition(":")
    axes = tuple(range(rank))
    sizes = size.split(",") if rank == 3 and size.count(",") == 2 else [size] * rank
    if name == "gaussian":
        sigmas = list(map(_number, sizes))
        if not all(sigma >= 0 for sigma in sigmas):
            raise ValueError(f"{flag}: give a sigma of 0 or more, as in gaussian:2.5")
        side = _SIDE_PER_SIGMA * max(sigmas)
        memory.require(int(min(side, _LARGEST_SIZE)) * _BYTES_PER_TAP, flag)
        return Kernel(partial(hl.gaussian_filter, sigma=sigmas, axes=axes), side, 1.0, rank)
    if name == "box" or name in _RANKS:
        if not all(it.strip().isdecimal() and 0 < float(it) <= _LARGEST_BOX for it in sizes):
            raise ValueError(
                f"{flag}: give a whole side from 1 to {_LARGEST_BOX:,}, as in {name}:5"
            )
        sides = [int(float(it)) for it in sizes]
        if name in _RANKS:
            return Kernel(
                partial(_RANKS[name], size=sides, axes=axes), max(sides), None, rank, True
            )
        return Kernel(partial(hl.uniform_filter, size=sides, axes=axes), max(sides), 1.0, rank)
    if name in NAMED and not size:
        matrix: ArrayLike = _named(name, rank)
    else:
        matrix = _matrix(text, flag) if rank == 2 else _volume(text, flag)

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
    apply = partial(hl.correlate, weights=weights, axes=axes)
    return Kernel(apply, max(weights.shape), float(weights.sum()) if is_blur else None, rank)


def _named(name: str, rank: int) -> NDArray[Any]:
    if name.startswith("sobel"):
        if name == "sobel-z" and rank == 2:
            raise ValueError("--kernel sobel-z needs --volume")
        lines: list[Any] = [[-1, 0, 1] if axis == name[-1] else [1, 2, 1] for axis in "zyx"[-rank:]]
        return np.asarray(reduce(np.multiply.outer, lines))
    steps = np.abs(np.indices([3] * rank) - 1).sum(axis=0)
    laplace: NDArray[Any] = (steps == 1) - 2 * rank * (steps == 0)
    return laplace if name == "laplace" else (steps == 0) - laplace


def _volume(text: str, flag: str) -> NDArray[Any]:
    """3-D weights, such as a measured point spread function."""
    suffix = Path(text).suffix.lower()
    if suffix in (".tif", ".tiff"):
        layers = [squeezed(page.pixels) for page in ImageFile(text, None, MAX_PIXELS).decode()]
        weights = np.stack(layers) if len({it.shape for it in layers}) == 1 else np.empty(0)
    elif suffix == ".npy":
        weights = np.lib.format.open_memmap(text, "r")
    else:
        raise ValueError(f"{flag}: with --volume, give a name, a TIFF stack or a 3-D .npy file")
    if weights.ndim != 3 or weights.size == 0 or weights.dtype.kind not in "buif":
        raise ValueError(f"{flag}: --volume needs a 3-D array of real numbers")
    memory.require(weights.size * _BYTES_PER_TAP, flag)
    return weights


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
