"""For size limits: the cheapest rows to transfer from each cluster to each other.

A transfer's cost is the row's weighted distance to the other centre, less that to its own. Each
pair of clusters lists its few cheapest, and keeps a floor under the costs of all that it does not
list. Rows that have left are struck off only when they come up.
"""

from typing import NamedTuple

import numpy as np

from truemeans.core.types import Array, Span
from truemeans.cpu.exact.distances import CENTERS_AT_ONCE, pair_distances, tile_distances
from truemeans.cpu.jit import as_int, inline, task
from truemeans.cpu.jit import own as own_space
from truemeans.cpu.jit.signatures import F64, I32, I64, U32, F64x2, F64x3, U8x2, U32x3
from truemeans.cpu.layout import LANES, TILE, aligned, round_up
from truemeans.cpu.shortlists import append_lanes
from truemeans.cpu.simd import (
    bits,
    cast,
    first_least,
    gather,
    lane,
    lane_max,
    lane_min,
    lane_numbers,
    load,
    lowest_bit,
    mask_of,
    minimum,
    splat,
    splat_each,
    store,
    where,
)
from truemeans.cpu.views import DenseView, gather_tile

MEMBERS_AT_ONCE = 256
# A pair lists nothing until it is asked to, if its first transfers cost so many times a row's own.
FAR = 8


class Assignment(NamedTuple):
    rows: DenseView
    weights: F64  # Empty if there are none.
    centers: F64x2
    labels: I32  # Padded to whole tiles, with no cluster's number.
    prices: F64  # A row prefers the least sum of cost and price.


class Transfers(NamedTuple):
    costs: F64x3  # (k, k, depth), the cheapest last.
    rows: U32x3  # (k, k, depth)
    counts: U8x2  # (k, k)
    floors: F64x2  # (k, width)
    least: F64x2  # (k + 1, width): no transfer costs less. Place k belongs to the flow's sink.


def transfers_for(k: int, depth: int) -> Transfers:
    width = round_up(k + 1, LANES)
    return Transfers(
        np.empty((k, k, depth)),
        np.empty((k, k, depth), np.uint32),
        np.empty((k, k), np.uint8),
        aligned((k, width), np.float64),
        aligned((k + 1, width), np.float64),
    )


@inline
def _offer(transfers: Transfers, own: int, other: int, cost: float, row: int) -> None:
    if not cost < transfers.floors[own, other]:
        return
    costs, rows = transfers.costs[own, other], transfers.rows[own, other]
    place = as_int(transfers.counts[own, other])
    if place < len(costs):
        transfers.counts[own, other] += 1
        while place and costs[place - 1] < cost:
            costs[place], rows[place] = costs[place - 1], rows[place - 1]
            place -= 1
    else:
        transfers.floors[own, other] = max(cost, costs[0])
        if cost >= costs[0]:
            return
        place = 0
        while place + 1 < len(costs) and costs[place + 1] > cost:
            costs[place], rows[place] = costs[place + 1], rows[place + 1]
            place += 1
    costs[place], rows[place] = cost, row
    transfers.least[own, other] = min(cost, transfers.least[own, other])


@task
def survey(
    worker: int,
    span: Span,
    assignment: Assignment,
    order: U32,
    starts: I64,
    keeps_ties: bool,
    transfers: Transfers,
    spaces: tuple[F64, F64x2],
) -> None:
    """Relabel the rows of a span of clusters at today's prices, and list those that stay.

    `order` holds the rows of cluster c from `starts[c]`, and is padded by two tiles.
    """
    rows = assignment.rows
    k, d = assignment.centers.shape
    columns, costs = own_space(spaces, worker)
    for own in range(span[0], span[1]):
        for other in range(transfers.least.shape[1]):
            transfers.counts[own, min(other, k - 1)], transfers.least[own, other] = 0, np.inf
            transfers.floors[own, other] = np.inf if other < k and other != own else -np.inf
        for at in range(starts[own], starts[own + 1], TILE):
            gather_tile(rows, order[at:], as_int(0), columns)
            weights = splat(1.0, TILE)
            if assignment.weights.size:
                weights = gather(assignment.weights, cast(load(order, at, TILE), np.int64), 1, 0)
            best = (splat(np.inf, TILE), splat(np.int32(0), TILE))
            for place in range(0, k, CENTERS_AT_ONCE):
                chosen = minimum(lane_numbers(np.int32, CENTERS_AT_ONCE) + place, k - 1)
                found = tile_distances(columns, 0, d, assignment.centers, chosen) * weights
                store(costs, place * TILE, found)
                best = first_least(
                    best, found + splat_each(assignment.prices, chosen, 1, 0, TILE), chosen
                )
            own_costs, labels = load(costs, own * TILE, TILE), best[1]
            if keeps_ties:
                labels = where(own_costs + assignment.prices[own] <= best[0], own, labels)
            real = (1 << min(TILE, starts[own + 1] - at)) - 1
            staying = bits(labels == own) & real
            leaving = real & ~staying
            while leaving:
                assignment.labels[order[at + lowest_bit(leaving)]] = lane(
                    labels, lowest_bit(leaving)
                )
                leaving &= leaving - 1
            own_costs = where(mask_of(staying, TILE), own_costs, -np.inf)
            is_first, reach = at == starts[own], FAR * lane_max(own_costs) + assignment.prices[own]
            for other in range(k):
                extra = load(costs, other * TILE, TILE) - own_costs
                if is_first or transfers.floors[own, other] == -np.inf:
                    least = lane_min(extra)
                    transfers.least[own, other] = min(least, transfers.least[own, other])
                    if is_first and staying and least + assignment.prices[other] > reach:
                        transfers.floors[own, other] = -np.inf
                cheap = bits(extra < transfers.floors[own, other])
                while cheap:
                    i = lowest_bit(cheap)
                    _offer(transfers, own, other, lane(extra, i), as_int(order[at + i]))
                    cheap &= cheap - 1
        # A far pair was marked by a floor of minus infinity. Its true floor is its least cost.
        transfers.least[own, own] = np.inf
        for other in range(k):
            if transfers.floors[own, other] == -np.inf and other != own:
                transfers.floors[own, other] = transfers.least[own, other]


@inline
def list_transfers(
    assignment: Assignment, transfers: Transfers, row: int, distances: Array
) -> None:
    """List a row that has just been given its label."""
    k = len(assignment.centers)
    own = as_int(assignment.labels[row])
    lanes = lane_numbers(np.int64, LANES)
    weight = assignment.weights[row] if assignment.weights.size else 1.0
    for at in range(0, k, LANES):
        others = minimum(lanes + at, k - 1)
        ids = splat(row, LANES)
        found = pair_distances(assignment.rows, ids, assignment.centers, others, ids)
        store(distances, at, found * weight)
    for at in range(0, k, LANES):
        extra = load(distances, at, LANES) - distances[own]
        cheap = bits(extra < load(transfers.floors[own], at, LANES))
        while cheap:
            i = lowest_bit(cheap)
            _offer(transfers, own, at + i, lane(extra, i), row)
            cheap &= cheap - 1


@inline
def _refill(
    assignment: Assignment, transfers: Transfers, own: int, other: int, members: Array
) -> int:
    """List a pair's cheapest transfers afresh. Returns the work done."""
    rows, floor = assignment.rows, transfers.floors[own, other]
    transfers.floors[own, other] = np.inf
    at = work = 0
    # Once the new floor is down at the old one, no later row can be cheaper than those listed.
    while at < rows.n and transfers.floors[own, other] > floor:
        count, first = 0, at
        while at < rows.n and count < MEMBERS_AT_ONCE:
            inside = bits(load(assignment.labels, at, TILE) == own)
            count = append_lanes(members, count, inside, at - first)
            at += TILE
        store(members, count, splat(members[0], LANES))
        for place in range(0, count, LANES):
            ids = cast(load(members, place, LANES), np.int64) + first
            weights = (
                gather(assignment.weights, ids, 1, 0)
                if assignment.weights.size
                else splat(1.0, LANES)
            )
            upcoming = cast(load(members, place + LANES, LANES), np.int64) + first
            extra = splat(0.0, LANES)
            for cluster in (own, other):
                found = pair_distances(
                    rows, ids, assignment.centers, splat(cluster, LANES), upcoming
                )
                extra = found * weights - extra
            cheap = (
                bits(extra < transfers.floors[own, other]) & (1 << min(LANES, count - place)) - 1
            )
            while cheap:
                i = lowest_bit(cheap)
                _offer(transfers, own, other, lane(extra, i), lane(ids, i))
                cheap &= cheap - 1
        work += (at - first) // 4 + count * (8 + rows.d)
    return work


@inline
def refresh(
    assignment: Assignment, transfers: Transfers, own: int, other: int, members: Array
) -> int:
    """Make `least` the cost of the last listed row, which is still there. Returns the work done."""
    count, work = as_int(transfers.counts[own, other]), 1
    while count and assignment.labels[transfers.rows[own, other, count - 1]] != own:
        count -= 1
    transfers.counts[own, other] = count
    if not count and transfers.floors[own, other] < np.inf:
        work += _refill(assignment, transfers, own, other, members)
        count = as_int(transfers.counts[own, other])
    transfers.least[own, other] = transfers.costs[own, other, count - 1] if count else np.inf
    return work
