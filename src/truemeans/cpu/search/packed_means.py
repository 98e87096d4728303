"""Running means of packed rows, for searches that would otherwise pack the same rows often.

A mean is float32, in the rows' frame. Its cells lie as a vector of words unpacks: TILE even
columns, and then the TILE odd ones between them.
"""

from typing import NamedTuple

import numpy as np

from truemeans.core import costs
from truemeans.core.types import Array, Span
from truemeans.cpu import team
from truemeans.cpu.dense import DenseReader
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
from truemeans.cpu.search.blending import Arrivals, arrivals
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
from truemeans.cpu.views import GIVEN_ORDER

ROWS_AHEAD = 2


class Means(NamedTuple):
    cells: F32x2
    packed: PackedCenters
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
            _repack(means, cluster)


@task
def _exchange(
    _: int, span: Span, chosen: I64, centers: F64x2, frame: Frame, means: Means, inwards: bool
) -> None:
    """Copy some centres to the means, or from them."""
    d, lanes = centers.shape[1], lane_numbers(np.int64, LANES)
    for center in chosen[span[0] : span[1]]:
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


class PackedMeans:
    def __init__(self, dense: DenseReader, k: int, is_cosine: bool) -> None:
        (n, d), self.thread_count = dense.X.shape, dense.thread_count
        self.frame, width = frame_for(dense.X), round_up((d + 1) // 2, TILE)
        if is_cosine:
            self.frame = Frame(np.zeros_like(self.frame.origin), 1.0, 1.0)
        words = dense.allocate((n, width), np.int32, zeroed=True)
        terms = dense.allocate((n, 2), np.float32)
        self.rows = PackedCenters(words, terms, np.empty(-(-n // TILE), np.float32))
        tiles = tile_store(0, dense.rows_in_cache // TILE, self.thread_count, d)
        packing = pack(
            dense.rows,
            GIVEN_ORDER,
            self.frame,
            packing_space(self.thread_count, d),
            tiles,
            0,
            Task(0),
        )
        tasks = [packing, keep_centers(tiles, self.rows)]
        team.perform(
            [team.Step(tasks, n, costs.PACK.of(n, d), TILE, dense.rows_in_cache)], self.thread_count
        )
        cells = aligned((k, 2 * width), np.float32, np.zeros)
        self.means = Means(cells, center_store(k, width), float(is_cosine))

    def squared_errors(self, ids: Array) -> Array:
        """About how far packing has moved these rows. Each cell errs by up to half a step."""
        steps = self.rows.terms[ids, 0].astype(np.float64) / self.frame.scale
        return steps**2 * self.means.cells.shape[1] / 12  # type: ignore[no-any-return]

    def read(self, centers: Array, chosen: Array) -> None:
        self._copy(centers, chosen, inwards=True)

    def write(self, centers: Array) -> Array:
        self._copy(centers, np.arange(len(centers)), inwards=False)
        return centers

    def _copy(self, centers: Array, chosen: Array, inwards: bool) -> None:
        copying = _exchange(chosen.astype(np.int64), centers, self.frame, self.means, inwards)
        team.run(
            copying, len(chosen), costs.PACK.of(len(chosen), centers.shape[1]), self.thread_count
        )

    def blend(self, ids: Array, weights: Array, labels: Array, mass: Array) -> Array:
        """As `blending.blend`. Gives each cluster's weight and cost in this batch."""
        k, d = self.means.cells.shape
        totals = np.zeros((2, k))
        for _, steps, new in arrivals(ids, weights, labels, totals, self.thread_count, self.rows):
            blending, cost = (
                _blend(self.rows, new, self.means, mass),
                costs.BLEND.of(len(new.ids) + k, d),
            )
            team.perform([*steps, team.Step([blending], k, cost)], self.thread_count)
        totals[1] *= self.frame.scale**-2
        return totals
