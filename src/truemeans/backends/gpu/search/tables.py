"""A few rows on the card, for the search's questions about them. Only numbers reach the host."""

from typing import Any

import numpy as np
import torch

from truemeans.backends.gpu.launching import fetch
from truemeans.backends.gpu.matrix import DeviceMatrix
from truemeans.core.types import Array
from truemeans.cpu.screen.packing import SAMPLED_ROWS

MOST_PAIRS_COMPARED = 2**25


class GpuTable:
    """A `Table` whose points are tensors."""

    def __init__(self, rows: DeviceMatrix, weights: Array | None) -> None:
        self.rows, self.weights, self.n = rows, weights, len(rows)

    def take(self, ids: Array | slice) -> torch.Tensor:
        return self.rows.part(ids).doubles()

    def own_squares(self, centers: Any, labels: Array) -> Array:
        return fetch(self.rows.squares(centers, self.rows.upload(labels), in_order=False))

    def means_of(self, labels: Array, weights: Array, k: int) -> tuple[torch.Tensor, Array]:
        rows, mass, ids = self.rows, np.bincount(labels, weights, k), np.flatnonzero(weights)
        means, labels = rows.zeros(k, rows.shape[1]), labels[ids].astype(np.int64)
        if len(ids):
            parts = self.take(ids) * rows.upload(weights[ids] / mass[labels])[:, None]
            # Unlike `index_add_`, this adds in the same order on every run.
            means.index_put_((rows.upload(labels),), parts, accumulate=True)
        return means, mass

    def rivals(self, mass: Array) -> Array:
        points, weights = self.rows.doubles(), self.rows.upload(mass / mass.max())
        points, found = points - _middle_of(points), []
        step = max(1, MOST_PAIRS_COMPARED // self.n)
        for start in range(0, self.n, step):
            squares = _squares_between(points[start : start + step], points)
            squares *= weights / (weights + weights[start : start + step, None])
            squares.diagonal(start).fill_(torch.inf)
            found.append(squares.argmin(dim=1))
        return fetch(torch.cat(found))

    def least_squares(self, centers: torch.Tensor) -> Array:
        origin = _middle_of(centers)
        labels = _squares_between(self.rows.doubles() - origin, centers - origin).argmin(dim=1)
        return fetch(self.rows.squares(centers, labels, in_order=False))


def _middle_of(points: torch.Tensor) -> torch.Tensor:
    """A sample's median. PyTorch refuses its own when it has been told to be deterministic."""
    sample = points[:: len(points) // SAMPLED_ROWS + 1]
    return sample.sort(dim=0).values[len(sample) // 2]


def _squares_between(some: torch.Tensor, others: torch.Tensor) -> torch.Tensor:
    """Estimates, which are good for points about the origin."""
    squares = torch.addmm(others.square().sum(dim=1), some, others.T, alpha=-2)
    return squares.add_(some.square().sum(dim=1, keepdim=True)).clamp_(min=0)
