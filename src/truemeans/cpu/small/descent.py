"""`lattice.descend` as a kernel, with a start for each thread. Only rows that move are summed."""

from typing import NamedTuple

import numpy as np

from truemeans.core import costs
from truemeans.core.types import Array, Span
from truemeans.cpu import team
from truemeans.cpu.jit import ACCUMULATORS, inline, own, task
from truemeans.cpu.jit.signatures import F64, F64x2, F64x3
from truemeans.cpu.layout import LANES, TILE, aligned, each_thread, round_up
from truemeans.cpu.simd import (
    bits,
    first_least,
    gather,
    lane,
    lane_numbers,
    load,
    load_some,
    lowest_bit,
    minimum,
    multiply_add,
    splat,
    splat_each,
    store,
    store_some,
    where,
)
from truemeans.cpu.small.lattice import STEPS_OF_HOPE, TOTAL_WEIGHT, Lattice

CENTERS_AT_ONCE = ACCUMULATORS // 2
NORM, JOIN, LEAVE, NUMBER = range(4)
USUAL_STEPS = 8


class Table(NamedTuple):
    tiles: F64x3  # (tiles, d + 1, TILE): the last column has the squared norms.
    weighted: F64x2  # Padded with zeros to whole tiles and vectors.
    total: float
    pull: float


class DescentSpace(NamedTuple):
    doubled: F64x2  # The centres, times -2.
    terms: F64x2  # (k, 4)
    sums: F64x2  # With one more cluster, which the rows start from.
    labels: F64


@inline
def _relabel(table: Table, space: DescentSpace) -> None:
    (k, d), terms, width = space.doubled.shape, space.terms, space.sums.shape[1]
    for tile in range(len(table.tiles)):
        first, before = tile * (d + 1) * TILE, load(space.labels, tile * TILE, TILE)
        best = (splat(np.inf, TILE), before)
        for place in range(0, k, CENTERS_AT_ONCE):
            chosen = minimum(lane_numbers(np.int64, CENTERS_AT_ONCE) + place, k - 1)
            squares = splat_each(terms, chosen, 4, NORM, TILE) + load(
                table.tiles, first + d * TILE, TILE
            )
            for column in range(d):
                cells = load(table.tiles, first + column * TILE, TILE)
                squares = multiply_add(
                    splat_each(space.doubled, chosen, d, column, TILE), cells, squares
                )
            is_own = splat_each(terms, chosen, 4, NUMBER, TILE) == before
            factors = where(
                is_own,
                splat_each(terms, chosen, 4, LEAVE, TILE),
                splat_each(terms, chosen, 4, JOIN, TILE),
            )
            best = first_least(best, squares * factors, gather(terms, chosen, 4, NUMBER))
        moved = bits(best[1] != before)
        store(space.labels, tile * TILE, best[1])
        while moved:
            i, moved = lowest_bit(moved), moved & (moved - 1)
            source, target = int(lane(before, i)) * width, int(lane(best[1], i)) * width
            for column in range(0, width, LANES):
                cells = load(table.weighted, (tile * TILE + i) * width + column, LANES)
                store(space.sums, source + column, load(space.sums, source + column, LANES) - cells)
                store(space.sums, target + column, load(space.sums, target + column, LANES) + cells)


@task
def _descend(
    worker: int,
    span: Span,
    table: Table,
    starts: F64x3,
    bar: float,
    most_steps: int,
    spaces: DescentSpace,
    inertias: F64,
) -> None:
    space, (_, k, d) = own(spaces, worker), starts.shape
    doubled, terms, sums, labels = space
    for trial in range(span[0], span[1]):
        for at in range(0, len(labels), TILE):
            store(labels, at, splat(np.float64(k), TILE))
        for at in range(0, sums.size, LANES):
            store(sums, at, splat(0.0, LANES))
        before = np.inf
        for step in range(most_steps):
            for center in range(k):
                norm, mass = 0.0, sums[center, d]
                for column in range(d):
                    doubled[center, column] = cell = (
                        doubled[center, column] if step else -2 * starts[trial, center, column]
                    )
                    norm += cell * cell / 4
                terms[center, NORM], terms[center, NUMBER] = norm, center
                terms[center, JOIN] = mass / (mass + table.pull) if step else 1.0
                terms[center, LEAVE] = mass / max(mass - table.pull, table.pull)
            _relabel(table, space)
            found = table.total
            for center in range(k):
                mass = sums[center, d]
                for column in range(d if mass else 0):
                    cell = np.rint(sums[center, column] / mass)
                    found -= np.floor(
                        cell * (2 * sums[center, column] - mass * cell) / TOTAL_WEIGHT
                    )
                    doubled[center, column] = -2 * cell
            if found >= before:
                break
            for at in range(0, k * d, LANES):
                store_some(
                    starts[trial], at, k * d - at, load_some(doubled, at, k * d - at, LANES) * -0.5
                )
            has_hope, before = found - STEPS_OF_HOPE * (before - found) < bar, found
            if not has_hope:
                break
        inertias[trial] = before


class Descent:
    def __init__(self, lattice: Lattice, k: int, thread_count: int) -> None:
        n, d, self.thread_count = len(lattice.rows), len(lattice.origin), thread_count
        padded, width = round_up(n, TILE), round_up(d + 1, LANES)
        rows, weighted = np.zeros((padded, d + 1)), aligned((padded, width), np.float64, np.zeros)
        rows[:n, :d] = lattice.rows[:, :d]
        rows[:n, d] = lattice.rows[:, -1]
        weighted[:n, : d + 1] = lattice.weighted
        tiles = aligned((padded // TILE, d + 1, TILE), np.float64)
        tiles[:] = rows.reshape(-1, TILE, d + 1).transpose(0, 2, 1)
        self.table = Table(tiles, weighted, lattice.total, TOTAL_WEIGHT / n)
        self.cost = USUAL_STEPS * costs.DESCEND.of(n, d, k)
        shapes = ((k, d), (k, 4), (k + 1, width), (padded,))
        self.space = DescentSpace(
            *(each_thread(thread_count, shape, np.float64) for shape in shapes)
        )

    def __call__(self, starts: Array, bar: float, most_steps: int) -> Array:
        inertias = np.empty(count := len(starts))
        descending = _descend(self.table, starts, bar, most_steps, self.space, inertias)
        team.run(descending, count, count * self.cost, self.thread_count)
        return inertias
