"""min_size and max_size."""

import numpy as np
import pytest
import reference
import scipy.optimize
import scipy.sparse
from helpers import KINDS, WEIGHTS, blobs
from hypothesis import given, settings
from hypothesis import strategies as st

from truemeans import kmeans
from truemeans.cpu.sizes import engine as limited

pytestmark = pytest.mark.filterwarnings("ignore:only .* can be filled")


def least_cost(costs, least, most):
    """By the Hungarian method, with a seat for each place, and stand-ins for the spare seats."""
    n, k = costs.shape
    seats = np.repeat(costs, most, axis=1)
    must_be_taken = np.tile(np.arange(most) < least, k)
    stand_ins = np.tile(np.where(must_be_taken, np.inf, 0), (k * most - n, 1))
    table = np.vstack([seats, stand_ins])
    return table[scipy.optimize.linear_sum_assignment(table)].sum()


def assert_optimal(X, result, least, most, weights=None):
    costs = reference.distances(X, result.centers) * (1 if weights is None else weights[:, None])
    assert least <= result.sizes.min() <= result.sizes.max() <= most
    assert result.sizes.tolist() == np.bincount(result.labels, minlength=len(result.sizes)).tolist()
    assert result.inertia == pytest.approx(costs[np.arange(len(X)), result.labels].sum(), rel=1e-9)
    assert result.inertia == pytest.approx(least_cost(costs, least, most), rel=1e-9, abs=0)


@settings(max_examples=200)
@given(
    kind=st.sampled_from(sorted(KINDS)),
    weighting=st.sampled_from(["none", "none", "whole"]),
    d=st.sampled_from([1, 2, 9]),
    k=st.sampled_from([1, 2, 3, 7, 8, 20]),
    slack=st.tuples(st.sampled_from([0, 1, 3, 99]), st.sampled_from([0, 1, 3, 20])),
    seed=st.integers(0, 999),
)
def test_each_assignment_is_optimal(compiled, monkeypatch, kind, weighting, d, k, slack, seed):
    monkeypatch.setattr(limited, "FEWEST_SAMPLED", 1 + seed % 2 * 99)
    random = np.random.default_rng(seed)
    n = k * random.integers(1, 2 + 120 // k) + seed % 3
    X, weights = KINDS[kind](random, n, d), WEIGHTS[weighting](random, n)
    least, most = max(0, n // k - slack[0]), -(-n // k) + slack[1]
    options = {"init": X[random.integers(n, size=k)], "max_iter": seed % 5, "weights": weights}
    result = kmeans(X, min_size=least, max_size=most, threads=3, **options)
    assert_optimal(X, result, least, most, weights)
    alone = kmeans(X, min_size=least, max_size=most, threads=1, **options)
    np.testing.assert_array_equal(alone.labels, result.labels)


@pytest.mark.parametrize("kind", ["blobs", "lattice", "tenths"])
def test_limits_that_never_bind_change_no_bit(kind):
    X = KINDS[kind](np.random.default_rng(0), 3000, 5)
    free, limited_fit = kmeans(X, init=X[:9]), kmeans(X, init=X[:9], max_size=2999)
    np.testing.assert_array_equal(free.centers, limited_fit.centers)
    np.testing.assert_array_equal(free.labels, limited_fit.labels)


@pytest.mark.parametrize("init", ["auto", "k-means++", "random"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_equal_sizes_converge_to_the_exact_means(init, metric):
    X = blobs(np.random.default_rng(0), 420, 3, count=5)
    result = kmeans(X, 7, init=init, metric=metric, min_size=60, max_size=60, tol=0)
    rows = reference.unit(X) if metric == "cosine" else X
    assert result.stopped_by == "unchanged"
    assert_optimal(rows, result, 60, 60)
    for label, center in enumerate(result.centers):
        own = reference.lloyd(X[result.labels == label], [center], max_iter=1, metric=metric)
        assert own.centers[0].tolist() == center.tolist()


def test_the_search_beats_plain_starts_on_a_sample():
    X = blobs(np.random.default_rng(0), 12_000, 2, count=9, spread=9)
    options = {"min_size": 1150, "max_size": 1250}
    plain = [kmeans(X, 10, init="random", seed=seed, **options).inertia for seed in range(5)]
    assert kmeans(X, 10, **options).inertia <= min(plain) * 1.001


def test_many_equal_rows_are_shared_out():
    assert kmeans(np.ones((200_000, 2)), 4, max_size=50_000).sizes.tolist() == [50_000] * 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_size": 4}, r"3 x 4 = 12 rows, but there are 10: with k=3 it can be at most 3"),
        ({"max_size": 3}, r"3 x 3 = 9 rows, but there are 10: with k=3 it must be at least 4"),
        ({"min_size": -1}, "min_size must be at least 0"),
        ({"min_size": 2, "X": scipy.sparse.eye_array(10)}, "does not work on sparse"),
        ({"min_size": 1, "X": np.arange(5000), "k": 5000}, "allow up to 4,096"),
    ],
)
def test_bad_limits(options, message):
    with pytest.raises(ValueError, match=message):
        kmeans(**{"X": np.arange(10), "k": 3, **options})
