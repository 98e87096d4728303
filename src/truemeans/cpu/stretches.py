"""Which rows make up each batch of a search. Importing this loads no kernel."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from truemeans.core.types import Array


class Stretches(NamedTuple):
    """A batch takes one row from every stretch of X, so sorted rows do no harm."""

    length: int  # It is also the number of batches in a pass.
    offsets: Array  # Of the rows in the pass's first batch.
    turn: int

    def ids(self, n: int) -> Array:
        places = (self.offsets + self.turn) % self.length
        return (np.arange(0, n, self.length) + places)[: self.size(n)]

    def size(self, n: int) -> int:
        """The last stretch may be short, and have no row for this batch."""
        last = len(self.offsets) - 1
        return last + (last * self.length + (self.offsets.item(last) + self.turn) % self.length < n)


def endless_batches(n: int, length: int, random: np.random.Generator) -> Iterator[Stretches]:
    while True:
        offsets = random.integers(length, size=-(-n // length))
        for turn in range(length):
            yield Stretches(length, offsets, turn)
