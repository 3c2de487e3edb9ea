"""The gradients of filters and distances, for hotloop.torch.

`of` is 0 for the first input or 1 for the second, and the result is a new array of its shape.
"""

import functools
from typing import Any

import numpy as np

from hotloop import _core
from hotloop._ops.distances import Metric, describe_metric
from hotloop._ops.filters import describe_filter

_FILTERS = {"correlate": _core.correlate_gradient, "convolve": _core.convolve_gradient}


def distance_gradient(
    operation: str,
    of: int,
    x: Any,
    y: Any,
    metric: Metric,
    p: float | None,
    distances: Any,
    upstream: Any,
    indices: Any = None,
    device: object = None,
) -> Any:
    """`distances` and `indices` are the operation's results. pdist does not read `y`."""
    described, partners = describe_metric(operation, metric, p), None if operation == "pdist" else y
    return _core.distance_gradient(
        operation, of, x, partners, described, distances, upstream, indices, device
    )


@functools.lru_cache(maxsize=64)
def check_metric(operation: str, metric: str) -> None:
    """Raises NotImplementedError if the metric has no gradient."""
    none = np.empty((0, 0))
    pairs = np.empty(0) if operation in ("paired_distances", "pdist") else none
    indices = pairs.astype(np.int64) if operation == "knn" else None
    distance_gradient(operation, 0, none, none, metric, None, pairs, pairs, indices, "cpu")


def filter_gradient(
    operation: str,
    of: int,
    image: Any,
    weights: Any,
    upstream: Any,
    *,
    device: object = None,
    **settings: Any,
) -> Any:
    """`settings` are the operation's mode, cval, origin, extent, axes and method."""
    described = describe_filter(operation, **settings)
    return _FILTERS[operation](image, weights, described, upstream, of, device)
