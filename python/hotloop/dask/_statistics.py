"""The default V and VI, from the rows of both inputs together, in float64.

Each block gives its moments, which merge by the update of Chan, Golub and LeVeque. A mean is kept
relative to one of its own rows, so a large offset costs no digits and a constant feature has a
variance of exactly 0.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from numpy.typing import NDArray

import hotloop as hl
from hotloop.dask._tree import SUMMARY_META, merge_along

Floats = NDArray[np.float64]


class Moments(NamedTuple):
    rows: int
    origin: Floats
    mean: Floats  # less the origin
    scatter: Floats  # the sums of the deviations' squares (d), or of all their products (d x d)


def variances(x: da.Array, y: da.Array) -> da.Array:
    return _spread(x, y, crossed=False)


def inverse_covariance(name: str, x: da.Array, y: da.Array) -> da.Array:
    """`name` is the operation's, for errors."""
    rows, features = sum(math.prod(it.shape[:-1]) for it in (x, y)), x.shape[-1]
    if rows <= features:
        raise ValueError(
            f"{name}: {rows} rows are too few for the covariance of {features} features, which is "
            f"then singular; at least {features + 1} are needed, or pass VI"
        )
    covariance = _spread(x, y, crossed=True)
    invert = functools.partial(_invert, name)
    return da.map_blocks(invert, covariance, token="hotloop-invert", meta=np.empty(0))


def _spread(x: da.Array, y: da.Array, *, crossed: bool) -> da.Array:
    """The variances, or if `crossed` the covariance, in one block."""
    shape = (x.shape[-1],) * (2 if crossed else 1)
    return da.map_blocks(
        _spread_of_moments,
        *(_moments(table, crossed=crossed) for table in (x, y)),
        token="hotloop-spread",
        new_axis=range(len(shape)),
        chunks=shape,
        meta=np.empty(0),
    )


def _moments(table: da.Array, *, crossed: bool) -> da.Array:
    summarise = functools.partial(_moments_of_block, crossed=crossed)
    parts = da.map_blocks(summarise, table, token="hotloop-moments", meta=SUMMARY_META)
    return merge_along(None, parts, _merge, "hotloop-merge-moments")


def _moments_of_block(block: Any, *, crossed: bool) -> Moments:
    # Feature by feature, since NumPy sums pairwise only along the dense axis.
    values = block.reshape(-1, block.shape[-1]).T.astype(np.float64, order="C")
    origin = values[:, 0].copy()
    with np.errstate(invalid="ignore"):
        values -= origin[:, None]
        mean = values.mean(axis=1)
        values -= mean[:, None]
        scatter = values @ values.T if crossed else np.square(values, out=values).sum(axis=1)
    on_host = (hl.asarray(it, "cpu").to_numpy() for it in (origin, mean, scatter))
    return Moments(values.shape[1], *on_host)


def _merge(parts: Sequence[Moments]) -> Moments:
    rows, origin, mean, scatter = parts[0]
    for part in parts[1:]:
        share = part.rows / (rows + part.rows)
        with np.errstate(invalid="ignore"):
            gap = (part.origin - origin) + (part.mean - mean)
            between = np.outer(gap, gap) if scatter.ndim == 2 else gap * gap
            scatter = scatter + part.scatter + between * (rows * share)
            mean = mean + gap * share
        rows += part.rows
    return Moments(rows, origin, mean, scatter)


def _spread_of_moments(*parts: Moments) -> Floats:
    total = _merge(parts)
    return total.scatter / (total.rows - 1)


def _invert(name: str, covariance: Floats) -> Floats:
    """Gauss-Jordan, with the native test of each pivot, so that the same data are refused."""
    matrix = covariance.copy()
    floors = covariance.diagonal() * (4 * len(matrix) * np.finfo(np.float64).eps)
    for k, floor in enumerate(floors):
        column = matrix[:, k].copy()
        if column[k] <= floor:
            raise ValueError(
                f"{name}: the covariance is singular: feature {k} is constant, or follows from "
                "those before it; drop it, or pass VI"
            )
        matrix[:, k] = 0
        matrix[k, k] = 1
        row = matrix[k] / column[k]
        matrix -= np.outer(column, row)
        matrix[k] = row
    return matrix
