"""Good centres from nothing but k. What runs depends on the shape and the effort alone."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from truemeans.algorithms.annealing import anneal
from truemeans.algorithms.condensing import condense
from truemeans.algorithms.effort import UNLIMITED, Effort
from truemeans.algorithms.lloyd import Rules, lloyd
from truemeans.algorithms.rescuing import rescue
from truemeans.algorithms.seeding import filled_to, no_report, random_rows
from truemeans.algorithms.swapping import Budget, Swapper
from truemeans.algorithms.trials import swap_search
from truemeans.cpu.line import optimal_centers
from truemeans.protocols import Array, Dataset, Population, Report, Sizes, Source

# Swaps cost time in proportion to the centres' cells, and condensing loses much in many columns.
WIDEST_TO_CONDENSE = 48
MOST_CELLS_IN_CENTERS = 2048
MOST_WORK_UNCONDENSED = 2**25
MOST_CELLS_MADE_DENSE = 2**17
# Beyond this ratio, float64 sums lose the light rows, and the optimum is checked against swaps.
WIDEST_WEIGHTS_TO_SOLVE = 1e9
LEAST_LIMITED_SAMPLE = 4096
TRIAL_RULES = Rules(max_iter=60, relocate=True)


class Start(NamedTuple):
    centers: Array
    small_shift: float = 0.0  # Lloyd need not go on after a total squared shift below this.
    saw_only_samples: bool = False  # Then it may have missed rare, far rows.
    most_updates: int = UNLIMITED


def search(
    source: Source, k: int, effort: Effort, random: np.random.Generator, report: Report
) -> Start:
    if k == 1:
        return Start(random_rows(source, 1, random))
    source, candidates = _mostly_weighted(source), []
    if _is_solvable(source, effort):
        values, weights = source.distinct_values()
        centers = optimal_centers(values, weights, k)
        candidates.append(filled_to(centers[:, None], k))
        if weights.max() <= WIDEST_WEIGHTS_TO_SOLVE * weights.min() or not _suits_swaps(source, k):
            return Start(candidates[0])
    if not _suits_swaps(source, k):
        return _annealed(source, random_rows(source, k, random), effort, random, report)
    for table in range(effort.tables):
        found = _swapper_for(source, k, effort, random).centers(k, _budget_for(source, k, effort))
        candidates += [
            filled_to(centers, k) for centers in (found if effort.tables > 1 else found[:1])
        ]
        report(table + 1, effort.tables, candidates[0])
    if len(candidates) == 1:
        return Start(candidates[0])
    return Start(min((_polished(source, centers) for centers in candidates), key=lambda p: p[0])[1])


def search_within(
    source: Source,
    k: int,
    sizes: Sizes,
    effort: Effort,
    random: np.random.Generator,
    report: Report,
) -> Start:
    """Under size limits: swaps on a sample, from the unlimited centres and from random rows."""
    starts = [source.admissible(search(source, k, effort, random, report).centers)]
    sample, sample_size = source, max(LEAST_LIMITED_SAMPLE, effort.limited_rows * k)
    if source.n > 2 * sample_size:
        ids = np.sort(random.choice(source.n, sample_size, replace=False))
        if source.weights is None or source.weights[ids].any():
            sample, sizes = source.subset(ids), sizes.scaled(sample_size, source.n)
    starts.append(random_rows(sample, k, random))
    dataset = sample.dataset(k, effort.limited_sweeps, sizes)
    centers, inertia = swap_search(sample, dataset, starts, effort.limited_sweeps, random, report)
    row_cost = inertia / dataset.totals.weights().sum()
    return Start(centers, (sample is not source) * k * row_cost * effort.settled**2)


def finished_on(
    sample: Source, start: Start, effort: Effort, sizes: Sizes | None, random: np.random.Generator
) -> Start:
    """Run Lloyd on the sample, so that all rows need only a few passes."""
    dataset, centers, most = prepare_lloyd(
        sample, start, effort, TRIAL_RULES.max_iter, random, sizes
    )
    centers = lloyd(
        dataset, centers, Rules(most, relocate=True, small_shift=start.small_shift)
    ).centers
    row_costs = dataset.cluster_costs() / np.maximum(dataset.totals.weights(), 1e-300)
    small_shift = len(centers) * float(np.median(row_costs)) * effort.settled**2
    return Start(
        centers, small_shift, saw_only_samples=True, most_updates=effort.passes_after_sample
    )


def search_each(
    source: Source, ks: list[int], effort: Effort, random: np.random.Generator
) -> Iterator[Start]:
    """For ascending ks. Each starts from the last one's centres, and so needs less work."""
    source = _mostly_weighted(source)
    swappable = [
        k for k in ks if k > 1 and _suits_swaps(source, k) and not _is_solvable(source, effort)
    ]
    swapper = _swapper_for(source, swappable[-1], effort, random) if swappable else None
    passes, least_steps = effort.schedule[:2]
    halved = effort.schedule._replace(passes=passes / 2, least_steps=least_steps // 2)
    lighter = effort._replace(schedule=halved)
    last = np.empty((0, source.d))
    for k in ks:
        if swapper is not None and k in swappable:
            budget = _budget_for(source, k, effort)
            share = max(1 / 8, 1 - len(last) / k)
            budget = budget._replace(
                work=budget.work * share, trials=math.ceil(budget.trials * share)
            )
            start = Start(filled_to(swapper.centers(k, budget)[0], k))
        elif len(last) < k / 2 or _is_solvable(source, effort):
            start = search(source, k, effort, random, no_report)
        else:
            more = np.concatenate([last, random_rows(source, k - len(last), random)])
            start = _annealed(source, more, lighter, random, no_report)
        last = start.centers
        yield start


def prepare_lloyd(
    source: Population,
    start: Start,
    effort: Effort,
    most_updates: int,
    random: np.random.Generator,
    sizes: Sizes | None = None,
) -> tuple[Dataset, Array, int]:
    """The dataset for Lloyd, its starting centres, and how many updates this effort allows it."""
    k = len(start.centers)
    affordable = effort.lloyd_work // (source.n * (8 + source.d * (4 + k) // 16))
    most_updates = min(most_updates, start.most_updates, max(k == 1, affordable))
    dataset, centers = source.dataset(k, most_updates + 1, sizes), source.admissible(start.centers)
    if start.saw_only_samples and sizes is None and effort.rescues_far_rows:
        centers = rescue(source, dataset, centers, random)
    return dataset, centers, most_updates


def _mostly_weighted(source: Source) -> Source:
    """Work is shared out by rows, so rows without weight must not be the majority."""
    if source.weights is None or 2 * np.count_nonzero(source.weights) > source.n:
        return source
    return source.subset(np.flatnonzero(source.weights))


def _is_solvable(source: Source, effort: Effort) -> bool:
    return source.d == 1 and effort.solves_one_column


def _annealed(
    source: Source, centers: Array, effort: Effort, random: np.random.Generator, report: Report
) -> Start:
    centers, row_cost = anneal(source, centers, effort.schedule, random, report)
    return Start(centers, len(centers) * row_cost * effort.settled**2, saw_only_samples=True)


def _suits_swaps(source: Source, k: int) -> bool:
    is_small = source.n * (source.d + 16) * (k + 16) <= MOST_WORK_UNCONDENSED and source.n <= 4096
    if is_small and source.n * source.d <= max(source.stored_cells, MOST_CELLS_MADE_DENSE):
        return True
    return source.d <= WIDEST_TO_CONDENSE and k * (source.d + 2) <= MOST_CELLS_IN_CENTERS


def _swapper_for(source: Source, k: int, effort: Effort, random: np.random.Generator) -> Swapper:
    size = max(effort.least_points, effort.points_per_center * k)
    if source.n > (most_rows := max(effort.most_rows, 16 * size)):
        source = source.sample(most_rows, random)
    points, weights = condense(source, size if source.n > 2 * size else source.n, random)
    return Swapper(
        points, weights, k, random.integers(2**63, size=effort.swaps.chains), source.thread_count
    )


def _budget_for(source: Source, k: int, effort: Effort) -> Budget:
    growth = 1 + min(source.n, 50_000) * (source.d + 8) * math.sqrt(k) / 1e6
    swaps = effort.swaps
    trials = min(swaps.trials * (k + 4), effort.trials_per_pair * k**2)
    return swaps._replace(work=swaps.work * growth, trials=trials)


def _polished(source: Source, centers: Array) -> tuple[float, Array]:
    dataset = source.dataset(len(centers), TRIAL_RULES.max_iter)
    centers = lloyd(dataset, source.admissible(centers), TRIAL_RULES).centers
    return dataset.summary().inertia, centers
