"""Mini-batch passes whose memory lengthens as they go, for many centres or many columns.

A short memory keeps the centres loose, so that they can slide past each other; idle centres are
moved into costly clusters meanwhile. Both ideas are from e-means (Bessa et al., 2026).
"""

import math
from typing import NamedTuple

import numpy as np

from truemeans.algorithms.search.annealing.neighbourhoods import (
    NearbyAnnealer,
    PackedAnnealer,
    is_fine_enough,
    suits_neighbourhoods,
    suits_packing,
)
from truemeans.algorithms.search.annealing.plain import PlainAnnealer
from truemeans.algorithms.search.effort import Schedule
from truemeans.backends.base import Annealer, ResidentRows
from truemeans.backends.local.rows import LocalRows
from truemeans.core.types import Array, Report

# Small batches shake the centres most, and large ones cost least for each row.
SMALLEST_BATCH, AMPLE_BATCH = 256, 4096
REVIVALS_END = 0.65
IDLE = 0.27  # Of the median centre's use.
NUDGE = 0.1
# Among neighbours, a centre remembers at least so many rows, or else this share of its cluster.
SHORTEST_MEMORY, MOST_REMEMBERED = 12, 1 / 4
# Comparing a score costs as much as this many more columns, and preparing a centre as so many rows.
COLUMNS_FOR_A_ROW, ROWS_FOR_A_CENTER = 16, 200


class Annealed(NamedTuple):
    centers: Array
    row_cost: float  # A typical row's squared distance to its own centre.
    labels: Array | None  # Roughly. If they are given, rows have been moved singly too.


def anneal(
    rows: ResidentRows,
    centers: Array,
    schedule: Schedule,
    random: np.random.Generator,
    report: Report,
) -> Annealed:
    annealer, steps, forgetting = _planned(rows.at_hand(), centers, schedule, random)
    for step in range(steps):
        annealer.absorb(_share_kept(forgetting, step, steps, schedule))
        if _revives(step, steps, schedule):
            annealer.revive(IDLE, NUDGE)
        report(step + 1, steps, annealer.centers)
    centers, row_cost = annealer.outcome()
    if not isinstance(annealer, NearbyAnnealer):
        return Annealed(centers, row_cost, None)
    centers, labels = annealer.move_rows_singly(
        schedule.single_move_passes, lambda: report(steps, steps, annealer.centers)
    )
    return Annealed(centers, row_cost, labels)


def _planned(
    rows: ResidentRows, start: Array, schedule: Schedule, random: np.random.Generator
) -> tuple[Annealer, int, float]:
    """The quickest annealer that sees these rows finely enough, its steps and its forgetting."""
    n, k = rows.n, len(start)
    if (own := rows.annealer(start, random)) and is_fine_enough(rows, start, own.squared_errors):
        steps = max(schedule.least_steps, round(_passes(n, k, schedule) * own.batches))
        return own, steps, _forgetting(n, k, own.batches)
    batches, steps = _batches_and_steps(rows, k, schedule)
    forgetting = _forgetting(n, k, batches)
    if isinstance(rows, LocalRows) and suits_neighbourhoods(rows, k, schedule.passes):
        # Single moves start from every row's label, so it takes a whole pass at least.
        nearby_steps = max(steps, round(max(1, schedule.nearby_passes) * batches))
        near = NearbyAnnealer(rows, start, batches, nearby_steps, random)
        if is_fine_enough(rows, start, near.squared_errors):
            memory = min(SHORTEST_MEMORY, MOST_REMEMBERED * n / k)
            return near, nearby_steps, min(forgetting, n / batches / k / memory)
    elif isinstance(rows, LocalRows) and suits_packing(rows, steps / batches):
        packed = PackedAnnealer(rows, start, batches, random)
        if is_fine_enough(rows, start, packed.squared_errors):
            return packed, steps, forgetting
    return PlainAnnealer(rows, start, batches, random), steps, forgetting


def _passes(n: int, k: int, schedule: Schedule) -> float:
    return schedule.passes * min(1, math.sqrt(schedule.large_cluster * k / n))


def _forgetting(n: int, k: int, batches: int) -> float:
    """At first, a centre remembers about as many rows as the root of its cluster's size."""
    return min(1.0, math.sqrt(n / k) / batches)


def _share_kept(forgetting: float, step: int, steps: int, schedule: Schedule) -> float:
    return float(1 - forgetting * math.cos(math.pi / 2 * step / steps) ** schedule.cooling)


def _revives(step: int, steps: int, schedule: Schedule) -> bool:
    return step < REVIVALS_END * steps and (step + 1) % schedule.revival_interval == 0


def _batches_and_steps(rows: ResidentRows, k: int, schedule: Schedule) -> tuple[int, int]:
    """The batches in a pass, and the steps in all."""
    passes = _passes(rows.n, k, schedule)
    # Centres are dense, so it takes more sparse rows to repay a step.
    smallest = SMALLEST_BATCH * rows.n * rows.d // max(1, rows.size)
    size = max(smallest, int(passes * rows.n / (schedule.ample_steps / 2)))
    batches = max(2, rows.n // max(min(size, AMPLE_BATCH), schedule.rows_per_center * k))
    cells = rows.size + COLUMNS_FOR_A_ROW * rows.n
    work_of_a_step = k * (cells / batches + ROWS_FOR_A_CENTER * rows.d)
    spare_steps = min(schedule.ample_steps, int(schedule.spare_work / work_of_a_step))
    return batches, max(schedule.least_steps, spare_steps, round(passes * batches))
