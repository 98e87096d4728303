"""One pass of the screen over tiles, with or without bounds."""

from typing import NamedTuple

import numpy as np

from truemeans.core.types import Array, Span
from truemeans.cpu.jit import frequent, inline
from truemeans.cpu.screen.bounds import (
    GAPS_AT_ONCE,
    Bounds,
    keep_gaps,
    list_survivors,
    measure_gaps,
)
from truemeans.cpu.screen.coarse import (
    FEWEST_CENTERS,
    Coarse,
    keep_in_reach,
    score_coarsely,
    tiles_to_skip,
)
from truemeans.cpu.screen.estimates import highest_rival_score, margins_of, score_tile, upper_bound
from truemeans.cpu.screen.packing import Packed, PackedCenters
from truemeans.cpu.screen.referee import CENTER_OF, LANES_OF, TILE_OF
from truemeans.cpu.simd import Vector, bits, load, splat, store, where
from truemeans.cpu.views import TILE, aligned, round_up


class ScreenSpace(NamedTuple):
    """One thread's working space, with a place for each centre."""

    shortlist: Array
    scores: Array
    gaps: Array


def screen_space(k: int) -> ScreenSpace:
    places = round_up(k, TILE) + TILE
    scores = aligned((places, TILE), np.float32)
    return ScreenSpace(np.empty(places, np.int32), scores, np.empty(places, np.float32))


@inline
def shortlist_all(space: ScreenSpace, k: int) -> None:
    """Padded with copies of the last centre, as `score_tile` needs."""
    for place in range(k + TILE):
        space.shortlist[place] = min(place, k - 1)


@inline
def _decide(scores: Array, shortlist: Array, count: int, threshold: Vector) -> tuple[Vector, int]:
    """The last centre in reach of each row, and the bits of the rows that have several."""
    labels = rivals = splat(np.int32(0), TILE)
    for place in range(count):
        in_reach = load(scores, place * TILE, TILE) <= threshold
        labels = where(in_reach, splat(shortlist[place], TILE), labels)
        rivals = where(in_reach, rivals + 1, rivals)
    return labels, bits(rivals > 1)


@frequent
def screen(
    tiles: Packed,
    first_tile: int,
    span: Span,
    centers: PackedCenters,
    center_error: float,
    contenders: Array,
    bounds: Bounds,
    space: ScreenSpace,
    undecided: Array,
    labels: Array,
    coarse: Coarse | None,
) -> tuple[int, int, int]:
    """Label a span of positions, but list the `undecided` rows, and stop if that list fills.

    Returns the position reached, the entries listed, and the pairs of tile and centre scored.
    """
    shortlist, band = space.shortlist, max(1, bounds.band)
    count = len(contenders)
    for place in range(count + GAPS_AT_ONCE):
        shortlist[place] = contenders[min(place, count - 1)]
    first, end = span[0] // TILE, (span[1] + TILE - 1) // TILE
    entries = scored = resting = 0
    while first < end and entries + band * len(contenders) < undecided.shape[1]:
        last = min(end, first + band)
        if not bounds.fresh:
            count = list_survivors(bounds, labels, first, last, shortlist)
            store(shortlist, count, splat(shortlist[count - 1], GAPS_AT_ONCE))
            if count == 1:
                for tile in range(first, last):
                    store(labels, tile * TILE, splat(shortlist[0], TILE))
                first = last
                continue
        for tile in range(first, last):
            slot, finalists, kept = tile - first_tile, shortlist, count
            # Gaps are measured from the scores of the whole shortlist.
            all_scores, scored_tiles, scored_slot, error = space.scores, tiles, slot, center_error
            resting -= 1
            if coarse is not None:  # noqa: SIM102 (Numba drops this branch only if it stands alone.)
                if resting < 0 and count >= FEWEST_CENTERS:
                    lowest, margins = score_coarsely(tiles, slot, coarse, shortlist, count)
                    threshold = highest_rival_score(upper_bound(lowest, margins), margins)
                    kept = keep_in_reach(coarse, shortlist, count, threshold)
                    finalists, all_scores = coarse.survivors, coarse.scores
                    scored_tiles, scored_slot, error = coarse.tile, 0, coarse.error
                    resting = tiles_to_skip(count, kept)
            lowest = score_tile(tiles, slot, centers, finalists, kept, space.scores)
            margins = margins_of(tiles, slot, center_error)
            upper = upper_bound(lowest, margins)
            threshold = highest_rival_score(upper, margins)
            found, unsure = _decide(space.scores, finalists, kept, threshold)
            store(labels, tile * TILE, found)
            for place in range(kept if unsure else 0):
                lanes = bits(load(space.scores, place * TILE, TILE) <= threshold) & unsure
                if lanes:
                    undecided[TILE_OF, entries], undecided[LANES_OF, entries] = tile, lanes
                    undecided[CENTER_OF, entries] = finalists[place]
                    entries += 1
            if bounds.band:
                margins = margins_of(scored_tiles, scored_slot, error)
                measure_gaps(bounds, tile, upper, margins, all_scores, count, space.gaps)
        if bounds.band:
            keep_gaps(bounds, first, shortlist, count, space.gaps)
        scored += count * (last - first)
        first = last
    return first * TILE, entries, scored
