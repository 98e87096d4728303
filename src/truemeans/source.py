"""Rows in memory, as the searches see them: before any k is fixed."""

import numpy as np

from truemeans import plan
from truemeans.cpu.magnitudes import Magnitudes
from truemeans.datasets.local import LocalDataset, copy_rows, dense_rows
from truemeans.protocols import Array, CostTracker, Matrix


class LocalSource:
    def __init__(
        self, X: Matrix, weights: Array | None, resources: plan.Resources, known: Magnitudes
    ) -> None:
        self.X, self.weights, self.resources, self.known = X, weights, resources, known
        self.n, self.d = X.shape
        self.thread_count = resources.threads or 1

    def dataset(self, k: int, sweeps: int) -> LocalDataset:
        return plan.dataset_for(self.X, self.weights, k, sweeps, self.resources, self.known)

    def subset(self, ids: Array) -> "LocalSource":
        weights = None if self.weights is None else self.weights[ids]
        return LocalSource(
            copy_rows(self.X, ids, self.thread_count), weights, self.resources, self.known
        )

    def take(self, ids: Array) -> Array:
        return dense_rows(self.X, ids)

    def cost_tracker(self, trials: int) -> CostTracker:
        return plan.cost_tracker_for(self.X, self.weights, trials, self.resources)

    def nearest_distances(self, points: Array, centers: Array) -> Array:
        return plan.label(points, centers, self.resources, measure=True)[1]

    def inner_products(self) -> Array:
        rows = self.X.astype(np.float64)
        if not isinstance(rows, np.ndarray):
            return (rows @ rows.T).toarray()  # type: ignore[no-any-return]
        rows -= np.median(rows, axis=0)
        return rows @ rows.T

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
