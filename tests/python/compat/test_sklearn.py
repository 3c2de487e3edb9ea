import inspect
import pickle

import numpy as np
import pytest
import sklearn
from scipy import sparse
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn import neighbors as peer
from sklearn.cluster import DBSCAN
from sklearn.datasets import load_digits, make_blobs
from sklearn.manifold import TSNE, trustworthiness
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import hotloop as hl
from hotloop.sklearn import KNeighborsTransformer, NearestNeighbors, RadiusNeighborsTransformer

# scikit-learn warns of a precomputed graph whose rows are not sorted.
pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.EfficiencyWarning")


@pytest.fixture
def blobs():
    return make_blobs(90, n_features=6, centers=3, random_state=0)


def assert_same_graph(graph, expected):
    assert (type(graph), graph.shape) == (type(expected), expected.shape)
    assert graph.dtype == np.float64
    np.testing.assert_array_equal(graph.indptr, expected.indptr)
    np.testing.assert_array_equal(graph.indices, expected.indices)
    np.testing.assert_allclose(graph.data, expected.data, rtol=1e-9)


@estimator_checks.parametrize_with_checks(
    [
        KNeighborsTransformer(),
        KNeighborsTransformer(mode="connectivity", metric="cosine"),
        NearestNeighbors(),
        RadiusNeighborsTransformer(),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_set_output_transform,
    ],
)
def test_checks_of_feature_names(check):
    check("KNeighborsTransformer", KNeighborsTransformer())


def test_parameters_are_scikit_learns_and_device():
    def describe(kind):
        parameters = inspect.signature(kind).parameters.values()
        return [(each.name, each.kind, each.default) for each in parameters]

    device = ("device", inspect.Parameter.KEYWORD_ONLY, None)
    assert describe(KNeighborsTransformer) == [*describe(peer.KNeighborsTransformer), device]


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"p": 1, "n_neighbors": 1},
        {"p": np.inf, "algorithm": "kd_tree", "leaf_size": 2, "n_jobs": 1},
        {"p": 3, "metric_params": {"w": np.arange(1.0, 7.0)}},
        {"p": None, "metric_params": {"p": 1.5}},
        *({"metric": name} for name in ("braycurtis", "canberra", "cosine", "l1", "infinity")),
        {"metric": "seuclidean", "metric_params": {"V": np.arange(1.0, 7.0)}},
        {"metric": "mahalanobis", "metric_params": {"VI": np.eye(6) + 1}},
        {"metric": "mahalanobis", "metric_params": {"V": np.eye(6) + 1}},
    ],
)
def test_the_graph_is_scikit_learns(rng, options, mode):
    rows, queries = rng.random((40, 6)), rng.random((9, 6))
    ours = KNeighborsTransformer(mode=mode, **options).fit(rows)
    theirs = peer.KNeighborsTransformer(mode=mode, **options).fit(rows)
    assert_same_graph(ours.transform(queries), theirs.transform(queries))
    assert_same_graph(ours.kneighbors_graph(None, 3, mode), theirs.kneighbors_graph(None, 3, mode))
    np.testing.assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())


def test_the_graph_follows_the_configured_sparse_interface():
    if "sparse_interface" not in sklearn.get_config():
        pytest.skip("this scikit-learn has only sparse matrices")
    with sklearn.config_context(sparse_interface="sparray"):
        assert type(KNeighborsTransformer().fit_transform(np.eye(6))) is sparse.csr_array


def test_zero_distances_are_stored_and_ties_go_to_the_lowest_index():
    search = KNeighborsTransformer(n_neighbors=1)
    graph = search.fit_transform([[7], [7], [7], [9]])
    assert graph.data.tolist() == [0, 0, 0, 0, 0, 0, 0, 2]
    assert graph.indices.tolist() == [0, 1, 0, 1, 0, 1, 3, 0]
    assert search.kneighbors(return_distance=False).tolist() == [[1], [0], [0], [0]]


@pytest.mark.parametrize("metric", ["braycurtis", "cosine"])
def test_zero_rows_are_at_zero_from_each_other_and_at_one_from_the_rest(metric):
    search = KNeighborsTransformer(n_neighbors=3, metric=metric).fit([[-1, -1], [0, 0], [2, 2]])
    distances, indices = search.kneighbors([[0, 0], [2, 2]])
    np.testing.assert_allclose(distances[:, :2], [[0, 1], [0, 1]], atol=1e-12)
    assert indices[:, 0].tolist() == [1, 2]
    assert indices[1].tolist() == [2, 1, 0]


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_statistics_come_from_the_fitted_rows_alone(rng, metric):
    rows, queries = rng.normal(size=(30, 3)) * [1e-6, 1, 1e6], rng.normal(size=(8, 3)) * 50
    statistics = {
        "seuclidean": {"V": rows.var(axis=0, ddof=1)},
        "mahalanobis": {"VI": np.linalg.inv(np.cov(rows.T))},
    }
    expected = np.sort(cdist(queries, rows, metric, **statistics[metric]))[:, :5]
    search = KNeighborsTransformer(metric=metric).fit(rows)
    np.testing.assert_allclose(search.kneighbors(queries)[0], expected, rtol=1e-9)
    np.testing.assert_allclose(search.kneighbors(queries[:1])[0], expected[:1], rtol=1e-9)
    assert search.metric_params is None


def test_a_constant_feature_is_left_out_of_the_variances(rng):
    rows, queries = rng.normal(size=(2, 30, 3))
    rows[:, 1] = 0.1
    variances = rows[:, ::2].var(axis=0, ddof=1)
    expected = np.sort(cdist(queries[:, ::2], rows[:, ::2], "seuclidean", V=variances))[:, :5]
    search = KNeighborsTransformer(metric="seuclidean").fit(rows)
    np.testing.assert_allclose(search.kneighbors(queries)[0], expected, rtol=1e-12)


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
@pytest.mark.parametrize(
    ("dtype", "scales"), [("f4", [2.0**-70, 1, 2.0**80]), ("f8", [2.0**-900, 1, 2.0**900])]
)
def test_the_statistics_ignore_the_scales_of_the_columns(rng, metric, dtype, scales):
    rows = (rng.normal(size=(30, 3)) @ rng.normal(size=(3, 3))).astype(dtype)
    expected = np.sort(squareform(pdist(rows.astype(float), metric)))[:, 1:6]
    search = KNeighborsTransformer(metric=metric).fit((rows * scales).astype(dtype))
    np.testing.assert_allclose(search.kneighbors()[0], expected, rtol=1e-6)


def test_it_feeds_a_classifier(blobs):
    rows, labels = blobs
    labels = np.where(np.arange(90) % 3 == 0, 0, labels)  # so that the votes are not unanimous
    vote = peer.KNeighborsClassifier(weights="distance", metric="precomputed")
    ours = make_pipeline(KNeighborsTransformer(metric="canberra"), vote).fit(rows[:60], labels[:60])
    theirs = peer.KNeighborsClassifier(weights="distance", metric="canberra")
    expected = theirs.fit(rows[:60], labels[:60]).predict_proba(rows[60:])
    np.testing.assert_allclose(ours.predict_proba(rows[60:]), expected)


def test_the_radius_graph_gives_dbscan_the_right_clusters_of_the_digits():
    digits = load_digits().data
    ours = make_pipeline(
        RadiusNeighborsTransformer(radius=22), DBSCAN(22, min_samples=10, metric="precomputed")
    )
    expected = DBSCAN(22, min_samples=10).fit_predict(digits)
    assert expected.max() + 1 == 12
    np.testing.assert_array_equal(ours.fit_predict(digits), expected)


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
def test_the_radius_graph_is_scikit_learn_s(blobs, mode):
    rows, queries = blobs[0][:60], blobs[0][60:]
    graph = RadiusNeighborsTransformer(mode=mode, radius=3).fit(rows).transform(queries)
    expected = peer.RadiusNeighborsTransformer(mode=mode, radius=3).fit(rows).transform(queries)
    assert_same_graph(graph.sorted_indices(), expected.sorted_indices())


@pytest.mark.parametrize("has_queries", [False, True])
def test_nearest_neighbors_finds_what_scikit_learn_finds(blobs, has_queries):
    queries = blobs[0][60:] if has_queries else None
    ours, theirs = (
        it(radius=2.5).fit(blobs[0][:60]) for it in (NearestNeighbors, peer.NearestNeighbors)
    )
    ours = pickle.loads(pickle.dumps(ours))
    assert_same_graph(*(it.kneighbors_graph(queries, mode="distance") for it in (ours, theirs)))
    found, expected = (it.radius_neighbors(queries, sort_results=True) for it in (ours, theirs))
    for part, wanted in zip(found, expected, strict=True):
        assert (part.dtype, part.shape) == (wanted.dtype, wanted.shape)
        assert list(map(len, part)) == list(map(len, wanted))
        np.testing.assert_allclose(np.concatenate(part), np.concatenate(wanted))


def test_it_feeds_tsne(blobs):
    tsne = TSNE(perplexity=10, max_iter=300, metric="precomputed", init="random", random_state=0)
    embedding = make_pipeline(KNeighborsTransformer(n_neighbors=31), tsne).fit_transform(blobs[0])
    assert trustworthiness(blobs[0], embedding) > 0.9


def test_it_searches_on_the_named_device_after_pickling(rng, monkeypatch, device):
    rows = rng.random((40, 6), "f4")
    search = pickle.loads(pickle.dumps(KNeighborsTransformer(device=device).fit(rows)))
    devices, index = [], hl.Index
    monkeypatch.setattr(hl, "Index", lambda *a, **k: devices.append(k["device"]) or index(*a, **k))
    graph = search.transform(hl.asarray(rows, device))
    assert (devices, graph.dtype) == ([device], np.float64)
    np.testing.assert_allclose(graph.data, np.sort(cdist(rows, rows))[:, :6].ravel(), rtol=1e-5)


def test_tensors_give_the_same_graph(rng, torch):
    rows, search = rng.random((10, 3)), KNeighborsTransformer()
    assert_same_graph(search.fit_transform(torch.from_numpy(rows)), search.fit_transform(rows))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"mode": "weights"}, ValueError, "mode"),
        ({"algorithm": "hash"}, ValueError, "algorithm"),
        ({"n_neighbors": 0}, ValueError, "n_neighbors"),
        ({"n_neighbors": 2.5}, TypeError, "n_neighbors"),
        ({"metric": "mahal"}, ValueError, "metric"),
        ({"metric": "precomputed"}, NotImplementedError, "metric"),
        ({"p": -1}, ValueError, r"\bp\b"),
        ({"metric": "cosine", "metric_params": {"V": [1, 1]}}, TypeError, r"\bV\b"),
        ({"metric": "mahalanobis"}, ValueError, "singular"),
        ({"device": "opencl:99"}, hl.DeviceError, "opencl"),
    ],
)
def test_fit_refuses_wrong_parameters(options, error, message):
    with pytest.raises(error, match=message):
        KNeighborsTransformer(**options).fit(np.arange(20.0).reshape(10, 2))


def test_rows_that_cannot_be_searched_are_refused():
    with pytest.raises(ValueError, match="feature 1 of X is constant"):
        KNeighborsTransformer(metric="mahalanobis").fit([[1, 0.1], [2, 0.1], [4, 0.1]])
    with pytest.raises(ValueError, match="needs 6 fitted rows"):
        KNeighborsTransformer().fit_transform(np.eye(5))
    with pytest.raises(TypeError, match="dense"):
        KNeighborsTransformer().fit(sparse.eye(9, format="csr"))
