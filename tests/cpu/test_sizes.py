"""min_size and max_size."""

import numpy as np
import pytest
import reference
import scipy.optimize
import scipy.sparse
from helpers import KINDS, WEIGHTS, blobs
from hypothesis import given, settings
from hypothesis import strategies as st

from truemeans import KMeans, assign, kmeans, load
from truemeans.core.types import SizeLimits
from truemeans.cpu.sizes import engine as limited
from truemeans.cpu.sizes.trials import PricedSettler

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


@pytest.mark.parametrize("limit", ["size", "weighted size", "weight"])
@pytest.mark.parametrize(("d", "spread"), [(2, 1), (2, 30), (11, 1)])
def test_prices_value_a_trial_as_a_flow_would_and_never_flatter_it(limit, d, spread):
    """Among clumps that are far apart, prices may swing until the trial is given up."""
    random, by_weight = np.random.default_rng(d), limit == "weight"
    X, weights = blobs(random, 1500, d, count=4, spread=spread), random.uniform(1, 9, 1500)
    weights = np.ones(1500) if limit == "size" else weights
    total = weights.sum() if by_weight else 1500
    sizes = SizeLimits(
        np.zeros(6), total * np.array([0.1, 0.1, 0.2, 0.2, 0.2, 0.2]), total, by_weight
    )
    settler = PricedSettler(X, weights, 6, sizes, 2)
    values = settler.values_of(X[:24].reshape(4, 6, d).copy(), np.inf) * weights.mean()
    options = {"max_weight": sizes.most} if by_weight else {"max_size": sizes.most.astype(int)}
    for trial, value in enumerate(values):
        exact = kmeans(X, init=settler.keep(trial)[0], weights=weights, max_iter=0, **options)
        assert 0.98 < value / exact.inertia < (1.02 if spread == 1 else np.inf)


@pytest.mark.parametrize("rows", [2, 40])
def test_the_search_finds_planted_groups_of_the_allowed_size(rows):
    """Prices settle the trials of the larger groups, and flows those of the smaller."""
    random = np.random.default_rng(rows)
    places = np.array([(x, y) for x in range(4) for y in range(3)]) * 9.0
    groups = places[:, None] + random.normal(size=(12, rows, 2))
    planted = np.square(groups - groups.mean(axis=1, keepdims=True)).sum()
    for seed in range(4):
        fits = [
            kmeans(groups.reshape(-1, 2), 12, max_size=rows, seed=seed, threads=threads)
            for threads in (1, 3)
        ]
        assert fits[0].inertia == pytest.approx(planted)
        np.testing.assert_array_equal(fits[0].centers, fits[1].centers)


@pytest.mark.parametrize("kind", sorted(KINDS))
@pytest.mark.parametrize("weighting", sorted(WEIGHTS))
def test_the_search_meets_its_limits_on_any_data(kind, weighting):
    random = np.random.default_rng(0)
    X, weights = KINDS[kind](random, 90, 3), WEIGHTS[weighting](random, 90)
    result = kmeans(X, 5, weights=weights, min_size=16, max_size=20)
    assert 16 <= result.sizes.min() <= result.sizes.max() <= 20
    assert np.isfinite(result.centers).all()


def test_a_transfer_that_rounds_above_the_heaviest_row_does_not_go_to_and_fro():
    random = np.random.default_rng(95)
    X = random.normal(size=(200, 2)) + random.normal(size=(5, 2))[random.integers(5, size=200)] * 6
    weights = random.uniform(1, 9, 200)
    result = kmeans(X, 20, weights=weights, max_weight=(most := weights.sum() / 20 * 1.05))
    assert np.bincount(result.labels, weights).max() <= most + 9


def test_heavy_rows_do_not_mislead_the_search():
    """They would make prices swing, so flows must settle the trials."""
    ratios = []
    for seed in range(6):
        random = np.random.default_rng(seed)
        X, weights = blobs(random, 500, 2, count=5), random.lognormal(0, 2, 500)
        options = {"weights": weights, "max_weight": weights.sum() / 8 * 1.05}
        plain = min(kmeans(X, 8, init="random", seed=i, **options).inertia for i in range(3))
        ratios.append(kmeans(X, 8, **options).inertia / plain)
    assert np.median(ratios) < 1


def test_many_equal_rows_are_shared_out():
    assert kmeans(np.ones((200_000, 2)), 4, max_size=50_000).sizes.tolist() == [50_000] * 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_size": 4}, "needs 12 rows, but there are 10: with k=3 it can average at most 3.3"),
        ({"max_size": 3}, "room for 9 rows, but there are 10: .* at least 3.3"),
        ({"min_size": -1}, "min_size must be at least 0"),
        ({"min_size": 2, "X": scipy.sparse.eye_array(10)}, "does not work on sparse"),
        ({"min_size": [1, 2]}, "has 2 values, but k is 3"),
        ({"min_size": [5, 1, 1], "max_size": 4}, "above max_size for cluster 0"),
        ({"min_size": 1, "max_weight": 9}, "do not combine"),
        ({"max_weight": 9, "weights": np.arange(10)}, "room for 27 in weight, but there are 45"),
    ],
)
def test_bad_limits(options, message):
    with pytest.raises(ValueError, match=message):
        kmeans(**{"X": np.arange(10), "k": 3, **options})


@pytest.mark.parametrize("seed", range(8))
def test_limits_that_differ_are_met_at_the_least_cost(seed):
    random = np.random.default_rng(seed)
    X, least, most = blobs(random, 60, 2), np.array([0, 5, 20, 9]), np.array([3, 30, 20, 25])
    result = kmeans(X, 4, init="auto" if seed % 2 else X[:4], min_size=least, max_size=most)
    seats = np.repeat(reference.distances(X, result.centers), most, axis=1)
    is_needed = np.concatenate([np.arange(b) < a for a, b in zip(least, most, strict=True)])
    table = np.vstack([seats, np.tile(np.where(is_needed, np.inf, 0), (most.sum() - 60, 1))])
    assert ((least <= result.sizes) & (result.sizes <= most)).all()
    assert result.inertia == pytest.approx(table[scipy.optimize.linear_sum_assignment(table)].sum())


@settings(max_examples=300)
@given(
    kind=st.sampled_from(
        ["blobs", "lattice", "binary", "tenths", "duplicates", "far blobs", "sorted"]
    ),
    weighting=st.sampled_from(["whole", "tenths", "wild", "skewed"]),
    n=st.sampled_from([20, 300, 3000]),
    k=st.sampled_from([1, 2, 3, 8, 17]),
    slack=st.sampled_from([(1, 1), (0, 1), (1, 9), (0.8, 1.1)]),
    seed=st.integers(0, 999),
)
def test_weights_are_within_one_row_of_their_limits_and_zones_are_compact(
    kind, weighting, n, k, slack, seed
):
    random = np.random.default_rng(seed)
    X = KINDS[kind](random, n, 2)
    weights = random.lognormal(0, 1, n) if weighting == "skewed" else WEIGHTS[weighting](random, n)
    shares = random.dirichlet(np.full(k, 3)) if seed % 2 else np.full(k, 1 / k)
    least, most = (each * shares * weights.sum() for each in slack)
    options = {"init": X[random.integers(n, size=k)], "max_iter": seed % 5, "weights": weights}
    result = kmeans(X, min_weight=least, max_weight=most, **options)
    loads, allowed = np.bincount(result.labels, weights, k), weights.max() + 1e-9 * weights.sum()
    assert ((least - allowed <= loads) & (loads <= most + allowed)).all()
    # Each zone is a cell of a power diagram, and so is convex.
    priced = reference.distances(X, result.centers) + result.prices
    assert (priced[np.arange(n), result.labels] - priced.min(axis=1)).max() <= 1e-9 * np.abs(
        priced
    ).max()


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("limit", ["size", "weight"])
def test_predict_respects_the_limits_by_their_prices(limit, metric, tmp_path):
    random = np.random.default_rng(0)
    X, weights = (
        random.standard_t(3, (4000, 3)) ** 2,
        None if limit == "size" else random.integers(1, 9, 4000),
    )
    options = {f"max_{limit}": 500 if weights is None else weights.sum() / 8, "metric": metric}
    result = kmeans(X, 8, weights=weights, **options)
    result.save(tmp_path / "model")
    assert (assign(X, result.centers, metric=metric) != result.labels).mean() > 0.03
    for model, rows in ((result, X), (load(tmp_path / "model"), scipy.sparse.csr_array(X))):
        assert np.count_nonzero(model.predict(rows) != result.labels) <= 16
    estimator = KMeans(8, **options).fit(X, sample_weight=weights)
    assert np.count_nonzero(estimator.predict(X) != estimator.labels_) <= 16


def test_more_than_4096_limited_clusters():
    X = np.repeat(np.arange(4200.0), 2) + np.tile([0, 0.1], 4200)
    assert set(kmeans(X, init=X[::2], min_size=2, max_iter=1).sizes) == {2}
