"""From a first look's rough scores to int16 scores for the pairs that may still matter.

The rough scores have margins, as the screen's own have, and so give lower bounds. A pair is dropped
if its lower bound is above an upper bound on the row's m-th nearest distance. That comes from the
rough scores if they bound distances from above too, or else from scoring the likeliest pairs. If it
leaves many pairs, scoring the likeliest of those gives a closer one.
"""

from typing import NamedTuple

import numpy as np

from truemeans.core.types import Span
from truemeans.cpu.jit import Task, as_int, inline, invoke, own, task
from truemeans.cpu.jit.signatures import I32, U16, F32x2
from truemeans.cpu.layout import TILE
from truemeans.cpu.looks.pairs import PairSpace, score_pairs
from truemeans.cpu.screen.estimates import (
    CENTERS_AT_ONCE,
    highest_rival_score,
    margins_of,
    may_have_a_bound,
    score_tile,
    upper_bound,
)
from truemeans.cpu.screen.packing import (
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
    list_in_reach,
    mth_score,
    rough_margins,
)
from truemeans.cpu.simd import (
    Vector,
    count_bits,
    load,
    mask_of,
    splat,
    store,
    where,
)

LOOSE = 5  # An upper bound that leaves so many pairs for each centre that is wanted.
TILES_OF_REST = 32  # After a tile on which the look did not pay.


class Sieve(NamedTuple):
    """Costs are in units of scoring one tile against one centre in int16."""

    scoring: Task  # Of a slot and a count: fills the `LookSpace` with rough scores.
    bounds_above: bool
    tile_cost: float
    score_cost: float
    pair_cost: float
    tightening_cost: float  # Of another round, for each centre.
    # For bounds, whose gaps last longer when they come from int16: pairs within so much of
    # mattering are kept too, and the rough scores of those that are kept become infinite.
    allowance: float
    serves_bounds: bool
    # Whether a row too far for any upper bound is measured against all centres, whatever is kept.
    referees_far_rows: bool


@inline
def _list_finalists(
    look: LookSpace, shortlist: I32, count: int, threshold: Vector, lanes: U16
) -> tuple[int, int]:
    """Gives their number, and that of the pairs within the threshold."""
    kept, pairs = list_in_reach(look.scores, count, threshold, lanes, look.places), 0
    for i in range(kept):
        look.finalists[np.uint64(i)] = shortlist[np.uint32(look.places[np.uint64(i)])]
        pairs += count_bits(as_int(lanes[np.uint64(i)]))
    store(look.finalists, kept, splat(look.finalists[kept - 1], CENTERS_AT_ONCE))
    return kept, pairs


@task
def sift(
    worker: int,
    tile: Span,
    tiles: Packed,
    centers: PackedCenters,
    sieve: Sieve,
    spaces: tuple[ScreenSpace, LookSpace, PairSpace, F32x2],
) -> None:
    """`tile` is a slot, and the length of its shortlist. The finalists get int16 scores."""
    (slot, count), (space, look, mine, least) = tile, own(spaces, worker)
    look.counts[KEPT], look.counts[RESTING] = 0, look.counts[RESTING] - 1
    looking_cost = sieve.tile_cost + count * sieve.score_cost
    if look.counts[RESTING] >= 0 or looking_cost + 2 * TILE * sieve.pair_cost > count:
        return
    invoke(sieve.scoring, worker, tile)
    rows_of_tile(tiles, slot, as_int(TILE), mine.rows, as_int(0))
    rough, wants_one = rough_margins(look), len(least) == 1
    threshold = (
        load(look.terms, LOWEST, TILE) if wants_one else mth_score(look.scores, count, least, False)
    )
    upper, is_final, kept, cost = upper_bound(threshold, rough), sieve.bounds_above, 0, 0.0
    margins = margins_of(tiles, slot, largest_error(centers))
    likeliest, may_tighten = threshold, wants_one or sieve.bounds_above
    while True:
        if is_final:
            reach = highest_rival_score(upper + sieve.allowance, rough)
            is_wanted = may_have_a_bound(margins)
            threshold = where(is_wanted, reach, likeliest) if sieve.referees_far_rows else reach
        kept, pairs = _list_finalists(look, space.shortlist, count, threshold, mine.lanes)
        scoring_cost = min(kept, pairs * sieve.pair_cost)
        is_loose = (
            pairs > LOOSE * TILE * len(least) and scoring_cost > count * sieve.tightening_cost
        )
        if is_final and may_tighten and is_loose:
            # Of a sketch's pairs, those up to half way are few, and nearly always hold the nearest.
            threshold = likeliest if sieve.bounds_above else (likeliest + threshold) * 0.5
            is_final = may_tighten = False
            continue
        cost += scoring_cost
        is_crowded = kept < pairs * sieve.pair_cost
        if is_crowded:
            score_tile(tiles, slot, centers, look.finalists, kept, space.scores)
        else:
            score_pairs(tiles, slot, centers, look.finalists, kept, mine, space.scores)
        if is_final:
            break
        nearest = mth_score(space.scores, kept, least, True)
        upper = upper_bound(nearest, margins)
        is_final = True
    for place in range(kept if sieve.serves_bounds else 0):
        at, lanes = look.places[place] * TILE, -1 if is_crowded else as_int(mine.lanes[place])
        store(look.scores, at, where(mask_of(lanes, TILE), np.inf, load(look.scores, at, TILE)))
    look.counts[KEPT] = kept
    look.counts[RESTING] = 0 if looking_cost + cost < count else TILES_OF_REST
