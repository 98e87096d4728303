"""Exact sums on the CPU's grid of bits, and their means. Atomics on integers agree in any order."""

import math
import types
from typing import Any, NamedTuple

import numpy as np
import torch
import triton
import triton.language as tl

from truemeans.backends import cosine
from truemeans.backends.gpu.launching import EMPTY, MOVED, MOVES, SHIFT, UNSURE, own_turn
from truemeans.backends.gpu.matrix import DeviceMatrix, block_places, load_cells
from truemeans.backends.gpu.packing import goes_on
from truemeans.cpu.layout import LANES, round_up
from truemeans.cpu.sums import limbs, quotients

ROUNDER, LOW_BITS = tl.constexpr(limbs.ROUNDER), tl.constexpr(quotients.LOW_BITS)
SHORTEST_ROW, SPLITTER = tl.constexpr(cosine.SHORTEST_ROW), tl.constexpr(2.0**27)
ONE, UNITS = tl.constexpr(0), tl.constexpr(1)  # The places in `scales`.


class Limbs(NamedTuple):
    sums: Any  # (problems, levels, k, WIDTH). After a row's cells comes one for its weight.
    scales: Any
    levels: int
    k: int
    WIDTH: Any


def limbs_for(rows: DeviceMatrix, grid: limbs.Grid, k: int) -> Limbs:
    levels, width = len(grid.units), round_up(rows.shape[1] + 1, LANES)
    sums = rows.zeros(rows.problems, levels, k, width, dtype=torch.int64)
    return Limbs(sums, rows.upload(np.append(grid.one, grid.units)), levels, k, tl.constexpr(width))


@triton.jit
def _halved(values):
    """Two parts of 26 bits each (Veltkamp)."""
    stretched = values * SPLITTER + values
    high = stretched - (stretched - values)
    return high, values - high


@triton.jit
def _product_error(left, right):
    """Dekker's, as the interpreter has no true fused multiply-add."""
    a, b = _halved(left)
    c, d = _halved(right)
    return (((a * c - left * right) + a * d) + b * c) + b * d


@triton.jit
def _remainder(total, quotient, divisor):
    return (total - quotient * divisor) - _product_error(quotient, divisor)


@triton.jit
def _abs(values):
    return tl.abs(values)


@triton.jit
def _where(condition, chosen, other):
    return tl.where(condition, chosen, other)


# The interpreter replaces Triton's own functions while it runs, so they are named by way of ours.
_NAMES: dict[str, Any] = {
    "tl": tl,
    **dict.fromkeys(("Vector", "Pair", "Sum"), tl.tensor),
    "abs": _abs,
    "where": _where,
    "remainder": _remainder,
    "CLEAR_OF_UNDERFLOW": tl.constexpr(quotients.CLEAR_OF_UNDERFLOW),
    "math": math,
}


def _shared(helper: Any) -> Any:
    """One of the CPU's functions, with Triton's meanings for the names that it uses."""
    function = helper.plain
    twin = types.FunctionType(function.__code__, _NAMES, function.__name__)
    twin.__module__ = __name__
    _NAMES[function.__name__] = triton.jit(twin)
    return _NAMES[function.__name__]


two_sum, with_piece, rounded_quotient = map(
    _shared, (quotients.two_sum, quotients.with_piece, quotients.rounded_quotient)
)


@triton.jit
def _move_cells(limbs, values, columns, source, target):
    sums = limbs.sums + tl.program_id(1).to(tl.int64) * limbs.levels * limbs.k * limbs.WIDTH
    # A sum that the compiler cannot see through hides the alignment, so that the atomics of a
    # warp fall side by side.
    sums += tl.num_programs(2) - 1
    for level in range(limbs.levels):
        rounder = tl.load(limbs.scales + UNITS + level) * ROUNDER
        shifted = values + rounder
        limb = shifted.to(tl.int64, bitcast=True) - rounder.to(tl.int64, bitcast=True)
        values -= shifted - rounder
        first = level * limbs.k
        tl.atomic_add(
            sums + (first + target) * limbs.WIDTH + columns, limb, limb != 0, sem="relaxed"
        )
        leaves = (limb != 0) & (source >= 0)
        tl.atomic_add(sums + (first + source) * limbs.WIDTH + columns, -limb, leaves, sem="relaxed")


@triton.jit
def _move_weighted(limbs, values, weights, columns, source, target):
    if weights is None:
        _move_cells(limbs, values, columns, source, target)
    else:
        weight = tl.load(weights)
        _move_cells(limbs, _product_error(values, weight), columns, source, target)
        _move_cells(limbs, values * weight, columns, source, target)


@triton.jit()
def move_rows(
    turns, X, weights, tiles, found, moved, limbs, STEP: tl.constexpr, BLOCK: tl.constexpr
):
    """Move the listed rows from the clusters whose sums hold them to those of their labels."""
    count, problem = tl.load(own_turn(turns) + MOVES).to(tl.int32), tl.program_id(1).to(tl.int64)
    for start in range(tl.program_id(0) * BLOCK, count, tl.num_programs(0) * BLOCK):
        places, is_real = block_places(start, count, BLOCK)
        positions, is_real = (
            tl.load(moved + problem * tiles.padded + places)[:, None],
            is_real[:, None],
        )
        source = tl.load(found.summed + positions).to(tl.int64)
        target, rows = (
            tl.load(found.labels + positions).to(tl.int64),
            tl.load(tiles.order + positions),
        )
        own = weights
        if weights is not None:
            own = weights + problem * X.n + rows
        for first in range(0, X.D, STEP):
            columns = (first + tl.arange(0, STEP))[None, :]
            _move_weighted(
                limbs, load_cells(X, rows, columns, is_real), own, columns, source, target
            )
        _move_weighted(
            limbs, tl.where(is_real, tl.load(limbs.scales + ONE), 0), own, X.D, source, target
        )
        tl.debug_barrier()
        tl.store(found.summed + positions, target.to(tl.int32), is_real)


@triton.jit
def _read_sums(limbs, clusters, columns):
    """`high, low, doubt`, as in `quotients`."""
    high = tl.zeros((clusters.shape[0], columns.shape[1]), tl.float64)
    low, doubt = high, high
    for level in range(limbs.levels):
        rows = (tl.program_id(1).to(tl.int64) * limbs.levels + level) * limbs.k + clusters[:, None]
        limb = tl.load(limbs.sums + rows * limbs.WIDTH + columns, columns < limbs.WIDTH, other=0)
        unit = tl.load(limbs.scales + UNITS + level)
        high, low, doubt = with_piece(
            high, low, doubt, (limb - (limb & LOW_BITS)).to(tl.float64) * unit
        )
        high, low, doubt = with_piece(high, low, doubt, (limb & LOW_BITS).to(tl.float64) * unit)
    high, low = two_sum(high, low)
    return high, low, doubt


@triton.jit
def _lengths(cells, D: tl.constexpr):
    """By rule 1. One within rounding of 1 counts as 1."""
    total = tl.zeros(cells.shape, tl.float64)
    for column in range(D):
        cell = tl.load(cells + column)
        total += cell * cell
    lengths = tl.sqrt(total)
    return tl.where(tl.abs(lengths - 1) <= (D + 8) * 2.0**-52, 1, lengths)


@triton.jit()
def divide(
    turns,
    before,
    limbs,
    means,
    proposed,
    D: tl.constexpr,
    COSINE: tl.constexpr,
    STEP: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """Propose some centres, by rule 3. A cell that cannot be rounded for sure is left NaN."""
    if goes_on(before):
        clusters, is_real = block_places(tl.program_id(0) * BLOCK, limbs.k, BLOCK)
        own = (tl.program_id(1).to(tl.int64) * limbs.k + clusters[:, None]) * D
        high, low, doubt = _read_sums(limbs, clusters, D + tl.zeros((1, 1), tl.int32))
        one, turn = tl.load(limbs.scales + ONE), own_turn(turns)
        weight = (high / one, low / one, doubt / one)
        for first in range(0, D, STEP):
            columns = (first + tl.arange(0, STEP))[None, :]
            exists = is_real[:, None] & (columns < D)
            mean = rounded_quotient(_read_sums(limbs, clusters, columns), weight)
            old = tl.load(means + own + columns, exists, other=0)
            tl.store(proposed + own + columns, tl.where(high > 0, mean, old), exists)
        tl.debug_barrier()
        if COSINE:
            lengths = _lengths(proposed + own, D)
        moved, unsure = tl.zeros((BLOCK, STEP), tl.int32), tl.zeros((BLOCK, STEP), tl.int32)
        shift = tl.zeros((BLOCK, STEP), tl.float64)
        for first in range(0, D, STEP):
            columns = (first + tl.arange(0, STEP))[None, :]
            exists = is_real[:, None] & (columns < D)
            old = tl.load(means + own + columns, exists, other=0)
            mean = tl.load(proposed + own + columns, exists, other=0)
            if COSINE:
                mean = tl.where(lengths < SHORTEST_ROW, old, mean / lengths)
                tl.debug_barrier()
                tl.store(proposed + own + columns, mean, exists)
            moved |= (mean != old).to(tl.int32)
            unsure |= (mean != mean).to(tl.int32)
            shift += (mean - old) * (mean - old)
        tl.store(turn + MOVED, 1, tl.max(moved) > 0)
        tl.store(turn + UNSURE, 1, tl.max(unsure) > 0)
        tl.store(turn + EMPTY, 1, tl.min(high) <= 0)
        tl.atomic_add((turn + SHIFT).to(tl.pointer_type(tl.float64)), tl.sum(shift), sem="relaxed")
