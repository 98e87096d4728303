"""Stands a small weighted table in for many rows: the means of many tiny clusters.

A partition of that table costs what it would on the rows, less a constant. The tiny clusters are
seeded in two rounds. The second favours the rows that the first served worst, such as outliers.
"""

import numpy as np

from truemeans.algorithms.seeding import filled_to, random_ids
from truemeans.backends.base import ResidentRows
from truemeans.core.types import Array

FIRST_SHARE = 1 / 4  # Of the seeds.


def condense(rows: ResidentRows, size: int, random: np.random.Generator) -> tuple[Array, Array]:
    """Up to `size` points, and their positive weights."""
    if rows.n <= size:
        points = rows.take(np.arange(rows.n))
        weights = np.ones(rows.n) if rows.weights is None else rows.weights
        points, weights = _without_repeats(points, weights, random)
    else:
        dataset = rows.dataset(size, 2)
        seeds = rows.take(random_ids(rows, max(1, int(size * FIRST_SHARE)), random))
        dataset.sweep(filled_to(seeds, size))
        drawn = dataset.draw_costly(size - len(seeds), random).ids
        seeds = filled_to(np.concatenate([seeds, rows.take(drawn)]), size)
        dataset.sweep(seeds)
        points, weights = dataset.means(), dataset.mass()
    return points[weights > 0], weights[weights > 0]


def _without_repeats(
    points: Array, weights: Array, random: np.random.Generator
) -> tuple[Array, Array]:
    """Equal rows must move between clusters together, which single moves would never do."""
    keys = np.einsum("ij,j->i", points, random.random(points.shape[1]))
    order = np.argsort(keys, kind="stable")
    if np.diff(keys[order]).all():
        return points, weights
    points = points[order]
    starts = np.flatnonzero(np.append(True, (points[1:] != points[:-1]).any(axis=1)))
    return points[starts], np.add.reduceat(weights[order], starts)
