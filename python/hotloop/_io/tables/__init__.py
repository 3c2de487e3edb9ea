"""Tables of numbers in files: delimited text as people save it, and .npy."""

import contextlib
import gzip
import io
import os
import sys
import zlib
from typing import IO

from hotloop._io.tables.npy import MAGIC, read_npy
from hotloop._io.tables.table import Options, Table, TableError
from hotloop._io.tables.text import Progress, read_text
from hotloop._runtime import memory

__all__ = ["Options", "Table", "read_table"]

_CHUNK = 2**26  # bytes read between checks of the free memory


def read_table(path: str, options: Options | None = None, bar: Progress | None = None) -> Table:
    """Reads a file, or standard input for "-". A bad one raises ValueError, in one line.

    Without `options` it must be all numbers, as a filter's weights are, and errors name no flags.
    """
    source = "standard input" if path == "-" else os.fspath(path)
    try:
        with contextlib.nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
            memory.require(0 if path == "-" else os.path.getsize(path), f"reading {source}")
            data = _contents(file, source)
        if data.startswith(b"\x1f\x8b"):
            data = _contents(gzip.open(io.BytesIO(data)), source)  # noqa: SIM115
        is_npy = data.startswith(MAGIC) or source.lower().endswith(".npy")
        table = Table(source, read_npy(data)) if is_npy else read_text(data, source, options, bar)
    except TableError as error:
        remedy = f"; {error.remedy}" if error.remedy and options else ""
        raise ValueError(f"{source}: {error}{remedy}") from None
    transposed = Table(source, table.values.T, table.column_names, table.row_names, *table[4:])
    return transposed if options and options.transpose else table


def _contents(file: IO[bytes] | gzip.GzipFile, source: str) -> bytes:
    whole = io.BytesIO()
    try:
        while whole.write(file.read(_CHUNK)):
            memory.require(whole.tell(), f"reading {source}")
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise TableError("its gzip data is truncated or damaged") from None
    return whole.getvalue()
