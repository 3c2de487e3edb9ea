"""An input and `out` that are two mappings of the same memory give what a copy would."""

import os
from multiprocessing.shared_memory import SharedMemory

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hotloop as hl
from hotloop._runtime.mappings import find_hidden_overlap
from hotloop.scipy import ndimage

CALLS = {
    "correlate": lambda x, out: hl.correlate(x, np.arange(9).reshape(3, 3), out=out),
    "gaussian": lambda x, out: hl.gaussian_filter(x, 1, out=out),
    "add": lambda x, out: hl.add(x, x, out=out),
    "transposed add": lambda x, out: hl.add(x, x.T, out=out),
    "broadcast row": lambda x, out: hl.subtract(x, x[0], out=out),
    "composite": lambda x, out: hl.image.composite(x[:9], x, offset=(5, 0), out=out),
    "cdist": lambda x, out: hl.cdist(x[:, :8], x[:, 8:16], out=out),
    "drop-in": lambda x, out: ndimage.sobel(x, output=out),
}
each_side = pytest.mark.parametrize("side", [64, 600])  # a small result is always buffered


def stored(path, rng, side):
    values = rng.random((side, side), np.float32)
    values.tofile(path)
    return values, lambda mode: np.memmap(path, np.float32, mode, shape=values.shape)


@each_side
@pytest.mark.parametrize("mode", ["r", "c"])
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_two_memmaps_of_one_file(tmp_path, rng, call, mode, side):
    values, mapped = stored(tmp_path / "image", rng, side)
    out = mapped("r+")
    call(mapped(mode), out)
    assert_array_equal(out, call(values, None))


@each_side
def test_memmaps_at_different_offsets_and_under_different_names(tmp_path, rng, device, side):
    values, mapped = stored(tmp_path / "image", rng, side)
    os.link(tmp_path / "image", tmp_path / "link")
    out = np.memmap(tmp_path / "link", np.float32, "r+", 4 * side * 20, (side - 20, side))
    assert hl.add(mapped("r")[:-20], 1, out=out, device=device) is out
    assert_array_equal(out, values[:-20] + 1)


@each_side
def test_shared_memory_that_is_attached_twice(rng, side):
    values = rng.random((side, side), np.float32)
    first = SharedMemory(create=True, size=values.nbytes)
    second = SharedMemory(first.name)
    first.unlink()
    x, out = (np.ndarray(values.shape, np.float32, it.buf) for it in (first, second))
    x[...] = values
    hl.add(x, x.T, out=out)
    assert_array_equal(out, values + values.T)


@each_side
def test_tensors_that_map_one_file(tmp_path, rng, torch, side):
    values, _ = stored(tmp_path / "image", rng, side)
    x, out = (
        torch.from_file(str(tmp_path / "image"), True, values.size).view(side, side) for _ in "xo"
    )
    hl.add(x, x.T, out=out)
    assert_array_equal(out, values + values.T)


def test_separate_files_and_arithmetic_in_place_take_no_buffer(tmp_path, rng):
    values, mapped = stored(tmp_path / "image", rng, 600)
    _, other = stored(tmp_path / "other", rng, 600)
    source, target, again = (hl._core.adopt(it("r+"), "add", "a") for it in (mapped, other, mapped))
    assert find_hidden_overlap(target, [source]) == []
    assert find_hidden_overlap(again, [target, source]) == [1]
    assert_array_equal(hl.add(mapped("r").T, 1, out=other("r+")), values.T + 1)
    assert_array_equal(hl.add(mapped("r"), 1, out=mapped("r+")), values + 1)
