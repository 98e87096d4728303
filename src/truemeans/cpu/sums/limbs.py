"""Exact sums: values are cut along one grid of bits, and the pieces are added as integers.

Each piece is a *limb*, and each step of the grid a *level*, as in arithmetic on long numbers.
"""

import math
import sys
from typing import NamedTuple

import numpy as np

from truemeans.core.types import Array, Span
from truemeans.cpu.jit import as_index, frequent, inline
from truemeans.cpu.magnitudes import Magnitudes, magnitudes_of
from truemeans.cpu.shortlists import append_set_bits
from truemeans.cpu.simd import (
    Vector,
    bits,
    fused_multiply_add,
    lane_numbers,
    load,
    lock,
    prefetch,
    reinterpret,
    splat,
    store,
    unlock,
    where,
)
from truemeans.cpu.views import LANES, TILE, DenseView, read_only, row_at, row_cells

LOWEST_EXPONENT = -1074
HIGHEST_EXPONENT = 900
ROUNDER = 1.5 * 2**52
NO_WEIGHTS = read_only(np.empty(0))
NO_CLUSTER = -1
# The fields of a cluster's header, which fills a cache line.
LOCK, DEPTH, HEADER = 0, 1, 8
MOVES_AT_ONCE = 1024
PREFETCH_AHEAD = 12


class Grid(NamedTuple):
    units: Array  # What 1 is worth at each level, from the coarsest down.
    one: float  # Each row ends in this extra cell, whose sum gives the cluster's weight.
    weights: Array  # Empty if there are none.
    weight_scale: float  # A power of two that keeps weighted values clear of underflow.


class DataRange(NamedTuple):
    """What decides the grid. Parts that agree on it can add their limbs together."""

    cells: Magnitudes
    n: int
    weights: Magnitudes | None


class Limbs(NamedTuple):
    sums: Array  # (copies, levels, k, width) int64. A cell's sum is over copies and levels.
    headers: Array  # (copies, k, HEADER) int64
    locked: bool  # Whether threads share a copy.


def _exponents(found: Magnitudes) -> tuple[int, int]:
    """Every value is below 2**top, and a multiple of 2**bottom."""
    if found.largest == 0:
        return 1, 0
    return math.frexp(found.largest)[1], math.frexp(found.finest)[1] - 1


def range_of(cells: Magnitudes, n: int, weights: Array | None, thread_count: int) -> DataRange:
    of_weights = None if weights is None else magnitudes_of(weights[:, None], thread_count)
    return DataRange(cells, n, of_weights)


def grid_for(data: DataRange, weights: Array | None) -> Grid | None:
    """None if float64 cannot hold every product of a cell and a weight, however it is scaled.

    `weights` are those of the part at hand.
    """
    top, bottom = _exponents(data.cells)
    one, shift = 2.0 ** (top - 1), 0
    if data.weights is not None:
        weight_top, weight_bottom = _exponents(data.weights)
        shift = max(0, LOWEST_EXPONENT - bottom - weight_bottom)
        if max(top, 0) + weight_top + shift > HIGHEST_EXPONENT or shift >= sys.float_info.max_exp:
            return None
        top, bottom = top + weight_top + shift, bottom + weight_bottom + shift
    # 2n limbs of this width cannot overflow int64, and `peel` needs at most 50 bits.
    width = min(50, 61 - data.n.bit_length())
    exponents = range(top - width, bottom - width, -width)
    units = np.array([2.0 ** max(exponent, LOWEST_EXPONENT) for exponent in exponents])
    return Grid(units, one, NO_WEIGHTS if weights is None else read_only(weights), 2.0**shift)


@inline
def peel(values: Vector, unit: float) -> tuple[Vector, Vector]:
    """The nearest whole numbers of `unit`, and exactly what is left."""
    rounder = unit * ROUNDER
    shifted = values + rounder
    zero = reinterpret(splat(rounder, LANES), np.int64)
    return reinterpret(shifted, np.int64) - zero, values - (shifted - rounder)


@inline
def exact_product(values: Vector, weights: Vector) -> tuple[Vector, Vector]:
    product = values * weights
    return product, fused_multiply_add(values, weights, -product)


@inline
def begin_move(limbs: Limbs, copy: int, source: int, target: int) -> None:
    """Take the locks of both clusters, lowest first."""
    if limbs.locked:
        first = copy * limbs.sums.shape[2]
        if source != NO_CLUSTER:
            lock(limbs.headers, (first + min(source, target)) * HEADER + LOCK)
        lock(limbs.headers, (first + max(source, target)) * HEADER + LOCK)


@inline
def end_move(limbs: Limbs, copy: int, source: int, target: int, depth: int) -> None:
    """`depth` is the number of levels that the row reached."""
    header = limbs.headers[copy, as_index(target)]
    header[DEPTH] = max(header[DEPTH], depth)
    if limbs.locked:
        first = copy * limbs.sums.shape[2]
        if source != NO_CLUSTER:
            unlock(limbs.headers, (first + source) * HEADER + LOCK)
        unlock(limbs.headers, (first + target) * HEADER + LOCK)


@inline
def _move_cells(sums: Array, source: int, target: int, units: Array, values: Vector) -> int:
    """Returns the number of levels used: most values stop early, however deep the grid is."""
    level = at = 0
    while True:
        limb, values = peel(values, units[as_index(level)])
        store(sums, at + target, load(sums, at + target, LANES) + limb)
        if source >= 0:
            store(sums, at + source, load(sums, at + source, LANES) - limb)
        level += 1
        if level == len(units) or not bits(values != 0.0):
            return level
        at += sums.shape[2] * sums.shape[3]


@inline
def _move_row(
    rows: DenseView, row: int, upcoming: int, grid: Grid, sums: Array, source: int, target: int
) -> int:
    """`source` and `target` are positions in `sums`; a negative source is none."""
    ahead = rows.first + upcoming * rows.row_step
    weight = splat(grid.weights[row] * grid.weight_scale if grid.weights.size else 1.0, LANES)
    depth = 0
    prefetch(rows.cells, ahead + rows.d - 1)
    for column in range(0, rows.d + 1, LANES):
        prefetch(rows.cells, ahead + column)
        is_extra = lane_numbers(np.int64, LANES) == rows.d - column
        values = where(is_extra, grid.one, row_cells(rows, row, column))
        if grid.weights.size:
            values, errors = exact_product(values, weight)
            depth = max(
                depth, _move_cells(sums, source + column, target + column, grid.units, errors)
            )
        depth = max(depth, _move_cells(sums, source + column, target + column, grid.units, values))
    return depth


@frequent
def move_rows(
    rows: DenseView,
    order: Array,
    labels: Array,
    summed: Array,
    span: Span,
    grid: Grid,
    limbs: Limbs,
    copy: int,
    moves: Array,
) -> None:
    """Move the rows in a span of positions from the clusters in `summed` to those in `labels`."""
    _, levels, k, width = limbs.sums.shape
    start, stop = span
    while start < stop:
        count, first = 0, start
        while start < stop and count < MOVES_AT_ONCE:
            moved = bits(load(labels, start, TILE) != load(summed, start, TILE))
            moved &= (1 << min(TILE, stop - start)) - 1
            count = append_set_bits(moves, count, moved & 255, start - first)
            count = append_set_bits(moves, count, moved >> 8, start - first + 8)
            start += TILE
        for i in range(min(count, PREFETCH_AHEAD)):
            early = rows.first + row_at(order, first + moves[i], rows.n) * rows.row_step
            prefetch(rows.cells, early)
            prefetch(rows.cells, early + rows.d - 1)
        for i in range(count):
            position = first + moves[i]
            row = row_at(order, position, rows.n)
            upcoming = row_at(order, first + moves[min(i + PREFETCH_AHEAD, count - 1)], rows.n)
            source, target = summed[position], labels[position]
            source_at = -width if source == NO_CLUSTER else (copy * levels * k + source) * width
            target_at = (copy * levels * k + target) * width
            begin_move(limbs, copy, source, target)
            depth = _move_row(rows, row, upcoming, grid, limbs.sums, source_at, target_at)
            end_move(limbs, copy, source, target, depth)
            summed[position] = target
