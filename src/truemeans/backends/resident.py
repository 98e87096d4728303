"""The dataset for rows that this process holds: an engine, and measurements by blocks of rows."""

import functools
import math
from collections import Counter
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from truemeans.backends.base import ResidentRows
from truemeans.backends.cosine import ZeroRows
from truemeans.backends.dataset import DISTANCE_ERROR, NO_CENTERS, SQUARES, WEIGHT, Dataset, Summary
from truemeans.backends.sampling import Candidates, PrioritySampler
from truemeans.core import paging, scratch
from truemeans.core.types import Array, Sweep
from truemeans.cpu.blocks import CELLS_IN_A_BLOCK, dense_rows, label_counts, over_blocks, picked
from truemeans.cpu.engine import Engine, Labelling, Totals, Watch
from truemeans.cpu.layout import lane_totals
from truemeans.cpu.small.plain import PlainLabeller
from truemeans.io import inputs


class ResidentDataset(Dataset):
    def __init__(
        self,
        rows: ResidentRows,
        zero_rows: ZeroRows,
        thread_count: int,
        engine_for: Callable[[list[Sweep]], Engine],
        prices_of: Callable[[], Array | None] = lambda: None,
    ) -> None:
        """`engine_for(history)` is asked before each sweep, and may answer differently."""
        super().__init__(rows.is_cosine, rows.resources, rows.columns_left_out)
        self.X, self.weights, self.zero_rows = rows.X, rows.weights, zero_rows
        self.thread_count, self.engine_for, self.prices_of = thread_count, engine_for, prices_of
        self.inertia: float | None = None
        self.hint: tuple[Array | None, ...] = ()
        self.scatter_about, self.known_scatter = NO_CENTERS, 0.0

    def _sweep(self, centers: Array) -> tuple[Totals, Sweep]:
        self.engine, self.inertia = self.engine_for(self.history), None
        if self.hint and hasattr(self.engine, "expect"):
            self.engine.expect(*self.hint)
        self.hint = ()
        return self.engine.sweep(centers)

    def expect(self, labels: Array | None) -> None:
        self.hint = (labels,)

    def _run_on(self, most: int, watch: Watch) -> int:
        if not hasattr(self.engine, "run_on"):
            return 0
        centers, records = self.engine.run_on(most, watch)
        if records:
            self.centers = self.swept_centers = centers
            self.history, self.inertia = self.history + records, None
        return len(records)

    def prices(self) -> Array | None:
        return self.prices_of()

    def summary_about(self, mean: Array) -> Summary:
        labels, sizes, inertia, scatter = self._summary_about(mean)
        if len(self.zero_rows.ids):
            labels = scratch.copy_of(
                inputs.on_host(labels)
            )  # The engine needs its own for its bounds.
            sizes = sizes - np.bincount(picked(labels, self.zero_rows.ids), minlength=len(sizes))
            sizes[0] += len(self.zero_rows.ids)
        return Summary(self.zero_rows.label(labels), sizes, inertia, scatter)

    def _summary_about(self, mean: Array) -> Summary:
        labels = self.labels()
        inertia = self._measure(labels, mean) if self.inertia is None else self.inertia
        if self.weights is None:
            sizes = self.mass().astype(np.int64)
        else:
            sizes = label_counts(labels, len(self.swept_centers))
        return Summary(labels, sizes, inertia, self.scatter(mean))

    def _measure(self, labels: Array, mean: Array, sampler: PrioritySampler | None = None) -> float:
        """Give the inertia. The same read finds the scatter, and feeds the sampler."""
        has_scatter = np.array_equal(mean, self.scatter_about)
        labellings: list[Labelling] = [(self.swept_centers, labels)]
        labellings += [] if has_scatter else [(mean, None)]
        self.inertia, *scatter = self._total_costs(labellings, sampler)
        if not has_scatter:
            self.scatter_about, self.known_scatter = mean, scatter[0]
        return self.inertia

    def _total_costs(
        self, labellings: list[Labelling], sampler: PrioritySampler | None = None
    ) -> list[float]:
        """Of each pair of centres and labels. With no labels, all rows have the first centre."""

        def of_block(start: int, stop: int) -> list[Array]:
            found = [
                self._costs(
                    centers,
                    np.zeros(stop - start, np.int32) if labels is None else labels[start:stop],
                    start,
                )
                for centers, labels in labellings
            ]
            if sampler is not None:
                sampler.enter(found[0], start)
            return list(map(lane_totals, found))

        if hasattr(self.engine, "block_costs"):
            totals = self.engine.block_costs(self.weights, labellings, sampler and sampler.enter)
        else:
            totals = np.array(self._over_blocks(of_block, labellings)).swapaxes(0, 1)
        return [math.fsum(each.ravel().tolist()) for each in totals]

    def _over_blocks(self, work: Callable[[int, int], Any], labels: Any = None) -> list[Any]:
        return over_blocks(work, self.X, self.thread_count, self.weights, labels)

    def _costs(self, centers: Array, labels: Array, start: int) -> Array:
        distances = self.engine.distances(centers, labels, start)
        if self.weights is not None:
            distances *= self.weights[start : start + len(labels)]
        return distances

    def scatter(self, mean: Array) -> float:
        if not np.array_equal(mean, self.scatter_about):
            self.scatter_about, self.known_scatter = mean, self._total_costs([(mean, None)])[0]
        return self.known_scatter

    def residuals(self, mean: Array, columns: Array) -> Array:
        def of_block(start: int, stop: int) -> Array:
            offsets = dense_rows(self.X[start:stop][:, columns], slice(None)) - mean[0, columns]
            weights = np.ones(stop - start) if self.weights is None else self.weights[start:stop]
            return weights @ offsets  # type: ignore[no-any-return]

        return functools.reduce(np.add, self._over_blocks(of_block))  # type: ignore[no-any-return]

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
            found = self.engine.distances(self.swept_centers, labels[start:stop], start)
            return found if self.weights is None else found * (self.weights[start:stop] > 0)

        peaks = self._over_blocks(lambda *span: (estimates_for(*span).max(), span), labels)
        best: list[tuple[float, ...]] = []  # Minus the distance, then the row.
        floor, step = 0.0, count
        for peak, span in sorted(peaks, reverse=True):
            if peak <= floor:
                break
            paging.drop_pages()
            estimates = estimates_for(*span)
            while len(ids := np.flatnonzero(estimates > floor)):
                ids = ids[np.argsort(-estimates[ids])[:step]]
                estimates[ids] = 0
                rows = dense_rows(self.X, ids + span[0]) + 0.0  # Makes -0.0 into 0.0.
                distances = PlainLabeller(rows).distances(
                    self.swept_centers, labels[ids + span[0]], 0
                )
                ranked = np.column_stack([-distances, rows])
                distinct = {row.tobytes(): row for row in ranked}.values()
                best = sorted({*best, *(tuple(row.tolist()) for row in distinct)})[:count]
                floor = -best[-1][0] * (1 - DISTANCE_ERROR) if len(best) == count else 0.0
                step = min(2 * step, max(count, CELLS_IN_A_BLOCK // d))
        return np.array(best).reshape(-1, d + 1)[:, 1:]

    def labels(self) -> Array:
        return self.engine.labels()

    def cluster_costs(self) -> Array:
        labels, k = self.labels(), len(self.swept_centers)

        def costs(start: int, stop: int) -> Array:
            own = labels[start:stop]
            return np.bincount(own, self._costs(self.swept_centers, own, start), k)

        return functools.reduce(np.add, self._over_blocks(costs, labels))  # type: ignore[no-any-return]

    def costly(self, count: int, seed: int, mean: Array) -> Candidates:
        labels, sampler = self.labels(), PrioritySampler(count, self.X.shape[0], seed)
        inertia = self._measure(labels, mean, sampler)
        ids, costs, priorities = sampler.winners()
        return Candidates(ids, picked(labels, ids), costs, priorities, inertia)
