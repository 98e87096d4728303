"""metric="cosine"."""

import tracemalloc

import numpy as np
import pytest
import reference
import scipy.sparse
from helpers import KINDS, WEIGHTS, blobs, check, methods
from hypothesis import given, settings
from hypothesis import strategies as st

from truemeans import assign, choose_k, kmeans
from truemeans.backends import cosine


def rays(random, n, d, count):
    """Rows along a few directions, of very different lengths; and each row's direction."""
    which = random.integers(count, size=n)
    rows = random.normal(size=(count, d))[which] + 0.03 * random.normal(size=(n, d))
    return rows * 10.0 ** random.uniform(-3, 3, (n, 1)), which


@pytest.mark.parametrize("form", ["copied", "in place", "sparse"])
@settings(max_examples=30)
@given(
    kind=st.sampled_from(["blobs", "lattice", "binary", "duplicates", "offset", "units", "tiny"]),
    weighting=st.sampled_from(["none", "whole"]),
    d=st.sampled_from([1, 3, 5, 8, 19]),
    seed=st.integers(0, 999),
)
def test_it_equals_the_oracle(compiled, monkeypatch, form, kind, weighting, d, seed):
    monkeypatch.setattr(cosine, "MOST_CELLS_COPIED", 0 if form == "in place" else 10**9)
    random = np.random.default_rng(seed)
    X, weights = KINDS[kind](random, 150, d), WEIGHTS[weighting](random, 150)
    X[-1] = 1
    init = random.permutation(X[X.any(axis=1)])[: random.choice([2, 7, 30])]
    check(
        X,
        init,
        given=scipy.sparse.csr_array(X) if form == "sparse" else X,
        metric="cosine",
        weights=weights,
        max_iter=8,
        tol=[0, 1e-3][seed % 2],
        empty=["keep", "relocate"][seed % 3 == 0],
    )


def test_numpy_equals_the_oracle(plain):
    X = blobs(np.random.default_rng(0), 200, 6)
    assert methods(check(X, X[:5], metric="cosine")) == {"plain"}


def test_large_rows_are_scaled_as_they_are_read():
    X = blobs(np.random.default_rng(0), 20_000, 100).astype(np.float32)
    copied = kmeans(reference.unit(X), init=X[:30], metric="cosine", max_iter=9)
    kmeans(X, init=X[:30], metric="cosine", max_iter=9)
    tracemalloc.start()
    result = kmeans(X, init=X[:30], metric="cosine", max_iter=9, memory=0, threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes
    np.testing.assert_array_equal(result.centers, copied.centers)


@pytest.mark.parametrize(("n", "d"), [(500, 3), (9000, 12), (9000, 70)])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("effort", ["fast", "balanced"])
def test_the_search_finds_directions_whatever_the_lengths(n, d, form, effort):
    X, which = rays(np.random.default_rng(3), n, d, 4)
    result = kmeans(form(X), 4, metric="cosine", effort=effort, threads=3)
    assert len(set(zip(which, result.labels, strict=True))) == 4
    assert np.linalg.norm(result.centers, axis=1) == pytest.approx(1, abs=1e-13)
    np.testing.assert_array_equal(result.predict(X), result.labels)
    alone = kmeans(form(X), 4, metric="cosine", effort=effort, threads=1)
    np.testing.assert_array_equal(alone.centers, result.centers)


def test_choose_k_counts_directions():
    assert (
        choose_k(rays(np.random.default_rng(0), 600, 9, 5)[0], range(2, 9), metric="cosine").k == 5
    )


@pytest.mark.parametrize("init", ["auto", "random", "k-means++"])
def test_rows_of_zeros_get_label_zero_and_change_nothing(init):
    X = np.array([[0, 0], [3, 0], [0, 0], [5, 0], [0, 2], [0, 0]])
    result = kmeans(X, 2, init=init, metric="cosine")
    assert sorted(result.centers.tolist()) == [[0, 1], [1, 0]]
    assert (result.inertia, result.labels[[0, 2, 5]].tolist()) == (0, [0, 0, 0])
    assert result.sizes.tolist() == np.bincount(result.labels).tolist()


def test_distances_are_between_rows_and_centres_of_length_one():
    labels, distances = assign(
        [[0, 9], [-2, 0], [0, 0]], [[5, 0], [0, 0.1]], metric="cosine", return_distances=True
    )
    assert (labels.tolist(), distances.tolist()) == ([1, 1, 0], [0, 2**0.5, 0])


def test_a_cluster_whose_rows_cancel_keeps_its_centre():
    assert kmeans([[1, 0], [-1, 0]], init=[[0, 3]], metric="cosine").centers.tolist() == [[0, 1]]


def test_one_centre_scores_zero():
    X = blobs(np.random.default_rng(0), 300, 4) + 2
    assert kmeans(X, 1, metric="cosine").score == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize(
    ("X", "init", "message"),
    [
        ([[0, 0], [0, 0]], "auto", "not all zeros"),
        ([[1, 0], [0, 1]], [[0, 0]], "row 0 of init is zero"),
        ([[1, 0], [0, 1e-170]], "auto", "row 1 of X is shorter"),
        ([[1, 0], [0, np.nan]], "auto", "nan in row 1"),
    ],
)
def test_bad_input(X, init, message):
    with pytest.raises(ValueError, match=message):
        kmeans(X, 1, init=init, metric="cosine")
