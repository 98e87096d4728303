"""What every search must achieve, on the kinds of data that trap one."""

import itertools

import numpy as np
import pytest
import reference
import scipy.sparse
from helpers import blobs

from truemeans import BisectingKMeans, KMeans, MiniBatchKMeans, kmeans

EFFORTS = ["fast", "balanced", "best"]


def with_far_groups(n, d, groups=5, size=20):
    """A flat bulk, and a few small groups far from it. Also gives each group's rows."""
    random = np.random.default_rng(0)
    X = random.normal(size=(n, 2)) @ random.normal(size=(2, d)) + 0.1 * random.normal(size=(n, d))
    members = random.choice(n, (groups, size), replace=False)
    X[members] = 100 * random.normal(size=(groups, 1, d)) + random.normal(size=(groups, size, d))
    return X, members


def assert_each_has_a_cluster(result, members):
    for group in members:
        assert result.sizes[np.unique(result.labels[group])].sum() == len(group)


@pytest.mark.parametrize("effort", EFFORTS)
@pytest.mark.parametrize(("n", "d", "k"), [(200_000, 50, 12), (40_000, 50, 40)])
def test_small_far_groups_get_centres(n, d, k, effort):
    X, members = with_far_groups(n, d)
    assert_each_has_a_cluster(kmeans(X, k, effort=effort), members)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("effort", ["fast", "balanced"])
def test_groups_that_the_sample_missed_get_centres(effort, form, monkeypatch):
    X, members = with_far_groups(60_000, 16, size=5)
    ordinary = np.setdiff1d(np.arange(0, len(X), 10), members)
    samples = []

    def without_the_groups(rows, *_):
        samples.append(rows.subset(ordinary))
        return samples[-1]

    monkeypatch.setattr("truemeans.algorithms.search.effort.rows_to_search", without_the_groups)
    assert_each_has_a_cluster(kmeans(form(X), 12, effort=effort), members)
    assert len(samples) == {"fast": 1, "balanced": 2}[effort]  # The second is around the groups.


def test_one_heavy_row_counts_as_a_group():
    X, weights = blobs(np.random.default_rng(0), 30_000, 40, count=60), np.ones(30_000)
    X[7], weights[7] = 12, 400
    assert_each_has_a_cluster(kmeans(X, 50, weights=weights, effort="fast"), [[7]])


@pytest.mark.parametrize("effort", ["fast", "balanced"])
def test_hundreds_of_tight_blobs_are_all_found(effort):
    random = np.random.default_rng(0)
    truth = 30 * random.normal(size=(300, 64))
    X = truth[np.arange(9000) % 300] + random.normal(size=(9000, 64))
    assert set(kmeans(X, 300, effort=effort).sizes) == {30}


@pytest.mark.parametrize("effort", EFFORTS)
def test_as_many_clusters_as_distinct_rows_cost_nothing(effort):
    random = np.random.default_rng(0)
    X = random.normal(size=(100, 60))[random.zipf(1.5, 50_000) % 100]
    result = kmeans(X, 100, effort=effort)
    assert (result.inertia, result.sizes.all()) == (0, True)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "fit",
    [
        lambda X, seed: MiniBatchKMeans(14, random_state=seed).fit(X),
        lambda X, seed: MiniBatchKMeans(14, init="random", random_state=seed).fit(X),
        lambda X, seed: MiniBatchKMeans(14, random_state=seed).partial_fit(X),
        lambda X, seed: BisectingKMeans(14, random_state=seed).fit(X),
        lambda X, seed: KMeans(14, init="random", max_iter=1, random_state=seed).fit(X),
        lambda X, seed: KMeans(14, effort="fast", random_state=seed).fit(X),
    ],
)
def test_no_estimator_leaves_a_cluster_empty(fit, seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(18, 3))[np.append(np.arange(18), random.zipf(1.5, 5000) % 18)]
    model = fit(X.astype(np.float32), seed)
    assert len(set(model.labels_)) == len(np.unique(model.cluster_centers_, axis=0)) == 14


def gain_from_single_moves(X, labels, weights):
    """The share of the inertia that the rows' best moves would save, each on its own."""
    mass = np.bincount(labels, weights)
    means = np.array(
        [np.average(X[labels == c], 0, weights[labels == c]) for c in range(len(mass))]
    )
    squares, rows = reference.distances(X, means), np.arange(len(X))
    join = squares * mass / (mass + weights[:, None])
    join[rows, labels] = np.inf
    rest = mass[labels] - weights
    leave = squares[rows, labels] * mass[labels] / np.where(rest > 1e-9, rest, np.inf)
    return weights @ np.maximum(leave - join.min(axis=1), 0) / (weights @ squares[rows, labels])


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_with_few_rows_to_a_cluster_single_moves_have_nothing_left_to_gain(form, is_weighted):
    random = np.random.default_rng(0)
    X = random.normal(size=(2500, 200)) * (random.random((2500, 200)) < 0.1)
    weights = random.uniform(0.5, 2, len(X)) if is_weighted else np.ones(len(X))
    left = [
        gain_from_single_moves(X, kmeans(form(X), 200, init=init, weights=weights).labels, weights)
        for init in ("auto", "k-means++")
    ]
    assert left[0] < 3e-4 < 3e-3 < left[1]


def test_single_moves_help_under_cosine_too():
    X = np.random.default_rng(0).normal(size=(2500, 100))
    plain = min(kmeans(X, 200, init="k-means++", metric="cosine", seed=s).inertia for s in range(3))
    assert kmeans(X, 200, metric="cosine").inertia < 0.98 * plain


@pytest.mark.parametrize("k", [7, 250, 499, 999])
def test_an_even_column_is_cut_evenly_though_many_cuts_tie(k):
    size, larger = divmod(1000, k)
    costs = [count * (count**2 - 1) / 12 for count in (size, size + 1)]
    best = (k - larger) * costs[0] + larger * costs[1]
    assert kmeans(np.arange(1000.0), k).inertia == pytest.approx(best, rel=1e-12)


def test_a_column_with_many_clusters_matches_the_quadratic_recurrence():
    values = np.sort(np.random.default_rng(0).standard_t(3, 400))
    runs = np.full((401, 401), np.inf)
    for start, end in itertools.combinations(range(401), 2):
        runs[start, end] = np.var(values[start:end]) * (end - start)
    best = runs[0]
    for k in range(2, 301):
        best = (best[:, None] + runs).min(axis=0)
        if k % 30 == 0:
            assert kmeans(values, k).inertia == pytest.approx(best[-1], rel=1e-9)


def test_size_limits_are_searched_in_regions_without_loss():
    random = np.random.default_rng(0)
    truth = 1000 * random.random((300, 2))
    X = np.repeat(truth, 6, axis=0) + 0.5 * random.normal(size=(1800, 2))
    result = kmeans(X, 300, min_size=6, max_size=6)
    assert set(result.sizes) == {6}
    assert result.inertia <= kmeans(X, init=truth, min_size=6, max_size=6).inertia * 1.001


def test_centres_are_shared_out_well_among_curves():
    """Along a line of length L, m centres cost L^2 / (12 m^2) a row, so the optimum is known."""
    random, lengths = np.random.default_rng(0), np.geomspace(1, 12, 12)
    along = np.linspace(0, 1, 1000)[:, None, None] * lengths[:, None] * np.eye(12, 30)
    X = (along + 100 * random.normal(size=(12, 30))).reshape(-1, 30)
    shares = 90 * lengths ** (2 / 3) / (lengths ** (2 / 3)).sum()
    assert kmeans(X, 90).inertia < 1.02 * (1000 * lengths**2 / (12 * shares**2)).sum()


def test_repeated_rows_move_together():
    random = np.random.default_rng(0)
    distinct, repeats = random.normal(size=(60, 60)), random.zipf(1.5, 60).clip(0, 100)
    weighted = kmeans(distinct, 20, weights=repeats, effort="best").inertia
    assert kmeans(distinct.repeat(repeats, axis=0), 20).inertia < 1.003 * weighted


def test_many_centres_are_searched_among_neighbours_alike_on_any_threads(compiled, monkeypatch):
    from truemeans.algorithms.search import annealing

    random, made, usual = np.random.default_rng(0), [], annealing.NearbyAnnealer.outcome
    X = random.normal(size=(12_000, 12)) @ random.normal(size=(12, 60))
    monkeypatch.setattr(
        annealing.NearbyAnnealer, "outcome", lambda own: made.append(own) or usual(own)
    )
    one, several = (kmeans(X, 500, threads=count) for count in (1, 5))
    assert len(made) == 2
    assert one.centers.tobytes() == several.centers.tobytes()
    monkeypatch.setattr(annealing, "suits_neighbourhoods", lambda *_: False)
    assert one.inertia < 1.003 * kmeans(X, 500).inertia
