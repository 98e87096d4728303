"""The search under size limits: random swaps, each settled by Lloyd's loop (Fränti, 2018).

A sweep's cost grows with the rows times the centres, while a swap changes only its neighbourhood.
So many centres are searched in regions of about a hundred, which keeps the whole about linear.
"""

import math

import numpy as np

from truemeans.algorithms.lloyd import lloyd
from truemeans.algorithms.search.regions import LARGEST_REGION, ROUNDS, regions
from truemeans.algorithms.seeding import no_report, random_rows
from truemeans.backends.base import ResidentRows
from truemeans.backends.dataset import Dataset, Rules
from truemeans.core.types import Array, Report, SizeLimits
from truemeans.cpu.blocks import label_counts

STRIDE = Rules(max_iter=3, relocate=True)
MOST_STRIDES = 20
# A trial is given up once this many strides like its last would still not make it pay.
STRIDES_OF_HOPE = 8
LEAST_GAIN = 1e-9
# Once so many trials in a row come back this close to the best, there is nothing else to find.
MOST_RETURNS, SAME_INERTIA = 5, 1e-4


def improved_within(
    rows: ResidentRows,
    centers: Array,
    sizes: SizeLimits,
    sweeps: int,
    random: np.random.Generator,
    report: Report,
) -> tuple[Array, float]:
    """Better centres and their inertia, for about as much work on each row as `sweeps` sweeps."""
    k = len(centers)
    dataset = rows.dataset(k, sweeps, sizes)
    if k <= LARGEST_REGION:
        starts = [centers, random_rows(rows, k, random)]
        return _swap_search(rows, dataset, starts, sweeps, random, report)
    centers, _ = _swap_search(rows, dataset, [centers], 0, random, report)
    for done in range(ROUNDS):
        dataset.sweep(centers)
        labels, centers = dataset.labels(), centers.copy()
        loads = label_counts(labels, k, rows.weights if sizes.by_weight else None)
        for region in regions(centers, np.arange(k), random):
            # The rows of these clusters meet the limits now, so they can among themselves.
            ids = np.flatnonzero(np.isin(labels, region))
            if len(ids) and (rows.weights is None or rows.weights[ids].any()):
                part = rows.subset(ids)
                own = part.dataset(len(region), sweeps, sizes.among(region, loads))
                centers[region] = _swap_search(
                    part, own, [centers[region]], sweeps // ROUNDS, random, no_report
                )[0]
            report(done, ROUNDS, centers)
    return _swap_search(rows, dataset, [centers], 0, random, no_report)


def _swap_search(
    rows: ResidentRows,
    dataset: Dataset,
    starts: list[Array],
    sweeps: int,
    random: np.random.Generator,
    report: Report,
) -> tuple[Array, float]:
    """The best centres, and their inertia, from the starts and about `sweeps` sweeps in all."""
    best, least, waiting = starts[0], math.inf, list(starts)
    returns, most_returns = 0, min(MOST_RETURNS, 1 + len(best) // 3)  # Few centres allow few swaps.
    while least and returns < most_returns and (waiting or len(dataset.history) < sweeps):
        if waiting:
            centers = waiting.pop(0)
        elif len(row := dataset.draw_costly(1, random).ids) and len(best) > 1:
            centers = best.copy()
            centers[random.integers(len(best))] = rows.take(row)[0]
        else:
            break
        inertia = math.inf
        for _ in range(MOST_STRIDES):
            centers, _, stopped_by = lloyd(dataset, centers, STRIDE)
            earlier, inertia = inertia, float(dataset.cluster_costs().sum())
            if stopped_by != "max_iter" or inertia - STRIDES_OF_HOPE * (earlier - inertia) > least:
                break
        returns = returns + 1 if abs(inertia - least) <= SAME_INERTIA * inertia else 0
        if inertia < least * (1 - LEAST_GAIN):
            best, least = centers, inertia
        report(min(len(dataset.history), sweeps), sweeps, best)
    return best, least
