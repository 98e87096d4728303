"""Gives centres to rare, far rows, which mini-batches meet too seldom to keep a centre on."""

import numpy as np

from truemeans.algorithms.annealing import uses_of_a_half
from truemeans.protocols import Array, Dataset, Population

MOST_ROUNDS = 30
HALVES_TRIED = 5


def rescue(
    source: Population, dataset: Dataset, centers: Array, random: np.random.Generator
) -> Array:
    """Move centres onto rows whose own cost exceeds that of doing without those centres."""
    for _ in range(MOST_ROUNDS):
        totals = dataset.sweep(centers)
        ids = dataset.draw_costly(len(centers) // 2, random)
        if not len(ids):
            break
        rows, weights = source.weighted_rows(ids)
        gains = source.nearest_distances(rows, centers) * weights
        costliest, mass = np.argsort(-gains, kind="stable"), totals.weights()
        for _ in range(HALVES_TRIED):
            free, uses = uses_of_a_half(source, centers, mass, random)
            if count := np.count_nonzero(gains[costliest] > uses[: len(ids)]):
                centers = totals.means(centers)[0]
                centers[free[:count]] = rows[costliest[:count]]
                break
        else:
            break
    return centers
