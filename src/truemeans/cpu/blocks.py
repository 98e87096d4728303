"""Work on a matrix by blocks of rows, and copies of some of its rows."""

import hashlib
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from truemeans.core import costs, paging
from truemeans.core.types import Array, Matrix, Sliceable, UnitMatrix, is_dense
from truemeans.cpu import team

T = TypeVar("T")

# Blocks depend on the shape alone, so that sums over them do not depend on the thread count.
CELLS_IN_A_BLOCK = 2**18
MOST_ROWS_IN_A_BLOCK = 2**15
BYTES_IN_A_VAST_FILE, BYTES_MAPPED_AT_ONCE = 2**30, 2**26


def rows_in_a_block(X: Sliceable) -> int:
    cells = CELLS_IN_A_BLOCK * X.shape[0] // max(1, X.size)
    return min(MOST_ROWS_IN_A_BLOCK, max(16, cells // 16 * 16))


def over_blocks(work: Callable[[int, int], T], X: Sliceable, thread_count: int) -> list[T]:
    """`work(start, stop)` for each block of the rows, in order."""
    n, size = X.shape[0], rows_in_a_block(X)
    if n <= size:
        return [work(0, n)]

    def blocks(_: int, start: int, stop: int) -> list[T]:
        return [work(at, min(at + size, n)) for at in range(start, stop, size)]

    parts = team.map_spans(blocks, n, costs.NUMPY_PASS.of(n, X.size / n), thread_count, size)
    return [result for part in parts for result in part]


def dense_rows(X: Sliceable, ids: Array | slice) -> Array:
    rows = X[ids]
    if not isinstance(rows, np.ndarray):
        rows = rows.astype(np.float64).toarray()
    return np.ascontiguousarray(rows, np.float64)


def copy_rows(X: Matrix, ids: Array, thread_count: int, allocate: Any = np.empty) -> Matrix:
    if isinstance(X, UnitMatrix):
        stored: Any = copy_rows(X.stored, ids, thread_count, allocate)
        return UnitMatrix(stored, X.lengths[ids])
    if not isinstance(X, np.ndarray) or not X.flags.c_contiguous:
        return X[ids]
    copy: Array = allocate((len(ids), X.shape[1]), X.dtype)
    # A few rows from all over a vast file would otherwise map all of it within milliseconds.
    is_vast = X.nbytes > BYTES_IN_A_VAST_FILE and paging.is_mapped(X)
    parts = X.nbytes // BYTES_MAPPED_AT_ONCE if is_vast else 0

    def take(_: int, start: int, stop: int) -> None:
        X.take(ids[start:stop], 0, copy[start:stop], "clip")
        if parts:
            paging.drop_pages(X)

    most = len(ids) // max(1, parts) + 1
    team.map_spans(take, len(ids), costs.COPY.of(*copy.shape), thread_count, most=most)
    return copy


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
    return hashlib.sha256(b"".join([form, *over_blocks(of_block, X, thread_count)])).hexdigest()
