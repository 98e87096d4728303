"""The search for few centres on a small table: rounds of random swaps (Fränti, 2018).

The swaps of a round start from the best centres so far, and are settled side by side. It needs no
kernel, so that a first small fit does not wait for any.
"""

import math

import numpy as np

from truemeans.algorithms.search.condensing import condense
from truemeans.algorithms.search.effort import RoundsBudget
from truemeans.algorithms.seeding import drawn_by, filled_to
from truemeans.backends.base import ResidentRows
from truemeans.backends.local import planner
from truemeans.core.types import Array
from truemeans.cpu.small.lattice import LONGEST, Lattice, lattice_of, squares_to

MOST_CENTERS = 12
MOST_STEPS = 60
COLUMNS_FOR_A_SCORE = 10
LEAST_INERTIA = 2.0**18  # Below this, in the lattice's steps squared, it may hide the clusters.
LEAST_GAIN = 1e-7
OVERHEAD_IN_PAIRS = 20
STEPS_IN_A_ROUND = 100  # Roughly.


def _starts(lattice: Lattice, k: int, count: int, random: np.random.Generator) -> Array:
    """By plain k-means++, all at once."""
    weights, starts = lattice.weighted[:, -1], np.empty((count, k, len(lattice.origin)))
    costs, draws = np.full((count, len(weights)), 4 * LONGEST**2), random.random((k, count, 1))
    for place in range(k):
        running = np.cumsum(costs * weights, axis=1)
        rows = (running > draws[place] * running[:, -1:]).argmax(axis=1)
        starts[:, place] = lattice.rows[rows, :-2]
        np.minimum(costs, squares_to(lattice, starts[:, place]).T, out=costs)
    return starts


def _odds_of(lattice: Lattice, centers: Array) -> tuple[Array, Array]:
    """The centres, the least useful first; and the running total of the rows' costs."""
    k, squares, weights = len(centers), squares_to(lattice, centers), lattice.weighted[:, -1]
    own = (np.arange(len(squares)), squares.argmin(axis=1))
    nearest, squares[own] = squares[own], np.inf
    uses = np.bincount(own[1], weights * (squares[own[0], squares.argmin(axis=1)] - nearest / 2), k)
    return np.argsort(uses, kind="stable"), np.cumsum(weights * nearest)


def best_of_rounds(
    points: Array,
    weights: Array,
    k: int,
    budget: RoundsBudget,
    random: np.random.Generator,
    thread_count: int,
) -> Array | None:
    """None if the clusters are too small beside the table's extent."""
    (n, d), lattice, swaps = points.shape, lattice_of(points, weights), budget.swaps
    pairs = k * k + OVERHEAD_IN_PAIRS
    rounds = int(budget.work / (n * k * (d + COLUMNS_FOR_A_SCORE)) / swaps) + 1
    rounds = min(rounds, math.ceil(budget.rounds * pairs))
    patience = math.ceil(budget.patience * pairs)
    descend = planner.descent_for(
        lattice, k, min(rounds, 2 * patience) * swaps + 2 * budget.starts, thread_count
    )
    trials = _starts(lattice, k, budget.starts, random)
    best, least, waited = trials[0], np.inf, 0
    for done in range(rounds + 1):
        inertias = descend(trials, least, MOST_STEPS)
        winner, waited = inertias.argmin(), waited + 1
        if inertias[winner] < least * (1 - LEAST_GAIN):
            best, least, waited = trials[winner], inertias[winner], 0
            idlest, odds = _odds_of(lattice, best)
        if done == rounds or waited >= patience:
            break
        trials = np.repeat(best[None], swaps, axis=0)
        leaving = idlest[(random.random(swaps) ** 2 * k).astype(int)]
        trials[np.arange(swaps), leaving] = lattice.rows[drawn_by(odds, swaps, random), :-2]
    return None if least < LEAST_INERTIA else lattice.origin + best * lattice.step


def small_start(
    rows: ResidentRows, k: int, budget: RoundsBudget, random: np.random.Generator
) -> Array | None:
    """None if this search does not suit the rows."""
    if not rows.is_small() or k > MOST_CENTERS:
        return None
    points, weights = condense(rows, rows.n, random)
    if k == 1 or len(points) <= k:
        return filled_to(points[:k], k)
    thread_count = rows.resources.threads_for(points, k * STEPS_IN_A_ROUND * COLUMNS_FOR_A_SCORE)
    return None if rows.d == 1 else best_of_rounds(points, weights, k, budget, random, thread_count)
