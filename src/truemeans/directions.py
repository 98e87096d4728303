"""The cosine metric: Euclidean k-means on rows and centres of length one."""

from typing import Any

import numpy as np

from truemeans import paging, passes, plan, storage
from truemeans.datasets.blocks import over_blocks
from truemeans.matrices import UnitRows
from truemeans.protocols import Array, Dataset, Matrix, Summary, Totals
from truemeans.resources import Resources, thread_count_for

SHORTEST_ROW = 1e-140  # Its square is far from underflow.
MOST_CELLS_COPIED = 2**18


def _snapped(squares: Array, d: int) -> Array:
    """Lengths within rounding of 1 count as 1, so that scaling twice changes nothing."""
    lengths = np.sqrt(squares, out=squares)
    lengths[np.abs(lengths - 1) <= (d + 8) * 2.0**-52] = 1
    return lengths


def _squared_lengths(X: Matrix, resources: Resources) -> Array:
    return passes.label(X, np.zeros((1, X.shape[1])), resources, measure=True)[1]


def _lengths(X: Matrix, resources: Resources) -> Array:
    return _snapped(_squared_lengths(X, resources), X.shape[1])


def row_lengths(X: Matrix, squares: Array) -> tuple[Array, Array]:
    """From rule 1's squared lengths: what to divide the rows by, and which of them are zeros."""
    lengths = _snapped(squares, X.shape[1])
    zeros = np.flatnonzero(lengths < SHORTEST_ROW)
    if len(zeros) and len(tiny := X[zeros].nonzero()[0]):
        raise ValueError(
            f"row {zeros[tiny[0]]} of X is shorter than {SHORTEST_ROW:g}, too short to have its"
            " length taken in float64: scale it up, or make it zero"
        )
    lengths[zeros] = 1
    return lengths, zeros


def unit_rows(X: Matrix, resources: Resources) -> tuple[Matrix, Array]:
    """X with rows of length one; and its rows of zeros, which callers must set aside."""
    lengths, zeros = row_lengths(X, _squared_lengths(X, resources))
    if not isinstance(X, np.ndarray):
        values = np.divide(X.data[: X.nnz], np.repeat(lengths, np.diff(X.indptr)), dtype=float)
        X = type(X)((values, X.indices[: X.nnz], X.indptr), shape=X.shape)
        return _with_stand_ins(X, zeros) if len(zeros) else X, zeros
    rows = UnitRows(X, lengths)
    if X.size <= MOST_CELLS_COPIED:
        return rows[:], zeros
    if X.shape[1] > plan.WIDEST_FOR_BOXES:
        return rows, zeros
    copy = storage.on_disk(X.shape, np.float64) if paging.is_mapped(X) else np.empty(X.shape)
    over_blocks(lambda start, stop: np.copyto(copy[start:stop], rows[start:stop]), X, 1)
    return copy, zeros


def without_rows(weights: Array | None, zeros: Array, n: int) -> Array | None:
    if len(zeros):
        weights = np.ones(n) if weights is None else weights.copy()
        weights[zeros] = 0
    return weights


def check_some_weight(weights: Array | None) -> None:
    if weights is not None and not weights.any():
        raise ValueError("metric='cosine' needs a row that has weight and is not all zeros")


def sizes_with_zeros_first(summary: Summary, zeros: Array) -> Array:
    """The sizes, once the rows of zeros have label 0."""
    sizes = summary.sizes - np.bincount(
        summary.labels[zeros].tolist() if len(zeros) else zeros, minlength=len(summary.sizes)
    )
    sizes[0] += len(zeros)
    return sizes


def _with_stand_ins(X: Matrix, zeros: Array) -> Matrix:
    """A row of zeros ties with every centre, and each sparse tie costs a pass over the centre."""
    commonest = np.bincount(X.indices[:10_000], minlength=1).argmax()
    places = (zeros.astype(X.indices.dtype), np.full(len(zeros), commonest, X.indices.dtype))
    return X + type(X)((np.ones(len(zeros)), places), shape=X.shape)


def unit_centers(centers: Array, fallback: Array, resources: Resources) -> Array:
    """Scale `centers` in place. Those with no direction are replaced from `fallback`."""
    lengths = _lengths(centers, resources)[:, None]
    aimless = np.flatnonzero(lengths < SHORTEST_ROW)
    lengths[aimless] = 1

    def divide(start: int, stop: int) -> None:
        centers[start:stop] /= lengths[start:stop]

    over_blocks(divide, centers, thread_count_for(resources, centers, 1))
    centers[aimless] = fallback[aimless]
    return centers


def given_centers(centers: Array, name: str, resources: Resources) -> Array:
    lengths = _lengths(centers, resources)
    if lengths.min() < SHORTEST_ROW:
        raise ValueError(
            f"row {lengths.argmin()} of {name} is zero, and so has no direction for metric='cosine'"
        )
    return centers / lengths[:, None]


class SphericalDataset:
    """Any dataset of unit rows, with centres that stay on the sphere."""

    def __init__(self, dataset: Dataset, resources: Resources) -> None:
        self.dataset, self.resources = dataset, resources

    def __getattr__(self, name: str) -> Any:
        return getattr(self.dataset, name)

    def sweep(self, centers: Array) -> Totals:
        return SphericalTotals(self.dataset.sweep(centers), self.resources)

    def summary(self) -> Summary:
        # One centre on the sphere costs 2W(1 - |mean|), and one at the mean W(1 - |mean|^2).
        summary, mean = self.dataset.summary(), self.dataset.totals.overall_mean()
        length = float(np.sqrt(np.square(mean).sum()))
        return summary._replace(scatter=2 * summary.scatter / (1 + length))


class SphericalTotals:
    """Totals whose means are scaled to length one."""

    def __init__(self, totals: Totals, resources: Resources) -> None:
        self.totals, self.resources = totals, resources

    def means(self, centers: Array) -> tuple[Array, bool]:
        means = unit_centers(self.totals.means(centers)[0], centers, self.resources)
        # The first few rows usually answer.
        return means, bool((means[:4] != centers[:4]).any() or (means != centers).any())

    def weights(self) -> Array:
        return self.totals.weights()

    def empty_clusters(self) -> Array:
        return self.totals.empty_clusters()

    def overall_mean(self) -> Array:
        return self.totals.overall_mean()
