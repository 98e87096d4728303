"""One pass of the screen over tiles, with or without bounds and a first look."""

from typing import Any, NamedTuple

import numpy as np

from truemeans.core.types import Array, Span
from truemeans.cpu.jit import Task, as_index, inline, invoke, own, task
from truemeans.cpu.jit.signatures import I32, F64x2
from truemeans.cpu.layout import LARGEST, SCORED, TILE
from truemeans.cpu.screen.bounds import (
    GAPS_AT_ONCE,
    Bounds,
    drifted_upper,
    keep_gaps,
    keep_upper,
    list_changed,
    list_survivors,
    measure_gaps,
)
from truemeans.cpu.screen.estimates import highest_rival_score, margins_of, score_tile, upper_bound
from truemeans.cpu.screen.packing import PackedCenters, TileStore, largest_error, slot_of
from truemeans.cpu.screen.referee import CENTER_OF, LANES_OF, TILE_OF, Doubts
from truemeans.cpu.screen.spaces import KEPT, LookSpace, ScreenSpace, rough_margins
from truemeans.cpu.shortlists import Contenders
from truemeans.cpu.simd import Vector, bits, load, minimum, splat, store, where


class Screen(NamedTuple):
    """What every pass that scores tiles needs."""

    tiles: TileStore
    centers: PackedCenters
    sifting: Task  # Or 0, for no first look.
    spaces: tuple[ScreenSpace, LookSpace]
    tally: F64x2
    largest_allowed: float  # A thread that has met a larger magnitude leaves its rows unlabelled.


@inline
def score_shortlist(
    screen: Screen, worker: int, slot: int, count: int, space: ScreenSpace, look: LookSpace
) -> tuple[bool, int, Vector]:
    """Gives whether only a look's finalists were scored, their number, and each row's lowest."""
    if screen.sifting:
        invoke(screen.sifting, worker, (slot, count))
        kept = look.counts[KEPT]
        if kept:
            lowest = splat(np.float32(np.inf), TILE)
            for place in range(kept):
                lowest = minimum(lowest, load(space.scores, place * TILE, TILE))
            return True, kept, lowest
    tiles = screen.tiles.packed
    return (
        False,
        count,
        score_tile(tiles, slot, screen.centers, space.shortlist, count, space.scores),
    )


@inline
def _decide(scores: Array, shortlist: Array, count: int, threshold: Vector) -> tuple[Vector, int]:
    """The last centre in reach of each row, and the bits of the rows that have several."""
    labels = rivals = splat(np.int32(0), TILE)
    for place in range(count):
        in_reach = load(scores, place * TILE, TILE) <= threshold
        labels = where(in_reach, splat(shortlist[place], TILE), labels)
        rivals = where(in_reach, rivals + 1, rivals)
    return labels, bits(rivals > 1)


@task
def label_tiles(
    worker: int,
    span: Span,
    screen: Screen,
    contenders: Contenders,
    bounds: Bounds,
    lists: Doubts,
    settling: Task,
    labels: I32,
) -> None:
    """Label a span of positions. What is left undecided is listed, for `settling`."""
    if screen.tally[worker, LARGEST] > screen.largest_allowed:
        return
    (space, look), (undecided, far) = own(screen.spaces, worker), own(lists, worker)
    shortlist, band, count = space.shortlist, max(1, bounds.band), contenders.length[0]
    center_error, end = largest_error(screen.centers), (span[1] + TILE - 1) // TILE
    entries = far_entries = scored = listed = 0
    for first in range(span[0] // TILE, end, band):
        last = min(end, first + band)
        rise: Any = np.float32(-np.inf)
        if bounds.changed.size:
            listed = list_changed(bounds.changed, labels, first, space.marks, shortlist)
        elif not bounds.fresh:
            listed = list_survivors(bounds, labels, first, last, shortlist)
        if not listed and (bounds.changed.size or first == span[0] // TILE):
            count = contenders.length[0]
            for place in range(0, count + GAPS_AT_ONCE, GAPS_AT_ONCE):
                store(shortlist, place, load(contenders.listed, place, GAPS_AT_ONCE))
        elif listed:
            count = listed
            store(shortlist, count, splat(shortlist[count - 1], GAPS_AT_ONCE))
            if count == 1 and bounds.band:
                for tile in range(first, last):
                    rise = max(rise, keep_upper(bounds, tile, drifted_upper(bounds, labels, tile)))
                    store(labels, tile * TILE, splat(shortlist[0], TILE))
                bounds.spent[first // band] += rise
                continue
        for tile in range(first, last):
            if entries + count >= undecided.shape[1] or far_entries == far.shape[1]:
                invoke(settling, worker, (entries, far_entries))
                entries = far_entries = 0
            slot = slot_of(screen.tiles, worker, span, tile)
            has_looked, kept, lowest = score_shortlist(screen, worker, slot, count, space, look)
            finalists = look.finalists if has_looked else shortlist
            margins = margins_of(screen.tiles.packed, slot, center_error)
            upper = upper_bound(lowest, margins)
            threshold = highest_rival_score(upper, margins)
            found, unsure = _decide(space.scores, finalists, kept, threshold)
            store(labels, tile * TILE, found)
            far_lanes = bits(upper == np.inf)
            if far_lanes:
                far[TILE_OF, far_entries], far[LANES_OF, far_entries] = tile, far_lanes
                far_entries, unsure = far_entries + 1, unsure & ~far_lanes
            for place in range(kept if unsure else 0):
                lanes = bits(load(space.scores, place * TILE, TILE) <= threshold) & unsure
                if lanes:
                    undecided[TILE_OF, entries], undecided[LANES_OF, entries] = tile, lanes
                    undecided[CENTER_OF, entries] = finalists[place]
                    entries += 1
            if bounds.band:
                rise, opens = max(rise, keep_upper(bounds, tile, upper)), tile == first
                gaps = look.gaps if has_looked else space.gaps
                measure_gaps(upper, margins, space.scores, kept, gaps, opens or has_looked)
                if has_looked:  # Each pair has one finite score: in int16, or else rough.
                    measure_gaps(upper, rough_margins(look), look.scores, count, space.gaps, opens)
                    for place in range(kept):
                        at = as_index(look.places[place])
                        space.gaps[at] = min(space.gaps[at], gaps[place])
        if bounds.band:
            keep_gaps(
                bounds, first, rise, shortlist, count, space.gaps, count == contenders.length[0]
            )
        scored += count * (last - first)
    if entries or far_entries:
        invoke(settling, worker, (entries, far_entries))
    screen.tally[worker, SCORED] += scored
