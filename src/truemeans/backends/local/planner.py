"""Picks the CPU's kernels, and checks the values that they are given.

Every choice gives the same bits and the same errors, so only time and memory are at stake. Compiled
engines are imported where they are picked, as loading Numba outweighs a small job.
"""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from truemeans.backends.local import waiting
from truemeans.backends.local.waiting import WIDEST_FOR_BOXES
from truemeans.core import cores, costs, limits, machine, paging, scratch
from truemeans.core.resources import CELLS_THAT_SURELY_FIT, Resources
from truemeans.core.types import Array, CsrMatrix, Dense, Matrix, SizeLimits, Sweep, is_dense
from truemeans.cpu.blocks import over_blocks
from truemeans.cpu.engine import CostTracker, Engine, Labeller, Nearest
from truemeans.cpu.small.lattice import Lattice, descend
from truemeans.cpu.small.plain import PlainLabeller
from truemeans.cpu.small.tracking import MeasuredCosts
from truemeans.cpu.sums.integers import IntegerEngine

if TYPE_CHECKING:
    from truemeans.cpu.dense import DenseReader
    from truemeans.cpu.magnitudes import Magnitudes
    from truemeans.cpu.screen.labeller import ScreenLabeller
    from truemeans.cpu.sizes.engine import FlowLabeller
    from truemeans.cpu.sparse.engine import SparseLabeller
    from truemeans.cpu.sums.limbs import DataRange, Grid

BYTES_PER_THREAD = 3 * 2**20
PLAIN_BYTES_PER_CELL = 250
BYTES_PER_CELL_OF_CENTERS = 96  # With their sums and their packed copies.
BYTES_PER_ROW_ON_DISK = 64  # Labels, bounds and orders.
BYTES_PER_TRACKED_ROW = 14  # Its cost, and what k-means++ notes about it.
# Estimates: for each cell of the centres; and for each thread, with more for each centre.
ENGINE_BYTES_PER_CELL, SPARSE_ENGINE_BYTES_PER_CELL = 5, 16
ENGINE_BYTES_PER_THREAD, ENGINE_BYTES_PER_CENTER = 600_000, 400
SWEEPS_FORESEEN = 10
STEPS_OF_A_DESCENT = 5

MOST_LEVELS_FOR_BOXES = 8
MOST_ROWS_LABELLED_BY_BOXES = 2**22  # A single pass has no budget for a larger tree.
MOST_ROWS_TO_SORT = 2**32 - 2**16  # Row numbers are kept in 32 bits.
FEWEST_ROWS_TO_FILTER = 64
MOST_WORK_UNFILTERED = 2**20  # Cells times centres times sweeps.
FEW_SWEEPS = 2  # So few may not repay packing the rows for the screen.
# Costs, in units of applying rule 1 to one cell and one centre.
CENTERS_FOR_A_READ, PACKING_FOR_A_CELL, PACKING_FOR_A_ROW = 2, 10, 300

FEWEST_CENTERS_FOR_BOUNDS = 24
FEWEST_PAIRS_FOR_BOUNDS = 2**18
WIDEST_BAND = 64
SORTED_READ = 4  # Nanoseconds for a byte from the disk, in the order that bounds need.

# Few rows are labelled without preparing the centres, if those have many cells.
MOST_FEW_ROWS, FEWEST_CELLS_READ_IN_PLACE = 3, 2**13

WIDEST_FOR_LITERAL_TABLES = 32
CELLS_LIFTED_AT_ONCE = 2**22
SPARSE_FACTOR = 40  # Measuring a stored cell takes as long as scoring so many dense ones.


def bytes_for_an_engine(X: Matrix, k: int, thread_count: int) -> int:
    """What it keeps beside the arrays that may go to scratch files."""
    cell = ENGINE_BYTES_PER_CELL if is_dense(X) else SPARSE_ENGINE_BYTES_PER_CELL
    for_a_thread = ENGINE_BYTES_PER_THREAD + ENGINE_BYTES_PER_CENTER * k
    return cell * k * X.shape[1] + thread_count * for_a_thread


def _plain_labeller(X: Matrix, k: int) -> PlainLabeller | None:
    if isinstance(X, np.ndarray) and waiting.plain_serves(
        costs.PLAIN_LABELS.of(len(X), X.shape[1], k)
    ):
        return PlainLabeller(X)
    return None


def _repays_filter(n: int, d: int, k: int, sweeps: int) -> bool:
    scored = (k + CENTERS_FOR_A_READ) * sweeps
    if sweeps <= FEW_SWEEPS and scored <= PACKING_FOR_A_CELL + PACKING_FOR_A_ROW / d:
        return False
    work = n * d * k * min(sweeps, SWEEPS_FORESEEN)
    return n >= FEWEST_ROWS_TO_FILTER and work > MOST_WORK_UNFILTERED


def _screens_once(n: int, d: int, k: int) -> bool:
    return k > 1 and d > WIDEST_FOR_BOXES and _repays_filter(n, d, k, 1)


def _checked(X: Matrix, largest: float) -> float:
    limits.check_range(X, "X", largest)
    return largest


def magnitudes_in(X: Matrix, thread_count: int) -> "Magnitudes":
    """Also checks the range of the values."""
    from truemeans.cpu.magnitudes import magnitudes_of

    _checked(X, (found := magnitudes_of(X, thread_count)).largest)
    return found


def _labeller_for(X: Matrix, k: int, resources: Resources) -> tuple[Labeller, float | None]:
    """Also gives the largest magnitude, once checked; or None, if the labeller will find it."""
    (n, d), thread_count = X.shape, resources.threads_for(X, k)
    if not is_dense(X):
        from truemeans.cpu.sparse.engine import SparseLabeller

        # Preparing the centres can be much work, however few the rows.
        thread_count = resources.threads or cores.usable_threads()
        return SparseLabeller(X, k, thread_count), magnitudes_in(X, thread_count).largest
    if plain := _plain_labeller(X, k):
        return plain, _checked(X, limits.largest_magnitude(X))
    from truemeans.cpu.dense import DenseReader

    dense = DenseReader(X, thread_count)
    if _screens_once(n, d, k):
        from truemeans.cpu.screen.labeller import ScreenLabeller

        waiting.expect_screen(d, k)
        return ScreenLabeller(dense, k, resident=0), None
    may_box = d <= WIDEST_FOR_BOXES and FEWEST_ROWS_TO_FILTER <= n <= MOST_ROWS_LABELLED_BY_BOXES
    if may_box and costs.LABEL_BY_BOXES.of(n, d) < costs.EXACT.of(n, d, k):
        from truemeans.cpu.boxes.engine import NO_SUMS, BoxEngine

        largest = magnitudes_in(X, thread_count).largest
        return BoxEngine(dense, NO_SUMS, k), largest
    from truemeans.cpu.exact.engine import ExactLabeller

    return ExactLabeller(dense, k), None


def nearest(X: Matrix, centers: Array, resources: Resources, measure: bool) -> Nearest:
    """One pass that keeps nothing. X is checked by the way; the centres must have been."""
    labeller, largest = _labeller_for(X, len(centers), resources)
    labels, squares, found = labeller.nearest(centers, measure)
    return Nearest(labels, squares, _checked(X, found) if largest is None else largest)


def several_nearest(
    X: Matrix, centers: Array, top: int, resources: Resources, measure: bool
) -> Nearest:
    """As `nearest`, with `top` columns."""
    n, thread_count = X.shape[0], resources.threads_for(X, len(centers))
    machine.check_room(n * top * (12 if measure else 4), "the answer", "pass fewer rows at a time")
    labels, squares = np.empty((n, top), np.int32), np.empty((n if measure else 0, top))
    if plain := _plain_labeller(X, len(centers)):
        largest = _checked(X, limits.largest_magnitude(X))
        for start, table in plain.all_distances(centers):
            span = slice(start, start + len(table))
            labels[span] = np.argsort(table, kind="stable")[:, :top]
            if measure:
                squares[span] = np.take_along_axis(table, labels[span], 1)
    elif is_dense(X):
        from truemeans.cpu.screen.several import rank_dense

        largest = _checked(X, rank_dense(X, centers, labels, squares, thread_count))
    else:
        from truemeans.cpu.sparse.several import rank_sparse

        largest = magnitudes_in(X, thread_count).largest
        rank_sparse(X, centers, labels, squares, thread_count)
    return Nearest(labels, squares, largest)


def nearest_at_prices(X: Matrix, centers: Array, prices: Array, resources: Resources) -> Array:
    """The least sum of squared distance and price. A price is a distance in one more column."""
    lifted, (n, d) = np.column_stack([centers, np.sqrt(prices - prices.min())]), X.shape
    if not is_dense(X):
        wider = type(X)((X.data, X.indices, X.indptr), shape=(n, d + 1))
        return nearest(wider, lifted, resources, measure=False).labels
    labels, step = np.empty(n, np.int32), max(1, CELLS_LIFTED_AT_ONCE // d)
    for start in range(0, n, step):
        with limits.rows_counted_from(limits.first_row("X") + start):
            block = np.pad(X[start : start + step], [(0, 0), (0, 1)])
            labels[start : start + step] = nearest(block, lifted, resources, measure=False).labels
    return labels


def nearest_for_few(X: Matrix, centers: Array) -> Nearest | None:
    """As `nearest`, if X has few enough rows. The centres may be unchecked, and in float32."""
    n, d = X.shape
    if not n or centers.size < FEWEST_CELLS_READ_IN_PLACE or centers.dtype.char not in "fd":
        return None
    if is_dense(X):
        if n > MOST_FEW_ROWS or waiting.plain_serves(0, costs.PLAIN_LABELS.of(n, d, len(centers))):
            return None
        from truemeans.cpu.exact.few_rows import label_dense

        largest = _checked(X, limits.largest_magnitude(X[:].astype(np.float64)))
        labels, squares, greatest_square = label_dense(X, centers)
    elif costs.SPARSE.of(n, X.nnz / n) <= d // 4:  # Tabulating takes 4 columns a nanosecond.
        from truemeans.cpu.exact.few_rows import label_sparse

        largest = magnitudes_in(X, 1).largest
        labels, squares, greatest_square = label_sparse(X, centers)
    else:
        return None
    if not greatest_square < limits.LARGEST_VALUE:
        limits.check_range(centers, "centers", limits.largest_magnitude(centers))
    return Nearest(labels, squares, largest)


def batch_labeller_for(
    X: Matrix, k: int, count: int, resources: Resources
) -> "ScreenLabeller | SparseLabeller | None":
    """One that is worth keeping for many batches of `count` rows; or None, to copy each batch."""
    if not is_dense(X):
        from truemeans.cpu.sparse.engine import SparseLabeller

        return SparseLabeller(X, k, resources.threads_for(X, k))
    if (
        len(X) >= MOST_ROWS_TO_SORT
        or waiting.is_small(X)
        or not _screens_once(count, X.shape[1], k)
    ):
        return None
    from truemeans.cpu.dense import DenseReader
    from truemeans.cpu.screen.labeller import ScreenLabeller

    return ScreenLabeller(DenseReader(X, resources.threads_for(X, k)), k, resident=0)


def own_squares(X: Matrix, centers: Array, labels: Array, resources: Resources) -> Array:
    """The squared distances from the rows to the centres in `labels`."""
    if not is_dense(X):
        from truemeans.cpu.sparse.engine import sparse_squares
        from truemeans.cpu.sparse.exact import measured_centers, sparse_view_of

        known, thread_count = measured_centers(centers), resources.threads_for(X, SPARSE_FACTOR)
        return sparse_squares(sparse_view_of(X), 0, known, labels, thread_count)
    if plain := _plain_labeller(X, 1):
        return plain.distances(centers, labels, 0)
    from truemeans.cpu.dense import DenseReader

    return DenseReader(X, resources.threads_for(X, 1)).distances(
        centers, np.asarray(labels, np.int32), 0
    )


def distance_table(X: Matrix, centers: Array, dtype: type, resources: Resources) -> Array:
    """(n, k) Euclidean distances."""
    needed = X.shape[0] * len(centers) * np.dtype(dtype).itemsize
    machine.check_room(needed, "the table of distances", "pass fewer rows at a time")
    table: Array = np.empty((X.shape[0], len(centers)), dtype)
    # Only these have roundings that NumPy can match. The count of rows must not matter, or else
    # a row's distances would depend on the rows that came with it.
    literally = dtype is np.float64 and X.shape[1] <= WIDEST_FOR_LITERAL_TABLES
    if literally and (plain := _plain_labeller(X, len(centers))):
        _checked(X, limits.largest_magnitude(X))
        for start, squares in plain.all_distances(centers):
            table[start : start + len(squares)] = np.sqrt(squares)
        return table
    from truemeans.cpu.exact.all_pairs import fill_dense, fill_sparse

    thread_count = resources.threads_for(X, len(centers))
    if is_dense(X):
        _checked(X, fill_dense(X, centers, table, thread_count, literally))
    else:
        magnitudes_in(X, thread_count)
        fill_sparse(X, centers, table, thread_count)
    return table


def _squares_to_each(X: Matrix, resources: Resources, candidates: Array) -> Array:
    first = np.zeros(X.shape[0], np.int32)
    return np.array([own_squares(X, each[None], first, resources) for each in candidates])


def _sparse_squares_to_each(X: CsrMatrix, thread_count: int, candidates: Array) -> Array:
    from truemeans.cpu.exact.all_pairs import fill_sparse

    fill_sparse(X, candidates, table := np.empty((X.shape[0], len(candidates))), thread_count)
    return np.square(table.T)


def cost_tracker_for(
    X: Matrix, weights: Array | None, trials: int, resources: Resources
) -> CostTracker:
    thread_count = resources.threads_for(X, trials)
    if not is_dense(X):
        table_for = functools.partial(_sparse_squares_to_each, X, thread_count)
        return MeasuredCosts(X.shape[0], weights, table_for)
    if waiting.is_small(X):
        return MeasuredCosts(len(X), weights, functools.partial(_squares_to_each, X, resources))
    from truemeans.cpu.dense import DenseReader
    from truemeans.cpu.screen.labeller import bytes_per_packed_row
    from truemeans.cpu.search.plus_plus import ScreenedCosts

    taken = thread_count * BYTES_PER_THREAD + BYTES_PER_TRACKED_ROW * len(X)
    resident = max(0, resources.memory_for(X) - taken) // bytes_per_packed_row(X.shape[1])
    return ScreenedCosts(DenseReader(X, thread_count), weights, trials, min(len(X), resident))


def descent_for(
    lattice: Lattice, k: int, starts: int, thread_count: int
) -> Callable[[Array, float, int], Array]:
    """For about so many starts in all."""
    n, d = len(lattice.rows), len(lattice.origin)
    cost = starts * STEPS_OF_A_DESCENT * costs.PLAIN_DESCEND.of(n, d, k)
    if waiting.plain_serves(cost, 0, waiting.DESCENT):
        return functools.partial(descend, lattice)
    from truemeans.cpu.small.descent import Descent

    return Descent(lattice, k, thread_count)


class FitPlan:
    """Picks the engine for up to `sweeps` sweeps, and may change its mind between two."""

    def __init__(
        self,
        X: Matrix,
        weights: Array | None,
        k: int,
        sweeps: int,
        sizes: SizeLimits | None,
        resources: Resources,
        known: "Magnitudes | DataRange | None",
    ) -> None:
        """X is checked unless its magnitudes are `known`."""
        self.X, self.weights, self.k, self.sweeps, self.sizes = X, weights, k, sweeps, sizes
        self.resources, self.known = resources, known
        self.budget, self.thread_count = resources.memory_for(X), resources.threads_for(X, k)
        self.plain: Engine | None = None
        self.compiled: Engine | None = None
        self.flow: FlowLabeller | None = None

    def engine_for(self, history: list[Sweep]) -> Engine:
        if self.compiled is None:
            if (plain := self._plain()) is not None:
                return plain
            self.plain = None  # Its memory is needed.
            self.sweeps -= len(history)
            self.compiled = self._compiled()
        return self.compiled

    def prices(self) -> Array | None:
        """Under size limits, those of the last sweep."""
        return None if self.flow is None else self.flow.unit_prices()

    def _plain(self) -> Engine | None:
        X, k, (n, d) = self.X, self.k, self.X.shape
        if (
            self.sizes
            or hasattr(self.known, "cells")  # It is one part of many, whose limbs must add up.
            or not isinstance(X, np.ndarray)
            or n * d * PLAIN_BYTES_PER_CELL > self.budget
        ):
            return None
        sweep = costs.PLAIN_LABELS.of(n, d, k) + costs.PLAIN_LATER_SUMS.of(n, d)
        sweep += costs.PLAIN_MEANS.of(k, d)
        if self.plain is not None:
            return self.plain if waiting.plain_serves(sweep) else None
        foreseen = sweep * min(self.sweeps - 1, SWEEPS_FORESEEN)
        if waiting.plain_serves(sweep + costs.PLAIN_FIRST_SUMS.of(n, d), foreseen):
            if self.known is None:
                limits.check_scale(_checked(X, limits.largest_magnitude(X)))
            self.plain = IntegerEngine(X, self.weights, k, PlainLabeller(X), "plain")
        return self.plain

    def _compiled(self) -> Engine:
        from truemeans.cpu.sums.limbs import DataRange, grid_for, range_of

        X, k, thread_count = self.X, self.k, self.thread_count
        waiting.expect_fit(X, k, has_limits=self.sizes is not None)
        if (known := self.known) is None:
            limits.check_scale((known := magnitudes_in(X, thread_count)).largest)
        if not isinstance(known, DataRange):
            known = range_of(known, X.shape[0], self.weights, thread_count)
        grid = grid_for(known, self.weights)
        if self.sizes is not None and is_dense(X):
            from truemeans.cpu.dense import DenseReader
            from truemeans.cpu.sizes.engine import FlowEngine, FlowLabeller

            if grid is not None:
                self.flow = FlowEngine(DenseReader(X, thread_count), grid, k, self.sizes)
                return self.flow
            self.flow = FlowLabeller(DenseReader(X, thread_count), self.weights, k, self.sizes)
            return IntegerEngine(X, self.weights, k, self.flow, "integers")
        if grid is None:
            return IntegerEngine(
                X, self.weights, k, _labeller_for(X, k, self.resources)[0], "integers"
            )
        if is_dense(X):
            return self._dense(X, grid)
        from truemeans.cpu.sparse.engine import SparseEngine, bytes_for_bounds

        return SparseEngine(
            X, grid, k, thread_count, bytes_for_bounds(X.shape[0], k) <= self.budget
        )

    def _dense(self, X: Dense, grid: "Grid") -> Engine:
        from truemeans.cpu.boxes.engine import BoxEngine, bytes_for_boxes
        from truemeans.cpu.dense import DenseReader
        from truemeans.cpu.exact.engine import ExactEngine

        (n, d), k, budget, overflow = X.shape, self.k, self.budget, paging.current_budget()
        is_worth_a_copy = d > WIDEST_FOR_BOXES and 2 * X.nbytes <= budget
        if is_worth_a_copy and isinstance(X, np.ndarray) and X.strides[1] != X.itemsize:
            X, budget = _row_major_copy(X, self.thread_count), budget - X.nbytes
        if X.size > CELLS_THAT_SURELY_FIT and paging.is_mapped(X):
            overflow = overflow or self.resources.budget_for(X)
        dense = DenseReader(X, self.thread_count, overflow)
        if overflow is not None:
            budget += min(X.nbytes + BYTES_PER_ROW_ON_DISK * n, scratch.free_disk() // 2)
            if overflow.has_windows:
                fixed = self.thread_count * BYTES_PER_THREAD + BYTES_PER_CELL_OF_CENTERS * k * d
                overflow.charge(dense, fixed)
        if not _repays_filter(n, d, k, self.sweeps):
            return ExactEngine(dense, grid, k)
        is_narrow = d <= WIDEST_FOR_BOXES and len(grid.units) <= MOST_LEVELS_FOR_BOXES
        if is_narrow and n < MOST_ROWS_TO_SORT and bytes_for_boxes(X, grid) <= budget:
            return BoxEngine(dense, grid, k)
        return self._screen(dense, grid, max(0, budget - self.thread_count * BYTES_PER_THREAD))

    def _screen(self, dense: "DenseReader", grid: "Grid", budget: int) -> Engine:
        from truemeans.cpu.screen.engine import ScreenEngine, bytes_for_bounds
        from truemeans.cpu.screen.labeller import bytes_per_packed_row

        X, (n, d), k, band = dense.X, dense.X.shape, self.k, 0
        packed, may_pack = n * bytes_per_packed_row(d), self.sweeps > 1
        may_bound = k >= FEWEST_CENTERS_FOR_BOUNDS and n * k >= FEWEST_PAIRS_FOR_BOUNDS
        if dense.budget is not None and paging.is_mapped(X):
            # The few rows that a sweep needs whole lie on nearly every page. So if the system's
            # cache cannot hold all, a compact copy only adds to what is read from the disk.
            files = (X.nbytes + dense.budget.other_files) * (1 + packed / X.nbytes)
            if files > machine.free_memory():
                scoring = costs.SCREEN.of(n, d, k) / self.thread_count
                may_pack, may_bound = False, may_bound and scoring > SORTED_READ * X.nbytes
        if may_bound and n < MOST_ROWS_TO_SORT:
            share, bands = max(budget // 2, budget - packed), range(1, WIDEST_BAND + 1)
            band = next((b for b in bands if bytes_for_bounds(n, k, b) <= share), 0)
        if band:
            budget -= bytes_for_bounds(n, k, band)
        resident = min(n, budget // bytes_per_packed_row(d)) if may_pack else 0
        return ScreenEngine(dense, grid, k, resident, band, self.sweeps)


def _row_major_copy(X: Array, thread_count: int) -> Array:
    copy = scratch.empty(X.shape, X.dtype)
    over_blocks(
        lambda start, stop: np.copyto(copy[start:stop], X[start:stop]), X, thread_count, copy
    )
    return copy
