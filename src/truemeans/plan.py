"""Picks the engine. Every choice gives the same bits, so only time and memory are at stake.

Compiled engines are imported where they are picked, as loading Numba outweighs a small job.
"""

import sys
from typing import TYPE_CHECKING

import numpy as np

from truemeans import limits, paging, storage
from truemeans.cpu.plain import PlainEngine
from truemeans.datasets.blocks import over_blocks
from truemeans.datasets.local import LocalDataset
from truemeans.matrices import is_dense
from truemeans.protocols import Array, CostTracker, Engine, Matrix, Sizes, Sweep
from truemeans.resources import CELLS_THAT_SURELY_FIT, Resources, budget_for, thread_count_for

if TYPE_CHECKING:
    from truemeans.cpu.limbs import Grid, Whole
    from truemeans.cpu.magnitudes import Magnitudes
    from truemeans.cpu.screen import ScreenEngine

BYTES_PER_THREAD = 3 * 2**20

# NumPy serves until it has taken about as long as loading the kernels would.
PLAIN_NANOSECONDS = 300e6
PLAIN_BYTES_PER_CELL = 250
SWEEPS_FORESEEN = 10

WIDEST_FOR_BOXES = 4
MOST_LEVELS_FOR_BOXES = 8
MOST_ROWS_TO_SORT = 2**32 - 2**16  # Row numbers are kept in 32 bits.
FEWEST_ROWS_TO_FILTER = 64
MOST_WORK_UNFILTERED = 2**20  # Cells times centres times sweeps.
FEW_SWEEPS = 2  # So few may not repay the packing, whose costs are in centres scored by rule 1.
CENTERS_FOR_A_READ, PACKING_FOR_A_CELL, PACKING_FOR_A_ROW = 2, 10, 300

FEWEST_CENTERS_FOR_BOUNDS = 24
FEWEST_SWEEPS_FOR_BOUNDS = 5
FEWEST_PAIRS_FOR_BOUNDS = 2**18
WIDEST_BAND = 64
# Keeping a bound costs about as much as scoring this many more columns.
COLUMNS_PER_BOUND = 24
SWEEPS_OF_GRACE = 3
SLOWING_FOR_A_RETRY = 4

_plain_nanoseconds_spent = 0.0


def plain_serves(nanoseconds: float, foreseen: float = 0.0) -> bool:
    """Whether NumPy should do this much more work; if so, it is counted as done."""
    global _plain_nanoseconds_spent  # noqa: PLW0603
    loaded = "truemeans.cpu.jit" in sys.modules
    if loaded or _plain_nanoseconds_spent + nanoseconds + foreseen > PLAIN_NANOSECONDS:
        return False
    _plain_nanoseconds_spent += nanoseconds
    return True


def plain_cost(X: Array, k: int) -> float:
    return 20_000 + len(X) * (20 + k) + 2.0 * k * X.size


def repays_filter(n: int, d: int, k: int, sweeps: int) -> bool:
    scored = (k + CENTERS_FOR_A_READ) * sweeps
    if sweeps <= FEW_SWEEPS and scored <= PACKING_FOR_A_CELL + PACKING_FOR_A_ROW / d:
        return False
    work = n * d * k * min(sweeps, SWEEPS_FORESEEN)
    return n >= FEWEST_ROWS_TO_FILTER and work > MOST_WORK_UNFILTERED


def check_for_fit(X: Matrix, thread_count: int) -> "Magnitudes":
    from truemeans.cpu.magnitudes import checked_magnitudes

    found = checked_magnitudes(X, thread_count)
    limits.check_scale(found.largest)
    return found


def cost_tracker_for(
    X: Matrix, weights: Array | None, trials: int, resources: Resources
) -> CostTracker:
    thread_count = thread_count_for(resources, X, trials)
    if not is_dense(X):
        from truemeans.cpu.sparse import SparseCosts

        return SparseCosts(X, weights, thread_count)
    from truemeans.cpu.dense import DenseRows
    from truemeans.cpu.gains import ScreenedCosts
    from truemeans.cpu.screen import bytes_per_packed_row

    room = max(0, budget_for(resources, X) - thread_count * BYTES_PER_THREAD - 14 * len(X))
    resident = min(len(X), room // bytes_per_packed_row(X.shape[1]))
    return ScreenedCosts(DenseRows(X, thread_count), weights, trials, resident)


def dataset_for(
    X: Matrix,
    weights: Array | None,
    k: int,
    sweeps: int,
    resources: Resources,
    known: "Magnitudes | Whole | None" = None,
    sizes: Sizes | None = None,
) -> LocalDataset:
    """A dataset for up to `sweeps` sweeps. X is checked unless its magnitudes are `known`."""
    planner = Planner(X, weights, k, sweeps, resources, known)
    if sizes is not None:
        planner.compiled = planner.limited(sizes)
    return LocalDataset(X, weights, planner.thread_count, planner.engine_for)


class Planner:
    def __init__(
        self,
        X: Matrix,
        weights: Array | None,
        k: int,
        sweeps: int,
        resources: Resources,
        known: "Magnitudes | Whole | None",
    ) -> None:
        self.X, self.weights, self.k, self.sweeps, self.known = X, weights, k, sweeps, known
        self.budget = budget_for(resources, X)
        self.plain: PlainEngine | None = None
        self.compiled: Engine | None = None
        self.bounds_policy: BoundsPolicy | None = None
        self.thread_count = thread_count_for(resources, X, k)

    def engine_for(self, history: list[Sweep]) -> Engine:
        if self.bounds_policy is not None:
            self.bounds_policy.revise(history[-1], self.sweeps - len(history))
        if self.compiled is None and self._plain_serves():
            self.plain = self.plain or PlainEngine(self.X, self.weights, self.k)
            return self.plain
        if self.compiled is None:
            self.plain = None
            self.compiled = self._dense() if is_dense(self.X) else self._sparse()
        return self.compiled

    def _plain_serves(self) -> bool:
        X = self.X
        if not isinstance(X, np.ndarray) or X.size * PLAIN_BYTES_PER_CELL > self.budget:
            return False
        sweep = plain_cost(X, self.k) + 10 * X.size + 200 * self.k * X.shape[1]
        if self.plain is not None:
            return plain_serves(sweep)
        return plain_serves(sweep + 300 * X.size, sweep * min(self.sweeps - 1, SWEEPS_FORESEEN))

    def limited(self, sizes: Sizes) -> Engine:
        from truemeans.cpu.dense import DenseRows
        from truemeans.cpu.limited import LimitedEngine

        return LimitedEngine(
            DenseRows(self.X, self.thread_count), self._grid(self.X), self.k, sizes
        )

    def _sparse(self) -> Engine:
        from truemeans.cpu.sparse import SparseEngine, bytes_for_bounds

        keeps_bounds = bytes_for_bounds(self.X.shape[0], self.k) <= self.budget
        return SparseEngine(self.X, self._grid(self.X), self.k, self.thread_count, keeps_bounds)

    def _grid(self, X: Matrix) -> "Grid":
        from truemeans.cpu.limbs import Whole, grid_for, shared_grid

        if isinstance(self.known, Whole):
            return shared_grid(self.known, self.weights)
        found = self.known or check_for_fit(X, self.thread_count)
        return grid_for(found, X.shape[0], self.weights, self.thread_count)

    def _bytes_beside_the_rows(self) -> int:
        return self.thread_count * BYTES_PER_THREAD + 96 * self.k * int(self.X.shape[1])

    def _dense(self) -> Engine:
        from truemeans.cpu.boxes import BoxEngine, bytes_for_boxes
        from truemeans.cpu.dense import DenseRows
        from truemeans.cpu.screen import ScreenEngine, bytes_for_bounds, bytes_per_packed_row
        from truemeans.cpu.unfiltered import ExactEngine

        X, budget = self.X, self.budget
        n, d = X.shape
        is_column_major = isinstance(X, np.ndarray) and X.strides[1] != X.itemsize
        if d > WIDEST_FOR_BOXES and is_column_major and 2 * X.nbytes <= budget:
            X, budget = _row_major_copy(X, self.thread_count), budget - X.nbytes
        room = None
        if X.size > CELLS_THAT_SURELY_FIT and paging.is_mapped(X):
            # The rest is for the pages of files that are in use.
            room = storage.Room(budget // 3 - self._bytes_beside_the_rows())
            budget += min(X.nbytes + 64 * n, storage.free_disk() // 2)
        dense, grid = DenseRows(X, self.thread_count, room), self._grid(X)
        if not repays_filter(n, d, self.k, self.sweeps):
            return ExactEngine(dense, grid, self.k)
        sortable = n < MOST_ROWS_TO_SORT
        narrow = d <= WIDEST_FOR_BOXES and len(grid.units) <= MOST_LEVELS_FOR_BOXES
        if narrow and sortable and bytes_for_boxes(X, grid) <= budget:
            return BoxEngine(dense, grid, self.k)

        budget -= min(budget, self.thread_count * BYTES_PER_THREAD)
        band = 0
        if (
            sortable
            and self.k >= FEWEST_CENTERS_FOR_BOUNDS
            and n * self.k >= FEWEST_PAIRS_FOR_BOUNDS
        ):
            share = max(budget // 2, budget - n * bytes_per_packed_row(d))
            bands = range(1, WIDEST_BAND + 1)
            band = next((b for b in bands if bytes_for_bounds(n, self.k, b) <= share), 0)
        if band:
            budget -= bytes_for_bounds(n, self.k, band)
        resident = min(n, budget // bytes_per_packed_row(d)) if self.sweeps > 1 else 0
        engine = ScreenEngine(dense, grid, self.k, resident)
        if band:
            self.bounds_policy = BoundsPolicy(engine, band, d / (d + COLUMNS_PER_BOUND))
        return engine


class BoundsPolicy:
    """Keeps bounds while they pay. When they do not, it waits until the centres have slowed."""

    def __init__(self, engine: "ScreenEngine", band: int, break_even: float) -> None:
        self.engine, self.band, self.break_even = engine, band, break_even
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


def _row_major_copy(X: Array, thread_count: int) -> Array:
    copy = np.empty(X.shape, X.dtype)
    over_blocks(lambda start, stop: np.copyto(copy[start:stop], X[start:stop]), X, thread_count)
    return copy
