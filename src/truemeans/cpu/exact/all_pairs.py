"""The distance from every row to every centre.

Differences are taken before they are squared, so a large offset cancels exactly.
"""

from collections.abc import Callable

import numpy as np

from truemeans.core import costs
from truemeans.core.types import Array, CsrMatrix, Dense, Span
from truemeans.cpu import team
from truemeans.cpu.jit import ACCUMULATORS, inline, kernel
from truemeans.cpu.jit.signatures import F64, F32x2, F32x3, F64x2, F64x3
from truemeans.cpu.layout import LANES, TILE, aligned, round_up
from truemeans.cpu.magnitudes import magnitudes_of
from truemeans.cpu.simd import (
    Vector,
    bank_min,
    bits,
    cast,
    lane,
    lane_min,
    lane_numbers,
    load,
    lowest_bit,
    minimum,
    multiply_add,
    repeat,
    splat,
    splat_each,
    sqrt,
    store,
    store_apart,
)
from truemeans.cpu.sparse.exact import (
    MeasuredCenters,
    SparseView,
    column_at,
    literal_distance,
    measured_centers,
    sparse_view_of,
    value_at,
)

ROWS_AT_ONCE = ACCUMULATORS
# So many squares are added in the rows' own precision, and those sums in float64. In float32, a
# square then errs by at most 28 roundings, and its root by 15, which is 9e-7, at any width.
COLUMNS_AT_ONCE = 24
CELLS_IN_CACHE = 2**15
CELLS_IN_A_TASK = 2**19
# Between these, no square that matters overflows or underflows in float32.
FLOAT32_LEAST, FLOAT32_LARGEST = 1e-14, 1e15
# A sparse row's distance comes from norms, unless it is below this share of them.
CANCELLATION = 1e-5


@inline
def _partial_squares(rows: Array, chosen: Vector, tiles: Array, tile: int, first: int) -> Vector:
    d = rows.shape[1]
    totals = repeat(splat(rows.dtype.type(0), TILE), ROWS_AT_ONCE)
    for column in range(first, min(d, first + COLUMNS_AT_ONCE)):
        centers = load(tiles, (tile * d + column) * TILE, TILE)
        differences = splat_each(rows, chosen, d, column, TILE) - centers
        totals = multiply_add(differences, differences, totals)
    return totals


@inline
def _squares(rows: Array, chosen: Vector, tiles: Array, tile: int) -> Vector:
    start = _partial_squares(rows, chosen, tiles, tile, 0)
    if rows.shape[1] <= COLUMNS_AT_ONCE:
        return start
    totals = cast(start, np.float64)
    for first in range(COLUMNS_AT_ONCE, rows.shape[1], COLUMNS_AT_ONCE):
        totals += cast(_partial_squares(rows, chosen, tiles, tile, first), np.float64)
    return cast(totals, rows.dtype.type)


@inline
def _literal_squares(rows: Array, chosen: Vector, tiles: Array, tile: int) -> Vector:
    """With the roundings of the textbook's formula, which NumPy can match."""
    d, totals = rows.shape[1], repeat(splat(rows.dtype.type(0), TILE), ROWS_AT_ONCE)
    for column in range(d):
        centers = load(tiles, (tile * d + column) * TILE, TILE)
        differences = splat_each(rows, chosen, d, column, TILE) - centers
        totals += differences * differences
    return totals


@inline
def _fill_dense(rows: Array, tiles: Array, spare: Array, table: Array, literally: bool) -> float:
    """Gives the least distance."""
    (n, k), lanes = table.shape, lane_numbers(np.int64, ROWS_AT_ONCE)
    least = splat(rows.dtype.type(np.inf), TILE)
    step = max(1, CELLS_IN_CACHE // (rows.shape[1] + k) // ROWS_AT_ONCE) * ROWS_AT_ONCE
    for start in range(0, n, step):
        # The last tile goes first: it spills into the next rows, and is then overwritten there.
        for tile in range(len(tiles) - 1, -1, -1):
            for row in range(start, min(n, start + step), ROWS_AT_ONCE):
                given = (rows, minimum(lanes + row, n - 1), tiles, tile)
                found = sqrt(_literal_squares(*given) if literally else _squares(*given))
                least = bank_min(least, found)
                if (row + ROWS_AT_ONCE - 1) * k + (tile + 1) * TILE <= n * k:
                    store_apart(table, row * k + tile * TILE, k, found)
                    continue
                store(spare, 0, found)
                for i in range(min(ROWS_AT_ONCE, n - row)):
                    for j in range(min(TILE, k - tile * TILE)):
                        table[row + i, tile * TILE + j] = spare[i, j]
    return lane_min(least)  # type: ignore[no-any-return]


@kernel
def _fill_singles(rows: F32x2, tiles: F32x3, spare: F32x2, table: F32x2, literally: bool) -> float:
    return _fill_dense(rows, tiles, spare, table, literally)


@kernel
def _fill_doubles(rows: F64x2, tiles: F64x3, spare: F64x2, table: F64x2, literally: bool) -> float:
    return _fill_dense(rows, tiles, spare, table, literally)


def _in_float64(fill: Callable[[Array], object], table: Array) -> None:
    if table.dtype == np.float64:
        fill(table)
    else:
        fill(wide := np.empty(table.shape))
        with np.errstate(over="ignore"):
            table[:] = wide


def _center_tiles(centers: Array, dtype: type) -> Array:
    """(tiles, d, TILE), padded with copies of the last centre."""
    k, d = centers.shape
    tiles = aligned((-(-k // TILE), d, TILE), dtype)
    for tile, columns in enumerate(tiles):
        some = centers[tile * TILE : (tile + 1) * TILE].T
        columns[:, : some.shape[1]], columns[:, some.shape[1] :] = some, some[:, -1:]
    return tiles


def fill_dense(X: Dense, centers: Array, table: Array, thread_count: int, literally: bool) -> float:
    """Gives the largest magnitude in X, as `Nearest` does.

    A float32 table, for float32 rows and centres, is worked in float32 if their range allows.
    """
    (n, d), k = X.shape, len(centers)
    is_narrow = not literally and isinstance(X, np.ndarray) and X.dtype == table.dtype == np.float32
    known = magnitudes_of(centers, thread_count)
    tiles: dict[type, Array] = {}

    def fill(dtype: type, rows: Array, part: Array) -> float:
        if dtype not in tiles:
            tiles[dtype] = _center_tiles(centers, dtype)
        spare: Array = np.empty((ROWS_AT_ONCE, TILE), dtype)
        filling = _fill_singles if dtype is np.float32 else _fill_doubles
        return filling(np.ascontiguousarray(rows, dtype), tiles[dtype], spare, part, literally)

    def fill_span(_: int, start: int, stop: int) -> float:
        rows = X[start:stop]
        largest, finest = magnitudes_of(rows, 1)
        if is_narrow and max(largest, known.largest) < FLOAT32_LARGEST:
            least = fill(np.float32, rows, table[start:stop])
            # No difference is finer than the finest bit, so then a distance of 0 is truly 0.
            if least > FLOAT32_LEAST or not np.fmin(finest, known.finest) < FLOAT32_LEAST:
                return largest
        _in_float64(lambda part: fill(np.float64, rows, part), table[start:stop])
        return largest

    cost, most = costs.ALL_PAIRS.of(n, d, k), CELLS_IN_A_TASK // max(d, k // 4)
    return max(team.map_spans(fill_span, n, cost, thread_count, ROWS_AT_ONCE, most))


@kernel
def _fill_sparse(
    rows: SparseView,
    span: Span,
    centers: MeasuredCenters,
    columns: F64x2,
    dots: F64,
    table: F64x2,
) -> None:
    """The table has just the span's rows."""
    k, width = table.shape[1], columns.shape[1]
    for row in range(span[0], span[1]):
        norm = 0.0
        for j in range(0, width, LANES):
            store(dots, j, splat(0.0, LANES))
        for at in range(rows.starts[row], rows.starts[row + 1]):
            value, first = value_at(rows, at), column_at(rows, at) * width
            norm += value * value
            for j in range(0, width, LANES):
                cells = load(columns, first + j, LANES)
                store(dots, j, multiply_add(cells, value, load(dots, j, LANES)))
        for j in range(0, k, LANES):
            norms, real = load(centers.squared_norms, j, LANES) + norm, min(LANES, k - j)
            squares = norms - load(dots, j, LANES) * 2.0
            distances, doubtful = sqrt(squares), bits(squares < norms * CANCELLATION)
            for i in range(real):
                table[row - span[0], j + i] = lane(distances, i)
            while doubtful:
                center = j + lowest_bit(doubtful)
                table[row - span[0], center] = np.sqrt(literal_distance(rows, row, centers, center))
                doubtful &= doubtful - 1


def fill_sparse(X: CsrMatrix, centers: Array, table: Array, thread_count: int) -> None:
    (k, d), rows, known = centers.shape, sparse_view_of(X), measured_centers(centers)
    columns = aligned((d, round_up(k, LANES)), np.float64, np.zeros)
    team.map_spans(
        lambda _, start, stop: np.copyto(columns[start:stop, :k], centers[:, start:stop].T),
        d,
        costs.TRANSPOSE.of(k, d),
        thread_count,
        most=max(1, CELLS_IN_CACHE // k),
    )

    def fill_span(_: int, start: int, stop: int) -> None:
        given = (rows, (start, stop), known, columns, np.empty(columns.shape[1]))
        _in_float64(lambda part: _fill_sparse(*given, part), table[start:stop])

    cost = costs.SPARSE.of(len(table), X.nnz / len(table), k / LANES)
    team.map_spans(fill_span, len(table), cost, thread_count, most=CELLS_IN_CACHE // k)
