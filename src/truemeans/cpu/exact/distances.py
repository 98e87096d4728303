"""Rule 1 in kernels. Each lane holds one pair, so every sum runs left to right."""

from typing import NamedTuple

import numpy as np

from truemeans.core.types import Array, Span
from truemeans.cpu.jit import ACCUMULATORS, inline, own, task
from truemeans.cpu.jit.signatures import F64, I32, U32, F64x2
from truemeans.cpu.layout import CACHE_LINE, LANES, TILE
from truemeans.cpu.magnitudes import note_largest
from truemeans.cpu.simd import (
    Vector,
    bank_sum,
    first_least,
    gather,
    lane_numbers,
    load,
    load_each,
    load_some,
    maximum,
    minimum,
    reinterpret,
    splat,
    splat_each,
    store,
    store_some,
    transpose,
    where,
)
from truemeans.cpu.simd.cells import read_apart, read_each
from truemeans.cpu.views import DenseView, gather_tile, prefetch_rows

CENTERS_AT_ONCE = ACCUMULATORS // 2
WIDEST_UNFETCHED = 4  # Asking ahead for such short rows takes longer than measuring them.


@inline
def pair_distances(
    rows: DenseView, ids: Vector, centers: Array, labels: Vector, upcoming: Vector
) -> Vector:
    """The squared distance from each of LANES rows to its own centre. It fetches the next rows."""
    d, total = rows.d, splat(0.0, LANES)
    if rows.column_step != 1 or d < LANES:
        if d > WIDEST_UNFETCHED:
            prefetch_rows(rows, upcoming, 0)
        for column in range(d):
            start = rows.first + column * rows.column_step
            cells = read_apart(rows.cells, rows.kind, ids, rows.row_step, start)
            if rows.lengths.size:
                cells = cells / gather(rows.lengths, ids, 1, 0)
            difference = cells - gather(centers, labels, d, column)
            total += difference * difference
        return total
    for column in range(0, d, LANES):
        # The last load overlaps the one before, and its repeated columns count as zero.
        at = min(column, d - LANES)
        if column * rows.cell_bytes % CACHE_LINE == 0:
            prefetch_rows(rows, upcoming, column)
        block = read_each(rows.cells, rows.kind, ids, rows.row_step, rows.first + at)
        if rows.lengths.size:
            block = block / splat_each(rows.lengths, ids, 1, 0, LANES)
        differences = block - load_each(centers, labels, d, at, LANES)
        if at < column:
            differences = where(lane_numbers(np.int64, LANES) >= column - at, differences, 0.0)
        total = bank_sum(total, transpose(differences * differences))
    return total


@inline
def tile_distances(columns: Array, at: int, d: int, centers: Array, chosen: Vector) -> Vector:
    """A bank with the tile's squared distances to each chosen centre."""
    width = centers.shape[1]
    difference = load(columns, at, TILE) - splat_each(centers, chosen, width, 0, TILE)
    totals = difference * difference
    for column in range(1, d):
        cells = load(columns, at + column * TILE, TILE)
        difference = cells - splat_each(centers, chosen, width, column, TILE)
        totals += difference * difference
    return totals


@inline
def nearest_in_tile(columns: Array, centers: Array, shortlist: Array) -> Vector:
    """For each row of a tile, the first nearest of the shortlisted centres."""
    d, grouped = centers.shape[1], len(shortlist) - len(shortlist) % CENTERS_AT_ONCE
    best = (splat(np.inf, TILE), splat(shortlist[0], TILE))
    for place in range(0, grouped, CENTERS_AT_ONCE):
        chosen = load(shortlist, place, CENTERS_AT_ONCE)
        best = first_least(best, tile_distances(columns, 0, d, centers, chosen), chosen)
    for place in range(grouped, len(shortlist)):
        alone = splat(shortlist[place], 1)
        best = first_least(best, tile_distances(columns, 0, d, centers, alone), alone)
    return best[1]


class Measures(NamedTuple):
    """Any array may be empty."""

    weights: F64
    squares: F64
    totals: F64x2  # Of the weighted squares, by lane,
    block: int  # for each block of so many rows. A span must then be one block.


@task
def measure(
    _: int, span: Span, rows: DenseView, start: int, centers: F64x2, labels: I32, found: Measures
) -> None:
    """Measure the rows from `start`. With no labels, all belong to the first centre."""
    lanes, total = lane_numbers(np.int64, LANES), splat(0.0, LANES)
    for at in range(span[0], span[1], LANES):
        left, ids = span[1] - at, minimum(lanes + at, span[1] - 1) + start
        mine = load_some(labels, at, left, LANES) if labels.size else splat(np.int32(0), LANES)
        squares = pair_distances(rows, ids, centers, mine, ids + 2 * LANES)
        if found.squares.size:
            store_some(found.squares, at, left, squares)
        if found.weights.size:
            squares *= load_some(found.weights, at, left, LANES)
        total += squares if left >= LANES else where(lanes < left, squares, 0.0)
    if found.totals.size:
        store(found.totals, span[0] // found.block * LANES, total)


@task
def label_exactly(
    worker: int,
    span: Span,
    rows: DenseView,
    order: U32,
    centers: F64x2,
    shortlist: I32,
    spaces: F64,
    labels: I32,
    tally: F64x2,
) -> None:
    """Label a span of rows with no filter, and note their largest magnitude.

    `labels` is padded to whole tiles.
    """
    columns, largest = own(spaces, worker), splat(0, TILE)
    for at in range(span[0], span[1], TILE):
        gather_tile(rows, order, at // TILE, columns)
        for place in range(0, rows.d * TILE, TILE):
            largest = maximum(largest, reinterpret(abs(load(columns, place, TILE)), np.int64))
        store(labels, at, nearest_in_tile(columns, centers, shortlist))
    note_largest(tally, worker, largest)
