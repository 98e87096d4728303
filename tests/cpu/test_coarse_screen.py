"""The first look in bytes: no sum overflows, its errors are true, and it changes no label."""

import numpy as np
import pytest
import reference
from helpers import KINDS, blobs, check

from truemeans import assign, kmeans
from truemeans.cpu.dense import DenseReader
from truemeans.cpu.jit import FEATURES
from truemeans.cpu.screen import coarse, labeller

pytestmark = pytest.mark.skipif("avx2" not in FEATURES, reason="the products of bytes need AVX2")
SHAPES = {
    "normal": lambda random, size: random.normal(size=size),
    "equal magnitudes": lambda random, size: random.choice([-1.0, 1.0], size),
    "one sign": lambda random, size: np.ones(size) * random.normal(size=(size[0], 1)),
    "a few large cells": lambda random, size: random.normal(size=size) ** 7,
    "one block": lambda random, size: random.normal(size=(size[0], 1)) * (np.arange(size[1]) < 20),
}


@pytest.fixture(autouse=True)
def spaces(monkeypatch):
    """Switches it on for any AVX2 processor, and lists the working spaces that were made."""
    made = []

    def listed(centers):
        made.append(coarse.coarse_space(centers))
        made[-1].survivors[:] = -1
        return made[-1]

    monkeypatch.setattr(coarse, "BYTES_ARE_QUICKER", True)
    monkeypatch.setattr(labeller, "coarse_space", listed)
    return made


@pytest.mark.parametrize("d", [24, 67, 130, coarse.WIDEST])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_scores_and_the_errors_are_those_of_the_bytes(shape, d, spaces):
    X = SHAPES[shape](np.random.default_rng(d), (256, d))
    screen = labeller.ScreenLabeller(DenseReader(X, 1), 96, 0)
    screen.frame.origin[:] = 0
    screen.set_centers(X[:96].copy())
    screen.label(0, 0, 16)
    (space,), X = spaces, X * screen.frame.scale
    steps, norms, errors = space.tile.terms.reshape(3, 16).astype(float)
    rows = space.tile.words[0].T.copy().view(np.int8)[:, :d] * steps[:, None]
    centers = (space.centers.words.view(np.uint8)[:, :d] - 64.0) * space.centers.terms[:, :1]
    lengths = np.linalg.norm(centers, axis=1)

    scores = lengths[:, None] ** 2 - 2 * centers @ rows.T
    assert (abs(space.scores[:96] - scores) <= 1e-6 * (lengths[:, None] ** 2 + norms)).all()
    np.testing.assert_allclose(norms, (rows**2).sum(axis=1), 1e-6)
    assert (np.linalg.norm(rows - X[:16], axis=1) <= errors).all()
    assert (np.linalg.norm(centers - X[:96], axis=1) <= screen.coarse_error * lengths).all()
    assert screen.coarse_error < 0.6


@pytest.mark.parametrize("kind", KINDS)
def test_a_fit_equals_the_oracle(kind, spaces, compiled):
    X = KINDS[kind](np.random.default_rng(0), 600, 33)
    check(X, X[:120], max_iter=6)
    assert spaces


@pytest.mark.parametrize("kind", KINDS)
def test_several_nearest_equal_the_oracle(kind, spaces, compiled):
    X = KINDS[kind](np.random.default_rng(0), 600, 33)
    expected = np.argsort(reference.distances(X, X[:300]), kind="stable")[:, :3]
    np.testing.assert_array_equal(assign(X, X[:300], top=3), expected)
    assert any((space.survivors >= 0).any() for space in spaces)


def test_it_rules_out_most_centres_and_changes_no_bit(spaces, monkeypatch):
    X = blobs(np.random.default_rng(0), 20_000, 48, count=300)

    def answers():
        fit = kmeans(X, init=X[:600], max_iter=12)
        assert "bounds" in {sweep.method for sweep in fit.sweeps}
        return fit.centers, fit.labels, *assign(X, fit.centers, top=3, return_distances=True)

    found = answers()
    assert 0 < np.count_nonzero(spaces[-1].survivors >= 0) < 300
    monkeypatch.setattr(coarse, "BYTES_ARE_QUICKER", False)
    for ours, plain in zip(found, answers(), strict=True):
        np.testing.assert_array_equal(ours, plain)
