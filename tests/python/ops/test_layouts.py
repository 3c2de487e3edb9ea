"""Every operation gives the same bits for every layout of the same values."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hotloop as hl
from support.layouts import LAYOUTS

WEIGHTS = np.arange(15).reshape(3, 5) / 7
OPERATIONS = {
    "correlate": lambda a, _, **options: hl.correlate(a, WEIGHTS, **options),
    "convolve weights": lambda a, b, **options: hl.convolve(a, b[:4, :3], **options),
    "paired": lambda a, b, **options: hl.paired_distances(a, b, "canberra", **options),
    "cdist": lambda a, b, **options: hl.cdist(a, b, "canberra", **options),
    "cdist of few rows": lambda a, b, **options: hl.cdist(a, b[:3], "canberra", **options),
    "cdist weights": lambda a, b, **options: hl.cdist(a, b, "cityblock", w=b[1], **options),
    "cdist transformed": lambda a, b, **options: hl.cdist(a, b, "correlation", **options),
    "pdist": lambda a, _, **options: hl.pdist(a, "canberra", **options),
    "pdist default V": lambda a, _, **options: hl.pdist(a, "seuclidean", **options),
    "add": hl.add,
    "image.add": hl.image.add,
}
each_operation = pytest.mark.parametrize("operation", OPERATIONS.values(), ids=OPERATIONS)


@pytest.fixture
def pair(rng):
    return rng.random((2, 37, 150), np.float32)


@each_operation
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_input_layout_changes_nothing(device, pair, operation, layout):
    a, b = map(layout, pair)
    assert_array_equal(operation(a, b, device=device), operation(*pair, device=device), strict=True)
    assert_array_equal([a, b], pair)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_layout_changes_nothing_in_knn_packed_bits_or_vi(device, pair, layout):
    def results(arrange):
        a, b = map(arrange, pair)
        sparse, matrix = arrange(pair[0].round()), arrange(pair[1].T @ pair[1])
        return [
            *hl.knn(a, b, 5, "canberra", device=device),
            hl.cdist(sparse, sparse, "jaccard", device=device),
            hl.cdist(a, b, "mahalanobis", VI=matrix, device=device),
        ]

    for result, expected in zip(results(layout), results(np.copy), strict=True):
        assert_array_equal(result, expected, strict=True)


def test_pdist_may_overwrite_its_input(device, pair):
    x, expected = pair[0], hl.pdist(pair[0], device=device)
    out = x.reshape(-1)[: expected.size]
    assert_array_equal(hl.pdist(x, out=out, device=device), expected)


@each_operation
def test_zero_strides_change_nothing(device, pair, operation):
    a, b = np.broadcast_to(pair[0, :1], (37, 150)), np.broadcast_to(pair[1, :, :1], (37, 150))
    assert_array_equal(operation(a, b, device=device), operation(a.copy(), b.copy(), device=device))


@each_operation
@pytest.mark.parametrize("window", [np.s_[2:-2], np.s_[-3:1:-1], np.s_[2:-2:2]], ids=str)
def test_a_strided_out_is_filled_and_its_surroundings_are_not(device, pair, operation, window):
    expected = operation(*pair, device=device)
    shape = [length * abs(window.step or 1) + 4 for length in expected.shape]
    guarded = np.full(shape, -7, expected.dtype)
    out = guarded[(window,) * expected.ndim]
    assert operation(*pair, out=out, device=device) is out
    assert_array_equal(out, expected)
    assert (guarded == -7).sum() == guarded.size - out.size


@each_operation
def test_resident_arrays_give_resident_results(device, pair, operation):
    result = operation(hl.asarray(pair[0], device), pair[1])
    assert isinstance(result, hl.Array)
    assert result.device.kind == device
    assert_array_equal(result.to_numpy(), operation(*pair, device=device), strict=True)


@each_operation
def test_inputs_and_out_may_be_on_different_sides(accelerator, pair, operation):
    expected = operation(*pair, device=accelerator)
    resident, host = hl.asarray(expected * 0, accelerator), expected * 0
    operation(*pair, out=resident)
    operation(hl.asarray(pair[0], accelerator), pair[1], out=host)
    assert_array_equal([resident.to_numpy(), host], [expected, expected])


def test_python_makes_no_copy_of_numpy_arrays():
    a, out = np.ones(10**6), np.empty(10**6)
    tracemalloc.start()
    hl.add(a, a, out=out, device="cpu")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < a.nbytes / 100
    assert (out == 2).all()
