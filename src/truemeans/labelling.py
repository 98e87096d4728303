"""Labels for rows, from centres that are already known."""

from typing import Any, Literal, overload

import numpy as np

from truemeans import directions, inputs, limits, options, plan
from truemeans.protocols import Array, Matrix


@overload
def assign(
    X: Any,
    centers: Any,
    *,
    metric: str = ...,
    return_distances: Literal[False] = ...,
    threads: int | None = ...,
) -> Array: ...
@overload
def assign(
    X: Any,
    centers: Any,
    *,
    metric: str = ...,
    return_distances: Literal[True],
    threads: int | None = ...,
) -> tuple[Array, Array]: ...
def assign(
    X: Any,
    centers: Any,
    *,
    metric: str = "euclidean",
    return_distances: bool = False,
    threads: int | None = None,
) -> Array | tuple[Array, Array]:
    """The index of each row's nearest centre. A tie goes to the lowest index.

    Args:
        X: (n, d) rows, in any form that `kmeans` takes.
        centers: (k, d).
        metric: "euclidean", or "cosine" to scale the rows and the centres to length one first.
        return_distances: Also return each row's Euclidean (not squared) distance to its centre.
        threads: By default, every core that this process may use.

    Returns:
        (n,) int32 labels, or those and (n,) float64 distances.
    """
    options.metric(metric)
    rows = inputs.as_rows(X)
    known = inputs.as_stored_centers(centers, "centers", rows.shape[1])
    labels, squares = nearest(rows, known, metric, options.resources(threads), return_distances)
    return (labels, np.sqrt(squares, out=squares)) if return_distances else labels


def nearest(
    X: Matrix, centers: Array, metric: str, resources: plan.Resources, measure: bool
) -> tuple[Array, Array]:
    """Labels, and if `measure`, squared distances. `centers` need not have been checked."""
    if metric == "euclidean" and plan.are_few(X, centers):
        labels, squares, largest = plan.label_few(X, centers)
    else:
        centers = inputs.widened(centers, "centers")
        if X.shape[0] == 0:
            return np.empty(0, np.int32), np.empty(0)
        if metric == "cosine":
            X, zeros = directions.unit_rows(X, resources)
            centers = directions.given_centers(centers, "centers", resources)
        labels, squares, largest = plan.label(X, centers, resources, measure)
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
    squares = plan.own_squares(X, centers, labels, resources)
    squares[zeros] = 0
    return np.sqrt(squares, out=squares)


def distance_table(
    X: Matrix, centers: Array, metric: str, dtype: type, resources: plan.Resources
) -> Array:
    if metric == "euclidean":
        return plan.distance_table(X, centers, dtype, resources)
    X, zeros = directions.unit_rows(X, resources)
    table = plan.distance_table(
        X, directions.given_centers(centers, "centers", resources), dtype, resources
    )
    table[zeros] = 1
    return table
