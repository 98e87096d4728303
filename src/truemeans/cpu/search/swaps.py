"""Escapes local optima on a small weighted table, by moving one centre at a time.

A trial dissolves a cluster that is of little use, starts a new one on a row that is far from its
centre, and lets Hartigan's method settle the neighbourhood. The idea is Fränti's random swap.
"""

from typing import NamedTuple

import numpy as np

from truemeans.core.types import Array
from truemeans.cpu.jit import as_index, as_int, inline, kernel
from truemeans.cpu.jit.signatures import F64, I32, I64, F64x3
from truemeans.cpu.layout import LANES, TILE, aligned
from truemeans.cpu.search.hartigan import (
    IN_USE,
    INERTIA,
    TO_SKIP,
    Partition,
    Points,
    distance,
    find_rivals,
    improve,
    move_to_rival,
    offer,
    recount,
)
from truemeans.cpu.simd import load, store

MOST_PASSES = 60
PASSES_WHILE_GROWING = 3
MOST_RECOUNTS = 2
LARGEST_TOURNAMENT = 12
# A trial is given up once this many passes like its last would still not make it pay.
PASSES_OF_HOPE = 4
SAME_INERTIA = 1e-10
# Units of work, as in `hartigan`: for a row, and the cells that are copied in one.
TO_SURVEY, TO_MOVE, CELLS_COPIED = 4, 30, 4


class Scratch(NamedTuple):
    listed: I32
    tile: F64x3
    odds: F64  # Running totals of each row's cost.
    uses: F64  # Roughly what dissolving each cluster would cost.
    random: I64  # The state of the generator.


def scratch_for(points: Points, k: int, seed: int) -> Scratch:
    listed = np.zeros(len(points.rows) + TILE, np.int32)
    tile = aligned((1, *points.tiles.shape[1:]), np.float64)
    return Scratch(listed, tile, np.empty(points.n), np.empty(k), np.array([seed]))


@inline
def _uniform(scratch: Scratch) -> float:
    """Knuth's MMIX generator."""
    scratch.random[0] = scratch.random[0] * 6364136223846793005 + 1442695040888963407
    return (scratch.random[0] >> 11) * 2.0**-53 + 0.5  # type: ignore[no-any-return]


@inline
def _copy(source: Array, target: Array) -> int:
    for at in range(0, len(source), LANES):
        store(target, at, load(source, at, LANES))
    return len(source) // CELLS_COPIED


@inline
def _survey(points: Points, state: Partition, scratch: Scratch) -> int:
    scratch.uses[:] = 0.0
    total = 0.0
    for row in range(points.n):
        total += points.weights[row] * state.leave[row]
        scratch.odds[row] = total
        loss = points.weights[row] * (state.join[row] - state.leave[row] / 2)
        scratch.uses[as_index(state.labels[row])] += loss
    return TO_SURVEY * points.n


@inline
def _costly_row(scratch: Scratch) -> int:
    wanted, low, high = _uniform(scratch) * scratch.odds[-1], 0, len(scratch.odds) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if scratch.odds[middle] > wanted else (middle + 1, high)
    return low


@inline
def _idle_cluster(scratch: Scratch, k: int) -> int:
    """The least useful of a few, their number being random too."""
    idlest = int(_uniform(scratch) * k)
    for _ in range(int(_uniform(scratch) ** 2 * LARGEST_TOURNAMENT)):
        cluster = int(_uniform(scratch) * k)
        idlest = cluster if scratch.uses[cluster] < scratch.uses[idlest] else idlest
    return idlest


@inline
def _restart_cluster(
    points: Points, state: Partition, scratch: Scratch, cluster: int, row: int
) -> int:
    """Hand a cluster's rows to their rivals, and give it this row instead."""
    count = 0
    for other in range(points.n):
        scratch.listed[count] = other
        count += (
            (state.labels[other] == cluster) | (state.rivals[other] == cluster) | (other == row)
        )
    for other in scratch.listed[:count]:
        if state.labels[other] == cluster:
            move_to_rival(points, other, state)
    state.rivals[row] = cluster
    move_to_rival(points, row, state)
    work = find_rivals(points, state, scratch.listed, count, scratch.tile)
    return work + TO_SKIP * points.n + TO_MOVE * count


@inline
def _settle(
    points: Points,
    state: Partition,
    scratch: Scratch,
    offered: tuple[int, int],
    bar: float,
    before: float,
    quick: bool,
) -> tuple[bool, int]:
    """Improve after the `offered` span began. Gives whether that got below `bar`, and the work.

    Coming back to the inertia from `before` the restart is taken as coming back to that partition.
    """
    (first, last), work = offered, 0
    for recounts in range(MOST_RECOUNTS + 1):
        passes = 0
        for passes in range(PASSES_WHILE_GROWING if quick else MOST_PASSES):
            # The new centre leaps in its first pass, so it is offered again from where it lands.
            is_leaping = passes == 0 and recounts == 0
            if passes == 0 or (passes == 1 and recounts == 0):
                work += offer(points, state, first, last)
            earlier = state.tally[INERTIA]
            moves, effort = improve(points, state, scratch.listed)
            work, inertia = work + effort, state.tally[INERTIA]
            if is_leaping:
                continue
            is_back = abs(inertia - before) <= SAME_INERTIA * inertia
            if is_back or inertia - PASSES_OF_HOPE * (earlier - inertia) > bar:
                return False, work
            if not moves:
                break
        if quick or recounts == MOST_RECOUNTS or (recounts and not passes):
            break
        # Rivals go stale and running sums drift, so start afresh before trusting the result.
        work += recount(points, state)
        first, last = as_int(0), int(state.tally[IN_USE])
    return state.tally[INERTIA] < bar or bar == np.inf, work


@kernel
def search(
    points: Points,
    state: Partition,
    kept: F64,
    best: F64,
    scratch: Scratch,
    k: int,
    limits: tuple[int, int],
    leniency: float,
) -> tuple[int, int]:
    """Add clusters until there are k, and then try swaps, until the work or the trials run out.

    `kept` and `best` hold the blocks of the current and the best partition. A swap that is worse by
    up to `leniency` of the inertia may be kept. Returns the work done and the trials made.
    """
    inertia_at = state.centers.size + 3 * len(state.mass) + INERTIA
    work, trials = _copy(kept, state.block), 0
    is_new = not state.mass[0]
    if is_new:
        recount(points, state)
        for row in range(points.n):
            state.leave[row] = distance(points, row, state, as_int(state.labels[row]))
        _copy(state.block, kept)
        _copy(state.block, best)
    work += _survey(points, state, scratch)
    budget = work + limits[0]
    while work < budget and scratch.odds[-1] > 0:
        cluster, bar, before = int(state.tally[IN_USE]), np.inf, -np.inf
        grows, lacks_rivals, is_new = cluster < k, is_new and cluster == k, False
        if grows:
            state.tally[IN_USE] += 1
        elif not lacks_rivals:
            if trials >= limits[1]:
                break
            cluster, trials, before = _idle_cluster(scratch, k), trials + 1, state.tally[INERTIA]
            bar = before * (1 + leniency * _uniform(scratch))
        offered = (as_int(0), k) if lacks_rivals else (cluster, cluster + 1)
        if not lacks_rivals:
            work += _restart_cluster(points, state, scratch, cluster, _costly_row(scratch))
        # While growing, settle fully only at each power of two.
        quick = grows and cluster + 1 < k and (cluster + 1) & cluster != 0
        pays, effort = _settle(points, state, scratch, offered, bar, before, quick)
        work += effort
        if pays:
            work += _copy(state.block, kept) + _survey(points, state, scratch)
            if grows or state.tally[INERTIA] < best[inertia_at]:
                work += _copy(state.block, best)
        else:
            work += _copy(kept, state.block)
    return work, trials
