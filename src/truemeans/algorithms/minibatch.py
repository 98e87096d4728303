"""Sculley's mini-batch k-means (2010), with the meaning that scikit-learn gives its settings."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from truemeans.backends.base import ResidentRows
from truemeans.core.types import Array

# Starved centres are looked for after every so many rows for each centre.
ROWS_BETWEEN_REASSIGNMENTS = 10


class Stream:
    """Running means, and what must be remembered from one batch to the next."""

    def __init__(self, centers: Array, starved_below: float, random: np.random.Generator) -> None:
        self.means, self.mass = centers.copy(), np.zeros(len(centers))
        self.starved_below, self.random, self.rows_seen = starved_below, random, 0

    def step(self, rows: ResidentRows, ids: Array, weighted: bool) -> float:
        """Take in a batch, and give its inertia."""
        self.rows_seen += len(ids)
        is_due = (
            self.rows_seen >= ROWS_BETWEEN_REASSIGNMENTS * len(self.mass) or not self.mass.all()
        )
        batch = rows.absorb(ids, self.means, self.mass, weighted)
        if is_due:
            self.rows_seen = 0
            self._reassign(rows, ids)
        return float(batch.costs.sum())

    def _reassign(self, rows: ResidentRows, ids: Array) -> None:
        mass = self.mass
        starved = np.flatnonzero(mass < self.starved_below * mass.max())
        if not len(starved):
            return
        ids = ids if rows.weights is None else ids[rows.weights[ids] > 0]
        starved = starved[np.argsort(mass[starved], kind="stable")][
            : min(len(ids) // 2, len(mass) - 1)
        ]
        self.means[starved] = rows.take(self.random.choice(ids, len(starved), replace=False))
        # With no mass, they would be starved again at once.
        mass[starved] = np.delete(mass, starved).min()


class StoppingRules(NamedTuple):
    batch_size: int
    steps: int
    small_shift: float
    patience: int | None  # Steps without a lower smoothed inertia.


class Ending(NamedTuple):
    steps: int
    row_cost: float  # Smoothed over about the last pass.
    stopped_by: str


def run(
    rows: ResidentRows, stream: Stream, rules: StoppingRules, watch: Callable[[int, float], None]
) -> Ending:
    """Feed the stream batches that are drawn by weight, with replacement."""
    running = None if rows.weights is None else np.cumsum(rows.weights)
    smoothing = min(1.0, 2 * rules.batch_size / (rows.n + 1))
    smoothed, lowest, waited = 0.0, math.inf, 0
    for step in range(1, rules.steps + 1):
        if running is None:
            ids = stream.random.integers(rows.n, size=rules.batch_size)
        else:
            ids = np.searchsorted(
                running, running[-1] * (1 - stream.random.random(rules.batch_size))
            )
        before = stream.means.copy() if rules.small_shift else None
        row_cost = stream.step(rows, ids, weighted=False) / rules.batch_size
        # The first batch's inertia is that of the start, and says little.
        smoothed += (row_cost - smoothed) * (smoothing if step > 2 else 1)
        watch(step, smoothed)
        if step == 1:
            continue
        if before is not None and np.square(stream.means - before).sum() <= rules.small_shift:
            return Ending(step, smoothed, "tol")
        lowest, waited = min(lowest, smoothed), 0 if smoothed < lowest else waited + 1
        if rules.patience is not None and waited >= rules.patience:
            return Ending(step, smoothed, "max_no_improvement")
    return Ending(rules.steps, smoothed, "max_iter")
