"""For size limits: the cheapest labels that meet them, as a minimum-cost flow.

The nodes are the clusters, and a sink to which each cluster hands its *quota* of rows. Every row
always has the least sum of cost and price, a cluster priced above the sink has its largest quota,
and one priced below its smallest. By duality, the labels are optimal as soon as each size equals
its quota. Each surplus row is passed to a cluster in want along the cheapest chain of transfers,
and prices rise so that those three things stay true (successive shortest paths).

Under limits on weight, a row counts for its weight and is priced by the unit. Rows are not split,
so a chain ends early at a cluster that can keep what it is given, and quotas are met only to within
the heaviest row.
"""

from typing import NamedTuple

import numpy as np

from truemeans.core.types import Array
from truemeans.cpu.jit import as_index, as_int, inline, kernel
from truemeans.cpu.jit.signatures import F64, I32, I64, U32
from truemeans.cpu.layout import LANES, TILE
from truemeans.cpu.simd import lane_min, lane_numbers, load, minimum, splat, store, where
from truemeans.cpu.sizes.transfers import (
    MEMBERS_AT_ONCE,
    Assignment,
    Transfers,
    list_transfers,
    refresh,
)

# Work is counted in rough processor cycles. After so many, the caller's thread sees Ctrl-C.
WORK_AT_ONCE = 5 * 10**7
CYCLES_FOR_A_NODE = 40


class Quotas(NamedTuple):
    counts: F64  # For each cluster.
    surplus: F64  # For each node.
    least: F64
    most: F64
    amounts: F64  # What each row counts for. Empty if each counts 1.
    largest: float  # Of the amounts.
    tolerance: float  # For a cluster's surplus, either way.


class Paths(NamedTuple):
    """The state of Dijkstra's search, with a place for each node."""

    open: F64  # The best length so far, or inf once settled.
    entry: F64  # The price, or inf once settled.
    lengths: F64  # Of the settled.
    parents: I64
    settled: I64  # In order.
    members: I32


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
    assignment: Assignment,
    transfers: Transfers,
    surplus: Array,
    paths: Paths,
    source: int,
    want: float,
) -> tuple[int, int]:
    """Give the nearest node with a surplus below `want`, and the work done. Prices are raised."""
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
            if surplus[node] < want:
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
    least[cluster, sink] = 0.0 if quota < quotas.most[cluster] else np.inf
    least[sink, cluster] = 0.0 if quota > quotas.least[cluster] else np.inf


@inline
def _extremes(surplus: Array) -> tuple[int, float, float]:
    """The node with the most; and the least and the most that a cluster has."""
    richest, least, most = len(surplus) - 1, np.inf, -np.inf
    for cluster in range(len(surplus) - 1):
        least, most = min(least, surplus[cluster]), max(most, surplus[cluster])
        richest = cluster if surplus[cluster] > surplus[richest] else richest
    return richest, least, most


@inline
def _pass_along(
    assignment: Assignment,
    transfers: Transfers,
    quotas: Quotas,
    paths: Paths,
    start: int,
    end: int,
    keep: float,
) -> int:
    """Make the chain's transfers, until a node's surplus is no more than `keep`. Gives the work."""
    sink, links, node = len(quotas.counts), 0, end
    while node != start:
        paths.settled[links], node, links = node, paths.parents[node], links + 1
    for link in range(links - 1, -1, -1):
        giver, node = node, paths.settled[link]
        if sink in (giver, node):
            cluster, change = min(giver, node), min(quotas.surplus[giver], quotas.largest)
            before = quotas.counts[cluster]
            after = before + change if node == sink else before - change
            quotas.counts[cluster] = min(max(after, quotas.least[cluster]), quotas.most[cluster])
            amount = abs(quotas.counts[cluster] - before)
            _open_the_sink(quotas, transfers.least, cluster)
        else:
            row = as_int(transfers.rows[giver, node, transfers.counts[giver, node] - 1])
            amount = quotas.amounts[row] if quotas.amounts.size else 1.0
            assignment.labels[row] = node
            list_transfers(assignment, transfers, row, paths.lengths)
        quotas.surplus[giver] -= amount
        quotas.surplus[node] += amount
        if quotas.surplus[node] <= (0.0 if node == sink else keep):
            break
    return links * assignment.centers.size // 2


@kernel
def take_stock(
    assignment: Assignment, order: U32, starts: I64, quotas: Quotas, total: float, moved: I64
) -> int:
    """After a survey: set the quotas and surpluses, and list the rows that moved. Counts those."""
    labels, surplus, k, count = assignment.labels, quotas.surplus, len(quotas.counts), 0
    for cluster in range(k):
        surplus[cluster] = 0
    for cluster in range(k):
        for row in order[starts[cluster] : starts[cluster + 1]]:
            surplus[as_index(labels[row])] += quotas.amounts[row] if quotas.amounts.size else 1.0
            moved[count] = row
            count += labels[row] != cluster
    surplus[k] = -total
    for cluster in range(k):
        price, least, most = assignment.prices[cluster], quotas.least[cluster], quotas.most[cluster]
        quota = (
            most if price > 0 else least if price < 0 else min(max(surplus[cluster], least), most)
        )
        quotas.counts[cluster] = quota
        surplus[cluster] -= quota
        surplus[k] += quota
    return count


@kernel
def balance(
    assignment: Assignment, transfers: Transfers, quotas: Quotas, paths: Paths, unlisted: I64
) -> bool:
    """List the `unlisted` rows, and pass rows on for a while. Returns whether all is balanced."""
    sink, work = len(assignment.centers), 0
    for row in unlisted:
        list_transfers(assignment, transfers, row, paths.lengths)
    for node in range(transfers.least.shape[1]):
        transfers.least[sink, node] = np.inf
    for cluster in range(sink):
        _open_the_sink(quotas, transfers.least, cluster)
    source, surplus = 0, quotas.surplus
    while work <= WORK_AT_ONCE:
        # First the clusters with too much pass it on. Then those with too little draw on the rest.
        while source < sink and surplus[source] <= quotas.tolerance:
            source += 1
        start, want, keep = source, 0.0, quotas.tolerance
        if source == sink:
            start, least, most = _extremes(surplus)
            if most > quotas.tolerance:
                source = 0
                continue
            if least >= -quotas.tolerance:
                return True
            want, keep = -quotas.tolerance, 0.0
        end, effort = _cheapest_chain(assignment, transfers, surplus, paths, start, want)
        work += effort + _pass_along(assignment, transfers, quotas, paths, start, end, keep)
    return False
