"""Ascending lists of the centres that may still win."""

import numpy as np

from truemeans.core.types import Array
from truemeans.cpu.jit import inline, kernel
from truemeans.cpu.simd import count_bits, lane_numbers, lane_sum, load, reinterpret, splat, store
from truemeans.cpu.views import LANES, cells_at, matrix_view

# Row m starts with the positions of the bits that are set in m.
_SET_BITS = np.argsort(~np.arange(256)[:, None] >> np.arange(8) & 1, kind="stable").astype(np.uint8)
_SET_BITS = np.ascontiguousarray(_SET_BITS, np.int32)
_MIXER = 0x2545F4914F6CDD1D


@inline
def append_set_bits(items: Array, count: int, byte: int, first: int) -> int:
    """Append `first + i` for each bit i of `byte`, without a branch. Writes up to 8 cells."""
    store(items, count, load(_SET_BITS, byte * 8, 8) + first)
    return count + count_bits(byte)  # type: ignore[no-any-return]


@kernel
def _list_distinct(centers: Array, slots: Array, distinct: Array) -> int:
    k, d = centers.shape
    rows = matrix_view(centers)
    count = 0
    for center in range(k):
        mixed = splat(0, LANES)
        for column in range(0, d, LANES):
            pattern = reinterpret(cells_at(rows, center * d, column), np.int64)
            mixed = (mixed << 7) + (mixed >> 11) + pattern + (pattern >> 29)
        lane_factors = (lane_numbers(np.int64, LANES) * 0x9E3779B2 + 1) * _MIXER
        slot = (lane_sum((mixed ^ (mixed >> 32)) * lane_factors) >> 24) % len(slots)
        while slots[slot]:
            column = 0
            while column < d and centers[slots[slot] - 1, column] == centers[center, column]:
                column += 1
            if column == d:
                break
            slot = (slot + 1) % len(slots)
        if not slots[slot]:
            slots[slot] = center + 1
            distinct[count] = center
            count += 1
    return count


class DistinctCenters:
    """Lists the centres without their later copies, which tie with them and so never win."""

    def __init__(self, k: int) -> None:
        self.k = k
        self.distinct = np.empty(0, np.int32)

    def of(self, centers: Array) -> Array:
        # Once all centres differ, we stop looking. A copy that arises later then goes to the
        # referee, which costs time but gives the right label.
        if len(self.distinct) < self.k:
            distinct = np.empty(self.k, np.int32)
            slots = np.zeros(2 * self.k + 1, np.int32)
            self.distinct = distinct[: _list_distinct(centers, slots, distinct)]
        return self.distinct
