"""correlate, convolve and gaussian_filter."""

from collections.abc import Mapping, Sequence
from typing import Any

import dask.array as da
import numpy as np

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
    """A lazy `hotloop.correlate`, whose result has the image's chunks."""
    options = {"mode": mode, "cval": cval, "origin": origin, "extent": extent, "axes": axes}
    options |= {"method": method, "nan_policy": nan_policy, "nodata": nodata}
    given = {"image": image, "weights": weights}
    return _filter("correlate", given, dtype, device, **options)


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
    """A lazy `hotloop.convolve`, whose result has the image's chunks."""
    options = {"mode": mode, "cval": cval, "origin": origin, "extent": extent, "axes": axes}
    options |= {"method": method, "nan_policy": nan_policy, "nodata": nodata}
    given = {"image": image, "weights": weights}
    return _filter("convolve", given, dtype, device, **options)


def gaussian_filter(
    image: Any,
    sigma: float | Sequence[float],
    *,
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
    """A lazy `hotloop.gaussian_filter`, whose result has the image's chunks."""
    options = {"sigma": sigma, "mode": mode, "cval": cval, "truncate": truncate, "axes": axes}
    options |= {"method": method, "nan_policy": nan_policy, "nodata": nodata}
    return _filter("gaussian_filter", {"image": image}, dtype, device, **options)


def _filter(
    name: str, given: Mapping[str, Any], dtype: Any, device: object, **options: Any
) -> da.Array:
    shape, dtype = check(name, given, device, dtype=dtype, **options)
    image, *weights = arrays = [as_dask(array) for array in given.values()]
    meta = meta_for(arrays, dtype)
    if 0 in shape:
        return empty(meta, shape)
    # Plain copies, which the caller cannot change before the computation.
    options = {label: np.asarray(value).tolist() for label, value in options.items()}
    axes = np.arange(image.ndim) if options["axes"] is None else np.ravel(options["axes"])
    depths = np.zeros(image.ndim, int)
    depths[axes] = np.minimum(_reach(options, *weights), np.take(image.shape, axes))
    return map_with_halos(
        name,
        native(name, device, dtype=dtype.name, **options),
        *arrays,
        depths=depths.tolist(),
        wraps=MODES[options["mode"]] == "wrap",
        shape=shape,
        meta=meta,
    )


def _reach(options: Mapping[str, Any], weights: da.Array | None = None) -> Any:
    """How far from pixel i the pixels of output i can lie, on each of the filter's axes."""
    if weights is None:
        return np.floor(np.multiply(options["sigma"], options["truncate"]) + 0.5)
    taps = np.array(weights.shape)
    return taps // 2 + np.abs(options["origin"]) if options["extent"] == "same" else taps - 1
