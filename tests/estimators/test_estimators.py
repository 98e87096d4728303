"""The estimators, in scikit-learn's machinery and against the oracle."""

import pickle

import numpy as np
import pandas as pd
import pytest
import reference
import scipy.sparse
import sklearn
from helpers import KINDS, blobs
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import truemeans
from truemeans import BisectingKMeans, KMeans, MiniBatchKMeans, k_means, kmeans, kmeans_plusplus

ESTIMATORS = [KMeans, MiniBatchKMeans, BisectingKMeans]
FORMS = [np.asarray, scipy.sparse.csr_array]
SEEDS_DIFFER = "repeating rows changes what a seed draws, as in scikit-learn"


@pytest.fixture
def X():
    return blobs(np.random.default_rng(0), 900, 6, count=4, spread=9)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(
    [estimator(3) for estimator in ESTIMATORS],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{form}_data": SEEDS_DIFFER
        for form in ("dense", "sparse")
    },
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_default_is_our_search(X):
    for options in ({}, {"effort": "fast"}, {"metric": "cosine"}, {"max_size": 160}):
        model, result = KMeans(6, random_state=3, **options).fit(X), kmeans(X, 6, seed=3, **options)
        np.testing.assert_array_equal(model.cluster_centers_, result.centers)
        np.testing.assert_array_equal(model.labels_, result.labels)


def test_given_centres_are_lloyd_with_relocation_and_the_usual_tol(X):
    init = np.vstack([X[:6], np.full(6, 999)])
    model, answer = (
        KMeans(7, init=init).fit(X),
        reference.lloyd(X, init, tol=1e-4, empty="relocate"),
    )
    np.testing.assert_array_equal(model.cluster_centers_, answer.centers)
    assert model.n_iter_ == answer.n_iter


def test_n_init_keeps_the_best_of_so_many_k_means_plus_plus_starts(X):
    random = np.random.default_rng(1)
    runs = [kmeans(X, 9, init="k-means++", seed=random).inertia for _ in range(4)]
    assert KMeans(9, n_init=4, random_state=1).fit(X).inertia_ == min(runs) < max(runs)


@pytest.mark.parametrize("options", [{"n_init": 2}, {"init": "random"}])
def test_effort_without_the_search_is_refused(X, options):
    with pytest.raises(ValueError, match="leave out one"):
        KMeans(2, effort="best", **options).fit(X)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("form", FORMS)
def test_labels_and_inertia_belong_to_the_float32_centres(estimator, metric, form):
    X = ([48.85, 2.35] + 0.001 * np.random.default_rng(0).normal(size=(3000, 2))).astype("f4")
    model = estimator(8, metric=metric, random_state=0).fit(form(X))
    assert model.cluster_centers_.dtype == np.float32
    for same in (X, X.astype("f8"), form(X)):
        np.testing.assert_array_equal(model.predict(same), model.labels_)
    scale = reference.unit if metric == "cosine" else np.float64
    table = reference.distances(scale(X), scale(model.cluster_centers_))
    assert model.inertia_ == pytest.approx(table[np.arange(3000), model.labels_].sum(), rel=1e-9)
    assert model.score(X) == pytest.approx(-table.min(axis=1).sum(), rel=1e-9)


@pytest.mark.parametrize("kind", ["blobs", "offset", "outliers", "tiny", "binary", "units"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("form", FORMS)
def test_transform_has_no_cancellation(either_engine, kind, dtype, form):
    random = np.random.default_rng(0)
    for n, d, k in [(1, 1, 1), (50, 3, 2), (333, 9, 16), (70, 40, 37), (3000, 20, 5)]:
        X = KINDS[kind](random, n + k, d).astype(dtype)
        table = KMeans.from_centers(X[:k], threads=3).transform(form(X[k // 2 :]))
        expected = np.sqrt(reference.distances(X[k // 2 :], X[:k].astype(float)))
        assert table.dtype == dtype
        np.testing.assert_allclose(table, expected, rtol=1e-6 if dtype == np.float32 else 1e-9)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_pipelines_searches_names_and_pickles(estimator, X):
    frame = pd.DataFrame(X, columns=list("abcdef"))
    pipeline = make_pipeline(StandardScaler(), estimator(random_state=0))
    name = estimator.__name__.lower()
    search = GridSearchCV(pipeline.set_output(transform="pandas"), {f"{name}__n_clusters": [2, 4]})
    best = pickle.loads(pickle.dumps(search.fit(frame).best_estimator_))
    assert list(best.transform(frame)) == [f"{name}{i}" for i in range(4)]
    with pytest.raises(ValueError, match="feature names should match"):
        best[-1].predict(frame[list("fedcba")])


def test_weights_are_routed(X):
    weights = np.arange(len(X)) % 3
    with sklearn.config_context(enable_metadata_routing=True):
        model = KMeans(4, random_state=0).set_fit_request(sample_weight=True)
        make_pipeline(model).fit(X, sample_weight=weights)
    assert model.inertia_ == kmeans(X, 4, weights=weights).inertia


def test_saving_and_predicting_without_a_fit(X, tmp_path):
    frame = pd.DataFrame(X.astype("f4"), columns=list("abcdef"))
    model = KMeans(5, metric="cosine", random_state=0).fit(frame)
    model.save(tmp_path / "model")
    loaded = truemeans.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict(frame[list("fedcba")]), model.labels_)
    rebuilt = KMeans.from_centers(loaded.centers, metric=loaded.metric)
    np.testing.assert_array_equal(rebuilt.predict(frame.to_numpy()), model.labels_)


@pytest.mark.parametrize("form", FORMS)
def test_partial_fit_keeps_weighted_running_means(X, form):
    init, weights = kmeans(X, 4).centers + 1, 1.0 + np.arange(len(X)) % 3
    model = MiniBatchKMeans(4, init=init)
    for part in np.array_split(np.arange(len(X)), 5):
        model = pickle.loads(pickle.dumps(model)).partial_fit(form(X[part]), None, weights[part])
    expected = reference.lloyd(X, init, max_iter=1, weights=weights).centers
    np.testing.assert_allclose(model.cluster_centers_, expected, rtol=1e-11)
    assert model.n_steps_ == 5


def test_a_starved_centre_is_moved_unless_that_is_switched_off(X):
    init = np.vstack([X[:3], np.full(6, 999)])
    assert MiniBatchKMeans(4, init=init, random_state=0).fit(X).cluster_centers_.max() < 99
    assert MiniBatchKMeans(4, init=init, reassignment_ratio=0).fit(X).cluster_centers_.max() == 999


def test_mini_batches_stop_by_tol_patience_or_max_iter(X):
    def steps(**options):
        return MiniBatchKMeans(4, batch_size=90, random_state=0, **options).fit(X).n_steps_

    assert steps(max_no_improvement=None) == 1000
    assert 2 < steps(max_no_improvement=None, tol=1e-4) < 200
    assert 10 < steps() < 200


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_threads_change_no_bit(compiled, estimator, X):
    one, three = (estimator(7, random_state=0, threads=count).fit(X) for count in (1, 3))
    np.testing.assert_array_equal(one.cluster_centers_, three.cluster_centers_)


def test_bisecting_splits_by_inertia_or_by_size():
    X = np.r_[np.linspace(0, 1, 90), 1000 + np.arange(10) * 9][:, None]
    for strategy, largest in [("biggest_inertia", 90), ("largest_cluster", 45)]:
        model = BisectingKMeans(3, bisecting_strategy=strategy, random_state=0, tol=0).fit(X)
        assert np.bincount(model.labels_).max() in (largest, largest + 1)


def test_bisecting_does_not_split_equal_rows_while_others_differ():
    X = np.r_[np.zeros(50), 10, 11, 12][:, None]
    model = BisectingKMeans(4, bisecting_strategy="largest_cluster", random_state=0).fit(X)
    assert sorted(model.cluster_centers_[:, 0]) == [0, 10, 11, 12]


def test_the_functions(X):
    centers, ids = kmeans_plusplus(X, 5, random_state=2)
    np.testing.assert_array_equal(centers, X[ids])
    np.testing.assert_array_equal(
        centers, kmeans(X, 5, init="k-means++", seed=2, max_iter=0).centers
    )
    result = kmeans(X, 5, seed=2)
    assert k_means(X, 5, random_state=2, return_n_iter=True)[2:] == (result.inertia, result.n_iter)


def test_partial_fit_goes_on_from_centres_that_were_set(X):
    model = MiniBatchKMeans(3, random_state=0, reassignment_ratio=0).partial_fit(X)
    model.cluster_centers_ = X[:50].copy()
    expected = reference.lloyd(X, X[:50], max_iter=1).centers
    np.testing.assert_allclose(model.partial_fit(X).cluster_centers_, expected, atol=1e-12)


def test_a_cosine_stream_takes_a_batch_of_zeros(X):
    model = MiniBatchKMeans(3, metric="cosine", random_state=0).partial_fit(X)
    before = model.cluster_centers_.copy()
    np.testing.assert_array_equal(model.partial_fit(np.zeros((1, 6))).cluster_centers_, before)


def test_bisecting_passes_over_equal_rows_whose_centre_was_rounded(X):
    rows = np.r_[np.tile(X[0], (100, 1)), X[1:50]].astype("f4")
    model = BisectingKMeans(
        8, metric="cosine", bisecting_strategy="largest_cluster", random_state=0
    )
    assert len(set(model.fit(rows).labels_)) == 8


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_callable_init_gets_floats_and_the_k_that_it_expects(estimator):
    def init(rows, k, random_state):
        assert (rows.dtype, k) == (np.float64, 2)
        return rows[:2]

    assert estimator(2, init=init).fit(np.uint8([[0], [16], [200], [255]])).inertia_ > 0


def test_a_sparse_split_that_drops_unused_columns_is_still_lloyds():
    random, X = np.random.default_rng(0), np.zeros((600, 200))
    X[:, 3::17] = blobs(random, 600, 12) * (random.random((600, 12)) < 0.5)
    model = BisectingKMeans(2, tol=0, random_state=0).fit(scipy.sparse.csr_array(X))
    answer = reference.lloyd(X, model.cluster_centers_, max_iter=1)
    np.testing.assert_array_equal(model.cluster_centers_, answer.centers)
    np.testing.assert_array_equal(model.labels_, answer.labels)


@pytest.mark.parametrize("d", [24, 25, 1000, 65_536])
def test_float32_distances_are_good_to_a_millionth_at_any_width(compiled, d):
    X = np.random.default_rng(d).choice(np.float32([0.1, 0.7]), (20, d))
    X[0], X[1] = 0.1, 0.7  # Equal terms round the same way each time.
    table = KMeans.from_centers(X[:5]).transform(X)
    assert table.dtype == np.float32
    np.testing.assert_allclose(table, np.sqrt(reference.distances(X, X[:5])), rtol=1e-6)


def test_centres_that_are_a_view_of_x_do_not_let_it_be_written_to():
    X = np.array([[-0.0, 1], [5, 5], [-0.0, 1], [5, 5]])
    MiniBatchKMeans(2, init=lambda X, k, random_state: X[:k], random_state=0).fit(X)
    assert np.signbit(X[0, 0])
