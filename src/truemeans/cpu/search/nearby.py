"""Labels a row from a few centres only: those nearest to it last time, and its own's neighbours.

The labels may be wrong, but the products are exact, so they are the same on any thread count.
"""

from typing import NamedTuple

import numpy as np

from truemeans.core import costs
from truemeans.core.types import Array, Span
from truemeans.cpu import team
from truemeans.cpu.dense import NOTHING, DenseReader
from truemeans.cpu.jit import as_int, inline, own, task
from truemeans.cpu.jit.signatures import F32, I32, I32x2
from truemeans.cpu.layout import LANES, TILE, each_thread
from truemeans.cpu.screen.packing import PackedCenters
from truemeans.cpu.search.blending import Arrivals, arrivals
from truemeans.cpu.search.packed_means import ROWS_AHEAD, PackedMeans
from truemeans.cpu.shortlists import set_bits
from truemeans.cpu.simd import (
    addresses,
    bank_min,
    bits,
    cast,
    count_bits,
    dot_pairs,
    gather,
    lane_numbers,
    load,
    load_at,
    maximum,
    minimum,
    permute,
    prefetch,
    reinterpret,
    repeat,
    scatter,
    splat,
    splat_each,
    store,
    sum_of_each,
    where,
)

RIVALS = 8  # The centres that a row remembers, its own first.
AT_ONCE = 4
PLACE_MASK = 63  # The last bits of a cost give way to the candidate's place, so that they sort.
FAR_KEY = 2**31 - 1


class Neighbourhoods(NamedTuple):
    rivals: I32x2  # (n, RIVALS).
    neighbours: I32x2  # For each centre, the nearest first.


class Pulls(NamedTuple):
    """Joining a cluster costs the squared distance times mass / (mass + pull), as for Hartigan."""

    mass: F32
    pull: F32  # For each row of the batch.
    own_sign: float  # -1 if a row is part of its own cluster's mean, and otherwise 1.


class NearbySpace(NamedTuple):
    candidates: I32x2  # (TILE, more than their number)
    dots: I32
    keys: I32x2  # (candidates, TILE)
    best: I32x2  # (RIVALS, TILE)


@inline
def _list_candidates(near: Neighbourhoods, row: int, count: int, listed: I32) -> None:
    """Each is listed once. There are enough, as the neighbours alone are so many."""
    store(listed, 0, load(near.rivals, row * RIVALS, RIVALS))
    known = splat_each(near.rivals, lane_numbers(np.int64, RIVALS), 1, row * RIVALS, LANES)
    first, found = as_int(near.rivals[row, 0]) * count, as_int(RIVALS)
    for at in range(first, first + count, LANES):
        if found < count:
            neighbours = load(near.neighbours, at, LANES)
            are_new = bits(bank_min(splat(np.int32(1), LANES), known ^ neighbours) != 0)
            store(listed, found, permute(neighbours, set_bits(are_new)))
            found += count_bits(are_new)


@task
def _visit(
    worker: int,
    span: Span,
    rows: PackedCenters,
    centers: PackedCenters,
    batch: Arrivals,
    near: Neighbourhoods,
    pulls: Pulls,
    spaces: NearbySpace,
    labels: I32,
) -> None:
    """The batch is sorted by cluster, so that the neighbours are still in the cache."""
    space, order, ids = own(spaces, worker), batch.order, batch.ids
    count, width = len(space.keys), centers.words.shape[1]
    for start in range(span[0], span[1], TILE):
        real = min(TILE, span[1] - start)
        for i in range(real):
            upcoming = ids[order[min(start + TILE + i, len(ids) - 1)]]
            prefetch(near.rivals, upcoming * RIVALS)
            prefetch(rows.terms, upcoming * 2)
            _list_candidates(near, ids[order[start + i]], count, space.candidates[i])
        for i in range(real):
            row = ids[order[start + i]]
            ahead = ids[order[min(start + i + ROWS_AHEAD, len(ids) - 1)]]
            factor, norm = rows.terms[row, 0] * np.float32(-2), rows.terms[row, 1]
            for at in range(0, count, AT_ONCE):
                chosen = load(space.candidates[i], at, AT_ONCE)
                theirs = addresses(centers.words, chosen, width)
                dots = repeat(splat(np.int32(0), TILE), AT_ONCE)
                for word in range(at // AT_ONCE * TILE, width, count // AT_ONCE * TILE):
                    prefetch(rows.words, ahead * width + word)
                for word in range(0, width, TILE):
                    ours = load(rows.words, row * width + word, TILE)
                    dots = dot_pairs(ours, load_at(centers.words, theirs, word, TILE), dots)
                store(space.dots, at, sum_of_each(dots))
            for at in range(0, count, LANES):
                chosen = load(space.candidates[i], at, LANES)
                places = lane_numbers(np.int32, LANES) + at
                products = cast(load(space.dots, at, LANES), np.float32) * gather(
                    centers.terms, chosen, 2, 0
                )
                squares = maximum(
                    products * factor + gather(centers.terms, chosen, 2, 1) + norm, 0.0
                )
                mass = gather(pulls.mass, chosen, 1, 0)
                pull = splat(pulls.pull[order[start + i]], LANES)
                pull = where(places == 0, pull * pulls.own_sign, pull)
                cost = where(mass + pull > mass * 1e-3, squares * (mass / (mass + pull)), 0.0)
                scatter(
                    space.keys,
                    places * TILE + i,
                    (reinterpret(cost, np.int32) & ~PLACE_MASK) | places,
                )
        store(space.best, 0, repeat(splat(np.int32(FAR_KEY), TILE), RIVALS))
        for place in range(count):
            key = load(space.keys, place * TILE, TILE)
            for at in range(0, RIVALS * TILE, TILE):
                kept = load(space.best, at, TILE)
                store(space.best, at, minimum(kept, key))
                key = maximum(kept, key)
        for i in range(real):
            best = gather(space.best, lane_numbers(np.int32, RIVALS), TILE, i) & PLACE_MASK
            store(
                near.rivals, ids[order[start + i]] * RIVALS, gather(space.candidates[i], best, 1, 0)
            )
            labels[order[start + i]] = near.rivals[ids[order[start + i]], 0]


class NearbyLabeller(PackedMeans):
    def __init__(self, dense: DenseReader, k: int, is_cosine: bool, candidates: int) -> None:
        super().__init__(dense, k, is_cosine)
        threads, rivals = dense.thread_count, dense.allocate((dense.rows.n, RIVALS), np.int32)
        self.near = Neighbourhoods(rivals, np.empty((k, candidates), np.int32))
        self.space = NearbySpace(
            each_thread(threads, (TILE, candidates + RIVALS), np.int32),
            each_thread(threads, (candidates,), np.int32),
            each_thread(threads, (candidates, TILE), np.int32),
            each_thread(threads, (RIVALS, TILE), np.int32),
        )

    def visit(self, ids: Array, before: Array, pulls: Pulls) -> Array:
        """New labels for different rows, whose rivals are brought up to date."""
        (k, d), labels = self.means.cells.shape, np.empty(len(ids), np.int32)
        threads, reached = self.thread_count, (self.rows, self.near.rivals)
        for span, steps, batch in arrivals(
            ids, NOTHING, before, np.empty((0, k)), threads, reached
        ):
            own, count = pulls._replace(pull=pulls.pull[span]), len(batch.ids)
            visiting = _visit(
                self.rows, self.means.packed, batch, self.near, own, self.space, labels[span]
            )
            cost = costs.VISIT.of(count, d, len(self.space.keys))
            team.perform([*steps, team.Step([visiting], count, cost, TILE)], threads)
        return labels
