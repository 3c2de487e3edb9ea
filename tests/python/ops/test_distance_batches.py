"""A batch gives what a loop over its entries gives."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hotloop as hl
from support.chunks import VARIABLE
from support.distances import each_metric, random_parameters, random_rows
from support.neighbours import whole_numbers


def as_tuple(result):
    return result if isinstance(result, tuple) else (result,)


def assert_like_a_loop(operation, tables, *arguments, **options):
    batch = np.broadcast_shapes(*(it.shape[:-2] for it in tables))
    spread = [np.broadcast_to(it, batch + it.shape[-2:]) for it in tables]
    results = as_tuple(operation(*tables, *arguments, **options))
    for entry in np.ndindex(batch):
        alone = as_tuple(operation(*(it[entry] for it in spread), *arguments, **options))
        for result, expected in zip(results, alone, strict=True):
            assert result.shape == batch + expected.shape
            assert_array_equal(result[entry], expected, strict=True)


def assert_all_like_a_loop(x, y, metric, ks=(2,), **options):
    assert_like_a_loop(hl.cdist, (x, y), metric, **options)
    assert_like_a_loop(hl.pdist, (x,), metric, **options)
    for k in ks:
        assert_like_a_loop(hl.knn, (x, y), k, metric, **options)


@each_metric
def test_every_metric_takes_a_batch(device, rng, metric):
    x, y = (random_rows(rng, (3, rows, 20), metric, np.float32) for rows in (9, 70))
    y[1, :3] = x[1, :3]
    assert_all_like_a_loop(x, y, metric, device=device, **random_parameters(rng, 20, metric))


@pytest.mark.parametrize(
    "batches", [((2, 3), (2, 3)), ((4,), ()), ((), (4,)), ((2, 1), (3,)), ((1,), (1, 1))], ids=str
)
@pytest.mark.parametrize("rows", [(131, 150), (3, 50), (1, 40)], ids=str)
def test_leading_axes_broadcast(device, rng, batches, rows):
    x, y = (
        rng.integers(0, 4, (*it, count, 20)).astype("f4")
        for it, count in zip(batches, rows, strict=True)
    )
    assert_all_like_a_loop(x, y, "cityblock", (1, 35), device=device)
    assert_like_a_loop(hl.knn, (x, y), 3, "cityblock", exclude_self=True, device=device)


def test_entries_may_have_any_layout(device, rng):
    rows = whole_numbers(rng, 5 * 40, 12).reshape(5, 40, 12)
    x, y = rows.transpose(1, 0, 2)[::-5], rows[::-1, :32].reshape(8, 20, 12)[:, ::2]
    assert_all_like_a_loop(x, y, "cityblock", device=device)
    out = np.empty((10, 5, 8), np.float32).T
    assert_array_equal(
        hl.cdist(x, y, "cityblock", out=out, device=device),
        np.abs(x[:, :, None] - y[:, None]).sum(-1),
    )
    out = np.empty((8, 20), np.float32)[:, :10]
    assert_array_equal(hl.pdist(x, "cityblock", out=out, device=device), hl.pdist(x, "cityblock"))


def test_out_may_overlap_the_rows(device, rng):
    rows = whole_numbers(rng, 4 * 12, 12).reshape(4, 12, 12)
    expected = hl.cdist(rows, rows[::-1], "cityblock")
    assert_array_equal(hl.cdist(rows, rows[::-1], "cityblock", out=rows, device=device), expected)


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_each_entry_has_its_own_default_scales(device, rng, metric):
    x, y = (rng.normal(size=(3, rows, 4)) * [[[1]], [[10]], [[100]]] for rows in (9, 30))
    assert_all_like_a_loop(x, y, metric, device=device)
    assert_all_like_a_loop(x, y[0], metric, device=device)


@pytest.mark.parametrize("shape", [(60, 9, 8), (3, 300, 8)], ids=str)
def test_a_batch_may_be_larger_than_the_device(accelerator, rng, monkeypatch, shape):
    x, y = rng.integers(0, 4, (2, *shape)).astype(np.float32)
    monkeypatch.setenv(VARIABLE, "128K")
    assert_all_like_a_loop(x, y, "cityblock", device=accelerator)


def test_large_entries_take_a_shortcut(rng):
    x, y = rng.normal(size=(2, 600, 2)), rng.normal(size=(2, 2000, 2))
    assert hl.explain(hl.knn, x, y, 3, device="cpu").method == "tree"
    assert_like_a_loop(hl.knn, (x, y), 3, device="cpu")


def test_a_batch_may_be_empty_or_have_no_features(device):
    assert hl.cdist(np.ones((0, 2, 3)), np.ones((4, 3)), device=device).shape == (0, 2, 4)
    assert_all_like_a_loop(np.ones((2, 6, 0)), np.ones((2, 7, 0)), "cityblock", device=device)


def test_batches_that_do_not_broadcast_are_refused():
    with pytest.raises(ValueError, match="do not broadcast"):
        hl.knn(np.ones((2, 4, 3)), np.ones((3, 4, 3)), 1)
