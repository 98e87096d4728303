"""A first look in bytes, which leaves the int16 screen only a few centres to score.

A coarse point is made from a packed one, as it is needed, and its error is the packed point's plus
that of the second rounding. The bounds of `estimates` hold for any points whose errors are known,
so they hold for these.

On AVX2, products of bytes are twice as quick, as long as they are added up in int16. So the columns
are cut into *blocks*, and each block into two halves. A point's step is chosen so that each half is
short. By the Cauchy-Schwarz inequality the dot product of two halves then fits int16, and it does
not matter that the sum wraps around on the way.
"""

from typing import Any, NamedTuple

import numpy as np

from truemeans.core.types import Array, Span
from truemeans.cpu.jit import FEATURES, frequent, inline
from truemeans.cpu.screen.estimates import CENTERS_AT_ONCE, Margins, margins_of, scores_from
from truemeans.cpu.screen.packing import (
    ERROR,
    ROUNDER,
    STEP,
    TERMS,
    Frame,
    Packed,
    PackedCenters,
    allocate_tiles,
    keep_centers,
    pack_center_tile,
    rounding_error,
    store_terms,
)
from truemeans.cpu.simd import (
    Vector,
    bank_min,
    bits,
    cast,
    dot_byte_pairs,
    dot_pairs,
    load,
    maximum,
    minimum,
    multiply_add,
    reinterpret,
    repeat,
    splat,
    splat_each,
    sqrt,
    store,
)
from truemeans.cpu.views import TILE, aligned, round_up

# With VNNI or wider vectors, the int16 screen is itself about as quick.
BYTES_ARE_QUICKER = "avx2" in FEATURES and not FEATURES & {"avx512bw", "avxvnni"}
WORDS_IN_A_BLOCK = 16  # A word holds four columns: two of each half.
# The largest byte, and the longest half. Rounding 32 columns lengthens a half by under 2.9, and
# (226 + 2.9) * (140 + 2.9) < 2**15. One side of a product must be unsigned, so 64 is added to the
# centres' bytes. Two products then still fit int16: 2 * 127 * (63 + 64) < 2**15.
ROW_LIMITS, CENTER_LIMITS = (127, 226), (63, 140)
SIXTY_FOURS, SEVEN_BITS, ONES = 0x40404040, 0x7F7F7F7F, 0x00010001
WIDEST = 4096  # Up to this, a coarse centre's error stays below 0.6 of its norm.
NARROWEST, FEWEST_ROWS, FEWEST_CENTERS = 24, 256, 96
CENTERS_FOR_A_TILE = 32  # Making a tile coarse takes as long as scoring so many in bytes.
TILES_OF_REST = 32  # After a tile on which the first look did not pay.


class Coarse(NamedTuple):
    """The centres, which all threads share, and one thread's working space."""

    centers: PackedCenters  # Four unsigned bytes in each word.
    error: float  # The largest of any centre, relative to its norm.
    tile: Packed  # Four signed bytes in each word.
    starts: Array  # For each block, what cancels the 64 that the centres' bytes have too much.
    scores: Array
    survivors: Array


def may_pay(n: int, d: int, k: int) -> bool:
    return (
        BYTES_ARE_QUICKER and n >= FEWEST_ROWS and k >= FEWEST_CENTERS and NARROWEST <= d <= WIDEST
    )


def coarse_centers(k: int, d: int) -> PackedCenters:
    return PackedCenters(np.empty((k, -(-d // 4)), np.int32), np.empty((k, 2), np.float32))


def coarse_space(centers: PackedCenters) -> Coarse:
    k, quads = centers.words.shape
    places = round_up(k, TILE) + TILE
    scores, survivors = aligned((places, TILE), np.float32), np.empty(places, np.int32)
    starts = aligned((-(-quads // WORDS_IN_A_BLOCK), TILE), np.int32)
    return Coarse(centers, 0.0, allocate_tiles(1, 2 * quads), starts, scores, survivors)


@inline
def _halves(tiles: Packed, slot: int, word: int) -> tuple[Vector, Vector]:
    """The two packed words that make one coarse word."""
    pairs = tiles.words.shape[1]
    at, zero = (slot * pairs + 2 * word) * TILE, splat(np.int32(0), TILE)
    second = load(tiles.words, at + TILE, TILE) if 2 * word + 1 < pairs else zero
    return load(tiles.words, at, TILE), second


@inline
def _step_ratio(tiles: Packed, slot: int, words: int, limits: tuple[int, int]) -> Vector:
    """The coarse step over the packed one. It is at least 1."""
    high = low = longest = zero = splat(np.int32(0), TILE)
    for block in range(0, words, WORDS_IN_A_BLOCK):
        first = second = zero
        for word in range(block, min(words, block + WORDS_IN_A_BLOCK)):
            a, b = _halves(tiles, slot, word)
            first, second = dot_pairs(a, a, first), dot_pairs(b, b, second)
            # Whole words compare as their upper cells do, so the lower ones are shifted up.
            high = maximum(high, maximum(maximum(a, a << 16), maximum(b, b << 16)))
            low = minimum(low, minimum(minimum(a, a << 16), minimum(b, b << 16)))
        longest = maximum(longest, maximum(first, second))
    by_cell = cast(maximum(high >> 16, -(low >> 16)), np.float32) * (1 / limits[0])
    return maximum(maximum(by_cell, sqrt(cast(longest, np.float32)) * (1 / limits[1])), 1.0)


@inline
def _as_byte(cells: Vector, inverse: Vector, sums: tuple[Vector, Vector]) -> Any:
    """Also adds to the sums of the squares of what is kept, and of what is lost."""
    value = cast(cells, np.float32) * inverse
    whole = (value + ROUNDER) - ROUNDER
    sums = multiply_add(whole, whole, sums[0]), multiply_add(value - whole, value - whole, sums[1])
    return reinterpret(value + ROUNDER, np.int32) & 0xFF, sums


@inline
def coarsen(tiles: Packed, slot: int, limits: tuple[int, int], coarse: Coarse) -> None:
    """Round a packed tile into `coarse.tile`."""
    words, zero = coarse.tile.words.shape[1], splat(np.int32(0), TILE)
    ratio = _step_ratio(tiles, slot, words, limits)
    inverse, lost, norm = 1.0 / ratio, cast(zero, np.float32), zero
    for block in range(0, words, WORDS_IN_A_BLOCK):
        sums, excess = (cast(zero, np.float32), lost), zero  # One block's norm is exact in float32.
        for word in range(block, min(words, block + WORDS_IN_A_BLOCK)):
            first, second = _halves(tiles, slot, word)
            a, sums = _as_byte(first << 16 >> 16, inverse, sums)
            b, sums = _as_byte(first >> 16, inverse, sums)
            c, sums = _as_byte(second << 16 >> 16, inverse, sums)
            d, sums = _as_byte(second >> 16, inverse, sums)
            four = a | (b << 8) | (c << 16) | (d << 24)
            store(coarse.tile.words, word * TILE, four)
            excess = dot_byte_pairs(zero + SIXTY_FOURS, four, excess)
        norm, lost = norm + cast(sums[0], np.int32), sums[1]
        negated = (-excess & 0xFFFF) | (-(excess >> 16) << 16)
        store(coarse.starts, block // WORDS_IN_A_BLOCK * TILE, negated)
    step = load(tiles.terms, slot * TERMS + STEP, TILE) * ratio
    error = load(tiles.terms, slot * TERMS + ERROR, TILE) + rounding_error(step, lost)
    store_terms(coarse.tile, 0, step, norm, error)


@inline
def score_coarsely(
    tiles: Packed, slot: int, coarse: Coarse, shortlist: Array, count: int
) -> tuple[Vector, Margins]:
    """As `score_tile`, but into `coarse.scores`. Also gives the margins of those."""
    coarsen(tiles, slot, ROW_LIMITS, coarse)
    tile, centers, words = coarse.tile, coarse.centers, coarse.tile.words.shape[1]
    row_factors, lowest = load(tile.terms, STEP, TILE) * -2.0, splat(np.float32(np.inf), TILE)
    for place in range(0, count, CENTERS_AT_ONCE):
        chosen = load(shortlist, place, CENTERS_AT_ONCE)
        dots = repeat(splat(np.int32(0), TILE), CENTERS_AT_ONCE)
        for block in range(len(coarse.starts)):
            halves = repeat(load(coarse.starts, block * TILE, TILE), CENTERS_AT_ONCE)
            for word in range(block * WORDS_IN_A_BLOCK, min(words, (block + 1) * WORDS_IN_A_BLOCK)):
                theirs = splat_each(centers.words, chosen, words, word, TILE)
                halves = dot_byte_pairs(theirs, load(tile.words, word * TILE, TILE), halves)
            dots = dot_pairs(halves, splat(np.int32(ONES), TILE), dots)
        found = scores_from(dots, row_factors, centers, chosen)
        store(coarse.scores, place * TILE, found)
        lowest = bank_min(lowest, found)
    return lowest, margins_of(tile, 0, coarse.error)


@inline
def keep_in_reach(coarse: Coarse, shortlist: Array, count: int, threshold: Vector) -> int:
    """List as `survivors` the centres whose score for any row is within its threshold."""
    kept = 0
    for place in range(count):
        coarse.survivors[kept] = shortlist[place]
        kept += bits(load(coarse.scores, place * TILE, TILE) <= threshold) != 0
    store(coarse.survivors, kept, splat(coarse.survivors[kept - 1], CENTERS_AT_ONCE))
    return kept


@inline
def tiles_to_skip(count: int, kept: int) -> int:
    return 0 if 2 * kept + CENTERS_FOR_A_TILE < count else TILES_OF_REST


@frequent
def pack_both_ways(
    centers: Array,
    span: Span,
    frame: Frame,
    space: Array,
    tile: Packed,
    packed: PackedCenters,
    coarse: Coarse,
) -> tuple[float, float]:
    """As `pack_centers`, and into `coarse` too. Gives the relative error of each."""
    fine_error = coarse_error = 0.0
    for first in range(span[0], span[1], TILE):
        own = (first, min(first + TILE, span[1]))
        fine_error = max(fine_error, pack_center_tile(centers, own, frame, space, tile, packed))
        coarsen(tile, 0, CENTER_LIMITS, coarse)
        for at in range(0, coarse.tile.words.size, TILE):
            signed = load(coarse.tile.words, at, TILE)
            store(coarse.tile.words, at, (signed & SEVEN_BITS) ^ SIXTY_FOURS)
        coarse_error = max(coarse_error, keep_centers(coarse.tile, own, coarse.centers))
    return fine_error, coarse_error
