"""Rows on a cluster, as a fit sees them. A search gets a sample, and runs here."""

import hashlib
from typing import Any

import numpy as np

from truemeans.backends import cosine
from truemeans.backends.base import Rows
from truemeans.backends.dask.chunks import HeldChunks
from truemeans.backends.dask.dataset import DaskDataset
from truemeans.backends.dask.part import Job, Part
from truemeans.backends.dask.workers import WorkerGroup, release
from truemeans.backends.dataset import Dataset
from truemeans.backends.local.rows import LocalRows
from truemeans.backends.sampling import spread_out
from truemeans.core import limits
from truemeans.core.resources import Resources
from truemeans.core.types import Array, SizeLimits, stacked
from truemeans.cpu.magnitudes import Magnitudes, joined
from truemeans.cpu.sums.limbs import DataRange, grid_for
from truemeans.io import inputs

CELLS_FETCHED_AT_ONCE = 2**22  # A message is held several times over on its way.
UNIT_WEIGHTS = Magnitudes(1.0, 1.0)


class DaskRows(Rows):
    def __init__(self, chunks: HeldChunks, metric: str, resources: Resources) -> None:
        """This takes the chunks over, so it can be made only once."""
        self.chunks, self.resources, self.is_cosine = chunks, resources, metric == "cosine"
        self.n, self.d, self.size = chunks.n, chunks.d, chunks.n * chunks.d
        starts = np.cumsum([0, *chunks.lengths]).tolist()
        filled = [i for i, length in enumerate(chunks.lengths) if length]
        self.lengths, self.first_rows = (
            [each[i] for i in filled] for each in (chunks.lengths, starts)
        )
        weights, loaded = chunks.weight_chunks(), list(chunks.held)
        given = ([each[i] for i in filled] for each in (chunks.chunks, weights, starts))
        parts = chunks.hold(chunks.client.map(Part, *given, metric=metric, pure=False))
        release(loaded)  # Dask frees each chunk once its part holds the rows.
        self.workers = chunks.group = WorkerGroup(chunks.client, parts, self.lengths, resources)
        cells, weighted, counts, sizes = zip(*self.workers.each(Part.survey), strict=True)
        self.weighted_counts, self.stored_cells = counts, max(1, sum(sizes))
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
        return DaskDataset(self, self.workers, Job(self.data_range, sweeps), grid)

    def sample(self, count: int, random: np.random.Generator) -> LocalRows:
        places = spread_out(sum(self.weighted_counts), count, random)
        return self._picked(places, self.weighted_counts, among_weighted=True)

    def fetched(self, ids: Array) -> LocalRows:
        return self._picked(ids, self.lengths, among_weighted=False)

    def _picked(self, places: Array, counts: Any, among_weighted: bool) -> LocalRows:
        """Bring here the rows at ascending `places`, where the parts have `counts` rows each."""
        starts = np.cumsum([0, *counts])
        step, found = max(1, CELLS_FETCHED_AT_ONCE * self.n // self.stored_cells), []
        for some in np.split(places, range(step, len(places), step)):
            shares = np.split(some, np.searchsorted(some, starts[1:-1]))
            only = {number for number, share in enumerate(shares) if len(share)}
            wanted = {self.first_rows[each]: shares[each] - starts[each] for each in only}
            found += self.workers.each(Part.pick, wanted, among_weighted, only=only)
        rows, weights = zip(*found, strict=True)
        X = stacked(rows)
        return LocalRows(
            X,
            None if self.data_range.weights is None else np.concatenate(weights),
            self.resources.settled(X),
            self.is_cosine,
            self.data_range.cells,
        )

    def digest(self) -> str:
        return hashlib.sha256("".join(self.workers.each(Part.digest)).encode()).hexdigest()
