"""Lloyd's sweeps through the screen, with bounds from one sweep to the next while they pay."""

import numpy as np

from truemeans.core import costs, threads
from truemeans.core.types import Array, Sweep
from truemeans.cpu import sorting
from truemeans.cpu.dense import CELLS_IN_CACHE, DenseReader
from truemeans.cpu.screen.bounds import NO_BOUNDS, BoundKeeper
from truemeans.cpu.screen.labeller import ScreenLabeller
from truemeans.cpu.sums.limbs import Grid
from truemeans.cpu.sums.means import Sums
from truemeans.cpu.sums.running import RunningSums
from truemeans.cpu.views import TILE, round_up

# The rows of a file are sorted within runs, so that a sweep still goes through it from end to end.
CELLS_IN_A_RUN = 2**25
ROWS_FOR_A_CENTER = 256
FIRST_SWEEP_FACTOR = 4  # It also packs and sums every row.
FEWEST_SWEEPS_FOR_BOUNDS = 5
# Keeping a bound costs about as much as scoring this many more columns.
COLUMNS_PER_BOUND = 24
SWEEPS_OF_GRACE = 3
SLOWING_FOR_A_RETRY = 4


def bytes_for_bounds(n: int, k: int, band: int) -> int:
    """The gaps; and for each row its place, reference, upper bound, and labels in passing."""
    return 4 * round_up(k, TILE) * -(-n // (TILE * band)) + 24 * n


class ScreenEngine(ScreenLabeller):
    def __init__(self, dense: DenseReader, grid: Grid, k: int, resident: int) -> None:
        super().__init__(dense, k, resident)
        dearest_sweep = FIRST_SWEEP_FACTOR * costs.SCREEN.of(dense.rows.n, dense.rows.d, k)
        self.sums = RunningSums(dense, grid, k, threads.worth(dense.thread_count, dearest_sweep))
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
        if dense.allocator is not None:
            run = round_up(max(CELLS_IN_A_RUN // dense.rows.d, ROWS_FOR_A_CENTER * self.k), TILE)
        for start in range(0, n, run):
            keys = labels[start : start + run]
            sorting.sort_rows(keys, self.k, start, self.order, dense.thread_count)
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
            squares = DenseReader(centers, 1).distances(
                before, np.arange(self.k, dtype=np.int32), 0
            )
            self.mean_move = float((moves := np.sqrt(squares)).sum()) / self.k
        if self.keeper and before is not None:
            self.keeper.advance(moves * self.frame.scale, self.shortlist)
            self.bounds = self.keeper.bounds

        def label_and_add(worker: int, *span: int) -> tuple[int, int]:
            counts = self.label(worker, *span)
            sums.follow(self.order, self.found, worker, span)
            return counts

        counts = threads.run(
            label_and_add,
            rows.n,
            self.cost(self.share),
            sums.thread_count,
            TILE * max(1, self.bounds.band),
            self.most_at_once if self.must_pack() else rows.n,
        )
        self.tiles_are_packed = True
        scored, refereed = counts[0] if len(counts) == 1 else map(sum, zip(*counts, strict=True))
        self.share = scored * TILE / (len(self.found) * self.k)
        return sums, Sweep("bounds" if self.keeper else "screen", self.share, refereed / rows.n)

    def labels(self) -> Array:
        return sorting.in_row_order(self.found, self.order, self.dense)


class BoundsPolicy:
    """Keeps bounds while they pay. When they do not, it waits until the centres have slowed."""

    def __init__(self, engine: ScreenEngine, band: int) -> None:
        d = engine.dense.rows.d
        self.engine, self.band, self.break_even = engine, band, d / (d + COLUMNS_PER_BOUND)
        self.losses, self.slow_enough = 0, np.inf

    def revise(self, last: Sweep, sweeps_left: int) -> None:
        engine = self.engine
        if last.method == "bounds":
            self.losses = self.losses + 1 if last.computed > self.break_even else 0
            if self.losses >= SWEEPS_OF_GRACE:
                engine.drop_bounds()
                self.losses, self.slow_enough = 0, engine.mean_move / SLOWING_FOR_A_RETRY
        elif sweeps_left >= FEWEST_SWEEPS_FOR_BOUNDS and engine.mean_move <= self.slow_enough:
            engine.start_bounds(self.band)
