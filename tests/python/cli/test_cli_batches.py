"""The image commands on many files, on a terminal, and when they are stopped."""

import os
import signal
import subprocess
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from hotloop._cli import pipeline
from hotloop._io.images import ImageFile
from support import python_output, run
from support.images import GREY, child, hotloop, load, on_a_terminal, png_of, save

pytest.importorskip("imagecodecs")


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    pixels = {name: rng.integers(0, 128, (9, 11, 3), np.uint8) for name in "abc"}
    for name, image in pixels.items():
        save(f"{name}.png", image)
    return pixels


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize(
    ("command", "ending"),
    [
        ("a.png b.png c.png out --kernel 2", "png"),
        ("a.png b.png c.png a.png --kernel 2 out/ --format TIF", "tif"),
    ],
)
def test_many_images_go_into_a_folder(photos, command, ending):
    assert hotloop(f"filter {command}") == 0
    assert sorted(os.listdir("out")) == [f"{name}.{ending}" for name in photos]
    for name, pixels in photos.items():
        assert_array_equal(load(f"out/{name}.{ending}"), 2 * pixels)


def test_one_watermark_goes_over_many_images(photos):
    save("mark.png", np.uint8([[[255, 0, 0, 255], [0, 255, 0, 0]]]))
    assert hotloop("composite mark.png a.png b.png c.png out --offset 2,3") == 0
    for name, pixels in photos.items():
        pixels[2, 3] = 255, 0, 0
        assert_array_equal(load(f"out/{name}.png"), pixels)


def test_each_bad_file_is_named_and_the_rest_are_done(capfd):
    Path("cut.png").write_bytes(Path("a.png").read_bytes()[:100])
    Image.new("L", (2, 2)).save("small.png")
    assert hotloop("add a.png cut.png b.png gone.png small.png c.png out") == 1
    *faults, summary = capfd.readouterr().err.splitlines()
    for name, line in zip(("cut.png", "gone.png", "small.png"), faults, strict=True):
        assert name in line
    assert summary == "hotloop: 3 of 5 images failed"
    assert sorted(os.listdir("out")) == ["b.png", "c.png"]


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        ("a.png b.png c.png", "c.png, must be a folder for the results: is OUT missing?"),
        ("a.png b.png new.png", "new.png, must be a folder"),
        ("a.png more/a.png out", "a.png and more/a.png would both be written to out/a.png"),
        ("a.png a.jpg out --format png", "a.png and a.jpg would both be written to out/a.png"),
        ("a.png b.png .", "a.png is an input"),
        ("a.png b.png out --device cuda:99", "cuda"),
    ],
)
def test_a_mistaken_batch_is_refused_before_any_work(photos, capfd, paths, message):
    os.mkdir("more")
    save("more/a.png", photos["b"])
    save("a.jpg", photos["c"])
    before = contents()
    assert hotloop(f"filter {paths} --kernel sharpen") == 1
    [line] = capfd.readouterr().err.splitlines()
    assert message in line
    assert contents() == before


@pytest.mark.parametrize(("answer", "status"), [("\n", 1), ("y\n", 0)])
def test_a_terminal_is_asked_before_a_file_is_replaced(photos, answer, status):
    returned, shown = on_a_terminal("filter a.png b.png --kernel 1", answer)
    assert (returned, "replace b.png? [y/N]" in shown) == (status, True)
    assert_array_equal(load("b.png"), photos["b" if status else "a"])


@pytest.mark.parametrize(
    "command",
    [
        "filter a.png b.png --kernel 1",
        "filter a.png a.png --kernel 2",
        "add a.png b.png c.png",
        "blend a.png b.png c.png",
        "composite a.png b.png c.png",
        "filter a.png b.png c.png out --kernel 1",
    ],
)
def test_an_existing_output_is_replaced_only_under_overwrite(capsys, photos, command):
    os.mkdir("out")
    save("out/b.png", photos["c"])
    before = contents()
    assert hotloop(command) == 1
    assert "already exists; to replace it, use --overwrite" in capsys.readouterr().err
    assert contents() == before
    assert hotloop(f"{command} --overwrite") == 0
    assert sum(contents()[path] != old for path, old in before.items()) == 1


def test_long_work_shows_a_bar_on_a_terminal():
    slow_disk = "os.fsync = lambda _: time.sleep(0.4)"
    status, shown = on_a_terminal("filter a.png b.png c.png out --kernel 1", prelude=slow_disk)
    assert (status, "filter" in shown, "100%" in shown) == (0, True, True)


def test_a_later_image_is_decoded_while_an_earlier_one_is_encoded(monkeypatch):
    meeting = threading.Barrier(2, timeout=20)
    decode, encode = ImageFile.decode, pipeline.images.encode

    def decode_after_meeting(file):
        if file.path == "b.png":
            meeting.wait()
        return decode(file)

    def encode_after_meeting(path, *rest):
        if path.name == "a.png":
            meeting.wait()
        return encode(path, *rest)

    monkeypatch.setattr(ImageFile, "decode", decode_after_meeting)
    monkeypatch.setattr(pipeline.images, "encode", encode_after_meeting)
    assert hotloop("filter a.png b.png out --kernel 1") == 0


def test_images_past_the_memory_budget_go_one_at_a_time(monkeypatch):
    decode, finished_before = ImageFile.decode, []

    def counting_decode(file):
        finished_before.append(len(list(Path().glob("out/*.png"))))
        return decode(file)

    monkeypatch.setattr(ImageFile, "decode", counting_decode)
    monkeypatch.setattr(pipeline, "_BUDGET", 1)
    assert hotloop("filter a.png b.png c.png out --kernel 1") == 0
    assert finished_before == [0, 1, 2]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("step", ["os.fsync", "cli.images.ImageFile.decode"])
def test_a_stopped_run_ends_at_once_with_the_old_output_and_no_draft(step, number):
    before = contents()
    stall = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"{step} = lambda _: (print('stalled', flush=True), time.sleep(60))"
    )
    command = child(stall, "filter a.png b.png --kernel sharpen --overwrite")
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"stalled\n"
        time.sleep(0.1)
        process.send_signal(number)
        _, complaints = process.communicate(timeout=20)
    assert (process.returncode, complaints) == (128 + number, b"")
    assert contents() == before


def test_flawed_notes_in_a_good_file_bring_no_warnings():
    Path("a.png").write_bytes(png_of([[5]], GREY, 8, gAMA=bytes(5), eXIf=b"II*\0\xff\0\0\0"))
    done = run(*child("", "filter a.png out.png --kernel 1"))
    assert (done.returncode, done.stderr, load("out.png").tolist()) == (0, "", [[5]])


def test_the_command_starts_without_importing_a_codec():
    loaded = python_output("import sys, hotloop._cli; print(*sys.modules)").split()
    assert not {"PIL", "imagecodecs", "tifffile", "rich", "pandas"} & set(loaded)
