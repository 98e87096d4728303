"""One pass of Hartigan's method over any rows at hand. `hartigan` gives the costs.

Dense rows get their rivals from the screen, and only those near a move are measured closely. A
sparse row is measured against all clusters, from their sums. Moves are made one after another, so
the bits do not depend on the thread count.
"""

import numpy as np

from truemeans.core.types import Array, Dense, Matrix, Span, is_dense
from truemeans.cpu.jit import as_int, inline, kernel
from truemeans.cpu.jit.signatures import F64, I32, F64x2
from truemeans.cpu.layout import LANES, aligned, round_up
from truemeans.cpu.search.hartigan import (
    INERTIA,
    LEAST_GAIN,
    Partition,
    Points,
    empty_partition,
    improve,
    leaving_factor,
    points_of,
)
from truemeans.cpu.search.rivals import estimate_rivals
from truemeans.cpu.simd import load, store
from truemeans.cpu.sparse.exact import SparseView, column_at, sparse_view_of, value_at

NEAR_A_MOVE = 1.1  # The cost of joining, over the saving from leaving.
CELLS_AT_ONCE = 2**20
PASSES_IN_CACHE = 8
PRODUCTS_AT_ONCE = 10**8  # Between these, the caller's thread sees Ctrl-C.


def move_rows_singly(
    X: Matrix, weights: Array, labels: Array, means: Array, mass: Array, thread_count: int
) -> float:
    """Improve `labels`, with their clusters' `means` and `mass`, in place. Gives the gain."""
    members = np.bincount(labels, weights > 0, len(mass))
    if is_dense(X):
        return _dense_pass(X, weights, labels, means, mass, members, thread_count)
    (k, d), rows = means.shape, sparse_view_of(X)
    sums = aligned((d, round_up(k, LANES)), np.float64, np.zeros)
    np.multiply(means.T, mass, out=sums[:, :k])
    norms, dots = np.einsum("ij,ij->i", means, means), np.empty(sums.shape[1])
    step, gain = max(1, PRODUCTS_AT_ONCE * len(labels) // (k * X.nnz + 1)), 0.0
    for start in range(0, len(labels), step):
        span = (start, min(start + step, len(labels)))
        gain += _move_sparse(rows, span, weights, labels, sums, norms, mass, members, dots)
    np.divide(sums[:, :k].T, mass[:, None], out=means, where=mass[:, None] > 0)
    return gain


@kernel
def _move_dense(points: Points, state: Partition, listed: I32) -> None:
    for _ in range(PASSES_IN_CACHE):
        if not improve(points, state, listed)[0]:
            break


def _dense_pass(
    X: Dense,
    weights: Array,
    labels: Array,
    means: Array,
    mass: Array,
    members: Array,
    thread_count: int,
) -> float:
    rivals, own_costs, join = estimate_rivals(X, labels, weights, means, mass, thread_count)
    rest = np.maximum(mass[labels] - weights, 0)
    near = np.flatnonzero((join * rest < NEAR_A_MOVE * own_costs * mass[labels]) & (weights > 0))
    (k, d), gain = means.shape, 0.0
    step = max(k, CELLS_AT_ONCE // (d + LANES))
    for start in range(0, len(near), step):
        ids = near[start : start + step]
        points = points_of(X[ids], weights[ids], with_tiles=False)
        state = empty_partition(points, k)
        state.centers[:, :d], state.mass[:k], state.members[:k] = means, mass, members
        state.labels[: len(ids)], state.rivals[: len(ids)] = labels[ids], rivals[ids]
        state.due[:] = -np.inf
        _move_dense(points, state, np.empty(len(ids) + 1, np.int32))
        means[:], mass[:], members[:] = state.centers[:, :d], state.mass[:k], state.members[:k]
        labels[ids], gain = state.labels[: len(ids)], gain - state.tally[INERTIA]
    return gain


@inline
def _products(rows: SparseView, row: int, sums: Array, dots: Array) -> float:
    """Fill `dots` with the row's product with each cluster's sum, and give its squared norm."""
    dots[:], norm = 0.0, 0.0
    for at in range(rows.starts[row], rows.starts[row + 1]):
        value, first = value_at(rows, at), column_at(rows, at) * len(dots)
        norm += value * value
        for j in range(0, len(dots), LANES):
            store(dots, j, load(sums, first + j, LANES) * value + load(dots, j, LANES))
    return norm


@kernel
def _move_sparse(
    rows: SparseView,
    span: Span,
    weights: F64,
    labels: I32,
    sums: F64x2,
    norms: F64,
    mass: F64,
    members: F64,
    dots: F64,
) -> float:
    """`sums` has a column for each cluster, and `norms` holds the means' squared lengths."""
    gain = 0.0
    for row in range(span[0], span[1]):
        own, weight = as_int(labels[row]), weights[row]
        if not weight or members[own] < 2 or mass[own] - weight < LEAST_GAIN * mass[own]:
            continue
        norm, rival, join, stay = _products(rows, row, sums, dots), own, np.inf, 0.0
        for cluster in range(len(mass)):
            dots[cluster] = dots[cluster] / mass[cluster] if members[cluster] else 0.0
            square = norm - 2 * dots[cluster] + norms[cluster]
            if cluster == own:
                stay = square
            elif square * mass[cluster] / (mass[cluster] + weight) < join:
                rival, join = cluster, square * mass[cluster] / (mass[cluster] + weight)
        leave = stay * leaving_factor(mass[own], weight)
        # The squares come from norms, so a smaller saving may be rounding.
        if leave - join <= LEAST_GAIN * (norm + norms[own]):
            continue
        gain, labels[row] = gain + weight * (leave - join), rival
        for cluster, sign in ((own, -1.0), (rival, 1.0)):
            mass[cluster], members[cluster] = mass[cluster] + sign * weight, members[cluster] + sign
            step = sign * weight / mass[cluster]
            norms[cluster] *= (1 - step) * (1 - step)
            norms[cluster] += 2 * step * (1 - step) * dots[cluster] + step * step * norm
            for at in range(rows.starts[row], rows.starts[row + 1]):
                sums[column_at(rows, at), cluster] += sign * weight * value_at(rows, at)
    return gain
