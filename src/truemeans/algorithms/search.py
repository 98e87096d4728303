"""Good centres from nothing but k. What runs depends on the shape and the effort alone."""

import math
from typing import NamedTuple

import numpy as np

from truemeans.algorithms.annealing import anneal
from truemeans.algorithms.condensing import condense
from truemeans.algorithms.effort import UNLIMITED, Effort
from truemeans.algorithms.exchange import exchange
from truemeans.algorithms.lloyd import Rules, lloyd
from truemeans.algorithms.seeding import filled_to, random_rows
from truemeans.algorithms.swapping import Budget, best_by_swaps
from truemeans.algorithms.trials import improved_within
from truemeans.cpu.line import optimal_centers
from truemeans.protocols import Array, Dataset, Population, Report, Sizes, Source

# Swaps find the best arrangement of few centres. With more, annealing does better in the same time,
# unless the rows are narrow or few.
FEW_CENTERS, MOST_CENTERS_FOR_SWAPS = 32, 128
WIDEST_FOR_MANY_SWAPS = 20
MOST_ROWS_UNCONDENSED, MOST_WORK_UNCONDENSED = 4096, 2**24
# Swaps work on dense rows, so wide and sparse ones are left to annealing.
WIDEST_MADE_DENSE, MOST_CELLS_MADE_DENSE = 48, 2**17
FEWEST_ROWS_FOR_A_POINT = 16  # In the sample that is condensed.
# Beyond this ratio, float64 sums lose the light rows, and the optimum is checked against swaps.
WIDEST_WEIGHTS_TO_SOLVE = 1e9
# With fewer rows to a cluster, their own pull on its centre traps Lloyd. With more, Hartigan's
# method gains only a few parts in 10,000, which small jobs can still afford.
FEW_ROWS_TO_A_CLUSTER, MOST_ROWS_TO_A_CLUSTER, SMALL_JOB = 100, 1000, 2**26
LEAST_GAIN_OF_A_PASS = 1e-4
LEAST_LIMITED_SAMPLE = 4096
TRIAL_RULES = Rules(max_iter=60, relocate=True)


class Start(NamedTuple):
    centers: Array
    small_shift: float = 0.0  # Lloyd need not go on after a total squared shift below this.
    most_updates: int = UNLIMITED
    is_optimal: bool = False
    moved_rows_singly: bool = False  # Whether Hartigan's method has had all the rows.


def search(
    source: Source, k: int, effort: Effort, random: np.random.Generator, report: Report
) -> Start:
    if k == 1:
        return Start(random_rows(source, 1, random), is_optimal=True)
    source, candidates = _mostly_weighted(source), []
    if source.d == 1 and effort.solves_one_column:
        values, weights = source.distinct_values()
        candidates.append(filled_to(optimal_centers(values, weights, k)[:, None], k))
        is_exact = weights.max() <= WIDEST_WEIGHTS_TO_SOLVE * weights.min()
        if is_exact or not _suits_swaps(source, k):
            return Start(candidates[0], is_optimal=is_exact)
    if not _suits_swaps(source, k):
        centers = random_rows(source, k, random)
        centers, row_cost = anneal(source, centers, effort.schedule, random, report)
        return Start(centers, k * row_cost * effort.settled**2)
    size = max(effort.least_points, effort.points_per_center * k)
    for table in range(effort.tables):
        found = _by_swaps(source, k, size, effort, random)
        candidates += found if effort.tables > 1 else found[:1]
        report(table + 1, effort.tables, candidates[0])
    if len(candidates) == 1:
        return Start(candidates[0], moved_rows_singly=source.n <= 2 * size)
    return Start(min((_polished(source, centers) for centers in candidates), key=lambda p: p[0])[1])


def search_within(
    source: Source,
    k: int,
    sizes: Sizes,
    effort: Effort,
    random: np.random.Generator,
    report: Report,
) -> Start:
    """Under size limits: swaps on a sample, from the centres that would be best without them."""
    unlimited = search(source, k, effort, random, report)
    centers = prepare_lloyd(source, unlimited, effort, 0, random, report)[1]
    sample, sample_size = source, max(LEAST_LIMITED_SAMPLE, effort.limited_rows * k)
    if source.n > 2 * sample_size:
        ids = np.sort(random.choice(source.n, sample_size, replace=False))
        if source.weights is None or source.weights[ids].any():
            sample, sizes = source.subset(ids), sizes.scaled(sample_size, source.n)
    centers, inertia = improved_within(
        sample, centers, sizes, effort.limited_sweeps, random, report
    )
    row_cost = inertia / (sample.n if sample.weights is None else sample.weights.sum())
    return Start(centers, (sample is not source) * k * row_cost * effort.settled**2)


def finished_on(
    sample: Source,
    start: Start,
    effort: Effort,
    sizes: Sizes | None,
    random: np.random.Generator,
    report: Report,
) -> Start:
    """Run Lloyd on the sample, so that all rows need only a few passes."""
    dataset, centers, most = prepare_lloyd(
        sample, start, effort, TRIAL_RULES.max_iter, random, report, sizes
    )
    centers = lloyd(
        dataset, centers, Rules(most, relocate=True, small_shift=start.small_shift)
    ).centers
    row_costs = dataset.cluster_costs() / np.maximum(dataset.totals.weights(), 1e-300)
    small_shift = len(centers) * float(np.median(row_costs)) * effort.settled**2
    return Start(centers, small_shift, effort.passes_after_sample)


def prepare_lloyd(
    source: Population,
    start: Start,
    effort: Effort,
    most_updates: int,
    random: np.random.Generator,
    report: Report,
    sizes: Sizes | None = None,
) -> tuple[Dataset, Array, int]:
    """Mend what the search missed in these rows.

    Gives the dataset for Lloyd, its starting centres, and how many updates this effort allows it.
    """
    k = len(start.centers)
    affordable = effort.lloyd_work // (source.n * (8 + source.d * (4 + k) // 16))
    most_updates = min(most_updates, start.most_updates, max(k == 1, affordable))
    dataset, centers = source.dataset(k, most_updates + 1, sizes), source.admissible(start.centers)
    if sizes is not None or start.is_optimal or k == 1:
        return dataset, centers, most_updates
    exchanged = exchange(source, dataset, centers, effort.scrutiny, random, report)
    if exchanged is not centers or not start.moved_rows_singly:
        centers = _moved_singly(source, dataset, exchanged, effort.single_move_passes)
    return dataset, centers, most_updates


def _moved_singly(source: Population, dataset: Dataset, centers: Array, passes: int) -> Array:
    """Hartigan's method, where clusters have few enough rows for it to matter."""
    k = len(centers)
    is_small = source.stored_cells * k < SMALL_JOB
    if not passes or source.n >= k * (
        MOST_ROWS_TO_A_CLUSTER if is_small else FEW_ROWS_TO_A_CLUSTER
    ):
        return centers
    rows = source.fetched(np.arange(source.n))
    dataset = dataset if rows is source else rows.dataset(k, 1)
    dataset.sweep(centers)
    means, mass = dataset.totals.means(centers)[0], dataset.totals.weights()
    labels, inertia = dataset.labels().copy(), dataset.cluster_costs().sum()
    for _ in range(passes if inertia else 0):
        if rows.move_rows_singly(labels, means, mass) <= LEAST_GAIN_OF_A_PASS * inertia:
            break
    return source.admissible(means)


def _mostly_weighted(source: Source) -> Source:
    """Work is shared out by rows, so rows without weight must not be the majority."""
    if source.weights is None or 2 * np.count_nonzero(source.weights) > source.n:
        return source
    return source.subset(np.flatnonzero(source.weights))


def _suits_swaps(source: Source, k: int) -> bool:
    n, d = source.n, source.d
    if d > WIDEST_MADE_DENSE and n * d > max(source.stored_cells, MOST_CELLS_MADE_DENSE):
        return False
    is_small = n <= MOST_ROWS_UNCONDENSED and n * (d + 16) * (k + 16) <= MOST_WORK_UNCONDENSED
    is_narrow = d <= WIDEST_FOR_MANY_SWAPS
    return k <= (MOST_CENTERS_FOR_SWAPS if is_small or is_narrow else FEW_CENTERS)


def _by_swaps(
    source: Source, k: int, size: int, effort: Effort, random: np.random.Generator
) -> list[Array]:
    """The centres from each chain of swaps on a table of about `size` points, the best first."""
    budget = _budget_for(source, k, effort)
    most_rows = min(effort.most_rows, effort.most_cells // source.d)
    source = source.sample(max(most_rows, FEWEST_ROWS_FOR_A_POINT * size), random)
    points, weights = condense(source, size if source.n > 2 * size else source.n, random)
    seeds = random.integers(2**63, size=budget.chains)
    found = best_by_swaps(points, weights, k, budget, seeds, source.thread_count)
    return [filled_to(centers, k) for centers in found]


def _budget_for(source: Source, k: int, effort: Effort) -> Budget:
    growth = 1 + min(source.n, 2**16) * (source.d + 8) * math.sqrt(k) / 1e6
    swaps = effort.swaps
    trials = min(swaps.trials * (k + 4), effort.trials_per_pair * k**2)
    return swaps._replace(work=swaps.work * growth, trials=trials)


def _polished(source: Source, centers: Array) -> tuple[float, Array]:
    dataset = source.dataset(len(centers), TRIAL_RULES.max_iter)
    centers = lloyd(dataset, source.admissible(centers), TRIAL_RULES).centers
    return dataset.summary().inertia, centers
