"""For size limits: the cheapest labels that meet them, as a minimum-cost flow.

The nodes are the clusters, and a sink to which each cluster hands its *quota* of rows. Every row
always has the least sum of cost and price, a cluster priced above the sink has its largest quota,
and one priced below its smallest. By duality, the labels are optimal as soon as each size equals
its quota. Each surplus row is passed to a cluster in want along the cheapest chain of transfers,
and prices rise so that those three things stay true (successive shortest paths).
"""

from typing import NamedTuple

import numpy as np

from truemeans.core.types import Array
from truemeans.cpu.jit import as_int, inline, kernel
from truemeans.cpu.simd import lane_min, lane_numbers, load, minimum, splat, store, where
from truemeans.cpu.sizes.transfers import (
    MEMBERS_AT_ONCE,
    Assignment,
    Transfers,
    list_transfers,
    refresh,
)
from truemeans.cpu.views import LANES, TILE

# Work is counted in rough processor cycles. After so many, the caller's thread sees Ctrl-C.
WORK_AT_ONCE = 5 * 10**7
CYCLES_FOR_A_NODE = 40


class Quotas(NamedTuple):
    counts: Array  # For each cluster.
    surplus: Array  # For each node.
    least_size: int
    most_size: int


class Paths(NamedTuple):
    """The state of Dijkstra's search, with a place for each node."""

    open: Array  # The best length so far, or inf once settled.
    entry: Array  # The price, or inf once settled.
    lengths: Array  # Of the settled.
    parents: Array
    settled: Array  # In order.
    members: Array


def paths_for(width: int) -> Paths:
    members = np.zeros(MEMBERS_AT_ONCE + 2 * TILE, np.int32)
    open_lengths, entry, lengths = np.empty((3, width))
    parents, settled = np.empty((2, width), np.int64)
    return Paths(open_lengths, entry, lengths, parents, settled, members)


@inline
def _relax(paths: Paths, least: Array, node: int, base: float) -> int:
    """Extend the paths through `node`, and give the nearest node that is not settled."""
    nearest, places = splat(np.inf, LANES), splat(0, LANES)
    for at in range(0, len(paths.open), LANES):
        known = load(paths.open, at, LANES)
        through = load(least[node], at, LANES) + load(paths.entry, at, LANES) + base
        store(paths.parents, at, where(through < known, node, load(paths.parents, at, LANES)))
        known = minimum(through, known)
        store(paths.open, at, known)
        places = where(known < nearest, lane_numbers(np.int64, LANES) + at, places)
        nearest = minimum(known, nearest)
    return lane_min(where(nearest == lane_min(nearest), places, len(paths.open)))  # type: ignore[no-any-return]


@inline
def _cheapest_chain(
    assignment: Assignment, transfers: Transfers, surplus: Array, paths: Paths, source: int
) -> tuple[int, int]:
    """Find the nearest node in want, and raise the prices. Returns it, and the work done."""
    prices, least, sink = assignment.prices, transfers.least, len(assignment.centers)
    for node in range(len(prices)):
        paths.open[node], paths.entry[node] = np.inf, prices[node]
    paths.open[source] = 0.0
    node, count, work = source, 0, 0
    while True:
        parent, is_current = paths.parents[node], True
        if count and sink not in (node, parent):
            assumed = least[parent, node]
            work += refresh(assignment, transfers, parent, node, paths.members)
            is_current = least[parent, node] <= assumed
        if is_current:
            paths.lengths[node], paths.settled[count] = paths.open[node], node
            paths.open[node] = paths.entry[node] = np.inf
            count += 1
            if surplus[node] < 0:
                break
        else:
            paths.open[node] = np.inf
            for other in paths.settled[:count]:
                length = least[other, node] + prices[node] + (paths.lengths[other] - prices[other])
                if length < paths.open[node]:
                    paths.open[node], paths.parents[node] = length, other
        last = paths.settled[count - 1]
        node = _relax(paths, least, last, paths.lengths[last] - prices[last])
        work += CYCLES_FOR_A_NODE + len(prices) // 2
    for other in paths.settled[:count]:
        prices[other] += max(0.0, paths.lengths[node] - paths.lengths[other])
    return node, work


@inline
def _open_the_sink(quotas: Quotas, least: Array, cluster: int) -> None:
    """A quota can rise or fall for free, as long as it stays within the limits."""
    quota, sink = quotas.counts[cluster], len(quotas.counts)
    least[cluster, sink] = 0.0 if quota < quotas.most_size else np.inf
    least[sink, cluster] = 0.0 if quota > quotas.least_size else np.inf


@kernel
def balance(
    assignment: Assignment, transfers: Transfers, quotas: Quotas, paths: Paths, unlisted: Array
) -> bool:
    """List the `unlisted` rows, and pass rows on for a while. Returns whether all is balanced."""
    sink, work = len(assignment.centers), 0
    for row in unlisted:
        list_transfers(assignment, transfers, row, paths.lengths)
    transfers.least[sink, :] = np.inf
    for cluster in range(sink):
        _open_the_sink(quotas, transfers.least, cluster)
    for source in range(sink + 1):
        while quotas.surplus[source] > 0:
            if work > WORK_AT_ONCE:
                return False
            node, effort = _cheapest_chain(assignment, transfers, quotas.surplus, paths, source)
            work += effort
            quotas.surplus[source] -= 1
            quotas.surplus[node] += 1
            while node != source:
                parent = paths.parents[node]
                if sink in (node, parent):
                    quotas.counts[min(node, parent)] += 1 if node == sink else -1
                    _open_the_sink(quotas, transfers.least, min(node, parent))
                else:
                    row = as_int(transfers.rows[parent, node, transfers.counts[parent, node] - 1])
                    assignment.labels[row] = node
                    list_transfers(assignment, transfers, row, paths.lengths)
                    work += assignment.centers.size // 2
                node = parent
    return True
