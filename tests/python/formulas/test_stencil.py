"""stencil, against SciPy's filters."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage import data

import hotloop as hl
from hotloop._autodiff.formulas import Stencil, text_of
from hotloop._formulas.tracing import trace_stencil
from hotloop._runtime.dtypes import CODES
from support.devices import skip_on_pocl


@pytest.mark.parametrize("mode", ["reflect", "constant", "nearest", "mirror", "wrap"])
@pytest.mark.parametrize("shape", [(67, 257), (40, 512), (2, 1)], ids=str)
def test_captured_weights_make_a_correlation(device, rng, mode, shape):
    skip_on_pocl(device, mode != "constant")
    image = data.camera()[: shape[0], : shape[1]].astype(np.float32)
    weights = rng.integers(-3, 4, (3, 5))
    options = {"mode": mode, "cval": 7, "origin": (1, -1)}
    result = hl.stencil(lambda w: np.sum(w * weights), image, (3, 5), **options, device=device)
    assert_array_equal(result, ndimage.correlate(image, weights, **options), strict=True)


@pytest.mark.parametrize(
    ("shape", "size", "axes"),
    [
        ((301,), 4, None),
        ((20, 33, 3), 3, (0, 1)),
        ((3, 20, 32), (2, 3), (-2, -1)),
        ((9, 10, 11), 3, (0, 1, 2)),
        ((9, 10, 11), 5, (1,)),
        ((30, 41), 15, None),
    ],
    ids=str,
)
def test_windows_lie_along_any_axes(device, rng, shape, size, axes):
    skip_on_pocl(device, axes != (0, 1))
    image = rng.integers(0, 256, shape, np.uint8)
    expected = ndimage.generic_filter(image.astype(float), np.std, size, axes=axes)
    for pixels in (image, np.asfortranarray(image)):
        result = hl.stencil(np.std, pixels, size, axes=axes, device=device)
        assert result.dtype == np.float32
        assert_allclose(result, expected, 1e-5)


def test_a_captured_footprint_chooses_pixels(device):
    image, cross = (
        data.coins()[:50, :64].astype(np.float32),
        ndimage.generate_binary_structure(2, 1),
    )
    expected = ndimage.maximum_filter(image, footprint=cross)
    for function in (lambda w: w[cross].max(), lambda w: np.where(cross, w, 0).max()):
        assert_array_equal(hl.stencil(function, image, 3, device=device), expected)


def test_a_window_s_axes_are_in_the_order_given():
    image = np.arange(20.0).reshape(4, 5)
    result = hl.stencil(lambda w: w[2, 0], image, (3, 1), axes=(1, 0), mode="wrap")
    assert_array_equal(result, np.roll(image, -1, 1))


def test_results_may_be_several_or_have_channels(device):
    image = data.coins()[:50, :64].astype(np.float64)
    is_peak, slopes = hl.stencil(
        lambda w: (w[1, 1] == w.max(), np.stack([w[2, 1] - w[0, 1], w[1, 2] - w[1, 0]]) / 2),
        image,
        3,
        device=device,
    )
    assert_array_equal(is_peak, image == ndimage.maximum_filter(image, 3), strict=True)
    assert_array_equal(slopes[1:-1, 1:-1], np.stack(np.gradient(image), -1)[1:-1, 1:-1])


def test_the_game_of_life_runs_in_place():
    board = np.zeros((5, 5), bool)
    board[2, 1:4] = True
    turned = board.T.copy()
    hl.stencil(lambda w: (w.sum() == 3) | (w[1, 1] & (w.sum() == 4)), board, 3, out=board)
    assert_array_equal(board, turned)


@pytest.mark.parametrize("mode", ["reflect", "constant", "nearest", "mirror", "wrap"])
@pytest.mark.parametrize("shape", [(2, 1, 3), (400, 2, 250)], ids=["short", "several boxes"])
def test_gradients_give_the_slope_in_any_direction(device, rng, mode, shape):
    skip_on_pocl(device, mode != "mirror" or shape[0] > 2)
    window = {"mode": mode, "cval": 0.5, "origin": (1, -2), "axes": (2, 0)}
    arrays, directions = ([rng.normal(size=it) for it in (shape, (3, 5))] for _ in range(2))
    upstreams = [rng.normal(size=shape), rng.normal(size=(*shape, 3))]

    def function_of(weights):
        return lambda w: (np.sum(np.sin(w * weights)), w[:, 0] * w[1, 4])

    def loss(image, weights):
        results = hl.stencil(function_of(weights), image, (3, 5), **window, device="cpu")
        return sum((it * upstream).sum() for it, upstream in zip(results, upstreams, strict=True))

    traced = trace_stencil(function_of(arrays[1]), (3, 5), CODES["float64"])
    operation = Stencil(formula=text_of(traced), size=(3, 5), **window)
    for of, direction in enumerate(directions):
        ends = [
            loss(*(it + step * direction if k == of else it for k, it in enumerate(arrays)))
            for step in (-1e-6, 1e-6)
        ]
        found = operation.run_gradient(of, arrays + upstreams, device)
        assert (found * direction).sum() == pytest.approx((ends[1] - ends[0]) / 2e-6, rel=1e-6)
