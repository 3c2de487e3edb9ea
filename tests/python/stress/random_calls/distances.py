"""Random calls of paired_distances, cdist, pdist and knn."""

import functools
import math

import numpy as np

import hotloop as hl
from random_calls import draws
from random_calls.case import Case, Theme
from random_calls.draws import pick
from random_calls.layouts import Stored
from support.distance_reference import (
    METRICS,
    WEIGHTED,
    assert_in_bounds,
    default_parameters,
    reference,
)
from support.distances import random_parameters, random_rows
from support.neighbours import assert_neighbours

TERMS = 30_000  # in the reference for a case of the least effort
POWERS = [0.02, 0.1, 0.25, 0.5, 1, 1.5, 2, 3, 7, 100, np.inf]


def random_dtypes(rng, result):
    if result == "bfloat16":
        return "bfloat16", pick(rng, "bfloat16", "float32")
    if result == "float32":
        return tuple(pick(rng, *["float32"] * 5, "float16") for _ in range(2))
    first = pick(rng, "float64", "float64", "float64", "bool", pick(rng, *draws.INTEGERS))
    pair = first, pick(rng, first, first, first, "float64", "float32")
    return pair[:: pick(rng, 1, -1)]


def independent_rows(rng, shapes, metric):
    return [random_rows(rng, shape, metric) for shape in shapes]


def clustered_rows(rng, shapes, metric):
    """Exact and noisy copies of a few rows."""
    centres = random_rows(rng, (pick(rng, 1, 2, 5), shapes[0][-1]), metric, densities=(1, 0.6))
    noise = pick(rng, 0, 1e-6, 1e-4, 1e-2, 0.1)
    return [
        centres[rng.integers(len(centres), size=shape[:-1])] * rng.normal(1, noise, shape)
        for shape in shapes
    ]


def softmax_rows(rng, shapes, _metric):
    """Probabilities, of which the least may be tiny, subnormal or 0."""
    spread = pick(rng, 3, 10, 40, 300)
    logits = [rng.normal(0, spread, shape) for shape in shapes]
    powers = [np.exp(it - it.max(-1, keepdims=True)) for it in logits]
    return [it / it.sum(-1, keepdims=True) for it in powers]


def table_rows(rng, shapes, _metric):
    """Correlated columns in different units, of which one may be constant."""
    features = shapes[0][-1]
    units = 10.0 ** rng.integers(-3, 3, features)
    own = np.full(features, pick(rng, 1, 1e-2, 1e-3))
    shared = np.ones(features)
    if rng.random() < 0.3:
        own[-1] = shared[-1] = 0
    return [
        np.abs(5 + shared * rng.normal(size=(*shape[:-1], 1)) + own * rng.normal(size=shape))
        * units
        for shape in shapes
    ]


STRUCTURES = [clustered_rows, softmax_rows, table_rows]


def random_operands(rng, shapes, dtypes, metric):
    """Rows that are sparse, tied, equal or nearly equal; at any scale; and with special values."""
    style = pick(rng, "plain", "plain", "whole", "offset", "scaled", "special")
    pair = pick(rng, *[independent_rows] * 3, *STRUCTURES)(rng, shapes, metric)
    if pair[0].size and pair[1].size and rng.random() < 0.4:
        x, y = (it.reshape(-1, it.shape[-1]) for it in pair)
        y[rng.integers(len(y))] = x[rng.integers(len(x))] * pick(rng, 1, 1 + 1e-4, 0)
    narrowest = min(
        (np.finfo(draws.holder(it)).maxexp for it in dtypes if "float" in it), default=16
    )
    # Mahalanobis multiplies a row by VI, whose sums must not overflow float64.
    margin = 64 if metric == "mahalanobis" and narrowest > 128 else 0
    reach = narrowest - 4 - margin
    exponent = int(rng.integers(-reach - 12, reach))
    for values, dtype in zip(pair, dtypes, strict=True):
        if "float" not in dtype:
            values *= pick(rng, 2, 100, 1e9)
        if style == "whole":
            np.rint(values, out=values)
        elif style == "offset":
            values += 1000
        elif style == "scaled" and "float" in dtype:
            np.ldexp(values, exponent, out=values)
        elif style == "special" and "float" in dtype:
            specials = pick(rng, [np.nan], [np.inf, -np.inf], draws.extremes(dtype))
            draws.sprinkle(rng, values, [np.nan] if metric == "mahalanobis" else specials)
    pair = [draws.to_nearest(values, dtype) for values, dtype in zip(pair, dtypes, strict=True)]
    if metric == "mahalanobis":  # which may give NaN or infinity for a value that overflowed
        pair = [np.where(np.isinf(it), np.nan, it) if it.dtype.kind == "f" else it for it in pair]
    if metric == "hamming" and rng.random() < 0.5:  # neighbours that float64 cannot tell apart
        pair = [it + 2**60 if it.dtype.name in ("int64", "uint64") else it for it in pair]
    return [draws.sometimes_repeated(rng, values) for values in pair]


def random_shapes(rng, operation, metric):
    """Of the two operands, and of the result."""
    terms = TERMS * draws.effort(rng)
    longest = 40 if metric == "mahalanobis" else pick(rng, 8, 40, 40, 300, 70_000)
    features = draws.length(rng, min(longest, terms))
    pairs = terms // (features + 2) // (1 + features // 8 * (metric == "mahalanobis"))
    if operation is hl.pdist:
        n = draws.length(rng, math.isqrt(2 * pairs) + 1) * (rng.random() > 0.01)
        return (n, features), (n, features), (n * (n - 1) // 2,)
    if operation is hl.paired_distances:
        lead = draws.lengths(rng, pick(rng, 0, 1, 1, 1, 2, 3), 5000, pairs)
        x, y = (
            [pick(rng, it, it, it, 1) for it in lead][pick(rng, 0, 0, 0, 1) :] for _ in range(2)
        )
        return (*x, features), (*y, features), np.broadcast_shapes(x, y)
    n, m = draws.lengths(rng, 2, pick(rng, math.isqrt(pairs) * 2, 6000), pairs)
    n *= rng.random() > 0.01
    if operation is hl.cdist:
        return (n, features), (m, features), (n, m)
    n, m = pick(rng, (n, m), sorted((n, m))) if n else (n, m)
    k = pick(rng, draws.length(rng, min(m, 40)), draws.length(rng, m)) * (rng.random() > 0.01)
    return (n, features), (m, features), (n, k)


def have_a_spread(operands, metric):
    """Whether the default V or VI is well defined, and the reference can find it."""
    rows = np.concatenate([it.reshape(-1, it.shape[-1]) for it in operands], dtype=np.longdouble)
    if len(rows) < rows.shape[1] + 2 or rows.shape[1] > 40 or not np.isfinite(rows).all():
        return False
    sizes, spreads = np.abs(rows).max(0), rows.std(0)
    is_constant = (rows == rows[0]).all(0)
    least = np.maximum(1e-6 * sizes, 1e3 * np.finfo(np.result_type(*operands, "f4")).tiny)
    if not ((spreads > least) | is_constant & (metric == "seuclidean")).all():
        return False
    if metric == "seuclidean":
        return True
    standard = ((rows - rows.mean(0)) / spreads).astype(float)
    return np.linalg.cond(np.atleast_2d(np.cov(standard.T))) < 1e9


def assert_ties_in_order(distances, indices):
    before, after = distances[:, :-1], distances[:, 1:]
    tied = (before == after) | np.isnan(before)
    assert (np.diff(indices)[tied] > 0).all(), "a tie did not go to the lowest index"


def make(rng, metric, result):
    operation = pick(rng, hl.paired_distances, hl.cdist, hl.pdist, hl.knn)
    metric = metric or pick(rng, "canberra", "cosine", "jaccard")
    *shapes, shape = random_shapes(rng, operation, metric)
    dtypes = random_dtypes(rng, result)
    operands = random_operands(rng, shapes, dtypes, metric)
    if operation is hl.pdist:
        operands, dtypes = operands[:1], dtypes[:1]
    is_weighted = metric in WEIGHTED and rng.random() < 0.4
    given = random_parameters(rng, shapes[0][-1], metric, is_weighted)
    given = {name: np.asarray(it, pick(rng, "f4", "f8")) for name, it in given.items()}
    if metric == "minkowski":
        given["p"] = pick(rng, *POWERS)
    parameters = given
    sample = operands[1:] if operation is hl.knn else operands
    if ("V" in given or "VI" in given) and rng.random() < 0.6 and have_a_spread(sample, metric):
        given, parameters = {}, default_parameters(metric, *sample)

    def check(found, _):
        x, y = operands[0], operands[-1]
        if operation is hl.pdist:
            x, y = (x[it] for it in np.triu_indices(len(x), 1))
        elif operation is not hl.paired_distances:
            x = x[:, None]
        exact = reference(x, y, metric, **parameters)
        if operation is not hl.knn:
            assert_in_bounds(found, exact, metric, **parameters)
        elif found[0].size:
            assert_neighbours(found, exact, metric, **parameters)
            assert_ties_in_order(*found)

    arguments = [Stored(rng, *it) for it in zip(operands, dtypes, strict=True)]
    arguments += [shape[1], metric] if operation is hl.knn else [metric]
    options = {name: it if name == "p" else Stored(rng, it) for name, it in given.items()}
    is_single = set(dtypes) <= {"float16", "bfloat16", "float32"}
    return Case(
        rng, operation, arguments, options, shape, "float32" if is_single else "float64", check
    )


THEMES = {
    f"{metric}-{result}": Theme(functools.partial(make, metric=metric, result=result), 2)
    for metric in METRICS
    for result in ("float32", "float64")
} | {"distances-bfloat16": Theme(functools.partial(make, metric=None, result="bfloat16"), 1)}
