"""The global optimum for one column, by dynamic programming over the sorted values.

Clusters are runs, and the least inertia is the greatest total of (sum^2 / weight) over them. The
best start of the last run never moves left as its end moves right, so each layer is filled by
halving (see Grønlund et al., 2017). As in Hirschberg's method, the middle cut is found from both
ends and the halves are then solved apart, so that memory does not grow with k.
"""

from typing import NamedTuple

import numpy as np

from truemeans.cpu import threads
from truemeans.cpu.jit import kernel
from truemeans.cpu.rows import LANES
from truemeans.cpu.simd import lane_max, lane_numbers, load, maximum, splat, where
from truemeans.protocols import Array

TINY_WEIGHT = 1e-300
NANOSECONDS_PER_STATE = 10
STATES_AT_ONCE = 2**17


class Prefixes(NamedTuple):
    """Entry i speaks of the first i values."""

    sums: Array
    weights: Array
    earliest: Array  # Where a run that ends here may start at the earliest.


@kernel
def _fill(
    prefixes: Prefixes,
    before: Array,
    after: Array,
    starts: Array,
    span: tuple[int, int],
    stride: int,
    finest: int,
) -> None:
    """Fill the states inside a span whose ends are known, at each stride down to `finest`."""
    lanes = lane_numbers(np.int64, LANES)
    while stride >= finest:
        for end in range(span[0] + stride, span[1], 2 * stride):
            low = max(starts[end - stride], prefixes.earliest[end])
            high = max(low, min(starts[min(end + stride, span[1])], end - 1))
            most, best = splat(-np.inf, LANES), splat(high, LANES)
            for start in range(low, high + 1, LANES):
                total = prefixes.sums[end] - load(prefixes.sums, start, LANES)
                weight = prefixes.weights[end] - load(prefixes.weights, start, LANES)
                gain = where(weight > TINY_WEIGHT, total / weight * total, 0.0)
                gain = where(lanes <= high - start, gain + load(before, start, LANES), -np.inf)
                best, most = where(gain > most, lanes + start, best), maximum(gain, most)
            after[end] = top = lane_max(most)
            starts[end] = lane_max(where(most == top, best, 0))
        stride //= 2


def _prefixes(values: Array, weights: Array, cuts: Array) -> Prefixes:
    """`values` are centred within each stretch between the forced `cuts`."""
    n = len(values)
    sums, totals = np.zeros((2, n + 1 + LANES))
    np.cumsum(values * weights, out=sums[1 : n + 1])
    np.cumsum(weights, out=totals[1 : n + 1])
    earliest = np.append(0, np.repeat(cuts[:-1], np.diff(cuts)))
    return Prefixes(sums, totals, earliest)


def _gains(prefixes: Prefixes, runs: int, thread_count: int) -> Array:
    """The best total for each number of leading values, in at most this many runs."""
    n = len(prefixes.earliest) - 1
    before, after = np.zeros((2, n + 1 + LANES))
    leading = slice(1, n + 1)
    first = prefixes.sums[leading] ** 2 / prefixes.weights[leading]
    before[leading] = np.where(prefixes.earliest[leading] == 0, first, -np.inf)
    starts = np.zeros(n + 2, np.int64)
    starts[n + 1] = n
    top = 1 << n.bit_length()
    chunk = min(STATES_AT_ONCE, max(1, top // 16))

    def fill(_: int, first: int, last: int) -> None:
        for start in range(first, last, chunk):
            _fill(
                prefixes, before, after, starts, (start, min(start + chunk, n + 1)), chunk // 2, 1
            )

    for _ in range(runs - 1):
        _fill(prefixes, before, after, starts, (0, n + 1), top, chunk if n > 2**12 else 1)
        if n > 2**12:
            threads.run(fill, n + 1, n * NANOSECONDS_PER_STATE, thread_count, chunk)
        before, after = after, before
    return before[: n + 1]


def _centred(values: Array, weights: Array, cuts: Array) -> Array:
    sizes = np.diff(cuts)
    centred: Array = values - np.repeat(values[cuts[:-1] + sizes // 2], sizes)
    means = np.add.reduceat(centred * weights, cuts[:-1]) / np.add.reduceat(weights, cuts[:-1])
    centred -= np.repeat(means, sizes)
    return centred


def _forced_cuts(values: Array, weights: Array, k: int) -> Array:
    """Gaps that no optimal run can span. Centring between them keeps outliers out of the sums."""
    gaps = np.diff(values)
    widest = np.flatnonzero(gaps >= np.partition(gaps, 1 - k)[1 - k])
    widest = np.sort(widest[np.argsort(-gaps[widest], kind="stable")[: k - 1]])
    feasible = _centred(values, weights, np.r_[0, widest + 1, len(values)])
    enough = float((weights * feasible**2).sum())
    spanning = gaps[widest] ** 2 * np.minimum(weights[widest], weights[widest + 1]) / 2
    return np.r_[0, widest[spanning > 2 * enough] + 1, len(values)]  # type: ignore[no-any-return]


def optimal_centers(values: Array, weights: Array, k: int, thread_count: int) -> list[float]:
    """Up to k centres for distinct, ascending values with positive weights."""
    n = len(values)
    if n <= k:
        return values.tolist()  # type: ignore[no-any-return]
    if k == 1:
        return [float(values[0] + (weights * (values - values[0])).sum() / weights.sum())]
    cuts = _forced_cuts(values, weights, k)
    centred, left = _centred(values, weights, cuts), k // 2
    forward = _gains(_prefixes(centred, weights, cuts), left, thread_count)
    backward = _gains(
        _prefixes(centred[::-1], weights[::-1], n - cuts[::-1]), k - left, thread_count
    )
    # Each side needs a value for each of its runs.
    middle = left + int((forward + backward[::-1])[left : n + 1 - (k - left)].argmax())
    return [
        *optimal_centers(values[:middle], weights[:middle], left, thread_count),
        *optimal_centers(values[middle:], weights[middle:], k - left, thread_count),
    ]
