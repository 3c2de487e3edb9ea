"""What every operation shares: laziness, task names and unknown chunks."""

import dask.array as da
import numpy as np
import pytest

import hotloop.dask as hd
from support import in_fresh_process

CALLS = {
    "correlate": lambda x, n=1: hd.correlate(x, [[1, n]], mode="wrap"),
    "convolve": lambda x, n=1: hd.convolve(x, [[1, 2]], cval=n),
    "gaussian_filter": lambda x, n=1: hd.gaussian_filter(x, 1 + n / 100),
    "paired_distances": lambda x, n=1: hd.paired_distances(x, x, "seuclidean", V=[1, 2, 3, n]),
    "cdist": lambda x, n=1: hd.cdist(x, np.eye(n, 4), "mahalanobis"),
    "knn": lambda x, n=1: hd.knn(x, x, n, "seuclidean")[1],
}
each_operation = pytest.mark.parametrize("name", CALLS)


def task_names():
    return [sorted(call(da.ones((8, 4), chunks=3)).dask.layers) for call in CALLS.values()]


@each_operation
def test_a_call_reads_no_chunk(name):
    reads = []

    def read(block):
        reads.append(block.shape)
        return block

    x = da.from_array(np.random.default_rng(0).random((8, 4)), 4).map_blocks(read, meta=np.empty(0))
    result = CALLS[name](x)
    assert type(result._meta) is np.ndarray
    assert result._meta.ndim == result.ndim
    assert not reads
    result.compute(scheduler="synchronous")
    assert reads


@each_operation
def test_another_argument_gives_another_name(name):
    x = da.ones((8, 4), chunks=3)
    assert CALLS[name](x, 1).name != CALLS[name](x, 2).name


def test_task_names_are_the_same_in_another_process():
    assert in_fresh_process(task_names) == task_names()


@each_operation
def test_unknown_chunk_sizes_are_refused_with_the_remedy(name):
    x = da.ones((8, 4), chunks=4)
    with pytest.raises(ValueError, match=f"^{name}: .* unknown chunk sizes.*compute_chunk_sizes"):
        CALLS[name](x[x[:, 0] > 0])
