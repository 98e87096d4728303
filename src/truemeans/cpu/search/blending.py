"""The mini-batch update: running means take in a batch's rows.

This is not rule 3, and need not be exact. One thread takes each cluster's rows in the batch's
order, so the bits do not depend on the thread count.
"""

from typing import NamedTuple

import numpy as np

from truemeans.core import costs, paging
from truemeans.core.types import Array, Matrix, Span, is_dense
from truemeans.cpu import sorting, team
from truemeans.cpu.blocks import picked
from truemeans.cpu.engine import Batch
from truemeans.cpu.jit import task
from truemeans.cpu.jit.signatures import F64, I64, U32, F64x2
from truemeans.cpu.layout import LANES
from truemeans.cpu.simd import lane_sum, load_some, splat, store_some
from truemeans.cpu.sparse.exact import SparseView, column_at, sparse_view_of, value_at
from truemeans.cpu.views import DenseView, prefetch_row, row_cells, view_of

CELLS_PREFETCHED = 256


class Arrivals(NamedTuple):
    """Cluster c gets the rows at the places `order[starts[c] : starts[c + 1]]`."""

    ids: I64
    weights: F64
    order: U32
    starts: I64
    totals: F64x2  # For each cluster, the weight that has arrived and its cost.


@task
def _blend(_: int, span: Span, rows: DenseView, new: Arrivals, means: F64x2, mass: F64) -> None:
    d = rows.d
    for cluster in range(span[0], span[1]):
        # In registers, as other threads write to the same cache lines.
        held, arrived, cost = mass[cluster], new.totals[0, cluster], new.totals[1, cluster]
        for i in range(new.starts[cluster], new.starts[cluster + 1]):
            row, weight = new.ids[new.order[i]], new.weights[new.order[i]]
            upcoming = new.order[min(i + 1 + CELLS_PREFETCHED // d, len(new.ids) - 1)]
            held, arrived, ahead = held + weight, arrived + weight, new.ids[upcoming]
            share, squares = weight / held if weight else 0.0, splat(0.0, LANES)
            for column in range(0, d, LANES):
                prefetch_row(rows, ahead, column)
                mean = load_some(means, cluster * d + column, d - column, LANES)
                offset = row_cells(rows, row, column) - mean
                squares += offset * offset
                store_some(means, cluster * d + column, d - column, mean + offset * share)
            cost += weight * lane_sum(squares)
        mass[cluster], new.totals[0, cluster], new.totals[1, cluster] = held, arrived, cost


@task
def _blend_sparse(
    _: int, span: Span, rows: SparseView, new: Arrivals, means: F64x2, mass: F64
) -> None:
    """Each mean is shrunk once for all its rows, since that visits every column."""
    d = means.shape[1]
    for cluster in range(span[0], span[1]):
        mean, first, last = means[cluster], new.starts[cluster], new.starts[cluster + 1]
        arrived = cost = 0.0
        for i in new.order[first:last]:
            arrived += new.weights[i]
            for at in range(rows.starts[new.ids[i]], rows.starts[new.ids[i] + 1]):
                value = value_at(rows, at)
                cost += new.weights[i] * value * (value - 2 * mean[column_at(rows, at)])
        if not arrived:
            continue
        kept, squares = mass[cluster] / (mass[cluster] + arrived), splat(0.0, LANES)
        mass[cluster] += arrived
        for column in range(0, d, LANES):
            cells = load_some(mean, column, d - column, LANES)
            squares += cells * cells
            store_some(mean, column, d - column, cells * kept)
        new.totals[0, cluster] = arrived
        new.totals[1, cluster] = max(0.0, cost + arrived * lane_sum(squares))
        for i in new.order[first:last]:
            share = new.weights[i] / mass[cluster]
            for at in range(rows.starts[new.ids[i]], rows.starts[new.ids[i] + 1]):
                mean[column_at(rows, at)] += share * value_at(rows, at)


def by_cluster(
    ids: Array, weights: Array, labels: Array, totals: Array, thread_count: int
) -> tuple[list[team.Step], Arrivals]:
    """The steps that sort a batch, keeping its order within each cluster.

    The label k stands for a place that is not in use.
    """
    order, k = np.empty(len(ids), np.uint32), totals.shape[1]
    steps, starts = sorting.sorting_steps(labels, k + 1, 0, order, thread_count)
    return steps, Arrivals(ids, weights, order, starts, totals)


def blend(
    X: Matrix,
    ids: Array,
    weights: Array,
    labels: Array,
    means: Array,
    mass: Array,
    thread_count: int,
) -> Batch:
    """Move `means`, which stand for `mass`, towards the rows `ids`. Both change in place."""
    (k, d), totals = means.shape, np.zeros((2, len(means)))
    if not is_dense(X) and paging.needs_windows():  # Each mean must be shrunk once for them all.
        X, ids = picked(X, ids), np.arange(len(ids))
    for start, stop in paging.windows(len(ids), X):
        span = slice(start, stop)
        own, keys = np.asarray(ids[span], np.int64), np.asarray(labels[span], np.int32)
        steps, new = by_cluster(own, weights[span], keys, totals, thread_count)
        if is_dense(X):
            blending, cost = _blend(view_of(X), new, means, mass), costs.BLEND.of(len(new.ids), d)
        else:
            blending = _blend_sparse(sparse_view_of(X), new, means, mass)
            cost = costs.BLEND_SPARSE_ROWS.of(len(ids)) + costs.SHRINK_MEANS.of(k, d)
        team.perform([*steps, team.Step([blending], k, cost)], thread_count)
    return Batch(labels, *totals)
