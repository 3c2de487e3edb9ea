"""Traces a function that a drop-in gets as its metric, if that computes what the peer would."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import hotloop as hl
from hotloop._compat import arrays
from hotloop._formulas.graph import Formula
from hotloop._formulas.tracing import trace_metric


def formula_of(
    name: str, metric: Callable[..., Any], parameters: dict[str, Any], tables: Sequence[Any]
) -> Formula:
    """Raises NotImplementedError if the call is for the peer."""
    for table in tables:
        if not arrays.on_gpu(table) and "float" not in arrays.name_of(table.dtype):
            raise NotImplementedError(
                f"{name}: the metric would get rows of {table.dtype}, but a formula computes in "
                "floats; convert the rows"
            )
    function = functools.partial(metric, **parameters) if parameters else metric
    try:
        first, second = (trace_metric(name, function, tables).frozen() for _ in range(2))
        none = np.empty((0, tables[0].shape[-1]))
        hl.cdist(none, none, first, device="cpu")  # for its limits
    except Exception as error:  # which the peer raises too, if the function is at fault
        raise NotImplementedError(str(error)) from error
    same = functools.partial(np.array_equal, equal_nan=True)
    if first.nodes != second.nodes or not all(map(same, first.arrays, second.arrays)):
        raise NotImplementedError(f"{name}: the metric changes from one call to the next")
    return first
