"""Numbers in different units are never combined, except where a drop-in's peer does so."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hotloop as hl
from hotloop._runtime.wrappers import split_mask
from hotloop.scipy import ndimage
from hotloop.scipy.spatial import distance

ROWS = np.float32([[0, 0], [0.75, 1]])
LIKE_TERMS = [
    hl.add,
    hl.subtract,
    hl.absdiff,
    hl.minimum,
    hl.maximum,
    hl.image.add,
    hl.image.composite,
    lambda a, b: hl.image.blend(a, b, 0.5),
    hl.paired_distances,
    hl.cdist,
    lambda a, b: hl.knn(a, b, 1)[0],
]
PRODUCTS = [hl.multiply, hl.divide, hl.correlate, hl.convolve]


@pytest.fixture(params=["astropy.units", "pint"])
def quantity(request):
    return pytest.importorskip(request.param).Quantity


def test_a_kilometre_and_a_metre_do_not_add_up_to_two(quantity):
    with pytest.raises(
        ValueError, match=r"add: a and b have different units, '(km|kilometer)' and"
    ):
        hl.add(quantity(1.0, "km"), quantity(1.0, "m"))


def test_different_units_are_refused_by_every_call(quantity):
    for call in LIKE_TERMS + PRODUCTS:
        with pytest.raises(ValueError, match="different units"):
            call(quantity(ROWS, "km"), quantity(ROWS, "m"))


def test_one_unit_gives_the_plain_numbers(quantity):
    for call in LIKE_TERMS + PRODUCTS:
        assert_array_equal(call(quantity(ROWS, "km"), quantity(ROWS, "km")), call(ROWS, ROWS))


def test_a_plain_number_may_scale_a_quantity_but_not_be_added_to_it(quantity):
    for call in PRODUCTS:
        assert_array_equal(call(quantity(ROWS, "km"), ROWS), call(ROWS, ROWS))
    for call in LIKE_TERMS:
        assert_array_equal(call(ROWS, quantity(ROWS, "")), call(ROWS, ROWS))
        for unit in ("km", "percent"):
            with pytest.raises(ValueError, match="different units, no unit and"):
                call(ROWS, quantity(ROWS, unit))


def test_the_items_of_a_list_need_one_unit(quantity):
    assert hl.pdist([quantity(row, "m") for row in ROWS]) == [1.25]
    for mixed in (
        [quantity(ROWS[0], "km"), quantity(ROWS[1], "m")],
        [[quantity(1.0, "km"), quantity(1.0, "m")]] * 2,
        [ROWS[0], quantity(ROWS[1], "m")],
    ):
        with pytest.raises(ValueError, match="its items have different units"):
            hl.pdist(mixed)
    with pytest.raises(ValueError, match="different units"):
        hl.cdist([quantity(ROWS[0], "km")], [quantity(ROWS[1], "m")])


@pytest.mark.parametrize(
    ("metric", "name", "values", "right", "wrong"),
    [
        ("seuclidean", "V", np.ones(2), "m**2", "km**2"),
        ("mahalanobis", "VI", np.eye(2), "m**-2", "km**-2"),
        ("euclidean", "w", np.ones(2), "", "percent"),
    ],
)
def test_a_metric_s_arrays_need_the_rows_unit(quantity, metric, name, values, right, wrong):
    rows = quantity(ROWS, "m")
    assert hl.pdist(rows, metric, **{name: quantity(values, right)}) == [1.25]
    with pytest.raises(ValueError, match=f"{name} has the unit"):
        hl.pdist(rows, metric, **{name: quantity(values, wrong)})


def test_out_needs_the_result_s_unit():
    metres, out = (pytest.importorskip("astropy.units").Quantity(it, "m") for it in (ROWS, ROWS))
    assert hl.add(metres, metres, out=out) is out
    assert_array_equal(out.value, 2 * ROWS)
    for call, wrong in ((hl.add, out.to("km")), (hl.multiply, out)):
        with pytest.raises(ValueError, match="out has the unit"):
            call(metres, metres, out=wrong)


def test_units_are_found_inside_other_containers(quantity):
    xarray, nddata = pytest.importorskip("xarray"), pytest.importorskip("astropy.nddata")
    for wrap in (
        lambda unit: xarray.DataArray(quantity(ROWS, unit)),
        lambda unit: xarray.DataArray(ROWS, attrs={"units": unit}),
        lambda unit: nddata.CCDData(ROWS, unit=unit),
        lambda unit: split_mask(nddata.CCDData(ROWS, unit=unit, mask=ROWS > 0))[0],
    ):
        assert_array_equal(hl.add(wrap("m"), wrap("m")), 2 * ROWS)
        with pytest.raises(ValueError, match="different units"):
            hl.add(wrap("km"), wrap("m"))
    assert_array_equal(hl.add(xarray.DataArray(ROWS, attrs={"units": "K"}), 1), ROWS + 1)


def test_dask_refuses_different_units_at_the_call(quantity):
    hd = pytest.importorskip("hotloop.dask")
    assert hd.cdist(quantity(ROWS, "m"), quantity(ROWS, "m")).compute()[0, 1] == 1.25
    with pytest.raises(ValueError, match="different units"):
        hd.cdist(quantity(ROWS, "km"), quantity(ROWS, "m"))


def test_the_drop_ins_drop_units_as_scipy_does():
    units = pytest.importorskip("astropy.units")
    peer, filters = map(pytest.importorskip, ("scipy.spatial.distance", "scipy.ndimage"))
    x, y = ROWS * units.km, [ROWS[0] * units.km, ROWS[1] * units.m]
    assert_array_equal(distance.cdist(x, y), peer.cdist(x, y), strict=True)
    assert_array_equal(ndimage.correlate(x, y), filters.correlate(x, y), strict=True)
