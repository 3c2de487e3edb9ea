"""A function as a metric, and the named metrics that are formulas."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.spatial import distance
from sklearn.datasets import load_digits
from sklearn.metrics import pairwise

import hotloop as hl
from support.devices import skip_on_pocl

DIGITS = load_digits().data
SCALES = np.linspace(0.5, 2, 64)
FUNCTIONS = {
    "cityblock": lambda u, v: np.sum(np.abs(u - v)),
    "no padding": lambda u, v: np.sum((u - v) ** 2 / (u + v + 1) + 1) + np.min(u + v + 2),
    "cosine": lambda u, v: 1 - u @ v / (np.linalg.norm(u) * np.linalg.norm(v)),
    "of each row": lambda u, v: np.sum((np.sqrt(u / u.sum()) - np.sqrt(v / v.sum())) ** 2),
    "asymmetric": lambda u, v: np.dot(SCALES, np.maximum(u - 2 * v, 0)),
    "two passes": lambda u, v: np.std(u - v),
    "slices": lambda u, v: np.abs(u[:40] - v[:40]).max() + (u[-2] - v[5]) ** 2,
}


def chisquare(u, v):
    return np.sum((u - v) ** 2 / np.where(u + v == 0, 1, u + v))


def hellinger(u, v):
    return np.linalg.norm(np.sqrt(u / u.sum()) - np.sqrt(v / v.sum())) / np.sqrt(2)


def assert_every_call(x, y, metric, expected, device, rtol, atol=0):
    def assert_near(result, wanted):
        assert_allclose(result, wanted, rtol, atol)

    assert_near(hl.cdist(x, y, metric, device=device), expected)
    assert_near(hl.paired_distances(x, y[: len(x)], metric, device=device), np.diag(expected))
    index = hl.Index(y, metric, device=device)
    for distances, indices in (hl.knn(x, y, 5, metric, device=device), index.knn(x, 5)):
        assert_near(distances, np.sort(expected)[:, :5])
        assert_near(distances, np.take_along_axis(expected, indices, 1))
    levels = np.unique(expected[np.isfinite(expected)])[:200]
    widest = np.diff(levels).argmax()
    radius = levels[widest : widest + 2].mean()
    for found in (
        hl.radius_neighbors(x, y, radius, metric, device=device),
        index.radius_neighbors(x, radius),
    ):
        assert_array_equal(np.diff(found[2]), (expected <= radius).sum(1))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_gives_what_scipy_gives_for_it(device, name):
    skip_on_pocl(device, name != "of each row")
    x, y = DIGITS[:70], DIGITS[70:401]
    expected = distance.cdist(x, y, FUNCTIONS[name])
    assert_every_call(x.astype("f4"), y.astype("f4"), FUNCTIONS[name], expected, device, 1e-5, 1e-6)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "name", ["chisquare", "hellinger", "kullback_leibler", "haversine", "nan_euclidean"]
)
def test_named_metrics(device, rng, name, dtype):
    skip_on_pocl(device, (name, dtype) != ("chisquare", "float32"))
    rows = DIGITS[:170, :63] + (name == "kullback_leibler") * (rng.random((170, 63)) < 0.97)
    if name == "haversine":
        rows = rng.uniform([-1.57, -3.14], [1.57, 3.14], (170, 2))
    elif name == "nan_euclidean":
        rows[rng.random(rows.shape) < 0.3] = np.nan
    x, y = np.split(rows.astype(dtype), [20])
    reference = {
        "chisquare": lambda x, y: distance.cdist(x, y, chisquare),
        "hellinger": lambda x, y: distance.cdist(x, y, hellinger),
        "kullback_leibler": lambda x, y: stats.entropy(x[:, None], y[None], axis=-1),
        "haversine": pairwise.haversine_distances,
        "nan_euclidean": pairwise.nan_euclidean_distances,
    }[name]
    expected = reference(x.astype(float), y.astype(float))
    assert_every_call(x, y, name, expected, device, 1e-5 if dtype == "float32" else 1e-11)


def test_named_metrics_at_their_limits():
    assert hl.paired_distances([0.0, 0], [0.0, 0], "chisquare") == 0
    assert hl.paired_distances([5.0, 0], [0.0, 2], "hellinger") == 1
    assert hl.paired_distances([1.0, 1], [1.0, 0], "kullback_leibler") == np.inf
    assert np.isnan(hl.paired_distances([1, np.nan], [np.nan, 1], "nan_euclidean"))
    assert_allclose(
        hl.paired_distances([0.0, 0], [0, np.pi - 1e-9], "haversine"), np.pi - 1e-9, 1e-15
    )
    for scale in np.float32([1e-30, 1e30]):
        x, y = np.float32([[3, 1], [0, 5]]) * scale
        assert_allclose(hl.paired_distances(x, y, "nan_euclidean"), 5 * scale, 1e-6)
        assert_allclose(hl.paired_distances(x, y, "chisquare"), (3 + 16 / 6) * scale, 1e-6)
    with pytest.raises(ValueError, match="a latitude and a longitude"):
        hl.cdist(np.ones((2, 3)), np.ones((2, 3)), "haversine")


def test_quotients_are_right_over_the_whole_range(device):
    sizes = np.float32([1e-44, 1e-39, 2e-38, 1e-20, 0.7, 3, 1e20, 9e37, 3e38])
    x = np.float32([0, 2e-38, 1e-20, -1, 1e20, 3e38, np.inf])[:, None]
    y = np.float32([*sizes, *-sizes, 0, np.inf, np.nan])[:, None]
    x, y = (np.pad(it, ((0, 0), (0, 15)), constant_values=pad) for it, pad in ((x, 0), (y, 1)))
    with np.errstate(all="ignore"):
        expected = x[:, :1] / y[:, 0]
    assert_allclose(
        hl.cdist(x, y, lambda u, v: np.sum(u / v), device=device), expected, 1e-6, 1e-43
    )


def test_no_integer_is_rounded_in_silence(device):
    times = np.int64([[2**60], [2**60 + 1], [2**63 - 1], [2**60 + 256]])
    calls = [
        lambda it: hl.paired_distances(it, times[:1], lambda u, v: np.sum(u - v)),
        lambda it: hl.cdist(it, times[:1], lambda u, v: u[0] - v[0]),
        lambda it: hl.stencil(lambda w: w[0, 0] - 2.0**60, it, 1),
    ]
    for call in calls:
        with pytest.raises(ValueError, match="which float64 cannot hold"):
            call(times)
        if device != "cpu":
            assert_array_equal(np.ravel(call(hl.asarray(times, device))), [0, np.nan, np.nan, 256])


def test_the_tiles_round_no_integer_either(accelerator):
    times = np.full((64, 16), 2**60)
    times[3, 5] += 1
    rows, metric = hl.asarray(times, accelerator), FUNCTIONS["cityblock"]
    assert hl.explain(hl.cdist, rows, rows, metric).method == "tiles"
    expected = np.zeros((64, 64))
    expected[3] = expected[:, 3] = np.nan
    assert_array_equal(hl.cdist(rows, rows, metric), expected)


def test_batches_and_pdist(device):
    x, metric = DIGITS[:120].reshape(3, 40, 64), FUNCTIONS["asymmetric"]
    expected = np.array([distance.cdist(it, x[0], metric) for it in x])
    assert_allclose(hl.cdist(x, x[0], metric, device=device), expected, 1e-12)
    assert_allclose(hl.knn(x, x[0], 3, metric, device=device)[0], np.sort(expected)[..., :3], 1e-12)
    assert_allclose(hl.pdist(x, metric, device=device)[2], distance.pdist(x[2], metric), 1e-12)


def test_long_sums_keep_their_digits(device):
    x, y = np.full((2, 10**6), 0.1, np.float32), np.zeros((3, 10**6), np.float32)
    metric = FUNCTIONS["cityblock"]
    assert_allclose(hl.cdist(x, y, metric, device=device), 1e5, 1e-5)
    assert_allclose(hl.paired_distances(x, y[:2], metric, device=device), 1e5, 1e-5)


def test_an_index_keeps_and_pickles_what_its_function_captured():
    weights = SCALES.copy()
    index = hl.Index(DIGITS[:50], lambda u, v: np.sum(weights * np.abs(u - v)))
    weights[:] = 0
    expected = np.sort(distance.cdist(DIGITS[50:55], DIGITS[:50], "cityblock", w=SCALES))[:, :2]
    for it in (index, pickle.loads(pickle.dumps(index))):
        assert it.metric == "formula"
        assert_allclose(it.knn(DIGITS[50:55], 2)[0], expected)
