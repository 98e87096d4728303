"""Settles by rule 1 the rows that the screen left in doubt."""

import triton
import triton.language as tl

from truemeans.backends.gpu.launching import DOUBTS, MOVES, append, own_turn
from truemeans.backends.gpu.matrix import block_places, squared_distances
from truemeans.backends.gpu.screen import (
    first_halves,
    highest_rival_key,
    next_key,
    offsets_of,
    relative_error,
    scores_of,
    two_least,
)

SLOTS = tl.constexpr(8)  # Candidates kept for a doubtful row. With more, all k are refereed.
FOUND_IN_A_TILE = tl.constexpr(4)


@triton.jit()
def shortlist(
    tiles,
    centers,
    found,
    candidates,
    turns,
    STEP: tl.constexpr,
    BLOCK: tl.constexpr,
    CENTERS: tl.constexpr,
):
    """Scores the doubtful rows again, and lists the centres in reach."""
    count, origin = (
        tl.load(own_turn(turns) + DOUBTS).to(tl.int32),
        tl.program_id(1) * centers.padded,
    )
    for start in range(tl.program_id(0) * BLOCK, count, tl.num_programs(0) * BLOCK):
        places, is_real = block_places(start, count, BLOCK)
        places += tl.program_id(1) * tiles.padded
        rows = tl.load(found.doubtful + places)
        threshold = tl.load(found.thresholds + places).to(tl.uint32, bitcast=True)
        own, x = first_halves(tiles, rows, STEP)
        offsets, tally = offsets_of(tiles, rows), tl.zeros((BLOCK,), tl.int32)
        for first in range(0, centers.k, CENTERS):
            chosen = origin + first + tl.arange(0, CENTERS)
            scores = scores_of(own, x, offsets, centers, chosen, tiles.WIDTH, STEP)
            keys, key, _next = two_least(scores, CENTERS)
            for _ in tl.static_range(FOUND_IN_A_TILE):
                in_reach = key <= threshold
                slots = candidates + places.to(tl.int64) * SLOTS + tally
                tl.store(
                    slots,
                    first + (key & (CENTERS - 1)).to(tl.int32),
                    is_real & in_reach & (tally < SLOTS),
                )
                tally += in_reach.to(tl.int32)
                key = next_key(keys, key)
            tally += tl.where(key <= threshold, SLOTS + 1, 0)
        tl.store(found.tallies + places, tally, is_real)


@triton.jit
def _nearest(X, rows, centers, candidates, tally, STEP: tl.constexpr):
    """Also gives whether another order of addition, or an underflow, could change that."""
    takes_all = tally > SLOTS
    rivals = tl.where(takes_all, centers.k, tally)
    means = centers.means + tl.program_id(1).to(tl.int64) * centers.k * X.D
    best = tl.full(rows.shape, float("inf"), tl.float64)
    second, label = best, tl.zeros(rows.shape, tl.int32)
    for slot in range(tl.max(rivals)):
        is_live = slot < rivals
        center = tl.where(
            takes_all, slot, tl.load(candidates + slot, is_live & ~takes_all, other=0)
        )
        square = squared_distances(X, rows, means + center.to(tl.int64) * X.D, is_live, STEP)
        square = tl.where(is_live, square, float("inf"))
        second = tl.minimum(second, tl.maximum(best, square))
        wins = is_live & ((square < best) | ((square == best) & (center < label)))
        best, label = tl.where(wins, square, best), tl.where(wins, center, label)
    return label, second <= best + best * ((X.D + 4) * 2.0**-50)


@triton.jit()
def referee(X, tiles, centers, found, candidates, turns, STEP: tl.constexpr, BLOCK: tl.constexpr):
    turn, origin = own_turn(turns), tl.program_id(1) * tiles.padded
    count = tl.load(turn + DOUBTS).to(tl.int32)
    for start in range(tl.program_id(0) * BLOCK, count, tl.num_programs(0) * BLOCK):
        places, is_real = block_places(start, count, BLOCK)
        positions, tally = (
            tl.load(found.doubtful + origin + places),
            tl.load(found.tallies + origin + places),
        )
        rows, listed = (
            tl.load(tiles.order + positions),
            candidates + (origin + places).to(tl.int64) * SLOTS,
        )
        label, is_close = _nearest(X, rows, centers, listed, tally, STEP)
        if tl.max(is_close.to(tl.int32)) > 0:
            strict, _ = _nearest(X, rows, centers, listed, tl.where(is_close, tally, 0), 1)
            label = tl.where(is_close, strict, label)
        tl.store(found.labels + positions, label, is_real)
        has_moved = is_real & (label != tl.load(found.summed + positions))
        append(found.moved + origin, turn + MOVES, positions, has_moved)


@triton.jit(do_not_specialize=["first_row", "count"])
def mark_in_reach(
    tiles,
    centers,
    turns,
    first_row,
    count,
    uppers,
    marks,
    STEP: tl.constexpr,
    BLOCK: tl.constexpr,
    CENTERS: tl.constexpr,
):
    """For some rows of one problem: all the centres that may be as near as `uppers`."""
    places, is_real = block_places(tl.program_id(0) * BLOCK, count, BLOCK)
    rows = first_row + places
    threshold = highest_rival_key(tiles, rows, tl.load(uppers + places), relative_error(turns))
    own, x = first_halves(tiles, rows, STEP)
    for first in range(0, centers.k, CENTERS):
        chosen = first + tl.arange(0, CENTERS)
        scores = scores_of(own, x, offsets_of(tiles, rows), centers, chosen, tiles.WIDTH, STEP)
        in_reach = scores.to(tl.uint32, bitcast=True) <= threshold[:, None]
        exists = is_real[:, None] & (chosen < centers.k)[None, :]
        tl.store(
            marks + places[:, None] * centers.k + chosen[None, :], in_reach.to(tl.int8), exists
        )
