"""The engine that applies rule 1 to every pair, for jobs too small to repay a filter."""

import numpy as np

from truemeans.core import costs, scratch
from truemeans.core.types import Array, Sweep
from truemeans.cpu import team
from truemeans.cpu.dense import NOTHING, DenseReader
from truemeans.cpu.engine import Nearest
from truemeans.cpu.exact.distances import label_exactly
from truemeans.cpu.jit import Task
from truemeans.cpu.layout import TILE, each_thread, largest_in, new_tally, round_up
from truemeans.cpu.magnitudes import scan
from truemeans.cpu.sums.limbs import Grid
from truemeans.cpu.sums.running import RunningSums
from truemeans.cpu.sums.sweeps import DenseEngine
from truemeans.cpu.team import Step
from truemeans.cpu.views import GIVEN_ORDER


class ExactLabeller:
    def __init__(self, dense: DenseReader, k: int) -> None:
        n, d = dense.X.shape
        self.dense, self.cost = dense, costs.EXACT.of(n, d, k)
        self.found = (scratch.empty if k > 1 else scratch.zeros)(round_up(n, TILE), np.int32)
        self.all_centers, self.tally = np.arange(k, dtype=np.int32), new_tally(dense.thread_count)
        self.columns = each_thread(dense.thread_count, (d * TILE,), np.float64)

    def distances(self, centers: Array, labels: Array, start: int) -> Array:
        return self.dense.distances(centers, labels, start)

    def labelling(self, centers: Array) -> Task:
        rows, tally = self.dense.rows, self.tally
        if len(centers) == 1:
            return scan(rows, tally)
        return label_exactly(
            rows, GIVEN_ORDER, centers, self.all_centers, self.columns, self.found, tally
        )

    def nearest(self, centers: Array, measure: bool = False) -> Nearest:
        dense, n, tasks = self.dense, self.dense.rows.n, [self.labelling(centers)]
        squares, most = (
            (scratch.empty(n, np.float64), dense.rows_in_cache) if measure else (NOTHING, n)
        )
        if measure:
            tasks.append(dense.measuring(centers, self.found, squares))
        team.perform([Step(tasks, n, self.cost, TILE, most)], dense.thread_count)
        return Nearest(self.found[:n], squares, largest_in(self.tally))


class ExactEngine(ExactLabeller, DenseEngine):
    def __init__(self, dense: DenseReader, grid: Grid, k: int) -> None:
        super().__init__(dense, k)
        self.sums: RunningSums = RunningSums(dense, grid, k)

    def steps(self, centers: Array, before: Array) -> list[Step]:
        step = Step([self.labelling(centers)], self.dense.rows.n, self.cost, TILE)
        return self.sums.following(step, GIVEN_ORDER, self.found)

    def record(self, scored: float, refereed: float) -> Sweep:
        return Sweep("exact")

    def labels(self) -> Array:
        return self.found[: self.dense.rows.n]
