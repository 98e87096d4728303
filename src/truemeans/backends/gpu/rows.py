"""Every pass over the rows runs on the card. What concerns only the centres stays on the host."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch

from truemeans.backends.base import ResidentRows
from truemeans.backends.cosine import NO_ZERO_ROWS, ZeroRows
from truemeans.backends.dataset import Summary
from truemeans.backends.gpu.engine import GpuEngine
from truemeans.backends.gpu.matrix import DeviceMatrix
from truemeans.backends.local.rows import LocalRows
from truemeans.backends.resident import ResidentDataset
from truemeans.backends.sampling import Candidates
from truemeans.core import limits
from truemeans.core.resources import Resources
from truemeans.core.types import Array, SizeLimits
from truemeans.cpu.engine import Batch
from truemeans.cpu.magnitudes import Magnitudes
from truemeans.cpu.sums.limbs import grid_for, range_of


class GpuDataset(ResidentDataset):
    def __init__(self, rows: "GpuRows", engine: GpuEngine) -> None:
        super().__init__(rows, rows.zero_rows, 1, lambda _: engine)
        self.on_card = engine

    def _total(self, squares: torch.Tensor) -> float:
        weights = 1.0 if self.weights is None else self.on_card.rows.upload(self.weights)
        return float((squares * weights).sum())

    def scatter(self, mean: Array) -> float:
        return self._total(self.on_card.rows.squares_from(mean))

    def costly(self, count: int, seed: int, mean: Array) -> Candidates:
        self.scatter_about = mean  # Skips a slow pass: the card measures the scatter in `summary`.
        return super().costly(count, seed, mean)

    def _summary_about(self, mean: Array) -> Summary:
        """The labels stay on the card."""
        labels = self.on_card.found
        sizes = torch.bincount(labels, minlength=len(self.swept_centers)).cpu().numpy()
        return Summary(labels, sizes, self._total(self.on_card.squares()), self.scatter(mean))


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
        if (grid := grid_for(range_of(self.known, self.n, self.weights, 1), self.weights)) is None:
            raise limits.too_wide_a_range("on a GPU")
        return GpuDataset(self, GpuEngine(self.X, grid, k))

    def subset(self, ids: Array) -> Self:
        weights = None if self.weights is None else self.weights[ids]
        return replace(self, X=self.X.part(ids), weights=weights, zero_rows=NO_ZERO_ROWS)

    def fetched(self, ids: Array) -> LocalRows:
        weights = None if self.weights is None else self.weights[ids]
        return LocalRows(self.take(ids), weights, self.resources, self.is_cosine, self.known)

    def absorb(self, ids: Array, means: Array, mass: Array, weighted: bool = True) -> Batch:
        batch = self.subset(ids)
        dataset = replace(batch, weights=batch.weights if weighted else None).dataset(len(means), 1)
        dataset.sweep(self.projected(means).copy())
        mass += (arrived := dataset.mass())
        means += (dataset.means() - means) * (arrived / np.where(mass > 0, mass, 1))[:, None]
        return Batch(dataset.labels(), arrived, dataset.cluster_costs())

    def cost_tracker(self, trials: int) -> GpuCosts:
        return GpuCosts(self.X, self.weights)
