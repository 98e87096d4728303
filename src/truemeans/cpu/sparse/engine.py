"""The engine for sparse rows, which are never made dense."""

import math

import numpy as np

from truemeans.core import costs, machine, scratch
from truemeans.core.types import Array, CsrMatrix, Sweep
from truemeans.cpu import team
from truemeans.cpu.blocks import every, picked
from truemeans.cpu.engine import Nearest
from truemeans.cpu.layout import LANES, TILE, aligned, each_thread, new_tally, round_up
from truemeans.cpu.shortlists import contenders_among, list_contenders
from truemeans.cpu.sparse.exact import (
    MeasuredCenters,
    SparseView,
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
    PIECE_WIDTH,
    CenterColumns,
    SparseBounds,
    SparseSpace,
    add_pieces,
    label_sparse,
    table_width,
    tabulate,
)
from truemeans.cpu.sums.limbs import Grid
from truemeans.cpu.sums.means import Sums
from truemeans.cpu.sums.running import FollowingSums
from truemeans.cpu.sums.sweeps import CompiledEngine
from truemeans.cpu.team import Step

SAMPLED_CELLS = 31
SCATTERING = 8  # Moving a stored cell takes as long as moving so many dense ones.


def bytes_for_bounds(n: int, k: int) -> int:
    return 8 * n * (1 + -(-k // GROUP))


def _cost(X: CsrMatrix, k: int) -> float:
    return costs.SPARSE.of(X.shape[0], X.nnz / X.shape[0], -(-k // GROUP))


def _scale_for(values: Array) -> float:
    """A power of two that brings typical values near 1. Its square times any norm is finite."""
    sample = np.abs(every(len(values) // SAMPLED_CELLS + 1, values).astype(np.float64))
    return 2.0 ** min(120, -math.frexp(np.median(sample) if sample.size else 1)[1])


def sparse_squares(
    rows: SparseView, start: int, centers: MeasuredCenters, labels: Array, thread_count: int
) -> Array:
    count, width = len(labels), rows.values.d / len(rows.starts)
    squares = (scratch.empty if count == len(rows.starts) - 1 else np.empty)(count, float)
    measuring = measure_sparse(
        rows, start, centers, np.ascontiguousarray(labels, np.int32), squares
    )
    team.run(measuring, count, costs.SPARSE.of(count, width, 1), thread_count)
    return squares


class SparseLabeller:
    def __init__(self, X: CsrMatrix, k: int, thread_count: int, keeps_bounds: bool = False) -> None:
        self.X, self.thread_count, self.rows = X, thread_count, sparse_view_of(X)
        (n, d), groups = X.shape, -(-k // GROUP)
        machine.check_room(4 * table_width(k) * d, f"labelling by {k:,} centres of {d:,} columns")
        self.table = CenterColumns(
            aligned((round_up(d, GROUP) + GROUP, table_width(k)), np.float32, np.zeros),
            _scale_for(X.data[: X.nnz]),
            np.empty((-(-round_up(d, GROUP) // PIECE_WIDTH), 4, groups * GROUP)),
            np.zeros(groups * GROUP),
            np.zeros(groups),
        )
        self.contenders, self.tally = contenders_among(k), new_tally(thread_count)
        self.found, self.n = scratch.empty(round_up(n, TILE), np.int32), n
        kept, room = n if keeps_bounds else 0, (groups + GROUPS_AT_ONCE) * GROUP
        self.bounds = SparseBounds(
            scratch.empty(kept, float), scratch.empty((kept, groups), float), fresh=True
        )
        self.blocks = each_thread(thread_count, (GROUP * BLOCK_WIDTH + LANES * LANES,), np.float32)
        self.space = SparseSpace(
            each_thread(thread_count, (room // GROUP,), np.int64),
            each_thread(thread_count, (room,), np.float32),
            each_thread(thread_count, (2 * room,), np.float64),
            each_thread(thread_count, (room,), np.int64),
            each_thread(thread_count, (int(np.diff(X.indptr).max(initial=0)) + LANES,), np.float32),
        )
        self.measured: list[tuple[Array, MeasuredCenters]] = []  # The latest few.
        self.cost = _cost(X, k)

    def _keep(self, centers: Array, known: MeasuredCenters) -> MeasuredCenters:
        self.measured = [(centers, known), *self.measured[:2]]
        return known

    def center_steps(self, centers: Array) -> tuple[MeasuredCenters, list[Step]]:
        known, table = self._keep(centers, unmeasured_centers(centers)), self.table
        tabulating = tabulate(known, table, self.blocks, self.bounds.lower.size > 0)
        return known, [
            Step([tabulating], len(table.pieces), costs.TABULATE.of(*centers.shape)),
            Step([add_pieces(known, table), list_contenders(centers, self.contenders)]),
        ]

    def labelling(self, centers: Array) -> list[Step]:
        known, steps = self.center_steps(centers)
        given = (self.rows, self.contenders, known, self.table, self.bounds)
        labelling = label_sparse(*given, self.space, self.found, self.tally)
        return [*steps, Step([labelling], self.n, self.cost, TILE)]

    def nearest(self, centers: Array, measure: bool = False) -> Nearest:
        self.measured = []
        team.perform(self.labelling(centers), self.thread_count)
        labels = self.found[: self.n]
        return Nearest(labels, self.distances(centers, labels, 0) if measure else np.empty(0))

    def distances(self, centers: Array, labels: Array, start: int) -> Array:
        known = next((known for cells, known in self.measured if cells is centers), None)
        known = known or self._keep(centers, measured_centers(centers))
        thread_count = self.thread_count if len(labels) == self.n else 1
        return sparse_squares(self.rows, start, known, labels, thread_count)

    def nearest_to(self, ids: Array, centers: Array) -> Array:
        """The labels of some rows. From then on, this labeller is good for nothing else."""
        batch, self.n = picked(self.X, ids), len(ids)
        self.rows, self.found = sparse_view_of(batch), np.empty(len(ids), np.int32)
        self.cost = _cost(batch, len(centers))
        return self.nearest(centers).labels


class SparseEngine(SparseLabeller, CompiledEngine):
    def __init__(
        self, X: CsrMatrix, grid: Grid, k: int, thread_count: int, keeps_bounds: bool
    ) -> None:
        super().__init__(X, k, thread_count, keeps_bounds)
        self.sums: FollowingSums = FollowingSums(
            grid, self.n, X.shape[1], k, thread_count, scratch.empty
        )

    def sweep(self, centers: Array) -> tuple[Sums, Sweep]:
        self.measured = []  # They are large.
        return super().sweep(centers)

    def steps(self, centers: Array, before: Array) -> list[Step]:
        (*steps, labelling), sums = self.labelling(centers), self.sums
        moving = move_sparse_rows(
            self.rows, sums.d, self.found, sums.summed, sums.grid, sums.limbs, sums.moves
        )
        return steps + sums.after(labelling, moving, self.found, SCATTERING * self.X.nnz / self.n)

    def record(self, scored: float, refereed: float) -> Sweep:
        self.bounds = self.bounds._replace(fresh=not self.bounds.lower.size)
        return Sweep("sparse", scored / (self.n * len(self.table.group_drift)), refereed / self.n)

    def labels(self) -> Array:
        return self.found[: self.n]
