"""Labels for rows, from centres that are already known."""

import os
from collections.abc import Sequence
from typing import Any, Literal, overload

import numpy as np

from truemeans.backends.base import LABELS_ONLY, Query
from truemeans.core.types import Array
from truemeans.fit import options
from truemeans.io import inputs
from truemeans.io.formats.outputs import check_apart, write_labels


@overload
def assign(
    X: Any,
    centers: Any,
    *,
    columns: str | Sequence[str] | None = ...,
    top: int | None = ...,
    metric: str = ...,
    return_distances: Literal[False] = ...,
    threads: int | None = ...,
    memory: int | str | None = ...,
    device: Any = ...,
    labels_file: "str | os.PathLike[str] | None" = ...,
) -> Array: ...
@overload
def assign(
    X: Any,
    centers: Any,
    *,
    columns: str | Sequence[str] | None = ...,
    top: int | None = ...,
    metric: str = ...,
    return_distances: Literal[True],
    threads: int | None = ...,
    memory: int | str | None = ...,
    device: Any = ...,
    labels_file: "str | os.PathLike[str] | None" = ...,
) -> tuple[Array, Array]: ...
def assign(
    X: Any,
    centers: Any,
    *,
    columns: str | Sequence[str] | None = None,
    top: int | None = None,
    metric: str = "euclidean",
    return_distances: bool = False,
    threads: int | None = None,
    memory: int | str | None = None,
    device: Any = None,
    labels_file: "str | os.PathLike[str] | None" = None,
) -> Array | tuple[Array, Array]:
    """The index of each row's nearest centre. A tie goes to the lowest index.

    Args:
        X: (n, d) rows, in any form that `kmeans` takes.
        centers: (k, d). If both they and X have names for their columns, those are matched.
        columns: As for `kmeans`.
        top: Give so many centres for each row, the nearest first, as (n, top) arrays.
        metric: "euclidean", or "cosine" to scale the rows and the centres to length one first.
        return_distances: Also return each row's Euclidean (not squared) distance to its centre.
        threads: By default, every core that this process may use.
        memory: For stored rows, which are labelled block by block. Answers that would take more
            than a small part of it are mapped from scratch files.
        device: As for `kmeans`.
        labels_file: A .npy file to write the labels to. Those returned are mapped from it.

    Returns:
        (n,) int32 labels, or those and (n,) float64 distances. Dask input gets Dask arrays.
    """
    if columns is not None or type(centers) is not np.ndarray:
        X, names = inputs.selected(X, columns)
        centers = inputs.in_order(centers, names, "centers")
    query = LABELS_ONLY
    if return_distances or top is not None:
        query = Query(return_distances, top if top is None else options.whole_number(top, "top", 1))
    with options.opened(X, None, metric, threads, memory, device) as backend:
        if labels_file is not None:
            check_apart(labels_file, "labels_file", X)
            backend.check_options(labels_file=labels_file)
        labels, distances = backend.assign(centers, query)
        labels = labels if labels_file is None else write_labels(labels_file, labels)
    return (labels, distances) if return_distances else labels
