"""Scores single pairs of a row and a centre in int16, where a whole tile would be a waste."""

from typing import NamedTuple

import numpy as np

from truemeans.cpu.jit import ACCUMULATORS, as_int, inline
from truemeans.cpu.jit.signatures import I32, U16, F32x2, I32x2
from truemeans.cpu.layout import TILE, each_thread
from truemeans.cpu.screen.packing import STEP, TERMS, Packed, PackedCenters
from truemeans.cpu.screen.spaces import places_for
from truemeans.cpu.shortlists import append_lanes
from truemeans.cpu.simd import (
    Vector,
    addresses,
    cast,
    dot_pairs,
    gather,
    load,
    load_at,
    multiply_add,
    repeat,
    scatter,
    splat,
    store,
    sum_of_each,
)

PAIRS_AT_ONCE = ACCUMULATORS
MOST_PAIRS_LISTED = 512


class PairSpace(NamedTuple):
    rows: I32x2  # The tile's words, row by row.
    lanes: U16  # The bits of the rows that each finalist may matter to.
    pairs: I32  # Each is a finalist's number times TILE, plus a lane.


def pair_space(thread_count: int, k: int, words: int) -> PairSpace:
    return PairSpace(
        each_thread(thread_count, (TILE, words), np.int32, np.zeros),
        each_thread(thread_count, (places_for(k),), np.uint16),
        each_thread(thread_count, (MOST_PAIRS_LISTED + 3 * TILE,), np.int32),
    )


@inline
def pair_products(rows: I32x2, row_starts: Vector, centers: I32x2, chosen: Vector) -> Vector:
    """Of some rows of words, each with its own centre. The width is a multiple of TILE."""
    width = centers.shape[1]
    ours, theirs = addresses(rows, row_starts, 1), addresses(centers, chosen, width)
    dots = repeat(splat(np.int32(0), TILE), PAIRS_AT_ONCE)
    for word in range(0, width, TILE):
        dots = dot_pairs(
            load_at(rows, ours, word, TILE), load_at(centers, theirs, word, TILE), dots
        )
    return sum_of_each(dots)


@inline
def score_pairs(
    tiles: Packed,
    slot: int,
    centers: PackedCenters,
    finalists: I32,
    kept: int,
    space: PairSpace,
    scores: F32x2,
) -> None:
    """As `score_tile`, but each lane that is not listed gets infinity."""
    done, width = 0, centers.words.shape[1]
    while done < kept:
        count = 0
        while done < kept and count < MOST_PAIRS_LISTED:
            store(scores, done * TILE, splat(np.float32(np.inf), TILE))
            count = append_lanes(
                space.pairs, count, as_int(space.lanes[np.uint64(done)]), done * TILE
            )
            done += 1
        store(space.pairs, count, splat(space.pairs[count - 1], PAIRS_AT_ONCE))
        for at in range(0, count, PAIRS_AT_ONCE):
            pairs = load(space.pairs, at, PAIRS_AT_ONCE)
            rows, chosen = pairs & (TILE - 1), gather(finalists, pairs >> 4, 1, 0)
            dots = pair_products(space.rows, rows * width, centers.words, chosen)
            products = cast(dots, np.float32) * gather(centers.terms, chosen, 2, 0)
            factors = gather(tiles.terms, rows, 1, slot * TERMS + STEP) * -2.0
            scatter(
                scores, pairs, multiply_add(products, factors, gather(centers.terms, chosen, 2, 1))
            )
