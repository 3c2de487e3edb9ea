"""The numbers of a pandas DataFrame or Series, as one NumPy array."""

import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

_NUMERIC_KINDS = "biufc"


def values_of_frame(frame: Any) -> NDArray[Any]:
    """The values in the columns' common dtype, as a view if pandas can give one."""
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
    """The values, with NaN for a missing number. Other data is returned as NumPy reads it."""
    values = np.asarray(series)
    if values.dtype != object:
        return values
    # A row of a mixed frame holds objects, and so does a column of bools with a missing value.
    is_present = series.notna().to_numpy()
    if not all(isinstance(value, numbers.Number | np.bool_) for value in values[is_present]):
        return values
    parsed = np.array(np.where(is_present, values, np.nan).tolist())
    return parsed.astype(float) if parsed.dtype == object else parsed  # as for decimals
