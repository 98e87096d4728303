"""A dense array as the compiled engines see it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from truemeans.core import limits, threads
from truemeans.core.scratch import Allocator
from truemeans.core.types import Array, Dense
from truemeans.cpu.engine import Nearest
from truemeans.cpu.exact.distances import measure
from truemeans.cpu.views import LANES, TILE, aligned, round_up, view_of

CELLS_IN_CACHE = 2**19


class DenseReader:
    def __init__(self, X: Dense, thread_count: int, allocator: Allocator | None = None) -> None:
        """An `allocator` means that X is a file, to be read in order and without much memory."""
        self.X, self.rows = X, view_of(X)
        self.thread_count, self.allocator = thread_count, allocator

    def allocate(self, shape: tuple[int, ...], dtype: Any, zeroed: bool = False) -> Array:
        """For arrays that grow with the rows."""
        if self.allocator is not None:
            return aligned(shape, dtype, self.allocator.zeros)
        return aligned(shape, dtype, np.zeros if zeroed else np.empty)

    def label_all(
        self,
        label: Callable[[int, int, int], float],
        centers: Array,
        labels: Array,
        measure: bool,
        cost: float,
    ) -> Nearest:
        """Have `label(worker, start, stop)` fill `labels`, and give the largest magnitude it read.

        Each span is measured straight afterwards, while its rows are still in the cache.
        """
        n, d = self.rows.n, self.rows.d
        squares = np.empty(n if measure else 0)

        def work(worker: int, start: int, stop: int) -> float:
            largest = label(worker, start, stop)
            if measure and largest <= limits.LARGEST_VALUE:
                squares[start:stop] = self.distances(centers, labels[start:stop], start)
            return largest

        found = threads.run(work, n, cost, self.thread_count, TILE, CELLS_IN_CACHE // (d + LANES))
        return Nearest(labels[:n], squares, found[0] if len(found) == 1 else np.max(found))

    def distances(self, centers: Array, labels: Array, start: int) -> Array:
        distances = np.empty(round_up(len(labels), LANES))
        measure(self.rows, start, centers, labels, distances)
        return distances[: len(labels)]
