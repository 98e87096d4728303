"""The search's mini-batches, on a card. Nothing waits for the host.

Sums are integers, so a seed gives the same bits on every run.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
import triton
import triton.language as tl

from truemeans.backends.base import PackingAnnealer
from truemeans.backends.gpu import packing
from truemeans.backends.gpu.engine import ROWS_MOVED, described, tilings_for
from truemeans.backends.gpu.launching import Launch, card_of, fetch
from truemeans.backends.gpu.matrix import DeviceMatrix
from truemeans.backends.gpu.packing import EDGE, WIDEST_AT_ONCE, rounded
from truemeans.backends.gpu.search import revival
from truemeans.backends.gpu.sweep.screen import best_two, offsets_of
from truemeans.core.types import Array

FINE = tl.constexpr(1024.0)  # Packed cells and costs are summed in so many parts of 1.
HIGHEST_COST = tl.constexpr(2.0**30)
COUNT, COST, MEMBER, LINE = map(tl.constexpr, (0, 1, 2, 16))  # Lines keep atomics from queueing.
FULL_BATCH, FEWEST_BATCHES = 2**15, 4
MOST_REVIVED = 1 / 16


class Running(NamedTuple):
    """For each cluster."""

    sums: Any  # Of the batch's rows,
    arrivals: Any  # with their count, their cost and the position of one.
    means: Any  # In the frame.
    mass: Any
    row_costs: Any
    members: Any  # The position of a row that it has lately won.


@triton.jit(do_not_specialize=["first"])
def label_batch(
    chosen,
    first,
    row_tiles,
    center_tiles,
    tiles,
    centers,
    running,
    labels,
    STEP: tl.constexpr,
    BLOCK: tl.constexpr,
    CENTERS: tl.constexpr,
):
    """A search needs no referee, so the screen's best centre serves."""
    start = tl.load(chosen + first + tl.program_id(0)) * BLOCK
    rows = start + tl.arange(0, BLOCK)
    label, best, _ = best_two(
        row_tiles,
        center_tiles,
        centers,
        centers.k,
        start,
        offsets_of(tiles, rows),
        tiles.WIDTH,
        STEP,
        BLOCK,
        CENTERS,
        False,
    )
    tl.store(labels + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), label)
    own, cost = (
        running.arrivals + label * LINE,
        tl.minimum(best.to(tl.float32, bitcast=True), HIGHEST_COST),
    )
    tl.atomic_add(own + COUNT, 1, sem="relaxed")
    tl.atomic_add(own + COST, (cost * FINE).to(tl.int64), sem="relaxed")
    tl.atomic_max(own + MEMBER, rows.to(tl.int64), sem="relaxed")


@triton.jit(do_not_specialize=["first"])
def add_batch(
    chosen,
    first,
    tiles,
    running,
    labels,
    STEP: tl.constexpr,
    TILE: tl.constexpr,
    BLOCK: tl.constexpr,
):
    sums = running.sums + (tl.num_programs(2) - 1)  # As in `move_rows`.
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    rows = tl.load(chosen + first + places // TILE).to(tl.int64) * TILE + places % TILE
    label = tl.load(labels + places)
    for start in range(0, tiles.WIDTH, STEP):
        columns = (start + tl.arange(0, STEP))[None, :]
        cells = tl.load(tiles.halves + rows[:, None] * tiles.WIDTH + columns).to(tl.float32)
        parts = tl.floor(cells * FINE + 0.5).to(tl.int64)
        tl.atomic_add(sums + label[:, None] * tiles.WIDTH + columns, parts, sem="relaxed")


@triton.jit()
def blend(keep, running, centers, sphere, WIDTH: tl.constexpr, STEP: tl.constexpr):
    """One centre: forget a little, take in the batch, pack, and clear the sums.

    Under cosine, `sphere` has the frame's image of the origin, and then of the length 1.
    """
    center, columns = tl.program_id(0), tl.arange(0, STEP)
    at, exists, own = center * WIDTH + columns, columns < WIDTH, running.arrivals + center * LINE
    count, member = tl.load(own + COUNT).to(tl.float32), tl.load(own + MEMBER)
    mass, row_cost = (
        tl.load(running.mass + center) * keep + count,
        tl.load(running.row_costs + center),
    )
    mean = tl.load(running.means + at, exists, other=0)
    total = tl.load(running.sums + at, exists, other=0).to(tl.float32) / FINE
    mean += (total - count * mean) / tl.maximum(mass, 1e-6)
    row_cost += (tl.load(own + COST).to(tl.float32) / FINE - count * row_cost) / tl.maximum(
        mass, 1e-6
    )
    point = mean
    if sphere is not None:
        middle = tl.load(sphere + columns, exists, other=0)
        length = tl.sqrt(tl.sum((mean - middle) * (mean - middle)))
        point = middle + (mean - middle) * (tl.load(sphere + WIDTH) / tl.maximum(length, 1e-6))
    kept = rounded(point).to(tl.float32)
    base = tl.sum(kept * kept)
    tl.debug_barrier()
    tl.store(running.means + at, mean, exists)
    tl.store(centers.halves + at, (-2 * kept).to(tl.float16), exists)
    tl.store(centers.bases + center, base)
    tl.store(running.mass + center, mass)
    tl.store(running.row_costs + center, row_cost)
    tl.store(running.members + center, member, count > 0)
    tl.store(running.sums + at, 0, exists)
    tl.store(own + tl.arange(0, LINE), 0)


class GpuAnnealer(PackingAnnealer):
    """A batch is any tiles of a shuffled copy of the rows, in which weights have become repeats."""

    def __init__(
        self,
        rows: DeviceMatrix,
        weights: Array | None,
        is_cosine: bool,
        start: Array,
        random: np.random.Generator,
    ) -> None:
        (n, self.d), k, self.rows = rows.shape, len(start), rows
        self.random = torch.Generator(rows.device).manual_seed(int(random.integers(2**62)))
        self.frame = packing.frames_for(rows)[0]
        order = self._shuffled(n)
        if weights is not None:
            marks = (np.arange(n) + random.random()) * (weights.sum() / n)
            order = rows.upload(np.cumsum(weights)[:-1].searchsorted(marks, "right"))[order]
        self.tiles = tiles = packing.packed(rows, self.frame, order)
        self.seeds = random
        self.centers = start
        self.store, width = packing.center_store(rows, k), tiles.halves.shape[1]
        self.tiling = tilings_for(width, card_of(rows.device)).dense
        self.tile_count = n // self.tiling.BLOCK
        wanted = min(max(FULL_BATCH, 6 * k), n // FEWEST_BATCHES)
        self.tiles_in_a_batch = max(1, wanted // self.tiling.BLOCK)
        self.batches, self.step = self.tile_count // self.tiles_in_a_batch, 0
        self.labels = rows.empty(self.tiles_in_a_batch * self.tiling.BLOCK, dtype=torch.int32)
        sums, arrivals = (rows.zeros(k, each, dtype=torch.int64) for each in (width, LINE.value))
        mass, row_costs = (rows.zeros(k, dtype=torch.float32) for _ in range(2))
        means, members = self._framed(rows.upload(start), width), rows.zeros(k, dtype=torch.int64)
        self.running = Running(sums, arrivals, means, mass, row_costs, members)
        sphere = None
        if is_cosine:
            sphere = torch.cat([self._framed(rows.zeros(self.d), width), self.frame[:1].float()])
        self._prepare_launches(sphere)
        self.blend(1.0)

    def _prepare_launches(self, sphere: torch.Tensor | None) -> None:
        tiles, centers, running, tiling = self.tiles, self.store, self.running, self.tiling
        (k, width), grid = running.means.shape, (self.tiles_in_a_batch, 1)
        given = (
            described(tiles.halves, tiling.BLOCK, tiling),
            described(centers.halves, tiling.CENTERS, tiling),
            *(tiles, centers, running, self.labels),
        )
        self.label = Launch(label_batch, grid, *given, **tiling._asdict())
        step, grid = min(width & -width, WIDEST_AT_ONCE), (len(self.labels) // ROWS_MOVED, 1)
        self.add = Launch(
            add_batch, grid, tiles, running, self.labels, step, tiling.BLOCK, ROWS_MOVED
        )
        whole = {
            "STEP": triton.next_power_of_2(width),
            "num_warps": 1 if width <= WIDEST_AT_ONCE else 4,
        }
        self.blend = Launch(blend, (k, 1), running, centers, sphere, width, **whole)
        self.worths = self.rows.empty(2, k // 2, dtype=torch.float32)
        grid = (triton.cdiv(k // 2, revival.FREE.value), 1)
        self.appraise = Launch(
            revival.appraise, grid, running, centers, self.worths, width, min(step, 64)
        )
        grid = (max(1, int(MOST_REVIVED * k)), 1)
        self.split = Launch(revival.split, grid, tiles, running, k, **whole)

    def _shuffled(self, count: int) -> torch.Tensor:
        return torch.randperm(count, generator=self.random, device=self.rows.device)

    def _framed(self, points: torch.Tensor, width: int) -> torch.Tensor:
        framed = ((points - self.frame[1:]) * self.frame[0]).clamp(-EDGE.value, EDGE.value)
        return torch.nn.functional.pad(framed.float(), (0, width - self.d))

    def squared_errors(self, ids: Array) -> Array:
        some = self.rows.part(ids)
        halves = packing.packed(some, self.frame).halves[: len(ids), : self.d]
        return np.square(some[:] - fetch(halves.double() / self.frame[0] + self.frame[1:])).sum(1)

    def absorb(self, keep: float) -> None:
        if not (place := self.step % self.batches):
            self.chosen = self._shuffled(self.tile_count).int()
        self.label(self.chosen, place * self.tiles_in_a_batch)
        self.add(self.chosen, place * self.tiles_in_a_batch)
        self.blend(keep)
        self.step += 1

    def revive(self, idle_share: float, nudge: float) -> None:
        self.appraise(seed := int(self.seeds.integers(2**30)))
        self.split(seed, *self.worths.sort(stable=True), idle_share, nudge)
        self.blend(1.0)

    def outcome(self) -> tuple[Array, float]:
        scale, origin = self.frame[0], self.frame[1:]
        row_costs = fetch(self.running.row_costs.double() / scale / scale)
        return fetch(self.running.means[:, : self.d].double() / scale + origin), float(
            np.median(row_costs)
        )
