"""Rows that this process's kernels can read."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from truemeans.backends import columns, cosine
from truemeans.backends.base import ResidentRows
from truemeans.backends.cosine import NO_ZERO_ROWS, ZeroRows
from truemeans.backends.local import planner, waiting
from truemeans.backends.resident import ResidentDataset
from truemeans.core import limits
from truemeans.core.resources import Resources
from truemeans.core.types import Array, Matrix, SizeLimits, Stored, is_dense
from truemeans.cpu.blocks import copy_rows, digest
from truemeans.cpu.engine import Batch, CostTracker, Nearest
from truemeans.cpu.small.blending import blend_small

if TYPE_CHECKING:
    from truemeans.cpu.dense import DenseReader
    from truemeans.cpu.magnitudes import Magnitudes
    from truemeans.cpu.screen.labeller import ScreenLabeller
    from truemeans.cpu.sparse.engine import SparseLabeller
    from truemeans.cpu.sums.limbs import DataRange

COLUMNS_AT_ONCE = 512


@dataclass(eq=False)
class LocalRows(ResidentRows):
    X: Matrix
    weights: Array | None
    resources: Resources
    is_cosine: bool = False
    known: "Magnitudes | DataRange | None" = None  # The values' range, once they are checked.
    zero_rows: ZeroRows = NO_ZERO_ROWS
    columns_left_out: int = 0
    batch_labellers: "dict[int, ScreenLabeller | SparseLabeller | None]" = field(
        init=False, default_factory=dict
    )

    def __post_init__(self) -> None:
        (self.n, self.d), self.size = self.X.shape, self.X.size
        self.thread_count = self.resources.threads or 1

    @classmethod
    def for_metric(
        cls, metric: str, X: Stored, weights: Array | None, resources: Resources
    ) -> Self:
        if metric == "euclidean":
            return cls(X, weights, resources)
        unit, zeros = cosine.unit_rows(X, resources)
        return cls(unit, zeros.weightless(weights, X.shape[0]), resources, True, None, zeros)

    def is_small(self) -> bool:
        return is_dense(self.X) and waiting.is_small(self.X)

    def expect_fit(self, k: int, searches: bool) -> None:
        if not self.is_small():
            if searches:
                waiting.expect_search(self.X, k)
            waiting.expect_fit(self.X, k)

    def checked(self) -> Self:
        if self.known is not None:
            return self
        if self.is_small():  # Its datasets will look at the values again, which costs little.
            limits.check_range(self.X, "X", largest := limits.largest_magnitude(self.X[:]))
            limits.check_scale(largest)
            return self
        resources = self.resources.settled(self.X)
        known = planner.magnitudes_in(self.X, resources.threads or 1)
        limits.check_scale(known.largest)
        return replace(self, resources=resources, known=known)

    def dataset(self, k: int, sweeps: int, sizes: SizeLimits | None = None) -> ResidentDataset:
        plan = planner.FitPlan(self.X, self.weights, k, sweeps, sizes, self.resources, self.known)
        # Under size limits, rows of zeros must keep the places that they were given.
        zero_rows = NO_ZERO_ROWS if sizes else self.zero_rows
        return ResidentDataset(self, zero_rows, plan.thread_count, plan.engine_for, plan.prices)

    def subset(self, ids: Array) -> Self:
        weights = None if self.weights is None else copy_rows(self.weights, ids)
        X = copy_rows(self.X, ids, self.thread_count)
        return replace(self, X=X, weights=weights, zero_rows=NO_ZERO_ROWS)

    def fetched(self, ids: Array) -> Self:
        return self if len(ids) == self.n else self.subset(ids)

    def digest(self) -> str:
        return digest(self.X, self.weights, self.resources.threads_for(self.X, 1))

    def nearest(self, centers: Array, ids: Array | None = None, measure: bool = False) -> Nearest:
        """For all the rows; or for a batch of those that have been checked, without measuring."""
        k, X = len(centers), self.X
        if ids is not None:
            if k not in self.batch_labellers:
                self.batch_labellers = {
                    k: planner.batch_labeller_for(X, k, len(ids), self.resources)
                }
            if (labeller := self.batch_labellers[k]) is not None:
                return Nearest(labeller.nearest_to(ids, centers), np.empty(0))
            if len(ids) < self.n or not np.array_equal(ids, np.arange(self.n)):
                X = copy_rows(X, ids, self.thread_count)
        return planner.nearest(X, centers, self.resources, measure)

    def own_squares(self, centers: Array, labels: Array) -> Array:
        return planner.own_squares(self.X, centers, labels, self.resources)

    def least_squares(self, centers: Array) -> Array:
        return self.nearest(centers, measure=True).squares

    def rivals(self, mass: Array) -> Array:
        from truemeans.cpu.search.rivals import estimate_rivals

        means, thread_count = self.take(slice(None)), self.resources.threads_for(self.X, self.n)
        return estimate_rivals(means, np.arange(self.n), mass, means, mass, thread_count).clusters

    def absorb(self, ids: Array, means: Array, mass: Array, weighted: bool = True) -> Batch:
        labels = self.nearest(self.projected(means), ids).labels
        weights = self.weights[ids] if weighted and self.weights is not None else np.ones(len(ids))
        if self.is_small():
            return blend_small(self.take(ids), weights, labels, means, mass)
        return self._blend(ids, weights, labels, means, mass)

    def _blend(self, ids: Array, weights: Array, labels: Array, means: Array, mass: Array) -> Batch:
        from truemeans.cpu.search.blending import blend

        return blend(self.X, ids, weights, labels, means, mass, self.thread_count)

    def reader(self) -> "DenseReader":
        """For dense rows. What it allocates beyond the budget goes to scratch files."""
        from truemeans.cpu.dense import DenseReader

        assert is_dense(self.X)
        return DenseReader(self.X, self.thread_count, self.resources.budget_for(self.X))

    def means_of(self, labels: Array, weights: Array, k: int) -> tuple[Array, Array]:
        means, mass = np.zeros((k, self.d)), np.zeros(k)
        if len(ids := np.flatnonzero(weights)):
            self._blend(ids, weights[ids], labels[ids], means, mass)
        return means, mass

    def cost_tracker(self, trials: int) -> CostTracker:
        return planner.cost_tracker_for(self.X, self.weights, trials, self.resources)

    def narrowed(self, k: int, start: Array | None = None) -> tuple[Self, columns.Columns]:
        if is_dense(self.X):
            return self, columns.ALL_COLUMNS
        X, kept = columns.narrowed(self.X, k, start)
        if X is self.X:
            return self, kept
        left_out = self.columns_left_out + self.d - X.shape[1]
        rows = self.checked()  # While a fault can still be named by its own column.
        return replace(rows, X=X, columns_left_out=left_out), kept

    def inner_products(self) -> Array:
        """Of every pair of rows, about any origin."""
        if not is_dense(self.X):
            rows = self.X[:].astype(np.float64)
            return (rows @ rows.T).toarray()  # type: ignore[no-any-return]
        products = np.zeros((self.n, self.n))
        for first in range(0, self.d, COLUMNS_AT_ONCE):
            block = self.X[:, first : first + COLUMNS_AT_ONCE].astype(np.float64)
            block -= np.median(block, axis=0)
            products += block @ block.T
        return products
