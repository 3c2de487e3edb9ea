"""Arithmetic on host arrays that go through a device in chunks."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hotloop as hl
from support.chunks import pixels


@pytest.mark.parametrize(
    "shapes",
    [
        ((100_003,), (100_003,)),
        ((100_003,), ()),
        ((301, 1), (1, 307)),
        ((3, 50_001), (50_001,)),
        ((50_001, 1), (3,)),
        ((7, 1, 131), (5, 1, 41, 1)),
    ],
    ids=str,
)
def test_sums_broadcast_across_chunks(small, rng, shapes):
    a, b = pixels(rng, *shapes[0]), np.asarray(pixels(rng, *shapes[1]))
    assert_array_equal(hl.add(a, b, device=small), a + b, strict=True)


def test_sums_promote_and_saturate_in_every_chunk(small, rng):
    a, b = rng.integers(2**31 - 200, 2**31, 100_003, np.int32), rng.integers(0, 256, 100_003, "u1")
    expected = np.minimum(a.astype(np.int64) + b, 2**31 - 1).astype(np.int32)
    assert_array_equal(hl.add(a, b, saturate=True, device=small), expected, strict=True)


@pytest.mark.parametrize("size", [(301, 307), (1, 90_001), (90_001, 1)], ids=str)
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_images_keep_their_pixels_whole(small, rng, size, channels):
    a, b = (rng.integers(0, 256, (*size, count), np.uint8) for count in (4, channels))
    colours = np.minimum(a[..., :3].astype(int) + b[..., :3], 255)
    result = hl.image.add(a, b, alpha="first", device=small)
    assert_array_equal(result, np.dstack([colours, a[..., 3]]).astype(np.uint8), strict=True)
