import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import hotloop as hl

pytest.importorskip("imagecodecs")
tifffile = pytest.importorskip("tifffile")
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


@pytest.fixture
def stored(path):
    def write_and_read(samples, **options):
        try:
            tifffile.imwrite(path, samples, **options)
        except NotImplementedError as error:
            pytest.skip(f"this imagecodecs cannot make the file: {error}")
        return hl.image.read(path)

    return write_and_read


@pytest.mark.parametrize(
    "options",
    [
        {"byteorder": ">"},
        {"bigtiff": True},
        {"bigtiff": True, "byteorder": ">"},
        {"tile": (16, 16)},
        {"compression": "lzw", "predictor": True},
        {"compression": "zlib", "rowsperstrip": 3},
        {"compression": "packbits"},
        {"planarconfig": "separate"},
    ],
    ids=str,
)
def test_every_layout_gives_the_same_sixteen_bit_colours(stored, rng, options):
    pixels = rng.integers(0, 65536, (21, 35, 3), np.uint16)
    samples = np.moveaxis(pixels, 2, 0) if "planarconfig" in options else pixels
    assert_array_equal(stored(samples, photometric="rgb", **options), pixels, strict=True)


@pytest.mark.parametrize(
    ("mode", "compression"), [("RGB", "jpeg"), ("YCbCr", "jpeg"), ("YCbCr", None)]
)
def test_jpeg_compression_and_ycbcr_give_rgb(path, mode, compression):
    Image.new("RGB", (16, 16), (200, 50, 90)).convert(mode).save(path, compression=compression)
    assert_allclose(hl.image.read(path).astype(int), np.full((16, 16, 3), (200, 50, 90)), atol=3)


def test_a_fax_is_black_and_white(path, rng):
    dots = rng.random((9, 21)) < 0.5
    Image.fromarray(dots).save(path, compression="group4")
    assert_array_equal(hl.image.read(path), dots * np.uint8(255), strict=True)


@pytest.mark.parametrize(
    ("samples", "bits", "grey"),
    [
        (np.array([[False, True]]), 1, [0, 255]),
        (np.uint8([[0, 1, 3]]), 2, [0, 85, 255]),
        (np.uint8([[0, 2, 15]]), 4, [0, 34, 255]),
        (np.uint8([[0, 7, 255]]), 8, [0, 7, 255]),
        (np.uint16([[0, 1365, 4095]]), 12, [0, 21845, 65535]),
    ],
)
def test_grey_of_any_depth_spans_black_to_white(stored, samples, bits, grey):
    assert stored(samples, bitspersample=bits, photometric="minisblack").tolist() == [grey]
    inverse = [grey[-1] - level for level in grey]
    assert stored(samples, bitspersample=bits, photometric="miniswhite").tolist() == [inverse]


@pytest.mark.parametrize("factor", [257, 256, 1])
def test_a_palette_gives_its_colours(stored, factor):
    table = np.zeros((3, 256), np.uint16)
    table[:, :2] = np.transpose([[10, 20, 255], [40, 50, 60]]) * factor
    pixels = stored(np.uint8([[1, 0]]), photometric="palette", colormap=table)
    assert_array_equal(pixels, np.uint8([[[40, 50, 60], [10, 20, 255]]]), strict=True)


@pytest.mark.parametrize(
    ("extra", "expected"),
    [
        ("assocalpha", [[255, 100, 0, 51], [0, 0, 0, 0]]),
        ("unassalpha", [[51, 20, 0, 51], [0, 0, 0, 0]]),
        ("unspecified", [[51, 20, 0, 51], [0, 0, 0, 0]]),
    ],
)
def test_alpha_comes_out_straight(stored, extra, expected):
    samples = np.uint8([[[51, 20, 0, 51], [0, 0, 0, 0]]])
    assert stored(samples, photometric="rgb", extrasamples=[extra]).tolist() == [expected]


def test_the_unlabelled_alpha_of_opencv_is_kept(path):
    pytest.importorskip("cv2").imwrite(str(path), np.uint8([[[1, 2, 3, 4]]]))
    assert hl.image.read(path).tolist() == [[[3, 2, 1, 4]]]


def test_sixteen_bit_cmyk_stays_sixteen_bits(stored):
    pixels = stored(np.uint16([[[1000, 0, 65535, 0]]]), photometric="separated")
    assert pixels.tolist() == [[[64535, 65535, 0]]]


@pytest.mark.parametrize(
    ("orientation", "upright"),
    [(3, [[4, 3], [2, 1]]), (6, [[3, 1], [4, 2]]), (8, [[2, 4], [1, 3]])],
)
def test_the_orientation_tag_is_obeyed(stored, orientation, upright):
    tag = (274, "H", 1, orientation)
    assert stored(np.uint16([[1, 2], [3, 4]]), extratags=[tag]).tolist() == upright


def test_floats_of_any_range_stay_floats(path):
    pixels = np.float32([[-3.5, 0.1, 1e30, np.nan]])
    hl.image.write(path, pixels)
    with Image.open(path) as file:
        assert_array_equal(np.array(file), pixels, strict=True)
    assert_array_equal(hl.image.read(path), pixels, strict=True)


def test_a_thumbnail_is_not_a_page(path):
    tifffile.imwrite(path, np.uint8([[9]]), subfiletype=1)
    tifffile.imwrite(path, np.uint8([[1, 2]]), append=True)
    assert hl.image.read(path).tolist() == [[1, 2]]


def test_a_stack_cut_off_after_its_first_page_is_refused(path):
    tifffile.imwrite(path, np.zeros((5, 6, 7), np.uint8), metadata=None)
    with tifffile.TiffFile(path) as file:
        second_page = file.pages[1].offset
    path.write_bytes(path.read_bytes()[:second_page])
    with pytest.raises(ValueError, match="truncated"):
        hl.image.read(path)


def test_a_list_of_pages_that_leads_back_into_itself_ends_there(path):
    tifffile.imwrite(path, np.uint8([[[1, 2]], [[3, 4]]]), photometric="minisblack", metadata=None)
    with tifffile.TiffFile(path) as file:
        first, last_link = file.pages[0].offset, file.pages.next_page_offset
    with path.open("r+b") as file:
        file.seek(last_link)
        file.write(first.to_bytes(4, "little"))
    assert hl.image.read(path, page="all").tolist() == [[[1, 2]], [[3, 4]]]


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("photometric", ["cielab", "icclab"])
def test_lab_becomes_rgb(stored, photometric, dtype):
    white, step = np.iinfo(dtype).max, 256 ** (np.dtype(dtype).itemsize - 1)
    lab = np.array([[[100, 0, 0], [54.29, 81, 70], [50, -30, -20]]]) * (white / 100, step, step)
    lab[:, :, 1:] += 128 * step * (photometric == "icclab")
    pixels = stored(np.rint(lab).astype(int).astype(dtype), photometric=photometric)
    assert pixels.dtype == dtype
    assert_allclose(pixels / white * 255, [[[255, 255, 255], [255, 0, 0], [0, 134, 152]]], atol=4)


def test_complex_samples_are_refused(stored):
    with pytest.raises(ValueError, match="complex64, not real numbers"):
        stored(np.zeros((6, 7), np.complex64))
