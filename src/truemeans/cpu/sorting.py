"""A parallel counting sort of row numbers, and its undoing."""

from typing import NamedTuple

import numpy as np

from truemeans.core import costs
from truemeans.core.types import Array, Span
from truemeans.cpu import team
from truemeans.cpu.dense import DenseReader
from truemeans.cpu.jit import as_index, as_int, inline, task
from truemeans.cpu.jit.signatures import I32, I64, U32, U32x2
from truemeans.cpu.layout import TILE, round_up
from truemeans.cpu.simd import cast, load, prefetch, splat, store
from truemeans.cpu.team import Step

PREFETCH_AHEAD = 24
COUNT, ADD_PARTS, ADD_KEYS, SHIFT, PLACE, ALL = range(6)


class Sorting(NamedTuple):
    keys: I32
    first_row: int
    counts: U32x2  # For each part of the rows, and each key.
    starts: I64  # Of each key, and of one more.
    order: U32


@task
def _sort(_: int, span: Span, phase: int, state: Sorting) -> None:
    for each in range(0 if phase == ALL else phase, min(phase + 1, ALL)):
        is_by_keys = phase == ALL and each in (ADD_PARTS, SHIFT)
        _sort_phase((span[0], len(state.starts) if is_by_keys else span[1]), each, state)


@inline
def _sort_phase(span: Span, phase: int, state: Sorting) -> None:
    """The span is of parts in the first phase and the last, and of keys between them."""
    keys, first_row, counts, starts, order = state
    parts, width = counts.shape
    if phase in (COUNT, PLACE):
        for part in range(span[0], span[1]):
            own = counts[part]
            rows = range(len(keys) * part // parts, len(keys) * (part + 1) // parts)
            if phase == COUNT:
                for key in range(0, width, TILE):
                    store(own, key, splat(np.uint32(0), TILE))
                for i in rows:
                    own[as_index(keys[np.uint64(i)])] += 1
            else:
                for i in rows:
                    key = as_index(keys[np.uint64(i)])
                    order[own[key]] = first_row + i
                    own[key] += 1
    elif phase == ADD_KEYS:
        total = first_row
        for key in range(len(starts)):
            starts[key], total = total, total + starts[key]
    else:
        for key in range(span[0], span[1], TILE):
            totals = cast(load(starts, key, TILE), np.uint32)
            totals = totals if phase == SHIFT else totals - totals
            for at in range(key, counts.size, width):
                count = load(counts, at, TILE)
                if phase == SHIFT:
                    store(counts, at, totals)
                totals += count
            if phase == ADD_PARTS:
                store(starts, key, totals)


def sorting_steps(
    keys: Array, key_count: int, first_row: int, order: Array, thread_count: int
) -> tuple[list[Step], Array]:
    """To put the rows from `first_row` in stable order of their keys, in their part of `order`.

    Also gives the array that will hold the place at which each key starts.
    """
    n, width = len(keys), round_up(key_count + 1, TILE)
    parts = min(team.worth(thread_count, cost := costs.SORT.of(n)), 1 + 3 * n // width)
    counts, starts = np.empty((parts, width), np.uint32), np.empty(width, np.int64)
    state, adding = Sorting(keys, first_row, counts, starts, order), costs.COPY.of(parts, width)
    if parts == 1:
        return [Step([_sort(ALL, state)], 1, cost)], starts
    return [
        Step([_sort(COUNT, state)], parts, cost),
        Step([_sort(ADD_PARTS, state)], width, adding, TILE),
        Step([_sort(ADD_KEYS, state)]),
        Step([_sort(SHIFT, state)], width, adding, TILE),
        Step([_sort(PLACE, state)], parts, cost),
    ], starts


def sort_rows(keys: Array, key_count: int, first_row: int, order: Array, thread_count: int) -> None:
    """The last row is repeated to fill its tile."""
    team.perform(sorting_steps(keys, key_count, first_row, order, thread_count)[0], thread_count)
    end = first_row + len(keys)
    order[end : round_up(end, TILE)] = order[end - 1]


@task
def _reorder(_: int, span: Span, order: U32, by_row: I32, by_position: I32, to_rows: bool) -> None:
    for i in range(span[0], span[1]):
        prefetch(by_row, as_int(order[min(i + PREFETCH_AHEAD, span[1] - 1)]))
        if to_rows:
            by_row[order[i]] = by_position[np.uint64(i)]
        else:
            by_position[np.uint64(i)] = by_row[order[i]]


def put_in_order(labels: Array, order: Array, target: Array, thread_count: int) -> None:
    count = len(order)
    team.run(_reorder(order, labels, target, False), count, costs.SORT.of(count), thread_count)


def in_row_order(labels: Array, order: Array, dense: DenseReader) -> Array:
    """`labels`, which has an entry for each position, with one for each row instead."""
    n = dense.rows.n
    if not order.size:
        return labels[:n]
    target = dense.allocate((n,), np.int32)
    team.run(_reorder(order, target, labels, True), n, costs.SORT.of(n), dense.thread_count)
    return target
