"""Runs the native checks on a call, without reading a chunk or initializing a GPU."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

import hotloop as hl
from hotloop._runtime.explaining import dry_run
from hotloop._runtime.wrappers import check_together, unwrap_lazily

_ACCELERATOR = re.compile(r"(cuda|opencl)(:\d+)?")


def is_stored(value: Any) -> bool:
    """Whether it is an array whose values lie elsewhere, as Dask's, Zarr's and CuPy's do."""
    is_array = isinstance(getattr(value, "dtype", None), np.dtype)
    return is_array and not isinstance(value, np.ndarray | np.generic)


def stand_in(value: Any) -> Any:
    """The values with any mask, or for a stored array, a broadcast 1 of its shape and dtype."""
    data = unwrap_lazily(value).as_masked_array()
    if not is_stored(data):
        return data
    return np.broadcast_to(np.ones((), data.dtype.newbyteorder("=")), data.shape)


def check(
    name: str, arrays: Mapping[str, Any], device: object, call: Any = None, /, **options: Any
) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """Raises what the native call would, or gives the shape and dtype of its result.

    `call` takes the arrays and the options by keyword, if `hotloop`'s function does not.
    """
    check_together(name, arrays)
    for label, array in arrays.items():
        if is_stored(array) and any(map(math.isnan, array.shape)):
            raise ValueError(
                f"{name}: {label} has unknown chunk sizes; call its compute_chunk_sizes() first"
            )
    # Only a worker can tell whether it has a device, but a malformed name is refused here.
    if device is None or _ACCELERATOR.fullmatch(str(device)):
        device = "cpu"
    stand_ins = {label: stand_in(array) for label, array in arrays.items()}
    plan = dry_run(call or getattr(hl, name), **stand_ins, **options, device=device)
    if plan.dtype == "bfloat16":
        raise TypeError(f"{name}: dtype is bfloat16, which NumPy lacks; pass dtype='float32'")
    return plan.shape, np.dtype(plan.dtype)
