"""Reading .npy. The array is a view of the file's bytes, and nothing is unpickled."""

import io
import warnings
from typing import Any

import numpy as np
from numpy.lib.format import read_array_header_1_0, read_array_header_2_0
from numpy.typing import NDArray

from hotloop._io.tables.table import TableError

MAGIC = b"\x93NUMPY"


def read_npy(data: bytes) -> NDArray[Any]:
    file = io.BytesIO(data)
    if file.read(len(MAGIC)) != MAGIC:
        raise TableError("it is not a .npy file" if data else "the file is empty")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about headers in an old style
            read_header = read_array_header_1_0 if file.read(2)[0] == 1 else read_array_header_2_0
            shape, is_fortran, dtype = read_header(file)
        if dtype.kind in "biuf":
            values = np.ndarray(shape, dtype, data, file.tell(), order="F" if is_fortran else "C")
    except Exception:  # NumPy hands the header to Python's parser, which fails in many ways
        raise TableError("the file is truncated or damaged") from None
    if dtype.kind not in "biuf":
        contents = "pickled Python objects" if dtype.hasobject else dtype
        raise TableError(f"it holds {contents}, but a table holds real numbers")
    if values.ndim not in (1, 2) or not values.size:
        raise TableError(f"its shape is {shape}, but a table has 1 or 2 axes, and is not empty")
    with np.errstate(invalid="ignore", over="ignore"):
        return np.atleast_2d(values.astype(np.float64) if dtype.itemsize > 8 else values)
