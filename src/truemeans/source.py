"""Rows in memory, as the searches see them: before any k is fixed."""

from collections.abc import Callable

import numpy as np

from truemeans import plan
from truemeans.cpu.blending import blend
from truemeans.cpu.magnitudes import Magnitudes
from truemeans.cpu.rows import rows_of
from truemeans.cpu.sparse_rows import sparse_rows_of
from truemeans.datasets.local import LocalDataset, copy_rows, dense_rows
from truemeans.protocols import Array, Batch, CostTracker, Matrix

COLUMNS_AT_ONCE = 512


class LocalSource:
    def __init__(
        self, X: Matrix, weights: Array | None, resources: plan.Resources, known: Magnitudes
    ) -> None:
        self.X, self.weights, self.resources, self.known = X, weights, resources, known
        (self.n, self.d), self.stored_cells = X.shape, X.size
        self.thread_count = resources.threads or 1
        self.labellers: dict[int, Callable[[Array, Array], Array]] = {}

    def dataset(self, k: int, sweeps: int) -> LocalDataset:
        return plan.dataset_for(self.X, self.weights, k, sweeps, self.resources, self.known)

    def subset(self, ids: Array) -> "LocalSource":
        weights = None if self.weights is None else self.weights[ids]
        return LocalSource(
            copy_rows(self.X, ids, self.thread_count), weights, self.resources, self.known
        )

    def take(self, ids: Array) -> Array:
        return dense_rows(self.X, ids)

    def absorb(self, ids: Array, means: Array, mass: Array) -> Batch:
        k, X = len(means), self.X
        if k not in self.labellers:
            self.labellers = {k: plan.batch_labeller_for(X, k, self.resources, self.known)}
        labels = self.labellers[k](ids, means)
        rows = rows_of(X) if isinstance(X, np.ndarray) else sparse_rows_of(X)
        weights = np.ones(len(ids)) if self.weights is None else self.weights[ids]
        return blend(rows, ids, weights, labels, means, mass, self.thread_count)

    def cost_tracker(self, trials: int) -> CostTracker:
        return plan.cost_tracker_for(self.X, self.weights, trials, self.resources)

    def nearest_distances(self, points: Array, centers: Array) -> Array:
        return plan.label(points, centers, self.resources, measure=True)[1]

    def inner_products(self) -> Array:
        if not isinstance(self.X, np.ndarray):
            rows = self.X.astype(np.float64)
            return (rows @ rows.T).toarray()  # type: ignore[no-any-return]
        products = np.zeros((self.n, self.n))
        for first in range(0, self.d, COLUMNS_AT_ONCE):
            block = self.X[:, first : first + COLUMNS_AT_ONCE].astype(np.float64)
            block -= np.median(block, axis=0)
            products += block @ block.T
        return products

    def distinct_values(self) -> tuple[Array, Array]:
        column = dense_rows(self.X, slice(None))[:, 0]
        if self.weights is None:
            values, counts = np.unique(column, return_counts=True)
            return values, counts.astype(np.float64)
        values, places = np.unique(column, return_inverse=True)
        weights = np.bincount(places, self.weights)
        return values[weights > 0], weights[weights > 0]


def checked_source(X: Matrix, weights: Array | None, resources: plan.Resources) -> LocalSource:
    """Checks all of X first, as a fault met in a sample could not be given its row."""
    resources = plan.settled(resources, X)
    return LocalSource(X, weights, resources, plan.check_for_fit(X, resources.threads or 1))
