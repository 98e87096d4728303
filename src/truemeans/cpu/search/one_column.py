"""The global optimum for one column, by dynamic programming over the sorted values.

Clusters are runs of values. With a price on each run in place of their number, one pass finds the
cheapest partition, and the price is then adjusted until there are k runs (see Grønlund et al.,
2017). So the time does not depend on k. Where runs are long, a coarse pass first merges the
stretches in which no cut can fall.

Costs are built from Ward's formula alone: joining two runs adds w1 w2 / (w1 + w2) times the squared
gap between their means. No large sums of squares are subtracted, so small runs stay accurate.
"""

from typing import NamedTuple

import numpy as np

from truemeans.core.types import Array
from truemeans.cpu.jit import inline, kernel
from truemeans.cpu.jit.signatures import F64, I64

VALUES_AT_ONCE = 2**20  # Between these, the caller's thread sees Ctrl-C.
FEWEST_BLOCKS = 1024
BLOCKS_PER_RUN = 128
VALUES_TO_REPAY_A_BLOCK = 8
ROUNDING_OF_COSTS = 1e-9


class Prefixes(NamedTuple):
    """Entry i speaks of the values before the i-th."""

    sums: F64  # Weighted, and measured from the first value of the stretch.
    weights: F64
    costs: F64  # Of their cheapest partition, the runs' prices included.
    starts: I64  # Of that partition's last run.


class Queue(NamedTuple):
    """The starts that may yet be the best for the last run, each one later than the one before."""

    starts: I64
    takeovers: I64  # The first end for which a start beats the one before it.
    inertias: F64  # Of the values from the start before.


class Partition(NamedTuple):
    cuts: Array  # From 0 to the number of values.
    inertia: float
    price: float

    @property
    def runs(self) -> int:
        return len(self.cuts) - 1


@inline
def _joining_cost(prefixes: Prefixes, start: int, middle: int, end: int) -> float:
    sums, weights = prefixes.sums, prefixes.weights
    first, second, third = np.uint64(start), np.uint64(middle), np.uint64(end)
    left, right = weights[second] - weights[first], weights[third] - weights[second]
    gap = (sums[third] - sums[second]) / right - (sums[second] - sums[first]) / left
    return gap * gap * (left * right / (left + right)) if min(left, right) > 0 else 0.0


@inline
def _takeover(prefixes: Prefixes, start: int, later: int, lead: float, low: int, stop: int) -> int:
    """The first end above `low` for which `later` beats `start`, or else one beyond `stop`."""
    high, stride = low + 1, 1
    while high <= stop and _joining_cost(prefixes, start, later, high) < lead:
        low, high, stride = high, min(high + stride, stop + 1), 2 * stride
    while high - low > 1:
        middle = (low + high) // 2
        is_behind = _joining_cost(prefixes, start, later, middle) < lead
        low, high = (middle, high) if is_behind else (low, middle)
    return high


@inline
def _sum_stretch(
    values: Array, weights: Array, price: float, prefixes: Prefixes, first: int
) -> int:
    """Sum up to the first gap that costs more to span than a run, and give its place.

    No cheapest run spans such a gap, and starting afresh there keeps outliers out of the sums.
    """
    prefixes.sums[first] = prefixes.weights[first] = total = weight = 0.0
    for i in range(first, len(values)):
        gap = values[i] - values[i - 1]
        if i > first and gap * gap * min(weights[i], weights[i - 1]) > 2 * price:
            return i
        total, weight = total + weights[i] * (values[i] - values[first]), weight + weights[i]
        prefixes.sums[i + 1], prefixes.weights[i + 1] = total, weight
    return len(values)


@kernel
def _advance(
    values: F64,
    weights: F64,
    price: float,
    prefixes: Prefixes,
    queue: Queue,
    ends: tuple[int, int],
    state: tuple[int, int, int, float],
) -> tuple[int, int, int, float]:
    """Find the cheapest partitions for a span of ends.

    The state is the queue's head and tail, the stretch's end, and the inertia of the last run.
    """
    head, tail, stop, inertia = state
    costs = prefixes.costs
    for end in range(ends[0], ends[1]):
        new = end - 1
        if new == stop:
            stop = _sum_stretch(values, weights, price, prefixes, new)
            head, tail, inertia = 0, 0, 0.0
            queue.starts[0] = new
        else:
            between = 0.0  # The inertia from the tail's start up to the new one.
            while True:
                start = queue.starts[tail]
                due = max(end, queue.takeovers[tail]) if tail > head else end
                lead = costs[new] - costs[start] - between
                is_beaten = due > stop or _joining_cost(prefixes, start, new, due) >= lead
                if tail == head or not is_beaten:
                    break
                between += queue.inertias[tail]
                between += _joining_cost(prefixes, queue.starts[tail - 1], start, new)
                tail -= 1
            tail += 1
            queue.starts[tail], queue.inertias[tail] = new, between
            queue.takeovers[tail] = (
                due if is_beaten else _takeover(prefixes, start, new, lead, due, stop)
            )
        while head < tail and queue.takeovers[head + 1] <= end:
            inertia -= _joining_cost(prefixes, queue.starts[head], queue.starts[head + 1], new)
            head += 1
            inertia = inertia - queue.inertias[head] if head < tail else 0.0
        start = queue.starts[head]
        inertia += _joining_cost(prefixes, start, new, end)
        costs[end], prefixes.starts[end] = costs[start] + inertia + price, start
    return head, tail, stop, inertia


def _cheapest_prefixes(values: Array, weights: Array, price: float) -> Prefixes:
    size, state = len(values) + 1, (0, 0, 0, 0.0)
    prefixes = Prefixes(np.empty(size), np.empty(size), np.zeros(size), np.zeros(size, np.int64))
    queue = Queue(np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size))
    for first in range(1, size, VALUES_AT_ONCE):
        ends = (first, min(size, first + VALUES_AT_ONCE))
        state = _advance(values, weights, price, prefixes, queue, ends, state)
    return prefixes


def _merged(values: Array, weights: Array, edges: Array) -> tuple[Array, Array]:
    """The mean and the weight of the values between each edge and the next."""
    firsts, mass = values[edges[:-1]], np.add.reduceat(weights, edges[:-1])
    offsets = weights * (values - np.repeat(firsts, np.diff(edges)))
    return firsts + np.add.reduceat(offsets, edges[:-1]) / mass, mass


def _partition_at(values: Array, weights: Array, cuts: Array, price: float) -> Partition:
    offsets = values - np.repeat(_merged(values, weights, cuts)[0], np.diff(cuts))
    return Partition(cuts, float((offsets * offsets * weights).sum()), price)


def _cheapest_partition(values: Array, weights: Array, price: float) -> Partition:
    starts, cuts = _cheapest_prefixes(values, weights, price).starts.data, [len(values)]
    while cuts[-1]:
        cuts.append(starts[cuts[-1]])
    return _partition_at(values, weights, np.array(cuts[::-1]), price)


def _spliced(fewer: Array, more: Array, k: int) -> Array:
    """Cuts for k runs, from two partitions that are equally cheap at one price.

    Where a run of one lies within a run of the other, they can swap their tails at no cost.
    """
    extra = k + 1 - len(fewer)
    place = int((more[extra + 1 : k + 1] <= fewer[1:]).argmax())
    return np.concatenate([more[: place + extra + 1], fewer[place + 1 :]])


def _optimal_partition(values: Array, weights: Array, k: int) -> Partition:
    """For fewer runs than values. Two partitions close in on k, from below and from above."""
    n = len(values)
    fewer = last = _partition_at(values, weights, np.array([0, n]), np.inf)
    more, price = Partition(np.arange(n + 1), 0.0, 0.0), 2 * fewer.inertia / k**3
    while last.runs != k:
        is_guess = more.price < price < fewer.price
        if not is_guess:  # At this price the two are equally cheap.
            price = max(0.0, fewer.inertia - more.inertia) / (more.runs - fewer.runs)
        last = _cheapest_partition(values, weights, price)
        if fewer.runs < last.runs < more.runs:
            fewer, more = (last, more) if last.runs < k else (fewer, last)
            price *= (last.runs / k) ** 3  # As for any smooth density.
        elif is_guess:
            price = np.inf
        else:
            return _partition_at(values, weights, _spliced(fewer.cuts, more.cuts, k), price)
    return last


def _possible_cuts(values: Array, weights: Array, k: int, blocks: int) -> Array:
    """The places at which an optimal partition may be cut, found from about `2 * blocks` blocks.

    For fixed centres, a value's cost less its square is the least of linear functions of it. So
    spreading each block's weight to its two ends, with the same mean, adds no more cost than it
    adds variance. Under the optimal centres the spread values therefore cost at most `feasible`,
    and a place through which no partition of them is so cheap is not cut.
    """
    n, gaps = len(values), np.diff(values)
    widest = np.flatnonzero(gaps > np.partition(gaps, -blocks // 4)[-blocks // 4])
    gaps[widest] = 0
    # Spreading overstates a block's worth by about its weight times its width, so even that out.
    reach = np.cumsum(np.sqrt(gaps * weights[1:]))
    steps = np.searchsorted(reach, np.linspace(0, reach[-1], blocks, endpoint=False)) + 1
    edges = np.unique(np.r_[widest + 1, steps, np.arange(0, n, n // blocks), n])
    low, high, sizes = values[edges[:-1]], values[edges[1:] - 1], np.diff(edges)
    means, mass = _merged(values, weights, edges)
    _, inertia, price = _optimal_partition(means, mass, k)

    share = np.clip((means - low) / np.where(high > low, high - low, 1), 1e-12, 1 - 1e-12)
    added_variance = (mass * share * (1 - share) * (high - low) ** 2).sum()
    feasible = (inertia + added_variance + k * price) * (1 + ROUNDING_OF_COSTS)
    ends = np.column_stack([low, high]).ravel()
    spread = np.column_stack([mass * (1 - share), mass * share]).ravel()
    forward = _cheapest_prefixes(ends, spread, price).costs
    backward = _cheapest_prefixes(-ends[::-1], spread[::-1].copy(), price).costs
    reached = forward + backward[::-1] <= feasible
    # Odd places are inside a block, and even ones between two.
    possible = np.append(np.repeat(reached[1::2], sizes), True)
    possible[edges[reached[::2]]] = possible[0] = True
    return np.flatnonzero(possible)


def optimal_centers(values: Array, weights: Array, k: int) -> Array:
    """Up to k centres for distinct, ascending values with positive weights."""
    if len(values) <= k:
        return values
    blocks = max(FEWEST_BLOCKS, BLOCKS_PER_RUN * k)
    if k > 1 and len(values) > VALUES_TO_REPAY_A_BLOCK * blocks:
        edges = _possible_cuts(values, weights, k, blocks)
        if k < len(edges) < len(values) * 3 // 4:
            return optimal_centers(*_merged(values, weights, edges), k)
    return _merged(values, weights, _optimal_partition(values, weights, k).cuts)[0]
