"""Swaps from the clusters that annealing found.

An exchange prices a merge before the neighbours have adjusted, so it keeps too many centres along
curves and in other flat shapes. A swap is priced afterwards. It runs on small parts of the present
clusters, so it starts from what they have reached.
"""

import itertools

import numpy as np

from truemeans.algorithms.search.regions import LARGEST_REGION, ROUNDS, regions
from truemeans.algorithms.search.splitting import highest_in_each
from truemeans.backends.base import Rows
from truemeans.backends.dataset import Dataset
from truemeans.backends.local.rows import LocalRows
from truemeans.core import paging
from truemeans.core.costs import Cost
from truemeans.core.types import Array
from truemeans.cpu.blocks import copy_rows, label_counts
from truemeans.cpu.engine import SwapBudget
from truemeans.cpu.search.chains import Problem, best_by_swaps

PARTS_OF_A_CLUSTER = 16
# Parts take 64 bytes a row to make, on this machine. So of many rows, each cluster gives only some.
ROWS_OF_A_CLUSTER, FEWEST_ROWS_KEPT = 256, 2**16
WORK_TO_START = Cost(product=1)  # For a region, in the units of the budget.


def refined(
    all_rows: Rows, dataset: Dataset, budget: SwapBudget, random: np.random.Generator
) -> Array:
    """From the dataset's last sweep. The regions share the budget by their clusters."""
    k = len(dataset.centers)
    start_up = WORK_TO_START.of(
        min(all_rows.n, PARTS_OF_A_CLUSTER * k), all_rows.d, min(k, LARGEST_REGION)
    )
    if not (rounds := min(1 if k <= LARGEST_REGION else ROUNDS, int(budget.work / start_up))):
        return dataset.centers
    centers, labels = dataset.means(), dataset.labels()
    ids, multiples = _thinned(labels, k, random)
    rows, labels = all_rows.fetched(ids), copy_rows(labels, ids)
    weights = multiples[labels] * (1 if rows.weights is None else rows.weights)
    if not weights.any():
        return dataset.centers
    points, weights, labels = _parts(rows, weights, labels, centers, random)

    def problem_of(region: Array) -> tuple[Array, Problem]:
        region.sort()
        ids = np.flatnonzero(np.isin(labels, region))
        share, seeds = len(region) / k / rounds, random.integers(2**63, size=budget.chains)
        own = budget._replace(work=share * budget.work, trials=int(share * budget.trials) + 1)
        start = np.searchsorted(region, labels[ids])
        return region, Problem(points[ids], weights[ids], len(region), own, seeds, start)

    for done in range(rounds):
        if done:
            labels = LocalRows(points, None, rows.resources).nearest(centers).labels
        # No two regions share a centre, so as many as there are threads go side by side.
        coming = map(problem_of, regions(centers, np.unique(labels), random))
        for some in itertools.batched(coming, rows.thread_count):
            found = best_by_swaps([problem for _, problem in some], rows.thread_count)
            for (region, _), chains in zip(some, found, strict=True):
                centers[region] = chains[0]
    return rows.projected(centers)


def _thinned(labels: Array, k: int, random: np.random.Generator) -> tuple[Array, Array]:
    """The rows to keep, and for each cluster how many rows one of them stands for."""
    most = max(ROWS_OF_A_CLUSTER, FEWEST_ROWS_KEPT // k)
    if len(labels) <= 2 * most * k:
        return np.arange(len(labels)), np.ones(k)
    multiples = np.maximum(1, label_counts(labels, k) / most)
    kept = [
        block.start + np.flatnonzero(random.random(len(own := labels[block])) * multiples[own] < 1)
        for block in paging.blocks(len(labels), labels)
    ]
    return np.concatenate(kept), multiples


def _parts(
    rows: LocalRows, weights: Array, labels: Array, centers: Array, random: np.random.Generator
) -> tuple[Array, Array, Array]:
    """The parts' means, weights and clusters. They come from k-means++ within each cluster."""
    k = len(centers)
    if rows.n <= PARTS_OF_A_CLUSTER * k:
        return rows.take(ids := np.flatnonzero(weights)), weights[ids], labels[ids]
    squares, parts = rows.own_squares(centers, labels), np.zeros(rows.n, np.int32)
    odds = weights / random.standard_exponential(rows.n)
    for part in range(1, PARTS_OF_A_CLUSTER):
        seeds = rows.take(highest_in_each(odds * squares, labels, k))
        to_seeds = rows.own_squares(seeds, labels)
        np.putmask(parts, to_seeds < squares, part)
        np.minimum(squares, to_seeds, out=squares)
    points, mass = rows.means_of(
        labels * PARTS_OF_A_CLUSTER + parts, weights, k * PARTS_OF_A_CLUSTER
    )
    kept = np.flatnonzero(mass)
    return points[kept], mass[kept], kept // PARTS_OF_A_CLUSTER
