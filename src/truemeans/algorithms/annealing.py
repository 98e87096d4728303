"""Mini-batch passes whose memory lengthens as they go, for many centres or many columns.

A short memory keeps the centres loose, so that they can slide past each other; idle centres are
moved into costly clusters meanwhile. Both ideas are from e-means (Bessa et al., 2026).
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from truemeans.protocols import Array, Batch, Report, Source

# Small batches shake the centres most, and large ones cost least for each row.
SMALLEST_BATCH, AMPLE_BATCH = 256, 4096
REVIVALS_END = 0.65
IDLE = 0.27  # Of the median centre's use.
NUDGE = 0.03
# Comparing a score costs as much as this many more columns, and preparing a centre as so many rows.
COLUMNS_FOR_A_ROW, ROWS_FOR_A_CENTER = 16, 200


class Schedule(NamedTuple):
    passes: float
    least_steps: int
    ample_steps: int  # Small jobs take so many, and batches shrink to give others half as many.
    spare_work: float  # The multiply-adds that make a job small.
    large_cluster: int  # Beyond this many rows, a cluster needs fewer passes.
    rows_per_center: int  # In a batch.
    revival_interval: int  # In steps.
    cooling: float  # The higher, the sooner the memory lengthens.


def anneal(
    source: Source, centers: Array, schedule: Schedule, random: np.random.Generator, report: Report
) -> tuple[Array, float]:
    """Better centres, and a typical row's squared distance to its own."""
    k, centers = len(centers), centers.copy()
    hands, steps = _batches_and_steps(source, k, schedule)
    mass = np.zeros(k)
    # At first, a centre remembers about as many rows as the root of its cluster's size.
    forgetting = min(1.0, math.sqrt(source.n / k) / hands)
    for step, ids in zip(range(steps), _batches(source.n, hands, random), strict=False):
        mass *= 1 - forgetting * math.cos(math.pi / 2 * step / steps) ** schedule.cooling
        batch = source.absorb(ids, centers, mass)
        if step < REVIVALS_END * steps and (step + 1) % schedule.revival_interval == 0:
            _revive(source, centers, mass, batch, ids, random)
        report(step + 1, steps, centers)
    filled = batch.weights > 0
    typical = np.median(batch.costs[filled] / batch.weights[filled]) if filled.any() else 0
    return centers, float(typical)


def _batches_and_steps(source: Source, k: int, schedule: Schedule) -> tuple[int, int]:
    """The batches in a pass, and the steps in all."""
    passes = schedule.passes * min(1, math.sqrt(schedule.large_cluster * k / source.n))
    # Centres are dense, so it takes more sparse rows to repay a step.
    smallest = SMALLEST_BATCH * source.n * source.d // max(1, source.stored_cells)
    size = max(smallest, int(passes * source.n / (schedule.ample_steps / 2)))
    batches = max(2, source.n // max(min(size, AMPLE_BATCH), schedule.rows_per_center * k))
    cells = source.stored_cells + COLUMNS_FOR_A_ROW * source.n
    work_of_a_step = k * (cells / batches + ROWS_FOR_A_CENTER * source.d)
    spare_steps = min(schedule.ample_steps, int(schedule.spare_work / work_of_a_step))
    return batches, max(schedule.least_steps, spare_steps, round(passes * batches))


def _batches(n: int, hands: int, random: np.random.Generator) -> Iterator[Array]:
    """Each pass deals every run of rows out among the batches, so sorted rows do no harm."""
    runs = np.arange(0, n, hands)
    while True:
        offsets = random.integers(hands, size=len(runs))
        for hand in range(hands):
            ids = runs + (offsets + hand) % hands
            yield ids[ids < n]


def _uses_of_a_half(
    source: Source, centers: Array, mass: Array, random: np.random.Generator
) -> tuple[Array, Array]:
    """A random half of the centres, and the cost of handing each one's rows to the other half.

    The least useful come first. Any number may leave together, as their stand-ins stay.
    """
    free, staying = np.array_split(random.permutation(len(centers)), 2)
    uses = mass[free] * source.nearest_distances(centers[free], centers[staying])
    order = np.argsort(uses, kind="stable")
    return free[order], uses[order]


def _revive(
    source: Source,
    centers: Array,
    mass: Array,
    batch: Batch,
    ids: Array,
    random: np.random.Generator,
) -> None:
    """Use centres that a neighbour could stand in for to split the costliest clusters."""
    free, uses = _uses_of_a_half(source, centers, mass, random)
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
    members = source.take(some_rows[donors])
    nudge = NUDGE * (members - centers[donors])
    centers[idle] = centers[donors] + nudge
    centers[donors] -= nudge
    mass[idle] = mass[donors] = mass[donors] / 2
