"""The filter for CSR rows: dot products in float32, and bounds for groups of centres.

The filter forms |x|^2 + |c|^2 - 2 x.c, all scaled by a power of two. For a row of m stored cells,
x.c errs by at most (m + 2) 2^-24 |x||c|, and 2 |x||c| <= |x|^2 + |c|^2. The float64 norms, and
rule 1 itself, add under d 2^-50 of the same sum. So the filter is within

    ((m + 4) ROUNDING + d 2^-50) (|x|^2 + |c|^2) + UNDERFLOW

of rule 1. A centre that had to be clamped is so far beyond the row that this covers all of x.c.

A row keeps an upper bound on the distance to its own centre, and for each group of GROUP centres a
lower bound on the distance to the others. When centres move, the triangle inequality widens each
bound by the longest move that it covers.
"""

from typing import NamedTuple

import numpy as np

from truemeans.core.types import Array, Span
from truemeans.cpu.jit import ACCUMULATORS, inline, kernel
from truemeans.cpu.simd import (
    Vector,
    bank_sum,
    bits,
    cast,
    count_bits,
    lane,
    lane_min,
    lane_numbers,
    lane_sum,
    load,
    load_bank,
    load_each,
    lowest_bit,
    maximum,
    minimum,
    multiply_add,
    prefetch,
    repeat,
    splat,
    store,
    store_apart,
    transpose,
    where,
)
from truemeans.cpu.sparse.exact import MeasuredCenters, SparseView, referee, value_at
from truemeans.cpu.views import LANES, cells_at, matrix_view

GROUP = 16
FEW_GROUPS, GROUPS_AT_ONCE = 2, ACCUMULATORS
BLOCK_WIDTH = 15 * GROUP
ROUNDING = 2.0**-23
UNDERFLOW = 2.0**-100
FARTHEST_ROW = 2.0**40
FARTHEST_CENTER = 2.0**70
SPARE = 2.0**-18  # Keeps the bounds clear of their own rounding, and of rule 1's.


class CenterColumns(NamedTuple):
    cells: Array  # (d, groups, GROUP) float32: the centres, scaled and transposed.
    scale: float
    drift: Array  # At least each centre's last move, scaled.
    contends: Array  # False for a later copy of another centre.


class SparseBounds(NamedTuple):
    upper: Array
    lower: Array  # (n, groups), or no rows to do without bounds.
    group_drift: Array
    fresh: bool


class SparseSpace(NamedTuple):
    due: Array  # The groups to score.
    dots: Array  # For each centre of those groups,
    lows: Array  # as is this: a lower bound on its scaled squared distance.
    rivals: Array


@kernel
def tabulate(centers: MeasuredCenters, span: Span, table: CenterColumns, block: Array) -> None:
    """Rewrite a span of groups, and note each centre's size and how far it has moved."""
    k, d = centers.cells.shape
    rows, width = matrix_view(centers.cells), len(table.cells)
    step = table.cells.shape[1] * GROUP
    for group in range(span[0], span[1]):
        members = min(GROUP, k - group * GROUP)
        moves = before = splat(0.0, GROUP)
        for first in range(0, width, BLOCK_WIDTH):
            last = min(width, first + BLOCK_WIDTH)
            for center in range(group * GROUP, group * GROUP + members):
                norm, nonzeros, at = splat(0.0, LANES), 0, center % GROUP * BLOCK_WIDTH - first
                for column in range(first, last, LANES):
                    prefetch(centers.cells, center * d + column + BLOCK_WIDTH)
                    cells = cells_at(rows, center * d, column) if column < d else splat(0.0, LANES)
                    norm = multiply_add(cells, cells, norm)
                    nonzeros += count_bits(bits(cells != 0.0))
                    scaled = minimum(cells * table.scale, FARTHEST_CENTER)
                    store(block, at + column, maximum(scaled, -FARTHEST_CENTER))
                centers.squared_norms[center] += lane_sum(norm)
                centers.nonzeros[center] += nonzeros
            for column in range(first, last, GROUP):
                at = column * step + group * GROUP
                new = transpose(load_bank(block, column - first, BLOCK_WIDTH, GROUP, GROUP))
                old = cast(load_bank(table.cells, at, step, GROUP, GROUP), np.float64)
                store_apart(table.cells, at, step, new)
                move = cast(new, np.float64) - old
                moves, before = bank_sum(moves, move * move), bank_sum(before, old * old)
        for i in range(members):
            # Both places were rounded to float32; a clamped one may be anywhere.
            size = np.sqrt(centers.squared_norms[group * GROUP + i]) * table.scale
            sizes = size + np.sqrt(lane(before, i))
            drift = np.sqrt(lane(moves, i)) * (1 + SPARE) + sizes * ROUNDING + UNDERFLOW
            table.drift[group * GROUP + i] = drift if sizes < FARTHEST_CENTER / 2 else np.inf


@inline
def _list_due(bounds: SparseBounds, row: int, table: CenterColumns, label: int, due: Array) -> int:
    """List the groups that may hold the row's nearest centre, or none if it cannot have changed."""
    lower, own, count = bounds.lower[row], label // GROUP, 0
    upper = bounds.upper[row] = (bounds.upper[row] + table.drift[label]) * (1 + SPARE)
    for group in range(len(lower)):
        lower[group] = (lower[group] - bounds.group_drift[group]) * (1 - SPARE)
        due[count] = group
        count += (group == own) | (lower[group] <= upper)
    return 0 if count == 1 and lower[own] > upper else count


@inline
def _keep_dots(
    rows: SparseView, row: int, table: CenterColumns, groups: Vector, dots: Vector, kept: Array
) -> float:
    """Add the row's products with some groups to `dots`, and give its squared norm."""
    step, norm = table.cells.shape[1] * GROUP, 0.0
    for at in range(rows.starts[row], rows.starts[row + 1]):
        value, column = value_at(rows, at) * table.scale, rows.columns[np.uint64(at)]
        norm += value * value
        cells = load_each(table.cells, groups, GROUP, column * step, GROUP)
        dots = multiply_add(cells, value, dots)
    store(kept, 0, dots)
    return norm


@inline
def score_groups(
    rows: SparseView,
    row: int,
    centers: MeasuredCenters,
    table: CenterColumns,
    space: SparseSpace,
    count: int,
) -> float:
    """Fill `space.lows`, and give an upper bound on the least distance."""
    start, end, norm = rows.starts[row], rows.starts[row + 1], 0.0
    store(space.due, count, splat(space.due[count - 1], GROUPS_AT_ONCE))
    zero = splat(np.float32(0), GROUP)
    for place in range(0, count, GROUPS_AT_ONCE):
        if count - place <= FEW_GROUPS:
            groups, dots = load(space.due, place, FEW_GROUPS), repeat(zero, FEW_GROUPS)
            norm = _keep_dots(rows, row, table, groups, dots, space.dots[place * GROUP :])
        else:
            more, sums = load(space.due, place, GROUPS_AT_ONCE), repeat(zero, GROUPS_AT_ONCE)
            norm = _keep_dots(rows, row, table, more, sums, space.dots[place * GROUP :])
    relative = (end - start + 4) * ROUNDING + centers.cells.shape[1] * 2.0**-50
    is_usable, threshold = norm < FARTHEST_ROW**2 and relative < 0.5, np.inf
    for i in range(count):
        norms = load(centers.squared_norms, space.due[i] * GROUP, GROUP) * table.scale**2 + norm
        twice = cast(load(space.dots, i * GROUP, GROUP), np.float64) * 2.0
        lows, highs = norms * (1 - relative) - twice, norms * (1 + relative) - twice
        if not is_usable:
            lows, highs = where(norms < np.inf, splat(0.0, GROUP), np.inf), norms * 2.5
        store(space.lows, i * GROUP, lows - UNDERFLOW)
        threshold = min(threshold, lane_min(highs) + UNDERFLOW)
    return threshold


@kernel
def label_sparse(
    rows: SparseView,
    span: Span,
    centers: MeasuredCenters,
    table: CenterColumns,
    bounds: SparseBounds,
    space: SparseSpace,
    labels: Array,
) -> tuple[int, int]:
    """Returns the pairs of row and group that were scored, and the rows refereed."""
    count, places = table.cells.shape[1], len(table.drift)
    for group in range(count):
        space.due[group] = group
    scored = refereed = 0
    for row in range(span[0], span[1]):
        if not bounds.fresh:
            count = _list_due(bounds, row, table, labels[row], space.due)
            if count == 0:
                continue
        threshold, rivals = score_groups(rows, row, centers, table, space, count), 0
        for i in range(count):
            in_reach = bits(load(space.lows, i * GROUP, GROUP) <= threshold)
            while in_reach:
                space.rivals[rivals] = center = space.due[i] * GROUP + lowest_bit(in_reach)
                rivals += table.contends[center]
                in_reach &= in_reach - 1
        labels[row] = space.rivals[0]
        if rivals > 1:
            labels[row] = referee(rows, row, centers, space.rivals[:rivals], space.lows[places:])
        scored, refereed = scored + count, refereed + (rivals > 1)
        if bounds.lower.size:
            bounds.upper[row] = np.sqrt(threshold) * (1 + SPARE)
            for i in range(count):
                others = lane_numbers(np.int64, GROUP) + space.due[i] * GROUP != labels[row]
                nearest = lane_min(where(others, load(space.lows, i * GROUP, GROUP), np.inf))
                lower = np.sqrt(min(max(nearest, 0.0), 1e300)) * (1 - SPARE)
                bounds.lower[row, space.due[i]] = lower
    return scored, refereed
