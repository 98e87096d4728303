"""One chunk of rows on a worker, with the labels and bounds that speed up its next sweep.

Those are only a cache. Every call names its centres, so a part that Dask has moved, spilled or
rebuilt after a death gives the same answer, a little later.
"""

import contextlib
import threading
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from truemeans.backends.dataset import Dataset
from truemeans.backends.local import planner
from truemeans.backends.local.rows import LocalRows
from truemeans.backends.sampling import Candidates, among_weighted, count_weighted
from truemeans.core import limits, paging, scratch
from truemeans.core.resources import Resources, stored_bytes
from truemeans.core.types import Array, Stored, Sweep
from truemeans.cpu.magnitudes import Magnitudes, magnitudes_of
from truemeans.cpu.sums.limbs import DataRange
from truemeans.cpu.sums.means import Sums
from truemeans.io import inputs

EVERYWHERE, SAMPLING_STEP, FEW_LIMBS = ..., 61, 0.25
SHARE_FOR_ROWS = 0.55  # Of a part's room. Their compact copy and their bounds need the rest.


class Job(NamedTuple):
    """What is the same for all parts, and for all sweeps of a fit."""

    data_range: DataRange
    sweeps: int


class Room(NamedTuple):
    """What a worker gives a part."""

    memory: int
    threads: int
    folder: str  # For scratch files.
    other_files: int  # The bytes of the worker's other parts.


class Swept:
    """The totals of some parts. The zeros that fill the limbs' deep levels are not sent."""

    def __init__(
        self, levels: list[tuple[Any, Array]], shape: tuple[int, ...], record: Sweep
    ) -> None:
        """Each level has some places and their limbs. The record's shares are counts of rows."""
        self.levels, self.shape, self.record = levels, shape, record
        self.own: Array | None = None  # The same limbs, in an array that may be added to.

    @classmethod
    def of(cls, limbs: Array, record: Sweep) -> "Swept":
        return cls([(EVERYWHERE, level.ravel()) for level in limbs], limbs.shape[1:], record)

    def __reduce__(self) -> tuple[Any, ...]:
        levels = []
        for places, limbs in self.levels:
            if places is EVERYWHERE and limbs[::SAMPLING_STEP].astype(bool).mean() < FEW_LIMBS:
                levels.append((used := np.flatnonzero(limbs != 0), limbs[used]))
            else:
                levels.append((places, limbs))
        return Swept, (levels, self.shape, self.record)

    def limbs(self) -> Array:
        if self.own is None:
            self.own = np.zeros((len(self.levels), *self.shape), np.int64)
            for level, (places, limbs) in zip(self.own, self.levels, strict=True):
                level.ravel()[places] = limbs
        return self.own

    def __add__(self, other: "Swept") -> "Swept":
        """This may use up either."""
        deep, shallow = (self, other) if len(self.levels) >= len(other.levels) else (other, self)
        for level, (places, limbs) in zip(total := deep.limbs(), shallow.levels, strict=False):
            level.ravel()[places] += limbs
        (method, computed, refereed), more = self.record, other.record
        both = Swept.of(total, Sweep(method, computed + more.computed, refereed + more.refereed))
        both.own = total
        return both


def _stowed(X: Stored) -> Stored:
    if isinstance(X, np.ndarray):
        return scratch.stowed(X)
    return inputs.csr_like(X, *map(scratch.stowed, (X.data, X.indices, X.indptr)))


class Part:
    """Its methods are called within `given`."""

    def __init__(self, chunk: Any, weights: Any, first_row: int, metric: str) -> None:
        self.X, self.first_row, self.metric = inputs.as_rows(chunk), first_row, metric
        self.n, self.stored_bytes = self.X.shape[0], stored_bytes(self.X)
        self.weights = (
            None if weights is None else inputs.checked_weights(weights, self.n, first_row)
        )
        self.budget: paging.Budget | None = None
        self.dataset: Dataset | None = None
        self.lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Part, (self.X, self.weights, self.first_row, self.metric)

    def __sizeof__(self) -> int:
        """What it has in memory, by which Dask decides to spill."""
        if self.budget is not None:
            return self.budget.held
        return self.stored_bytes + (0 if self.weights is None else self.weights.nbytes)

    @contextlib.contextmanager
    def given(self, room: Room) -> Iterator[None]:
        with self.lock, limits.rows_counted_from(self.first_row):
            budget, self.room = self.budget, room
            # Its room shrinks when the parts of another worker arrive.
            if budget is None or room.memory < min(budget.total, budget.held):
                budget = self._settle()
            try:
                with paging.under(budget):
                    yield
            finally:
                budget.drop_pages()

    def _settle(self) -> paging.Budget:
        """Keep the rows in memory if there is room, and otherwise in a file of our own.

        Dask would bring back all of a spilled part, where a sweep needs only a few of its rows.
        """
        budget = paging.Budget(self.room.memory, folder=self.room.folder)
        self.budget, self.dataset, budget.other_files = None, None, self.room.other_files
        with paging.under(budget):
            if self.__sizeof__() <= SHARE_FOR_ROWS * budget.total:
                budget.charge(self, self.__sizeof__())
            elif not paging.is_mapped(self.X):
                self.X = _stowed(self.X)
                self.weights = None if self.weights is None else scratch.stowed(self.weights)
            budget.note(self.X, self.weights)
            resources = Resources(self.room.threads, self.room.memory)
            self.rows = LocalRows.for_metric(self.metric, self.X, self.weights, resources)
        self.budget = budget
        return budget

    def survey(self) -> tuple[Magnitudes, Magnitudes | None, int, int]:
        """The magnitudes of cells and weights; and the counts of weighted rows and stored cells."""
        found, weights = planner.magnitudes_in(self.rows.X, self.room.threads), self.rows.weights
        if weights is None:
            return found, None, self.n, self.X.size
        return found, magnitudes_of(weights[:, None], 1), count_weighted(weights), self.X.size

    def _swept(self, job: Job, centers: Array) -> Dataset:
        assert self.budget is not None
        k, dataset = len(centers), self.dataset
        if dataset is not None and len(dataset.swept_centers) == k:
            if not np.array_equal(dataset.swept_centers, centers):
                dataset.sweep(centers)
            return dataset
        self.dataset = dataset = None  # Its memory is needed.
        engine_bytes = planner.bytes_for_an_engine(self.X, k, self.room.threads)
        keeps_engine = engine_bytes <= self.room.memory
        rows = replace(self.rows, known=job.data_range)
        with paging.under(self.budget if keeps_engine else None):
            if rows.weights is None and job.data_range.weights is not None:
                rows.weights = scratch.full(rows.n, 1)
            dataset = rows.dataset(k, job.sweeps if keeps_engine else 1)
            self.budget.charge(dataset, engine_bytes)
            dataset.sweep(centers)
        self.dataset = dataset if keeps_engine else None
        return dataset

    def sweep(self, job: Job, centers: Array) -> Swept:
        dataset = self._swept(job, centers)
        assert isinstance(dataset.totals, Sums)
        method, computed, refereed = dataset.history[-1]
        record = Sweep(method, computed * self.n, refereed * self.n)
        return Swept.of(dataset.totals.exported(), record)

    def ask(self, job: Job, centers: Array, method: str, *arguments: Any) -> Any:
        return getattr(self._swept(job, centers), method)(*arguments)

    def summary(self, job: Job, centers: Array, mean: Array) -> tuple[Array, float, float]:
        """Without the labels, which stay here."""
        return self.ask(job, centers, "summary_about", mean)[1:]  # type: ignore[no-any-return]

    def costly(self, job: Job, centers: Array, count: int, seed: int, mean: Array) -> Candidates:
        found: Candidates = self.ask(job, centers, "costly", count, seed + self.first_row, mean)
        return found._replace(ids=found.ids + self.first_row)

    def pick(self, wanted: dict[int, Array], are_weighted: bool) -> tuple[Any, Array]:
        """Some rows, and their weights. `wanted` has their places, by each part's first row."""
        places, X, weights = wanted[self.first_row], self.rows.X, self.rows.weights
        if weights is None:
            return X[places], np.ones(len(places))
        ids = among_weighted(weights, places) if are_weighted else places
        return X[ids], weights[ids]

    def digest(self) -> str:
        return self.rows.digest()
