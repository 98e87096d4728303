import numpy as np
import pytest
import reference
import scipy.sparse

from truemeans import choose_k, kmeans


def planted(n, d, k):
    random = np.random.default_rng(0)
    truth = 12 * np.eye(d)[:k] if d >= k else 12 * np.arange(k)[:, None] * np.ones(d)
    return truth[random.integers(k, size=n)] + random.normal(size=(n, d))


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(("n", "d", "k"), [(400, 1, 4), (400, 2, 5), (6000, 8, 7), (6000, 70, 6)])
def test_the_planted_k_is_suggested(n, d, k, form):
    X = planted(n, d, k)
    choice = choose_k(form(X), range(2 * k, 0, -1))
    assert (choice.k, choice.has_clusters, choice.ks.tolist()) == (
        k,
        True,
        list(range(1, 2 * k + 1)),
    )
    assert str(choice).endswith(f"Suggested k: {k}")
    again = kmeans(X, init=choice.centers[k], max_iter=0)
    assert (choice.inertias[k - 1], choice.scores[k - 1]) == pytest.approx(
        (again.inertia, again.score)
    )


@pytest.mark.parametrize("d", [1, 2, 20])
@pytest.mark.parametrize("draw", ["random", "standard_normal"])
def test_noise_shows_no_clusters(draw, d):
    choice = choose_k(getattr(np.random.default_rng(0), draw)((1000, d)), range(2, 10))
    assert (choice.k, choice.has_clusters) == (1, False)
    assert "no clusters" in str(choice)
    assert choice.centers[choice.k].shape == (1, d)


def test_equal_rows_show_no_clusters():
    assert choose_k(np.ones((50, 2)), [2, 3]).k == 1


def test_the_silhouette_is_rousseeuws():
    X = planted(150, 3, 3) + 1e9
    choice = choose_k(X, [4])
    labels, apart = reference.assign(X, choice.centers[4]), np.sqrt(reference.distances(X, X))
    widths = []
    for row, own in zip(apart, labels, strict=True):
        inside = row[labels == own].sum() / (np.sum(labels == own) - 1)
        outside = min(row[labels == other].mean() for other in set(labels) - {own})
        widths.append((outside - inside) / max(inside, outside))
    assert choice.silhouettes[0] == pytest.approx(np.mean(widths), abs=1e-5)


@pytest.mark.parametrize("n", [500, 5000])
def test_rows_without_weight_do_not_count(n):
    X = planted(n, 5, 5)
    assert choose_k(X, range(2, 8), weights=X[:, 0] < 6).k == 4


@pytest.mark.parametrize(
    ("ks", "error", "message"),
    [(5, TypeError, "range"), ([], ValueError, "at least one"), ([2, 99], ValueError, "only 9")],
)
def test_bad_ks(ks, error, message):
    with pytest.raises(error, match=message):
        choose_k(np.arange(9), ks)


def test_whole_weights_are_repeats():
    weighted = choose_k([0, 10, 20], [2, 3], weights=[500] * 3)
    repeated = choose_k(np.repeat([0, 10, 20], 500), [2, 3])
    assert weighted.k == repeated.k == 3
    assert weighted.silhouettes == pytest.approx(repeated.silhouettes)


@pytest.mark.parametrize("stray", [1e5, 9.97e36])
def test_one_stray_row_adds_one_cluster(stray):
    choice = choose_k(np.vstack([planted(450, 4, 4), [stray, 0, 0, 0]]), range(2, 9))
    assert (choice.k, choice.silhouettes[3] > 0.8) == (5, True)


def test_each_fit_is_that_of_kmeans():
    X = np.random.default_rng(0).standard_t(3, (6000, 30))
    choice = choose_k(X, [3, 40], seed=4)
    for k in (3, 40):
        np.testing.assert_array_equal(choice.centers[k], kmeans(X, k, seed=4).centers)


def test_a_small_far_group_is_a_cluster():
    X = np.random.default_rng(0).normal(size=(20_150, 5))
    X[:150, 0] += 100
    assert choose_k(X, range(2, 8)).k == 2


def test_overlapping_topics_in_many_columns_are_clusters():
    random = np.random.default_rng(0)
    X = 0.3 * random.normal(size=(8, 300))[random.integers(8, size=3000)]
    X += random.normal(size=X.shape)
    assert choose_k(X, range(2, 13), metric="cosine").k == 8
    assert choose_k(random.normal(size=X.shape), range(2, 13), metric="cosine").k == 1


def test_nested_clusters_show_at_each_level():
    random = np.random.default_rng(0)
    truth = np.array([[far + x, y] for far in (0, 200) for x, y in [(0, 0), (12, 0), (6, 10)]])
    choice = choose_k(np.repeat(truth, 200, axis=0) + random.normal(size=(1200, 2)), range(2, 12))
    assert list(choice.candidates) == [choice.k, 6] == [2, 6]
    assert "finer" in choice.candidates[6]
    assert f"k=6: {choice.candidates[6]}" in str(choice)
