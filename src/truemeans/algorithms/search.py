"""Good centres from nothing but k. What runs depends on the shape and the effort alone."""

from typing import NamedTuple

import numpy as np

from truemeans.algorithms.annealing import anneal
from truemeans.algorithms.condensing import condense
from truemeans.algorithms.lloyd import Rules, lloyd
from truemeans.algorithms.seeding import filled_to, random_ids
from truemeans.algorithms.swapping import Budget, Swapper
from truemeans.protocols import Array, Source


class Effort(NamedTuple):
    points: int  # In the condensed table, at the least,
    points_per_center: int
    work: float  # Of each chain of swaps, for each cell of that table and centre,
    least_work: float
    trials_per_center: int
    chains: int
    leniency: float
    tables: int  # Condensed afresh, each giving its own candidates.
    passes: float  # Of annealing.
    most_rows: int  # That are condensed.


EFFORTS = {
    "fast": Effort(256, 6, 0, 0, 2, 1, 0.0, 1, 0.7, 2**15),
    "balanced": Effort(1024, 24, 2, 1e7, 40, 2, 0.0, 1, 6, 2**62),
    "best": Effort(4096, 64, 8, 1e8, 400, 2, 0.1, 3, 40, 2**62),
}
WIDEST_FOR_SWAPS = 48
MOST_WORK_FOR_SWAPS = 2**28
TRIAL_RULES = Rules(max_iter=50, tol=1e-5, relocate=True)


def suits_swaps(source: Source, k: int) -> bool:
    points = min(source.n, 24 * k + 1024)
    small = source.n * source.d * k < 2**26 and source.n <= 2048
    return small or (source.d <= WIDEST_FOR_SWAPS and points * k * (source.d + 16) < MOST_WORK_FOR_SWAPS and k * source.d <= 2048)


def swapper_for(source: Source, k: int, effort: Effort, random: np.random.Generator) -> Swapper:
    size = max(effort.points, effort.points_per_center * k)
    if source.n > max(effort.most_rows, 16 * size):
        source = source.subset(np.sort(random.choice(source.n, max(effort.most_rows, 16 * size), replace=False)))
    points, weights = condense(source, size if source.n > 2 * size else source.n, random)
    return Swapper(points, weights, k, random, source.thread_count)


def budget_for(source: Source, k: int, effort: Effort) -> Budget:
    work = effort.least_work + 1e6 + effort.work * min(source.n, 50_000) * (source.d + 8) * k**0.5 * 4
    return Budget(effort.chains, work, effort.trials_per_center * (k + 4), effort.leniency)


def search(source: Source, k: int, level: str, random: np.random.Generator) -> Array:
    effort = EFFORTS[level]
    if k == 1:
        return source.take(random_ids(source, 1, random))
    if source.d == 1 and level != "fast":
        from truemeans.cpu.line import optimal_centers

        centers = optimal_centers(*source.distinct_values(), k, source.thread_count)
        return filled_to(np.array(centers)[:, None], k)
    if not suits_swaps(source, k):
        return anneal(source, k, effort.passes, random)
    candidates = []
    for _ in range(effort.tables):
        found = swapper_for(source, k, effort, random).centers(k, budget_for(source, k, effort))
        candidates += found if effort.tables > 1 else found[:1]
    if len(candidates) == 1:
        return filled_to(candidates[0], k)
    return min((_polished(source, filled_to(centers, k)) for centers in candidates), key=lambda pair: pair[0])[1]


def _polished(source: Source, centers: Array) -> tuple[float, Array]:
    dataset = source.dataset(len(centers), TRIAL_RULES.max_iter)
    centers = lloyd(dataset, centers, TRIAL_RULES).centers
    return dataset.summary().inertia, centers


def most_updates(source: Source, k: int, level: str) -> int:
    """How many of Lloyd's updates this effort allows after the search."""
    if level != "fast":
        return 2**62
    return min(10, 2**26 // (source.n * (8 + source.d * (4 + k) // 16)))
