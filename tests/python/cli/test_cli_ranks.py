"""hotloop filter with a median, a minimum or a maximum."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

import hotloop as hl
from support.images import hotloop
from support.rank_reference import rank_reference


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def filtered(pixels, kernel, suffix="png"):
    hl.image.write(f"in.{suffix}", pixels)
    assert hotloop(f"filter in.{suffix} out.{suffix} --kernel {kernel}") == 0
    return hl.image.read(f"out.{suffix}")


@pytest.mark.parametrize("name", ["median", "minimum", "maximum"])
def test_each_channel_is_ranked_and_alpha_is_kept(rng, name):
    pixels = rng.integers(1, 256, (20, 30, 4), np.uint8)
    expected = getattr(ndimage, f"{name}_filter")(pixels, (5, 5, 1))
    expected[..., 3] = pixels[..., 3]
    assert_array_equal(filtered(pixels, f"{name}:5"), expected)


def test_a_transparent_colour_does_not_come_into_view():
    pixels = np.full((9, 9, 4), (10, 20, 30, 255), np.uint8)
    pixels[:, 4:] = 255, 255, 255, 0
    assert_array_equal(filtered(pixels, "maximum:3"), pixels)


def test_holes_are_left_out_and_stay_holes(rng):
    pixels = rng.random((20, 30), np.float32)
    pixels[5:9, 10:20] = np.nan
    expected = rank_reference(pixels, 50, 5, nan_policy="omit")
    assert_array_equal(
        filtered(pixels, "median:5", "tif"), np.where(np.isnan(pixels), np.nan, expected)
    )


def test_a_bad_side_is_refused(capsys):
    hl.image.write("in.png", np.zeros((4, 4), np.uint8))
    assert hotloop("filter in.png out.png --kernel median:2.5") != 0
    assert "as in median:5" in capsys.readouterr().err
