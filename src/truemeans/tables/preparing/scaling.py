"""Gives columns the same spread, where their units would otherwise decide the clusters."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from truemeans.core.scratch import spool_within
from truemeans.core.types import Array

WIDEST_RATIO_UNSCALED = 10
CELLS_AT_ONCE = 2**16


class Spreads(NamedTuple):
    means: Array
    deviations: Array

    @property
    def ratio(self) -> float:
        """Of the widest column to the narrowest that varies."""
        varying = self.deviations[self.deviations > 0]
        return float(varying.max() / varying.min()) if len(varying) else 1.0

    @property
    def scale(self) -> Array:
        return np.where(self.deviations > 0, self.deviations, 1)


def spreads_of(X: Array, weights: Array | None) -> Spreads:
    """Weighted means and standard deviations. NumPy's own would copy X."""
    shares = np.broadcast_to(1 / len(X), len(X)) if weights is None else weights / weights.sum()
    step = max(1, CELLS_AT_ONCE // X.shape[1])

    def offsets(origin: Array) -> Iterator[tuple[Array, Array]]:
        return (
            (shares[at : at + step], X[at : at + step] - origin) for at in range(0, len(X), step)
        )

    # So that a constant column's mean is exact.
    first = X[0 if weights is None else weights.argmax()].astype(np.float64)
    means = first + sum(np.einsum("i,ij->j", share, block) for share, block in offsets(first))
    variances = sum(np.einsum("i,ij,ij->j", share, block, block) for share, block in offsets(means))
    return Spreads(means, np.sqrt(variances))


def standardized(X: Array, shift: Array, scale: Array, memory: int | None) -> Array:
    """In place, unless X is a file's own array."""
    if X.flags.writeable and X.dtype == np.float64:
        X -= shift
        X /= scale
        return X
    spool, step = spool_within(memory), max(1, CELLS_AT_ONCE // X.shape[1])
    for start in range(0, len(X), step):
        spool.append((X[start : start + step] - shift) / scale)
    return spool.array()
