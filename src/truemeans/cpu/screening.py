"""One pass of the screen over tiles, with or without bounds."""

from typing import NamedTuple

import numpy as np

from truemeans.cpu.bounds import GAPS_AT_ONCE, Bounds, keep_gaps, list_survivors, measure_gaps
from truemeans.cpu.jit import frequent, inline
from truemeans.cpu.packing import Packed, PackedCenters
from truemeans.cpu.referee import CENTER_OF, LANES_OF, TILE_OF
from truemeans.cpu.rows import TILE, aligned, round_up
from truemeans.cpu.scoring import highest_rival_score, margins_of, score_tile, upper_bound
from truemeans.cpu.simd import Vector, bits, load, splat, store, where
from truemeans.protocols import Array, Span


class Desk(NamedTuple):
    """One thread's working space, with a place for each centre."""

    shortlist: Array
    scores: Array
    gaps: Array


def desk_for(k: int) -> Desk:
    places = round_up(k, TILE) + TILE
    scores = aligned((places, TILE), np.float32)
    return Desk(np.empty(places, np.int32), scores, np.empty(places, np.float32))


@inline
def _decide(desk: Desk, count: int, threshold: Vector) -> tuple[Vector, int]:
    """The last centre in reach of each row, and the bits of the rows that have several."""
    labels = rivals = splat(np.int32(0), TILE)
    for place in range(count):
        in_reach = load(desk.scores, place * TILE, TILE) <= threshold
        labels = where(in_reach, splat(desk.shortlist[place], TILE), labels)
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
    desk: Desk,
    docket: Array,
    labels: Array,
) -> tuple[int, int, int]:
    """Label a span of positions, but put undecided rows on the docket, and stop if that fills.

    Returns the position reached, the disputes listed, and the pairs of tile and centre scored.
    """
    shortlist, band = desk.shortlist, max(1, bounds.band)
    count = len(contenders)
    for place in range(count + GAPS_AT_ONCE):
        shortlist[place] = contenders[min(place, count - 1)]
    first, end = span[0] // TILE, (span[1] + TILE - 1) // TILE
    disputes = scored = 0
    while first < end and disputes + band * len(contenders) < docket.shape[1]:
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
            lowest = score_tile(tiles, tile - first_tile, centers, shortlist, count, desk.scores)
            margins = margins_of(tiles, tile - first_tile, center_error)
            upper = upper_bound(lowest, margins)
            threshold = highest_rival_score(upper, margins)
            found, undecided = _decide(desk, count, threshold)
            store(labels, tile * TILE, found)
            for place in range(count if undecided else 0):
                lanes = bits(load(desk.scores, place * TILE, TILE) <= threshold) & undecided
                if lanes:
                    docket[TILE_OF, disputes], docket[LANES_OF, disputes] = tile, lanes
                    docket[CENTER_OF, disputes] = shortlist[place]
                    disputes += 1
            if bounds.band:
                measure_gaps(bounds, tile, upper, margins, desk.scores, count, desk.gaps)
        if bounds.band:
            keep_gaps(bounds, first, shortlist, count, desk.gaps)
        scored += count * (last - first)
        first = last
    return first * TILE, disputes, scored
