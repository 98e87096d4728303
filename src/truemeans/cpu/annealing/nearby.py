"""Labels a row from a few centres only: those nearest to it last time, and its own's neighbours.

The labels may be wrong, but the products are exact, so they are the same on any thread count.
"""

from typing import NamedTuple

import numpy as np

from truemeans.core import costs
from truemeans.core.types import Array, Span
from truemeans.cpu.annealing.batches import Drawn, new_batch
from truemeans.cpu.annealing.packed_means import ROWS_AHEAD, PackedMeans
from truemeans.cpu.annealing.ranking import NO_LABELS, NO_RANKS, NO_SQUARES, Ranking, ranking
from truemeans.cpu.dense import DenseReader
from truemeans.cpu.jit import as_int, inline, own, task
from truemeans.cpu.jit.signatures import F32, F64, I32, I64, F32x2, I32x2
from truemeans.cpu.layout import LANES, TILE, aligned, each_thread
from truemeans.cpu.looks.pairs import PAIRS_AT_ONCE, pair_products
from truemeans.cpu.screen.packing import SQUARE, PackedCenters
from truemeans.cpu.search.blending import Arrivals, by_cluster
from truemeans.cpu.shortlists import set_bits
from truemeans.cpu.simd import (
    addresses,
    bank_min,
    bits,
    cast,
    count_bits,
    dot_pairs,
    gather,
    gather_fields,
    lane_min,
    lane_numbers,
    load,
    load_at,
    load_bank,
    maximum,
    minimum,
    permute,
    prefetch,
    reinterpret,
    repeat,
    splat,
    splat_each,
    store,
    store_apart,
    sum_of_each,
    transpose,
    where,
)
from truemeans.cpu.team import Step

RIVALS = 8  # The centres that a row remembers, its own first.
RIVALS_AUDITED = 3
PLACE_MASK = 63  # The last bits of a cost give way to the candidate's place, so that they sort.
FAR_KEY = 2**31 - 1
MOST_LEAVING = 0.9  # Of a cluster, in one step of single moves.


class Neighbourhoods(NamedTuple):
    rivals: I32x2  # (n, RIVALS).
    neighbours: I32x2  # For each centre, the nearest first.


class Pulls(NamedTuple):
    """Joining a cluster costs the squared distance times mass / (mass + pull), as for Hartigan."""

    least_mass: float
    fixed: float  # A row's pull is this,
    by_weight: float  # plus so many times its weight.
    own_sign: float  # -1 if a row is part of its own cluster's mean, and otherwise 1.


class NearbySpace(NamedTuple):
    candidates: I32x2  # (TILE, more than their number)
    row_keys: I32x2  # (TILE, candidates)
    keys: I32x2  # (candidates, TILE)
    best: I32x2  # (RIVALS, TILE)


@task
def _list_terms(
    _: int, span: Span, centers: PackedCenters, mass: F64, scale: float, least: float, terms: F32x2
) -> None:
    """For each centre, side by side: its step, its squared norm and its mass in rows."""
    for center in range(np.uint64(span[0]), np.uint64(span[1])):
        terms[center, 0], terms[center, 1] = centers.terms[center, 0], centers.terms[center, 1]
        terms[center, 2] = max(mass[center] * scale, least)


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


@inline
def _keep_best(space: NearbySpace) -> None:
    """Each row's least keys, in order."""
    count = len(space.keys)
    for part in range(0, TILE, SQUARE):
        for place in range(0, count, SQUARE):
            block = load_bank(space.row_keys, part * count + place, count, SQUARE, SQUARE)
            store_apart(space.keys, place * TILE + part, TILE, transpose(block))
    store(space.best, 0, repeat(splat(np.int32(FAR_KEY), TILE), RIVALS))
    for place in range(count):
        key = load(space.keys, place * TILE, TILE)
        for at in range(0, RIVALS * TILE, TILE):
            kept = load(space.best, at, TILE)
            store(space.best, at, minimum(kept, key))
            key = maximum(kept, key)


@task
def _visit(
    worker: int,
    span: Span,
    rows: PackedCenters,
    centers: tuple[I32x2, F32x2],
    batch: Arrivals,
    near: Neighbourhoods,
    pulls: Pulls,
    spaces: NearbySpace,
    labels: I32,
) -> None:
    """The batch is sorted by cluster, so that the neighbours are still in the cache."""
    space, order, ids, (words, terms) = own(spaces, worker), batch.order, batch.ids, centers
    count, width, last = len(space.keys), words.shape[1], len(ids) - 1
    share = -(-width // (count // PAIRS_AT_ONCE * TILE)) * TILE  # Of a row, to fetch at a time.
    for start in range(span[0], span[1], TILE):
        real = min(TILE, span[1] - start)
        for i in range(real):
            upcoming = ids[order[np.uint64(min(start + TILE + i, last))]]
            prefetch(near.rivals, upcoming * RIVALS)
            prefetch(rows.terms, upcoming * 2)
            _list_candidates(near, ids[order[np.uint64(start + i)]], count, space.candidates[i])
        for i in range(real):
            place, candidates, keys = (
                order[np.uint64(start + i)],
                space.candidates[i],
                space.row_keys[i],
            )
            row, ahead = (
                ids[place],
                ids[order[np.uint64(min(start + i + ROWS_AHEAD, last))]] * width,
            )
            for at in range(0, count, PAIRS_AT_ONCE):
                theirs = addresses(words, load(candidates, at, PAIRS_AT_ONCE), width)
                dots, first = (
                    repeat(splat(np.int32(0), TILE), PAIRS_AT_ONCE),
                    at // PAIRS_AT_ONCE * share,
                )
                for word in range(first, min(width, first + share), TILE):
                    prefetch(rows.words, ahead + word)
                for word in range(0, width, TILE):
                    ours = load(rows.words, row * width + word, TILE)
                    dots = dot_pairs(ours, load_at(words, theirs, word, TILE), dots)
                store(keys, at, sum_of_each(dots))
            factor, norm = (
                rows.terms[np.uint64(row), 0] * np.float32(-2),
                rows.terms[np.uint64(row), 1],
            )
            pull = splat(np.float32(pulls.fixed + pulls.by_weight * batch.weights[place]), TILE)
            for at in range(0, count, TILE):
                steps, norms, mass, _ = gather_fields(terms, load(candidates, at, TILE))
                places = lane_numbers(np.int32, TILE) + at
                products = cast(load(keys, at, TILE), np.float32) * steps
                squares = maximum(products * factor + norms + norm, 0.0)
                joint = mass + where(places == 0, pull * pulls.own_sign, pull)
                cost = where(joint > mass * 1e-3, squares * (mass / joint), 0.0)
                store(keys, at, (reinterpret(cost, np.int32) & ~PLACE_MASK) | places)
        _keep_best(space)
        for i in range(real):
            place = order[np.uint64(start + i)]
            best = gather(space.best, lane_numbers(np.int32, RIVALS), TILE, i) & PLACE_MASK
            store(near.rivals, ids[place] * RIVALS, gather(space.candidates[i], best, 1, 0))
            labels[place] = near.rivals[np.uint64(ids[place]), 0]


@task
def _list_moves(
    _: int,
    span: Span,
    batch: Drawn,
    labels: I32,
    rivals: I32x2,
    mass: F64,
    leaving: F64,
    moves: Drawn,
) -> None:
    """Each row that is to have another label arrives there, and leaves with minus its weight."""
    leaving[:] = 0
    for i in range(span[0], span[1]):
        leaving[batch.labels[i]] += batch.weights[i] if labels[i] != batch.labels[i] else 0.0
    for i in range(span[0], span[1]):
        own, weight = batch.labels[i], batch.weights[i]
        if leaving[own] > MOST_LEAVING * mass[own]:
            labels[i] = rivals[batch.ids[i], 0] = own
        moves.ids[2 * i] = moves.ids[2 * i + 1] = batch.ids[i]
        moves.weights[2 * i], moves.weights[2 * i + 1] = weight, -weight
        moves.labels[2 * i] = len(mass) if labels[i] == own else labels[i]
        moves.labels[2 * i + 1] = len(mass) if labels[i] == own else own


@task
def _measure_rivals(
    _: int,
    span: Span,
    rows: PackedCenters,
    ids: I64,
    centers: PackedCenters,
    rivals: I32x2,
    squares: F32,
) -> None:
    """From each row to the nearest of its first rivals."""
    places = minimum(lane_numbers(np.int64, PAIRS_AT_ONCE), RIVALS_AUDITED - 1)
    for i in range(span[0], span[1]):
        row = ids[i]
        chosen, starts = (
            gather(rivals, places, 1, row * RIVALS),
            splat(row * rows.words.shape[1], PAIRS_AT_ONCE),
        )
        products = cast(pair_products(rows.words, starts, centers.words, chosen), np.float32)
        products *= gather(centers.terms, chosen, 2, 0)
        scores = products * (rows.terms[row, 0] * -2) + gather(centers.terms, chosen, 2, 1)
        squares[i] = max(lane_min(scores) + rows.terms[row, 1], 0)


class NearbyMeans(PackedMeans):
    """As in `PackedMeans`, the methods queue their steps."""

    rival_count = RIVALS

    def __init__(
        self,
        dense: DenseReader,
        weights: Array | None,
        start: Array,
        is_cosine: bool,
        size: int,
        candidates: int,
    ) -> None:
        super().__init__(dense, weights, start, is_cosine, size, candidates)
        threads, k = self.thread_count, len(start)
        self.near = Neighbourhoods(self.rivals, np.empty((k, candidates), np.int32))
        self.terms, self.leaving = aligned((k, 4), np.float32, np.zeros), np.empty(k)
        self.moves, self.new_labels = new_batch(2 * size), np.empty(size, np.int32)
        self.row_weight = 1.0 if weights is None else float(weights.mean())
        self.space = NearbySpace(
            each_thread(threads, (TILE, candidates + RIVALS), np.int32),
            each_thread(threads, (TILE, candidates), np.int32, np.zeros),
            each_thread(threads, (candidates, TILE), np.int32),
            each_thread(threads, (RIVALS, TILE), np.int32),
        )

    def find_neighbours(self, chosen: Array) -> None:
        wanted, centers = (
            Ranking(self.near.neighbours, False, NO_LABELS, NO_SQUARES),
            self.means.packed,
        )
        self.queue.add(ranking(centers, chosen, centers, self.all, wanted, self.ranking_space))

    def audit(self, ids: Array) -> Array:
        """For some rows, the least squared distance to their first rivals, and to any centre."""
        centers, found = self.means.packed, np.empty((2, len(ids)), np.float32)
        wanted = Ranking(NO_RANKS, True, NO_LABELS, found[1])
        step = ranking(self.rows, ids, centers, self.all, wanted, self.ranking_space)
        measuring = _measure_rivals(self.rows, ids, centers, self.rivals, found[0])
        self.queue.add(step._replace(tasks=[*step.tasks, measuring]))
        self.queue.run()
        return found

    def visit(self, noise: float) -> None:
        """Label the batch. Each running mean is further from rows by `noise` over its mass."""
        self._visit(Pulls(1.0, noise, 0.0, 1.0), self.batch.labels)

    def move_rows_singly(self) -> None:
        """A step of Hartigan's method for the whole batch at once, as few in any cluster move."""
        batch, labels, size = self.batch, self.new_labels, self.size
        self._visit(Pulls(0.0, 0.0, 1 / self.row_weight, -1.0), labels)
        listing = _list_moves(batch, labels, self.rivals, self.mass, self.leaving, self.moves)
        self.queue.add(Step([listing], size, 0, size))
        self.queue.add_for_batch(
            "moves", 2 * size, lambda span: self.blending(self.moves.part(span))
        )

    def _visit(self, pulls: Pulls, labels: Array) -> None:
        centers, (k, d) = self.means.packed, self.means.cells.shape

        def steps_for(span: Span) -> list[Step]:
            count = span[1] - span[0]
            steps, batch = by_cluster(*self.batch.part(span), self.totals, self.thread_count)
            listing = _list_terms(
                centers, self.mass, 1 / self.row_weight, pulls.least_mass, self.terms
            )
            given = ((centers.words, self.terms), batch, self.near, pulls, self.space)
            visiting = _visit(self.rows, *given, labels[span[0] : span[1]])
            cost = costs.VISIT.of(count, d, len(self.space.keys))
            return [
                Step([listing], k, costs.COPY.of(k, 4)),
                *steps,
                Step([visiting], count, cost, TILE),
            ]

        self.queue.add_for_batch(("visit", pulls), self.size, steps_for)
