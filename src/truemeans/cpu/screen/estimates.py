"""The screen's int16 estimates of distances, with proven bounds on the true ones.

Let x and c be a packed row and centre, and t the distance between the points that they stand for.
The triangle inequality gives |t - |x - c|| <= error(x) + error(c). With r the largest relative
error of any centre, error(c) <= r (|c| + TINY_NORM) <= r (|x| + |x - c| + TINY_NORM).

The dot product of the whole numbers is exact. The *score* |c|^2 - 2 x.c is formed from it in
float32, where a rounding errs by at most u = 2^-24 of its result. Write X for |x|^2, and D for
|x - c|^2. From |c| <= |x| + |x - c| follow |c|^2 <= 2X + 2D and |2 x.c| <= 3X + D. So the roundings
cost, in units of u:

    9X + 3D    three in 2 x.c: to float32, and by each of the two steps
    2X + 2D    storing |c|^2
     X +  D    the score itself, which is D - X
    2X         storing |x|^2, and multiplying it by 1 +- CANCELLATION
          D    adding that to the score

These make 14X + 7D, and one more D pays for the products of two errors. CANCELLATION is 16u, so

    t <= sqrt(score + |x|^2 (1 + CANCELLATION)) (1 + relative) + absolute
    t >= sqrt(score + |x|^2 (1 - CANCELLATION)) (1 - relative) - absolute

where absolute = error(x) + r (|x| + TINY_NORM), and relative = r + SPARE. SPARE is 64u. It covers
the 8D, which is 4u of the root; the rounding of these formulas; and that of rule 1, below 2^-32.
"""

from typing import NamedTuple

import numpy as np

from truemeans.core.types import Array
from truemeans.cpu.jit import ACCUMULATORS, inline
from truemeans.cpu.layout import TILE
from truemeans.cpu.screen.packing import (
    ERROR,
    FAR,
    SQUARED_NORM,
    STEP,
    TERMS,
    TINY_NORM,
    Packed,
    PackedCenters,
)
from truemeans.cpu.simd import (
    Vector,
    addresses,
    bank_min,
    cast,
    dot_pairs,
    load,
    maximum,
    multiply_add,
    prefetch,
    repeat,
    splat,
    splat_at,
    splat_each,
    sqrt,
    store,
    where,
)

CANCELLATION = 2.0**-20
SPARE = 2.0**-18
PREFETCH_AHEAD = 512
FETCHING_PASSES = 4
CENTERS_AT_ONCE = ACCUMULATORS


class Margins(NamedTuple):
    squared_norm: Vector
    absolute: Vector
    relative: float


@inline
def scores_from(
    dots: Vector, row_factors: Vector, centers: PackedCenters, chosen: Vector
) -> Vector:
    """`row_factors` are -2 times the rows' steps."""
    products = cast(dots, np.float32) * splat_each(centers.terms, chosen, 2, 0, TILE)
    return multiply_add(products, row_factors, splat_each(centers.terms, chosen, 2, 1, TILE))


@inline
def _add_pair(
    tiles: Packed,
    first: int,
    centers: PackedCenters,
    starts: tuple[int, ...],
    pair: int,
    dots: Vector,
) -> Vector:
    row_words = load(tiles.words, first + pair * TILE, TILE)
    return dot_pairs(row_words, splat_at(centers.words, starts, pair, TILE), dots)


@inline
def score_tile(
    tiles: Packed, slot: int, centers: PackedCenters, shortlist: Array, count: int, scores: Array
) -> Vector:
    """Write a vector of scores for each shortlisted centre, and return each row's lowest.

    The shortlist must be padded with copies of its last centre.
    """
    pairs, width = tiles.words.shape[1], centers.words.shape[1]
    row_factors = load(tiles.terms, slot * TERMS + STEP, TILE) * -2.0
    lowest = splat(np.float32(np.inf), TILE)
    # The next tile is fetched over several passes, so that reading overlaps with arithmetic.
    ahead, stride = (slot + 1) * pairs * TILE + PREFETCH_AHEAD, TILE // FETCHING_PASSES
    if count < FETCHING_PASSES * CENTERS_AT_ONCE:
        stride = (TILE, TILE // 2, TILE // 3 + 1, TILE // 4)[(count - 1) // CENTERS_AT_ONCE]
    for place in range(0, count, CENTERS_AT_ONCE):
        chosen = load(shortlist, place, CENTERS_AT_ONCE)
        dots = repeat(splat(np.int32(0), TILE), CENTERS_AT_ONCE)
        theirs, first = addresses(centers.words, chosen, width), slot * pairs * TILE
        fetches = place < FETCHING_PASSES * CENTERS_AT_ONCE
        for pair in range(0, pairs - 1, 2):
            if fetches:
                prefetch(tiles.words, ahead)
                prefetch(tiles.words, ahead + stride)
                ahead += 2 * stride
            dots = _add_pair(tiles, first, centers, theirs, pair, dots)
            dots = _add_pair(tiles, first, centers, theirs, pair + 1, dots)
        if pairs % 2:
            dots = _add_pair(tiles, first, centers, theirs, pairs - 1, dots)
        found = scores_from(dots, row_factors, centers, chosen)
        store(scores, place * TILE, found)
        lowest = bank_min(lowest, found)
    return lowest


@inline
def margins_of(tiles: Packed, slot: int, center_error: float) -> Margins:
    squared_norm = load(tiles.terms, slot * TERMS + SQUARED_NORM, TILE)
    error = load(tiles.terms, slot * TERMS + ERROR, TILE)
    absolute = error + (sqrt(squared_norm) + TINY_NORM) * center_error
    return Margins(squared_norm, absolute * (1 + SPARE), center_error + SPARE)


@inline
def may_have_a_bound(margins: Margins) -> Vector:
    """Other rows are so far out that no score gives them an upper bound."""
    return margins.squared_norm < (FAR / 4) ** 2


@inline
def upper_bound(scores: Vector, margins: Margins) -> Vector:
    squared = maximum(scores + margins.squared_norm * (1 + CANCELLATION), 0.0)
    upper = sqrt(squared) * (1 + margins.relative) + margins.absolute
    # Either point may have been clamped, and then it is further away than it seems.
    near = (upper < FAR / 4) & may_have_a_bound(margins)
    return where(near, upper, np.inf)


@inline
def lower_bound(scores: Vector, margins: Margins) -> Vector:
    squared = maximum(scores + margins.squared_norm * (1 - CANCELLATION), 0.0)
    return multiply_add(sqrt(squared), 1 - margins.relative, -margins.absolute)


@inline
def highest_rival_score(upper: Vector, margins: Margins) -> Vector:
    """Any higher score has a lower bound above `upper`."""
    reach = (upper + margins.absolute) * (1 / (1 - margins.relative))
    return reach * reach - margins.squared_norm * (1 - CANCELLATION)
