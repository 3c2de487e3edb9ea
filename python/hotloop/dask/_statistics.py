"""The default V and VI, from the rows of some tables together, in float64.

Each block gives its moments, which merge by the update of Chan, Golub and LeVeque. A mean is kept
relative to one of its own rows, so a large offset costs no digits and a constant feature has a
variance of exactly 0. A feature whose squares could leave float64's range is first scaled by a
power of two, and so are its values before they are compared.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from numpy.typing import NDArray

import hotloop as hl
from hotloop.dask._blocks import SUMMARY_META, merge_along

Floats = NDArray[np.float64]

SCALES = "scales"  # the label of the features' factors, beside "V" or "VI"
_LARGEST_EXPONENT = 200  # a feature within 2**±200, as all float32 is, needs no scaling


class Moments(NamedTuple):
    rows: int
    sizes: Floats  # each feature's largest magnitude, which sets the scale of the next three
    origin: Floats
    mean: Floats  # less the origin
    scatter: Floats  # the sums of the deviations' squares (d), or of all their products (d x d)


def variances(tables: Sequence[da.Array]) -> dict[str, da.Array]:
    """V and the scales. A constant feature has an infinite variance, which leaves it out."""
    return _parameters("V", _variances, tables, crossed=False)


def inverse_covariance(name: str, tables: Sequence[da.Array]) -> dict[str, da.Array]:
    """VI and the scales. `name` is the operation's, for errors."""
    rows, features = sum(math.prod(it.shape[:-1]) for it in tables), tables[0].shape[-1]
    if rows <= features:
        raise ValueError(
            f"{name}: {rows} rows are too few for the covariance of {features} features, which is "
            f"then singular; at least {features + 1} are needed, or pass VI"
        )
    return _parameters("VI", functools.partial(_inverse, name), tables, crossed=True)


def scaled(block: Any, scales: Floats) -> Any:
    """The block in the units of the statistics."""
    return block if (scales == 1).all() else block * np.asarray(scales, like=block)


def _parameters(
    label: str, conclude: Callable[..., Floats], tables: Sequence[da.Array], *, crossed: bool
) -> dict[str, da.Array]:
    moments = [_moments(table, crossed=crossed) for table in tables]

    def in_one_block(function: Callable[..., Floats], token: str, ndim: int) -> da.Array:
        shape = (tables[0].shape[-1],) * ndim
        return da.map_blocks(
            function, *moments, token=token, new_axis=range(ndim), chunks=shape, meta=np.empty(0)
        )

    return {
        label: in_one_block(conclude, "hotloop-spread", 2 if crossed else 1),
        SCALES: in_one_block(_scales, "hotloop-scales", 1),
    }


def _moments(table: da.Array, *, crossed: bool) -> da.Array:
    summarise = functools.partial(_moments_of_block, crossed=crossed)
    parts = da.map_blocks(summarise, table, token="hotloop-moments", meta=SUMMARY_META)
    return merge_along(None, parts, _merge, "hotloop-merge-moments")


def _exponents(sizes: Floats) -> NDArray[np.intc]:
    """The exponents of the powers of two by which features of these magnitudes are scaled."""
    exponents = np.maximum(np.frexp(sizes)[1], np.finfo(np.float64).minexp)
    return np.where(np.abs(exponents) > _LARGEST_EXPONENT, -exponents, 0).astype(np.intc)


def _on_host(array: Any) -> Any:
    return hl.asarray(array, "cpu").to_numpy()


def _moments_of_block(block: Any, *, crossed: bool) -> Moments:
    # Feature by feature, since NumPy sums pairwise only along the dense axis.
    values = block.reshape(-1, block.shape[-1]).T.astype(np.float64, order="C")
    sizes = _on_host(np.maximum(values.max(axis=1), -values.min(axis=1)))
    values = scaled(values.T, np.ldexp(1.0, _exponents(sizes))).T
    origin = values[:, 0].copy()
    with np.errstate(invalid="ignore"):
        values -= origin[:, None]
        mean = values.mean(axis=1)
        values -= mean[:, None]
        scatter = values @ values.T if crossed else np.square(values, out=values).sum(axis=1)
    return Moments(values.shape[1], sizes, *map(_on_host, (origin, mean, scatter)))


def _sizes(parts: Sequence[Moments]) -> Floats:
    return np.asarray(np.stack([part.sizes for part in parts]).max(axis=0))


def _rescaled(part: Moments, sizes: Floats) -> Moments:
    change = _exponents(sizes) - _exponents(part.sizes)
    squared = change[:, None] + change if part.scatter.ndim == 2 else 2 * change
    origin, mean = np.ldexp(part.origin, change), np.ldexp(part.mean, change)
    return Moments(part.rows, sizes, origin, mean, np.ldexp(part.scatter, squared))


def _merge(parts: Sequence[Moments]) -> Moments:
    sizes = _sizes(parts)
    (rows, _, origin, mean, scatter), *rest = (_rescaled(part, sizes) for part in parts)
    for part in rest:
        fraction = part.rows / (rows + part.rows)
        with np.errstate(invalid="ignore"):
            delta = (part.origin - origin) + (part.mean - mean)
            between = np.outer(delta, delta) if scatter.ndim == 2 else delta * delta
            scatter = scatter + part.scatter + between * (rows * fraction)
            mean = mean + delta * fraction
        rows += part.rows
    return Moments(rows, sizes, origin, mean, scatter)


def _scales(*parts: Moments) -> Floats:
    return np.ldexp(1.0, _exponents(_sizes(parts)))


def _variances(*parts: Moments) -> Floats:
    total = _merge(parts)
    return np.where(total.scatter == 0, np.inf, total.scatter / max(total.rows - 1, 1))


def _inverse(name: str, *parts: Moments) -> Floats:
    total = _merge(parts)
    return _invert(name, total.scatter / (total.rows - 1))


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
