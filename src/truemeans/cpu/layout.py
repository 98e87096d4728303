"""The shapes of vectors, and arrays that suit them. Importing this loads no kernel."""

import ctypes
import math
from typing import Any

import numpy as np

from truemeans.core.types import Array

LANES = 8  # Of float64.
TILE = 16  # Rows that are worked on together, one in each lane.
CACHE_LINE = 64
OWN_ALIGNMENT = 2 * CACHE_LINE  # Processors fetch lines in pairs.

# What each thread counts, in its row of a tally.
SCORED, REFEREED, LARGEST, FINEST, MOVED, UNSURE, EMPTY, SHIFT = range(8)
TALLY_WIDTH = OWN_ALIGNMENT // 8


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def _on_a_line(raw: Array, shape: tuple[int, ...], dtype: Any) -> Array:
    # This is quicker than `raw.ctypes`.
    address = ctypes.addressof(ctypes.c_char.from_buffer(raw))
    return np.ndarray(shape, dtype, raw, -address % CACHE_LINE)


def aligned(shape: tuple[int, ...], dtype: Any, allocate: Any = np.empty) -> Array:
    """An array that starts on a cache line, so that no vector straddles two."""
    return _on_a_line(allocate(math.prod(shape) + CACHE_LINE, dtype), shape, dtype)


def each_thread(
    thread_count: int, shape: tuple[int, ...], dtype: Any, allocate: Any = np.empty
) -> Array:
    """The first thread's working space. The others' follow it, where `own` finds them."""
    size = round_up(math.prod(shape) * np.dtype(dtype).itemsize, OWN_ALIGNMENT)
    return _on_a_line(allocate(thread_count * size + CACHE_LINE, np.uint8), shape, dtype)


def new_tally(thread_count: int) -> Array:
    return np.zeros((thread_count, TALLY_WIDTH))


def total_of(tally: Array, field: int) -> float:
    return tally.item(0, field) if len(tally) == 1 else float(tally[:, field].sum())


def largest_in(tally: Array) -> float:
    return tally.item(0, LARGEST) if len(tally) == 1 else float(tally[:, LARGEST].max())


def lane_totals(costs: Array) -> Array:
    """Costs added in the order in which kernels add them, so that both give the same bits."""
    if len(costs) % LANES:
        costs = np.append(costs, np.zeros(-len(costs) % LANES))
    return np.add.reduce(costs.reshape(-1, LANES))  # type: ignore[no-any-return]
