"""The drop-ins' medians and morphology give their peers' results exactly."""

import inspect

import numpy as np
import pytest
import scipy.ndimage
import scipy.signal
from numpy.testing import assert_array_equal

from hotloop import cv2
from hotloop.scipy import ndimage, signal
from support import MODES
from support.dropins import sample
from support.rank_reference import ball

pytestmark = pytest.mark.usefixtures("without_peers")

DTYPES = ["bool", "uint8", "int16", "int64", "float32", "float64"]
LOPSIDED = np.array([[1, 0, 0, 1], [0, 1, 1, 0], [1, 1, 0, 0]])
RANKS = {"median_filter": (), "rank_filter": (-2,), "percentile_filter": (-70,)}
EXTREMES = ["minimum_filter", "maximum_filter", "grey_erosion", "grey_dilation", "grey_opening"]
EXTREMES += ["grey_closing", "white_tophat", "black_tophat", "morphological_gradient"]
GREY = RANKS | dict.fromkeys(EXTREMES, ())
BINARY = ["binary_erosion", "binary_dilation", "binary_opening", "binary_closing"]


def assert_alike(ours, peer, name, *args, **options):
    """Both raise the same type of error, or give the same array."""
    try:
        expected = getattr(peer, name)(*args, **options)
    except (RuntimeError, TypeError, ValueError) as error:
        base = next(it for it in (RuntimeError, TypeError, ValueError) if isinstance(error, it))
        with pytest.raises(base) as ours_raised:
            getattr(ours, name)(*args, **options)
        assert not isinstance(ours_raised.value, NotImplementedError)
        return
    for _ in range(2):  # the second call may be replayed
        assert_array_equal(getattr(ours, name)(*args, **options), expected, strict=True)


@pytest.mark.parametrize("name", GREY)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "options",
    [
        {"size": 3},
        {"size": (2, 5), "origin": (-1, 2), "mode": "constant", "cval": 1},
        {"footprint": LOPSIDED, "mode": "wrap", "origin": (1, -2)},
        {"footprint": ball(3), "mode": "constant", "cval": 0.7},
        {"size": 4, "axes": 0, "mode": "mirror"},
        {"size": (3, 4), "axes": (1, 0), "origin": (1, 0)},
        {"size": (3, 4), "mode": ("wrap", "constant")},
        {"size": (1, 4), "output": np.float64},
        {"size": 3, "origin": 2},
        {"size": (3, 3, 3)},
        {"footprint": np.zeros((3, 3))},
        {},
    ],
    ids=str,
)
def test_a_grey_function_is_scipy_s(rng, name, dtype, options):
    assert_alike(ndimage, scipy.ndimage, name, sample(rng, (13, 17), dtype), *GREY[name], **options)


@pytest.mark.parametrize("name", GREY)
@pytest.mark.parametrize("dtype", ["int16", "float64"])
def test_output_may_be_another_array_or_the_input(rng, name, dtype):
    image = sample(rng, (4, 13, 17), "int16")
    expected = getattr(scipy.ndimage, name)(
        image, *GREY[name], 3, output=np.empty(image.shape, dtype)
    )
    out = image if dtype == "int16" else np.empty(image.shape, dtype)
    assert getattr(ndimage, name)(image, *GREY[name], 3, output=out) is out
    assert_array_equal(out, expected)


@pytest.mark.parametrize("name", ["minimum_filter1d", "maximum_filter1d"])
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("size", "axis", "origin"), [(4, 0, -2), (40, 1, 3), (0, 0, 0), (3, 2, 0)])
def test_a_moving_extreme_is_scipy_s(rng, name, mode, size, axis, origin):
    image = sample(rng, (13, 17), "uint8")
    assert_alike(ndimage, scipy.ndimage, name, image, size, axis, None, mode, 9.5, origin)


def test_a_border_that_never_wins_may_lie_outside_the_dtype(rng):
    options = {"size": 5, "mode": "constant", "cval": -np.inf}
    assert_alike(ndimage, scipy.ndimage, "maximum_filter", sample(rng, (9, 9), "uint8"), **options)


def test_a_flat_structure_is_a_footprint(rng):
    image = sample(rng, (13, 17), "float32")
    assert_alike(ndimage, scipy.ndimage, "grey_dilation", image, structure=np.zeros((2, 3)))
    with pytest.raises(NotImplementedError, match="structure is not flat"):
        ndimage.grey_dilation(image, structure=np.eye(3))


@pytest.mark.parametrize("name", BINARY)
@pytest.mark.parametrize("dtype", ["bool", "uint8", "float64"])
@pytest.mark.parametrize("has_mask", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"structure": LOPSIDED, "origin": (1, -1), "border_value": 1},
        {"structure": np.ones((2, 4)), "iterations": 3},
        {"structure": [1, 0, 1], "axes": 0, "iterations": 2},
        {"iterations": 4, "border_value": 1, "brute_force": True},
        {"iterations": 0.5},
    ],
    ids=str,
)
def test_a_binary_function_is_scipy_s(rng, name, dtype, has_mask, options):
    blobs = scipy.ndimage.gaussian_filter(rng.normal(size=(40, 50)), 3) > 0
    image = (blobs ^ (rng.random(blobs.shape) < 0.02)).astype(dtype)
    mask = {"mask": rng.random(image.shape) < 0.8} if has_mask else {}
    assert_alike(ndimage, scipy.ndimage, name, image, **options, **mask)


def test_a_structure_of_another_rank_is_refused():
    with pytest.raises(RuntimeError, match=r"\(3,\), for 2 filtered axes"):
        ndimage.binary_dilation(np.eye(4), [1, 1, 1])


@pytest.mark.parametrize("name", ["medfilt", "medfilt2d"])
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("size", [None, 5, (1, 7), 4])
def test_signal_s_medians_pad_with_zeros(rng, name, dtype, size):
    assert_alike(signal, scipy.signal, name, sample(rng, (13, 17), dtype), size)


@pytest.fixture(scope="module")
def opencv():
    return pytest.importorskip("cv2")


@pytest.mark.parametrize("shape", [(30, 41), (30, 41, 1), (30, 41, 3)])
@pytest.mark.parametrize(
    ("dtype", "side"), [("uint8", 3), ("uint8", 19), ("float32", 5), ("int16", 1)]
)
def test_median_blur_is_opencv_s(rng, opencv, shape, dtype, side):
    assert_alike(cv2, opencv, "medianBlur", sample(rng, shape, dtype), side)


@pytest.mark.parametrize("operation", range(7))
@pytest.mark.parametrize(
    ("shape", "dtype"), [((30, 41, 3), "uint8"), ((30, 41), "int16"), ((9, 9), "float32")]
)
@pytest.mark.parametrize(
    ("kernel", "options"),
    [
        (None, {}),
        (None, {"iterations": 3, "borderType": cv2.BORDER_REFLECT}),
        (np.ones((2, 5), np.uint8), {"anchor": (4, 0), "iterations": 2}),
        (np.ones((4, 4), np.uint8), {"borderValue": (40.6,) * 4, "iterations": 2}),
        (LOPSIDED.astype(np.uint8), {"iterations": 2, "borderType": cv2.BORDER_REFLECT_101}),
        (LOPSIDED.astype(np.uint8), {"anchor": (0, 1)}),
    ],
)
def test_morphology_is_opencv_s(rng, opencv, operation, shape, dtype, kernel, options):
    image = sample(rng, shape, dtype)
    assert_alike(cv2, opencv, "morphologyEx", image, operation, kernel, **options)
    if operation < 2:
        assert_alike(cv2, opencv, ("erode", "dilate")[operation], image, kernel, **options)


def test_opencv_s_dst_is_written(rng, opencv):
    image = sample(rng, (30, 41), "uint8")
    for name, arguments in ("medianBlur", [5]), ("morphologyEx", [cv2.MORPH_TOPHAT, None]):
        expected = getattr(opencv, name)(image, *arguments)
        assert getattr(cv2, name)(image, *arguments, dst=image) is image
        assert_array_equal(image, expected)


@pytest.mark.parametrize("name", ["medianBlur", "erode", "dilate", "morphologyEx"])
def test_the_parameters_are_opencv_s(opencv, name):
    usage = getattr(opencv, name).__doc__.partition("(")[2].partition(")")[0]
    names = usage.replace("[", "").replace("]", "").split(", ")
    assert list(inspect.signature(getattr(cv2, name)).parameters) == names
