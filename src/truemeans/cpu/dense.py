"""A dense array as the compiled engines see it."""

from typing import TYPE_CHECKING, Any

import numpy as np

from truemeans import limits
from truemeans.cpu.exact import measure
from truemeans.cpu.limbs import MOVES_AT_ONCE, NO_CLUSTER, Grid, move_rows
from truemeans.cpu.magnitudes import scan
from truemeans.cpu.means import Sums
from truemeans.cpu.rows import LANES, TILE, aligned, round_up, rows_of
from truemeans.protocols import Array, Matrix, Span

if TYPE_CHECKING:
    from truemeans.storage import Room

CELLS_IN_CACHE = 2**19


class DenseRows:
    def __init__(self, X: Matrix, thread_count: int, room: "Room | None" = None) -> None:
        """With a `room`, X is a file: it is read in order, and what does not fit goes to disk."""
        self.X, self.rows, self.thread_count, self.room = X, rows_of(X), thread_count, room

    def allocate(self, shape: tuple[int, ...], dtype: Any, zeroed: bool = False) -> Array:
        """For arrays that grow with the rows."""
        if self.room is not None:
            return aligned(shape, dtype, self.room.zeros)
        return aligned(shape, dtype, np.zeros if zeroed else np.empty)

    def check(self, start: int, stop: int) -> float:
        """Check some rows, which also brings them into the cache, and give their magnitude."""
        largest = scan(self.rows, start, stop)[0]
        limits.check_range(self.X, "X", largest)
        return largest

    def distances(self, centers: Array, labels: Array, start: int) -> Array:
        distances = np.empty(round_up(len(labels), LANES))
        measure(self.rows, start, centers, labels, distances)
        return distances[: len(labels)]

    def measure_into(self, squares: Array, centers: Array, labels: Array, span: Span) -> None:
        """Fill a span of `squares`, unless it is empty, while those rows are still in the cache."""
        if len(squares):
            squares[span[0] : span[1]] = self.distances(centers, labels[span[0] : span[1]], span[0])


class RunningSums(Sums):
    """Sums that follow the labels of dense rows, touching only the rows that move."""

    def __init__(self, dense: DenseRows, grid: Grid, k: int, thread_count: int) -> None:
        super().__init__(grid, k, dense.rows.d, thread_count)
        self.rows = dense.rows
        self.summed = dense.allocate((round_up(dense.rows.n, TILE),), np.int32)
        self.summed.fill(NO_CLUSTER)
        self.moves = list(np.empty((thread_count, MOVES_AT_ONCE + 4 * TILE), np.int32))

    def follow(self, order: Array, labels: Array, worker: int, span: Span) -> None:
        copy, moves = worker % self.copies, self.moves[worker]
        move_rows(self.rows, order, labels, self.summed, span, self.grid, self.limbs, copy, moves)
