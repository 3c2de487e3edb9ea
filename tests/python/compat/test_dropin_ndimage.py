import inspect

import numpy as np
import pytest
from scipy import ndimage as peer

from hotloop._compat.peers import own_names
from hotloop.scipy import ndimage
from support import MODES
from support.dropins import FLOATS, INTEGERS, assert_agree, assert_same, sample, spy_on_native_calls

pytestmark = pytest.mark.usefixtures("without_peers")

CALLS = {
    "correlate": ([[1, -2, 3], [4, 0, 2]],),
    "convolve": ([[0.31237, -0.70913], [1.11171, 0.23459], [0.57721, 0.14159]],),
    "correlate1d": ([0.5, 0, -0.25, 1],),
    "convolve1d": ([1, 2, -4],),
    "gaussian_filter": (1.3,),
    "gaussian_filter1d": (0.9,),
    "uniform_filter": ((4, 3),),
    "uniform_filter1d": (7,),
    "sobel": (),
    "prewitt": (0,),
    "laplace": (),
}


def agree(name, *args, **options):
    assert_agree(ndimage, peer, name, *args, **options)


@pytest.mark.parametrize("name", own_names(ndimage))
def test_signatures_are_scipys(name):
    def describe(module):
        parameters = inspect.signature(getattr(module, name)).parameters.values()
        return [(each.name, each.kind, each.default) for each in parameters]

    assert describe(ndimage) == describe(peer)


@pytest.mark.parametrize("inexact", [False, True])
@pytest.mark.parametrize("dtype", ["bool", *INTEGERS, *FLOATS])
@pytest.mark.parametrize("name", CALLS)
def test_every_dtype_and_mode_gives_scipys_answer(rng, monkeypatch, name, dtype, inexact):
    spy_on_native_calls(monkeypatch, inexact)
    image = sample(rng, (13, 18), dtype)
    for mode in [*MODES, "grid-mirror", "grid-constant", "grid-wrap"]:
        for cval in 0, 3, 2.5:
            agree(name, image, *CALLS[name], mode=mode, cval=cval)


@pytest.mark.parametrize("output", [bool, np.uint8, np.dtype("int16"), "i8", "f4", float])
@pytest.mark.parametrize("dtype", ["uint8", "int32", "float64"])
@pytest.mark.parametrize("name", CALLS)
def test_results_are_truncated_and_wrapped_to_the_output(rng, name, dtype, output):
    image = sample(rng, (9, 11), dtype) * (400 if dtype == "float64" else 1)
    agree(name, image, *CALLS[name], output=output)


@pytest.mark.parametrize("name", ["correlate", "convolve"])
@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (4, 2), (5, 5)])
def test_every_origin_gives_scipys_answer(rng, name, shape):
    image, weights = rng.normal(size=(9, 8)), rng.normal(size=shape)
    for anchor in np.ndindex(shape):
        origin = [place - taps // 2 for place, taps in zip(anchor, shape, strict=True)]
        agree(name, image, weights, origin=origin)
        agree(name + "1d", image, weights[0], 0, origin=origin[1])
        agree("uniform_filter", image, shape, origin=origin)


@pytest.mark.parametrize("name", ["correlate", "convolve"])
@pytest.mark.parametrize("dtype", ["uint8", "float32", "complex128"])
@pytest.mark.parametrize("shape", [(3, 2, 4), (3, 1, 3), (1, 1, 1), (2, 3, 2, 3), ()])
def test_weights_may_have_any_number_of_axes(rng, name, dtype, shape):
    image = sample(rng, (5, 6, 7, 4)[: len(shape)], dtype)
    origin = [-(taps // 2) for taps in shape]
    for weights in rng.normal(size=shape), rng.integers(-3, 4, shape):
        for mode in MODES:
            agree(name, image, weights, mode=mode, cval=2, origin=origin)


@pytest.mark.parametrize("axes", [(0, 1), (2, 0), (-1, -2)])
def test_axes_pair_with_weights_and_settings_as_in_scipy(rng, axes):
    image, weights = rng.normal(size=(7, 8, 6)), rng.normal(size=(3, 4))
    agree("correlate", image, weights, origin=(1, -1), axes=axes)
    agree("convolve", image[0], weights, origin=(1, -1), axes=(1, 0))
    agree("gaussian_filter", image, (1, 2), (2, 1), radius=(None, 3), axes=axes)
    agree("uniform_filter", image, (2, 5), origin=(-1, 2), axes=axes)
    agree("laplace", image, mode=("wrap", "constant"), cval=2, axes=axes)


@pytest.mark.parametrize("dtype", ["int16", "float32", "complex64"])
@pytest.mark.parametrize("mode", ["constant", ("wrap", "constant", "constant")])
def test_volumes_and_a_mode_for_each_axis_give_scipys_answer(rng, dtype, mode):
    image = sample(rng, (6, 7, 8), dtype)
    for name, *args in ["sobel", 1], ["prewitt"], ["laplace"], ["gaussian_filter", 1.0, (3, 0, 1)]:
        agree(name, image, *args, mode=mode, cval=4)


@pytest.mark.parametrize("name", ["correlate", "convolve", "correlate1d", "convolve1d"])
@pytest.mark.parametrize("dtype", ["uint8", "int32", *FLOATS])
def test_complex_weights_give_scipys_answer(rng, name, dtype):
    weights = sample(rng, (4,) if "1d" in name else (2, 3), "complex128")
    cval = 1 + 2j if "complex" in dtype else 1
    agree(name, sample(rng, (6, 7), dtype), weights, mode="constant", cval=cval)


def test_a_real_output_dtype_is_promoted_with_a_warning():
    with pytest.warns(UserWarning, match="complex") as caught:
        assert ndimage.correlate([1j], [2], output=np.float32).dtype == np.complex64
    assert caught[0].filename == __file__


@pytest.mark.parametrize("dtype", ["int64", "float32", "complex64"])
def test_filters_that_do_nothing_return_a_copy(dtype):
    image = np.array([[2**62 + 1, 3]], dtype)
    for result in ndimage.gaussian_filter(image, 0), ndimage.laplace(image, axes=()):
        np.testing.assert_array_equal(result, image, strict=True)
        assert not np.shares_memory(result, image)


@pytest.mark.parametrize("dtype", ["uint8", "int64", "float32", "complex64"])
@pytest.mark.parametrize("name", CALLS)
def test_empty_images_give_empty_results(name, dtype):
    agree(name, np.zeros((0, 5), dtype), *CALLS[name])


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "complex128"])
@pytest.mark.parametrize("name", CALLS)
def test_output_may_be_the_input_or_have_any_layout(rng, name, dtype):
    image = sample(rng, (8, 9), dtype)
    expected = getattr(peer, name)(image, *CALLS[name])
    swapped = np.empty((8, 9), image.dtype.newbyteorder())
    for output in swapped, np.empty((9, 16), dtype).T[::-2], image:
        assert getattr(ndimage, name)(image, *CALLS[name], output=output) is output
        assert_same(output.astype(dtype), expected)


def test_even_filters_have_ndimages_anchor():
    spike = [[0, 0, 1, 0, 0]]
    assert ndimage.correlate(spike, [[1, 2]], mode="constant").tolist() == [[0, 0, 2, 1, 0]]
    assert ndimage.convolve(spike, [[1, 2]], mode="constant").tolist() == [[0, 1, 2, 0, 0]]


def test_borders_keep_repeating_under_a_filter_larger_than_the_image():
    assert ndimage.correlate([[3.0, 8]], [[1, 10] + [0] * 15]).round(9).tolist() == [[83, 88]]


def test_a_tiny_weight_counts():
    assert ndimage.correlate([[1e20]], [[1e-17]]) == pytest.approx(1000)


def test_unsigned_differences_wrap():
    result = ndimage.correlate(np.uint8([[9, 4, 1]]), [[-1, 0, 1]], mode="nearest")
    assert result.tolist() == [[251, 248, 253]]


def test_uint64_keeps_its_upper_half():
    agree("correlate1d", np.uint64([2**62, 2**61, 5]), [3])


def test_nan_reaches_only_the_outputs_that_weigh_it():
    image = np.ones((80, 80))
    image[40, 40] = np.nan
    assert np.isnan(ndimage.uniform_filter(image, 31)).sum() == 961
    assert np.isnan(ndimage.correlate1d(image, [1, 0, 1])).sum() == 2


@pytest.mark.parametrize("inexact", [False, True])
@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int32", "float64"])
def test_a_whole_result_is_not_truncated_to_the_number_below(monkeypatch, dtype, inexact):
    spy_on_native_calls(monkeypatch, inexact)
    levels = np.arange(256).astype(dtype) * (4001 if dtype == "int32" else 1)
    flat = np.broadcast_to(levels[:, None, None], (256, 4, 4))
    options = {"output": np.int32, "axes": (1, 2)}
    assert (ndimage.correlate(flat, np.full((3, 3), 1 / 9), **options) == flat).all()
    assert (ndimage.gaussian_filter(flat, 3, **options) == flat).all()
    assert (ndimage.uniform_filter(flat, 7, **options) == flat).all()
    ramp = np.arange(0, 125, 5).astype(dtype)
    assert (ndimage.correlate1d(ramp, [-0.1, 0, 0.1], output=int)[1:-1] == 1).all()


@pytest.mark.parametrize("output", [np.float32, np.float64, np.int32, np.uint8])
@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32"])
@pytest.mark.parametrize("size", [3, 12])
def test_integers_and_whole_weights_sum_exactly(rng, monkeypatch, size, dtype, output):
    spy_on_native_calls(monkeypatch, inexact=True)
    image, weights = sample(rng, (20, 20), dtype), rng.integers(-9, 10, (size, size))
    result = ndimage.convolve(image, weights, output)
    np.testing.assert_array_equal(result, peer.convolve(image, weights, output), strict=True)


@pytest.mark.parametrize("name", CALLS)
def test_a_float_image_takes_one_native_call_into_the_output(rng, monkeypatch, name):
    calls = spy_on_native_calls(monkeypatch)
    image, output = sample(rng, (20, 20), "float32"), np.empty((20, 20), np.float32)
    getattr(ndimage, name)(image, *CALLS[name], output=output)
    assert [(pixels is image, options["out"] is output) for pixels, options in calls] == [(1, 1)]


def test_long_gaussians_give_scipys_answer(rng):
    agree("gaussian_filter", rng.normal(size=(30, 40)), (2, 17))


IMAGE = np.ones((4, 5))


@pytest.mark.parametrize(
    ("name", "args", "options", "error"),
    [
        ("correlate", (IMAGE, [1, 2]), {}, RuntimeError),
        ("correlate", (IMAGE, [[]]), {}, RuntimeError),
        ("correlate", (IMAGE, [[1]]), {"mode": "edge"}, RuntimeError),
        ("correlate", (IMAGE, [[1]]), {"mode": ["wrap", "wrap"]}, RuntimeError),
        ("correlate", (IMAGE, [[1, 2]]), {"origin": (0, 1)}, ValueError),
        ("correlate", (IMAGE, [[1]]), {"origin": (0, 0, 0)}, RuntimeError),
        ("correlate", (IMAGE, [[1]]), {"axes": (1, -1)}, ValueError),
        ("correlate", (IMAGE, [[1]]), {"output": np.empty(4)}, RuntimeError),
        ("correlate", (IMAGE, [[1]]), {"output": np.broadcast_to(0.0, (4, 5))}, ValueError),
        ("correlate", (IMAGE, [[1j]]), {"output": np.empty((4, 5))}, RuntimeError),
        ("correlate", (IMAGE, [[1j]]), {"cval": 1j}, ValueError),
        ("correlate", (IMAGE, [[1]]), {"cval": 1j, "mode": "constant"}, TypeError),
        ("correlate", (IMAGE.astype("f2"), [[1]]), {}, RuntimeError),
        ("convolve1d", (IMAGE, []), {}, RuntimeError),
        ("convolve1d", (IMAGE, [1], 2), {}, np.exceptions.AxisError),
        ("gaussian_filter", (IMAGE, 1, -1), {}, ValueError),
        ("gaussian_filter", (IMAGE, 1), {"radius": 1.5}, ValueError),
        ("gaussian_filter1d", (IMAGE, 0), {}, ZeroDivisionError),
        ("uniform_filter1d", (IMAGE, 0), {}, RuntimeError),
        ("uniform_filter", (IMAGE, 3), {"origin": 2}, ValueError),
        ("sobel", (IMAGE, -3), {}, np.exceptions.AxisError),
    ],
)
def test_errors_have_scipys_types(name, args, options, error):
    for module in peer, ndimage:
        with pytest.raises(error):
            getattr(module, name)(*args, **options)
