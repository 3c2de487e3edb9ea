"""A mask is never dropped, and a sparse matrix is refused by name."""

import collections
import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hotloop as hl
from hotloop import cv2
from hotloop._runtime.wrappers import split_mask
from hotloop.scipy import ndimage, signal
from hotloop.scipy.spatial import distance

VALUES = np.float32([[1, 1, -999], [2, 3, 4], [5, 6, 8]])
MASK = VALUES == -999
ONES = np.ones((3, 3), np.float32)


def module(name):
    return pytest.importorskip(name)


def masked_tensor(mask):
    torch = module("torch")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it is a prototype
        return torch.masked.masked_tensor(torch.tensor(VALUES), torch.tensor(~mask))


class LikeNetcdf:
    def __init__(self, mask):
        self.mask = mask

    def __array__(self, dtype=None, copy=None):
        return np.ma.array(VALUES, mask=self.mask)


KINDS = {
    "array": lambda mask: np.ma.array(VALUES, mask=mask),
    "list of rows": lambda mask: list(np.ma.array(VALUES, mask=mask)),
    "mixed tuple": lambda mask: (np.ma.array(VALUES[0], mask=mask[0]), list(VALUES[1]), VALUES[2]),
    "deque": lambda mask: collections.deque(np.ma.array(VALUES, mask=mask)),
    "cells": lambda mask: [list(row) for row in np.ma.array(VALUES, mask=mask)],
    "astropy": lambda mask: module("astropy.utils.masked").Masked(VALUES, mask),
    "astropy rows": lambda mask: list(module("astropy.utils.masked").Masked(VALUES, mask)),
    "NDData": lambda mask: module("astropy.nddata").NDData(VALUES, mask=mask),
    "CCDData": lambda mask: module("astropy.nddata").CCDData(VALUES, mask=mask, unit=""),
    "pint": lambda mask: module("pint").Quantity(np.ma.array(VALUES, mask=mask), ""),
    "dask": lambda mask: module("dask.array").ma.masked_array(VALUES, mask).rechunk(2),
    "tensor": masked_tensor,
    "array-like": LikeNetcdf,
}
CALLS = [
    lambda x: hl.add(ONES, x),
    lambda x: hl.image.blend(x, ONES, 0.5),
    lambda x: hl.asarray(x),
    lambda x: hl.correlate(x, [[1, 2]]),
    lambda x: hl.convolve(ONES, x),
    lambda x: hl.gaussian_filter(x, 1),
    lambda x: hl.cdist(x, ONES),
    lambda x: hl.knn(ONES, x, 1)[0],
    lambda x: hl.pdist(ONES, "mahalanobis", VI=x),
    lambda x: ndimage.sobel(x),
    lambda x: signal.convolve2d(ONES, x),
    lambda x: distance.pdist(x),
    lambda x: cv2.filter2D(ONES, -1, x),
]
each_kind = pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)
pytestmark = pytest.mark.filterwarnings("ignore:.*MaskedTensor")


def test_a_masked_row_in_a_list_is_refused():
    row = np.ma.masked_equal([1, 1, -999], -999)
    with pytest.raises(ValueError, match="cdist: cannot use x: it has masked cells"):
        hl.cdist([row], [[1, 1, 1]])


@each_kind
def test_masked_cells_are_refused_by_every_call(make):
    for call in CALLS:
        with pytest.raises(ValueError, match="masked cells"):
            call(make(MASK))


@each_kind
def test_a_mask_that_hides_nothing_changes_nothing(make):
    for call in CALLS:
        result = np.asarray(call(make(np.zeros_like(MASK))))
        np.testing.assert_allclose(result, np.asarray(call(VALUES)), rtol=1e-5)


@each_kind
def test_split_mask_gives_the_values_and_the_mask(make):
    data, mask = split_mask(make(MASK))
    assert_array_equal(mask, MASK, strict=True)
    assert_array_equal(np.asarray(data)[~MASK], VALUES[~MASK])
    assert split_mask(make(np.zeros_like(MASK)))[1] is None


def test_split_mask_copies_no_single_array():
    source = np.ma.array(VALUES, mask=MASK)
    data, mask = split_mask(source)
    assert np.shares_memory(data, source.data)
    assert np.shares_memory(mask, source.mask)
    assert split_mask(VALUES)[0] is VALUES


def test_the_masked_constant_is_refused():
    for call in (hl.add, cv2.add):
        for value in (np.ma.masked, (1, np.ma.masked, 1)):
            with pytest.raises(ValueError, match="masked cells"):
                call(ONES, value)


def test_a_masked_out_is_refused():
    with pytest.raises(ValueError, match="cannot use out: it has masked cells"):
        hl.add(ONES, ONES, out=module("astropy.utils.masked").Masked(VALUES.copy(), MASK))


def test_a_list_that_holds_itself_is_refused():
    endless = []
    endless += [endless, endless]
    with pytest.raises(ValueError, match="nested"):
        hl.add(endless, 1)


@pytest.mark.parametrize("kind", ["array", "list of rows", "CCDData", "dask"])
def test_dask_refuses_masked_cells(kind):
    hd = module("hotloop.dask")
    for call in (
        lambda x: hd.correlate(x, ONES, mode="wrap"),
        lambda x: hd.convolve(ONES, x),
        lambda x: hd.cdist(x, ONES),
        lambda x: hd.knn(ONES, x, 1)[0],
    ):
        with pytest.raises(ValueError, match="masked cells"):
            call(KINDS[kind](MASK)).compute()


@pytest.mark.parametrize("kind", ["list of rows", "astropy", "tensor"])
def test_the_torch_operators_refuse_masked_cells(torch, kind):
    with pytest.raises(ValueError, match="cdist: cannot use y: it has masked cells"):
        module("hotloop.torch").cdist(torch.ones(2, 3), KINDS[kind](MASK))


@pytest.mark.parametrize("form", ["csr_matrix", "coo_array"])
def test_a_sparse_matrix_is_refused_by_name(form):
    matrix = getattr(module("scipy.sparse"), form)(VALUES)
    hd, da = module("hotloop.dask"), module("dask.array")
    blocks = da.from_array(VALUES).map_blocks(type(matrix))
    for call in (*CALLS, lambda x: hd.cdist(x, ONES), lambda _: hd.cdist(blocks, ONES)):
        with pytest.raises(TypeError, match=rf"sparse matrix \({form}\).*toarray"):
            call(matrix)


def test_cupy_s_sparse_matrix_is_refused_by_name(cupy):
    matrix = module("cupyx.scipy.sparse").csr_matrix(cupy.asarray(VALUES))
    with pytest.raises(TypeError, match="sparse matrix"):
        hl.pdist(matrix)
