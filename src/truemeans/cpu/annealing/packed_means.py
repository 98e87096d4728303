"""Running means of packed rows, for searches that would otherwise pack the same rows often.

A mean is float32, in the rows' frame. Its cells lie as a vector of words unpacks: TILE even
columns, and then the TILE odd ones between them.
"""

from typing import NamedTuple

import numpy as np

from truemeans.core import costs, paging
from truemeans.core.types import Array, Span
from truemeans.cpu import team
from truemeans.cpu.annealing.batches import Drawn, Queue, Stretches, draw, new_batch
from truemeans.cpu.annealing.ranking import (
    NO_LABELS,
    NO_RANKS,
    NO_SQUARES,
    Ranking,
    ranking,
    ranking_space,
)
from truemeans.cpu.dense import NOTHING, DenseReader
from truemeans.cpu.jit import Task, inline, task
from truemeans.cpu.jit.signatures import F64, I64, F32x2, F64x2
from truemeans.cpu.layout import LANES, TILE, aligned, round_up
from truemeans.cpu.screen.packing import (
    FAR,
    LARGEST_COORDINATE,
    LARGEST_NORM,
    ROUNDER,
    SMALLEST_STEP,
    Frame,
    PackedCenters,
    center_store,
    frame_for,
    keep_centers,
    pack,
    packing_space,
    tile_store,
)
from truemeans.cpu.search.blending import Arrivals, by_cluster
from truemeans.cpu.simd import (
    cast,
    dot_pairs,
    gather,
    lane_max,
    lane_numbers,
    lane_sum,
    load,
    maximum,
    prefetch,
    reinterpret,
    splat,
    store,
    store_some,
)
from truemeans.cpu.team import Step
from truemeans.cpu.views import GIVEN_ORDER

ROWS_AHEAD = 2


class Means(NamedTuple):
    cells: F32x2
    packed: PackedCenters
    members: I64  # The row that each took in last.
    length: float  # To which the packed ones are scaled, for the cosine metric. Otherwise 0.


@inline
def _repack(means: Means, center: int) -> None:
    cells, width = means.cells[center], means.packed.words.shape[1]
    squares = largest = splat(np.float32(0), TILE)
    for at in range(0, len(cells), TILE):
        some = load(cells, at, TILE)
        squares, largest = squares + some * some, maximum(largest, abs(some))
    norm, whole_norm = np.sqrt(lane_sum(squares)), splat(np.int32(0), TILE)
    step = max(norm / LARGEST_NORM, lane_max(largest) / LARGEST_COORDINATE, SMALLEST_STEP)
    for word in range(0, width, TILE):
        even, odd = load(cells, 2 * word, TILE), load(cells, 2 * word + TILE, TILE)
        low, high = even * (1 / step) + ROUNDER, odd * (1 / step) + ROUNDER
        words = (reinterpret(low, np.int32) & 0xFFFF) | (reinterpret(high, np.int32) << 16)
        store(means.packed.words, center * width + word, words)
        whole_norm = dot_pairs(words, words, whole_norm)
    step *= means.length / norm if means.length and norm else 1
    means.packed.terms[center, 0] = step
    means.packed.terms[center, 1] = lane_sum(whole_norm) * step * step


@task
def _blend(_: int, span: Span, rows: PackedCenters, new: Arrivals, means: Means, mass: F64) -> None:
    width = rows.words.shape[1]
    for cluster in range(span[0], span[1]):
        held, cells = mass[cluster], means.cells[cluster]
        arrived, cost = new.totals[0, cluster], new.totals[1, cluster]
        for i in range(new.starts[cluster], new.starts[cluster + 1]):
            row, weight = new.ids[new.order[i]], new.weights[new.order[i]]
            ahead = new.ids[new.order[min(i + ROWS_AHEAD, len(new.ids) - 1)]]
            held, arrived, step = held + weight, arrived + weight, rows.terms[row, 0]
            share, squares = np.float32(weight / held if weight else 0), splat(np.float32(0), TILE)
            prefetch(rows.terms, 2 * ahead)
            for word in range(0, width, TILE):
                prefetch(rows.words, ahead * width + word)
                words = load(rows.words, row * width + word, TILE)
                even, odd = load(cells, 2 * word, TILE), load(cells, 2 * word + TILE, TILE)
                to_even = cast(words << 16 >> 16, np.float32) * step - even
                to_odd = cast(words >> 16, np.float32) * step - odd
                squares += to_even * to_even + to_odd * to_odd
                store(cells, 2 * word, even + to_even * share)
                store(cells, 2 * word + TILE, odd + to_odd * share)
            cost += weight * lane_sum(squares)
        mass[cluster], new.totals[0, cluster], new.totals[1, cluster] = held, arrived, cost
        if new.starts[cluster] < new.starts[cluster + 1]:
            means.members[cluster] = new.ids[new.order[new.starts[cluster + 1] - 1]]
            _repack(means, cluster)


@task
def _forget(_: int, span: Span, keep: float, mass: F64, totals: F64x2) -> None:
    for cluster in range(np.uint64(span[0]), np.uint64(span[1])):
        mass[cluster] *= keep
        totals[0, cluster] = totals[1, cluster] = 0


@task
def _split(
    _: int, span: Span, idle: I64, donors: I64, nudge: float, rows: PackedCenters, means: Means
) -> None:
    """Each idle centre joins its donor, and the two part along the line to the donor's last row."""
    width = rows.words.shape[1]
    for i in range(span[0], span[1]):
        row, ours, theirs = means.members[donors[i]], means.cells[idle[i]], means.cells[donors[i]]
        for word in range(0, width, TILE):
            words = load(rows.words, row * width + word, TILE)
            for half in range(2):
                cells = cast(words >> 16 if half else words << 16 >> 16, np.float32)
                mean = load(theirs, 2 * word + half * TILE, TILE)
                offset = (cells * rows.terms[row, 0] - mean) * nudge
                store(ours, 2 * word + half * TILE, mean + offset)
                store(theirs, 2 * word + half * TILE, mean - offset)
        for center in (idle[i], donors[i]):
            _repack(means, center)


@task
def _exchange(
    _: int, span: Span, centers: F64x2, frame: Frame, means: Means, inwards: bool
) -> None:
    """Copy some centres to the means, or from them."""
    d, lanes = centers.shape[1], lane_numbers(np.int64, LANES)
    for center in range(span[0], span[1]):
        cells = means.cells[center]
        for column in range(d if inwards else 0):
            at = column // (2 * TILE) * 2 * TILE + column % (2 * TILE) // 2 + column % 2 * TILE
            cells[at] = min(
                max((centers[center, column] - frame.origin[column]) * frame.scale, -FAR), FAR
            )
        if inwards:
            _repack(means, center)
        for column in range(0, 0 if inwards else d, LANES):
            first = column // (2 * TILE) * 2 * TILE + column % (2 * TILE) // 2
            framed = cast(gather(cells, (lanes >> 1) + (lanes & 1) * TILE, 1, first), np.float64)
            unframed = framed * (1 / frame.scale) + load(frame.origin, column, LANES)
            store_some(centers, center * d + column, d - column, unframed)


def _packed_rows(dense: DenseReader, frame: Frame, width: int) -> PackedCenters:
    (n, d), thread_count = dense.X.shape, dense.thread_count
    words = dense.allocate((n, width), np.int32, zeroed=True)
    terms = dense.allocate((n, 2), np.float32)
    rows = PackedCenters(words, terms, np.empty(-(-n // TILE), np.float32))
    tiles = tile_store(0, dense.rows_in_cache // TILE, thread_count, d)
    packing = pack(
        dense.rows, GIVEN_ORDER, frame, packing_space(thread_count, d), tiles, 0, Task(0)
    )
    tasks = [packing, keep_centers(tiles, rows)]
    team.perform([Step(tasks, n, costs.PACK.of(n, d), TILE, dense.rows_in_cache)], thread_count)
    return rows


class PackedMeans:
    """The methods queue their steps. `mass` and `totals` are up to date once the queue has run."""

    rival_count = 1

    def __init__(
        self,
        dense: DenseReader,
        weights: Array | None,
        start: Array,
        is_cosine: bool,
        size: int,
        most_ranked: int = 1,
    ) -> None:
        """For batches of up to `size` rows."""
        (n, d), k, self.thread_count = dense.X.shape, len(start), dense.thread_count
        self.frame, width = frame_for(dense.X), round_up((d + 1) // 2, TILE)
        if is_cosine:
            self.frame = Frame(np.zeros_like(self.frame.origin), 1.0, 1.0)
        self.rows = _packed_rows(dense, self.frame, width)
        self.weights = NOTHING if weights is None else np.ascontiguousarray(weights)
        # For each row, the nearest first.
        self.rivals = dense.allocate((n, self.rival_count), np.int32, zeroed=True)
        cells, members = aligned((k, 2 * width), np.float32, np.zeros), np.zeros(k, np.int64)
        self.means = Means(cells, center_store(k, width), members, float(is_cosine))
        self.mass, self.all = np.zeros(k), np.arange(k)
        self.totals = np.zeros((2, k))  # Each cluster's weight and cost in the last batch.
        self.batch, self.size = new_batch(size), 0
        self.ranking_space = ranking_space(self.thread_count, (d + 1) // 2, most_ranked)
        self.queue = Queue(self.thread_count, self.rows, self.rivals)
        self._copy(np.ascontiguousarray(start), inwards=True)

    def squared_errors(self, ids: Array) -> Array:
        """About how far packing has moved these rows. Each cell errs by up to half a step."""
        steps = self.rows.terms[ids, 0].astype(np.float64) / self.frame.scale
        return steps**2 * self.means.cells.shape[1] / 12  # type: ignore[no-any-return]

    def write(self, centers: Array) -> Array:
        self._copy(centers, inwards=False)
        self.queue.run()
        return centers

    def _copy(self, centers: Array, inwards: bool) -> None:
        copying = _exchange(centers, self.frame, self.means, inwards)
        self.queue.add(Step([copying], len(centers), costs.PACK.of(*centers.shape)))

    def draw(self, stretches: Stretches, keep: float) -> None:
        """Keep this share of each cluster's mass, and start on the next batch."""
        self.size = size = stretches.size(len(self.rivals))
        drawing = draw(stretches, self.weights, self.rivals, self.batch)
        self.queue.add(
            Step([_forget(keep, self.mass, self.totals)], len(self.mass)),
            Step([drawing], size, costs.DRAW.of(size)),
        )

    def label(self, count: int) -> None:
        """Label the batch by the first so many centres."""

        def steps_for(span: Span) -> list[Step]:
            ids, _, labels = self.batch.part(span)
            wanted, among = Ranking(self.rivals, True, labels, NO_SQUARES), self.all[:count]
            return [ranking(self.rows, ids, self.means.packed, among, wanted, self.ranking_space)]

        self.queue.add_for_batch(("label", count), self.size, steps_for)

    def blend(self) -> None:
        self.queue.add_for_batch(
            "blend", self.size, lambda span: self.blending(self.batch.part(span))
        )

    def blending(self, batch: Drawn) -> list[Step]:
        """As `blending.blend`."""
        k, d = self.means.cells.shape
        steps, new = by_cluster(*batch, self.totals, self.thread_count)
        blending = _blend(self.rows, new, self.means, self.mass)
        return [*steps, Step([blending], k, costs.BLEND.of(len(batch.ids) + k, d))]

    def settle(self) -> None:
        """Make the means those of the rows' present labels."""
        self.queue.run()
        self.mass[:] = 0
        for block in paging.blocks(len(self.rivals), self.rows, self.rivals, self.weights):
            ids = np.arange(block.start, block.stop)
            weights = self.weights[block] if self.weights.size else np.ones(len(ids))
            batch = Drawn(ids, weights, self.rivals[block, 0].copy())
            team.perform(self.blending(batch), self.thread_count)

    def gaps(self, some: Array, others: Array) -> Array:
        """From each of some centres, the squared distance to the nearest of the others, framed."""
        centers, squares = self.means.packed, np.empty(len(some), np.float32)
        wanted = Ranking(NO_RANKS, True, NO_LABELS, squares)
        self.queue.add(ranking(centers, some, centers, others, wanted, self.ranking_space))
        self.queue.run()
        return squares

    def split(self, idle: Array, donors: Array, nudge: float) -> None:
        if len(idle):
            splitting = _split(idle, donors, nudge, self.rows, self.means)
            self.queue.add(
                Step([splitting], len(idle), costs.PACK.of(len(idle), self.means.cells.shape[1]))
            )
