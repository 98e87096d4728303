"""One thread's working space for scoring a tile. The tasks of the screen talk through it."""

from typing import NamedTuple

import numpy as np

from truemeans.core.types import Array
from truemeans.cpu.jit import inline
from truemeans.cpu.jit.signatures import F32, I32, I64, U16, F32x2
from truemeans.cpu.layout import TILE, each_thread, round_up
from truemeans.cpu.screen.estimates import Margins
from truemeans.cpu.shortlists import append_lanes
from truemeans.cpu.simd import (
    Vector,
    bits,
    lane_numbers,
    load,
    load_bank,
    maximum,
    minimum,
    splat,
    store,
    store_bits,
)

KEPT, RESTING = range(2)
SQUARED_NORM, ABSOLUTE, LOWEST, RELATIVE = range(0, 4 * TILE, TILE)
FEWEST_GROUPS, PLACES_AT_ONCE = 16, 8


class ScreenSpace(NamedTuple):
    shortlist: I32
    scores: F32x2  # A vector for each centre that was scored in int16.
    gaps: F32
    marks: U16  # A bit for each centre.


class LookSpace(NamedTuple):
    """For a first look, which scores the shortlist roughly and keeps some *finalists*."""

    scores: F32x2
    terms: F32  # Their margins, and each row's lowest.
    finalists: I32
    places: I32  # Of those in the shortlist.
    gaps: F32
    counts: I64  # Of the finalists, or 0 if there was no look; and of the tiles to do without one.


def places_for(k: int) -> int:
    return round_up(k, TILE) + 2 * TILE


def screen_space(thread_count: int, k: int) -> ScreenSpace:
    places = places_for(k)
    return ScreenSpace(
        each_thread(thread_count, (places,), np.int32),
        each_thread(thread_count, (places, TILE), np.float32),
        each_thread(thread_count, (places,), np.float32),
        each_thread(thread_count, (places // TILE + TILE,), np.uint16),
    )


def look_space(thread_count: int, k: int) -> LookSpace:
    places = places_for(k)
    return LookSpace(
        each_thread(thread_count, (places, TILE), np.float32, np.zeros),
        each_thread(thread_count, (4 * TILE,), np.float32),
        each_thread(thread_count, (places,), np.int32),
        each_thread(thread_count, (places,), np.int32),
        each_thread(thread_count, (places,), np.float32),
        each_thread(thread_count, (2,), np.int64, np.zeros),
    )


NO_LOOK_SPACE = look_space(1, 0)


@inline
def shortlist_all(shortlist: Array, k: int) -> None:
    """Padded with copies of the last centre, as `score_tile` needs."""
    for place in range(0, k + TILE, TILE):
        store(shortlist, place, minimum(lane_numbers(np.int32, TILE) + place, k - 1))


@inline
def keep_margins(look: LookSpace, margins: Margins, lowest: Vector) -> None:
    store(look.terms, SQUARED_NORM, margins.squared_norm)
    store(look.terms, ABSOLUTE, margins.absolute)
    store(look.terms, LOWEST, lowest)
    look.terms[RELATIVE] = margins.relative * (1 + 2.0**-23)  # Rounded upwards.


@inline
def rough_margins(look: LookSpace) -> Margins:
    squared_norm, absolute = load(look.terms, SQUARED_NORM, TILE), load(look.terms, ABSOLUTE, TILE)
    return Margins(squared_norm, absolute, np.float64(look.terms[RELATIVE]))


@inline
def mth_score(scores: Array, count: int, least: Array, exactly: bool) -> Vector:
    """A score that m centres reach in each row: the least, or else from the lowest of 2m groups.

    `least` has m vectors of room.
    """
    top = len(least)
    groups = count if exactly else min(count, max(FEWEST_GROUPS, 2 * top))
    groups = groups if top > 1 else 1
    for at in range(0, top * TILE, TILE):
        store(least, at, splat(np.float32(np.inf), TILE))
    for group in range(groups):
        score, before = splat(np.float32(np.inf), TILE), splat(np.float32(-np.inf), TILE)
        for place in range(group, count, groups):
            score = minimum(score, load(scores, place * TILE, TILE))
        for at in range(0, min(top, group + 1) * TILE, TILE):
            kept = load(least, at, TILE)
            store(least, at, maximum(before, minimum(kept, score)))
            before = kept
    return load(least, (top - 1) * TILE, TILE)


@inline
def list_in_reach(scores: Array, count: int, threshold: Vector, lanes: U16, places: I32) -> int:
    """The places at which any row's score is within its threshold, and the bits of those rows."""
    for first in range(0, count, PLACES_AT_ONCE):
        store_bits(
            lanes, first, load_bank(scores, first * TILE, TILE, TILE, PLACES_AT_ONCE) <= threshold
        )
    store(lanes, count, splat(np.uint16(0), TILE))
    kept = 0
    for first in range(0, count, TILE):
        kept = append_lanes(places, kept, bits(load(lanes, first, TILE) != 0), first)
    for i in range(kept):
        lanes[np.uint64(i)] = lanes[np.uint32(places[np.uint64(i)])]
    store(lanes, kept, splat(np.uint16(0), TILE))
    return kept
