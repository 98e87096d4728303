"""The search under size limits: random swaps, each settled and then judged (Fränti, 2018).

A pass's cost grows with the rows times the centres, while a swap changes only its neighbourhood.
So many centres are searched in regions of about a hundred, which keeps the whole about linear.
"""

import itertools
import math
from typing import Protocol

import numpy as np

from truemeans.algorithms.lloyd import lloyd
from truemeans.algorithms.search.regions import LARGEST_REGION, ROUNDS, regions
from truemeans.algorithms.seeding import drawn_by, no_report, random_rows
from truemeans.backends.dataset import Dataset, Rules
from truemeans.backends.local import waiting
from truemeans.backends.local.rows import LocalRows
from truemeans.core.cores import usable_threads
from truemeans.core.types import Array, Report, SizeLimits, is_dense
from truemeans.cpu.blocks import label_counts
from truemeans.cpu.sizes.trials import PricedSettler

SETTLING, STRIDE = Rules(max_iter=9, relocate=True), Rules(max_iter=3, relocate=True)
MOST_STRIDES = 20
# A trial is given up once this many strides like its last would still not make it pay.
STRIDES_OF_HOPE = 8
# Once so many trials in a row come back this close to the best, there is nothing else to find.
MOST_RETURNS, SAME_VALUE = 5, 3e-4
PATIENCE = 0.5  # The trials without a gain that end the search, for each pair of centres.
# Prices take more passes to settle as the clusters get more, or smaller. They are used where a
# cluster has room for so many of the heaviest rows, and for as many as there are clusters.
FEWEST_ROWS_FOR_PRICES = 12


class Settler(Protocol):
    at_once: int  # The trials that it takes together.
    sweeps_made: int

    def values_of(self, starts: Array, bar: float) -> Array:
        """About the inertias that these lead to. Those with no hope of passing `bar` end early."""

    def keep(self, trial: int) -> tuple[Array, Array, Array]:
        """The centres, labels and prices of one of those."""


class FlowSettler:
    """By Lloyd's loop, with the limits met in every sweep."""

    at_once, sweeps_made = 1, 0

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset

    def values_of(self, starts: Array, bar: float) -> Array:
        self.ends = [self._settled(centers, bar) for centers in starts]
        self.sweeps_made = len(self.dataset.history)
        return np.array([inertia for inertia, _ in self.ends])

    def _settled(self, centers: Array, bar: float) -> tuple[float, Array]:
        inertia = math.inf
        for _ in range(MOST_STRIDES):
            centers, _, stopped_by = lloyd(self.dataset, centers, STRIDE)
            earlier, inertia = inertia, float(self.dataset.cluster_costs().sum())
            if stopped_by != "max_iter" or inertia - STRIDES_OF_HOPE * (earlier - inertia) > bar:
                break
        return inertia, centers

    def keep(self, trial: int) -> tuple[Array, Array, Array]:
        self.dataset.sweep(centers := self.ends[trial][1])
        prices = self.dataset.prices()
        assert prices is not None
        return centers, self.dataset.labels(), prices


def improved_within(
    rows: LocalRows,
    starts: list[Array],
    sizes: SizeLimits,
    sweeps: int,
    random: np.random.Generator,
    report: Report,
) -> tuple[Array, float]:
    """Better centres and about their inertia, for the work of so many sweeps."""
    if (k := len(starts[0])) <= LARGEST_REGION:
        starts = starts + [random_rows(rows, k, random) for _ in range(2 - len(starts))]
        return _swap_search(rows, sizes, starts, sweeps, random, report)
    dataset = rows.dataset(k, SETTLING.max_iter, sizes)
    centers = lloyd(dataset, starts[0], SETTLING).centers
    for done in range(ROUNDS):
        labels, centers = dataset.labels(), centers.copy()
        loads = label_counts(labels, k, rows.weights if sizes.by_weight else None)
        for region in regions(centers, np.arange(k), random):
            # The rows of these clusters meet the limits now, so they can among themselves.
            ids = np.flatnonzero(np.isin(labels, region))
            if len(ids) and (rows.weights is None or rows.weights[ids].any()):
                part, own = rows.subset(ids), sizes.among(region, loads)
                centers[region] = _swap_search(
                    part, own, [centers[region]], sweeps // ROUNDS, random, no_report
                )[0]
            report(done, ROUNDS, centers)
        dataset.sweep(centers)
    return centers, float(dataset.cluster_costs().sum())


def _swap_search(
    rows: LocalRows,
    sizes: SizeLimits,
    starts: list[Array],
    sweeps: int,
    random: np.random.Generator,
    report: Report,
) -> tuple[Array, float]:
    k, least, returns, waited = len(starts[0]), math.inf, 0, 0
    settler, trials = _settler_for(rows, k, sizes), np.array(starts)
    for done in itertools.count():
        values, waited = settler.values_of(trials, least), waited + len(trials)
        for value in values.tolist():
            returns = returns + 1 if abs(value - least) <= SAME_VALUE * value else 0
        if values[winner := int(values.argmin())] < least or not done:
            waited = 0 if values[winner] < least * (1 - SAME_VALUE) else waited
            least, (best, labels, prices) = values[winner], settler.keep(winner)
            weights = 1 if rows.weights is None else rows.weights
            squares = rows.own_squares(best, labels)
            odds = np.cumsum((squares + (prices - prices.min())[labels]) * weights)
            inertia, cheapest = (
                float((squares * weights).sum()),
                np.lexsort([random.random(k), prices]),
            )
        report(min(settler.sweeps_made, sweeps), sweeps, best)
        # Few centres allow few swaps that truly differ.
        is_exhausted = returns >= min(MOST_RETURNS, 1 + k // 3) or waited >= PATIENCE * k * k
        if not inertia or is_exhausted or settler.sweeps_made >= sweeps:
            break
        # Centres are in short supply where prices are high, so they mostly leap from low to high.
        trials = np.repeat(best[None], count := settler.at_once, axis=0)
        leaving = cheapest[(random.random(count) ** 2 * k).astype(int)]
        trials[np.arange(count), leaving] = rows.take(drawn_by(odds, count, random))
    return rows.projected(best), inertia


def _settler_for(rows: LocalRows, k: int, sizes: SizeLimits) -> Settler:
    heaviest = rows.weights.max() if sizes.by_weight and rows.weights is not None else 1
    if sizes.total / heaviest < k * max(k, FEWEST_ROWS_FOR_PRICES):
        return FlowSettler(rows.dataset(k, MOST_STRIDES * STRIDE.max_iter, sizes))
    assert is_dense(rows.X)
    waiting.expect_priced_trials(rows.X, k)
    return PricedSettler(rows.X, rows.weights, k, sizes, rows.resources.threads or usable_threads())
