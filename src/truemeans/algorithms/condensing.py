"""Stands a small weighted table in for many rows: the means of many tiny clusters.

A partition of that table costs what it would on the rows, less a constant. The tiny clusters are
seeded in rounds, each favouring the rows that the last served worst, so outliers get their own.
"""

import numpy as np

from truemeans.algorithms.seeding import filled_to, random_ids
from truemeans.protocols import Array, Source

SHARES = (1 / 8, 3 / 8, 1)  # Of the seeds, after each round.


def condense(source: Source, size: int, random: np.random.Generator) -> tuple[Array, Array]:
    """Up to `size` points, and their positive weights."""
    if source.n <= size:
        points = source.take(np.arange(source.n))
        weights = np.ones(source.n) if source.weights is None else source.weights
    else:
        dataset = source.dataset(size, len(SHARES))
        seeds = source.take(random_ids(source, max(1, int(size * SHARES[0])), random))
        for share in SHARES[1:]:
            dataset.sweep(filled_to(seeds, size))
            drawn = dataset.draw_costly(int(size * share) - len(seeds), random)
            seeds = np.concatenate([seeds, source.take(drawn)])
        seeds = filled_to(seeds, size)
        totals = dataset.sweep(seeds)
        points, weights = totals.means(seeds)[0], totals.weights()
    return points[weights > 0], weights[weights > 0]
