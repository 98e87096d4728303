"""The cosine metric: Euclidean k-means on rows and centres of length one.

A row of zeros has no direction. It gets no weight, and every answer for it is fixed by convention.
"""

from typing import Any, NamedTuple

import numpy as np

from truemeans.backends.local import planner, waiting
from truemeans.backends.sampling import count_weighted
from truemeans.core import paging, scratch
from truemeans.core.resources import Resources
from truemeans.core.types import Array, CsrMatrix, Matrix, Sliceable, Stored, UnitMatrix
from truemeans.cpu.blocks import over_blocks, picked
from truemeans.io import inputs

SHORTEST_ROW = 1e-140  # Its square is far from underflow.
MOST_CELLS_COPIED = 2**18
CELLS_SAMPLED = 10_000


class ZeroRows(NamedTuple):
    ids: Array = np.empty(0, np.intp)

    def weightless(self, weights: Array | None, n: int) -> Array | None:
        if len(self.ids):
            weights = self.overwrite(
                scratch.full(n, 1) if weights is None else scratch.copy_of(weights)
            )
        return weights

    def label[T: Any](self, labels: T) -> T:
        """Give them label 0, in place; or of several labels, 0, 1, 2 and so on."""
        for place in range(labels.shape[1] if len(self.ids) and labels.ndim == 2 else 0):
            labels[self.ids, place] = place
        return self.overwrite(labels) if labels.ndim == 1 else labels

    def overwrite[T: Any](self, answers: T, value: int = 0) -> T:
        """Give them distance 0, in place. In a table of all distances they get 1."""
        if len(self.ids) and len(answers):
            for start, stop in paging.windows(len(self.ids), answers):
                answers[self.ids[start:stop]] = value
        return answers


NO_ZERO_ROWS = ZeroRows()


def snapped(squares: Array, d: int) -> Array:
    """Lengths within rounding of 1 count as 1, so that scaling twice changes nothing."""
    lengths = np.sqrt(squares, out=squares)
    lengths[np.abs(lengths - 1) <= (d + 8) * 2.0**-52] = 1
    return lengths


def _squared_lengths(X: Matrix, resources: Resources) -> Array:
    return planner.nearest(X, np.zeros((1, X.shape[1])), resources, measure=True).squares


def row_lengths(X: Sliceable, squares: Array) -> tuple[Array, ZeroRows]:
    """What to divide the rows by, from rule 1's squared lengths, which it overwrites."""
    found = [NO_ZERO_ROWS.ids]
    for block in paging.blocks(len(squares), squares):
        lengths = snapped(squares[block], X.shape[1])
        found.append(block.start + np.flatnonzero(lengths < SHORTEST_ROW))
        squares[found[-1]] = 1
    zeros = np.concatenate(found)
    if len(zeros) and len(tiny := picked(X, zeros).nonzero()[0]):
        raise ValueError(
            f"row {zeros[tiny[0]]} of X is shorter than {SHORTEST_ROW:g}, too short to have its"
            " length taken in float64: scale it up, or make it zero"
        )
    return squares, ZeroRows(zeros)


def unit_rows(X: Stored, resources: Resources) -> tuple[Matrix, ZeroRows]:
    lengths, zeros = row_lengths(X, _squared_lengths(X, resources))
    if not isinstance(X, np.ndarray):
        unit = _unit_sparse(X, lengths)
        return _with_stand_ins(unit, zeros.ids) if len(zeros.ids) else unit, zeros
    rows = UnitMatrix(X, lengths)
    if X.size <= MOST_CELLS_COPIED:
        return rows[:], zeros
    if X.shape[1] > waiting.WIDEST_FOR_BOXES:
        return rows, zeros
    copy = (scratch.on_disk if paging.is_mapped(X) else scratch.empty)(X.shape, np.float64)
    over_blocks(lambda start, stop: np.copyto(copy[start:stop], rows[start:stop]), rows, 1, copy)
    return copy, zeros


def _unit_sparse(X: CsrMatrix, lengths: Array) -> CsrMatrix:
    values = scratch.empty(int(X.nnz), np.float64)

    def divide(start: int, stop: int) -> None:
        cells = slice(X.indptr[start], X.indptr[stop])
        own = np.repeat(lengths[start:stop], np.diff(X.indptr[start : stop + 1]))
        np.divide(X.data[cells], own, out=values[cells], dtype=float)

    over_blocks(divide, X, 1, lengths, values)
    return inputs.csr_like(X, values, X.indices[: X.nnz], X.indptr)


def _with_stand_ins(X: CsrMatrix, zeros: Array) -> CsrMatrix:
    """Put a 1 in each row of zeros, which would tie with every centre and so be slow to label."""
    commonest = np.bincount(X.indices[:CELLS_SAMPLED], minlength=1).argmax()
    places = (zeros.astype(X.indices.dtype), np.full(len(zeros), commonest, X.indices.dtype))
    return X + type(X)((np.ones(len(zeros)), places), shape=X.shape)


def check_some_weight(weights: Array | None) -> None:
    if weights is not None and not count_weighted(weights):
        raise ValueError("metric='cosine' needs a row that has weight and is not all zeros")


def project(centers: Array, fallback: Array, resources: Resources, left_out: int) -> Array:
    """Scale `centers` to length one, in place. Those with no direction come from `fallback`."""
    lengths = snapped(_squared_lengths(centers, resources), centers.shape[1] + left_out)[:, None]
    aimless = np.flatnonzero(lengths < SHORTEST_ROW)
    lengths[aimless] = 1

    def divide(start: int, stop: int) -> None:
        centers[start:stop] /= lengths[start:stop]

    over_blocks(divide, centers, resources.threads_for(centers, 1))
    centers[aimless] = fallback[aimless]
    return centers


def given_centers(centers: Array, name: str, resources: Resources) -> Array:
    lengths = snapped(_squared_lengths(centers, resources), centers.shape[1])
    if lengths.min() < SHORTEST_ROW:
        raise ValueError(
            f"row {lengths.argmin()} of {name} is zero, and so has no direction for metric='cosine'"
        )
    return centers / lengths[:, None]


def scatter_on_sphere(scatter: float, mean: Array) -> float:
    """One centre on the sphere costs 2W(1 - |mean|), and one at the mean W(1 - |mean|^2)."""
    return 2 * scatter / (1 + float(np.sqrt(np.square(mean).sum())))
