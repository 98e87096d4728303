"""How kernels read the caller's array in place, whatever its dtype and strides."""

import ctypes
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from truemeans.core.types import Array, Dense, UnitMatrix
from truemeans.cpu.jit import as_int, inline
from truemeans.cpu.simd import (
    HALF,
    Vector,
    cast,
    gather,
    lane_numbers,
    load,
    load_each,
    minimum,
    store,
    store_apart,
    transpose,
    where,
)

LANES = 8  # Of float64.
TILE = 16  # Rows that are worked on together, one in each lane.
CACHE_LINE = 64
GIVEN_ORDER = np.empty(0, np.uint32)


class DenseView(NamedTuple):
    """Cell (i, j) is `cells[first + i * row_step + j * column_step] / lengths[i]`."""

    cells: Array
    first: int
    row_step: int
    column_step: int
    n: int
    d: int
    lengths: Array  # Empty if all are 1.


def read_only(array: Array) -> Array:
    """Writable and read-only arrays would each get a kernel of their own."""
    view = array.view()
    view.setflags(write=False)
    return view


NO_LENGTHS = read_only(np.empty(0))


def view_of(X: Dense) -> DenseView:
    if isinstance(X, UnitMatrix):
        return view_of(X.stored)._replace(lengths=read_only(X.lengths))
    n, d = X.shape
    if X.dtype.char in "e?":
        X = X.view(HALF if X.dtype.char == "e" else np.uint8)
    if X.flags.c_contiguous:
        cells = X.ravel()
        cells.setflags(write=False)  # As `read_only`, on a view that is already ours.
        return DenseView(cells, 0, d, 1, n, d, NO_LENGTHS)
    row_step, column_step = (stride // X.itemsize for stride in X.strides)
    spans = ((n - 1) * row_step, (d - 1) * column_step)
    lowest = X[:: -1 if row_step < 0 else 1, :: -1 if column_step < 0 else 1]
    cells = as_strided(lowest, (abs(spans[0]) + abs(spans[1]) + 1,), (X.itemsize,), writeable=False)
    first = -min(0, spans[0]) - min(0, spans[1])
    return DenseView(cells, first, row_step, column_step, n, d, NO_LENGTHS)


def aligned(shape: tuple[int, ...], dtype: Any, allocate: Any = np.empty) -> Array:
    """An array that starts on a cache line, so that no vector straddles two."""
    raw = allocate(math.prod(shape) + CACHE_LINE, dtype)
    address = ctypes.addressof(ctypes.c_char.from_buffer(raw))  # Quicker than `raw.ctypes`.
    return np.ndarray(shape, dtype, raw, -address % CACHE_LINE)


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


@inline
def matrix_view(matrix: Array) -> DenseView:
    """`view_of` for kernels, given a contiguous matrix."""
    k, d = matrix.shape
    return DenseView(matrix, as_int(0), d, as_int(1), k, d, NO_LENGTHS)


@inline
def cells_at(rows: DenseView, row_start: int, column: int) -> Vector:
    """LANES stored cells of one row in float64, with zeros past its end."""
    at = row_start + column * rows.column_step
    left = rows.d - column
    if rows.column_step == 1 and left >= LANES:
        return cast(load(rows.cells, at, LANES), np.float64)
    lanes = lane_numbers(np.int64, LANES)
    if rows.column_step == 1 and at + LANES <= rows.cells.size:
        cells = load(rows.cells, at, LANES)
    else:
        cells = gather(rows.cells, minimum(lanes, left - 1), rows.column_step, at)
    return where(lanes < left, cast(cells, np.float64), 0.0)


@inline
def row_cells(rows: DenseView, row: int, column: int) -> Vector:
    cells = cells_at(rows, rows.first + row * rows.row_step, column)
    return cells / rows.lengths[row] if rows.lengths.size else cells


@inline
def row_at(order: Array, position: int, n: int) -> int:
    """The row that stands at a position of the tiles. The last one fills the last tile."""
    position = min(position, n - 1)
    return as_int(order[position]) if order.size else position


@inline
def gather_tile(rows: DenseView, order: Array, tile: int, columns: Array, at: int) -> None:
    """Copy a tile's rows to `columns`, as d vectors."""
    _gather_stored(rows, order, tile, columns, at)
    if rows.lengths.size:
        ids = minimum(lane_numbers(np.int64, TILE) + tile * TILE, rows.n - 1)
        if order.size:
            ids = cast(load(order, tile * TILE, TILE), np.int64)
        lengths = gather(rows.lengths, ids, 1, 0)
        for place in range(at, at + rows.d * TILE, TILE):
            store(columns, place, cast(load(columns, place, TILE), np.float64) / lengths)


@inline
def _gather_stored(rows: DenseView, order: Array, tile: int, columns: Array, at: int) -> None:
    if rows.column_step == 1 and rows.d >= LANES:
        for half in range(0, TILE, LANES):
            eight = minimum(lane_numbers(np.int64, LANES) + (tile * TILE + half), rows.n - 1)
            if order.size:
                eight = cast(load(order, tile * TILE + half, LANES), np.int64)
            for column in range(0, rows.d, LANES):
                first = min(column, rows.d - LANES)
                block = load_each(rows.cells, eight, rows.row_step, rows.first + first, LANES)
                store_apart(
                    columns, at + first * TILE + half, TILE, transpose(cast(block, np.float64))
                )
        return
    lanes = lane_numbers(np.int64, TILE)
    if order.size or (tile + 1) * TILE > rows.n:
        ids = minimum(lanes + tile * TILE, rows.n - 1)
        if order.size:
            ids = cast(load(order, tile * TILE, TILE), np.int64)
        for column in range(rows.d):
            cells = gather(rows.cells, ids, rows.row_step, rows.first + column * rows.column_step)
            store(columns, at + column * TILE, cells)
        return
    for column in range(rows.d):
        start = rows.first + tile * TILE * rows.row_step + column * rows.column_step
        if rows.row_step == 1:
            cells = load(rows.cells, start, TILE)
        else:
            cells = gather(rows.cells, lanes, rows.row_step, start)
        store(columns, at + column * TILE, cells)
