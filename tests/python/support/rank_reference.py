"""Rank filters by sorting each footprint's pixels."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from support.filter_reference import MODES


def ball(radius, ndim=2):
    steps = np.indices((2 * radius + 1,) * ndim) - radius
    return (steps**2).sum(axis=0) <= radius**2


def rank_reference(
    image,
    percentile,
    size=None,
    *,
    footprint=None,
    mode="reflect",
    cval=0.0,
    origin=0,
    axes=None,
    nan_policy="propagate",
    nodata=None,
):
    image = np.asarray(image)
    axes = range(image.ndim) if axes is None else np.ravel(axes)
    axes = [int(it) % image.ndim for it in axes]
    if footprint is None:
        footprint = np.ones(np.broadcast_to(size, len(axes)))
    footprint = np.asarray(footprint) != 0
    pads = [(0, 0)] * image.ndim
    for axis, n, shift in zip(
        axes, footprint.shape, np.broadcast_to(origin, len(axes)), strict=True
    ):
        pads[axis] = (n // 2 + shift, (n - 1) // 2 - shift)

    def windows(values, outside):
        extra = {"constant_values": np.array(outside, values.dtype)} if mode == "constant" else {}
        padded = np.pad(values, pads, MODES[mode], **extra)
        return sliding_window_view(padded, footprint.shape, axes)[..., footprint]

    marker = np.nan if nodata is None else image.dtype.type(nodata)
    lacks_border = np.isnan(cval) or cval == nodata
    missing = windows((image != image) | (image == marker), lacks_border)
    pixels = windows(image, 0 if lacks_border else cval)
    highest = {"f": np.inf, "b": True}.get(image.dtype.kind) or np.iinfo(image.dtype).max
    ordered = np.sort(np.where(missing, image.dtype.type(highest), pixels), axis=-1)
    valid = (~missing).sum(axis=-1)
    rank = np.minimum((valid * float(percentile) / 100).astype(int), valid - 1)
    result = np.take_along_axis(ordered, rank[..., None], -1)[..., 0]
    is_missing = valid == 0 if nan_policy == "omit" else missing.any(axis=-1)
    if is_missing.any():
        result[is_missing] = marker
    return result
