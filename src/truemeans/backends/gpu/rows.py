"""One problem's rows and dataset, on the card."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch

from truemeans.backends.base import PackingAnnealer, ResidentRows
from truemeans.backends.cosine import NO_ZERO_ROWS, ZeroRows
from truemeans.backends.dataset import Summary
from truemeans.backends.gpu.engine import GpuSweeper
from truemeans.backends.gpu.launching import MOVED, UNSURE, Glance, fetch
from truemeans.backends.gpu.matrix import DeviceMatrix
from truemeans.backends.gpu.search.annealing import GpuAnnealer
from truemeans.backends.gpu.search.tables import GpuTable
from truemeans.backends.local.rows import LocalRows
from truemeans.backends.resident import ResidentDataset
from truemeans.backends.sampling import Candidates
from truemeans.core import limits
from truemeans.core.resources import Resources
from truemeans.core.types import Array, SizeLimits, Sweep
from truemeans.cpu.engine import Batch, Watch
from truemeans.cpu.magnitudes import Magnitudes
from truemeans.cpu.sums.limbs import Grid, grid_for, range_of
from truemeans.cpu.sums.means import Sums

SECONDS_AT_ONCE = 0.5  # After these, the loop gets its turn to show progress.
FEWEST_ROWS_TO_FILL_A_CARD = 2**15


class GpuTotals:
    """Only a mean that needs fractions brings all the sums to the host."""

    def __init__(self, sweeper: GpuSweeper) -> None:
        self.sweeper, self.d = sweeper, sweeper.rows.shape[1]

    def _on_host(self, sums: torch.Tensor, d: int) -> Sums:
        return Sums.imported(fetch(sums.contiguous()), self.sweeper.grid, d)

    def means(self, centers: Array) -> tuple[Array, bool]:
        sweeper = self.sweeper
        turn = fetch(sweeper.propose_plain_means())[0]
        if turn[UNSURE.value]:
            return self._on_host(sweeper.limbs.sums[0], self.d).means(centers)
        return fetch(sweeper.proposed[0]), bool(turn[MOVED.value])

    def weights(self) -> Array:
        return self._on_host(self.sweeper.limbs.sums[0, ..., self.d, None], 0).weights()

    def empty_clusters(self) -> Array:
        return np.flatnonzero(self.weights() == 0)

    def overall_mean(self) -> Array:
        if not np.isnan(mean := fetch(self.sweeper.overall_means()[0])).any():
            return mean
        return self._on_host(self.sweeper.limbs.sums[0], self.d).overall_mean()


class GpuEngine:
    def __init__(self, sweeper: GpuSweeper) -> None:
        self.sweeper, self.rows, self.totals = sweeper, sweeper.rows, GpuTotals(sweeper)
        self.on_host: dict[str, Array] = {}

    def sweep(self, centers: Array) -> tuple[GpuTotals, Sweep]:
        self.centers, self.on_host = centers, {}
        self.sweeper.review_bounds(turn := fetch(self.sweeper.label(self.rows.upload(centers))))
        return self.totals, self.sweeper.histories(turn[None])[0][0]

    def run_on(self, most: int, watch: Watch) -> tuple[Array, list[Sweep]]:
        shifts, sweeper = self.rows.upload(np.array([0, watch.least_shift])), self.sweeper
        turns = sweeper.run(most, shifts, watch.minds_empty, SECONDS_AT_ONCE)
        if records := sweeper.histories(turns)[0]:
            self.centers, self.on_host = fetch(sweeper.centers.means[0]), {}
        return self.centers, records

    def labels(self) -> Array:
        if "labels" not in self.on_host:
            self.on_host["labels"] = fetch(self.sweeper.labels()[0])
        return self.on_host["labels"]

    def distances(self, centers: Array, labels: Array, start: int) -> Array:
        """For the last sweep's centres, all are fetched at once: many blocks will ask in turn."""
        rows, span = self.rows, slice(start, start + len(labels))
        if centers is not self.centers or not np.array_equal(labels, self.labels()[span]):
            return fetch(rows.part(span).squares(rows.upload(centers), rows.upload(labels)))
        if "squares" not in self.on_host:
            means, own = self.sweeper.centers.means, self.sweeper.labels()
            self.on_host["squares"] = fetch(rows.squares(means, own, in_order=False))
        return self.on_host["squares"][span].copy()


class GpuDataset(ResidentDataset):
    projects_centers = True

    def __init__(self, rows: "GpuRows", sweeper: GpuSweeper) -> None:
        engine = GpuEngine(sweeper)
        super().__init__(rows, rows.zero_rows, 1, lambda _: engine)
        self.sweeper = sweeper
        self.weights_on_card = None if rows.weights is None else rows.X.upload(rows.weights)

    def _costs_by(self, centers: torch.Tensor, labels: torch.Tensor | None = None) -> torch.Tensor:
        squares = self.sweeper.rows.squares(centers, labels, in_order=False)
        return squares if self.weights_on_card is None else squares.mul_(self.weights_on_card)

    def scatter(self, mean: Array) -> float:
        return float(fetch(self._costs_by(self.sweeper.rows.upload(mean)).sum()))

    def costly(self, count: int, seed: int, mean: Array) -> Candidates:
        labels = self.sweeper.labels()[0]
        costs = self._costs_by(self.sweeper.centers.means, labels)
        random = torch.Generator(costs.device).manual_seed(seed)
        priorities = costs / (1 - torch.empty_like(costs).uniform_(generator=random))
        priorities, ids = priorities.topk(min(count, len(costs)), sorted=False)
        found = [Glance(each) for each in (ids, labels[ids], costs[ids], priorities)]
        inertia = float(fetch(costs.sum()))
        return Candidates._make([*(each.wait() for each in found), inertia])

    def _summary_about(self, mean: Array) -> Summary:
        """The labels stay on the card."""
        labels, means = self.sweeper.labels(), self.sweeper.centers.means
        inertia, scatter = (
            self._costs_by(means, labels),
            self._costs_by(self.sweeper.rows.upload(mean)),
        )
        totals = Glance(torch.stack([inertia.sum(), scatter.sum()]))
        sizes = fetch(self.sweeper.sizes(labels)[0])
        return Summary(labels[0], sizes, *totals.wait().tolist())


def grid_on_card(known: Magnitudes, n: int, weights: Array | None) -> Grid:
    if (grid := grid_for(range_of(known, n, weights, 1), weights)) is None:
        raise limits.too_wide_a_range("on a GPU")
    return grid


class GpuCosts:
    """For k-means++: each row's squared distance to the nearest centre chosen so far."""

    block = 1024

    def __init__(self, rows: DeviceMatrix, weights: Array | None) -> None:
        self.rows, self.least = rows, rows.empty(len(rows)).fill_(torch.inf)
        self.weights = 1.0 if weights is None else rows.upload(weights)
        self.costs: Any = GpuColumn(self.least)

    def gains(self, candidates: Array) -> Array:
        self.trials: list[torch.Tensor] = []  # Frees the last ones first.
        self.trials += [
            self.rows.squares_from(each[None]).minimum(self.least) for each in candidates
        ]
        return -torch.stack([(each * self.weights).sum() for each in self.trials]).cpu().numpy()

    def commit(self, index: int) -> Array:
        costs = self.least.copy_(self.trials[index]) * self.weights
        padded = torch.nn.functional.pad(costs, (0, -len(costs) % self.block))
        return padded.view(-1, self.block).sum(dim=1).cpu().numpy()


class GpuColumn:
    """A tensor whose slices come to the host."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self.tensor = tensor

    def __getitem__(self, span: slice) -> Array:
        return self.tensor[span].cpu().numpy()


@dataclass(eq=False)
class GpuRows(ResidentRows):
    X: DeviceMatrix
    weights: Array | None
    resources: Resources
    is_cosine: bool
    known: Magnitudes
    zero_rows: ZeroRows = NO_ZERO_ROWS

    def __post_init__(self) -> None:
        (self.n, self.d), self.size = self.X.shape, self.X.size

    def dataset(self, k: int, sweeps: int, sizes: SizeLimits | None = None) -> GpuDataset:
        grid = grid_on_card(self.known, self.n, self.weights)
        return GpuDataset(self, GpuSweeper(self.X, grid, k, sweeps, self.is_cosine))

    def at_hand(self) -> ResidentRows:
        return self.fetched(np.arange(self.n)) if self.n < FEWEST_ROWS_TO_FILL_A_CARD else self

    def annealer(self, start: Array, random: np.random.Generator) -> PackingAnnealer:
        return GpuAnnealer(self.X, self.weights, self.is_cosine, start, random)

    def subset(self, ids: Array) -> Self:
        weights = None if self.weights is None else self.weights[ids]
        return replace(self, X=self.X.part(ids), weights=weights, zero_rows=NO_ZERO_ROWS)

    def fetched(self, ids: Array) -> LocalRows:
        weights = None if self.weights is None else self.weights[ids]
        return LocalRows(self.take(ids), weights, self.resources, self.is_cosine, self.known)

    def table(self, ids: Array) -> GpuTable:
        return GpuTable(self.X.part(ids), None if self.weights is None else self.weights[ids])

    def table_of(self, points: Any) -> GpuTable:
        points = self.X.upload(points) if isinstance(points, np.ndarray) else points
        return GpuTable(DeviceMatrix(points), None)

    def absorb(self, ids: Array, means: Array, mass: Array, weighted: bool = True) -> Batch:
        return self.fetched(ids).absorb(np.arange(len(ids)), means, mass, weighted)

    def cost_tracker(self, trials: int) -> GpuCosts:
        return GpuCosts(self.X, self.weights)
