"""hotloop filter --volume."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from support.images import hotloop

tifffile = pytest.importorskip("tifffile")

GREY = {"photometric": "minisblack"}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def filtered(stack, kernel, **options):
    tifffile.imwrite("in.tif", stack, **GREY, **options)
    assert hotloop(f"filter in.tif out.tif --volume --overwrite --kernel {kernel}") == 0
    return tifffile.imread("out.tif")


@pytest.mark.parametrize(
    ("kernel", "reference"),
    [
        ("gaussian:1,2,2", lambda x: ndimage.gaussian_filter(x, (1, 2, 2))),
        ("box:3", lambda x: ndimage.uniform_filter(x, 3)),
        ("median:3", lambda x: ndimage.median_filter(x, 3)),
        ("maximum:1,4,5", lambda x: ndimage.maximum_filter(x, (1, 4, 5))),
        ("laplace", ndimage.laplace),
        ("sharpen", lambda x: x - ndimage.laplace(x)),
        ("sobel-z", lambda x: ndimage.sobel(x, 0)),
    ],
)
def test_a_named_kernel_has_three_axes(rng, kernel, reference):
    stack = rng.random((6, 20, 30), np.float32)
    assert_allclose(filtered(stack, kernel, metadata=None), reference(stack), atol=1e-5)


@pytest.mark.parametrize("name", ["psf.npy", "psf.tif"])
def test_the_weights_may_be_a_volume_in_a_file(rng, name):
    stack, psf = rng.random((6, 20, 30)), rng.random((5, 3, 7))
    np.save("psf.npy", psf)
    tifffile.imwrite("psf.tif", psf, **GREY)
    expected = ndimage.correlate(stack, psf / psf.sum())
    assert_allclose(filtered(stack, f"{name} --normalize"), expected)


@pytest.mark.parametrize(
    ("axes", "options"), [("TZC", {"imagej": True}), ("CTZ", {"ome": True}), ("ZCT", {})]
)
def test_channels_and_times_are_not_mixed(rng, axes, options):
    stack = rng.random((2, 5, 3, 8, 9), np.float32)
    result = filtered(stack, "box:3", metadata={"axes": axes + "YX"}, **options)
    assert_allclose(result, ndimage.uniform_filter(stack, 3, axes=(axes.index("Z"), 3, 4)), 1e-5)


def test_a_hole_is_left_out_of_the_layers_round_it():
    stack = np.full((5, 8, 9), 100, np.int16)
    stack[2, 4, 4] = -9999
    assert_array_equal(filtered(stack, "box:3", extratags=[(42113, "s", 0, "-9999")]), stack)


@pytest.mark.parametrize(
    ("shape", "options", "kernel", "message"),
    [
        ((8, 9), {}, "box:3", "needs a stack"),
        ((5, 8, 9), {"imagej": True, "metadata": {"axes": "TYX"}}, "box:3", "axes are T"),
        ((2, 5, 8, 9), {}, "box:3", "needs an axis of depth"),
        ((5, 8, 9), {}, "1,2,1", "a TIFF stack or a 3-D .npy file"),
    ],
)
def test_what_is_no_volume_is_refused(capsys, tmp_path, shape, options, kernel, message):
    tifffile.imwrite("in.tif", np.ones(shape, np.float32), **GREY, **options)
    assert hotloop(f"filter in.tif out.tif --volume --kernel {kernel}") != 0
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out.tif").exists()
