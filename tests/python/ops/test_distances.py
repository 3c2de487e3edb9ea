"""What paired_distances, cdist and pdist mean: known answers, special values and parameters."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import distance

import hotloop as hl
from support.distance_reference import (
    BOOLEAN,
    METRICS,
    REAL,
    WEIGHTED,
    assert_distances,
    assert_in_bounds,
    default_parameters,
    reference,
)
from support.distances import (
    assert_both_engines,
    both_engines,
    each_float,
    each_formula,
    each_metric,
    random_parameters,
    random_rows,
)

KNOWN = {
    "canberra of equal rows": ("canberra", np.float64, [0, 3, 0], [0, 3, 0], 0),
    "canberra skips 0/0": ("canberra", np.float64, [0, 3, 0], [0, 1, 0], 0.5),
    "canberra of x/0": ("canberra", np.float64, [0, 3, 0], [2, 3, 0], 1),
    "canberra signs": ("canberra", np.float64, [2, -1], [-2, -3], 1.5),
    "canberra near overflow": ("canberra", np.float32, [3e38], [1e38], 0.5),
    "canberra subnormal": ("canberra", np.float64, [5e-324], [0], 1),
    "euclidean near points": ("euclidean", np.float32, [30000, 7], [30003, 11], 5),
    "unsigned input": ("cityblock", np.uint8, [10, 200], [250, 100], 340),
    "signed input": ("sqeuclidean", np.int8, [-128], [127], 255**2),
    "half input near its limit": ("sqeuclidean", np.float16, [6e4], [-6e4], 1.44e10),
    "braycurtis of zeros": ("braycurtis", np.float64, [0, 0], [0, 0], np.nan),
    "dice on numbers": ("dice", np.float64, [2, 0, 3, 1], [1, 1, 3, 0], 1 / 3),
    "jaccard on subnormals": ("jaccard", np.float64, [5e-324, -0.0], [1, 1], 0.5),
    "hamming on numbers": ("hamming", np.float64, [2, 0, 3, 1], [1, 1, 3, 0], 0.75),
    "hamming of NaN": ("hamming", np.float64, [np.nan, 1], [np.nan, 1], 0.5),
    "hamming of inf and -0": ("hamming", np.float64, [np.inf, 0], [np.inf, -0.0], 0),
    "hamming of close values": ("hamming", np.float32, [1e-30, 1], [2e-30, 1 + 2**-23], 1),
    "chebyshev keeps NaN": ("chebyshev", np.float64, [np.nan, 2], [1, 5], np.nan),
    "correlation of a constant": ("correlation", np.float32, [0.1] * 7, range(7), np.nan),
    "cosine of opposites": ("cosine", np.float64, [1, 2], [-2, -4], 2),
    "jensenshannon of zeros": ("jensenshannon", np.float64, [0, 0], [1, 2], np.inf),
    "jensenshannon of a negative": ("jensenshannon", np.float64, [3, 1], [-1, 2], np.inf),
    "jensenshannon of negatives": ("jensenshannon", np.float64, [-3, -1], [1, 2], np.inf),
    "jensenshannon apart": ("jensenshannon", np.float64, [3, 0], [0, 1], np.log(2) ** 0.5),
}
ALIASES = {
    "chebyshev": "chebychev cheby cheb ch",
    "cityblock": "manhattan l1 cblock cb c",
    "correlation": "co",
    "cosine": "cos",
    "euclidean": "l2 L2 euclid eu e",
    "hamming": "matching hamm ha h",
    "jaccard": "jacc ja j",
    "jensenshannon": "js",
    "mahalanobis": "mahal mah",
    "minkowski": "pnorm mi m",
    "seuclidean": "se s",
    "sqeuclidean": "sqeuclid sqe",
}


def six_times(row, dtype=np.float64):
    return np.array([row] * 6, dtype)


@pytest.mark.parametrize("case", KNOWN)
def test_known_answers(device, case):
    metric, dtype, x, y, expected = KNOWN[case]
    for result in both_engines(six_times(x, dtype), six_times(y, dtype), metric, device):
        assert_allclose(result, expected, rtol=2e-7 if result.dtype == np.float32 else 1e-12)


def test_jensen_shannon_of_proportional_rows_takes_no_root_of_a_negative(device):
    x = six_times([1, 3, 5])
    for result in both_engines(x, 0.1 * x, "jensenshannon", device):
        assert_allclose(result, 0, atol=1e-7)


@each_formula
@pytest.mark.filterwarnings("ignore:invalid value")
def test_metrics_are_scipy_s(device, rng, metric, weighted):
    x, y = random_rows(rng, (20, 9), metric), random_rows(rng, (30, 9), metric)
    x[0] = y[0] = 0
    if metric in BOOLEAN:
        x, y = x != 0, y != 0
    parameters = random_parameters(rng, 9, metric, weighted)
    expected = distance.cdist(x, y, metric, **parameters)
    for result in both_engines(x, y, metric, device, **parameters):
        assert_in_bounds(result, expected, metric, **parameters)
    result = hl.pdist(y, metric, device=device, **parameters)
    assert_in_bounds(result, distance.pdist(y, metric, **parameters), metric, **parameters)


@pytest.mark.parametrize("metric", ALIASES)
def test_aliases(rng, metric):
    x = np.abs(random_rows(rng, (9, 4), metric))
    parameters = random_parameters(rng, 4, metric)
    for alias in ALIASES[metric].split():
        assert_array_equal(hl.pdist(x, alias, **parameters), hl.pdist(x, metric, **parameters))


def test_the_default_metric_is_euclidean_and_the_default_power_is_two():
    assert hl.paired_distances([0, 0], [3, 4]) == hl.pdist([[0, 0], [3, 4]]) == 5
    assert hl.paired_distances([0, 0], [3, 4], "minkowski") == 5


@each_float
@each_formula
@pytest.mark.parametrize("special", [np.nan, np.inf])
def test_special_values_reach_only_their_rows(device, rng, metric, weighted, dtype, special):
    x, y = random_rows(rng, (2, 7, 150), metric, dtype)
    x[2, 7] = y[4, 149] = special
    parameters = random_parameters(rng, 150, metric, weighted)
    expected = reference(x[:, None], y, metric, **parameters)
    for result in both_engines(x, y, metric, device, **parameters):
        if metric == "mahalanobis" and special == np.inf:  # inf or NaN, by the order of its sums
            result[np.isinf(result)] = expected[np.isinf(expected)] = np.nan
        assert_in_bounds(result, expected, metric, **parameters)


@each_float
@pytest.mark.parametrize("metric", REAL)
def test_identical_rows_are_exactly_zero_apart(device, rng, metric, dtype):
    x = random_rows(rng, (9, 201), metric, dtype)
    for weighted in (False, True) if metric in WEIGHTED else (False,):
        parameters = random_parameters(rng, 201, metric, weighted)
        for result in both_engines(x, x[::-1].copy(), metric, device, **parameters):
            assert_array_equal(result[::-1].diagonal(), 0)


@pytest.mark.parametrize("metric", [*BOOLEAN, "hamming"])
def test_bits_are_right_on_both_sides_of_a_word(device, rng, metric):
    for features in (1, 31, 32, 33, 63, 64, 65, 513, 1030):
        x, y = random_rows(rng, (2, 17, features), metric, bool, (0, 0.02, 0.5, 0.98, 1))
        assert_both_engines(x, y, metric, device)


def test_hamming_compares_bools_with_numbers_by_value(device):
    x, y = six_times([1, 1, 0], bool), six_times([1, 2, 0], np.uint8)
    for result in both_engines(x, y, "hamming", device):
        assert_allclose(result, 1 / 3, rtol=1e-12)


@pytest.mark.parametrize(("metric", "power"), [("chebyshev", {}), ("minkowski", {"p": np.inf})])
def test_the_largest_difference_ignores_features_of_zero_weight(device, metric, power):
    x, y = six_times([np.nan, np.inf, 90, 1, 2]), six_times([0, 0, 0, 4, 0])
    for result in both_engines(x, y, metric, device, w=[0, 0, 0, 0.5, 7], **power):
        assert_array_equal(result, 3)


@pytest.mark.parametrize("metric", WEIGHTED)
def test_weights_that_are_all_zero_give_what_scipy_gives(device, rng, metric):
    x, y = random_rows(rng, (2, 6, 4), metric)
    assert_both_engines(x, y, metric, device, w=np.zeros(4))


def test_a_variance_of_zero_gives_what_scipy_gives(device):
    x = np.array([[1.0, 2], [1, 5], [2, 5]] * 2)
    for result in both_engines(x, x, "seuclidean", device, V=[0, 1]):
        assert_array_equal(result, distance.cdist(x, x, "seuclidean", V=[0, 1]))


@each_float
def test_mahalanobis_is_zero_along_a_null_space(device, rng, dtype):
    x = np.repeat(rng.normal(size=(6, 1)), 2, axis=1).astype(dtype)
    for result in both_engines(x, x, "mahalanobis", device, VI=[[1, -1], [-1, 1]]):
        assert_array_equal(result, 0)
    # Rounding leaves this matrix a little indefinite.
    axis = np.array([1, 2, -3]) / 14**0.5
    x = (rng.integers(1, 99, (12, 1)) * [1, 2, -3]).astype(dtype)
    for result in both_engines(x, x, "mahalanobis", device, VI=np.eye(3) - np.outer(axis, axis)):
        assert_allclose(result**2, 0, atol=np.finfo(dtype).eps * 4 * (x**2).sum(1).max())


def test_mahalanobis_of_a_negative_square_is_nan(device):
    x, y = six_times([0, 0]), np.array([[5.0, 3], [3, 5]] * 3)
    for result in both_engines(x, y, "mahalanobis", device, VI=[[1, 0], [0, -1]]):
        assert_allclose(result, six_times([4, np.nan] * 3), rtol=1e-12)


def test_mahalanobis_takes_a_matrix_that_is_not_symmetric(device, rng):
    x, y = rng.normal(size=(2, 6, 3))
    assert_both_engines(x, y, "mahalanobis", device, VI=[[2, 1, 0], [-1, 3, 1], [0.5, 0, 2]])


@each_float
@pytest.mark.parametrize("metric", ["mahalanobis", "seuclidean"])
@pytest.mark.parametrize(("rows", "features"), [(9, 1), (40, 5), (700, 33)])
def test_default_parameters_come_from_both_inputs_but_for_knn_from_the_data(
    device, rng, metric, dtype, rows, features
):
    # The offset would cancel in a variance taken in one pass.
    x, y = (rng.normal(1000, spread, (rows, features)).astype(dtype) for spread in (1, 2))
    few, options = x[:7], {"metric": metric, "device": device}
    result = hl.paired_distances(x, y, **options)
    assert_distances(result, x, y, metric, **default_parameters(metric, x, y))

    parameters = default_parameters(metric, few, y)
    expected = reference(few[:, None], y, metric, **parameters)
    assert_in_bounds(hl.cdist(few, y, **options), expected, metric, **parameters)

    parameters = default_parameters(metric, y)
    expected = reference(few[:, None], y, metric, **parameters)
    nearest, _ = hl.knn(few, y, 3, **options)
    assert_in_bounds(nearest, np.sort(expected)[:, :3], metric, **parameters)

    result = hl.pdist(y, **options)[: rows - 1]
    assert_distances(result, y[0], y[1:], metric, **parameters)


@pytest.mark.parametrize("kind", [np.float16, np.float64, np.int64, bool, list])
def test_parameters_never_change_the_result_s_dtype(device, rng, kind):
    x, y = rng.normal(size=(2, 6, 3)).astype(np.float32)
    for metric, name, values in [
        ("cityblock", "w", np.array([1, 0, 2])),
        ("seuclidean", "V", np.array([1, 3, 2])),
        ("mahalanobis", "VI", np.diag([1, 3, 2])),
    ]:
        parameters = {name: values.tolist() if kind is list else values.astype(kind)}
        for result in both_engines(x, y, metric, device, **parameters):
            assert result.dtype == np.float32
            assert_distances(result, x[:, None], y, metric, **parameters)


@each_metric
def test_parameters_on_a_device_take_the_call_there(accelerator, rng, metric):
    x, y = random_rows(rng, (2, 6, 21), metric, np.float32)
    parameters = random_parameters(rng, 21, metric, weighted=metric in WEIGHTED)
    arrays = {name: hl.asarray(it, accelerator) for name, it in parameters.items() if name != "p"}
    if not arrays:
        x = hl.asarray(x, accelerator)
    for result, left in [
        (hl.paired_distances(x, y, metric, **parameters | arrays), np.asarray(x)),
        (hl.cdist(x, y, metric, **parameters | arrays), np.asarray(x)[:, None]),
    ]:
        assert (result.device.kind, result.dtype) == (accelerator, np.float32)
        assert_distances(result, left, y, metric, **parameters)


@pytest.mark.parametrize("metric", [*WEIGHTED, "seuclidean"])
def test_a_negative_parameter_on_a_device_gives_nan(accelerator, rng, metric):
    x, y = rng.normal(size=(2, 6, 3)).astype(np.float32)
    parameters = {"w" if metric in WEIGHTED else "V": hl.asarray([9, -0.01, 9], accelerator)}
    for result in both_engines(x, y, metric, accelerator, **parameters):
        assert_array_equal(result.to_numpy(), np.nan)


def test_paired_distances_broadcasts(device, rng):
    x, y = rng.random((4, 1, 3, 6)), rng.random((5, 1, 6))
    for metric in ("correlation", "euclidean", "jaccard", "jensenshannon", "mahalanobis"):
        parameters = random_parameters(rng, 6, metric)
        result = hl.paired_distances(x, y * (y > 0.3), metric, device=device, **parameters)
        assert_distances(result, x, y * (y > 0.3), metric, **parameters)
    scalar = hl.paired_distances([0, 0], [3, 4], device=device)
    assert isinstance(scalar, np.float64)
    assert scalar == 5


def test_pdist_reads_fortran_order_by_rows(device):
    assert_array_equal(hl.pdist(np.asfortranarray([[1.0, 2, 3], [4, 6, 3]]), device=device), [5])


@pytest.mark.parametrize("features", [3, 40, 700])
def test_pdist_is_in_scipy_s_order_for_any_number_of_rows(device, rng, features):
    for rows in (0, 1, 2, 3, 4, 5, 6, 63, 64, 65, 127, 129, 257, 700 if features < 700 else 9):
        x = rng.integers(0, 1000, (rows, features)).astype(np.float32)
        expected = distance.pdist(x, "cityblock").astype(np.float32)
        assert_array_equal(hl.pdist(x, "cityblock", device=device), expected, strict=True)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("f2", "f2", "f4"),
        ("f2", "f4", "f4"),
        ("f8", "f2", "f8"),
        ("f4", "f8", "f8"),
        ("f4", "u1", "f8"),
        ("i8", "u2", "f8"),
        ("?", "?", "f8"),
    ],
)
def test_only_short_floats_give_float32(device, rng, first, second, expected):
    x, y = ((3 * rng.random((7, 19))).astype(it) for it in (first, second))
    for metric in ("cosine", "euclidean", "jaccard"):
        for result in both_engines(x, y, metric, device):
            assert result.dtype == expected
            assert_distances(result, x[:, None], y, metric)


@each_metric
def test_half_inputs_are_summed_in_float32(device, rng, metric):
    for features in (24, 131):
        x, y = 300 * random_rows(rng, (2, 7, features), metric, np.float16)
        assert_both_engines(x, y, metric, device, **random_parameters(rng, features, metric))


def test_bfloat16_gives_float32(torch, device, rng):
    x, y = torch.from_numpy(rng.normal(size=(2, 9, 37)) * 1e6).bfloat16()
    for other in (y, y.float()):
        for result in both_engines(x, other, "euclidean", device):
            assert result.dtype == torch.float32
            assert_distances(result.numpy(), x.float()[:, None], y.float(), "euclidean")


@pytest.mark.parametrize("metric", ["correlation", "euclidean"])
def test_the_output_may_be_an_input(device, rng, metric):
    x = rng.normal(size=(70, 70))
    resident = hl.asarray(x, device)
    hl.cdist(resident, resident, metric, out=resident)
    assert_distances(resident.to_numpy(), x[:, None], x, metric)


def test_the_output_may_be_a_parameter(device, rng):
    x, y, w = *rng.normal(size=(2, 300, 300)), rng.random(300)
    resident = hl.asarray(w, device)
    hl.paired_distances(x, y, w=resident, out=resident)
    assert_distances(resident.to_numpy(), x, y, "euclidean", w=w)


def test_no_rows_give_empty_results(device):
    none, some = np.ones((0, 3)), np.ones((9, 3))
    for metric in METRICS:
        options = {"seuclidean": {"V": np.ones(3)}, "mahalanobis": {"VI": np.eye(3)}}.get(
            metric, {}
        )
        assert hl.cdist(none, some, metric, device=device, **options).shape == (0, 9)
        assert hl.cdist(some, none, metric, device=device, **options).shape == (9, 0)
        assert hl.paired_distances(none, none, metric, device=device, **options).shape == (0,)
        assert hl.pdist(some[:1], metric, device=device, **options).shape == (0,)


@each_metric
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_no_features_give_what_scipy_gives(device, metric):
    x, y = np.ones((6, 0)), np.ones((7, 0))
    parameters = {"VI": np.ones((0, 0))} if metric == "mahalanobis" else {}
    expected = distance.cdist(x, y, metric, **parameters)
    assert_array_equal(hl.cdist(x, y, metric, device=device, **parameters), expected, strict=True)
    assert_array_equal(hl.pdist(x, metric, device=device, **parameters), expected.flat[:15])


def test_explain_names_the_engine_and_the_result(device):
    x = np.ones((70, 40), np.float32)
    for operation, arguments, method, shape in [
        (hl.paired_distances, (x, x), "rows", (70,)),
        (hl.cdist, (x, x[:9]), "tiles", (70, 9)),
        (hl.cdist, (x, x[:4]), "rows", (70, 4)),
        (hl.cdist, (np.ones((6, 5000), np.float32),) * 2, "rows", (6, 6)),
        (hl.pdist, (x,), "tiles", (70 * 69 // 2,)),
        (hl.knn, (x, x, 3), "tiles", (70, 3)),
        (hl.knn, (x[:1], x, 3), "rows", (1, 3)),
    ]:
        plan = hl.explain(operation, *arguments, device=device)
        assert (plan.method, plan.shape, plan.dtype) == (method, shape, "float32")
