"""The parts, as one dataset for the one loop."""

import functools
import math
import operator
from collections import Counter
from typing import Any

import numpy as np

from truemeans.backends.base import Rows
from truemeans.backends.dask.part import Job, Part
from truemeans.backends.dask.workers import WorkerGroup
from truemeans.backends.dataset import Dataset, Summary
from truemeans.backends.local.rows import LocalRows
from truemeans.backends.sampling import Candidates, pooled
from truemeans.core.resources import Resources
from truemeans.core.types import Array, Sweep
from truemeans.cpu.engine import Totals
from truemeans.cpu.magnitudes import magnitudes_of
from truemeans.cpu.sums.limbs import Grid
from truemeans.cpu.sums.means import Sums


class DaskDataset(Dataset):
    def __init__(self, rows: Rows, workers: WorkerGroup, job: Job, grid: Grid) -> None:
        super().__init__(rows.is_cosine, rows.resources)
        self.workers, self.job, self.grid = workers, job, grid

    def _sweep(self, centers: Array) -> tuple[Totals, Sweep]:
        swept = self.workers.reduce(Part.sweep, operator.add, self.job, centers)
        (method, computed, refereed), n = swept.record, self.job.data_range.n
        thread_count = self.resources.threads_for(centers, 1)
        totals = Sums.imported(swept.limbs(), self.grid, centers.shape[1], thread_count)
        return totals, Sweep(method, computed / n, refereed / n)

    def _each(self, function: Any, *arguments: Any) -> list[Any]:
        return self.workers.each(function, self.job, self.swept_centers, *arguments)

    def labels(self) -> Array:
        return np.concatenate(self._each(Part.ask, "labels"))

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
        sizes, inertias, scatters = zip(*self._each(Part.summary, mean), strict=True)
        return Summary(None, np.sum(sizes, axis=0), math.fsum(inertias), math.fsum(scatters))

    def costly(self, count: int, seed: int, mean: Array) -> Candidates:
        return pooled(self._each(Part.costly, count, seed, mean))

    def cluster_costs(self) -> Array:
        return functools.reduce(np.add, self._each(Part.ask, "cluster_costs"))  # type: ignore[no-any-return]

    def farthest_rows(self, count: int) -> Array:
        """The farthest of all are among the farthest of each part."""
        rows = np.concatenate(self._each(Part.ask, "farthest_rows", count))
        if not len(rows):
            return rows
        finalists = LocalRows(rows, None, Resources(), known=magnitudes_of(rows, 1)).dataset(
            len(self.swept_centers), 1
        )
        finalists.sweep(self.swept_centers)
        return finalists.farthest_rows(count)
