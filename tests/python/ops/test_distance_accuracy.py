"""The contract's error bounds, on seeded data of every length, sparsity and magnitude."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hotloop as hl
from support.distance_reference import WEIGHTED, assert_distances, assert_in_bounds, reference
from support.distances import (
    FORMULAS,
    assert_both_engines,
    both_engines,
    each_float,
    each_formula,
    each_metric,
    is_slow,
    random_parameters,
    random_rows,
)

# Rows of x, rows of y and features: on both sides of the tiles, slabs and compensated adds.
MATRICES = [(1, 70, 5), (70, 3, 40), (5, 5, 1), (131, 67, 17), (66, 7, 257), (9, 130, 128)]
# On both sides of the vectors, compensated adds and segments.
LENGTHS = [1, 2, 3, 7, 16, 33, 128, 129, 300, 4096, 4099, 33_001]
LONGEST_MATRIX = 300  # for Mahalanobis, whose VI grows as the square
DISTINCT = 61  # the different features in a very long row


def mixed_rows(rng, n, m, features, metric):
    """Dense, sparse and nearly empty rows of many scales; every third y is very near an x."""
    x, y = (
        random_rows(rng, (rows, features), metric, np.float32, (1, 0.5, 0.02)) for rows in (n, m)
    )
    if metric != "hamming":
        x, y = (np.ldexp(it, rng.integers(-8, 9, (len(it), 1), np.int32)) for it in (x, y))
    near = np.arange(0, min(n, m), 3)
    y[near] = x[near] * (1 + 1e-4 * (rng.random((len(near), features)) < 0.3))
    return x, y


@functools.cache
def problems(metric, weighted, paired):
    """Their values fit float32, so one reference serves every dtype and device."""
    rng, made = np.random.default_rng(4), []
    shapes = [(67, 67, d) if d <= 300 else (3, 3, d) for d in LENGTHS] if paired else MATRICES
    for n, m, features in shapes:
        if metric != "mahalanobis" or features <= LONGEST_MATRIX:
            x, y = mixed_rows(rng, n, m, features, metric)
            parameters = random_parameters(rng, features, metric, weighted)
            expected = reference(x if paired else x[:, None], y, metric, **parameters)
            made.append((x, y, parameters, expected))
    return made


@each_float
@each_formula
@pytest.mark.parametrize("operation", [hl.paired_distances, hl.cdist], ids=["paired", "cdist"])
def test_every_shape_is_within_the_bound(device, operation, metric, weighted, dtype):
    for x, y, parameters, expected in problems(metric, weighted, operation is hl.paired_distances):
        result = operation(x.astype(dtype), y.astype(dtype), metric, device=device, **parameters)
        assert result.dtype == dtype
        assert_in_bounds(result, expected, metric, **parameters)


@each_metric
def test_pdist_is_within_the_bound(device, rng, metric):
    for rows, features in [(4, 150), (70, 19)]:
        x = np.concatenate(mixed_rows(rng, rows // 2, rows // 2, features, metric))
        parameters = random_parameters(rng, features, metric)
        first, second = np.triu_indices(rows, 1)
        result = hl.pdist(x, metric, device=device, **parameters)
        assert_distances(result, x[first], x[second], metric, **parameters)


class LongRows:
    """Rows that repeat a few features many times.

    Equal terms round the same way every time, which is the worst case for a plain sum. The
    reference needs only the distinct features, weighted by their counts.
    """

    def __init__(self, rows, features, dtype, mostly_zero):
        rng = np.random.default_rng(features)
        self.short = rng.integers(0, 9, (2, rows, DISTINCT)).astype(dtype) * dtype(0.1)
        self.short[:, :, 0] = 0
        if mostly_zero:
            columns = np.zeros(features, np.uint8)
            edges = [0, 4095, 4096, features // 2 - 1, features // 2, features - 1]
            columns[[*edges, *rng.integers(0, features, 54)]] = np.arange(1, DISTINCT)
        else:
            columns = rng.integers(0, DISTINCT, features, np.uint8)
        self.counts = np.bincount(columns, minlength=DISTINCT)
        self.x, self.y = self.short.take(columns, axis=2)
        self.short_weights = rng.uniform(0.1, 3, DISTINCT).astype(dtype)
        self.weights = self.short_weights[columns]

    def check(self, operation, metric, weighted, device):
        x, y = self.short.astype(np.longdouble)
        weights = self.short_weights.astype(np.longdouble)
        given = {"p": 3} if metric == "minkowski" else {}
        if metric == "jensenshannon":
            x, y, counted = x * self.counts, y * self.counts, {}
        elif metric == "seuclidean":
            with np.errstate(divide="ignore"):
                given, counted = {"V": self.weights}, {"V": weights / self.counts}
        else:
            counted = given | {"w": self.counts * (weights if weighted else 1)}
            given |= {"w": self.weights} if weighted else {}
        result = operation(self.x, self.y, metric, device=device, **given)
        assert_distances(result, x[:, None] if operation is hl.cdist else x, y, metric, **counted)


long_rows = functools.lru_cache(maxsize=1)(LongRows)


@pytest.fixture(scope="module", autouse=True)
def _free_the_long_rows():
    yield
    long_rows.cache_clear()


def long_cases(*kinds):
    return [
        pytest.param(
            dtype, mostly_zero, metric, weighted, id=f"{kind}-{metric}" + "-weighted" * weighted
        )
        for kind, dtype, mostly_zero, with_weights in kinds
        for metric, weighted in FORMULAS
        if metric != "mahalanobis" and (with_weights or not weighted)
    ]


@pytest.mark.parametrize(
    ("dtype", "mostly_zero", "metric", "weighted"),
    long_cases(
        ("float32", np.float32, False, True),
        ("mostly zero", np.float32, True, True),
        ("float64", np.float64, False, False),
    ),
)
def test_rows_of_two_to_the_24_keep_their_precision(device, dtype, mostly_zero, metric, weighted):
    features = 2**18 if is_slow(device) else 2**24
    long_rows(1, features, dtype, mostly_zero).check(hl.paired_distances, metric, weighted, device)


def test_even_a_slow_device_takes_rows_of_two_to_the_24(accelerator):
    rows = long_rows(1, 2**24, np.float32, False)
    for metric in ("canberra", "correlation", "jaccard"):
        rows.check(hl.paired_distances, metric, False, accelerator)


@pytest.mark.parametrize(
    ("dtype", "mostly_zero", "metric", "weighted"),
    long_cases(("float32", np.float32, False, True), ("mostly zero", np.float32, True, False)),
)
def test_long_rows_keep_their_precision_in_tiles(device, dtype, mostly_zero, metric, weighted):
    side, features = (36, 4201) if is_slow(device) else (64, 16_001)
    rows = long_rows(side, features, dtype, mostly_zero)
    assert hl.explain(hl.cdist, rows.x, rows.y, device=device).method == "tiles"
    rows.check(hl.cdist, metric, weighted, device)


@pytest.mark.parametrize("metric", ["chebyshev", "correlation", "euclidean", "yule"])
def test_a_small_matrix_of_long_rows_is_right(device, metric):
    rows = long_rows(6, 70_001, np.float32, False)
    assert hl.explain(hl.cdist, rows.x, rows.y, device=device).method == "rows"
    rows.check(hl.cdist, metric, False, device)


@each_float
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("metric", ["canberra", "cosine", "euclidean"])
def test_values_of_every_magnitude_are_right(device, rng, metric, weighted, dtype):
    info = np.finfo(dtype)
    parameters = random_parameters(rng, 9, metric, weighted)
    # Each scale is a call of its own, so both formulas run, up to the fast one's limits.
    edges = [-37, -36, 38, 39] if dtype == np.float32 else [-441, -440, 438, 439]
    for exponent in [*np.linspace(info.minexp - 15, info.maxexp - 2, 24).astype(int), *edges]:
        x, y = np.ldexp((1 + rng.random((2, 6, 9))) * rng.integers(-1, 2, (2, 6, 9)), exponent)
        assert_both_engines(x.astype(dtype), y.astype(dtype), metric, device, **parameters)


@each_float
@pytest.mark.parametrize("metric", ["canberra", "cosine", "euclidean"])
def test_rows_of_very_different_magnitudes_meet(device, rng, metric, dtype):
    info = np.finfo(dtype)
    exponents = np.linspace(info.minexp - 10, info.maxexp - 6, 12).astype(int)[:, None]
    x, y = np.ldexp(rng.normal(size=(2, 12, 9)), exponents).astype(dtype)
    assert_both_engines(x, y, metric, device)


@pytest.mark.parametrize("operand", [0, 1])
def test_one_extreme_value_anywhere_is_noticed(device, rng, operand):
    rows = rng.normal(size=(2, 70, 37)).astype(np.float32)
    rows[operand, -1, -1] = 1e30
    x, y = rows
    assert_distances(hl.cdist(x, y, device=device), x[:, None], y, "euclidean")
    first, second = rows[operand][np.array(np.triu_indices(70, 1))]
    assert_distances(hl.pdist(rows[operand], device=device), first, second, "euclidean")


@each_float
@pytest.mark.parametrize(
    "metric", ["euclidean", "mahalanobis", "minkowski", "seuclidean", "sqeuclidean"]
)
def test_near_points_far_from_the_origin_do_not_cancel(device, rng, metric, dtype):
    # Two clusters, so that taking off a common centre cannot help.
    centres = rng.normal(size=(2, 20)) / np.finfo(dtype).eps / 100
    x, y = (centres[np.arange(8) % 2] + rng.normal(size=(2, 8, 20))).astype(dtype)
    for weighted in (False, True) if metric in WEIGHTED else (False,):
        assert_both_engines(x, y, metric, device, **random_parameters(rng, 20, metric, weighted))


@each_float
@pytest.mark.parametrize("weighted", [False, True])
def test_correlation_is_right_with_a_large_offset(device, rng, dtype, weighted):
    x, y = (rng.normal(size=(2, 8, 150)) + 0.1 / np.finfo(dtype).eps).astype(dtype)
    x[3] = x[3, 0]
    parameters = random_parameters(rng, 150, "correlation", weighted)
    assert_both_engines(x, y, "correlation", device, **parameters)


@each_float
@pytest.mark.parametrize("p", [0.1, 0.5, 1, 1.5, 2, 7, 100, 1e4, 1e30, np.inf])
def test_minkowski_takes_any_power(device, rng, p, dtype):
    for scale in (1e-12, 1, 1e12):
        x, y = scale * random_rows(rng, (2, 7, 150), "minkowski", dtype)
        y[0] = x[0]
        for w in (None, random_parameters(rng, 150, "minkowski", True)["w"]):
            assert_both_engines(x, y, "minkowski", device, p=p, w=w)


@pytest.mark.parametrize("metric", ["braycurtis", "cosine", "dice", "hamming", "yule"])
@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_a_ratio_ignores_the_scale_of_its_weights(device, rng, metric, scale):
    x, y = (rng.integers(0, 3, (6, 40)).astype(np.float32) for _ in range(2))
    assert_both_engines(x, y, metric, device, w=scale * rng.uniform(0.5, 1, 40))


def test_the_default_variances_of_very_many_rows_are_right(device, rng):
    x, y = (rng.normal(1000, [1, 5, 0.1], (n, 3)).astype(np.float32) for n in (2, 200_001))
    variances = np.vstack([x, y]).var(axis=0, ddof=1, dtype=np.float64)
    result = hl.cdist(x, y, "seuclidean", device=device)
    assert_distances(result[:, -50:], x[:, None], y[-50:], "seuclidean", V=variances)


def test_a_few_false_features_count_among_more_than_float32_can_count(device):
    x = np.ones(2**24 + 5, np.float32)
    y = x.copy()
    y[-3:] = 0
    assert_allclose(hl.paired_distances(x, y, "russellrao", device=device), 3 / x.size, rtol=1e-5)


@each_float
def test_jensen_shannon_does_not_cancel_for_near_rows(device, rng, dtype):
    # These rows sum to 2^20, so they are normalised exactly, and the relative bound applies.
    steps = rng.integers(-3, 4, (2, 6, 8))
    x, y = (2**16 + np.concatenate([steps, -steps], axis=2)).astype(dtype)
    p, q = x[:, None].astype(np.longdouble) / 2**20, y.astype(np.longdouble) / 2**20
    ratio = (p - q) / (p + q)
    expected = np.sqrt(((p + q) * (ratio**2 + ratio**4 / 6)).sum(-1) / 4)
    for result in both_engines(x, y, "jensenshannon", device):
        assert_allclose(result, expected, rtol=1e-5 if dtype == np.float32 else 1e-12)


@each_metric
def test_the_thread_count_changes_no_bit(rng, metric):
    x = random_rows(rng, (600, 150), metric, np.float32)
    wide = x.reshape(2, -1) if metric != "mahalanobis" else x
    parameters = random_parameters(rng, wide.shape[1], metric)

    def every_call():
        options = {"metric": metric, "device": "cpu"} | ({"p": 3} if metric == "minkowski" else {})
        return [
            hl.paired_distances(wide, wide[::-1], **options | parameters),
            hl.cdist(x[:70], x, **options),
            hl.pdist(x[:300], **options),
            *hl.knn(x[:40], x, 5, **options),
            *hl.knn(x[:2], x, 50, **options),
        ]

    try:
        hl.set_num_threads(1)
        expected = every_call()
        for count in (3, 16):
            hl.set_num_threads(count)
            for result, wanted in zip(every_call(), expected, strict=True):
                assert_array_equal(result, wanted)
    finally:
        hl.set_num_threads(0)


def test_canberra_in_float64_counts_a_zero_against_any_number_as_exactly_one(rng):
    x = rng.integers(1, 10**6, (300, 37)).astype(np.float64)
    assert (hl.cdist(x, np.zeros_like(x), "canberra", device="cpu") == 37).all()
