"""The gradients of filters and distances, for hotloop.torch.

`of` is 0 for the first input or 1 for the second, and the result is a new array of its shape.
"""

import functools
from typing import Any

import numpy as np

from hotloop import _core
from hotloop._ops import distances as metrics
from hotloop._ops import filters
from hotloop._runtime import calls
from hotloop._runtime.operands import adopt

_DISTANCES = {
    "paired_distances": _core.paired_distances_gradient,
    "cdist": _core.cdist_gradient,
    "pdist": _core.pdist_gradient,
    "knn": _core.knn_gradient,
}
_FILTERS = {"correlate": _core.correlate_gradient, "convolve": _core.convolve_gradient}


def distance_gradient(
    operation: str,
    of: int,
    x: Any,
    y: Any,
    metric: str,
    p: float | None,
    distances: Any,
    upstream: Any,
    indices: Any = None,
    device: object = None,
) -> Any:
    """`distances` and `indices` are the operation's results. For pdist, `y` is `x`."""
    results = [adopt(distances, operation, "distances"), adopt(upstream, operation, "upstream")]
    if indices is not None:
        results.append(adopt(indices, operation, "indices"))
    settings = (
        metrics.describe_metric(operation, metric, p),
        results[0].view,
        results[1].view,
        None if indices is None else results[2].view,
        of,
    )
    rows = adopt(x, operation, "x"), adopt(y, operation, "y")
    function = _DISTANCES[operation]
    return calls.run(operation, function, *rows, settings, out=None, device=device, others=results)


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
    pixels, taps = adopt(image, operation, "image"), adopt(weights, operation, "weights")
    given = adopt(upstream, operation, "upstream")
    coded = (filters.describe_filter(operation, weights, **settings), given.view, of)
    function = _FILTERS[operation]
    return calls.run(
        operation, function, pixels, taps, coded, out=None, device=device, others=[given]
    )
