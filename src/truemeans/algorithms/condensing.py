"""Stands a small weighted table in for many rows: the means of many tiny clusters.

A partition of that table costs what it would on the rows, less a constant. The tiny clusters are
seeded in two rounds. The second favours the rows that the first served worst, such as outliers.
"""

import numpy as np

from truemeans.algorithms.seeding import filled_to, random_ids
from truemeans.protocols import Array, Source

FIRST_SHARE = 1 / 4  # Of the seeds.


def condense(source: Source, size: int, random: np.random.Generator) -> tuple[Array, Array]:
    """Up to `size` points, and their positive weights."""
    if source.n <= size:
        points = source.take(np.arange(source.n))
        weights = np.ones(source.n) if source.weights is None else source.weights
    else:
        dataset = source.dataset(size, 2)
        seeds = source.take(random_ids(source, max(1, int(size * FIRST_SHARE)), random))
        dataset.sweep(filled_to(seeds, size))
        drawn = dataset.draw_costly(size - len(seeds), random).ids
        seeds = filled_to(np.concatenate([seeds, source.take(drawn)]), size)
        totals = dataset.sweep(seeds)
        points, weights = totals.means(seeds)[0], totals.weights()
    return points[weights > 0], weights[weights > 0]
