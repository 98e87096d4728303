"""A dense array as the compiled engines see it."""

import numpy as np

from truemeans import limits
from truemeans.cpu import threads
from truemeans.cpu.exact import label_exactly, measure
from truemeans.cpu.magnitudes import Magnitudes, magnitudes, scan
from truemeans.cpu.rows import LANES, TILE, aligned, round_up, rows_of
from truemeans.protocols import Array

CELLS_IN_CACHE = 2**18


class DenseRows:
    def __init__(self, X: Array, thread_count: int) -> None:
        self.X, self.rows, self.thread_count = X, rows_of(X), thread_count

    def checked_magnitudes(self) -> Magnitudes:
        found = magnitudes(self.rows, self.thread_count)
        limits.check_range(self.X, "X", found.largest)
        return found

    def check(self, start: int, stop: int) -> float:
        """Check some rows, which also brings them into the cache, and give their magnitude."""
        largest = scan(self.rows, start, stop)[0]
        limits.check_range(self.X, "X", largest)
        return largest

    def distances(self, centers: Array, labels: Array, start: int) -> Array:
        distances = np.empty(round_up(len(labels), LANES))
        measure(self.rows, start, centers, labels, distances)
        return distances[: len(labels)]

    def label_exactly(self, centers: Array) -> tuple[Array, float]:
        """Check and label the rows by rule 1 alone. Also gives their largest magnitude."""
        n, d = self.X.shape
        labels = np.empty(round_up(n, TILE), np.int32)
        everyone = np.arange(len(centers), dtype=np.int32)

        def label(_: int, *span: int) -> float:
            columns = np.empty(d * TILE) if n < TILE**3 else aligned((d * TILE,), np.float64)
            largest = label_exactly(self.rows, span, centers, everyone, columns, labels)
            limits.check_range(self.X, "X", largest)
            return largest

        cost = n * (d + 1) * (0.2 + 0.025 * len(centers))
        return labels[:n], max(threads.run(label, n, cost, self.thread_count, TILE))
