"""The core's gradients of filters on each back end, against sums that NumPy writes out."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import hotloop as hl
from hotloop._autodiff.filters import Box, Correlation, Gaussian
from support import MODES, assert_within
from support.devices import skip_on_pocl
from support.structured import IMAGES, photograph

DEFAULTS = {"operation": "correlate", "mode": "reflect", "cval": 0.0, "axes": None, "origin": 0}


def gradient(of, image, weights, upstream, device, extent="same", method="auto", **settings):
    operation = Correlation(**DEFAULTS | settings, extent=extent, method=method)
    return operation.run_gradient(of, [image, weights, upstream], device)


def written_out(image, weights, upstream, *, operation, mode, cval, axes, origin, extent):
    """Both gradients. The image has as many axes as the upstream gradient."""
    last = range(-len(axes), 0)
    flip = (lambda it: np.flip(it, last)) if operation == "convolve" else np.asarray
    image, upstream = (np.moveaxis(it, axes, last) for it in (image, upstream))
    taps = weights.shape[-len(axes) :]
    pads = [(0, 0)] * (image.ndim - len(axes))
    for count, shift in zip(taps, origin, strict=True):
        same = (count // 2 + shift, (count - 1) // 2 - shift)[
            :: -1 if operation == "convolve" else 1
        ]
        pads.append({"same": same, "valid": (0, 0), "full": (count - 1,) * 2}[extent])
    beyond = {"constant_values": image.size} if mode == "constant" else {}
    places = np.pad(np.arange(image.size).reshape(image.shape), pads, MODES[mode], **beyond)
    windows = sliding_window_view(places, taps, last)
    each = upstream[(..., *[None] * len(axes))]
    terms = each * np.expand_dims(flip(weights), [it - len(axes) for it in last])
    of_image = np.bincount(np.broadcast_to(windows, terms.shape).ravel(), terms.ravel(), image.size)
    of_weights = (each * np.append(image, cval)[windows]).sum(tuple(it - len(axes) for it in last))
    shape = (1,) * (of_weights.ndim - weights.ndim) + weights.shape
    of_weights = of_weights.sum(tuple(k for k, it in enumerate(shape) if it == 1), keepdims=True)
    of_image = np.moveaxis(of_image[: image.size].reshape(image.shape), last, axes)
    return of_image, flip(of_weights).reshape(weights.shape)


def random_call(rng):
    """Filters of one to four axes, among axes that have one filter, one each, or a bank."""
    count = rng.choice([1, 2, 2, 3, 3, 4])
    taps = rng.integers(1, 4 if count > 2 else 11, count)
    kinds = rng.choice(["batch", "each", "bank"], rng.integers(3))
    extents = rng.integers(2, 4, len(kinds))
    others = [1 if kind == "bank" else it for kind, it in zip(kinds, extents, strict=True)]
    leading = [1 if kind == "batch" else it for kind, it in zip(kinds, extents, strict=True)]
    extent = str(rng.choice(["same", "same", "valid", "full"]))
    lengths = rng.integers(1, 5 if count > 2 else 80 // count, count) + (extent == "valid") * taps
    axes = rng.permutation(count + len(kinds))[:count].tolist()
    image = np.moveaxis(rng.integers(-3, 4, [*others, *lengths]), range(-count, 0), axes)
    settings = {
        "operation": str(rng.choice(["correlate", "convolve"])),
        "mode": str(rng.choice(list(MODES))),
        "cval": 2.0,
        "axes": axes,
        "origin": [
            int(rng.integers(-(it // 2), (it + 1) // 2)) * (extent == "same") for it in taps
        ],
        "extent": extent,
    }
    return image.astype(np.float32), rng.integers(-3, 4, [*leading, *taps]).astype("f4"), settings


@pytest.mark.parametrize("method", ["direct", "fft"])
def test_random_calls_have_the_written_out_gradients(rng, device, method):
    is_slow = device == "opencl" and not hl.asarray([0], device).device.is_gpu
    for _ in range(25 if is_slow else 200):
        image, weights, settings = random_call(rng)
        keywords = {name: it for name, it in settings.items() if name != "operation"}
        shape = hl.explain(getattr(hl, settings["operation"]), image, weights, **keywords).shape
        upstream = rng.integers(-3, 4, shape).astype(np.float32)
        expected = written_out(image, weights, upstream, **settings)
        # The image's gradient is a filter, whose kernels PoCL would compile for each size.
        for of in range(is_slow, 2):
            found = gradient(of, image, weights, upstream, device, method=method, **settings)
            assert_allclose(
                found, expected[of], atol=0.01 * (method == "fft"), err_msg=f"{settings}"
            )


def test_a_bank_s_new_axes_are_summed_for_the_image(rng, device):
    image, weights, upstream = (
        rng.normal(size=it) for it in [(20, 30), (3, 2, 5, 5), (3, 2, 20, 30)]
    )
    settings = DEFAULTS | {"axes": (-2, -1), "origin": (0, 0), "extent": "same"}
    expected = written_out(image[None, None], weights, upstream, **settings)
    for of, shape in enumerate([image.shape, weights.shape]):
        found = gradient(of, image, weights, upstream, device, **settings)
        assert_allclose(found, expected[of].reshape(shape), atol=1e-11, strict=True)


@pytest.mark.parametrize("leading", [(), (2, 1, 2, 1, 2, 1, 2, 1)])
def test_more_axes_than_one_loop_has(rng, leading):
    image, upstream = rng.normal(size=(2, *[2] * 8, 3, 3, 4)).swapaxes(1, 8).swapaxes(3, 5)
    weights = rng.normal(size=(*leading, 2, 3, 2))
    settings = DEFAULTS | {"axes": (-3, -2, -1), "origin": (0, 0, 0), "extent": "same"}
    expected = written_out(image, weights, upstream, **settings)[1]
    assert_allclose(gradient(1, image, weights, upstream, "cpu", **settings), expected, atol=1e-10)


def sums_of_taps(image, upstream, taps):
    """Under the extent "valid": each tap's sum, and that of the sizes of its terms."""
    sums = np.empty((2, *taps))
    used = np.nonzero(upstream)
    for i, j in np.ndindex(taps):
        terms = image[used[0] + i, used[1] + j] * upstream[used].astype(np.float64)
        sums[:, i, j] = terms.sum(), abs(terms).sum()
    return sums


UPSTREAMS = {
    "noise": lambda rng, shape: rng.normal(size=shape),
    "mean": lambda rng, shape: np.full(shape, 1e-30),
    "masked": lambda rng, shape: rng.normal(size=shape) * (photograph(rng, shape) > 200),
    "few": lambda rng, shape: 1.0 * (rng.random(shape) < 1e-4),
}


@pytest.mark.parametrize("upstream", UPSTREAMS)
def test_transforms_keep_each_tap_within_its_own_bound(rng, device, upstream):
    taps, values = (9, 13), UPSTREAMS[upstream](rng, (192, 238)).astype(np.float32)
    for name, make in IMAGES.items():
        image = make(rng, (200, 250)).astype(np.float32)
        expected, sizes = sums_of_taps(image, values, taps)
        found = gradient(1, image, np.ones(taps, "f4"), values, device, "valid", "fft")
        overflows = sizes > np.finfo(np.float32).max
        assert (overflows | (abs(found - expected) <= 1e-4 * sizes + 1e-38)).all(), name


@pytest.mark.parametrize("outlier", [np.nan, np.inf, -9999e9, 3e38])
def test_a_pixel_that_the_loss_does_not_see_does_nothing(rng, device, outlier):
    image, upstream = photograph(rng, (150, 150)).astype(np.float32), rng.normal(size=(140, 140))
    upstream = upstream.astype(np.float32)
    image[70, 70], upstream[60:71, 60:71] = outlier, 0
    expected, sizes = sums_of_taps(image, upstream, (11, 11))
    found = gradient(1, image, np.ones((11, 11), "f4"), upstream, device, "valid", "fft")
    assert_within(found, expected, 1e-5 * sizes)


@pytest.mark.parametrize(
    ("shape", "taps"), [((2, 130, 150), (150, 45)), ((3, 1, 30000), (1, 13000))]
)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_filter_that_is_larger_than_a_tile_is_taken_in_pieces(rng, device, shape, taps, dtype):
    skip_on_pocl(device, when=dtype == "float64")
    image, upstream = rng.normal(size=(2, *shape)).astype(dtype)
    arguments = (1, image, np.ones(taps, dtype), upstream)
    found = gradient(*arguments, device, method="fft", axes=(1, 2))
    expected = gradient(*arguments, "cpu", method="direct", axes=(1, 2))
    assert_allclose(found, expected, atol=3e-3 if dtype == "float32" else 1e-10, rtol=0)
    assert not np.array_equal(found, expected)


def test_the_bits_of_transforms_do_not_depend_on_the_threads(rng):
    image, upstream = rng.normal(size=(2, 3, 400, 400)).astype(np.float32)
    found = []
    for count in (1, 3, 0):
        hl.set_num_threads(count)
        found.append(gradient(1, image, np.ones((31, 31), "f4"), upstream, "cpu", axes=(1, 2)))
    assert_array_equal(found[0], found[1])
    assert_array_equal(found[0], found[2])


@pytest.mark.parametrize("mode", MODES)
def test_a_blur_s_gradient_is_its_transposed_matrix(rng, device, mode):
    skip_on_pocl(device, when=mode != "mirror")
    upstream = rng.normal(size=(5, 2, 40, 70))
    shared = {"mode": mode, "cval": 3.0, "axes": [3, 0, 2]}
    gaussian = {"truncate": 4.0, "method": "auto", **shared}
    cases = [
        (
            Gaussian(sigma=[1.0, 3.0, 2.0], order=0, **gaussian),
            [(1, -1, 0), (3, -1, 0), (2, -1, 0)],
        ),
        (
            Gaussian(sigma=[2.0, 0.5, 1.0], order=[1, 0, 2], **gaussian),
            [(2, -1, 1), (0.5, -1, 0), (1, -1, 2)],
        ),
        (Box(size=[4, 14, 33], origin=[-2, 0, 5], **shared), [(4, -2), (14, 0), (33, 5)]),
    ]
    for operation, lines in cases:
        expected = upstream
        for axis, line in zip(shared["axes"], lines, strict=True):
            identity = np.eye(upstream.shape[axis])
            if len(line) == 3:
                matrix = ndimage.gaussian_filter1d(identity, *line, mode=mode)
            else:
                matrix = ndimage.uniform_filter1d(identity, line[0], mode=mode, origin=line[1])
            expected = np.moveaxis(np.tensordot(matrix, expected, (1, axis)), 0, axis)
        assert_allclose(operation.run_gradient(0, [upstream], device), expected, atol=1e-13)
