"""From a block of lines to its numbers and its names."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hotloop._io.tables.header import Layout
from hotloop._io.tables.numbers import Converter, is_number, is_text
from hotloop._io.tables.sheet import Sheet
from hotloop._io.tables.table import TableError, shown

# NumPy reads only decimal points, so a decimal comma is swapped with the point, and swapped back
# in the names. While the mark is unknown, a point is swapped with a character that no number holds.
_SWAPS = {".": {}, ",": str.maketrans(".,", ",."), None: str.maketrans(".\0", "\0.")}
_ZEROS, _LONG = str.maketrans("123456789", "0" * 9), "0" * 16  # float64 holds any 15 digits


class BlockReader:
    def __init__(self, sheet: Sheet, layout: Layout, features: list[int], mark: str | None) -> None:
        self._sheet, self._layout, self._features = sheet, layout, features
        self._converter = Converter(mark, sheet.separator)
        self._converter.learn_from([cell for i in features for cell in layout.sample[i]])
        width = max(len(layout.sample), len(sheet.cells(layout.lines[0])))
        is_feature = np.isin(np.arange(width), features)
        runs = itertools.groupby(is_feature.tolist())
        self._dtype = np.dtype([("", "d" if key else "O", (len(list(run)),)) for key, run in runs])
        self._others = np.flatnonzero(~is_feature).tolist()
        self._rounded: dict[tuple[int, int], int] = {}  # whole numbers, by line and feature

    def read(self, lines: list[int], label: int | None) -> tuple[NDArray[Any], list[str]]:
        """Plain rows go through NumPy's parser, which rounds correctly. Others go cell by cell."""
        swap, separator = _SWAPS[self._converter.mark], self._sheet.separator
        texts = [self._sheet.lines[n] for n in lines]
        texts = [text.translate(swap) for text in texts] if swap else texts
        delimiter = None if separator == " " else separator.translate(swap)
        try:
            records = np.loadtxt(texts, self._dtype, None, delimiter, quotechar='"', ndmin=1)
        except ValueError:
            return self._read_cells(lines, label)
        runs = [records[name] for name in self._dtype.names or ()]
        columns = (cells for run in runs if run.dtype == object for cells in run.T.tolist())
        others = dict(zip(self._others, columns, strict=True))
        outside = any("".join(others[i]).strip() for i in others if i not in self._layout.columns)
        names = [] if label is None else others[label]
        # NumPy takes a quote after a space for part of the cell.
        is_odd = outside or len(records) < len(lines) or any(name[:2] == ' "' for name in names)
        values = np.hstack([run for run in runs if run.dtype != object])
        large = lines if (np.abs(values) >= 2**53).any() else []
        shapes = "\n".join(self._sheet.lines[n] for n in large).translate(_ZEROS)
        if is_odd or shapes.count(_LONG) > shapes.count("." + _LONG):
            return self._read_cells(lines, label)
        return values, [name.translate(swap) for name in names] if swap else names

    def unrounded(self, values: NDArray[Any], lines: list[int]) -> NDArray[Any]:
        """The rows read from `lines`, as 64-bit integers if float64 has rounded a whole number."""
        rows = {line: i for i, line in enumerate(lines)} if self._rounded else {}
        if not (exact := {(rows[n], k): it for (n, k), it in self._rounded.items() if n in rows}):
            return values
        values[places := tuple(np.transpose(list(exact)))] = 0
        ends = [float(values.min()), float(values.max()), *exact.values()]
        held = np.iinfo(np.int64 if max(ends) < 2**63 else np.uint64)
        if held.min <= min(ends) <= max(ends) <= held.max and (values == values.round()).all():
            values = values.astype(held.dtype)
            values[places] = np.array(list(exact.values()), held.dtype)
            return values
        (i, k), whole = next(iter(exact.items()))
        cell = f"line {lines[i]}, {self._layout.place(self._features[k])}: {shown(str(whole))}"
        problem = f"{cell} would be rounded, as the table fits neither float64 nor 64-bit integers"
        raise TableError(problem, "subtract an offset, or add a decimal mark to accept that")

    def _read_cells(self, lines: list[int], label: int | None) -> tuple[NDArray[Any], list[str]]:
        rows, columns = [self._sheet.cells(n) for n in lines], self._layout.columns
        for line, row in zip(lines, rows, strict=True):
            for i in (*range(min(columns.start, len(row))), *range(columns.stop, len(row))):
                if row[i]:
                    problem = f"line {line}, column {i + 1}: {shown(row[i])} lies outside the table"
                    raise TableError(problem, "if the cells are parted wrongly, use --separator")
            row += [""] * (columns.stop - len(row))
        cells = [row[i] for row in rows for i in self._features]
        self._converter.learn_from(distinct := list(dict.fromkeys(cells)))
        values = list(map({cell: self._converter.number(cell) for cell in distinct}.get, cells))
        if None in values:
            i, k = divmod(values.index(None), len(self._features))
            raise self._refusal(lines[i], rows[i], self._features[k])
        block = np.reshape(np.array(values, float), (len(rows), -1))
        for i, k in np.argwhere(np.abs(block) >= 2**53).tolist():
            if whole := self._converter.if_rounded(rows[i][self._features[k]]):
                self._rounded[lines[i], k] = whole
        return block, [] if label is None else [row[label] for row in rows]

    def _refusal(self, line: int, row: list[str], column: int) -> TableError:
        layout, cell, remedy = self._layout, row[column], ""
        if line == layout.lines[0] and not layout.header_line:
            remedy = f"if it is a header, use --header yes; if a title, --skip-first {line}; "
        elif line == layout.lines[0] and not any(map(is_number, row)):
            remedy = f"a header is one line, so to take this one use --skip-first {line - 1}; "
        elif line == layout.lines[-1] and not any(row[i] for i in self._features[1:]):
            remedy = "if the line is a footnote, use --skip-last 1; "
        if is_number(cell):
            remedy = "use --decimal point or --decimal comma"
        elif is_text(cell) and column == layout.columns[0]:
            remedy += "if the column holds names, use --row-names yes"
        else:
            remedy += f"to leave the column out, use --ignore {column + 1}"
        problem = self._converter.problem(cell)
        return TableError(f"line {line}, {layout.place(column)}: {problem}", remedy)
