"""Reading .npy. The header is judged before any memory is taken, and nothing is unpickled."""

import math
import os
import tokenize
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from hotloop import _memory
from hotloop._tables.table import TableError

MAGIC = b"\x93NUMPY"

_HEADER_READERS: dict[bytes, Any] = {
    b"\1\0": np.lib.format.read_array_header_1_0,
    b"\2\0": np.lib.format.read_array_header_2_0,
    b"\3\0": np.lib.format.read_array_header_2_0,  # differs only in how fields are named
}


def read_npy(start: bytes, file: IO[bytes], source: str) -> NDArray[Any]:
    """`start` holds the bytes already read: as many as MAGIC has."""
    if start != MAGIC:
        raise TableError("it is not a .npy file" if start else "the file is empty")
    try:
        shape, is_fortran, dtype = _HEADER_READERS[file.read(2)](file)
    except (KeyError, ValueError, TypeError, SyntaxError, tokenize.TokenError):
        raise TableError("its .npy header is truncated or damaged") from None
    if dtype.hasobject:
        raise TableError("it holds pickled Python objects, which are never loaded")
    if dtype.kind not in "biuf":
        raise TableError(f"it holds {dtype}, but a table holds real numbers")
    if len(shape) not in (1, 2) or min(shape) < 1:
        raise TableError(f"its shape is {shape}, but a table has 1 or 2 axes, and is not empty")

    size = math.prod(shape) * dtype.itemsize
    truncated = TableError(f"the file is truncated: its shape {shape} needs {size:,} bytes")
    if file.seekable() and os.fstat(file.fileno()).st_size - file.tell() < size:
        raise truncated
    _memory.require(size, source)
    data = file.read(size)
    if len(data) < size:
        raise truncated
    values = np.frombuffer(data, dtype).reshape(shape, order="F" if is_fortran else "C")
    return np.atleast_2d(values.astype(np.float64) if dtype.itemsize > 8 else values)
