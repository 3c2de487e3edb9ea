"""The numbers of a pandas DataFrame or Series, as one NumPy array."""

import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

_NUMERIC_KINDS = "biufc"


def values_of_frame(frame: Any) -> NDArray[Any]:
    """In the dtype to which NumPy promotes the columns. It is a view if pandas can give one."""
    dtypes = set(frame.dtypes)
    if all(isinstance(it, np.dtype) and it.kind in _NUMERIC_KINDS for it in dtypes):
        return np.asarray(frame.to_numpy(np.result_type(*dtypes) if dtypes else float))
    columns = []
    for label, column in frame.items():
        columns.append(values_of_series(column))
        if columns[-1].dtype.kind not in _NUMERIC_KINDS:
            raise TypeError(
                f"its column {label!r} holds {column.dtype} values, not numbers; leave it out, or "
                "make it the index"
            )
    return np.stack(columns, axis=1)


def values_of_series(series: Any) -> NDArray[Any]:
    """A missing number becomes NaN. What is not numeric comes back as NumPy reads it."""
    dtype = getattr(series.dtype, "numpy_dtype", None)  # nullable and Arrow columns have one
    if dtype is not None and dtype.kind in _NUMERIC_KINDS:
        if not series.hasnans:
            return np.asarray(series.to_numpy(dtype))
        return np.asarray(series.to_numpy(dtype if dtype.kind == "f" else float, na_value=np.nan))
    values = np.asarray(series)
    if values.dtype != object:
        return values
    # A row of a mixed frame holds objects, and so do bools with a gap.
    is_present = series.notna().to_numpy()
    if not all(isinstance(value, numbers.Number | np.bool_) for value in values[is_present]):
        return values
    parsed = np.array(np.where(is_present, values, np.nan).tolist())
    return parsed.astype(float) if parsed.dtype == object else parsed  # as for decimals
