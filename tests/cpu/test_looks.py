"""First looks, in bytes and at sketches: their bounds are true, and they change no label."""

import numpy as np
import pytest
import reference
from helpers import KINDS, blobs, check, force_look, near_ties

from truemeans import assign, kmeans
from truemeans.cpu import team
from truemeans.cpu.dense import DenseReader
from truemeans.cpu.looks import choosing, coarse, sketches
from truemeans.cpu.screen import labeller
from truemeans.cpu.screen.packing import FAR, frame_for
from truemeans.cpu.screen.spaces import KEPT

SHAPES = {
    "normal": lambda random, size: random.normal(size=size),
    "equal magnitudes": lambda random, size: random.choice([-1.0, 1.0], size),
    "one sign": lambda random, size: np.ones(size) * random.normal(size=(size[0], 1)),
    "a few large cells": lambda random, size: random.normal(size=size) ** 7,
    "one block": lambda random, size: random.normal(size=(size[0], 1)) * (np.arange(size[1]) < 20),
    "flat": lambda random, size: flat(random, *size),
}


def flat(random, n, d):
    """Rows within five dimensions, whose sketches are as far apart as they are."""
    return random.normal(size=(n, 5)) @ random.normal(size=(5, d))


@pytest.fixture(params=["bytes", "sketches"])
def spaces(request, monkeypatch, compiled):
    return force_look(monkeypatch.setattr, request.param)


def has_looked(spaces):
    return any(space.finalists.any() for space in spaces)


def last_tile_scored(X, centers):
    """The scorer, after it has looked at the last 16 rows on one thread."""
    scorer = labeller.ScreenLabeller(DenseReader(X, 1), len(centers), len(X))
    scorer.frame.origin[:] = 0
    scorer.nearest(centers)
    scorer.space.shortlist[: len(centers)] = np.arange(len(centers))
    scoring = scorer.look.method.scoring(scorer.tiles.packed, scorer.space, scorer.look_space)
    scoring.run(0, (len(X) // 16 - 1, len(centers)))
    return scorer


@pytest.mark.parametrize("d", [24, 67, 130, coarse.WIDEST])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_scores_and_the_errors_are_those_of_the_bytes(shape, d, monkeypatch):
    force_look(monkeypatch.setattr, "bytes")
    X = SHAPES[shape](np.random.default_rng(d), (256, d))
    scorer = last_tile_scored(X, X[:96].copy())
    look, X, offset = scorer.look.method, X * scorer.frame.scale, coarse.OFFSETS & 0xFF
    steps, norms, errors = look.space.tile.terms.reshape(-1, 16)[:3].astype(float)
    rows = look.space.tile.words.reshape(-1, 16).T.copy().view(np.int8)[:, :d] * steps[:, None]
    whole = look.centers.words.view(np.uint8)[:96, :d] - float(offset)
    centers = whole * look.centers.terms[:96, :1]
    lengths = np.linalg.norm(centers, axis=1)

    scores, found = lengths[:, None] ** 2 - 2 * centers @ rows.T, scorer.look_space.scores[:96]
    assert (abs(found - scores) <= 1e-6 * (lengths[:, None] ** 2 + norms)).all()
    np.testing.assert_allclose(norms, (rows**2).sum(axis=1), 1e-6)
    assert (np.linalg.norm(rows - X[-16:], axis=1) <= errors).all()
    relative = scorer.look_space.terms[48]
    assert (np.linalg.norm(centers - X[:96], axis=1) <= relative * lengths).all()
    assert relative < 0.6


@pytest.mark.parametrize("shape", SHAPES)
def test_rough_scores_bound_the_distances_from_below(shape, spaces):
    X = SHAPES[shape](np.random.default_rng(0), (256, 70))
    scorer = last_tile_scored(X, X[:96].copy())
    norms, absolute, _, (relative, *_) = scorer.look_space.terms.reshape(4, 16).astype(float)
    rough = np.sqrt(np.maximum(scorer.look_space.scores[:96] + norms, 0))
    true = np.linalg.norm(X[:96, None] - X[-16:], axis=2) * scorer.frame.scale
    lower = rough * (1 - relative) - absolute - 1e-3 * np.sqrt(norms)
    assert (lower <= true).all()
    if shape == "flat":
        assert np.median(lower / true) > 0.9


@pytest.mark.parametrize("kind", KINDS)
def test_a_fit_equals_the_oracle(kind, spaces):
    X = KINDS[kind](np.random.default_rng(0), 600, 33)
    check(X, X[:120], max_iter=6)
    assert spaces


@pytest.mark.parametrize("kind", KINDS)
def test_several_nearest_equal_the_oracle(kind, spaces):
    X = KINDS[kind](np.random.default_rng(0), 600, 33)
    expected = np.argsort(reference.distances(X, X[:300]), kind="stable")[:, :3]
    np.testing.assert_array_equal(assign(X, X[:300], top=3), expected)
    assert spaces


def labels_near_ties_truly():
    random = np.random.default_rng(0)
    centers = flat(random, 100, 40)
    X = near_ties(random, centers, 4000)
    return (assign(X, centers, threads=1) == reference.distances(X, centers).argmin(axis=1)).all()


@pytest.mark.parametrize("top", [1, 2])
def test_rows_too_far_for_an_upper_bound_keep_all_their_centres(top, spaces):
    random = np.random.default_rng(0)
    X, centers = random.normal(size=(300, 40)), random.normal(size=(200, 40))
    X[7::10] *= 10.0 ** random.uniform(12, 16, (30, 1))
    expected = np.argsort(reference.distances(X, centers), kind="stable")[:, :top]
    np.testing.assert_array_equal(assign(X, centers, top=top), expected)


def test_rows_that_have_an_upper_bound_only_in_int16(spaces):
    """They are just short of too far, and the look's wider margins take them for beyond it."""
    random = np.random.default_rng(0)
    X, centers = random.normal(size=(12_369, 200)), random.normal(size=(1000, 200))
    far = X[7::16]
    lengths = FAR / 4 / frame_for(X).scale * random.uniform(0.96, 1, (len(far), 1))
    far *= lengths / np.linalg.norm(far, axis=1, keepdims=True)
    expected = reference.distances(far, centers).argmin(axis=1)
    np.testing.assert_array_equal(assign(X, centers)[7::16], expected)


@pytest.mark.parametrize("top", [None, 3])
def test_a_bound_that_leaves_many_pairs_is_tightened(top, spaces):
    """A long common part, to either side, leaves a look little to tell the centres apart by."""
    random = np.random.default_rng(0)
    points = random.normal(size=(1100, 400))
    points[:, 0] = 400 * random.choice([-1, 1], 1100)
    X, centers = np.split(points, [800])
    expected = np.argsort(reference.distances(X, centers), kind="stable")[:, : top or 1]
    np.testing.assert_array_equal(assign(X, centers, top=top).reshape(800, -1), expected)


def test_near_ties(spaces):
    assert labels_near_ties_truly()
    assert has_looked(spaces)


def test_axes_that_stretch_distances_would_be_noticed(monkeypatch, compiled):
    force_look(monkeypatch.setattr, "sketches")
    axes = sketches.leading_axes
    monkeypatch.setattr(
        sketches, "leading_axes", lambda *given: axes(*given) * np.r_[1.3, [1] * 10][:, None]
    )
    assert labels_near_ties_truly()  # They are shrunk.
    monkeypatch.setattr(sketches, "MOST_SQUARED_NORM", 2)
    assert not labels_near_ties_truly()


def test_bytes_without_their_centres_errors_would_be_noticed(monkeypatch, compiled):
    force_look(monkeypatch.setattr, "bytes")
    random = np.random.default_rng(0)
    # Rows of one cell are held exactly, so the centres' errors are all that there is.
    centers, X = random.normal(size=(300, 40)), np.eye(40)[random.integers(40, size=4000)]
    X *= random.uniform(-9, 9, (4000, 1))
    scorer, expected = last_tile_scored(X, centers), reference.distances(X, centers).argmin(axis=1)
    for is_weakened in (False, True):
        scorer.look.method.centers.errors[:] *= not is_weakened
        team.perform([scorer.scoring([scorer.labelling(centers)], len(X))], 1)
        assert (scorer.found[: len(X)] == expected).all() != is_weakened


def test_it_rules_out_most_centres_and_changes_no_bit(spaces, monkeypatch):
    random = np.random.default_rng(0)
    X = blobs(random, 10_000, 9, count=300) @ random.normal(size=(9, 48))

    def answers():
        fit = kmeans(X, init=X[:600], max_iter=12)
        assert "bounds" in {sweep.method for sweep in fit.sweeps}
        return (
            fit.centers,
            fit.labels,
            *assign(X, fit.centers, top=3, return_distances=True, threads=1),
        )

    found = answers()
    assert 0 < spaces[-1].counts[KEPT] < 500
    monkeypatch.setattr(labeller, "choose_look", lambda *_: None)
    for ours, plain in zip(found, answers(), strict=True):
        np.testing.assert_array_equal(ours, plain)


def test_sketches_are_chosen_for_flat_rows_and_not_for_noise():
    random = np.random.default_rng(0)
    for X, is_sketched in ((flat(random, 4000, 200), True), (random.random((4000, 200)), False)):
        frame = labeller.frame_for(X)
        look = choosing.choose_look(X, 10**6, X[1:1000:2], frame, 1, 1)
        assert (look is not None and look.choice.axes is not None) == is_sketched
