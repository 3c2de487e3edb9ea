import inspect

import numpy as np
import pytest
from scipy import signal as peer

from hotloop._compat.peers import own_names
from hotloop.scipy import signal
from support.dropins import FLOATS, INTEGERS, assert_agree, sample, spy_on_native_calls

pytestmark = pytest.mark.usefixtures("without_peers")

EXTENTS = ["full", "same", "valid"]
planar = pytest.mark.parametrize("name", ["convolve2d", "correlate2d"])
spectral = pytest.mark.parametrize("name", ["fftconvolve", "oaconvolve"])


def agree(name, *args, **options):
    assert_agree(signal, peer, name, *args, **options)


@pytest.mark.parametrize("name", own_names(signal))
def test_signatures_are_scipys(name):
    def describe(module):
        parameters = inspect.signature(getattr(module, name)).parameters.values()
        return [(each.name, each.kind, each.default) for each in parameters]

    assert describe(signal) == describe(peer)


@planar
@pytest.mark.parametrize("dtype", ["int16", "float64", "complex64"])
@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (4, 4), (5, 2), (6, 7), (8, 7), (9, 10)])
def test_every_extent_and_boundary_gives_scipys_answer(rng, name, dtype, shape):
    image, weights = sample(rng, (6, 7), dtype), sample(rng, shape, dtype)
    for mode in EXTENTS:
        for boundary in "fill", "pad", "wrap", "circular", "symm", "symmetric":
            agree(name, image, weights, mode, boundary, 2.5 + 1j if "complex" in dtype else 2.5)


@planar
@pytest.mark.parametrize("second", [*INTEGERS, *FLOATS])
@pytest.mark.parametrize("first", ["bool", "uint64", *INTEGERS, *FLOATS])
def test_dtypes_promote_and_integers_wrap_as_in_scipy(rng, monkeypatch, name, first, second):
    spy_on_native_calls(monkeypatch, inexact=True)
    agree(name, sample(rng, (9, 8), first), sample(rng, (6, 5), second))


@planar
def test_a_real_image_takes_a_complex_fill_with_complex_weights(rng, name):
    agree(name, rng.normal(size=(5, 6)), sample(rng, (2, 3), "complex128"), fillvalue=2 + 1j)


def test_even_filters_have_signals_anchor():
    spike = [[0, 0, 1, 0, 0]]
    assert signal.correlate2d(spike, [[1, 2]], "same").tolist() == [[0, 2, 1, 0, 0]]
    assert signal.convolve2d(spike, [[1, 2]], "same").tolist() == [[0, 0, 1, 2, 0]]


def test_neighbour_counts_in_floats_are_exact(rng, monkeypatch):
    spy_on_native_calls(monkeypatch, inexact=True)
    cells = sample(rng, (20, 20), "bool")
    for image, box in (cells * 1.0, np.ones((3, 3))), (cells, np.ones((9, 9))):
        np.testing.assert_array_equal(signal.convolve2d(image, box), peer.convolve2d(image, box))


@pytest.mark.parametrize("mode", ["full", "same"])
def test_empty_arrays_give_scipys_answer(mode):
    some, none = np.ones((3, 4)), np.ones((0, 4))
    for name in "convolve2d", "fftconvolve":
        agree(name, some, none, mode)
        agree(name, none, some, mode)


@spectral
@pytest.mark.parametrize("mode", EXTENTS)
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize(
    ("first", "second", "axes"),
    [
        ((), (), None),
        ((30,), (7,), None),
        ((4,), (30,), None),
        ((9, 8), (4, 3), None),
        ((3, 4), (8, 9), None),
        ((9, 8), (1, 1), None),
        ((1, 8), (4, 1), None),
        ((1, 8), (4, 3), None),
        ((9, 8), (9, 3), 1),
        ((9, 8, 3), (4, 3, 1), None),
        ((9, 8, 3), (2, 5, 3), (1, 0)),
        ((2, 1, 9, 8), (2, 3, 4, 3), (-2, -1)),
    ],
)
def test_axes_convolve_or_broadcast_as_in_scipy(rng, name, mode, dtype, first, second, axes):
    agree(name, sample(rng, first, dtype), sample(rng, second, dtype), mode, axes)


@spectral
@pytest.mark.parametrize("second", ["uint8", "float32", "complex64"])
@pytest.mark.parametrize("first", ["bool", "int16", "float16", "float64", "complex64"])
def test_spectral_dtypes_are_scipys(rng, name, first, second):
    for taps in 1, 5:
        args = sample(rng, 20, first), sample(rng, taps, second)
        result, expected = getattr(signal, name)(*args), getattr(peer, name)(*args)
        assert result.dtype == expected.dtype
        # SciPy transforms a float32 argument in float32, whatever the result's dtype.
        np.testing.assert_allclose(result, expected, atol=2e-5 * float(np.abs(expected).max()))


def test_nan_stays_local_in_fftconvolve():
    image = np.ones((80, 80))
    image[40, 40] = np.nan
    assert np.isnan(signal.fftconvolve(image, np.ones((31, 31)), "same")).sum() == 961


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("convolve2d", ([1], [1])),
        ("convolve2d", ([[True]], [[True]])),
        ("convolve2d", ([[1]], [[1]], "whole")),
        ("convolve2d", ([[1]], [[1]], "full", "reflect")),
        ("convolve2d", ([[1]], [[1]], "full", "fill", [1, 2])),
        ("convolve2d", (np.uint8([[1]]), np.uint8([[1]]), "full", "fill", -1)),
        ("correlate2d", ([[1, 2]], [[1], [2]], "valid")),
        ("fftconvolve", ([1], [[1]])),
        ("fftconvolve", ([1, 2], [1, 2], "whole")),
        ("fftconvolve", ([1, 2], [1, 2], "full", [])),
        ("fftconvolve", ([1, 2], [1, 2], "full", 1)),
        ("fftconvolve", ([1, 2], [1, 2], "full", 0.5)),
        ("oaconvolve", (np.ones((2, 3)), np.ones((3, 3)), "full", 1)),
    ],
)
@pytest.mark.filterwarnings("ignore:Casting complex")
def test_bad_arguments_raise_value_error_as_in_scipy(name, args):
    for module in peer, signal:
        with pytest.raises(ValueError, match=r"\w"):
            getattr(module, name)(*args)


@pytest.mark.parametrize(
    ("name", "first", "second"),
    [
        ("fftconvolve", np.ones(2, np.longdouble), np.ones(2)),
        ("convolve2d", [[2**53 + 1]], [[3]]),
        ("convolve2d", [[2**53 + 1]], [[1]]),
        ("convolve2d", np.ones((2, 2), object), [[1]]),
    ],
)
def test_what_cannot_be_matched_is_not_implemented(name, first, second):
    with pytest.raises(NotImplementedError):
        getattr(signal, name)(first, second)
