"""Reading .npy. The header is judged before any memory is taken, and nothing is unpickled."""

import math
import os
import warnings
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
    shape, is_fortran, dtype = _read_header(file)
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
    with np.errstate(invalid="ignore", over="ignore"):
        return np.atleast_2d(values.astype(np.float64) if dtype.itemsize > 8 else values)


def _read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    damaged = TableError("its .npy header is truncated or damaged")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about headers in an old style
            shape, is_fortran, dtype = _HEADER_READERS[file.read(2)](file)
    except OSError:
        raise
    except Exception:  # NumPy hands the text to Python's parser, which fails in many ways
        raise damaged from None
    if any(isinstance(length, bool) or length.bit_length() > 63 for length in shape):
        raise damaged
    return shape, is_fortran, dtype
