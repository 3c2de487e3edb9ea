"""hotloop.scipy.spatial.distance against SciPy. test_dropin_kinds.py has the other arrays."""

import functools
import inspect

import numpy as np
import pytest
from scipy.spatial import distance as peer

import hotloop as hl
from hotloop._compat.peers import own_names
from hotloop.scipy.spatial import distance
from support.dropins import assert_agree, assert_same, sample

pytestmark = pytest.mark.usefixtures("without_peers")

METRICS = sorted(distance.METRICS)
BOOLEAN = ["dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule"]
agree = functools.partial(assert_agree, distance, peer)


def rows_for(rng, metric, count, dtype="float64"):
    """Of 9 features, none negative; only 0 and 1 where SciPy would compute with other values."""
    if metric in BOOLEAN or metric == "hamming" or dtype == "bool":
        rows = rng.random((count, 9)) < 0.5
        rows[:, 0] |= ~rows.any(axis=1)  # no row is constant
        rows[:, 0] &= ~rows.all(axis=1)
        return rows.astype(dtype)
    return (rng.random((count, 9)) * 200).astype(dtype)


def parameters_for(rng, metric):
    if metric == "mahalanobis":
        return {"VI": np.cov(rng.random((9, 30)))}
    name = {"jensenshannon": None, "seuclidean": "V"}.get(metric, "w")
    per_feature = {name: rng.random(9) + 0.1} if name else {}
    return per_feature | ({"p": 3.5} if metric == "minkowski" else {})


def test_it_holds_all_of_scipys_names():
    assert sorted(own_names(distance)) == sorted(peer.__all__)


@pytest.mark.parametrize("name", own_names(distance))
def test_signatures_are_scipys(name):
    def describe(module):
        parameters = inspect.signature(getattr(module, name)).parameters.values()
        return [(each.name, each.kind, each.default) for each in parameters]

    assert describe(distance) == describe(peer)


@pytest.mark.parametrize("metric", METRICS)
def test_matrices_are_scipys_in_float64_for_every_dtype(rng, metric):
    for dtype in "bool", "uint8", "int64", "float16", "float32", "float64":
        x, y = rows_for(rng, metric, 21, dtype), rows_for(rng, metric, 30, dtype)
        for parameters in {}, parameters_for(rng, metric):
            wide = x.astype(float), y.astype(float)
            for name, given, exact in ("cdist", (x, y), wide), ("pdist", (y,), wide[1:]):
                result = getattr(distance, name)(*given, metric, **parameters)
                assert_same(result, getattr(peer, name)(*exact, metric, **parameters))


@pytest.mark.parametrize("metric", METRICS)
def test_a_pair_gives_scipys_number_in_float64(rng, metric):
    u, v = rows_for(rng, metric, 2, "float32")
    optional = [] if metric in ("mahalanobis", "seuclidean") else [{}]
    for parameters in [*optional, parameters_for(rng, metric)]:
        expected = getattr(peer, metric)(u.astype(float), v.astype(float), **parameters)
        assert_same(getattr(distance, metric)(u, v, **parameters), np.float64(expected))


def test_norms_broadcast_their_leading_axes(rng):
    u, v = rng.random((4, 1, 6)), rng.random((3, 6))
    assert_same(distance.euclidean(u, v), np.linalg.norm(u - v, axis=-1))
    assert_same(distance.sqeuclidean(u, v), np.square(u - v).sum(-1))
    assert_same(distance.minkowski(u, v, 3), np.linalg.norm(u - v, 3, axis=-1))


@pytest.mark.parametrize("keepdims", [False, True])
@pytest.mark.parametrize("base", [None, 2])
def test_jensenshannon_takes_any_axis_and_base(rng, base, keepdims):
    p, q = rng.random((2, 3, 4, 5))
    for axis in 0, 1, -1:
        agree("jensenshannon", p, q, base, axis=axis, keepdims=keepdims)
    agree("jensenshannon", p[0, 0], q[0, 0], base, keepdims=keepdims)


def test_unusual_forms_of_a_pair():
    agree("correlation", [1, 2, 4], [3, 1, 2], centered=False)
    agree("mahalanobis", [1], [4], 0.25)
    agree("hamming", list("karolin"), list("kathrin"))
    agree("hamming", np.array([None, "a", 3]), np.array([None, "b", 3]), [1, 2, 5])


def test_a_pair_of_tensors_gives_a_tensor(torch):
    u, v = torch.tensor([1.0, 0.0]), torch.tensor([0.0, 1.0])
    for result in distance.sokalsneath(u, v), distance.jensenshannon(u, v, 2):
        assert (type(result), result.dtype, result.shape) == (torch.Tensor, torch.float64, ())
        assert result.item() == pytest.approx(1)
    assert distance.pdist(torch.eye(2, dtype=torch.bfloat16)).tolist() == [2**0.5]


def test_widening_an_own_array_keeps_special_values():
    x = hl.asarray(np.array([[0], [np.inf], [1e-45], [np.nan]], "f4"), "cpu")
    expected = peer.pdist(x.to_numpy(), "cityblock")
    np.testing.assert_array_equal(distance.pdist(x, "cityblock").to_numpy(), expected)


def test_a_metric_may_be_an_alias_or_either_modules_function(rng):
    x = rng.random((5, 3))
    for metric in "CB", "test_cityblock", "manhattan", distance.cityblock, peer.cityblock:
        assert_same(distance.pdist(x, metric), peer.pdist(x, "cityblock"))


def test_out_is_filled_and_returned(rng):
    x, out = rng.random((4, 3), "f4"), np.empty((4, 4))
    assert distance.cdist(x, x, out=out) is out
    assert_same(out, peer.cdist(x, x))


@pytest.mark.parametrize("shape", [(0, 3), (1, 3)])
def test_too_few_rows_give_no_distances(shape):
    agree("pdist", np.ones(shape, "f4"))
    agree("cdist", np.ones(shape, "f4"), np.ones((0, 3), "f4"))


def test_directed_hausdorff_finds_scipys_points(rng):
    u, v = rng.random((40, 3), "f4"), rng.random((50, 3), "f4")
    assert distance.directed_hausdorff(u, v) == pytest.approx(peer.directed_hausdorff(u, v), 1e-12)
    assert distance.directed_hausdorff([[0], [4]], [[3], [1], [1]]) == (1, 0, 1)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float32", "complex128"])
def test_squareform_goes_both_ways_and_keeps_the_dtype(rng, dtype):
    for pairs in 0, 1, 3, 45:
        condensed = sample(rng, pairs, dtype)
        agree("squareform", condensed)
        agree("squareform", peer.squareform(condensed), "ToVector")
    agree("squareform", sample(rng, (5, 5), dtype).T, checks=False)


def test_validity_and_counts_are_scipys():
    near = [[0.01, 1], [1.05, 0]]
    for matrix in near, np.zeros((3, 3)), np.zeros((2, 3)), np.zeros(3), [[0, np.nan], [np.nan, 0]]:
        for tol in 0, 0.02, 0.1:
            assert distance.is_valid_dm(matrix, tol) is peer.is_valid_dm(matrix, tol)
    for pairs in range(60):
        assert distance.is_valid_y(np.ones(pairs)) is peer.is_valid_y(np.ones(pairs))
    assert distance.num_obs_dm(near) == 2
    assert distance.num_obs_y(np.broadcast_to(0, 10**6 * (10**6 - 1) // 2)) == 10**6
    with pytest.warns(UserWarning, match="gaps must be symmetric"):
        assert not distance.is_valid_dm(near, name="gaps", warning=True)


X = np.arange(6.0).reshape(3, 2)
WRONG = {
    "a vector for rows": (ValueError, lambda d: d.cdist(X[0], X)),
    "other features": (ValueError, lambda d: d.cdist(X, X.T)),
    "rows for a vector": (ValueError, lambda d: d.cityblock(X, X)),
    "other lengths": (ValueError, lambda d: d.cosine([1, 2], [1, 2, 3])),
    "labels of other lengths": (ValueError, lambda d: d.hamming(["a"], ["a", "b"])),
    "unknown metric": (ValueError, lambda d: d.pdist(X, "nearness")),
    "a number for a metric": (TypeError, lambda d: d.pdist(X, 2)),
    "a native keyword": (TypeError, lambda d: d.pdist(X, device="cpu")),
    "another metric's parameter": (TypeError, lambda d: d.pdist(X, "euclidean", p=3)),
    "negative weights": (ValueError, lambda d: d.euclidean(X[0], X[1], [1, -1])),
    "short variances": (TypeError, lambda d: d.seuclidean(X[0], X[1], [1])),
    "nothing true": (ValueError, lambda d: d.sokalsneath([0, 0], [0, 0])),
    "complex angle": (TypeError, lambda d: d.cosine([1j], [1])),
    "narrow out": (ValueError, lambda d: d.pdist(X, "cosine", out=np.empty(3, "f4"))),
    "strided out": (ValueError, lambda d: d.pdist(X, out=np.empty(6)[::2])),
    "no triangle": (ValueError, lambda d: d.squareform(np.ones(4))),
    "oblong": (ValueError, lambda d: d.squareform(X, checks=False)),
    "diagonal": (ValueError, lambda d: d.squareform(np.eye(2))),
    "forced": (ValueError, lambda d: d.squareform([1], "tovector")),
    "volume": (ValueError, lambda d: d.squareform(np.zeros((1, 1, 1)))),
    "no pairs": (ValueError, lambda d: d.num_obs_y([])),
}


@pytest.mark.parametrize("case", WRONG)
def test_errors_have_scipys_type(case):
    error, call = WRONG[case]
    for module in peer, distance:
        with pytest.raises(error):
            call(module)


def test_a_function_is_not_known_by_its_name_alone():
    @functools.wraps(peer.euclidean)
    def disguised(u, v):
        return 1.0

    assert (distance.cdist(X, X, disguised) == 1).all()


def test_what_is_not_supported_says_so():
    with pytest.raises(NotImplementedError, match="makes an array of its data"):
        distance.cdist(X, X, functools.partial(peer.minkowski, p=3))
    with pytest.raises(NotImplementedError, match="complex128"):
        distance.euclidean([1j], [1])
    with pytest.raises(NotImplementedError, match="axis"):
        distance.jensenshannon(X, X, axis=None)
    with pytest.raises(ValueError, match="must hold points"):
        distance.directed_hausdorff(X[:0], X)
