"""The references for hotloop.torch agree with SciPy."""

import numpy as np
from scipy import ndimage
from scipy.spatial import distance

from support.torch_reference import each_filter, each_metric, each_mode, filtered, formula, torch


@each_metric
def test_the_formulas_are_scipy_s(rng, metric, p):
    x, y = rng.normal(size=(4, 6)), rng.normal(size=(5, 6))
    expected = distance.cdist(x, y, metric, **({} if p is None else {"p": p}))
    result = formula(torch.tensor(x)[:, None], torch.tensor(y), metric, p)
    np.testing.assert_allclose(result, expected, rtol=1e-13)


@each_filter
@each_mode
def test_the_reference_filter_is_scipy_s(rng, call, mode):
    image, weights = rng.normal(size=(6, 7)), rng.normal(size=(4, 3))
    options = {"mode": mode, "cval": 2.0, "origin": (-2, 1)}
    result = filtered(call, torch.tensor(image), torch.tensor(weights), **options)
    expected = getattr(ndimage, call)(image, weights, **options)
    np.testing.assert_allclose(result, expected, rtol=0, atol=1e-13)
