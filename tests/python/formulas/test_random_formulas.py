"""Random formulas agree with NumPy evaluating the same function in float64."""

import os

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal

import hotloop as hl
from support import MODES, random_formulas
from support.devices import skip_on_pocl
from support.random_formulas import assert_agrees, expression, plain, values_for

COUNT = int(os.environ.get("HOTLOOP_EXAMPLES", "40"))
pytestmark = pytest.mark.parametrize("seed", range(COUNT))


@pytest.fixture
def rng(seed, device):
    skip_on_pocl(device, seed > 1)
    return np.random.default_rng([seed, 22])


@pytest.fixture
def dtype(seed):
    return np.float64 if seed % 3 == 1 else np.float32


def test_maps(rng, device, dtype):
    function = expression(rng, 3, 4)
    rows, columns = rng.integers(1, 9), rng.choice([1, 7, 64, 333, 1028])
    a = values_for(rng, (rows, columns), dtype, 0.1)
    b = values_for(rng, [(columns,), (rows, 1), (rows, columns)][rng.integers(3)], dtype, 0.1)
    c = values_for(rng, (columns, rows), dtype, 0.1).T
    result = hl.map(plain(function), a, b, c, device=device)
    assert (result.shape, result.dtype) == (a.shape, dtype)
    assert_agrees(result, function, a, b, c)


def test_stencils(rng, device, dtype):
    function, size = expression(rng, 4, 3), tuple(rng.integers(1, 6, 2))
    taps = [tuple(rng.integers(size).tolist()) for _ in range(4)]
    mode = rng.choice(["reflect", "constant", "nearest", "mirror", "wrap"]).item()
    origin = [int(rng.integers(-(n // 2), (n - 1) // 2 + 1)) for n in size]
    image = values_for(rng, (rng.choice([2, 19, 70]), rng.choice([3, 64, 257])), dtype, 0.02)
    options = {"mode": mode, "cval": 1.5, "origin": origin, "device": device}
    result = hl.stencil(lambda w: plain(function)(*(w[it] for it in taps)), image, size, **options)
    pads = [(n // 2 + shift, (n - 1) // 2 - shift) for n, shift in zip(size, origin, strict=True)]
    extra = {"constant_values": 1.5} if mode == "constant" else {}
    windows = sliding_window_view(np.pad(image, pads, MODES[mode], **extra), size)
    assert_agrees(result, function, *(windows[:, :, row, column] for row, column in taps))


def test_metrics(rng, device, dtype):
    features = int(rng.choice([1, 3, 17, 64, 131, 1025]))
    function = random_formulas.metric(rng, features)
    metric = plain(function)
    x, y = (values_for(rng, (rows, features), dtype, 0.2 / features) for rows in (9, 35))
    matrix = hl.cdist(x, y, metric, device=device)
    assert matrix.dtype == dtype
    assert_agrees(matrix, function, *np.broadcast_arrays(x[:, None], y))
    assert_agrees(hl.paired_distances(x, y[:9], metric, device=device), function, x, y[:9])
    first, second = np.triu_indices(len(x), 1)
    assert_agrees(hl.pdist(x, metric, device=device), function, x[first], x[second])
    distances, indices = hl.knn(x, y, 35, metric, device=device)
    assert_agrees(distances, function, *np.broadcast_arrays(x[:, None], y[indices]))
    assert_array_equal(distances, np.sort(distances))
    assert_array_equal(np.sort(indices), np.tile(np.arange(35), (9, 1)))
