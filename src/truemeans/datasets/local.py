"""Rows that this process can address, swept by its own threads."""

import functools
import math
from collections import Counter
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from truemeans.cpu.plain import PlainRows
from truemeans.datasets.base import (
    DISTANCE_ERROR,
    SQUARES,
    WEIGHT,
    BaseDataset,
)
from truemeans.datasets.blocks import CELLS_IN_A_BLOCK, dense_rows, over_blocks
from truemeans.datasets.drawing import Candidates, Lottery
from truemeans.protocols import Array, Engine, Matrix, Summary, Sweep, Totals


class LocalDataset(BaseDataset):
    def __init__(
        self,
        X: Matrix,
        weights: Array | None,
        thread_count: int,
        engine_for: Callable[[list[Sweep]], Engine],
    ) -> None:
        """`engine_for(history)` is asked before each sweep, and may answer differently."""
        self.X, self.weights, self.thread_count = X, weights, thread_count
        self.engine_for = engine_for
        self.history = []
        self.centers: Array = np.empty((0, 0))
        self.inertia: float | None = None
        self.scatter_about, self.known_scatter = self.centers, 0.0

    def sweep(self, centers: Array) -> Totals:
        if centers is self.centers:
            return self.totals
        self.engine = self.engine_for(self.history)
        self.totals, record = self.engine.sweep(centers)
        self.centers, self.inertia = centers, None
        self.history.append(record)
        return self.totals

    def summary_about(self, mean: Array) -> Summary:
        labels = self.engine.labels()
        if self.inertia is None:
            self._measure(labels, mean, lambda *_: None)
        assert self.inertia is not None
        if self.weights is None:
            sizes = self.totals.weights().astype(np.int64)
        else:
            sizes = np.zeros(len(self.centers), np.int64)
            np.add.at(sizes, labels, 1)
        return Summary(labels, sizes, self.inertia, self.scatter(mean))

    def _measure(self, labels: Array, mean: Array, use: Callable[[Array, int], None]) -> None:
        """Find the inertia and the scatter in one read. `use` gets each block's costs and start."""
        has_scatter = np.array_equal(mean, self.scatter_about)

        def measure(start: int, stop: int) -> tuple[float, float]:
            costs = self._costs(self.centers, labels[start:stop], start)
            use(costs, start)
            return float(costs.sum()), 0.0 if has_scatter else self._scatter(mean, start, stop)

        costs = over_blocks(measure, self.X, self.thread_count)
        self.inertia, scatter = map(math.fsum, zip(*costs, strict=True))
        if not has_scatter:
            self.scatter_about, self.known_scatter = mean, scatter

    def _costs(self, centers: Array, labels: Array, start: int) -> Array:
        distances = self.engine.distances(centers, labels, start)
        if self.weights is not None:
            distances *= self.weights[start : start + len(labels)]
        return distances

    def _scatter(self, mean: Array, start: int, stop: int) -> float:
        return float(self._costs(mean, np.zeros(stop - start, np.int32), start).sum())

    def scatter(self, mean: Array) -> float:
        if not np.array_equal(mean, self.scatter_about):
            parts = over_blocks(lambda *span: self._scatter(mean, *span), self.X, self.thread_count)
            self.scatter_about, self.known_scatter = mean, math.fsum(parts)
        return self.known_scatter

    def residuals(self, mean: Array, columns: Array) -> Array:
        def of_block(start: int, stop: int) -> Array:
            offsets = dense_rows(self.X[start:stop][:, columns], slice(None)) - mean[0, columns]
            weights = np.ones(stop - start) if self.weights is None else self.weights[start:stop]
            return weights @ offsets  # type: ignore[no-any-return]

        return functools.reduce(np.add, over_blocks(of_block, self.X, self.thread_count))

    def exact_moments(self) -> "Counter[int]":
        sums: Any = Counter()
        for row in range(self.X.shape[0]):
            weight = Fraction(1 if self.weights is None else self.weights[row])
            cells = dense_rows(self.X, np.array([row]))[0]
            for column in np.flatnonzero(cells).tolist():
                sums[column] += weight * Fraction(cells[column])
                sums[SQUARES] += weight * Fraction(cells[column]) ** 2
            sums[WEIGHT] += weight
        return sums  # type: ignore[no-any-return]

    def farthest_rows(self, count: int) -> Array:
        """Ties go to the lexicographically least row, so that the order of rows is immaterial."""
        labels, d = self.engine.labels(), self.X.shape[1]

        def estimates_for(start: int, stop: int) -> Array:
            found = self.engine.distances(self.centers, labels[start:stop], start)
            return found if self.weights is None else found * (self.weights[start:stop] > 0)

        peaks = over_blocks(
            lambda *span: (estimates_for(*span).max(), span), self.X, self.thread_count
        )
        best: list[tuple[float, ...]] = []  # Minus the distance, then the row.
        floor, step = 0.0, count
        for peak, span in sorted(peaks, reverse=True):
            estimates = estimates_for(*span) if peak > floor else np.empty(0)
            while len(ids := np.flatnonzero(estimates > floor)):
                ids = ids[np.argsort(-estimates[ids])[:step]]
                estimates[ids] = 0
                rows = dense_rows(self.X, ids + span[0]) + 0.0  # Makes -0.0 into 0.0.
                distances = PlainRows(rows).distances(self.centers, labels[ids + span[0]], 0)
                ranked = np.column_stack([-distances, rows])
                distinct = {row.tobytes(): row for row in ranked}.values()
                best = sorted({*best, *(tuple(row.tolist()) for row in distinct)})[:count]
                floor = -best[-1][0] * (1 - DISTANCE_ERROR) if len(best) == count else 0.0
                step = min(2 * step, max(count, CELLS_IN_A_BLOCK // d))
        return np.array(best).reshape(-1, d + 1)[:, 1:]

    def labels(self) -> Array:
        return self.engine.labels()

    def cluster_costs(self) -> Array:
        labels, k = self.labels(), len(self.centers)

        def costs(start: int, stop: int) -> Array:
            own = labels[start:stop]
            return np.bincount(own, self._costs(self.centers, own, start), k)

        return functools.reduce(np.add, over_blocks(costs, self.X, self.thread_count))

    def costly(self, count: int, seed: int, mean: Array) -> Candidates:
        labels, lottery = self.labels(), Lottery(count, self.X.shape[0], seed)
        self._measure(labels, mean, lottery.enter)
        ids, costs, priorities = lottery.winners()
        assert self.inertia is not None
        return Candidates(ids, labels[ids], costs, priorities, self.inertia)
