"""Labels for rows, from centres that are already known."""

import functools
import os
from typing import Any, Literal, overload

import numpy as np

from truemeans import directions, inputs, limits, options, passes, plan, storage
from truemeans.formats import arrays
from truemeans.protocols import Array, Matrix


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
    elif arrays.is_dask(X):
        refuse_file_for_dask(X, labels_file)
        return _assign_lazily(X, centers, metric, resources, return_distances)  # type: ignore[no-any-return]
    else:
        arrays.check_apart(labels_file, "labels_file", X)
        in_blocks = arrays.is_stored(X) or (
            memory is not None and isinstance(X, np.ndarray) and X.ndim
        )
        with storage.kept_within(resources.memory if in_blocks else None):
            labels, distances = (_assign_blocks if in_blocks else _assign)(
                X, centers, metric, resources, return_distances
            )
            labels = labels if labels_file is None else arrays.write_labels(labels_file, labels)
    return (labels, distances) if return_distances else labels


def refuse_file_for_dask(X: Any, labels_file: Any) -> None:
    if labels_file is not None and arrays.is_dask(X):
        raise ValueError("labels_file does not take Dask input: store the labels with Dask")


def _assign(
    X: Any, centers: Any, metric: str, resources: plan.Resources, measure: bool
) -> tuple[Array, Array]:
    rows = inputs.as_rows(X)
    known = inputs.as_stored_centers(centers, "centers", rows.shape[1])
    labels, squares = nearest(rows, known, metric, resources, measure)
    return labels, np.sqrt(squares, out=squares) if measure else squares[:0]


def _assign_blocks(
    X: Any, centers: Any, metric: str, resources: plan.Resources, measure: bool
) -> tuple[Array, Array]:
    labels, distances = (inputs.spool_within(resources.memory) for _ in range(2))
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
            known = directions.given_centers(known, "centers", plan.Resources())
        return [tensors.like(X, each) for each in tensors.nearest(rows, known, metric, measure)]


def _assign_lazily(
    X: Any, centers: Any, metric: str, resources: plan.Resources, measure: bool
) -> Any:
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


def nearest(
    X: Matrix, centers: Array, metric: str, resources: plan.Resources, measure: bool
) -> tuple[Array, Array]:
    """Labels, and if `measure`, squared distances. `centers` need not have been checked."""
    if metric == "euclidean" and passes.are_few(X, centers):
        labels, squares, largest = passes.label_few(X, centers)
    else:
        centers = inputs.widened(centers, "centers")
        if X.shape[0] == 0:
            return np.empty(0, np.int32), np.empty(0)
        if metric == "cosine":
            X, zeros = directions.unit_rows(X, resources)
            centers = directions.given_centers(centers, "centers", resources)
        labels, squares, largest = passes.label(X, centers, resources, measure)
    if metric == "cosine":
        labels[zeros] = 0
        squares[zeros if measure else []] = 0
    elif largest < limits.SMALLEST_SCALE:
        limits.check_scale(max(largest, limits.largest_magnitude(centers)))
    return labels, squares


def own_distances(X: Array, centers: Array, labels: Array, metric: str) -> Array:
    """From each row to the centre that it is labelled with, which under size limits may be far."""
    resources = plan.Resources()
    X, zeros = directions.unit_rows(X, resources) if metric == "cosine" else (X, np.empty(0, int))
    squares = passes.own_squares(X, centers, labels, resources)
    squares[zeros] = 0
    return np.sqrt(squares, out=squares)


def distance_table(
    X: Matrix, centers: Array, metric: str, dtype: type, resources: plan.Resources
) -> Array:
    if metric == "euclidean":
        return passes.distance_table(X, centers, dtype, resources)
    X, zeros = directions.unit_rows(X, resources)
    table = passes.distance_table(
        X, directions.given_centers(centers, "centers", resources), dtype, resources
    )
    table[zeros] = 1
    return table
