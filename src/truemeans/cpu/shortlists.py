"""Ascending lists of the centres that may still win."""

from typing import NamedTuple

import numpy as np

from truemeans.core.types import Array, Span
from truemeans.cpu.jit import inline, task
from truemeans.cpu.jit.signatures import I32, I64, U8, F64x2
from truemeans.cpu.layout import LANES, TILE
from truemeans.cpu.simd import (
    Vector,
    count_bits,
    lane_numbers,
    lane_sum,
    load,
    load_some,
    reinterpret,
    splat,
    store,
)

# Row m starts with the positions of the bits that are set in m.
_SET_BITS = np.argsort(~np.arange(256)[:, None] >> np.arange(8) & 1, kind="stable").astype(np.uint8)
_SET_BITS = np.ascontiguousarray(_SET_BITS, np.int32)
_MIXER = 0x2545F4914F6CDD1D


@inline
def set_bits(byte: int) -> Vector:
    """Eight lanes, which start with the positions of the bits that are set."""
    return load(_SET_BITS, byte * 8, 8)


@inline
def append_set_bits(items: Array, count: int, byte: int, first: int) -> int:
    """Append `first + i` for each bit i of `byte`, without a branch. Writes up to 8 cells."""
    store(items, count, set_bits(byte) + first)
    return count + count_bits(byte)  # type: ignore[no-any-return]


@inline
def append_lanes(items: Array, count: int, lanes: int, first: int) -> int:
    """The same for the bits of a tile."""
    count = append_set_bits(items, count, lanes & 255, first)
    return append_set_bits(items, count, lanes >> 8, first + 8)


class Contenders(NamedTuple):
    """The centres without their later copies, which tie with them and so never win."""

    listed: I32  # Padded with copies of the last.
    length: I64  # One cell.
    is_listed: U8
    slots: I32  # Of a hash table.


def contenders_among(k: int) -> Contenders:
    listed, slots = np.empty(k + TILE, np.int32), np.empty(2 * k + 1, np.int32)
    return Contenders(listed, np.zeros(1, np.int64), np.empty(k, np.uint8), slots)


@task
def list_contenders(_: int, __: Span, centers: F64x2, found: Contenders) -> None:
    (k, d), slots, distinct = centers.shape, found.slots, found.listed
    # Once all centres differ, we stop looking. A copy that arises later then goes to the referee,
    # which costs time but gives the right label.
    if found.length[0] == k:
        return
    for slot in range(len(slots)):
        slots[slot] = 0
    count = 0
    for center in range(k):
        mixed = splat(0, LANES)
        for column in range(0, d, LANES):
            pattern = reinterpret(
                load_some(centers, center * d + column, d - column, LANES), np.int64
            )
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
        found.is_listed[center] = not slots[slot]
        if not slots[slot]:
            slots[slot] = center + 1
            distinct[count] = center
            count += 1
    found.length[0] = count
    store(distinct, count, splat(distinct[count - 1], TILE))
