"""Exact sums: values are cut along one grid of bits, and the pieces are added as integers."""

import math
from typing import NamedTuple

import numpy as np

from truemeans.cpu.jit import inline, kernel
from truemeans.cpu.magnitudes import Magnitudes, magnitudes
from truemeans.cpu.rows import LANES, TILE, Rows, cells_at, read_only, row_at, rows_of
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
from truemeans.cpu.shortlists import append_set_bits
from truemeans.protocols import Array

LOWEST_EXPONENT = -1074
HIGHEST_EXPONENT = 900
ROUNDER = 1.5 * 2**52
NO_WEIGHTS = read_only(np.empty(0))
NO_CLUSTER = -1
# The fields of a cluster's header, which fills a cache line.
LOCK, CHANGED, DEPTH = range(3)
MOVES_AT_ONCE = 1024
PREFETCH_AHEAD = 12


class Grid(NamedTuple):
    units: Array  # What 1 is worth at each level, from the coarsest down.
    one: float  # Each row ends in this extra cell, whose sum gives the cluster's weight.
    weights: Array  # Empty if there are none.
    weight_scale: float  # A power of two that keeps weighted values clear of underflow.


class Limbs(NamedTuple):
    sums: Array  # (copies, levels, k, width) int64. A cell's sum is over copies and levels.
    headers: Array  # (copies, k, 8) int64
    locked: bool  # Whether threads share a copy.


def _exponents(found: Magnitudes) -> tuple[int, int]:
    """Every value is below 2**top, and a multiple of 2**bottom."""
    if found.largest == 0:
        return 1, 0
    return math.frexp(found.largest)[1], math.frexp(found.finest)[1] - 1


def grid_for(found: Magnitudes, n: int, weights: Array | None, thread_count: int) -> Grid:
    top, bottom = _exponents(found)
    one, shift = 2.0 ** (top - 1), 0
    if weights is not None:
        weight_top, weight_bottom = _exponents(magnitudes(rows_of(weights[:, None]), thread_count))
        shift = max(0, LOWEST_EXPONENT - bottom - weight_bottom)
        if max(top, 0) + weight_top + shift > HIGHEST_EXPONENT:
            raise ValueError(
                "X and the weights together span over 500 orders of magnitude: round the tiniest"
                " of either to zero"
            )
        top, bottom = top + weight_top + shift, bottom + weight_bottom + shift
    # 2n limbs of this width cannot overflow int64, and `peel` needs at most 50 bits.
    width = min(50, 61 - n.bit_length())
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
def open_cluster(limbs: Limbs, copy: int, cluster: int) -> int:
    """Start changing a cluster's sums, and give the position of the first."""
    _, levels, k, width = limbs.sums.shape
    if limbs.locked:
        lock(limbs.headers, (copy * k + cluster) * 8 + LOCK)
    return (copy * levels * k + cluster) * width  # type: ignore[no-any-return]


@inline
def close_cluster(limbs: Limbs, copy: int, cluster: int, depth: int) -> None:
    header = limbs.headers[copy, cluster]
    header[CHANGED] = 1
    header[DEPTH] = max(header[DEPTH], depth)
    if limbs.locked:
        unlock(limbs.headers, (copy * limbs.sums.shape[2] + cluster) * 8 + LOCK)


@inline
def _add_cells(sums: Array, at: int, units: Array, values: Vector) -> int:
    """Returns the number of levels used: most values stop early, however deep the grid is."""
    level = 0
    while True:
        limb, values = peel(values, units[level])
        store(sums, at, load(sums, at, LANES) + limb)
        level += 1
        if level == len(units) or not bits(values != 0.0):
            return level
        at += sums.shape[2] * sums.shape[3]


@inline
def list_moves(labels: Array, summed: Array, start: int, stop: int, moves: Array) -> int:
    """List the positions, counted from `start`, whose rows are summed in the wrong cluster."""
    count = 0
    for at in range(start, stop, TILE):
        moved = bits(load(labels, at, TILE) != load(summed, at, TILE))
        moved &= (1 << min(TILE, stop - at)) - 1
        count = append_set_bits(moves, count, moved & 255, at - start)
        count = append_set_bits(moves, count, moved >> 8, at - start + 8)
    return count


@kernel
def move_rows(
    rows: Rows,
    order: Array,
    labels: Array,
    summed: Array,
    span: tuple[int, int],
    grid: Grid,
    limbs: Limbs,
    copy: int,
    moves: Array,
) -> None:
    """Move the rows in a span of positions from the clusters in `summed` to those in `labels`."""
    lanes = lane_numbers(np.int64, LANES)
    start, stop = span[0], min(span[1], rows.n)
    while start < stop:
        count, first = 0, start
        while start < stop and count < MOVES_AT_ONCE // 2:
            end = min(stop, start + MOVES_AT_ONCE // 2)
            found = list_moves(labels, summed, start, end, moves[count:])
            for i in range(count, count + found):
                moves[i] += start - first
            count, start = count + found, end
        for i in range(count):
            position = first + moves[i]
            row = row_at(order, position, rows.n)
            upcoming = row_at(order, first + moves[min(i + PREFETCH_AHEAD, count - 1)], rows.n)
            row_start = rows.first + row * rows.row_step
            ahead = rows.first + upcoming * rows.row_step
            weight = grid.weights[row] * grid.weight_scale if grid.weights.size else 1.0
            for side in range(1 if summed[position] == NO_CLUSTER else 2):
                cluster = summed[position] if side else labels[position]
                factor = splat(-weight if side else weight, LANES)
                at, depth = open_cluster(limbs, copy, cluster), 0
                for column in range(0, rows.d + 1, LANES):
                    prefetch(rows.cells, ahead + min(column + LANES, rows.d) - 1)
                    values = splat(0.0, LANES)
                    if column < rows.d:
                        values = cells_at(rows, row_start, column)
                    values = where(lanes == rows.d - column, grid.one, values)
                    if grid.weights.size:
                        _, error = exact_product(values, factor)
                        depth = max(depth, _add_cells(limbs.sums, at + column, grid.units, error))
                    product = values * factor
                    depth = max(depth, _add_cells(limbs.sums, at + column, grid.units, product))
                prefetch(rows.cells, ahead)
                close_cluster(limbs, copy, cluster, depth)
            summed[position] = labels[position]
