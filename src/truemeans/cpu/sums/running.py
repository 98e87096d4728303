"""Sums that follow the labels of dense rows, touching only the rows that move."""

import numpy as np

from truemeans.core.types import Array, Span
from truemeans.cpu.dense import DenseReader
from truemeans.cpu.sums.limbs import MOVES_AT_ONCE, NO_CLUSTER, Grid, move_rows
from truemeans.cpu.sums.means import Sums
from truemeans.cpu.views import TILE, round_up


class RunningSums(Sums):
    def __init__(self, dense: DenseReader, grid: Grid, k: int, thread_count: int) -> None:
        super().__init__(grid, k, dense.rows.d, thread_count)
        self.rows = dense.rows
        self.summed = dense.allocate((round_up(dense.rows.n, TILE),), np.int32)
        self.summed.fill(NO_CLUSTER)
        self.moves = list(np.empty((thread_count, MOVES_AT_ONCE + 4 * TILE), np.int32))

    def follow(self, order: Array, labels: Array, worker: int, span: Span) -> None:
        copy, moves = worker % self.copies, self.moves[worker]
        move_rows(self.rows, order, labels, self.summed, span, self.grid, self.limbs, copy, moves)
