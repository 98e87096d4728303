"""Labels for so few rows that preparing the centres would outweigh them.

The centres are read where they lie, in their own dtype, and need not have been checked. Each
function also gives a square that is huge or NaN if any of them is beyond the limits.
"""

import numpy as np

from truemeans.core.types import Array, CsrMatrix, Dense
from truemeans.cpu.dense import DenseReader
from truemeans.cpu.jit import kernel
from truemeans.cpu.jit.signatures import F64, I32, I64
from truemeans.cpu.layout import LANES
from truemeans.cpu.simd import bits, count_bits, lane_sum, multiply_add, splat
from truemeans.cpu.sparse.exact import (
    MeasuredCenters,
    SparseView,
    measure_sparse,
    referee,
    sparse_view_of,
    unmeasured_centers,
)
from truemeans.cpu.views import cells_at


def label_dense(X: Dense, centers: Array) -> tuple[Array, Array, float]:
    """Labels and squared distances. Rule 1 is symmetric, so the centres can act as the rows."""
    rows = np.ascontiguousarray(X[:], np.float64)
    as_rows, first = DenseReader(centers, 1), np.zeros(len(centers), np.int32)
    table = np.array([as_rows.distances(row[None].copy(), first, 0) for row in rows])
    return table.argmin(axis=1).astype(np.int32), table.min(axis=1), table[0].max()


@kernel
def _label_sparse(
    rows: SparseView, centers: MeasuredCenters, rivals: I64, lows: F64, labels: I32
) -> None:
    k, d = centers.cells.n, centers.cells.d
    for center in range(k):
        norm, nonzeros = splat(0.0, LANES), 0
        for column in range(0, d, LANES):
            values = cells_at(centers.cells, center * d + column, 1, d - column)
            norm = multiply_add(values, values, norm)
            nonzeros += count_bits(bits(values != 0.0))
        centers.squared_norms[center], centers.nonzeros[center] = lane_sum(norm), nonzeros
    for row in range(len(labels)):
        for center in range(k):
            rivals[center] = center
        labels[row] = referee(rows, row, centers, rivals, lows)


def label_sparse(X: CsrMatrix, centers: Array) -> tuple[Array, Array, float]:
    k = len(centers)
    rows, known = sparse_view_of(X), unmeasured_centers(centers)
    labels, squares = np.empty(X.shape[0], np.int32), np.empty(X.shape[0])
    _label_sparse(rows, known, np.empty(k, np.int64), np.empty(k), labels)
    measure_sparse(rows, 0, known, labels, squares).run(0, (0, len(labels)))
    return labels, squares, known.squared_norms[:k].max()
