import numpy as np
import pytest

from hotloop import cv2
from support.dropins import assert_agree, assert_same, sample, spy_on_native_calls

pytestmark = pytest.mark.usefixtures("without_peers")

peer = pytest.importorskip("cv2")

DEPTHS = {
    "uint8": [-1, cv2.CV_16U, cv2.CV_16S, cv2.CV_32F, cv2.CV_64F],
    "uint16": [-1, cv2.CV_32F, cv2.CV_64F],
    "int16": [-1, cv2.CV_32F, cv2.CV_64F],
    "float32": [-1],
    "float64": [-1],
}
BORDERS = [cv2.BORDER_CONSTANT, cv2.BORDER_REPLICATE, cv2.BORDER_REFLECT, cv2.BORDER_DEFAULT]
SOBEL = np.array([[-1.0, 0, 1], [-2, 0, 2], [-1, 0, 1]])
CALLS = {
    "filter2D": (-1, SOBEL),
    "sepFilter2D": (-1, SOBEL[0], SOBEL[:, 2]),
    "GaussianBlur": ((5, 3), 0),
}


def agree(name, *args, **options):
    assert_agree(cv2, peer, name, *args, **options)


def test_constants_are_opencvs():
    ours = {name: value for name, value in vars(cv2).items() if name.startswith(("BORDER", "CV_"))}
    assert ours == {name: getattr(peer, name) for name in ours}


@pytest.mark.parametrize("delta", [0, 100, -7.25])
@pytest.mark.parametrize("dtype", DEPTHS)
def test_whole_kernels_saturate_and_add_delta_exactly(rng, monkeypatch, dtype, delta):
    spy_on_native_calls(monkeypatch, inexact=True)
    image = sample(rng, (12, 17, 3), dtype)
    for depth in DEPTHS[dtype]:
        for border in [*BORDERS, cv2.BORDER_REFLECT | cv2.BORDER_ISOLATED]:
            for name in "filter2D", "sepFilter2D":
                args = (image, depth, *CALLS[name][1:], None, (-1, -1), delta, border)
                result, expected = getattr(cv2, name)(*args), getattr(peer, name)(*args)
                assert_same(result, expected)
                assert "float" in dtype or (result == expected).all()


@pytest.mark.parametrize("dtype", DEPTHS)
@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (4, 1), (5, 4), (14, 13)])
def test_every_anchor_gives_opencvs_answer(rng, dtype, shape):
    image, kernel = sample(rng, (11, 12), dtype), rng.normal(size=shape) / 4
    for y, x in [(-1, -1), (-1, 0), *list(np.ndindex(shape))[::3]]:
        agree("filter2D", image, -1, kernel, anchor=(x, y), off_by=1)
        agree("sepFilter2D", image, -1, kernel[:1], kernel[:, :1], anchor=(x, y), off_by=1)


def test_filter2d_rounds_halves_to_even(rng, monkeypatch):
    spy_on_native_calls(monkeypatch, inexact=True)
    agree("filter2D", sample(rng, (40, 40), "uint8"), -1, np.outer([1, 2, 1], [1, 2, 1]) / 16)


def test_even_kernels_have_opencvs_anchor():
    result = cv2.filter2D(np.uint8([[0, 0, 1, 0, 0]]), -1, np.array([[1, 2]]), borderType=0)
    assert result.tolist() == [[0, 0, 2, 1, 0]]


def test_a_flat_image_stays_flat_under_a_mean():
    assert (cv2.filter2D(np.full((5, 5), 250, np.uint8), -1, np.full((3, 3), 1 / 9)) == 250).all()


@pytest.mark.parametrize("dtype", DEPTHS)
@pytest.mark.parametrize(
    ("ksize", "sigmas"),
    [
        *(((size, size), (0, 0)) for size in (1, 3, 5, 7, 9, 11)),
        ((7, 3), (1.7, 0)),
        ((5, 9), (0, 2.2)),
        ((0, 0), (1.3, 0)),
        ((0, 5), (2.25, 0.6)),
        ((131, 3), (20, 1)),
    ],
)
def test_gaussians_are_opencvs(rng, dtype, ksize, sigmas):
    image = sample(rng, (30, 41, 3), dtype)
    for border in BORDERS:
        agree("GaussianBlur", image, ksize, sigmas[0], None, sigmas[1], border, off_by=1)


@pytest.mark.parametrize("inexact", [False, True])
@pytest.mark.parametrize("size", [3, 5])
def test_small_blurs_of_bytes_have_opencvs_bits(rng, monkeypatch, size, inexact):
    spy_on_native_calls(monkeypatch, inexact)
    agree("GaussianBlur", sample(rng, (100, 100, 3), "uint8"), (size, size), 0)


@pytest.mark.parametrize(("size", "sigma"), [(7, 0), (9, 0), (5, 1.1), (0, 3)])
def test_other_blurs_of_bytes_seldom_differ(rng, size, sigma):
    args = (sample(rng, (200, 200), "uint8"), (size, size), sigma)
    assert np.mean(cv2.GaussianBlur(*args) != peer.GaussianBlur(*args)) < 1e-3


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("shape", [(9, 8), (9, 8, 1), (9, 8, 2), (9, 8, 7), (1, 8), (2, 1)])
def test_channels_are_filtered_apart_and_a_single_one_is_dropped(rng, name, shape):
    agree(name, sample(rng, shape, "uint8"), *CALLS[name])


@pytest.mark.skipif(peer.__version__ < "5", reason="OpenCV 4 reads a 1-D array as a column")
def test_a_vector_is_a_row_and_a_tuple_a_column(rng):
    image = sample(rng, (6, 7), "float32")
    agree("filter2D", image, -1, np.array([1.0, 2, 4]), anchor=(2, 0))
    agree("filter2D", image, -1, (1.0, 2, 4))
    agree("filter2D", image[0], -1, SOBEL)


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("shape", [(9, 8), (9, 8, 1), (9, 8, 3)])
def test_dst_is_written_only_if_it_fits(rng, name, shape):
    image = sample(rng, shape, "uint8")
    expected = getattr(peer, name)(image, *CALLS[name])
    for unfit in np.zeros(shape, np.float32), np.zeros((3, 3), np.uint8):
        assert_same(getattr(cv2, name)(image, *CALLS[name], unfit), expected)
        assert not unfit.any()
    assert getattr(cv2, name)(image, *CALLS[name], image) is image
    assert_same(image.reshape(expected.shape), expected)


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_a_colour_image_takes_one_native_call_into_dst(rng, monkeypatch, name, dtype):
    calls = spy_on_native_calls(monkeypatch)
    image, dst = sample(rng, (20, 20, 3), dtype), np.empty((20, 20, 3), dtype)
    getattr(cv2, name)(image, *CALLS[name], dst)
    assert [(pixels is image, options["out"] is dst) for pixels, options in calls] == [(1, 1)]


def test_wrapped_borders_work_for_every_dtype(rng):
    image = sample(rng, (9, 8), "float32")
    padded = peer.filter2D(np.pad(image, 1, "wrap"), -1, SOBEL)
    assert_same(cv2.filter2D(image, -1, SOBEL, borderType=cv2.BORDER_WRAP), padded[1:-1, 1:-1])


IMAGE = np.ones((4, 5), np.uint8)


@pytest.mark.parametrize(
    ("name", "args", "options"),
    [
        ("filter2D", (IMAGE[:0], -1, SOBEL), {}),
        ("filter2D", (IMAGE.astype(np.int32), -1, SOBEL), {}),
        ("filter2D", (IMAGE[:, :, None, None], -1, SOBEL), {}),
        ("filter2D", (IMAGE, 1, SOBEL), {}),
        ("filter2D", (IMAGE, -1, SOBEL * 1j), {}),
        ("filter2D", (IMAGE, -1, SOBEL), {"anchor": (3, 0)}),
        ("filter2D", (IMAGE, -1, SOBEL), {"anchor": (0, -2)}),
        ("filter2D", (IMAGE, -1, SOBEL), {"borderType": 5}),
        ("sepFilter2D", (IMAGE, -1, SOBEL, SOBEL[0]), {}),
        ("GaussianBlur", (IMAGE, (4, 3), 1), {}),
        ("GaussianBlur", (IMAGE, (0, 0), 0), {}),
        ("GaussianBlur", (IMAGE, 3, 0), {}),
    ],
)
def test_what_opencv_refuses_raises_error(name, args, options):
    for module in peer, cv2:
        with pytest.raises(module.error):
            getattr(module, name)(*args, **options)


def test_a_scalar_kernel_is_not_implemented():
    with pytest.raises(NotImplementedError):
        cv2.filter2D(IMAGE, -1, 2.0)
