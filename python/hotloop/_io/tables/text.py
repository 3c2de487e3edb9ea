"""Reads delimited text: finds its layout, parses its rows, and then checks for ambiguity."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from hotloop._io.tables import ambiguity
from hotloop._io.tables.blocks import BlockReader
from hotloop._io.tables.header import Layout, find_layout
from hotloop._io.tables.labels import called, find_columns, is_square
from hotloop._io.tables.names import from_cell
from hotloop._io.tables.numbers import is_number
from hotloop._io.tables.sheet import Sheet
from hotloop._io.tables.table import Options, Table, TableError
from hotloop._runtime import memory

# Takes a label and a number of steps, and gives a function that counts the steps done.
Progress: TypeAlias = Callable[[str, int], contextlib.AbstractContextManager[Callable[[int], None]]]

_COPIES, _LINE_BYTES = 3, 128  # copies of the text while it is split, and Python's cost per line
_BLOCK_CELLS = 200_000  # a cell that is not a plain number slows only its own block


def read_text(data: bytes, source: str, given: Options | None, bar: Progress | None) -> Table:
    options = given or Options()
    memory.require(_COPIES * len(data) + _LINE_BYTES * data.count(b"\n"), f"reading {source}")
    sheet = Sheet(data, options)
    layout = find_layout(sheet, options)
    features, labels = find_columns(layout, options)
    label = labels[0] if labels and options.row_names is not False else None
    left_out = tuple(layout.place(i) for i in labels if i != label)
    if left_out and not given:
        raise TableError(f"{left_out[0]} is not a column of numbers")

    lines, names, step = layout.lines, list[str](), max(1, _BLOCK_CELLS // len(layout.sample))
    memory.require(8 * len(lines) * len(features), f"reading {source}")
    values = np.empty((len(lines), len(features)))
    reader = BlockReader(sheet, layout, features, options.decimal)
    quiet = contextlib.nullcontext(lambda _: None)
    with bar(f"Reading {os.path.basename(source)}", len(lines)) if bar else quiet as advance:
        for start in range(0, len(lines), step):
            values[start : start + step], cells = reader.read(lines[start : start + step], label)
            names += map(from_cell, cells)
            advance(min(step, len(lines) - start))

    if not is_square(layout):
        with np.errstate(invalid="ignore", over="ignore"):
            ambiguity.check_rows(layout, values, names, options)
            if given:
                ambiguity.check_columns(layout, values, features, labels, options)
    # Under --transpose the rows are features, so a flag that names no column may name a row.
    words, rows = options.ignore + options.keep, names if options.transpose else []
    found = tuple(it for it in words if called(layout.titles, [it]) or called(rows, [it], False))
    unused = [word for word in options.ignore if not called(layout.titles, [word])]
    if ignored := called(rows, unused, by_number=False):
        kept = [i for i in range(len(lines)) if i not in ignored]
        values, names, lines = values[kept], [names[i] for i in kept], [lines[i] for i in kept]
    if not len(values):
        raise TableError("--ignore leaves it no features")
    values = reader.unrounded(values, lines) if given else values
    titles = [layout.titles[i] for i in features]
    row_names, column_names = (it if any(it) else None for it in (names, titles))
    places, unread = tuple(map(layout.place, labels)), tuple(_unread_lines(sheet, layout))
    return Table(source, values, row_names, column_names, places, left_out, unread, found)


def _unread_lines(sheet: Sheet, layout: Layout) -> Iterator[int]:
    """Yields the skipped lines that may be data: those between rows, and any with a number."""
    for n in np.delete(np.arange(len(sheet.lines)), [layout.header_line, *layout.lines]).tolist():
        # In a single column, a blank line may be a missing value.
        is_filled = sheet.lines[n].strip() or len(layout.columns) == 1
        is_inside = layout.lines[0] < n < layout.lines[-1]
        if is_filled and (is_inside or any(map(is_number, sheet.cells(n)))):
            yield n
