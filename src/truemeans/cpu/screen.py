"""The engine for dense rows of any width: the screen, then the referee, then the sums."""

from typing import NamedTuple

import numpy as np

from truemeans.cpu import ordering, threads
from truemeans.cpu.bounds import NO_BOUNDS, BoundKeeper
from truemeans.cpu.dense import CELLS_IN_CACHE, DenseRows, RunningSums
from truemeans.cpu.limbs import Grid
from truemeans.cpu.means import Sums
from truemeans.cpu.packing import (
    Packed,
    PackedCenters,
    allocate_tiles,
    frame_for,
    pack,
    pack_centers,
    packing_space,
)
from truemeans.cpu.referee import Court, court_for, settle
from truemeans.cpu.rows import GIVEN_ORDER, TILE, round_up
from truemeans.cpu.screening import Desk, desk_for, screen
from truemeans.cpu.shortlists import Contenders
from truemeans.protocols import Array, Matrix, Span, Sweep

# The rows of a file are sorted within runs, so that a sweep still goes through it from end to end.
CELLS_IN_A_RUN = 2**25
ROWS_FOR_A_CENTER = 256


def bytes_per_packed_row(d: int) -> int:
    return 2 * round_up(d, 2) + 12


def bytes_for_bounds(n: int, k: int, band: int) -> int:
    """The gaps; and for each row its place, reference, upper bound, and labels in passing."""
    return 4 * round_up(k, TILE) * -(-n // (TILE * band)) + 24 * n


class Workspace(NamedTuple):
    packing: Array
    tile: Packed
    desk: Desk
    court: Court


class Screen:
    """Labels spans of rows. The first `resident` rows stay packed; others are packed each time."""

    def __init__(self, dense: DenseRows, k: int, resident: int) -> None:
        n, d = dense.X.shape
        self.dense, self.k, self.most_at_once = dense, k, CELLS_IN_CACHE // (d + 8)
        self.frame = frame_for(dense.X)
        self.order = GIVEN_ORDER
        self.found = dense.allocate((round_up(n, TILE),), np.int32)
        self.tiles = allocate_tiles(-(-resident // TILE), d, dense.allocate)
        self.resident_rows = resident if resident == n else resident - resident % TILE
        self.tiles_are_packed = False
        self.bounds = NO_BOUNDS
        self.contenders = Contenders(k)
        words = np.empty((k, (d + 1) // 2), np.int32)
        self.packed_centers = PackedCenters(words, np.empty((k, 2), np.float32))
        self.workspaces: dict[int, Workspace] = {}
        self.passing_tiles: dict[int, Packed] = {}

    def workspace(self, worker: int) -> Workspace:
        if worker not in self.workspaces:
            d, court_size = self.dense.rows.d, self.k * max(1, self.bounds.band)
            space = Workspace(
                packing_space(d), allocate_tiles(1, d), desk_for(self.k), court_for(court_size, d)
            )
            self.workspaces[worker] = space
        return self.workspaces[worker]

    def set_centers(self, centers: Array) -> None:
        def prepare(worker: int, *span: int) -> float:
            space, packed = self.workspace(worker), self.packed_centers
            return pack_centers(centers, span, self.frame, space.packing, space.tile, packed)

        errors = threads.run(
            prepare, len(centers), 0.5 * centers.size, self.dense.thread_count, TILE
        )
        self.centers, self.center_error = centers, max(errors)
        self.shortlist = self.contenders.of(centers)

    def cost(self, share: float = 1.0) -> float:
        n, d = self.dense.rows.n, self.dense.rows.d
        return n * (1 + 0.04 * d + share * self.k * (0.04 + 0.005 * d))

    def must_pack(self) -> bool:
        return not self.tiles_are_packed or self.resident_rows < self.dense.rows.n

    def packed_spans(self, worker: int, start: int, stop: int) -> list[tuple[Packed, int, Span]]:
        """The parts of a span, each with its packed tiles and the number of the first of those."""
        edge = min(max(start, self.resident_rows), stop)
        parts: list[tuple[Packed, int, Span]] = [(self.tiles, 0, (start, edge))] * (start < edge)
        if edge < stop:
            parts.append((self._passing_tiles(worker, stop - edge), edge // TILE, (edge, stop)))
        for tiles, first_tile, span in parts:
            if tiles is not self.tiles or not self.tiles_are_packed:
                space = self.workspace(worker).packing
                pack(self.dense.rows, self.order, span, self.frame, space, tiles, first_tile)
        return parts

    def label(self, worker: int, start: int, stop: int) -> tuple[int, int]:
        """Returns the pairs of tile and centre that were scored, and the rows refereed."""
        rows, (_, _, desk, court) = self.dense.rows, self.workspace(worker)
        scored = refereed = 0
        for tiles, first_tile, span in self.packed_spans(worker, start, stop):
            at, end = span
            while at < end:
                at, disputes, newly_scored = screen(
                    tiles,
                    first_tile,
                    (at, end),
                    self.packed_centers,
                    self.center_error,
                    self.shortlist,
                    self.bounds,
                    desk,
                    court.docket,
                    self.found,
                )
                scored += newly_scored
                if disputes:
                    refereed += settle(rows, self.order, self.centers, court, disputes, self.found)
        return scored, refereed

    def _passing_tiles(self, worker: int, rows: int) -> Packed:
        count = -(-rows // TILE)
        if worker not in self.passing_tiles or len(self.passing_tiles[worker].words) < count:
            self.passing_tiles[worker] = allocate_tiles(count, self.dense.rows.d)
        return self.passing_tiles[worker]


def label_by_screen(
    X: Matrix, centers: Array, squares: Array, thread_count: int
) -> tuple[Array, float]:
    """Check, label and measure the rows, keeping nothing. Also gives their largest magnitude."""
    dense, (n, d) = DenseRows(X, thread_count), X.shape
    labeller = Screen(dense, len(centers), resident=0)
    labeller.set_centers(centers)

    def label(worker: int, start: int, stop: int) -> float:
        largest = dense.check(start, stop)
        labeller.label(worker, start, stop)
        dense.measure_into(squares, centers, labeller.found, (start, stop))
        return largest

    cost = labeller.cost() + 0.3 * n * d
    largest = threads.run(label, n, cost, dense.thread_count, TILE, labeller.most_at_once)
    return labeller.found[:n], max(largest)


class BatchScreen(Screen):
    """Labels lists of rows where they lie."""

    def nearest(self, ids: Array, centers: Array) -> Array:
        # Packing looks one tile ahead.
        self.order = np.full(round_up(len(ids), TILE) + TILE, ids[-1], np.uint32)
        self.order[: len(ids)] = ids
        self.set_centers(centers)
        cost = (self.cost() / self.dense.rows.n + 0.6 * self.dense.rows.d) * len(ids)
        threads.run(self.label, len(ids), cost, self.dense.thread_count, TILE, self.most_at_once)
        return self.found[: len(ids)]


class ScreenEngine(Screen):
    def __init__(self, dense: DenseRows, grid: Grid, k: int, resident: int) -> None:
        super().__init__(dense, k, resident)
        self.distances = dense.distances
        self.sums = RunningSums(dense, grid, k, threads.worth(dense.thread_count, self.cost() * 4))
        self.keeper: BoundKeeper | None = None
        self.share, self.mean_move, self.has_had_bounds = 1.0, 0.0, False

    def start_bounds(self, band: int) -> None:
        """Sort the rows by cluster. The next sweep measures bounds, and later ones use them."""
        labels = self.labels()
        if self.resident_rows < len(labels):
            self.resident_rows -= self.resident_rows % (TILE * band)
        dense, n = self.dense, len(labels)
        self.order = dense.allocate((len(self.found),), np.uint32)
        run = n
        if dense.room is not None:
            run = round_up(max(CELLS_IN_A_RUN // dense.rows.d, ROWS_FOR_A_CENTER * self.k), TILE)
        for start in range(0, n, run):
            keys = labels[start : start + run]
            ordering.sort_rows(keys, self.k, start, self.order, dense.thread_count)
        for start in range(0, len(self.order), CELLS_IN_CACHE):
            places = slice(start, start + CELLS_IN_CACHE)
            labels.take(self.order[places], out=self.sums.summed[places], mode="clip")
        self.tiles_are_packed = False
        self.keeper = BoundKeeper(len(self.found) // TILE, self.k, band, dense.allocate)
        self.bounds = self.keeper.bounds
        self.workspaces.clear()
        self.has_had_bounds = True

    def drop_bounds(self) -> None:
        self.keeper, self.bounds, self.share = None, NO_BOUNDS, 1.0

    def sweep(self, centers: Array) -> tuple[Sums, Sweep]:
        rows, sums = self.dense.rows, self.sums
        before = self.centers if self.has_had_bounds and self.tiles_are_packed else None
        self.set_centers(centers)
        if before is not None:
            squares = DenseRows(centers, 1).distances(before, np.arange(self.k, dtype=np.int32), 0)
            self.mean_move = float((moves := np.sqrt(squares)).sum()) / self.k
        if self.keeper and before is not None:
            self.keeper.advance(moves * self.frame.scale, self.shortlist)
            self.bounds = self.keeper.bounds

        def label_and_add(worker: int, *span: int) -> tuple[int, int]:
            counts = self.label(worker, *span)
            sums.follow(self.order, self.found, worker, span)
            return counts

        packs = self.must_pack()
        counts = threads.run(
            label_and_add,
            rows.n,
            self.cost(self.share) + packs * 0.6 * rows.n * rows.d,
            sums.thread_count,
            TILE * max(1, self.bounds.band),
            self.most_at_once if packs else rows.n,
        )
        self.tiles_are_packed = True
        scored, refereed = counts[0] if len(counts) == 1 else map(sum, zip(*counts, strict=True))
        self.share = scored * TILE / (len(self.found) * self.k)
        return sums, Sweep("bounds" if self.keeper else "screen", self.share, refereed / rows.n)

    def labels(self) -> Array:
        return ordering.in_row_order(self.found, self.order, self.dense)
