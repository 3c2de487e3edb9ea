"""Distances whose terms, differences or weights leave the range of their dtype."""

import decimal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hotloop as hl
from support.distance_reference import assert_distances, reference
from support.distances import assert_both_engines, both_engines, each_float
from support.neighbours import assert_neighbours

each_checked = pytest.mark.parametrize("metric", ["braycurtis", "canberra", "euclidean"])


def softmax(rng, shape, spread):
    logits = rng.normal(0, spread, shape)
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    return (powers / powers.sum(axis=1, keepdims=True)).astype(np.float32)


@each_checked
@pytest.mark.parametrize("spread", [8, 100])
def test_softmax_rows_are_right(device, rng, metric, spread):
    x = softmax(rng, (140, 10), spread)
    x[100:] = x[:40]
    matrix = reference(x[:, None], x, metric)
    assert_both_engines(x, x, metric, device)
    first, second = np.triu_indices(len(x), 1)
    assert_distances(hl.pdist(x, metric, device=device), x[first], x[second], metric)
    for k in (5, 40):
        assert_neighbours(hl.knn(x, x, k, metric, device=device), matrix, metric)


@pytest.mark.parametrize("metric", ["braycurtis", "euclidean"])
@pytest.mark.parametrize("extreme", [1e-30, 3e38])
def test_one_extreme_value_changes_no_bit_of_the_other_rows(device, rng, metric, extreme):
    """The exact formulas round differently, so this shows that they serve only the one row."""
    x, y = rng.random((2, 70, 150), np.float32)
    expected = hl.cdist(x, y, metric, device=device)
    x[3, 5] = extreme
    result = hl.cdist(x, y, metric, device=device)
    assert_array_equal(np.delete(result, 3, 0), np.delete(expected, 3, 0))
    assert_distances(result[3], x[3], y, metric)


@each_checked
def test_long_extreme_rows_among_ordinary_ones_are_right(device, rng, metric):
    x, y = rng.random((2, 40, 4200), np.float32)
    for rows in (x, y):
        rows[[3, 20]] *= np.float32([[1e-30], [1e36]])
    assert_distances(hl.cdist(x, y, metric, device=device), x[:, None], y, metric)


@each_float
@pytest.mark.parametrize(("metric", "p"), [("cityblock", 1), ("minkowski", 0.1), ("minkowski", 3)])
def test_a_weight_brings_a_difference_that_overflows_into_range(device, dtype, metric, p):
    x = np.array([[0.9, 0.2, 0.7]] * 6, dtype) * np.finfo(dtype).max
    power = {"p": p} if metric == "minkowski" else {}
    for w in ([0.001, 0.002, 0], [0, 0.1, 0], [1, 1, 1]):
        assert_both_engines(x, -x, metric, device, w=w, **power)


@each_float
@pytest.mark.parametrize("metric", ["canberra", "chisquare", "cityblock", "neg_inner_product"])
def test_many_subnormal_terms_make_an_accurate_normal_sum(device, dtype, metric):
    features, info = 2**15, np.finfo(dtype)
    unit = np.longdouble(info.smallest_subnormal)
    units = np.longdouble(2 ** (info.nmant - 15) + 2)  # a term is a fraction more than this
    root = np.sqrt((units + 0.4) * unit)
    a, b, w, term = {
        "canberra": (2, 1, (3 * units + 1) * unit, lambda a, b, w: w * (a - b) / (a + b)),
        "chisquare": ((6 * units + 2) * unit, (3 * units + 1) * unit, 1, lambda a, b, _: b / 3),
        "cityblock": (root, 0, root, lambda a, _, w: a * w),
        "neg_inner_product": (root, root, 1, lambda a, b, _: -a * b),
    }[metric]
    x, y, w = (np.full((6, features), it, dtype) for it in (a, b, w))
    expected = features * term(*(np.longdouble(it[0, 0]) for it in (x, y, w)))
    weights = {"w": hl.asarray(w[0], device)} if metric in ("canberra", "cityblock") else {}
    for call in (hl.paired_distances, hl.cdist):
        result = np.asarray(call(x, y, metric, device=device, **weights))
        assert result.dtype == dtype
        assert_allclose(result / expected, 1, rtol=1e-5 if dtype == np.float32 else 1e-12)


@each_float
def test_histogram_metrics_span_the_range_of_their_dtype(device, dtype):
    info = np.finfo(dtype)
    least, tolerance = info.smallest_subnormal, 1e-5 if dtype == np.float32 else 1e-12
    values = [0, least, 3 * least, info.tiny, 999 * info.tiny, 1, 3, info.max / 1.5, info.max]
    x = np.array([[it, 1, 1] for it in values], dtype)
    u, v = x.astype(np.longdouble)[:, None], x.astype(np.longdouble)
    p, q = (it / it.sum(-1, keepdims=True) for it in (u, v))
    with np.errstate(all="ignore"):
        chisquare = np.where(u == v, 0, (u - v) ** 2 / (u + v)).sum(-1)
        entropy = np.where(p == 0, 0, p * np.log(p / q)).sum(-1)
    for call, rows in ((hl.paired_distances, x[:, None]), (hl.cdist, x)):
        assert_allclose(call(rows, x, "chisquare", device=device), chisquare, tolerance, least)
        result = call(rows, x, "kullback_leibler", device=device)
        assert_allclose(result, entropy, tolerance, tolerance)


def power_mean(diffs, w, p):
    """In 60 digits, since the root would magnify even a long double's rounding."""
    with decimal.localcontext(prec=60):
        pairs = [map(decimal.Decimal, it) for it in zip(diffs.tolist(), w.tolist(), strict=True)]
        p = decimal.Decimal(p)
        return float(sum(weight * diff**p for diff, weight in pairs) ** (1 / p))


@each_float
@pytest.mark.parametrize("p", [0.2, 0.02, 1e-3, 1e-6, 1e-12])
def test_minkowski_keeps_its_bound_for_a_small_power(device, rng, dtype, p):
    # The differences span the dtype, and weights that sum to about 1 keep the distance in range.
    reach = np.finfo(dtype).maxexp // 2
    x = np.ldexp(1 + rng.random((7, 150)), rng.integers(-reach, reach, (7, 150))).astype(dtype)
    w = rng.dirichlet(np.ones(150))
    expected = np.array([[power_mean(row, w, p)] * 7 for row in x])
    for result in both_engines(x, np.zeros_like(x), "minkowski", device, p=p, w=w):
        assert result.dtype == dtype
        assert_allclose(result, expected, rtol=1e-5 if dtype == np.float32 else 1e-12)


@each_float
def test_a_minkowski_root_that_overflows_alone_is_right(device, rng, dtype):
    x, y = np.ldexp(rng.random((2, 6, 30)), np.finfo(dtype).minexp + 9).astype(dtype)
    assert_both_engines(x, y, "minkowski", device, p=4 / np.finfo(dtype).maxexp)


@each_float
def test_the_weighted_terms_of_braycurtis_may_be_out_of_range(device, rng, dtype):
    info = np.finfo(dtype)
    exponents = np.linspace(info.minexp - 8, info.maxexp - 1, 7).astype(int)
    x, y = np.ldexp(rng.random((2, 7, 9)), exponents[:, None]).astype(dtype)
    for exponent in exponents:
        w = np.ldexp(rng.random(9), exponent).astype(dtype)
        expected = reference(x[:, None], y, "braycurtis", w=w).astype(dtype)
        for result in both_engines(x, y, "braycurtis", device, w=hl.asarray(w, device)):
            assert_allclose(np.asarray(result), expected, rtol=50 * info.eps)


@each_float
def test_the_two_sums_of_braycurtis_may_need_different_scales(device, dtype):
    info = np.finfo(dtype)
    large, small = info.max / 2, info.tiny
    for x, y, w in [
        ([large, large / 2**20], [large, 0], [8, 1]),
        ([large, large / 2**20], [-large, 0], [8, 1]),
        ([small * 2**40, small], [small * 2**40, 0], [1, 2**-30]),
        ([small * 2**40, small], [-small * 2**40, 0], [1, 2**-30]),
    ]:
        x, y = np.array([x] * 6, dtype), np.array([y] * 6, dtype)
        assert_both_engines(x, y, "braycurtis", device, w=w)


@pytest.mark.parametrize("metric", ["cityblock", "cosine", "hamming"])
@pytest.mark.parametrize("scale", [1e-50, 1e50])
def test_weights_may_lie_beyond_float32(device, rng, metric, scale):
    x, y = (rng.integers(1, 4, (2, 6, 9)) / scale**0.5).astype(np.float32)
    assert_both_engines(x, y, metric, device, w=scale * rng.uniform(0.5, 1, 9))
