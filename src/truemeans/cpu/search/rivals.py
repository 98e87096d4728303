"""Each row's rival: the other cluster that it could join most cheaply, by Hartigan's costs.

These are estimates. They only propose moves, which are measured again before they are made.
"""

from typing import NamedTuple

import numpy as np

from truemeans.core.types import Array, Dense, Span
from truemeans.cpu import team
from truemeans.cpu.dense import DenseReader
from truemeans.cpu.jit import own, task
from truemeans.cpu.jit.signatures import F32, F64, I32
from truemeans.cpu.layout import TILE, round_up
from truemeans.cpu.screen.estimates import score_tile
from truemeans.cpu.screen.labeller import Scorer
from truemeans.cpu.screen.packing import SQUARED_NORM, TERMS, slot_of
from truemeans.cpu.screen.spaces import shortlist_all
from truemeans.cpu.screen.tile_loop import Screen
from truemeans.cpu.simd import load, maximum, minimum, splat, store, where

LIGHTEST = 1e-30  # Of the heaviest cluster's weight, so that float32 holds it.


class Rivals(NamedTuple):
    clusters: I32
    own_costs: F64  # The squared distance to the row's own centre.
    join: F64


@task
def _find(
    worker: int, span: Span, screen: Screen, mass: F32, labels: I32, weights: F32, found: Rivals
) -> None:
    k, tiles, space = len(mass), screen.tiles.packed, own(screen.spaces[0], worker)
    shortlist_all(space.shortlist, k)
    for at in range(span[0], span[1], TILE):
        slot = slot_of(screen.tiles, worker, span, at // TILE)
        score_tile(tiles, slot, screen.centers, space.shortlist, k, space.scores)
        norms = load(tiles.terms, slot * TERMS + SQUARED_NORM, TILE)
        label, weight = load(labels, at, TILE), load(weights, at, TILE)
        stay = least = splat(np.float32(np.inf), TILE)
        rivals = label
        for cluster in range(k):
            squares = maximum(load(space.scores, cluster * TILE, TILE) + norms, 0.0)
            stay = where(label == cluster, squares, stay)
            join = where(
                label == cluster, np.inf, squares * (mass[cluster] / (weight + mass[cluster]))
            )
            rivals, least = where(join < least, cluster, rivals), minimum(join, least)
        store(found.clusters, at, rivals)
        store(found.own_costs, at, stay)
        store(found.join, at, least)


def _padded(values: Array, dtype: type) -> Array:
    padded: Array = np.ones(round_up(len(values), TILE), dtype)
    padded[: len(values)] = values
    return padded


def estimate_rivals(
    X: Dense, labels: Array, weights: Array, centers: Array, mass: Array, thread_count: int
) -> Rivals:
    """For dense rows with these labels and weights, among several clusters that weigh `mass`."""
    n, scorer = len(labels), Scorer(DenseReader(X, thread_count), len(centers), resident=0)
    shares = _padded(np.maximum(weights / mass.max(), LIGHTEST), np.float32)
    given = ((mass / mass.max()).astype(np.float32), _padded(labels, np.int32), shares)
    found = Rivals(np.empty(len(shares), np.int32), np.empty(len(shares)), np.empty(len(shares)))
    finding = scorer.scoring([_find(scorer.screen(), *given, found)], n)
    team.perform([scorer.preparing(centers), finding], thread_count)
    unit = scorer.frame.scale**-2
    return Rivals(found.clusters[:n], found.own_costs[:n] * unit, found.join[:n] * unit)
