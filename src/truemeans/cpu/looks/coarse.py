"""A first look in bytes.

A coarse point is made from a packed one, as it is needed, and its error is the packed point's plus
that of the second rounding. The bounds of `estimates` hold for any points whose errors are known,
so they hold for these.

With VNNI, products of bytes are twice as quick. One side must be unsigned, so a constant is added
to the centres' bytes, and each row starts from minus its share of that.

Without VNNI they are twice as quick as long as they are added up in int16. So the columns
are cut into *blocks*, and each block into two halves. A point's step is chosen so that each half is
short. By the Cauchy-Schwarz inequality the dot product of two halves then fits int16, and it does
not matter that the sum wraps around on the way.
"""

from typing import Any, NamedTuple

import numpy as np

from truemeans.core.types import Span
from truemeans.cpu.jit import FEATURES, HAS_VNNI, as_int, inline, own, task
from truemeans.cpu.jit.signatures import I32x2
from truemeans.cpu.layout import TILE, each_thread
from truemeans.cpu.screen.estimates import CENTERS_AT_ONCE, margins_of, scores_from
from truemeans.cpu.screen.packing import (
    ERROR,
    ROUNDER,
    STEP,
    TERMS,
    Packed,
    PackedCenters,
    TileStore,
    keep_as_centers,
    largest_error,
    one_tile,
    rounding_error,
    slot_of,
    store_terms,
)
from truemeans.cpu.screen.spaces import LookSpace, ScreenSpace, keep_margins
from truemeans.cpu.simd import (
    Vector,
    addresses,
    bank_min,
    cast,
    dot_byte_pairs,
    dot_bytes,
    dot_pairs,
    load,
    maximum,
    minimum,
    multiply_add,
    reinterpret,
    repeat,
    splat,
    splat_at,
    sqrt,
    store,
)

# Without AVX2 that is slow, and only tests ask for it.
ADDS_IN_INT32 = "avx2" not in FEATURES or HAS_VNNI
WORDS_IN_A_BLOCK = 16  # A word holds four columns: two of each half.
if ADDS_IN_INT32:
    # The largest byte, and the longest half, which here may be any.
    ROW_LIMITS = CENTER_LIMITS = (127, 2**30)
    OFFSETS, CENTER_BITS = 0x80808080 - 2**32, -1
else:
    # Rounding 32 columns lengthens a half by under 2.9, and (226 + 2.9) * (140 + 2.9) < 2**15.
    # With an offset of 64, two products still fit int16: 2 * 127 * (63 + 64) < 2**15.
    ROW_LIMITS, CENTER_LIMITS = (127, 226), (63, 140)
    OFFSETS, CENTER_BITS = 0x40404040, 0x7F7F7F7F
add_products = dot_bytes if ADDS_IN_INT32 else dot_byte_pairs
ONES = 0x00010001
WIDEST = 4096  # Up to this, a coarse centre's error stays below 0.6 of its norm.


class CoarseSpace(NamedTuple):
    """One thread's."""

    tile: Packed  # Four signed bytes in each word.
    starts: I32x2  # For each block, what cancels the offset of the centres' bytes.


def coarse_space(thread_count: int, d: int) -> CoarseSpace:
    words = -(-d // 4)
    starts = each_thread(thread_count, (-(-words // WORDS_IN_A_BLOCK), TILE), np.int32)
    return CoarseSpace(one_tile(thread_count, words), starts)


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
def coarsen(tiles: Packed, slot: int, limits: tuple[int, int], coarse: CoarseSpace) -> None:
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
            excess = add_products(zero + OFFSETS, four, excess)
        norm, lost = norm + cast(sums[0], np.int32), sums[1]
        negated = -excess if ADDS_IN_INT32 else (-excess & 0xFFFF) | (-(excess >> 16) << 16)
        store(coarse.starts, block // WORDS_IN_A_BLOCK * TILE, negated)
    step = load(tiles.terms, slot * TERMS + STEP, TILE) * ratio
    error = load(tiles.terms, slot * TERMS + ERROR, TILE) + rounding_error(step, lost)
    store_terms(coarse.tile, 0, step, norm, error)


@task
def score_coarsely(
    worker: int,
    tile: Span,
    tiles: Packed,
    centers: PackedCenters,
    spaces: tuple[ScreenSpace, LookSpace, CoarseSpace],
) -> None:
    (slot, count), (space, look, coarse) = tile, own(spaces, worker)
    coarsen(tiles, slot, ROW_LIMITS, coarse)
    rows, words, zero = coarse.tile, coarse.tile.words.shape[1], splat(np.int32(0), TILE)
    row_factors, lowest = load(rows.terms, STEP, TILE) * -2.0, splat(np.float32(np.inf), TILE)
    # Sums in int32 need no blocks, so the first takes all the columns.
    blocks, length = (1, words) if ADDS_IN_INT32 else (len(coarse.starts), WORDS_IN_A_BLOCK)
    for block in range(blocks, len(coarse.starts)):
        store(
            coarse.starts, 0, load(coarse.starts, 0, TILE) + load(coarse.starts, block * TILE, TILE)
        )
    for place in range(0, count, CENTERS_AT_ONCE):
        chosen, dots = load(space.shortlist, place, CENTERS_AT_ONCE), repeat(zero, CENTERS_AT_ONCE)
        starts = addresses(centers.words, chosen, words)
        for block in range(blocks):
            sums = repeat(load(coarse.starts, block * TILE, TILE), CENTERS_AT_ONCE)
            for word in range(block * length, min(words, (block + 1) * length)):
                theirs = splat_at(centers.words, starts, word, TILE)
                sums = add_products(theirs, load(rows.words, word * TILE, TILE), sums)
            dots = sums if ADDS_IN_INT32 else dot_pairs(sums, zero + ONES, dots)
        found = scores_from(dots, row_factors, centers, chosen)
        store(look.scores, place * TILE, found)
        lowest = bank_min(lowest, found)
    keep_margins(look, margins_of(rows, 0, largest_error(centers)), lowest)


@task
def coarsen_centers(
    worker: int, span: Span, tiles: TileStore, spaces: CoarseSpace, kept: PackedCenters
) -> None:
    """Those that have just been packed."""
    coarse = own(spaces, worker)
    for first in range(span[0], span[1], TILE):
        coarsen(tiles.packed, slot_of(tiles, worker, span, first // TILE), CENTER_LIMITS, coarse)
        for at in range(0, coarse.tile.words.size, TILE):
            store(
                coarse.tile.words, at, (load(coarse.tile.words, at, TILE) & CENTER_BITS) ^ OFFSETS
            )
        keep_as_centers(coarse.tile, as_int(0), first, kept)
