"""Rows that stay on the host, and pass through the card to be labelled."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from truemeans.backends.gpu.engine import GpuLabeller, GpuSweeper
from truemeans.backends.gpu.launching import DOUBTS, fetch
from truemeans.backends.gpu.matrix import DeviceMatrix, host_tensor
from truemeans.backends.gpu.rows import grid_on_card
from truemeans.backends.local import planner
from truemeans.backends.local.rows import LocalRows
from truemeans.backends.resident import ResidentDataset
from truemeans.core import limits, scratch
from truemeans.core.resources import Resources
from truemeans.core.types import Array, SizeLimits, Sweep, UnitMatrix
from truemeans.cpu.engine import Nearest
from truemeans.cpu.magnitudes import Magnitudes
from truemeans.cpu.sums.limbs import Grid
from truemeans.cpu.sums.means import Sums

LEAST_PRODUCTS_FOR_A_CARD = 2**30  # A CPU labels a smaller batch in the time that sending it takes.


def uploaded(X: Any, span: slice | Array, device: torch.device) -> DeviceMatrix:
    """Some rows from the host."""
    if isinstance(X, UnitMatrix):
        return DeviceMatrix(*(host_tensor(each[span]).to(device) for each in (X.stored, X.lengths)))
    return DeviceMatrix(host_tensor(X[span]).to(device))


class StreamedEngine:
    """Each sweep sends all the rows through the card, block by block, and adds their sums."""

    def __init__(self, rows: "StreamedRows", grid: Grid) -> None:
        self.rows, self.grid, self.found = rows, grid, scratch.empty(rows.n, np.int32)

    def sweep(self, centers: Array) -> tuple[Sums, Sweep]:
        rows, sums, refereed = self.rows, torch.zeros((), dtype=torch.int64), 0.0
        for start in range(0, rows.n, rows.block):
            block = uploaded(rows.X, span := slice(start, start + rows.block), rows.device)
            grid = self.grid._replace(weights=self.grid.weights[span])
            sweeper = GpuSweeper(block, grid, len(centers), 1, rows.is_cosine)
            turn = sweeper.label(block.upload(centers))
            self.found[span], sums = fetch(sweeper.labels()[0]), sums + sweeper.limbs.sums[0]
            refereed += int(fetch(turn)[0, DOUBTS.value]) / rows.n
            del block, sweeper  # The next block needs their memory.
        return Sums.imported(fetch(sums), self.grid, rows.d), Sweep("gpu", 1.0, refereed)

    def labels(self) -> Array:
        return self.found

    def distances(self, centers: Array, labels: Array, start: int) -> Array:
        rows = self.rows.X[start : start + len(labels)]
        return planner.own_squares(rows, centers, labels, Resources(threads=1))


@dataclass(eq=False)
class StreamedRows(LocalRows):
    """All but their sweeps and their large batches is done on the host."""

    device: Any = None
    block: int = 0  # The rows that the card holds at once.

    def dataset(self, k: int, sweeps: int, sizes: SizeLimits | None = None) -> ResidentDataset:
        known = self.known or planner.magnitudes_in(self.X, self.thread_count)
        assert isinstance(known, Magnitudes)
        limits.check_scale(known.largest)
        engine = StreamedEngine(self, grid_on_card(known, self.n, self.weights))
        return ResidentDataset(self, self.zero_rows, self.thread_count, lambda _: engine)

    def nearest(self, centers: Array, ids: Array | None = None, measure: bool = False) -> Nearest:
        if ids is None or len(ids) * centers.size < LEAST_PRODUCTS_FOR_A_CARD:
            return super().nearest(centers, ids, measure)
        labels = []
        for start in range(0, len(ids), self.block):
            block = uploaded(self.X, ids[start : start + self.block], self.device)
            (labeller := GpuLabeller(block, len(centers))).label(block.upload(centers))
            labels.append(fetch(labeller.labels()[0]))
            del block, labeller
        return Nearest(np.concatenate(labels), np.empty(0))
