"""median_filter, percentile_filter, minimum_filter and maximum_filter."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

import hotloop as hl
from support import MODES
from support.devices import skip_on_pocl
from support.layouts import LAYOUTS
from support.rank_reference import ball, rank_reference
from support.structured import IMAGES, photograph

DTYPES = ["bool", "float16", "float32", "float64"]
DTYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
RING = ball(4) & ~np.pad(ball(2), 2)
# A percentile and a footprint for each method of each back end.
CASES = {
    "median 3": (50, np.ones((3, 3))),
    "median 5": (50, np.ones((5, 5))),
    "median 7": (50, np.ones((7, 7))),
    "median 9": (50, np.ones((9, 9))),
    "median 2 x 4": (50, np.ones((2, 4))),
    "median of a disk": (50, ball(2)),
    "quartile 5": (25, np.ones((5, 5))),
    "decile of a ring": (90, RING),
    "median 34 x 31": (50, np.ones((34, 31))),
    "median of a row": (50, np.ones((1, 41))),
    "median of a column": (50, np.ones((38, 1))),
    "minimum 3": (0, np.ones((3, 3))),
    "maximum 3": (100, np.ones((3, 3))),
    "maximum 4 x 15": (100, np.ones((4, 15))),
    "minimum 37 x 18": (0, np.ones((37, 18))),
    "minimum of a cross": (0, ball(1)),
    "maximum of a ring": (100, RING),
}
# PoCL compiles each network for seconds, and these have no code of their own besides.
LARGE_NETWORKS = ("median 7", "median 9")
each_case = pytest.mark.parametrize("case", CASES)


def sample(rng, shape, dtype):
    """It has ties, and both ends of the dtype's range."""
    if dtype == "bool":
        return rng.random(shape) < 0.5
    if "int" in dtype:
        special = np.array([np.iinfo(dtype).min, 0, 1, np.iinfo(dtype).max], dtype)
        values = rng.integers(special[0], special[-1], shape, dtype, True)
    else:
        tiny = np.finfo(dtype).smallest_subnormal
        special = np.array([-np.inf, -tiny, -0.0, 0, tiny, np.finfo(dtype).max, np.inf], dtype)
        values = rng.normal(size=shape).astype(dtype)
    return np.where(rng.random(shape) < 0.3, rng.choice(special, shape), values)


def check(device, image, percentile, size=None, **options):
    result = hl.percentile_filter(image, percentile, size, device=device, **options)
    assert_array_equal(result, rank_reference(image, percentile, size, **options), strict=True)


def case_on(device, case, dtype="float32"):
    is_common = case in ("median 3", "decile of a ring", "maximum 4 x 15", "maximum of a ring")
    skip_on_pocl(device, case in LARGE_NETWORKS or (dtype.endswith("64") and not is_common))
    return CASES[case]


@each_case
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_is_ranked_exactly(device, rng, case, dtype):
    percentile, footprint = case_on(device, case, dtype)
    check(device, sample(rng, (21, 45), dtype), percentile, footprint=footprint)


@each_case
@pytest.mark.parametrize("mode", MODES)
def test_every_border_and_origin_gives_scipy_s_bits(device, rng, case, mode):
    percentile, footprint = case_on(device, case)
    image = photograph(rng, (50, 70)).astype(np.float32) - 40
    corner = [-(footprint.shape[0] // 2), (footprint.shape[1] - 1) // 2]
    for origin in 0, corner:
        options = {"footprint": footprint, "mode": mode, "cval": 30.5, "origin": origin}
        result = hl.percentile_filter(image, percentile, device=device, **options)
        assert result.tobytes() == ndimage.percentile_filter(image, percentile, **options).tobytes()


@each_case
@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "float64"])
def test_an_image_of_many_tiles_has_no_seams(device, rng, case, dtype):
    percentile, footprint = case_on(device, case, dtype)
    image = (photograph(rng, (150, 1300)) * rng.uniform(0.9, 1, (150, 1300))).astype(dtype)
    result = hl.percentile_filter(image, percentile, footprint=footprint, device=device)
    # A sort of every footprint would take too long, so these are a band each way.
    reach = max(footprint.shape) // 2
    rows, columns = np.s_[62 - reach : 66 + reach], np.s_[:, 494 - reach : 530 + reach]
    for part, kept in (rows, np.s_[reach:-reach]), (columns, np.s_[:, reach:-reach]):
        expected = rank_reference(image[part], percentile, footprint=footprint)
        assert_array_equal(result[part][kept], expected[kept])
    if device != "cpu":
        assert_array_equal(
            result, hl.percentile_filter(image, percentile, footprint=footprint, device="cpu")
        )


@pytest.mark.parametrize("name", IMAGES)
@pytest.mark.parametrize("size", [11, 33])
def test_structured_images_have_exact_medians(device, rng, name, size):
    check(device, IMAGES[name](rng, (60, 80)).astype(np.float32), 50, size)


@each_case
@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (1, 50), (50, 1)])
def test_a_footprint_may_be_larger_than_the_image(device, rng, case, shape):
    percentile, footprint = case_on(device, case)
    for mode in MODES:
        check(
            device, sample(rng, shape, "int16"), percentile, footprint=footprint, mode=mode, cval=9
        )


@each_case
@pytest.mark.parametrize("nan_policy", ["propagate", "omit"])
@pytest.mark.parametrize(
    ("dtype", "nodata", "cval"),
    [
        ("float32", None, np.nan),
        ("float32", 0.0, 1),
        ("float16", -np.inf, -np.inf),
        ("float64", -9999, np.nan),
        ("uint8", 255, 3),
        ("uint8", 0, np.nan),
        ("int16", 1, 1),
        ("int32", -(2**31), 5),
    ],
)
def test_missing_pixels_spread_or_are_left_out(device, rng, case, nan_policy, dtype, nodata, cval):
    percentile, footprint = case_on(device, case, dtype)
    image = sample(rng, (45, 60), dtype)
    image[image == nodata] = 2
    holes = rng.random(image.shape) < 0.2 / footprint.size
    holes[:14, :20] = True
    markers = [it for it in (nodata, np.nan, -np.nan) if it is nodata or "float" in dtype]
    markers = [it for it in markers if it is not None] + [-0.0] * (nodata == 0)
    image[holes] = rng.choice(np.array(markers, dtype), holes.sum())
    options = {"footprint": footprint, "nan_policy": nan_policy, "nodata": nodata, "cval": cval}
    for mode in "mirror", "constant":
        check(device, image, percentile, mode=mode, **options)


def test_a_missing_output_is_a_quiet_nan(device):
    result = hl.median_filter(np.float32([[1, np.nan, 2]]), 3, device=device)
    with np.errstate(all="raise"):
        assert np.isnan(result + 1).all()


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32"])
@pytest.mark.parametrize("percentile", [0, 50, 100])
def test_integers_may_leave_out_a_border_of_nan(rng, dtype, percentile):
    options = {"mode": "constant", "cval": np.nan, "nan_policy": "omit"}
    check("cpu", sample(rng, (9, 12), dtype), percentile, 5, **options)


def test_masked_cells_are_left_out_on_request():
    image = np.ma.array([5, 99, 1, 3], mask=[0, 1, 0, 0])
    assert hl.maximum_filter(image, 3, nan_policy="omit").tolist() == [5, 5, 3, 3]
    with pytest.raises((TypeError, ValueError), match="mask"):
        hl.maximum_filter(image, 3)


@pytest.mark.parametrize("nan_policy", ["propagate", "omit"])
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize(
    ("percentile", "footprint"),
    [
        (50, np.ones((3, 3, 3))),
        (50, ball(1, 3)),
        (30, ball(2, 3)),
        (50, np.ones((4, 9, 7))),
        (50, np.ones((45, 2, 2))),
        (0, ball(3, 3)),
        (100, np.ones((5, 2, 20))),
    ],
)
def test_volumes(device, rng, percentile, footprint, dtype, nan_policy):
    skip_on_pocl(device, footprint.size == 27 and footprint.all() and nan_policy == "propagate")
    volume = sample(rng, (2, 13, 18, 40), dtype)
    for mode in "constant", "wrap":
        options = {"mode": mode, "cval": 3, "origin": (1, -1, 0), "axes": (1, 2, 3), "nodata": 77}
        check(device, volume, percentile, footprint=footprint, nan_policy=nan_policy, **options)


def test_a_large_volume_has_the_same_median_everywhere(accelerator, rng):
    skip_on_pocl(accelerator)
    for dtype in "float32", "float64":
        volume = rng.normal(size=(9, 40, 512)).astype(dtype)
        assert_array_equal(
            hl.median_filter(volume, 3, axes=(0, 1, 2), device=accelerator),
            ndimage.median_filter(volume, 3),
        )


@each_case
@pytest.mark.parametrize(
    ("shape", "axes"),
    [((20, 45, 3), (0, 1)), ((3, 20, 45), (2, 1)), ((20, 2, 7, 2), (0, 2)), ((70, 5), (0, 1))],
)
def test_any_axes_may_be_filtered(device, rng, case, shape, axes):
    percentile, footprint = case_on(device, case)
    for dtype in "uint8", "float32":
        check(device, sample(rng, shape, dtype), percentile, footprint=footprint, axes=axes)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "case", ["median 3", "decile of a ring", "maximum 4 x 15", "minimum of a cross"]
)
def test_the_layout_makes_no_difference(device, rng, layout, case):
    percentile, footprint = CASES[case]
    image = sample(rng, (130, 140), "float32")
    out = np.empty((140, 260), np.float32).T[::2]
    options = {"footprint": LAYOUTS[layout](footprint.astype(np.float32)), "device": device}
    assert hl.percentile_filter(LAYOUTS[layout](image), percentile, out=out, **options) is out
    assert_array_equal(out, rank_reference(image, percentile, footprint=footprint))


def test_the_output_may_be_the_image(device, rng):
    image = sample(rng, (100, 300), "uint16")
    resident = hl.asarray(image.copy(), device)
    hl.median_filter(resident, footprint=hl.asarray(np.ones((5, 5), bool), device), out=resident)
    assert_array_equal(resident.to_numpy(), ndimage.median_filter(image, 5))


@pytest.mark.parametrize("size", [*range(1, 36), 47, 48, 49, 127, 128, 129, 385, 1025, 9000])
def test_a_running_extreme_has_any_length(device, rng, size):
    walk = rng.normal(size=5000).cumsum().astype(np.float32)
    origin = -(size // 3)
    for image, axis in (walk, 0), (walk.reshape(1000, 5), 0), (walk.reshape(20, 250), 1):
        result = hl.maximum_filter(
            image, size, axes=axis, origin=origin, mode="wrap", device=device
        )
        expected = ndimage.maximum_filter1d(image, size, axis, origin=origin, mode="wrap")
        assert_array_equal(result, expected)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("size", [(101, 101), (150, 1100), (1030, 7)])
def test_a_large_box_s_minimum(device, rng, mode, size):
    image = rng.normal(size=(600, 700)).cumsum(0).cumsum(1).astype(np.float32)
    options = {"mode": mode, "cval": 100, "origin": (30, -2)}
    assert_array_equal(
        hl.minimum_filter(image, size, device=device, **options),
        ndimage.minimum_filter(image, size, **options),
    )


def test_the_extreme_of_a_box_may_have_any_size_and_axes(device, rng):
    image = sample(rng, (3, 4, 5, 6, 7), "int16")
    options = {"axes": range(5), "device": device}
    assert_array_equal(hl.minimum_filter(image, 3, **options), ndimage.minimum_filter(image, 3))
    assert (hl.maximum_filter(image, 2**31 - 1, **options) == image.max()).all()


def test_a_large_footprint_s_extreme_goes_in_pieces(device, rng):
    image, footprint = photograph(rng, (90, 300)).astype(np.uint8), rng.random((70, 61)) < 0.02
    footprint[:, 5] = True
    assert_array_equal(
        hl.minimum_filter(image, footprint=footprint, device=device),
        ndimage.minimum_filter(image, footprint=footprint),
    )


@pytest.mark.parametrize("dtype", ["uint8", "float32", "int64"])
def test_a_long_signal_s_median(device, rng, dtype):
    signal = (rng.normal(size=30_000).cumsum() + rng.normal(size=30_000)).astype(int).astype(dtype)
    for size in 3, 2001:
        skip_on_pocl(device, dtype == "int64")
        assert_array_equal(
            hl.median_filter(signal, size, device=device), ndimage.median_filter(signal, size)
        )


@pytest.mark.parametrize("size", [(61, 61), (255, 257), (256, 257)])
def test_a_large_box_of_bytes_has_the_median_of_floats(device, rng, size):
    image = photograph(rng, (70, 700)).astype(np.uint8)
    result = hl.median_filter(image, size, device=device)
    assert_array_equal(result, hl.median_filter(image.astype(np.float32), size, device="cpu"))
    padded = np.pad(image, [(n // 2, (n - 1) // 2) for n in size], "symmetric")
    for y, x in (0, 0), (33, 350), (69, 699):
        pixels = np.sort(padded[y : y + size[0], x : x + size[1]], axis=None)
        assert result[y, x] == pixels[pixels.size // 2]


@pytest.mark.parametrize("percentile", [-100, -30, 0.1, 10, 33.3, 75, 99.9, 100])
def test_percentiles_are_scipy_s(rng, percentile):
    image = rng.random((12, 13))
    assert_array_equal(
        hl.percentile_filter(image, percentile, (2, 5)),
        ndimage.percentile_filter(image, percentile, (2, 5)),
    )


@pytest.mark.parametrize(("cval", "held"), [(7.9, 7), (-0.5, 0), (300, 255), (-np.inf, 0)])
def test_an_integer_border_is_truncated_and_saturates(cval, held):
    result = hl.median_filter(np.uint8([100]), 3, mode="constant", cval=cval)
    assert result.tolist() == [held]


def test_zeros_of_both_signs_are_in_order(device):
    zeros = np.float32([[0.0, -0.0, 0.0, -0.0]])
    assert np.signbit(hl.minimum_filter(zeros, 5, device=device)).all()
    assert not np.signbit(hl.maximum_filter(zeros, 5, device=device)).any()


def test_an_empty_image_gives_an_empty_result(device):
    for function in hl.median_filter, hl.maximum_filter:
        assert function(np.ones((0, 5), np.int8), 3, device=device).shape == (0, 5)


def test_explain_gives_the_image_s_shape_and_dtype():
    plan = hl.explain(hl.median_filter, np.ones((4, 5), np.int16), 3, device="cpu")
    assert (plan.shape, plan.dtype, plan.method) == ((4, 5), "int16", "selection")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({}, TypeError, "give size or footprint$"),
        ({"size": 3, "footprint": np.ones((3, 3))}, TypeError, "not both"),
        ({"size": 0}, ValueError, "size must be from 1"),
        ({"size": 2.5}, TypeError, "size"),
        ({"size": (3, 3, 3)}, ValueError, "size has 3 values, for 2 axes"),
        ({"size": 3, "origin": 2}, ValueError, "origin is 2"),
        ({"size": 10**6}, ValueError, r"more than 2\^24 pixels"),
        ({"footprint": np.zeros((3, 3))}, ValueError, "only zeros"),
        ({"footprint": np.ones((0, 3))}, ValueError, "footprint is empty"),
        ({"footprint": [1, 1, 1]}, ValueError, "for 2 filtered axes"),
        ({"size": 3, "axes": (0, 0)}, ValueError, "twice"),
        ({"size": 3, "nodata": -1}, ValueError, "cannot hold"),
        ({"size": 3, "mode": "constant", "cval": np.nan}, ValueError, "give nodata"),
        ({"size": 3, "out": np.empty((4, 5))}, TypeError, "out"),
    ],
)
def test_bad_settings_are_refused_by_name(options, error, message):
    with pytest.raises(error, match=f"^median_filter: .*{message}"):
        hl.median_filter(np.ones((4, 5), np.uint8), **options)


def test_other_limits_are_named():
    with pytest.raises(ValueError, match="percentile must be from -100 to 100"):
        hl.percentile_filter([1], np.nan, 3)
    with pytest.raises(ValueError, match="axes is required"):
        hl.median_filter(np.ones((4, 4, 3)), 3)
    with pytest.raises(ValueError, match="extends along 4 axes"):
        hl.median_filter(np.ones((2, 2, 2, 2)), footprint=np.ones((2, 2, 2, 2)))
