"""Host arrays go through a device in bands, within HOTLOOP_DEVICE_MEMORY."""

import concurrent.futures
import functools
import gc
import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage
from scipy.spatial import distance

import hotloop as hl
from support import MODES, assert_filtered, assert_within, python_output
from support.distance_reference import (
    assert_distances,
    assert_in_bounds,
    default_parameters,
    reference,
)
from support.distances import is_slow, random_parameters, random_rows
from test_knn import assert_exact, assert_neighbours, whole_numbers
from test_layouts import LAYOUTS

VARIABLE = "HOTLOOP_DEVICE_MEMORY"
# OpenCL compiles a program for each size of filter, so most tests share this one.
WEIGHTS = np.random.default_rng(0).normal(size=(4, 5))


@pytest.fixture(scope="module", autouse=True)
def _no_arrays_left_over():
    gc.collect()  # other tests' dead arrays would count against the limit


@pytest.fixture
def limit(monkeypatch):
    return functools.partial(monkeypatch.setenv, VARIABLE)


@pytest.fixture
def small(accelerator, limit):
    """A device with 64 KiB."""
    limit("64K")
    return accelerator


def pixels(rng, *shape):
    """All near 1 in magnitude, so that every footprint has about the same error bound."""
    return (rng.uniform(0.9, 1, shape) * rng.choice([-1, 1], shape)).astype(np.float32)


def assert_like_scipy(result, function, image, weights, **options):
    """For `pixels`, and filters that the extended-precision reference is too slow for."""
    expected = function(image.astype(np.float64), weights, **options)
    gain = 1 if function is ndimage.gaussian_filter else np.abs(weights).sum()
    assert result.dtype == np.float32
    assert_within(result, expected, 1e-5 * gain * 0.9)


def assert_usable(device):
    x = np.arange(100_000, dtype=np.float32)
    assert_array_equal(hl.add(x, x, device=device), 2 * x)


def array_of(count, device):
    """Of `count` bytes."""
    return hl.asarray(np.broadcast_to(np.uint8(1), count), device)


def out_of_memory():
    return pytest.raises(MemoryError, match=VARIABLE)


# The limit


@pytest.mark.parametrize(
    "text", ["1048576", "1024K", "1024kb", "1024KiB", "1M", "1m", "1MB", "1mib", "0.0009765625G"]
)
def test_units_are_powers_of_1024_in_any_case(accelerator, limit, text):
    limit(text)
    assert array_of(1_040_000, accelerator).size == 1_040_000
    with out_of_memory():
        array_of(2**20 + 1, accelerator)


@pytest.mark.parametrize("text", ["lots", "-1", "M", "1T", "1MM", "1Mi B", "50%", "nan", "infG"])
def test_a_limit_that_is_no_size_is_named(accelerator, limit, text):
    limit(text)
    with pytest.raises(ValueError, match=VARIABLE):
        assert_usable(accelerator)
    limit("1GiB")
    assert_usable(accelerator)


def test_the_cpu_ignores_the_limit(limit):
    limit("1K")
    row = np.ones(2**18, np.float32)
    assert hl.paired_distances(hl.asarray(row, "cpu"), -row).to_numpy() == 1024


def test_live_arrays_share_the_limit_until_they_are_freed(accelerator, limit):
    limit("1M")
    held = array_of(600_000, accelerator)
    with out_of_memory():
        array_of(600_000, accelerator)
    with out_of_memory():
        hl.correlate(held, [1], dtype=np.uint8)
    assert_usable(accelerator)
    del held
    for _ in range(5):
        assert array_of(600_000, accelerator).to_numpy().all()


def test_live_arrays_leave_less_room_for_a_call(accelerator, limit):
    limit("4M")
    row = np.ones(2**16, np.float32)
    held = array_of(4 * 2**20 - row.nbytes, accelerator)
    with out_of_memory():
        hl.paired_distances(row, -row, device=accelerator)
    del held
    assert hl.paired_distances(row, -row, device=accelerator) == 512


def test_the_limit_is_read_at_every_call(accelerator, limit):
    held = array_of(600_000, accelerator)
    limit("64K")
    with out_of_memory():
        assert_usable(accelerator)
    limit("1M")
    assert_usable(accelerator)
    assert held.to_numpy().all()


@pytest.mark.parametrize(
    "call",
    [
        lambda x, **where: hl.paired_distances(x, x[::-1], **where),
        lambda x, **where: hl.cdist(x, x, **where),
        hl.pdist,
        lambda x, **where: hl.knn(x, x, 1, **where),
        lambda x, **where: hl.correlate(x.reshape(512, -1), x.reshape(512, -1), **where),
    ],
    ids=["paired", "cdist", "pdist", "knn", "filter"],
)
def test_a_row_or_filter_past_the_limit_is_a_memory_error(small, rng, call):
    with out_of_memory():
        call(pixels(rng, 2, 2**17), device=small)
    assert_usable(small)


def test_a_result_larger_than_the_card_is_a_memory_error(cuda):
    x = hl.asarray(np.ones((2**20, 1), np.float32), cuda)
    with pytest.raises(MemoryError):
        hl.cdist(x, x)  # 4 TiB
    assert (hl.add(x, x).to_numpy() == 2).all()
    assert_usable(cuda)


# Filters


@pytest.mark.parametrize("extent", ["same", "valid", "full"])
@pytest.mark.parametrize("mode", MODES)
def test_borders_and_extents_are_right_at_seams(small, rng, mode, extent):
    image, options = pixels(rng, 211, 307), {"mode": mode, "cval": 1.5, "extent": extent}
    assert_filtered(
        hl.correlate(image, WEIGHTS, device=small, **options), image, WEIGHTS, **options
    )


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", ["correlate", "convolve"])
def test_origins_of_an_even_filter_are_right_at_seams(small, rng, name, mode):
    image = pixels(rng, 211, 307)
    for origin in [(-2, 2), (1, -2), 0]:
        options = {"mode": mode, "cval": 0.5, "origin": origin}
        result = getattr(hl, name)(image, WEIGHTS, device=small, **options)
        assert_like_scipy(result, getattr(ndimage, name), image, WEIGHTS, **options)


@pytest.mark.parametrize("mode", ["reflect", "constant", "wrap"])
@pytest.mark.parametrize("method", ["auto", "direct", "separable", "fft"])
def test_every_method_is_right_at_seams(accelerator, limit, rng, method, mode):
    limit("1M")
    image, weights = pixels(rng, 801, 907), np.outer(rng.normal(size=12), rng.normal(size=15))
    options = {"mode": mode, "cval": 0.5}
    result = hl.convolve(image, weights, method=method, device=accelerator, **options)
    assert_like_scipy(result, ndimage.convolve, image, weights, **options)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("rows", [30, 150], ids=["and the image", "only"])
def test_a_filter_may_be_taller_than_a_band(accelerator, limit, rng, rows, mode):
    limit("128K")  # 32 whole rows
    image, weights = pixels(rng, rows, 1000), rng.normal(size=(75, 1))
    result = hl.correlate(image, weights, mode=mode, cval=1.5, method="direct", device=accelerator)
    assert_filtered(result, image, weights, mode=mode, cval=1.5)


@pytest.mark.parametrize("mode", ["mirror", "wrap"])
@pytest.mark.parametrize(
    "shape",
    [(1, 70_001), (3, 40_001), (70_001, 1), (40_001, 3), (300, 13, 17), (2, 2, 150, 170)],
    ids=str,
)
def test_wide_tall_and_batched_images_are_right(small, rng, shape, mode):
    image = pixels(rng, *shape)
    result = hl.correlate(image, WEIGHTS, mode=mode, axes=(-2, -1), device=small)
    assert_filtered(result, image, WEIGHTS, mode=mode)


@pytest.mark.parametrize("mode", MODES)
def test_a_long_signal_is_right(small, rng, mode):
    signal, options = pixels(rng, 100_003), {"mode": mode, "cval": 0.5, "origin": -1}
    result = hl.convolve(signal, WEIGHTS[0, :4], device=small, **options)
    assert_like_scipy(result, ndimage.convolve1d, signal, WEIGHTS[0, :4], **options)


@pytest.mark.parametrize(
    ("shape", "axes"), [((150, 170, 3), (0, 1)), ((9, 8, 2000), (0, 1)), ((170, 3, 150), (2, 0))]
)
def test_channels_are_filtered_apart(small, rng, shape, axes):
    image = pixels(rng, *shape)
    result = hl.correlate(image, WEIGHTS, axes=axes, device=small)
    assert_filtered(*(np.moveaxis(it, axes, (-2, -1)) for it in (result, image)), WEIGHTS)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("shape", "axes", "sigma"),
    [
        ((500, 600), (0, 1), 1),
        ((300, 310, 3), (0, 1), (0, 1)),
        ((60, 70, 80), (0, 1, 2), 1),
        ((10, 180, 190), (2, 0, 1), (1, 1, 0.5)),
    ],
    ids=str,
)
def test_gaussians_are_right_at_seams(accelerator, limit, rng, shape, axes, sigma, mode):
    limit("256K")
    image, options = pixels(rng, *shape), {"axes": axes, "mode": mode, "cval": 0.5}
    result = hl.gaussian_filter(image, sigma, device=accelerator, **options)
    assert_like_scipy(result, ndimage.gaussian_filter, image, sigma, **options)


def test_integer_outputs_round_and_saturate_in_every_band(small, rng):
    image, weights = rng.integers(0, 256, (300, 310, 3), np.uint8), np.round(WEIGHTS * 2) / 2
    sums = ndimage.correlate(image.astype(np.float64), weights[..., None])
    result = hl.correlate(image, weights, axes=(0, 1), method="direct", dtype="u1", device=small)
    assert_array_equal(result, np.clip(np.rint(sums), 0, 255).astype(np.uint8), strict=True)


def test_a_volume_of_bytes_is_rounded_only_once(small, rng):
    volume = rng.integers(0, 256, (60, 70, 80), np.uint8)
    result = hl.gaussian_filter(volume, 0.5, axes=(0, 1, 2), dtype=np.uint8, device=small)
    assert_within(result, ndimage.gaussian_filter(volume.astype(np.float64), 0.5), 0.5 + 255e-5)


@pytest.mark.parametrize("method", ["auto", "fft"])
def test_nan_at_a_seam_reaches_only_its_footprint(accelerator, limit, rng, method):
    limit("1M")
    image, weights = pixels(rng, 801, 907), rng.normal(size=(12, 15))
    np.fill_diagonal(image, np.nan)  # which crosses every seam
    result = hl.correlate(image, weights, mode="wrap", method=method, device=accelerator)
    assert_like_scipy(result, ndimage.correlate, image, weights, mode="wrap")


# Arithmetic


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
def test_sums_broadcast_across_bands(small, rng, shapes):
    a, b = pixels(rng, *shapes[0]), np.asarray(pixels(rng, *shapes[1]))
    assert_array_equal(hl.add(a, b, device=small), a + b, strict=True)


def test_sums_promote_and_saturate_in_every_band(small, rng):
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


# Distances


@pytest.mark.parametrize(
    "shapes",
    [
        ((5003, 20), (5003, 20)),
        ((20,), (5003, 20)),
        ((151, 1, 8), (149, 8)),
        ((2, 3001, 8), (3001, 8)),
    ],
    ids=str,
)
def test_paired_rows_broadcast_across_bands(small, rng, shapes):
    x, y = (pixels(rng, *shape) for shape in shapes)
    assert_distances(hl.paired_distances(x, y, "canberra", device=small), x, y, "canberra")


@pytest.mark.parametrize("shape", [(301, 307, 100), (3, 20_001, 5), (20_001, 1, 5)], ids=str)
def test_cdist_takes_x_and_y_past_the_limit(small, rng, shape):
    x, y = (whole_numbers(rng, rows, shape[2]) for rows in shape[:2])
    result = hl.cdist(x, y, "cityblock", device=small)
    assert_array_equal(result, distance.cdist(x, y, "cityblock"))


@pytest.mark.parametrize("shape", [(401, 100), (1501, 3), (40, 1000)], ids=str)
def test_pdist_is_in_scipy_s_order_across_blocks(small, rng, shape):
    x = whole_numbers(rng, *shape)
    assert_array_equal(hl.pdist(x, "cityblock", device=small), distance.pdist(x, "cityblock"))


def assert_every_call(x, y, metric, device, **given):
    """Without `given`, V and VI come from all of a call's rows, or for knn from the data."""
    is_default = metric in ("seuclidean", "mahalanobis") and not given
    of_both, of_y = (
        default_parameters(metric, *it) if is_default else given for it in [(x, y), (y,)]
    )
    matrix = reference(x[:, None], y, metric, **of_both)
    assert_in_bounds(hl.cdist(x, y, metric, device=device, **given), matrix, metric, **of_both)
    searched = reference(x[:, None], y, metric, **of_y) if is_default else matrix
    assert_neighbours(hl.knn(x, y, 5, metric, device=device, **given), searched, metric, **of_y)
    paired = hl.paired_distances(x[:, None], y, metric, device=device, **given)
    assert_in_bounds(paired, matrix, metric, **of_both)
    first, second = (it[::101] for it in np.triu_indices(len(y), 1))
    condensed = hl.pdist(y, metric, device=device, **given)
    assert_distances(condensed[::101], y[first], y[second], metric, **of_y)


@pytest.mark.parametrize("metric", ["correlation", "jaccard", "jensenshannon", "mahalanobis"])
def test_prepared_rows_fit_the_limit_too(small, rng, metric):
    if is_slow(small) and metric != "correlation":
        pytest.skip("too many programs for OpenCL on a CPU")
    x, y = (random_rows(rng, (rows, 16), metric, np.float32) for rows in (37, 2001))
    given = random_parameters(rng, 16, metric, weighted=metric == "correlation")
    assert_every_call(x, y, metric, small, **given)


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_default_parameters_come_from_all_rows(small, rng, metric):
    x, y = pixels(rng, 37, 16) * 3, pixels(rng, 2001, 16)
    y += np.linspace(0, 2, len(y), dtype=np.float32)[:, None]  # no block is like the whole
    assert_every_call(x, y, metric, small)


def test_extreme_values_in_the_last_block_are_right(small, rng):
    x, y = pixels(rng, 37, 16), pixels(rng, 2001, 16)
    x[-2:] *= np.float32([[1e-30], [3e38]])
    y[-2:] *= np.float32([[1e-30], [3e38]])
    assert_every_call(x, y, "canberra", small)


@pytest.mark.parametrize(
    ("queries", "rows", "k"),
    [(1, 9001, 7), (9, 3001, 100), (3, 3001, 1100), (3001, 40, 7), (500, 500, 7)],
)
def test_ties_across_blocks_go_to_the_lowest_index(small, rng, queries, rows, k):
    """No block has as many as 500 of these rows."""
    assert_exact(whole_numbers(rng, queries), whole_numbers(rng, rows), k, small)


def test_k_may_be_every_row_and_nan_comes_last(small, rng):
    data = whole_numbers(rng, 1001)
    data[::97, 0], data[5::89, 1] = np.nan, np.inf
    assert_exact(whole_numbers(rng, 3), data, len(data), small)


# Layouts. Each job is exact on whole numbers, and takes two arrays of one shape.

WHOLE = np.round(WEIGHTS * 4)
JOBS = {
    "correlate": (
        lambda a, _, **options: hl.correlate(a, WHOLE, mode="wrap", method="direct", **options),
        lambda a, _: ndimage.correlate(a, WHOLE, mode="wrap"),
    ),
    "add": (hl.add, np.add),
    "paired": (
        functools.partial(hl.paired_distances, metric="cityblock"),
        lambda a, b: np.abs(a - b).sum(-1),
    ),
    "cdist": (
        functools.partial(hl.cdist, metric="cityblock"),
        functools.partial(distance.cdist, metric="cityblock"),
    ),
    "pdist": (
        lambda a, _, **options: hl.pdist(a, "cityblock", **options),
        lambda a, _: distance.pdist(a, "cityblock"),
    ),
}
each_job = pytest.mark.parametrize(("call", "exact"), JOBS.values(), ids=JOBS)


@pytest.fixture
def pair(rng):
    return rng.integers(0, 100, (2, 301, 150)).astype(np.float32)


@each_job
def test_inputs_may_have_any_layout(small, pair, call, exact):
    expected = exact(*pair)
    for name, layout in LAYOUTS.items():
        assert_array_equal(call(*map(layout, pair), device=small), expected, name)
    a, b = np.broadcast_arrays(pair[0, :1], pair[1, :, :1])
    assert_array_equal(call(a, b, device=small), exact(a, b))


def test_knn_takes_any_layout(small, pair):
    for layout in LAYOUTS.values():
        result = hl.knn(*map(layout, pair), 7, "cityblock", device=small)
        assert_neighbours(result, distance.cdist(*pair, "cityblock"), "cityblock")


@each_job
def test_a_strided_out_is_filled_and_its_surroundings_are_not(small, pair, call, exact):
    expected = exact(*pair)
    for window, order in itertools.product([np.s_[2:-2], np.s_[-3:1:-1], np.s_[2:-2:2]], "CF"):
        shape = [length * abs(window.step or 1) + 4 for length in expected.shape]
        guarded = np.full(shape, 0.5, np.float32, order)
        out = guarded[(window,) * expected.ndim]
        call(*pair, out=out, device=small)
        assert_array_equal(out, expected)
        assert (guarded == 0.5).sum() == guarded.size - out.size


@each_job
@pytest.mark.parametrize("shift", [0, 1, 20_000, -20_000])
def test_out_may_overlap_an_input(small, pair, call, exact, shift):
    expected, memory = exact(*pair), np.zeros(200_000, np.float32)
    inputs = memory[20_000:][: pair.size].reshape(pair.shape)
    inputs[...] = pair
    out = memory[20_000 + shift :][: expected.size].reshape(expected.shape)
    call(*inputs, out=out, device=small)
    assert_array_equal(out, expected)


@each_job
def test_files_may_be_mapped_in_and_out(small, pair, call, exact, tmp_path):
    expected = exact(*pair)
    pair.tofile(tmp_path / "in")
    inputs = np.memmap(tmp_path / "in", np.float32, "r", shape=pair.shape)
    out = np.memmap(tmp_path / "out", np.float32, "w+", shape=expected.shape)
    call(*inputs, out=out, device=small)
    out.flush()
    assert_array_equal(np.fromfile(tmp_path / "out", np.float32), expected.ravel())


@each_job
def test_a_resident_input_may_fill_most_of_the_limit(accelerator, limit, pair, call, exact):
    limit(str(pair[0].nbytes + 2**16))
    expected = exact(*pair)
    out = np.empty(expected.shape, np.float32)
    call(hl.asarray(pair[0], accelerator), pair[1], out=out)
    assert_array_equal(out, expected)


def test_host_tensors_go_through_in_bands(small, torch, pair):
    a, b = torch.from_numpy(pair)
    assert torch.equal(hl.add(a, b, device=small), a + b)


# The process


def inexact_jobs(x, device):
    return [
        hl.correlate(x, x[:12, :15], method="fft", device=device),
        hl.gaussian_filter(x, 1, device=device),
        hl.cdist(x[:300], x[:90], "seuclidean", device=device),
        *hl.knn(x[:9], x, 5, "canberra", device=device),
    ]


def test_the_bits_are_the_same_each_time_and_for_any_thread_count(accelerator, limit, rng):
    limit("1M")
    x = pixels(rng, 801, 907)
    expected = inexact_jobs(x, accelerator)
    try:
        for count in (0, 1, 5):
            hl.set_num_threads(count)
            for result, wanted in zip(inexact_jobs(x, accelerator), expected, strict=True):
                assert_array_equal(result, wanted)
    finally:
        hl.set_num_threads(0)


def test_many_threads_at_once_get_the_bits_that_each_gets_alone(accelerator, limit, rng):
    limit("1M")
    inputs = pixels(rng, 4, 801, 907)
    with concurrent.futures.ThreadPoolExecutor(len(inputs)) as pool:
        together = list(pool.map(lambda x: inexact_jobs(x, accelerator), inputs))
    for x, results in zip(inputs, together, strict=True):
        for result, wanted in zip(results, inexact_jobs(x, accelerator), strict=True):
            assert_array_equal(result, wanted)


def test_ctrl_c_stops_a_call_part_way_and_the_next_one_works(accelerator):
    script = f"""
        import os, signal, threading, time, numpy as np, hotloop as hl
        x, out = np.ones((4096, 2048), np.float32), np.zeros((4096, 4096), np.float32)

        def interrupt():
            while not out.any():
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGINT)

        threading.Thread(target=interrupt, daemon=True).start()
        try:
            hl.cdist(x, -x, "cityblock", out=out, device="{accelerator}")
        except KeyboardInterrupt:
            written = np.count_nonzero(out)
            good = hl.cdist(x[:99], -x[:99], "cityblock", device="{accelerator}")
            print(written < out.size, (good == 4096).all(), np.count_nonzero(out) == written)
            print(hl.asarray(x[:30], "{accelerator}").shape)  # nearly the whole limit
    """
    assert python_output(script, env={VARIABLE: "256K"}) == "True True True\n(30, 2048)\n"


def test_an_error_after_reading_every_row_leaves_the_whole_limit(small, rng):
    x = pixels(rng, 5003, 16)
    x[:, 3] = 1
    with pytest.raises(ValueError, match=r"\bVI\b"):
        hl.cdist(x, x[:9], "mahalanobis", device=small)
    assert array_of(60_000, small).size == 60_000
    assert_usable(small)


# With no limit, arrays of about 100 MB still take several bands.


@pytest.fixture
def large(rng):
    return rng.integers(0, 100, (5003, 5120), np.uint8).astype(np.float32)


@pytest.mark.parametrize("method", ["direct", "fft"])
def test_a_large_image_is_filtered(accelerator, large, method):
    weights = np.zeros((4, 5))
    weights[0, 0], weights[-1, -1] = 1, 2
    result = hl.correlate(large, weights, mode="wrap", method=method, device=accelerator)
    expected = np.roll(large, (2, 2), (0, 1)) + 2 * np.roll(large, (-1, -2), (0, 1))
    assert_within(result, expected, 0 if method == "direct" else 1e-5 * 3 * 99)


def test_large_arrays_are_added_in_place(accelerator, large):
    expected = large + large[::-1]
    hl.add(large, large[::-1], out=large, device=accelerator)
    assert np.array_equal(large, expected)


def test_large_inputs_give_their_distances(accelerator, large):
    rows = large.reshape(-1, 64)
    result = hl.paired_distances(rows[1:], rows[:-1], "cityblock", device=accelerator)
    assert np.array_equal(result, np.abs(np.diff(rows, axis=0)).sum(1))
    assert_exact(rows[[0, -1]], rows, 7, accelerator)


def test_large_matrices_are_filled(accelerator, rng):
    x = whole_numbers(rng, 7001, 2, values=1000)
    for name, inputs in ("cdist", (x[:5003], x[-5120:])), ("pdist", (x,)):
        result = getattr(hl, name)(*inputs, "cityblock", device=accelerator)
        assert np.array_equal(result, getattr(distance, name)(*inputs, "cityblock"))
