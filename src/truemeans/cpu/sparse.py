"""The engine for sparse rows, which are never made dense."""

import numpy as np

from truemeans import limits
from truemeans.cpu import threads
from truemeans.cpu.limbs import NO_CLUSTER, grid_for
from truemeans.cpu.magnitudes import magnitudes
from truemeans.cpu.means import Sums
from truemeans.cpu.rows import LANES, aligned, read_only, round_up, rows_of
from truemeans.cpu.shortlists import Contenders
from truemeans.cpu.sparse_kernels import (
    GROUP,
    SparseBounds,
    SparseCenters,
    SparseRows,
    label_sparse,
    measure_sparse,
    move_sparse_rows,
    prepare_centers,
)
from truemeans.protocols import Array, Matrix, Sweep


def _prepared(centers: Array, before: Array, into: SparseCenters, thread_count: int) -> None:
    threads.run(
        lambda _, *span: prepare_centers(centers, before, span, into, np.empty(LANES * LANES)),
        len(centers),
        2.0 * centers.size,
        thread_count,
        LANES,
    )


def _allocate_centers(k: int, d: int) -> SparseCenters:
    width, groups = round_up(d, LANES), -(-k // GROUP)
    return SparseCenters(
        aligned((groups, width, GROUP), np.float64, np.zeros),
        np.full(groups * GROUP, np.inf),
        np.empty((k, width + LANES), np.int32),
        np.empty(k, np.int64),
        np.zeros(groups * GROUP),
        np.empty(k, np.bool_),
    )


def bytes_for_bounds(n: int, k: int) -> int:
    return 8 * n * (1 + -(-k // GROUP))


class SparseLabeller:
    def __init__(self, X: Matrix, k: int, thread_count: int, keeps_bounds: bool = False) -> None:
        self.X, self.thread_count = X, thread_count
        values = rows_of(np.ascontiguousarray(X.data[None, : X.nnz]))
        self.rows = SparseRows(values, read_only(X.indices), read_only(X.indptr))
        self.magnitudes = magnitudes(values, 1)
        limits.check_range(X, "X", self.magnitudes.largest)
        self.prepared = _allocate_centers(k, X.shape[1])
        self.contenders = Contenders(k)
        self.centers: Array | None = None
        self.found = np.empty(X.shape[0], np.int32)
        kept, groups = X.shape[0] if keeps_bounds else 1, len(self.prepared.table)
        self.bounds = SparseBounds(
            np.empty(kept), np.empty((kept, groups)), np.empty(0), keeps_bounds, fresh=True
        )
        self.cost = (X.nnz + 10.0 * X.shape[0]) * (1 + 2 * groups)
        self.lone_center: tuple[Array, SparseCenters] | None = None

    def set_centers(self, centers: Array) -> None:
        prepared, fresh = self.prepared, self.centers is None or not self.bounds.kept
        _prepared(centers, centers if fresh else self.centers, prepared, self.thread_count)
        prepared.contends[:] = False
        prepared.contends[self.contenders.of(centers)] = True
        group_drift = prepared.drift.reshape(-1, GROUP).max(axis=1)
        self.centers = centers
        self.bounds = self.bounds._replace(group_drift=group_drift, fresh=fresh)

    def label(self, *span: int) -> tuple[int, int]:
        places = len(self.prepared.drift)
        lows, due = np.empty(places), np.empty(2 * places + 1, np.int64)
        return label_sparse(
            self.rows, span, self.centers, self.prepared, self.bounds, lows, due, self.found
        )

    def nearest(self, centers: Array) -> Array:
        self.set_centers(centers)
        threads.run(
            lambda _, *span: self.label(*span), len(self.found), self.cost, self.thread_count
        )
        return self.found

    def distances(self, centers: Array, labels: Array, start: int) -> Array:
        prepared = self.prepared
        if centers is not self.centers:
            lone = self.lone_center
            if lone is None or lone[0] is not centers:
                lone = centers, _allocate_centers(*centers.shape)
                _prepared(centers, centers, lone[1], 1)
                self.lone_center = lone
            prepared = lone[1]
        distances = np.empty(len(labels))
        measure_sparse(self.rows, start, centers, labels, prepared, distances)
        return distances


class SparseEngine(SparseLabeller):
    def __init__(
        self, X: Matrix, weights: Array | None, k: int, thread_count: int, keeps_bounds: bool
    ) -> None:
        super().__init__(X, k, thread_count, keeps_bounds)
        limits.check_scale(self.magnitudes.largest)
        grid = grid_for(self.magnitudes, X.shape[0], weights, thread_count)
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
        scored, refereed = map(sum, zip(*counts, strict=True))
        return sums, Sweep("sparse", scored / (n * len(self.prepared.table)), refereed / n)

    def labels(self) -> Array:
        return self.found
