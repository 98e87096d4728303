"""Settles by rule 1 the rows that the screen left in doubt."""

from typing import Any, NamedTuple

import triton
import triton.language as tl

from truemeans.backends.gpu.launching import DOUBTS, MOVES, RUNS, UNLISTED, append, own_turn
from truemeans.backends.gpu.matrix import block_places, squared_distances
from truemeans.backends.gpu.sweep.screen import (
    first_halves,
    highest_rival_key,
    next_key,
    offsets_of,
    relative_error,
    scores_of,
    two_least,
)

SLOTS = tl.constexpr(16)  # Candidates kept for a doubtful row. With more, all k are refereed.


class Lists(NamedTuple):
    """Their lengths are in the turn."""

    moved: Any  # Positions,
    doubtful: Any  # as are these.
    thresholds: Any  # For each doubtful row: the highest key that may win it,
    tallies: Any  # the number of such keys,
    candidates: Any  # and their centres.
    unlisted: Any  # The places of the doubtful rows whose candidates are still to be found.


@triton.jit
def _key(keys):
    return tl.load(keys).to(tl.uint32, bitcast=True)


@triton.jit()
def decide(turns, tiles, centers, found, lists, survivors, TILE: tl.constexpr, BLOCK: tl.constexpr):
    """Lists the rows whose runner-up could be as near as their best, and the others that moved."""
    turn, origin = own_turn(turns), tl.program_id(1) * tiles.padded
    if tl.load(turn + RUNS) > 0:
        places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        rows, is_real = origin + tl.minimum(places, tiles.n - 1), places < tiles.n
        label, relative = tl.load(found.winners + rows), relative_error(turn)
        threshold = highest_rival_key(tiles, rows, tl.load(found.uppers + rows), relative)
        in_doubt = is_real & (_key(found.second + rows) <= threshold)
        places = origin + append(lists.doubtful + origin, turn + DOUBTS, rows, in_doubt)
        third = _key((found.second if survivors is None else found.third) + rows)
        is_pair = in_doubt & (third > threshold)
        if survivors is not None:
            listed = survivors + (rows // TILE).to(tl.int64) * centers.padded
            label = tl.load(listed + label)
            slots = lists.candidates + places.to(tl.int64) * SLOTS
            tl.store(slots, label, is_pair)
            tl.store(
                slots + 1, tl.load(listed + tl.load(found.runners_up + rows), is_pair), is_pair
            )
        tl.store(found.labels + rows, label, is_real)
        tl.store(lists.thresholds + places, threshold.to(tl.int32, bitcast=True), in_doubt)
        tl.store(lists.tallies + places, 2 * is_pair.to(tl.int32), in_doubt)
        append(lists.unlisted + origin, turn + UNLISTED, places, in_doubt & ~is_pair)
        has_moved = is_real & ~in_doubt & (label != tl.load(found.summed + rows))
        append(lists.moved + origin, turn + MOVES, rows, has_moved)


@triton.jit()
def shortlist(
    turns, tiles, centers, lists, STEP: tl.constexpr, BLOCK: tl.constexpr, CENTERS: tl.constexpr
):
    """Scores the unlisted rows again, and lists the centres in reach, in any order."""
    count = tl.load(own_turn(turns) + UNLISTED).to(tl.int32)
    origin, parts = tl.program_id(1) * centers.padded, tl.cdiv(centers.k, CENTERS)
    pieces = tl.cdiv(count, BLOCK).to(tl.int64) * parts
    for piece in range(tl.program_id(0), pieces, tl.num_programs(0)):
        start, first = tl.cast(piece // parts, tl.int32), tl.cast(piece % parts, tl.int32) * CENTERS
        places, is_real = block_places(start * BLOCK, count, BLOCK)
        places = tl.load(lists.unlisted + tl.program_id(1) * tiles.padded + places)
        rows, threshold = tl.load(lists.doubtful + places), _key(lists.thresholds + places)
        own, x = first_halves(tiles, rows, STEP)
        chosen = origin + first + tl.arange(0, CENTERS)
        scores = scores_of(own, x, offsets_of(tiles, rows), centers, chosen, tiles.WIDTH, STEP)
        keys, key, _next = two_least(scores, CENTERS)
        within = tl.where(is_real, tl.sum((keys <= threshold[:, None]).to(tl.int32), 1), 0)
        tally = tl.atomic_add(lists.tallies + places, within, within > 0, sem="relaxed")
        within = tl.where(tally + within <= SLOTS, within, 0)
        for slot in range(tl.max(within)):
            slots = lists.candidates + places.to(tl.int64) * SLOTS + tally + slot
            tl.store(slots, first + (key & (CENTERS - 1)).to(tl.int32), slot < within)
            key = next_key(keys, key)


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
def referee(turns, X, tiles, centers, found, lists, STEP: tl.constexpr, BLOCK: tl.constexpr):
    turn, origin = own_turn(turns), tl.program_id(1) * tiles.padded
    count = tl.load(turn + DOUBTS).to(tl.int32)
    for start in range(tl.program_id(0) * BLOCK, count, tl.num_programs(0) * BLOCK):
        places, is_real = block_places(start, count, BLOCK)
        positions, tally = (
            tl.load(lists.doubtful + origin + places),
            tl.load(lists.tallies + origin + places),
        )
        rows, listed = (
            tl.load(tiles.order + positions),
            lists.candidates + (origin + places).to(tl.int64) * SLOTS,
        )
        label, is_close = _nearest(X, rows, centers, listed, tally, STEP)
        if tl.max(is_close.to(tl.int32)) > 0:
            strict, _ = _nearest(X, rows, centers, listed, tl.where(is_close, tally, 0), 1)
            label = tl.where(is_close, strict, label)
        tl.store(found.labels + positions, label, is_real)
        has_moved = is_real & (label != tl.load(found.summed + positions))
        append(lists.moved + origin, turn + MOVES, positions, has_moved)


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
