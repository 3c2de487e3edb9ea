"""The image commands keep what a file says about its pixels."""

import itertools
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps

from support.images import GREY, grey_press_profile, hotloop, png_of, save

imagecodecs = pytest.importorskip("imagecodecs")
tifffile = pytest.importorskip("tifffile")

ADOBE_RGB = bytes(imagecodecs.cms_profile("adobergb"))
CAMERA, GPS, ORIENTATION, ARTIST, TAKEN = 34665, 34853, 274, 315, 36867
GEO_TAGS = [
    (33550, "d", 3, (30.0, 30.0, 0.0)),
    (33922, "d", 6, (0.0, 0.0, 0.0, 440720.0, 3751320.0, 0.0)),
    (34735, "H", 8, (1, 1, 0, 1, 3072, 0, 1, 32611)),
    (34737, "s", 0, "WGS 84 / UTM zone 11N|"),
    (42113, "s", 0, "255"),
]


@pytest.fixture(autouse=True)
def pixels(tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    return rng.integers(0, 100, (6, 8, 3), np.uint8)


def save_photograph(name, pixels, orientation=1):
    exif = Image.Exif()
    exif.update({ORIENTATION: orientation, ARTIST: "Zoë".encode(), 271: "Maker"})
    exif.update({CAMERA: {TAKEN: "2020:01:02 03:04:05", 40962: 8, 40963: 6}, GPS: {1: "N"}})
    options = {"exif": exif.tobytes(), "icc_profile": ADOBE_RGB, "dpi": (1200, 600)}
    Image.fromarray(pixels).save(name, **options)
    # Pillow writes only ASCII to a TIFF.
    if name.endswith(".tif"):
        Path(name).write_bytes(Path(name).read_bytes().replace(b"Zo??", "Zoë".encode()))


@pytest.mark.parametrize(
    ("source", "target"), [*itertools.product(["jpg", "png", "tif"], repeat=2)]
)
def test_the_profile_resolution_and_exif_go_from_any_format_to_any(pixels, source, target):
    save_photograph(f"in.{source}", pixels)
    assert hotloop(f"filter in.{source} out.{target} --kernel box:3") == 0
    with Image.open(f"out.{target}") as result:
        exif = result.getexif()
        assert result.info["icc_profile"] == ADOBE_RGB
        assert_allclose(np.array(result.info["dpi"], float), (1200, 600), atol=0.02)
        assert (exif[271], exif[ARTIST].encode("latin-1").decode()) == ("Maker", "Zoë")
        assert (exif.get_ifd(CAMERA)[TAKEN], exif.get_ifd(GPS)[1]) == ("2020:01:02 03:04:05", "N")


@pytest.mark.parametrize("source", ["jpg", "png", "tif"])
def test_the_orientation_sizes_and_resolution_are_true_of_the_upright_result(pixels, source):
    save_photograph(f"in.{source}", pixels, orientation=6)
    assert hotloop(f"filter in.{source} out.png --kernel 1") == 0
    with Image.open(f"in.{source}") as original, Image.open("out.png") as result:
        upright = np.rot90(pixels, -1) if source == "tif" else ImageOps.exif_transpose(original)
        assert_array_equal(ImageOps.exif_transpose(result), upright)
        assert [result.getexif().get_ifd(CAMERA)[tag] for tag in (40962, 40963)] == [6, 8]
        assert_allclose(result.info["dpi"], (600, 1200), atol=0.02)


@pytest.mark.parametrize("target", ["jpg", "png", "tif"])
def test_strip_drops_the_metadata(pixels, target):
    save_photograph("in.jpg", pixels)
    tifffile.imwrite("map.tif", pixels, extratags=GEO_TAGS)
    assert hotloop(f"add map.tif in.jpg out.{target} --strip") == 0
    with Image.open(f"out.{target}") as result:
        assert not result.info.get("icc_profile")
        assert result.info.get("dpi", (1, 1)) == (1, 1)
        assert not {CAMERA, GPS, ARTIST, 33550, 42113} & set(result.getexif())


def test_a_profile_for_inks_is_not_put_on_rgb():
    Image.new("CMYK", (8, 8)).save("in.jpg", icc_profile=grey_press_profile())
    assert hotloop("filter in.jpg out.jpg --kernel 1") == 0
    with Image.open("out.jpg") as result:
        assert (result.mode, result.info.get("icc_profile")) == ("RGB", None)


def test_a_sixteen_bit_png_keeps_its_gamma_and_resolution(tmp_path):
    chunks = {"gAMA": (100_000).to_bytes(4, "big"), "pHYs": (11811).to_bytes(4, "big") * 2 + b"\1"}
    (tmp_path / "in.png").write_bytes(png_of([[1000, 2]], GREY, 16, **chunks))
    assert hotloop("filter in.png out.png --kernel 1") == 0
    with Image.open("out.png") as result:
        assert (result.info["gamma"], np.array(result).tolist()) == (1, [[1000, 2]])
        assert_allclose(result.info["dpi"], 300, atol=0.01)


def test_exif_too_long_for_a_jpeg_loses_only_its_longest_entry(pixels):
    exif = Image.Exif()
    exif[CAMERA] = {TAKEN: "2020:01:02 03:04:05", 37500: bytes(70_000)}
    Image.fromarray(pixels).save("in.png", exif=exif)
    assert hotloop("filter in.png out.jpg --kernel 1") == 0
    with Image.open("out.jpg") as result:
        assert list(result.getexif().get_ifd(CAMERA)) == [TAKEN]


@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize(
    "command",
    [
        "filter map.tif out.tif --kernel gaussian:1",
        "add map.tif plain.png out.tif",
        "blend plain.png map.tif out.tif",
        "composite plain.png map.tif out.tif",
    ],
)
def test_a_geotiff_keeps_its_place_and_loses_its_stale_statistics(pixels, command, byte_order):
    items = '<Item name="SCALE">0.1</Item>', '<Item name="STATISTICS_MEAN" sample="0">5</Item>'
    notes = (42112, "s", 0, f"<GDALMetadata>{''.join(items)}</GDALMetadata>")
    tifffile.imwrite("map.tif", pixels, extratags=[*GEO_TAGS, notes], byteorder=byte_order)
    save("plain.png", pixels)
    assert hotloop(command) == 0
    with tifffile.TiffFile("out.tif") as result:
        tags = result.pages[0].tags
        assert [tags[it[0]].value for it in GEO_TAGS] == [it[3] for it in GEO_TAGS]
        assert tags[42112].value == f"<GDALMetadata>{items[0]}</GDALMetadata>"


def test_maps_of_different_places_are_not_added(pixels, capsys):
    tifffile.imwrite("a.tif", pixels, extratags=GEO_TAGS)
    tifffile.imwrite("b.tif", pixels, extratags=[(33922, "d", 6, (0, 0, 0, 5e5, 4e6, 0))])
    assert hotloop("add a.tif b.tif out.tif") == 1
    assert "georeferenced to different places" in capsys.readouterr().err


@pytest.fixture(params=["imagej", "ome"])
def microscope(request):
    """Makes stack.tif, whose pixels are a quarter of a micron wide."""
    stack = np.arange(2 * 3 * 6 * 8, dtype=np.uint16).reshape(2, 3, 6, 8)
    if request.param == "imagej":
        metadata = {"unit": "micron", "spacing": 2.5, "Labels": list("abcdef")}
        options = {"imagej": True, "resolution": (4, 4), "byteorder": ">"}
    else:
        metadata = {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.25, "PhysicalSizeZ": 2.5}
        options = {"ome": True, "photometric": "minisblack"}
    tifffile.imwrite("stack.tif", stack, metadata=metadata | {"axes": "ZCYX"}, **options)
    return stack


def test_a_stack_keeps_its_axes_and_pixel_size(microscope):
    assert hotloop("filter stack.tif out.tif --kernel 2") == 0
    with tifffile.TiffFile("stack.tif") as original, tifffile.TiffFile("out.tif") as result:
        assert (result.series[0].axes, result.series[0].kind) == ("ZCYX", original.series[0].kind)
        assert_array_equal(result.asarray(), 2 * microscope, strict=True)
        assert result.imagej_metadata == original.imagej_metadata
        if original.is_ome:
            assert result.ome_metadata == re.sub(' UUID="[^"]*"', "", original.ome_metadata)
        else:
            assert result.pages[0].resolution == (4, 4)


def test_one_page_of_a_stack_keeps_its_pixel_size_in_any_format(microscope):
    for name in ("out.tif", "out.png"):
        assert hotloop(f"filter stack.tif {name} --kernel 1 --page 4") == 0
    with tifffile.TiffFile("out.tif") as result:
        assert_array_equal(result.asarray(), microscope[1, 1], strict=True)
        if result.is_ome:
            assert 'PhysicalSizeX="0.25"' in result.ome_metadata
        else:
            assert (result.imagej_metadata["unit"], result.pages[0].resolution) == (
                "micron",
                (4, 4),
            )
            assert not {"images", "slices", "Labels"} & set(result.imagej_metadata)
    with Image.open("out.png") as result:
        assert_allclose(result.info["dpi"], 25_400 / 0.25)


@pytest.mark.parametrize("other", ["", '<UUID FileName="next.tif">urn:uuid:2</UUID>'])
def test_a_filtered_ome_file_does_not_lead_back_to_the_originals(other):
    own = '<UUID FileName="in.tif">urn:uuid:1</UUID>'
    xml = (
        '<?xml version="1.0"?><OME UUID="urn:uuid:1"><Image><Pixels DimensionOrder="XYZCT" '
        f'Type="uint8" SizeX="2" SizeY="1" SizeZ="{1 + bool(other)}" SizeC="1" SizeT="1" '
        f'PhysicalSizeX="0.5"><TiffData>{own}</TiffData>'
        + f'<TiffData FirstZ="1">{other}</TiffData>' * bool(other)
        + "</Pixels></Image></OME>"
    )
    tifffile.imwrite("in.tif", np.uint8([[1, 2]]), description=xml, metadata=None)
    assert hotloop("filter in.tif out.tif --kernel 2") == 0
    with tifffile.TiffFile("out.tif") as result:
        assert "FileName" not in result.ome_metadata
        assert 'PhysicalSizeX="0.5"' in result.ome_metadata
        assert result.asarray().tolist() == [[2, 4]]
