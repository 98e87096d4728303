"""Rounds rows and centres to float16, and records how far that moved them.

Points are shifted and scaled into the CPU's frame, and clamped to a cube. Clamping brings no two
points further apart, so lower bounds hold beyond it too, and an outlier costs others no precision.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
import triton
import triton.language as tl

from truemeans.backends.gpu.launching import (
    ASKS,
    EMPTY,
    IS_LAST,
    MOVED,
    RELATIVE,
    RUNS,
    SHIFT,
    UNSURE,
    launch,
    own_turn,
)
from truemeans.backends.gpu.matrix import (
    COLUMNS_AT_ONCE,
    ROWS_AT_ONCE,
    DeviceMatrix,
    block_places,
    load_cells,
)
from truemeans.cpu.layout import round_up
from truemeans.cpu.screen import packing

USUAL_SIZE = 4  # Of a packed cell.
# Smaller halves become zero, so that nothing rests on how tensor cores treat subnormals.
EDGE, LEAST_HALF = tl.constexpr(2.0**14), tl.constexpr(2.0**-14)
SPARE = tl.constexpr(2.0**-18)  # For the roundings of float32, and those of rule 1.
SHORTEST = tl.constexpr(2.0**-3)  # Relative errors count a centre as this much longer.
ENDLESS = tl.constexpr(2.0**60)
NO_SCORE = tl.constexpr(1e37)  # Of the centres that pad a tile.
PADDING, WIDEST_AT_ONCE, COLUMNS_IN_A_STEP = 256, 128, 64


class Tiles(NamedTuple):
    """Each problem has `padded` positions, of which the first n hold its rows."""

    halves: Any
    norms: Any  # Squared, in float32, as are the errors.
    errors: Any
    order: Any  # The row at each position.
    n: int
    padded: int
    WIDTH: Any


class Centers(NamedTuple):
    """Each problem has `padded` places, which are more than k."""

    means: Any  # (problems, k, d), in float64.
    halves: Any  # Times -2.
    bases: Any  # What each adds to a score.
    drifts: Any  # At least its last move,
    travels: Any  # and the sum of those.
    k: int
    padded: int


def width_for(d: int) -> int:
    if d <= WIDEST_AT_ONCE:
        return max(COLUMNS_AT_ONCE, int(triton.next_power_of_2(d)))
    return round_up(d, COLUMNS_IN_A_STEP)


def frames_for(rows: DeviceMatrix) -> torch.Tensor:
    """For each problem its scale, and then its origin. Triton would round a float to float32."""
    d, samples = rows.shape[1], rows[:: len(rows) // packing.SAMPLED_ROWS + 1]
    frames = map(packing.frame_for, samples.reshape(rows.problems, -1, d))
    return rows.upload(np.array([np.append(USUAL_SIZE * f.scale, f.origin[:d]) for f in frames]))


def packed(rows: DeviceMatrix, frames: torch.Tensor, ids: torch.Tensor | None = None) -> Tiles:
    """The rows in their own order, or in that of n `ids`."""
    (n, d), padded = rows.shape, round_up(len(rows), PADDING)
    count, width = rows.problems * padded, width_for(d)
    halves, order = (
        rows.empty(count, width, dtype=torch.float16),
        rows.empty(count, dtype=torch.int32),
    )
    norms, errors = rows.empty(2, count, dtype=torch.float32)
    tiles = Tiles(halves, norms, errors, order, n, padded, tl.constexpr(width))
    grid = (padded // ROWS_AT_ONCE, rows.problems)
    launch(pack, grid, rows.view, ids, frames, tiles, ROWS_AT_ONCE, min(width, COLUMNS_IN_A_STEP))
    return tiles


def center_store(rows: DeviceMatrix, k: int) -> Centers:
    d, padded = rows.shape[1], round_up(k + 1, PADDING)
    if (count := rows.problems * padded) * width_for(d) >= 2**31:
        raise ValueError(f"{k:,} centres of {d:,} columns are too many for a GPU: use the CPU")
    bases, drifts, travels = rows.zeros(3, count, dtype=torch.float32)
    halves = rows.zeros(count, width_for(d), dtype=torch.float16)
    means = rows.zeros(rows.problems, k, d)
    return Centers(means, halves, bases.fill_(NO_SCORE.value), drifts, travels, k, padded)


@triton.constexpr_function
def accumulation_error(width):
    """The g of `screen`."""
    return (width + 4) * 2.0**-21


@triton.jit
def rounded(exact):
    clamped = tl.minimum(tl.maximum(exact, -EDGE), EDGE)
    return tl.where(tl.abs(exact) < LEAST_HALF, 0, clamped).to(tl.float32).to(tl.float16)


@triton.jit
def _framed(values, frames, columns, D: tl.constexpr):
    frame = frames + tl.program_id(1).to(tl.int64) * (D + 1)
    origin = tl.load(frame + 1 + columns, columns < D, other=0)
    return tl.minimum(tl.maximum((values - origin) * tl.load(frame), -EDGE), EDGE)


@triton.jit
def _error_of(lost, norm):
    """The shift into the frame rounded too, by 2**-53 of the point's length."""
    return tl.sqrt(lost) * (1 + SPARE) + (tl.sqrt(norm) + 1) * 2.0**-40


@triton.jit()
def pack(X, ids, frames, tiles, BLOCK: tl.constexpr, STEP: tl.constexpr):
    start = tl.program_id(0) * BLOCK
    rows, is_real = block_places(start, X.n, BLOCK)
    if ids is not None:
        rows = tl.load(ids + rows).to(tl.int32)
    positions = tl.program_id(1).to(tl.int64) * tiles.padded + start + tl.arange(0, BLOCK)
    norm = tl.zeros((BLOCK, STEP), tl.float64)
    lost = tl.zeros((BLOCK, STEP), tl.float64)
    for first in range(0, tiles.WIDTH, STEP):
        columns = (first + tl.arange(0, STEP))[None, :]
        exact = _framed(
            load_cells(X, rows[:, None], columns, is_real[:, None]), frames, columns, X.D
        )
        half = rounded(exact)
        tl.store(tiles.halves + positions[:, None] * tiles.WIDTH + columns, half)
        kept = half.to(tl.float32).to(tl.float64)
        norm += kept * kept
        lost += (exact - kept) * (exact - kept)
    tl.store(tiles.norms + positions, tl.sum(norm, 1).to(tl.float32))
    tl.store(tiles.errors + positions, _error_of(tl.sum(lost, 1), tl.sum(norm, 1)).to(tl.float32))
    tl.store(tiles.order + positions, rows)


@triton.jit
def goes_on(turns):
    turn = own_turn(turns)
    return (tl.load(turn + RUNS) > 0) & (tl.load(turn + IS_LAST) == 0)


@triton.jit
def _verdict(before, turns, shifts, minds_empty):
    """Whether the sweep runs, whether it is the last, and whether the host must decide."""
    turn, moved = own_turn(turns), tl.load(own_turn(turns) + MOVED) > 0
    shift = tl.load(turn + SHIFT).to(tl.float64, bitcast=True)
    is_small = shift < tl.load(shifts + 2 * tl.program_id(1))
    may_be_small = shift < tl.load(shifts + 2 * tl.program_id(1) + 1)
    asks = (tl.load(turn + UNSURE) + minds_empty * tl.load(turn + EMPTY) > 0) | (
        moved & may_be_small & ~is_small
    )
    return goes_on(before) & moved & ~asks, is_small, goes_on(before) & asks


@triton.jit(do_not_specialize=["minds_empty"])
def adopt(
    turns,
    before,
    proposed,
    shifts,
    minds_empty,
    frames,
    centers,
    D: tl.constexpr,
    WIDTH: tl.constexpr,
    STEP: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """Unless the turn is to halt, take some of the proposed centres, and pack them.

    `shifts` has for each problem a shift that surely ends its fit, and one that surely does not.
    """
    turn = own_turn(turns)
    runs, is_last, asks = _verdict(before, turns, shifts, minds_empty)
    if tl.program_id(0) == 0:
        tl.store(turn + RUNS, runs.to(tl.int64))
        tl.store(turn + IS_LAST, (runs & is_last).to(tl.int64))
        tl.store(turn + ASKS, asks.to(tl.int64))
    if runs:
        chosen, is_real = block_places(tl.program_id(0) * BLOCK, centers.k, BLOCK)
        own = (tl.program_id(1).to(tl.int64) * centers.k + chosen[:, None]) * D
        places = tl.program_id(1) * centers.padded + chosen
        norm = tl.zeros((BLOCK, STEP), tl.float64)
        lost, moves = norm, norm
        for first in range(0, WIDTH, STEP):
            columns = (first + tl.arange(0, STEP))[None, :]
            mean = tl.load(proposed + own + columns, columns < D, other=0)
            move = mean - tl.load(centers.means + own + columns, columns < D, other=0)
            move *= tl.load(frames + tl.program_id(1).to(tl.int64) * (D + 1))
            tl.debug_barrier()  # Several threads may hold each cell.
            tl.store(centers.means + own + columns, mean, is_real[:, None] & (columns < D))
            exact = _framed(mean, frames, columns, D)
            kept = rounded(exact).to(tl.float32)
            halves = centers.halves + places[:, None] * WIDTH + columns
            tl.store(halves, (-2 * kept).to(tl.float16), is_real[:, None])
            wide = kept.to(tl.float64)
            norm += wide * wide
            lost += (exact - wide) * (exact - wide)
            moves += move * move
        squares = tl.sum(norm, 1)
        drifts = tl.minimum(tl.sqrt(tl.sum(moves, 1)) * (1 + SPARE) + 2.0**-45, ENDLESS).to(
            tl.float32
        )
        # The first move is from nowhere, and a long travel would blur all later ones.
        travels = tl.where(
            tl.load(centers.drifts + places) > 0, tl.load(centers.travels + places) + drifts, 0
        )
        tl.debug_barrier()
        tl.store(
            centers.bases + places,
            (squares * (1 - accumulation_error(WIDTH))).to(tl.float32),
            is_real,
        )
        tl.store(centers.drifts + places, drifts, is_real)
        tl.store(centers.travels + places, travels * (1 + 2.0**-22), is_real)
        relative = tl.max(_error_of(tl.sum(lost, 1), squares) / (tl.sqrt(squares) + SHORTEST))
        pattern = relative.to(tl.float32).to(tl.int32, bitcast=True)
        tl.atomic_max(turn + RELATIVE, pattern.to(tl.int64), sem="relaxed")
