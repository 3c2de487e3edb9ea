"""hotloop.dask's searches give what the native ones give, however the rows are chunked."""

import dask
import dask.array as da
import numpy as np
import pytest

import hotloop as hl
import hotloop.dask as hd
from support.neighbours import assert_same, assert_same_rows, whole_numbers


def computed(arrays):
    results = dask.compute(*arrays, scheduler="synchronous")
    assert [it.dtype for it in results] == [it.dtype for it in arrays]
    return results


@pytest.mark.parametrize("exclude_self", [False, True])
@pytest.mark.parametrize("packed", [False, True])
def test_both_searches_number_the_rows_through_the_chunks(rng, exclude_self, packed):
    data = whole_numbers(rng, 1700, 4, dtype=np.uint8 if packed else np.float32)
    tables = da.from_array(data[:40], chunks=(17, 4)), da.from_array(data, chunks=(550, 2))
    options = {
        "metric": "hamming" if packed else "cityblock",
        "packed": packed,
        "exclude_self": exclude_self,
    }
    assert_same(computed(hd.knn(*tables, 9, **options)), hl.knn(data[:40], data, 9, **options))
    for radius in (0, 1 / 32 if packed else 1):
        found = computed(hd.radius_neighbors(*tables, radius, **options))
        assert_same_rows(found, hl.radius_neighbors(data[:40], data, radius, **options))


def test_a_radius_search_takes_its_default_scales_from_all_the_data(rng):
    data = rng.normal(size=(1200, 2)) * np.linspace(1, 9, 1200)[:, None]
    found = computed(
        hd.radius_neighbors(data[:9], da.from_array(data, chunks=600), 0.2, "seuclidean")
    )
    assert found[1].tolist() == hl.radius_neighbors(data[:9], data, 0.2, "seuclidean")[1].tolist()


@pytest.mark.parametrize("rows", [(0, 4), (3, 0)])
def test_a_radius_search_may_have_no_pairs(rows):
    tables = [np.ones((it, 2)) for it in rows]
    assert_same_rows(computed(hd.radius_neighbors(*tables, 1)), hl.radius_neighbors(*tables, 1))


def test_a_batch_is_refused():
    with pytest.raises(ValueError, match="must be 2-D"):
        hd.cdist(np.ones((2, 3, 4)), np.ones((3, 4)))
