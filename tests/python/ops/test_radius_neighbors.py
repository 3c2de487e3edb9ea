import numpy as np
import pytest
from scipy import sparse
from scipy.spatial import distance

import hotloop as hl
from support.chunks import VARIABLE
from support.distances import each_formula, random_parameters, random_rows
from support.neighbours import FEATURES, assert_same_rows, every_pair, whole_numbers, within_in


def exact_within(queries, data, radius, exclude_self=False):
    matrix = distance.cdist(queries, data, "cityblock").astype(data.dtype)
    if exclude_self:
        np.fill_diagonal(matrix, np.nan)
    return within_in(matrix, np.argsort(matrix, axis=1, kind="stable"), radius)


@each_formula
def test_every_metric_finds_the_pairs_within_the_radius(device, rng, metric, weighted):
    queries, data = (random_rows(rng, (rows, FEATURES), metric, np.float32) for rows in (9, 300))
    queries[1] = data[5] = 0
    parameters = random_parameters(rng, FEATURES, metric, weighted)
    for some in (queries, queries[2:4]):
        matrix, order = every_pair(some, data, metric, device, **parameters)
        radius = np.sort(matrix, axis=None)[matrix.size // 10]
        found = hl.radius_neighbors(some, data, radius, metric, device=device, **parameters)
        assert_same_rows(found, within_in(matrix, order, radius))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("exclude_self", [False, True])
@pytest.mark.parametrize("radius", [0, 3, np.inf])
def test_ties_come_in_order_and_nan_is_never_within(device, rng, dtype, exclude_self, radius):
    data = whole_numbers(rng, 700, 4, dtype=dtype)
    data[3, 0], data[4, 0] = np.nan, np.inf
    found = hl.radius_neighbors(
        data[:90], data, radius, "cityblock", exclude_self=exclude_self, device=device
    )
    assert_same_rows(found, exact_within(data[:90], data, radius, exclude_self))


def test_the_result_is_a_csr_matrix(device):
    found = hl.radius_neighbors([[4], [20], [0]], [[0], [5], [2]], 2, device=device)
    assert sparse.csr_array(found, shape=(3, 3)).toarray().tolist() == [
        [0, 1, 2],
        [0, 0, 0],
        [0, 0, 2],
    ]


def test_the_radius_is_rounded_as_the_distances_are(device):
    rows = np.float32([[0], [0.1]])
    assert hl.radius_neighbors(rows[:1], rows, 0.1, device=device)[1].tolist() == [0, 1]


def test_more_neighbours_than_first_expected_are_all_found(device, rng):
    queries, data = whole_numbers(rng, 9, 2), whole_numbers(rng, 130_000, 2)
    found = hl.radius_neighbors(queries, data, 5, "cityblock", device=device)
    assert len(found[0]) > 2**20
    assert_same_rows(found, exact_within(queries, data, 5))


@pytest.mark.parametrize("shape", [(0, 5, 3), (4, 0, 3), (4, 5, 0)], ids=str)
def test_inputs_may_be_empty(device, shape):
    queries, data = (np.ones((rows, shape[2])) for rows in shape[:2])
    assert_same_rows(
        hl.radius_neighbors(queries, data, 1, "cityblock", device=device),
        exact_within(queries, data, 1),
    )


def test_resident_rows_give_resident_results(accelerator, rng):
    queries, data = whole_numbers(rng, 9), whole_numbers(rng, 300)
    for radius in (0, 40):
        found = hl.radius_neighbors(queries, hl.asarray(data, accelerator), radius, "cityblock")
        assert [it.device.kind for it in found] == [accelerator] * 3
        assert_same_rows(found, exact_within(queries, data, radius))


def test_rows_and_results_may_be_larger_than_the_device(accelerator, rng, monkeypatch):
    data = whole_numbers(rng, 3000, 8)
    monkeypatch.setenv(VARIABLE, "256K")
    found = hl.radius_neighbors(
        data[:100], data, 9, "cityblock", exclude_self=True, device=accelerator
    )
    assert found[1].nbytes > 256 << 10
    assert_same_rows(found, exact_within(data[:100], data, 9, True))


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        (([[0]], [[1]], -1), ValueError, "radius is -1"),
        (([[0]], [[1]], np.nan), ValueError, "radius is nan"),
        (([[0]], [[1]], "1"), TypeError, "radius"),
        (([[[0]]], [[1]], 1), ValueError, "queries must be 2-D"),
        (([[0]], [[1, 2]], 1), ValueError, "differ in the number of features"),
    ],
)
def test_bad_arguments_are_named(arguments, error, words):
    with pytest.raises(error, match=words):
        hl.radius_neighbors(*arguments)
