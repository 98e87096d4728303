"""A dense array as the compiled engines see it."""

import functools
from typing import Any

import numpy as np

from truemeans.core import costs, paging, scratch
from truemeans.core.paging import Budget
from truemeans.core.types import Array, Dense
from truemeans.cpu import team
from truemeans.cpu.blocks import rows_in_a_block
from truemeans.cpu.engine import CostTaker, Labelling
from truemeans.cpu.exact.distances import Measures, measure
from truemeans.cpu.jit import Task
from truemeans.cpu.layout import LANES, TILE, aligned
from truemeans.cpu.views import view_of

CELLS_IN_CACHE, COSTS_AT_ONCE = 2**17, 2**19
NOTHING, NO_TOTALS, ALL_FIRST = np.empty(0), np.empty((0, LANES)), np.empty(0, np.int32)


class DenseReader:
    def __init__(self, X: Dense, thread_count: int, budget: Budget | None = None) -> None:
        """The budget is for calls that have none of their own."""
        self.X, self.rows, self.thread_count = X, view_of(X), thread_count
        self.budget = paging.current_budget() or budget
        # Several tasks on a span of so many rows find them still in the cache.
        self.rows_in_cache = max(1, CELLS_IN_CACHE // (self.rows.d + LANES) // TILE) * TILE

    def allocate(self, shape: tuple[int, ...], dtype: Any, zeroed: bool = False) -> Array:
        """For arrays that grow with the rows."""
        if self.budget is not None:
            return aligned(shape, dtype, functools.partial(scratch.zeros, budget=self.budget))
        return aligned(shape, dtype, np.zeros if zeroed else np.empty)

    def measuring(self, centers: Array, labels: Array, squares: Array, start: int = 0) -> Task:
        return measure(self.rows, start, centers, labels, Measures(NOTHING, squares, NO_TOTALS, 1))

    def distances(self, centers: Array, labels: Array, start: int) -> Array:
        squares = (scratch.empty if (count := len(labels)) == self.rows.n else np.empty)(
            count, float
        )
        # A block of the rows is measured by one thread, as the others have blocks of their own.
        thread_count = self.thread_count if count == self.rows.n else 1
        cost = costs.MEASURE.of(count, self.rows.d)
        team.run(self.measuring(centers, labels, squares, start), count, cost, thread_count, LANES)
        return squares

    def block_costs(
        self, weights: Array | None, labellings: list[Labelling], take: CostTaker | None
    ) -> Array:
        """For each pair of centres and labels, the `lane_totals` of each block's weighted costs.

        With no labels, all rows belong to the first centre. `take` is given the first pair's costs.
        """
        n, block = self.rows.n, rows_in_a_block(self.X)
        totals = np.empty((len(labellings), -(-n // block), LANES))
        size = n if take is None else min(n, COSTS_AT_ONCE // block * block)
        squares = NOTHING if take is None else np.empty(size)
        for start in range(0, n, size):
            span, count = slice(start, start + size), min(size, n - start)
            own = NOTHING if weights is None else weights[span]
            tasks = [
                measure(
                    self.rows,
                    start,
                    centers,
                    ALL_FIRST if labels is None else labels[span],
                    Measures(
                        own, NOTHING if place else squares, totals[place, start // block :], block
                    ),
                )
                for place, (centers, labels) in enumerate(labellings)
            ]
            cost = len(tasks) * costs.MEASURE.of(count, self.rows.d)
            team.perform([team.Step(tasks, count, cost, block, block)], self.thread_count)
            if take is not None:
                take(squares[:count] if weights is None else squares[:count] * own, start)
        return totals
