"""The rank filters, which have no gradient."""

from collections.abc import Sequence
from typing import Any

import jax

from hotloop._autodiff.filters import Rank
from hotloop.jax import _arguments as read
from hotloop.jax._calls import JAX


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
) -> jax.Array:
    """Takes the median round each pixel, as `hotloop.median_filter` does.

    >>> hj.median_filter([1, 1, 90, 2, 2], 3).tolist()
    [1, 1, 2, 2, 2]
    """
    return _rank("median_filter", **locals())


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
) -> jax.Array:
    """Takes a percentile round each pixel, as `hotloop.percentile_filter` does.

    >>> hj.percentile_filter([5, 1, 4, 2, 3], 20, 5, mode="wrap").tolist()
    [2, 2, 2, 2, 2]
    """
    return _rank("percentile_filter", **locals())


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
) -> jax.Array:
    """Takes the least value round each pixel, as `hotloop.minimum_filter` does.

    >>> hj.minimum_filter([5, 5, 1, 5, 5], 3).tolist()
    [5, 1, 1, 1, 5]
    """
    return _rank("minimum_filter", **locals())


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
) -> jax.Array:
    """Takes the greatest value round each pixel, as `hotloop.maximum_filter` does.

    >>> hj.maximum_filter([0, 0, 7, 0, 0], footprint=[1, 0, 1]).tolist()
    [0, 7, 0, 7, 0]
    """
    return _rank("maximum_filter", **locals())


def _rank(name: str, image: Any, footprint: Any, **given: Any) -> Any:
    pixels = read.pixels(image, name, given["nan_policy"])
    operation = Rank(operation=name, **read.settings(name, given))
    return JAX.call(operation, [pixels, read.constant(footprint, name, "footprint")])[0]
