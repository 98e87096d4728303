"""Each dense row's m nearest centres, through the screen.

If m different centres have scores up to s, then the m-th nearest lies within the upper bound for s.
So only centres that may be as near as that are candidates. The least scores of 2m groups of centres
give such an s cheaply.
"""

import functools
from typing import NamedTuple

import numpy as np

from truemeans.core import costs, limits, threads
from truemeans.core.types import Array, Dense, Span
from truemeans.cpu.dense import DenseReader
from truemeans.cpu.exact.distances import pair_distances
from truemeans.cpu.exact.ranking import Candidates, candidates_for, list_doubts, sort_doubts
from truemeans.cpu.jit import inline, kernel
from truemeans.cpu.magnitudes import scan
from truemeans.cpu.screen.coarse import Coarse, keep_in_reach, score_coarsely, tiles_to_skip
from truemeans.cpu.screen.estimates import (
    Margins,
    highest_rival_score,
    lower_bound,
    margins_of,
    score_tile,
    upper_bound,
)
from truemeans.cpu.screen.labeller import ScreenLabeller
from truemeans.cpu.screen.packing import Packed, PackedCenters
from truemeans.cpu.screen.tile_loop import ScreenSpace, shortlist_all
from truemeans.cpu.simd import (
    Vector,
    bits,
    gather,
    lane,
    load,
    lowest_bit,
    maximum,
    minimum,
    splat,
    store,
)
from truemeans.cpu.views import LANES, TILE, DenseView, aligned

FEWEST_GROUPS = 16


class Lists(NamedTuple):
    """One thread's working space for a tile."""

    least: Array  # (m, TILE): the lowest of the groups' scores, ascending.
    places: Array  # (TILE, k + TILE): each row's candidates, by their places,
    counts: Array  # and their number.


@inline
def _mth_score(scores: Array, k: int, least: Array) -> Vector:
    top = len(least)
    groups = min(k, max(FEWEST_GROUPS, 2 * top))
    least[:] = np.inf
    for group in range(groups):
        score = splat(np.float32(np.inf), TILE)
        for center in range(group, k, groups):
            score = minimum(score, load(scores, center * TILE, TILE))
        for at in range(0, min(top, group + 1) * TILE, TILE):
            kept = load(least, at, TILE)
            store(least, at, minimum(kept, score))
            score = maximum(kept, score)
    return load(least, (top - 1) * TILE, TILE)


@kernel
def _rank(
    rows: DenseView,
    tiles: Packed,
    first_tile: int,
    span: Span,
    packed: PackedCenters,
    center_error: float,
    centers: Array,
    space: ScreenSpace,
    lists: Lists,
    found: Candidates,
    labels: Array,
    squares: Array,
    coarse: Coarse | None,
) -> None:
    k, top, resting = len(centers), labels.shape[1], 0
    shortlist_all(space, k)
    for start in range(span[0], span[1], TILE):
        slot, finalists, kept = start // TILE - first_tile, space.shortlist, k
        resting -= 1
        if coarse is not None:  # noqa: SIM102 (Numba drops this branch only if it stands alone.)
            if resting < 0:
                rough = score_coarsely(tiles, slot, coarse, finalists, k)[1]
                upper = upper_bound(_mth_score(coarse.scores, k, lists.least), rough)
                kept = keep_in_reach(coarse, finalists, k, highest_rival_score(upper, rough))
                finalists, resting = coarse.survivors, tiles_to_skip(k, kept)
        score_tile(tiles, slot, packed, finalists, kept, space.scores)
        margins = margins_of(tiles, slot, center_error)
        upper = upper_bound(_mth_score(space.scores, kept, lists.least), margins)
        threshold = highest_rival_score(upper, margins)
        lists.counts[:] = 0
        for place in range(kept):
            in_reach = bits(load(space.scores, place * TILE, TILE) <= threshold)
            while in_reach:
                i = lowest_bit(in_reach)
                lists.places[i, lists.counts[i]] = place
                lists.counts[i] += 1
                in_reach &= in_reach - 1
        for i in range(min(TILE, span[1] - start)):
            norm, absolute = lane(margins.squared_norm, i), lane(margins.absolute, i)
            own = Margins(splat(norm, TILE), splat(absolute, TILE), margins.relative)
            for at in range(0, lists.counts[i], TILE):
                chosen = load(lists.places[i], at, TILE)
                scores = gather(space.scores, chosen, TILE, i)
                store(found.centers, at, gather(finalists, chosen, 1, 0))
                store(found.lows, at, lower_bound(scores, own))
                store(found.highs, at, upper_bound(scores, own))
            doubts = list_doubts(found, lists.counts[i], top, squares.size > 0)
            store(found.asked, doubts, splat(found.asked[0], LANES))
            for at in range(0, doubts, LANES):
                places = load(found.asked, at, LANES)
                rivals = gather(found.ranked, places, 1, 0)
                exact = pair_distances(rows, splat(start + i, LANES), centers, rivals)
                for j in range(LANES):
                    found.reach[lane(places, j)] = lane(exact, j)
            sort_doubts(found, doubts, top)
            for place in range(top):
                labels[start + i, place] = found.ranked[place]
            for place in range(top if squares.size else 0):
                squares[start + i, place] = found.reach[place]


def rank_dense(X: Dense, centers: Array, labels: Array, squares: Array, thread_count: int) -> float:
    """Fill the (n, m) `labels`, and `squares` unless it is empty. Gives the largest magnitude."""
    (n, top), k, dense = labels.shape, len(centers), DenseReader(X, thread_count)
    screen = ScreenLabeller(dense, k, resident=0)
    screen.set_centers(centers)

    @functools.cache
    def space_of(_worker: int) -> tuple[Lists, Candidates]:
        listed = np.zeros((TILE, k + TILE), np.int32)
        return Lists(
            aligned((top, TILE), np.float32), listed, np.empty(TILE, np.int64)
        ), candidates_for(k)

    def rank(worker: int, start: int, stop: int) -> float:
        if (largest := scan(dense.rows, start, stop)[0]) <= limits.LARGEST_VALUE:
            for tiles, first_tile, span in screen.packed_spans(worker, start, stop):
                given = (screen.packed_centers, screen.center_error, centers)
                spaces = (screen.workspace(worker).screen, *space_of(worker))
                coarse = screen.coarse_for(worker)
                _rank(dense.rows, tiles, first_tile, span, *given, *spaces, labels, squares, coarse)
        return largest

    cost = screen.cost() + costs.RANK.of(n, dense.rows.d, top)
    return float(np.max(threads.run(rank, n, cost, thread_count, TILE, screen.most_at_once)))
