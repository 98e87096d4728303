"""One chunk of rows on a worker, with the labels and bounds that speed up its next sweep.

Those are only a cache. Every task names its centres, so a part that Dask has moved, spilled or
rebuilt after a death gives the same answer, a little later.
"""

import threading
from typing import Any, NamedTuple

import numpy as np

from truemeans import directions, inputs, limits, plan
from truemeans.cpu.limbs import Whole
from truemeans.cpu.magnitudes import Magnitudes, checked_magnitudes
from truemeans.cpu.means import Sums
from truemeans.datasets import blocks
from truemeans.datasets.drawing import Candidates
from truemeans.datasets.local import LocalDataset
from truemeans.protocols import Array, Sweep
from truemeans.resources import Resources


class Job(NamedTuple):
    """What is the same for all parts, and for all sweeps of a fit."""

    whole: Whole
    sweeps: int
    resources: Resources


class Swept(NamedTuple):
    limbs: Array
    record: Sweep  # With its shares times the rows.


class Part:
    def __init__(self, chunk: Any, weights: Any, first_row: int, metric: str) -> None:
        self.arguments = (chunk, weights, first_row, metric)
        self.first_row, self.zero_rows = first_row, np.empty(0, np.intp)
        self.X = inputs.as_rows(chunk)
        self.weights = (
            None if weights is None else inputs.checked_weights(weights, self.X.shape[0], first_row)
        )
        with limits.rows_counted_from(first_row):
            if metric == "cosine":
                self.X, self.zero_rows = directions.unit_rows(self.X, Resources(threads=1))
                self.weights = directions.without_rows(
                    self.weights, self.zero_rows, self.X.shape[0]
                )
            self.found = checked_magnitudes(self.X, 1)
        self.dataset: LocalDataset | None = None
        self.lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Part, self.arguments

    def __sizeof__(self) -> int:
        """Dask moves the smaller of a task's inputs to the larger."""
        return max(2**26, 8 * int(self.X.size) if not hasattr(self.X, "nbytes") else self.X.nbytes)

    def survey(self) -> tuple[Magnitudes, Magnitudes | None, int]:
        """The magnitudes of the cells and of the weights, and the number of rows with weight."""
        if self.weights is None:
            return self.found, None, self.X.shape[0]
        return (
            self.found,
            checked_magnitudes(self.weights[:, None], 1),
            int(np.count_nonzero(self.weights)),
        )

    def _swept(self, job: Job, centers: Array) -> LocalDataset:
        if self.dataset is None or len(self.dataset.centers) != len(centers):
            weights = self.weights
            if weights is None and job.whole.weights is not None:
                weights = np.ones(self.X.shape[0])
            self.dataset = plan.dataset_for(
                self.X, weights, len(centers), job.sweeps, job.resources, job.whole
            )
        elif np.array_equal(self.dataset.centers, centers):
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
        summary = self.ask(job, centers, "summary_about", mean)
        return (
            directions.sizes_with_zeros_first(summary, self.zero_rows),
            summary.inertia,
            summary.scatter,
        )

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
        return blocks.digest(self.X, self.weights, 1)


def added(left: Swept, right: Swept) -> Swept:
    deep, shallow = sorted((left.limbs, right.limbs), key=len, reverse=True)
    limbs = deep.copy()
    limbs[: len(shallow)] += shallow
    (method, computed, refereed), other = left.record, right.record
    return Swept(limbs, Sweep(method, computed + other.computed, refereed + other.refereed))
