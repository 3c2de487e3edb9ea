"""From cells to numbers, with one decimal mark for the whole file."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hotloop._tables.table import shown

MARKS = {"point": ".", "comma": ","}

_OTHER = {".": ",", ",": "."}
_WORDS = {"true": 1.0, "false": 0.0}
_SPECIAL = re.compile(r"[+-]?(nan|inf|infinity)|true|false", re.IGNORECASE | re.ASCII)
_PLAIN = {
    mark: re.compile(rf"[+-]?(\d+(\.|[{mark}]\d+)?|[{mark}]\d+)([eE][+-]?\d+)?") for mark in _OTHER
}
_GROUPED = {
    mark: re.compile(
        rf"[+-]?[1-9]\d?\d?([{other} '\u2019\xa0\u202f])\d{{3}}(\1\d{{3}})*([{mark}]\d+)?"
    )
    for mark, other in _OTHER.items()
}
_TWO_WAYS = re.compile(r"[+-]?[1-9]\d?\d?[.,]\d{3}")  # 1.234 and 1,234
_MISSING = re.compile(r"|NA|[Nn]/[Aa]|na|null|NULL|None|<NA>|[-\u2013?.]|#[A-Z/0]+[!?]?")


def _tidy(cell: str) -> str:
    return cell.strip().replace("\u2212", "-")


def _fits(cell: str, mark: str) -> bool:
    return bool(_PLAIN[mark].fullmatch(cell) or _GROUPED[mark].fullmatch(cell))


def is_number(cell: str) -> bool:
    """Whether it is one with either decimal mark."""
    cell = _tidy(cell)
    return _fits(cell, ".") or _fits(cell, ",") or bool(_SPECIAL.fullmatch(cell))


def is_missing(cell: str) -> bool:
    return bool(_MISSING.fullmatch(cell.strip()))


def is_text(cell: str) -> bool:
    return not is_number(cell) and not is_missing(cell)


class CellError(Exception):
    def __init__(self, row: int, column: int, problem: str, is_about_mark: bool) -> None:
        super().__init__(problem)
        self.row, self.column, self.is_about_mark = row, column, is_about_mark


class Converter:
    """Converts a file's blocks in turn. The first block that has marks settles their meaning."""

    def __init__(self, mark: str | None, separator: str) -> None:
        self._mark = mark
        self._has_thousands = mark is not None
        # Spreadsheets that write 1.234 for 1234 part their cells with semicolons or tabs.
        self._trusts_points = separator not in ";\t"

    def convert(self, block: NDArray[Any]) -> NDArray[np.float64]:
        cells: list[str] = block.ravel().tolist()
        text = "\0".join(cells)
        if self._mark is None and ("." in text or "," in text):
            self._mark = self._find_mark(cells, "," in text)
        if "_" not in text and not any(mark in text for mark in _OTHER if mark != self._mark):
            try:  # float() rounds correctly, and here accepts no more than _number does
                plain = text.replace(",", ".").split("\0") if self._mark == "," else cells
                return np.fromiter(map(float, plain), np.float64).reshape(block.shape)
            except ValueError:
                pass
        if self._mark and not self._has_thousands:
            other = _OTHER[self._mark]
            marked = (_tidy(cell) for cell in cells if other in cell)
            self._has_thousands = any(_fits(c, self._mark) and not _fits(c, other) for c in marked)
        values = [self._number(_tidy(cell)) for cell in cells]
        if None in values:
            index = values.index(None)
            row, column = divmod(index, block.shape[1])
            cell = cells[index].strip()
            raise CellError(row, column, self._problem(cell), is_number(cell))
        return np.array(values, np.float64).reshape(block.shape)

    def _find_mark(self, cells: list[str], has_commas: bool) -> str | None:
        if self._trusts_points and not has_commas:
            return "."
        for cell in map(_tidy, cells):
            if _fits(cell, ".") != _fits(cell, ","):
                return "." if _fits(cell, ".") else ","
        return None

    def _number(self, cell: str) -> float | None:
        mark = self._mark or "."
        if _TWO_WAYS.fullmatch(cell) and not (self._has_thousands or cell[-4] == self._mark):
            return None
        if _PLAIN[mark].fullmatch(cell):
            return float(cell.replace(",", "."))
        if grouped := _GROUPED[mark].fullmatch(cell):
            return float(cell.replace(grouped[1], "").replace(",", "."))
        if _SPECIAL.fullmatch(cell):
            return float(_WORDS.get(cell.lower(), cell))
        return None

    def _problem(self, cell: str) -> str:
        if is_missing(cell):
            return f"the value is missing ({shown(cell)})" if cell else "the value is missing"
        if _TWO_WAYS.fullmatch(_tidy(cell)):
            return f"the {cell[-4]!r} in {shown(cell)} may mark decimals or thousands"
        if is_number(cell):
            name = "comma" if self._mark == "," else "point"
            return f"{shown(cell)} does not fit the file's decimal {name}"
        return f"{shown(cell)} is not a number"
