"""Rows in this process's memory, swept by its own threads."""

import functools
import math
from collections import defaultdict
from collections.abc import Callable
from fractions import Fraction
from typing import TypeVar

import numpy as np

from truemeans.cpu import threads
from truemeans.cpu.plain import PlainRows
from truemeans.matrices import UnitRows
from truemeans.protocols import Array, Engine, Matrix, Summary, Sweep, Totals

T = TypeVar("T")

# Blocks depend on the shape alone, so that sums over them do not depend on the thread count.
CELLS_IN_A_BLOCK = 2**18
MOST_ROWS_IN_A_BLOCK = 2**15
DISTANCE_ERROR = 1e-9


def over_blocks(work: Callable[[int, int], T], X: Matrix, thread_count: int) -> list[T]:
    """`work(start, stop)` for each block of rows, in order."""
    n = X.shape[0]
    size = min(MOST_ROWS_IN_A_BLOCK, max(16, CELLS_IN_A_BLOCK * n // max(1, X.size)))
    if n <= size:
        return [work(0, n)]

    def blocks(_: int, start: int, stop: int) -> list[T]:
        return [work(at, min(at + size, stop)) for at in range(start, stop, size)]

    parts = threads.run(blocks, n, n + 0.5 * X.size, thread_count, size)
    return [result for part in parts for result in part]


def dense_rows(X: Matrix, ids: Array | slice) -> Array:
    rows = X[ids]
    if not isinstance(rows, np.ndarray):
        rows = rows.astype(np.float64).toarray()
    return np.ascontiguousarray(rows, np.float64)


def copy_rows(X: Matrix, ids: Array, thread_count: int) -> Matrix:
    if isinstance(X, UnitRows):
        return UnitRows(copy_rows(X.stored, ids, thread_count), X.lengths[ids])
    if not isinstance(X, np.ndarray) or not X.flags.c_contiguous:
        return X[ids]
    copy = np.empty((len(ids), X.shape[1]), X.dtype)
    threads.run(
        lambda _, start, stop: X.take(ids[start:stop], 0, copy[start:stop], "clip"),
        len(ids),
        0.1 * copy.nbytes,
        thread_count,
    )
    return copy


class LocalDataset:
    totals: Totals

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
        self.history: list[Sweep] = []
        self.centers: Array = np.empty((0, 0))

    def sweep(self, centers: Array) -> Totals:
        if centers is self.centers:
            return self.totals
        self.engine = self.engine_for(self.history)
        self.totals, record = self.engine.sweep(centers)
        self.centers = centers
        self.history.append(record)
        return self.totals

    def summary(self) -> Summary:
        labels, mean = self.engine.labels(), self.totals.overall_mean()

        def both_costs(start: int, stop: int) -> tuple[float, float]:
            own = self._cost(self.centers, labels[start:stop], start)
            return own, self._scatter(mean, start, stop)

        costs = over_blocks(both_costs, self.X, self.thread_count)
        inertia, scatter = map(math.fsum, zip(*costs, strict=True))
        if self.weights is None:
            sizes = self.totals.weights().astype(np.int64)
        else:
            sizes = np.zeros(len(self.centers), np.int64)
            np.add.at(sizes, labels, 1)
        return Summary(labels, sizes, inertia, scatter)

    def _costs(self, centers: Array, labels: Array, start: int) -> Array:
        distances = self.engine.distances(centers, labels, start)
        if self.weights is not None:
            distances *= self.weights[start : start + len(labels)]
        return distances

    def _cost(self, centers: Array, labels: Array, start: int) -> float:
        return float(self._costs(centers, labels, start).sum())

    def _scatter(self, mean: Array, start: int, stop: int) -> float:
        return self._cost(mean, np.zeros(stop - start, np.int32), start)

    def variance_range(self) -> tuple[float, float]:
        return self._variance_range

    @functools.cached_property
    def _variance_range(self) -> tuple[float, float]:
        mean = self.totals.overall_mean()
        costs = over_blocks(
            lambda start, stop: self._scatter(mean, start, stop),
            self.X,
            self.thread_count,
        )
        weight = self.totals.weights().sum()
        variance = math.fsum(costs) / weight / mean.size
        # Measuring from a rounded mean adds the square of that rounding, which may matter.
        coarse = np.flatnonzero(np.spacing(mean[0]) ** 2 > variance * DISTANCE_ERROR / 8)

        def residuals(start: int, stop: int) -> Array:
            offsets = dense_rows(self.X[start:stop, coarse], slice(None)) - mean[0, coarse]
            weights = np.ones(stop - start) if self.weights is None else self.weights[start:stop]
            return weights @ offsets  # type: ignore[no-any-return]

        if len(coarse):
            rounding = np.sum(over_blocks(residuals, self.X, self.thread_count), axis=0) / weight
            variance -= float(rounding @ rounding) / mean.size
        return variance * (1 - 4 * DISTANCE_ERROR), variance * (1 + 4 * DISTANCE_ERROR) + 1e-250

    def exact_variance(self) -> Fraction:
        n, d = self.X.shape
        sums: defaultdict[int, Fraction] = defaultdict(Fraction)
        squares = total = Fraction(0)
        for row in range(n):
            weight = Fraction(1 if self.weights is None else self.weights[row])
            cells = dense_rows(self.X, np.array([row]))[0]
            for column in np.flatnonzero(cells).tolist():
                sums[column] += weight * Fraction(cells[column])
                squares += weight * Fraction(cells[column]) ** 2
            total += weight
        return (
            (squares - sum((value**2 for value in sums.values()), Fraction(0)) / total)
            / total
            / int(d)
        )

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

    def draw_costly(self, count: int, random: "np.random.Generator") -> Array:
        """Priority sampling (Duffield et al., 2007), with a stream of its own for each block."""
        labels, seed = self.labels(), int(random.integers(2**63))

        def highest(priorities: Array) -> Array:
            return (
                np.argpartition(priorities, -count)[-count:]
                if len(priorities) > count
                else np.arange(len(priorities))
            )

        def draw(start: int, stop: int) -> tuple[Array, Array]:
            priorities = self._costs(self.centers, labels[start:stop], start)
            priorities /= 1 - np.random.default_rng([seed, start]).random(stop - start)
            best = highest(priorities)
            return best + start, priorities[best]

        ids, priorities = map(
            np.concatenate, zip(*over_blocks(draw, self.X, self.thread_count), strict=True)
        )
        best = highest(priorities)
        return np.sort(ids[best][priorities[best] > 0])
