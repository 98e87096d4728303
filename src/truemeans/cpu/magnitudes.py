"""The range of bits that an array's values occupy."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from truemeans.core import costs, threads
from truemeans.core.types import Matrix, UnitMatrix
from truemeans.cpu.jit import as_int, kernel
from truemeans.cpu.simd import lane_max, lane_min, maximum, minimum, reinterpret, splat
from truemeans.cpu.views import LANES, DenseView, cells_at, view_of

NO_SIGN = 2**63 - 1


class Magnitudes(NamedTuple):
    largest: float  # NaN if any value is.
    finest: float  # No value has a bit worth less than this. NaN if all are zero.


@kernel
def scan(rows: DenseView, start: int, stop: int) -> tuple[float, float]:
    first = rows.first + start * rows.row_step
    lines = DenseView(
        rows.cells, first, rows.row_step, rows.column_step, stop - start, rows.d, rows.lengths
    )
    if rows.row_step == 1 and rows.d > 1:
        lines = DenseView(
            rows.cells, first, rows.column_step, 1, rows.d, stop - start, rows.lengths
        )
    elif rows.row_step == rows.d and rows.column_step == 1:
        lines = DenseView(
            rows.cells, first, rows.row_step, 1, as_int(1), (stop - start) * rows.d, rows.lengths
        )
    # As integers, magnitudes keep their order, and NaN is above them all.
    largest, finest = splat(0, LANES), splat(NO_SIGN - 1, LANES)
    for line in range(lines.n):
        for column in range(0, lines.d, LANES):
            size = abs(cells_at(lines, first + line * lines.row_step, column))
            pattern = reinterpret(size, np.int64)
            largest = maximum(largest, pattern)
            # The value of the lowest set bit; for a power of two, between half of it and all.
            last_bit = size - reinterpret(pattern & (pattern - 1), np.float64)
            finest = minimum(finest, (reinterpret(last_bit, np.int64) - 1) & NO_SIGN)
    return (
        lane_max(reinterpret(splat(lane_max(largest), LANES), np.float64)),
        lane_max(reinterpret(splat(lane_min(finest) + 1, LANES), np.float64)),
    )


def _of_view(rows: DenseView, thread_count: int) -> Magnitudes:
    cost = costs.SCAN.of(rows.n, rows.d)
    parts = threads.run(lambda _, *span: scan(rows, *span), rows.n, cost, thread_count)
    return Magnitudes(*parts[0]) if len(parts) == 1 else joined(parts)


def joined(parts: Sequence[tuple[float, float]]) -> Magnitudes:
    largest, finest = np.transpose(parts)
    return Magnitudes(float(largest.max()), float(np.fmin.reduce(finest)))


def magnitudes_of(X: Matrix, thread_count: int) -> Magnitudes:
    if isinstance(X, UnitMatrix):
        # A quotient's last bit is worth more than 2**-54 of it.
        finest = _of_view(view_of(X.stored), thread_count).finest / X.lengths.max() * 2.0**-54
        return Magnitudes(1.0, max(math.ulp(0.0), finest))
    cells = X if isinstance(X, np.ndarray) else X.data[: X.nnz, None]
    return _of_view(view_of(cells), thread_count)
