"""Every pass over the rows runs on the card. What concerns only the centres stays on the host."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from truemeans import directions, limits, machine
from truemeans.cpu.limbs import grid_for
from truemeans.datasets.local import LocalDataset
from truemeans.gpu.engine import GpuEngine
from truemeans.gpu.rows import GpuRows
from truemeans.on_gpu.tensors import unit_rows
from truemeans.protocols import Array, Batch, Dataset, Matrix, Sizes, Summary
from truemeans.resources import LEAST_DEFAULT_MEMORY, Resources
from truemeans.source import LocalSource


class GpuDataset(LocalDataset):
    def __init__(self, rows: GpuRows, weights: Array | None, engine: GpuEngine) -> None:
        super().__init__(rows, weights, 1, lambda _: engine)
        self.on_card = engine

    def _total(self, squares: torch.Tensor) -> float:
        return float(
            (squares if self.weights is None else squares * self.X.upload(self.weights)).sum()
        )

    def scatter(self, mean: Array) -> float:
        return self._total(self.X.squares_from(mean))

    def summary_about(self, mean: Array) -> Summary:
        """The labels stay on the card."""
        labels: Any = self.on_card.found
        sizes = torch.bincount(labels, minlength=len(self.centers)).cpu().numpy()
        return Summary(labels, sizes, self._total(self.on_card.squares()), self.scatter(mean))


class GpuCosts:
    """For k-means++: each row's squared distance to the nearest centre chosen so far."""

    block = 1024

    def __init__(self, rows: GpuRows, weights: Array | None) -> None:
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


class GpuSource(LocalSource):
    def dataset(self, k: int, sweeps: int, sizes: Sizes | None = None) -> Dataset:
        return self._for_the_metric(self._dataset(k))

    def _dataset(self, k: int) -> GpuDataset:
        assert self.known is not None
        engine = GpuEngine(self.X, grid_for(self.known, self.n, self.weights, 1), k)
        return GpuDataset(self.X, self.weights, engine)

    def subset(self, ids: Array) -> "GpuSource":
        return replace(
            self, X=self.X.part(ids), weights=None if self.weights is None else self.weights[ids]
        )

    def fetched(self, ids: Array) -> LocalSource:
        weights = None if self.weights is None else self.weights[ids]
        return LocalSource(self.take(ids), weights, self.resources, self.is_spherical, self.known)

    def absorb(self, ids: Array, means: Array, mass: Array, weighted: bool = True) -> Batch:
        batch = self.subset(ids)
        dataset = replace(batch, weights=batch.weights if weighted else None)._dataset(len(means))
        totals = dataset.sweep(self.admissible(means).copy())
        arrived = totals.weights()
        mass += arrived
        means += (totals.means(means)[0] - means) * (arrived / np.where(mass > 0, mass, 1))[:, None]
        return Batch(dataset.labels(), arrived, dataset.cluster_costs())

    def cost_tracker(self, trials: int) -> GpuCosts:
        return GpuCosts(self.X, self.weights)


def source_on_card(
    rows: Matrix, weights: Array | None, metric: str, resources: Resources
) -> tuple[GpuSource, Array]:
    """The source, and the rows that take no part under this metric."""
    zeros = np.empty(0, np.intp)
    if metric == "cosine":
        rows, zeros = unit_rows(rows)
        weights = directions.without_rows(weights, zeros, len(rows))
        directions.check_some_weight(weights)
    known = rows.magnitudes()
    limits.check_scale(known.largest)
    resources = Resources(resources.threads or machine.usable_threads(), LEAST_DEFAULT_MEMORY)
    return GpuSource(rows, weights, resources, metric == "cosine", known), zeros
