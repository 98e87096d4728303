"""Fits from nothing but k."""

import itertools
import tracemalloc
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import reference
import scipy.sparse
from helpers import KINDS, WEIGHTS, blobs
from hypothesis import given, settings
from hypothesis import strategies as st

from truemeans import kmeans
from truemeans.backends.local.rows import LocalRows
from truemeans.fit import options

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared" / "data"
STARTS = [{"effort": "fast"}, {}, {"init": "k-means++"}, {"init": "random"}]
# These reach dynamic programming, swaps alone, condensing by boxes and by screen, and annealing.
SHAPES = [(3000, 1, 7), (300, 5, 12), (9000, 2, 20), (9000, 9, 6), (9000, 60, 40)]


def assert_belongs(result, X, weights=None):
    answer = reference.lloyd(X, result.centers, max_iter=0, weights=weights)
    np.testing.assert_array_equal(result.labels, answer.labels)
    assert result.inertia == pytest.approx(answer.inertia, rel=1e-9, abs=0)


@pytest.mark.parametrize("start", [*STARTS, {"effort": "best"}], ids=str)
@pytest.mark.parametrize(("n", "d", "k"), SHAPES)
def test_a_seed_gives_the_same_bits_on_any_threads_and_memory(compiled, n, d, k, start):
    random = np.random.default_rng(d)
    X, weights = blobs(random, n, d, spread=1), None if k % 4 else random.integers(3, size=n)
    first = kmeans(X, k, seed=5, weights=weights, threads=1, **start)
    assert_belongs(first, X, weights)
    for threads, memory in [(3, None), (2, 0)]:
        seed = np.random.default_rng(5)
        again = kmeans(X, k, seed=seed, weights=weights, threads=threads, memory=memory, **start)
        assert again.centers.tobytes() == first.centers.tobytes()


def test_other_seeds_give_other_starts():
    X = np.random.default_rng(0).random((500, 2))
    starts = [kmeans(X, 5, init="random", max_iter=0, seed=seed) for seed in (0, 1, None, None)]
    assert len({start.centers.tobytes() for start in starts}) == 4


@pytest.mark.filterwarnings("ignore:only .* can be filled")
@settings(max_examples=200)
@given(
    st.sampled_from(sorted(KINDS)),
    st.sampled_from(sorted(WEIGHTS)),
    st.sampled_from([1, 2, 17, 200, 4200]),
    st.sampled_from([1, 2, 7, 50]),
    st.sampled_from([1, 2, 3, 17]),
    st.sampled_from(STARTS),
    st.booleans(),
)
def test_awkward_data_ends_on_a_fixed_point_with_every_cluster_filled(
    kind, weighting, n, d, k, start, sparse
):
    random = np.random.default_rng(n + d + k)
    X, weights, k = KINDS[kind](random, n, d), WEIGHTS[weighting](random, n), min(k, n)
    X[0, 0] += not np.abs(X).max() > 1e-99
    result = kmeans(scipy.sparse.csr_array(X) if sparse else X, k, weights=weights, tol=0, **start)
    assert_belongs(result, X, weights)
    if result.converged:
        weighted = slice(None) if weights is None else weights > 0
        assert len(set(result.labels[weighted])) == k or result.inertia == 0
        np.testing.assert_array_equal(
            reference.lloyd(X, result.centers, 1, weights=weights).centers, result.centers
        )


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(("n", "d", "k"), [(1500, 2, 50), (20_000, 3, 60), (12_000, 64, 120)])
def test_every_planted_cluster_is_found(n, d, k, form):
    random = np.random.default_rng(0)
    truth = random.normal(size=(k, d)) * (2 if d > 3 else 200)
    planted = np.sort(random.integers(k, size=n))
    X = truth[planted] + random.normal(size=(n, d))
    assert kmeans(form(X), k).inertia <= kmeans(X, init=truth).inertia * (1 + 1e-6)


def test_rare_far_rows_get_clusters_of_their_own():
    X = blobs(np.random.default_rng(0), 100_000, 3, count=5, spread=20)
    X[[5, 70_000]] = [[1e6, 0, 0], [0, 9.97e36, 0]]
    assert sorted(kmeans(X, 7).sizes)[:3] == [1, 1, pytest.approx(20_000, rel=0.05)]


@pytest.mark.parametrize("start", STARTS, ids=str)
def test_fewer_distinct_rows_than_clusters(start):
    X = np.repeat([[0.1, 0], [0.7, 0], [1.3, 0]], [3, 3000, 3], axis=0)
    with pytest.warns(UserWarning, match="only 3 of the 5"):
        result = kmeans(X, 5, **start)
    assert (result.converged, result.inertia, result.centers.shape) == (True, 0, (5, 2))
    assert sorted(kmeans(np.repeat([0, 1], [300, 2]), 2, **start).sizes) == [2, 300]


@pytest.mark.parametrize("init", ["random", "k-means++"])
def test_seeding_follows_the_weights(init):
    X, weights = np.arange(4.0), [0, 1, 3, 0]
    firsts = [
        kmeans(X, 1, init=init, weights=weights, max_iter=0, seed=seed).centers.item()
        for seed in range(400)
    ]
    assert set(firsts) == {1, 2}
    assert firsts.count(2) == pytest.approx(300, abs=30)


@pytest.mark.parametrize("kind", ["blobs", "lattice", "far blobs", "outliers", "tiny"])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_the_costs_behind_k_means_plus_plus(compiled, kind, form):
    random = np.random.default_rng(0)
    X, weights = KINDS[kind](random, 5001, 11), random.random(5001)
    tracker = LocalRows(form(X), weights, options.resources(3)).checked().cost_tracker(9)
    costs = np.full(len(X), np.inf)
    for step in range(6):
        candidates = X[random.integers(len(X), size=9)]
        trials = np.minimum(costs[:, None], reference.distances(X, candidates))
        best, totals = int(tracker.gains(candidates).argmax()), weights @ trials
        assert step == 0 or totals[best] == pytest.approx(totals.min(), rel=1e-9)
        assert tracker.commit(best).sum() == pytest.approx(totals[best], rel=1e-9)
        costs = trials[:, best]
        np.testing.assert_allclose(tracker.costs[: len(X)], costs, rtol=1e-9)


def least_inertia(values, weights, k):
    """Every way to cut the sorted values, in exact arithmetic."""
    pairs = sorted((Fraction(x), Fraction(w)) for x, w in zip(values, weights, strict=True) if w)

    def cost(run):
        return sum(w * x * x for x, w in run) - sum(w * x for x, w in run) ** 2 / sum(
            w for _, w in run
        )

    costs = {
        span: cost(pairs[slice(*span)]) for span in itertools.combinations(range(len(pairs) + 1), 2)
    }
    return min(
        sum(costs[span] for span in itertools.pairwise([0, *cuts, len(pairs)]))
        for cuts in itertools.combinations(range(1, len(pairs)), min(k, len(pairs)) - 1)
    )


@pytest.mark.filterwarnings("ignore:only .* can be filled")
@settings(max_examples=150)
@given(
    st.sampled_from(["blobs", "tenths", "far blobs", "tails", "tiny"]),
    st.integers(2, 6),
    st.integers(0, 999),
)
def test_one_column_gets_the_global_optimum(kind, k, seed):
    random = np.random.default_rng(seed)
    values = KINDS[kind](random, 15, 1)[:, 0]
    values[: seed % 3] = random.choice([9.97e36, -1e12], seed % 3)
    weights = np.append(random.integers(4, size=14), 1.0)
    found = kmeans(values, k, weights=weights).inertia
    assert found == pytest.approx(
        float(least_inertia(values, weights.tolist(), k)), rel=1e-9, abs=0
    )


def test_a_long_column_matches_the_quadratic_recurrence(compiled):
    values = np.sort(np.random.default_rng(0).standard_t(3, 4500))
    sums, squares = (np.append(0, np.cumsum(values**power)) for power in (1, 2))
    best = np.full((6, len(values) + 1), np.inf)
    best[0, 0] = 0
    for end in range(1, len(values) + 1):
        runs = squares[end] - squares[:end] - (sums[end] - sums[:end]) ** 2 / np.arange(end, 0, -1)
        best[1:, end] = (best[:-1, :end] + runs).min(axis=1)
    assert kmeans(values, 5, threads=3).inertia == pytest.approx(best[-1, -1], rel=1e-10)


@pytest.mark.parametrize("kind", ["blobs", "tails", "far blobs", "outliers", "offset"])
@pytest.mark.parametrize("weighting", ["none", "whole"])
def test_merging_stretches_keeps_the_optimum(kind, weighting, monkeypatch):
    random = np.random.default_rng(1)
    values, weights = KINDS[kind](random, 3000, 1), WEIGHTS[weighting](random, 3000)
    unmerged = [kmeans(values, k, weights=weights).inertia for k in range(2, 14)]
    monkeypatch.setattr("truemeans.cpu.search.one_column.FEWEST_BLOCKS", 8)
    monkeypatch.setattr("truemeans.cpu.search.one_column.BLOCKS_PER_RUN", 3)
    merged = [kmeans(values, k, weights=weights).inertia for k in range(2, 14)]
    assert merged == pytest.approx(unmerged, rel=1e-10)


@pytest.mark.skipif(not SHARED.exists(), reason="needs the classic data sets")
def test_more_effort_comes_closer_to_the_best_known():
    known = [
        line.split(",") for line in (SHARED / "optimum/best_known.csv").read_text().split()[1::4]
    ]
    for effort, allowed in [("fast", 0.05), ("balanced", 0.005), ("best", 0.0005)]:
        gaps = [
            kmeans(
                np.load(SHARED / f"optimum/{name}.npz")["X"].astype(float), int(k), effort=effort
            ).inertia
            / float(sse)
            - 1
            for name, k, sse in known
        ]
        assert np.maximum(gaps, 0).mean() < allowed


def test_ctrl_c_during_a_search_leaves_centres(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("truemeans.algorithms.search.annealing.revival.revive", interrupt)
    with pytest.raises(KeyboardInterrupt) as caught:
        kmeans(blobs(np.random.default_rng(0), 9000, 60), 40)
    assert caught.value.centers.shape == (40, 60)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({}, TypeError, "pass k"),
        ({"k": 4}, ValueError, "only 3 row"),
        ({"k": 2, "init": "kmeans++"}, ValueError, "'k-means\\+\\+'"),
        ({"k": 2, "effort": "most"}, ValueError, "effort must be"),
        ({"init": [1, 2], "effort": "best"}, ValueError, "leave out one"),
        ({"k": 2, "seed": -1}, ValueError, "seed must be at least 0"),
        ({"k": 2, "X": [1, 2, np.nan]}, ValueError, "row 2"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        kmeans(**{"X": [1, 2, 3], **arguments})


@pytest.mark.parametrize("seed", range(3))
def test_annealing_gives_far_rows_their_own_centres(seed):
    random = np.random.default_rng(0)
    X = blobs(random, 30_000, 64, count=20)
    X[:20] += 300 * random.normal(size=(20, 64))
    assert np.count_nonzero(kmeans(X, 40, seed=seed).sizes == 1) == 20


def test_a_search_ignores_a_majority_of_rows_without_weight():
    X = blobs(np.random.default_rng(0), 30_000, 64, count=20)
    weighted = kmeans(X, 20, weights=np.arange(len(X)) % 500 == 0)
    np.testing.assert_array_equal(weighted.centers, kmeans(X[::500], 20).centers)


def test_one_column_with_weights_too_far_apart_for_float64_sums():
    assert kmeans(np.arange(8.0) ** 2, 6, weights=[1e16] * 2 + [1] * 6).inertia == pytest.approx(
        33.5
    )


def test_a_small_wide_sparse_matrix_is_not_made_dense():
    X = scipy.sparse.random_array((100, 15_000), density=0.001, format="csr", rng=0)
    kmeans(X, 3)
    tracemalloc.start()
    kmeans(X, 3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 100 * 15_000


def test_the_search_of_many_narrow_rows_keeps_near_its_memory_budget():
    X = np.random.default_rng(0).random((1_000_000, 2), np.float32)
    kmeans(X[:5000], 200)  # Loading the kernels would count.
    tracemalloc.start()
    kmeans(X, 200, max_iter=2, memory="10MB", threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 45 * len(X)


def test_annealing_among_neighbours_labels_every_row_however_few_passes_are_due():
    from truemeans.algorithms.search.annealing import anneal
    from truemeans.algorithms.search.effort import Effort
    from truemeans.backends.local.rows import LocalRows
    from truemeans.core.resources import Resources

    random = np.random.default_rng(0)
    X = random.normal(size=(20_000, 32))
    schedule = Effort().schedule._replace(
        large_cluster=0.1, least_steps=1, spare_work=0, single_move_passes=0
    )
    found = anneal(LocalRows(X, None, Resources(2)), X[:300], schedule, random, lambda *_: None)
    assert np.bincount(found.labels).max() < len(X) / 20
