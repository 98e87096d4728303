"""A Dask collection whose chunks are held on the workers for the length of a fit."""

import contextlib
from collections.abc import Iterator
from typing import Any

import distributed
import numpy as np

from truemeans.backends.dask import lazy, workers
from truemeans.io import inputs
from truemeans.io.formats.dask_chunks import is_dask, is_dask_array, row_chunks, whole_rows


def _shape_of(chunk: Any) -> tuple[int, int]:
    if inputs.needs_unpacking(chunk):
        return len(chunk), inputs.as_rows(chunk[:1]).shape[1]
    return chunk.shape[0], chunk.shape[1] if chunk.ndim == 2 else 1


def _as_column(chunk: Any) -> Any:
    return inputs.as_rows(chunk, "weights")[:].astype(np.float64).squeeze(axis=1)


class HeldChunks:
    def __init__(self, X: Any, weights: Any, client: Any) -> None:
        self.collection, self.weights, self.client = X, weights, client
        self.held: list[Any] = []
        self.group: workers.WorkerGroup | None = None

    def load(self) -> None:
        self.chunks = self._persisted(whole_rows(self.collection))
        shapes = [
            (length, *self.collection.shape[1:], 1)
            for length in lazy.known_lengths(self.collection)
        ]
        if np.isnan([shape[0] for shape in shapes]).any():
            shapes = workers.results(
                self.client, self.client.map(_shape_of, self.chunks, pure=False)
            )
        self.lengths = tuple(int(shape[0]) for shape in shapes)
        self.n, self.d = sum(self.lengths), max(shape[1] for shape in shapes)

    def shape(self) -> tuple[int, int]:
        return self.n, self.d

    def _persisted(self, collection: Any) -> list[Any]:
        """Futures of our own for its chunks, in order."""
        if not is_dask_array(collection):
            # Persisting a frame may fuse its partitions, and the labels must line up with them.
            return self.hold(self.client.compute(row_chunks(collection)))
        futures = distributed.futures_of(self.client.persist(collection))
        return self.hold(sorted(futures, key=lambda future: future.key[1]))

    def close(self) -> None:
        if self.group is not None:
            self.group.close()
        workers.release(self.held)

    def hold(self, futures: list[Any]) -> list[Any]:
        self.held += futures
        return futures

    def weight_chunks(self) -> list[Any]:
        """One for each chunk of rows."""
        if self.weights is None:
            return [None] * len(self.lengths)
        if not is_dask(self.weights):
            weights = inputs.checked_weights(self.weights, self.n)
            return np.split(weights, np.cumsum(self.lengths)[:-1])
        weights = self.weights
        if not is_dask_array(weights):
            weights = lazy.for_each_chunk(weights, _as_column, np.float64)
        weights = weights[:, 0] if weights.shape[1:] == (1,) else weights
        weights = weights.copy().compute_chunk_sizes() if np.isnan(weights.size) else weights
        if weights.shape != (self.n,):
            raise ValueError(
                f"weights must be one number for each of the {self.n} rows, not {weights.shape}"
            )
        return self._persisted(weights.rechunk((self.lengths,)))


@contextlib.contextmanager
def on_workers(X: Any, weights: Any, client: Any) -> Iterator[HeldChunks]:
    """Whatever happens, the workers are then left with only what the caller had put there."""
    rows = HeldChunks(X, weights, client)
    try:
        rows.load()
        yield rows
    finally:
        rows.close()
