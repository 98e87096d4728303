"""CSR rows, and exact work on them: rule 1 by merging, and moves between sums."""

from typing import NamedTuple

import numpy as np

from truemeans.core.types import Array, CsrMatrix, Span
from truemeans.cpu.jit import as_index, as_int, inline, kernel
from truemeans.cpu.shortlists import append_set_bits
from truemeans.cpu.simd import (
    Vector,
    bits,
    lane,
    lane_numbers,
    lock,
    prefetch,
    splat,
    unlock,
    where,
)
from truemeans.cpu.sums.limbs import (
    NO_CLUSTER,
    Grid,
    Limbs,
    begin_move,
    end_move,
    exact_product,
    peel,
)
from truemeans.cpu.views import (
    LANES,
    NO_LENGTHS,
    TILE,
    DenseView,
    cells_at,
    matrix_view,
    read_only,
    round_up,
    view_of,
)


class SparseView(NamedTuple):
    values: DenseView  # All stored cells, as one row.
    columns: Array
    starts: Array


class MeasuredCenters(NamedTuple):
    cells: Array  # (k, d)
    squared_norms: Array  # Padded with inf to whole groups.
    nonzeros: Array
    support: Array  # (k, d + LANES): each centre's nonzero columns, listed when first needed.
    is_listed: Array
    locks: Array


def sparse_view_of(X: CsrMatrix) -> SparseView:
    values = view_of(np.ascontiguousarray(X.data[None, : X.nnz]))
    return SparseView(values, read_only(X.indices), read_only(X.indptr))


def unmeasured_centers(cells: Array) -> MeasuredCenters:
    k, d = cells.shape
    support = np.empty((k, d + LANES), np.int32)
    norms = np.zeros(round_up(k, TILE))
    norms[k:] = np.inf
    nonzeros, locks = np.zeros((2, k), np.int64)
    return MeasuredCenters(cells, norms, nonzeros, support, np.zeros(k, np.bool_), locks)


def measured_centers(cells: Array) -> MeasuredCenters:
    centers = unmeasured_centers(cells)
    centers.squared_norms[: len(cells)] = np.einsum("ij,ij->i", cells, cells)
    centers.nonzeros[:] = np.count_nonzero(cells, axis=1)
    return centers


@inline
def value_at(rows: SparseView, at: int) -> float:
    return np.float64(rows.values.cells[np.uint64(at)])


@inline
def _list_support(centers: MeasuredCenters, center: int) -> None:
    d = centers.cells.shape[1]
    lock(centers.locks, as_int(center))
    if not centers.is_listed[center]:
        size, whole = 0, matrix_view(centers.cells)
        for column in range(0, d, LANES):
            nonzero = bits(cells_at(whole, center * d, column) != 0.0)
            size = append_set_bits(centers.support[center], size, nonzero, column)
        centers.is_listed[center] = True
    unlock(centers.locks, as_int(center))


@inline
def literal_distance(rows: SparseView, row: int, centers: MeasuredCenters, center: int) -> float:
    """Rule 1, leaving out the columns where both are zero."""
    _list_support(centers, center)
    cells, support = centers.cells[center], centers.support[center, : centers.nonzeros[center]]
    at, end = as_int(rows.starts[row]), rows.starts[row + 1]
    total = 0.0
    for i in range(len(support) + 1):
        column = support[i] if i < len(support) else len(cells)
        while at < end and rows.columns[at] < column:
            total += value_at(rows, at) * value_at(rows, at)
            at += 1
        if i < len(support):
            difference = np.float64(cells[column])
            if at < end and rows.columns[at] == column:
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
    cells, norm = centers.cells[center], centers.squared_norms[center]
    stored = covered = 0.0
    for at in range(rows.starts[row], rows.starts[row + 1]):
        cell = np.float64(cells[np.uint64(rows.columns[at])])
        stored += (value_at(rows, at) - cell) * (value_at(rows, at) - cell)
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


@kernel
def measure_sparse(
    rows: SparseView, start: int, centers: MeasuredCenters, labels: Array, distances: Array
) -> None:
    """Squared distances, to within 5e-10 of rule 1's."""
    for i, label in enumerate(labels):
        distances[i], error = quick_distance(rows, start + i, centers, label)
        if error > 5e-10 * distances[i]:
            distances[i] = literal_distance(rows, start + i, centers, label)


@inline
def _move_cells(
    sums: Array, source: int, target: int, units: Array, values: Vector, columns: Array, d: int
) -> int:
    """The lane after those of `columns` belongs to the extra column, d."""
    level = 0
    while bits(values != 0.0):
        limb, values = peel(values, units[level])
        for i in range(min(LANES, len(columns) + 1)):
            column = np.uint64(columns[i] if i < len(columns) else d)
            sums[level, as_index(target), column] += lane(limb, i)
            if source != NO_CLUSTER:
                sums[level, as_index(source), column] -= lane(limb, i)
        level += 1
    return level


@kernel
def move_sparse_rows(
    rows: SparseView,
    d: int,
    labels: Array,
    summed: Array,
    span: Span,
    grid: Grid,
    limbs: Limbs,
    copy: int,
) -> None:
    sums, width = limbs.sums[copy], limbs.sums.shape[3]
    for row in range(span[0], span[1]):
        source, target = summed[row], labels[row]
        if source == target:
            continue
        start, end = as_int(rows.starts[row]), as_int(rows.starts[row + 1])
        for column in rows.columns[start:end]:
            prefetch(sums, target * width + column)
            prefetch(sums, max(source, 0) * width + column)
        cells = DenseView(
            rows.values.cells, start, start, as_int(1), as_int(1), end - start, NO_LENGTHS
        )
        weight = splat(grid.weights[row] * grid.weight_scale if grid.weights.size else 1.0, LANES)
        depth = 0
        begin_move(limbs, copy, source, target)
        for first in range(0, cells.d + 1, LANES):
            values = cells_at(cells, start, first) if first < cells.d else splat(0.0, LANES)
            values = where(lane_numbers(np.int64, LANES) == cells.d - first, grid.one, values)
            columns = rows.columns[start + first : end]
            if grid.weights.size:
                values, errors = exact_product(values, weight)
                depth = max(
                    depth, _move_cells(sums, source, target, grid.units, errors, columns, d)
                )
            depth = max(depth, _move_cells(sums, source, target, grid.units, values, columns, d))
        end_move(limbs, copy, source, target, depth)
        summed[row] = target
