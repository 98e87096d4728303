"""Each sparse row's m nearest centres: the float32 screen, then quick distances, then rule 1."""

import numpy as np

from truemeans.core import costs, threads
from truemeans.core.types import Array, CsrMatrix, Span
from truemeans.cpu.exact.ranking import Candidates, candidates_for, list_doubts, sort_doubts
from truemeans.cpu.jit import kernel
from truemeans.cpu.sparse.engine import SparseLabeller
from truemeans.cpu.sparse.exact import MeasuredCenters, SparseView, literal_distance, quick_distance
from truemeans.cpu.sparse.screen import (
    SPARE,
    CenterColumns,
    SparseSpace,
    score_groups,
)


@kernel
def _rank(
    rows: SparseView,
    span: Span,
    centers: MeasuredCenters,
    table: CenterColumns,
    space: SparseSpace,
    found: Candidates,
    labels: Array,
) -> None:
    k, top, groups = len(centers.cells), labels.shape[1], table.cells.shape[1]
    for group in range(groups):
        space.due[group] = group
    for row in range(span[0], span[1]):
        score_groups(rows, row, centers, table, space, groups)
        # Any m centres bound the m-th distance. Those that seem nearest give the closest bound.
        found.reach[: top + 1] = np.inf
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
    screen = SparseLabeller(X, len(centers), thread_count)
    screen.set_centers(centers)

    def rank(_: int, start: int, stop: int) -> None:
        spaces = (screen.new_space(), candidates_for(len(centers)))
        _rank(screen.rows, (start, stop), screen.centers, screen.table, *spaces, labels)
        for place in range(labels.shape[1] if squares.size else 0):
            squares[start:stop, place] = screen.distances(
                centers, labels[start:stop, place].copy(), start
            )

    n, top = labels.shape
    threads.run(rank, n, screen.cost + costs.RANK.of(n, X.nnz / n, top), thread_count)
