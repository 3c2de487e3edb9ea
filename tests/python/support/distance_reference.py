"""Every metric in extended precision, sharing no code with hotloop; and the contract's bounds."""

import numpy as np

from support import assert_within

BOOLEAN = ["dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule"]
REAL = [
    "braycurtis",
    "canberra",
    "chebyshev",
    "cityblock",
    "correlation",
    "cosine",
    "euclidean",
    "jensenshannon",
    "mahalanobis",
    "minkowski",
    "seuclidean",
    "sqeuclidean",
]
METRICS = sorted([*BOOLEAN, *REAL, "hamming"])
WEIGHTED = [it for it in METRICS if it not in ("jensenshannon", "mahalanobis", "seuclidean")]

# The tolerance; the cosine distance below which the chord has a bound too; and that bound.
BOUNDS = {"float32": (1e-5, 3e-3, 2e-6), "float64": (1e-12, 1e-5, 1e-14)}


def _boolean(x, y, w, metric):
    both, neither, only_x, only_y = (
        (w * cell).sum(-1) for cell in (x & y, ~x & ~y, x & ~y, ~x & y)
    )
    differ, crossed = only_x + only_y, only_x * only_y
    return {
        "dice": differ / (2 * both + differ),
        "jaccard": np.where(differ == 0, 0, differ / (both + differ)),
        "rogerstanimoto": 2 * differ / (both + neither + 2 * differ),
        "russellrao": (neither + differ) / (both + neither + differ),
        "sokalsneath": 2 * differ / (both + 2 * differ),
        "yule": np.where(crossed == 0, 0, 2 * crossed / (both * neither + crossed)),
    }[metric]


def _cosine(x, y, w):
    """As half the squared chord, since near 0 even long double cancels in 1 - cos."""
    x, y = (it / np.sqrt((w * it * it).sum(-1, keepdims=True)) for it in (x, y))
    return np.minimum((w * (x - y) ** 2).sum(-1) / 2, 2) if w.any() else (x - y).sum(-1) * np.nan


def _centred(x, w):
    x = x - x[..., [w.argmax()]]  # makes a constant row exactly zero
    return x - (w * x).sum(-1, keepdims=True) / w.sum()


def _jensen_shannon(x, y):
    p, q = x / x.sum(-1, keepdims=True), y / y.sum(-1, keepdims=True)
    total = sum(np.where(it == 0, 0, it * np.log(2 * it / (p + q))).sum(-1) for it in (p, q))
    bad_x, bad_y = ((it < 0).any(-1) | (it.sum(-1) == 0) for it in (x, y))
    # NaN prevails, whether it is given or comes from dividing a row by an infinite sum.
    nan_x, nan_y = (
        np.isnan(it.max(-1)) | (it.sum(-1) == np.inf) & (it >= 0).all(-1) for it in (x, y)
    )
    distances = np.where(bad_x | bad_y, np.inf, np.sqrt(np.maximum(total, 0) / 2))
    return np.where(nan_x | nan_y, np.nan, distances)


def _minkowski(diffs, w, p):
    largest = np.where(w > 0, diffs, 0).max(-1, keepdims=True)
    if p == np.inf:
        return largest[..., 0]
    unit = np.where((largest > 0) & (largest < np.inf), largest, 1)
    powers = np.where(w > 0, w * (diffs / unit) ** p, 0 * diffs)
    return unit[..., 0] * powers.sum(-1) ** (1 / np.longdouble(p))


@np.errstate(all="ignore")
def reference(x, y, metric, p=2, w=None, V=None, VI=None):
    """Features lie on the last axis, and the other axes broadcast."""
    x, y = np.asarray(x, np.longdouble), np.asarray(y, np.longdouble)
    w = np.asarray(np.ones(x.shape[-1]) if w is None else w, np.longdouble)
    if metric in BOOLEAN:
        return np.asarray(_boolean(x != 0, y != 0, w, metric))
    diffs = np.abs(x - y)
    formulas = {
        "braycurtis": lambda: (w * diffs).sum(-1) / (w * np.abs(x + y)).sum(-1),
        "canberra": lambda: (w * np.where(diffs == 0, 0, diffs / (np.abs(x) + np.abs(y)))).sum(-1),
        "chebyshev": lambda: _minkowski(diffs, w, np.inf),
        "cityblock": lambda: (w * diffs).sum(-1),
        "correlation": lambda: _cosine(_centred(x, w), _centred(y, w), w),
        "cosine": lambda: _cosine(x, y, w),
        "euclidean": lambda: np.sqrt((w * diffs * diffs).sum(-1)),
        "hamming": lambda: (w * (x != y)).sum(-1) / w.sum(),
        "jensenshannon": lambda: _jensen_shannon(x, y),
        "mahalanobis": lambda: np.sqrt((((x - y) @ np.asarray(VI)) * (x - y)).sum(-1)),
        "minkowski": lambda: _minkowski(diffs, w, p),
        "seuclidean": lambda: np.sqrt((diffs * diffs / np.asarray(V)).sum(-1)),
        "sqeuclidean": lambda: (w * diffs * diffs).sum(-1),
    }
    return np.asarray(formulas[metric]())


def default_parameters(metric, *inputs):
    """From the rows of all the inputs. An infinite variance leaves a constant feature out."""
    rows = np.concatenate([it.reshape(-1, it.shape[-1]) for it in inputs], dtype=np.longdouble)
    centred = rows - rows.mean(0)
    covariance = centred.T @ centred / (len(rows) - 1)
    if metric == "seuclidean":
        return {"V": np.where((rows == rows[0]).all(0), np.inf, covariance.diagonal())}
    return {"VI": np.linalg.inv(_unit_diagonal(covariance)) / _units(covariance)}


def _units(matrix):
    roots = np.sqrt(np.abs(np.asarray(matrix, np.longdouble).diagonal()))
    return np.outer(roots, roots)


def _unit_diagonal(matrix):
    return (np.asarray(matrix) / _units(matrix)).astype(float)


def assert_in_bounds(result, expected, metric, VI=None, **_):
    result = np.asarray(result)
    info = np.finfo(result.dtype)
    tolerance, near, chord_error = BOUNDS[result.dtype.name]
    expected = np.where(expected > info.max, np.inf, expected)
    assert not (result < 0).any()
    if metric in ("correlation", "cosine"):
        assert_within(result, expected, tolerance)
        if expected.dtype == np.longdouble:  # a peer's own results cancel
            chords = (np.sqrt(2 * it[expected < near]) for it in (result, expected))
            assert_within(*chords, chord_error)
    elif metric == "jensenshannon":
        assert_within(result.astype(np.longdouble) ** 2, expected**2, tolerance)
    else:
        if VI is not None:
            condition = np.linalg.cond(_unit_diagonal(VI))
            tolerance *= max(condition / 1e10, 1) if result.dtype == np.float32 else condition
        assert_within(result, expected, expected * tolerance + info.smallest_subnormal)


def assert_distances(result, x, y, metric, **parameters):
    assert_in_bounds(result, reference(x, y, metric, **parameters), metric, **parameters)
