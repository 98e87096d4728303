"""Annealing on packed rows. With many centres, a row is scored only against those near it.

That costs the same however many centres there are, but can miss the nearest. So now and then some
rows are labelled both ways, and if the misses cost too much, a pass scores all the centres.
"""

import math
from collections.abc import Callable

import numpy as np

from truemeans import cpu
from truemeans.algorithms.search.annealing import revival
from truemeans.backends.base import PackingAnnealer, Rows
from truemeans.backends.local.rows import LocalRows
from truemeans.core import scratch
from truemeans.core.costs import Cost
from truemeans.core.types import Array, is_dense
from truemeans.cpu.annealing.batches import Stretches, endless_batches
from truemeans.cpu.annealing.nearby import NearbyMeans
from truemeans.cpu.annealing.packed_means import PackedMeans
from truemeans.cpu.blocks import picked

KERNELS = ("annealing.ranking", "annealing.packed_means", "annealing.batches")
# These steer results, so they count work, which no machine changes. Here k counts candidates.
VISIT, FULL_LOOK = Cost(cell=40, pair=300, product=2), Cost(cell=40, pair=12, product=1)
LEAST_PRICE = 1.8  # Of a full look, in visits.
FEWEST_ROWS_TO_A_CLUSTER = 8
# Rows that are new start from the nearest of a few centres, if a full look costs so many visits.
PRICE_FOR_HOPPING, ENTRIES_PER_ROOT, HOPS = 20, 4, 3
ROWS_AUDITED = 512
NARROWEST = 5  # Narrower rows have boxes.
FEWEST_PASSES = 2  # That repay packing all the rows.
# Packing may move this share of the rows by more than that of their distance to a centre.
MOST_BLURRED, FINE_ENOUGH = 0.02, 0.05
# The share of the cost that misses may add, for each visit that a full look is worth.
REGRET = 1e-3
EARLY_PASSES, EARLY_REGRET = 2, 4e-3  # Then misses are common, and mend themselves.
FEWEST_FOR_MANY_CANDIDATES = 400
FULL_LOOKS_END = 0.7  # Of the steps.
REFRESHING = 0.5  # Finding them all waits until visits have taken this share of its time.
AGE_TO_REFRESH = 0.3  # All neighbours, as a share of the steps so far.
# A running mean is further from rows than the true one, by about this much over its mass in rows.
# Without that allowance, the centres that remember most would win rows from the others.
NOISE = 0.5


def candidates_for(k: int) -> int:
    return 16 if k < FEWEST_FOR_MANY_CANDIDATES else 32


def _price(d: int, k: int) -> float:
    return FULL_LOOK.of(1, d, k) / VISIT.of(1, d, candidates_for(k))


def _may_be_packed(rows: LocalRows) -> bool:
    return is_dense(rows.X) and rows.d >= NARROWEST and rows.n < 2**31


def suits_packing(rows: LocalRows, passes: float) -> bool:
    return _may_be_packed(rows) and passes >= FEWEST_PASSES and not rows.is_small()


def suits_neighbourhoods(rows: LocalRows, k: int, passes: float) -> bool:
    least_price = LEAST_PRICE if passes > FEWEST_PASSES else PRICE_FOR_HOPPING
    has_enough = rows.n >= FEWEST_ROWS_TO_A_CLUSTER * k
    return _may_be_packed(rows) and has_enough and _price(rows.d, k) >= least_price


def is_fine_enough(rows: Rows, centers: Array, squared_errors: Callable[[Array], Array]) -> bool:
    """Whether packed rows show what parts the clusters, as they may not if those are far apart."""
    ids = np.arange(0, rows.n, 1 + rows.n // ROWS_AUDITED)
    squares = rows.table(ids).least_squares(rows.table_of(centers).take(slice(None)))
    is_blurred = squared_errors(ids) > FINE_ENOUGH**2 * squares
    return bool(np.count_nonzero(is_blurred & (squares > 0)) <= MOST_BLURRED * len(ids))


class PackedAnnealer(PackingAnnealer):
    """It scores every centre."""

    def __init__(
        self, rows: LocalRows, start: Array, batches: int, random: np.random.Generator
    ) -> None:
        self.rows, self.batches, self.random = rows, batches, random
        self.coming, self.step = endless_batches(rows.n, batches, random), 0
        self.centers = start.copy()  # They are brought up to date once in each pass.
        self.means = self._packed(-(-rows.n // batches))

    def _packed(self, size: int) -> PackedMeans:
        cpu.expect(*KERNELS)
        rows = self.rows
        return PackedMeans(rows.reader(), rows.weights, self.centers, rows.is_cosine, size)

    def squared_errors(self, ids: Array) -> Array:
        return self.means.squared_errors(ids)

    def absorb(self, keep: float) -> None:
        self.means.draw(stretches := next(self.coming), keep)
        self._label(stretches)
        self.means.blend()
        self.step += 1
        if not self.step % self.batches:
            self._written()

    def _label(self, stretches: Stretches) -> None:
        self.means.label(len(self.centers))

    def revive(self, idle_share: float, nudge: float) -> None:
        means = self.means
        idle, donors = revival.revive(means.gaps, means.mass, means.totals, idle_share, self.random)
        self._split(idle, donors, nudge)

    def _split(self, idle: Array, donors: Array, nudge: float) -> None:
        self.means.split(idle, donors, nudge)

    def _written(self) -> Array:
        self.means.write(self.centers)
        if self.rows.is_cosine:
            self.centers[:] = self.rows.projected(self.centers)
        return self.centers

    def outcome(self) -> tuple[Array, float]:
        centers = self._written()
        return centers, revival.typical_cost(self.means.totals) * self.means.frame.scale**-2


class NearbyAnnealer(PackedAnnealer):
    means: NearbyMeans

    def __init__(
        self, rows: LocalRows, start: Array, batches: int, steps: int, random: np.random.Generator
    ) -> None:
        super().__init__(rows, start, batches, random)
        self.steps, self.price = steps, _price(rows.d, len(start))
        self.stale, self.refreshed = np.ones(len(start), bool), 0
        self.full_looks_left = 0 if self.price >= PRICE_FOR_HOPPING else batches

    def _packed(self, size: int) -> NearbyMeans:
        cpu.expect("annealing.nearby", *KERNELS)
        rows, candidates = self.rows, candidates_for(len(self.centers))
        return NearbyMeans(
            rows.reader(), rows.weights, self.centers, rows.is_cosine, size, candidates
        )

    def _split(self, idle: Array, donors: Array, nudge: float) -> None:
        super()._split(idle, donors, nudge)
        self.stale[idle] = self.stale[donors] = True

    def _label(self, stretches: Stretches) -> None:
        k, means = len(self.centers), self.means
        if self.full_looks_left:
            self.full_looks_left, self.stale[:] = self.full_looks_left - 1, True
            means.label(k)
            return
        self._refresh()
        if self.step < self.batches:
            means.label(ENTRIES_PER_ROOT * math.isqrt(k))
            for _ in range(HOPS):
                means.visit(0.0)
        else:
            means.visit(NOISE)
        if stretches.turn == self.batches // 2 and self.step < FULL_LOOKS_END * self.steps:
            regret = self._regret(
                stretches.ids(self.rows.n)[:: 1 + means.size // ROWS_AUDITED].copy()
            )
            allowed = EARLY_REGRET if self.step < EARLY_PASSES * self.batches else REGRET
            self.full_looks_left = self.batches if regret > allowed * self.price else 0

    def _refresh(self) -> None:
        """Find the neighbours of the centres that have leapt; and of all, ever less often."""
        affordable = REFRESHING * self.price * len(self.stale) / self.means.size
        if self.step >= self.refreshed + max(2, AGE_TO_REFRESH * self.refreshed, affordable):
            self.stale[:] = True
        if len(stale := self.stale.nonzero()[0]):
            self.refreshed = self.step if len(stale) == len(self.stale) else self.refreshed
            self.means.find_neighbours(stale)
            self.stale[:] = False

    def _regret(self, ids: Array) -> float:
        """The share of their cost that these rows would save if they knew all the centres."""
        known, least = self.means.audit(ids).astype(np.float64)
        weights = 1 if self.rows.weights is None else picked(self.rows.weights, ids)
        return float(((known - least) * weights).sum() / ((least * weights).sum() + 1e-300))

    def move_rows_singly(self, passes: int, report: Callable[[], None]) -> tuple[Array, Array]:
        """Hartigan's method, from the means of the rows' labels. Gives the centres and labels."""
        means = self.means
        means.settle()
        for _ in range(passes * self.batches):
            means.draw(next(self.coming), 1.0)
            self._refresh()
            means.move_rows_singly()
            report()
        return self._written(), scratch.copy_of(means.rivals[:, 0])
