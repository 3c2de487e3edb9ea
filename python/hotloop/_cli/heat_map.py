"""Drawing distances as a heat map."""

import dataclasses
import io
import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

_FORMATS = ("png", "svg", "pdf")
_INCHES, _DOTS_PER_INCH = (8, 7), 100
_MOST_CELLS = 500  # along an axis: about as many as it has pixels
_MOST_TICKS = 30
_LONGEST_NAME = 24


@dataclasses.dataclass(frozen=True)
class Axis:
    label: str
    count: int
    names: list[str] | None


def format_of(path: str) -> str:
    kind = Path(path).suffix.lower().removeprefix(".")
    if kind not in _FORMATS:
        raise ValueError(f"{path}: a heat map's name must end in .png, .svg or .pdf")
    return kind


def sample(axis: Axis) -> slice:
    """The rows or columns that are drawn."""
    return slice(0, axis.count, math.ceil(axis.count / _MOST_CELLS))


def draw(values: NDArray[Any], rows: Axis, columns: Axis, metric: str, kind: str) -> bytes:
    """`values` holds the sample of each axis."""
    import matplotlib
    from matplotlib.figure import Figure

    # A $ in a name must not start a formula. Letters that the font lacks are drawn as boxes.
    settings: Any = {"text.parse_math": False, "text.usetex": False}
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(_INCHES, _DOTS_PER_INCH, layout="constrained")
        plot = figure.add_subplot()
        image = plot.imshow(
            np.ma.masked_invalid(values),
            cmap=matplotlib.colormaps["viridis"].with_extremes(bad="lightgrey"),
            vmin=0,
            vmax=values[np.isfinite(values)].max(initial=0) or 1,
            aspect="auto",
            interpolation="nearest",
        )
        figure.colorbar(image, label=f"{metric} distance")
        _label(plot.yaxis, rows, rotation=0)
        _label(plot.xaxis, columns, rotation=90)
        picture = io.BytesIO()
        figure.savefig(picture, format=kind)
    return picture.getvalue()


def _label(side: Any, axis: Axis, rotation: int) -> None:
    kept = range(axis.count)[sample(axis)]
    ticks = range(0, len(kept), math.ceil(len(kept) / _MOST_TICKS))
    names = [_short(axis.names[kept[i]]) if axis.names else str(kept[i]) for i in ticks]
    is_crowded = sum(map(len, names)) > 2 * _MOST_TICKS
    side.set_ticks(ticks, names, fontsize=8, rotation=rotation if is_crowded else 0)
    note = f" (1 in {kept.step} of {axis.count:,})" if kept.step > 1 else ""
    side.set_label_text(_printable(Path(axis.label).name) + note)


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _short(name: str) -> str:
    return _printable(name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…")
