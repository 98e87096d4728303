"""For k-means++ on sparse rows and on small tables, which are measured against every candidate."""

from collections.abc import Callable

import numpy as np

from truemeans.core.types import Array


class MeasuredCosts:
    """Each row's squared distance to the nearest centre chosen so far."""

    block = 1024

    def __init__(self, n: int, weights: Array | None, table_for: Callable[[Array], Array]) -> None:
        """`table_for(candidates)` has a row of squared distances for each."""
        self.weights, self.table_for = 1.0 if weights is None else weights, table_for
        self.costs = np.full(n, np.inf)

    def gains(self, candidates: Array) -> Array:
        self.trials = np.minimum(self.table_for(candidates), self.costs, order="C")
        return np.asarray(-(self.trials * self.weights).sum(axis=1))

    def commit(self, index: int) -> Array:
        self.costs, starts = self.trials[index], np.arange(0, len(self.costs), self.block)
        return np.asarray(np.add.reduceat(self.costs * self.weights, starts))
