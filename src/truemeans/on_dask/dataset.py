"""The parts, as one dataset for the one loop."""

import functools
import math
from collections import Counter
from typing import Any

import numpy as np

from truemeans import plan
from truemeans.cpu.limbs import Grid, shared_grid
from truemeans.cpu.magnitudes import checked_magnitudes
from truemeans.cpu.means import Sums
from truemeans.datasets.base import BaseDataset, merged_draws
from truemeans.on_dask.part import Job, Part, added
from truemeans.on_dask.rows import DaskRows, release
from truemeans.protocols import Array, Summary, Sweep, Totals

BRANCHES = 8  # Of the tree in which totals are added. The last few are added here.


def _same(centers: Array) -> Array:
    return centers


class DaskDataset(BaseDataset):
    def __init__(self, rows: DaskRows, parts: list[Any], job: Job) -> None:
        self.rows, self.parts, self.job = rows, parts, job
        self.grid: Grid = shared_grid(job.whole, None)
        self.history = []
        self.centers: Array = np.empty((0, 0))
        self.sent: Any = None

    def sweep(self, centers: Array) -> Totals:
        if centers is self.centers:
            return self.totals
        rows, (n, d) = self.rows, self.rows.shape
        self._send(centers)
        level = rows.submit(Part.sweep, self.parts, self.job, self.sent)
        while len(level) > BRANCHES:
            groups = (level[at : at + BRANCHES] for at in range(0, len(level), BRANCHES))
            below, level = (
                level,
                [rows.client.submit(added, *group, pure=False) for group in groups],
            )
            release(below)
        limbs, (method, computed, refereed) = added(*rows.results(level))
        self.totals, self.centers = Sums.imported(limbs, self.grid, d), centers
        self.history.append(Sweep(method, computed / n, refereed / n))
        return self.totals

    def _send(self, centers: Array) -> None:
        """To many parts they go once, as a task, which unlike scattered data survives a death."""
        if len(self.parts) <= BRANCHES:
            self.sent = centers
            return
        if self.sent is not None:
            self.rows.held.remove(self.sent)
            self.sent.release()
        (self.sent,) = self.rows.hold([self.rows.client.submit(_same, centers, pure=False)])

    def _each(self, function: Any, *arguments: Any) -> list[Any]:
        return self.rows.gather(function, self.parts, self.job, self.sent, *arguments)

    def scatter(self, mean: Array) -> float:
        return math.fsum(self._each(Part.ask, "scatter", mean))

    def residuals(self, mean: Array, columns: Array) -> Array:
        return functools.reduce(np.add, self._each(Part.ask, "residuals", mean, columns))  # type: ignore[no-any-return]

    def exact_moments(self) -> "Counter[int]":
        total: Counter[int] = Counter()
        for moments in self._each(Part.ask, "exact_moments"):
            total.update(moments)
        return total

    def summary_about(self, mean: Array) -> Summary:
        """The labels stay behind."""
        sizes, inertias, scatters = zip(*self._each(Part.summary, mean), strict=True)
        return Summary(
            np.empty(0, np.int32), np.sum(sizes, axis=0), math.fsum(inertias), math.fsum(scatters)
        )

    def costly(self, count: int, seed: list[int]) -> tuple[Array, Array]:
        return merged_draws(self._each(Part.costly, count, seed), count)

    def cluster_costs(self) -> Array:
        return functools.reduce(np.add, self._each(Part.ask, "cluster_costs"))  # type: ignore[no-any-return]

    def farthest_rows(self, count: int) -> Array:
        """The farthest of all are among the farthest of each part."""
        rows = np.concatenate(self._each(Part.ask, "farthest_rows", count))
        if not len(rows):
            return rows
        finalists = plan.dataset_for(
            rows, None, len(self.centers), 1, plan.Resources(), checked_magnitudes(rows, 1)
        )
        finalists.sweep(self.centers)
        return finalists.farthest_rows(count)
