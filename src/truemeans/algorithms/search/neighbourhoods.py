"""For many centres: mini-batches in which a row is scored only against the centres near it.

That costs the same however many centres there are, but can miss the nearest. So now and then some
rows are labelled both ways, and if the misses cost too much, a pass scores all the centres.
"""

import math
from collections.abc import Callable

import numpy as np

from truemeans.backends.base import Rows
from truemeans.backends.local.rows import LocalRows
from truemeans.core import paging
from truemeans.core.costs import Cost
from truemeans.core.types import Array, is_dense
from truemeans.cpu.dense import DenseReader
from truemeans.cpu.engine import Batch
from truemeans.cpu.screen.several import Ranker
from truemeans.cpu.search.nearby import RIVALS, NearbyLabeller, Pulls

# These steer results, so they count work, which no machine changes. Here k counts candidates.
VISIT, FULL_LOOK = Cost(cell=40, pair=300, product=2), Cost(cell=40, pair=12, product=1)
LEAST_PRICE = 1.8  # Of a full look, in visits.
FEWEST_ROWS_TO_A_CLUSTER = 8
# Rows that are new start from the nearest of a few centres, if a full look costs so many visits.
PRICE_FOR_HOPPING, ENTRIES_PER_ROOT, HOPS = 20, 4, 3
ROWS_AUDITED, RIVALS_AUDITED = 512, 3
NARROWEST = 5  # Narrower rows have boxes.
# Packing may move this share of the rows by more than that of their distance to a centre.
MOST_BLURRED, FINE_ENOUGH = 0.02, 0.05
MOST_LEAVING = 0.9  # Of a cluster, in one step.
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


def suits_neighbourhoods(rows: LocalRows, k: int, passes: float) -> bool:
    if not is_dense(rows.X) or rows.d < NARROWEST:
        return False
    least_price = LEAST_PRICE if passes > 2 else PRICE_FOR_HOPPING
    return FEWEST_ROWS_TO_A_CLUSTER * k <= rows.n < 2**31 and _price(rows.d, k) >= least_price


def is_fine_enough(rows: Rows, centers: Array, squared_errors: Callable[[Array], Array]) -> bool:
    """Whether packed rows show what parts the clusters, as they may not if those are far apart."""
    ids = np.arange(0, rows.n, 1 + rows.n // ROWS_AUDITED)
    squares = rows.table(ids).least_squares(rows.table_of(centers).take(slice(None)))
    is_blurred = squared_errors(ids) > FINE_ENOUGH**2 * squares
    return bool(np.count_nonzero(is_blurred & (squares > 0)) <= MOST_BLURRED * len(ids))


def _as_items(table: Array) -> Array:
    """Each row as one item, which NumPy moves several times as fast."""
    return np.ascontiguousarray(table).view(f"V{table.itemsize * table.shape[1]}")[:, 0]


class Neighbourhoods:
    """Running means, which it writes to `centers` when asked."""

    def __init__(self, rows: LocalRows, centers: Array, batches: int, steps: int) -> None:
        """For so many batches in a pass, which between them hold each row once."""
        (k, d), candidates, dense = centers.shape, candidates_for(len(centers)), rows.reader()
        self.rows, self.batches, self.steps, self.price = rows, batches, steps, _price(d, k)
        self.labeller = NearbyLabeller(dense, k, rows.is_cosine, candidates)
        self.rivals, self.neighbours = self.labeller.near
        self.labels, self.centers = dense.allocate((rows.n,), np.int32), centers.copy()
        self.ranker = Ranker(dense, k, RIVALS)
        self.among_centers = Ranker(DenseReader(self.centers, rows.thread_count), k, candidates)
        self.stale, self.step, self.refreshed = np.ones(k, bool), 0, 0
        self.full_looks_left = 0 if self.price >= PRICE_FOR_HOPPING else batches
        self.mean_weight = 1.0 if rows.weights is None else float(rows.weights.mean())
        self.labeller.read(centers, np.arange(k))

    def means(self) -> Array:
        """The array is overwritten later."""
        self.labeller.write(self.centers)
        if self.rows.is_cosine:
            self.centers[:] = self.rows.projected(self.centers)
        return self.centers

    def moved(self, centers: Array, chosen: Array) -> None:
        """These centres have leapt."""
        self.labeller.read(centers, chosen)
        self.stale[chosen] = True

    def absorb(self, ids: Array, mass: Array) -> Batch:
        """The next batch."""
        labels = self._from_all(ids) if self.full_looks_left else self._from_nearby(ids, mass)
        self.labels.put(ids, labels)
        self.step += 1
        return Batch(labels, *self.labeller.blend(ids, self._weights_of(ids), labels, mass))

    def _weights_of(self, ids: Array) -> Array:
        return np.ones(len(ids)) if self.rows.weights is None else self.rows.weights[ids]

    def _from_all(self, ids: Array) -> Array:
        centers = self.means()
        # The first steps move centres far, so the look is chosen again after them.
        if self.full_looks_left == self.batches or self.step == 2:
            self.ranker.choose_look(centers, self.full_looks_left * len(ids) // 2)
        self.full_looks_left, self.stale[:] = self.full_looks_left - 1, True
        rivals = self.ranker.nearest_to(ids, centers)
        _as_items(self.rivals).put(ids, _as_items(rivals))
        return rivals[:, 0].copy()

    def _from_nearby(self, ids: Array, mass: Array) -> Array:
        self._refresh(ids)
        is_new, shares = self.step < self.batches, np.maximum(mass / self.mean_weight, 1)
        pulls = Pulls(
            shares.astype(np.float32), np.full(len(ids), NOISE * (not is_new), np.float32), 1.0
        )
        if is_new:
            entries = self.means()[: ENTRIES_PER_ROOT * math.isqrt(len(mass))]
            entered = self.rows.nearest(entries, ids).labels
            self.rivals[ids] = self.neighbours[entered, :RIVALS]
            self.labels[ids] = self.rivals[ids, 0]
        labels = self.labels.take(ids)
        for _ in range(HOPS if is_new else 1):
            labels = self.labeller.visit(ids, labels, pulls)
        if (
            self.step % self.batches == self.batches // 2
            and self.step < FULL_LOOKS_END * self.steps
        ):
            regret = self._regret(ids[:: 1 + len(ids) // ROWS_AUDITED])
            allowed = EARLY_REGRET if self.step < EARLY_PASSES * self.batches else REGRET
            self.full_looks_left = self.batches if regret > allowed * self.price else 0
        return labels

    def _refresh(self, ids: Array) -> None:
        """Find the neighbours of the centres that have leapt; and of all, ever less often."""
        if self.step >= self.refreshed + max(
            2, AGE_TO_REFRESH * self.refreshed, REFRESHING / len(ids) * self.price * len(self.stale)
        ):
            self.stale[:] = True
        if len(stale := np.flatnonzero(self.stale)):
            centers = self.means()
            if len(stale) == len(centers):
                self.refreshed = self.step
                self.among_centers.choose_look(centers, len(stale))
            self.neighbours[stale] = self.among_centers.nearest_to(stale, centers)
            self.stale[:] = False

    def _regret(self, ids: Array) -> float:
        """The share of their cost that these rows would save if they knew all the centres."""
        centers, rows, known = self.means(), self.rows.subset(ids), self.rivals[ids].T
        least, weights = rows.nearest(centers, measure=True).squares, self._weights_of(ids)
        found = np.min(
            [rows.own_squares(centers, labels.copy()) for labels in known[:RIVALS_AUDITED]], axis=0
        )
        return float(((found - least) * weights).sum() / ((least * weights).sum() + 1e-300))

    def settle(self, mass: Array) -> None:
        """Make the means those of the rows' present labels."""
        mass[:] = 0
        for block in paging.blocks(self.rows.n, self.labeller.rows, self.labels, self.rows.weights):
            ids = np.arange(block.start, block.stop)
            self.labeller.blend(ids, self._weights_of(ids), self.labels[block], mass)

    def move_rows_singly(self, ids: Array, mass: Array) -> None:
        """A step of Hartigan's method for many rows at once, as few in any cluster move."""
        self._refresh(ids)
        before, weights = self.labels[ids], self._weights_of(ids)
        shares, pull = ((each / self.mean_weight).astype(np.float32) for each in (mass, weights))
        after = self.labeller.visit(ids, before, Pulls(shares, pull, -1.0))
        moved = np.flatnonzero(before != after)
        ids, before, after, weights = ids[moved], before[moved], after[moved], weights[moved]
        would_empty = np.bincount(before, weights, len(mass)) > MOST_LEAVING * mass
        self.labels[ids] = self.rivals[ids, 0] = after = np.where(
            would_empty[before], before, after
        )
        self.labeller.blend(
            np.tile(ids, 2), np.append(weights, -weights), np.append(after, before), mass
        )
