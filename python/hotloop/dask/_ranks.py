"""median_filter, percentile_filter, minimum_filter and maximum_filter."""

from collections.abc import Sequence
from typing import Any

import dask.array as da

from hotloop.dask._filters import map_filter


def median_filter(
    image: Any,
    size: int | Sequence[int] | None = None,
    *,
    footprint: Any = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int | Sequence[int] = 0,
    axes: int | Sequence[int] | None = None,
    nan_policy: str = "propagate",
    nodata: float | None = None,
    device: object = None,
) -> da.Array:
    """Takes the median round each pixel as `hotloop.median_filter` does, chunk by chunk.

    >>> hd.median_filter(np.array([1, 1, 90, 2, 2]), 3).compute()
    array([1, 1, 2, 2, 2])
    """
    return map_filter("median_filter", **locals())


def percentile_filter(
    image: Any,
    percentile: float,
    size: int | Sequence[int] | None = None,
    *,
    footprint: Any = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int | Sequence[int] = 0,
    axes: int | Sequence[int] | None = None,
    nan_policy: str = "propagate",
    nodata: float | None = None,
    device: object = None,
) -> da.Array:
    """Takes a percentile round each pixel as `hotloop.percentile_filter` does, chunk by chunk.

    >>> hd.percentile_filter(np.array([5, 1, 4, 2, 3]), 20, 5, mode="wrap").compute()
    array([2, 2, 2, 2, 2])
    """
    return map_filter("percentile_filter", **locals())


def minimum_filter(
    image: Any,
    size: int | Sequence[int] | None = None,
    *,
    footprint: Any = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int | Sequence[int] = 0,
    axes: int | Sequence[int] | None = None,
    nan_policy: str = "propagate",
    nodata: float | None = None,
    device: object = None,
) -> da.Array:
    """Takes the least value round each pixel as `hotloop.minimum_filter` does, chunk by chunk.

    >>> hd.minimum_filter(np.array([5, 5, 1, 5, 5]), 3).compute()
    array([5, 1, 1, 1, 5])
    """
    return map_filter("minimum_filter", **locals())


def maximum_filter(
    image: Any,
    size: int | Sequence[int] | None = None,
    *,
    footprint: Any = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int | Sequence[int] = 0,
    axes: int | Sequence[int] | None = None,
    nan_policy: str = "propagate",
    nodata: float | None = None,
    device: object = None,
) -> da.Array:
    """Takes the greatest value round each pixel as `hotloop.maximum_filter` does, chunk by chunk.

    >>> hd.maximum_filter(np.array([0, 0, 7, 0, 0]), 3).compute()
    array([0, 7, 7, 7, 0])
    """
    return map_filter("maximum_filter", **locals())
