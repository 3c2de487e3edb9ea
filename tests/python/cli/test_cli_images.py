"""The image commands, on one image at a time."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage

from support.images import GREY, PALETTE, RGBA, hotloop, load, png_claiming, png_of, save

pytest.importorskip("imagecodecs")
tifffile = pytest.importorskip("tifffile")

SOBEL_X = [[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]]


@pytest.fixture(autouse=True)
def photo(tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    pixels = rng.integers(0, 256, (30, 41, 3), np.uint8)
    save("in.png", pixels)
    return pixels.astype(float)


def assert_filtered_by(weights, photo, mode="reflect"):
    exact = ndimage.correlate(photo, np.array(weights, float)[:, :, None], mode=mode)
    assert_allclose(load("out.png"), np.clip(exact, 0, 255), atol=0.51)


@pytest.mark.parametrize(
    ("kernel", "weights"),
    [
        ("sobel-x", SOBEL_X),
        ("Sobel_Y", np.transpose(SOBEL_X)),
        ("box:5", np.full((5, 5), 1 / 25)),
        ("box:2", np.full((2, 2), 1 / 4)),
        ("-1,0,1;-2,0,2;-1,0,1", SOBEL_X),
        ("'-1 0 1; -2 0 2; -1 0 1;'", SOBEL_X),
        ("'[[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]]'", SOBEL_X),
        ("-.5,1e0", [[-0.5, 1]]),
        ("1/3;2/3", [[1 / 3], [2 / 3]]),
        ("1,2,1 --normalize", [[0.25, 0.5, 0.25]]),
    ],
)
def test_filter_takes_names_and_matrices_as_they_are_typed(photo, kernel, weights):
    assert hotloop(f"filter in.png out.png --kernel {kernel}") == 0
    assert_filtered_by(weights, photo)


@pytest.mark.parametrize("weights", [SOBEL_X, [[0.25, 0.5, 0.125]], [[1], [-1]]], ids=str)
@pytest.mark.parametrize("name", ["k.csv", "k.npy"])
def test_filter_reads_its_kernel_from_a_file(photo, name, weights):
    np.savetxt("k.csv", weights, delimiter=",", fmt="%g")
    np.save("k.npy", weights)
    assert hotloop(f"filter in.png --kernel {name} out.png --mode wrap") == 0
    assert_filtered_by(weights, photo, "wrap")


def test_a_gaussian_blur_keeps_sixteen_bits(rng, device):
    pixels = rng.integers(0, 65536, (20, 23, 3), np.uint16)
    tifffile.imwrite("in.tif", pixels)
    assert hotloop(f"filter in.tif out.tif --kernel gaussian:2.5 --device {device}") == 0
    exact = ndimage.gaussian_filter(pixels.astype(float), (2.5, 2.5, 0))
    assert tifffile.imread("out.tif").dtype == np.uint16
    assert_allclose(tifffile.imread("out.tif"), exact, atol=0.6)


def test_a_float_tiff_keeps_negative_edges_and_is_not_cut_to_a_png(capsys):
    tifffile.imwrite("in.tif", np.float32([[0.9, 0.4, 0.1]]))
    assert hotloop("filter in.tif out.tif --kernel -1,0,1") == 0
    assert_allclose(tifffile.imread("out.tif"), [[-0.5, -0.8, -0.3]], atol=1e-6)
    assert hotloop("filter in.tif out.png --kernel 1") == 1
    assert "only TIFF holds float pixels" in capsys.readouterr().err


def test_sixteen_bit_colour_passes_through_unchanged():
    Path("in.png").write_bytes(png_of([[[1000, 511, 40000, 65535]]], RGBA, 16))
    assert hotloop("filter in.png out.png --kernel sharpen") == 0
    assert hotloop("filter out.png out.tif --kernel box:3") == 0
    assert tifffile.imread("out.tif").tolist() == [[[1000, 511, 40000, 65535]]]


def test_a_palette_is_filtered_by_its_colours_and_alphas():
    palette = {"PLTE": bytes([10, 20, 30, 40, 50, 60]), "tRNS": bytes([0, 128])}
    Path("in.png").write_bytes(png_of([[0, 1]], PALETTE, 1, **palette))
    assert hotloop("filter in.png out.png --kernel 1") == 0
    assert load("out.png").tolist() == [[[10, 20, 30, 0], [40, 50, 60, 128]]]


@pytest.mark.parametrize("colour", [(250, 200, 30), (220,)], ids=["colour", "grey"])
@pytest.mark.parametrize("kernel", ["gaussian:2", "box:5", "1,2,1 --normalize", "box:61"])
def test_a_blur_spreads_alpha_and_leaves_no_dark_fringe(device, kernel, colour):
    badge = np.zeros((90, 90, len(colour) + 1), np.uint8)
    badge[40:50, 40:50] = *colour, 255
    save("in.png", badge)
    assert hotloop(f"filter in.png out.png --kernel {kernel} --device {device}") == 0
    result = load("out.png")
    is_seen = result[:, :, -1] > 0
    assert is_seen.sum() > 100
    assert (result[is_seen][:, :-1] == colour).all()


@pytest.mark.parametrize("gain", [1, 0.5])
def test_a_blur_weighs_each_colour_by_its_alpha(rng, gain):
    pixels = rng.integers(1, 256, (12, 13, 4), np.uint8)
    save("in.png", pixels)
    assert hotloop(f"filter in.png out.png --kernel {gain / 4},{gain / 2},{gain / 4}") == 0
    alpha = pixels[:, :, 3:].astype(float)
    cover = ndimage.correlate1d(alpha, [0.25, 0.5, 0.25], axis=1)
    light = ndimage.correlate1d(pixels[:, :, :3] * alpha, [0.25, 0.5, 0.25], axis=1)
    assert_allclose(load("out.png"), np.dstack([gain * light / cover, cover]), atol=0.51)


def test_quality_sets_the_tables_of_a_jpeg():
    for flag, quality in (("", 95), ("--quality 40", 40)):
        assert hotloop(f"filter in.png {quality}.jpg --kernel 1 {flag}") == 0
        with Image.open("in.png") as original, Image.open(f"{quality}.jpg") as result:
            original.save("expected.jpg", quality=quality)
            assert_array_equal(result, load("expected.jpg"))


@pytest.mark.parametrize("has_still", [False, True])
def test_every_frame_of_an_animation_is_filtered_and_keeps_its_time(rng, has_still):
    frames = rng.integers(0, 128, (3, 5, 7, 3), np.uint8)
    first, *rest = map(Image.fromarray, frames)
    times = [100, 250, 40][has_still:]
    options = {"duration": times, "loop": 3, "default_image": has_still}
    first.save("film.png", save_all=True, append_images=rest, **options)
    assert hotloop("filter film.png out.png --kernel 2") == 0
    with Image.open("out.png") as film:
        assert (film.n_frames, film.info["loop"]) == (3, 3)
        for i, frame in enumerate(frames):
            film.seek(i)
            assert_array_equal(film, 2 * frame)
            assert film.info.get("duration") == ([None] * has_still + times)[i]


def test_page_chooses_from_a_stack():
    tifffile.imwrite("stack.tif", np.arange(5, dtype=np.uint8).repeat(30 * 41).reshape(5, 30, 41))
    save("black.png", np.zeros((30, 41), np.uint8))
    assert hotloop("add black.png stack.tif out.png --page 3") == 0
    assert_array_equal(load("out.png"), np.full((30, 41), 3))


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("add", (255, 3, 5, 30)),
        ("add --alpha opaque", (255, 3, 5, 255)),
        ("blend", (150, 2, 2, 15)),
        ("blend --amount 0.8", (120, 2, 3, 12)),
        ("blend --amount 80%", (120, 2, 3, 12)),
    ],
)
def test_add_and_blend_combine_two_files(command, expected):
    save("a.png", np.uint8([[[200, 1, 2, 20]]]))
    save("b.png", np.uint8([[[100, 2, 3, 10]]]))
    assert hotloop(f"{command} a.png b.png out.png") == 0
    assert_array_equal(load("out.png"), [[expected]])


@pytest.mark.parametrize(
    ("typed", "row", "column"),
    [("3,20", 3, 20), ("-4,-5", -4, -5), ("'25, -2'", 25, -2), ("100,0", 100, 0)],
)
def test_composite_lays_top_over_bottom_at_the_offset(photo, rng, typed, row, column):
    top = rng.integers(0, 256, (9, 12, 4), np.uint8)
    save("top.png", top)
    assert hotloop(f"composite top.png in.png out.png --offset {typed}") == 0
    with Image.open("in.png") as expected:
        expected.paste(Image.fromarray(top), (column, row), Image.fromarray(top))
        assert_allclose(load("out.png"), expected, atol=1)


def test_composite_keeps_the_alpha_of_a_transparent_bottom():
    save("top.png", np.uint8([[[240, 120, 0, 100]] * 2]))
    save("bottom.png", np.uint8([[[0, 0, 200, 255], [0, 0, 0, 0]]]))
    assert hotloop("composite top.png bottom.png out.png") == 0
    assert load("out.png").tolist() == [[[94, 47, 122, 255], [240, 120, 0, 100]]]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("filter in.png out.png --kernel blur", "blur is none of these: sharpen,"),
        ("filter in.png out.png --kernel box", "as in box:5"),
        ("filter in.png out.png --kernel box:0", "as in box:5"),
        ("filter in.png out.png --kernel box:9999999999", "side from 1 to"),
        ("filter in.png out.png --kernel gaussian:-1", "as in gaussian:2.5"),
        ("filter in.png out.png --kernel 1,2;3", "row 2 has 1 weights, but row 1 has 2"),
        ("filter in.png out.png --kernel 1,,2", "'' in row 1 is not a finite number"),
        ("filter in.png out.png --kernel 1/0", "'1/0' in row 1 is not a finite number"),
        ("filter in.png out.png --kernel laplace --normalize", "sum to 0"),
        ("filter in.png out.png --kernel absent.csv", "absent.csv: No such file"),
        ("filter in.png out.png --kernel pickled.npy", "pickled.npy"),
        ("filter in.png out.png --kernel nan.npy", "nan.npy"),
        ("filter cut.png out.png --kernel sharpen", "cut.png: the file is truncated"),
        ("filter huge.png out.png --kernel sharpen", "raise it with --max-pixels 810000000000"),
        ("filter huge.png out.png --kernel sharpen --max-pixels 1e12", "GiB of memory"),
        ("add huge.png in.png out.png --max-pixels 1e12", "GiB of memory"),
        ("filter in.png out.png --kernel sharpen --max-pixels 1000", "limit of 1,000 pixels"),
        ("filter stack.tif out.png --kernel 1", "would lose all but one of 5 pages"),
        ("filter in.png out.png --kernel 1 --quality 80", "--quality is for JPEG"),
        ("filter stack.tif out.png --kernel 1 --page 5", "choose one with --page N, from 0 to 4"),
        ("filter deep.png out.jpg --kernel sharpen", "JPEG holds neither alpha nor 16 bits"),
        ("filter in.png out.png --kernel sharpen --format jpg", "out.png is not a folder"),
        ("blend in.png deep.png out.png", "a is 30 x 41 and b is 1 x 2"),
    ],
)
def test_a_refusal_is_one_line_and_changes_no_file(capfd, command, message):
    class Trap:
        def __reduce__(self):
            return open, ("unpickled", "w")

    np.save("pickled.npy", np.array([[Trap()]]))
    np.save("nan.npy", [[1, np.nan]])
    tifffile.imwrite("stack.tif", np.zeros((5, 6, 7), np.uint8))
    Path("cut.png").write_bytes(Path("in.png").read_bytes()[:1000])
    Path("huge.png").write_bytes(png_claiming(900_000, 900_000))
    Path("deep.png").write_bytes(png_of([[1, 2]], GREY, 16))
    Path("out.png").write_text("old")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert hotloop(f"{command} --overwrite") == 1
    [line] = capfd.readouterr().err.splitlines()
    assert message in line
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    "command",
    [
        "blend --amount 1.5",
        "blend --amount nan",
        "composite --offset 3",
        "add --quality 0",
        "add --speed",
    ],
)
def test_a_wrong_option_is_a_usage_error(capsys, command):
    with pytest.raises(SystemExit, match="2"):
        hotloop(f"{command} in.png in.png out.png")
    assert command.split()[1] in capsys.readouterr().err.splitlines()[-1]
