"""Rule 1 in kernels. Each lane holds one pair, so every sum runs left to right."""

import numpy as np

from truemeans.cpu.jit import inline, kernel
from truemeans.cpu.rows import LANES, TILE, Rows, gather_tile
from truemeans.cpu.simd import (
    Vector,
    bank_sum,
    cast,
    gather,
    lane_numbers,
    load,
    load_each,
    minimum,
    splat,
    store,
    transpose,
    where,
)
from truemeans.protocols import Array


@inline
def pair_distances(rows: Rows, ids: Vector, centers: Array, labels: Vector) -> Vector:
    """The squared distance from each of LANES rows to its own centre."""
    d = rows.d
    row_starts = ids * rows.row_step + rows.first
    center_starts = cast(labels, np.int64) * d
    total = splat(0.0, LANES)
    if rows.column_step != 1 or d < LANES:
        for column in range(d):
            cells = cast(gather(rows.cells, row_starts + column * rows.column_step), np.float64)
            difference = cells - gather(centers, center_starts + column)
            total += difference * difference
        return total
    for column in range(0, d, LANES):
        # The last load overlaps the one before, and its repeated columns count as zero.
        at = min(column, d - LANES)
        block = cast(load_each(rows.cells, row_starts, at, LANES), np.float64)
        fresh = lane_numbers(np.int64, LANES) >= column - at
        differences = where(fresh, block - load_each(centers, center_starts, at, LANES), 0.0)
        total = bank_sum(total, transpose(differences * differences))
    return total


@inline
def nearest_in_tile(columns: Array, at: int, centers: Array, shortlist: Array) -> Vector:
    """For each row of the tile at `columns[at]`, the first nearest of the shortlisted centres."""
    least = splat(np.inf, TILE)
    labels = splat(shortlist[0], TILE)
    for center in shortlist:
        total = splat(0.0, TILE)
        for column in range(centers.shape[1]):
            cells = cast(load(columns, at + column * TILE, TILE), np.float64)
            difference = cells - centers[np.uint32(center), column]
            total += difference * difference
        labels = where(total < least, splat(center, TILE), labels)
        least = minimum(total, least)
    return labels


@kernel
def measure(rows: Rows, start: int, centers: Array, labels: Array, distances: Array) -> None:
    """Fill `distances`, which is padded to whole vectors, for the rows from `start`."""
    for at in range(0, len(labels), LANES):
        positions = minimum(lane_numbers(np.int64, LANES) + at, len(labels) - 1)
        own = load(labels, at, LANES) if at + LANES <= len(labels) else gather(labels, positions)
        store(distances, at, pair_distances(rows, positions + start, centers, own))


@kernel
def label_exactly(
    rows: Rows,
    start: int,
    stop: int,
    centers: Array,
    shortlist: Array,
    columns: Array,
    labels: Array,
) -> None:
    """Label a range of rows with no filter. `labels` is padded to whole tiles."""
    for at in range(start, stop, TILE):
        gather_tile(rows, shortlist[:0], at // TILE, columns, 0)
        store(labels, at, nearest_in_tile(columns, 0, centers, shortlist))
