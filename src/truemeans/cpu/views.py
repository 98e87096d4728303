"""How kernels read the caller's array in place, whatever its dtype and strides."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from truemeans.core.types import Array, Dense, UnitMatrix
from truemeans.cpu.jit import as_int, inline
from truemeans.cpu.jit.signatures import F64, U8, U32
from truemeans.cpu.layout import LANES, TILE
from truemeans.cpu.simd import (
    Vector,
    cast,
    gather,
    lane_numbers,
    load,
    minimum,
    prefetch,
    prefetch_each,
    store,
    store_apart,
    transpose,
    where,
)
from truemeans.cpu.simd.cells import KINDS, read_apart, read_cell, read_cells, read_each

GIVEN_ORDER, NO_LENGTHS = np.empty(0, np.uint32), np.empty(0)


class DenseView(NamedTuple):
    """Cell (i, j) is the one at `first + i * row_step + j * column_step`, over `lengths[i]`."""

    cells: U8
    kind: int
    cell_bytes: int
    first: int
    row_step: int
    column_step: int
    n: int
    d: int
    lengths: F64  # Empty if all are 1.


def view_of(X: Dense) -> DenseView:
    if isinstance(X, UnitMatrix):
        return view_of(X.stored)._replace(lengths=X.lengths)
    (n, d), kind, size = X.shape, KINDS[X.dtype.char], X.itemsize
    if X.flags.c_contiguous:
        return DenseView(X.ravel().view(np.uint8), kind, size, 0, d, 1, n, d, NO_LENGTHS)
    row_step, column_step = (stride // size for stride in X.strides)
    spans = ((n - 1) * row_step, (d - 1) * column_step)
    lowest = X[:: -1 if row_step < 0 else 1, :: -1 if column_step < 0 else 1]
    cells = as_strided(lowest, (abs(spans[0]) + abs(spans[1]) + 1,), (size,), writeable=False)
    first = -min(0, spans[0]) - min(0, spans[1])
    return DenseView(
        cells.view(np.uint8), kind, size, first, row_step, column_step, n, d, NO_LENGTHS
    )


@inline
def cell_at(rows: DenseView, at: int) -> float:
    return read_cell(rows.cells, rows.kind, at)  # type: ignore[no-any-return]


@inline
def cells_at(rows: DenseView, at: int, step: int, count: int) -> Vector:
    """Up to `count` stored cells that lie `step` apart, and then zeros."""
    lanes = lane_numbers(np.int64, LANES)
    if step == 1 and (count >= LANES or (at + LANES) * rows.cell_bytes <= rows.cells.size):
        cells = read_cells(rows.cells, rows.kind, at)
    else:
        cells = read_apart(rows.cells, rows.kind, minimum(lanes, max(count, 1) - 1), step, at)
    return cells if count >= LANES else where(lanes < count, cells, 0.0)


@inline
def row_cells(rows: DenseView, row: int, column: int) -> Vector:
    """LANES cells of one row, with zeros past its end."""
    at = rows.first + row * rows.row_step + min(column, rows.d - 1) * rows.column_step
    cells = cells_at(rows, at, rows.column_step, rows.d - column)
    return cells / rows.lengths[row] if rows.lengths.size else cells


@inline
def prefetch_row(rows: DenseView, row: int, column: int) -> None:
    prefetch(rows.cells, (rows.first + row * rows.row_step + column) * rows.cell_bytes)


@inline
def prefetch_rows(rows: DenseView, ids: Vector, column: int) -> None:
    size = rows.cell_bytes
    prefetch_each(rows.cells, ids, rows.row_step * size, (rows.first + column) * size)


@inline
def row_at(order: U32, position: int, n: int) -> int:
    """The row that stands at a position of the tiles. The last one fills the last tile."""
    position = min(position, n - 1)
    return as_int(order[np.uint64(position)]) if order.size else position


@inline
def rows_at(order: U32, position: int, n: int) -> Vector:
    """As `row_at`, for LANES positions. `order` is padded to whole tiles."""
    if order.size:
        return cast(load(order, min(position, order.size - LANES), LANES), np.int64)
    return minimum(lane_numbers(np.int64, LANES) + position, n - 1)


@inline
def gather_tile(rows: DenseView, order: U32, tile: int, columns: Array) -> None:
    """Copy a tile's rows to `columns`, as d vectors, and start fetching the next tile's."""
    for half in range(0, TILE, LANES):
        position = tile * TILE + half
        ids, upcoming = rows_at(order, position, rows.n), rows_at(order, position + TILE, rows.n)
        if rows.column_step == 1 and rows.d >= LANES:
            for column in range(0, rows.d, LANES):
                first = min(column, rows.d - LANES)
                prefetch_rows(rows, upcoming, column)
                block = read_each(rows.cells, rows.kind, ids, rows.row_step, rows.first + first)
                store_apart(columns, first * TILE + half, TILE, transpose(block))
        else:
            are_adjacent = rows.row_step == 1 and not order.size and position + LANES <= rows.n
            if order.size:
                prefetch_rows(rows, upcoming, 0)
            for column in range(rows.d):
                start = rows.first + column * rows.column_step
                if are_adjacent:
                    prefetch_row(rows, position + 2 * TILE, start - rows.first)
                    cells = read_cells(rows.cells, rows.kind, start + position)
                else:
                    cells = read_apart(rows.cells, rows.kind, ids, rows.row_step, start)
                store(columns, column * TILE + half, cells)
        if rows.lengths.size:
            lengths = gather(rows.lengths, ids, 1, 0)
            for at in range(half, rows.d * TILE, TILE):
                store(columns, at, load(columns, at, LANES) / lengths)
