"""Lloyd's sweeps through the screen, with bounds from one sweep to the next while they pay."""

import numpy as np

from truemeans.core import paging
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
# Rows are sorted once, and after a cold start their clusters change fast at first.
SWEEPS_BEFORE_SORTING = 2
ALLOWANCE = 4.0  # In mean moves of a centre: see `Sieve`.
FEWEST_SWEEPS_FOR_BOUNDS = 5
# Keeping a bound costs about as much as scoring this many more columns.
COLUMNS_PER_BOUND = 24
SWEEPS_OF_GRACE = 3
FEWEST_CENTERS_TO_COMPARE, SHARE_OF_FEW = 128, 32  # Few centres are one in so many.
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
        self.sweeps_before_sorting = SWEEPS_BEFORE_SORTING

    def sweep(self, centers: Array) -> tuple[Sums, Sweep]:
        if self.losses >= SWEEPS_OF_GRACE:
            self.slow_enough = self._mean_move() / SLOWING_FOR_A_RETRY
            self.losses = 0
            self.share = 1
            self.bounds = new_bounds(0, self.k, 0, self.dense.allocate)
        elif (
            self._awaits_bounds()
            and self.sweeps_made >= self.sweeps_before_sorting
            and self._mean_move() <= self.slow_enough
        ):
            self._start_bounds(self.labels())
        if self.sweeps_made < self.sweeps_before_sorting:
            # Afresh, as the first means are unlike the rows that they began as.
            self.choose_look(centers, self.dense.rows.n)
        if self.centers is None or self.bounds.band or self.k < FEWEST_CENTERS_TO_COMPARE:
            return super().sweep(centers)
        # After empty clusters have been filled, say.
        if np.count_nonzero(centers[:, 0] != self.centers[:, 0]) * SHARE_OF_FEW < self.k:
            has_changed = np.zeros(round_up(self.k, TILE * TILE), bool)
            has_changed[: self.k] = (centers != self.centers).any(axis=1)
            self.bounds = self.bounds._replace(
                changed=np.packbits(has_changed, bitorder="little").view(np.uint16)
            )
        found = super().sweep(centers)
        self.bounds = self.bounds._replace(changed=NO_BOUNDS.changed)
        return found

    def expect(self, labels: Array | None) -> None:
        """The first centres are nearly settled, and give about these labels."""
        self.sweeps_before_sorting = 1
        if labels is not None and self._awaits_bounds():
            self._start_bounds(labels)

    def _awaits_bounds(self) -> bool:
        return self.band > self.bounds.band and self.sweeps_left >= FEWEST_SWEEPS_FOR_BOUNDS

    def _mean_move(self) -> float:
        return float(self.bounds.drift.sum(dtype=float)) / self.k

    def _start_bounds(self, labels: Array) -> None:
        """Sort the rows by cluster. The next sweep measures bounds, and later ones use them."""
        dense = self.dense
        n, self.order = len(labels), dense.allocate((len(self.found),), np.uint32)
        run = n
        if paging.is_mapped(dense.X):
            run = max(CELLS_IN_A_RUN // dense.rows.d, ROWS_FOR_A_CENTER * self.k)
            run = round_up(min(run, paging.longest_run(dense.X.nbytes // n + 8)), TILE)
        for first, last in paging.windows(n, labels, self.order, multiple=run):
            for start in range(first, last, run):
                keys = labels[start : start + run]
                sorting.sort_rows(keys, self.k, start, self.order, dense.thread_count)
        if self.sweeps_made:
            sorting.put_in_order(labels, self.order, self.sums.summed, dense.thread_count)
        self.tiles_are_packed = False
        self.bounds = new_bounds(len(self.found) // TILE, self.k, self.band, dense.allocate)

    def steady_sweeps(self) -> int:
        if self.sweeps_made <= self.sweeps_before_sorting and (self.may_look or self.band):
            return 0
        if self.bounds.band and self.share < self.break_even / 2:
            return super().steady_sweeps()
        is_undecided = self.bounds.band or self._awaits_bounds()
        return SWEEPS_OF_GRACE - self.losses if is_undecided else super().steady_sweeps()

    def steps(self, centers: Array, before: Array) -> list[Step]:
        bounds, following, allowance = self.bounds, [], 0.0
        if bounds.travel.size and not (bounds.band and bounds.fresh):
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
