"""Labels for so few rows that preparing the centres would outweigh them.

The centres are read where they lie, in their own dtype, and are checked by the way.
"""

import numpy as np

from truemeans import limits
from truemeans.cpu.dense import DenseRows
from truemeans.cpu.jit import kernel
from truemeans.cpu.magnitudes import checked_magnitudes
from truemeans.cpu.rows import LANES, cells_at, matrix_rows, read_only
from truemeans.cpu.simd import bits, count_bits, lane_sum, multiply_add, splat
from truemeans.cpu.sparse_rows import (
    Centers,
    SparseRows,
    measure_sparse,
    referee,
    sparse_rows_of,
    unmeasured_centers,
)
from truemeans.protocols import Array, Matrix


def _check(centers: Array, greatest_square: float) -> None:
    if not greatest_square < limits.LARGEST_VALUE:
        limits.check_range(centers, "centers", limits.largest_magnitude(centers))


def label_dense(X: Array, centers: Array) -> tuple[Array, Array, float]:
    """Labels, squared distances, and the largest magnitude in X. Rule 1 is symmetric."""
    rows = np.ascontiguousarray(X, np.float64)
    limits.check_range(X, "X", largest := limits.largest_magnitude(rows))
    as_rows, first = DenseRows(centers, 1), np.zeros(len(centers), np.int32)
    table = np.array([as_rows.distances(row[None].copy(), first, 0) for row in rows])
    _check(centers, table[0].max())
    return table.argmin(axis=1).astype(np.int32), table.min(axis=1), largest


@kernel
def _label_sparse(
    rows: SparseRows, centers: Centers, rivals: Array, lows: Array, labels: Array
) -> None:
    (k, d), cells = centers.cells.shape, matrix_rows(centers.cells)
    for center in range(k):
        norm, nonzeros = splat(0.0, LANES), 0
        for column in range(0, d, LANES):
            values = cells_at(cells, center * d, column)
            norm = multiply_add(values, values, norm)
            nonzeros += count_bits(bits(values != 0.0))
        centers.squared_norms[center], centers.nonzeros[center] = lane_sum(norm), nonzeros
    for row in range(len(labels)):
        for center in range(k):
            rivals[center] = center
        labels[row] = referee(rows, row, centers, rivals, lows)


def label_sparse(X: Matrix, centers: Array) -> tuple[Array, Array, float]:
    largest, k = checked_magnitudes(X, 1).largest, len(centers)
    rows, known = sparse_rows_of(X), unmeasured_centers(read_only(np.ascontiguousarray(centers)))
    labels, squares = np.empty(X.shape[0], np.int32), np.empty(X.shape[0])
    _label_sparse(rows, known, np.empty(k, np.int64), np.empty(k), labels)
    _check(centers, known.squared_norms[:k].max())
    measure_sparse(rows, 0, known, labels, squares)
    return labels, squares, largest
