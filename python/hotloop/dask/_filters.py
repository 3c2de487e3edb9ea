"""correlate, convolve, gaussian_filter and uniform_filter."""

from collections.abc import Mapping, Sequence
from typing import Any

import dask.array as da
import numpy as np

from hotloop._compat.ranks import footprint_of
from hotloop._ops.filters import MODES
from hotloop.dask._blocks import as_dask, empty, meta_for, native
from hotloop.dask._checks import check
from hotloop.dask._halos import map_with_halos


def correlate(
    image: Any,
    weights: Any,
    *,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int | Sequence[int] = 0,
    extent: str = "same",
    axes: int | Sequence[int] | None = None,
    method: str = "auto",
    nan_policy: str = "propagate",
    nodata: float | None = None,
    dtype: Any = None,
    device: object = None,
) -> da.Array:
    """Slides `weights` over `image` as `hotloop.correlate` does, lazily and chunk by chunk.

    >>> hd.correlate(np.array([0.0, 1, 0]), [1, 2, 3]).compute()
    array([3., 2., 1.])
    """
    return map_filter("correlate", **locals())


def convolve(
    image: Any,
    weights: Any,
    *,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int | Sequence[int] = 0,
    extent: str = "same",
    axes: int | Sequence[int] | None = None,
    method: str = "auto",
    nan_policy: str = "propagate",
    nodata: float | None = None,
    dtype: Any = None,
    device: object = None,
) -> da.Array:
    """Slides the flipped `weights` over `image` as `hotloop.convolve` does, chunk by chunk.

    >>> hd.convolve(np.array([0.0, 1, 0]), [1, 2, 3]).compute()
    array([1., 2., 3.])
    """
    return map_filter("convolve", **locals())


def gaussian_filter(
    image: Any,
    sigma: float | Sequence[float],
    *,
    order: int | Sequence[int] = 0,
    mode: str = "reflect",
    cval: float = 0.0,
    truncate: float = 4.0,
    axes: int | Sequence[int] | None = None,
    method: str = "auto",
    nan_policy: str = "propagate",
    nodata: float | None = None,
    dtype: Any = None,
    device: object = None,
) -> da.Array:
    """Blurs `image` as `hotloop.gaussian_filter` does, lazily and chunk by chunk.

    >>> import dask.array as da
    >>> hd.gaussian_filter(da.from_array([0.0, 0, 100, 0, 0], chunks=2), 1).compute().round()
    array([ 6., 24., 40., 24.,  6.])
    """
    return map_filter("gaussian_filter", **locals())


def uniform_filter(
    image: Any,
    size: int | Sequence[int],
    *,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int | Sequence[int] = 0,
    axes: int | Sequence[int] | None = None,
    nan_policy: str = "propagate",
    nodata: float | None = None,
    dtype: Any = None,
    device: object = None,
) -> da.Array:
    """Takes the means of boxes as `hotloop.uniform_filter` does, lazily and chunk by chunk.

    >>> hd.uniform_filter(np.array([0.0, 0, 8, 0]), 2).compute()
    array([0., 0., 4., 4.])
    """
    return map_filter("uniform_filter", **locals())


def map_filter(name: str, device: object, **options: Any) -> da.Array:
    given: dict[str, Any] = {it: options.pop(it) for it in ("image", "weights") if it in options}
    if (footprint := options.get("footprint")) is not None:
        is_lazy = isinstance(footprint, da.Array)
        options["footprint"] = footprint_of(
            footprint.compute() if is_lazy else footprint, "footprint"
        )
    shape, dtype = check(name, given, device, **options)
    options |= {"dtype": dtype.name} if "dtype" in options else {}
    image, *weights = arrays = [as_dask(array) for array in given.values()]
    meta = meta_for(arrays, dtype)
    if 0 in shape:
        return empty(meta, shape)
    # The options are copied, so that the caller cannot change them before the computation.
    options = {
        label: value.copy()
        if label == "footprint" and value is not None
        else np.asarray(value).tolist()
        for label, value in options.items()
    }
    axes = np.arange(image.ndim) if options["axes"] is None else np.ravel(options["axes"])
    # A bank's new axes come first. Counted from the end, the others keep their numbers.
    axes = axes % image.ndim - image.ndim
    options["axes"], image = axes.tolist(), image[(np.newaxis,) * (len(shape) - image.ndim)]
    depths = np.zeros(image.ndim, int)
    taps = weights[0].shape[-len(axes) :] if weights else options.get("size")
    taps = taps if footprint is None else options["footprint"].shape
    depths[axes] = np.minimum(_reach(options, taps), np.take(image.shape, axes))
    others = np.delete(np.arange(image.ndim), axes).tolist()
    leading = weights[0].ndim - len(axes) if weights else 0
    return map_with_halos(
        name,
        native(name, device, **options),
        image,
        *weights,
        paired=others[len(others) - leading :],
        depths=depths.tolist(),
        wraps=MODES[options["mode"]] == "wrap",
        shape=shape,
        meta=meta,
    )


def _reach(options: Mapping[str, Any], taps: Any) -> Any:
    """The depth of the halo that the filter needs, on each of its axes."""
    if taps is None:
        return np.floor(np.multiply(options["sigma"], options["truncate"]) + 0.5)
    is_same = options.get("extent", "same") == "same"
    return np.array(taps) // 2 + np.abs(options["origin"]) if is_same else np.array(taps) - 1
