"""The image commands on pixels that hold no data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import hotloop as hl
from support.images import hotloop

pytest.importorskip("imagecodecs")
tifffile = pytest.importorskip("tifffile")

NODATA = 42113


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, samples, nodata, **options):
    tifffile.imwrite(name, samples, extratags=[(NODATA, "s", 0, nodata)] * bool(nodata), **options)


def result_of(command):
    assert hotloop(f"{command} out.tif") == 0
    return tifffile.imread("out.tif")


@pytest.mark.parametrize("kernel", ["box:3", "gaussian:10"])
@pytest.mark.parametrize(
    ("dtype", "hole", "declared"),
    [
        ("f4", -9999, "-9999"),
        ("f4", np.nan, None),
        ("f4", np.nan, "-9999"),
        ("f4", np.finfo("f4").min, "-3.402823e+38"),
        ("f8", np.nan, "nan"),
        ("i2", -32768, "-32768"),
        ("i4", -(2**31), "-2147483648"),
        ("u1", 0, "0"),
    ],
)
def test_a_blur_leaves_holes_out_and_keeps_them(dtype, hole, declared, kernel):
    samples = np.full((40, 50), 100, dtype)
    samples[4, 5] = samples[20:30, 20:30] = hole
    save("in.tif", samples, declared)
    assert_allclose(result_of(f"filter in.tif --kernel {kernel}"), samples, rtol=1e-6, strict=True)
    with tifffile.TiffFile("out.tif") as file:
        assert file.pages[0].tags.valueof(NODATA) == declared


def test_a_blur_is_the_mean_of_the_valid_pixels_of_each_band_and_page(rng):
    samples = rng.uniform(1, 2, (2, 20, 30, 5)).astype("f4")
    is_valid = rng.random(samples.shape) > 0.2
    options = {"photometric": "minisblack", "planarconfig": "contig"}
    save("in.tif", np.where(is_valid, samples, -9999), "-9999", **options)
    sums, counts = (
        ndimage.uniform_filter(it * 1.0, (1, 5, 5, 1)) for it in (samples * is_valid, is_valid)
    )
    expected = np.where(is_valid, sums / counts, -9999)
    assert_allclose(result_of("filter in.tif --kernel box:5"), expected, rtol=1e-5)


@pytest.mark.parametrize(("dtype", "hole"), [("i2", -9999), ("f4", -9999), ("f4", np.nan)])
@pytest.mark.parametrize(
    ("kernel", "slope", "reach"),
    [
        ("sobel-x", 8, [[1, 0, 1], [1, 1, 1], [1, 0, 1]]),
        ("laplace", 0, [[0, 1, 0], [1] * 3, [0, 1, 0]]),
    ],
)
def test_other_kernels_give_no_data_where_they_touch_a_hole(dtype, hole, kernel, slope, reach):
    samples = np.tile(np.arange(7, dtype=dtype), (7, 1))
    samples[3, 3] = hole
    save("in.tif", samples, None if np.isnan(hole) else str(hole))
    expected = np.where(np.pad(reach, 1), hole, slope)
    assert_array_equal(result_of(f"filter in.tif --kernel {kernel}")[1:-1, 1:-1], expected)


def test_a_valid_result_never_becomes_the_no_data_value():
    save("in.tif", np.uint8([[9, 5, 5, 9]]), "0")
    assert result_of("filter in.tif --kernel -1,0,1").tolist() == [[1, 1, 4, 4]]


def test_a_blur_weighs_by_alpha_and_leaves_holes_out():
    samples = np.uint8([[[90, 255], [7, 255], [30, 85], [200, 0]]])
    save("in.tif", samples, "7", photometric="minisblack", extrasamples=["unassalpha"])
    result = result_of("filter in.tif --kernel 1,1,1 --normalize")
    assert result.tolist() == [[[90, 255], [7, 198], [30, 113], [30, 28]]]


@pytest.mark.parametrize(
    ("kernel", "valid", "value"), [("box:3", [1, 1, 0, 1, 1], 50), ("-1,3,-1", [1, 0, 0, 0, 1], 50)]
)
def test_gdals_mask_marks_holes_and_is_kept(kernel, valid, value):
    with tifffile.TiffWriter("in.tif") as file:
        file.write(np.uint8([[50, 50, 255, 50, 50]]), metadata=None)
        file.write(np.bool_([[1, 1, 0, 1, 1]]), photometric="mask", subfiletype=4, metadata=None)
    assert hotloop(f"filter in.tif out.tif --kernel {kernel}") == 0
    with tifffile.TiffFile("out.tif") as file:
        pixels, mask = (page.asarray() for page in file.pages)
    assert mask.tolist() == [valid]
    assert set(pixels[mask]) == {value}


@pytest.mark.parametrize("dtype", ["u2", "i2", "f4"])
@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("add", [40, 999, 999, 999]),
        ("blend", [20, 999, 999, 999]),
        ("composite", [10, 30, 10, 999]),
    ],
)
def test_no_data_is_never_combined_with_data(dtype, command, expected):
    save("a.tif", np.array([[10, 77, 10, 77]], dtype), "77")
    save("b.tif", np.array([[30, 30, 999, 999]], dtype), "999")
    assert result_of(f"{command} a.tif b.tif").tolist() == [expected]


def test_composite_takes_the_holes_of_data_band_by_band():
    options = {"photometric": "minisblack", "planarconfig": "contig"}
    save("a.tif", np.int16([[[-9999, 1], [-9999, 2]]]), "-9999", **options)
    save("b.tif", np.int16([[[5, 6], [-9999, -9999]]]), "-9999", **options)
    assert result_of("composite a.tif b.tif").tolist() == [[[5, 1], [-9999, 2]]]


def test_an_opaque_picture_hides_a_hole_and_a_faint_one_does_not():
    hl.image.write("logo.png", np.uint8([[[255, 255], [255, 51], [255, 51]]]))
    save("b.tif", np.float32([[np.nan, np.nan, 0.5]]), None)
    assert_allclose(result_of("composite logo.png b.tif"), [[1, np.nan, 0.6]], rtol=1e-6)


def test_a_picture_with_no_holes_gains_no_mask():
    hl.image.write("in.png", np.uint8([[[9, 255], [0, 0]]]))
    assert hotloop("filter in.png out.tif --kernel box:3") == 0
    with tifffile.TiffFile("out.tif") as file:
        assert len(file.pages) == 1
