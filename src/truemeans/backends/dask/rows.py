"""Rows on a cluster, as a fit sees them. A search gets a sample, and runs here."""

import hashlib
from typing import Any

import numpy as np

from truemeans.backends import cosine
from truemeans.backends.base import Rows
from truemeans.backends.dask.chunks import HeldChunks
from truemeans.backends.dask.dataset import DaskDataset
from truemeans.backends.dask.part import Job, Part
from truemeans.backends.dask.workers import WorkerGroup, release, results
from truemeans.backends.dataset import Dataset
from truemeans.backends.local.rows import LocalRows
from truemeans.backends.sampling import spread_out
from truemeans.core import limits
from truemeans.core.resources import Resources
from truemeans.core.types import Array, SizeLimits
from truemeans.cpu.magnitudes import Magnitudes, joined
from truemeans.cpu.sums.limbs import DataRange, grid_for
from truemeans.io import inputs

UNIT_WEIGHTS = Magnitudes(1.0, 1.0)


class DaskRows(Rows):
    def __init__(self, chunks: HeldChunks, metric: str, resources: Resources) -> None:
        """This takes the chunks over, so it can be made only once."""
        self.chunks, self.resources, self.is_cosine = chunks, resources, metric == "cosine"
        self.n, self.d, self.size = chunks.n, chunks.d, chunks.n * chunks.d
        starts = np.cumsum([0, *chunks.lengths]).tolist()
        filled = [i for i, length in enumerate(chunks.lengths) if length]
        weights = chunks.weight_chunks()
        loaded = list(chunks.held)
        arguments = [(weights[i], starts[i], metric) for i in filled]
        self.parts = chunks.hold(
            chunks.submit_beside(Part, [chunks.chunks[i] for i in filled], arguments)
        )
        self.workers = chunks.group = WorkerGroup(chunks.client, self.parts)
        cells, weighted, counts = zip(*self.workers.each(Part.survey), strict=True)
        release(loaded)  # The parts hold the rows now, and Dask would count them twice.
        self.lengths, self.weighted_counts = [chunks.lengths[i] for i in filled], counts
        self.data_range = DataRange(joined(cells), self.n, None)
        limits.check_scale(self.data_range.cells.largest)
        if any(weighted):
            found = joined([each or UNIT_WEIGHTS for each in weighted])
            if self.is_cosine:
                cosine.check_some_weight(np.array(counts))
            inputs.check_largest_weight(found.largest)
            self.data_range = self.data_range._replace(weights=found)

    def dataset(self, k: int, sweeps: int, sizes: SizeLimits | None = None) -> Dataset:
        if (grid := grid_for(self.data_range, None)) is None:
            raise limits.too_wide_a_range("on a Dask cluster")
        threads = self.resources.threads or self.chunks.worker_threads
        job = Job(self.data_range, sweeps, self.resources._replace(threads=threads))
        return DaskDataset(self, self.workers, job, grid)

    def sample(self, count: int, random: np.random.Generator) -> LocalRows:
        places = spread_out(sum(self.weighted_counts), count, random)
        return self._picked(places, self.weighted_counts, among_weighted=True)

    def fetched(self, ids: Array) -> LocalRows:
        return self._picked(ids, self.lengths, among_weighted=False)

    def _picked(self, places: Array, counts: Any, among_weighted: bool) -> LocalRows:
        """Bring here the rows at ascending `places`, where the parts have `counts` rows each."""
        starts = np.cumsum([0, *counts])
        shares = np.split(places, np.searchsorted(places, starts[1:-1]))
        wanted = [
            (part, share - start)
            for part, share, start in zip(self.parts, shares, starts, strict=False)
            if len(share)
        ]
        parts, arguments = (
            [part for part, _ in wanted],
            [(own, among_weighted) for _, own in wanted],
        )
        futures = self.chunks.submit_beside(Part.pick, parts, arguments)
        rows, weights = zip(*results(self.chunks.client, futures), strict=True)
        X = inputs.stacked(rows)
        return LocalRows(
            X,
            None if self.data_range.weights is None else np.concatenate(weights),
            self.resources.settled(X),
            self.is_cosine,
            self.data_range.cells,
        )

    def digest(self) -> str:
        return hashlib.sha256("".join(self.workers.each(Part.digest)).encode()).hexdigest()
