import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from scipy import ndimage

import hotloop as hl
from support import output_of, run

HOTLOOP = (sys.executable, "-m", "hotloop")


@pytest.fixture
def photos(tmp_path, rng):
    pixels = rng.integers(0, 256, (2, 30, 41, 4), np.uint8)
    for name, image in zip(("a.png", "b.png"), pixels, strict=True):
        Image.fromarray(image).save(tmp_path / name)
    return pixels.astype(int)


def test_devices_lists_each_device_and_explains_each_absence():
    listing = output_of(*HOTLOOP, "devices")
    starts = [line.split()[0] for line in listing.splitlines()]
    assert starts[: len(hl.devices())] == hl.devices()
    assert {start.split(":")[0] for start in starts} == {"cpu", "cuda", "opencl"}


def test_filter_sharpens_the_colours_and_keeps_alpha(tmp_path, photos, device):
    command = f"filter a.png out.png --kernel sharpen --device {device}"
    output_of(*HOTLOOP, *command.split(), cwd=tmp_path)
    sharpen = np.array([[0, -1, 0], [-1, 5, -1], [0, -1, 0]])[:, :, None]
    expected = np.clip(ndimage.correlate(photos[0], sharpen), 0, 255)
    expected[..., 3] = photos[0, ..., 3]
    with Image.open(tmp_path / "out.png") as file:
        assert_array_equal(file, expected)


def test_add_makes_a_third_png_from_two(tmp_path, photos, device):
    command = f"add a.png b.png out.png --alpha first --device {device}"
    output_of(*HOTLOOP, *command.split(), cwd=tmp_path)
    expected = np.minimum(photos[0] + photos[1], 255)
    expected[..., 3] = photos[0, ..., 3]
    with Image.open(tmp_path / "out.png") as file:
        assert_array_equal(file, expected)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("add a.png missing.png out.png", "missing.png: No such file"),
        ("add a.png notes.png out.png", "notes.png is not a PNG, JPEG or TIFF file"),
        ("add a.png small.png out.png", "a is 30 x 41 and b is 2 x 3"),
        ("add a.png b.png nowhere/out.png", "nowhere/out.png: No such file"),
        ("filter a.png out.png --kernel sharpen --device cuda:99", "cuda"),
        ("bench fiter", "no row matches 'fiter'"),
    ],
)
def test_a_failure_is_one_line_and_keeps_the_old_output(tmp_path, photos, command, message):
    for name in ("notes.png", "out.png"):
        (tmp_path / name).write_text("text")
    Image.new("L", (3, 2)).save(tmp_path / "small.png")
    flags = ["--overwrite"] * ("out.png" in command)
    done = run(*HOTLOOP, *command.split(), *flags, cwd=tmp_path)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert message in done.stderr
    assert (tmp_path / "out.png").read_text() == "text"


@pytest.mark.slow
def test_demo_checks_three_jobs_and_saves_a_picture(tmp_path, device):
    report = output_of(*HOTLOOP, "demo", "--device", device, cwd=tmp_path)
    assert report.count(" ok\n") == 3
    before, after = np.split(hl.image.read(tmp_path / "hotloop-demo.png"), 2)
    assert (before != after).mean() > 0.3
