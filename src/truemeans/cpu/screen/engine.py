"""Lloyd's sweeps through the screen, with bounds from one sweep to the next while they pay."""

import numpy as np

from truemeans.core.types import Array, Sweep
from truemeans.cpu import sorting
from truemeans.cpu.dense import DenseReader
from truemeans.cpu.layout import TILE, round_up
from truemeans.cpu.screen.bounds import NO_BOUNDS, follow_centers, new_bounds
from truemeans.cpu.screen.labeller import ScreenLabeller
from truemeans.cpu.sums.limbs import Grid
from truemeans.cpu.sums.means import Sums
from truemeans.cpu.sums.running import RunningSums
from truemeans.cpu.sums.sweeps import DenseEngine
from truemeans.cpu.team import Step

# The rows of a file are sorted within runs, so that a sweep still goes through it from end to end.
CELLS_IN_A_RUN = 2**25
ROWS_FOR_A_CENTER = 256
# Before these, a first look is chosen afresh. The first means are unlike the rows they began as.
SWEEPS_THAT_CHOOSE = (0, 1)
ALLOWANCE = 1.0  # In mean moves of a centre: see `Sieve`.
FEWEST_SWEEPS_FOR_BOUNDS = 5
# Keeping a bound costs about as much as scoring this many more columns.
COLUMNS_PER_BOUND = 24
SWEEPS_OF_GRACE = 3
SLOWING_FOR_A_RETRY = 4


def bytes_for_bounds(n: int, k: int, band: int) -> int:
    """The gaps; and for each row its place, reference, upper bound, and labels in passing."""
    return 4 * round_up(k, TILE) * -(-n // (TILE * band)) + 24 * n


class ScreenEngine(ScreenLabeller, DenseEngine):
    """It keeps bounds while they pay. When they do not, it waits until the centres have slowed."""

    def __init__(
        self, dense: DenseReader, grid: Grid, k: int, resident: int, band: int, sweeps: int
    ) -> None:
        """There is room for bounds if the band is not 0."""
        super().__init__(dense, k, resident, TILE * max(1, band))
        self.sums: RunningSums = RunningSums(dense, grid, k)
        self.band, self.bounds, self.sweeps_left, self.sweeps_made = band, NO_BOUNDS, sweeps, 0
        self.break_even = dense.rows.d / (dense.rows.d + COLUMNS_PER_BOUND)
        self.share, self.losses, self.slow_enough = 1.0, 0, np.inf

    def sweep(self, centers: Array) -> tuple[Sums, Sweep]:
        if self.losses >= SWEEPS_OF_GRACE:
            self.slow_enough, self.losses, self.share = (
                self._mean_move() / SLOWING_FOR_A_RETRY,
                0,
                1,
            )
            self.bounds = new_bounds(0, self.k, 0, self.dense.allocate)
        elif self.sweeps_made and self._awaits_bounds() and self._mean_move() <= self.slow_enough:
            self._start_bounds()
        if self.sweeps_made in SWEEPS_THAT_CHOOSE:
            self.choose_look(centers, self.dense.rows.n)
        return super().sweep(centers)

    def _awaits_bounds(self) -> bool:
        return self.band > self.bounds.band and self.sweeps_left >= FEWEST_SWEEPS_FOR_BOUNDS

    def _mean_move(self) -> float:
        return float(self.bounds.drift.sum(dtype=float)) / self.k

    def _start_bounds(self) -> None:
        """Sort the rows by cluster. The next sweep measures bounds, and later ones use them."""
        dense, labels = self.dense, self.labels()
        n, self.order = len(labels), dense.allocate((len(self.found),), np.uint32)
        run = n
        if dense.allocator is not None:
            run = round_up(max(CELLS_IN_A_RUN // dense.rows.d, ROWS_FOR_A_CENTER * self.k), TILE)
        for start in range(0, n, run):
            keys = labels[start : start + run]
            sorting.sort_rows(keys, self.k, start, self.order, dense.thread_count)
        sorting.put_in_order(labels, self.order, self.sums.summed, dense.thread_count)
        self.tiles_are_packed = False
        self.bounds = new_bounds(len(self.found) // TILE, self.k, self.band, dense.allocate)

    def steady_sweeps(self) -> int:
        if self.sweeps_made <= SWEEPS_THAT_CHOOSE[-1] and (self.may_look or self.band):
            return 0
        if self.bounds.band and self.share < self.break_even / 2:
            return super().steady_sweeps()
        is_undecided = self.bounds.band or self._awaits_bounds()
        return SWEEPS_OF_GRACE - self.losses if is_undecided else super().steady_sweeps()

    def steps(self, centers: Array, before: Array) -> list[Step]:
        bounds, following, allowance = self.bounds, [], 0.0
        if bounds is not NO_BOUNDS and not (bounds.band and bounds.fresh):
            following = [follow_centers(before, centers, self.frame.scale, self.contenders, bounds)]
            allowance = ALLOWANCE * min(self._mean_move(), self.dense.rows.d) if self.look else 0.0
        labelling, multiple = self.labelling(centers, bounds, allowance), TILE * max(1, bounds.band)
        step = self.scoring([labelling], self.dense.rows.n, self.share, multiple)
        sweeping = self.sums.following(step, self.order, self.found)
        return self.center_steps(centers, *following) + sweeping

    def record(self, scored: float, refereed: float) -> Sweep:
        self.share, self.tiles_are_packed = scored * TILE / (len(self.found) * self.k), True
        self.sweeps_made, self.sweeps_left = self.sweeps_made + 1, self.sweeps_left - 1
        if self.bounds.band:
            self.losses = self.losses + 1 if self.share > self.break_even else 0
            if self.bounds.fresh:
                self.bounds = self.bounds._replace(fresh=False)
        return Sweep(
            "bounds" if self.bounds.band else "screen", self.share, refereed / self.dense.rows.n
        )

    def labels(self) -> Array:
        return sorting.in_row_order(self.found, self.order, self.dense)
