"""The rows to cluster, whether they are in memory or stored."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from truemeans.core import limits
from truemeans.core.scratch import spool_within
from truemeans.core.types import Array, CsrMatrix, Stored
from truemeans.io.formats import arrays
from truemeans.io.inputs.converting import as_array, canonical_csr, readable


def as_rows(X: Any, name: str = "X", memory: int | None = None) -> Stored:
    """A 2-D array or CSR matrix of real numbers. Its values are checked when they are read."""
    if type(X) is not np.ndarray and arrays.is_stored(X):
        whole = arrays.whole_file(X)
        is_readable = whole is not None and (whole.dtype.isnative or not whole.ndim)
        X = whole if is_readable else _gathered(X, name, memory)
    if type(X) is not np.ndarray or X.ndim == 0:
        sparse = sys.modules.get("scipy.sparse")
        X = canonical_csr(X, name) if sparse and sparse.issparse(X) else as_array(X, name)
    if X.ndim == 1:
        X = X[:, None]
    if X.ndim != 2:
        raise ValueError(
            f"{name} must have one row per point, but its shape is {X.shape}: reshape it, as in"
            f" {name}.reshape(-1, {X.shape[-1]}) for one row per pixel"
            f" or {name}.reshape({len(X)}, -1) for one row per item"
        )
    if X.shape[1] == 0:
        raise ValueError(f"{name} has no columns")
    is_dense = isinstance(X, np.ndarray)
    if X.shape[1] > (most := limits.MOST_DENSE_COLUMNS if is_dense else limits.MOST_SPARSE_COLUMNS):
        kind = "dense" if is_dense else "sparse"
        raise ValueError(f"{name} has {X.shape[1]:,} columns; {kind} input may have {most:,}")
    return readable(X, name) if is_dense else X


def row_blocks(X: Any, name: str, memory: int | None) -> Iterator[Stored]:
    """Stored rows, in blocks of one width."""
    width, count = None, 0
    for block in arrays.blocks_of(X, memory // 16 if memory else arrays.BYTES_IN_A_BLOCK):
        with limits.rows_counted_from(count):
            rows = as_rows(block, name)
        count += rows.shape[0]
        if (width := width or rows.shape[1]) != rows.shape[1]:
            raise ValueError(f"{name} has rows of {width} columns and rows of {rows.shape[1]}")
        yield rows


def _gathered(X: Any, name: str, memory: int | None) -> Stored:
    """Read once, into memory or scratch files. Kernels then pick out the rows that they need."""
    cells, columns, starts = (spool_within(memory) for _ in range(3))
    starts.append(np.zeros(1, np.int32))
    kinds, n, last = set(), 0, None
    for rows in row_blocks(X, name, memory):
        if not rows.shape[0]:
            continue
        kinds.add(isinstance(rows, np.ndarray))
        if len(kinds) > 1:
            raise ValueError(f"{name} has both dense and sparse chunks: make them all one kind")
        if isinstance(rows, np.ndarray):
            cells.append(rows)
        else:
            index = rows.indices.dtype if cells.count + int(rows.nnz) < 2**31 else np.int64
            starts.append(rows.indptr[1:].astype(index) + cells.count)
            columns.append(rows.indices[: rows.nnz].astype(index))
            cells.append(rows.data[: rows.nnz])
        n, last = n + rows.shape[0], rows
    if last is None:
        raise ValueError(f"{name} has no rows")
    if isinstance(last, np.ndarray):
        return cells.array()
    return csr_like(last, cells.array(), columns.array(), starts.array())


def csr_like(other: Any, cells: Array, columns: Array, starts: Array, *, d: int = 0) -> CsrMatrix:
    """A canonical matrix on these very arrays. SciPy's constructor might read and copy them."""
    matrix = type(other)((len(starts) - 1, d or other.shape[1]), dtype=cells.dtype)
    matrix.data, matrix.indices, matrix.indptr = cells, columns, starts
    matrix.has_canonical_format = True
    return matrix  # type: ignore[no-any-return]
