"""Arrays of every kind come back as their own kind, with the values that NumPy's arrays get."""

import types

import numpy as np
import pytest

import hotloop as hl
from hotloop import cv2
from hotloop._compat import arrays
from hotloop.scipy import ndimage, signal
from hotloop.scipy.spatial import distance
from support import python_output
from support.dlpack import needs_numpy_s_dlpack_1
from support.dropins import assert_same, sample

pytestmark = pytest.mark.usefixtures("without_peers")

BOX = np.array([[1, -2, 3], [4, 0, 2]])
RAMP = np.arange(240.0).reshape(12, 20)
# The image's dtype, and a call that takes the image and a function that makes arrays of its kind.
NATIVE = {
    "weights": ("float32", lambda x, own: ndimage.correlate(x, own(BOX.astype("f4") / 7))),
    "gaussian": ("float32", lambda x, own: ndimage.gaussian_filter(x, 0.4)),
    "laplace": ("float32", lambda x, own: ndimage.laplace(x, mode=("wrap", "mirror"))),
    "in place": ("float32", lambda x, own: ndimage.sobel(x, output=x)),
    "widened": ("uint8", lambda x, own: ndimage.sobel(x, output=np.int16)),
    "fft": ("float32", lambda x, own: signal.fftconvolve(x, own(BOX.astype("f4")), "same")),
    "blur": ("uint8", lambda x, own: cv2.GaussianBlur(x, (3, 3), 0)),
    "sum": ("uint8", lambda x, own: cv2.add(x, x)),
    "weighted": ("uint8", lambda x, own: cv2.addWeighted(x, 0.5, x, 0.25, 3)),
    "apart": ("uint8", lambda x, own: cv2.absdiff(x, 2.5)),
    "delta": ("uint8", lambda x, own: cv2.filter2D(x, -1, own(BOX), x, delta=3)),
    "median": ("int16", lambda x, own: ndimage.median_filter(x, footprint=own(BOX > 0))),
    "top-hat": ("uint8", lambda x, own: ndimage.white_tophat(x, (3, 4))),
    "opened": ("bool", lambda x, own: ndimage.binary_opening(x)),
    "medfilt": ("float32", lambda x, own: signal.medfilt2d(x)),
    "gradient": ("uint8", lambda x, own: cv2.morphologyEx(x, cv2.MORPH_GRADIENT, None)),
    "cdist": ("float32", lambda x, own: distance.cdist(x, x, w=own(np.arange(20.0)))),
    "pdist": ("float32", lambda x, own: distance.pdist(x)),
    "pairs": ("float32", lambda x, own: distance.euclidean(x, own(np.ones(20, "f4")))),
}
EDITED = {
    "truncated": ("uint8", lambda x, own: ndimage.gaussian_filter(x, 1)),
    "signed": ("int16", lambda x, own: ndimage.uniform_filter(x, output=x)),
    "wide": ("float64", lambda x, own: ndimage.correlate(x, own(BOX * 9.1), output=np.int8)),
    "wrapped": ("uint16", lambda x, own: ndimage.laplace(x, mode=("wrap", "mirror"))),
    "masked": ("uint8", lambda x, own: cv2.subtract(x, 2.5, mask=x)),
    "dilated": ("uint8", lambda x, own: ndimage.binary_dilation(x, mask=own(RAMP > 99))),
    "copied": ("int32", lambda x, own: ndimage.gaussian_filter(x, 0)),
    "bool": ("bool", lambda x, own: ndimage.correlate(x, BOX)),
    "exact": ("uint32", lambda x, own: signal.convolve2d(x, np.ones((6, 6)))),
    "swapped": ("int64", lambda x, own: signal.correlate2d(own(BOX), x, "valid")),
    "batched": ("float32", lambda x, own: signal.fftconvolve(x, x, axes=1)),
    "product": ("float32", lambda x, own: signal.fftconvolve(x, [[2.0]])),
    "square": ("float64", lambda x, own: distance.squareform(distance.pdist(x))),
    "condensed": ("float64", lambda x, own: distance.squareform(distance.cdist(x, x))),
    "bits": ("bool", lambda x, own: distance.jensenshannon(x, own(RAMP), 2, keepdims=True)),
}
COMPLEX = {
    "both": ("complex64", lambda x, own: ndimage.correlate(x, own(BOX * (1 + 2j)))),
    "image": ("complex128", lambda x, own: ndimage.gaussian_filter(x, 1, output=x)),
    "filter": ("float32", lambda x, own: signal.correlate2d(x, BOX * 1j, "same")),
}
CASES = NATIVE | EDITED | COMPLEX


def check(rng, case, own, to_numpy):
    dtype, call = CASES[case]
    image = sample(rng, (12, 20), dtype)
    given = own(image.copy())
    result = call(given, own)
    assert (type(result), result.device) == (type(given), given.device)
    assert_same(to_numpy(result), call(image, np.asarray))


def forbid_copies_to_the_host(monkeypatch):
    original = arrays.to_numpy

    def only_weights(x):
        assert isinstance(x, np.ndarray) or np.prod(x.shape) <= BOX.size
        return original(x)

    monkeypatch.setattr(arrays, "to_numpy", only_weights)


@pytest.mark.parametrize("case", CASES)
def test_host_tensors_stay_tensors(rng, monkeypatch, torch, case):
    forbid_copies_to_the_host(monkeypatch)
    check(rng, case, torch.from_numpy, torch.Tensor.numpy)


@pytest.mark.parametrize("case", CASES)
def test_cuda_tensors_stay_on_the_gpu(rng, monkeypatch, cuda_torch, case):
    forbid_copies_to_the_host(monkeypatch)
    check(rng, case, lambda x: cuda_torch.from_numpy(x).cuda(), lambda x: x.cpu().numpy())


@pytest.mark.parametrize("case", CASES)
def test_cupy_arrays_stay_on_the_gpu(rng, monkeypatch, cupy, case):
    forbid_copies_to_the_host(monkeypatch)
    check(rng, case, cupy.asarray, cupy.asnumpy)


def test_a_host_image_follows_weights_to_the_gpu(rng, cupy):
    for dtype in "uint8", "float32", "complex64":
        image = sample(rng, (12, 20), dtype)
        result = ndimage.convolve(image, cupy.asarray(BOX))
        assert_same(result.get(), ndimage.convolve(image, BOX))


@pytest.mark.parametrize("case", NATIVE)
def test_own_arrays_stay_on_their_device(rng, monkeypatch, device, case):
    forbid_copies_to_the_host(monkeypatch)
    check(rng, case, lambda x: hl.asarray(x, device), hl.Array.to_numpy)


@pytest.mark.parametrize("case", EDITED)
def test_own_arrays_return_to_their_device_from_the_host(rng, device, case):
    check(rng, case, lambda x: hl.asarray(x, device), hl.Array.to_numpy)


def test_volumes_are_filtered_on_the_device(rng, device):
    image, weights = sample(rng, (5, 6, 20), "float32"), rng.normal(size=(2, 2, 3))
    result = ndimage.correlate(hl.asarray(image, device), weights)
    assert result.device.kind == device
    assert_same(result.to_numpy(), ndimage.correlate(image, weights))


def test_a_complex_result_cannot_be_an_own_array():
    with pytest.raises(NotImplementedError, match="complex"):
        ndimage.correlate(hl.asarray([1.0]), [1j])


class Foreign:
    """An array that has a namespace and speaks DLPack, as JAX's does."""

    def __init__(self, values, device="cpu"):
        self.values, self.device = np.asarray(values), device

    def __getattr__(self, name):
        if name not in ("shape", "ndim", "dtype", "__dlpack_device__", "__array__"):
            raise AttributeError(name)
        return getattr(self.values, name)

    def __dlpack__(self, **options):
        return self.values.__dlpack__(**options)

    def __array_namespace__(self):
        return types.SimpleNamespace(asarray=Foreign, from_dlpack=Foreign)


@pytest.mark.parametrize("case", [case for case in CASES if case != "image"])
@needs_numpy_s_dlpack_1
def test_arrays_with_a_namespace_keep_their_kind(rng, case):
    check(rng, case, Foreign, np.asarray)


def test_output_may_be_a_torch_dtype(torch):
    assert ndimage.sobel(torch.ones(3, 3), output=torch.int16).dtype == torch.int16


def test_gradients_and_masks_are_refused(torch):
    with pytest.raises(ValueError, match="gradients"):
        ndimage.correlate([1, 2], torch.ones(1, requires_grad=True))
    with pytest.raises(ValueError, match="masked"):
        ndimage.laplace(np.ma.masked_equal([1, 2], 2))


def test_the_drop_ins_load_on_demand_and_without_their_peers():
    script = """
        import sys, hotloop
        print([name for name in ("scipy", "cv2", "sklearn") if f"hotloop.{name}" in sys.modules])
        import hotloop.scipy.ndimage, hotloop.scipy.signal
        from hotloop.scipy.spatial import distance
        hotloop.scipy.ndimage.gaussian_filter([1, 2], 1)
        distance.squareform(distance.pdist([[1], [2]], distance.cosine))
        print([name for name in ("scipy", "cv2", "torch") if name in sys.modules])
    """
    assert python_output(script).split() == ["[]", "[]"]
