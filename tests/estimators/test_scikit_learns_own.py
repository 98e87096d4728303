"""scikit-learn's installed k-means tests, run with our estimators in the place of theirs."""

import importlib
from unittest import mock

import numpy as np
import pytest
import sklearn.cluster

import truemeans

OURS = ["KMeans", "MiniBatchKMeans", "BisectingKMeans", "k_means", "kmeans_plusplus"]
LEFT_OUT = {
    "test_sample_weight_init": "calls a private method",
    "test_sample_weight_zero": "calls a private method",
    "test_kmeans_blas_limited_in_openmp_loop": "spies on a private function",
    "test_kmeans_tol_scaled_by_mean_feature_variance": "reads a private attribute",
    "test_kmeans_plusplus_sparse_int64_indices": "expects a refusal of what we accept",
    "test_kmeans_verbose": "matches the wording of `verbose`",
    "test_minibatch_declared_convergence": "matches the wording of `verbose`",
    "test_kmeans_plusplus_wrong_params": "matches the wording of an error",
    "test_warning_elkan_1_cluster": "`algorithm` changes nothing here, so it needs no warning",
    "test_kmeans_relocated_clusters": "by rule 3, a relocated row stays in its old cluster's mean",
}

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(autouse=True)
def any_wording(monkeypatch):
    """Warnings must be of the same class, but are in our own words."""
    warns = pytest.warns
    monkeypatch.setattr(pytest, "warns", lambda category, match: warns(category))


@pytest.fixture
def global_random_seed():
    return 42


@pytest.fixture
def global_dtype():
    return np.float64


def _their_tests():
    with mock.patch.multiple(sklearn.cluster, **{name: getattr(truemeans, name) for name in OURS}):
        for name in ("test_k_means", "test_bisect_k_means"):
            tests = vars(importlib.import_module(f"sklearn.cluster.tests.{name}"))
            yield from ((key, test) for key, test in tests.items() if key.startswith("test_"))


globals().update({name: test for name, test in _their_tests() if name not in LEFT_OUT})
