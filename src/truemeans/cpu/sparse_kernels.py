"""Kernels for CSR rows: a float64 filter, bounds for groups of centres, and rule 1 by merging.

The filter forms |x|^2 + |c|^2 - 2 x.c. If x and c have m stored cells between them, this and
rule 1 each lie within (m + 3) 2^-53 (|x| + |c|)^2 of the true distance, since zeros add no error.
So they differ by at most (m + 3) ROUNDING (|x|^2 + |c|^2) + UNDERFLOW.

A row keeps an upper bound on the distance to its own centre, and for each group of GROUP centres a
lower bound on the distance to the others. When centres move, the triangle inequality widens each
bound by the longest move that it covers.
"""

from typing import NamedTuple

import numpy as np

from truemeans.cpu.jit import inline, kernel
from truemeans.cpu.limbs import (
    NO_CLUSTER,
    Grid,
    Limbs,
    close_cluster,
    exact_product,
    open_cluster,
    peel,
)
from truemeans.cpu.rows import LANES, Rows, cells_at
from truemeans.cpu.shortlists import append_set_bits
from truemeans.cpu.simd import (
    bits,
    lane,
    lane_min,
    lane_numbers,
    lane_sum,
    load,
    load_bank,
    lowest_bit,
    multiply_add,
    prefetch,
    splat,
    store,
    transpose,
    where,
)
from truemeans.protocols import Array

GROUP = 16
ROUNDING = 2.0**-51
UNDERFLOW = 1e-300
SPARE = 2.0**-20  # Keeps the bounds clear of their own rounding, and of rule 1's.


class SparseRows(NamedTuple):
    values: Rows  # All stored cells, as one row.
    columns: Array
    starts: Array


class SparseCenters(NamedTuple):
    table: Array  # (groups, d, GROUP): the centres, transposed.
    squared_norms: Array  # inf for the padding.
    support: Array  # (k, d): each centre's nonzero columns,
    support_sizes: Array  # and their number.
    drift: Array  # At least each centre's last move.
    contends: Array  # False for a later copy of another centre.


class SparseBounds(NamedTuple):
    upper: Array
    lower: Array  # (n, groups)
    group_drift: Array
    kept: bool  # If not, both arrays have one row, which serves as scratch.
    fresh: bool


@kernel
def prepare_centers(
    centers: Array, before: Array, span: tuple[int, int], prepared: SparseCenters, block: Array
) -> None:
    """For a span of whole vectors of centres."""
    k, d = centers.shape
    new = Rows(centers, np.int64(0), d, np.int64(1), k, d)
    old = Rows(before, np.int64(0), d, np.int64(1), k, d)
    for center in range(span[0], span[1]):
        norm = moved = splat(0.0, LANES)
        size, support = 0, prepared.support[center]
        for column in range(0, d, LANES):
            cells = cells_at(new, center * d, column)
            move = cells - cells_at(old, center * d, column)
            norm, moved = multiply_add(cells, cells, norm), multiply_add(move, move, moved)
            size = append_set_bits(support, size, bits(cells != 0.0), column)
        prepared.squared_norms[center], prepared.support_sizes[center] = lane_sum(norm), size
        prepared.drift[center] = np.sqrt(lane_sum(moved) + UNDERFLOW) * (1 + SPARE)
    width = prepared.table.shape[1]
    for first in range(span[0], span[1], LANES):
        for column in range(0, d, LANES):
            for i in range(LANES):
                store(block, i * LANES, cells_at(new, min(first + i, k - 1) * d, column))
            store(block, 0, transpose(load_bank(block, 0, LANES, LANES, LANES)))
            for i in range(LANES):
                at = (first // GROUP * width + column + i) * GROUP + first % GROUP
                store(prepared.table, at, load(block, i * LANES, LANES))


@inline
def _value(rows: SparseRows, at: int) -> float:
    return np.float64(rows.values.cells[at])  # type: ignore[return-value]


@inline
def _literal_distance(rows: SparseRows, row: int, center: Array, support: Array) -> float:
    """Rule 1, leaving out the columns where both are zero."""
    at, end = np.int64(rows.starts[row]), rows.starts[row + 1]
    total = 0.0
    for i in range(len(support) + 1):
        column = support[i] if i < len(support) else len(center)
        while at < end and rows.columns[at] < column:
            total += _value(rows, at) * _value(rows, at)
            at += 1
        if i < len(support):
            difference = center[column]
            if at < end and rows.columns[at] == column:
                difference -= _value(rows, at)
                at += 1
            total += difference * difference
    return total


@kernel
def label_sparse(
    rows: SparseRows,
    span: tuple[int, int],
    centers: Array,
    prepared: SparseCenters,
    bounds: SparseBounds,
    lows: Array,
    due: Array,
    labels: Array,
) -> tuple[int, int]:
    """Returns the pairs of row and group that were scored, and the rows refereed."""
    groups, width, _ = prepared.table.shape
    widest = 0
    for size in prepared.support_sizes:
        widest = max(widest, size)
    scored = refereed = 0
    for row in range(span[0], span[1]):
        lower, upper, count = bounds.lower[row if bounds.kept else 0], np.inf, 0
        own = -1 if bounds.fresh else labels[row] // GROUP
        if not bounds.fresh:
            upper = (bounds.upper[row] + prepared.drift[labels[row]]) * (1 + SPARE)
            bounds.upper[row] = upper
        for group in range(groups):
            if not bounds.fresh:
                lower[group] = (lower[group] - bounds.group_drift[group]) * (1 - SPARE)
            due[count] = group
            count += bounds.fresh or group == own or lower[group] <= upper
        if count == 1 and not bounds.fresh and lower[own] > upper:
            continue
        start, end, norm = rows.starts[row], rows.starts[row + 1], 0.0
        for at in range(start, end):
            norm += _value(rows, at) * _value(rows, at)
        rounding, threshold = (end - start + widest + 8) * ROUNDING, np.inf
        for i in range(count):
            dots, following = splat(0.0, GROUP), due[min(i + 1, count - 1)]
            for at in range(start, end):
                prefetch(prepared.table, (following * width + rows.columns[at]) * GROUP)
                prefetch(prepared.table, (following * width + rows.columns[at]) * GROUP + LANES)
                cells = load(prepared.table, (due[i] * width + rows.columns[at]) * GROUP, GROUP)
                dots = multiply_add(cells, _value(rows, at), dots)
            norms = load(prepared.squared_norms, due[i] * GROUP, GROUP) + norm
            store(lows, i * GROUP, norms * (1 - rounding) - UNDERFLOW - dots * 2.0)
            threshold = min(threshold, lane_min(norms * (1 + rounding) + UNDERFLOW - dots * 2.0))
        rivals = 0
        for i in range(count):
            in_reach = bits(load(lows, i * GROUP, GROUP) <= threshold)
            while in_reach:
                center = due[i] * GROUP + lowest_bit(in_reach)
                in_reach &= in_reach - 1
                due[groups + rivals] = center
                rivals += prepared.contends[center]
        label, least = due[groups], np.inf
        for i in range(rivals if rivals > 1 else 0):
            center = due[groups + i]
            support = prepared.support[center, : prepared.support_sizes[center]]
            distance = _literal_distance(rows, row, centers[center], support)
            if distance < least:
                label, least = center, distance
        labels[row], scored, refereed = label, scored + count, refereed + (rivals > 1)
        if bounds.kept:
            bounds.upper[row] = np.sqrt(threshold) * (1 + SPARE)
            for i in range(count):
                others = lane_numbers(np.int64, GROUP) + due[i] * GROUP != label
                nearest = lane_min(where(others, load(lows, i * GROUP, GROUP), np.inf))
                lower[due[i]] = np.sqrt(max(nearest, 0.0)) * (1 - SPARE)
    return scored, refereed


@kernel
def measure_sparse(
    rows: SparseRows,
    start: int,
    centers: Array,
    labels: Array,
    prepared: SparseCenters,
    distances: Array,
) -> None:
    """Squared distances, to 1e-10 of rule 1's."""
    for i, label in enumerate(labels):
        center, norm = centers[label], prepared.squared_norms[label]
        size, first, end = (
            prepared.support_sizes[label],
            rows.starts[start + i],
            rows.starts[start + i + 1],
        )
        stored = covered = 0.0
        for at in range(first, end):
            cell = center[rows.columns[at]]
            stored += (_value(rows, at) - cell) * (_value(rows, at) - cell)
            covered += cell * cell
        distances[i] = stored + (norm - covered)
        if (size / LANES + end - first + 8) * 2.0**-53 * norm > 1e-10 * distances[i]:
            distances[i] = _literal_distance(
                rows, start + i, center, prepared.support[label, :size]
            )


@kernel
def move_sparse_rows(
    rows: SparseRows,
    d: int,
    labels: Array,
    summed: Array,
    span: tuple[int, int],
    grid: Grid,
    limbs: Limbs,
    copy: int,
) -> None:
    lanes = lane_numbers(np.int64, LANES)
    for row in range(span[0], span[1]):
        if labels[row] == summed[row]:
            continue
        start, size = np.int64(rows.starts[row]), rows.starts[row + 1] - rows.starts[row]
        cells = Rows(rows.values.cells, start, start, np.int64(1), np.int64(1), np.int64(size))
        weight = grid.weights[row] * grid.weight_scale if grid.weights.size else 1.0
        for side in range(1 if summed[row] == NO_CLUSTER else 2):
            cluster = summed[row] if side else labels[row]
            factor, depth = splat(-weight if side else weight, LANES), 0
            open_cluster(limbs, copy, cluster)
            for first in range(0, size + 1, LANES):
                values = cells_at(cells, start, first) if first < size else splat(0.0, LANES)
                values = where(lanes == size - first, grid.one, values)
                parts = (
                    exact_product(values, factor)
                    if grid.weights.size
                    else (values * factor, factor * 0.0)
                )
                for part in parts:
                    rest, level = part, 0
                    while bits(rest != 0.0):
                        limb, rest = peel(rest, grid.units[level])
                        for i in range(min(LANES, size + 1 - first)):
                            column = rows.columns[start + first + i] if first + i < size else d
                            limbs.sums[copy, level, cluster, column] += lane(limb, i)
                        level += 1
                    depth = max(depth, level)
            close_cluster(limbs, copy, cluster, depth)
        summed[row] = labels[row]
