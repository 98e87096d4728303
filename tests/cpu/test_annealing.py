"""The steps of annealing on packed rows, against the same steps in NumPy."""

import itertools

import numpy as np
import pytest
import reference

from truemeans.cpu.annealing.batches import endless_batches
from truemeans.cpu.annealing.nearby import RIVALS_AUDITED, NearbyMeans
from truemeans.cpu.dense import DenseReader

N, K, BATCHES, CANDIDATES = 1003, 300, 4, 16


@pytest.mark.parametrize(("n", "length"), [(12, 4), (13, 4), (15, 4), (3, 2)])
def test_a_pass_holds_each_row_once(n, length):
    coming = endless_batches(n, length, np.random.default_rng(0))
    for _ in range(3):
        ids = [each.ids(n) for each in itertools.islice(coming, length)]
        assert sorted(np.concatenate(ids)) == list(range(n))


@pytest.fixture(params=[5, 33, 70])
def started(request):
    """Rows, centres, weights, and their means once one batch has been labelled in full."""
    random = np.random.default_rng(0)
    X, centers = np.split(random.normal(size=(N + K, request.param)), [N])
    weights = random.integers(3, size=N).astype(float)
    means = NearbyMeans(DenseReader(X, 2), weights, centers, False, N // BATCHES + 1, CANDIDATES)
    means.draw(stretches := next(endless_batches(N, BATCHES, random)), 1.0)
    means.label(K)
    means.find_neighbours(np.arange(K))
    means.queue.run()
    return X, centers, weights, means, stretches.ids(N)


def assert_nearly(found, expected):
    """Packing rounds each cell to about four digits."""
    np.testing.assert_allclose(found, expected, rtol=2e-3, atol=1e-3)


def test_a_full_look_finds_the_nearest_centre_and_the_neighbours(started):
    X, centers, _, means, ids = started
    squares, between = reference.distances(X[ids], centers), reference.distances(centers, centers)
    rivals = np.take_along_axis(squares, means.rivals[ids], 1)
    np.testing.assert_array_equal(means.batch.ids[: len(ids)], ids)
    assert_nearly(rivals[:, 0], squares.min(axis=1))
    assert_nearly(rivals, np.sort(rivals))
    assert all(len(set(own)) == len(own) for own in means.rivals[ids].tolist())
    neighbours = np.take_along_axis(between, means.near.neighbours, 1)
    assert_nearly(neighbours, np.sort(between)[:, :CANDIDATES])
    gaps = means.gaps(np.arange(101), np.arange(101, K)) / means.frame.scale**2
    assert_nearly(gaps, between[:101, 101:].min(axis=1))


def test_an_audit_sees_what_a_visit_then_mends(started):
    X, centers, _, means, ids = started
    squares = reference.distances(X[ids], centers)
    means.rivals[ids] = stale = means.rivals[ids][:, ::-1]
    known, least = means.audit(ids) / means.frame.scale**2
    assert_nearly(least, squares.min(axis=1))
    assert_nearly(known, np.take_along_axis(squares, stale[:, :RIVALS_AUDITED], 1).min(axis=1))
    means.visit(0.0)
    means.queue.run()
    assert_nearly(squares[np.arange(len(ids)), means.batch.labels[: len(ids)]], least)


def test_the_means_follow_the_labels_through_single_moves(started):
    X, centers, weights, means, _ = started
    coming = endless_batches(N, BATCHES, np.random.default_rng(1))
    for stretches in itertools.islice(coming, BATCHES):
        means.draw(stretches, 1.0)
        means.label(K)
    means.settle()
    before = means.rivals[:, 0].copy()
    for stretches in itertools.islice(coming, BATCHES):
        means.draw(stretches, 1.0)
        means.move_rows_singly()
    found, labels = means.write(centers.copy()), means.rivals[:, 0]
    mass, sums = np.bincount(labels, weights, K), np.zeros(centers.shape)
    np.add.at(sums, labels, X * weights[:, None])
    assert (labels != before).any()
    assert_nearly(means.mass, mass)
    assert_nearly(found[mass > 0], sums[mass > 0] / mass[mass > 0, None])
