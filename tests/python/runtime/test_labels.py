"""Data frames are read as numbers, and labels in another order are never paired by position."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import hotloop as hl
from hotloop.scipy.spatial import distance

FRAME = pd.DataFrame(np.float32([[0, 1, 5], [2, 7, 3], [4, 4, 9]]), list("pqr"), list("abc"))
VALUES = FRAME.to_numpy()
BY_POSITION = [hl.add, hl.divide, hl.image.add, hl.paired_distances]
BY_FEATURE = [hl.cdist, lambda a, b: hl.knn(a, b, 2)[0]]
ORDINARY = pd.DataFrame({"a": [0.0, 3.0], "b": [0, 4], "c": [True, True]})


@pytest.fixture
def cube():
    coords = {"y": [10.0, 20, 30], "x": [1, 2, 3]}
    return pytest.importorskip("xarray").DataArray(VALUES, coords, ("y", "x"))


def test_reordered_columns_are_refused():
    for call in BY_POSITION + BY_FEATURE:
        assert_array_equal(call(FRAME, FRAME.copy()), call(VALUES, VALUES))
        with pytest.raises(ValueError, match=r"labels in another order \('a' meets 'c'\)"):
            call(FRAME, FRAME[["c", "b", "a"]])


def test_reordered_rows_are_refused_only_where_rows_are_paired():
    for call in BY_POSITION:
        with pytest.raises(ValueError, match="labels in another order"):
            call(FRAME, FRAME[::-1])
    for call in BY_FEATURE:
        assert_array_equal(call(FRAME, FRAME[::-1]), call(VALUES, VALUES[::-1]))


def test_other_labels_are_paired_by_position():
    assert_array_equal(hl.subtract(FRAME[1:], FRAME[:-1]), np.diff(VALUES, axis=0))
    assert_array_equal(hl.cdist(FRAME, FRAME.add_prefix("new ")).diagonal(), [0, 0, 0])


def test_a_feature_in_another_place_is_refused_even_among_other_features():
    with pytest.raises(ValueError, match="labels in another order"):
        hl.cdist(FRAME[["a", "b"]], FRAME[["b", "c"]])


def test_a_series_is_compared_with_the_columns_or_another_series():
    row = FRAME.iloc[0]
    for call in (
        lambda: hl.subtract(FRAME, row[::-1]),
        lambda: hl.paired_distances(row, row[::-1]),
        lambda: hl.cdist([row], [row[::-1]]),
        lambda: hl.pdist([row, row[::-1]]),
    ):
        with pytest.raises(ValueError, match="labels in another order"):
            call()


def test_a_metric_s_arrays_are_compared_with_the_columns():
    variances, matrix = FRAME.var(), FRAME.cov()
    expected = hl.pdist(VALUES, "seuclidean", V=variances.to_numpy())
    assert_array_equal(hl.pdist(FRAME, "seuclidean", V=variances), expected)
    for metric, given in (
        ("euclidean", {"w": variances[::-1]}),
        ("seuclidean", {"V": variances[::-1]}),
        ("mahalanobis", {"VI": matrix[::-1]}),
        ("mahalanobis", {"VI": matrix.iloc[:, ::-1]}),
    ):
        with pytest.raises(ValueError, match=f"x and {next(iter(given))} have the same labels"):
            hl.pdist(FRAME, metric, **given)


def test_transposed_dimensions_are_refused(cube):
    for call in (*BY_POSITION, *BY_FEATURE, hl.correlate, hl.image.composite):
        assert_array_equal(call(cube, cube), call(VALUES, VALUES))
        with pytest.raises(ValueError, match="dimensions in another order"):
            call(cube, cube.T)
    assert_array_equal(hl.subtract(cube, cube.max("y")), cube - cube.max("y"))
    with pytest.raises(ValueError, match="dimensions in another order"):
        hl.subtract(cube, cube.max("x"))


def test_reversed_coordinates_are_refused(cube):
    with pytest.raises(ValueError, match=r"labels in another order \(10.0 meets 30.0\)"):
        hl.subtract(cube, cube[::-1])


def test_dask_refuses_reordered_labels_at_the_call(cube):
    hd = pytest.importorskip("hotloop.dask")
    lazy = cube.chunk(2)
    assert_array_equal(hd.cdist(lazy, lazy).compute(), hl.cdist(VALUES, VALUES))
    for x, y in ((FRAME, FRAME.iloc[:, ::-1]), (lazy, lazy.T), (lazy, lazy[:, ::-1])):
        with pytest.raises(ValueError, match="in another order"):
            hd.cdist(x, y)


def test_the_drop_ins_ignore_labels_as_scipy_does():
    peer, other = pytest.importorskip("scipy.spatial.distance"), FRAME.iloc[:, ::-1]
    w = FRAME.iloc[1][::-1]
    np.testing.assert_allclose(distance.cdist(FRAME, other, w=w), peer.cdist(FRAME, other, w=w))


@pytest.mark.parametrize("form", ["numpy", "numpy_nullable", "pyarrow", "object"])
def test_columns_of_mixed_types_are_numbers(form):
    if form == "pyarrow":
        pytest.importorskip(form)
    frame = ORDINARY.astype(object) if form == "object" else ORDINARY
    frame = frame if form in ("numpy", "object") else frame.convert_dtypes(dtype_backend=form)
    assert hl.pdist(frame) == distance.pdist(frame) == [5]
    assert hl.paired_distances(frame.iloc[0], frame.iloc[1]) == 5
    assert pytest.importorskip("hotloop.dask").cdist(frame, frame).compute()[0, 1] == 5


@pytest.mark.parametrize("dtype", ["Int8", "Float32", "boolean", "object", "int64[pyarrow]"])
def test_a_missing_cell_is_nan(dtype):
    if "pyarrow" in dtype:
        pytest.importorskip("pyarrow")
    column = pd.Series([1, pd.NA], dtype=dtype)
    assert_array_equal(hl.add(column, 1), [2, np.nan])
    assert_array_equal(hl.add(pd.DataFrame({"a": column, "b": 0.5}), 1), [[2, 1.5], [np.nan, 1.5]])


def test_whole_nullable_columns_keep_all_their_bits():
    frame = pd.DataFrame({"a": pd.array([2**60 + 1], "Int64"), "b": np.int8([1])})
    assert_array_equal(hl.add(frame, 0), np.int64([[2**60 + 1, 1]]), strict=True)


@pytest.mark.parametrize(
    "column", [["M", "F"], ["1", "2"], pd.Categorical(["M", "F"]), pd.to_datetime([0, 1])]
)
def test_a_column_that_holds_no_numbers_is_refused_by_its_name(column):
    for call in (hl.pdist, distance.pdist):
        with pytest.raises(TypeError, match=r"its column 'kind' holds .* not numbers"):
            call(ORDINARY.assign(kind=column))
