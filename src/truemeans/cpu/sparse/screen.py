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
from truemeans.cpu.jit import ACCUMULATORS, inline, own, task
from truemeans.cpu.jit.signatures import F32, F64, I32, I64, F32x2, F64x2, F64x3
from truemeans.cpu.layout import LANES, REFEREED, SCORED, round_up
from truemeans.cpu.shortlists import Contenders
from truemeans.cpu.simd import (
    Vector,
    bank_sum,
    bits,
    cast,
    count_bits,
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
from truemeans.cpu.sparse.exact import MeasuredCenters, SparseView, column_at, referee
from truemeans.cpu.views import cells_at

GROUP = 16
FEW_GROUPS, GROUPS_AT_ONCE = 2, ACCUMULATORS
BLOCK_WIDTH = 15 * GROUP
ROUNDING = 2.0**-23
UNDERFLOW = 2.0**-100
FARTHEST_ROW = 2.0**40
FARTHEST_CENTER = 2.0**70
SPARE = 2.0**-18  # Keeps the bounds clear of their own rounding, and of rule 1's.
# Centres are tabulated in pieces that depend on their width alone, so that their norms have the
# same bits on any thread count.
PIECE_WIDTH = 8 * BLOCK_WIDTH
NORMS, NONZEROS, MOVES, NORMS_BEFORE = range(4)


class CenterColumns(NamedTuple):
    # The centres, scaled and transposed, and then GROUP spare rows. A row holds whole groups; or
    # else just a few centres, which keeps it in the cache. Lanes that read past those are ignored.
    cells: F32x2
    scale: float
    pieces: F64x3  # (pieces, 4, centres): sums over each piece's columns.
    drift: F64  # At least each centre's last move, scaled.
    group_drift: F64


class SparseBounds(NamedTuple):
    upper: F64
    lower: F64x2  # (n, groups), or no rows to do without bounds.
    fresh: bool


class SparseSpace(NamedTuple):
    due: I64  # The groups to score.
    dots: F32  # For each centre of those groups,
    lows: F64  # as is this: a lower bound on its scaled squared distance.
    rivals: I64
    values: F32  # One row's.


def table_width(k: int) -> int:
    return k if k <= LANES else round_up(k, GROUP)


@inline
def _store_columns(cells: F32x2, at: int, columns: Vector, spare: F32) -> None:
    step = cells.shape[1]
    if step >= LANES:
        store_apart(cells, at, step, columns)
    else:
        store(spare, 0, columns)
        for i in range(LANES):
            for center in range(step):
                store(cells, at + i * step + center, load(spare, i * LANES + center, 1))


@task
def tabulate(
    worker: int,
    span: Span,
    centers: MeasuredCenters,
    table: CenterColumns,
    spaces: F32,
    drifts: bool,
) -> None:
    """Rewrite a span of pieces. Their moves are summed only if the `drifts` are wanted."""
    k, d, block, step = centers.cells.n, centers.cells.d, own(spaces, worker), table.cells.shape[1]
    height = LANES if step <= LANES else GROUP
    for piece in range(span[0], span[1]):
        sums, end = table.pieces[piece], min(len(table.cells) - GROUP, (piece + 1) * PIECE_WIDTH)
        for at in range(0, sums.size, GROUP):
            store(sums, at, splat(0.0, GROUP))
        for first in range(piece * PIECE_WIDTH, end, BLOCK_WIDTH):
            last = min(end, first + BLOCK_WIDTH)
            for group in range(0, k, GROUP):
                for center in range(group, min(k, group + GROUP)):
                    norm, nonzeros, at = splat(0.0, LANES), 0, center % GROUP * BLOCK_WIDTH - first
                    for column in range(first, last, LANES):
                        prefetch(centers.cells.cells, ((center + 1) * d + column) * 8)
                        cells = cells_at(
                            centers.cells, center * d + min(column, d - 1), 1, d - column
                        )
                        norm = multiply_add(cells, cells, norm)
                        nonzeros += count_bits(bits(cells != 0.0))
                        scaled = minimum(cells * table.scale, FARTHEST_CENTER)
                        store(block, at + column, maximum(scaled, -FARTHEST_CENTER))
                    sums[NORMS, center] += lane_sum(norm)
                    sums[NONZEROS, center] += nonzeros
                for at in range((k - group) * BLOCK_WIDTH, height * BLOCK_WIDTH, GROUP):
                    store(block, at, splat(np.float32(0), GROUP))
                for column in range(first, last, LANES):
                    for half in range(group, min(step, group + GROUP), LANES):
                        at = column * step + half
                        start = (half - group) * BLOCK_WIDTH + column - first
                        new = transpose(load_bank(block, start, BLOCK_WIDTH, LANES, LANES))
                        if drifts:
                            old = cast(load_bank(table.cells, at, step, LANES, LANES), np.float64)
                            move = cast(new, np.float64) - old
                            store(
                                sums[MOVES],
                                half,
                                bank_sum(load(sums[MOVES], half, LANES), move * move),
                            )
                            before = load(sums[NORMS_BEFORE], half, LANES)
                            store(sums[NORMS_BEFORE], half, bank_sum(before, old * old))
                        _store_columns(table.cells, at, new, block[GROUP * BLOCK_WIDTH :])


@task
def add_pieces(_: int, __: Span, centers: MeasuredCenters, table: CenterColumns) -> None:
    """Note each centre's size, and how far it has moved."""
    sums = table.pieces[0]
    for piece in range(1, len(table.pieces)):
        for at in range(0, sums.size, LANES):
            store(sums, at, load(sums, at, LANES) + load(table.pieces[piece], at, LANES))
    for center in range(centers.cells.n):
        centers.squared_norms[center], centers.nonzeros[center] = (
            sums[NORMS, center],
            sums[NONZEROS, center],
        )
        centers.is_listed[center] = False
        # Both places were rounded to float32; a clamped one may be anywhere.
        sizes = np.sqrt(sums[NORMS, center]) * table.scale + np.sqrt(sums[NORMS_BEFORE, center])
        drift = np.sqrt(sums[MOVES, center]) * (1 + SPARE) + sizes * ROUNDING + UNDERFLOW
        drift = table.drift[center] = drift if sizes < FARTHEST_CENTER / 2 else np.inf
        group = center // GROUP
        table.group_drift[group] = max(drift, table.group_drift[group]) if center % GROUP else drift


@inline
def _list_due(bounds: SparseBounds, row: int, table: CenterColumns, label: int, due: Array) -> int:
    """List the groups that may hold the row's nearest centre, or none if it cannot have changed."""
    lower, own, count = bounds.lower[row], label // GROUP, 0
    upper = bounds.upper[row] = (bounds.upper[row] + table.drift[label]) * (1 + SPARE)
    for group in range(len(lower)):
        lower[group] = (lower[group] - table.group_drift[group]) * (1 - SPARE)
        due[count] = group
        count += (group == own) | (lower[group] <= upper)
    return 0 if count == 1 and lower[own] > upper else count


@inline
def _read_values(rows: SparseView, row: int, scale: float, values: F32) -> float:
    """Scaled. Gives their squared norm."""
    start, end, norm = rows.starts[row], rows.starts[row + 1], splat(0.0, LANES)
    for at in range(start, end, LANES):
        scaled = cells_at(rows.values, at, 1, end - at) * scale
        store(values, at - start, scaled)
        norm = multiply_add(scaled, scaled, norm)
    return np.float64(lane_sum(norm))


@inline
def _with_products(
    rows: SparseView, row: int, values: F32, cells: F32x2, groups: Vector, dots: Vector
) -> Vector:
    """`dots`, plus the row's products with some groups."""
    start = rows.starts[row]
    for i in range(rows.starts[row + 1] - start):
        theirs = load_each(cells, groups, GROUP, column_at(rows, start + i) * cells.shape[1], GROUP)
        dots = multiply_add(theirs, values[np.uint64(i)], dots)
    return dots


@inline
def _few_products(rows: SparseView, row: int, values: F32, cells: F32x2) -> Vector:
    """With up to LANES centres. There are two sums, as each addition waits for the one before."""
    start, step, even = rows.starts[row], cells.shape[1], splat(np.float32(0), LANES)
    count, odd = rows.starts[row + 1] - start, even
    for i in range(0, count - 1, 2):
        first, second = column_at(rows, start + i), column_at(rows, start + i + 1)
        even = multiply_add(load(cells, first * step, LANES), values[np.uint64(i)], even)
        odd = multiply_add(load(cells, second * step, LANES), values[np.uint64(i + 1)], odd)
    if count % 2:
        last = load(cells, column_at(rows, start + count - 1) * step, LANES)
        even = multiply_add(last, values[count - 1], even)
    return even + odd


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
    start, end, values, cells = rows.starts[row], rows.starts[row + 1], space.values, table.cells
    norm, zero = _read_values(rows, row, table.scale, values), splat(np.float32(0), GROUP)
    for place in range(0, count, GROUPS_AT_ONCE):
        if cells.shape[1] <= LANES:
            store(space.dots, 0, zero)
            store(space.dots, 0, _few_products(rows, row, values, cells))
        elif count - place == 1:
            one = splat(space.due[place], 1)
            store(space.dots, place * GROUP, _with_products(rows, row, values, cells, one, zero))
        elif count - place == FEW_GROUPS:
            few, dots = load(space.due, place, FEW_GROUPS), repeat(zero, FEW_GROUPS)
            store(space.dots, place * GROUP, _with_products(rows, row, values, cells, few, dots))
        else:
            store(space.due, count, splat(space.due[count - 1], GROUPS_AT_ONCE))
            more, sums = load(space.due, place, GROUPS_AT_ONCE), repeat(zero, GROUPS_AT_ONCE)
            store(space.dots, place * GROUP, _with_products(rows, row, values, cells, more, sums))
    relative = (end - start + 4) * ROUNDING + centers.cells.d * 2.0**-50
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


@task
def label_sparse(
    worker: int,
    span: Span,
    rows: SparseView,
    contenders: Contenders,
    centers: MeasuredCenters,
    table: CenterColumns,
    bounds: SparseBounds,
    spaces: SparseSpace,
    labels: I32,
    tally: F64x2,
) -> None:
    """The tally counts pairs of a row and a group."""
    space, count, places = own(spaces, worker), len(table.group_drift), len(table.drift)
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
                rivals += contenders.is_listed[center]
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
    tally[worker, SCORED] += scored
    tally[worker, REFEREED] += refereed
