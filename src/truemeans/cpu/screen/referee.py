"""Settles by rule 1 the rows that the screen left undecided."""

from typing import NamedTuple

import numpy as np

from truemeans.core.types import Array
from truemeans.cpu.exact.distances import nearest_in_tile, pair_distances
from truemeans.cpu.jit import as_int, frequent, inline
from truemeans.cpu.simd import count_bits, load, lowest_bit, mask_of, prefetch, store, where
from truemeans.cpu.views import LANES, TILE, DenseView, aligned, gather_tile, row_at

# The screen lists what it left undecided, tile by tile. An entry is a tile, the bits of some of its
# rows, and a centre that may be the nearest to those.
TILE_OF, LANES_OF, CENTER_OF = range(3)
SPARE_ENTRIES = 8192
PAIRS_AT_ONCE = 1024
# A whole tile against one centre costs about as much as this many single pairs,
PAIRS_PER_TILE = 3
# after this many to gather it.
PAIRS_PER_GATHER = 40
PREFETCH_AHEAD, COLUMNS_PREFETCHED = 16, 256


class RefereeSpace(NamedTuple):
    """One thread's working space."""

    undecided: Array  # (3, entries) int32
    pairs: Array  # (3, pairs) int64: the position, row and centre of each.
    distances: Array  # For each pair.
    columns: Array  # One tile in float64.


def referee_space(k: int, d: int) -> RefereeSpace:
    entries = k + SPARE_ENTRIES
    pairs = max(PAIRS_AT_ONCE, PAIRS_PER_TILE * k + PAIRS_PER_GATHER) + LANES
    return RefereeSpace(
        np.empty((3, entries), np.int32),
        np.empty((3, pairs), np.int64),
        np.empty(pairs),
        aligned((d, TILE), np.float64),
    )


@inline
def _settle_pairs(
    rows: DenseView, centers: Array, space: RefereeSpace, count: int, labels: Array
) -> None:
    pairs, capacity = space.pairs, space.pairs.shape[1]
    for i in range(count, count + LANES):
        pairs[1, i], pairs[2, i] = pairs[1, 0], pairs[2, 0]
    for at in range(0, count, LANES):
        for i in range(at + PREFETCH_AHEAD, min(count, at + PREFETCH_AHEAD + LANES)):
            for column in range(0, min(rows.d + LANES, COLUMNS_PREFETCHED), LANES):
                prefetch(rows.cells, rows.first + pairs[1, i] * rows.row_step + column)
        ids, rivals = load(pairs, capacity + at, LANES), load(pairs, 2 * capacity + at, LANES)
        store(space.distances, at, pair_distances(rows, ids, centers, rivals))
    best = 0
    for i in range(count):
        if pairs[0, i] != pairs[0, best] or space.distances[i] < space.distances[best]:
            best = i
        labels[pairs[0, i]] = pairs[2, best]


@frequent
def settle(
    rows: DenseView, order: Array, centers: Array, space: RefereeSpace, entries: int, labels: Array
) -> int:
    """Label the rows that the screen has listed, and count them."""
    undecided, pairs = space.undecided, space.pairs
    first = settled = 0
    while first < entries:
        listed = 0
        while first < entries:
            tile, last, lanes, wanted = undecided[TILE_OF, first], first, 0, 0
            while last < entries and undecided[TILE_OF, last] == tile:
                lanes |= undecided[LANES_OF, last]
                wanted += count_bits(as_int(undecided[LANES_OF, last]))
                last += 1
            crowded = wanted > PAIRS_PER_TILE * (last - first) + PAIRS_PER_GATHER
            if not crowded and listed + wanted + LANES > pairs.shape[1]:
                break
            settled += count_bits(lanes)
            if crowded:
                gather_tile(rows, order, tile, space.columns, 0)
                nearest = nearest_in_tile(
                    space.columns, 0, centers, undecided[CENTER_OF, first:last]
                )
                decided = load(labels, tile * TILE, TILE)
                store(labels, tile * TILE, where(mask_of(lanes, TILE), nearest, decided))
            while lanes and not crowded:
                lane = lowest_bit(lanes)
                lanes &= lanes - 1
                for entry in range(first, last):
                    pairs[0, listed] = tile * TILE + lane
                    pairs[1, listed] = row_at(order, tile * TILE + lane, rows.n)
                    pairs[2, listed] = undecided[CENTER_OF, entry]
                    listed += undecided[LANES_OF, entry] >> lane & 1
            first = last
        _settle_pairs(rows, centers, space, listed, labels)
    return settled
