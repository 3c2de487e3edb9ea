"""nan_policy and nodata."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hotloop as hl
from support.structured import IMAGES, WEIGHTS, assert_contract, assert_omitted, disk


def with_holes(rng, shape, dtype=np.float32):
    """Bad pixels, and one gap that is wider than the filters."""
    image = rng.uniform(1, 2, shape).astype(dtype)
    image[rng.random(shape) < 0.001] = np.nan
    image[20:95, 30:110] = np.nan
    return image


@pytest.mark.parametrize(("taps", "method"), [(5, "direct"), (9, "separable"), (63, "auto")])
@pytest.mark.parametrize(
    ("boundary", "fill", "mode"),
    [
        ("fill", 3.0, "constant"),
        ("fill", np.nan, "constant"),
        ("extend", 0, "nearest"),
        ("wrap", 0, "wrap"),
    ],
)
def test_omitting_agrees_with_astropy(device, rng, boundary, fill, mode, taps, method):
    convolve = pytest.importorskip("astropy.convolution").convolve
    image = with_holes(rng, (130, 170))
    weights = rng.random((taps, taps)) if taps != 9 else np.outer(rng.random(9), rng.random(9))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of the gap that stays
        expected = convolve(image.astype(float), weights, boundary, fill, normalize_kernel=False)
    result = hl.convolve(
        image, weights, mode=mode, cval=fill, method=method, nan_policy="omit", device=device
    )
    assert np.isnan(result).sum() >= (76 - taps) * (81 - taps)
    assert_allclose(result, expected, rtol=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_gaussian_omits_as_astropy_does(device, rng, dtype):
    convolution = pytest.importorskip("astropy.convolution")
    image = with_holes(rng, (130, 170), dtype)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        kernel = convolution.Gaussian2DKernel(3)
        expected = convolution.convolve(image.astype(float), kernel, "extend")
    result = hl.gaussian_filter(image, 3, mode="nearest", nan_policy="omit", device=device)
    assert_allclose(result, expected, rtol=1e-5 if dtype == np.float32 else 1e-12)


@pytest.mark.parametrize("extent", ["same", "valid", "full"])
@pytest.mark.parametrize("kind", ["gaussian", "disk"])
def test_omitting_is_accurate_deep_in_a_gap(device, rng, kind, extent):
    image, weights = with_holes(rng, (160, 200)), WEIGHTS[kind](rng, (41, 41))
    taken = hl.asarray(weights, device) if extent == "full" else weights
    result = hl.correlate(image, taken, extent=extent, nan_policy="omit", device=device)
    assert_omitted(result, image, weights, extent=extent)


@pytest.mark.parametrize("sigma", [1.5, 12])
def test_a_flat_volume_with_holes_stays_flat(device, rng, sigma):
    volume = np.where(rng.random((20, 30, 40)) < 0.3, np.nan, 0.7).astype(np.float32)
    result = hl.gaussian_filter(volume, sigma, axes=(0, 1, 2), nan_policy="omit", device=device)
    assert_array_equal(result, np.float32(0.7))


@pytest.mark.parametrize("share", [1e-4, 0.02, 0.6])
@pytest.mark.parametrize("taps", [(13, 13), (45, 45), (1, 200), (200, 1)], ids=str)
def test_nan_reaches_only_the_outputs_that_weigh_it(device, rng, taps, share):
    image = IMAGES["stars"](rng, (260, 300)).astype(np.float32)
    image[rng.random(image.shape) < share] = np.nan
    weights = rng.random(taps) * (rng.random(taps) < 0.3)
    assert_contract(hl.correlate(image, weights, method="fft", device=device), image, weights)


@pytest.mark.parametrize("policy", ["propagate", "omit"])
@pytest.mark.parametrize(
    ("dtype", "nodata"),
    [("float32", -9999.9), ("int16", -32768), ("uint8", 0), ("int32", -(2**31))],
)
def test_no_data_is_treated_as_nan_and_marks_the_result(device, rng, dtype, nodata, policy):
    holes = np.isnan(with_holes(rng, (120, 150)))
    values = rng.integers(1, 200, holes.shape)
    image = np.where(holes, nodata, values).astype(dtype)
    options = {"nan_policy": policy, "device": device}
    plain = np.where(holes, np.nan, values).astype(np.result_type(dtype, np.float32))
    expected = hl.gaussian_filter(plain, 2, **options)
    assert 0 < np.isnan(expected).mean() < 0.7
    expected = np.where(
        np.isnan(expected), nodata, expected if dtype == "float32" else np.rint(expected)
    )
    result = hl.gaussian_filter(image, 2, nodata=nodata, dtype=dtype, **options)
    assert_array_equal(result, expected.astype(dtype))


def test_a_border_of_no_data_is_missing(device):
    image, options = np.float32([2, 4, 9]), {"mode": "constant", "cval": -1, "nodata": -1}
    assert hl.correlate(image, [1, 1], device=device, **options).tolist() == [-1, 6, 13]
    assert hl.correlate(image, [1, 1], nan_policy="omit", device=device, **options).tolist() == [
        4,
        6,
        13,
    ]


def test_no_data_that_the_image_cannot_hold_matches_no_pixel():
    assert hl.correlate(np.uint8([0, 255, 7]), [1], nodata=-9999).tolist() == [0, 255, 7]


def test_whole_sums_away_from_holes_stay_whole(device, rng):
    image = rng.integers(0, 256, (200, 200)).astype(np.float32)
    image[5, 5] = np.nan
    omitted = hl.correlate(image, disk(10), nan_policy="omit", device=device)
    assert_array_equal(omitted[20:], hl.correlate(image, disk(10), method="direct")[20:])


@pytest.mark.parametrize("dtype", ["float32", "int16", "int64"])
def test_masked_cells_are_missing_only_when_omitted(dtype):
    image = np.ma.masked_equal(np.array([1, -999, 3, 5], dtype), -999)
    for given in (image, list(image)):
        assert hl.correlate(given, [1, 1], nan_policy="omit").tolist() == [2, 2, 6, 8]
        with pytest.raises(ValueError, match="masked"):
            hl.correlate(given, [1, 1])
    result = hl.gaussian_filter(image, 1, nan_policy="omit")
    assert result.dtype == hl.gaussian_filter(image.data, 1).dtype
    assert 1 < result.min() < result.max() < 5
    assert image.data[1] == -999


def test_the_result_may_replace_the_image(device, rng):
    image, weights = with_holes(rng, (120, 150)), rng.random((5, 5))
    expected = hl.correlate(image, weights, nan_policy="omit", device=device)
    hl.correlate(image, weights, nan_policy="omit", out=image, device=device)
    assert_array_equal(image, expected)


def test_host_images_larger_than_the_device_omit_alike(accelerator, rng, monkeypatch):
    image, weights = with_holes(rng, (300, 400)), WEIGHTS["moffat"](rng, (9, 9))
    monkeypatch.setenv("HOTLOOP_DEVICE_MEMORY", "400K")
    assert_omitted(
        hl.correlate(image, weights, nan_policy="omit", device=accelerator), image, weights
    )


@pytest.mark.parametrize(
    ("weights", "options", "error", "message"),
    [
        ([-1, 0, 1], {"nan_policy": "omit"}, ValueError, "not about 0"),
        ([0.1, 0.2, -0.3], {"nan_policy": "omit"}, ValueError, "not about 0"),
        ([1, np.inf], {"nan_policy": "omit"}, ValueError, "finite"),
        ([1], {"nan_policy": "raise"}, ValueError, "use one of propagate, omit"),
        ([1], {"nodata": "none"}, TypeError, "nodata must be a real number"),
        ([1], {"nodata": -9999, "dtype": "uint8"}, ValueError, "uint8 cannot hold"),
        ([1], {"nodata": 1e300}, ValueError, "float32 cannot hold"),
    ],
)
def test_bad_settings_are_refused(weights, options, error, message):
    with pytest.raises(error, match=message):
        hl.correlate(np.ones(9, np.float32), weights, **options)


@pytest.mark.parametrize("policy", ["propagate", "omit"])
def test_dask_treats_missing_values_alike(rng, policy):
    da = pytest.importorskip("dask.array")
    import hotloop.dask as hd

    image = np.nan_to_num(with_holes(rng, (130, 170)), nan=-9999)
    chunked, options = da.from_array(image, chunks=50), {"nan_policy": policy, "nodata": -9999}
    for name, setting in ("gaussian_filter", 3), ("convolve", rng.random((21, 21))):
        expected = getattr(hl, name)(image, setting, method="fft", **options)
        result = getattr(hd, name)(chunked, setting, method="fft", **options)
        assert_allclose(result.compute(), expected, rtol=2e-4)
    if policy == "omit":
        masked = hd.gaussian_filter(da.ma.masked_equal(chunked, -9999), 3, **options)
        assert_allclose(masked.compute(), hl.gaussian_filter(image, 3, **options), rtol=2e-4)


@pytest.mark.parametrize("place", ["cpu", "cuda"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"nan_policy": "omit"},
        {"nan_policy": "omit", "mode": "constant", "cval": np.nan},
        {"nan_policy": "omit", "mode": "constant", "cval": 2.0, "extent": "full", "nodata": -9.0},
        {"nodata": -9.0, "mode": "constant", "cval": -9.0},
    ],
    ids=str,
)
def test_pytorch_has_gradients_round_missing_values(torch, request, rng, options, place):
    import hotloop.torch as ht

    if place == "cuda":
        request.getfixturevalue("cuda_torch")
    holes = torch.zeros(8, 9, dtype=torch.bool, device=place)
    holes[1, 6] = holes[4:8, 0:4] = True
    hole = options.get("nodata", np.nan)
    image, weights = (
        torch.tensor(rng.uniform(1, 2, shape), device=place, requires_grad=True)
        for shape in (holes.shape, (3, 2))
    )

    def valid_outputs(image, weights):
        result = ht.convolve(image.masked_fill(holes, hole), weights, **options)
        is_missing = result.isnan() | (result == hole)
        assert 0 < is_missing.sum() < result.numel()
        return result[~is_missing]

    with torch.no_grad():
        given = image.masked_fill(holes, hole), weights
        assert_array_equal(*(it.convolve(*given, **options).cpu() for it in (ht, hl)))
    assert torch.autograd.gradcheck(valid_outputs, (image, weights))


def test_a_border_that_no_output_reads_does_not_widen_the_range(device, rng):
    image = np.where(rng.random((60, 70)) < 0.3, np.nan, 0.7).astype(np.float32)
    weights = rng.random((9, 9))
    options = {"mode": "constant", "extent": "valid", "nan_policy": "omit", "device": device}
    result = hl.correlate(image, weights / weights.sum(), **options)
    assert (result == np.float32(0.7)).all()
