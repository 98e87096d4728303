"""The global optimum for one column, by dynamic programming over the sorted values.

Clusters are runs, and the least inertia is the greatest total of (sum^2 / weight) over them. The
best start of the last run never moves left as its end moves right, so each layer is filled by
halving (see Grønlund et al., 2017). As in Hirschberg's method, the middle cut is found from both
ends and the halves are then solved apart, so that memory does not grow with k. Beforehand, a coarse
pass merges the stretches in which no cut can fall.
"""

from collections.abc import Iterator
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
FEWEST_BLOCKS = 1024
BLOCKS_PER_RUN = 128
MOST_COARSE_STATES = 2**21
ROUNDING_OF_GAINS = 1e-9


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


def _gains(
    values: Array, weights: Array, cuts: Array, runs: int, thread_count: int
) -> Iterator[Array]:
    """For 1 up to `runs`, the best total of each number of leading values in at most so many runs.

    Each answer is overwritten two answers later.
    """
    n, prefixes = len(values), _prefixes(values, weights, cuts)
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
        yield before[: n + 1]
        _fill(prefixes, before, after, starts, (0, n + 1), top, chunk if n > 2**12 else 1)
        if n > 2**12:
            threads.run(fill, n + 1, n * NANOSECONDS_PER_STATE, thread_count, chunk)
        before, after = after, before
    yield before[: n + 1]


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


def _merged(values: Array, weights: Array, edges: Array) -> tuple[Array, Array]:
    """The mean and the weight of the values between each edge and the next."""
    firsts, mass = values[edges[:-1]], np.add.reduceat(weights, edges[:-1])
    offsets = weights * (values - np.repeat(firsts, np.diff(edges)))
    return firsts + np.add.reduceat(offsets, edges[:-1]) / mass, mass


def _possible_cuts(
    values: Array, weights: Array, cuts: Array, k: int, blocks: int, thread_count: int
) -> Array:
    """The places at which an optimal partition may be cut, found from about `2 * blocks` blocks.

    For fixed centres, a value's gain is the greatest of linear functions of it. So spreading each
    block's weight to its two ends, with the same mean, lowers no gain: under the optimal centres,
    the spread values reach at least `feasible`, the best total of whole blocks. A place through
    which no partition of the spread values does so is therefore not cut.
    """
    n = len(values)
    # Spreading overstates a block's gain by about its weight times its width, so even that out.
    reach = np.cumsum(np.sqrt(np.abs(np.diff(values)) * weights[1:]))
    steps = np.searchsorted(reach, np.linspace(0, reach[-1], blocks, endpoint=False)) + 1
    edges = np.unique(np.r_[cuts, steps, np.arange(0, n, n // blocks)])
    low, high, sizes = values[edges[:-1]], values[edges[1:] - 1], np.diff(edges)
    means, mass = _merged(values, weights, edges)
    forced = np.searchsorted(edges, cuts)
    *_, whole = _gains(means, mass, forced, k, thread_count)
    feasible = whole[-1] * (1 - ROUNDING_OF_GAINS)

    share = np.clip((means - low) / np.where(high > low, high - low, 1), 1e-12, 1 - 1e-12)
    ends = np.column_stack([low, high]).ravel()
    spread = np.column_stack([mass * (1 - share), mass * share]).ravel()
    forward = [layer.copy() for layer in _gains(ends, spread, 2 * forced, k - 1, thread_count)]
    reached = np.zeros(len(ends) + 1, bool)
    for layer in _gains(
        ends[::-1], spread[::-1], len(ends) - 2 * forced[::-1], k - 1, thread_count
    ):
        reached |= forward.pop() + layer[::-1] >= feasible
    # Odd places are inside a block, and even ones between two.
    possible = np.append(np.repeat(reached[1::2], sizes), True)
    possible[edges[reached[::2]]] = possible[cuts] = True
    return np.flatnonzero(possible)


def optimal_centers(values: Array, weights: Array, k: int, thread_count: int) -> list[float]:
    """Up to k centres for distinct, ascending values with positive weights."""
    n = len(values)
    if n <= k:
        return values.tolist()  # type: ignore[no-any-return]
    if k == 1:
        return [float(values[0] + (weights * (values - values[0])).sum() / weights.sum())]
    cuts = _forced_cuts(values, weights, k)
    centred, left = _centred(values, weights, cuts), k // 2
    blocks = max(FEWEST_BLOCKS, BLOCKS_PER_RUN * k)
    if n > 8 * blocks and k * blocks <= MOST_COARSE_STATES:
        edges = _possible_cuts(centred, weights, cuts, k, blocks, thread_count)
        if k < len(edges) < n * 3 // 4:
            return optimal_centers(*_merged(values, weights, edges), k, thread_count)
    *_, forward = _gains(centred, weights, cuts, left, thread_count)
    *_, backward = _gains(centred[::-1], weights[::-1], n - cuts[::-1], k - left, thread_count)
    # Each side needs a value for each of its runs.
    middle = left + int((forward + backward[::-1])[left : n + 1 - (k - left)].argmax())
    return [
        *optimal_centers(values[:middle], weights[:middle], left, thread_count),
        *optimal_centers(values[middle:], weights[middle:], k - left, thread_count),
    ]
