"""Rows in memory, as the algorithms see them: before any k is fixed."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from truemeans import directions, paging, passes, plan, storage
from truemeans.datasets.blocks import copy_rows, dense_rows, digest
from truemeans.datasets.drawing import spread_out
from truemeans.matrices import is_dense
from truemeans.protocols import Array, Batch, CostTracker, Dataset, Matrix, Sizes
from truemeans.resources import Resources, settled, thread_count_for

if TYPE_CHECKING:
    from truemeans.cpu.magnitudes import Magnitudes

COLUMNS_AT_ONCE = 512


class BaseSource:
    """What does not depend on where the rows are."""

    d: int
    resources: Resources
    is_spherical: bool
    is_remote = False

    def admissible(self, centers: Array) -> Array:
        if not self.is_spherical:
            return centers
        first_axis = np.broadcast_to(np.eye(1, self.d), centers.shape)
        return directions.unit_centers(centers.copy(), first_axis, self.resources)

    def nearest_distances(self, points: Array, centers: Array) -> Array:
        return passes.label(points, centers, self.resources, measure=True)[1]

    def gaps(self, points: Array, centers: Array, labels: Array) -> Array:
        return passes.own_squares(points, centers, labels, self.resources)

    def merging_partners(self, centers: Array, mass: Array) -> Array:
        from truemeans.cpu.rivals import estimate_rivals

        own, threads = np.arange(len(mass)), thread_count_for(self.resources, centers, len(mass))
        return estimate_rivals(centers, own, mass, centers, mass, threads).clusters

    def _for_the_metric(self, dataset: Any) -> Dataset:
        if self.is_spherical:
            dataset = directions.SphericalDataset(dataset, self.resources)
        return cast(Dataset, dataset)


@dataclass(eq=False)
class LocalSource(BaseSource):
    X: Matrix
    weights: Array | None
    resources: Resources
    is_spherical: bool = False
    known: "Magnitudes | None" = None
    labellers: dict[int, Callable[[Array, Array], Array]] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        self.n: int = self.X.shape[0]
        self.d = self.X.shape[1]
        self.stored_cells: int = self.X.size
        self.thread_count = self.resources.threads or 1

    def checked(self) -> "LocalSource":
        """For work on samples: a fault that was met in one could not be given its row."""
        if self.known is not None:
            return self
        resources = settled(self.resources, self.X)
        return replace(
            self, resources=resources, known=plan.check_for_fit(self.X, resources.threads or 1)
        )

    def dataset(self, k: int, sweeps: int, sizes: Sizes | None = None) -> Dataset:
        dataset = plan.dataset_for(
            self.X, self.weights, k, sweeps, self.resources, self.known, sizes
        )
        return self._for_the_metric(dataset)

    def subset(self, ids: Array) -> "LocalSource":
        """A copy, which comes out of the budget; or from a file, goes to disk if it is large."""
        weights = None if self.weights is None else self.weights[ids]
        threads, memory = self.resources
        if memory is None or not paging.is_mapped(self.X):
            return replace(self, X=copy_rows(self.X, ids, self.thread_count), weights=weights)
        room = storage.Room(memory // 3)
        X = copy_rows(self.X, ids, self.thread_count, room.zeros)
        resources = Resources(threads, memory - (memory // 3 - room.left))
        return replace(self, X=X, weights=weights, resources=resources)

    def sample(self, count: int, random: "np.random.Generator") -> "LocalSource":
        if count >= self.n:
            return self
        if self.weights is None:
            return self.subset(spread_out(self.n, count, random))
        weighted = np.flatnonzero(self.weights)
        return self.subset(weighted[spread_out(len(weighted), count, random)])

    def narrowed(self) -> tuple["LocalSource", Array]:
        X, is_used = self.X, np.zeros(self.d, bool)
        indices = X.indices[: X.nnz]
        is_used[indices] = is_used[0] = True
        columns = np.flatnonzero(is_used)
        places = np.empty(self.d, indices.dtype)
        places[columns] = np.arange(len(columns))
        parts = (X.data[: X.nnz], places.take(indices), X.indptr)
        return replace(self, X=type(X)(parts, shape=(self.n, len(columns)))), columns

    def mean_variance(self) -> float:
        dataset = self.dataset(1, 1)
        dataset.sweep(self.take(np.zeros(1, np.intp)))
        return dataset.variance_range()[0]

    def take(self, ids: Array) -> Array:
        return dense_rows(self.X, ids)

    def fetched(self, ids: Array) -> "LocalSource":
        return self if len(ids) == self.n else self.subset(ids)

    def own_distances(self, centers: Array, labels: Array) -> Array:
        return passes.own_squares(self.X, centers, labels, self.resources)

    def means_of(self, labels: Array, weights: Array, k: int) -> tuple[Array, Array]:
        from truemeans.cpu.blending import blend

        means, mass = np.zeros((k, self.d)), np.zeros(k)
        if len(ids := np.flatnonzero(weights)):
            blend(self.X, ids, weights[ids], labels[ids], means, mass, self.thread_count)
        return means, mass

    def move_rows_singly(self, labels: Array, means: Array, mass: Array) -> float:
        from truemeans.cpu.single_moves import move_rows_singly

        weights = np.ones(self.n) if self.weights is None else self.weights
        return move_rows_singly(self.X, weights, labels, means, mass, self.thread_count)

    def digest(self) -> str:
        return digest(self.X, self.weights, thread_count_for(self.resources, self.X, 16))

    def absorb(self, ids: Array, means: Array, mass: Array, weighted: bool = True) -> Batch:
        from truemeans.cpu.blending import blend

        k = len(means)
        if k not in self.labellers:
            self.labellers = {k: passes.batch_labeller_for(self.X, k, self.resources, self.known)}
        labels = self.labellers[k](ids, self.admissible(means))
        weights = self.weights[ids] if weighted and self.weights is not None else np.ones(len(ids))
        return blend(self.X, ids, weights, labels, means, mass, self.thread_count)

    def cost_tracker(self, trials: int) -> CostTracker:
        return plan.cost_tracker_for(self.X, self.weights, trials, self.resources)

    def inner_products(self) -> Array:
        if not is_dense(self.X):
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


def source_for(
    X: Matrix, weights: Array | None, metric: str, resources: Resources
) -> tuple[LocalSource, Array]:
    """The source, and the rows that take no part under this metric."""
    if metric == "euclidean":
        return LocalSource(X, weights, resources), np.empty(0, np.intp)
    X, zeros = directions.unit_rows(X, resources)
    weights = directions.without_rows(weights, zeros, X.shape[0])
    directions.check_some_weight(weights)
    return LocalSource(X, weights, resources, is_spherical=True), zeros
