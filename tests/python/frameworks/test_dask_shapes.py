"""Volumes, sets of filters, derivatives, boxes and rank filters on Dask arrays."""

import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hotloop as hl

da = pytest.importorskip("dask.array")
hd = pytest.importorskip("hotloop.dask")


@pytest.mark.parametrize("extent", ["same", "valid", "full"])
@pytest.mark.parametrize(
    ("shape", "taps", "axes"),
    [
        ((14, 15, 16), (3, 4, 5), None),
        ((14, 15), (4, 3, 5), (0, 1)),
        ((7, 14, 15), (7, 3, 5), (1, 2)),
        ((14, 15, 7), (2, 7, 3, 5), (1, 0)),
        ((1, 6, 15), (3, 1, 4), -1),
    ],
)
def test_weights_of_any_shape_give_the_native_result(rng, shape, taps, axes, extent):
    image, weights = rng.normal(size=shape), rng.normal(size=taps)
    options = {"axes": axes, "extent": extent, "mode": "wrap"}
    result = hd.convolve(da.from_array(image, chunks=5), weights, **options)
    expected = hl.convolve(image, weights, **options)
    assert result.shape == expected.shape
    assert_allclose(result.compute(), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "options"),
    [("gaussian_filter", {"order": (1, 2)}), ("uniform_filter", {"origin": (0, -2)})],
)
def test_derivatives_and_boxes_give_the_native_result(rng, name, options):
    image = rng.normal(size=(50, 60))
    result = getattr(hd, name)(da.from_array(image, chunks=21), (2, 5), **options)
    assert_allclose(result.compute(), getattr(hl, name)(image, (2, 5), **options), atol=1e-13)


@pytest.mark.parametrize("mode", ["reflect", "constant", "wrap"])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("median_filter", {"size": (4, 7), "origin": (1, -3), "nodata": 5, "nan_policy": "omit"}),
        ("percentile_filter", {"percentile": 20, "footprint": [[1, 0], [0, 1], [1, 1]]}),
        ("minimum_filter", {"size": 25, "axes": 0}),
        ("maximum_filter", {"footprint": da.ones((3, 9), chunks=2)}),
    ],
)
def test_rank_filters_give_the_native_result(rng, name, options, mode):
    image = rng.integers(0, 99, (50, 60), "int16")
    result = getattr(hd, name)(da.from_array(image, chunks=11), mode=mode, **options)
    assert_array_equal(
        result.compute(), getattr(hl, name)(image, mode=mode, **options), strict=True
    )
