"""The least arithmetic that each workload needs, from which judge.py works out its limit."""

import math

from hotloop._bench.distances import Distances, Knn, Paired, Pdist
from hotloop._bench.filters import Filter, Gaussian
from hotloop._bench.gradients import CanberraGradients, FilterGradients
from hotloop._bench.shapes import Shaped
from hotloop._bench.work import Work

# For each pair of values. A reciprocal counts as one, and a logarithm as ten.
_METRIC_OPERATIONS = {
    "braycurtis": 4,
    "canberra": 4,
    "chebyshev": 2,
    "chisquare": 4,
    "cityblock": 2,
    "correlation": 1,
    "cosine": 1,
    "euclidean": 2,
    "hamming": 2,
    "jensenshannon": 12,
    "mahalanobis": 2,  # of whitened rows
    "minkowski": 3,  # for p = 3
    "seuclidean": 2,
    "sqeuclidean": 2,
}


def _for_each_pixel(taps: int) -> float:
    """The fewer of a direct sum's operations and those of overlap-save with the best square tile.

    Two real tiles share one complex FFT. Each point takes 3 multiply-adds for each level of the
    forward and inverse FFTs, and 4 to be multiplied by the filter's spectrum.
    """
    overlap_save = [
        (3 * 2 * 2 * levels + 4) / 2 * (2**levels / (2**levels - taps + 1)) ** 2
        for levels in range(taps.bit_length(), 14)
    ]
    return float(min(taps**2, *overlap_save))


def _of_distances(work: Distances) -> float:
    # Bits are counted a word at a time, and a search's shortcuts leave most operations out.
    if work.a.dtype == bool or (isinstance(work, Knn) and work.metric != "canberra"):
        return 0
    rows, features = work.a.shape
    pairs = rows * len(work.b)
    if isinstance(work, Paired | Pdist):
        pairs = rows if isinstance(work, Paired) else math.comb(rows, 2)
    passes = 3 if isinstance(work, CanberraGradients) else 1  # Each gradient is one more.
    return float(
        passes * pairs * features * _METRIC_OPERATIONS[work.metric] * work.result_bytes / 4
    )


def operations(work: Work) -> float:
    """A float32 multiply-add counts as one, and float64 counts twice."""
    if isinstance(work, Shaped):  # Their methods are too many to count the fewest operations.
        return 0
    if isinstance(work, Gaussian):
        return work.a.size * 2 * len(work.b)
    if isinstance(work, Filter):
        passes = 3 if isinstance(work, FilterGradients) else 1
        return passes * work.a.size * _for_each_pixel(len(work.b))
    return _of_distances(work) if isinstance(work, Distances) else 0
