"""Refusing numbers that may not be values: numeric headers, numeric row names and totals."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hotloop._tables.header import Head
from hotloop._tables.table import TableError, shown

_LABEL = re.compile(
    r"(.*[\W_])?(id|name|no|nr|num|number|code|key)\.?|index|row|label|sample|subject|patient"
    r"|participant|case|item|gene|species|site|station|country|region|city|year|date|zip",
    re.IGNORECASE,
)
_TOTAL = re.compile(r"((grand|sub) ?)?totals?:?|sum|summe|gesamt|mean|average", re.IGNORECASE)
_YEARS = (1800, 2200)


def _is_whole(values: NDArray[Any]) -> bool:
    return bool((values == np.round(values)).all())


def _is_even(values: NDArray[Any]) -> NDArray[Any]:
    """For each row, whether it moves in equal steps."""
    steps = np.diff(values)
    return np.asarray((steps == steps[..., :1]).all(axis=-1) & (steps[..., 0] != 0))


def _is_unlike(top: NDArray[Any], rest: NDArray[Any]) -> bool:
    """Whether `top` rises as column names do (0, 1, 2; years; wavelengths), unlike the rest."""
    if len(top) < 2 or top[0] < 0 or not (np.diff(top) > 0).all():
        return False
    if len(top) >= 8 and not (np.diff(rest) >= 0).all(axis=1).any():
        return True
    if not _is_whole(top):
        return False
    is_year = (rest >= _YEARS[0]) & (rest <= _YEARS[1])
    if _YEARS[0] <= top[0] and top[-1] <= _YEARS[1] and not is_year.all(axis=1).any():
        return True
    if len(rest) >= 2 and top[0] >= 100 and top[0] > 10 * np.abs(rest).max():
        return True
    counts_from_zero = top[0] == 0 and top[-1] == len(top) - 1
    if not any(map(_is_whole, rest)):
        return bool(counts_from_zero or (len(top) >= 3 and _is_even(top)))
    is_long = len(top) >= (3 if counts_from_zero else 5)
    return bool(is_long and _is_even(top) and not _is_even(rest).all())


def check_first_row(head: Head, values: NDArray[Any], names: list[str] | None) -> None:
    top, rest = values[0], values[1 : len(head.data)]
    if not len(rest):
        return
    is_titled = names and _LABEL.fullmatch(names[0]) and not _LABEL.fullmatch(names[1])
    if is_titled or _is_unlike(top, rest):
        row = head.data[0]
        raise TableError(
            f"line {row.line} ({shown(', '.join(row.cells[:12]))}) may hold column names or values",
            "use --header yes or --header no",
        )


def check_first_column(head: Head, values: NDArray[Any], column: int) -> None:
    first, rest = values[:, 0], values[: len(head.data), 1:]
    if not rest.size or not _is_whole(first):
        return
    cells = head.cells_of(column)
    is_titled = _LABEL.fullmatch(head.title(column)) and len(np.unique(first)) == len(first)
    is_padded = any(re.fullmatch(r"0\d+", cell) for cell in cells)
    # A few small whole numbers often count by chance, or as part of a pattern.
    is_counting = (
        len(rest) >= (5 if _is_whole(rest) else 3)
        and (np.diff(first) == 1).all()
        and not _is_even(rest.T).all()
    )
    if is_titled or is_padded or is_counting:
        start = ", ".join(cells[:3])
        raise TableError(
            f"line {head.data[0].line}, column {column + 1}: "
            f"the column that starts {start} may hold row names or values",
            "use --row-names yes or --row-names no",
        )


def check_last_row(names: list[str], line: int) -> None:
    if len(names) > 2 and _TOTAL.fullmatch(names[-1]) and not _TOTAL.fullmatch(names[0]):
        raise TableError(
            f"line {line} ({shown(names[-1])}) may sum up the rows above it",
            "leave it out with --skip-last 1, or keep it with --skip-last 0",
        )
