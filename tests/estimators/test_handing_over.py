"""`to_sklearn` and `patch_sklearn`."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.cluster
from helpers import blobs
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import KBinsDiscretizer

import truemeans

NAMES = ["KMeans", "MiniBatchKMeans", "BisectingKMeans"]
X = blobs(np.random.default_rng(0), 400, 5, count=4)


@pytest.fixture
def patched():
    truemeans.patch_sklearn()
    yield
    truemeans.unpatch_sklearn()


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", NAMES)
def test_the_export_answers_alike_and_needs_nothing_of_ours(name, dtype, metric):
    table = pd.DataFrame(X.astype(dtype), columns=list("abcde"))
    ours = getattr(truemeans, name)(6, metric=metric, random_state=np.random.default_rng(0))
    stored = pickle.dumps(ours.fit(table).to_sklearn())
    assert b"truemeans" not in stored
    theirs = pickle.loads(stored)
    last = theirs[-1] if metric == "cosine" else theirs
    assert type(last) is getattr(sklearn.cluster, name)
    np.testing.assert_array_equal(last.labels_, ours.labels_)
    np.testing.assert_array_equal(theirs.predict(table), ours.predict(table))
    np.testing.assert_allclose(theirs.transform(table), ours.transform(table), atol=2e-3)
    assert theirs.score(table) == pytest.approx(ours.score(table), rel=1e-4)
    assert list(theirs.get_feature_names_out()) == list(ours.get_feature_names_out())
    assert len(set(clone(theirs).fit(table).predict(table))) == 6


def test_an_exported_stream_goes_on_from_its_counts():
    ours = truemeans.MiniBatchKMeans(4, random_state=0).partial_fit(X[:300])
    theirs = ours.to_sklearn().partial_fit(X[300:])
    np.testing.assert_allclose(theirs.cluster_centers_, ours.partial_fit(X[300:]).cluster_centers_)


def test_what_cannot_be_exported_is_refused():
    with pytest.raises(NotFittedError):
        truemeans.KMeans().to_sklearn()
    with pytest.raises(ValueError, match="limits"):
        truemeans.KMeans(4, max_size=101).fit(X).to_sklearn()


def test_a_subclass_exports_to_the_real_class_while_patched(patched):
    class Mine(sklearn.cluster.KMeans):
        pass

    assert type(Mine(3).fit(X).to_sklearn()).__module__.startswith("sklearn.")


@pytest.mark.parametrize(
    "user",
    [
        sklearn.cluster.SpectralClustering(3, gamma=0.01),
        sklearn.cluster.SpectralCoclustering(3),
        sklearn.cluster.SpectralBiclustering(2, n_components=3, n_best=2, mini_batch=True),
        GaussianMixture(3),
        GaussianMixture(3, init_params="k-means++"),
        KBinsDiscretizer(3, strategy="kmeans"),
    ],
    ids=str,
)
def test_scikit_learns_own_estimators_use_us(user, patched, monkeypatch):
    from truemeans.estimators import checks

    calls, check_size = [], checks.check_size
    monkeypatch.setattr(checks, "check_size", lambda *given: calls.append(check_size(*given)))
    clone(user).fit(abs(X))
    assert calls


def test_patching_twice_is_undone_at_once():
    before = {name: getattr(sklearn.cluster, name) for name in [*NAMES, "k_means"]}
    truemeans.patch_sklearn()
    truemeans.patch_sklearn()
    assert sklearn.cluster.KMeans is truemeans.KMeans
    truemeans.unpatch_sklearn()
    assert before == {name: getattr(sklearn.cluster, name) for name in before}
