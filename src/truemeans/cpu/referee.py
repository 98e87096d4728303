"""Settles by rule 1 the rows that the screen left undecided."""

from typing import NamedTuple

import numpy as np

from truemeans.cpu.exact import nearest_in_tile, pair_distances
from truemeans.cpu.jit import as_int, frequent, inline
from truemeans.cpu.rows import LANES, TILE, Rows, aligned, gather_tile, row_at
from truemeans.cpu.simd import count_bits, load, lowest_bit, mask_of, prefetch, store, where
from truemeans.protocols import Array

# A docket lists disputes, tile by tile. Its rows give each one's:
TILE_OF, LANES_OF, CENTER_OF = range(3)
SPARE_DISPUTES = 8192
PAIRS_AT_ONCE = 1024
# A whole tile against one centre costs about as much as this many single pairs,
PAIRS_PER_TILE = 3
# after this many to gather it.
PAIRS_PER_GATHER = 40
PREFETCH_AHEAD = 16


class Court(NamedTuple):
    docket: Array  # (3, disputes) int32
    pairs: Array  # (3, pairs) int64: the position, row and centre of each.
    distances: Array  # For each pair.
    columns: Array  # One tile in float64.


def court_for(k: int, d: int) -> Court:
    disputes = k + SPARE_DISPUTES
    pairs = max(PAIRS_AT_ONCE, PAIRS_PER_TILE * k + PAIRS_PER_GATHER) + LANES
    return Court(
        np.empty((3, disputes), np.int32),
        np.empty((3, pairs), np.int64),
        np.empty(pairs),
        aligned((d, TILE), np.float64),
    )


@inline
def _settle_pairs(rows: Rows, centers: Array, court: Court, count: int, labels: Array) -> None:
    pairs, capacity = court.pairs, court.pairs.shape[1]
    for i in range(count, count + LANES):
        pairs[1, i], pairs[2, i] = pairs[1, 0], pairs[2, 0]
    for at in range(0, count, LANES):
        for i in range(at + PREFETCH_AHEAD, min(count, at + PREFETCH_AHEAD + LANES)):
            for column in range(0, min(rows.d + LANES, 256), LANES):
                prefetch(rows.cells, rows.first + pairs[1, i] * rows.row_step + column)
        ids, rivals = load(pairs, capacity + at, LANES), load(pairs, 2 * capacity + at, LANES)
        store(court.distances, at, pair_distances(rows, ids, centers, rivals))
    best = 0
    for i in range(count):
        if pairs[0, i] != pairs[0, best] or court.distances[i] < court.distances[best]:
            best = i
        labels[pairs[0, i]] = pairs[2, best]


@frequent
def settle(
    rows: Rows, order: Array, centers: Array, court: Court, disputes: int, labels: Array
) -> int:
    """Label the rows on the docket, and count them."""
    docket, pairs = court.docket, court.pairs
    first = settled = 0
    while first < disputes:
        listed = 0
        while first < disputes:
            tile, last, lanes, wanted = docket[TILE_OF, first], first, 0, 0
            while last < disputes and docket[TILE_OF, last] == tile:
                lanes |= docket[LANES_OF, last]
                wanted += count_bits(as_int(docket[LANES_OF, last]))
                last += 1
            crowded = wanted > PAIRS_PER_TILE * (last - first) + PAIRS_PER_GATHER
            if not crowded and listed + wanted + LANES > pairs.shape[1]:
                break
            settled += count_bits(lanes)
            if crowded:
                gather_tile(rows, order, tile, court.columns, 0)
                nearest = nearest_in_tile(court.columns, 0, centers, docket[CENTER_OF, first:last])
                decided = load(labels, tile * TILE, TILE)
                store(labels, tile * TILE, where(mask_of(lanes, TILE), nearest, decided))
            while lanes and not crowded:
                lane = lowest_bit(lanes)
                lanes &= lanes - 1
                for dispute in range(first, last):
                    pairs[0, listed] = tile * TILE + lane
                    pairs[1, listed] = row_at(order, tile * TILE + lane, rows.n)
                    pairs[2, listed] = docket[CENTER_OF, dispute]
                    listed += docket[LANES_OF, dispute] >> lane & 1
            first = last
        _settle_pairs(rows, centers, court, listed, labels)
    return settled
