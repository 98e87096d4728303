"""For k-means++: how much each candidate centre would lower the inertia.

The screen rules out the rows that a candidate cannot come closer to, and rule 1 measures the rest.
"""

from collections.abc import Callable

import numpy as np

from truemeans.core import threads
from truemeans.core.costs import FOLLOW_LABELS
from truemeans.core.types import Array, Span
from truemeans.cpu.dense import DenseReader
from truemeans.cpu.exact.distances import pair_distances
from truemeans.cpu.jit import kernel
from truemeans.cpu.screen.estimates import SPARE, highest_rival_score, margins_of, score_tile
from truemeans.cpu.screen.labeller import ScreenLabeller
from truemeans.cpu.screen.packing import Packed, PackedCenters
from truemeans.cpu.screen.tile_loop import ScreenSpace, shortlist_all
from truemeans.cpu.shortlists import append_set_bits
from truemeans.cpu.simd import (
    bits,
    cast,
    gather,
    lane,
    lane_numbers,
    lane_sum,
    load,
    minimum,
    prefetch,
    splat,
    sqrt,
    store,
    where,
)
from truemeans.cpu.sums.limbs import NO_WEIGHTS
from truemeans.cpu.views import LANES, TILE, DenseView, read_only, round_up

BLOCK = 1024  # Rows whose gains are added up together, whichever thread does it.


@kernel
def _mark(
    tiles: Packed,
    first_tile: int,
    span: Span,
    candidates: PackedCenters,
    center_error: float,
    scale: float,
    costs: Array,
    space: ScreenSpace,
    marks: Array,
) -> None:
    """For each candidate and tile, the bits of the rows that it may be nearer to than `costs`."""
    count = len(marks)
    shortlist_all(space, count)
    for tile in range(span[0] // TILE, (span[1] + TILE - 1) // TILE):
        score_tile(tiles, tile - first_tile, candidates, space.shortlist, count, space.scores)
        squared = cast(load(costs, tile * TILE, TILE) * scale * scale, np.float32)
        margins = margins_of(tiles, tile - first_tile, center_error)
        threshold = highest_rival_score(sqrt(squared) * (1 + SPARE), margins)
        real = bits(load(costs, tile * TILE, TILE) > 0.0)
        for place in range(count):
            marks[place, tile] = bits(load(space.scores, place * TILE, TILE) <= threshold) & real


@kernel
def _measure_marked(
    rows: DenseView,
    span: Span,
    candidates: Array,
    chosen: Span,
    marks: Array,
    costs: Array,
    weights: Array,
    commits: bool,
    listed: Array,
    totals: Array,
) -> None:
    """For each block and chosen candidate, total the gains; or commit them, and total the costs."""
    lanes = lane_numbers(np.int64, LANES)
    for start in range(span[0], span[1], BLOCK):
        stop = min(start + BLOCK, span[1])
        for candidate in range(chosen[0], chosen[1]):
            count, total = 0, splat(0.0, LANES)
            for at in range(start, stop, TILE):
                marked = marks[candidate, at // TILE]
                count = append_set_bits(listed, count, marked & 255, at - start)
                count = append_set_bits(listed, count, marked >> 8, at - start + 8)
            store(listed, count, splat(listed[0], LANES))
            for at in range(0, count, LANES):
                for i in range(at + LANES, min(count, at + 2 * LANES)):
                    for column in range(0, min(rows.d, 128), LANES):
                        prefetch(
                            rows.cells, rows.first + (start + listed[i]) * rows.row_step + column
                        )
                ids = cast(load(listed, at, LANES), np.int64) + start
                before = gather(costs, ids, 1, 0)
                after = minimum(
                    pair_distances(rows, ids, candidates, splat(candidate, LANES)), before
                )
                gains = before - after
                if weights.size:
                    gains *= gather(weights, ids, 1, 0)
                total += where(lanes < count - at, gains, 0.0)
                for i in range(LANES if commits else 0):
                    costs[lane(ids, i)] = lane(after, i)
            if commits:
                total = splat(0.0, LANES)
                for at in range(start, stop, LANES):
                    left = load(costs, at, LANES)
                    if weights.size:
                        left *= gather(weights, minimum(lanes + at, rows.n - 1), 1, 0)
                    total += left
            totals[candidate - chosen[0], start // BLOCK] = lane_sum(total)


class ScreenedCosts(ScreenLabeller):
    """Each dense row's squared distance to the nearest centre chosen so far."""

    block = BLOCK

    def __init__(
        self, dense: DenseReader, weights: Array | None, trials: int, resident: int
    ) -> None:
        super().__init__(
            dense, trials, resident if resident == dense.rows.n else resident // BLOCK * BLOCK
        )
        n = dense.rows.n
        self.weights = NO_WEIGHTS if weights is None else read_only(weights)
        self.costs = np.zeros(round_up(n, TILE))
        self.costs[:n] = np.inf
        self.marks = np.empty((trials, len(self.costs) // TILE), np.uint16)

    def gains(self, candidates: Array) -> Array:
        self.set_centers(candidates)
        marks = self.marks[: len(candidates)]

        def mark(worker: int, start: int, stop: int) -> None:
            for tiles, first_tile, span in self.packed_spans(worker, start, stop):
                space, packed = self.workspace(worker).screen, self.packed_centers
                _mark(
                    tiles,
                    first_tile,
                    span,
                    packed,
                    self.center_error,
                    self.frame.scale,
                    self.costs,
                    space,
                    marks,
                )

        totals = self._over_blocks((0, len(candidates)), mark, self.cost())
        self.tiles_are_packed = True
        return np.asarray(totals.sum(axis=1))

    def commit(self, index: int) -> Array:
        cost = FOLLOW_LABELS.of(self.dense.rows.n)
        return self._over_blocks((index, index + 1), None, cost).ravel()

    def _over_blocks(self, chosen: Span, mark: Callable[..., None] | None, cost: float) -> Array:
        rows = self.dense.rows
        totals = np.empty((chosen[1] - chosen[0], -(-rows.n // BLOCK)))

        def work(worker: int, *span: int) -> None:
            if mark is not None:
                mark(worker, *span)
            listed = np.empty(BLOCK + TILE, np.int32)
            _measure_marked(
                rows,
                span,
                self.centers,
                chosen,
                self.marks,
                self.costs,
                self.weights,
                mark is None,
                listed,
                totals,
            )

        most = self.most_at_once if self.must_pack() else rows.n
        threads.run(work, rows.n, cost, self.dense.thread_count, BLOCK, most)
        return totals
