"""Ranks centres for packed points by the screen's scores alone, as a search needs no referee."""

from typing import NamedTuple

import numpy as np

from truemeans.core import costs
from truemeans.core.types import Array, Span
from truemeans.cpu.jit import as_int, inline, own, task
from truemeans.cpu.jit.signatures import F32, I32, I64, F32x2, I32x2
from truemeans.cpu.layout import TILE, each_thread
from truemeans.cpu.screen.estimates import score_tile
from truemeans.cpu.screen.packing import SQUARE, STEP, Packed, PackedCenters, one_tile
from truemeans.cpu.simd import (
    Vector,
    bits,
    first_least,
    gather,
    load,
    load_bank,
    load_each,
    minimum,
    prefetch_each,
    repeat,
    splat,
    store,
    store_apart,
    transpose,
    where,
)
from truemeans.cpu.team import Step

CENTERS_IN_CACHE = 256
GROUP = 8
NO_SQUARES, NO_LABELS = np.empty(0, np.float32), np.empty(0, np.int32)
NO_RANKS = np.empty((0, 0), np.int32)


class Ranking(NamedTuple):
    """What is wanted. Any array may be empty."""

    nearest: I32x2  # For each point, the nearest first.
    by_groups: bool  # Whether only the best of each GROUP centres may be listed, which is quicker.
    labels: I32  # For each place in the batch,
    squares: F32  # as are these.


class RankingSpace(NamedTuple):
    """One thread's."""

    ids: I64
    tile: Packed
    scores: F32x2
    least: F32x2  # (top, TILE), ascending,
    names: I32x2  # and their centres.


def ranking_space(thread_count: int, words: int, top: int) -> RankingSpace:
    return RankingSpace(
        each_thread(thread_count, (2 * TILE,), np.int64),
        # There is room to write whole squares.
        one_tile(thread_count, words, spare_tiles=-(-SQUARE // words)),
        each_thread(thread_count, (CENTERS_IN_CACHE + GROUP, TILE), np.float32),
        each_thread(thread_count, (top, TILE), np.float32),
        each_thread(thread_count, (top, TILE), np.int32),
    )


@inline
def _gather_tile(points: PackedCenters, ids: I64, tile: Packed) -> None:
    """Of the first TILE ids. It starts fetching the next ones."""
    width = points.words.shape[1]
    for part in range(0, TILE, SQUARE):
        chosen, upcoming = load(ids, part, SQUARE), load(ids, TILE + part, SQUARE)
        for word in range(0, tile.words.shape[1], SQUARE):
            prefetch_each(points.words, upcoming, width, word)
            block = transpose(load_each(points.words, chosen, width, word, SQUARE))
            store_apart(tile.words, word * TILE + part, TILE, block)
        store(tile.terms, STEP + part, gather(points.terms, chosen, 2, 0))
        prefetch_each(points.terms, upcoming, 2, 0)


@inline
def _insert(space: RankingSpace, top: int, scores: Vector, names: Vector) -> None:
    for at in range(0, top * TILE, TILE):
        least, theirs = load(space.least, at, TILE), load(space.names, at, TILE)
        wins = scores < least
        store(space.least, at, minimum(scores, least))
        store(space.names, at, where(wins, names, theirs))
        scores, names = where(wins, least, scores), where(wins, theirs, names)


@task
def _rank(
    worker: int,
    span: Span,
    points: PackedCenters,
    ids: I64,
    centers: PackedCenters,
    shortlist: I32,
    wanted: Ranking,
    spaces: RankingSpace,
) -> None:
    """The shortlist ends in GROUP more copies of its last centre."""
    space, top = own(spaces, worker), max(1, wanted.nearest.shape[1])
    far, listed = splat(np.float32(np.inf), TILE), len(shortlist) - GROUP
    for start in range(span[0], span[1], TILE):
        for i in range(2 * TILE):
            space.ids[i] = ids[min(start + i, span[1] - 1)]
        _gather_tile(points, space.ids, space.tile)
        for at in range(0, top * TILE, TILE):
            store(space.least, at, far)
        for first in range(0, listed, CENTERS_IN_CACHE):
            some, count = shortlist[first:], min(CENTERS_IN_CACHE, listed - first)
            score_tile(space.tile, as_int(0), centers, some, count, space.scores)
            store(space.scores, count * TILE, repeat(far, GROUP))
            for place in range(0, count, GROUP if wanted.by_groups else 1):
                best = load(space.scores, place * TILE, TILE), splat(some[np.uint64(place)], TILE)
                if wanted.by_groups:
                    scores = load_bank(space.scores, place * TILE, TILE, TILE, GROUP)
                    best = first_least(best, scores, load(some, place, GROUP))
                if bits(best[0] < load(space.least, (top - 1) * TILE, TILE)):
                    _insert(space, top, best[0], best[1])
        for i in range(min(TILE, span[1] - start)):
            point = np.uint64(space.ids[i])
            for place in range(wanted.nearest.shape[1]):
                wanted.nearest[point, place] = space.names[place, i]
            if wanted.labels.size:
                wanted.labels[start + i] = space.names[0, i]
            if wanted.squares.size:
                wanted.squares[start + i] = max(space.least[0, i] + points.terms[point, 1], 0)


def ranking(
    points: PackedCenters,
    ids: Array,
    centers: PackedCenters,
    among: Array,
    wanted: Ranking,
    space: RankingSpace,
) -> Step:
    """For the points `ids`."""
    assert -(-len(among) // (GROUP if wanted.by_groups else 1)) >= max(1, wanted.nearest.shape[1])
    shortlist = np.empty(len(among) + GROUP, np.int32)
    shortlist[: len(among)], shortlist[len(among) :] = among, among[-1]
    d = 2 * space.tile.words.shape[1]
    cost = costs.SCREEN.of(len(ids), d, len(among)) + costs.COPY.of(len(ids), d)
    return Step([_rank(points, ids, centers, shortlist, wanted, space)], len(ids), cost, TILE)
