"""Rules 1 and 2 in NumPy, for jobs too small to repay loading kernels."""

from collections.abc import Iterator

import numpy as np

from truemeans.core.types import Array
from truemeans.cpu.engine import Nearest

CELLS_AT_ONCE = 2**16
FEWEST_SUMS_FOR_A_LOOP = 128


def _sum_of_squares(differences: Array) -> Array:
    """Along the first axis, in order: `np.sum` would add in pairs."""
    squares = np.multiply(differences, differences, out=differences)
    if squares[0].size < FEWEST_SUMS_FOR_A_LOOP:
        return np.add.accumulate(squares)[-1]  # type: ignore[no-any-return]
    for square in squares[1:]:
        squares[0] += square
    return squares[0]  # type: ignore[no-any-return]


class PlainLabeller:
    def __init__(self, X: Array) -> None:
        self.X = X

    def all_distances(self, centers: Array) -> Iterator[tuple[int, Array]]:
        """For each block of rows, its start and its squared distances to all centres."""
        step = max(1, CELLS_AT_ONCE // centers.size)
        for start in range(0, len(self.X), step):
            columns = self.X[start : start + step].T[:, :, None]
            differences = np.subtract(columns, centers.T[:, None], dtype=np.float64, order="C")
            yield start, _sum_of_squares(differences)

    def nearest(self, centers: Array, measure: bool = False) -> Nearest:
        labels = np.empty(len(self.X), np.int32)
        for start, squares in self.all_distances(centers):
            labels[start : start + len(squares)] = squares.argmin(axis=1)
        return Nearest(labels, self.distances(centers, labels, 0) if measure else np.empty(0))

    def distances(self, centers: Array, labels: Array, start: int) -> Array:
        return _sum_of_squares((self.X[start : start + len(labels)] - centers[labels]).T)
