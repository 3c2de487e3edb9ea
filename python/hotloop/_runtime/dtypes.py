"""Between other libraries' dtypes and the codes of hl_dtype."""

from typing import Any

import numpy as np

_ORDER = "bool uint8 int8 uint16 int16 uint32 int32 uint64 int64 float16 bfloat16 float32 float64"
NAMES = dict(enumerate(_ORDER.split(), start=1))
CODES = {name: code for code, name in NAMES.items()}
_NUMPY_CODES = {np.dtype(name): code for name, code in CODES.items() if name != "bfloat16"}


def code_of_numpy(dtype: np.dtype[Any]) -> int:
    code = _NUMPY_CODES.get(dtype)
    if code is None:
        raise TypeError(
            f"its dtype, {dtype}, is not a bool, an integer, or a float of 16 to 64 bits"
        )
    return code


def code_of(dtype: Any) -> int:
    """For anything that NumPy reads as a dtype, and for PyTorch's dtypes."""
    name = str(dtype).removeprefix("torch.")
    return CODES[name] if name in CODES else code_of_numpy(np.dtype(dtype))
