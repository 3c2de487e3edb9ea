"""Reading delimited text, from the cells, the layout and the numbers."""

import contextlib
import itertools
import os
from collections.abc import Callable
from typing import IO, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hotloop import _memory
from hotloop._tables import doubts
from hotloop._tables.cells import Block, Sheet
from hotloop._tables.columns import columns_called, find_columns
from hotloop._tables.header import Head, find_head
from hotloop._tables.names import from_cell
from hotloop._tables.numbers import CellError, Converter, is_text
from hotloop._tables.table import Options, Table, TableError, shown

# Takes a label and a number of steps, and gives a function that counts the steps done.
Progress: TypeAlias = Callable[[str, int], contextlib.AbstractContextManager[Callable[[int], None]]]

_COPIES = 4  # of a file's text, while it is decoded


def read_text(
    start: bytes, file: IO[bytes], source: str, given: Options | None, progress: Progress | None
) -> Table:
    """`start` holds the bytes already read."""
    options = given or Options()
    _memory.require(_COPIES * os.fstat(file.fileno()).st_size, f"reading {source}")
    sheet = Sheet(start + file.read(), options)
    quiet = contextlib.nullcontext(lambda _: None)
    caption = f"Reading {os.path.basename(source)}"
    with progress(caption, sheet.line_count) if progress else quiet as advance:
        blocks = sheet.blocks()
        if (opening := next(blocks, None)) is None:
            raise TableError("it has no rows")
        head = find_head(sheet, opening, options)
        label, columns, left_out = find_columns(head, options)
        converter = Converter(options.decimal, sheet.separator)
        parts, names, line = list[NDArray[np.float64]](), list[str](), 0
        for whole in itertools.chain([opening], blocks):
            skipped = np.searchsorted(whole.lines, head.data[0].line)
            block = Block(whole.lines[skipped:], whole.cells[skipped:])
            _check_margins(block, head)
            _memory.require(8 * block.cells.size * (len(parts) + 1), f"reading {source}")
            try:
                parts.append(converter.convert(block.cells[:, columns]))
            except CellError as error:
                raise _located(error, block, head, columns) from None
            if label is not None:
                names += map(from_cell, block.cells[:, label])
            advance(int(block.lines[-1]) - line)
            line = int(block.lines[-1])
    values = np.concatenate(parts)

    with np.errstate(invalid="ignore", over="ignore"):
        if options.header is None and head.header is None:
            doubts.check_first_row(head, values, names)
        if given and options.row_names is None and label is None:
            doubts.check_first_column(head, values, columns[0])
    if options.skip_last is None:
        doubts.check_last_row(names, line)
    titles = [from_cell(head.title(i)) for i in columns] if head.header else None
    notes = tuple(f"{_column(head, i)} holds labels, and is left out" for i in left_out)
    if notes and not given:
        raise TableError(f"{_column(head, left_out[0])} is not a column of numbers")
    ignored = tuple(word for word in options.ignore if columns_called(head, word))
    return Table(source, values, names if any(names) else None, titles, ignored, notes)


def _check_margins(block: Block, head: Head) -> None:
    outside = np.setdiff1d(np.arange(block.cells.shape[1]), head.columns)
    for row, i in np.argwhere(block.cells[:, outside] != ""):
        if cell := block.cells[row, outside[i]].strip():
            raise TableError(
                f"line {block.lines[row]}, column {outside[i] + 1}: {shown(cell)} lies outside the "
                f"table, which has {len(head.columns)} column{'s' * (len(head.columns) > 1)}",
                "if the cells are parted wrongly, use --separator",
            )


def _column(head: Head, column: int) -> str:
    title = head.title(column)
    return f"column {column + 1}" + (f" ({shown(title)})" if title else "")


def _located(error: CellError, block: Block, head: Head, columns: list[int]) -> TableError:
    line, column = int(block.lines[error.row]), columns[error.column]
    place = f"line {line}, {_column(head, column)}"
    if error.is_about_mark:
        return TableError(f"{place}: {error}", "use --decimal point or --decimal comma")
    remedies = []
    is_words = is_text(block.cells[error.row, column])
    if line == head.data[0].line and head.header is None:
        remedies.append("if the line holds column names, use --header yes")
        remedies.append(f"if it is a title, --skip-first {line}")
    elif line == head.data[0].line and is_words and not head.data[0].has_numbers:
        remedies.append("a header must be one line")
        remedies.append(f"to take this one for it, use --skip-first {line - 1}")
    elif line == block.lines[-1] and not any(block.cells[error.row, columns[1:]]):
        remedies.append("if the line is a footnote, use --skip-last 1")
    if is_words and column == head.columns[0]:
        remedies.append("if the column holds names, use --row-names yes")
    elif is_words and not remedies:
        remedies.append(f"to leave the column out, use --ignore {column + 1}")
    return TableError(f"{place}: {error}", "; ".join(remedies))
