"""Labels for rows, from centres that are already known."""

import functools
import os
from typing import Any, Literal, overload

import numpy as np

from truemeans import directions, inputs, limits, options, paging, storage
from truemeans.distances import nearest
from truemeans.formats import arrays
from truemeans.formats.dask_chunks import is_dask
from truemeans.formats.outputs import check_apart, write_labels
from truemeans.protocols import Array
from truemeans.resources import Resources


@overload
def assign(
    X: Any,
    centers: Any,
    *,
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
        centers: (k, d).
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
    options.metric(metric)
    resources = options.resources(threads, memory)
    if type(X) is np.ndarray and labels_file is None and memory is None and device is None:
        labels, distances = _assign(X, centers, metric, resources, return_distances)
    elif options.gpu_wanted(X, device):
        options.refuse_on_gpu(memory=memory, labels_file=labels_file)
        labels, distances = _assign_on_gpu(X, centers, metric, device, return_distances)
    elif is_dask(X):
        refuse_file_for_dask(X, labels_file)
        return _assign_lazily(X, centers, metric, resources, return_distances)  # type: ignore[no-any-return]
    else:
        check_apart(labels_file, "labels_file", X)
        in_blocks = arrays.is_stored(X) or (
            memory is not None and isinstance(X, np.ndarray) and X.ndim
        )
        with paging.kept_within(resources.memory if in_blocks else None):
            labels, distances = (_assign_blocks if in_blocks else _assign)(
                X, centers, metric, resources, return_distances
            )
            labels = labels if labels_file is None else write_labels(labels_file, labels)
    return (labels, distances) if return_distances else labels


def refuse_file_for_dask(X: Any, labels_file: Any) -> None:
    if labels_file is not None and is_dask(X):
        raise ValueError("labels_file does not take Dask input: store the labels with Dask")


def _assign(
    X: Any, centers: Any, metric: str, resources: Resources, measure: bool
) -> tuple[Array, Array]:
    rows = inputs.as_rows(X)
    known = inputs.as_stored_centers(centers, "centers", rows.shape[1])
    labels, squares = nearest(rows, known, metric, resources, measure)
    return labels, np.sqrt(squares, out=squares) if measure else squares[:0]


def _assign_blocks(
    X: Any, centers: Any, metric: str, resources: Resources, measure: bool
) -> tuple[Array, Array]:
    labels, distances = (storage.spool_within(resources.memory) for _ in range(2))
    labels.append(np.empty(0, np.int32))
    distances.append(np.empty(0))
    whole = arrays.whole_file(X)
    for rows in inputs.row_blocks(X if whole is None else whole, "X", resources.memory):
        with limits.rows_counted_from(labels.count):
            found = _assign(rows, centers, metric, resources, measure)
        labels.append(found[0])
        distances.append(found[1])
    return labels.array(), distances.array()


def _assign_on_gpu(X: Any, centers: Any, metric: str, device: Any, measure: bool) -> list[Any]:
    from truemeans.on_gpu import tensors

    with tensors.on_card(X, device and str(device)) as rows:
        known = inputs.as_centers(centers, "centers", rows.shape[1])
        if metric == "cosine":
            known = directions.given_centers(known, "centers", Resources())
        return [tensors.like(X, each) for each in tensors.nearest(rows, known, metric, measure)]


def _assign_lazily(X: Any, centers: Any, metric: str, resources: Resources, measure: bool) -> Any:
    from truemeans.on_dask.lazy import for_each_chunk

    known = inputs.as_centers(centers, "centers", X.shape[1] if X.ndim == 2 else 1).copy()
    label: Any = functools.partial(
        assign,
        centers=known,
        metric=metric,
        threads=resources.threads or 1,
        memory=resources.memory,
    )
    if not measure:
        return for_each_chunk(X, label, np.int32)
    both = for_each_chunk(
        X, lambda chunk: np.column_stack(label(chunk, return_distances=True)), float, 2
    )
    return both[:, 0].astype(np.int32), both[:, 1]
