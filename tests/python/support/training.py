"""Calls that hotloop.torch and hotloop.jax both differentiate and batch.

Each takes the module, and arrays of the listed shapes whose values lie between 0.5 and 2.
"""

import numpy as np
import pytest

X, Y, W = (4, 3), (5, 3), (3,)
ROW = {"axes": -1, "mode": "constant", "cval": 1.5}

FILTERS = {
    "correlate": (lambda on, x, w: on.correlate(x, w, mode="mirror", origin=(0, -1)), X, (2, 3)),
    "convolve": (lambda on, x, w: on.convolve(x, w, extent="full", **ROW), X, W),
    "volume": (lambda on, x, w: on.correlate(x, w, mode="nearest"), (3, 2, 4), (2, 3, 2)),
    "channels": (lambda on, x, w: on.correlate(x, w, axes=(0, 1)), (3, 3, 2), (2, 2, 2)),
    "bank": (lambda on, x, w: on.convolve(x, w, axes=(0, 1), extent="valid"), X, (3, 2, 2)),
    "constant weights": (lambda on, x: on.correlate(x, [[1, 2], [3, 6]], method="separable"), X),
    "gaussian": (lambda on, x: on.gaussian_filter(x, (1, 0.5), order=(0, 1), mode="mirror"), X),
    "sigma": (lambda on, x, s: on.gaussian_filter(x, s, radius=2), X, ()),
    "sigmas": (
        lambda on, x, s: on.gaussian_filter(
            x, s, order=(1, 2), radius=(2, 3), mode="constant", cval=2
        ),
        X,
        (2,),
    ),
    "uniform": (lambda on, x: on.uniform_filter(x, (2, 3), mode="nearest"), X),
    "omit": (
        lambda on, x, w: on.correlate(
            x, w, axes=0, mode="constant", cval=np.nan, nan_policy="omit"
        ),
        X,
        (3, 3),
    ),
    "uniform omit": (
        lambda on, x: on.uniform_filter(x, 3, **ROW, nodata=1.5, nan_policy="omit"),
        X,
    ),
}
OTHERS = {
    "paired": (lambda on, x, y: on.paired_distances(x, y, "canberra"), X, W),
    "cdist": (lambda on, x, y: on.cdist(x, y), (2, *X), Y),
    "pdist": (lambda on, x: on.pdist(x, "cosine"), X),
    "knn": (lambda on, x, y: on.knn(x, y, 2, "neg_inner_product")[0], X, Y),
    "w": (lambda on, x, y, w: on.cdist(x, y, "minkowski", p=3, w=w), X, Y, W),
    "pdist w": (lambda on, x, w: on.pdist(x, w=w), (2, *X), W),
    "knn w": (lambda on, x, y, w: on.knn(x, y, 2, "correlation", w=w)[0], X, (2, *Y), W),
    "knn V": (lambda on, x, y, v: on.knn(x, y, 2, "seuclidean", V=v)[0], X, Y, W),
    "VI": (lambda on, x, y, a: on.knn(x, y, 2, "mahalanobis", VI=a @ a.T)[0], X, Y, (3, 5)),
    "default V": (lambda on, x, y: on.cdist(x, y, "seuclidean"), (2, *X), Y),
    "paired default V": (lambda on, x, y: on.paired_distances(x, y, "seuclidean"), X, W),
    "default VI": (lambda on, x: on.pdist(x, "mahalanobis"), (7, 2)),
    "knn default VI": (lambda on, x, y: on.knn(x, y, 2, "mahalanobis")[0], (2, 2), (7, 2)),
    "named formula": (lambda on, x: on.pdist(x, "jensenshannon"), X),
    "function": (
        lambda on, x, y, w: on.knn(x, y, 2, lambda u, v: np.sum((u - v) ** 2 / (u + v) * w))[0],
        X,
        Y,
        W,
    ),
    "map": (lambda on, x, y, s: on.map(lambda a, b: np.sin(a * s) / b, x, y), X, W, ()),
    "map channels": (lambda on, x, y: on.map(lambda a, b: (a * b).sum(-1), x, y), (2, *X), W),
    "stencil": (
        lambda on, x, w: on.stencil(
            lambda p: np.hypot(p[1] * w, p[0]).sum(), x, (2, 3), mode="wrap"
        ),
        X,
        W,
    ),
}
CALLS = FILTERS | OTHERS


def each_of(calls):
    return pytest.mark.parametrize("name", calls)


def call_and_inputs(name, module, rng, batch=()):
    call, *shapes = CALLS[name]
    return lambda *arrays: call(module, *arrays), [
        rng.uniform(0.5, 2, (*batch, *it)) for it in shapes
    ]
