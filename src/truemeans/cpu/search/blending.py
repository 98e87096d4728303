"""The mini-batch update: running means take in a batch's rows.

This is not rule 3, and need not be exact. One thread takes each cluster's rows in the batch's
order, so the bits do not depend on the thread count.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from truemeans.core import costs, threads
from truemeans.core.types import Array, Matrix, Span, is_dense
from truemeans.cpu import sorting
from truemeans.cpu.engine import Batch
from truemeans.cpu.jit import as_int, kernel
from truemeans.cpu.simd import lane, lane_sum, prefetch, splat, store
from truemeans.cpu.sparse.exact import SparseView, sparse_view_of, value_at
from truemeans.cpu.views import LANES, TILE, DenseView, cells_at, matrix_view, row_cells, view_of

CELLS_PREFETCHED = 256


class Arrivals(NamedTuple):
    """Cluster c gets the rows at the places `order[starts[c] : starts[c + 1]]`."""

    ids: Array
    weights: Array
    order: Array
    starts: Array


@kernel
def _blend(
    rows: DenseView, new: Arrivals, span: Span, means: Array, mass: Array, batch: Batch
) -> None:
    d, old = rows.d, matrix_view(means)
    for cluster in range(span[0], span[1]):
        # In registers, as other threads write to the same cache lines.
        held, arrived, cost = mass[cluster], 0.0, 0.0
        for i in range(new.starts[cluster], new.starts[cluster + 1]):
            row, weight = new.ids[new.order[i]], new.weights[new.order[i]]
            upcoming = new.order[min(i + 1 + CELLS_PREFETCHED // d, len(new.ids) - 1)]
            ahead = rows.first + new.ids[upcoming] * rows.row_step
            held, arrived = held + weight, arrived + weight
            share, squares = weight / held if weight else 0.0, splat(0.0, LANES)
            for column in range(0, d, LANES):
                prefetch(rows.cells, ahead + column)
                mean = cells_at(old, cluster * d, column)
                offset = row_cells(rows, row, column) - mean
                squares += offset * offset
                mean += offset * share
                if column + LANES <= d:
                    store(means, cluster * d + column, mean)
                else:
                    for j in range(d - column):
                        means[cluster, column + j] = lane(mean, j)
            cost += weight * lane_sum(squares)
        mass[cluster], batch.weights[cluster], batch.costs[cluster] = held, arrived, cost


@kernel
def _blend_sparse(
    rows: SparseView, new: Arrivals, span: Span, means: Array, mass: Array, batch: Batch
) -> None:
    """Each mean is shrunk once for all its rows, since that visits every column."""
    d, old = means.shape[1], matrix_view(means)
    for cluster in range(span[0], span[1]):
        mean, first, last = means[cluster], new.starts[cluster], new.starts[cluster + 1]
        arrived = cost = 0.0
        for i in new.order[first:last]:
            arrived += new.weights[i]
            for at in range(rows.starts[new.ids[i]], rows.starts[new.ids[i] + 1]):
                value = value_at(rows, at)
                cost += new.weights[i] * value * (value - 2 * mean[as_int(rows.columns[at])])
        if not arrived:
            continue
        kept, squares = mass[cluster] / (mass[cluster] + arrived), splat(0.0, LANES)
        mass[cluster] += arrived
        for column in range(0, d, LANES):
            cells = cells_at(old, cluster * d, column)
            squares += cells * cells
            if column + LANES <= d:
                store(mean, column, cells * kept)
        for column in range(d - d % LANES, d):
            mean[column] *= kept
        batch.weights[cluster] = arrived
        batch.costs[cluster] = max(0.0, cost + arrived * lane_sum(squares))
        for i in new.order[first:last]:
            share = new.weights[i] / mass[cluster]
            for at in range(rows.starts[new.ids[i]], rows.starts[new.ids[i] + 1]):
                mean[as_int(rows.columns[at])] += share * value_at(rows, at)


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
    (k, d), count = means.shape, len(ids)
    order = np.empty(count + TILE, np.uint32)
    ends = sorting.sort_rows(labels, k, 0, order, 1)
    new = Arrivals(ids, weights, order, np.append(0, ends))
    batch = Batch(labels, np.zeros(k), np.zeros(k))
    if is_dense(X):
        blend_span, cost = partial(_blend, view_of(X)), costs.BLEND.of(count, d)
    else:
        blend_span = partial(_blend_sparse, sparse_view_of(X))
        cost = costs.BLEND_SPARSE_ROWS.of(count) + costs.SHRINK_MEANS.of(k, d)
    threads.run(lambda _, *span: blend_span(new, span, means, mass, batch), k, cost, thread_count)
    return batch
