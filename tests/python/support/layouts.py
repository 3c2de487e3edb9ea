"""Ways to lay out the values of a float32 matrix in memory."""

import numpy as np


def unaligned(x):
    copy = np.zeros(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    copy[...] = x
    return copy


def read_only(x):
    copy = x.copy()
    copy.flags.writeable = False
    return copy


LAYOUTS = {
    "fortran": np.asfortranarray,
    "reversed": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "upside down": lambda x: x[::-1].copy()[::-1],
    "padded rows": lambda x: np.pad(x, ((0, 0), (1, 2)))[:, 1:-2],
    "every other": lambda x: x.repeat(2, axis=1)[:, ::2],
    "unaligned": unaligned,
    "big-endian": lambda x: x.astype(">f4"),
    "read-only": read_only,
}
