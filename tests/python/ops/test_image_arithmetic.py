import itertools
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import hotloop as hl
from support.image_reference import FULL, assert_pixels, over, pasted, picture, rounded


@pytest.mark.parametrize(("alpha", "expected"), [("add", 30), ("opaque", 255), ("first", 20)])
def test_image_add_follows_the_alpha_rule(device, alpha, expected):
    a, b = np.uint8([[[200, 1, 2, 20]]]), np.uint8([[[100, 2, 3, 10]]])
    assert_array_equal(hl.image.add(a, b, alpha=alpha, device=device), [[[255, 3, 5, expected]]])


def test_image_add_is_right_for_every_pair_of_bytes(device):
    a, b = np.indices((256, 256))
    result = hl.image.add(a.astype(np.uint8), b.astype(np.uint8), device=device)
    assert_array_equal(result, np.minimum(a + b, 255))


@pytest.mark.parametrize(("dtype", "full"), [("uint8", 255), ("uint16", 65535), ("float32", 1)])
@pytest.mark.parametrize("alpha", ["add", "opaque", "first"])
def test_only_the_last_of_two_or_four_channels_is_alpha(device, rng, dtype, full, alpha):
    for channels in (1, 2, 3, 4):
        a, b = (rng.random((2, 131, 173, channels)) * full).astype(dtype)
        expected = np.minimum(a.astype(np.float32) + b, full).astype(dtype)
        if channels % 2 == 0 and alpha != "add":
            expected[..., -1] = full if alpha == "opaque" else a[..., -1]
        assert_array_equal(hl.image.add(a, b, alpha=alpha, device=device), expected, strict=True)


@pytest.mark.parametrize("offset", [0, 1, 7, 12])
def test_a_frame_too_large_for_the_cache_is_right_at_any_alignment(device, rng, offset):
    a, b = rng.integers(0, 256, (2, 2161, 2049, 4), np.uint8)
    guarded = np.full(a.size + 64, 0, np.uint8)  # touched, as a reused frame is
    out = guarded[offset : offset + a.size].reshape(a.shape)
    hl.image.add(a, b, alpha="opaque", out=out, device=device)
    assert np.array_equal(out, (a + np.minimum(b, 255 - a)) | np.uint8([0, 0, 0, 255]))
    assert np.count_nonzero(guarded) == np.count_nonzero(out)


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        (np.uint8(7), np.uint8([1, 2, 3]), np.uint8([8, 9, 10])),
        (np.uint8(7), np.uint8([1]), np.uint8([8])),
        (np.uint8([1, 2, 3]), np.uint8([1, 1, 1, 9]), np.uint8([2, 3, 4, 255])),
        (np.uint8([5, 9]), np.uint8([1, 2, 3]), np.uint8([6, 7, 8, 9])),
        (np.uint8([1, 2]), np.uint16([1, 1, 2, 0]), np.uint16([258, 258, 259, 514])),
        (np.uint8(255), np.uint16(0), np.uint16(65535)),
        (np.uint8(51), np.float32(0), np.float32(0.2)),
    ],
)
def test_images_that_differ_are_widened(device, a, b, expected):
    a, b, expected = (np.full((3, 21, *it.shape), it) for it in (a, b, expected))
    assert_array_equal(hl.image.add(a, b, alpha="first", device=device), expected, strict=True)


def test_blend_mixes_alpha_like_any_channel(device):
    a, b = np.uint8([[[200, 1, 2, 20]]]), np.uint8([[[100, 2, 3, 10]]])
    assert hl.image.blend(a, b, 0.5, device=device).tolist() == [[[150, 2, 2, 15]]]


@pytest.mark.parametrize("t", ["0", "1", "1/2", "1/4", "3/10", "1/6", "37/100", "9999/10000"])
def test_blend_is_right_for_every_pair_of_bytes(device, t):
    t = Fraction(t)
    a, b = np.indices((256, 256))
    expected = rounded(a * (t.denominator - t.numerator) + b * t.numerator, t.denominator)
    result = hl.image.blend(a.astype(np.uint8), b.astype(np.uint8), float(t), device=device)
    assert_array_equal(result, expected.astype(np.uint8), strict=True)


@pytest.mark.parametrize("t", ["0", "1", "1/2", "3/10", "123457/1000000"])
def test_blend_rounds_16_bits_exactly(device, rng, t):
    t = Fraction(t)
    a, b = picture(rng, (2, 301, 203, 3), "uint16")
    mixed = a * np.int64(t.denominator - t.numerator) + b * np.int64(t.numerator)
    expected = rounded(mixed, t.denominator).astype(np.uint16)
    assert_array_equal(hl.image.blend(a, b, t, device=device), expected, strict=True)


@pytest.mark.parametrize("dtype", FULL)
@pytest.mark.parametrize("t", [-0.5, 0.25, 2.5])
def test_blend_saturates_beyond_either_image(device, rng, dtype, t):
    a, b = picture(rng, (2, 37, 41, 4), dtype)
    mixed = np.clip((1 - t) * a.astype(float) + t * b.astype(float), 0, FULL[dtype])
    expected = (mixed if dtype == "float32" else np.rint(mixed)).astype(dtype)
    assert_pixels(hl.image.blend(a, b, t, device=device), expected)


def test_blend_widens_images_that_differ(device):
    grey, colour = np.full((2, 3), 100, np.uint8), np.full((2, 3, 4), 1000, np.uint16)
    expected = np.broadcast_to(np.uint16([13350, 13350, 13350, 33268]), (2, 3, 4))
    assert_array_equal(hl.image.blend(grey, colour, 0.5, device=device), expected, strict=True)


@pytest.mark.parametrize(
    ("bottom", "expected"),
    [([0, 0, 200, 255], [94, 47, 122, 255]), ([0, 0, 0, 0], [240, 120, 0, 100])],
)
def test_composite_is_over_and_not_a_mix(device, bottom, expected):
    top = np.uint8([[[240, 120, 0, 100]]])
    assert hl.image.composite(top, np.uint8([[bottom]]), device=device).tolist() == [[expected]]


@pytest.mark.parametrize("dtype", FULL)
@pytest.mark.parametrize("channels", [2, 4])
def test_composite_rounds_once(device, rng, dtype, channels):
    top, bottom = picture(rng, (2, 301, 403, channels), dtype)
    assert_pixels(hl.image.composite(top, bottom, device=device), over(top, bottom))


def test_composite_is_right_for_every_pair_of_alphas_and_near_pillow(device, rng):
    top, bottom = rng.integers(0, 256, (2, 256, 256, 4), np.uint8)
    top[..., 3], bottom[..., 3] = np.indices((256, 256))
    result = hl.image.composite(top, bottom, device=device)
    assert_array_equal(result, over(top, bottom))
    theirs = Image.alpha_composite(Image.fromarray(bottom), Image.fromarray(top))
    assert_allclose(result.astype(int), np.asarray(theirs, int), rtol=0, atol=1)


@pytest.mark.parametrize("dtype", FULL)
@pytest.mark.parametrize("size", [(5, 7), (1, 1), (20, 3), (30, 40), (0, 4)])
def test_a_top_of_any_size_may_lie_partly_or_wholly_outside(device, rng, dtype, size):
    top, bottom = picture(rng, (*size, 4), dtype), picture(rng, (11, 19, 4), dtype)
    for offset in itertools.product([-30, -3, 0, 2, 9, 11], [-(10**30), -2, 0, 5, 18, 2**63 - 1]):
        result = hl.image.composite(top, bottom, offset=offset, device=device)
        assert_pixels(result, over(pasted(top, bottom, offset), bottom))


@pytest.mark.parametrize(
    ("top", "bottom", "covered", "bare"),
    [
        (np.uint8(7), np.uint8(9), np.uint8(7), np.uint8(9)),
        (np.uint8(7), np.uint8([1, 2, 3]), np.uint8([7, 7, 7]), np.uint8([1, 2, 3])),
        (np.uint8([1, 2, 3]), np.uint8([9, 0]), np.uint8([1, 2, 3, 255]), np.uint8([9, 9, 9, 0])),
        (np.uint8([255, 51]), np.uint8([0]), np.uint8([51, 255]), np.uint8([0, 255])),
        (np.uint8([255, 51]), np.uint16(5), np.uint16([13111, 65535]), np.uint16([5, 65535])),
        (np.float32([1, 0.25]), np.uint8(0), np.float32([0.25, 1]), np.float32([0, 1])),
    ],
)
def test_composite_widens_images_that_differ(device, top, bottom, covered, bare):
    expected = np.full((4, 6, *bare.shape), bare)
    expected[1:3, 3:] = covered
    top, bottom = np.full((2, 5, *top.shape), top), np.full((4, 6, *bottom.shape), bottom)
    result = hl.image.composite(top, bottom, offset=(1, 3), device=device)
    assert_array_equal(result, expected, strict=True)


@pytest.mark.parametrize("offset", [(0, 0), (2, 3), (-2, -3)])
@pytest.mark.parametrize("target", [0, 1])
@pytest.mark.parametrize("is_resident", [False, True])
def test_composite_may_write_over_either_image(device, rng, offset, target, is_resident):
    images = list(picture(rng, (2, 21, 33, 4), "uint8"))
    expected = over(pasted(*images, offset), images[1])
    images = [hl.asarray(it, device) for it in images] if is_resident else images
    hl.image.composite(*images, offset=offset, out=images[target], device=device)
    assert_array_equal(hl.asarray(images[target]).to_numpy(), expected)


def test_images_of_any_layout_give_a_clean_copy_s_pixels(device, rng):
    top, bottom = picture(rng, (2, 24, 26, 4), "uint16")
    views = [top[::-2, ::2], np.asfortranarray(bottom)[:12, :13, ::-1]]
    clean = [np.ascontiguousarray(view) for view in views]
    for call in (
        lambda a, b, **more: hl.image.blend(a, b, 0.3, device=device, **more),
        lambda a, b, **more: hl.image.composite(a, b, offset=(3, -4), device=device, **more),
    ):
        out = np.zeros((4, 13, 12), np.uint16).T
        assert_array_equal(call(*views, out=out), call(*clean))


@pytest.mark.parametrize("channels", [3, 4])
def test_images_larger_than_the_device_go_through_it_in_chunks(
    accelerator, rng, monkeypatch, channels
):
    top, bottom = picture(rng, (300, 500, 4), "uint8"), picture(rng, (600, 450, channels), "uint8")
    calls = [
        lambda device: hl.image.composite(top, bottom, offset=(170, -20), device=device),
        lambda device: hl.image.blend(top[:, :450], bottom[:300], 0.3, device=device),
    ]
    expected = [call("cpu") for call in calls]
    monkeypatch.setenv("HOTLOOP_DEVICE_MEMORY", "400K")
    for call, pixels in zip(calls, expected, strict=True):
        assert_array_equal(call(accelerator), pixels, strict=True)
