"""Calls the C library through ctypes, to add two NumPy arrays without copying them."""

import ctypes

import numpy as np

import hotloop

library = ctypes.CDLL(hotloop.library_path())
vector = np.ctypeslib.ndpointer(np.int32, ndim=1, flags="C_CONTIGUOUS")
library.hl_add_i32.argtypes = [vector, vector, vector, ctypes.c_int64, ctypes.c_char_p]
library.hl_last_error.restype = ctypes.c_char_p

a = np.arange(10_000_000, dtype=np.int32)
b = 2 * a
out = np.empty_like(a)
if library.hl_add_i32(a, b, out, a.size, None) != 0:  # None lets hotloop choose the device
    raise RuntimeError(library.hl_last_error().decode())
print(out[:3], out[-1], np.array_equal(out, a + b))
