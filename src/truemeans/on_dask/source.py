"""Rows on a cluster, as a fit sees them. A search gets a sample, and runs here."""

import hashlib
from typing import Any

import numpy as np

from truemeans import directions, inputs, limits
from truemeans.cpu.limbs import Whole
from truemeans.cpu.magnitudes import Magnitudes, joined
from truemeans.datasets.drawing import spread_out
from truemeans.on_dask.calling import Crew, release, results
from truemeans.on_dask.dataset import DaskDataset
from truemeans.on_dask.part import Job, Part
from truemeans.protocols import Array, Dataset, Sizes
from truemeans.resources import Resources, settled
from truemeans.source import BaseSource, LocalSource

UNIT_WEIGHTS = Magnitudes(1.0, 1.0)


def source_on_workers(rows: Any, metric: str, resources: Resources) -> "DaskSource":
    """Made once for all the starts of a fit, since it takes the chunks over from `rows`."""
    rows.source = rows.source or DaskSource(rows, metric, resources)
    return rows.source  # type: ignore[no-any-return]


class DaskSource(BaseSource):
    is_remote = True

    def __init__(self, rows: Any, metric: str, resources: Resources) -> None:
        self.rows, self.resources, self.is_spherical = rows, resources, metric == "cosine"
        (self.n, self.d), self.stored_cells = rows.shape, rows.size
        starts = np.cumsum([0, *rows.lengths]).tolist()
        filled = [i for i, length in enumerate(rows.lengths) if length]
        weights = rows.weight_chunks()
        loaded = list(rows.held)
        arguments = [(weights[i], starts[i], metric) for i in filled]
        self.parts = rows.hold(
            rows.submit_beside(Part, [rows.chunks[i] for i in filled], arguments)
        )
        self.crew = rows.crew = Crew(rows.client, self.parts)
        cells, weighted, counts = zip(*self.crew.each(Part.survey), strict=True)
        release(loaded)  # The parts hold the rows now, and Dask would count them twice.
        self.lengths, self.weighted_counts = [rows.lengths[i] for i in filled], counts
        self.whole = Whole(joined(cells), self.n, None)
        limits.check_scale(self.whole.cells.largest)
        if any(weighted):
            found = joined([each or UNIT_WEIGHTS for each in weighted])
            if self.is_spherical:
                directions.check_some_weight(np.array(counts))
            inputs.check_largest_weight(found.largest)
            self.whole = self.whole._replace(weights=found)

    def checked(self) -> "DaskSource":
        return self

    def dataset(self, k: int, sweeps: int, sizes: Sizes | None = None) -> Dataset:
        resources = Resources(
            self.resources.threads or self.rows.worker_threads, self.resources.memory
        )
        return self._for_the_metric(
            DaskDataset(self.crew, Job(self.whole, sweeps, resources), self.d)
        )

    def sample(self, count: int, random: np.random.Generator) -> LocalSource:
        places = spread_out(sum(self.weighted_counts), count, random)
        return self._picked(places, self.weighted_counts, among_weighted=True)

    def fetched(self, ids: Array) -> LocalSource:
        return self._picked(ids, self.lengths, among_weighted=False)

    def _picked(self, places: Array, counts: Any, among_weighted: bool) -> LocalSource:
        """`places` ascend."""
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
        futures = self.rows.submit_beside(Part.pick, parts, arguments)
        rows, weights = zip(*results(self.rows.client, futures), strict=True)
        X = inputs.stacked(rows)
        return LocalSource(
            X,
            None if self.whole.weights is None else np.concatenate(weights),
            settled(self.resources, X),
            self.is_spherical,
            self.whole.cells,
        )

    def digest(self) -> str:
        return hashlib.sha256("".join(self.crew.each(Part.digest)).encode()).hexdigest()
