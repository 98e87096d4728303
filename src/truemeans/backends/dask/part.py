"""One chunk of rows on a worker, with the labels and bounds that speed up its next sweep.

Those are only a cache. Every task names its centres, so a part that Dask has moved, spilled or
rebuilt after a death gives the same answer, a little later.
"""

import threading
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from truemeans import cpu
from truemeans.backends.dataset import Dataset
from truemeans.backends.local import planner
from truemeans.backends.local.rows import LocalRows
from truemeans.backends.sampling import Candidates
from truemeans.core import limits
from truemeans.core.resources import Resources
from truemeans.core.types import Array, Sweep
from truemeans.cpu.magnitudes import Magnitudes, magnitudes_of
from truemeans.cpu.sums.limbs import DataRange
from truemeans.cpu.sums.means import Sums
from truemeans.io import inputs

LEAST_SIZE_CLAIMED = 2**26


class Job(NamedTuple):
    """What is the same for all parts, and for all sweeps of a fit."""

    data_range: DataRange
    sweeps: int
    resources: Resources


class Swept(NamedTuple):
    limbs: Array
    record: Sweep  # Its shares are counts of rows here, so that parts can be added.


class Part:
    def __init__(self, chunk: Any, weights: Any, first_row: int, metric: str) -> None:
        self.arguments = (chunk, weights, first_row, metric)
        self.first_row, X = first_row, inputs.as_rows(chunk)
        if weights is not None:
            weights = inputs.checked_weights(weights, X.shape[0], first_row)
        with limits.rows_counted_from(first_row):
            self.rows = LocalRows.for_metric(metric, X, weights, Resources(threads=1))
            self.X, self.weights = self.rows.X, self.rows.weights
            self.found = planner.magnitudes_in(self.X, 1)
        self.dataset: Dataset | None = None
        self.lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Part, self.arguments

    def __sizeof__(self) -> int:
        """Dask moves the smaller of a task's inputs to the larger."""
        return max(LEAST_SIZE_CLAIMED, getattr(self.X, "nbytes", 8 * int(self.X.size)))

    def survey(self) -> tuple[Magnitudes, Magnitudes | None, int]:
        """The magnitudes of the cells and of the weights, and the number of rows with weight."""
        if self.weights is None:
            return self.found, None, self.X.shape[0]
        return (
            self.found,
            magnitudes_of(self.weights[:, None], 1),
            int(np.count_nonzero(self.weights)),
        )

    def _swept(self, job: Job, centers: Array) -> Dataset:
        if self.dataset is None or len(self.dataset.swept_centers) != len(centers):
            cpu.small_jobs_are_compiled = True  # Only the kernels' sums can be sent and added.
            rows = replace(self.rows, resources=job.resources, known=job.data_range)
            if rows.weights is None and job.data_range.weights is not None:
                rows.weights = np.ones(rows.n)
            self.dataset = rows.dataset(len(centers), job.sweeps)
        elif np.array_equal(self.dataset.swept_centers, centers):
            return self.dataset
        self.dataset.sweep(np.require(centers, requirements=["C", "W", "A"]))
        return self.dataset

    def sweep(self, job: Job, centers: Array) -> Swept:
        with self.lock:
            dataset, n = self._swept(job, centers), self.X.shape[0]
            assert isinstance(dataset.totals, Sums)
            method, computed, refereed = dataset.history[-1]
            return Swept(dataset.totals.exported(), Sweep(method, computed * n, refereed * n))

    def ask(self, job: Job, centers: Array, method: str, *arguments: Any) -> Any:
        with self.lock:
            return getattr(self._swept(job, centers), method)(*arguments)

    def summary(self, job: Job, centers: Array, mean: Array) -> tuple[Array, float, float]:
        """Without the labels, which stay here."""
        return self.ask(job, centers, "summary_about", mean)[1:]  # type: ignore[no-any-return]

    def costly(self, job: Job, centers: Array, count: int, seed: int, mean: Array) -> Candidates:
        found: Candidates = self.ask(job, centers, "costly", count, seed + self.first_row, mean)
        return found._replace(ids=found.ids + self.first_row)

    def pick(self, places: Array, among_weighted: bool) -> tuple[Any, Array]:
        """Some rows, and their weights."""
        if self.weights is None:
            return self.X[places], np.ones(len(places))
        ids = np.flatnonzero(self.weights)[places] if among_weighted else places
        return self.X[ids], self.weights[ids]

    def digest(self) -> str:
        return self.rows.digest()


def added(left: Swept, right: Swept) -> Swept:
    deep, shallow = sorted((left.limbs, right.limbs), key=len, reverse=True)
    limbs = deep.copy()
    limbs[: len(shallow)] += shallow
    (method, computed, refereed), other = left.record, right.record
    return Swept(limbs, Sweep(method, computed + other.computed, refereed + other.refereed))
