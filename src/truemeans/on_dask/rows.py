"""A Dask collection whose chunks are held on the workers for the length of a fit."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from truemeans import inputs
from truemeans.formats.arrays import is_dask, row_chunks


def client_for(X: Any) -> Any:
    """The client that would compute X, if it is a Dask collection and there is one."""
    if "distributed" not in sys.modules or not is_dask(X):
        return None
    import dask.base
    import distributed

    client = getattr(dask.base.get_scheduler(collections=[X]), "__self__", None)
    return client if isinstance(client, distributed.Client) else None


def _shape_of(chunk: Any) -> tuple[int, int]:
    return chunk.shape[0], chunk.shape[1] if chunk.ndim == 2 else 1


class DaskRows:
    def __init__(self, X: Any, weights: Any, client: Any) -> None:
        self.collection, self.weights, self.client = X, weights, client
        self.held: list[Any] = []

    def load(self) -> None:
        self.chunks = self.hold(self.client.compute(row_chunks(self.collection)))
        self.lengths, widths = zip(*self.gather(_shape_of, self.chunks), strict=True)
        self.shape = (sum(self.lengths), widths[0])
        self.size = self.shape[0] * self.shape[1]

    def hold(self, futures: list[Any]) -> list[Any]:
        self.held += futures
        return futures

    def submit(
        self, function: Callable[..., Any], futures: list[Any], *arguments: Any
    ) -> list[Any]:
        """`function(future, *arguments)` for each future."""
        return [self.client.submit(function, each, *arguments, pure=False) for each in futures]

    def gather(
        self, function: Callable[..., Any], futures: list[Any], *arguments: Any
    ) -> list[Any]:
        return self.results(self.submit(function, futures, *arguments))

    def results(self, futures: list[Any]) -> list[Any]:
        try:
            return list(self.client.gather(futures))
        finally:
            release(futures)

    def weight_chunks(self) -> list[Any]:
        """One for each chunk of rows."""
        if self.weights is None:
            return [None] * len(self.lengths)
        if not is_dask(self.weights):
            weights = inputs.checked_weights(self.weights, self.shape[0])
            return np.split(weights, np.cumsum(self.lengths)[:-1])
        weights = self.weights
        weights = (
            weights.to_dask_array(lengths=True) if hasattr(weights, "to_dask_array") else weights
        )
        weights = weights.copy().compute_chunk_sizes() if np.isnan(weights.size) else weights
        if weights.shape != self.shape[:1]:
            raise ValueError(
                f"weights must be one number for each of the {self.shape[0]} rows,"
                f" not {weights.shape}"
            )
        return self.hold(self.client.compute(row_chunks(weights.rechunk((self.lengths,)))))


def release(futures: list[Any]) -> None:
    for future in futures:
        future.release()


@contextlib.contextmanager
def on_workers(X: Any, weights: Any, client: Any) -> Iterator[DaskRows]:
    """Whatever happens, the workers are then left with only what the caller had put there."""
    rows = DaskRows(X, weights, client)
    try:
        rows.load()
        yield rows
    finally:
        release(rows.held)
