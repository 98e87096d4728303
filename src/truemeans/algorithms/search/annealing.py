"""Mini-batch passes whose memory lengthens as they go, for many centres or many columns.

A short memory keeps the centres loose, so that they can slide past each other; idle centres are
moved into costly clusters meanwhile. Both ideas are from e-means (Bessa et al., 2026).
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from truemeans import cpu
from truemeans.algorithms.search.effort import Schedule
from truemeans.algorithms.search.neighbourhoods import (
    Neighbourhoods,
    is_fine_enough,
    suits_neighbourhoods,
)
from truemeans.backends.base import Annealer, ResidentRows
from truemeans.backends.local.rows import LocalRows
from truemeans.core.types import Array, Report
from truemeans.cpu.engine import Batch

# Small batches shake the centres most, and large ones cost least for each row.
SMALLEST_BATCH, AMPLE_BATCH = 256, 4096
REVIVALS_END = 0.65
IDLE = 0.27  # Of the median centre's use.
NUDGE = 0.03
NEIGHBOURHOOD_KERNELS = ("search.nearby", "screen.several", "search.packed_means")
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
    rows = rows.at_hand()
    annealer = rows.annealer(centers, random)
    if annealer is not None and is_fine_enough(rows, centers, annealer.squared_errors):
        return _on_a_device(annealer, rows.n, centers, schedule, report)
    k, centers = len(centers), centers.copy()
    batches, steps = _batches_and_steps(rows, k, schedule)
    forgetting, near = _forgetting(rows.n, k, batches), None
    if isinstance(rows, LocalRows) and suits_neighbourhoods(rows, k, schedule.passes):
        cpu.expect(*NEIGHBOURHOOD_KERNELS)
        nearby_steps = max(steps, round(schedule.nearby_passes * batches))
        near = Neighbourhoods(rows, centers, batches, nearby_steps)
        if is_fine_enough(rows, centers, near.labeller.squared_errors):
            memory = min(SHORTEST_MEMORY, MOST_REMEMBERED * rows.n / k)
            steps, forgetting = nearby_steps, min(forgetting, rows.n / batches / k / memory)
        else:
            near = None
    mass, coming = np.zeros(k), _batches(rows.n, batches, random)
    for step, ids in zip(range(steps), coming, strict=False):
        mass *= _share_kept(forgetting, step, steps, schedule)
        batch = rows.absorb(ids, centers, mass) if near is None else near.absorb(ids, mass)
        if _revives(step, steps, schedule):
            centers = centers if near is None else near.means()
            revived = _revive(rows, centers, mass, batch, ids, random)
            if near is not None:
                near.moved(centers, revived)
        report(step + 1, steps, centers)
    filled = batch.weights > 0
    typical = np.median(batch.costs[filled] / batch.weights[filled]) if filled.any() else 0
    if near is None:
        return Annealed(centers, float(typical), None)
    near.settle(mass)
    for ids in itertools.islice(coming, schedule.single_move_passes * batches):
        near.move_rows_singly(ids, mass)
        report(steps, steps, centers)
    return Annealed(near.means(), float(typical), near.labels)


def _on_a_device(
    annealer: Annealer, n: int, start: Array, schedule: Schedule, report: Report
) -> Annealed:
    k, batches = len(start), annealer.batches
    steps = max(schedule.least_steps, round(_passes(n, k, schedule) * batches))
    for step in range(steps):
        annealer.absorb(_share_kept(_forgetting(n, k, batches), step, steps, schedule))
        if _revives(step, steps, schedule):
            annealer.revive(IDLE, NUDGE)
        report(step + 1, steps, start)
    return Annealed(*annealer.outcome(), None)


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


def _batches(n: int, batches: int, random: np.random.Generator) -> Iterator[Array]:
    """Each batch takes one row from every stretch of X, so sorted rows do no harm."""
    runs = np.arange(0, n, batches)
    while True:
        ids, ends = runs + random.integers(batches, size=len(runs)), runs + batches
        for _ in range(batches):
            yield ids if ids[-1] < n else ids[:-1]
            ids = ids + 1
            np.copyto(ids, runs, where=ids == ends)


def _uses_of_a_half(
    rows: ResidentRows, centers: Array, mass: Array, random: np.random.Generator
) -> tuple[Array, Array]:
    """A random half of the centres, and the cost of handing each one's rows to the other half.

    The least useful come first. Any number may leave together, as their stand-ins stay.
    """
    free, staying = np.array_split(random.permutation(len(centers)), 2)
    squares = LocalRows(centers[free], None, rows.resources).least_squares(centers[staying])
    uses = mass[free] * squares
    order = np.argsort(uses, kind="stable")
    return free[order], uses[order]


def _revive(
    rows: ResidentRows,
    centers: Array,
    mass: Array,
    batch: Batch,
    ids: Array,
    random: np.random.Generator,
) -> Array:
    """Use centres that a neighbour could stand in for to split the costliest. Lists both."""
    free, uses = _uses_of_a_half(rows, centers, mass, random)
    bar = IDLE * np.median(uses)
    count = max(1, int(np.count_nonzero(uses <= bar)))
    idle, uses = free[:count], uses[:count]
    # A cluster's mean cost is known well from one batch, and its mass from many.
    costs = batch.costs * mass / np.where(batch.weights > 0, batch.weights, 1)
    costs[idle] = 0
    donors = np.argsort(-costs, kind="stable")[: len(idle)]
    # Even where none is idle, the least useful centre leaves if the gain is plain.
    pays = uses < costs[donors] * np.where(uses <= bar, 1 / 2, 1 / 8)
    idle, donors = idle[pays], donors[pays]
    some_rows = np.zeros(len(centers), ids.dtype)
    np.maximum.at(some_rows, batch.labels, ids)
    members = rows.take(some_rows[donors])
    nudge = NUDGE * (members - centers[donors])
    centers[idle] = centers[donors] + nudge
    centers[donors] -= nudge
    mass[idle] = mass[donors] = mass[donors] / 2
    return np.append(idle, donors)
