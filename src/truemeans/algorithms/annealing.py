"""Mini-batch passes whose memory lengthens as they go, for many centres or many columns.

A short memory keeps the centres loose, so that they can slide past each other; idle centres are
moved into costly clusters meanwhile. Both ideas are from e-means (Bessa et al., 2026).
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from truemeans.protocols import Array, Batch, Population, Report, Source

LEAST_BATCH = 4096
STEPS_BETWEEN_REVIVALS = 3
REVIVALS_END = 0.65
IDLE = 0.27  # Of the median centre's use.
NUDGE = 0.03


class Schedule(NamedTuple):
    passes: float
    least_steps: int
    large_cluster: int  # Beyond this many rows, a cluster needs fewer passes.
    rows_per_center: int  # In a batch.
    cooling: float  # The higher, the sooner the memory lengthens.


def anneal(
    source: Source, centers: Array, schedule: Schedule, random: np.random.Generator, report: Report
) -> tuple[Array, float]:
    """Better centres, and a typical row's squared distance to its own."""
    k, centers = len(centers), centers.copy()
    hands = max(2, source.n // max(LEAST_BATCH, schedule.rows_per_center * k))
    passes = schedule.passes * min(1, math.sqrt(schedule.large_cluster * k / source.n))
    steps = max(schedule.least_steps, round(passes * hands))
    mass = np.zeros(k)
    # At first, a centre remembers about as many rows as the root of its cluster's size.
    forgetting = min(1.0, math.sqrt(source.n / k) / hands)
    for step, ids in zip(range(steps), _batches(source.n, hands, random), strict=False):
        mass *= 1 - forgetting * math.cos(math.pi / 2 * step / steps) ** schedule.cooling
        batch = source.absorb(ids, centers, mass)
        if step < REVIVALS_END * steps and (step + 1) % STEPS_BETWEEN_REVIVALS == 0:
            _revive(source, centers, mass, batch, ids, random)
        report(step + 1, steps, centers)
    filled = batch.weights > 0
    typical = np.median(batch.costs[filled] / batch.weights[filled]) if filled.any() else 0
    return centers, float(typical)


def _batches(n: int, hands: int, random: np.random.Generator) -> Iterator[Array]:
    """Each pass deals every run of rows out among the batches, so sorted rows do no harm."""
    runs = np.arange(0, n, hands)
    while True:
        offsets = random.integers(hands, size=len(runs))
        for hand in range(hands):
            ids = runs + (offsets + hand) % hands
            yield ids[ids < n]


def uses_of_a_half(
    source: Population, centers: Array, mass: Array, random: np.random.Generator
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
    free, uses = uses_of_a_half(source, centers, mass, random)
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
    labels, first_places = np.unique(batch.labels, return_index=True)
    members = source.take(ids[first_places[np.searchsorted(labels, donors)]])
    nudge = NUDGE * (members - centers[donors])
    centers[idle] = centers[donors] + nudge
    centers[donors] -= nudge
    mass[idle] = mass[donors] = mass[donors] / 2
