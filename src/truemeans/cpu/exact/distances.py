"""Rule 1 in kernels. Each lane holds one pair, so every sum runs left to right."""

import numpy as np

from truemeans.core.types import Array, Span
from truemeans.cpu.jit import ACCUMULATORS, frequent, inline, kernel
from truemeans.cpu.simd import (
    Vector,
    bank_sum,
    cast,
    first_least,
    gather,
    lane_max,
    lane_numbers,
    load,
    load_each,
    maximum,
    minimum,
    prefetch,
    reinterpret,
    splat,
    splat_each,
    store,
    transpose,
    where,
)
from truemeans.cpu.views import LANES, TILE, DenseView, gather_tile

CENTERS_AT_ONCE = ACCUMULATORS // 2


@inline
def pair_distances(rows: DenseView, ids: Vector, centers: Array, labels: Vector) -> Vector:
    """The squared distance from each of LANES rows to its own centre."""
    d, total = rows.d, splat(0.0, LANES)
    if rows.column_step != 1 or d < LANES:
        for column in range(d):
            cells = gather(rows.cells, ids, rows.row_step, rows.first + column * rows.column_step)
            wide = cast(cells, np.float64)
            if rows.lengths.size:
                wide = wide / gather(rows.lengths, ids, 1, 0)
            difference = wide - gather(centers, labels, d, column)
            total += difference * difference
        return total
    for column in range(0, d, LANES):
        # The last load overlaps the one before, and its repeated columns count as zero.
        at = min(column, d - LANES)
        block = cast(load_each(rows.cells, ids, rows.row_step, rows.first + at, LANES), np.float64)
        if rows.lengths.size:
            block = block / splat_each(rows.lengths, ids, 1, 0, LANES)
        fresh = lane_numbers(np.int64, LANES) >= column - at
        differences = where(fresh, block - load_each(centers, labels, d, at, LANES), 0.0)
        total = bank_sum(total, transpose(differences * differences))
    return total


@inline
def tile_distances(columns: Array, at: int, d: int, centers: Array, chosen: Vector) -> Vector:
    """A bank with the tile's squared distances to each chosen centre."""
    width = centers.shape[1]
    difference = cast(load(columns, at, TILE), np.float64) - splat_each(
        centers, chosen, width, 0, TILE
    )
    totals = difference * difference
    for column in range(1, d):
        cells = cast(load(columns, at + column * TILE, TILE), np.float64)
        difference = cells - splat_each(centers, chosen, width, column, TILE)
        totals += difference * difference
    return totals


@inline
def nearest_in_tile(columns: Array, at: int, centers: Array, shortlist: Array) -> Vector:
    """For each row of the tile at `columns[at]`, the first nearest of the shortlisted centres."""
    d, grouped = centers.shape[1], len(shortlist) - len(shortlist) % CENTERS_AT_ONCE
    best = (splat(np.inf, TILE), splat(shortlist[0], TILE))
    for place in range(0, grouped, CENTERS_AT_ONCE):
        chosen = load(shortlist, place, CENTERS_AT_ONCE)
        best = first_least(best, tile_distances(columns, at, d, centers, chosen), chosen)
    for place in range(grouped, len(shortlist)):
        alone = splat(shortlist[place], 1)
        best = first_least(best, tile_distances(columns, at, d, centers, alone), alone)
    return best[1]


@kernel
def measure(rows: DenseView, start: int, centers: Array, labels: Array, distances: Array) -> None:
    """Fill `distances`, which is padded to whole vectors, for the rows from `start`."""
    lanes, whole = lane_numbers(np.int64, LANES), len(labels) - len(labels) % LANES
    for at in range(0, whole, LANES):
        own = load(labels, at, LANES)
        first = rows.first + (start + at) * rows.row_step
        lengths = rows.lengths[start + at :]
        block = DenseView(
            rows.cells, first, rows.row_step, rows.column_step, rows.n, rows.d, lengths
        )
        store(distances, at, pair_distances(block, lanes, centers, own))
    if whole < len(labels):
        ids = minimum(lanes + whole, len(labels) - 1)
        own = gather(labels, ids, 1, 0)
        store(distances, whole, pair_distances(rows, ids + start, centers, own))


@frequent
def label_exactly(
    rows: DenseView,
    span: Span,
    centers: Array,
    shortlist: Array,
    columns: Array,
    labels: Array,
) -> float:
    """Label a span of rows with no filter, and give their largest magnitude, or NaN.

    `labels` is padded to whole tiles.
    """
    largest = splat(0, TILE)
    for at in range(span[0], span[1], TILE):
        gather_tile(rows, shortlist[:0], at // TILE, columns, 0)
        ahead = rows.first + (at + 2 * TILE) * rows.row_step
        for column in range(rows.d):
            prefetch(rows.cells, ahead + column * TILE)
            prefetch(rows.cells, ahead + column * TILE + LANES)
            largest = maximum(
                largest, reinterpret(abs(load(columns, column * TILE, TILE)), np.int64)
            )
        store(labels, at, nearest_in_tile(columns, 0, centers, shortlist))
    return lane_max(reinterpret(splat(lane_max(largest), LANES), np.float64))  # type: ignore[no-any-return]
