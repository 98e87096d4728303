"""The engine for size limits. Each sweep starts from the prices that the last one ended with."""

import math

import numpy as np

from truemeans.cpu import ordering, threads
from truemeans.cpu.dense import DenseRows, RunningSums
from truemeans.cpu.flow import Ledger, balance, paths_for
from truemeans.cpu.limbs import NO_CLUSTER, Grid
from truemeans.cpu.means import Sums
from truemeans.cpu.rows import GIVEN_ORDER, TILE, aligned, read_only, round_up
from truemeans.cpu.transfers import Problem, survey, transfers_for
from truemeans.protocols import Array, Sizes, Sweep

DEEPEST_LIST = 32
MOST_LISTED = 2**25
# The first prices come from every so many rows, if that leaves enough for each cluster.
SAMPLING_STEP = 7
FEWEST_SAMPLED = 24


class LimitedLabeller:
    def __init__(self, dense: DenseRows, weights: Array, k: int, sizes: Sizes) -> None:
        n = dense.rows.n
        self.dense, self.weights, self.k, self.sizes = dense, weights, k, sizes
        depth = min(math.isqrt(n // k) // 3 + 1, DEEPEST_LIST, MOST_LISTED // k**2)
        self.transfers = transfers_for(k, depth)
        self.prices = np.zeros(self.transfers.least.shape[1])
        self.paths = paths_for(len(self.prices))
        self.found = np.full(round_up(n, TILE), NO_CLUSTER, np.int32)
        self.found[:n] = np.arange(n) * k // n
        self.order = np.zeros(n + 2 * TILE, np.uint32)
        self.cost = n * (10 + k * (0.2 + 0.04 * dense.rows.d))
        self.is_priced = False

    def labels(self) -> Array:
        return self.found[: self.dense.rows.n]

    def label(self, centers: Array) -> None:
        n, k, (least, most) = self.dense.rows.n, self.k, self.sizes
        if not self.is_priced and n >= SAMPLING_STEP * FEWEST_SAMPLED * k:
            self.prices[:] = self._prices_of_a_sample(centers)
        problem = Problem(self.dense.rows, self.weights, centers, self.found, self.prices)
        # Listing a row that has moved takes one thread as long as surveying a dozen.
        while len(moved := self._survey(problem)) > n // 12:
            pass
        prices, counts = self.prices[:k], np.bincount(self.labels(), minlength=k)
        quotas = np.where(prices > 0, most, np.where(prices < 0, least, counts.clip(least, most)))
        ledger = Ledger(quotas, np.append(counts - quotas, quotas.sum() - n), least, most)
        while not balance(problem, self.transfers, ledger, self.paths, moved):
            moved = moved[:0]
        prices -= self.prices[k] if least < most else np.median(prices)
        # Rounding may leave a price just on the wrong side of the sink's, which is now 0.
        prices[(quotas < most) & (prices > 0) | (quotas > least) & (prices < 0)] = 0
        self.prices[k], self.is_priced = 0, True

    def _prices_of_a_sample(self, centers: Array) -> Array:
        rows = DenseRows(self.dense.X[::SAMPLING_STEP], self.dense.thread_count)
        weights = read_only(self.weights[::SAMPLING_STEP].copy())
        sizes = self.sizes.scaled(rows.rows.n, self.dense.rows.n)
        sample = LimitedLabeller(rows, weights, self.k, sizes)
        sample.label(centers)
        return sample.prices

    def _survey(self, problem: Problem) -> Array:
        """Gives the rows that moved."""
        before, k = self.labels().copy(), self.k
        starts = np.append(0, ordering.sort_rows(before, k, 0, self.order, self.dense.thread_count))
        # With no prices, rule 2 holds. With them, many rows tie, and moving those is only work.
        keeps_ties = bool(self.prices.any())

        def survey_span(_: int, *span: int) -> None:
            columns = aligned((self.dense.rows.d, TILE), np.float64)
            costs = aligned((k + TILE, TILE), np.float64)
            survey(problem, self.order, starts, span, keeps_ties, self.transfers, columns, costs)

        threads.run(survey_span, k, self.cost, self.dense.thread_count)
        return np.flatnonzero(before != self.labels())


class LimitedEngine(LimitedLabeller):
    def __init__(self, dense: DenseRows, grid: Grid, k: int, sizes: Sizes) -> None:
        super().__init__(dense, grid.weights, k, sizes)
        self.distances = dense.distances
        self.sums = RunningSums(dense, grid, k, threads.worth(dense.thread_count, dense.rows.n))

    def sweep(self, centers: Array) -> tuple[Sums, Sweep]:
        self.label(centers)
        n, sums = self.dense.rows.n, self.sums
        threads.run(
            lambda worker, *span: sums.follow(GIVEN_ORDER, self.found, worker, span),
            n,
            n,
            sums.thread_count,
            TILE,
        )
        return sums, Sweep("flow")
