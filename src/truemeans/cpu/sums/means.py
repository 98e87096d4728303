"""Rule 3: the quotient of two exact sums, rounded once."""

import functools
import math
import operator
from fractions import Fraction

import numpy as np

from truemeans.core import costs, threads
from truemeans.core.types import Array, Span
from truemeans.cpu.jit import inline, kernel
from truemeans.cpu.simd import (
    Vector,
    bits,
    cast,
    fused_multiply_add,
    lane,
    load,
    splat,
    store,
    where,
)
from truemeans.cpu.sums.limbs import DEPTH, HEADER, Grid, Limbs
from truemeans.cpu.views import LANES, aligned, cells_at, matrix_view, round_up

# Above this, the remainders of the divisions below are exact.
CLEAR_OF_UNDERFLOW = 2.0**-800
LOW_BITS = 2**31 - 1
MOST_BYTES_IN_COPIES = 2**23
SOME_MOVED, SOME_UNSURE, SOME_EMPTY = 1, 2, 4
NONE = np.empty(0, np.intp)


@inline
def _two_sum(left: Vector, right: Vector) -> tuple[Vector, Vector]:
    """The rounded sum and its exact error (Knuth)."""
    total = left + right
    part = total - left
    return total, (left - (total - part)) + (right - part)


@inline
def _read_sums(
    sums: Array, units: Array, cluster: int, column: int, depth: int
) -> tuple[Vector, Vector, Vector]:
    """`high, low, doubt`: each sum is within `doubt` of `high + low`."""
    copies, levels, k, width = sums.shape
    high = low = doubt = splat(0.0, LANES)
    for level in range(depth):
        limb = splat(0, LANES)
        for copy in range(copies):
            limb += load(sums, ((copy * levels + level) * k + cluster) * width + column, LANES)
        if bits(limb != 0):
            for piece in (limb & ~LOW_BITS, limb & LOW_BITS):
                high, error = _two_sum(high, cast(piece, np.float64) * units[level])
                low, error = _two_sum(low, error)
                doubt += abs(error)
    high, low = _two_sum(high, low)
    return high, low, doubt


@inline
def _quotient(total: tuple[Vector, Vector, Vector], weight: tuple[float, float, float]) -> Vector:
    """The correctly rounded quotient, or NaN where double-double arithmetic cannot tell."""
    high, low, doubt = total
    weight_high, weight_low, weight_doubt = weight
    first = high / weight_high
    if not bits(abs(low) + doubt + (abs(weight_low) + weight_doubt) != 0.0):
        return first
    rest, lost = _two_sum(fused_multiply_add(-first, weight_high, high), low)
    rest, also_lost = _two_sum(rest, -first * weight_low)
    second = rest / weight_high
    # The quotient is first + second + (the terms that `doubt` bounds) / weight. Rounding is
    # monotonic, so if both ends of that range round alike, so does the quotient.
    doubt += abs(fused_multiply_add(-second, weight_high, rest)) + abs(lost) + abs(also_lost)
    doubt += abs(first) * (weight_doubt + 2.0**-49 * abs(weight_low))
    exact = (doubt == 0.0) & (splat(weight_doubt + abs(weight_low), LANES) == 0.0)
    reach = where(exact, 0.0, 4.0 * doubt / weight_high + 2.0**-51 * abs(second) + 2.0**-1000)
    mean = first + (second + reach)
    in_range = (abs(high) > CLEAR_OF_UNDERFLOW) & (abs(first) > CLEAR_OF_UNDERFLOW)
    mean = where(in_range & (mean == first + (second - reach)), mean, np.nan)
    return where((high == 0.0) & (total[2] == 0.0), 0.0, mean)


@kernel
def _divide(
    sums: Array,
    headers: Array,
    units: Array,
    one: float,
    old: Array,
    new: Array,
    span: Span,
) -> int:
    d = old.shape[1]
    old_rows = matrix_view(old)
    found = 0
    for cluster in range(span[0], span[1]):
        depth = 0
        for copy in range(len(headers)):
            depth = max(depth, headers[copy, cluster, DEPTH])
        last = d % LANES
        high, low, doubt = _read_sums(sums, units, cluster, d - last, depth)
        weight = (lane(high, last) / one, lane(low, last) / one, lane(doubt, last) / one)
        for column in range(0, d, LANES):
            if weight[0] > 0:
                total = _read_sums(sums, units, cluster, column, depth)
                mean, real = total[0], (1 << min(LANES, d - column)) - 1
                if bits((mean != 0.0) | (total[2] != 0.0)):
                    mean = _quotient(total, weight)
                    found |= SOME_UNSURE if bits(mean != mean) & real else 0
                if not found & SOME_MOVED:
                    before = cells_at(old_rows, cluster * d, column)
                    found |= SOME_MOVED if bits(mean != before) & real else 0
            else:
                mean = cells_at(old_rows, cluster * d, column)
                found |= SOME_EMPTY
            if column + LANES <= d:
                store(new, cluster * d + column, mean)
            else:
                for i in range(d - column):
                    new[cluster, column + i] = lane(mean, i)
    return found


class Sums:
    """The totals of a dataset's clusters."""

    def __init__(
        self, grid: Grid, k: int, d: int, thread_count: int, private: bool = False
    ) -> None:
        """Threads get a copy each while that is cheap, or if `private`; beyond that they share."""
        shape = (len(grid.units), k, round_up(d + 1, LANES))
        affordable = max(1, MOST_BYTES_IN_COPIES // max(1, 8 * math.prod(shape)))
        self.copies = thread_count if private else min(thread_count, affordable)
        self.grid, self.d, self.thread_count = grid, d, thread_count
        self.limbs = Limbs(
            aligned((self.copies, *shape), np.int64, np.zeros),
            aligned((self.copies, k, HEADER), np.int64, np.zeros),
            self.copies < thread_count,
        )

    def exported(self) -> Array:
        """(levels in use, k, width): limbs that add to those of other sums on the same grid."""
        sums = self.limbs.sums[:, : max(1, self.limbs.headers[..., DEPTH].max())]
        return np.asarray(sums.sum(axis=0))

    @classmethod
    def imported(cls, limbs: Array, grid: Grid, d: int) -> "Sums":
        sums = cls(grid._replace(units=grid.units[: len(limbs)]), limbs.shape[1], d, 1)
        sums.limbs.sums[0], sums.limbs.headers[..., DEPTH] = limbs, len(limbs)
        return sums

    def means(self, centers: Array) -> tuple[Array, bool]:
        means, found = self._means(self.limbs.sums, self.limbs.headers, centers)
        self.some_are_empty = found & SOME_EMPTY
        return means, bool((means != centers).any() if found & SOME_UNSURE else found & SOME_MOVED)

    def empty_clusters(self) -> Array:
        return np.flatnonzero(self.weights() == 0) if self.some_are_empty else NONE

    def weights(self) -> Array:
        by_level = self.limbs.sums[..., self.d].sum(axis=0) * self.grid.units[:, None]
        return by_level.sum(axis=0) / self.grid.one / self.grid.weight_scale  # type: ignore[no-any-return]

    def overall_mean(self) -> Array:
        sums = self.limbs.sums.sum(axis=(0, 2), keepdims=True)
        headers = self.limbs.headers.max(axis=(0, 1), keepdims=True)
        return self._means(sums, headers, np.zeros((1, self.d)))[0]

    def _means(self, sums: Array, headers: Array, centers: Array) -> tuple[Array, int]:
        units, one = self.grid.units, self.grid.one
        means = np.empty(centers.shape)
        parts = threads.run(
            lambda _, *span: _divide(sums, headers, units, one, centers, means, span),
            len(centers),
            costs.MEANS.of(*centers.shape),
            self.thread_count,
        )
        found = functools.reduce(operator.or_, parts)
        if not found & SOME_UNSURE:
            return means, found
        for cluster, column in zip(*np.nonzero(np.isnan(means)), strict=True):
            limbs = sums[:, :, cluster, [column, self.d]].sum(axis=0).astype(object)
            total, weight = np.array([Fraction(unit) for unit in units]) @ limbs
            means[cluster, column] = total * Fraction(one) / weight
        return means, found
