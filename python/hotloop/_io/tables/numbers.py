"""From cells to numbers, with one decimal mark for the whole file."""

import re

from hotloop._io.tables.table import shown

MARKS = {"point": ".", "comma": ","}

_OTHER = {".": ",", ",": "."}
_WORDS = {"true": 1.0, "false": 0.0}
_SPECIAL = re.compile(r"[+-]?(nan|inf|infinity)|true|false", re.IGNORECASE | re.ASCII)
_PLAIN = {m: re.compile(rf"[+-]?(\d+(\.|[{m}]\d+)?|[{m}]\d+)([eE][+-]?\d+)?") for m in _OTHER}
_THOUSANDS = r"[+-]?[1-9]\d?\d?([%s '\u2019\xa0\u202f])\d{3}(\1\d{3})*([%s]\d+)?"
_GROUPED = {mark: re.compile(_THOUSANDS % (other, mark)) for mark, other in _OTHER.items()}
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d?\d?[.,]\d{3}")  # 1.234 and 1,234
_MISSING = re.compile(r"|NA|[Nn]/[Aa]|na|null|NULL|None|<NA>|[-\u2013?.]|#N/A|#[A-Z/0]+[!?]")


def _tidy(cell: str) -> str:
    return cell.strip().replace("\u2212", "-")


def _fits(cell: str, mark: str) -> bool:
    return bool(_PLAIN[mark].fullmatch(cell) or _GROUPED[mark].fullmatch(cell))


def is_number(cell: str) -> bool:
    """Whether the cell is a number with either decimal mark."""
    cell = _tidy(cell)
    return _fits(cell, ".") or _fits(cell, ",") or bool(_SPECIAL.fullmatch(cell))


def is_missing(cell: str) -> bool:
    return bool(_MISSING.fullmatch(cell.strip()))


def is_text(cell: str) -> bool:
    return not is_number(cell) and not is_missing(cell)


class Converter:
    """Converts a file's cells. The first cell that can be read in only one way settles the mark."""

    def __init__(self, mark: str | None, separator: str) -> None:
        self.mark = mark
        self._has_thousands = mark is not None
        # Spreadsheets that write 1.234 for 1234 separate their cells with semicolons or tabs.
        self._trusts_points = separator not in ";\t"

    def learn_from(self, cells: list[str]) -> None:
        marked = [_tidy(cell) for cell in cells if "." in cell or "," in cell]
        if self.mark is None and marked:
            sure = (cell for cell in marked if _fits(cell, ".") != _fits(cell, ","))
            if self._trusts_points and not any("," in cell for cell in marked):
                self.mark = "."
            elif cell := next(sure, None):
                self.mark = "." if _fits(cell, ".") else ","
        if self.mark and not self._has_thousands:
            other = _OTHER[self.mark]
            grouped = (cell for cell in marked if other in cell)
            self._has_thousands = any(_fits(c, self.mark) and not _fits(c, other) for c in grouped)

    def number(self, cell: str) -> float | None:
        cell, mark = _tidy(cell), self.mark or "."
        if _AMBIGUOUS.fullmatch(cell) and not (self._has_thousands or cell[-4] == self.mark):
            return None
        if _PLAIN[mark].fullmatch(cell):
            return float(cell.replace(",", "."))
        if grouped := _GROUPED[mark].fullmatch(cell):
            return float(cell.replace(grouped[1], "").replace(",", "."))
        return float(_WORDS.get(cell.lower(), cell)) if _SPECIAL.fullmatch(cell) else None

    def if_rounded(self, cell: str) -> int | None:
        """A number's value, if it is written as a whole one that float64 cannot hold."""
        text = "".join(re.findall(rf"[-\w{self.mark or '.'}]", _tidy(cell)))
        return int(text) if text.lstrip("-").isdigit() and int(text) != float(text) else None

    def problem(self, cell: str) -> str:
        if is_missing(cell):
            return f"the value is missing ({shown(cell)})" if cell else "the value is missing"
        if _AMBIGUOUS.fullmatch(_tidy(cell)):
            return f"the {cell[-4]!r} in {shown(cell)} may mark decimals or thousands"
        if is_number(cell):
            name = "comma" if self.mark == "," else "point"
            return f"{shown(cell)} does not fit the file's decimal {name}"
        return f"{shown(cell)} is not a number"
