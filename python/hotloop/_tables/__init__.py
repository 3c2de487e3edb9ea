"""Tables of numbers in files: delimited text as people save it, and .npy."""

import contextlib
import os
import sys

from hotloop._tables.npy import MAGIC, read_npy
from hotloop._tables.table import Options, Table, TableError
from hotloop._tables.text import Progress, read_text

__all__ = ["Options", "Table", "read_table"]


def read_table(
    path: str | os.PathLike[str], options: Options | None = None, progress: Progress | None = None
) -> Table:
    """Reads a file, or standard input for "-". A bad one raises ValueError, in one line.

    Without `options` the file is taken for a grid, such as a filter's weights: a first column may
    count upwards, and messages suggest no flags.
    """
    is_piped = os.fspath(path) == "-"
    source = "standard input" if is_piped else os.fspath(path)
    with contextlib.nullcontext(sys.stdin.buffer) if is_piped else open(path, "rb") as file:
        try:
            start = file.read(len(MAGIC))
            if start == MAGIC or source.lower().endswith(".npy"):
                return Table(source, read_npy(start, file, source))
            return read_text(start, file, source, options, progress)
        except TableError as error:
            remedy = f"; {error.remedy}" if error.remedy and options else ""
            raise ValueError(f"{source}: {error}{remedy}") from None
