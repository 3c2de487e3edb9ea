"""Right answers under default settings, on the tables that real work gives."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import distance

import hotloop as hl
from hotloop.scipy.spatial import distance as drop_in
from support.distance_reference import (
    assert_distances,
    assert_in_bounds,
    default_parameters,
    reference,
)
from support.distances import assert_both_engines, both_engines, each_float
from support.neighbours import assert_neighbours

each_angle = pytest.mark.parametrize("metric", ["correlation", "cosine"])
each_statistic = pytest.mark.parametrize("metric", ["mahalanobis", "seuclidean"])


@pytest.fixture(scope="module")
def datasets():
    return pytest.importorskip("sklearn.datasets")


def shares(rng):
    return rng.dirichlet([2, 2, 2, 2], 300).round(4).astype(np.float32)


def a_b_and_their_sum(rng):
    a, b = rng.random((2, 300))
    return np.column_stack([a, b, a + b]).round(4).astype(np.float32)


# ---- Mahalanobis ----


@pytest.mark.parametrize("table", [shares, a_b_and_their_sum])
@pytest.mark.parametrize("source", ["default", "host", "device"])
def test_mahalanobis_of_nearly_dependent_float32_columns_is_float64_s(device, rng, table, source):
    x = table(rng)
    x[-1] = x[0] + np.float32(1e-4) * np.float32([1, -1, 0, 0][: x.shape[1]])
    inverse = np.linalg.inv(np.cov(x.T.astype(np.float64)))
    expected = distance.squareform(distance.pdist(x.astype(np.float64), "mahalanobis", VI=inverse))
    given = {"default": None, "host": inverse, "device": hl.asarray(inverse, device)}[source]
    options = {"metric": "mahalanobis", "VI": given, "device": device}

    condensed = np.asarray(hl.pdist(x, **options))
    assert condensed.dtype == np.float32
    assert_allclose(distance.squareform(condensed), expected, rtol=1e-5)
    for queries in (x[:1], x):
        nearest, indices = map(np.asarray, hl.knn(queries, x, 4, **options))
        assert_allclose(nearest, np.sort(expected)[: len(queries), :4], rtol=1e-5)
        assert_array_equal(indices[:, 0], np.arange(len(queries)))
    if given is not None:
        for result in both_engines(x, x, "mahalanobis", device, VI=given):
            assert_allclose(np.asarray(result), expected, rtol=1e-5)


def test_mahalanobis_of_a_real_float32_table_is_float64_s(device, datasets):
    x = datasets.load_breast_cancer().data[:150].astype(np.float32)
    expected = distance.pdist(x.astype(np.float64), "mahalanobis")
    assert_allclose(hl.pdist(x, "mahalanobis", device=device), expected, rtol=1e-5)


@each_statistic
@pytest.mark.parametrize(
    ("dtype", "scale"), [("f4", 1e-21), ("f4", 1e24), ("f8", 1e-250), ("f8", 1e250)]
)
def test_the_scale_of_a_column_changes_no_distance(device, rng, metric, dtype, scale):
    x = (rng.normal(size=(70, 3)) @ rng.normal(size=(3, 3)) * [1, scale, 1]).astype(dtype)
    unscaled = x.astype(np.longdouble) / [1, scale, 1]
    parameters = default_parameters(metric, unscaled)
    first, second = np.triu_indices(len(x), 1)
    result = hl.pdist(x, metric, device=device)
    assert_distances(result, unscaled[first], unscaled[second], metric, **parameters)
    matrix = reference(unscaled[:2, None], unscaled, metric, **parameters)
    assert_neighbours(hl.knn(x[:2], x, 5, metric, device=device), matrix, metric, **parameters)


@each_statistic
@pytest.mark.parametrize("on_device", [False, True])
def test_given_statistics_may_lie_beyond_float32(device, rng, metric, on_device):
    scales = np.array([1e-21, 1, 1e24])
    x, y = (rng.normal(size=(2, 8, 3)) * scales).astype(np.float32)
    ((name, values),) = default_parameters(metric, x, y).items()
    values = values.astype(np.float64)
    given = {name: hl.asarray(values, device) if on_device else values}
    for result in both_engines(x, y, metric, device, **given):
        assert_distances(result, x[:, None], y, metric, **{name: values})


@pytest.mark.parametrize(
    ("dtype", "rows", "inverse"),
    [
        *[("f4", 1e30, 1), ("f4", 1e-30, 1), ("f4", 1e-30, 1e120)],
        *[("f8", 1e250, 1), ("f8", 1e-250, 1), ("f8", 1e100, 1e300), ("f8", 1e-100, 1e-300)],
    ],
)
def test_the_square_of_a_mahalanobis_distance_may_be_out_of_range(
    device, rng, dtype, rows, inverse
):
    x, y = (rng.normal(size=(2, 8, 3)) * rows).astype(dtype)
    y[0] = x[0]
    matrix = (np.eye(3) + 0.5) * inverse
    for given in (matrix, hl.asarray(matrix, device)):
        for result in both_engines(x, y, "mahalanobis", device, VI=given):
            assert_distances(result, x[:, None], y, "mahalanobis", VI=matrix)


def test_mahalanobis_sees_a_tiny_difference_beside_a_large_equal_feature(device, rng):
    x = np.column_stack([np.full(70, 3.3), rng.random((70, 2)) * 1e-20]).astype(np.float32)
    x[9] = x[2]
    inverse = np.eye(3) + 0.5
    assert_both_engines(x, x, "mahalanobis", device, VI=inverse)
    matrix = reference(x[:, None], x, "mahalanobis", VI=inverse)
    found = hl.knn(x, x, 3, "mahalanobis", VI=inverse, device=device)
    assert_neighbours(found, matrix, "mahalanobis", VI=inverse)


def test_distances_that_round_to_one_float32_go_to_the_lowest_index(device):
    data = np.float32([[1, 1e-5], [1, 0]] * 40)
    for queries in (np.zeros((1, 2), np.float32), np.zeros((9, 2), np.float32)):
        distances, indices = hl.knn(queries, data, 5, "mahalanobis", VI=np.eye(2), device=device)
        assert_array_equal(distances, 1)
        assert (indices == np.arange(5)).all()


# ---- Cosine and correlation near 0 ----


@each_float
def test_identical_rows_are_at_exactly_zero_under_cosine(device, dtype):
    x = np.ones((70, 3), dtype)
    for result in (*both_engines(x, x, "cosine", device), hl.pdist(x, "cosine", device=device)):
        assert_array_equal(result, 0)


@each_angle
@pytest.mark.parametrize("features", [8, 150])
def test_each_of_many_noisy_copies_finds_itself(device, rng, metric, features):
    x = (rng.normal(size=features) + rng.normal(0, 1e-4, (500, features))).astype(np.float32)
    matrix = reference(x[:20, None], x, metric)
    for k in (3, 40):
        distances, indices = hl.knn(x, x, k, metric, device=device)
        assert_array_equal(indices[:, 0], np.arange(500))
        assert_array_equal(distances[:, 0], 0)
        # The order is right to a hundredth of these distances, which are about 1e-8.
        assert_allclose(
            np.take_along_axis(matrix, indices[:20], 1), np.sort(matrix)[:, :k], rtol=1e-2
        )
        assert_neighbours((distances[:20], indices[:20]), matrix, metric)
    for row in (0, 251, 499):
        assert hl.knn(x[[row]], x, 1, metric, device=device)[1] == row


@each_angle
@each_float
@pytest.mark.parametrize("weighted", [False, True])
def test_near_rows_of_any_length_and_angle_do_not_cancel(device, rng, metric, dtype, weighted):
    angles = np.geomspace(np.finfo(dtype).eps, 1, 12)[:, None]
    for features in (5, 300):
        base = rng.normal(size=features)
        x, y = (base + angles * rng.normal(size=(2, 12, features))) * rng.uniform(1, 99, (2, 12, 1))
        w = rng.random(features) * (np.arange(features) != 2) if weighted else None
        assert_both_engines(x.astype(dtype), y.astype(dtype), metric, device, w=w)


def test_near_rows_of_several_segments_do_not_cancel(device, rng):
    x = rng.normal(size=(3, 70_001)).astype(np.float32)
    y = (3 * x + [[0], [1e-3], [9]] * rng.normal(size=x.shape)).astype(np.float32)
    assert_distances(hl.paired_distances(x, y, "cosine", device=device), x, y, "cosine")


@each_angle
def test_a_real_table_in_raw_units_keeps_its_order(device, datasets, metric):
    x = datasets.load_breast_cancer().data[:200].astype(np.float32)
    matrix = reference(x[:, None], x, metric)
    assert_in_bounds(hl.cdist(x, x, metric, device=device), matrix, metric)
    assert_array_equal(hl.knn(x, x, 3, metric, device=device)[1], matrix.argsort()[:, :3])


def test_the_gradient_of_cosine_is_right_for_near_rows(torch, rng):
    import hotloop.torch as ht

    rows = (rng.normal(size=20) + rng.normal(0, 1e-2, (2, 9, 20))).astype(np.float32)
    ours, exact = (
        torch.tensor(rows, dtype=it, requires_grad=True) for it in (torch.float32, torch.float64)
    )
    ht.cdist(*ours, "cosine").sum().backward()
    (1 - torch.cosine_similarity(exact[0][:, None], exact[1], -1)).sum().backward()
    assert_allclose(ours.grad, exact.grad, atol=1e-4 * exact.grad.abs().max().item())


# ---- The default V and VI ----


@each_statistic
def test_a_query_s_neighbours_do_not_depend_on_the_other_queries(device, rng, metric):
    data = rng.normal(size=(200, 4)).astype(np.float32)
    queries = (rng.normal(size=(12, 4)) * [30, 1, 1, 1]).astype(np.float32)
    together = hl.knn(queries, data, 5, metric, device=device)
    alone = [hl.knn(query[None], data, 5, metric, device=device)[1][0] for query in queries]
    assert_array_equal(together[1], alone)
    parameters = default_parameters(metric, data)
    matrix = reference(queries[:, None], data, metric, **parameters)
    assert_neighbours(together, matrix, metric, **parameters)


@each_float
def test_the_constant_pixels_of_the_digits_are_left_out(device, datasets, dtype):
    digits = datasets.load_digits().data.astype(dtype)
    varies = digits.std(axis=0) > 0
    assert not varies.all()
    queries = digits[:9] + ~varies  # which differ where the data do not
    variances = digits[:, varies].var(axis=0, ddof=1, dtype=np.float64)
    matrix = reference(queries[:, None, varies], digits[:, varies], "seuclidean", V=variances)
    assert_neighbours(hl.knn(queries, digits, 3, "seuclidean", device=device), matrix, "seuclidean")


def test_a_constant_feature_is_left_out_of_every_native_call(device, rng):
    x = rng.normal(size=(9, 2)).astype(np.float32)
    padded = np.column_stack([x, np.full(9, 0.1, np.float32)])
    variances = default_parameters("seuclidean", x, x)
    result = hl.cdist(padded, padded, "seuclidean", device=device)
    assert_distances(result, x[:, None], x, "seuclidean", **variances)
    result = hl.paired_distances(padded, padded[::-1], "seuclidean", device=device)
    assert_distances(result, x, x[::-1], "seuclidean", **variances)


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize("metric", ["seuclidean", "se"])
def test_the_scipy_drop_in_keeps_scipy_s_default_variances(device, rng, metric, constant):
    x, y = rng.normal(size=(2, 9, 3)) * [1, 1, not constant]
    resident = hl.asarray(x, device)
    assert_allclose(np.asarray(drop_in.cdist(resident, y, metric)), distance.cdist(x, y, metric))
    assert_allclose(np.asarray(drop_in.pdist(resident, metric)), distance.pdist(x, metric))


@each_float
@each_statistic
def test_a_default_statistic_takes_a_subnormal_spread(device, rng, dtype, metric):
    x, y = rng.integers(-9, 9, (2, 8, 3)).astype(dtype)
    y[0] = x[0]
    expected = distance.cdist(x, y, metric)
    scales = np.array([np.finfo(dtype).smallest_subnormal, 1, np.finfo(dtype).tiny / 64], dtype)
    for result in both_engines(x * scales, y * scales, metric, device):
        assert_allclose(result, expected, rtol=100 * np.finfo(dtype).eps)
    nearest = hl.knn(x * scales, y * scales, 3, metric, device=device)[0]
    assert_allclose(nearest, hl.knn(x, y, 3, metric)[0], rtol=100 * np.finfo(dtype).eps)


@pytest.mark.parametrize("root", [2.0**30, 2.0**400])
@pytest.mark.parametrize("is_ignored", [False, True])
def test_a_value_over_its_spread_may_overflow_under_mahalanobis(device, rng, root, is_ignored):
    x, y = rng.normal(size=(2, 8, 3))
    x[:, 0] = y[:, 0] = 1e300
    y[0], y[1, 0], y[2, 0], y[3, 1] = x[0], np.nextafter(1e300, 0), -1e300, np.nan
    roots = np.array([root, 1, 0 if is_ignored else 3])
    form = np.eye(3) + 0.3
    diffs = (x[:, None] - y).astype(np.longdouble) * roots
    with np.errstate(over="ignore"):
        expected = np.sqrt((diffs @ form * diffs).sum(axis=-1)).astype(float)
    matrix = form * roots * roots[:, None]
    for given in (matrix, hl.asarray(matrix, device)):
        for result in both_engines(x, y, "mahalanobis", device, VI=given):
            assert_allclose(np.asarray(result), expected, rtol=1e-12)
    nearest = hl.knn(x, y, 3, "mahalanobis", VI=matrix, device=device)[0]
    assert_allclose(nearest, np.sort(expected)[:, :3], rtol=1e-12)


@pytest.mark.parametrize("size", [1e-30, 1e30])
@pytest.mark.parametrize(
    ("metric", "name", "power"),
    [("cityblock", "w", -2), ("cosine", "w", 2), ("euclidean", "w", -3), ("seuclidean", "V", 3)],
)
def test_resident_weights_may_lie_beyond_float32(device, rng, size, metric, name, power):
    x, y = (rng.normal(size=(2, 8, 3)) * size).astype(np.float32)
    values = rng.uniform(1, 2, 3) * size**power
    for result in both_engines(x, y, metric, device, **{name: hl.asarray(values, device)}):
        assert_distances(result, x[:, None], y, metric, **{name: values})


def exact_mahalanobis(x, y, matrix):
    """Every row of x against every row of y, with the square in rational numbers."""
    rational = np.vectorize(lambda value: Fraction(float(value)), otypes=[object])
    diffs = rational(x)[:, None] - rational(y)
    return np.sqrt((diffs @ rational(matrix) * diffs).sum(axis=-1).astype(float))


@pytest.mark.parametrize(
    ("dtype", "shared"),
    [(np.float64, value) for value in (1e17, 1e21, 1e25, 1e32, 1e40, 1e300)]
    + [(np.float32, 1e30), (np.float32, -3.4e38)],
)
@pytest.mark.parametrize("form", ["definite", "singular", "zero column"])
def test_a_shared_huge_value_hides_no_difference_under_mahalanobis(
    device, rng, dtype, shared, form
):
    x = rng.normal(size=(20, 4)).astype(dtype)
    x[:, 1] = shared
    x[5] = x[2]
    if abs(shared) < 1e38:  # other rows are then at a distance that float32 holds
        x[::7, 1] = 1
    matrix = np.eye(4) + 0.3
    if form == "singular":
        matrix[3] = matrix[:, 3] = 0
    elif form == "zero column":
        x[:, 1], matrix[:, 1] = shared, 0
    expected = exact_mahalanobis(x, x, matrix)
    rtol = 1e-12 if dtype == np.float64 else 1e-6
    for given in (matrix, hl.asarray(matrix, device)):
        for result in both_engines(x, x, "mahalanobis", device, VI=given):
            assert_allclose(np.asarray(result), expected, rtol=rtol)
        condensed = hl.pdist(x, "mahalanobis", VI=given, device=device)
        assert_allclose(np.asarray(condensed), expected[np.triu_indices(len(x), 1)], rtol=rtol)
        nearest = hl.knn(x, x, 3, "mahalanobis", VI=given, device=device)[0]
        assert_allclose(np.asarray(nearest), np.sort(expected)[:, :3], rtol=rtol)
