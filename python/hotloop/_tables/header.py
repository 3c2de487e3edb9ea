"""Where a table starts: which of a file's first rows are titles, the header and data."""

import collections
import dataclasses
import re

from hotloop._tables.cells import HEAD_ROWS, Block, Sheet
from hotloop._tables.numbers import is_missing, is_number, is_text
from hotloop._tables.table import Options, TableError

_CORNER = re.compile("name|id|label|sample", re.IGNORECASE)  # these stand over the row names
_SLIP = re.compile(r"[-+]?\d|.*\.\d")  # text that may have been meant for a number


@dataclasses.dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]  # up to the last that is not empty

    @property
    def has_numbers(self) -> bool:
        return any(map(is_number, self.cells))

    def filled_to(self, width: int) -> "Row":
        return Row(self.line, self.cells + [""] * (width - len(self.cells)))


@dataclasses.dataclass(frozen=True)
class Head:
    header: Row | None  # as wide as the table
    data: list[Row]  # the first rows, each at least as wide as the table
    columns: range

    def title(self, column: int) -> str:
        return self.header.cells[column] if self.header else ""

    def cells_of(self, column: int) -> list[str]:
        return [row.cells[column] for row in self.data]


def find_head(sheet: Sheet, block: Block, options: Options) -> Head:
    rows = []
    for line, cells in zip(block.lines[:HEAD_ROWS], block.cells[:HEAD_ROWS].tolist(), strict=True):
        cells = list(map(str.strip, cells))
        while not cells[-1]:
            cells.pop()
        rows.append(Row(int(line), cells))
    widths = collections.Counter(len(row.cells) for row in rows if row.has_numbers)
    if not widths:
        raise TableError("it has no rows of numbers", "if it has, try --separator or --skip-first")
    width = max(widths, key=lambda width: (widths[width], width))

    top = next(i for i in range(len(rows)) if _may_start(rows[i : i + 2], width, sheet.separator))
    above, rows = rows[:top], rows[top:]
    header = _short_header(sheet, above[-1], rows, width, options) if above else None
    if header is None and _is_header(rows, options):
        header, rows = rows[0], rows[1:]
    elif header is None:
        start = next((i for i, row in enumerate(above) if _may_be_data(sheet, row, rows[0])), top)
        rows = above[start:] + rows
        if (
            options.header is None
            and len(sheet.comment) == width
            and all(map(is_text, sheet.comment))
        ):
            header = Row(0, sheet.comment)
    if not rows:
        raise TableError("it has no rows of numbers below its header")
    if header is not None:
        width = len(header.cells)
    data = [row.filled_to(width) for row in rows]
    everything = [header, *data] if header else data
    margin = next(i for i in range(width) if any(row.cells[i] for row in everything))
    return Head(header, data, range(margin, width))


def _may_start(pair: list[Row], width: int, separator: str) -> bool:
    """Whether the first of two successive rows is the header or full data, and not a title."""
    row, following = pair[0], pair[-1]
    if len(row.cells) < width:
        return False
    is_wide, is_adjacent = len(row.cells) > width, following.line == row.line + 1
    if row.has_numbers:
        return not is_wide or 2 * sum(map(is_number, row.cells)) >= width
    if following.has_numbers:  # a wide header has lost a column, unless its names hold spaces
        return not is_wide or (is_adjacent and separator != " ")
    return not is_wide and is_adjacent and all(row.cells[1:])


def _is_header(rows: list[Row], options: Options) -> bool:
    if options.header is not None:
        return options.header
    row, below = rows[0], rows[1:]
    if not row.has_numbers:
        over_numbers = [
            cell
            for i, cell in enumerate(row.cells)
            if not below or any(is_number("".join(other.cells[i : i + 1])) for other in below)
        ]
        if len(over_numbers) == 1 and _SLIP.match(over_numbers[0]):
            return False
        return not all(map(is_missing, over_numbers))
    if row.cells[0] or not below or not all(other.cells[0] for other in below):
        return False
    # An empty corner over row names, with numbers for column names, as pandas writes them.
    first_column = [other.cells[0] for other in below]
    counting = [str(i) for i in range(max(len(row.cells), len(below)))]
    return (
        2 * sum(map(is_text, first_column)) > len(first_column)
        or (len(row.cells) > 2 and row.cells[1:] == counting[: len(row.cells) - 1])
        or (len(below) > 2 and first_column == counting[: len(below)])
    )


def _short_header(
    sheet: Sheet, row: Row, below: list[Row], width: int, options: Options
) -> Row | None:
    """A short row just above the data: a title, or R's header, with no cell over the row names."""
    first = below[0]
    if options.header is False or not first.has_numbers or first.line > row.line + 1:
        return None
    lacks_one = len(row.cells) == width - 1
    if row.has_numbers and not (options.header and lacks_one):
        return None
    if _is_padded(sheet, row):
        if _is_header(below, options) and not lacks_one:
            return None
        return row.filled_to(width) if row.cells[1:] else None
    if lacks_one and options.row_names is not False:
        text, labels = sheet.line(first.line), [other.cells[0] for other in below]
        is_quoted = text.startswith('"') and not text.endswith('"')
        is_named = not any(map(is_number, labels)) and not _CORNER.fullmatch(row.cells[0])
        if options.row_names or is_quoted or is_named:
            return Row(row.line, ["", *row.cells])
        if all(label.removeprefix("-").isdigit() for label in labels):
            raise TableError(
                f"line {row.line} has one cell fewer than line {first.line}, "
                "so column 1 may hold row names",
                f"use --row-names yes; or, if it is a title, --skip-first {row.line}; "
                "or, if the commas mark decimals, --separator semicolon",
            )
    if sheet.separator != " " and 1 < len(row.cells) < width and not _is_header(below, options):
        raise TableError(
            f"line {row.line} has {len(row.cells)} names, but line {first.line} has {width} cells",
            f"if it is a title, use --skip-first {row.line}",
        )
    return None


def _is_padded(sheet: Sheet, row: Row) -> bool:
    return sheet.separator != " " and sheet.line(row.line).rstrip(" ").endswith(sheet.separator)


def _may_be_data(sheet: Sheet, row: Row, first: Row) -> bool:
    """Whether a short row above a table with no header may be a row with missing values."""
    if sheet.separator == " ":
        return is_number(row.cells[0]) or (is_text(first.cells[0]) and row.has_numbers)
    is_adjacent = first.line == row.line + 1
    return row.has_numbers or (is_adjacent and _is_padded(sheet, row) and is_text(first.cells[0]))
