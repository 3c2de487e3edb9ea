"""Arrays of any layout go through a device in chunks.

Each job is exact on whole numbers, and takes two arrays of one shape.
"""

import functools
import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage
from scipy.spatial import distance

import hotloop as hl
from support.chunks import WEIGHTS
from support.layouts import LAYOUTS
from support.neighbours import assert_neighbours

WHOLE = np.round(WEIGHTS * 4)
JOBS = {
    "correlate": (
        lambda a, _, **options: hl.correlate(a, WHOLE, mode="wrap", method="direct", **options),
        lambda a, _: ndimage.correlate(a, WHOLE, mode="wrap"),
    ),
    "add": (hl.add, np.add),
    "paired": (
        functools.partial(hl.paired_distances, metric="cityblock"),
        lambda a, b: np.abs(a - b).sum(-1),
    ),
    "cdist": (
        functools.partial(hl.cdist, metric="cityblock"),
        functools.partial(distance.cdist, metric="cityblock"),
    ),
    "pdist": (
        lambda a, _, **options: hl.pdist(a, "cityblock", **options),
        lambda a, _: distance.pdist(a, "cityblock"),
    ),
}
each_job = pytest.mark.parametrize(("call", "exact"), JOBS.values(), ids=JOBS)


@pytest.fixture
def pair(rng):
    return rng.integers(0, 100, (2, 301, 150)).astype(np.float32)


@each_job
def test_inputs_may_have_any_layout(small, pair, call, exact):
    expected = exact(*pair)
    for name, layout in LAYOUTS.items():
        assert_array_equal(call(*map(layout, pair), device=small), expected, name)
    a, b = np.broadcast_arrays(pair[0, :1], pair[1, :, :1])
    assert_array_equal(call(a, b, device=small), exact(a, b))


def test_knn_takes_any_layout(small, pair):
    for layout in LAYOUTS.values():
        result = hl.knn(*map(layout, pair), 7, "cityblock", device=small)
        assert_neighbours(result, distance.cdist(*pair, "cityblock"), "cityblock")


@each_job
def test_a_strided_out_is_filled_and_its_surroundings_are_not(small, pair, call, exact):
    expected = exact(*pair)
    for window, order in itertools.product([np.s_[2:-2], np.s_[-3:1:-1], np.s_[2:-2:2]], "CF"):
        shape = [length * abs(window.step or 1) + 4 for length in expected.shape]
        guarded = np.full(shape, 0.5, np.float32, order)
        out = guarded[(window,) * expected.ndim]
        call(*pair, out=out, device=small)
        assert_array_equal(out, expected)
        assert (guarded == 0.5).sum() == guarded.size - out.size


@each_job
@pytest.mark.parametrize("shift", [0, 1, 20_000, -20_000])
def test_out_may_overlap_an_input(small, pair, call, exact, shift):
    expected, memory = exact(*pair), np.zeros(200_000, np.float32)
    inputs = memory[20_000:][: pair.size].reshape(pair.shape)
    inputs[...] = pair
    out = memory[20_000 + shift :][: expected.size].reshape(expected.shape)
    call(*inputs, out=out, device=small)
    assert_array_equal(out, expected)


@each_job
def test_files_may_be_mapped_in_and_out(small, pair, call, exact, tmp_path):
    expected = exact(*pair)
    pair.tofile(tmp_path / "in")
    inputs = np.memmap(tmp_path / "in", np.float32, "r", shape=pair.shape)
    out = np.memmap(tmp_path / "out", np.float32, "w+", shape=expected.shape)
    call(*inputs, out=out, device=small)
    out.flush()
    assert_array_equal(np.fromfile(tmp_path / "out", np.float32), expected.ravel())


@each_job
def test_a_resident_input_may_fill_most_of_the_limit(accelerator, limit, pair, call, exact):
    limit(str(pair[0].nbytes + 2**16))
    expected = exact(*pair)
    out = np.empty(expected.shape, np.float32)
    call(hl.asarray(pair[0], accelerator), pair[1], out=out)
    assert_array_equal(out, expected)


def test_host_tensors_go_through_in_chunks(small, torch, pair):
    a, b = torch.from_numpy(pair)
    assert torch.equal(hl.add(a, b, device=small), a + b)
