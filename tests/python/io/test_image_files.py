import os

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps

import hotloop as hl
from support.images import GREY, PALETTE, RGB, RGBA, grey_press_profile, png_claiming, png_of

imagecodecs = pytest.importorskip("imagecodecs")
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def read(tmp_path):
    def read_bytes(data, **options):
        (tmp_path / "a.png").write_bytes(data)
        return hl.image.read(tmp_path / "a.png", **options)

    return read_bytes


@pytest.mark.parametrize("name", ["a.png", "a.TIF"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize(
    "shape",
    [(5, 7), (5, 7, 2), (5, 7, 3), (3, 7, 4), (2, 3), (1, 1), (1, 1, 3), (4, 1, 2)],
    ids=str,
)
def test_png_and_tiff_keep_every_bit(tmp_path, rng, name, dtype, shape):
    pixels = rng.integers(0, np.iinfo(dtype).max, shape, dtype)[::-1]
    hl.image.write(tmp_path / name, pixels)
    result = hl.image.read(tmp_path / name)
    assert_array_equal(result, pixels, strict=True)
    assert result.flags.writeable


@pytest.mark.parametrize("name", ["b.png", "b.tif"])
def test_sixteen_bit_colour_is_not_cut(tmp_path, read, name):
    cv2 = pytest.importorskip("cv2")
    pixels = read(png_of([[[1000, 511, 40000, 65535]]], RGBA, 16))
    assert pixels.tolist() == [[[1000, 511, 40000, 65535]]]
    hl.image.write(tmp_path / name, pixels)
    bgra = cv2.imread(str(tmp_path / name), cv2.IMREAD_UNCHANGED)
    assert bgra.tolist() == [[[40000, 511, 1000, 65535]]]


@pytest.mark.parametrize("interlaced", [False, True])
@pytest.mark.parametrize("bits", [1, 2, 4, 8, 16])
def test_grey_png_of_any_depth_spans_black_to_white_and_obeys_its_key(read, rng, bits, interlaced):
    levels = rng.integers(0, 2**bits, (9, 11))
    levels[0, 0] = 1
    white = 65535 if bits == 16 else 255
    grey = levels * white // (2**bits - 1)
    assert_array_equal(read(png_of(levels, GREY, bits, interlaced)), grey)
    keyed = read(png_of(levels, GREY, bits, interlaced, tRNS=b"\0\1"))
    assert_array_equal(keyed, np.dstack([grey, (levels != 1) * white]))


@pytest.mark.parametrize("bits", [8, 16])
def test_a_colour_key_becomes_alpha(read, bits):
    pixels = read(png_of([[[1, 2, 3], [1, 2, 4]]], RGB, bits, tRNS=b"\0\1\0\2\0\3"))
    assert pixels.tolist() == [[[1, 2, 3, 0], [1, 2, 4, 2**bits - 1]]]


@pytest.mark.parametrize("bits", [1, 2, 4, 8])
def test_an_opaque_palette_gives_its_colours(read, bits):
    pixels = read(png_of([[1, 0]], PALETTE, bits, PLTE=bytes([10, 20, 30, 40, 50, 60])))
    assert pixels.tolist() == [[[40, 50, 60], [10, 20, 30]]]


def test_a_palette_gives_its_colours_and_alphas(tmp_path):
    file = Image.new("P", (2, 1))
    file.putpalette([10, 20, 30, 40, 50, 60])
    file.putpixel((1, 0), 1)
    file.save(tmp_path / "a.png", transparency=bytes([0, 128]))
    assert hl.image.read(tmp_path / "a.png").tolist() == [[[10, 20, 30, 0], [40, 50, 60, 128]]]


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photograph_is_read_upright(tmp_path, rng, name, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(rng.integers(0, 255, (5, 7, 3), np.uint8)).save(tmp_path / name, exif=exif)
    with Image.open(tmp_path / name) as file:
        assert_array_equal(hl.image.read(tmp_path / name), ImageOps.exif_transpose(file))


def test_an_orientation_behind_sixteen_bit_pixels_is_obeyed(read):
    exif = Image.Exif()
    exif[0x0112] = 6
    data = png_of([[1000, 2000]], GREY, 16, after={"eXIf": exif.tobytes()[6:]})
    assert read(data).tolist() == [[1000], [2000]]


@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize("progressive", [False, True])
def test_jpeg_comes_back_nearly_as_it_was(tmp_path, mode, progressive):
    ramp = Image.linear_gradient("L").convert(mode)
    ramp.save(tmp_path / "a.jpg", quality=95, progressive=progressive)
    hl.image.write(tmp_path / "b.JPEG", hl.image.read(tmp_path / "a.jpg"))
    with Image.open(tmp_path / "b.JPEG") as file:
        assert_allclose(np.array(file, int), ramp, atol=2)


@pytest.mark.parametrize("shape", [(16, 16), (16, 16, 3)], ids=str)
def test_a_twelve_bit_jpeg_spans_sixteen_bits_and_is_refused_when_cut(read, shape):
    samples = np.full(shape, 1365, np.uint16)
    data = bytes(imagecodecs.jpeg8_encode(samples, level=100, bitspersample=12))
    assert_allclose(read(data).astype(int), np.full(shape, 21845), atol=16)
    with pytest.raises(ValueError, match="truncated"):
        read(data[:-4])


@pytest.mark.parametrize("name", ["a.jpg", "a.tif"])
@pytest.mark.parametrize(
    ("inks", "profile", "colour"),
    [
        ((255, 0, 51, 0), None, (0, 255, 204)),
        ((0, 255, 0, 51), None, (204, 0, 204)),
        ((255, 0, 51, 0), b"not a profile", (0, 255, 204)),
        ((255, 0, 0, 0), grey_press_profile(), (119, 119, 119)),
        ((0, 0, 0, 0), grey_press_profile(), (255, 255, 255)),
    ],
    ids=["plain", "black ink", "broken profile", "profile", "paper"],
)
def test_cmyk_becomes_rgb_through_its_profile(tmp_path, name, inks, profile, colour):
    Image.new("CMYK", (8, 8), inks).save(tmp_path / name, icc_profile=profile)
    assert_allclose(hl.image.read(tmp_path / name).astype(int), np.full((8, 8, 3), colour), atol=2)


@pytest.mark.parametrize(
    ("name", "has_still"), [("a.png", False), ("a.png", True), ("a.tif", False)]
)
def test_a_file_of_several_pages_is_read_by_page(tmp_path, rng, name, has_still):
    pages = np.repeat(rng.integers(0, 255, (1, 5, 7, 3), np.uint8), 3, axis=0)
    pages[1:, 2, 3], pages[2, 0, 1] = 255, 255  # an animation stores only what changes
    first, *rest = map(Image.fromarray, pages)
    first.save(tmp_path / name, save_all=True, append_images=rest, default_image=has_still)
    is_png = name.endswith(".png")
    if is_png:
        assert_array_equal(hl.image.read(tmp_path / name), pages[0])
    for page in (3, -1) if is_png else (None, 3, -1):
        with pytest.raises(ValueError, match=r"holds 3 pages or frames.*page=N, from 0 to 2"):
            hl.image.read(tmp_path / name, page=page)
    assert_array_equal([hl.image.read(tmp_path / name, page=page) for page in range(3)], pages)


def test_a_harmless_flaw_is_not_logged(read, caplog):
    assert read(png_of([[7]], GREY, 8, gAMA=bytes(5))).tolist() == [[7]]
    assert caplog.text == ""


def test_a_still_image_has_only_page_zero(read):
    assert read(png_of([[7]], GREY, 8), page=0).tolist() == [[7]]
    with pytest.raises(ValueError, match="has only page 0"):
        read(png_of([[7]], GREY, 8), page=1)


def test_a_strip_longer_than_libpng_allows_keeps_its_pixels(tmp_path):
    strip = np.arange(1_000_001).astype(np.uint8)[None]
    hl.image.write(tmp_path / "a.png", strip)
    assert_array_equal(hl.image.read(tmp_path / "a.png"), strip, strict=True)


def test_a_pipe_can_be_read():
    source, sink = os.pipe()
    os.write(sink, png_of([[1, 2]], GREY, 8))
    os.close(sink)
    assert hl.image.read(f"/dev/fd/{source}").tolist() == [[1, 2]]
    os.close(source)


def test_floats_on_any_device_are_written_as_eight_bits(tmp_path, device):
    hl.image.write(tmp_path / "a.png", hl.asarray(np.float32([[0, 0.2, 1]]), device))
    assert hl.image.read(tmp_path / "a.png").tolist() == [[0, 51, 255]]


@pytest.mark.parametrize(
    ("name", "pixels", "error", "message"),
    [
        ("a.png", [[0.0, 255.0]], ValueError, r"span 0.0 to 255.0; use np.clip"),
        ("a.png", [[np.nan]], ValueError, r"must lie in \[0, 1\]"),
        ("a.png", [[1, 2]], TypeError, "has dtype int64"),
        ("a.png", np.zeros((2, 2, 5)), ValueError, "only TIFF holds 5 bands"),
        ("a.tif", np.zeros((2, 2, 2, 3)), ValueError, r"shape \(2, 2, 2, 3\); .* stack=True"),
        ("a.jpg", np.zeros((2, 2, 4)), ValueError, "JPEG holds neither alpha nor 16 bits"),
        ("a.jpg", np.zeros((1, 70_000)), ValueError, "limited to 65,500 pixels"),
        ("a.gif", np.zeros((2, 2)), ValueError, "must end in one of .png"),
    ],
)
def test_a_refused_write_leaves_the_old_file(tmp_path, name, pixels, error, message):
    (tmp_path / name).write_text("old")
    with pytest.raises(error, match=message):
        hl.image.write(tmp_path / name, pixels)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "a.png").write_text("old")
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match=r"No space left.*a\.png"):
        hl.image.write(tmp_path / "a.png", np.zeros((2, 2)))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("a.png", np.uint8), ("a.png", np.uint16), ("a.jpg", np.uint8), ("a.tif", np.uint16)],
)
def test_a_truncated_file_is_refused_quietly(tmp_path, rng, caplog, capfd, name, dtype):
    path = tmp_path / name
    hl.image.write(path, rng.integers(0, 255, (50, 50, 3), dtype))
    whole = path.read_bytes()
    for length in (8, 9, 20, 40, 100, 200, len(whole) // 2, len(whole) - 20):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=f"cannot decode .*{name}"):
            hl.image.read(path)
    assert (caplog.text, capfd.readouterr().err) == ("", "")


def test_an_image_past_the_limit_is_refused_from_its_header(read):
    with pytest.raises(
        ValueError, match=r"32769 x 32768, past the limit of 1,073,741,824.*max_pix"
    ):
        read(png_claiming(32769, 32768))


def test_an_image_that_cannot_fit_in_memory_is_refused_from_its_header(read):
    with pytest.raises(MemoryError, match=r"a\.png needs .* GiB"):
        read(png_claiming(900_000, 900_000), max_pixels=None)


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif"])
def test_only_hotloops_own_pixel_limit_applies(tmp_path, monkeypatch, name):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    hl.image.write(tmp_path / name, np.zeros((20, 30), np.uint8))
    assert hl.image.read(tmp_path / name, max_pixels=600).shape == (20, 30)
    assert Image.MAX_IMAGE_PIXELS == 10
    with pytest.raises(ValueError, match="past the limit of 599 pixels"):
        hl.image.read(tmp_path / name, max_pixels=599)
