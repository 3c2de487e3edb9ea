"""Where a table starts: which of a file's lines are titles, comments, the header and rows."""

import collections
import re
from typing import NamedTuple

from hotloop._io.tables import titles
from hotloop._io.tables.names import from_cell
from hotloop._io.tables.numbers import is_missing, is_number, is_text
from hotloop._io.tables.sheet import COMMENT, SAMPLE_ROWS, Sheet, split
from hotloop._io.tables.table import Options, TableError, shown

_SAMPLE_CELLS, _FEWEST_ROWS = 50_000, 12  # a wide table is judged from fewer rows
_MISTYPED = re.compile(r"[-+]?\d|.*\.\d")  # text that may have been meant for a number


class Row:
    def __init__(self, sheet: Sheet, line: int) -> None:
        self.line, self.cells = line, sheet.cells(line)
        self.width = next((i for i in range(len(self.cells), 0, -1) if self.cells[i - 1]), 0)
        self.has_numbers = any(map(is_number, self.cells))


class Layout(NamedTuple):
    header_line: int  # 0 if there is none, or if it is a comment
    titles: list[str]  # blank if there is no header
    lines: list[int]  # of the rows
    sample: list[tuple[str, ...]]  # the first cells of each column
    columns: range  # all but the empty ones at the sides

    def place(self, column: int) -> str:
        title = self.titles[column]
        return f"column {column + 1}" + (f" ({shown(title)})" if title else "")


def find_layout(sheet: Sheet, options: Options) -> Layout:
    comments = _comments(sheet)
    lines = [n for n in sheet.filled if n not in comments]
    rows, width = _sample(sheet, lines)
    if not width:
        raise TableError("it has no rows of numbers", "if it has, try --separator or --skip-first")
    top = next(i for i in range(len(rows)) if _may_start(rows[i : i + 2], width, sheet.separator))
    header, header_line = [""] * width, 0
    short = max(rows[:top], key=lambda row: (row.width == width - 1, row.line), default=None)
    if short and _is_short_header(sheet, short, rows[top:], options):
        header, header_line = ["", *short.cells[: width - 1]], short.line
    elif _is_header(rows[top:], options):
        header, header_line = rows[top].cells[: max(width, rows[top].width)], rows[top].line
        top += 1
    else:  # so a short line above may be a row with missing values
        top = next((i for i in range(top) if _may_be_row(rows[i], rows[top], sheet)), top)
        # The last comment above the table is where numpy.savetxt puts a header.
        above = max((n for n in comments if n < rows[top].line), default=0)
        cells = split(sheet.lines[above][1:], sheet.separator)
        if options.header is None and len(cells) == width and all(map(is_text, cells)):
            header = cells
    if top == len(rows):
        raise TableError("it has no rows of numbers below its header")
    width = len(header)
    sample = list(zip(*((row.cells + [""] * width)[:width] for row in rows[top:]), strict=True))
    columns = range(next((i for i in range(width) if header[i] or any(sample[i])), 0), width)
    return Layout(header_line, list(map(from_cell, header)), lines[top:], sample, columns)


def _sample(sheet: Sheet, lines: list[int]) -> tuple[list[Row], int]:
    """The first rows, and the usual width of those that hold numbers."""
    rows: list[Row] = []
    for line in lines[:SAMPLE_ROWS]:
        if len(rows) < _FEWEST_ROWS or len(rows) * len(rows[-1].cells) < _SAMPLE_CELLS:
            rows.append(Row(sheet, line))
    widths = collections.Counter(row.width for row in rows if row.has_numbers)
    return rows, max(widths, key=lambda width: (widths[width], width), default=0)


def _comments(sheet: Sheet) -> set[int]:
    """A line such as `# of cars,1,2` is a row if it has a name, numbers and the table's width."""
    marked = {n for n in sheet.filled if sheet.lines[n][:2] in COMMENT}
    plain, width = _sample(sheet, [n for n in sheet.filled if n not in marked] if marked else [])
    start = plain[0].line if plain and not plain[0].has_numbers else 0
    rows = (Row(sheet, n) for n in marked if n > start)
    named = (row for row in rows if is_text(row.cells[0][1:]) and row.has_numbers)
    return marked.difference(row.line for row in named if len(row.cells) >= width)


def _may_start(pair: list[Row], width: int, separator: str) -> bool:
    """Whether the first of two successive rows is the header or a full row, and not a title."""
    row, following = pair[0], pair[-1]
    if row.has_numbers:
        return row.width == width or (row.width > width <= 2 * sum(map(is_number, row.cells)))
    if following.line > row.line + 1 or separator == " ":
        return row.width == width and following.has_numbers
    if following.has_numbers:  # a wider header is over a column with no values
        return row.width >= width
    return row.width == width and all(row.cells[1:width])


def _is_header(rows: list[Row], options: Options) -> bool:
    if options.header is not None:
        return options.header
    row, below = rows[0], rows[1:]
    if not row.has_numbers:
        numeric = next((other.cells for other in below if other.has_numbers), ["0"] * row.width)
        names = [cell for cell, under in zip(row.cells, numeric, strict=False) if is_number(under)]
        is_typo = len(names) == 1 and _MISTYPED.match(names[0])
        return not (is_typo or all(map(is_missing, names)))
    # Numbers name the columns if the corner is "#OTU ID" or the like, or is empty over row names.
    corner, names = row.cells[0], [other.cells[0] for other in below]
    if corner or not below or not all(names):
        return corner.startswith("#") and titles.is_identifier(corner)
    has_index = any(len(it) > 1 and _counts(it, 0) for it in (row.cells[1 : row.width], names))
    is_square = len(names) > 1 and row.cells[1 : len(names) + 1] == names
    return has_index or is_square or 2 * sum(map(is_text, names)) > len(names)


def _counts(cells: list[str], start: int) -> bool:
    return all(cell == str(i) for i, cell in enumerate(cells, start))


def _is_short_header(sheet: Sheet, row: Row, below: list[Row], options: Options) -> bool:
    """Whether the line above the rows is R's header, with no cell over the names, or a title."""
    first, separator = below[0], sheet.separator
    if options.header is False or (row.has_numbers and not options.header):
        return False
    is_padded = len(row.cells) > row.width  # by a spreadsheet, or because the last names are blank
    names, text = [other.cells[0] for other in below], sheet.lines[first.line]
    is_list = row.width > 1 and separator != " "  # a title is one cell
    is_apart = first.line > row.line + 1 and not (is_list and _counts(names, 1))
    if not first.has_numbers or is_apart or (is_padded and row.width == 1):
        return False
    if row.width == first.width - 1 and options.row_names is not False:
        is_quoted = text.startswith('"') and not text.endswith('"')
        # Under a lone name, 1,5 and 2,25 may be numbers with decimal commas.
        is_numbered = _counts(names, 1) and (is_list or separator != ",")
        is_named = is_list and separator != "," and not is_padded
        is_named |= not any(map(is_number, names))
        is_named &= not titles.may_be_label(row.cells[0])
        if options.row_names or is_quoted or is_numbered or is_named:
            return True
        is_list |= "".join(names).replace("-", "").isdigit()
    if is_list and not _is_header(below, options):
        raise TableError(
            f"line {row.line} has {row.width} names, but line {first.line} has {first.width} cells",
            "if column 1 holds row names, use --row-names yes; if commas mark decimals, "
            f"--separator semicolon; if line {row.line} is a title, --skip-first {row.line}",
        )
    return False


def _may_be_row(row: Row, first: Row, sheet: Sheet) -> bool:
    is_alike = is_number(row.cells[0]) or is_text(first.cells[0])
    is_padded = first.line == row.line + 1 and len(row.cells) > row.width
    return (is_alike or sheet.separator != " ") if row.has_numbers else is_alike and is_padded
