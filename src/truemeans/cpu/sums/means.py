"""Rule 3: the quotient of two exact sums, rounded once."""

import math
from fractions import Fraction

import numpy as np

from truemeans.core import costs, paging, scratch
from truemeans.core.types import Array, Span
from truemeans.cpu import team
from truemeans.cpu.jit import inline, task
from truemeans.cpu.jit.signatures import F64x2
from truemeans.cpu.layout import (
    EMPTY,
    LANES,
    MOVED,
    SHIFT,
    UNSURE,
    aligned,
    new_tally,
    round_up,
    total_of,
)
from truemeans.cpu.simd import (
    Vector,
    bits,
    cast,
    lane,
    lane_numbers,
    lane_sum,
    load,
    load_some,
    splat,
    store_some,
    where,
)
from truemeans.cpu.sums.limbs import Grid, Limbs
from truemeans.cpu.sums.quotients import LOW_BITS, rounded_quotient, two_sum, with_piece

MOST_BYTES_IN_COPIES = 2**23
FEWEST_CLUSTERS_FOR_A_THREAD = 2  # With fewer, threads cannot share the sums by cluster.
COLUMNS_IN_A_PIECE = 4096
NONE = np.empty(0, np.intp)


@inline
def _read_sums(
    sums: Array, units: Array, cluster: int, column: int, depth: int
) -> tuple[Vector, Vector, Vector]:
    """`high, low, doubt`, as in `quotients`."""
    copies, levels, k, width = sums.shape
    high = low = doubt = splat(0.0, LANES)
    for level in range(depth):
        limb = splat(0, LANES)
        for copy in range(copies):
            limb += load(sums, ((copy * levels + level) * k + cluster) * width + column, LANES)
        if bits(limb != 0):
            for piece in (limb & ~LOW_BITS, limb & LOW_BITS):
                high, low, doubt = with_piece(
                    high, low, doubt, cast(piece, np.float64) * units[level]
                )
    high, low = two_sum(high, low)
    return high, low, doubt


@inline
def _quotient(total: tuple[Vector, Vector, Vector], weight: tuple[float, float, float]) -> Vector:
    high, low, doubt = weight
    if not bits(abs(total[1]) + total[2] + (abs(low) + doubt) != 0.0):
        return total[0] / high
    return rounded_quotient(total, (splat(high, LANES), splat(low, LANES), splat(doubt, LANES)))


@task
def _divide(
    worker: int,
    span: Span,
    limbs: Limbs,
    grid: Grid,
    old: F64x2,
    new: F64x2,
    tally: F64x2,
    wants_shift: bool,
) -> None:
    """The span is of pieces of the centres."""
    d, sums, units, counts = old.shape[1], limbs.sums, grid.units, tally[worker]
    pieces, shift = (d + COLUMNS_IN_A_PIECE - 1) // COLUMNS_IN_A_PIECE, splat(0.0, LANES)
    for piece in range(span[0], span[1]):
        cluster, first, depth = piece // pieces, piece % pieces * COLUMNS_IN_A_PIECE, 0
        for copy in range(len(limbs.depths)):
            depth = max(depth, limbs.depths[copy, cluster])
        last, one = d % LANES, grid.one
        high, low, doubt = _read_sums(sums, units, cluster, d - last, depth)
        weight = (lane(high, last) / one, lane(low, last) / one, lane(doubt, last) / one)
        counts[EMPTY] += weight[0] <= 0
        for column in range(first, min(d, first + COLUMNS_IN_A_PIECE), LANES):
            at, left = cluster * d + column, d - column
            if weight[0] > 0:
                total = _read_sums(sums, units, cluster, column, depth)
                mean = total[0]
                if bits((mean != 0.0) | (total[2] != 0.0)):
                    mean = _quotient(total, weight)
                    mean = where(lane_numbers(np.int64, LANES) < left, mean, 0.0)
                    counts[UNSURE] += bits(mean != mean)
                if wants_shift or not counts[MOVED]:
                    move = mean - load_some(old, at, left, LANES)
                    counts[MOVED], shift = counts[MOVED] + bits(move != 0.0), shift + move * move
            else:
                mean = load_some(old, at, left, LANES)
            store_some(new, at, left, mean)
    counts[SHIFT] += lane_sum(shift)


class Sums:
    """The totals of a dataset's clusters."""

    def __init__(
        self, grid: Grid, k: int, d: int, thread_count: int, private: bool = False
    ) -> None:
        """Threads get a copy each while that is cheap, or if `private`; beyond that they share."""
        shape = (len(grid.units), k, round_up(d + 1, LANES))
        size = 8 * math.prod(shape) * min(1, k / FEWEST_CLUSTERS_FOR_A_THREAD / thread_count) ** 2
        # Threads that share go through all the rows at once, which leaves no room for windows.
        may_share = (budget := paging.current_budget()) is None or not budget.has_windows
        most = max(MOST_BYTES_IN_COPIES, 0 if may_share or not budget else budget.room() // 8)
        copies = thread_count if private or size * thread_count <= most else 1
        is_shared, self.grid, self.d = may_share and copies < thread_count, grid, d
        self.thread_count, self.some_are_empty = thread_count, True
        sums = aligned((copies, *shape), np.int64, scratch.zeros)
        self.limbs = Limbs(sums, np.zeros((copies, k), np.int64), is_shared)

    def exported(self) -> Array:
        """(levels in use, k, width): limbs that add to those of other sums on the same grid."""
        used = self.limbs.sums[:, : max(1, self.limbs.depths.max())]
        return used[0] if len(used) == 1 else np.asarray(used.sum(axis=0))

    @classmethod
    def imported(cls, limbs: Array, grid: Grid, d: int, thread_count: int = 1) -> "Sums":
        sums = cls(grid._replace(units=grid.units[: len(limbs)]), 0, d, thread_count)
        depths = np.full((1, limbs.shape[1]), len(limbs))
        sums.limbs = Limbs(np.require(limbs[None], requirements=["C", "A"]), depths, False)
        return sums

    def dividing(
        self, old: Array, new: Array, tally: Array, wants_shift: bool, limbs: Limbs | None = None
    ) -> team.Step:
        """It leaves NaN for the means that it cannot round for sure."""
        (k, d), limbs = old.shape, limbs or self.limbs
        divide = _divide(limbs, self.grid, old, new, tally, wants_shift)
        cost = costs.MEANS.of(k, d) + costs.COPY.of(len(limbs.sums) * k, d)
        return team.Step([divide], k * -(-d // COLUMNS_IN_A_PIECE), cost)

    def means(self, centers: Array) -> tuple[Array, bool]:
        means, tally = self._means(self.limbs, centers)
        self.some_are_empty = total_of(tally, EMPTY) > 0
        moved = (means != centers).any() if total_of(tally, UNSURE) else total_of(tally, MOVED)
        return means, bool(moved)

    def empty_clusters(self) -> Array:
        return np.flatnonzero(self.weights() == 0) if self.some_are_empty else NONE

    def weights(self) -> Array:
        by_level = self.limbs.sums[..., self.d].sum(axis=0) * self.grid.units[:, None]
        return by_level.sum(axis=0) / self.grid.one / self.grid.weight_scale  # type: ignore[no-any-return]

    def overall_mean(self) -> Array:
        sums = self.limbs.sums.sum(axis=(0, 2), keepdims=True)
        limbs = Limbs(sums, self.limbs.depths.max(keepdims=True), False)
        return self._means(limbs, np.zeros((1, self.d)))[0]

    def _means(self, all_limbs: Limbs, centers: Array) -> tuple[Array, Array]:
        units, one, sums = self.grid.units, self.grid.one, all_limbs.sums
        means, tally = np.empty(centers.shape), new_tally(self.thread_count)
        team.perform([self.dividing(centers, means, tally, False, all_limbs)], self.thread_count)
        if not total_of(tally, UNSURE):
            return means, tally
        for cluster, column in zip(*np.nonzero(np.isnan(means)), strict=True):
            limbs = sums[:, :, cluster, [column, self.d]].sum(axis=0).astype(object)
            total, weight = np.array([Fraction(unit) for unit in units]) @ limbs
            means[cluster, column] = total * Fraction(one) / weight
        return means, tally
