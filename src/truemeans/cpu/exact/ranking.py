"""Ranks a row's candidates for its m nearest centres, from bounds on their distances.

Sorted by their lower bounds, the candidates fall into *runs* whose intervals overlap. Each centre
of a run is strictly nearer than all of the later runs, so rule 1 is needed only within a run.
"""

from typing import NamedTuple

import numpy as np

from truemeans.cpu.jit import inline
from truemeans.cpu.jit.signatures import F64, I64
from truemeans.cpu.layout import LANES, TILE, each_thread
from truemeans.cpu.simd import lane_numbers, load, maximum, reinterpret, splat, store, where

MOST_SORTED = 256  # Counting ranks takes the square of this. More candidates make one run.


class Candidates(NamedTuple):
    """One thread's working space. The first three come in ascending order of the centres."""

    centers: I64
    lows: F64
    highs: F64
    ranked: I64  # The centres again, by run.
    reach: F64  # Their upper bounds; and later, their distances by rule 1.
    floors: F64  # Their lower bounds.
    asked: I64  # The places in `ranked` whose distances are needed.
    keys: I64  # By which they are sorted.


def candidates_for(thread_count: int, k: int) -> Candidates:
    centers, ranked, asked, keys = (
        each_thread(thread_count, (k + 2 * TILE,), np.int64, np.zeros) for _ in range(4)
    )
    lows, highs, reach, floors = (
        each_thread(thread_count, (k + 2 * TILE,), np.float64) for _ in range(4)
    )
    return Candidates(centers, lows, highs, ranked, reach, floors, asked, keys)


@inline
def list_doubts(found: Candidates, count: int, top: int, wants_all: bool) -> int:
    """Sort into runs, and list the places that need rule 1. Gives their number."""
    for at in range(0, count, LANES):
        # Their last bits give way to their places, so that no two are equal.
        lows = reinterpret(maximum(load(found.lows, at, LANES), 0.0), np.int64) & -MOST_SORTED
        store(found.lows, at, reinterpret(lows, np.float64))
        store(found.keys, at, lows + lane_numbers(np.int64, LANES) + at)
    for at in range(0, count, TILE):
        keys, ranks = load(found.keys, at, TILE), splat(0, TILE)
        for other in range(count if count <= MOST_SORTED else 0):
            ranks += where(keys > found.keys[np.uint64(other)], splat(1, TILE), 0)
        store(found.asked, at, ranks)
    for i in range(count):
        rank = np.uint64(found.asked[i] if count <= MOST_SORTED else i)
        found.ranked[rank], found.reach[rank] = found.centers[i], found.highs[i]
        found.floors[rank] = found.lows[i] if count <= MOST_SORTED else -np.inf
    doubts = first = 0
    while first < top:
        last, reach = first + 1, found.reach[first]
        while last < count and found.floors[last] <= reach:
            last, reach = last + 1, max(reach, found.reach[last])
        for place in range(first, last if wants_all or last > first + 1 else first):
            found.asked[doubts] = place
            doubts += 1
        first = last
    return doubts


@inline
def sort_doubts(found: Candidates, doubts: int, top: int) -> None:
    """Order the doubtful places by `reach`, and then by centre, as far as `top` needs."""
    for i in range(1, doubts):
        center, distance, j = found.ranked[found.asked[i]], found.reach[found.asked[i]], min(i, top)
        while j:
            before, here = found.asked[j - 1], found.asked[j]
            if (found.reach[before], found.ranked[before]) < (distance, center):
                break
            found.ranked[here], found.reach[here] = found.ranked[before], found.reach[before]
            j -= 1
        found.ranked[found.asked[j]], found.reach[found.asked[j]] = center, distance
