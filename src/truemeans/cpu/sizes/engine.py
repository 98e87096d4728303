"""The engine for size limits. Each sweep starts from the prices that the last one ended with."""

import math

import numpy as np

from truemeans.core import costs, paging, scratch
from truemeans.core.types import Array, SizeLimits, Sweep
from truemeans.cpu import sorting, team
from truemeans.cpu.dense import DenseReader
from truemeans.cpu.engine import Nearest
from truemeans.cpu.layout import TILE, each_thread, round_up
from truemeans.cpu.sizes.flow import Quotas, balance, paths_for, take_stock
from truemeans.cpu.sizes.transfers import Assignment, survey, transfers_for
from truemeans.cpu.sums.limbs import NO_CLUSTER, NO_WEIGHTS, Grid
from truemeans.cpu.sums.means import Sums
from truemeans.cpu.sums.running import RunningSums
from truemeans.cpu.team import Step
from truemeans.cpu.views import GIVEN_ORDER

DEEPEST_LIST = 32
MOST_LISTED = 2**25
ROUNDING = 2.0**-44  # Of the loads, relative to their total.
# The first prices come from every so many rows, if that leaves enough for each cluster.
SAMPLING_STEP = 7
FEWEST_SAMPLED = 24
# Listing one row that has moved takes as long as surveying so many.
SURVEYED_FOR_ONE_LISTED = 12
SURVEYED_FOR_A_LEAP = 8  # If one in so many rows moves, prices come from a sample again.


class FlowLabeller:
    def __init__(
        self, dense: DenseReader, weights: Array | None, k: int, sizes: SizeLimits
    ) -> None:
        n, self.dense, self.k = dense.rows.n, dense, k
        # Under cosine, rows of zeros have lost their weight since the limits were checked.
        self.sizes = sizes.scaled(n, weights) if sizes.by_weight else sizes
        self.weights = NO_WEIGHTS if weights is None else weights
        # A row's weight multiplies either its cost, or else both that and what it counts for.
        self.factors, self.amounts = (
            (NO_WEIGHTS, self.weights) if sizes.by_weight else (self.weights, NO_WEIGHTS)
        )
        self.largest = float(self.amounts.max()) if self.amounts.size else 1.0
        depth = min(math.isqrt(n // k) // 3 + 1, DEEPEST_LIST, max(1, MOST_LISTED // k**2))
        self.transfers = transfers_for(k, depth)
        self.prices = np.zeros(self.transfers.least.shape[1])
        self.paths = paths_for(len(self.prices))
        self.found = scratch.full(round_up(n, TILE), NO_CLUSTER, np.int32)
        for block in paging.blocks(n, self.found):
            self.found[block] = np.arange(block.start, block.stop) * k // n
        self.order = scratch.zeros(n + 2 * TILE, np.uint32)
        self.sorting, self.starts = sorting.sorting_steps(
            self.labels(), k, 0, self.order, dense.thread_count
        )
        self.moved = scratch.empty(n, np.int64)
        least, most, _, by_weight = self.sizes
        self.has_slack = bool((least < most).any())
        # Rounding can make a transfer exceed the heaviest row, which would then go to and fro.
        tolerance = self.largest + ROUNDING * self.sizes.total if by_weight else 0.5
        self.quotas = Quotas(
            np.empty(k), np.empty(k + 1), least, most, self.amounts, self.largest, tolerance
        )
        self.spaces = (
            each_thread(dense.thread_count, (dense.rows.d * TILE,), np.float64),
            each_thread(dense.thread_count, (k + TILE, TILE), np.float64),
        )
        self.cost = costs.SURVEY_TRANSFERS.of(n, dense.rows.d, k)
        self.distances, self.is_priced = dense.distances, False
        self.sample: FlowLabeller | None = None

    def labels(self) -> Array:
        return self.found[: self.dense.rows.n]

    def nearest(self, centers: Array, measure: bool = False) -> Nearest:
        """The cheapest labels that meet the limits, which need not be the nearest."""
        self.label(centers)
        squares = self.distances(centers, self.labels(), 0) if measure else np.empty(0)
        return Nearest(self.labels(), squares)

    def label(self, centers: Array) -> None:
        with paging.all_at_once(self.dense.X, self.found):  # Any row may be next to move.
            self._label(centers)

    def _label(self, centers: Array) -> None:
        n, k, quotas = self.dense.rows.n, self.k, self.quotas
        assignment = Assignment(self.dense.rows, self.factors, centers, self.found, self.prices)
        may_sample = n >= SAMPLING_STEP * FEWEST_SAMPLED * k
        if may_sample and not self.is_priced:
            self._price_by_sample(centers)
        moved = self._survey(assignment)
        # After a centre has leapt, the old prices would leave many rows to pass on one by one.
        if may_sample and self.is_priced and len(moved) > n // SURVEYED_FOR_A_LEAP:
            self._price_by_sample(centers)
            moved = self._survey(assignment)
        while len(moved) > n // SURVEYED_FOR_ONE_LISTED:
            moved = self._survey(assignment)
        while not balance(assignment, self.transfers, quotas, self.paths, moved):
            moved = moved[:0]
        prices, counts = self.prices[:k], quotas.counts
        prices -= self.prices[k] if self.has_slack else np.sort(prices)[k // 2]
        # Rounding may leave a price just on the wrong side of the sink's, which is now 0.
        prices[np.where(prices > 0, counts < quotas.most, counts > quotas.least)] = 0
        self.prices[k], self.is_priced = 0, True

    def unit_prices(self) -> Array:
        """To add to the squared distances of a row of the usual weight."""
        return self.prices[: self.k] / (self.factors.mean() if self.factors.size else 1.0)

    def _price_by_sample(self, centers: Array) -> None:
        if self.sample is None:
            rows = DenseReader(self.dense.X[::SAMPLING_STEP], self.dense.thread_count)
            weights = scratch.copy_of(self.weights[::SAMPLING_STEP])
            if self.sizes.by_weight and not weights.any():
                return
            self.sample = FlowLabeller(
                rows, weights, self.k, self.sizes.scaled(rows.rows.n, weights)
            )
        self.sample.label(centers)
        self.prices[:] = self.sample.prices

    def _survey(self, assignment: Assignment) -> Array:
        """Gives the rows that moved."""
        # With no prices, rule 2 holds. With them, many rows tie, and moving those is only work.
        keeps_ties, order, starts = bool(self.prices.any()), self.order, self.starts
        surveying = survey(assignment, order, starts, keeps_ties, self.transfers, self.spaces)
        team.perform([*self.sorting, Step([surveying], self.k, self.cost)], self.dense.thread_count)
        count = take_stock(assignment, order, starts, self.quotas, self.sizes.total, self.moved)
        return self.moved[:count]


class FlowEngine(FlowLabeller):
    def __init__(self, dense: DenseReader, grid: Grid, k: int, sizes: SizeLimits) -> None:
        super().__init__(dense, grid.weights, k, sizes)
        self.sums = RunningSums(dense, grid, k)
        following = Step([], dense.rows.n, costs.FOLLOW_LABELS.of(dense.rows.n), TILE)
        steps = self.sums.following(following, GIVEN_ORDER, self.found)
        self.summing = [step for step in steps if step.tasks]

    def sweep(self, centers: Array) -> tuple[Sums, Sweep]:
        self.label(centers)
        team.perform(self.summing, self.dense.thread_count)
        return self.sums, Sweep("flow")
