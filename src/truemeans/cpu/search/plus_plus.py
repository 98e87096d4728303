"""For k-means++: how much each candidate centre would lower the inertia.

The screen rules out the rows that a candidate cannot come closer to, and rule 1 measures the rest.
"""

from typing import NamedTuple

import numpy as np

from truemeans.core import scratch
from truemeans.core.costs import FOLLOW_LABELS
from truemeans.core.types import Array, Span
from truemeans.cpu import team
from truemeans.cpu.dense import DenseReader
from truemeans.cpu.exact.distances import pair_distances
from truemeans.cpu.jit import Task, as_int, own, task
from truemeans.cpu.jit.signatures import F64, I32, F64x2, U16x2
from truemeans.cpu.layout import LANES, TILE, each_thread, round_up
from truemeans.cpu.screen.estimates import SPARE, highest_rival_score, margins_of, score_tile
from truemeans.cpu.screen.labeller import Scorer
from truemeans.cpu.screen.packing import largest_error, slot_of
from truemeans.cpu.screen.spaces import shortlist_all
from truemeans.cpu.screen.tile_loop import Screen
from truemeans.cpu.shortlists import append_lanes
from truemeans.cpu.simd import (
    bits,
    cast,
    gather,
    lane_numbers,
    lane_sum,
    load,
    minimum,
    scatter,
    splat,
    sqrt,
    store,
    where,
)
from truemeans.cpu.sums.limbs import NO_WEIGHTS
from truemeans.cpu.views import DenseView

BLOCK = 1024  # Rows whose gains are added up together, whichever thread does it.


class Tracked(NamedTuple):
    costs: F64
    weights: F64
    marks: U16x2  # For each tile and candidate, the bits of the rows that it may come nearer to.
    listed: I32  # Each thread's own.


@task
def _mark(
    worker: int, span: Span, screen: Screen, count: int, scale: float, tracked: Tracked
) -> None:
    tiles = screen.tiles.packed
    space = own(screen.spaces[0], worker)
    costs = tracked.costs
    marks = tracked.marks
    center_error = largest_error(screen.centers)
    shortlist_all(space.shortlist, count)
    for tile in range(span[0] // TILE, (span[1] + TILE - 1) // TILE):
        slot = slot_of(screen.tiles, worker, span, tile)
        score_tile(tiles, slot, screen.centers, space.shortlist, count, space.scores)
        squared = cast(load(costs, tile * TILE, TILE) * scale * scale, np.float32)
        margins = margins_of(tiles, slot, center_error)
        threshold = highest_rival_score(sqrt(squared) * (1 + SPARE), margins)
        real = bits(load(costs, tile * TILE, TILE) > 0.0)
        for place in range(count):
            marks[tile, place] = bits(load(space.scores, place * TILE, TILE) <= threshold) & real


@task
def _measure_marked(
    worker: int,
    span: Span,
    rows: DenseView,
    candidates: F64x2,
    chosen: Span,
    tracked: Tracked,
    commits: bool,
    totals: F64x2,
) -> None:
    """For each block and chosen candidate, total the gains; or commit them, and total the costs."""
    (costs, weights, marks, _), listed = tracked, own(tracked.listed, worker)
    lanes = lane_numbers(np.int64, LANES)
    for start in range(span[0], span[1], BLOCK):
        stop = min(start + BLOCK, span[1])
        for candidate in range(chosen[0], chosen[1]):
            count, total = 0, splat(0.0, LANES)
            for at in range(start, stop, TILE):
                count = append_lanes(
                    listed, count, as_int(marks[at // TILE, candidate]), at - start
                )
            store(listed, count, splat(listed[0], LANES))
            for at in range(0, count, LANES):
                ids = cast(load(listed, at, LANES), np.int64) + start
                upcoming = cast(load(listed, at + LANES, LANES), np.int64) + start
                squares = pair_distances(rows, ids, candidates, splat(candidate, LANES), upcoming)
                before = gather(costs, ids, 1, 0)
                after = minimum(squares, before)
                gains = before - after
                if weights.size:
                    gains *= gather(weights, ids, 1, 0)
                total += where(lanes < count - at, gains, 0.0)
                if commits:
                    scatter(costs, ids, after)
            if commits:
                total = splat(0.0, LANES)
                for at in range(start, stop, LANES):
                    left = load(costs, at, LANES)
                    if weights.size:
                        left *= gather(weights, minimum(lanes + at, rows.n - 1), 1, 0)
                    total += left
            totals[candidate - chosen[0], start // BLOCK] = lane_sum(total)


class ScreenedCosts(Scorer):
    """Each dense row's squared distance to the nearest centre chosen so far."""

    block = BLOCK

    def __init__(
        self, dense: DenseReader, weights: Array | None, trials: int, resident: int
    ) -> None:
        super().__init__(dense, trials, resident, BLOCK)
        self.costs = scratch.full(round_up(dense.rows.n, TILE), np.inf)
        self.costs[dense.rows.n :] = 0
        self.tracked = Tracked(
            self.costs,
            NO_WEIGHTS if weights is None else weights,
            scratch.empty((len(self.costs) // TILE, trials), np.uint16),
            each_thread(dense.thread_count, (BLOCK + 2 * TILE,), np.int32),
        )

    def gains(self, candidates: Array) -> Array:
        self.candidates, count = candidates, len(candidates)
        marking = _mark(self.screen(), count, self.frame.scale, self.tracked)
        measuring, totals = self._measuring((0, count), commits=False)
        step = self.scoring([marking, measuring], self.dense.rows.n, multiple=BLOCK)
        self.packed_centers.errors.fill(0)  # There may be fewer candidates than before.
        team.perform([self.preparing(candidates), step], self.dense.thread_count)
        self.tiles_are_packed = True
        return np.asarray(totals.sum(axis=1))

    def commit(self, index: int) -> Array:
        n = self.dense.rows.n
        measuring, totals = self._measuring((index, index + 1), commits=True)
        team.run(measuring, n, FOLLOW_LABELS.of(n), self.dense.thread_count, BLOCK)
        return totals.ravel()

    def _measuring(self, chosen: Span, commits: bool) -> tuple[Task, Array]:
        rows = self.dense.rows
        totals = np.empty((chosen[1] - chosen[0], -(-rows.n // BLOCK)))
        return _measure_marked(rows, self.candidates, chosen, self.tracked, commits, totals), totals
