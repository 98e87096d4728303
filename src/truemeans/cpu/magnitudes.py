"""The range of bits that an array's values occupy."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from truemeans.core import costs
from truemeans.core.types import Array, Matrix, Span, UnitMatrix
from truemeans.cpu import team
from truemeans.cpu.jit import as_int, inline, task
from truemeans.cpu.jit.signatures import F64x2
from truemeans.cpu.layout import FINEST, LANES, LARGEST, largest_in, new_tally
from truemeans.cpu.simd import Vector, lane_max, lane_min, maximum, minimum, reinterpret, splat
from truemeans.cpu.views import DenseView, cells_at, view_of

NO_SIGN, INFINITY = 2**63 - 1, 0x7FF << 52


class Magnitudes(NamedTuple):
    largest: float  # Infinite if any value is NaN.
    finest: float  # No value has a bit worth less than this. NaN if all are zero.


@inline
def note_largest(tally: F64x2, worker: int, patterns: Vector) -> None:
    """As integers, magnitudes keep their order, and NaN is above them all."""
    largest = lane_max(reinterpret(minimum(patterns, INFINITY), np.float64))
    tally[worker, LARGEST] = max(tally[worker, LARGEST], largest)


@task
def scan(worker: int, span: Span, rows: DenseView, tally: F64x2) -> None:
    lines, length = span[1] - span[0], rows.d
    line_step, step = rows.row_step, rows.column_step
    if line_step == 1 and length > 1:
        lines, length, line_step, step = length, lines, step, line_step
    elif line_step == length and (step == 1 or length == 1):
        lines, length, step = as_int(1), lines * length, as_int(1)
    largest, finest = splat(0, LANES), splat(INFINITY - 1, LANES)
    for line in range(lines):
        first = rows.first + span[0] * rows.row_step + line * line_step
        for place in range(0, length, LANES):
            size = abs(cells_at(rows, first + place * step, step, length - place))
            pattern = reinterpret(size, np.int64)
            largest = maximum(largest, pattern)
            # The value of the lowest set bit; for a power of two, between half of it and all.
            last_bit = size - reinterpret(pattern & (pattern - 1), np.float64)
            finest = minimum(finest, (reinterpret(last_bit, np.int64) - 1) & NO_SIGN)
    note_largest(tally, worker, largest)
    found = lane_min(reinterpret(finest + 1, np.float64))
    tally[worker, FINEST] = min(tally[worker, FINEST] or found, found)


def _of_array(X: Array, thread_count: int) -> Magnitudes:
    tally = new_tally(thread_count)
    team.run(scan(view_of(X), tally), len(X), costs.SCAN.of(*X.shape), thread_count)
    finest = min(filter(None, tally[:, FINEST].tolist()), default=math.inf)
    return Magnitudes(largest_in(tally), finest if finest < math.inf else math.nan)


def joined(parts: Sequence[tuple[float, float]]) -> Magnitudes:
    largest, finest = np.transpose(parts)
    return Magnitudes(float(largest.max()), float(np.fmin.reduce(finest)))


def magnitudes_of(X: Matrix, thread_count: int) -> Magnitudes:
    if isinstance(X, UnitMatrix):
        # A quotient's last bit is worth more than 2**-54 of it.
        longest = _of_array(X.lengths[:, None], thread_count).largest
        finest = _of_array(X.stored, thread_count).finest / longest * 2.0**-54
        return Magnitudes(1.0, max(math.ulp(0.0), finest))
    cells = X if isinstance(X, np.ndarray) else X.data[: X.nnz, None]
    return _of_array(cells, thread_count)
