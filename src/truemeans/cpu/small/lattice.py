"""A small table in whole numbers, on which many starts descend to their local optima at once.

All products and sums of these numbers fit float64. So their order does not matter, and BLAS and
the kernel in `descent` give the same bits on any processor.
"""

from typing import NamedTuple

import numpy as np

from truemeans.core.types import Array

LONGEST, TOTAL_WEIGHT = 2.0**25, 2.0**27
# A descent is given up once so many steps like its last would still not take it below the bar.
STEPS_OF_HOPE = 5


class Lattice(NamedTuple):
    rows: Array  # Each ends in a 1, and then in its squared norm.
    weighted: Array  # Without the norms, and times the weights.
    origin: Array
    step: float
    total: float  # The inertia about the origin. Inertias are in units of the total weight.


def lattice_of(points: Array, weights: Array) -> Lattice:
    origin = np.sort(points, axis=0)[len(points) // 2]
    offsets = points - origin
    longest = float(np.abs(offsets).max()) * points.shape[1] ** 0.5 or 1.0
    rows = np.ones((len(points), points.shape[1] + 2))
    whole = np.rint(offsets * (LONGEST / longest), out=rows[:, :-2])
    rows[:, -1] = np.einsum("ij,ij->i", whole, whole)
    shares = np.maximum(1, np.rint(weights * (TOTAL_WEIGHT / weights.sum())))
    total = float(np.floor(shares * rows[:, -1] / TOTAL_WEIGHT).sum())
    return Lattice(rows, rows[:, :-1] * shares[:, None], origin, longest / LONGEST, total)


def squares_to(lattice: Lattice, centers: Array) -> Array:
    """For centres of shape (..., k, d), squared distances of shape (..., n, k)."""
    norms = np.square(centers).sum(axis=-1, keepdims=True)
    lifted = np.concatenate([-2 * centers, norms, np.ones_like(norms)], axis=-1)
    return lattice.rows @ lifted.swapaxes(-1, -2)  # type: ignore[no-any-return]


def descend(lattice: Lattice, starts: Array, bar: float, most_steps: int) -> Array:
    """Improve each of the (starts, k, d) centres in place, and give their inertias.

    The steps are Lloyd's, but by Hartigan's costs for a row of the mean weight.
    """
    (count, k, _), n = starts.shape, len(lattice.rows)
    inertias, going, pull = np.full(count, np.inf), np.arange(count), TOTAL_WEIGHT / n
    labels = squares_to(lattice, centers := starts.copy()).argmin(axis=2)
    for _ in range(most_steps):
        sums = (labels[:, None] == np.arange(k)[:, None]).astype(np.float64) @ lattice.weighted
        sums, mass = sums[..., :-1], sums[..., -1:]
        centers = np.where(mass > 0, np.rint(sums / np.maximum(mass, 1)), centers)
        gains = np.floor(centers * (2 * sums - mass * centers) / TOTAL_WEIGHT).sum(axis=(1, 2))
        found, before = lattice.total - gains, inertias[going]
        better = found < before
        inertias[going[better]], starts[going[better]] = found[better], centers[better]
        kept = better & (found - STEPS_OF_HOPE * (before - found) < bar)
        going, centers, labels, mass = going[kept], centers[kept], labels[kept], mass[kept, :, 0]
        if not len(going):
            break
        costs = squares_to(lattice, centers)
        own = (np.arange(len(going))[:, None], np.arange(n), labels)
        leaving = costs[own] * (mass / np.maximum(mass - pull, pull))[own[0], labels]
        costs *= (mass / (mass + pull))[:, None]
        costs[own] = leaving
        labels = costs.argmin(axis=2)
    return inertias
