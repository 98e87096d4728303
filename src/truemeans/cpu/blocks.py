"""Work on a matrix by blocks of rows, and copies of some of its rows."""

import hashlib
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from truemeans.core import costs, paging, scratch
from truemeans.core.types import Array, Dense, Matrix, Sliceable, UnitMatrix, is_dense, stacked
from truemeans.cpu import team

# Blocks depend on the shape alone, so that sums over them do not depend on the thread count.
CELLS_IN_A_BLOCK = 2**18
MOST_ROWS_IN_A_BLOCK = 2**15


def rows_in_a_block(X: Sliceable) -> int:
    cells = CELLS_IN_A_BLOCK * X.shape[0] // max(1, X.size)
    return min(MOST_ROWS_IN_A_BLOCK, max(16, cells // 16 * 16))


def over_blocks[T](
    work: Callable[[int, int], T], X: Sliceable, thread_count: int, *others: Array | None
) -> list[T]:
    """`work(start, stop)` for each block of the rows, in order. It may go through `others` too."""
    n, size = X.shape[0], rows_in_a_block(X)
    if n <= size:
        return [work(0, n)]

    def blocks(first: int, _: int, start: int, stop: int) -> list[T]:
        return [work(at, min(at + size, n)) for at in range(first + start, first + stop, size)]

    results: list[T] = []
    for first, last in paging.windows(n, X, others, multiple=size):
        cost = costs.NUMPY_PASS.of(last - first, X.size / n)
        for part in team.map_spans(partial(blocks, first), last - first, cost, thread_count, size):
            results += part
    return results


def dense_rows(X: Sliceable, ids: Array | slice) -> Array:
    rows = X[ids] if isinstance(ids, slice) else picked(X, ids)
    if not isinstance(rows, np.ndarray):
        rows = rows.astype(np.float64).toarray()
    return np.ascontiguousarray(rows, np.float64)


def picked(X: Any, ids: Array) -> Any:
    """`X[ids]`, for a few rows in any order. Each might map 2 MB of a file."""
    if not paging.needs_windows() or not paging.is_mapped(X) or not len(ids):
        return X[ids]
    order = np.argsort(ids)
    parts = [X[ids[order[start:stop]]] for start, stop in paging.windows(len(ids), X)]
    return stacked(parts)[np.argsort(order)]


def every(step: int, X: Dense) -> Array:
    """`X[::step]`, for a few rows."""
    return picked(X, np.arange(0, len(X), step)) if paging.needs_windows() else X[::step]


def copy_rows(X: Any, ids: Array, thread_count: int = 1) -> Any:
    """From a matrix or a column. Of a file, the rows should ascend."""
    if isinstance(X, UnitMatrix):
        return UnitMatrix(copy_rows(X.stored, ids, thread_count), copy_rows(X.lengths, ids))
    if not isinstance(X, np.ndarray):
        return picked(X, ids)
    copy = scratch.empty((len(ids), *X.shape[1:]), X.dtype)

    def take(first: int, _: int, start: int, stop: int) -> None:
        span = slice(first + start, first + stop)
        if X.flags.c_contiguous:
            X.take(ids[span], 0, copy[span], "clip")
        else:  # `take` would first copy all of X.
            copy[span] = X[ids[span]]

    for first, last in paging.windows(len(ids), X, ids, copy):
        cost = costs.COPY.of(last - first, math.prod(X.shape[1:]))
        team.map_spans(partial(take, first), last - first, cost, thread_count)
    return copy


def label_counts(labels: Array, k: int, weights: Array | None = None) -> Array:
    """Of each label's rows, or else of their weight."""
    counts = np.zeros(k, np.int64 if weights is None else np.float64)
    for block in paging.blocks(len(labels), labels, weights):
        np.add.at(counts, labels[block], 1 if weights is None else weights[block])
    return counts


def digest(X: Matrix, weights: Array | None, thread_count: int) -> str:
    """A SHA-256 of the stored cells, by way of one for each block."""
    X = X.stored if isinstance(X, UnitMatrix) else X

    def of_block(start: int, stop: int) -> bytes:
        rows: Any = X[start:stop]
        found = hashlib.sha256()
        arrays = [rows] if is_dense(X) else [rows.indptr, rows.indices, rows.data]
        for array in arrays + ([] if weights is None else [weights[start:stop]]):
            found.update(np.ascontiguousarray(array).data)
        return found.digest()

    form = f"{X.shape[0]} {X.shape[1]} {X.dtype.str}".encode()
    return hashlib.sha256(
        b"".join([form, *over_blocks(of_block, X, thread_count, weights)])
    ).hexdigest()
