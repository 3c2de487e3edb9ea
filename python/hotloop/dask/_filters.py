"""correlate, convolve and gaussian_filter."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import dask.array as da
import numpy as np

from hotloop._filters import MODES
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
    dtype: Any = None,
    device: object = None,
) -> da.Array:
    """A lazy `hotloop.correlate`, whose result has the image's chunks."""
    options = {"mode": mode, "cval": cval, "origin": origin, "extent": extent, "axes": axes}
    return _slide("correlate", image, weights, dtype, device, method=method, **options)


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
    dtype: Any = None,
    device: object = None,
) -> da.Array:
    """A lazy `hotloop.convolve`, whose result has the image's chunks."""
    options = {"mode": mode, "cval": cval, "origin": origin, "extent": extent, "axes": axes}
    return _slide("convolve", image, weights, dtype, device, method=method, **options)


def gaussian_filter(
    image: Any,
    sigma: float | Sequence[float],
    *,
    mode: str = "reflect",
    cval: float = 0.0,
    truncate: float = 4.0,
    axes: int | Sequence[int] | None = None,
    dtype: Any = None,
    device: object = None,
) -> da.Array:
    """A lazy `hotloop.gaussian_filter`, whose result has the image's chunks."""
    name = "gaussian_filter"
    options = {"sigma": sigma, "mode": mode, "cval": cval, "truncate": truncate, "axes": axes}
    shape, dtype = check(name, {"image": image}, device, dtype=dtype, **options)
    sigmas = np.broadcast_to(sigma, len(shape) if axes is None else np.size(axes))
    radii = [math.floor(float(each) * float(truncate) + 0.5) for each in sigmas]
    return _filter(name, [as_dask(image)], radii, shape, dtype, device, options)


def _slide(
    name: str, image: Any, weights: Any, dtype: Any, device: object, **options: Any
) -> da.Array:
    shape, dtype = check(name, {"image": image, "weights": weights}, device, dtype=dtype, **options)
    weights = as_dask(weights)
    taps = np.array(weights.shape)
    depths = taps // 2 + np.abs(options["origin"]) if options["extent"] == "same" else taps - 1
    return _filter(name, [as_dask(image), weights], depths.tolist(), shape, dtype, device, options)


def _filter(
    name: str,
    arrays: Sequence[da.Array],
    depths: Sequence[int],
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    device: object,
    options: Mapping[str, Any],
) -> da.Array:
    """`arrays` is the image and any weights, and `depths` the reach along each filtered axis."""
    meta = meta_for(arrays, dtype)
    if 0 in shape:
        return empty(meta, shape)
    # Plain copies, which the caller cannot change before the computation.
    options = {label: np.asarray(value).tolist() for label, value in options.items()}
    axes = range(len(depths)) if options["axes"] is None else np.ravel(options["axes"]).tolist()
    return map_with_halos(
        name,
        native(name, device, dtype=dtype.name, **options),
        *arrays,
        depths={axis % len(shape): depth for axis, depth in zip(axes, depths, strict=True)},
        wraps=MODES[options["mode"]] == "wrap",
        shape=shape,
        meta=meta,
    )
