"""The contract in NumPy and Python integers, for jobs too small to repay loading kernels."""

from collections.abc import Iterator

import numpy as np

from truemeans import limits
from truemeans.protocols import Array, Sweep

CELLS_AT_ONCE = 2**16


def _sum_of_squares(differences: Array) -> Array:
    """Along the first axis, in order: `np.sum` would add in pairs."""
    squares = np.multiply(differences, differences, out=differences)
    if squares[0].size < 128:
        return np.add.accumulate(squares)[-1]  # type: ignore[no-any-return]
    for square in squares[1:]:
        squares[0] += square
    return squares[0]  # type: ignore[no-any-return]


def _whole_numbers(values: Array) -> tuple[Array, int]:
    """Python integers, and the power of two by which they exceed `values`."""
    fractions, exponents = np.frexp(values.astype(np.float64))
    shift = 53 - min(0, int(exponents.min()))
    mantissas = np.ldexp(fractions, 53).astype(np.int64).astype(object)
    return mantissas << (exponents - 53 + shift).astype(object), 1 << shift


class PlainRows:
    def __init__(self, X: Array) -> None:
        self.X = X
        self.largest = limits.largest_magnitude(X)
        limits.check_range(X, "X", self.largest)

    def all_distances(self, centers: Array) -> Iterator[tuple[int, Array]]:
        """For each block of rows, its start and its squared distances to all centres."""
        step = max(1, CELLS_AT_ONCE // centers.size)
        for start in range(0, len(self.X), step):
            columns = self.X[start : start + step].T[:, :, None]
            differences = np.subtract(columns, centers.T[:, None], dtype=np.float64, order="C")
            yield start, _sum_of_squares(differences)

    def nearest(self, centers: Array) -> Array:
        labels = np.empty(len(self.X), np.int32)
        for start, squares in self.all_distances(centers):
            labels[start : start + len(squares)] = squares.argmin(axis=1)
        return labels

    def distances(self, centers: Array, labels: Array, start: int) -> Array:
        return _sum_of_squares((self.X[start : start + len(labels)] - centers[labels]).T)


class PlainEngine(PlainRows):
    def __init__(self, X: Array, weights: Array | None, k: int) -> None:
        super().__init__(X)
        limits.check_scale(self.largest)
        cells, one = _whole_numbers(X)
        # The last column is all ones, so its sum is the cluster's weight.
        self.terms = np.column_stack([cells, np.full(len(X), one, object)])
        self.unit_weight = one
        if weights is not None:
            whole_weights, scale = _whole_numbers(weights)
            self.terms *= whole_weights[:, None]
            self.unit_weight *= scale
        self.sums = np.zeros((k, X.shape[1] + 1), object)
        self.sums[0] = self.terms.sum(axis=0)
        self.current = np.zeros(len(X), np.int32)

    def sweep(self, centers: Array) -> tuple["PlainEngine", Sweep]:
        labels = self.nearest(centers)
        moved = np.flatnonzero(labels != self.current)
        np.subtract.at(self.sums, self.current[moved], self.terms[moved])
        np.add.at(self.sums, labels[moved], self.terms[moved])
        self.current = labels
        return self, Sweep("plain")

    def labels(self) -> Array:
        return self.current

    def means(self, centers: Array) -> tuple[Array, bool]:
        means = centers.copy()
        filled = self.sums[:, -1] != 0
        # Python rounds the quotient of two integers once.
        means[filled] = self.sums[filled, :-1] / self.sums[filled, -1:]
        return means, bool((means != centers).any())

    def weights(self) -> Array:
        return np.array(self.sums[:, -1] / self.unit_weight, np.float64)

    def empty_clusters(self) -> Array:
        return np.flatnonzero(self.sums[:, -1] == 0)

    def overall_mean(self) -> Array:
        total = self.sums.sum(axis=0, keepdims=True)
        return np.array(total[:, :-1] / total[:, -1:], np.float64)
