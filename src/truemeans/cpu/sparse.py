"""The engine for sparse rows, which are never made dense."""

import math

import numpy as np

from truemeans import machine
from truemeans.cpu import threads
from truemeans.cpu.limbs import NO_CLUSTER, Grid
from truemeans.cpu.means import Sums
from truemeans.cpu.rows import aligned, round_up
from truemeans.cpu.shortlists import Contenders
from truemeans.cpu.sparse_rows import (
    measure_sparse,
    measured_centers,
    move_sparse_rows,
    sparse_rows_of,
    unmeasured_centers,
)
from truemeans.cpu.sparse_screening import (
    BLOCK_WIDTH,
    GROUP,
    GROUPS_AT_ONCE,
    SparseBounds,
    SparseDesk,
    Table,
    label_sparse,
    tabulate,
)
from truemeans.protocols import Array, Matrix, Sweep

SAMPLED_CELLS = 31


def bytes_for_bounds(n: int, k: int) -> int:
    return 8 * n * (1 + -(-k // GROUP))


def _cost(X: Matrix, k: int) -> float:
    return float((X.nnz + 10 * X.shape[0]) * (1 + -(-k // GROUP)))


def _scale_for(values: Array) -> float:
    """A power of two that brings typical values near 1. Its square times any norm is finite."""
    sample = np.abs(values[:: len(values) // SAMPLED_CELLS + 1].astype(np.float64))
    return 2.0 ** min(120, -math.frexp(np.median(sample) if sample.size else 1)[1])


class SparseLabeller:
    def __init__(self, X: Matrix, k: int, thread_count: int, keeps_bounds: bool = False) -> None:
        self.X, self.thread_count = X, thread_count
        (n, d), groups = X.shape, -(-k // GROUP)
        machine.check_room(4 * groups * GROUP * d, f"labelling by {k:,} centres of {d:,} columns")
        self.rows = sparse_rows_of(X)
        self.table = Table(
            aligned((round_up(d, GROUP), groups, GROUP), np.float32, np.zeros),
            _scale_for(self.rows.values.cells),
            np.zeros(groups * GROUP),
            np.empty(groups * GROUP, np.bool_),
        )
        self.contenders = Contenders(k)
        self.found = np.empty(n, np.int32)
        kept = n if keeps_bounds else 0
        self.bounds = SparseBounds(
            np.empty(kept), np.empty((kept, groups)), np.empty(0), fresh=True
        )
        self.centers = unmeasured_centers(np.empty((0, d)))
        self.cost = _cost(X, k)

    def set_centers(self, centers: Array) -> None:
        table, self.centers = self.table, unmeasured_centers(centers)
        shape = (GROUP, BLOCK_WIDTH)
        threads.run(
            lambda _, *span: tabulate(
                self.centers, span, table, aligned(shape, np.float32, np.zeros)
            ),
            table.cells.shape[1],
            centers.size,
            self.thread_count,
        )
        table.contends[:] = False
        table.contends[self.contenders.of(centers)] = True
        self.bounds = self.bounds._replace(group_drift=table.drift.reshape(-1, GROUP).max(axis=1))

    def label(self, *span: int) -> tuple[int, int]:
        groups = self.table.cells.shape[1] + GROUPS_AT_ONCE
        desk = SparseDesk(
            np.empty(groups, np.int64),
            np.empty(groups * GROUP, np.float32),
            np.empty(2 * groups * GROUP),
            np.empty(groups * GROUP, np.int64),
        )
        return label_sparse(
            self.rows, span, self.centers, self.table, self.bounds, desk, self.found
        )

    def nearest(self, centers: Array) -> Array:
        self.set_centers(centers)
        threads.run(
            lambda _, *span: self.label(*span), len(self.found), self.cost, self.thread_count
        )
        return self.found

    def distances(self, centers: Array, labels: Array, start: int) -> Array:
        known = self.centers if centers is self.centers.cells else measured_centers(centers)
        distances = np.empty(len(labels))
        measure_sparse(self.rows, start, known, labels, distances)
        return distances


class SparseBatches(SparseLabeller):
    """Labels lists of rows, keeping the table of centres from one to the next."""

    def nearest_to(self, ids: Array, centers: Array) -> Array:
        batch = self.X[ids]
        self.rows, self.found = sparse_rows_of(batch), np.empty(len(ids), np.int32)
        self.cost = _cost(batch, len(centers))
        return self.nearest(centers)


class SparseEngine(SparseLabeller):
    def __init__(
        self, X: Matrix, grid: Grid, k: int, thread_count: int, keeps_bounds: bool
    ) -> None:
        super().__init__(X, k, thread_count, keeps_bounds)
        self.sums = Sums(grid, k, X.shape[1], thread_count)
        self.summed = np.full(X.shape[0], NO_CLUSTER, np.int32)

    def sweep(self, centers: Array) -> tuple[Sums, Sweep]:
        (n, d), sums = self.X.shape, self.sums
        self.set_centers(centers)

        def label_and_add(worker: int, *span: int) -> tuple[int, int]:
            counts = self.label(*span)
            copy = worker % sums.copies
            move_sparse_rows(
                self.rows, d, self.found, self.summed, span, sums.grid, sums.limbs, copy
            )
            return counts

        counts = threads.run(label_and_add, n, self.cost, self.thread_count)
        self.bounds = self.bounds._replace(fresh=not self.bounds.lower.size)
        scored, refereed = map(sum, zip(*counts, strict=True))
        return sums, Sweep("sparse", scored / (n * self.table.cells.shape[1]), refereed / n)

    def labels(self) -> Array:
        return self.found


class SparseCosts(SparseLabeller):
    """Each sparse row's squared distance to the nearest centre chosen so far."""

    block = 1024

    def __init__(self, X: Matrix, weights: Array | None, thread_count: int) -> None:
        super().__init__(X, 1, thread_count)
        self.weights = np.ones(X.shape[0]) if weights is None else weights
        self.costs = np.full(X.shape[0], np.inf)
        self.first = np.zeros(X.shape[0], np.int32)

    def gains(self, candidates: Array) -> Array:
        def measure(_: int, i: int, __: int) -> Array:
            return np.minimum(self.costs, self.distances(candidates[i : i + 1], self.first, 0))

        cost = len(candidates) * self.cost
        self.trials = threads.run(measure, len(candidates), cost, self.thread_count, most=1)
        return -np.array([(costs * self.weights).sum() for costs in self.trials])

    def commit(self, index: int) -> Array:
        self.costs = self.trials[index]
        return np.add.reduceat(self.costs * self.weights, np.arange(0, len(self.costs), self.block))
