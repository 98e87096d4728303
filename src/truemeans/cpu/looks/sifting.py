"""From a first look's rough scores to int16 scores for the pairs that may still matter.

The rough scores have margins, as the screen's own have, and so give lower bounds. A pair is dropped
if its lower bound is above an upper bound on the row's m-th nearest distance. That comes from the
rough scores if they bound distances from above too, and otherwise from scoring the likeliest pairs.
"""

from typing import NamedTuple

import numpy as np

from truemeans.core.types import Array, Span
from truemeans.cpu.jit import ACCUMULATORS, Task, as_int, inline, invoke, own, task
from truemeans.cpu.jit.signatures import I32, F32x2, I32x2
from truemeans.cpu.layout import TILE, each_thread
from truemeans.cpu.screen.estimates import (
    CENTERS_AT_ONCE,
    highest_rival_score,
    margins_of,
    score_tile,
    upper_bound,
)
from truemeans.cpu.screen.packing import (
    STEP,
    TERMS,
    Packed,
    PackedCenters,
    largest_error,
    rows_of_tile,
)
from truemeans.cpu.screen.spaces import (
    KEPT,
    LOWEST,
    RESTING,
    LookSpace,
    ScreenSpace,
    mth_score,
    places_for,
    rough_margins,
)
from truemeans.cpu.shortlists import append_lanes
from truemeans.cpu.simd import (
    Vector,
    bank_min,
    bits,
    cast,
    count_bits,
    dot_pairs,
    gather,
    load,
    load_bank,
    load_each,
    mask_of,
    maximum,
    multiply_add,
    repeat,
    scatter,
    splat,
    store,
    sum_of_each,
    where,
)

PAIRS_AT_ONCE = ACCUMULATORS
MOST_PAIRS_LISTED = 512
PLACES_AT_ONCE = 4
TILES_OF_REST = 32  # After a tile on which the look did not pay.


class Sieve(NamedTuple):
    """Costs are in units of scoring one tile against one centre in int16."""

    scoring: Task  # Of a slot and a count: fills the `LookSpace` with rough scores.
    bounds_above: bool
    tile_cost: float
    score_cost: float
    pair_cost: float
    # For bounds, whose gaps last longer when they come from int16: pairs within so much of
    # mattering are kept too, and the rough scores of those that are kept become infinite.
    allowance: float
    serves_bounds: bool


class SieveSpace(NamedTuple):
    rows: I32x2  # The tile's words, row by row.
    lanes: I32  # The bits of the rows that each finalist may matter to.
    pairs: I32  # Each is a finalist's number times TILE, plus a lane.
    least: F32x2


def sieve_space(thread_count: int, k: int, words: int, top: int) -> SieveSpace:
    return SieveSpace(
        each_thread(thread_count, (TILE, words), np.int32, np.zeros),
        each_thread(thread_count, (places_for(k),), np.int32),
        each_thread(thread_count, (MOST_PAIRS_LISTED + 3 * TILE,), np.int32),
        each_thread(thread_count, (top, TILE), np.float32),
    )


@inline
def _list_finalists(
    look: LookSpace, shortlist: I32, count: int, threshold: Vector, lanes: I32
) -> tuple[int, int]:
    """Gives their number, and that of the pairs within the threshold."""
    kept = pairs = 0
    for first in range(0, count, PLACES_AT_ONCE):
        group = load_bank(look.scores, first * TILE, TILE, TILE, PLACES_AT_ONCE)
        if bits(bank_min(splat(np.float32(np.inf), TILE), group) <= threshold):
            for place in range(first, min(count, first + PLACES_AT_ONCE)):
                within = bits(load(look.scores, place * TILE, TILE) <= threshold)
                store(look.places, kept, splat(place, 1))
                store(lanes, kept, splat(within, 1))
                kept, pairs = kept + (within != 0), pairs + count_bits(within)
    for at in range(kept + CENTERS_AT_ONCE):
        look.finalists[at] = shortlist[np.uint32(look.places[min(at, kept - 1)])]
    return kept, pairs


@inline
def _score_pairs(
    tiles: Packed,
    slot: int,
    centers: PackedCenters,
    finalists: I32,
    kept: int,
    mine: SieveSpace,
    scores: Array,
) -> None:
    """As `score_tile`, but each lane that is not listed gets infinity."""
    done, width = 0, centers.words.shape[1]
    while done < kept:
        count = 0
        while done < kept and count < MOST_PAIRS_LISTED:
            store(scores, done * TILE, splat(np.float32(np.inf), TILE))
            count = append_lanes(mine.pairs, count, as_int(mine.lanes[done]), done * TILE)
            done += 1
        store(mine.pairs, count, splat(mine.pairs[count - 1], PAIRS_AT_ONCE))
        for at in range(0, count, PAIRS_AT_ONCE):
            pairs = load(mine.pairs, at, PAIRS_AT_ONCE)
            rows, chosen = pairs & (TILE - 1), gather(finalists, pairs >> 4, 1, 0)
            dots = repeat(splat(np.int32(0), TILE), PAIRS_AT_ONCE)
            for word in range(0, width, TILE):
                theirs = load_each(centers.words, chosen, width, word, TILE)
                dots = dot_pairs(load_each(mine.rows, rows, width, word, TILE), theirs, dots)
            products = cast(sum_of_each(dots), np.float32) * gather(centers.terms, chosen, 2, 0)
            factors = gather(tiles.terms, rows, 1, slot * TERMS + STEP) * -2.0
            found = multiply_add(products, factors, gather(centers.terms, chosen, 2, 1))
            scatter(scores, pairs, found)


@task
def sift(
    worker: int,
    tile: Span,
    tiles: Packed,
    centers: PackedCenters,
    sieve: Sieve,
    spaces: tuple[ScreenSpace, LookSpace, SieveSpace],
) -> None:
    """`tile` is a slot, and the length of its shortlist. The finalists get int16 scores."""
    (slot, count), (space, look, mine) = tile, own(spaces, worker)
    look.counts[KEPT], look.counts[RESTING] = 0, look.counts[RESTING] - 1
    looking_cost = sieve.tile_cost + count * sieve.score_cost
    if look.counts[RESTING] >= 0 or looking_cost + 2 * TILE * sieve.pair_cost > count:
        return
    invoke(sieve.scoring, worker, tile)
    rows_of_tile(tiles, slot, as_int(TILE), mine.rows, as_int(0))
    rough, wants_one = rough_margins(look), len(mine.least) == 1
    threshold = (
        load(look.terms, LOWEST, TILE) if wants_one else mth_score(look.scores, count, mine.least)
    )
    upper, is_final, kept, cost = upper_bound(threshold, rough), sieve.bounds_above, 0, 0.0
    while True:
        if is_final:
            # The referee tries all centres on a row without an upper bound, whatever is kept.
            reach = highest_rival_score(upper + sieve.allowance, rough)
            threshold = where(upper < np.inf, reach, threshold) if wants_one else reach
        kept, pairs = _list_finalists(look, space.shortlist, count, threshold, mine.lanes)
        cost += min(kept, pairs * sieve.pair_cost)
        is_crowded = kept < pairs * sieve.pair_cost
        if is_crowded:
            score_tile(tiles, slot, centers, look.finalists, kept, space.scores)
        else:
            _score_pairs(tiles, slot, centers, look.finalists, kept, mine, space.scores)
        if is_final:
            break
        highest = splat(np.float32(-np.inf), TILE)
        for place in range(kept):
            listed = mask_of(as_int(mine.lanes[place]), TILE)
            highest = maximum(
                highest, where(listed, load(space.scores, place * TILE, TILE), -np.inf)
            )
        upper, is_final = (
            upper_bound(highest, margins_of(tiles, slot, largest_error(centers))),
            True,
        )
    for place in range(kept if sieve.serves_bounds else 0):
        at, lanes = look.places[place] * TILE, -1 if is_crowded else as_int(mine.lanes[place])
        store(look.scores, at, where(mask_of(lanes, TILE), np.inf, load(look.scores, at, TILE)))
    look.counts[KEPT] = kept
    look.counts[RESTING] = 0 if looking_cost + cost < count else TILES_OF_REST
