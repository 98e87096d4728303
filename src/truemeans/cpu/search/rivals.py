"""Each row's rival: the other cluster that it could join most cheaply, by Hartigan's costs.

These are estimates. They only propose moves, which are measured again before they are made.
"""

from typing import NamedTuple

import numpy as np

from truemeans.core import threads
from truemeans.core.types import Array, Dense, Span
from truemeans.cpu.dense import DenseReader
from truemeans.cpu.jit import kernel
from truemeans.cpu.screen.estimates import score_tile
from truemeans.cpu.screen.labeller import ScreenLabeller
from truemeans.cpu.screen.packing import SQUARED_NORM, TERMS, Packed, PackedCenters
from truemeans.cpu.screen.tile_loop import ScreenSpace, shortlist_all
from truemeans.cpu.simd import load, maximum, minimum, splat, store, where
from truemeans.cpu.views import TILE, round_up

LIGHTEST = 1e-30  # Of the heaviest cluster's weight, so that float32 holds it.


class Rivals(NamedTuple):
    clusters: Array
    own_costs: Array  # The squared distance to the row's own centre.
    join: Array


@kernel
def _find(
    tiles: Packed,
    first_tile: int,
    span: Span,
    centers: PackedCenters,
    mass: Array,
    labels: Array,
    weights: Array,
    space: ScreenSpace,
    found: Rivals,
) -> None:
    k = len(mass)
    shortlist_all(space, k)
    for at in range(span[0], span[1], TILE):
        slot = at // TILE - first_tile
        score_tile(tiles, slot, centers, space.shortlist, k, space.scores)
        norms = load(tiles.terms, slot * TERMS + SQUARED_NORM, TILE)
        own, weight = load(labels, at, TILE), load(weights, at, TILE)
        stay = least = splat(np.float32(np.inf), TILE)
        rivals = own
        for cluster in range(k):
            squares = maximum(load(space.scores, cluster * TILE, TILE) + norms, 0.0)
            stay = where(own == cluster, squares, stay)
            join = where(
                own == cluster, np.inf, squares * (mass[cluster] / (weight + mass[cluster]))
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
    n, screen = len(labels), ScreenLabeller(DenseReader(X, thread_count), len(centers), resident=0)
    screen.set_centers(centers)
    shares = _padded(np.maximum(weights / mass.max(), LIGHTEST), np.float32)
    given = ((mass / mass.max()).astype(np.float32), _padded(labels, np.int32), shares)
    found = Rivals(screen.found, np.empty(len(shares)), np.empty(len(shares)))

    def find(worker: int, start: int, stop: int) -> None:
        space = screen.workspace(worker).screen
        for tiles, first_tile, span in screen.packed_spans(worker, start, stop):
            _find(tiles, first_tile, span, screen.packed_centers, *given, space, found)

    threads.run(find, n, screen.cost(), thread_count, TILE, screen.most_at_once)
    unit = screen.frame.scale**-2
    return Rivals(found.clusters[:n], found.own_costs[:n] * unit, found.join[:n] * unit)
