"""Leaves out the columns that sparse rows never use. After a hashing vectoriser, most are such.

A column in which every row and centre is zero adds nothing to any distance, and its means are zero
again. So only the rules that count the columns must be told of it.
"""

from typing import NamedTuple

import numpy as np

from truemeans.core import paging, scratch
from truemeans.core.types import Array, CsrMatrix
from truemeans.io import inputs

# Renumbering a stored cell takes as long as a fit spends on so many cells of its centres.
CELLS_FOR_A_RENUMBERING = 1 / 4


class Columns(NamedTuple):
    kept: Array | None = None  # Ascending, or None for all.
    d: int = 0

    def narrowed(self, centers: Array) -> Array:
        return centers if self.kept is None else centers.take(self.kept, axis=1)

    def widened(self, centers: Array) -> Array:
        if self.kept is None:
            return centers
        wide = np.zeros((len(centers), self.d))
        for center, cells in zip(wide, centers, strict=True):
            center[self.kept] = cells
        return wide


ALL_COLUMNS = Columns()


def narrowed(X: CsrMatrix, k: int, start: Array | None) -> tuple[CsrMatrix, Columns]:
    """Where that pays. It steers a search, so it must not depend on the machine."""
    d, indices = X.shape[1], X.indices[: X.nnz]
    if k * d < CELLS_FOR_A_RENUMBERING * X.nnz:
        return X, ALL_COLUMNS
    # By their bits, so that a cell of -0.0 is kept.
    is_used = np.zeros(d, bool) if start is None else start.view(np.int64).any(axis=0)
    is_used[0] = True  # Under cosine, a centre with no direction is given this one.
    for block in paging.blocks(X.nnz, indices):
        is_used[indices[block].astype(np.intp)] = True
    if len(kept := np.flatnonzero(is_used)) > d / 2:
        return X, ALL_COLUMNS
    places, renumbered = np.empty(d, indices.dtype), scratch.empty(int(X.nnz), indices.dtype)
    places[kept] = np.arange(len(kept))
    for block in paging.blocks(X.nnz, indices, renumbered):
        places.take(indices[block], out=renumbered[block], mode="clip")
    return inputs.csr_like(X, X.data[: X.nnz], renumbered, X.indptr, d=len(kept)), Columns(kept, d)
