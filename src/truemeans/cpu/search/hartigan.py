"""Hartigan's method on a small weighted table: single rows move while that lowers the inertia.

A row of weight w saves w * leave by leaving its cluster and pays w * join to enter another, where

    leave = |x - own|^2 W / (W - w)        join = |x - other|^2 W / (W + w)

and W is that cluster's weight. Each row remembers one rival cluster, and is looked at again only
when the two centres have travelled further than its margin. None of this needs to be exact, as
Lloyd's loop has the last word; it is serial, and so gives the same bits on every run.
"""

from typing import NamedTuple

import numpy as np

from truemeans.core.types import Array
from truemeans.cpu.exact.distances import tile_distances
from truemeans.cpu.jit import as_index, inline
from truemeans.cpu.jit.signatures import F64, I32, F64x2, F64x3
from truemeans.cpu.layout import LANES, TILE, aligned, round_up
from truemeans.cpu.simd import Vector, gather, lane, lane_sum, load, minimum, splat, store, where

LEAST_GAIN = 1e-12
# Searches are budgeted in work, so that a seed gives the same result on any machine. A unit is
# about one processor cycle. These are the units for one row, to which its columns add their own.
TO_SKIP, TO_OFFER, TO_RECOUNT, TO_MEASURE = 2, 4, 20, 24
# Comparing a tile with a centre costs as much as this many more columns. LANES rows share a cycle.
COLUMNS_TO_COMPARE = 6


class Points(NamedTuple):
    """Columns are padded with zeros to whole vectors, and rows to whole tiles."""

    rows: F64x2
    tiles: F64x3  # (tiles, d, TILE)
    weights: F64
    n: int


class Partition(NamedTuple):
    block: F64  # The memory of all the others, so that one copy saves or restores them.
    centers: F64x2
    mass: F64
    members: F64
    travel: F64
    tally: F64  # The inertia, and the number of clusters in use.
    labels: I32
    rivals: I32
    leave: F64
    join: F64
    due: F64  # The travel of own and rival centres at which the row must be looked at again.


INERTIA, IN_USE = range(2)


def points_of(X: Array, weights: Array, with_tiles: bool = True) -> Points:
    """Only the search for rivals needs the tiles."""
    n, d = X.shape
    rows = aligned((round_up(n, TILE), round_up(d, LANES)), np.float64, np.zeros)
    rows[:n, :d] = X
    tiles = aligned((len(rows) // TILE if with_tiles else 0, d, TILE), np.float64)
    tiles[:] = rows[: len(tiles) * TILE, :d].reshape(-1, TILE, d).transpose(0, 2, 1)
    return Points(rows, tiles, np.append(weights, np.ones(len(rows) - n)), n)


def empty_partition(points: Points, k: int) -> Partition:
    (n, width), room = points.rows.shape, round_up(k, LANES)
    block = aligned((k * width + 3 * room + LANES + 4 * n,), np.float64, np.zeros)
    centers, rest = block[: k * width].reshape(k, width), block[k * width :]
    mass, members, travel = rest[: 3 * room].reshape(3, room)
    tally = rest[3 * room : 3 * room + LANES]
    numbers, leave, join, due = rest[3 * room + LANES :].reshape(4, n)
    labels, rivals = numbers.view(np.int32).reshape(2, n)
    return Partition(block, centers, mass, members, travel, tally, labels, rivals, leave, join, due)


@inline
def distance(points: Points, row: int, state: Partition, cluster: int) -> float:
    width, total = points.rows.shape[1], splat(0.0, LANES)
    for column in range(0, width, LANES):
        center = load(state.centers, cluster * width + column, LANES)
        difference = load(points.rows, row * width + column, LANES) - center
        total += difference * difference
    return lane_sum(total)  # type: ignore[no-any-return]


@inline
def leaving_factor(mass: float, weight: float) -> float:
    return mass / max(mass - weight, mass * LEAST_GAIN)


@inline
def shift(points: Points, row: int, state: Partition, cluster: int, sign: float) -> float:
    """Add a row to a cluster, or with a sign of -1 take it out. Gives the change in inertia."""
    at, width, weight = as_index(cluster), points.rows.shape[1], sign * points.weights[row]
    before = state.mass[at]
    state.members[at] += sign
    state.mass[at] = max(before + weight, before * LEAST_GAIN) if state.members[at] else 0.0
    if not state.members[at]:
        return 0.0
    step, total = weight / state.mass[at], splat(0.0, LANES)
    for column in range(0, width, LANES):
        cells = load(points.rows, row * width + column, LANES)
        center = load(state.centers, cluster * width + column, LANES) if before else cells
        store(state.centers, cluster * width + column, center + (cells - center) * step)
        total += (cells - center) * (cells - center)
    state.travel[at] += abs(step) * np.sqrt(lane_sum(total))
    return lane_sum(total) * step * before  # type: ignore[no-any-return]


@inline
def move_to_rival(points: Points, row: int, state: Partition) -> None:
    own, rival = state.labels[row], state.rivals[row]
    change = shift(points, row, state, own, -1.0) + shift(points, row, state, rival, 1.0)
    state.tally[INERTIA] += change
    state.labels[row], state.rivals[row] = rival, own


@inline
def improve(points: Points, state: Partition, listed: Array) -> tuple[int, int]:
    """One pass over the rows that are due. Returns the moves made, and the work done."""
    count = moves = 0
    for row in range(points.n):
        listed[count] = row
        travel = (
            state.travel[as_index(state.labels[row])] + state.travel[as_index(state.rivals[row])]
        )
        count += state.due[row] < travel
    for row in listed[:count]:
        own, rival = as_index(state.labels[row]), as_index(state.rivals[row])
        weight, mass, other = points.weights[row], state.mass[own], state.mass[rival]
        leave = 0.0
        if state.members[own] > 1:
            leave = distance(points, row, state, own) * leaving_factor(mass, weight)
        join = distance(points, row, state, rival) * other / (other + weight)
        if join < leave * (1 - LEAST_GAIN):
            move_to_rival(points, row, state)
            leave, join, moves = join, leave, moves + 1
        state.leave[row], state.join[row] = leave, join
        state.due[row] = np.sqrt(join) - np.sqrt(leave) + state.travel[own] + state.travel[rival]
    return moves, TO_SKIP * points.n + (count + 2 * moves) * (
        TO_MEASURE + points.rows.shape[1] // 2
    )


@inline
def _best_rivals(
    tiles: Array, at: int, labels: Vector, weights: Vector, state: Partition, first: int, last: int
) -> tuple[Vector, Vector]:
    """For a tile's rows, the cheapest other cluster to join from `first` up to `last`."""
    least, rivals, d = splat(np.inf, TILE), labels, tiles.shape[1]
    for cluster in range(first, last):
        distances = tile_distances(tiles, at, d, state.centers, splat(cluster, 1))
        join = distances * state.mass[cluster] / (weights + state.mass[cluster])
        join = where(labels == cluster, np.inf, join)
        rivals, least = where(join < least, cluster, rivals), minimum(join, least)
    return least, rivals


@inline
def offer(points: Points, state: Partition, first: int, last: int) -> int:
    """Let the clusters from `first` up to `last` become any row's rival. Returns the work done."""
    d = points.tiles.shape[1]
    for at in range(0, points.n, TILE):
        labels, weights = load(state.labels, at, TILE), load(points.weights, at, TILE)
        join, rivals = _best_rivals(points.tiles, at * d, labels, weights, state, first, last)
        better = join < load(state.join, at, TILE)
        store(state.rivals, at, where(better, rivals, load(state.rivals, at, TILE)))
        store(state.due, at, where(better, -np.inf, load(state.due, at, TILE)))
        store(state.join, at, minimum(join, load(state.join, at, TILE)))
    return points.n * (TO_OFFER + (last - first) * (d + COLUMNS_TO_COMPARE)) // LANES  # type: ignore[no-any-return]


@inline
def find_rivals(points: Points, state: Partition, listed: Array, count: int, tile: Array) -> int:
    """Give the listed rows the best of all rivals. Returns the work done."""
    d, in_use = points.tiles.shape[1], int(state.tally[IN_USE])
    store(listed, count, splat(listed[0], TILE))
    for at in range(0, count, TILE):
        ids = load(listed, at, TILE)
        labels, weights = gather(state.labels, ids, 1, 0), gather(points.weights, ids, 1, 0)
        for column in range(d):
            store(tile, column * TILE, gather(points.rows, ids, points.rows.shape[1], column))
        join, rivals = _best_rivals(tile, 0, labels, weights, state, 0, in_use)
        for i in range(TILE):
            row = lane(ids, i)
            state.join[row] = lane(join, i)
            state.rivals[row] = lane(rivals, i)
            state.due[row] = -np.inf
    return (count + TILE) * (d + TO_OFFER + in_use * (d + COLUMNS_TO_COMPARE) // LANES)  # type: ignore[no-any-return]


@inline
def recount(points: Points, state: Partition) -> int:
    """Rebuild the centres and the inertia from the labels, and forget the rivals' costs."""
    state.mass[:], state.members[:] = 0.0, 0.0
    state.tally[INERTIA] = 0.0
    for row in range(points.n):
        state.tally[INERTIA] += shift(points, row, state, state.labels[row], 1.0)
        state.join[row] = np.inf
    state.travel[:] = 0.0
    return points.n * (TO_RECOUNT + points.rows.shape[1] // 4)  # type: ignore[no-any-return]
