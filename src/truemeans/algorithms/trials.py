"""Random swaps that need nothing but Lloyd's loop (Fränti, 2018).

They are far slower than `swapping`, but serve where it cannot: under size limits, and in NumPy.
"""

import math

import numpy as np

from truemeans.algorithms.lloyd import Rules, lloyd
from truemeans.algorithms.seeding import no_report, random_rows
from truemeans.protocols import Array, Dataset, Report, Sizes, Source

STRIDE = Rules(max_iter=3, relocate=True)
MOST_STRIDES = 20
# A trial is given up once this many strides like its last would still not make it pay.
STRIDES_OF_HOPE = 8
LEAST_GAIN = 1e-9
# Once so many trials in a row come back this close to the best, there is nothing else to find.
MOST_RETURNS, SAME_INERTIA = 5, 1e-4
TINY_SWEEPS = {"fast": 60, "balanced": 400}


def swap_search(
    source: Source,
    dataset: Dataset,
    starts: list[Array],
    sweeps: int,
    random: np.random.Generator,
    report: Report,
) -> tuple[Array, float]:
    """The best centres, and their inertia, once the dataset has made about `sweeps` sweeps."""
    best, least, waiting = starts[0], math.inf, list(starts)
    returns = 0
    while least and returns < MOST_RETURNS and (least == math.inf or len(dataset.history) < sweeps):
        if waiting:
            centers = waiting.pop(0)
        elif len(row := dataset.draw_costly(1, random)) and len(best) > 1:
            centers = best.copy()
            centers[random.integers(len(best))] = source.take(row)[0]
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


def tiny_search(
    source: Source, k: int, sizes: Sizes | None, effort: str, random: np.random.Generator
) -> Array:
    """A search that loads no kernel, unless sizes are limited."""
    sweeps = TINY_SWEEPS[effort]
    starts = [random_rows(source, k, random) for _ in range(3)]
    dataset = source.dataset(k, sweeps, sizes)
    return swap_search(source, dataset, starts, sweeps, random, no_report)[0]
