"""Exact sums: values are cut along one grid of bits, and the pieces are added as integers.

Each piece is a *limb*, and each step of the grid a *level*, as in arithmetic on long numbers.
"""

import math
import sys
from typing import NamedTuple

import numpy as np

from truemeans.core.types import Array, Span
from truemeans.cpu.jit import as_index, as_int, inline, own, task
from truemeans.cpu.jit.signatures import F64, I32, U32, I64x2, I64x4
from truemeans.cpu.layout import LANES, TILE
from truemeans.cpu.magnitudes import Magnitudes, magnitudes_of
from truemeans.cpu.shortlists import append_lanes
from truemeans.cpu.simd import (
    Vector,
    bits,
    fused_multiply_add,
    lane_numbers,
    load,
    prefetch,
    reinterpret,
    splat,
    store,
    where,
)
from truemeans.cpu.simd.cells import read_cells
from truemeans.cpu.views import DenseView, prefetch_row, row_at, row_cells

LOWEST_EXPONENT = -1074
HIGHEST_EXPONENT = 900
ROUNDER = 1.5 * 2**52
NO_WEIGHTS: Array = np.empty(0)
NO_CLUSTER = -1
MOVES_AT_ONCE = 1024
PREFETCH_AHEAD, CELLS_PREFETCHED = 12, 1024  # In rows, and in cells.


class Grid(NamedTuple):
    units: F64  # What 1 is worth at each level, from the coarsest down.
    one: float  # Each row ends in this extra cell, whose sum gives the cluster's weight.
    weights: F64  # Empty if there are none.
    weight_scale: float  # A power of two that keeps weighted values clear of underflow.


class DataRange(NamedTuple):
    """What decides the grid. Parts that agree on it can add their limbs together."""

    cells: Magnitudes
    n: int
    weights: Magnitudes | None


class Limbs(NamedTuple):
    sums: I64x4  # (copies, levels, k, width) int64. A cell's sum is over copies and levels.
    depths: I64x2  # (copies, k): the levels that are in use.
    # Whether threads share one copy. Each then takes a span of clusters, and not of rows.
    is_shared: bool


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
    return Grid(units, one, NO_WEIGHTS if weights is None else weights, 2.0**shift)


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
def share_of(limbs: Limbs, worker: int, span: Span, n: int) -> tuple[int, Span, Span]:
    """A worker's copy of the sums, its rows and its clusters."""
    if limbs.is_shared:
        return as_int(0), (as_int(0), n), span
    return worker, span, (as_int(0), limbs.sums.shape[2])


@inline
def list_moves(labels: I32, summed: I32, span: Span, clusters: Span, moves: I32) -> tuple[int, int]:
    """List positions that enter or leave the clusters. Gives their number, and how far it got."""
    start, count = span[0], 0
    while start < span[1] and count < MOVES_AT_ONCE:
        new, old = load(labels, start, TILE), load(summed, start, TILE)
        moved = bits(new != old) & (1 << min(TILE, span[1] - start)) - 1
        if moved:
            enter = (new >= clusters[0]) & (new < clusters[1])
            moved &= bits(enter | ((old >= clusters[0]) & (old < clusters[1])))
            count = append_lanes(moves, count, moved, start - span[0])
        start += TILE
    return count, start


@inline
def place_of(limbs: Limbs, copy: int, clusters: Span, cluster: int) -> int:
    """Where a cluster's sums start; or far below zero, if it is not among these clusters."""
    _, levels, k, width = limbs.sums.shape
    return (
        (copy * levels * k + cluster) * width if clusters[0] <= cluster < clusters[1] else -(2**62)
    )


@inline
def note_depth(limbs: Limbs, copy: int, cluster: int, depth: int) -> None:
    if depth > limbs.depths[copy, as_index(cluster)]:
        limbs.depths[copy, as_index(cluster)] = depth


@inline
def _move_cells(sums: Array, source: int, target: int, units: Array, values: Vector) -> int:
    """Returns the number of levels used: most values stop early, however deep the grid is."""
    level = at = 0
    while True:
        limb, values = peel(values, units[as_index(level)])
        if target >= 0:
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
    weight = splat(grid.weights[row] * grid.weight_scale if grid.weights.size else 1.0, LANES)
    depth = 0
    prefetch_row(rows, upcoming, rows.d - 1)
    for column in range(0, rows.d + 1, LANES):
        prefetch_row(rows, upcoming, column)
        values = row_cells(rows, row, column)
        if column + LANES > rows.d:
            values = where(lane_numbers(np.int64, LANES) == rows.d - column, grid.one, values)
        if grid.weights.size:
            values, errors = exact_product(values, weight)
            depth = max(
                depth, _move_cells(sums, source + column, target + column, grid.units, errors)
            )
        depth = max(depth, _move_cells(sums, source + column, target + column, grid.units, values))
    return depth


@inline
def _move_plain_row(
    rows: DenseView, at: int, ahead: int, grid: Grid, sums: Array, source: int, target: int
) -> int:
    """As `_move_row` with no weight, for cells in a row that can be read past their end."""
    whole, depth = rows.d & -LANES, 0
    for column in range(0, whole, LANES):
        prefetch(rows.cells, (ahead + column) * rows.cell_bytes)
        values = read_cells(rows.cells, rows.kind, at + column)
        depth = max(depth, _move_cells(sums, source + column, target + column, grid.units, values))
    prefetch(rows.cells, (ahead + rows.d - 1) * rows.cell_bytes)
    past_the_end = lane_numbers(np.int64, LANES) - (rows.d - whole)
    values = where(past_the_end == 0, splat(grid.one, LANES), 0.0)
    values = where(past_the_end < 0, read_cells(rows.cells, rows.kind, at + whole), values)
    return max(depth, _move_cells(sums, source + whole, target + whole, grid.units, values))


@task
def move_rows(
    worker: int,
    span: Span,
    rows: DenseView,
    order: U32,
    labels: I32,
    summed: I32,
    grid: Grid,
    limbs: Limbs,
    spaces: I32,
) -> None:
    """Move rows from the clusters in `summed` to those in `labels`."""
    moves = own(spaces, worker)
    copy, (start, stop), clusters = share_of(limbs, worker, span, rows.n)
    ahead = min(PREFETCH_AHEAD, 1 + CELLS_PREFETCHED // rows.d)
    is_plain = rows.column_step == 1 and not rows.lengths.size and not grid.weights.size
    last_plain = rows.cells.size // rows.cell_bytes - rows.d - LANES if is_plain else -1
    while start < stop:
        first = start
        count, start = list_moves(
            labels, summed, (first, min(stop, first + 2**30)), clusters, moves
        )
        for i in range(min(count, ahead)):
            row = row_at(order, first + moves[i], rows.n)
            for column in range(0, min(rows.d, CELLS_PREFETCHED), LANES):
                prefetch_row(rows, row, column)
        for i in range(count):
            position = np.uint64(first + moves[np.uint64(i)])
            row = row_at(order, as_int(position), rows.n)
            upcoming = row_at(order, first + moves[np.uint64(min(i + ahead, count - 1))], rows.n)
            source = place_of(limbs, copy, clusters, summed[position])
            target = place_of(limbs, copy, clusters, labels[position])
            at, later = rows.first + row * rows.row_step, rows.first + upcoming * rows.row_step
            if at <= last_plain:
                depth = _move_plain_row(rows, at, later, grid, limbs.sums, source, target)
            else:
                depth = _move_row(rows, row, upcoming, grid, limbs.sums, source, target)
            if target >= 0:
                note_depth(limbs, copy, labels[position], depth)
            if not limbs.is_shared:
                summed[position] = labels[position]


@task
def copy_labels(_: int, span: Span, labels: I32, summed: I32) -> None:
    for at in range(span[0], span[1], TILE):
        store(summed, at, load(labels, at, TILE))
