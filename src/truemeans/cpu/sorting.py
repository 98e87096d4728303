"""A parallel counting sort of row numbers, and its undoing."""

import numpy as np

from truemeans.core import costs, threads
from truemeans.core.types import Array
from truemeans.cpu.dense import DenseReader
from truemeans.cpu.jit import as_index, as_int, kernel
from truemeans.cpu.simd import prefetch
from truemeans.cpu.views import TILE, round_up

PREFETCH_AHEAD = 24


@kernel
def _count(keys: Array, counts: Array) -> None:
    for key in keys:
        counts[as_index(key)] += 1


@kernel
def _turn_into_starts(counts: Array, start: int) -> None:
    for key in range(counts.shape[1]):
        for part in range(counts.shape[0]):
            count = counts[part, key]
            counts[part, key] = start
            start += count


@kernel
def _place(keys: Array, first_row: int, starts: Array, order: Array) -> None:
    for i in range(len(keys)):
        key = as_index(keys[i])
        order[starts[key]] = first_row + i
        starts[key] += 1


@kernel
def _scatter(values: Array, order: Array, target: Array) -> None:
    for i in range(len(order)):
        prefetch(target, as_int(order[min(i + PREFETCH_AHEAD, len(order) - 1)]))
        target[order[i]] = values[i]


def sort_rows(
    keys: Array, key_count: int, first_row: int, order: Array, thread_count: int
) -> Array:
    """Put the rows from `first_row` in stable order of their keys, in their own part of `order`.

    The last is repeated to fill its tile. Gives the place at which each key ends.
    """
    n, cost = len(keys), costs.SORT.of(len(keys))
    # The counters are summed by one thread, so there must be far fewer of them than rows.
    parts = min(threads.worth(thread_count, cost), max(1, n // (2 * key_count)))
    size = -(-n // parts)
    counts = np.zeros((parts, key_count + TILE), np.uint32)

    def count(_: int, part: int, __: int) -> None:
        _count(keys[part * size : (part + 1) * size], counts[part])

    def place(_: int, part: int, __: int) -> None:
        _place(keys[part * size : (part + 1) * size], first_row + part * size, counts[part], order)

    threads.run(count, parts, cost, parts, most=1)
    _turn_into_starts(counts, first_row)
    threads.run(place, parts, cost, parts, most=1)
    end = first_row + n
    order[end : round_up(end, TILE)] = order[end - 1]
    return counts[-1, :key_count].astype(np.int64)


def in_row_order(values: Array, order: Array, dense: DenseReader) -> Array:
    """`values`, which has an entry for each position, with one for each row instead."""
    n, thread_count = dense.rows.n, dense.thread_count
    if not order.size:
        return values[:n]
    target = dense.allocate((n,), values.dtype)
    threads.run(
        lambda _, start, stop: _scatter(values[start:stop], order[start:stop], target),
        n,
        costs.SORT.of(n),
        thread_count,
    )
    return target
