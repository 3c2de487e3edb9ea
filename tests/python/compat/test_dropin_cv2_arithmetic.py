import numpy as np
import pytest

from hotloop import cv2
from support.dropins import assert_agree, assert_same, sample

pytestmark = pytest.mark.usefixtures("without_peers")

peer = pytest.importorskip("cv2")

DTYPES = ["uint8", "int8", "uint16", "int16", "int32", "float32", "float64"]
SUMS = ["add", "subtract"]
IMAGE = np.full((5, 6, 3), 100, np.uint8)


def agree(name, *args, **options):
    assert_agree(cv2, peer, name, *args, **options)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", [*SUMS, "absdiff"])
def test_two_images_saturate(rng, name, dtype):
    for shape in (9, 11), (9, 11, 1), (9, 11, 3), (2, 2), (1, 3), (3, 4, 5, 6):
        agree(name, *sample(rng, (2, *shape), dtype))
    agree(name, sample(rng, (9, 11), dtype), sample(rng, (9, 11, 1), dtype))


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
@pytest.mark.parametrize("name", [*SUMS, "absdiff"])
@pytest.mark.parametrize(
    "scalar", [10, 2.25, np.float64(7), (1, 2, 3, 0), (1.75, 2), np.array([1.0, 2, 3, 4])], ids=str
)
def test_a_number_serves_every_channel_and_a_tuple_each_its_own(rng, name, dtype, scalar):
    for shape in (9, 11), (9, 11, 3):
        image = sample(rng, shape, dtype)
        agree(name, image, scalar)
        agree(name, scalar, image)


def test_a_number_is_not_rounded_or_cut_first():
    image = np.uint8([[1, 250, 100, 0, 0]])
    assert cv2.add(image, 2.5).tolist() == [[4, 252, 102, 2, 2]]
    assert cv2.add(image, -100).tolist() == [[0, 150, 0, 0, 0]]
    assert cv2.subtract(300, image).tolist() == [[255, 50, 200, 255, 255]]
    assert cv2.absdiff(image, 300).tolist() == [[255, 50, 200, 255, 255]]


@pytest.mark.parametrize("name", SUMS)
@pytest.mark.parametrize("depth", [cv2.CV_8U, cv2.CV_16S, cv2.CV_32S, cv2.CV_32F, cv2.CV_64F])
def test_dtype_sets_the_result_s_for_mixed_inputs_too(rng, name, depth):
    a = sample(rng, (9, 11, 3), "uint8")
    for b in sample(rng, a.shape, "uint8"), sample(rng, a.shape, "int16"), 3:
        agree(name, a, b, dtype=depth)


@pytest.mark.parametrize("name", SUMS)
@pytest.mark.parametrize("shape", [(9, 11), (9, 11, 3)])
def test_outside_the_mask_is_dst_as_it_was_or_zero(rng, name, shape):
    a, b, old = sample(rng, (3, *shape), "uint8")
    mask = rng.integers(0, 3, shape[:2], np.uint8)
    agree(name, a, b, mask=mask)
    dst = old.copy()
    assert getattr(cv2, name)(a, b, dst, mask) is dst
    assert_same(dst, getattr(peer, name)(a, b, old, mask))


def test_dst_is_filled_if_it_fits_and_left_alone_if_not():
    fits, wrong = IMAGE.copy(), IMAGE.astype(np.int16)
    assert cv2.addWeighted(fits, 1, IMAGE, 0.5, 1, fits) is fits
    assert_same(fits, IMAGE + 51)
    assert_same(cv2.absdiff(IMAGE, 1, wrong), IMAGE - 1)
    assert (wrong == 100).all()


@pytest.mark.parametrize("dtype", DTYPES)
def test_add_weighted_rounds_and_saturates(rng, dtype):
    a, b = sample(rng, (2, 31, 33, 3), dtype)
    agree("addWeighted", a, 1.5, b, -0.25, 3)
    agree("addWeighted", a, 0.7, b, 0.3, 0, off_by=1)
    agree("addWeighted", a, 0.5, b, 0.5, 0.25, dtype=cv2.CV_32F)


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: cv2.add(IMAGE, IMAGE[1:]), cv2.error, r"src1 has shape \(5, 6, 3\) but src2"),
        (lambda: cv2.add(IMAGE, IMAGE > 0), cv2.error, "src2 is bool"),
        (lambda: cv2.add(IMAGE, IMAGE, dtype=99), cv2.error, "dtype is 99"),
        (lambda: cv2.add(IMAGE, 1, mask=IMAGE), cv2.error, r"mask must be uint8 of shape \(5, 6\)"),
        (lambda: cv2.add(IMAGE, (1, 2, 3, 4, 5)), cv2.error, "up to 4 channels"),
        (lambda: cv2.add(1, 2), NotImplementedError, "both scalars"),
    ],
)
def test_bad_arguments_are_named(call, kind, message):
    with pytest.raises(kind, match=message):
        call()


def test_absdiff_of_two_dtypes_promotes():
    levels = np.uint8([[3, 250]])
    assert_same(cv2.absdiff(levels, np.float32([[1000.5, 0.25]])), np.float32([[997.5, 249.75]]))
    assert_same(cv2.absdiff(levels, np.int8([[-128, -128]])), np.int16([[131, 378]]))
