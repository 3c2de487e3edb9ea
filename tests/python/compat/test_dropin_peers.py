"""What a drop-in lacks is the installed peer's own."""

import pickle

import numpy as np
import pytest
import scipy.ndimage
import scipy.signal
import scipy.spatial
from numpy.testing import assert_array_equal

import hotloop as hl
from hotloop import cv2
from hotloop.scipy import ndimage, signal
from hotloop.scipy.spatial import distance
from support import python_output

IMAGE = np.arange(48.0).reshape(6, 8) % 7


def test_other_names_are_the_peer_s():
    from hotloop.scipy import spatial, special
    from hotloop.scipy.ndimage import label

    assert label is scipy.ndimage.label
    assert signal.butter is scipy.signal.butter
    assert (special, spatial.KDTree) == (scipy.special, scipy.spatial.KDTree)
    assert spatial.distance is distance
    with pytest.raises(AttributeError, match="no_such_filter"):
        ndimage.no_such_filter  # noqa: B018


def test_a_star_import_has_both_libraries_names():
    names = {}
    exec("from hotloop.scipy.ndimage import *", names)
    assert (names["zoom"], names["median_filter"]) == (scipy.ndimage.zoom, ndimage.median_filter)


@pytest.mark.parametrize(
    ("ours", "peer", "name", "arguments"),
    [
        (ndimage, scipy.ndimage, "grey_dilation", (IMAGE, None, None, np.eye(3))),
        (ndimage, scipy.ndimage, "binary_dilation", (IMAGE == 0, None, -1, IMAGE < 4)),
        (ndimage, scipy.ndimage, "median_filter", (IMAGE.reshape(2, 2, 3, 4), 3)),
        (
            ndimage,
            scipy.ndimage,
            "minimum_filter",
            (np.uint8(IMAGE), 3, None, None, "constant", -1),
        ),
        (signal, scipy.signal, "convolve", (IMAGE.astype(np.longdouble), np.ones((2, 2)))),
        (distance, scipy.spatial.distance, "pdist", (IMAGE, lambda u, v: abs(u - v).max())),
    ],
)
def test_a_call_that_hotloop_lacks_is_the_peer_s(ours, peer, name, arguments):
    assert_array_equal(
        getattr(ours, name)(*arguments), getattr(peer, name)(*arguments), strict=True
    )


def test_a_parameter_that_hotloop_lacks_is_the_peer_s(monkeypatch):
    monkeypatch.setattr(scipy.ndimage, "sobel", lambda input, *, novelty: novelty)
    assert ndimage.sobel(IMAGE, novelty=7) == 7
    with pytest.raises(TypeError, match="nonsense"):
        ndimage.sobel(IMAGE, nonsense=7)


def test_masked_cells_are_still_refused():
    with pytest.raises((TypeError, ValueError), match="mask"):
        ndimage.median_filter(np.ma.masked_less(IMAGE, 1), 3)


def test_opencv_takes_what_hotloop_refuses_and_raises_the_same_error():
    opencv = pytest.importorskip("cv2")
    image = IMAGE.astype(np.uint8)
    assert cv2.resize is opencv.resize
    assert cv2.error is opencv.error
    assert_array_equal(cv2.blur(opencv.UMat(image), (3, 3)).get(), opencv.blur(image, (3, 3)))
    arguments = image, cv2.MORPH_HITMISS, np.int32([[1, -1]])
    assert_array_equal(cv2.morphologyEx(*arguments), opencv.morphologyEx(*arguments))
    with pytest.raises(cv2.error, match="ksize must be odd"):
        cv2.medianBlur(image, 4)


def test_a_call_on_a_gpu_says_what_is_missing(accelerator):
    with pytest.raises(NotImplementedError, match=r"not flat.*takes no arrays on a GPU"):
        ndimage.grey_erosion(hl.asarray(IMAGE, accelerator), structure=np.eye(3))


def test_without_the_peers_the_errors_say_what_is_missing():
    script = """
        import sys
        sys.modules["scipy"] = sys.modules["cv2"] = None
        from hotloop import cv2
        from hotloop.scipy.ndimage import *
        from hotloop.scipy import ndimage
        print(median_filter([1, 9, 2], 3))
        calls = [lambda: ndimage.label, lambda: binary_erosion([1], iterations=0)]
        for call in *calls, lambda: cv2.blur("", 3):
            try:
                call()
            except (AttributeError, NotImplementedError, cv2.error) as error:
                print(error)
    """
    median, name, call, refusal = python_output(script).splitlines()
    assert median == "[1 2 2]"
    assert name.endswith("'label', and scipy.ndimage, which may have it, is not installed")
    assert call.startswith("iterations is 0")
    assert call.endswith("scipy.ndimage.binary_erosion is not installed")
    assert "src" in refusal or "ksize" in refusal


@pytest.mark.parametrize("function", [ndimage.median_filter, cv2.erode, distance.squareform])
def test_a_drop_in_pickles(function):
    assert pickle.loads(pickle.dumps(function)) is function
