"""Labels dense rows of any width: the screen, and then the referee."""

from typing import NamedTuple

import numpy as np

from truemeans.core import costs, limits, threads
from truemeans.core.types import Array, Span
from truemeans.cpu.dense import CELLS_IN_CACHE, DenseReader
from truemeans.cpu.engine import Nearest
from truemeans.cpu.magnitudes import scan
from truemeans.cpu.screen.bounds import NO_BOUNDS
from truemeans.cpu.screen.coarse import (
    Coarse,
    coarse_centers,
    coarse_space,
    may_pay,
    pack_both_ways,
)
from truemeans.cpu.screen.packing import (
    Packed,
    PackedCenters,
    allocate_tiles,
    frame_for,
    pack,
    pack_centers,
    packing_space,
)
from truemeans.cpu.screen.referee import RefereeSpace, referee_space, settle
from truemeans.cpu.screen.tile_loop import ScreenSpace, screen, screen_space
from truemeans.cpu.shortlists import DistinctCenters
from truemeans.cpu.views import GIVEN_ORDER, LANES, TILE, round_up


def bytes_per_packed_row(d: int) -> int:
    """Its int16 cells, and three float32 terms."""
    return 2 * round_up(d, 2) + 3 * 4


class Workspace(NamedTuple):
    packing: Array
    tile: Packed
    screen: ScreenSpace
    referee: RefereeSpace
    coarse: Coarse | None


class ScreenLabeller:
    """Labels spans of rows. The first `resident` rows stay packed; others are packed each time."""

    def __init__(self, dense: DenseReader, k: int, resident: int) -> None:
        n, d = dense.X.shape
        self.dense, self.k, self.most_at_once = dense, k, CELLS_IN_CACHE // (d + LANES)
        self.frame, self.distances = frame_for(dense.X), dense.distances
        self.order = GIVEN_ORDER
        self.found = dense.allocate((round_up(n, TILE),), np.int32)
        self.tiles = allocate_tiles(-(-resident // TILE), d, dense.allocate)
        self.resident_rows = resident if resident == n else resident - resident % TILE
        self.tiles_are_packed = False
        self.bounds = NO_BOUNDS
        self.distinct = DistinctCenters(k)
        words = np.empty((k, (d + 1) // 2), np.int32)
        self.packed_centers = PackedCenters(words, np.empty((k, 2), np.float32))
        self.coarse_centers = coarse_centers(k, d) if may_pay(n, d, k) else None
        self.workspaces: dict[int, Workspace] = {}
        self.passing_tiles: dict[int, Packed] = {}

    def workspace(self, worker: int) -> Workspace:
        if worker not in self.workspaces:
            d, most_listed = self.dense.rows.d, self.k * max(1, self.bounds.band)
            space = Workspace(
                packing_space(d),
                allocate_tiles(1, d),
                screen_space(self.k),
                referee_space(most_listed, d),
                self.coarse_centers and coarse_space(self.coarse_centers),
            )
            self.workspaces[worker] = space
        return self.workspaces[worker]

    def set_centers(self, centers: Array) -> None:
        def prepare(worker: int, *span: int) -> tuple[float, float]:
            space = self.workspace(worker)
            given = (centers, span, self.frame, space.packing, space.tile, self.packed_centers)
            return (
                pack_both_ways(*given, space.coarse)
                if space.coarse
                else (pack_centers(*given), 0.0)
            )

        errors = threads.run(
            prepare, len(centers), costs.PACK.of(*centers.shape), self.dense.thread_count, TILE
        )
        self.center_error, self.coarse_error = map(max, zip(*errors, strict=True))
        self.centers = centers
        self.shortlist = self.distinct.of(centers)

    def coarse_for(self, worker: int) -> Coarse | None:
        coarse = self.workspace(worker).coarse
        return coarse and coarse._replace(error=self.coarse_error)

    def cost(self, share: float = 1.0) -> float:
        """Of a pass that scores this share of the centres."""
        n, d = self.dense.rows.n, self.dense.rows.d
        return costs.SCREEN.of(n, d, share * self.k) + costs.PACK.of(
            n if self.must_pack() else 0, d
        )

    def must_pack(self) -> bool:
        return not self.tiles_are_packed or self.resident_rows < self.dense.rows.n

    def packed_spans(self, worker: int, start: int, stop: int) -> list[tuple[Packed, int, Span]]:
        """The parts of a span, each with its packed tiles and the number of the first of those."""
        edge = min(max(start, self.resident_rows), stop)
        parts: list[tuple[Packed, int, Span]] = []
        if start < edge:
            parts.append((self.tiles, 0, (start, edge)))
        if edge < stop:
            parts.append((self._passing_tiles(worker, stop - edge), edge // TILE, (edge, stop)))
        for tiles, first_tile, span in parts:
            if tiles is not self.tiles or not self.tiles_are_packed:
                space = self.workspace(worker).packing
                pack(self.dense.rows, self.order, span, self.frame, space, tiles, first_tile)
        return parts

    def label(self, worker: int, start: int, stop: int) -> tuple[int, int]:
        """Returns the pairs of tile and centre that were scored, and the rows refereed."""
        rows, space = self.dense.rows, self.workspace(worker)
        scored = refereed = 0
        for tiles, first_tile, span in self.packed_spans(worker, start, stop):
            at, end = span
            while at < end:
                at, listed, newly_scored = screen(
                    tiles,
                    first_tile,
                    (at, end),
                    self.packed_centers,
                    self.center_error,
                    self.shortlist,
                    self.bounds,
                    space.screen,
                    space.referee.undecided,
                    self.found,
                    self.coarse_for(worker),
                )
                scored += newly_scored
                if listed:
                    refereed += settle(
                        rows, self.order, self.centers, space.referee, listed, self.found
                    )
        return scored, refereed

    def nearest(self, centers: Array, measure: bool = False) -> Nearest:
        rows = self.dense.rows
        self.set_centers(centers)

        def scan_and_label(worker: int, start: int, stop: int) -> float:
            largest = scan(rows, start, stop)[0]
            if largest <= limits.LARGEST_VALUE:
                self.label(worker, start, stop)
            return largest

        return self.dense.label_all(scan_and_label, centers, self.found, measure, self.cost())

    def nearest_to(self, ids: Array, centers: Array) -> Array:
        """The labels of some rows, which are read where they lie."""
        # Packing looks one tile ahead.
        self.order = np.full(round_up(len(ids), TILE) + TILE, ids[-1], np.uint32)
        self.order[: len(ids)] = ids
        self.set_centers(centers)
        cost = self.cost() * len(ids) / self.dense.rows.n
        threads.run(self.label, len(ids), cost, self.dense.thread_count, TILE, self.most_at_once)
        return self.found[: len(ids)]

    def _passing_tiles(self, worker: int, rows: int) -> Packed:
        """A place for rows that do not stay packed."""
        count = -(-rows // TILE)
        if worker not in self.passing_tiles or len(self.passing_tiles[worker].words) < count:
            self.passing_tiles[worker] = allocate_tiles(count, self.dense.rows.d)
        return self.passing_tiles[worker]
