"""CSR rows, and exact work on them: rule 1 by merging, and moves between sums."""

from typing import NamedTuple

import numpy as np

from truemeans.core.types import Array, CsrMatrix, Span
from truemeans.cpu.jit import as_index, as_int, inline, own, task
from truemeans.cpu.jit.signatures import F64, I32, I64, I32x2
from truemeans.cpu.layout import LANES, TILE, round_up
from truemeans.cpu.shortlists import append_set_bits
from truemeans.cpu.simd import Vector, bits, lane, lane_numbers, load, prefetch, splat, store, where
from truemeans.cpu.simd.atomics import exchange
from truemeans.cpu.sums.limbs import (
    Grid,
    Limbs,
    exact_product,
    list_moves,
    note_depth,
    peel,
    place_of,
    share_of,
)
from truemeans.cpu.views import DenseView, cell_at, cells_at, view_of


class SparseView(NamedTuple):
    values: DenseView  # All stored cells, as one row.
    columns: I32
    column_shift: int  # 1 if the columns are stored in 64 bits, of which the lower half is read.
    starts: I64


class MeasuredCenters(NamedTuple):
    cells: DenseView  # Contiguous.
    squared_norms: F64  # Padded with inf to whole groups.
    nonzeros: I64
    support: I32x2  # (k, d + LANES): each centre's nonzero columns, listed when first needed.
    is_listed: I64
    locks: I64


def sparse_view_of(X: CsrMatrix) -> SparseView:
    values = view_of(np.ascontiguousarray(X.data[None, : X.nnz]))
    columns = np.ascontiguousarray(X.indices)
    starts = np.ascontiguousarray(X.indptr, np.int64)
    return SparseView(values, columns.view(np.int32), columns.itemsize // 8, starts)


def unmeasured_centers(cells: Array) -> MeasuredCenters:
    k, d = cells.shape
    support = np.empty((k, d + LANES), np.int32)
    norms = np.zeros(round_up(k, TILE))
    norms[k:] = np.inf
    nonzeros, is_listed, locks = np.zeros((3, k), np.int64)
    return MeasuredCenters(
        view_of(np.ascontiguousarray(cells)), norms, nonzeros, support, is_listed, locks
    )


def measured_centers(cells: Array) -> MeasuredCenters:
    centers = unmeasured_centers(cells)
    centers.squared_norms[: len(cells)] = np.einsum("ij,ij->i", cells, cells)
    centers.nonzeros[:] = [np.count_nonzero(center != 0) for center in cells]
    return centers


@inline
def value_at(rows: SparseView, at: int) -> float:
    return cell_at(rows.values, at)


@inline
def column_at(rows: SparseView, at: int) -> int:
    return as_int(as_index(rows.columns[np.uint64(at << rows.column_shift)]))


@inline
def _list_support(centers: MeasuredCenters, center: int) -> None:
    d = centers.cells.d
    while exchange(centers.locks, center, 1):
        pass
    if not centers.is_listed[center]:
        size = 0
        for column in range(0, d, LANES):
            nonzero = bits(cells_at(centers.cells, center * d + column, 1, d - column) != 0.0)
            size = append_set_bits(centers.support[center], size, nonzero, column)
        centers.is_listed[center] = True
    exchange(centers.locks, center, 0)


@inline
def literal_distance(rows: SparseView, row: int, centers: MeasuredCenters, center: int) -> float:
    """Rule 1, leaving out the columns where both are zero."""
    _list_support(centers, as_int(center))
    d, support = centers.cells.d, centers.support[center, : centers.nonzeros[center]]
    at, end = as_int(rows.starts[row]), rows.starts[row + 1]
    total = 0.0
    for i in range(len(support) + 1):
        column = support[i] if i < len(support) else d
        while at < end and column_at(rows, at) < column:
            value = value_at(rows, at)
            total, at = total + value * value, at + 1
        if i < len(support):
            difference = cell_at(centers.cells, center * d + column)
            if at < end and column_at(rows, at) == column:
                difference -= value_at(rows, at)
                at += 1
            total += difference * difference
    return total


@inline
def quick_distance(
    rows: SparseView, row: int, centers: MeasuredCenters, center: int
) -> tuple[float, float]:
    """An estimate of rule 1 from the row's stored cells and the centre's norm, and its error.

    A sum of m nonzero terms errs by at most (m + 2) 2^-53 of their total. There are three sums
    here and one in rule 1, and none exceeds `stored + norm`.
    """
    first, norm = center * centers.cells.d, centers.squared_norms[center]
    stored = covered = 0.0
    for at in range(rows.starts[row], rows.starts[row + 1]):
        cell = cell_at(centers.cells, first + column_at(rows, at))
        difference = value_at(rows, at) - cell
        stored += difference * difference
        covered += cell * cell
    terms = centers.nonzeros[center] + rows.starts[row + 1] - rows.starts[row]
    return stored + (norm - covered), (terms + 8) * 2.0**-51 * (stored + norm) + 1e-300


@inline
def referee(
    rows: SparseView, row: int, centers: MeasuredCenters, rivals: Array, lows: Array
) -> int:
    """The first nearest of the rivals. `rivals` and `lows` are written over."""
    threshold, count = np.inf, 0
    for i, center in enumerate(rivals):
        estimate, error = quick_distance(rows, row, centers, center)
        lows[i], threshold = estimate - error, min(threshold, estimate + error)
    for i, center in enumerate(rivals):
        rivals[count] = center
        count += lows[i] <= threshold
    label, least = rivals[0], np.inf
    for center in rivals[: count if count > 1 else 0]:
        distance = literal_distance(rows, row, centers, center)
        if distance < least:
            label, least = center, distance
    return label  # type: ignore[no-any-return]


@task
def measure_sparse(
    _: int,
    span: Span,
    rows: SparseView,
    start: int,
    centers: MeasuredCenters,
    labels: I32,
    squares: F64,
) -> None:
    """For the rows from `start`, to within 5e-10 of rule 1."""
    for i in range(span[0], span[1]):
        squares[i], error = quick_distance(rows, start + i, centers, as_int(labels[i]))
        if error > 5e-10 * squares[i]:
            squares[i] = literal_distance(rows, start + i, centers, as_int(labels[i]))


@inline
def _move_cells(
    limbs: Limbs, places: Span, units: F64, values: Vector, rows: SparseView, cells: Span, d: int
) -> int:
    """The lane after those of the span of stored `cells` belongs to the extra column, d."""
    (source, target), sums, level = places, limbs.sums, 0
    while bits(values != 0.0):
        limb, values = peel(values, units[level])
        for i in range(min(LANES, cells[1] - cells[0] + 1)):
            at = column_at(rows, cells[0] + i) if cells[0] + i < cells[1] else d
            at, amount = at + level * sums.shape[2] * sums.shape[3], lane(limb, i)
            if target >= 0:
                store(sums, target + at, load(sums, target + at, 1) + amount)
            if source >= 0:
                store(sums, source + at, load(sums, source + at, 1) - amount)
        level += 1
    return level


@task
def move_sparse_rows(
    worker: int,
    span: Span,
    rows: SparseView,
    d: int,
    labels: I32,
    summed: I32,
    grid: Grid,
    limbs: Limbs,
    spaces: I32,
) -> None:
    moves = own(spaces, worker)
    copy, (done, stop), clusters = share_of(limbs, worker, span, len(rows.starts) - 1)
    while done < stop:
        first = done
        count, done = list_moves(labels, summed, (first, min(stop, first + 2**30)), clusters, moves)
        for i in range(count):
            row = first + moves[i]
            source = place_of(limbs, copy, clusters, summed[row])
            target = place_of(limbs, copy, clusters, labels[row])
            start, end, depth = rows.starts[row], rows.starts[row + 1], 0
            for at in range(start, end):
                prefetch(limbs.sums, max(target, 0) + column_at(rows, at))
                prefetch(limbs.sums, max(source, 0) + column_at(rows, at))
            weight = splat(
                grid.weights[row] * grid.weight_scale if grid.weights.size else 1.0, LANES
            )
            for at in range(start, end + 1, LANES):
                values = cells_at(rows.values, at, 1, end - at) if at < end else splat(0.0, LANES)
                values = errors = where(lane_numbers(np.int64, LANES) == end - at, grid.one, values)
                if grid.weights.size:
                    values, errors = exact_product(values, weight)
                for part in range(2 if grid.weights.size else 1):
                    terms = errors if part else values
                    used = _move_cells(
                        limbs, (source, target), grid.units, terms, rows, (at, end), d
                    )
                    depth = max(depth, used)
            if target >= 0:
                note_depth(limbs, copy, labels[row], depth)
            if not limbs.is_shared:
                summed[row] = labels[row]
