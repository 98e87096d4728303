"""Settles by rule 1 the rows that the screen left undecided."""

from typing import NamedTuple

import numpy as np

from truemeans.core.types import Span
from truemeans.cpu.exact.distances import nearest_in_tile, pair_distances
from truemeans.cpu.jit import as_int, inline, own, task
from truemeans.cpu.jit.signatures import F64, I32, U32, F64x2, I32x2, I64x2
from truemeans.cpu.layout import LANES, REFEREED, TILE, each_thread
from truemeans.cpu.shortlists import Contenders
from truemeans.cpu.simd import count_bits, lane, load, lowest_bit, repeat, splat, store
from truemeans.cpu.views import DenseView, gather_tile, row_at

# The screen lists what it left undecided, tile by tile. An entry is a tile, the bits of some of its
# rows, and a centre that may be the nearest to those.
TILE_OF, LANES_OF, CENTER_OF = range(3)
SPARE_ENTRIES = 8192
PAIRS_AT_ONCE = 1024
# A whole tile against one centre costs about as much as this many single pairs,
PAIRS_PER_TILE = 3
# after this many to gather it.
PAIRS_PER_GATHER = 40
POSITION, ROW, CENTER = range(3)


class Doubts(NamedTuple):
    """One thread's lists for the referee."""

    undecided: I32x2  # (3, entries)
    far: I32x2  # (2, entries): a tile, and the bits of the rows of which the screen knows nothing.


class RefereeSpace(NamedTuple):
    pairs: I64x2  # (3, pairs)
    distances: F64  # For each pair.
    columns: F64  # One tile.
    ids: U32  # Of that tile's rows.


def doubts_for(thread_count: int, most_listed: int) -> Doubts:
    undecided = each_thread(thread_count, (3, most_listed + SPARE_ENTRIES), np.int32)
    return Doubts(undecided, each_thread(thread_count, (2, PAIRS_AT_ONCE), np.int32))


def referee_space(thread_count: int, k: int, columns: F64) -> RefereeSpace:
    pairs = max(PAIRS_AT_ONCE, PAIRS_PER_TILE * k + PAIRS_PER_GATHER) + 3 * LANES
    return RefereeSpace(
        each_thread(thread_count, (3, pairs), np.int64),
        each_thread(thread_count, (pairs,), np.float64),
        columns,
        each_thread(thread_count, (TILE,), np.uint32),
    )


@inline
def _settle_pairs(
    rows: DenseView, centers: F64x2, space: RefereeSpace, count: int, labels: I32
) -> None:
    pairs = space.pairs
    for field in range(ROW, CENTER + 1):
        store(pairs[field], count, repeat(splat(pairs[field, 0], LANES), 3))
    for at in range(0, count, LANES):
        ids, rivals = load(pairs[ROW], at, LANES), load(pairs[CENTER], at, LANES)
        upcoming = load(pairs[ROW], at + 2 * LANES, LANES)
        store(space.distances, at, pair_distances(rows, ids, centers, rivals, upcoming))
    best = 0
    for i in range(count):
        if (
            pairs[POSITION, i] != pairs[POSITION, best]
            or space.distances[i] < space.distances[best]
        ):
            best = i
        labels[pairs[POSITION, i]] = pairs[CENTER, best]


@inline
def _settle_together(
    rows: DenseView, centers: F64x2, shortlist: I32, space: RefereeSpace, span: Span, labels: I32
) -> None:
    """Up to a tile of the rows in `space.pairs`, against one shortlist."""
    for i in range(TILE):
        space.ids[i] = space.pairs[ROW, min(span[0] + i, span[1] - 1)]
    gather_tile(rows, space.ids, as_int(0), space.columns)
    nearest = nearest_in_tile(space.columns, centers, shortlist)
    for i in range(span[1] - span[0]):
        labels[space.pairs[POSITION, span[0] + i]] = lane(nearest, i)


@inline
def _list_rows(order: U32, n: int, tile: int, lanes: int, pairs: I64x2, listed: int) -> int:
    while lanes:
        position, lanes = tile * TILE + lowest_bit(lanes), lanes & (lanes - 1)
        pairs[POSITION, listed], pairs[ROW, listed] = position, row_at(order, position, n)
        listed += 1
    return listed


@task
def settle(
    worker: int,
    counts: Span,
    rows: DenseView,
    order: U32,
    centers: F64x2,
    contenders: Contenders,
    spaces: tuple[Doubts, RefereeSpace],
    labels: I32,
    tally: F64x2,
) -> None:
    """`counts` gives the lengths of the two lists."""
    (undecided, far), space = own(spaces, worker)
    pairs, (entries, far_entries) = space.pairs, counts
    first = far_done = listed = settled = 0
    while first < entries or listed or far_done < far_entries:
        together, shortlist = 0, contenders.listed[: contenders.length[0]]
        tile, last, lanes, wanted = undecided[TILE_OF, first], first, 0, 0
        while last < entries and undecided[TILE_OF, last] == tile:
            lanes |= undecided[LANES_OF, last]
            wanted += count_bits(as_int(undecided[LANES_OF, last]))
            last += 1
        is_crowded = wanted > PAIRS_PER_TILE * (last - first) + PAIRS_PER_GATHER
        if listed and (not wanted or is_crowded or listed + wanted + 3 * LANES >= pairs.shape[1]):
            _settle_pairs(rows, centers, space, listed, labels)
            listed = 0
        if is_crowded:
            together = _list_rows(order, rows.n, as_int(tile), lanes, pairs, as_int(0))
            shortlist = undecided[CENTER_OF, first:last]
        settled += count_bits(lanes)
        while lanes and not is_crowded:
            place, lanes = lowest_bit(lanes), lanes & (lanes - 1)
            for entry in range(first, last):
                pairs[POSITION, listed] = tile * TILE + place
                pairs[ROW, listed] = row_at(order, tile * TILE + place, rows.n)
                pairs[CENTER, listed] = undecided[CENTER_OF, entry]
                listed += undecided[LANES_OF, entry] >> place & 1
        # Far rows are scattered, so they are gathered from many tiles into full ones.
        while not wanted and far_done < far_entries and together < PAIRS_AT_ONCE - TILE:
            tile_number, lanes = as_int(far[TILE_OF, far_done]), as_int(far[LANES_OF, far_done])
            together = _list_rows(order, rows.n, tile_number, lanes, pairs, together)
            far_done, settled = far_done + 1, settled + count_bits(lanes)
        for at in range(0, together, TILE):
            _settle_together(
                rows, centers, shortlist, space, (at, min(together, at + TILE)), labels
            )
        first = last
    tally[worker, REFEREED] += settled
