"""The chunks of a Dask collection, and their reading in this process."""

import sys
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from truemeans.core import scratch


def is_dask(X: Any) -> bool:
    return hasattr(type(X), "__dask_graph__") and hasattr(X, "to_delayed")


def is_dask_array(X: Any) -> bool:
    return is_dask(X) and hasattr(type(X), "chunks")  # A frame may have a column of that name.


def client_for(X: Any) -> Any:
    """The client that would compute X, if it is a Dask collection and there is one."""
    if "distributed" not in sys.modules or not is_dask(X):
        return None
    import dask.base
    import distributed

    client = getattr(dask.base.get_scheduler(collections=[X]), "__self__", None)
    return client if isinstance(client, distributed.Client) else None


def computed_chunks(X: Any, size: int) -> Iterator[Any]:
    """All in one computation, lest what the chunks share, such as a mean, be redone for each."""
    import dask

    if client_for(X) is not None:
        yield from (chunk.compute() for chunk in row_chunks(X.persist()))
        return
    parked, lock = scratch.Spool(size), threading.Lock()
    parked.append(np.empty(0, np.uint8))

    def park(chunk: Any) -> Any:
        rows = np.asarray(chunk) if _is_plain(chunk) else None
        if rows is None or not rows.size:
            return chunk
        with lock:
            parked.append(np.zeros(-parked.count % 16, np.uint8))
            place = _Parked(rows.shape, rows.dtype, parked.count)
            parked.append(np.ascontiguousarray(rows).reshape(-1).view(np.uint8))
        return place

    places = dask.compute(*map(dask.delayed(park), row_chunks(X)), scheduler="threads")
    cells = parked.array()
    for place in places:
        yield np.ndarray(*place[:2], cells, place.offset) if isinstance(place, _Parked) else place


class _Parked(NamedTuple):
    shape: tuple[int, ...]
    dtype: Any
    offset: int


def _is_plain(chunk: Any) -> bool:
    """Whether it is nothing but real numbers, in an array or a frame."""
    if hasattr(chunk, "columns"):
        return {dtype.kind for dtype in chunk.dtypes} <= set("iuf") and all(
            isinstance(dtype, np.dtype) for dtype in chunk.dtypes
        )
    return type(chunk) is np.ndarray and chunk.dtype.kind in "biuf"


def whole_rows(X: Any) -> Any:
    """A Dask array or frame whose chunks have all the columns."""
    if X.ndim > 2 or X.ndim == 0:
        raise ValueError(f"X must have one row per point, but its shape is {X.shape}")
    return X.rechunk({1: -1}) if hasattr(X, "rechunk") and X.ndim == 2 and X.numblocks[1] > 1 else X


def row_chunks(X: Any) -> list[Any]:
    chunks = whole_rows(X).to_delayed()
    return list(chunks.ravel() if isinstance(chunks, np.ndarray) else chunks)
