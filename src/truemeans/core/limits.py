"""The values that the contract holds for, and the errors for all others."""

import contextlib
import contextvars
from collections.abc import Iterator
from typing import Any

import numpy as np

from truemeans.core import paging
from truemeans.core.types import Sliceable

# Between these, squares and their weighted sums neither overflow nor vanish in float64.
LARGEST_VALUE = 1e100
SMALLEST_SCALE = 1e-100
LARGEST_WEIGHT = 1e50
SMALLEST_WEIGHT_SCALE = 1e-50
# The screen's error bound is proved up to this width.
MOST_DENSE_COLUMNS = 2**20
# On a GPU, the screen's error grows with the width.
MOST_GPU_COLUMNS = 2**16
MOST_SPARSE_COLUMNS = 2**30  # Kernels list them in 32 bits.
MOST_CLUSTERS = 2**24
MOST_KS_TRIED = 10_000
FEW_CELLS = 2**12

_first_row = contextvars.ContextVar("first_row", default=0)


@contextlib.contextmanager
def rows_counted_from(row: int) -> Iterator[None]:
    """For a block of X, so that errors name a row by its place in the whole."""
    token = _first_row.set(row)
    try:
        yield
    finally:
        _first_row.reset(token)


def first_row(name: str) -> int:
    return _first_row.get() if name == "X" else 0


def largest_magnitude(X: Sliceable) -> float:
    """The largest absolute value, or NaN if there is one."""
    if isinstance(X, np.ndarray) and X.dtype.char == "d" and X.size < FEW_CELLS:
        sizes = np.abs(X).ravel()
        return float(sizes[sizes.argmax()])  # A third of the time of two reductions.
    cells: Any = X
    return max(float(cells.max()), -float(cells.min()))


def check_range(X: Sliceable, name: str, largest: float) -> None:
    """Unless `largest`, the largest magnitude in X, is allowed, name the first bad cell."""
    if largest <= LARGEST_VALUE:
        return
    for span in paging.blocks(X.shape[0], X, width=max(1, X.size // X.shape[0] // 8)):
        block = X[span].astype(np.float64)
        if largest_magnitude(block) <= LARGEST_VALUE:
            continue
        rows, columns = block.nonzero()
        values = np.asarray(block[rows, columns]).ravel()
        bad = np.flatnonzero(~(np.abs(values) <= LARGEST_VALUE))[0]
        row = span.start + rows[bad] + first_row(name)
        place = f"{name} has {values[bad]} in row {row}, column {columns[bad]}"
        if np.isfinite(values[bad]):
            raise ValueError(
                f"{place}: magnitudes above {LARGEST_VALUE:g} are too large to square and add"
                " in float64; scale the data down"
            )
        raise ValueError(f"{place}: drop or fill in NaN, missing and infinite values first")


def check_cluster_count(k: int) -> None:
    if k > MOST_CLUSTERS:
        raise ValueError(f"{k:,} clusters are too many: the limit is {MOST_CLUSTERS:,}")


def check_scale(largest: float) -> None:
    if 0 < largest < SMALLEST_SCALE:
        raise ValueError(
            f"the largest magnitude in X is {largest:g}: below {SMALLEST_SCALE:g}, values are too"
            " small to square in float64; scale the data up"
        )


def too_wide_a_range(place: str) -> ValueError:
    return ValueError(
        f"{place}, the finest bit of X times that of the weights must be above about 1e-500: round"
        " the tiniest values of either to zero"
    )
