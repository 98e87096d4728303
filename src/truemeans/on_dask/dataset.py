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
from truemeans.datasets.base import BaseDataset
from truemeans.datasets.drawing import Candidates, pooled
from truemeans.on_dask.calling import Crew
from truemeans.on_dask.part import Job, Part, added
from truemeans.protocols import Array, Summary, Sweep, Totals
from truemeans.resources import Resources


class DaskDataset(BaseDataset):
    def __init__(self, crew: Crew, job: Job, d: int) -> None:
        self.crew, self.job, self.d = crew, job, d
        self.grid: Grid = shared_grid(job.whole, None)
        self.history = []
        self.centers: Array = np.empty((0, 0))

    def sweep(self, centers: Array) -> Totals:
        if centers is not self.centers:
            limbs, (method, computed, refereed) = self.crew.reduce(
                Part.sweep, added, self.job, centers
            )
            self.totals, self.centers = Sums.imported(limbs, self.grid, self.d), centers
            self.history.append(
                Sweep(method, computed / self.job.whole.n, refereed / self.job.whole.n)
            )
        return self.totals

    def _each(self, function: Any, *arguments: Any) -> list[Any]:
        return self.crew.each(function, self.job, self.centers, *arguments)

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

    def costly(self, count: int, seed: int, mean: Array) -> Candidates:
        return pooled(self._each(Part.costly, count, seed, mean))

    def cluster_costs(self) -> Array:
        return functools.reduce(np.add, self._each(Part.ask, "cluster_costs"))  # type: ignore[no-any-return]

    def farthest_rows(self, count: int) -> Array:
        """The farthest of all are among the farthest of each part."""
        rows = np.concatenate(self._each(Part.ask, "farthest_rows", count))
        if not len(rows):
            return rows
        finalists = plan.dataset_for(
            rows, None, len(self.centers), 1, Resources(), checked_magnitudes(rows, 1)
        )
        finalists.sweep(self.centers)
        return finalists.farthest_rows(count)
