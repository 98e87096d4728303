"""Annealing on the rows as they are: for those that are sparse, few, or too fine to be packed."""

import numpy as np

from truemeans.algorithms.search.annealing import revival
from truemeans.backends.base import Annealer, ResidentRows
from truemeans.backends.local.rows import LocalRows
from truemeans.core.types import Array
from truemeans.cpu.annealing.batches import endless_batches


class PlainAnnealer(Annealer):
    def __init__(
        self, rows: ResidentRows, start: Array, batches: int, random: np.random.Generator
    ) -> None:
        self.rows, self.random, self.coming = rows, random, endless_batches(rows.n, batches, random)
        self.centers, self.mass = start.copy(), np.zeros(len(start))

    def absorb(self, keep: float) -> None:
        self.mass *= keep
        self.ids = next(self.coming).ids(self.rows.n)
        self.labels, *totals = self.rows.absorb(self.ids, self.centers, self.mass)
        self.totals = np.array(totals)

    def _gaps(self, some: Array, others: Array) -> Array:
        points = LocalRows(self.centers[some], None, self.rows.resources)
        return points.least_squares(self.centers[others])

    def revive(self, idle_share: float, nudge: float) -> None:
        idle, donors = revival.revive(self._gaps, self.mass, self.totals, idle_share, self.random)
        centers, members = self.centers, np.zeros(len(self.mass), self.ids.dtype)
        np.maximum.at(members, self.labels, self.ids)
        offsets = nudge * (self.rows.take(members[donors]) - centers[donors])
        centers[idle] = centers[donors] + offsets
        centers[donors] -= offsets

    def outcome(self) -> tuple[Array, float]:
        return self.centers, revival.typical_cost(self.totals)
