"""Puts a call through the native checks, reading no chunk and waking no GPU."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

import hotloop as hl

_ACCELERATOR = re.compile(r"(cuda|opencl)(:\d+)?")


def is_stored(value: Any) -> bool:
    """Whether it is an array whose values lie elsewhere, as Dask's, Zarr's and CuPy's do."""
    is_array = isinstance(getattr(value, "dtype", None), np.dtype)
    return is_array and not isinstance(value, np.ndarray | np.generic)


def stand_in(value: Any) -> Any:
    """For a stored array, ones of its shape and dtype that take no memory. Else the value."""
    if not is_stored(value):
        return value
    return np.broadcast_to(np.ones((), value.dtype.newbyteorder("=")), value.shape)


def check(
    name: str, arrays: Mapping[str, Any], device: object, **options: Any
) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """Raises what the native call would, or gives the shape and dtype of its result."""
    for label, array in arrays.items():
        if is_stored(array) and any(map(math.isnan, array.shape)):
            raise ValueError(
                f"{name}: {label} has unknown chunk sizes; call its compute_chunk_sizes() first"
            )
    # Only a worker can tell whether it has a device, but a malformed name is refused here.
    if device is None or _ACCELERATOR.fullmatch(str(device)):
        device = "cpu"
    stand_ins = {label: stand_in(array) for label, array in arrays.items()}
    plan = hl.explain(getattr(hl, name), **stand_ins, **options, device=device)
    if plan.dtype == "bfloat16":
        raise TypeError(f"{name}: dtype is bfloat16, which NumPy lacks; pass dtype='float32'")
    return plan.shape, np.dtype(plan.dtype)
