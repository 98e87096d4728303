"""`assign(top=m)` against the oracle."""

import dask.array
import numpy as np
import pytest
import reference
import scipy.sparse
from helpers import KINDS, blobs, near_ties
from hypothesis import given, settings
from hypothesis import strategies as st

from truemeans import assign


def check(X, centers, top, given=None, **options):
    table = reference.distances(X, centers)
    expected, given = np.argsort(table, kind="stable")[:, :top], X if given is None else given
    np.testing.assert_array_equal(assign(given, centers, top=top, **options), expected)
    labels, distances = assign(given, centers, top=top, return_distances=True, **options)
    np.testing.assert_array_equal(labels, expected)
    np.testing.assert_allclose(
        np.square(distances), np.take_along_axis(table, expected, 1), rtol=1e-9
    )


@settings(max_examples=300)
@given(
    st.sampled_from(sorted(KINDS)),
    st.sampled_from([1, 17, 150]),
    st.sampled_from([1, 3, 9, 40, 53]),
    st.sampled_from([(1, 1), (5, 5), (9, 2), (70, 1), (70, 32), (300, 7), (300, 290)]),
    st.sampled_from([np.asarray, np.asfortranarray, scipy.sparse.csr_array]),
    st.integers(0, 999),
)
def test_it_equals_the_oracle(compiled, kind, n, d, counts, form, seed):
    random, (k, top) = np.random.default_rng(seed), counts
    X, centers = np.split(KINDS[kind](random, n + k, d), [n])
    X[: n // 2] = near_ties(random, centers, n // 2)
    X[0, 0] += not np.abs(X).max() > 1e-99
    check(X, centers, top, form(X), threads=3)


@pytest.mark.parametrize(("offset", "d", "top"), [(0, 16, 9), (1000, 16, 9), (1000, 50, 2)])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_near_ties_at_every_rank(compiled, offset, d, top, form):
    """Centres come in close pairs, so a margin that is too small swaps some."""
    random = np.random.default_rng(0)
    centers = np.repeat(random.normal(size=(40, d)), 2, axis=0) + offset
    centers[::2] += random.normal(size=(40, d)) * 10.0 ** random.uniform(-9, -3, (40, 1))
    X = random.normal(size=(3000, d)) + offset
    check(X, centers, top, form(X))


@pytest.mark.parametrize("d", [48, 71])
def test_centres_that_only_the_order_of_addition_tells_apart(compiled, d):
    """A row's cells are all equal, and each centre has a twin with its cells shuffled."""
    random = np.random.default_rng(d)
    centers = random.normal(size=(30, d)).astype(np.float32).astype(np.float64)
    centers = np.vstack([centers, random.permuted(centers, axis=1)])
    check(np.repeat(random.normal(size=(200, 1)).astype(np.float32), d, axis=1), centers, 2)


@pytest.mark.parametrize("scale", [1e-22, 1, 1e19, 1e45])
def test_wide_rows_that_float32_would_move_across_a_border(compiled, scale):
    random = np.random.default_rng(0)
    centers = (random.normal(size=(20, 64)) + 3000).astype(np.float32).astype(np.float64)
    X = near_ties(random, centers, 500) + 1e-5 * random.normal(size=(500, 64))
    scale = 2.0 ** np.round(np.log2(scale))
    check(X * scale, centers * scale, 2)


def test_every_back_end_on_the_cpu(either_engine, tmp_path):
    X = blobs(np.random.default_rng(0), 3000, 6)
    np.save(tmp_path / "X.npy", X)
    for source in (X, tmp_path / "X.npy", dask.array.from_array(X, 1100)):
        check(X, X[:20], 4, source, memory="100kB")
    assert assign(X[:0], X[:20], top=4).shape == (0, 4)
    with pytest.raises(ValueError, match="top is 21, but there are only 20"):
        assign(X, X[:20], top=21)


def test_cosine(either_engine):
    X = blobs(np.random.default_rng(0), 300, 6)
    check(reference.unit(X), reference.unit(X[:20]), 5, X, metric="cosine")
    assert assign(0 * X[:1], X[:20], top=3, metric="cosine").tolist() == [[0, 1, 2]]
