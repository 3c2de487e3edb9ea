"""A scientific TIFF is data: every sample, band and page goes through as it is."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import hotloop as hl
from support.images import hotloop

pytest.importorskip("imagecodecs")
tifffile = pytest.importorskip("tifffile")

GREY = {"photometric": "minisblack"}
RAINBOW = (np.arange(3 * 256).reshape(3, 256) * 9973 % 65536).astype(np.uint16)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def filtered(samples, kernel, **options):
    tifffile.imwrite("in.tif", samples, **options)
    assert hotloop(f"filter in.tif out.tif --kernel {kernel} --overwrite") == 0
    return tifffile.imread("out.tif")


@pytest.mark.parametrize(
    "samples",
    [
        np.int8([[-128, 0, 127]]),
        np.int16([[-420, 0, 8848]]),
        np.int32([[-(2**31), 2**24 + 1, 2**31 - 1]]),
        np.uint32([[0, 2**24 + 1, 2**32 - 1]]),
        np.int64([[-(2**40), 0, 2**40 + 1]]),
        np.float64([[4500000.123, 1e40, -1e-300]]),
    ],
    ids=lambda samples: samples.dtype.name,
)
def test_samples_of_any_type_are_read_written_and_filtered_unchanged(samples):
    assert_array_equal(filtered(samples, "1", byteorder=">"), samples, strict=True)
    assert_array_equal(hl.image.read("in.tif"), samples, strict=True)
    hl.image.write("copy.tif", samples)
    assert_array_equal(tifffile.imread("copy.tif"), samples, strict=True)


@pytest.mark.parametrize("layout", ["contig", "separate"])
@pytest.mark.parametrize(
    ("photometric", "count"), [("rgb", 4), ("minisblack", 2), ("minisblack", 7)]
)
def test_every_band_is_filtered_and_none_is_taken_for_alpha(rng, photometric, count, layout):
    bands = rng.integers(0, 1000, (9, 11, count), np.uint16)
    extras = ["unspecified"] * (count - (3 if photometric == "rgb" else 1))
    axis = 0 if layout == "separate" else 2
    options = {"photometric": photometric, "planarconfig": layout, "extrasamples": extras}
    result = filtered(np.moveaxis(bands, 2, axis), "box:3", **options)
    exact = ndimage.uniform_filter(bands.astype(float), (3, 3, 1))
    assert_allclose(np.moveaxis(result, axis, 2), exact, atol=0.51)
    assert_array_equal(hl.image.read("in.tif"), bands, strict=True)
    with tifffile.TiffFile("out.tif") as file:
        assert file.pages[0].extrasamples == (0,) * len(extras)


STACKS = {
    "pages": ((5, 6, 7), {"metadata": None}),
    "shaped": ((2, 5, 6, 7), {}),
    "packed": ((5, 6, 7), {"truncate": True}),
    "volume": ((5, 16, 16), {"volumetric": True, "tile": (2, 16, 16)}),
    "imagej": ((2, 5, 2, 6, 7), {"imagej": True}),
    "imagej-packed": ((5, 2, 6, 7), {"imagej": True, "truncate": True, "byteorder": ">"}),
    "imagej-rgb": ((5, 6, 7, 3), {"imagej": True, "photometric": "rgb"}),
    "ome": ((2, 5, 6, 7), {"ome": True, "metadata": {"axes": "CZYX"}, "bigtiff": True}),
    "ome-rgb": ((5, 6, 7, 3), {"ome": True, "photometric": "rgb", "tile": (16, 16)}),
}


@pytest.mark.parametrize(("shape", "options"), STACKS.values(), ids=STACKS)
def test_every_page_of_a_stack_is_read_and_filtered(rng, caplog, shape, options):
    is_rgb = "photometric" in options
    stack = rng.integers(0, 100, shape, np.uint8 if is_rgb else np.uint16)
    assert_array_equal(filtered(stack, "2", **GREY | options), 2 * stack, strict=True)
    pages = stack.reshape(-1, *shape[-2 - is_rgb :])
    assert_array_equal(hl.image.read("in.tif", page="all"), pages, strict=True)
    assert_array_equal(hl.image.read("in.tif", page=3), pages[3], strict=True)
    assert caplog.text == ""


def test_a_packed_stack_that_is_cut_short_is_refused():
    tifffile.imwrite("in.tif", np.ones((5, 60, 70), np.uint8), imagej=True, truncate=True)
    Path("in.tif").write_bytes(Path("in.tif").read_bytes()[:-5000])
    with pytest.raises(ValueError, match="truncated"):
        hl.image.read("in.tif", page=0)


def test_pages_that_differ_are_each_filtered_and_pyramid_levels_are_not_pages():
    with tifffile.TiffWriter("in.tif") as file:
        file.write(np.uint8([[1, 2]]), metadata=None)
        file.write(np.uint8([[9]]), metadata=None, subfiletype=1)
        file.write(np.float32([[0.5], [1]]), metadata=None)
    assert hotloop("filter in.tif out.tif --kernel 2") == 0
    with tifffile.TiffFile("out.tif") as file:
        assert [page.asarray().tolist() for page in file.pages] == [[[2, 4]], [[1], [2]]]
    with pytest.raises(ValueError, match="differ in size or type"):
        hl.image.read("in.tif", page="all")


@pytest.mark.parametrize("shape", [(5, 6, 7), (3, 6, 7, 3), (2, 6, 7, 9)], ids=str)
def test_write_makes_a_stack(rng, shape):
    stack = rng.integers(-99, 99, shape, np.int16)
    hl.image.write("out.tif", stack, stack=True)
    assert_array_equal(tifffile.imread("out.tif"), stack, strict=True)
    assert_array_equal(hl.image.read("out.tif", page="all"), stack, strict=True)


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("u1", {"imagej": True, "colormap": RAINBOW}),
        ("u1", {"photometric": "miniswhite", "description": "ImageJ=1.54\n", "metadata": None}),
        ("u1", {"photometric": "palette", "colormap": RAINBOW, "extratags": [(42113, 2, 0, "0")]}),
        ("u2", {"photometric": "palette", "colormap": np.tile(RAINBOW, 256)}),
        ("f4", {"photometric": "miniswhite"}),
    ],
    ids=["imagej-lut", "imagej-inverted", "map-classes", "sixteen-bit-lut", "inverted-floats"],
)
def test_a_look_up_table_changes_no_value_and_is_kept(dtype, options):
    samples = np.array([[1, 2, 100]], dtype)
    assert_array_equal(filtered(samples, "2", **options), 2 * samples, strict=True)
    assert_array_equal(hl.image.read("in.tif"), samples, strict=True)
    with tifffile.TiffFile("in.tif") as original, tifffile.TiffFile("out.tif") as result:
        assert result.pages[0].photometric == original.pages[0].photometric
        assert_array_equal(result.pages[0].colormap, original.pages[0].colormap)


@pytest.mark.parametrize("dtype", ["f4", "u1", "u2"])
def test_a_missing_photometric_tag_inverts_nothing(dtype):
    samples = np.array([[0, 1, 100]], dtype)
    tifffile.imwrite("in.tif", samples)
    entry = b"\x06\x01\x03\x00\x01\x00\x00\x00"  # tag 262 becomes 263, which means nothing here
    Path("in.tif").write_bytes(Path("in.tif").read_bytes().replace(entry, b"\x07" + entry[1:]))
    assert hotloop("filter in.tif out.tif --kernel 1") == 0
    assert_array_equal(tifffile.imread("out.tif"), samples, strict=True)


def test_ycbcr_follows_its_reference_black_and_white():
    reference = (16, 1, 235, 1, 128, 1, 240, 1, 128, 1, 240, 1)  # as fractions
    samples = np.uint8([[[235, 128, 128], [16, 128, 128], [81, 90, 240]]])
    options = {"photometric": "ycbcr", "subsampling": (1, 1)}
    tifffile.imwrite("in.tif", samples, **options)
    with tifffile.TiffFile("in.tif", mode="r+b") as file:
        file.pages[0].tags["ReferenceBlackWhite"].overwrite(reference)
    assert hotloop("filter in.tif out.tif --kernel 1") == 0
    assert tifffile.imread("out.tif")[0, :2].tolist() == [[255, 255, 255], [0, 0, 0]]
    assert_allclose(tifffile.imread("out.tif")[0, 2].astype(int), [255, 0, 0], atol=2)


@pytest.mark.parametrize("name", ["out.png", "out.jpg"])
@pytest.mark.parametrize(
    ("samples", "options", "message"),
    [
        (np.zeros((5, 6, 7), "u1"), GREY, "would lose all but one of 5 pages"),
        (np.zeros((6, 7, 7), "u1"), GREY | {"planarconfig": "contig"}, "only TIFF holds 7 bands"),
        (np.zeros((6, 7, 4), "u1"), {"photometric": "rgb", "extrasamples": [0]}, "holds 4 bands"),
        (np.zeros((6, 7), "i2"), {}, "only TIFF holds int16"),
        (np.zeros((6, 7), "f8"), {}, "only TIFF holds float"),
    ],
)
def test_a_format_that_would_lose_data_is_refused(capsys, name, samples, options, message):
    tifffile.imwrite("in.tif", samples, **options)
    assert hotloop(f"filter in.tif {name} --kernel 1") == 1
    assert message in capsys.readouterr().err
    assert not Path(name).exists()


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("add", [-400, 32767]),
        ("blend --amount 0.25", [-310, 25000]),
        ("composite --offset 0,1", [20, -420]),
    ],
)
def test_data_is_combined_in_every_band_and_page(command, expected):
    options = GREY | {"planarconfig": "contig"}
    tifffile.imwrite("a.tif", np.int16([[[-420] * 5, [30000] * 5]]), **options)
    tifffile.imwrite("b.tif", np.int16([[[[20] * 5, [10000] * 5]]] * 3), **options)
    assert hotloop(f"{command} a.tif b.tif out.tif") == 0
    result = np.int16([[[[value] * 5 for value in expected]]] * 3)
    assert_array_equal(tifffile.imread("out.tif"), result, strict=True)


def test_data_of_two_types_is_added_with_no_scaling_or_clipping():
    tifffile.imwrite("a.tif", np.uint16([[200, 3]]), imagej=True)
    tifffile.imwrite("b.tif", np.float32([[1500.5, -10]]))
    assert hotloop("add a.tif b.tif out.tif") == 0
    assert_array_equal(tifffile.imread("out.tif"), np.float32([[1700.5, -7]]), strict=True)
