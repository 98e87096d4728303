"""Rule 3 in Python's integers: slow, but it needs no kernel, and holds any range of values."""

import numpy as np

from truemeans.core.types import Array, Matrix, Sweep
from truemeans.cpu.engine import Labeller

CELLS_AT_ONCE = 2**16
MOST_CELLS_SCANNED = 2**20
MANTISSA_BITS, LOWEST_EXPONENT = 53, -1074


def _bits_after_the_point(values: Matrix) -> int:
    """Enough for every value. Finding fewer takes a pass, and makes the integers shorter."""
    if isinstance(values, np.ndarray) and values.size <= MOST_CELLS_SCANNED:
        return MANTISSA_BITS - min(0, int(np.frexp(values.astype(np.float64))[1].min()))
    return MANTISSA_BITS - LOWEST_EXPONENT


def _whole_numbers(values: Array, bits: int) -> Array:
    """`values` times 2**bits."""
    fractions, exponents = np.frexp(values.astype(np.float64))
    mantissas = np.ldexp(fractions, MANTISSA_BITS).astype(np.int64).astype(object)
    return mantissas << (exponents - MANTISSA_BITS + bits).astype(object)  # type: ignore[no-any-return]


class IntegerEngine:
    """Sums that follow any labeller. It serves as its own totals."""

    def __init__(
        self, X: Matrix, weights: Array | None, k: int, labeller: Labeller, method: str
    ) -> None:
        n, d = X.shape
        self.X, self.row_weights, self.labeller, self.method = X, weights, labeller, method
        self.distances = labeller.distances
        self.cell_bits = _bits_after_the_point(X)
        self.weight_bits = 0 if weights is None else _bits_after_the_point(weights)
        # The last cluster is where the rows start from, and is never read.
        self.sums, self.mass = np.zeros((k + 1, d), object), np.zeros(k + 1, object)
        self.summed = np.full(n, k, np.int32)

    def sweep(self, centers: Array) -> tuple["IntegerEngine", Sweep]:
        labels = self.labeller.nearest(centers).labels.copy()
        moved = np.flatnonzero(labels != self.summed)
        step = max(1, CELLS_AT_ONCE * len(labels) // max(1, self.X.size))
        for start in range(0, len(moved), step):
            self._move(moved[start : start + step], labels)
        self.summed = labels
        return self, Sweep(self.method)

    def _move(self, ids: Array, labels: Array) -> None:
        block, weights = self.X[ids], np.ones(len(ids), object)
        rows, columns = block.nonzero()
        cells = np.asarray(block[rows, columns]).ravel() if len(rows) else np.empty(0)
        terms = _whole_numbers(cells, self.cell_bits)
        if self.row_weights is not None:
            weights = _whole_numbers(self.row_weights[ids], self.weight_bits)
            terms *= weights[rows]
        for change, clusters in ((np.subtract, self.summed[ids]), (np.add, labels[ids])):
            change.at(self.sums, (clusters[rows], columns), terms)
            change.at(self.mass, clusters, weights)

    def labels(self) -> Array:
        return self.summed

    def means(self, centers: Array) -> tuple[Array, bool]:
        means, filled = centers.copy(), np.flatnonzero(self.mass[:-1])
        # Python rounds the quotient of two integers once.
        means[filled] = self.sums[filled] / (self.mass[filled, None] << self.cell_bits)
        return means, bool((means != centers).any())

    def weights(self) -> Array:
        return np.array(self.mass[:-1] / (1 << self.weight_bits), np.float64)

    def empty_clusters(self) -> Array:
        return np.flatnonzero(self.mass[:-1] == 0)

    def overall_mean(self) -> Array:
        total = self.sums[:-1].sum(axis=0, keepdims=True)
        return np.array(total / (self.mass[:-1].sum() << self.cell_bits), np.float64)
