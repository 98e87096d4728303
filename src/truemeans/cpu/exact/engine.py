"""The engine that applies rule 1 to every pair, for jobs too small to repay a filter."""

import numpy as np

from truemeans.core import costs, threads
from truemeans.core.types import Array, Span, Sweep
from truemeans.cpu.dense import DenseReader
from truemeans.cpu.engine import Nearest
from truemeans.cpu.exact.distances import label_exactly
from truemeans.cpu.magnitudes import scan
from truemeans.cpu.sums.limbs import Grid
from truemeans.cpu.sums.means import Sums
from truemeans.cpu.sums.running import RunningSums
from truemeans.cpu.views import GIVEN_ORDER, TILE, aligned, round_up

SMALLEST_JOB_TO_ALIGN = 10_000  # In nanoseconds.


class ExactLabeller:
    def __init__(self, dense: DenseReader, k: int) -> None:
        n, d = dense.X.shape
        self.dense, self.cost, self.distances = dense, costs.EXACT.of(n, d, k), dense.distances
        self.found = np.empty(round_up(n, TILE), np.int32)
        self.all_centers = np.arange(k, dtype=np.int32)

    def label(self, centers: Array, span: Span) -> float:
        """Label a span of rows, and give their largest magnitude."""
        rows = self.dense.rows
        if len(centers) == 1:
            self.found[span[0] : span[1]] = 0
            return scan(rows, *span)[0]
        allocate = np.empty if self.cost < SMALLEST_JOB_TO_ALIGN else aligned
        columns = allocate((rows.d * TILE,), float)
        return label_exactly(rows, span, centers, self.all_centers, columns, self.found)

    def nearest(self, centers: Array, measure: bool = False) -> Nearest:
        return self.dense.label_all(
            lambda _, *span: self.label(centers, span), centers, self.found, measure, self.cost
        )


class ExactEngine(ExactLabeller):
    def __init__(self, dense: DenseReader, grid: Grid, k: int) -> None:
        super().__init__(dense, k)
        self.sums = RunningSums(dense, grid, k, threads.worth(dense.thread_count, self.cost))

    def sweep(self, centers: Array) -> tuple[Sums, Sweep]:
        def label_and_add(worker: int, *span: int) -> None:
            self.label(centers, span)
            self.sums.follow(GIVEN_ORDER, self.found, worker, span)

        threads.run(label_and_add, self.dense.rows.n, self.cost, self.sums.thread_count, TILE)
        return self.sums, Sweep("exact")

    def labels(self) -> Array:
        return self.found[: self.dense.rows.n]
