"""The engine that applies rule 1 to every pair, for jobs too small to repay a filter."""

import numpy as np

from truemeans import limits
from truemeans.cpu import threads
from truemeans.cpu.dense import CELLS_IN_CACHE, DenseRows, RunningSums
from truemeans.cpu.exact import label_exactly
from truemeans.cpu.limbs import Grid
from truemeans.cpu.means import Sums
from truemeans.cpu.rows import GIVEN_ORDER, TILE, aligned, round_up
from truemeans.protocols import Array, Matrix, Span, Sweep


class ExactLabeller:
    def __init__(self, dense: DenseRows, k: int) -> None:
        n, d = dense.X.shape
        self.dense, self.cost = dense, n * (d + 1) * (0.2 + 0.025 * k)
        self.found = np.empty(round_up(n, TILE), np.int32)
        self.everyone = np.arange(k, dtype=np.int32)

    def label(self, centers: Array, span: Span) -> float:
        """Check and label a span of rows, and give their largest magnitude."""
        rows = self.dense.rows
        columns = (
            np.empty(rows.d * TILE) if self.cost < 10_000 else aligned((rows.d * TILE,), float)
        )
        largest = label_exactly(rows, span, centers, self.everyone, columns, self.found)
        limits.check_range(self.dense.X, "X", largest)
        return largest


def label_without_filter(
    X: Matrix, centers: Array, squares: Array, thread_count: int
) -> tuple[Array, float]:
    """Check, label and measure the rows. Also gives their largest magnitude."""
    dense, (n, d) = DenseRows(X, thread_count), X.shape
    exact = ExactLabeller(dense, len(centers))

    def label(_: int, *span: int) -> float:
        if len(centers) > 1:
            largest = exact.label(centers, span)
        else:
            largest, exact.found[span[0] : span[1]] = dense.check(*span), 0
        dense.measure_into(squares, centers, exact.found, span)
        return largest

    most = CELLS_IN_CACHE // d if len(squares) else n
    largest = threads.run(label, n, exact.cost, dense.thread_count, TILE, most)
    return exact.found[:n], max(largest)


class ExactEngine(ExactLabeller):
    def __init__(self, dense: DenseRows, grid: Grid, k: int) -> None:
        super().__init__(dense, k)
        self.distances = dense.distances
        self.sums = RunningSums(dense, grid, k, threads.worth(dense.thread_count, self.cost))

    def sweep(self, centers: Array) -> tuple[Sums, Sweep]:
        def label_and_add(worker: int, *span: int) -> None:
            self.label(centers, span)
            self.sums.follow(GIVEN_ORDER, self.found, worker, span)

        threads.run(label_and_add, self.dense.rows.n, self.cost, self.sums.thread_count, TILE)
        return self.sums, Sweep("exact")

    def labels(self) -> Array:
        return self.found[: self.dense.rows.n]
