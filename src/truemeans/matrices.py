"""The kinds of matrix that engines read: arrays, CSR matrices, and rows scaled as they are read."""

from typing import Any

import numpy as np

from truemeans.protocols import Array, Matrix


class UnitRows:
    """A float64 matrix that is never stored: each stored row, divided by its length."""

    def __init__(self, stored: Array, lengths: Array) -> None:
        self.stored, self.lengths = stored, lengths
        self.shape, self.size, self.nbytes = stored.shape, stored.size, stored.nbytes

    def __len__(self) -> int:
        return len(self.stored)

    def __getitem__(self, key: Any) -> Array:
        rows = key[0] if isinstance(key, tuple) else key
        return np.divide(self.stored[key], self.lengths[rows, None], dtype=np.float64)  # type: ignore[no-any-return]


class RemoteRows:
    """Rows on other machines."""

    collection: Any
    shape: tuple[int, int]
    lengths: tuple[int, ...]  # Of the chunks.


class DeviceRows:
    """Rows on a GPU."""

    shape: tuple[int, int]


def is_dense(X: Matrix) -> bool:
    return isinstance(X, np.ndarray | UnitRows)
