"""The engine for sparse rows, which are never made dense."""

import math

import numpy as np

from truemeans.core import costs, machine, threads
from truemeans.core.blocks import measured
from truemeans.core.types import Array, CsrMatrix, Sweep
from truemeans.cpu.engine import Nearest
from truemeans.cpu.shortlists import DistinctCenters
from truemeans.cpu.sparse.exact import (
    measure_sparse,
    measured_centers,
    move_sparse_rows,
    sparse_view_of,
    unmeasured_centers,
)
from truemeans.cpu.sparse.screen import (
    BLOCK_WIDTH,
    GROUP,
    GROUPS_AT_ONCE,
    CenterColumns,
    SparseBounds,
    SparseSpace,
    label_sparse,
    tabulate,
)
from truemeans.cpu.sums.limbs import NO_CLUSTER, Grid
from truemeans.cpu.sums.means import Sums
from truemeans.cpu.views import aligned, round_up

SAMPLED_CELLS = 31


def bytes_for_bounds(n: int, k: int) -> int:
    return 8 * n * (1 + -(-k // GROUP))


def _cost(X: CsrMatrix, k: int) -> float:
    return costs.SPARSE.of(X.shape[0], X.nnz / X.shape[0], -(-k // GROUP))


def _scale_for(values: Array) -> float:
    """A power of two that brings typical values near 1. Its square times any norm is finite."""
    sample = np.abs(values[:: len(values) // SAMPLED_CELLS + 1].astype(np.float64))
    return 2.0 ** min(120, -math.frexp(np.median(sample) if sample.size else 1)[1])


class SparseLabeller:
    def __init__(self, X: CsrMatrix, k: int, thread_count: int, keeps_bounds: bool = False) -> None:
        self.X, self.thread_count = X, thread_count
        (n, d), groups = X.shape, -(-k // GROUP)
        machine.check_room(4 * groups * GROUP * d, f"labelling by {k:,} centres of {d:,} columns")
        self.rows = sparse_view_of(X)
        self.table = CenterColumns(
            aligned((round_up(d, GROUP), groups, GROUP), np.float32, np.zeros),
            _scale_for(self.rows.values.cells),
            np.zeros(groups * GROUP),
            np.empty(groups * GROUP, np.bool_),
        )
        self.distinct = DistinctCenters(k)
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
            costs.TABULATE.of(*centers.shape),
            self.thread_count,
        )
        table.contends[:] = False
        table.contends[self.distinct.of(centers)] = True
        self.bounds = self.bounds._replace(group_drift=table.drift.reshape(-1, GROUP).max(axis=1))

    def new_space(self) -> SparseSpace:
        groups = self.table.cells.shape[1] + GROUPS_AT_ONCE
        return SparseSpace(
            np.empty(groups, np.int64),
            np.empty(groups * GROUP, np.float32),
            np.empty(2 * groups * GROUP),
            np.empty(groups * GROUP, np.int64),
        )

    def label(self, *span: int) -> tuple[int, int]:
        space = self.new_space()
        return label_sparse(
            self.rows, span, self.centers, self.table, self.bounds, space, self.found
        )

    def nearest(self, centers: Array, measure: bool = False) -> Nearest:
        self.set_centers(centers)
        threads.run(
            lambda _, *span: self.label(*span), len(self.found), self.cost, self.thread_count
        )
        if not measure:
            return Nearest(self.found, np.empty(0))
        return Nearest(
            self.found, measured(self.distances, self.X, centers, self.found, self.thread_count)
        )

    def distances(self, centers: Array, labels: Array, start: int) -> Array:
        known = self.centers if centers is self.centers.cells else measured_centers(centers)
        distances = np.empty(len(labels))
        measure_sparse(self.rows, start, known, labels, distances)
        return distances

    def nearest_to(self, ids: Array, centers: Array) -> Array:
        """The labels of some rows. From then on, this labeller is good for nothing else."""
        batch = self.X[ids]
        self.rows, self.found = sparse_view_of(batch), np.empty(len(ids), np.int32)
        self.cost = _cost(batch, len(centers))
        return self.nearest(centers).labels


class SparseEngine(SparseLabeller):
    def __init__(
        self, X: CsrMatrix, grid: Grid, k: int, thread_count: int, keeps_bounds: bool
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

    def __init__(self, X: CsrMatrix, weights: Array | None, thread_count: int) -> None:
        super().__init__(X, 1, thread_count)
        self.weights = np.ones(X.shape[0]) if weights is None else weights
        self.costs = np.full(X.shape[0], np.inf)
        self.first = np.zeros(X.shape[0], np.int32)

    def gains(self, candidates: Array) -> Array:
        def measure(_: int, i: int, __: int) -> Array:
            found = self.distances(candidates[i : i + 1], self.first, 0)
            return np.asarray(np.minimum(self.costs, found))

        cost = len(candidates) * self.cost
        self.trials = threads.run(measure, len(candidates), cost, self.thread_count, most=1)
        return -np.array([(costs * self.weights).sum() for costs in self.trials])

    def commit(self, index: int) -> Array:
        self.costs, starts = self.trials[index], np.arange(0, len(self.costs), self.block)
        return np.asarray(np.add.reduceat(self.costs * self.weights, starts))
