"""Answers for each row of a Dask collection, as Dask arrays that are worked out when asked for."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from truemeans.core.types import Array
from truemeans.io.formats.dask_chunks import is_dask_array, row_chunks


def known_lengths(X: Any) -> tuple[Any, ...]:
    """Of the chunks, with NaN for those that Dask does not know."""
    return tuple(X.chunks[0]) if is_dask_array(X) else (math.nan,) * len(row_chunks(X))


def for_each_chunk(
    X: Any,
    function: Callable[[Any], Array],
    dtype: Any,
    width: int | None = None,
    lengths: Any = None,
) -> Any:
    """`function(chunk)` gives an entry, or `width` of them, for each of the chunk's rows."""
    import dask
    import dask.array

    shared = dask.delayed([function], traverse=False)  # So that its centres are sent only once.
    row_shape = () if width is None else (width,)
    pieces = [
        dask.array.from_delayed(
            dask.delayed(call_on_chunk)(shared, chunk), (length, *row_shape), dtype
        )
        for chunk, length in zip(row_chunks(X), lengths or known_lengths(X), strict=True)
    ]
    return dask.array.concatenate(pieces)


def call_on_chunk(function: list[Callable[[Any], Array]], chunk: Any) -> Array:
    """Pickled labels name this function, and `backend.assign_chunk`."""
    try:
        return function[0](chunk)
    except ValueError as error:
        raise ValueError(f"in one chunk, counting from its first row: {error}") from None


def chunked_like(X: Any, labels: Array) -> Any:
    import dask.array

    lengths = known_lengths(X)
    return dask.array.from_array(
        labels, "auto" if np.isnan(lengths).any() else (lengths,), name=False
    )
