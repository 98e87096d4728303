"""Which search runs on which rows. That depends on their shape and on the effort alone."""

import math
from typing import NamedTuple

import numpy as np

from truemeans.algorithms.lloyd import lloyd
from truemeans.algorithms.search import effort as efforts
from truemeans.algorithms.search import small_tables
from truemeans.algorithms.search.annealing import anneal
from truemeans.algorithms.search.condensing import condense
from truemeans.algorithms.search.effort import UNLIMITED, Effort
from truemeans.algorithms.search.exchange import exchange
from truemeans.algorithms.search.refining import refined
from truemeans.algorithms.search.size_limited import improved_within
from truemeans.algorithms.search.splitting import TINY
from truemeans.algorithms.seeding import filled_to, random_rows
from truemeans.backends.base import ResidentRows, Rows
from truemeans.backends.dataset import Dataset, Rules
from truemeans.backends.sampling import all_weighted, count_weighted
from truemeans.core import paging
from truemeans.core.costs import Cost
from truemeans.core.types import Array, Report, SizeLimits
from truemeans.cpu.blocks import label_counts
from truemeans.cpu.engine import SwapBudget
from truemeans.cpu.search.chains import Problem, best_by_swaps
from truemeans.cpu.search.one_column import optimal_centers
from truemeans.cpu.search.single_moves import move_rows_singly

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
BYTES_TO_SOLVE_A_ROW = 100
# With fewer rows to a cluster, their own pull on its centre traps Lloyd. With more, Hartigan's
# method gains only a few parts in 10,000, which small jobs can still afford.
FEW_ROWS_TO_A_CLUSTER, MOST_ROWS_TO_A_CLUSTER, SMALL_JOB = 100, 1000, 2**26
LEAST_GAIN_OF_A_PASS = 1e-4
# After annealing's own single moves, more pay only if they are cheap, in products, or rows so few.
CHEAP_PASS, VERY_FEW_ROWS_TO_A_CLUSTER = 2**28, 40
# Where halving the clusters gains less, they are too diffuse for swaps to improve on annealing.
# Even in noise a split gains one row's cost, which does not count.
LEAST_GAIN_FOR_SWAPS = 0.03
FEWEST_ROWS_TO_BE_SEEN = 5  # Of a cluster, in a sample.
LEAST_LIMITED_SAMPLE = 4096
TIGHT = 1.25  # An upper limit within so many equal shares.
TRIAL_RULES = Rules(max_iter=60, relocate=True)

# Budgets must not depend on the machine, so these count work, in about processor cycles.
SWEEP = Cost(row=8, cell=1 / 4, product=1 / 16)
# Fixed costs, which are counted as if d, or k, were larger by so much.
OVERHEAD_IN_A_SWAP, OVERHEAD_IN_A_FIT, OVERHEAD_IN_TRIALS = 16, 8, 4
# The swaps' budget is its base times 1 + work / WORK_TO_DOUBLE_SWAPS. Later rows add no work.
WORK_TO_DOUBLE_SWAPS, MOST_ROWS_COUNTED = 1e6, 2**16


class Start(NamedTuple):
    centers: Array
    small_shift: float = 0.0  # Lloyd need not go on after a total squared shift below this.
    most_updates: int = UNLIMITED
    is_optimal: bool = False
    needs_swaps: bool = False
    moved_rows_singly: bool = False  # Whether Hartigan's method has had all the rows.
    labels: Array | None = None  # Roughly, for the rows that were searched.


class Search(NamedTuple):
    effort: Effort
    random: np.random.Generator
    report: Report

    def run(
        self, rows: Rows, k: int, sizes: SizeLimits | None, most_updates: int
    ) -> tuple[Dataset, Start]:
        """The dataset for Lloyd's loop, and its start."""
        sample = efforts.rows_to_search(rows, k, self.effort, self.random)
        sampled_share = sample.n / rows.n
        if sizes is not None:
            sample_sizes = sizes.scaled(sample.n, sample.weights)
            start = self._within_size_limits(sample, k, sample_sizes)
            start = self._converged_on(sample, start, sample_sizes) if sampled_share < 1 else start
        elif sampled_share < 1:
            start = self._from_sample(sample, k)
        else:
            start = self._without_size_limits(sample, k)
        del sample  # Its memory is needed.
        dataset, start = self._corrected_on(rows, start, sizes, most_updates)
        if sampled_share < 1 and len(dataset.history) > 1 and self.effort.refining_share:
            dataset.sweep(start.centers)
            expected_rows = dataset.mass() / dataset.mass().sum() * rows.n * sampled_share
            if (is_rare := expected_rows < FEWEST_ROWS_TO_BE_SEEN).any():
                start = start._replace(
                    centers=self._rearranged_around(rows, start.centers, is_rare)
                )
        return dataset, start

    def _from_sample(self, sample: ResidentRows, k: int) -> Start:
        """A far row in a sample stands for many that may not exist, so it must not take a centre.

        The exchanges on all the rows then give centres to the small groups that deserve them.
        """
        start = self._converged_on(sample, self._without_size_limits(sample, k), None)
        if not self.effort.refining_share:
            return start
        labels = _labels_by(sample, start.centers)
        common = np.flatnonzero(np.bincount(labels)[labels] >= FEWEST_ROWS_TO_BE_SEEN)
        is_weightless = sample.weights is not None and not sample.weights[common].any()
        if not k < len(common) < sample.n or is_weightless:
            return start
        sample = sample.subset(common)
        return self._converged_on(sample, self._without_size_limits(sample, k), None)

    def _rearranged_around(self, rows: Rows, centers: Array, is_rare: Array) -> Array:
        """Groups that the sample missed have taken centres, so arrange the others afresh."""
        k, count = len(centers), int(np.count_nonzero(~is_rare))
        sample = efforts.rows_to_search(rows, k, self.effort, self.random)
        common = np.flatnonzero(~is_rare[_labels_by(sample, centers)])
        if len(common) <= count or not count:
            return centers
        centers = centers.copy()
        centers[~is_rare] = self._from_sample(sample.subset(common), count).centers
        return centers

    def _without_size_limits(self, rows: ResidentRows, k: int) -> Start:
        effort, random, report = self
        if k == 1:
            return Start(random_rows(rows, 1, random), is_optimal=True)
        all_rows, rows, candidates = rows, _mostly_weighted(rows), []
        if rows.d == 1 and effort.solves_one_column:
            values, weights = _distinct_values(rows)
            candidates.append(filled_to(optimal_centers(values, weights, k)[:, None], k))
            is_exact = weights.max() <= WIDEST_WEIGHTS_TO_SOLVE * weights.min()
            if is_exact or not _suits_swaps(rows, k):
                return Start(candidates[0], is_optimal=is_exact)
        if not _suits_swaps(rows, k):
            centers = random_rows(rows, k, random)
            centers, row_cost, labels = anneal(rows, centers, effort.schedule, random, report)
            needs_swaps = effort.refining_share > 0 and _may_be_dense(rows)
            settled = effort.settled if labels is None else effort.settled_after_moves
            small_shift, has_moved = k * row_cost * settled**2, labels is not None
            labels = labels if rows is all_rows else None
            return Start(
                centers,
                small_shift,
                needs_swaps=needs_swaps,
                moved_rows_singly=has_moved,
                labels=labels,
            )
        size = max(effort.least_points, effort.points_per_center * k)
        for table in range(effort.tables):
            found = self._by_swaps(rows, k, size)
            candidates += found if effort.tables > 1 else found[:1]
            report(table + 1, effort.tables, candidates[0])
        if len(candidates) == 1:
            return Start(candidates[0], moved_rows_singly=rows.n <= 2 * size)
        return Start(min((_polished(rows, each) for each in candidates), key=lambda p: p[0])[1])

    def _within_size_limits(self, rows: ResidentRows, k: int, sizes: SizeLimits) -> Start:
        """Swaps on a sample."""
        (effort, random, report), starts = self, self._starts_within(rows, k, sizes)
        sample, sample_size = rows, max(LEAST_LIMITED_SAMPLE, effort.limited_rows * k)
        if rows.n > 2 * sample_size:
            ids = np.sort(random.choice(rows.n, sample_size, replace=False))
            if rows.weights is None or rows.weights[ids].any():
                sizes = sizes.scaled(sample_size, (sample := rows.subset(ids)).weights)
        centers, inertia = improved_within(
            sample.fetched(np.arange(sample.n)),
            starts,
            sizes,
            effort.limited_sweeps,
            random,
            report,
        )
        if sample is rows:
            return Start(centers)
        row_cost = inertia / (sample.n if sample.weights is None else sample.weights.sum())
        return Start(centers, k * row_cost * effort.settled**2)

    def _starts_within(self, rows: ResidentRows, k: int, sizes: SizeLimits) -> list[Array]:
        """The centres that would be best without the limits, if those leave much of them."""
        effort, random, _ = self
        is_tight = sizes.are_uniform and sizes.most[0] * k <= TIGHT * sizes.total
        if is_tight and rows.is_small() and k <= small_tables.MOST_CENTERS:
            return [random_rows(rows, k, random) for _ in range(effort.rounds.starts)]
        if (centers := small_tables.small_start(rows, k, effort.rounds, random)) is None:
            _, free = self._corrected_on(rows, self._without_size_limits(rows, k), None, 0)
            centers = free.centers
        centers = rows.projected(centers)
        if sizes.are_uniform:
            return [centers]
        # The larger clusters take the larger limits.
        ranks = np.argsort(np.argsort(sizes.least + sizes.most, kind="stable"))
        loads = label_counts(
            _labels_by(rows, centers), k, rows.weights if sizes.by_weight else None
        )
        return [centers[np.argsort(loads, kind="stable")[ranks]]]

    def _converged_on(self, sample: Rows, start: Start, sizes: SizeLimits | None) -> Start:
        """Run Lloyd on the sample, so that all rows need only a few passes."""
        dataset, start = self._corrected_on(sample, start, sizes, TRIAL_RULES.max_iter)
        rules = Rules(start.most_updates, relocate=True, small_shift=start.small_shift)
        centers = lloyd(dataset, start.centers, rules).centers
        row_costs = dataset.cluster_costs() / np.maximum(dataset.mass(), TINY)
        small_shift = len(centers) * float(np.median(row_costs)) * self.effort.settled**2
        return Start(centers, small_shift, self.effort.passes_after_sample)

    def _corrected_on(
        self, rows: Rows, start: Start, sizes: SizeLimits | None, most_updates: int
    ) -> tuple[Dataset, Start]:
        """Mend what the search missed in these rows, and fix how many updates Lloyd may make."""
        effort, k = self.effort, len(start.centers)
        affordable = int(effort.lloyd_work // SWEEP.of(rows.n, rows.d, k))
        most_updates = min(most_updates, start.most_updates, 1 if k == 1 else affordable)
        dataset, centers = rows.dataset(k, most_updates + 1, sizes), rows.projected(start.centers)
        dataset.expect(start.labels)
        if sizes is None and not start.is_optimal and k > 1:
            exchanged, near_gain = exchange(
                rows, dataset, centers, effort.exchanges, self.random, self.report
            )
            if start.needs_swaps and near_gain > LEAST_GAIN_FOR_SWAPS + k / rows.n:
                dataset.sweep(exchanged)
                budget = self._swap_budget(rows, k, effort.refining_share)
                exchanged = refined(rows, dataset, budget, self.random)
            is_done = start.moved_rows_singly and exchanged is centers
            if start.labels is not None:  # Annealing has made most of the moves that gain.
                is_done = rows.size * k > CHEAP_PASS and rows.n > VERY_FEW_ROWS_TO_A_CLUSTER * k
            passes = 0 if is_done else effort.single_move_passes
            centers = _moved_singly(rows, dataset, exchanged, passes)
        return dataset, start._replace(centers=centers, most_updates=most_updates, labels=None)

    def _swap_budget(self, rows: Rows, k: int, share: float = 1) -> SwapBudget:
        swaps = self.effort.swaps
        work = min(rows.n, MOST_ROWS_COUNTED) * (rows.d + OVERHEAD_IN_A_FIT) * math.sqrt(k)
        return swaps._replace(
            work=share * swaps.work * (1 + work / WORK_TO_DOUBLE_SWAPS),
            trials=min(swaps.trials * (k + OVERHEAD_IN_TRIALS), self.effort.trials_per_pair * k**2),
        )

    def _by_swaps(self, rows: ResidentRows, k: int, size: int) -> list[Array]:
        """Each chain's centres, from swaps on a table of about `size` points, the best first."""
        effort, random, budget = self.effort, self.random, self._swap_budget(rows, k)
        most_rows = min(effort.most_rows, effort.most_cells // rows.d)
        rows = rows.sample(max(most_rows, FEWEST_ROWS_FOR_A_POINT * size), random)
        points, weights = condense(rows, size if rows.n > 2 * size else rows.n, random)
        threads = rows.resources.threads or 1
        if (
            k <= min(small_tables.MOST_CENTERS, len(points) - 1)
            and points.size <= MOST_CELLS_MADE_DENSE
        ):
            rounds = effort.rounds._replace(
                work=effort.rounds.work * budget.work / effort.swaps.work
            )
            if (
                best := small_tables.best_of_rounds(points, weights, k, rounds, random, threads)
            ) is not None:
                return [best]
        seeds = random.integers(2**63, size=budget.chains)
        [found] = best_by_swaps([Problem(points, weights, k, budget, seeds)], threads)
        return [filled_to(centers, k) for centers in found]


def _labels_by(sample: ResidentRows, centers: Array) -> Array:
    dataset = sample.dataset(len(centers), 1)
    dataset.sweep(centers)
    return dataset.labels()


def _moved_singly(rows: Rows, dataset: Dataset, centers: Array, passes: int) -> Array:
    """Hartigan's method, where clusters have few enough rows for it to matter."""
    k = len(centers)
    most_rows = MOST_ROWS_TO_A_CLUSTER if rows.size * k < SMALL_JOB else FEW_ROWS_TO_A_CLUSTER
    if not passes or rows.n >= k * most_rows:
        return centers
    dataset.sweep(centers)
    means, mass, labels = dataset.means(), dataset.mass(), dataset.labels().copy()
    inertia, local = dataset.cluster_costs().sum(), rows.fetched(np.arange(rows.n))
    weights = np.ones(rows.n) if local.weights is None else local.weights
    for _ in range(passes if inertia else 0):
        gain = move_rows_singly(local.X, weights, labels, means, mass, local.thread_count)
        if gain <= LEAST_GAIN_OF_A_PASS * inertia:
            break
    return rows.projected(means)


def _mostly_weighted(rows: ResidentRows) -> ResidentRows:
    """Batches and samples count rows, so rows without weight must not be the majority."""
    if rows.weights is None or 2 * count_weighted(rows.weights) > rows.n:
        return rows
    return rows.subset(all_weighted(rows.weights))


def _distinct_values(rows: ResidentRows) -> tuple[Array, Array]:
    """Of the only column: the ascending values that have weight, and that weight."""
    if paging.is_mapped(rows.X):
        advice = 'give more, or pass effort="fast"'
        paging.check_budget(BYTES_TO_SOLVE_A_ROW * rows.n, "the optimum for one column", advice)
    column = rows.take(slice(None))[:, 0]
    if rows.weights is None:
        values, counts = np.unique(column, return_counts=True)
        return values, counts.astype(np.float64)
    values, places = np.unique(column, return_inverse=True)
    weights = np.bincount(places, rows.weights)
    return values[weights > 0], weights[weights > 0]


def _may_be_dense(rows: Rows) -> bool:
    return rows.d <= WIDEST_MADE_DENSE or rows.n * rows.d <= max(rows.size, MOST_CELLS_MADE_DENSE)


def _suits_swaps(rows: Rows, k: int) -> bool:
    n, d = rows.n, rows.d
    if not _may_be_dense(rows):
        return False
    work = n * (d + OVERHEAD_IN_A_SWAP) * (k + OVERHEAD_IN_A_SWAP)
    is_small = n <= MOST_ROWS_UNCONDENSED and work <= MOST_WORK_UNCONDENSED
    return k <= (MOST_CENTERS_FOR_SWAPS if is_small or d <= WIDEST_FOR_MANY_SWAPS else FEW_CENTERS)


def _polished(rows: Rows, centers: Array) -> tuple[float, Array]:
    dataset = rows.dataset(len(centers), TRIAL_RULES.max_iter)
    centers = lloyd(dataset, rows.projected(centers), TRIAL_RULES).centers
    return dataset.summary().inertia, centers
