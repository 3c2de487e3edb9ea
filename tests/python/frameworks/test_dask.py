"""hotloop.dask without a cluster."""

import dask
import dask.array as da
import numpy as np
import pytest
import scipy.ndimage
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

import hotloop as hl
import hotloop.dask as hd
from support import MODES, assert_filtered, assert_within, correlate_reference
from support.distance_reference import (
    assert_distances,
    assert_in_bounds,
    default_parameters,
    reference,
)
from support.distances import each_float, each_formula, random_parameters, random_rows

each_mode = pytest.mark.parametrize("mode", MODES)
each_extent = pytest.mark.parametrize("extent", ["same", "valid", "full"])
each_statistic = pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
chunk_sizes = st.lists(st.integers(0, 7), min_size=1, max_size=4).filter(any).map(tuple)


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def computed(array):
    """The values, once every block is seen to be what the array declares."""
    blocks = array.to_delayed()
    for place, block in zip(np.ndindex(blocks.shape), dask.compute(*blocks.flat), strict=True):
        assert block.shape == tuple(sizes[i] for sizes, i in zip(array.chunks, place, strict=True))
        assert block.dtype == array.dtype
    return array.compute()


def assert_same_refusal(name, shapes, *arguments, **options):
    with pytest.raises((ValueError, TypeError), match=f"^{name}: ") as native:
        getattr(hl, name)(*map(np.ones, shapes), *arguments, **options)
    with pytest.raises(native.type) as lazy:
        getattr(hd, name)(*(da.ones(it, chunks=2) for it in shapes), *arguments, **options)
    assert str(lazy.value) == str(native.value)


# ---- Filters ----


@each_mode
@each_extent
@settings(max_examples=15)
@given(chunks=st.tuples(chunk_sizes, chunk_sizes), flip=st.booleans(), data=st.data())
def test_seams_are_right_for_any_chunks_filter_and_origin(mode, extent, chunks, flip, data):
    rng = np.random.default_rng(0)
    image = rng.normal(size=[sum(sizes) for sizes in chunks])
    weights = rng.normal(size=data.draw(st.tuples(st.integers(1, 9), st.integers(1, 9))))
    origin = mirrored = (0, 0)
    if extent == "same":
        origin = [data.draw(st.integers(-(n // 2), (n - 1) // 2)) for n in weights.shape]
        mirrored = [-shift - (n % 2 == 0) for shift, n in zip(origin, weights.shape, strict=True)]
    options = {"mode": mode, "cval": 2.5, "extent": extent}
    operation = hd.convolve if flip else hd.correlate
    result = computed(operation(da.from_array(image, chunks), weights, origin=origin, **options))
    if flip:
        weights, origin = weights[::-1, ::-1], mirrored
    assert_filtered(result, image, weights, origin=origin, **options)


@each_mode
@each_extent
@pytest.mark.parametrize("taps", [(11, 12), (3, 90)], ids=["than-a-chunk", "than-the-image"])
def test_a_filter_may_be_wider(mode, extent, taps, rng):
    image, weights = rng.normal(size=(26, 25)), rng.normal(size=taps)
    options = {"mode": mode, "cval": -3, "extent": extent}
    result = hd.correlate(da.from_array(image, (9, 4)), weights, method="direct", **options)
    assert_filtered(result.compute(), image, weights, **options)


@pytest.mark.parametrize("mode", ["reflect", "wrap"])
def test_every_chunk_may_be_one_pixel(mode, rng):
    image, weights = rng.normal(size=(5, 6)), rng.normal(size=(3, 2))
    result = hd.correlate(da.from_array(image, 1), weights, mode=mode)
    assert_filtered(computed(result), image, weights, mode=mode)


def test_grid_wrap_is_wrap(rng):
    image, weights = rng.normal(size=(8, 8)), rng.normal(size=(3, 3))
    result = hd.correlate(da.from_array(image, 4), weights, mode="grid-wrap")
    assert_filtered(result.compute(), image, weights, mode="wrap")


@pytest.mark.parametrize("method", ["direct", "separable", "fft"])
def test_every_method_gives_the_sum(method, rng):
    image, weights = rng.normal(size=(40, 30)), np.outer(rng.random(5), rng.random(6))
    result = hd.correlate(da.from_array(image, 16), weights, method=method)
    expected, scale = correlate_reference(image, weights)
    assert_within(result.compute(), expected, 1e-13 * scale.max())


@pytest.mark.parametrize("axes", [(0, 1), (-2, -1), (2, 0), 1, (-1,)])
def test_axes_name_where_the_halos_go(axes, rng):
    image = rng.normal(size=(9, 10, 11))
    weights = rng.normal(size=(6, 3)[: np.size(axes)])
    result = hd.correlate(da.from_array(image, (3, 4, 5)), weights, axes=axes, mode="wrap")
    last = (-2, -1)[-weights.ndim :]
    moved = [np.moveaxis(it, axes, last) for it in (result.compute(), image)]
    assert_filtered(*moved, np.atleast_2d(weights), mode="wrap")


@each_mode
@pytest.mark.parametrize(
    ("sigma", "axes", "truncate"),
    [(1.1, (0, 1), 4), ((0, 2.5), (-1, 0), 2), ((1, 0.5, 9), (0, 1, 2), 3), (0.625, 1, 4)],
)
def test_a_gaussian_is_scipy_s(mode, sigma, axes, truncate, rng):
    image = rng.random((20, 13, 6))
    options = {"mode": mode, "cval": 0.5, "axes": axes, "truncate": truncate}
    result = hd.gaussian_filter(da.from_array(image, (6, (1, 8, 4), 3)), sigma, **options)
    assert_within(result.compute(), scipy.ndimage.gaussian_filter(image, sigma, **options), 1e-13)


@pytest.mark.parametrize(
    ("given", "asked", "expected"),
    [
        ("u1", None, "f4"),
        ("?", None, "f4"),
        ("i4", None, "f8"),
        ("f2", None, "f2"),
        (">f4", "u1", "u1"),
    ],
)
def test_the_dtype_is_known_up_front(given, asked, expected):
    result = hd.correlate(da.ones((4, 6), dtype=given, chunks=3), [[1, 2]], dtype=asked)
    assert result.dtype == expected
    assert (computed(result) == 3).all()


def test_cval_is_not_cast_to_the_image_s_dtype():
    image = da.from_array(np.uint8([[9, 4, 1, 7]]), 2)
    result = hd.correlate(image, [[-1, 0, 1]], mode="constant", cval=-0.5)
    assert result.compute().tolist() == [[4.5, -8, 3, -1.5]]


def test_an_integer_result_rounds_once_and_saturates():
    image = da.from_array(np.uint8([1, 2, 3, 250, 250, 0]), 2)
    result = hd.correlate(image, [0.5, 1], mode="nearest", dtype=np.uint8)
    assert result.compute().tolist() == [2, 2, 4, 252, 255, 125]


def test_nan_at_a_seam_reaches_only_its_footprint():
    image = np.ones((200, 200))
    image[100, 100] = np.nan
    result = hd.correlate(da.from_array(image, 50), np.ones((31, 31)) + np.eye(31))
    assert np.isnan(result.compute()).sum() == 961


@pytest.mark.parametrize(
    ("extent", "chunks"), [("same", (1, 9, 9, 2)), ("valid", (1, 9, 5)), ("full", (1, 9, 9, 8))]
)
def test_the_result_keeps_the_image_s_seams(extent, chunks):
    image = da.ones(21, chunks=((1, 9, 0, 9, 2),))
    assert hd.correlate(image, np.ones(7), extent=extent).chunks == (chunks,)


def test_an_empty_image_gives_an_empty_result():
    result = hd.gaussian_filter(da.ones((0, 6), dtype="u1", chunks=2), 1)
    assert (computed(result).shape, result.dtype) == ((0, 6), np.float32)


def test_the_weights_may_be_lazy_and_the_image_numpy(rng):
    image, weights = rng.normal(size=(9, 9)), rng.normal(size=(3, 4))
    for pixels in (image, da.from_array(image, 3)):
        for chunks in (2, -1):
            result = hd.correlate(pixels, da.from_array(weights, chunks) * 2)
            assert_filtered(result.compute(), image, weights * 2)


def test_zarr_and_hotloop_s_own_arrays_are_arguments_too(rng):
    image, weights = rng.normal(size=(9, 9)), rng.normal(size=(3, 4))
    result = hd.correlate(zarr.array(image, chunks=(4, 4)), hl.asarray(weights))
    assert_filtered(result.compute(), image, weights)


def test_later_changes_to_the_arguments_are_not_seen():
    weights, origin = np.array([1.0, 0, 0]), [0]
    result = hd.correlate(da.arange(6, chunks=2), weights, origin=origin)
    weights[:], origin[0] = 7, 1
    assert result.compute().tolist() == [0, 0, 1, 2, 3, 4]


@pytest.mark.parametrize("dtype", [None, "uint8"])
def test_a_terabyte_is_planned_without_being_touched(dtype):
    image = da.ones((10**6, 10**6), dtype="u1", chunks=10**5)
    result = hd.gaussian_filter(image, 2, dtype=dtype)
    assert (result.chunks, result.dtype) == (image.chunks, dtype or "float32")


@pytest.mark.parametrize(
    ("name", "argument", "options"),
    [
        ("correlate", np.ones((3, 3)), {"mode": "edge"}),
        ("correlate", np.ones((3, 3)), {"origin": 2}),
        ("correlate", np.ones((3, 3)), {"dtype": bool}),
        ("correlate", np.eye(3), {"method": "separable"}),
        ("correlate", np.ma.masked_equal(np.eye(3), 0), {}),
        ("convolve", np.ones(3), {}),
        ("convolve", np.ones((3, 3)), {"axes": (1, -1)}),
        ("convolve", np.ones((3, 3)), {"device": "gpu"}),
        ("gaussian_filter", -1, {}),
        ("gaussian_filter", (1, 2, 3), {}),
    ],
)
def test_a_bad_filter_gets_the_native_error_at_the_call(name, argument, options):
    assert_same_refusal(name, [(6, 6)], argument, **options)


def test_bfloat16_is_refused():
    with pytest.raises(TypeError, match=r"^correlate: dtype is bfloat16"):
        hd.correlate(da.ones(4), [1], dtype="bfloat16")


# ---- Distances ----


def assert_nearest(result, queries, data, k, metric, **parameters):
    """The distances are the k least, and belong to the indices."""
    distances, indices = dask.compute(*result)
    matrix = reference(queries[:, None], data, metric, **parameters)
    assert indices.dtype == np.int64
    assert all(len(set(row)) == k for row in indices)
    for expected in (np.sort(matrix)[:, :k], np.take_along_axis(matrix, indices, 1)):
        assert_in_bounds(distances, expected, metric, **parameters)


@each_formula
def test_every_metric_is_right_in_blocks(metric, weighted, rng):
    x, y = (random_rows(rng, (rows, 9), metric) for rows in (7, 1100))
    parameters = random_parameters(rng, 9, metric, weighted)
    lazy_x, lazy_y = da.from_array(x, ((1, 0, 6), 4)), da.from_array(y, (550, (2, 0, 7)))
    matrix = hd.cdist(lazy_x, lazy_y, metric, **parameters)
    assert_distances(matrix.compute(), x[:, None], y, metric, **parameters)
    pairs = hd.paired_distances(lazy_x, lazy_y[547:554], metric, **parameters)
    assert_distances(pairs.compute(), x, y[547:554], metric, **parameters)
    assert_nearest(hd.knn(lazy_x, lazy_y, 3, metric, **parameters), x, y, 3, metric, **parameters)


@pytest.mark.parametrize(
    ("first", "second", "expected"), [("f4", "f2", "f4"), ("f4", "f8", "f8"), ("u1", "u1", "f8")]
)
def test_dtype_and_chunks_are_known_up_front(first, second, expected):
    x, y = da.ones((7, 4), dtype=first, chunks=3), da.zeros((7, 4), dtype=second, chunks=(5, 2))
    results = hd.cdist(x, y), hd.paired_distances(x, y), *hd.knn(x, y, 6)
    rows = (3, 3, 1)
    assert [it.chunks for it in results] == [(rows, (5, 2)), ((3, 2, 1, 1),), *[(rows, (6,))] * 2]
    assert [it.dtype for it in results] == [expected] * 3 + [np.int64]
    assert all(computed(it).shape == it.shape for it in results)


@pytest.mark.parametrize("metric", ["canberra", "seuclidean"])
@pytest.mark.parametrize(
    "shapes", [((5,), (5,)), ((5,), (7, 5)), ((4, 1, 5), (7, 5)), ((1, 6, 5), (3, 2, 1, 5))]
)
def test_paired_rows_broadcast(metric, shapes, rng):
    x, y = (rng.normal(size=shape) for shape in shapes)
    result = hd.paired_distances(da.from_array(x, 2), da.from_array(y, 3), metric)
    parameters = default_parameters(metric, x, y) if metric == "seuclidean" else {}
    assert_distances(computed(result), x, y, metric, **parameters)


@pytest.mark.filterwarnings("error")
def test_many_pairs_of_chunks_are_no_cause_for_a_warning():
    x = da.ones((40, 2), chunks=2)
    assert hd.cdist(x, x).numblocks == (20, 20)


def test_numpy_lists_and_lazy_parameters_mix(rng):
    x, y, w = rng.random((8, 5)), rng.random((6, 5)), rng.random(5)
    result = hd.cdist(da.from_array(x, 3), y.tolist(), "cityblock", w=da.from_array(w, 2) * 2)
    assert_distances(result.compute(), x[:, None], y, "cityblock", w=w * 2)
    result = hd.cdist(x, da.from_array(y, 3), "mahalanobis", VI=da.eye(5, chunks=2))
    assert_distances(result.compute(), x[:, None], y, "euclidean")


@pytest.mark.parametrize("metric", ["euclidean", "seuclidean", "mahalanobis"])
@pytest.mark.parametrize("shapes", [((0, 3), (5, 3)), ((5, 3), (0, 3)), ((4, 0), (5, 0))])
def test_empty_tables_give_the_native_results(metric, shapes):
    x, y = (np.ones(shape) for shape in shapes)
    lazy_x, lazy_y, k = da.from_array(x, 2), da.from_array(y, 2), min(len(y), 2)
    results = hd.cdist(lazy_x, y, metric), *hd.knn(lazy_x, lazy_y, k, metric)
    for result, wanted in zip(
        results, (hl.cdist(x, y, metric), *hl.knn(x, y, k, metric)), strict=True
    ):
        np.testing.assert_array_equal(computed(result), wanted, strict=True)


@each_statistic
@each_float
def test_default_statistics_come_from_all_the_rows(metric, dtype, rng):
    x, y = (np.sort(rng.normal(size=(n, 4)), 0) + rng.normal(size=(n, 4)) for n in (23, 1200))
    x, y = x.astype(dtype), y.astype(dtype)
    lazy_x, lazy_y = da.from_array(x, ((1, 0, 9, 13), 3)), da.from_array(y, (200, 2))
    both = default_parameters(metric, x, y)
    assert_distances(hd.cdist(lazy_x, lazy_y, metric).compute(), x[:, None], y, metric, **both)
    of_data = default_parameters(metric, y)
    assert_nearest(hd.knn(lazy_x, lazy_y, 5, metric), x, y, 5, metric, **of_data)
    twice = default_parameters(metric, x, x)
    assert_distances(hd.cdist(lazy_x, lazy_x, metric).compute(), x[:, None], x, metric, **twice)


@each_statistic
@pytest.mark.parametrize(
    ("dtype", "scales"), [("f4", [2.0**-70, 1, 2.0**80]), ("f8", [2.0**-900, 1, 2.0**900])]
)
def test_the_statistics_ignore_the_scales_of_the_columns(metric, dtype, scales, rng):
    x = (rng.normal(size=(40, 3)) @ rng.normal(size=(3, 3))).astype(dtype)
    x[:7] = 0  # a block that sets no scale
    x[7:14] /= 1024  # and one that sets another
    lazy = da.from_array((x * scales).astype(dtype), 7)
    parameters = default_parameters(metric, x)
    assert_nearest(hd.knn(lazy[20:], lazy, 3, metric), x[20:], x, 3, metric, **parameters)


def test_knn_leaves_out_a_feature_that_is_constant_in_the_data(rng):
    x, y = rng.normal(size=(2, 30, 3))
    y[:, 1] = 0.1
    found = hd.knn(da.from_array(x, 7), da.from_array(y, 7), 3, "seuclidean")
    x, y = x[:, ::2], y[:, ::2]
    assert_nearest(found, x, y, 3, "seuclidean", **default_parameters("seuclidean", y))


@each_statistic
def test_a_large_offset_costs_the_statistics_no_digits(metric, rng):
    near = rng.integers(-(2**12), 2**12, (2, 60, 3)) / 2**10
    x, y = (da.from_array(it + 2.0**40, 7) for it in near)
    result = hd.paired_distances(x, y, metric).compute()
    assert_distances(result, *near, metric, **default_parameters(metric, *near))


@pytest.mark.parametrize(
    ("alias", "metric"),
    [("s", "seuclidean"), ("SE", "seuclidean"), ("mah", "mahalanobis"), ("mahal", "mahalanobis")],
)
def test_an_alias_gets_the_statistics_too(alias, metric, rng):
    x, y = rng.normal(size=(2, 12, 3))
    result = hd.paired_distances(da.from_array(x, 5), y, alias).compute()
    assert_distances(result, x, y, metric, **default_parameters(metric, x, y))


@pytest.mark.parametrize(
    ("metric", "rows", "value"),
    [
        ("seuclidean", slice(None), 0.1),
        *[(metric, 7, it) for metric in ("seuclidean", "mahalanobis") for it in (np.nan, np.inf)],
    ],
)
def test_a_constant_or_missing_feature_gives_the_native_result(metric, rows, value, rng):
    x = rng.normal(size=(12, 3))
    x[rows, 1] = value
    result = hd.cdist(da.from_array(x, 5), x, metric).compute()
    np.testing.assert_allclose(result, hl.cdist(x, x, metric), rtol=1e-12)


@pytest.mark.parametrize("mixture", [(0, 0), (1, 3)], ids=["constant", "dependent"])
def test_a_singular_covariance_gets_the_native_error_when_computed(mixture, rng):
    x = rng.normal(size=(30, 4))
    x[:, 2] = x[:, :2] @ mixture + 0.1
    result = hd.cdist(da.from_array(x, 7), x, "mahalanobis")
    with pytest.raises(ValueError, match="singular: feature 2") as native:
        hl.cdist(x, x, "mahalanobis")
    with pytest.raises(ValueError, match="singular") as lazy:
        result.compute()
    assert str(lazy.value) == str(native.value)


@pytest.mark.parametrize("k", [1, 40, 700, 11000])
def test_ties_go_to_the_lowest_index_and_nan_last_at_any_k(k, rng):
    queries, data = rng.integers(3, size=(5, 3)) * 1.0, rng.integers(3, size=(11000, 3)) * 1.0
    data[:700] = data[5000::9] = queries[4] = np.nan
    data[900] = np.inf
    result = hd.knn(da.from_array(queries, 3), da.from_array(data, 600), k, "cityblock")
    distances, indices = dask.compute(*result)
    matrix = np.abs(queries[:, None] - data).sum(-1)
    for row, found in zip(matrix, indices, strict=True):
        order = np.lexsort((np.arange(len(row)), np.nan_to_num(row), np.isnan(row)))
        np.testing.assert_array_equal(found, order[:k])
    np.testing.assert_array_equal(distances, np.take_along_axis(matrix, indices, 1))


def test_equal_rows_tie_when_one_is_in_a_tiny_chunk(rng):
    queries, data = rng.normal(size=(50, 40)), np.tile(rng.normal(size=40), (1202, 1))
    _, indices = hd.knn(queries, da.from_array(data, 600), 2, "cosine")
    assert (indices.compute() == [0, 1]).all()


def test_one_search_of_k_a_block_gives_both_results(monkeypatch):
    result = hd.knn(da.ones((6, 2), chunks=3), da.ones((3000, 2), chunks=600), 4)
    shapes, knn = [], hl.knn

    def recorded(*args, **options):
        found = knn(*args, **options)
        shapes.append(found[0].shape)
        return found

    monkeypatch.setattr(hl, "knn", recorded)
    dask.compute(*result)
    assert shapes == [(3, 4)] * 10


@pytest.mark.parametrize(
    ("name", "shapes", "options"),
    [
        ("cdist", [(4, 3), (4, 2)], {}),
        ("cdist", [(4, 3), (3,)], {}),
        ("cdist", [(4, 3), (4, 3)], {"metric": "nearest"}),
        ("cdist", [(4, 3), (4, 3)], {"p": 3}),
        ("cdist", [(4, 3), (4, 3)], {"w": [1, 2]}),
        ("cdist", [(4, 3), (4, 3)], {"w": [1, -2, 3]}),
        ("cdist", [(2, 5), (3, 5)], {"metric": "mahalanobis"}),
        ("paired_distances", [(4, 3), (5, 3)], {}),
        ("paired_distances", [(), (5, 3)], {}),
        ("knn", [(4, 3), (5, 3)], {"k": 6}),
        ("knn", [(4, 3), (5, 3)], {"k": -1}),
        ("knn", [(4, 3), (5, 3)], {"k": 1.5}),
        ("knn", [(4, 3), (5, 3)], {"k": 2, "metric": "seuclidean", "V": [1, 1, -1]}),
    ],
)
def test_a_bad_distance_gets_the_native_error_at_the_call(name, shapes, options):
    assert_same_refusal(name, shapes, **options)
