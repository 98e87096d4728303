"""Picks the kernels for a single pass over the rows, which keeps nothing for a next one."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from truemeans import machine, plan
from truemeans.cpu.plain import PlainRows
from truemeans.datasets.blocks import copy_rows, over_blocks
from truemeans.matrices import is_dense
from truemeans.protocols import Array, Matrix
from truemeans.resources import Resources, thread_count_for

if TYPE_CHECKING:
    from truemeans.cpu.magnitudes import Magnitudes

FEWEST_CENTERS_FOR_BOXES_IN_A_BATCH = 256
MOST_FEW_ROWS = 3
FEWEST_CELLS_READ_IN_PLACE = 2**13  # In the centres.


def are_few(X: Matrix, centers: Array) -> bool:
    """Whether `label_few` is the quicker way."""
    if centers.size < FEWEST_CELLS_READ_IN_PLACE or centers.dtype.char not in "fd":
        return False
    if not isinstance(X, np.ndarray):
        return bool(X.shape[0] > 0 and X.nnz + 10 * X.shape[0] <= X.shape[1] // 4)
    return 0 < len(X) <= MOST_FEW_ROWS and not plan.plain_serves(
        0, plan.plain_cost(X, len(centers))
    )


def label_few(X: Matrix, centers: Array) -> tuple[Array, Array, float]:
    from truemeans.cpu import few

    return few.label_dense(X, centers) if is_dense(X) else few.label_sparse(X, centers)


def label(
    X: Matrix, centers: Array, resources: Resources, measure: bool
) -> tuple[Array, Array, float]:
    """Each row's label, its squared distance if `measure`, and the largest magnitude in X."""
    (n, d), k = X.shape, len(centers)
    squares = np.empty(n if measure else 0)
    if isinstance(X, np.ndarray) and plan.plain_serves(plan.plain_cost(X, k)):
        plain = PlainRows(X)
        labels = plain.nearest(centers)
        return labels, plain.distances(centers, labels, 0) if measure else squares, plain.largest
    thread_count = thread_count_for(resources, X, k)
    if is_dense(X):
        if k > 1 and d > plan.WIDEST_FOR_BOXES and plan.repays_filter(n, d, k, 1):
            from truemeans.cpu.screen import label_by_screen as label_dense
        else:
            from truemeans.cpu.unfiltered import label_without_filter as label_dense
        labels, largest = label_dense(X, centers, squares, thread_count)
        return labels, squares, largest
    from truemeans.cpu.magnitudes import checked_magnitudes
    from truemeans.cpu.sparse import SparseLabeller

    thread_count = resources.threads or machine.usable_threads()
    largest, sparse = (
        checked_magnitudes(X, thread_count).largest,
        SparseLabeller(X, k, thread_count),
    )
    labels = sparse.nearest(centers)

    def measure_block(start: int, stop: int) -> None:
        squares[start:stop] = sparse.distances(centers, labels[start:stop], start)

    if measure:
        over_blocks(measure_block, X, thread_count)
    return labels, squares, largest


def own_squares(X: Matrix, centers: Array, labels: Array, resources: Resources) -> Array:
    """The squared distances from the rows to the centres in `labels`."""
    if not is_dense(X):
        from truemeans.cpu.sparse_rows import measure_sparse, measured_centers, sparse_rows_of

        squares = np.empty(len(labels))
        measure_sparse(sparse_rows_of(X), 0, measured_centers(centers), labels, squares)
        return squares
    if isinstance(X, np.ndarray) and plan.plain_serves(plan.plain_cost(X, 1)):
        return PlainRows(X).distances(centers, labels, 0)
    from truemeans.cpu.dense import DenseRows

    dense, squares = DenseRows(X, thread_count_for(resources, X, 1)), np.empty(len(X))
    over_blocks(
        lambda *span: dense.measure_into(squares, centers, labels, span), X, dense.thread_count
    )
    return squares


def distance_table(X: Matrix, centers: Array, dtype: type, resources: Resources) -> Array:
    """(n, k) Euclidean distances."""
    needed = X.shape[0] * len(centers) * np.dtype(dtype).itemsize
    machine.check_room(needed, "the table of distances", "pass fewer rows at a time")
    table: Array = np.empty((X.shape[0], len(centers)), dtype)
    if isinstance(X, np.ndarray) and plan.plain_serves(plan.plain_cost(X, len(centers))):
        for start, squares in PlainRows(X).all_distances(centers):
            table[start : start + len(squares)] = np.sqrt(squares)
        return table
    from truemeans.cpu.table import fill_dense, fill_sparse

    fill = fill_dense if is_dense(X) else fill_sparse
    fill(X, centers, table, thread_count_for(resources, X, len(centers)))
    return table


def batch_labeller_for(
    X: Matrix, k: int, resources: Resources, known: "Magnitudes | None"
) -> Callable[[Array, Array], Array]:
    """A function from row numbers and centres to labels, for rows that have been checked."""
    from truemeans.cpu.dense import DenseRows
    from truemeans.cpu.screen import BatchScreen
    from truemeans.cpu.sparse import SparseBatches

    (n, d), thread_count = X.shape, thread_count_for(resources, X, k)
    if not is_dense(X):
        return SparseBatches(X, k, thread_count).nearest_to
    screen = functools.cache(lambda: BatchScreen(DenseRows(X, thread_count), k, resident=0))
    may_screen = d > plan.WIDEST_FOR_BOXES and n < plan.MOST_ROWS_TO_SORT

    def label_batch(ids: Array, centers: Array) -> Array:
        if may_screen and plan.repays_filter(len(ids), d, k, 1):
            return screen().nearest(ids, centers)
        is_whole = len(ids) == n and np.array_equal(ids, np.arange(n))
        rows = X if is_whole else copy_rows(X, ids, thread_count)
        if k < FEWEST_CENTERS_FOR_BOXES_IN_A_BATCH:
            return label(rows, centers, resources, measure=False)[0]
        dataset = plan.dataset_for(rows, None, k, 1, resources, known)
        dataset.sweep(centers)
        return dataset.labels()

    return label_batch
