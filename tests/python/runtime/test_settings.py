"""Masks, units and labels in the numbers and constants that a call converts by itself."""

import numpy as np
import pandas as pd
import pytest

import hotloop as hl
from hotloop import cv2
from hotloop.scipy import ndimage

ROWS = np.float32([[0, 0], [3, 4]])
NATIVE = [
    lambda value: hl.correlate(ROWS, ROWS, mode="constant", cval=value),
    lambda value: hl.gaussian_filter(ROWS, value),
    lambda value: hl.gaussian_filter(ROWS, 1, truncate=value),
    lambda value: hl.pdist(ROWS, "minkowski", p=value),
]
DROP_INS = [
    lambda value: ndimage.correlate(ROWS, ROWS, mode="constant", cval=value),
    lambda value: cv2.addWeighted(ROWS, value, ROWS, 1, 0),
]


def test_a_masked_setting_is_refused():
    for call in NATIVE + DROP_INS:
        with pytest.raises(ValueError, match="masked"):
            call(np.ma.masked)


def test_a_setting_with_a_unit_is_refused():
    for call in NATIVE:
        with pytest.raises(TypeError, match="it has the unit '%'"):
            call(pytest.importorskip("astropy.units").Quantity(2, "%"))


def test_a_setting_that_needs_a_gradient_is_refused(torch):
    for call in NATIVE + DROP_INS:
        with pytest.raises(ValueError, match="it needs gradients"):
            call(torch.tensor(2.0, requires_grad=True))


def test_the_torch_operators_compare_their_constants(torch):
    ht, units = map(pytest.importorskip, ("hotloop.torch", "astropy.units"))
    frame = pd.DataFrame(ROWS, columns=["a", "b"])
    with pytest.raises(ValueError, match="labels in another order"):
        ht.cdist(torch.tensor(ROWS), frame, w=frame.iloc[1][::-1])
    for call in (ht.cdist, ht.correlate):
        with pytest.raises(ValueError, match="different units"):
            call(ROWS * units.km, ROWS * units.m)


def test_scikit_learn_s_transformer_refuses_masked_rows():
    transformer = pytest.importorskip("hotloop.sklearn").KNeighborsTransformer(n_neighbors=1)
    with pytest.raises(ValueError, match="masked cells"):
        transformer.fit(list(np.ma.masked_equal(ROWS, 4)))
