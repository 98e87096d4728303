"""Sums that follow the labels, touching only the rows that move."""

from collections.abc import Callable
from typing import Any

import numpy as np

from truemeans.core import costs, paging
from truemeans.core.types import Array
from truemeans.cpu.dense import DenseReader
from truemeans.cpu.jit import Task
from truemeans.cpu.layout import TILE, each_thread, round_up
from truemeans.cpu.sums.limbs import MOVES_AT_ONCE, NO_CLUSTER, Grid, copy_labels, move_rows
from truemeans.cpu.sums.means import Sums
from truemeans.cpu.team import Step

SPANS_FOR_A_THREAD = 2  # Of clusters. Each looks through all the labels.
USUAL_SHARE_MOVED = 0.05


class FollowingSums(Sums):
    def __init__(
        self, grid: Grid, n: int, d: int, k: int, thread_count: int, allocate: Callable[..., Any]
    ) -> None:
        super().__init__(grid, k, d, thread_count)
        self.summed = allocate((round_up(n, TILE),), np.int32)
        for start, stop in paging.windows(len(self.summed), self.summed):
            self.summed[start:stop] = NO_CLUSTER
        self.moves = each_thread(thread_count, (MOVES_AT_ONCE + 4 * TILE,), np.int32)
        self.share_moved = 1.0

    def after(self, labelling: Step, moving: Task, labels: Array, width: float) -> list[Step]:
        """The steps that label rows of this many cells, and move them."""
        n, k = labelling.count, self.limbs.depths.shape[1]
        cost, self.share_moved = costs.MOVE.of(n * self.share_moved, width), USUAL_SHARE_MOVED
        if len(self.limbs.sums) == self.thread_count:
            tasks = [*labelling.tasks, moving]
            return [labelling._replace(tasks=tasks, cost=labelling.cost + cost)]
        if not self.limbs.is_shared:  # A step with no cost gets one thread.
            return [labelling, Step([moving], n, 0, TILE)]
        multiple = max(1, k // (SPANS_FOR_A_THREAD * self.thread_count))
        return [
            labelling,
            Step([moving], k, cost, multiple),
            Step([copy_labels(labels, self.summed)], n, costs.COPY.of(n, 1), TILE),
        ]


class RunningSums(FollowingSums):
    def __init__(self, dense: DenseReader, grid: Grid, k: int) -> None:
        self.rows = dense.rows
        super().__init__(grid, self.rows.n, self.rows.d, k, dense.thread_count, dense.allocate)

    def following(self, labelling: Step, order: Array, labels: Array) -> list[Step]:
        moving = move_rows(self.rows, order, labels, self.summed, self.grid, self.limbs, self.moves)
        return self.after(labelling, moving, labels, self.rows.d)
