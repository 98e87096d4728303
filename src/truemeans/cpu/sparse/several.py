"""Each sparse row's m nearest centres: the float32 screen, then quick distances, then rule 1."""

import numpy as np

from truemeans.core import costs
from truemeans.core.types import Array, CsrMatrix, Span
from truemeans.cpu import team
from truemeans.cpu.exact.ranking import Candidates, candidates_for, list_doubts, sort_doubts
from truemeans.cpu.jit import own, task
from truemeans.cpu.jit.signatures import I32x2
from truemeans.cpu.sparse.engine import SparseLabeller
from truemeans.cpu.sparse.exact import MeasuredCenters, SparseView, literal_distance, quick_distance
from truemeans.cpu.sparse.screen import (
    SPARE,
    CenterColumns,
    SparseSpace,
    score_groups,
)


@task
def _rank(
    worker: int,
    span: Span,
    rows: SparseView,
    centers: MeasuredCenters,
    table: CenterColumns,
    spaces: tuple[SparseSpace, Candidates],
    labels: I32x2,
) -> None:
    space, found = own(spaces, worker)
    k, top, groups = centers.cells.n, labels.shape[1], len(table.group_drift)
    for group in range(groups):
        space.due[group] = group
    for row in range(span[0], span[1]):
        score_groups(rows, row, centers, table, space, groups)
        # Any m centres bound the m-th distance. Those that seem nearest give the closest bound.
        for place in range(top + 1):
            found.reach[place] = np.inf
        for center in range(k):
            place = min(center, top)
            while place and space.lows[center] < found.reach[place - 1]:
                found.reach[place], found.ranked[place] = (
                    found.reach[place - 1],
                    found.ranked[place - 1],
                )
                place -= 1
            found.reach[place], found.ranked[place] = space.lows[center], center
        bound, count = 0.0, 0
        for center in found.ranked[:top]:
            estimate, error = quick_distance(rows, row, centers, center)
            bound = max(bound, estimate + error)
        for center in range(k):
            if not space.lows[center] > bound * table.scale * table.scale * (1 + SPARE):
                estimate, error = quick_distance(rows, row, centers, center)
                found.centers[count], found.lows[count] = center, estimate - error
                found.highs[count] = estimate + error
                count += 1
        doubts = list_doubts(found, count, top, False)
        for place in found.asked[:doubts]:
            found.reach[place] = literal_distance(rows, row, centers, found.ranked[place])
        sort_doubts(found, doubts, top)
        for place in range(top):
            labels[row, place] = found.ranked[place]


def rank_sparse(
    X: CsrMatrix, centers: Array, labels: Array, squares: Array, thread_count: int
) -> None:
    """Fill the (n, m) `labels`, and `squares` unless it is empty."""
    (n, top), screen = labels.shape, SparseLabeller(X, len(centers), thread_count)
    known, steps = screen.center_steps(centers)
    spaces = (screen.space, candidates_for(thread_count, len(centers)))
    ranking = _rank(screen.rows, known, screen.table, spaces, labels)
    cost = screen.cost + costs.RANK.of(n, X.nnz / n, top)
    team.perform([*steps, team.Step([ranking], n, cost)], thread_count)
    for place in range(top if squares.size else 0):
        squares[:, place] = screen.distances(centers, labels[:, place], 0)
