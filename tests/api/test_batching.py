"""kmeans_batch."""

import numpy as np
import pytest
import reference
import scipy.sparse
from helpers import assert_same, blobs

from truemeans import kmeans, kmeans_batch


@pytest.fixture
def slices(monkeypatch):
    """Seven problems that are strided views of one table, and that each get a thread."""
    monkeypatch.setattr("truemeans.api.batch.LEAST_WORK_FOR_A_THREAD", 0)
    return blobs(np.random.default_rng(0), 600, 42).reshape(600, 7, 6).transpose(1, 0, 2)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"effort": "fast", "seed": 5},
        {"init": "k-means++", "max_iter": 2},
        {"metric": "cosine"},
        {"init": "random", "min_size": 140},
        {"init": np.eye(4, 6), "weights": np.arange(600) % 3},
    ],
)
def test_it_equals_separate_calls(slices, options):
    batch = kmeans_batch(slices, 4, threads=3, **options)
    assert (batch.centers.shape, batch.labels.shape, len(batch)) == ((7, 4, 6), (7, 600), 7)
    for i, X in enumerate(slices):
        alone = kmeans(X, 4, **options)
        assert_same(batch[i], alone)
        np.testing.assert_array_equal(batch.centers[i], alone.centers)
        assert (batch.inertia[i], batch.converged[i]) == (alone.inertia, alone.converged)


def test_each_problem_may_have_its_own_start_and_weights(slices):
    weights = np.random.default_rng(0).random((7, 600))
    batch = kmeans_batch(slices, init=slices[:, :5], weights=weights)
    for result, X, own in zip(batch, slices, weights, strict=True):
        assert_same(result, kmeans(X, init=X[:5], weights=own))
    np.testing.assert_array_equal(batch.predict(slices), batch.labels)


def test_a_generator_is_drawn_on_in_order(slices):
    batch = kmeans_batch(slices, 3, init="random", seed=np.random.default_rng(1), threads=3)
    random = np.random.default_rng(1)
    for result, X in zip(batch, slices, strict=True):
        assert_same(result, kmeans(X, 3, init="random", seed=random))


def test_a_list_of_sparse_problems(slices):
    batch = kmeans_batch([scipy.sparse.csr_array(X) for X in slices], init=slices[0, :3])
    np.testing.assert_array_equal(batch.centers, kmeans_batch(slices, init=slices[0, :3]).centers)


def test_a_bad_cell_is_named_by_problem_and_row(slices):
    slices[5, 17, 2] = np.nan
    with pytest.raises(ValueError, match="problem 5: X has nan in row 17, column 2"):
        kmeans_batch(slices, 3, threads=3)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"Xs": np.eye(3)}, ValueError, r"\(B, n, d\)"),
        ({"Xs": []}, ValueError, "no problems"),
        ({"Xs": [np.eye(3), np.eye(4)]}, ValueError, r"Xs\[1\] has shape \(4, 4\)"),
        ({"init": np.ones((3, 2, 3))}, ValueError, "init is for 3 problems, but Xs holds 2"),
        ({"callback": print}, TypeError, "does not take 'callback'"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        kmeans_batch(**{"Xs": [np.eye(3)] * 2, "k": 2, **arguments})


def test_each_problem_equals_the_oracle(slices):
    batch = kmeans_batch(slices, init=slices[:, :5], threads=3)
    for result, X in zip(batch, slices, strict=True):
        assert_same(result, reference.lloyd(X, X[:5]))


def test_a_fault_in_the_last_problem_is_found_before_any_fit(monkeypatch):
    monkeypatch.setattr("truemeans.api.batch.fit", None)
    Xs, weights = np.random.default_rng(0).random((3, 20, 2)), np.ones((3, 20))
    with pytest.raises(ValueError, match=r"^tol"):
        kmeans_batch(Xs, 2, tol=-1)
    weights[2, 5] = -1
    with pytest.raises(ValueError, match=r"^problem 2: the weight of row 5"):
        kmeans_batch(Xs, 2, weights=weights)
